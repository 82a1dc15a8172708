"""`tf.math`."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from deepkit import ops
from deepkit.compat.tf.spelling import Names, each, functions, of_features, of_x, of_x_and_y
from deepkit.configs.arguments import Axes
from deepkit.core.dtypes import DTypeLike
from deepkit.core.tensor import Tensor, TensorLike


class TopK(NamedTuple):
    values: Tensor
    indices: Tensor


def reduce_mean(input_tensor: TensorLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The mean of integers is an integer."""
    mean, dtype = ops.mean(input_tensor, axis, keepdims), ops.dtype(input_tensor)
    return ops.cast(mean, dtype) if "int" in dtype else mean


def confusion_matrix(
    labels: TensorLike,
    predictions: TensorLike,
    num_classes: int | None = None,
    weights: TensorLike = None,
    dtype: DTypeLike = "int32",
) -> Tensor:
    classes = num_classes or max(int(ops.max(labels)), int(ops.max(predictions))) + 1
    rows, columns = (
        ops.one_hot(ops.ravel(each), classes, dtype="float64") for each in (labels, predictions)
    )
    return ((rows.T if weights is None else rows.T * ops.ravel(weights)) @ columns).astype(dtype)


def _reduction(op: Any) -> Any:
    return lambda input_tensor, axis=None, keepdims=False: op(input_tensor, axis, keepdims)


def _running(op: Any, neutral: int) -> Any:
    def run(x: TensorLike, axis: int = 0, exclusive: bool = False, reverse: bool = False) -> Tensor:
        rows = ops.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
        if exclusive:
            rows = ops.concatenate([ops.full_like(rows[:1], neutral), rows[:-1]])
        return ops.moveaxis(op(rows, 0)[:: -1 if reverse else 1], 0, axis)

    return run


def _position(op: Any) -> Any:
    return lambda input, axis=None, output_type="int64": op(input, axis or 0).astype(output_type)


_MATH_AT_THE_TOP = {
    **each(
        of_x,
        """abs acos:arccos acosh:arccosh asin:arcsin asinh:arcsinh atan:arctan atanh:arctanh cos
        cosh exp floor logical_not negative round sigmoid sign sin sinh sqrt square tan tanh""",
    ),
    **each(
        of_x_and_y,
        """add divide equal greater greater_equal less less_equal logical_and logical_or maximum
        minimum multiply not_equal pow:power subtract truediv:divide""",
    ),
    **each(
        _reduction,
        """reduce_all:all reduce_any:any reduce_logsumexp:logsumexp reduce_max:max
        reduce_min:min reduce_prod:prod reduce_sum:sum""",
    ),
    **each(_position, "argmax argmin"),
    **functions(
        add_n=lambda inputs: functools.reduce(ops.add, inputs),
        atan2=lambda y, x: ops.arctan2(y, x),
        cumsum=_running(ops.cumsum, 0),
        scalar_mul=lambda scalar, x: ops.multiply(scalar, x),
        reduce_mean=reduce_mean,
    ),
}


ALSO_IN_NN = {
    **each(of_x, "sigmoid tanh"),
    **each(of_features, "softplus softsign"),
    **functions(
        in_top_k=lambda targets, predictions, k: ops.in_top_k(targets, predictions, k),
        l2_normalize=lambda x, axis=None, epsilon=1e-12: (
            x * ops.rsqrt(ops.maximum(ops.sum(ops.square(x), axis, True), epsilon))
        ),
        log_softmax=lambda logits, axis=None: ops.log_softmax(logits, -1 if axis is None else axis),
        softmax=lambda logits, axis=None: ops.softmax(logits, -1 if axis is None else axis),
        top_k=lambda input, k=1, sorted=True: TopK(*ops.top_k(input, k, sorted)),
    ),
}


_MATH = {
    **_MATH_AT_THE_TOP,
    **ALSO_IN_NN,
    **each(
        of_x,
        """ceil erf erfc erfinv expm1 is_finite:isfinite is_inf:isinf is_nan:isnan log log1p
        lgamma log_sigmoid reciprocal rsqrt""",
    ),
    **each(of_x_and_y, "divide_no_nan floordiv:floor_divide floormod:mod logical_xor mod"),
    **each(_reduction, "reduce_std:std reduce_variance:var"),
    **functions(
        confusion_matrix=confusion_matrix,
        count_nonzero=lambda input, axis=None, keepdims=False, dtype="int64": ops.count_nonzero(
            input, axis, keepdims
        ).astype(dtype),
        cumprod=_running(ops.cumprod, 1),
        bincount=lambda arr, weights=None, minlength=None: ops.bincount(
            arr, weights, minlength or 0
        ),
        multiply_no_nan=lambda x, y: ops.where(ops.equal(y, 0), 0, ops.multiply(x, y)),
        segment_sum=lambda data, segment_ids: ops.segment_sum(data, segment_ids),
        unsorted_segment_sum=lambda data, segment_ids, num_segments: ops.segment_sum(
            data, segment_ids, int(num_segments)
        ),
        xlogy=lambda x, y: x * ops.log(ops.where(ops.equal(x, 0), 1, y)),
        squared_difference=lambda x, y: ops.square(ops.subtract(x, y)),
    ),
}


NAMES: Names = {
    "tf": {**_MATH_AT_THE_TOP, **each(of_x_and_y, "realdiv:divide")},
    "tf.math": _MATH,
    "tf.linalg": {"l2_normalize": _MATH["l2_normalize"]},
}
