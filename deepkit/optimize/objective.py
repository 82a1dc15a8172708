"""A loss that reads Variables, as a pure function of one vector that holds them all."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from deepkit.autodiff.transforms import grad, jvp, value_and_grad
from deepkit.compiler.jit import Compiled, jit
from deepkit.compiler.state.guard import Guard
from deepkit.compiler.trace import Trace
from deepkit.core import nest
from deepkit.core.aliases import Function
from deepkit.core.dtypes import float_info
from deepkit.core.errors import TracedValueError
from deepkit.core.tensor import Tensor, live, wrap
from deepkit.core.variable import Substitution, Variable
from deepkit.core.watched import Watched
from deepkit.ops.conversion import as_tensor
from deepkit.ops.reducing.collectives import all_mean
from deepkit.optimizers.line_search import Point, Vector


class Objective(Watched, unwatched="arguments epsilon evaluations products _first _second"):
    """Evaluates `loss(*arguments)` with other values in the `weights`, and assigns nothing.

    `loss` returns a scalar and a function of no arguments that reports on it. `jit_compile` is
    True, False, or "auto" to compile once that pays.
    """

    def __init__(
        self, loss: Function, weights: Sequence[Variable], jit_compile: bool | str
    ) -> None:
        self._loss, self.weights = loss, list(weights)
        self.arguments: tuple[Any, ...] = ()
        self.evaluations = self.products = 0
        self._ends = np.cumsum([weight.size for weight in self.weights]).tolist()
        limits = [float_info(weight.dtype) for weight in self.weights]
        self.epsilon = max(float(limit.eps) for limit in limits)
        self.reach = min(float(limit.max) for limit in limits) ** 0.5
        prepare: Any = {True: jit, False: lambda f: f, "auto": _CompiledIfItPays}[jit_compile]
        self._first, self._second = prepare(self._loss_and_gradient), prepare(self._hessian_product)

    def position(self) -> Vector:
        """Return the weights as they are now."""
        return _joined(self.weights)

    def split(self, x: Vector) -> list[np.ndarray]:
        """Cut a vector into arrays like the weights."""
        parts = zip(self.weights, self._ends, strict=True)
        return [x[end - w.size : end].astype(w.dtype).reshape(w.shape) for w, end in parts]

    def rounded(self, x: Vector) -> Vector:
        """Return the nearest vector that the weights can hold."""
        return _joined(self.split(x))

    def at(self, x: Vector) -> Point:
        """Return the loss and its gradient."""
        self.evaluations += 1
        loss, gradients, writes, logs = self._first(self._tensors(x), *self.arguments)
        self.epsilon = max(self.epsilon, float(float_info(loss.dtype).eps))
        return Point(x, float(loss), _joined(gradients), writes, logs)

    def hessian_times(self, x: Vector, v: Vector) -> Vector:
        """Return the derivative of the gradient along `v`."""
        self.products += 1
        return _joined(self._second(self._tensors(x), self._tensors(v), *self.arguments))

    def _tensors(self, x: Vector) -> list[Tensor]:
        return [*map(wrap, self.split(x))]

    def _loss_for(self, values: list[Tensor], arguments: Any) -> tuple[Tensor, Any]:
        with Substitution() as scope:
            scope.give(self.weights, values)
            loss, report = self._loss(*arguments)
            return _checked(loss), (scope, report)

    def _loss_and_gradient(self, values: list[Tensor], *arguments: Any) -> Any:
        both = value_and_grad(self._loss_for, has_aux=True)
        (loss, (scope, report)), gradients = both(values, arguments)
        loss, *gradients = all_mean(loss, *gradients)
        with scope:
            logs = report()
        weights = set(self.weights)
        writes = {w: value for w, value in scope.writes.items() if w not in weights}
        return loss, gradients, writes, logs

    def _hessian_product(self, values: list[Tensor], v: list[Tensor], *arguments: Any) -> Any:
        gradient = grad(lambda values: self._loss_for(values, arguments)[0])
        return all_mean(*jvp(gradient, (values,), (v,))[1])


def _joined(arrays: Sequence[Any]) -> Vector:
    return np.concatenate([np.asarray(array).ravel() for array in arrays], dtype="float64")


def _checked(loss: Any) -> Tensor:
    if loss is None:
        raise TypeError("The function to minimize returned None. Is a `return` missing?")
    tensor = live(as_tensor(loss))
    if tensor.size != 1:
        raise ValueError(
            f"The function to minimize must return one number, but returned shape {tensor.shape}. "
            "Reduce it, as `ops.sum(residuals**2)` does."
        )
    # A constant such as `np.inf` marks a place that is out of bounds, and needs no gradient.
    if not tensor._level.is_derivative and not (np.isscalar(loss) and not math.isfinite(tensor)):
        raise ValueError(
            "The loss doesn't depend on what is being optimized, so it has no gradient. Compute it "
            "with `deepkit.ops`, not with `math`, NumPy or `float`."
        )
    return tensor.reshape(())


class _CompiledIfItPays:
    """Runs eagerly until that has cost about as much as compiling would.

    Costs are reckoned from the graph and not from a clock, so that each run gives the same bits.
    """

    _FIRST_CALLS = 8

    def __init__(self, function: Function) -> None:
        self._eager, self._compiled = function, Compiled(function)
        self._calls, self._eager_calls = 0, math.inf

    def __call__(self, *vectors: list[Tensor]) -> Any:
        self._calls += 1
        if self._calls == self._FIRST_CALLS:
            self._eager_calls = self._break_even(vectors)
        return (self._compiled if self._calls > self._eager_calls else self._eager)(*vectors)

    def _break_even(self, vectors: Sequence[list[Tensor]]) -> float:
        def call(tensors: list[Tensor]) -> Any:
            size = len(vectors[0])
            return self._eager(*(tensors[n : n + size] for n in range(0, len(tensors), size)))

        state = Guard([self._eager])
        try:
            nodes = Trace(call, nest.leaves(vectors)).graph.nodes
        except TracedValueError:
            return math.inf
        finally:
            state.restore()  # this is no real call
        elements = sum(math.prod(value.shape) for node in nodes for value in node.outputs)
        return (0.1 + 2e-3 * len(nodes)) / (1e-5 * (len(nodes) + 1) + 1e-9 * elements)  # in seconds
