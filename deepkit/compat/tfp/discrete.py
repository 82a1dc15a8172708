"""Distributions of classes, given by `logits` or by `probs`."""

from __future__ import annotations

import math
from typing import Any

from deepkit import ops, random
from deepkit.compat.tfp.distribution import Distribution, log, parameters, times
from deepkit.core.dtypes import DTypeLike, as_dtype
from deepkit.core.tensor import Tensor, TensorLike


class _Classes(Distribution):
    logits: Any
    probs: Any
    _class_axes: int  # of the parameter
    _log_chances: Any  # returns them with the classes last

    def __init__(
        self,
        logits: TensorLike = None,
        probs: TensorLike = None,
        dtype: DTypeLike = "int32",
        **options: Any,
    ) -> None:
        if (logits is None) == (probs is None):
            raise ValueError(f"Give {type(self).__name__} either `logits` or `probs`.")
        (self._given,) = parameters(probs if logits is None else logits)
        self.logits, self.probs = (None, self._given) if logits is None else (self._given, None)
        shape = tuple(self._given.shape)
        if len(shape) < self._class_axes:
            raise ValueError(f"{type(self).__name__} needs a number for each class, not just one.")
        super().__init__(as_dtype(dtype), shape[: len(shape) - self._class_axes], **options)
        if probs is not None:
            self._require("`probs` from 0 to 1", lambda: (self._given >= 0) & (self._given <= 1))

    @property
    def _value_dtype(self) -> Any:
        return self._given.dtype

    def entropy(self) -> Tensor:
        logs = self._log_chances()
        return -ops.sum(times(ops.exp(logs), logs), -1)

    def _kl(self, other: _Classes) -> Tensor:
        ours, theirs = self._log_chances(), other._log_chances()
        return ops.sum(times(ops.exp(ours), ours - theirs), -1)


class Bernoulli(_Classes):
    """1 with the chance `probs`, or `sigmoid(logits)`, and otherwise 0."""

    _class_axes = 0

    def probs_parameter(self) -> Tensor:
        return ops.sigmoid(self.logits) if self.probs is None else ops.convert_to_tensor(self.probs)

    def logits_parameter(self) -> Tensor:
        if self.probs is None:
            return ops.convert_to_tensor(self.logits)
        return log(self.probs) - log(1 - self.probs)

    def _logs(self) -> tuple[Tensor, Tensor]:
        if self.probs is None:
            return -ops.softplus(self._given), -ops.softplus(-self._given)
        is_sure = self.probs == 1
        of_zero = ops.where(is_sure, -math.inf, ops.log1p(-ops.where(is_sure, 0, self.probs)))
        return of_zero, log(self.probs)

    def _log_chances(self) -> Tensor:
        return ops.stack(self._logs(), -1)

    def _sample(self, shape: Any, seed: Any) -> Tensor:
        draws = random.uniform(shape, dtype=self._value_dtype, seed=seed)
        return ops.cast(draws < self.probs_parameter(), self.dtype)

    def _log_prob(self, value: Tensor) -> Tensor:
        self._require("values of 0 or 1", lambda: (value == 0) | (value == 1))
        of_zero, of_one = self._logs()
        return times(1 - value, of_zero) + times(value, of_one)

    mean = probs_parameter

    def mode(self) -> Tensor:
        return ops.cast(self.mean() > 0.5, self.dtype)

    def variance(self) -> Tensor:
        return ops.exp(ops.add(*self._logs()))


class Categorical(_Classes):
    """The number of a class, with the chances `probs`, or `softmax(logits)`, on the last axis."""

    _class_axes = 1

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.probs is not None:
            self._require("`probs` that sum to 1", lambda: abs(ops.sum(self.probs, -1) - 1) < 1e-4)

    def probs_parameter(self) -> Tensor:
        return ops.softmax(self.logits) if self.probs is None else ops.convert_to_tensor(self.probs)

    def logits_parameter(self) -> Tensor:
        return ops.convert_to_tensor(self.logits) if self.probs is None else log(self.probs)

    def _log_chances(self) -> Tensor:
        return ops.log_softmax(self.logits_parameter())

    def _sample(self, shape: Any, seed: Any) -> Tensor:
        rows = ops.reshape(self.logits_parameter(), (-1, self._given.shape[-1]))
        draws = random.categorical(rows, math.prod(shape) // rows.shape[0], "int32", seed)
        return ops.cast(ops.reshape(ops.transpose(draws), shape), self.dtype)

    def _is_class(self, value: Tensor) -> Tensor:
        return ops.cast(value, "int32")[..., None] == ops.arange(self._given.shape[-1])

    def log_prob(self, value: TensorLike) -> Tensor:
        is_class = self._is_class(ops.convert_to_tensor(value))
        is_known = ops.any(is_class, -1)
        self._require(f"values from 0 to {self._given.shape[-1] - 1}", lambda: is_known)
        found = ops.sum(ops.where(is_class, self._log_chances(), 0), -1)
        return ops.where(is_known, found, -math.inf)

    def mode(self) -> Tensor:
        return ops.cast(ops.argmax(self._given, -1), self.dtype)
