"""Describing data: quantiles, weighted means, covariances, and reductions that skip NaN."""

from __future__ import annotations

from typing import Any

import numpy as np

from deepkit.configs.arguments import Axes, axes_of
from deepkit.core.dtypes import INT, DTypeLike, is_float
from deepkit.core.errors import one_of
from deepkit.core.operand import Operand
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops.arrays import diagonals, indexing, shapes
from deepkit.ops.conversion import as_float, as_tensor, full_precision, promote_floats
from deepkit.ops.elementwise import rounding
from deepkit.ops.elementwise.arithmetic import clip, maximum, sqrt
from deepkit.ops.elementwise.logic import isfinite, isnan, where
from deepkit.ops.reducing import cumulative, reductions, sorting
from deepkit.symbolic import operation

_METHODS = ("linear", "lower", "higher", "midpoint", "nearest")


def _quantile(
    x: TensorLike, q: TensorLike, axis: Axes, method: str, keepdims: bool, skip_nan: bool
) -> Tensor:
    one_of("method", method, _METHODS)
    q = as_tensor(q, np.dtype("float64"))
    message = "Quantiles lie from 0 to 1, and percentiles from 0 to 100, but `q` doesn't."
    inside = indexing.check_range(((q >= 0) & (q <= 1)).astype(INT), low=1, high=2, message=message)
    q = where(inside, q, 0)
    rows, shape = cumulative.gathered_last(as_float(x), axis, keepdims)
    if not rows.shape[-1]:
        raise ValueError("There is no quantile of no numbers: the axis is empty.")
    rows, known = sorting.sort(rows), reductions.sum(~isnan(rows), -1, keepdims=True)
    place = q.reshape(q.size) * maximum(known - 1, 0)

    def at(index: Tensor) -> Tensor:
        return indexing.take_along_axis(rows, index.astype("int64"), -1)

    if method in ("linear", "midpoint"):
        low, high = at(rounding.floor(place)), at(rounding.ceil(place))
        share = (place - rounding.floor(place)).astype(rows.dtype) if method == "linear" else 0.5
        finite = isfinite(low) & isfinite(high)  # if not, the gap between them is of no use
        gap = where(finite, high, 0) - where(finite, low, 0)
        found = where(finite, low + share * gap, low + high)
    else:
        pick = {"lower": rounding.floor, "higher": rounding.ceil, "nearest": rounding.round}
        found = at(pick[method](place))  # type: ignore[operator]
    found = found if skip_nan else where(known < rows.shape[-1], np.nan, found)
    return shapes.moveaxis(found, -1, 0).reshape(*q.shape, *shape)


def _hundredths(q: TensorLike) -> Any:
    return (q if isinstance(q, Operand) else np.asarray(q)) / 100


@operation
def quantile(
    x: TensorLike, q: TensorLike, axis: Axes = None, method: str = "linear", keepdims: bool = False
) -> Tensor:
    """Return the value below which the fraction `q` of the elements lie. The axes of `q` go first.

    Between two elements, `method` is "linear", "lower", "higher", "midpoint" or "nearest".

    >>> ops.quantile([0.0, 10.0, 20.0], [0.25, 1.0])
    Tensor([ 5., 20.])
    """
    return _quantile(x, q, axis, method, keepdims, skip_nan=False)


@operation
def nanquantile(
    x: TensorLike, q: TensorLike, axis: Axes = None, method: str = "linear", keepdims: bool = False
) -> Tensor:
    """`quantile` of the elements that aren't NaN.

    >>> ops.nanquantile([0.0, np.nan, 20.0], 0.25)
    Tensor(5.)
    """
    return _quantile(x, q, axis, method, keepdims, skip_nan=True)


def percentile(
    x: TensorLike, q: TensorLike, axis: Axes = None, method: str = "linear", keepdims: bool = False
) -> Tensor:
    """`quantile`, with `q` from 0 to 100.

    >>> ops.percentile([0.0, 10.0, 20.0], 25)
    Tensor(5.)
    """
    return quantile(x, _hundredths(q), axis, method, keepdims)


def nanpercentile(
    x: TensorLike, q: TensorLike, axis: Axes = None, method: str = "linear", keepdims: bool = False
) -> Tensor:
    """`percentile` of the elements that aren't NaN.

    >>> ops.nanpercentile([0.0, np.nan, 20.0], 25)
    Tensor(5.)
    """
    return nanquantile(x, _hundredths(q), axis, method, keepdims)


