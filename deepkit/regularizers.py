"""Penalties that are added to the loss. Each takes a tensor of any shape and returns a scalar."""

from __future__ import annotations

from typing import Any

from deepkit import ops
from deepkit.configs.arguments import number
from deepkit.configs.configurable import Configurable, serialize
from deepkit.configs.registry import CustomObjects, Identifier, Registry, custom_object_scope
from deepkit.core.dtypes import widened
from deepkit.core.errors import one_of, reject_unknown
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.core.watched import defaults
from deepkit.ops.conversion import as_float

__all__ = [
    "L1",
    "L1L2",
    "L2",
    "OrthogonalRegularizer",
    "Regularizer",
    "deserialize",
    "get",
    "l1",
    "l1_l2",
    "l2",
    "orthogonal_regularizer",
    "serialize",
]

_REGISTRY = Registry("regularizer", "keras.regularizers")


class Regularizer(Configurable):
    """The base class. A subclass defines `__call__(x)`."""

    __registry__ = _REGISTRY

    def __call__(self, x: TensorLike) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} needs a `__call__(x)` method.")


def _widened(x: TensorLike) -> Tensor:
    x = as_float(x)
    return x.astype(widened(x.dtype))


class L1(Regularizer):
    """`l1 * sum(|x|)`, which drives many weights to exactly zero.

    >>> deepkit.regularizers.L1(0.5)([3.0, -1.0])
    Tensor(2.)
    """

    def __init__(self, l1: float = 0.01, **kwargs: float) -> None:
        l1 = kwargs.pop("l", l1)  # Keras 2's spelling
        reject_unknown(self, kwargs)
        self.l1 = number("l1", 0.01 if l1 is None else l1)

    def __call__(self, x: TensorLike) -> Tensor:
        return self.l1 * ops.sum(ops.absolute(_widened(x)))


class L2(Regularizer):
    """`l2 * sum(x ** 2)`, which keeps all weights small.

    >>> deepkit.regularizers.L2(0.5)([3.0, -1.0])
    Tensor(5.)
    """

    def __init__(self, l2: float = 0.01, **kwargs: float) -> None:
        l2 = kwargs.pop("l", l2)  # Keras 2's spelling
        reject_unknown(self, kwargs)
        self.l2 = number("l2", 0.01 if l2 is None else l2)

    def __call__(self, x: TensorLike) -> Tensor:
        return self.l2 * ops.sum(ops.square(_widened(x)))


@_REGISTRY.register("l1_l2")
class L1L2(Regularizer):
    """`l1 * sum(|x|) + l2 * sum(x ** 2)`: the elastic net.

    >>> deepkit.regularizers.L1L2(0.5, 0.5)([3.0, -1.0])
    Tensor(7.)
    """

    def __init__(self, l1: float = 0.0, l2: float = 0.0) -> None:
        self.l1, self.l2 = number("l1", l1 or 0.0), number("l2", l2 or 0.0)

    def __call__(self, x: TensorLike) -> Tensor:
        x = _widened(x)
        return self.l1 * ops.sum(ops.absolute(x)) + self.l2 * ops.sum(ops.square(x))


class OrthogonalRegularizer(Regularizer):
    """`factor * mean(|cosine|)` over all pairs of a matrix's rows, or of its "columns".

    >>> deepkit.regularizers.OrthogonalRegularizer(1.0)([[0.0, 1.0], [3.0, 4.0]])
    Tensor(0.8)
    """

    def __init__(self, factor: float = 0.01, mode: str = "rows") -> None:
        self.factor, self.mode = number("factor", factor), one_of("mode", mode, ("rows", "columns"))

    def __call__(self, x: TensorLike) -> Tensor:
        x = _widened(x)
        if x.ndim != 2:
            raise ValueError(f"OrthogonalRegularizer takes matrices only, but got shape {x.shape}.")
        x = x if self.mode == "rows" else x.T
        x = x * ops.rsqrt(ops.maximum(ops.sum(x**2, 1, keepdims=True), defaults.epsilon**2))
        cosines = ops.abs(x @ x.T) * (1 - ops.eye(len(x), dtype=x.dtype))
        return self.factor * ops.sum(cosines) / max(len(x) * (len(x) - 1), 1)


def get(identifier: Any) -> Any:
    """Return the regularizer of that name, or a function or None as it is.

    >>> deepkit.regularizers.get("l2").l2
    0.01
    """
    return _REGISTRY.get_callable(identifier)


def deserialize(config: Identifier, custom_objects: CustomObjects = None) -> Any:
    """Make the regularizer that `serialize` described. `custom_objects` names your own."""
    with custom_object_scope(custom_objects):
        return get(config)


l1, l2, l1_l2, orthogonal_regularizer = L1, L2, L1L2, OrthogonalRegularizer
