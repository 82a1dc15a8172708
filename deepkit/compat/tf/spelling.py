"""Giving ops TensorFlow's argument names."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import deepkit
from deepkit import ops
from deepkit.core.aliases import Function

Names = dict[str, dict[str, Any]]  # for each module, such as "tf.math", what it holds

# Scripts check that these are recent enough. They are the releases that deepkit follows.
KERAS_VERSION, TENSORFLOW_VERSION = (
    f"{x}+deepkit.{deepkit.__version__}" for x in ("3.16.0", "2.22.0")
)


def functions(**functions: Callable[..., Any]) -> dict[str, Any]:
    """Let each function take `name=` too, which only labels a node of TensorFlow's graph."""

    def named(title: str, function: Function) -> Function:
        @functools.wraps(function)
        def call(*args: Any, name: str | None = None, **kwargs: Any) -> Any:
            try:
                return function(*args, **kwargs)
            except TypeError:
                _explain_arguments(title, function, args, kwargs)
                raise

        call.__name__ = call.__qualname__ = title
        return call

    return {title: named(title, function) for title, function in functions.items()}


def _explain_arguments(title: str, function: Function, args: Any, kwargs: Any) -> None:
    signature = inspect.signature(function)
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        takes = ", ".join(signature.parameters)
        raise TypeError(f"`{title}` {error}. In deepkit it takes: {takes}.") from None


def each(adapt: Callable[[Any], Any], names: str) -> dict[str, Any]:
    """Adapt ops in one way. "pow:power" is TensorFlow's name and then ours."""
    pairs = (name.partition(":") for name in names.split())
    return functions(**{theirs: adapt(getattr(ops, ours or theirs)) for theirs, _, ours in pairs})


def of_x(op: Any) -> Any:
    return lambda x: op(x)


def of_x_and_y(op: Any) -> Any:
    return lambda x, y: op(x, y)


def of_features(op: Any) -> Any:
    return lambda features: op(features)


class Shape(tuple[Any, ...]):
    """TensorFlow's `TensorShape`: a tuple, with some more methods."""

    rank = ndims = property(len)

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return type(self)(found) if isinstance(index, slice) else found

    def __add__(self, other: Any) -> Any:
        return Shape((*self, *other))

    def __radd__(self, other: Any) -> Any:
        return Shape((*other, *self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, (list, tuple)) and tuple(self) == tuple(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__, concatenate = tuple.__hash__, __add__

    def as_list(self) -> list[Any]:
        return list(self)

    def is_fully_defined(self) -> bool:
        return None not in self

    def num_elements(self) -> int | None:
        return math.prod(self) if self.is_fully_defined() else None


class Sizes(Shape):
    """What `tf.shape` returns: ints, even in a compiled step. In arithmetic it is a tensor."""

    def numpy(self) -> np.ndarray:
        return np.array(self, "int32")


for _name in ("add", "radd", "sub", "rsub", "mul", "rmul", "floordiv", "truediv"):
    setattr(
        Sizes,
        f"__{_name}__",
        lambda x, y, name=f"__{_name}__": getattr(ops.convert_to_tensor(x.numpy()), name)(y),
    )


def sizes(shape: Any) -> tuple[int, ...]:
    """Return a shape as ints. TensorFlow's may be a tensor, or hold some."""
    return tuple(map(int, shape)) if np.iterable(shape) else (int(shape),)