def median(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Return the middle element along `axis`, or the mean of the two middle ones.

    >>> ops.median([9, 1, 2, 4])
    Tensor(3.)
    """
    return quantile(x, 0.5, axis, keepdims=keepdims)


def nanmedian(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """`median` of the elements that aren't NaN.

    >>> ops.nanmedian([1.0, np.nan, 5.0])
    Tensor(3.)
    """
    return nanquantile(x, 0.5, axis, keepdims=keepdims)


@operation
@full_precision
def average(x: TensorLike, axis: Axes = None, weights: TensorLike = None) -> Tensor:
    """Return `sum(x * weights) / sum(weights)`. The weights have the shape of `x`, or of `axis`.

    >>> ops.average([1.0, 5.0], weights=[3, 1])
    Tensor(2.)
    """
    if weights is None:
        return reductions.mean(x, axis)
    x, weights = promote_floats(x, weights)
    axes = axes_of(axis, x.ndim)
    if weights.shape != x.shape:
        if weights.shape != tuple(x.shape[each] for each in axes):
            raise ValueError(
                f"Weights of shape {weights.shape} fit neither shape {x.shape} nor its axes {axes}."
            )
        x, axes = shapes.moveaxis(x, axes, range(-len(axes), 0)), tuple(range(-len(axes), 0))
    return reductions.sum(x * weights, axes) / reductions.sum(weights, axes)


@operation
def ptp(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Return the range from peak to peak, `max - min`, along `axis`.

    >>> ops.ptp([3, 9, 5])
    Tensor(6)
    """
    return reductions.max(x, axis, keepdims) - reductions.min(x, axis, keepdims)


@operation
@full_precision
def cov(x: TensorLike) -> Tensor:
    """Return the sample covariances between the rows of `(variables, observations)`.

    >>> ops.cov([[0.0, 2.0], [4.0, 0.0]]).tolist()
    [[2.0, -4.0], [-4.0, 8.0]]
    """
    x = as_float(x)
    if x.ndim not in (1, 2):
        raise ValueError(f"`cov` takes a vector or a matrix, but got shape {x.shape}.")
    x = x - reductions.mean(x, -1, keepdims=True)
    return shapes.squeeze(x @ x.T / (x.shape[-1] - 1))


@operation
@full_precision
def corrcoef(x: TensorLike) -> Tensor:
    """Return Pearson's correlations between the rows of `(variables, observations)`.

    >>> ops.corrcoef([[0.0, 1.0, 2.0], [4.0, 2.0, 0.0]]).tolist()
    [[1.0, -1.0], [-1.0, 1.0]]
    """
    covariance = cov(x)
    if not covariance.ndim:
        return covariance / covariance
    spread = sqrt(diagonals.diagonal(covariance))
    return clip(covariance / spread / spread[:, None], -1, 1)


def _filled(x: TensorLike, value: float) -> Tensor:
    x = as_tensor(x)
    return where(isnan(x), value, x) if is_float(x.dtype) else x


def _or_if_all_nan(result: Tensor, value: float, x: TensorLike, axis: Axes) -> Tensor:
    if not is_float(as_tensor(x).dtype):
        return result
    return where(reductions.all(isnan(x), axis).reshape(result.shape), value, result)


def _known_mean(values: Tensor, known: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    count = reductions.sum(known, axis, keepdims)
    return reductions.sum(where(known, values, 0), axis, keepdims) / count


def _first_place(x: Tensor, extreme: Tensor, axis: int | None, keepdims: bool) -> Tensor:
    return _or_if_all_nan(reductions.argmax(x == extreme, axis, keepdims), -1, x, axis)


@operation
def nansum(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """`sum` of the elements that aren't NaN.

    >>> ops.nansum([2.0, np.nan, 4.0])
    Tensor(6.)
    """
    return reductions.sum(_filled(x, 0), axis, keepdims)


@operation
def nanprod(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """`prod` of the elements that aren't NaN.

    >>> ops.nanprod([2.0, np.nan, 4.0])
    Tensor(8.)
    """
    return cumulative.prod(_filled(x, 1), axis, keepdims)


@operation
def nancumsum(x: TensorLike, axis: int | None = None, dtype: DTypeLike = None) -> Tensor:
    """`cumsum`, with NaN counted as 0.

    >>> ops.nancumsum([2.0, np.nan, 4.0])
    Tensor([2., 2., 6.])
    """
    return cumulative.cumsum(_filled(x, 0), axis, dtype)


@operation
def nancumprod(x: TensorLike, axis: int | None = None, dtype: DTypeLike = None) -> Tensor:
    """`cumprod`, with NaN counted as 1.

    >>> ops.nancumprod([2.0, np.nan, 4.0])
    Tensor([2., 2., 8.])
    """
    return cumulative.cumprod(_filled(x, 1), axis, dtype)


@operation
def nanmax(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """`max` of the elements that aren't NaN.

    >>> ops.nanmax([2.0, np.nan, 4.0])
    Tensor(4.)
    """
    return _or_if_all_nan(reductions.max(_filled(x, -np.inf), axis, keepdims), np.nan, x, axis)


@operation
def nanmin(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """`min` of the elements that aren't NaN.

    >>> ops.nanmin([2.0, np.nan, 4.0])
    Tensor(2.)
    """
    return _or_if_all_nan(reductions.min(_filled(x, np.inf), axis, keepdims), np.nan, x, axis)


@operation
def nanargmax(x: TensorLike, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """`argmax` of the elements that aren't NaN, or -1 if all are.

    >>> ops.nanargmax([2.0, np.nan, 4.0])
    Tensor(2)
    """
    return _first_place(as_tensor(x), nanmax(x, axis, keepdims=True), axis, keepdims)


@operation
def nanargmin(x: TensorLike, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """`argmin` of the elements that aren't NaN, or -1 if all are.

    >>> ops.nanargmin([2.0, np.nan, 4.0])
    Tensor(0)
    """
    return _first_place(as_tensor(x), nanmin(x, axis, keepdims=True), axis, keepdims)


@operation
@full_precision
def nanmean(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """`mean` of the elements that aren't NaN.

    >>> ops.nanmean([2.0, np.nan, 4.0])
    Tensor(3.)
    """
    return _known_mean(as_float(x), ~isnan(x), axis, keepdims)


@operation
@full_precision
def nanvar(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """`var` of the elements that aren't NaN.

    >>> ops.nanvar([2.0, np.nan, 4.0])
    Tensor(1.)
    """
    x = as_float(x)
    deviations = _filled(x, 0) - nanmean(x, axis, keepdims=True)
    return _known_mean(deviations**2, ~isnan(x), axis, keepdims)


@operation
@full_precision
def nanstd(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """`std` of the elements that aren't NaN.

    >>> ops.nanstd([2.0, np.nan, 4.0])
    Tensor(1.)
    """
    return sqrt(nanvar(x, axis, keepdims))
