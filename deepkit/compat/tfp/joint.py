"""Distributions that are made of others."""

from __future__ import annotations

from typing import Any

import numpy as np

from deepkit import ops
from deepkit.compat.tfp.continuous import Normal
from deepkit.compat.tfp.discrete import Categorical
from deepkit.compat.tfp.distribution import Distribution
from deepkit.configs.arguments import integer
from deepkit.core.tensor import Tensor, TensorLike


class Independent(Distribution):
    """Counts the last axes of a batch as one event, so that `log_prob` sums over them."""

    def __init__(
        self, distribution: Any, reinterpreted_batch_ndims: int | None = None, **options: Any
    ) -> None:
        batch, count = distribution.batch_shape, reinterpreted_batch_ndims
        count = max(len(batch) - 1, 0) if count is None else count
        if integer("reinterpreted_batch_ndims", count, 0) > len(batch):
            raise ValueError(f"An event can't take {count} axes of a batch of shape {batch}.")
        self.distribution, self.reinterpreted_batch_ndims = distribution, count
        kept = len(batch) - count
        event = batch[kept:] + distribution.event_shape
        super().__init__(distribution.dtype, batch[:kept], event, **options)

    def _summed(self, x: Tensor) -> Tensor:
        return ops.sum(x, tuple(range(-self.reinterpreted_batch_ndims, 0)))

    def _sample(self, shape: Any, seed: Any) -> Tensor:
        own = self.event_shape[: self.reinterpreted_batch_ndims]
        return self.distribution._sample((*shape, *own), seed)

    def log_prob(self, value: TensorLike) -> Tensor:
        return self._summed(self.distribution.log_prob(value))

    def mean(self) -> Tensor:
        return self.distribution.mean()

    def mode(self) -> Tensor:
        return self.distribution.mode()

    def variance(self) -> Tensor:
        return self.distribution.variance()

    def entropy(self) -> Tensor:
        return self._summed(self.distribution.entropy())

    def _kl(self, other: Independent) -> Tensor:
        return self._summed(self.distribution.kl_divergence(other.distribution))


class MultivariateNormalDiag(Independent):
    """Independent normal numbers along the last axis. `scale_diag` has their deviations."""

    def __init__(
        self, loc: TensorLike = None, scale_diag: TensorLike = None, **options: Any
    ) -> None:
        normal = Normal(
            0.0 if loc is None else loc, 1.0 if scale_diag is None else scale_diag, **options
        )
        if not normal.batch_shape:
            raise ValueError("`loc` or `scale_diag` must be a vector. For numbers, use `Normal`.")
        super().__init__(normal, 1, **options)
        self.loc = normal.loc

    def covariance(self) -> Tensor:
        return self.variance()[..., None] * ops.eye(self.event_shape[0], dtype=self.dtype)


class MixtureSameFamily(Distribution):
    """A class is drawn, and then that component. The components are the batch's last axis."""

    def __init__(
        self, mixture_distribution: Categorical, components_distribution: Any, **options: Any
    ) -> None:
        classes, parts = mixture_distribution, components_distribution
        if not isinstance(classes, Categorical):
            raise TypeError(f"`mixture_distribution` must be a Categorical, but is {classes}.")
        if parts.batch_shape[-1:] != classes._given.shape[-1:]:
            raise ValueError(
                f"There are {classes._given.shape[-1]} classes, so the components' batch must end "
                f"in that size, but has shape {parts.batch_shape}."
            )
        self.mixture_distribution, self.components_distribution = classes, parts
        batch = np.broadcast_shapes(tuple(classes.batch_shape), tuple(parts.batch_shape[:-1]))
        super().__init__(parts.dtype, batch, parts.event_shape, **options)
        self._axis = -1 - len(self.event_shape)  # of the components

    def _weighted(self, weights: Tensor, values: Tensor) -> Tensor:
        weights = ops.reshape(weights, (*weights.shape, *[1] * len(self.event_shape)))
        return ops.sum(ops.cast(weights, values.dtype) * values, self._axis)

    def _sample(self, shape: Any, seed: Any) -> Tensor:
        classes, parts = self.mixture_distribution, self.components_distribution
        logits = ops.broadcast_to(
            classes.logits_parameter(), (*self.batch_shape, parts.batch_shape[-1])
        )
        chosen = classes._is_class(Categorical(logits)._sample(shape, seed))
        draws = parts._sample((*shape, parts.batch_shape[-1]), seed)
        # Gradients through the chosen component alone would be biased.
        return ops.stop_gradient(ops.cast(self._weighted(chosen, draws), self.dtype))

    def log_prob(self, value: TensorLike) -> Tensor:
        value = ops.convert_to_tensor(value)
        logs = self.components_distribution.log_prob(ops.expand_dims(value, self._axis))
        return ops.logsumexp(logs + self.mixture_distribution._log_chances(), -1)

    def _mixed(self, values: Tensor) -> Tensor:
        return self._weighted(ops.exp(self.mixture_distribution._log_chances()), values)

    def mean(self) -> Tensor:
        return self._mixed(self.components_distribution.mean())

    def variance(self) -> Tensor:
        parts = self.components_distribution
        gaps = parts.mean() - ops.expand_dims(self.mean(), self._axis)
        return self._mixed(parts.variance() + ops.square(gaps))
