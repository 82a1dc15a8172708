"""`minimize`: the loop that takes an optimizer's steps until there is a reason to stop."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from deepkit import optimizers
from deepkit.configs.arguments import integer, number
from deepkit.core import nest
from deepkit.core.aliases import Function
from deepkit.core.dtypes import is_float, is_number
from deepkit.core.errors import one_of, short_traceback, suggestion
from deepkit.core.tensor import Tensor
from deepkit.core.variable import Transaction, Variable, commit
from deepkit.optimize.convergence import Convergence, steepness
from deepkit.optimize.listeners import Listeners
from deepkit.optimize.objective import Objective
from deepkit.optimize.result import Result
from deepkit.optimizers.line_search import NO_DESCENT, NOT_FINITE, UNBOUNDED, Point, Step, Vector
from deepkit.optimizers.searching import Searching

_METHODS: dict[str, Callable[[], optimizers.Optimizer]] = {
    "gd": optimizers.SteepestDescent,
    **{
        f"cg-{variant}": functools.partial(optimizers.ConjugateGradient, variant=variant)
        for variant in ("hs", "cd", "fr", "dy")
    },
    "newton": optimizers.Newton,
    "newton-cg": optimizers.NewtonCG,
    "lbfgs": optimizers.LBFGS,
}
_SCIPY_NAMES = {"cg": "cg-hs", "l-bfgs": "lbfgs", "l-bfgs-b": "lbfgs"}
# So many steps in a row may bring nothing, with a line search and with a learning rate.
_SEARCH_PATIENCE, _RATE_PATIENCE = 12, 200
_NO_MOVE = "the steps have become too small to change `x`"
_LARGEST_PATH = 100_000  # numbers in a point, above which the path is kept only on request
_ADVICE = {
    NOT_FINITE: " `with deepkit.detect_nan():` finds the op that makes a NaN.",
    NO_DESCENT: " The function may have a kink or noise here, or a wrong gradient.",
    _NO_MOVE: " Raise the learning rate, or use float64.",
}


@short_traceback
def minimize(
    f: Function,
    x0: Any,
    method: Any = "lbfgs",
    max_steps: int = 2000,
    tol: float | None = None,
    callback: Any = None,
    *,
    args: tuple[Any, ...] = (),
    keep_path: bool | None = None,
    jit_compile: bool | str = "auto",
) -> Result:
    """Find a local minimum of the scalar `f(x, *args)`, starting from `x0`.

    `x0` is an array or a nest of arrays, whose dtype is kept; Python's numbers become float64. If
    it holds Variables, they are changed in place, and `f` may take no argument.

    `method` is "gd", "cg-hs", "cg-cd", "cg-fr", "cg-dy", "newton", "newton-cg", "lbfgs" or any
    optimizer. It has converged when `|gradient| * max(|x|, 1) <= tol` in every element; without a
    `tol`, when `x` is nearly as exact as its dtype allows. `callback(x)` is called after each step,
    and ends the run by returning True. It may also be a callback of `fit`, or a list.

    The path is kept if `x0` has up to 100,000 numbers, unless `keep_path` says otherwise.

    >>> rosenbrock = lambda p: (1 - p[0]) ** 2 + 100 * (p[1] - p[0] ** 2) ** 2
    >>> result = deepkit.optimize.minimize(rosenbrock, [-1.2, 1.0])
    >>> result.success, result.x.round(6)
    (True, array([1., 1.]))
    """
    if not callable(f):
        raise TypeError(f"`f` must be a function of `x`, but got {type(f).__name__}.")
    one_of("jit_compile", jit_compile, ("auto", True, False))
    weights, structure = nest.flatten(_as_variables(x0))
    if not sum(weight.size for weight in weights):
        raise ValueError(f"`x0` must hold the numbers to start from, but got {x0!r}.")
    is_in_place = any(isinstance(leaf, Variable) for leaf in nest.leaves(x0))
    optimizer = _optimizer_for(method)
    if optimizer.built and not is_in_place:  # what it has learnt concerns other weights
        optimizer = type(optimizer).from_config(optimizer.get_config())
    optimizer.build(weights)
    takes_x = not is_in_place or bool(inspect.signature(f).parameters)
    loss = _Loss(f, weights if takes_x else None, structure, args)
    if keep_path is None:
        keep_path = sum(weight.size for weight in weights) <= _LARGEST_PATH
    objective = Objective(loss, weights, jit_compile)
    return _Run(objective, optimizer, structure, tol, keep_path).run(max_steps, callback)


def _as_variables(start: Any) -> Any:
    """Return a nest of Variables. Lists of bare numbers that form an array count as one."""
    if isinstance(start, dict):
        return {key: _as_variables(part) for key, part in start.items()}
    if not isinstance(start, (list, tuple)):
        return _as_variable(start)
    is_named = hasattr(start, "_fields")
    if not is_named and all(isinstance(leaf, numbers.Real) for leaf in nest.leaves(start)):
        with contextlib.suppress(ValueError):  # they are ragged
            return _as_variable(start)
    parts = map(_as_variables, start)
    return type(start)(*parts) if is_named else type(start)(parts)


def _as_variable(start: Any) -> Variable:
    if isinstance(start, Variable) and is_float(start.dtype):
        return start
    array = np.asarray(start)
    if not is_number(array.dtype) or isinstance(start, Variable):
        raise TypeError(f"`x0` must hold real numbers, and Variables floats, but got {start!r}.")
    return Variable(array, dtype=array.dtype if is_float(array.dtype) else "float64", name="x")


def _optimizer_for(method: Any) -> optimizers.Optimizer:
    if not isinstance(method, str):
        return optimizers.get(method)
    if (name := _SCIPY_NAMES.get(method.lower(), method.lower())) in _METHODS:
        return _METHODS[name]()
    try:
        return optimizers.get(method)
    except ValueError:
        raise ValueError(f"There is no method {method!r}. {suggestion(method, _METHODS)}") from None


class _Loss:
    """The user's function, as one that reads the weights and has nothing to report."""

    def __init__(self, f: Any, weights: list[Variable] | None, structure: Any, args: Any) -> None:
        self.f, self.weights, self.structure = f, weights, structure
        self.args = args if isinstance(args, tuple) else (args,)

    def __call__(self) -> tuple[Any, Any]:
        if self.weights is None:
            return self.f(*self.args), dict
        x = nest.unflatten(self.structure, [weight.value for weight in self.weights])
        return self.f(x, *self.args), dict


