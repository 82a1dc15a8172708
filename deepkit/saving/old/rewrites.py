"""The edits that the rows of `history.py` make to the description of a layer or another object."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from deepkit.configs.configurable import is_built_in
from deepkit.configs.registry import Config, custom_object, describe_function
from deepkit.saving.old.writers import unsupported

Rewrite = Callable[[Config], object]  # it changes a description in place


def users_object(name: object) -> Any:
    """Return the user's own class or function of that name. Some pass Keras' as their own."""
    found = custom_object(name) if isinstance(name, str) else None
    return None if is_built_in(found) else found


def rename(**new_names: str) -> Rewrite:
    def rewrite(entry: Config) -> None:
        config = entry["config"]
        config |= {new: config.pop(old) for old, new in new_names.items() if old in config}

    return rewrite


def drop(names: str) -> Rewrite:
    return lambda entry: [entry["config"].pop(name, None) for name in names.split()]


def assume(**defaults: object) -> Rewrite:
    """Spell out the arguments that the writer left out."""
    return lambda entry: entry.update(config=defaults | entry["config"])


def become(class_name: str, **arguments: object) -> Rewrite:
    def rewrite(entry: Config) -> None:
        entry.update(class_name=class_name, config=entry["config"] | arguments)
        entry.pop("registered_name", None)

    return rewrite


def where(key: str, value: object, rewrite: Rewrite) -> Rewrite:
    return lambda entry: entry["config"].get(key) == value and rewrite(entry)


def title(entry: Config) -> str:
    return f"the {entry['class_name']} layer {entry['config'].get('name')!r}"


def refuse_class(entry: Config, writer: str = "Keras 2") -> None:
    name = entry["class_name"]
    raise unsupported(
        f"{writer}'s layer {name}",
        f"Write a class that does the same, and pass it as `custom_objects={{{name!r}: ...}}`.",
    )


def refuse(feature: str) -> Rewrite:
    def rewrite(entry: Config) -> None:
        raise unsupported(f"{feature}, in {title(entry)},")

    return rewrite


def only_if_unset(names: str) -> Rewrite:
    """Drop arguments that today's class lacks, unless they do something."""

    def rewrite(entry: Config) -> None:
        for name in names.split():
            if value := entry["config"].pop(name, None):
                refuse(f"`{name}={value!r}`")(entry)

    return rewrite


def rename_activation(old: str, new: str) -> Rewrite:
    """This reaches users' own layers too, but not an `old` that the user has given a meaning."""

    def rewrite(entry: Config) -> None:
        config = entry["config"]
        for key, value in () if users_object(old) else config.items():
            if value == old and "activation" in key:
                config[key] = new
            elif isinstance(value, dict) and value.get("class_name") == "function":
                is_keras_own = not users_object(value.get("registered_name"))
                if value.get("config") == old and is_keras_own:
                    config[key] = describe_function(new, "keras.activations")

    return rewrite


def describe_lambda(entry: Config) -> None:
    config = entry["config"]
    for key in ("function", "output_shape", "mask"):
        kind = config.pop(f"{key}_type", None)
        config.pop("module" if key == "function" else f"{key}_module", None)
        if kind in ("lambda", "function"):
            config[key] = describe_function(config[key] if kind == "function" else "<lambda>")


def single_axis(entry: Config) -> None:
    if isinstance(axes := entry["config"].get("axis"), list):
        if len(axes) != 1:
            refuse("More than one `axis`")(entry)
        entry["config"]["axis"] = axes[0]


def respell_initializers(entry: Config) -> None:
    for key, value in entry["config"].items():
        if key.endswith("_initializer") and isinstance(value, dict):
            value.get("config", {}).pop("dtype", None)
            if value.get("class_name") == "Identity":  # today also the name of a layer
                value.setdefault("module", "keras.initializers")


def dtype_of_input(entry: Config) -> None:
    """Give an `InputLayer` the dtype that a Sequential's first layer states for its input."""
    line = entry["config"]["layers"]
    first = line[0]["config"] if line and line[0]["class_name"] != "InputLayer" else {}
    if "batch_input_shape" in first and (dtype := first.get("input_dtype", first.get("dtype"))):
        shape, name = first["batch_input_shape"], f"{first.get('name')}_input"
        config = {"batch_shape": shape, "dtype": dtype, "name": name}
        line.insert(0, {"class_name": "InputLayer", "config": config})


def float_weights(entry: Config) -> None:
    if entry["class_name"] != "InputLayer" and "float" not in str(entry["config"].get("dtype")):
        entry["config"].pop("dtype", None)


def causal_in_calls(entry: Config) -> None:
    if entry["config"].pop("causal", False):
        for call in entry["inbound_nodes"]:
            call["kwargs"]["use_causal_mask"] = True


def states_in_order(entry: Config) -> None:
    """Stacked cells listed the last cell's states first."""
    config, calls = entry["config"], entry.get("inbound_nodes", ())
    shows_states = config.get("return_state") or any("initial_state" in x["kwargs"] for x in calls)
    if shows_states and config["cell"]["class_name"] == "StackedRNNCells":
        refuse("The reversed order of stacked cells' states")(entry)


def merge_all_steps(entry: Config) -> None:
    config = entry["config"]
    inner = {"class_name": entry["class_name"], "config": config}
    entry["config"] = {key: config[key] for key in ("name", "dtype") if key in config}
    become("LegacyMerge", layer=inner | {"module": "keras.layers"})(entry)


def sum_activity_penalty(entry: Config) -> None:
    config = entry["config"]
    if entry["class_name"] == "ActivityRegularization":
        strengths = {key: config.pop(key, 0.0) for key in ("l1", "l2")}
        become("Identity", activity_regularizer={"class_name": "L1L2", "config": strengths})(entry)
    if penalty := entry["config"].get("activity_regularizer"):
        summed = {"class_name": "SummedOverBatch", "config": {"regularizer": penalty}}
        entry["config"]["activity_regularizer"] = summed


def pads_unlike_theano(class_name: str, config: Config) -> bool:
    """Say whether Theano's "same" windows may lie elsewhere than today's.

    It padded `size // 2` before a kernel whatever the stride, and up to `size - 1` before a pool.
    """

    def per_axis(key: str) -> list[Any]:
        value = config.get(key) or 1
        return [*value] if isinstance(value, (list, tuple)) else [value] * 3

    if config.get("padding") != "same":
        return False
    if "Pool" in class_name:
        windows = zip(per_axis("pool_size"), per_axis("strides"), strict=False)
        return any(size > 1 and (size, stride) != (3, 1) for size, stride in windows)
    kernels = zip(*map(per_axis, ("kernel_size", "strides", "dilation_rate")), strict=False)
    return any(size > 1 and (stride > 1 or (size - 1) * gap % 2) for size, stride, gap in kernels)


def refuse_theano_padding(entry: Config) -> None:
    if pads_unlike_theano(entry["class_name"], entry["config"]):
        raise unsupported(
            f'Theano\'s `padding="same"` with these sizes and strides, in {title(entry)},',
            "Its windows lay elsewhere than today's. Make the model in code, with padding of its "
            "own before that layer, and then call `model.load_weights`.",
        )


def epsilon_under_root(entry: Config) -> None:
    """`sqrt(v) + e` becomes `sqrt(v + e**2)`, which is the same unless `sqrt(v)` is near `e`."""
    config = entry["config"]
    if not config.get("momentum"):  # with it, TensorFlow's RMSprop already had it there
        epsilon = config.get("epsilon")
        config["epsilon"] = (1e-7 if epsilon is None else epsilon) ** 2
