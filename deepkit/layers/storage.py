"""A layer's side of saving and loading, with the older spellings that files and pickles hold."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from deepkit.configs.registry import Config
from deepkit.core.aliases import Nest
from deepkit.core.variable import Variable
from deepkit.layers.state import STATE, LayerState, state_of

if TYPE_CHECKING:
    from deepkit.layers.layer import Layer

# In 0.1.0, a layer kept its books in these attributes.
_ONCE_ATTRIBUTES = {
    "_build_shapes": "build_shapes",
    "_calls": "calls",
    "_declared_shape": "declared_shape",
    "_losses": "losses",
    "_own": "weights",
    "_trainable": "trainable",
    "_was_told": "is_trainable_set",
}


def assign_stored(variables: Sequence[Variable], store: Mapping[str, Any]) -> None:
    """Give variables the arrays called "0", "1" and so on. None is read before all fit."""
    if set(store) != set(map(str, range(len(variables)))):
        raise ValueError(f"it has {len(variables)} weights, but the file has {len(store)} for it")
    pairs = [(variable, store[str(place)]) for place, variable in enumerate(variables)]
    for variable, stored in pairs:
        if np.shape(stored) != variable.shape:
            raise ValueError(
                f"its {variable.name!r} has shape {variable.shape}, but the file's has shape "
                f"{np.shape(stored)}"
            )
    for variable, stored in pairs:
        variable.assign(np.asarray(stored))


def _as_shapes(value: Nest) -> Nest:
    """JSON has made lists of the tuples."""
    if isinstance(value, dict):
        return {key: _as_shapes(each) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        is_shape = not any(isinstance(each, (list, tuple, dict)) for each in value)
        return tuple(value) if is_shape else [_as_shapes(each) for each in value]
    return value


def build_config(layer: Layer) -> Config | None:
    if (shapes := state_of(layer).build_shapes) is None:
        return None
    return (
        {"input_shape": next(iter(shapes.values()))}
        if len(shapes) == 1
        else {"shapes_dict": shapes}
    )


def build_from_config(layer: Layer, config: Config) -> None:
    if "input_shape" in config:
        layer.build(_as_shapes(config["input_shape"]))
    elif "shapes_dict" in config:
        shapes = _as_shapes(config["shapes_dict"])
        if shapes.keys() <= inspect.signature(layer.build).parameters.keys():
            layer.build(**shapes)
        else:  # Keras notes the shapes of all of `call`'s arguments
            layer.build(next(iter(shapes.values())))
            state_of(layer).build_shapes = shapes


def upgraded(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return the attributes of a pickled layer as this release keeps them."""
    if STATE in attributes:
        return attributes
    state, attributes = LayerState(True), {**attributes}
    attributes.pop("_pass", None)
    for old, new in _ONCE_ATTRIBUTES.items():
        setattr(state, new, attributes.pop(old, getattr(state, new)))
    state.weights = {w: getattr(w, "name", "").partition("_")[0] for w in state.weights}
    return {STATE: state, **attributes}


def declared_shape(kwargs: dict[str, Any]) -> tuple[int | None, ...] | None:
    """Take the arguments with which the first layer of a Sequential can stand in for an `Input`."""
    shape, size = kwargs.pop("input_shape", None), kwargs.pop("input_dim", None)
    whole = kwargs.pop("batch_input_shape", None)
    if whole is not None:
        return tuple(whole)
    if shape is not None and not isinstance(shape, (tuple, list)):
        raise ValueError(f"`input_shape` must be a tuple. Write ({shape},) for one axis.")
    shape = shape if size is None else (size,)
    return None if shape is None else (kwargs.pop("batch_size", None), *shape)