class _Run:
    """Where a minimization stands."""

    def __init__(
        self,
        objective: Objective,
        optimizer: optimizers.Optimizer,
        structure: nest.Structure,
        tol: float | None,
        keep_path: bool,
    ) -> None:
        self.objective, self.optimizer, self.structure = objective, optimizer, structure
        self.tol = None if tol is None else number("tol", tol)
        self.here = self.before = self.best = objective.at(objective.position())
        self.convergence = Convergence(self.here)
        self.losses = [self.here.loss]
        self.path = [objective.split(self.here.x)] if keep_path else None
        self.searches = isinstance(optimizer, Searching) and optimizer._searches
        self.idle_steps, self.least_steep = 0, steepness(self.here)
        self.saved: dict[Variable, Tensor] = {}
        self.counts = (0, 0)

    def resumed(self, tol: float | None) -> _Run:
        """Return a copy to go on with, and put the variables back to where this run ended."""
        twin = copy.copy(self)
        twin.losses, twin.path = copy.copy(self.losses), copy.copy(self.path)
        twin.convergence = copy.copy(self.convergence)
        twin.tol, twin.idle_steps = self.tol if tol is None else number("tol", tol), 0
        self.objective.evaluations, self.objective.products = self.counts
        commit(self.saved)
        return twin

    def run(self, max_steps: int, callback: Any) -> Result:
        steps = integer("max_steps", max_steps, 0)
        listeners = Listeners(callback, self.objective.weights, self.optimizer, steps)
        with np.errstate(all="ignore"):
            success, message = self._iterate(steps, listeners)
        listeners.end(self.here.loss)
        self._assign(self.here)
        self.saved = {v: v.value for v in (*self.objective.weights, *self.optimizer.variables)}
        self.counts = self.objective.evaluations, self.objective.products
        # A random function's lowest value is mostly luck, so there the latest point stands.
        is_latest = success or (self.here.writes and self.here.is_finite)
        point = self.here if is_latest else self.best
        self._assign(point)
        result = self._result(point, success, message)
        if self.path is not None:
            result.path = nest.unflatten(
                self.structure, map(np.stack, zip(*self.path, strict=True))
            )
        result._run = self
        return result

    def _iterate(self, steps: int, listeners: Listeners) -> tuple[bool, str]:
        """Take steps, and return whether they led to a minimum, and why they ended."""
        objective, convergence = self.objective, self.convergence
        if not self.here.is_finite:
            return _failure(NOT_FINITE, " at the start")
        trouble, patience = None, _SEARCH_PATIENCE if self.searches else _RATE_PATIENCE
        for taken in range(steps + 1):
            is_stuck = trouble is not None or self.idle_steps >= patience
            verdict = "Converged: the gradient has vanished."
            is_flat = convergence.is_flat(objective, self.here, self.before, self.tol)
            if not is_flat and (is_stuck or (taken == steps > 1 and self.idle_steps)):
                shift = objective.epsilon**0.6 if is_stuck else 8 * objective.epsilon
                is_flat = convergence.is_flat_within(objective, self.here, shift)
                verdict = "Converged: rounding errors leave no way to make the gradient smaller."
            lower = convergence.way_down(objective, self.here) if is_flat else None
            if is_flat and lower is None:
                return True, verdict
            if is_stuck and lower is None:
                has_run_away = self.here.loss < -(abs(self.losses[0]) + 1) / objective.epsilon
                trouble = trouble or (NO_DESCENT if self.searches else _NO_MOVE)
                return _failure(UNBOUNDED if has_run_away else trouble)
            if taken == steps:
                break
            listeners.before_step(len(self.losses) - 1)
            step = self._step() if lower is None else Step(self._assign(lower))
            trouble = step.trouble
            if step.point is not self.here:
                self._arrive(step.point)
                if listeners.after_step(functools.partial(self._result, self.here), self.losses):
                    return False, "Stopped by the callback."
            if trouble == UNBOUNDED or (trouble and not self.searches):
                return _failure(trouble)
        return False, f"Not converged after {steps} steps. Raise `max_steps`, or call `resume`."

    def _step(self) -> Step:
        objective, here = self.objective, self.here
        if isinstance(self.optimizer, Searching):
            step = self.optimizer._step(objective, here)
            # Assignments, such as those of random draws, make it another function from now on.
            is_stale = here.writes and not step.trouble
            return Step(objective.at(step.point.x)) if is_stale else step
        with Transaction():
            for variable, value in here.writes.items():
                variable.assign(value)
            scaled = self.optimizer.scale_loss(here.gradient)  # `apply` takes the factor out again
            self.optimizer.apply(objective.split(scaled), objective.weights)
        after = objective.at(objective.position())
        if after.is_finite:
            return Step(after)
        return Step(here, trouble=UNBOUNDED if after.loss == -np.inf else NOT_FINITE)

    def _arrive(self, point: Point) -> None:
        rounding = 4 * self.objective.epsilon
        has_moved = (np.abs(point.x - self.here.x) > rounding * np.abs(point.x)).any()
        has_fallen = point.loss < self.best.loss - rounding * abs(self.best.loss)
        is_flatter = steepness(point) < 0.9 * self.least_steep
        if has_fallen or is_flatter:
            self.least_steep = steepness(point)
        # A learning rate may lead uphill for a good while, so there any move is a sign of life.
        is_alive = has_moved and (has_fallen or is_flatter or not self.searches)
        self.idle_steps = 0 if is_alive or point.writes else self.idle_steps + 1
        self.before, self.here = self.here, point
        self.best = point if point.loss <= self.best.loss else self.best
        self.losses.append(point.loss)
        if self.path is not None:
            self.path.append(self.objective.split(point.x))

    def _assign(self, point: Point) -> Point:
        with Transaction():
            for weight, array in zip(
                self.objective.weights, self.objective.split(point.x), strict=True
            ):
                weight.assign(array)
        return point

    def _nested(self, vector: Vector) -> Any:
        return nest.unflatten(self.structure, self.objective.split(vector))

    def _result(self, point: Point, success: bool = False, message: str = "Running.") -> Result:
        evaluations = self.objective.evaluations
        return Result(
            x=self._nested(point.x),
            fun=point.loss,
            jac=self._nested(point.gradient),
            success=success,
            message=message,
            nit=len(self.losses) - 1,
            nfev=evaluations,
            njev=evaluations,
            nhev=self.objective.products,
            path=None,
            losses=np.array(self.losses),
        )


def _failure(trouble: str, where: str = "") -> tuple[bool, str]:
    return False, f"Failed{where}: {trouble}.{_ADVICE.get(trouble, '')}"
