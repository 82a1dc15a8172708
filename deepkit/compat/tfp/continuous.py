"""Distributions of real numbers. A sample is a differentiable function of the parameters."""

from __future__ import annotations

import math
from typing import Any

from deepkit import ops, random
from deepkit.compat.tfp.distribution import Distribution, parameters, shape_of
from deepkit.core.tensor import Tensor, TensorLike

_LOG_ROOT_TAU = math.log(math.tau) / 2


class Normal(Distribution):
    """The density is `exp(-((x - loc) / scale)² / 2) / (scale √(2π))`."""

    def __init__(self, loc: TensorLike, scale: TensorLike, **options: Any) -> None:
        self.loc, self.scale = parameters(loc, scale)
        super().__init__(self.loc.dtype, shape_of(self.loc, self.scale), **options)
        self._require("a positive `scale`", lambda: self.scale > 0)

    def _sample(self, shape: Any, seed: Any) -> Tensor:
        return self.loc + self.scale * random.normal(shape, dtype=self.dtype, seed=seed)

    def _standard(self, value: TensorLike) -> Tensor:
        return (ops.convert_to_tensor(value, self.dtype) - self.loc) / self.scale

    def _log_prob(self, value: Tensor) -> Tensor:
        return -ops.square(self._standard(value)) / 2 - ops.log(self.scale) - _LOG_ROOT_TAU

    def cdf(self, value: TensorLike) -> Tensor:
        return ops.erfc(-self._standard(value) / math.sqrt(2)) / 2

    def quantile(self, value: TensorLike) -> Tensor:
        share = ops.convert_to_tensor(value, self.dtype)
        return self.loc + self.scale * math.sqrt(2) * ops.erfinv(2 * share - 1)

    def mean(self) -> Tensor:
        return self._spread(self.loc)

    mode = mean

    def variance(self) -> Tensor:
        return self._spread(ops.square(self.scale))

    def entropy(self) -> Tensor:
        return self._spread(ops.log(self.scale) + _LOG_ROOT_TAU + 0.5)

    def _kl(self, other: Normal) -> Tensor:
        gap = ops.log(self.scale) - ops.log(other.scale)
        return (ops.square(other._standard(self.loc)) + ops.expm1(2 * gap)) / 2 - gap


class Uniform(Distribution):
    """The density is `1 / (high - low)` from `low` to `high`."""

    def __init__(self, low: TensorLike = 0.0, high: TensorLike = 1.0, **options: Any) -> None:
        self.low, self.high = parameters(low, high)
        super().__init__(self.low.dtype, shape_of(self.low, self.high), **options)
        self._require("`low` below `high`", lambda: self.low < self.high)

    def range(self) -> Tensor:
        return self.high - self.low

    def _sample(self, shape: Any, seed: Any) -> Tensor:
        return self.quantile(random.uniform(shape, dtype=self.dtype, seed=seed))

    def _log_prob(self, value: Tensor) -> Tensor:
        inside = ops.where(ops.isnan(value), value, -self.entropy())
        return ops.where((value < self.low) | (value > self.high), -math.inf, inside)

    def cdf(self, value: TensorLike) -> Tensor:
        return ops.clip((ops.convert_to_tensor(value, self.dtype) - self.low) / self.range(), 0, 1)

    def quantile(self, value: TensorLike) -> Tensor:
        return self.low + self.range() * ops.convert_to_tensor(value, self.dtype)

    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    def variance(self) -> Tensor:
        return ops.square(self.range()) / 12

    def entropy(self) -> Tensor:
        return ops.log(self.range())

    def _kl(self, other: Uniform) -> Tensor:
        is_within = (other.low <= self.low) & (self.high <= other.high)
        return ops.where(is_within, other.entropy() - self.entropy(), math.inf)
