"""Looking at the layers' outputs during a call, in any kind of model and at any depth."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from deepkit.core import nest
from deepkit.core.aliases import Function
from deepkit.core.errors import suggestion
from deepkit.core.tensor import Tensor
from deepkit.core.variable import Substitution
from deepkit.layers import state
from deepkit.layers.layer import Layer
from deepkit.layers.state import own_weights

if TYPE_CHECKING:
    from deepkit.models.model import Model


def all_layers(model: Model) -> list[Layer]:
    if not isinstance(model, Layer):
        raise TypeError(f"Expected a model, but got {type(model).__name__}.")
    return list(state.all_layers(model))


def compiled(model: Model) -> Any:
    if not getattr(model, "compiled", False):
        raise ValueError("This picture needs a model with a loss. Call `model.compile` first.")
    return model


def find_layer(model: Model, wanted: Any) -> Layer:
    """Return a layer of the model, given itself or its name."""
    layers = all_layers(model)
    for layer in layers:
        if layer is wanted or layer.name == wanted:
            return layer
    name = getattr(wanted, "name", wanted)
    hint = suggestion(name, [layer.name for layer in layers])
    raise ValueError(f"{model.name!r} has no layer {name!r}. {hint}")


def has_filters(layer: Layer) -> bool:
    return any(weight.ndim == 4 for weight in own_weights(layer))


def channels_last(layer: Layer, maps: Any) -> Any:
    is_first = getattr(layer, "data_format", None) == "channels_first"
    return maps.transpose(0, 2, 3, 1) if is_first else maps


@contextlib.contextmanager
def watching(
    layers: Sequence[Layer], on_output: Callable[[Tensor], None] | None = None
) -> Iterator[dict[Layer, Tensor]]:
    """Collect the first output of each layer, in the order of the calls. No variable changes."""
    outputs: dict[Layer, Tensor] = {}

    def watched(layer: Layer, call: Function) -> Function:
        def watched_call(*args: Any, **kwargs: Any) -> Any:
            result = call(*args, **kwargs)
            first = nest.leaves(result)[0]
            if layer not in outputs and isinstance(first, Tensor):
                outputs[layer] = first
                if on_output:
                    on_output(first)
            return result

        return watched_call

    # Through `vars`, since an assignment would make compiled steps trace again.
    own_calls = {layer: vars(layer).get("call") for layer in layers}
    try:
        for layer in own_calls:
            vars(layer)["call"] = watched(layer, layer.call)
        with Substitution():
            yield outputs
    finally:
        for layer, own in own_calls.items():
            vars(layer).pop("call", None)
            if own is not None:
                vars(layer)["call"] = own
