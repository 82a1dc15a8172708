"""A model's config, and that of its `compile`, both ways."""

from __future__ import annotations

from typing import TYPE_CHECKING

from deepkit.configs.configurable import (
    as_plain,
    bound_arguments,
    is_built_in,
    saved_extras,
    serialize,
    with_serializer,
)
from deepkit.configs.registry import Config, name_lambdas, revived
from deepkit.core.errors import warn
from deepkit.layers.state import is_functional, network_of
from deepkit.models.graph_configs import describe_network, revive_network
from deepkit.symbolic import placeholders
from deepkit.training.setup import setup_of

if TYPE_CHECKING:
    from deepkit.models.model import Model

_GRAPH_KEYS = ("layers", "input_layers", "output_layers")


def _overrides(model: Model, method: str) -> bool:
    return not is_built_in(getattr(type(model), method))


def is_given_its_graph(model: Model) -> bool:
    """Say whether the constructor got placeholders, rather than making them itself."""
    made = vars(model).get("__made_with__")
    return is_functional(model) and bool(not made or placeholders((made.args, made.keywords)))


def graph_config(model: Model) -> Config | None:
    """Return the config of a model that was given its graph: its layers and their calls."""
    network, made, others = network_of(model), vars(model).get("__made_with__"), {}
    if network is None or not is_given_its_graph(model):
        return None
    if made and not _overrides(model, "get_config"):
        given = bound_arguments(made, strictly=False)
        others = {name: value for name, value in given.items() if not placeholders(value)}
    return with_serializer(
        lambda serializer: (
            as_plain(others, exactly=True)
            | {"name": model.name, "trainable": model.trainable}
            | describe_network(network, serializer)
        )
    )


def with_graph_made(config: Config) -> Config:
    """Return a config with `inputs` and `outputs` in place of the description of a graph."""
    if not config.keys() >= set(_GRAPH_KEYS):
        return config
    inputs, outputs = revive_network(config)
    others = {key: value for key, value in config.items() if key not in _GRAPH_KEYS}
    return {"inputs": inputs, "outputs": outputs, **others}


def compile_config(model: Model) -> Config:
    if not model.compiled:
        return {}
    chosen = {"loss": model.loss, **setup_of(model).given}
    return {
        "optimizer": serialize(model.optimizer),
        **{key: name_lambdas(as_plain(each, True), key, False) for key, each in chosen.items()},
        "run_eagerly": bool(model.run_eagerly or not model.jit_compile),
        "steps_per_execution": model.steps_per_execution,
        "jit_compile": "auto",
    }


def compile_from_config(model: Model, config: Config) -> None:
    if _overrides(model, "compile"):
        warn(
            f"{type(model).__name__} has its own `compile`, so the new model isn't compiled. "
            "Call `compile`, or define `get_compile_config` and `compile_from_config`."
        )
        return
    # Keras' `jit_compile` says whether XLA was at hand, which is no reason to run slowly here.
    wanted = {key: value for key, value in config.items() if key != "jit_compile"}
    wanted["auto_scale_loss"] = False  # the optimizer's description or its saved state tells
    try:
        model.compile(**{key: revived(name_lambdas(x, key, False)) for key, x in wanted.items()})
    except ValueError as error:
        raise ValueError(f"{error} To load without it, pass `compile=False`.") from None


def model_extras(model: Model) -> Config:
    """Return what a model's description holds besides its config."""
    extras = saved_extras.dispatch(object)(model)
    if is_built_in(type(model)):
        extras["module"] = "keras"
        if is_functional(model):
            module, name = "keras.src.models.functional", "Functional"
            extras |= {"module": module, "class_name": name, "registered_name": name}
    # Only the class knows what its own `compile` takes.
    is_known = not _overrides(model, "compile") or _overrides(model, "get_compile_config")
    config = (
        model.get_compile_config() if is_known else {"optimizer": None} if model.compiled else {}
    )
    return extras | ({"compile_config": as_plain(config, exactly=True)} if config else {})
