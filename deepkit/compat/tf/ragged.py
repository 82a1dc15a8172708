"""`tf.ragged`, and those of TensorFlow's other functions that take ragged tensors too."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from deepkit import ops
from deepkit.compat.tf import arrays, math
from deepkit.compat.tf.spelling import Names, Sizes, functions
from deepkit.core.aliases import Function
from deepkit.core.dtypes import DTypeLike, is_float
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.data.elements import TensorSpec
from deepkit.ops.conversion import as_tensor
from deepkit.ops.ragged import RaggedTensor, depth_of, elementwise


def constant(pylist: Any, dtype: DTypeLike = None, ragged_rank: int | None = None) -> Any:
    if ragged_rank == 0 or (ragged_rank is None and depth_of(pylist) < 2):
        return ops.convert_to_tensor(pylist, dtype)
    rows = RaggedTensor.from_rows(pylist, dtype, ragged_rank)
    if dtype is None and rows.dtype == "int64" and np.abs(rows.flat_values).max(initial=0) < 2**31:
        return rows.with_flat_values(rows.flat_values.astype("int32"))
    return rows


def range_(starts: Any, limits: Any = None, deltas: Any = 1, dtype: DTypeLike = None) -> Any:
    given = (0, starts, deltas) if limits is None else (starts, limits, deltas)
    columns = [np.asarray(as_tensor(each)) for each in given]
    dtype = dtype or ("float32" if any(is_float(x.dtype) for x in columns) else "int32")
    return RaggedTensor.from_rows(
        [np.arange(*row).tolist() for row in np.broadcast(*columns)], dtype
    )


def boolean_mask(data: Any, mask: Any) -> Any:
    """Keep the marked items of each row. A flat mask marks whole rows."""
    if not isinstance(mask, RaggedTensor) and np.ndim(mask) == 1:
        return _any_tensor(data)[np.flatnonzero(np.asarray(mask))]
    rows, marks = _as_ragged(data), _as_ragged(mask)
    if rows.row_splits.tolist() != marks.row_splits.tolist():
        raise ValueError("The mask's rows must be as long as those of the data.")
    values = boolean_mask(rows.values, marks.values)
    if marks.ndim > 2:
        return rows.with_values(values)
    kept = np.asarray(rows.value_rowids())[np.asarray(marks.values)]
    return RaggedTensor.from_value_rowids(values, kept, len(rows))


def map_flat_values(op: Function, *args: Any, **kwargs: Any) -> Any:
    ragged = [x for x in (*args, *kwargs.values()) if isinstance(x, RaggedTensor)]
    if len({tuple(x.row_splits.tolist()) for x in ragged}) > 1:
        raise ValueError("The ragged arguments must have rows of the same lengths.")

    def flat(x: Any) -> Any:
        return x.flat_values if isinstance(x, RaggedTensor) else x

    result = op(*map(flat, args), **{name: flat(x) for name, x in kwargs.items()})
    return ragged[0].with_flat_values(result) if ragged else result


def _any_tensor(x: TensorLike) -> Any:
    return x if isinstance(x, RaggedTensor) else as_tensor(x)


def _as_ragged(x: TensorLike) -> RaggedTensor:
    return x if isinstance(x, RaggedTensor) else RaggedTensor.from_tensor(x)


def stack(values: Sequence[Any], axis: int = 0) -> RaggedTensor:
    parts = [*map(_any_tensor, values)]
    if axis == 0:
        return RaggedTensor.stack(parts)
    axis %= parts[0].ndim + 1
    return RaggedTensor.stack([stack(rows, axis - 1) for rows in zip(*parts, strict=True)])


def _reduction(dense: Function, kind: str) -> Function:
    """Reduce the padded rows, whose padding is what an empty row gives."""

    def reduced(input_tensor: RaggedTensor, axis: Any = None, keepdims: bool = False) -> Any:
        x = input_tensor
        if axis is None:
            return dense(x.flat_values).reshape((1,) * x.ndim * keepdims)
        if len(axes := np.ravel(axis).tolist()) != 1:
            raise ValueError("A ragged tensor is reduced along one axis at a time, or all.")
        if (axis := axes[0] % x.ndim) > 1:
            inner = reduced if x.ragged_rank > 1 else dense
            return x.with_values(inner(x.values, axis - 1, keepdims))
        if x.ragged_rank > 1:
            raise ValueError("With several ragged axes, reduce the last of them first.")
        if kind == "mean":
            ones = x.with_values(ops.ones_like(x.values))
            total, count = (ops.sum(each.to_tensor(), axis, keepdims) for each in (x, ones))
            return total / count if is_float(x.dtype) else total.astype("float64") / count
        blank = {"sum": 0, "prod": 1, "any": False, "all": True}.get(kind)
        if blank is None:
            limits: Any = np.finfo(x.dtype) if is_float(x.dtype) else np.iinfo(x.dtype)
            blank = limits.min if kind == "max" else limits.max
        return dense(x.to_tensor(blank), axis, keepdims)

    return reduced


def _on_values(dense: Function) -> Function:
    """For a function of one tensor and some options."""
    return lambda x, *options, **named: elementwise(lambda v: dense(v, *options, **named), x)


def _gather(params: Any, indices: Any, *, axis: int | None = None) -> Any:
    if axis:
        raise ValueError("A ragged tensor's rows are gathered, along axis 0.")
    return elementwise(lambda places: _any_tensor(params)[as_tensor(places)], indices)


def _or_ragged(dense: Function, ragged: Function) -> Function:
    @functools.wraps(dense)
    def call(*args: Any, name: str | None = None, **kwargs: Any) -> Any:
        for x in (*args, *kwargs.values()):
            if type(x) is RaggedTensor or (
                type(x) in (list, tuple) and RaggedTensor in map(type, x)
            ):
                return ragged(*args, **kwargs)
        return dense(*args, **kwargs)

    return call


_DENSE = arrays.NAMES["tf"] | math.NAMES["tf.math"]
_FOR_RAGGED: dict[str, Function] = {
    "concat": lambda values, axis: RaggedTensor.concatenate(values, axis),
    "expand_dims": lambda input, axis: input[(slice(None),) * (axis % (input.ndim + 1)) + (None,)],
    "gather": _gather,
    "shape": lambda input: Sizes(input.shape),
    "size": lambda input: Tensor(input.flat_values.size),
    "stack": stack,
    **{
        name: _on_values(_DENSE[name])
        for name in [
            "abs",
            "cast",
            "clip_by_value",
            "exp",
            "log",
            "one_hot",
            "ones_like",
            "sqrt",
            "square",
            "zeros_like",
        ]
    },
    **{
        name: functools.partial(elementwise, _DENSE[name])
        for name in [
            "add",
            "equal",
            "maximum",
            "minimum",
            "multiply",
            "not_equal",
            "subtract",
            "where",
        ]
    },
    **{
        f"reduce_{kind}": _reduction(_DENSE[f"reduce_{kind}"], kind)
        for kind in ("all", "any", "max", "mean", "min", "prod", "sum")
    },
}
_BOTH = {name: _or_ragged(_DENSE[name], ragged) for name, ragged in _FOR_RAGGED.items()}


def _spec(shape: Any = None, dtype: DTypeLike = "float32", ragged_rank: Any = None) -> TensorSpec:
    """A ragged axis is one whose size is None, so `ragged_rank` adds nothing."""
    return TensorSpec(shape, dtype)


# The tables are merged in the order of their files' names, so these replace the dense forms.
NAMES: Names = {
    "tf": {name: _BOTH[name] for name in _BOTH.keys() & (arrays.NAMES["tf"] | math.NAMES["tf"])}
    | {"RaggedTensor": RaggedTensor, "RaggedTensorSpec": _spec},
    "tf.math": {name: _BOTH[name] for name in _BOTH.keys() & math.NAMES["tf.math"]},
    "tf.ragged": functions(boolean_mask=boolean_mask, constant=constant, range=range_, stack=stack)
    | {"map_flat_values": map_flat_values},
}
