"""Checks for the kinds of argument that many ops and layers share."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Sequence
from typing import Any

from deepkit.core.errors import WrongKindError, one_of
from deepkit.core.watched import defaults

Axes = int | Sequence[int] | None  # one, several, or all
Sizes = int | Sequence[int]  # one for all axes, or one for each
ShapeLike = int | Sequence[int | None]
Bounds = float | Sequence[float]  # a pair `(low, high)`, or one number that stands for a pair


def integer(name: str, value: Any, minimum: int = 1) -> int:
    """Return `value` as an int of at least `minimum`. It may be a tensor that holds one."""
    error: type[ValueError] = WrongKindError
    is_tensor = getattr(value, "shape", None) == () and value.dtype.kind in "iu"
    is_whole = defaults.counts_may_be_floats and isinstance(value, float) and value.is_integer()
    if (
        is_tensor
        or is_whole
        or (isinstance(value, numbers.Integral) and not isinstance(value, bool))
    ):
        if int(value) >= minimum:
            return int(value)
        error = ValueError
    raise error(f"`{name}` must be an integer of at least {minimum}, but got {value!r}.")


def integers(name: str, value: object, count: int, minimum: int = 1) -> tuple[int, ...]:
    """Return `count` ints, given one for all axes or one for each."""
    values = tuple(value) if isinstance(value, Iterable) else (value,) * count
    if len(values) != count:
        raise ValueError(f"`{name}` must be one integer or {count} of them, but got {value!r}.")
    return tuple(integer(name, each, minimum) for each in values)


def number(name: str, value: object, low: float = 0.0, high: float = float("inf")) -> float:
    """Return `value` as a float from `low` to `high`."""
    error: type[ValueError] = WrongKindError
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        if low <= float(value) <= high:
            return float(value)
        error = ValueError
    bounds = f"of at least {low:g}" if high == float("inf") else f"from {low:g} to {high:g}"
    raise error(f"`{name}` must be a number {bounds}, but got {value!r}.")


def checked_axes(axis: Any) -> Any:
    """Return `axis` as it is, if it can name axes. Whether they exist shows only with the data."""
    given = () if axis is None else axis if isinstance(axis, Iterable) else [axis]
    if not all(isinstance(each, numbers.Integral) for each in given):
        raise WrongKindError(f"`axis` must be an integer or a list of them, but got {axis!r}.")
    return axis


def axis_of(axis: Axes, ndim: int) -> int:
    """Return `axis` counted from the front."""
    if not isinstance(axis, numbers.Integral) or not -ndim <= int(axis) < ndim:
        error = ValueError if isinstance(axis, numbers.Integral) else WrongKindError
        raise error(f"There is no axis {axis!r} in a tensor with {ndim} axes.")
    return int(axis) % ndim


def axes_of(axis: Axes, ndim: int) -> tuple[int, ...]:
    """Return one axis, several, or all of them for None, each counted from the front."""
    if axis is None:
        return tuple(range(ndim))
    axes = tuple(axis_of(each, ndim) for each in (axis if isinstance(axis, Iterable) else [axis]))
    if len(set(axes)) < len(axes):
        raise ValueError(f"`axis={axis!r}` names the same axis twice.")
    return axes


def data_format_of(data_format: str | None) -> str:
    """Return where images keep their channels: last, unless told otherwise."""
    choices = "channels_last", "channels_first"
    return one_of("data_format", data_format or defaults.data_format, choices)
