"""Calling a layer that computes in float16 or bfloat16, or one inside such a layer."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from deepkit.core import nest
from deepkit.core.aliases import Function, Nest
from deepkit.core.dtypes import DType, as_dtype, is_float, is_half, widened
from deepkit.core.phase import autocast
from deepkit.core.tensor import Tensor, mask_of, masked
from deepkit.layers.state import state_of, takes_ids

if TYPE_CHECKING:
    from deepkit.layers.layer import Layer


def as_input(layer: Layer, x: Tensor) -> Tensor:
    """Return floats in the dtype that the layer's `call` gets."""
    dtype = as_dtype(layer.compute_dtype)
    # bfloat16 would merge the ids from 256 on, if they come as floats. Sublayers round the rest.
    if is_half(dtype) and (layer.__full_precision__ or takes_ids(layer)):
        dtype = widened(dtype)
    return _in_dtype(x, dtype) if is_float(dtype) else x


def call_with_halves(layer: Layer, call: Function, args: Any, kwargs: dict[str, Any]) -> Nest:
    """Run `call` with its weights rounded as it reads them, or else with its outputs rounded."""
    dtype = as_dtype(layer.compute_dtype)
    rounds_weights = state_of(layer).mixed and not layer.__full_precision__
    with autocast(dtype if rounds_weights else None):
        outputs = call(*args, **kwargs)
    if not (layer.__full_precision__ and is_half(dtype)):
        return outputs
    return nest.map_leaves(lambda y: _in_dtype(y, dtype), outputs)


def _in_dtype(x: Any, dtype: DType) -> Any:
    is_floats = isinstance(x, Tensor) and is_float(x.dtype)
    return masked(x.astype(dtype), mask_of(x)) if is_floats else x
