"""TensorFlow's own classes: `Variable`, `Module` and `GradientTape`."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import deepkit
from deepkit import data, ops
from deepkit.compat.tf.spelling import Names, Shape
from deepkit.configs.arguments import ShapeLike
from deepkit.configs.registry import snake_case
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.dtypes import DTypeLike
from deepkit.core.errors import one_of
from deepkit.core.tensor import Tensor, TensorLike


class IndexedSlices(NamedTuple):
    values: TensorLike
    indices: TensorLike


class Variable(deepkit.Variable):
    """`deepkit.Variable`, with TensorFlow's arguments."""

    def __init__(
        self,
        initial_value: TensorLike,
        trainable: bool | None = None,
        *,
        name: str | None = None,
        dtype: DTypeLike = None,
        constraint: Any = None,
        shape: ShapeLike | None = None,
    ) -> None:
        value = initial_value() if callable(initial_value) else initial_value
        super().__init__(value, shape, dtype, trainable is None or trainable, name=name)
        self.constraint = constraint

    def read_value(self) -> Tensor:
        return self.value

    def scatter_update(self, sparse_delta: IndexedSlices) -> Variable:
        return self.scatter_nd_update(
            ops.expand_dims(sparse_delta.indices, -1), sparse_delta.values
        )

    def scatter_add(self, sparse_delta: IndexedSlices) -> Variable:
        return self.scatter_nd_add(ops.expand_dims(sparse_delta.indices, -1), sparse_delta.values)

    def scatter_nd_update(self, indices: TensorLike, updates: TensorLike) -> Variable:
        self.assign(ops.scatter_update(self, indices, updates))
        return self

    def scatter_nd_add(self, indices: TensorLike, updates: TensorLike) -> Variable:
        self.assign(ops.scatter_update(self, indices, updates, "add"))
        return self


class Module:
    """Finds the variables, modules and layers among its attributes, in the order of their names."""

    def __init__(self, name: str | None = None) -> None:
        self._name = name

    @property
    def name(self) -> str:
        return getattr(self, "_name", None) or snake_case(type(self).__name__)

    @property
    def variables(self) -> tuple[deepkit.Variable, ...]:
        found = (x.weights if isinstance(x, deepkit.Layer) else [x] for x in parts_of(self))
        return tuple({x: None for some in found for x in some if isinstance(x, deepkit.Variable)})

    @property
    def trainable_variables(self) -> tuple[deepkit.Variable, ...]:
        return tuple(each for each in self.variables if each.trainable)

    @property
    def non_trainable_variables(self) -> tuple[deepkit.Variable, ...]:
        return tuple(each for each in self.variables if not each.trainable)

    @property
    def submodules(self) -> tuple[Any, ...]:
        return tuple(each for each in parts_of(self) if not isinstance(each, deepkit.Variable))


def parts_of(module: Module) -> list[Any]:
    """Return a module's own parts, and then those of the modules among them."""
    found: dict[int, Any] = {id(module): module}

    def visit(owner: Module) -> None:
        leaves = nest.leaves([value for _, value in sorted(vars(owner).items())])
        kinds = (deepkit.Variable, deepkit.Layer, Module)
        new = {id(x): x for x in leaves if isinstance(x, kinds) and id(x) not in found}
        found.update(sorted(new.items(), key=lambda x: not isinstance(x[1], deepkit.Variable)))
        for each in new.values():
            if isinstance(each, Module):
                visit(each)

    visit(module)
    return [*found.values()][1:]


class UnconnectedGradients(enum.StrEnum):
    NONE = "none"
    ZERO = "zero"


class GradientTape(deepkit.GradientTape):
    """`deepkit.GradientTape`, with the rest of TensorFlow's methods."""

    def gradient(
        self,
        target: Nest,
        sources: Nest,
        output_gradients: Nest = None,
        unconnected_gradients: str = "none",
    ) -> Nest:
        found = super().gradient(target, sources, output_gradients)
        if one_of("unconnected_gradients", unconnected_gradients, ("none", "zero")) == "none":
            return found
        pairs = zip(nest.leaves(found), nest.leaves(sources), strict=True)
        filled = [ops.zeros_like(x) if gradient is None else gradient for gradient, x in pairs]
        return nest.unflatten(nest.flatten(sources)[1], filled)

    def _rows(self, target: Tensor, sources: Nest, shape: tuple[int, ...]) -> list[list[Any]]:
        """Return the gradients for each element of `shape`, with which `target`'s ends."""
        was_persistent, self._persistent = self._persistent, True
        try:
            rows = []
            for place in np.ndindex(shape):
                seed = np.zeros(shape, target.dtype)
                seed[place] = 1
                weights = ops.broadcast_to(seed, target.shape)
                rows.append(nest.leaves(self.gradient(target, sources, weights)))
        finally:
            self._persistent, self._spent = was_persistent, not was_persistent
        return rows

    def jacobian(self, target: Tensor, sources: Nest) -> Nest:  # type: ignore[override]
        columns = zip(*self._rows(target, sources, target.shape), strict=True)
        blocks = [
            None if x[0] is None else ops.stack(x).reshape(target.shape + x[0].shape)
            for x in columns
        ]
        return nest.unflatten(nest.flatten(sources)[1], blocks)

    def batch_jacobian(self, target: Tensor, source: Tensor) -> Tensor:  # type: ignore[override]
        rows = [row for (row,) in self._rows(target, source, target.shape[1:])]
        return ops.stack(rows, 1).reshape(target.shape + source.shape[1:])

    @contextlib.contextmanager
    def stop_recording(self) -> Iterator[None]:  # type: ignore[override]
        self.__exit__(None, None, None)
        try:
            yield
        finally:
            self.__enter__()

    def watched_variables(self) -> tuple[deepkit.Variable, ...]:  # type: ignore[override]
        return tuple(x for x in self._started().watched if isinstance(x, deepkit.Variable))


NAMES: Names = {
    "tf": {
        "GradientTape": GradientTape,
        "IndexedSlices": IndexedSlices,
        "Module": Module,
        "Tensor": deepkit.Tensor,
        "TensorShape": Shape,
        "TensorSpec": data.TensorSpec,
        "UnconnectedGradients": UnconnectedGradients,
        "Variable": Variable,
        "constant_initializer": deepkit.initializers.Constant,
        "ones_initializer": deepkit.initializers.Ones,
        "random_normal_initializer": deepkit.initializers.RandomNormal,
        "random_uniform_initializer": deepkit.initializers.RandomUniform,
        "zeros_initializer": deepkit.initializers.Zeros,
        "custom_gradient": ops.custom_gradient,
        "initializers": deepkit.initializers,
        "losses": deepkit.losses,
        "metrics": deepkit.metrics,
        "name_scope": deepkit.name_scope,
        "newaxis": None,
        "optimizers": deepkit.optimizers,
        "recompute_grad": deepkit.remat,
    },
}
