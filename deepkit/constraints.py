"""Rules that a weight is brought back to after each update. Each keeps the weight's shape."""

from __future__ import annotations

from typing import Any

from deepkit import ops
from deepkit.configs.arguments import Axes, number
from deepkit.configs.configurable import Configurable, serialize
from deepkit.configs.registry import CustomObjects, Identifier, Registry, custom_object_scope
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.core.watched import defaults

__all__ = [
    "Constraint",
    "MaxNorm",
    "MinMaxNorm",
    "NonNeg",
    "UnitNorm",
    "deserialize",
    "get",
    "max_norm",
    "min_max_norm",
    "non_neg",
    "serialize",
    "unit_norm",
]

_REGISTRY = Registry("constraint", "keras.constraints")


def _norms(w: TensorLike, axis: Axes) -> Tensor:
    return ops.sqrt(ops.sum(ops.square(w), axis, keepdims=True))


class Constraint(Configurable):
    """The base class, which allows any weight. A subclass defines `__call__(w)`."""

    __registry__ = _REGISTRY

    def __call__(self, w: TensorLike) -> Tensor:
        cls = type(self)
        if cls is not Constraint and cls.__call__ is Constraint.__call__:
            raise NotImplementedError(f"{cls.__name__} needs a `__call__(w)` method.")
        return ops.convert_to_tensor(w)


class NonNeg(Constraint):
    """`max(w, 0)`.

    >>> deepkit.constraints.NonNeg()([-1.0, 2.0])
    Tensor([0., 2.])
    """

    def __call__(self, w: TensorLike) -> Tensor:
        return ops.maximum(w, 0)


class MaxNorm(Constraint):
    """Shrinks the vectors along `axis` that are longer than `max_value` to that length.

    >>> deepkit.constraints.MaxNorm(2.5)([3.0, 4.0])
    Tensor([1.5, 2. ])
    """

    def __init__(self, max_value: float = 2, axis: Axes = 0) -> None:
        self.max_value, self.axis = number("max_value", max_value), axis

    def __call__(self, w: TensorLike) -> Tensor:
        norms = _norms(w, self.axis)
        return w * (ops.minimum(norms, self.max_value) / (norms + defaults.epsilon))


class UnitNorm(Constraint):
    """Scales the vectors along `axis` to length 1.

    >>> deepkit.constraints.UnitNorm()([3.0, 4.0])
    Tensor([0.6, 0.8])
    """

    def __init__(self, axis: Axes = 0) -> None:
        self.axis = axis

    def __call__(self, w: TensorLike) -> Tensor:
        return w / (_norms(w, self.axis) + defaults.epsilon)


class MinMaxNorm(Constraint):
    """Moves the lengths of the vectors along `axis` a share `rate` of the way into their bounds.

    >>> deepkit.constraints.MinMaxNorm(10, 20)([3.0, 4.0])
    Tensor([6., 8.])
    """

    def __init__(
        self, min_value: float = 0.0, max_value: float = 1.0, rate: float = 1.0, axis: Axes = 0
    ) -> None:
        self.min_value = number("min_value", min_value)
        self.max_value = number("max_value", max_value, low=self.min_value)
        self.rate, self.axis = number("rate", rate, 0, 1), axis

    def __call__(self, w: TensorLike) -> Tensor:
        norms = _norms(w, self.axis)
        bounded = ops.clip(norms, self.min_value, self.max_value)
        return w * ((self.rate * bounded + (1 - self.rate) * norms) / (norms + defaults.epsilon))


def get(identifier: Any) -> Any:
    """Return the constraint of that name, or a function or None as it is.

    >>> deepkit.constraints.get("non_neg")(-1.0)
    Tensor(0.)
    """
    return _REGISTRY.get_callable(identifier)


def deserialize(config: Identifier, custom_objects: CustomObjects = None) -> Any:
    """Make the constraint that `serialize` described. `custom_objects` names your own."""
    with custom_object_scope(custom_objects):
        return get(config)


max_norm, min_max_norm, non_neg, unit_norm = MaxNorm, MinMaxNorm, NonNeg, UnitNorm
