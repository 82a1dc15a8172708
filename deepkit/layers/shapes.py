"""The shapes of a layer's arguments, as `build` and `compute_output_shape` take and give them."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from deepkit.core import nest
from deepkit.core.aliases import Function, Nest
from deepkit.core.dtypes import FLOAT, DTypeLike, as_dtype
from deepkit.symbolic import KerasTensor

if TYPE_CHECKING:
    from deepkit.layers.layer import Layer


@functools.cache
def parameters_of(function: Function) -> Mapping[str, inspect.Parameter]:
    return dict(list(inspect.signature(function).parameters.items())[1:])


def shapes_of(inputs: Nest) -> Nest:
    """Return the shape of a tensor, or a nest of shapes for a nest of tensors."""
    return nest.map_leaves(lambda x: getattr(x, "shape", None), inputs)


def placeholders_for(shapes: Nest, dtype: DTypeLike = FLOAT) -> Nest:
    """The reverse of `shapes_of`."""
    if isinstance(shapes, dict):
        return {key: placeholders_for(shape, dtype) for key, shape in shapes.items()}
    if any(isinstance(size, (list, tuple, dict)) for size in shapes or ()):
        parts = [placeholders_for(shape, dtype) for shape in shapes]
        return tuple(parts) if isinstance(shapes, tuple) else parts
    return None if shapes is None else KerasTensor(shapes, as_dtype(dtype))


def shapes_for(layer: Layer, method: Function, args: Any, kwargs: dict[str, Any]) -> list[Nest]:
    """One parameter gets the first input's shape. Of several, `x_shape` gets that of `x`."""
    names = list(parameters_of(method))
    if len(names) <= 1 or not all(name.endswith("_shape") for name in names):
        return [shapes_of(args[0]) if args else None][: len(names)]
    given = dict(zip(parameters_of(type(layer).call), args, strict=False)) | kwargs
    return [shapes_of(given.get(name.removesuffix("_shape"))) for name in names]
