"""What all distributions share. Their parameters are read at each use, so they may be Variables."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from deepkit import ops
from deepkit.compat.tf.random import seeds
from deepkit.compat.tf.spelling import Shape, Sizes, sizes
from deepkit.core.dtypes import FLOAT, is_float
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.core.variable import Variable


class Distribution:
    """A batch of distributions. A sample's axes are `sample_shape + batch_shape + event_shape`.

    No statistic here is ever undefined, so `allow_nan_stats` never comes into play.
    """

    # A subclass defines these, and `mean`, `variance`, `mode` and `entropy` as far as it can.
    _sample: Callable[..., Tensor]  # of a shape that includes the batch, and a seed
    _log_prob: Callable[..., Tensor]
    variance: Callable[..., Tensor]

    def __init__(
        self,
        dtype: Any,
        batch_shape: Any,
        event_shape: Any = (),
        *,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str | None = None,
    ) -> None:
        self.dtype, self.name = dtype, name or type(self).__name__
        self.batch_shape, self.event_shape = Shape(batch_shape), Shape(event_shape)
        self.validate_args, self.allow_nan_stats = validate_args, allow_nan_stats

    def _require(self, what: str, holds: Callable[[], TensorLike]) -> None:
        if self.validate_args and not ops.all(holds()):
            raise ValueError(f"{self.name} needs {what}.")

    def _spread(self, x: TensorLike) -> Tensor:
        return ops.broadcast_to(x, (*self.batch_shape, *self.event_shape))

    def sample(self, sample_shape: Any = (), seed: int | None = None) -> Tensor:
        if not isinstance(seed, (int, np.integer, type(None))):
            raise TypeError(f"`seed` must be a whole number, but got {seed!r}.")
        return self._sample((*sizes(sample_shape), *self.batch_shape), seeds(seed))

    def log_prob(self, value: TensorLike) -> Tensor:
        return self._log_prob(ops.convert_to_tensor(value, self._value_dtype))

    @property
    def _value_dtype(self) -> Any:
        return self.dtype

    def prob(self, value: TensorLike) -> Tensor:
        return ops.exp(self.log_prob(value))

    def stddev(self) -> Tensor:
        return ops.sqrt(self.variance())

    def kl_divergence(self, other: Distribution) -> Tensor:
        """Return the mean of `log p - log q` under this distribution, p."""
        if (formula := getattr(self, "_kl", None)) is None or not (
            isinstance(other, type(self)) or isinstance(self, type(other))
        ):
            raise NotImplementedError(
                f"There is no formula for KL({type(self).__name__}, {type(other).__name__}). With "
                "`x = p.sample(n)`, the mean of `p.log_prob(x) - q.log_prob(x)` estimates it."
            )
        if self.event_shape != other.event_shape:
            raise ValueError(f"Events of {self.event_shape} and {other.event_shape} don't compare.")
        return formula(other)

    def cross_entropy(self, other: Distribution) -> Tensor:
        return self.kl_divergence(other) + self.entropy()  # type: ignore[attr-defined]

    def batch_shape_tensor(self) -> Sizes:
        return Sizes(self.batch_shape)

    def event_shape_tensor(self) -> Sizes:
        return Sizes(self.event_shape)

    @property
    def variables(self) -> tuple[Variable, ...]:
        found: dict[int, Variable] = {}
        for _, value in sorted(vars(self).items()):
            for part in value if isinstance(value, list) else [value]:
                inner = part.variables if isinstance(part, Distribution) else [part]
                found |= {id(each): each for each in inner if isinstance(each, Variable)}
        return tuple(found.values())

    @property
    def trainable_variables(self) -> tuple[Variable, ...]:
        return tuple(each for each in self.variables if each.trainable)

    def __repr__(self) -> str:
        return (
            f"<tfp.distributions.{type(self).__name__} {self.name!r} batch_shape="
            f"{list(self.batch_shape)} event_shape={list(self.event_shape)} dtype={self.dtype}>"
        )


def parameters(*given: Any) -> list[Any]:
    """Give all the dtype of the first that has a float one. Variables stay Variables."""
    dtypes = (x.dtype for x in given if hasattr(x, "dtype") and is_float(x.dtype))
    dtype = next(dtypes, FLOAT)
    return [x if isinstance(x, Variable) else ops.convert_to_tensor(x, dtype) for x in given]


def shape_of(*arrays: Any) -> tuple[int, ...]:
    return np.broadcast_shapes(*(tuple(each.shape) for each in arrays))


def log(x: TensorLike) -> Tensor:
    """The logarithm, with a derivative of 0 rather than NaN at 0."""
    is_zero = ops.equal(x, 0)
    return ops.where(is_zero, -np.inf, ops.log(ops.where(is_zero, 1, x)))


def times(weight: Tensor, logarithm: Tensor) -> Tensor:
    """A product in which what has no chance counts for nothing, even if it is infinite."""
    return weight * ops.where((weight == 0) & ~ops.isfinite(logarithm), 0, logarithm)
