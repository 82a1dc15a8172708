"""What optimizers share that first choose a direction, and then how far to go along it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from deepkit.configs.registry import Config, Identifier
from deepkit.core.tensor import Shape, Tensor, TensorLike
from deepkit.core.variable import Substitution, Transaction, Variable
from deepkit.optimizers.line_search import (
    NOT_FINITE,
    UNBOUNDED,
    Function,
    Point,
    Step,
    Vector,
    dot,
    line_search,
)
from deepkit.optimizers.optimizer import Change, Optimizer, get
from deepkit.optimizers.schedules import LearningRate

State = dict[str, Any]  # the arrays in an optimizer's variables, by name; zeros at a fresh start


class Searching(Optimizer, abstract=True):
    """A subclass says what it remembers (`_shapes`), its `_direction`, and how to `_learn`.

    A step works on a copy of the state and evaluates the loss without effects. Everything is
    assigned at its end, so each trial sees the same dropout mask, and batch norm moves once.
    """

    _flatness = 0.9  # the share of the first slope that may be left at the end of a line search

    def __init__(
        self,
        learning_rate: LearningRate | None = None,
        step_rule: Optimizer | Identifier = None,
        **kwargs: Any,
    ) -> None:
        learning_rate = kwargs.pop("lr", learning_rate)
        self.step_rule, self._has_rate = None, True
        super().__init__(1.0 if learning_rate is None else learning_rate, **kwargs)
        self.step_rule = None if step_rule is None else get(step_rule)
        self._has_rate = learning_rate is not None
        self._state: dict[str, Variable] = {}
        if isinstance(self.step_rule, Searching) or (self.step_rule and self._has_rate):
            raise ValueError(
                "`step_rule` takes the place of `learning_rate`, and must be an optimizer that has "
                "one, such as `SGD(0.1, momentum=0.9)` or `Adam()`."
            )
        for name, value in kwargs.items():
            if value and not self._has_rate and name not in ("name", "ema_momentum"):
                raise ValueError(
                    f"`{name}` would change the step that a line search has chosen. Give a "
                    "`learning_rate` too, or give the option to an optimizer in `step_rule`."
                )

    # What a subclass defines

    def _shapes(self, size: int) -> dict[str, Shape]:
        """Name what is remembered from step to step, for this many weights."""
        return {}

    def _direction(self, function: Function, here: Point, state: State) -> Vector | None:
        """Return the way to go, or None to go against the gradient."""
        return None

    def _first_length(self, slope: float, state: State) -> float:
        """Guess how far to go. Newton's method and its kin put the length into the direction."""
        return 1.0

    def _learn(self, before: Point, after: Point, direction: Vector, state: State) -> None:
        """Note in `state` what a step has shown."""

    # State

    @property
    def _searches(self) -> bool:
        return not self._has_rate and self.step_rule is None

    @property
    def learning_rate(self) -> Any:
        """The rate of the next step; with a line search, the one that it chose last."""
        return self.step_rule.learning_rate if self.step_rule else super().learning_rate

    @learning_rate.setter
    def learning_rate(self, rate: Any) -> None:
        if self._searches:
            raise TypeError(
                f"This {type(self).__name__} finds each step's length by a line search, so its "
                "learning rate can't be set. Make it with a `learning_rate`, or leave the rate be."
            )
        vars(Optimizer)["learning_rate"].fset(self.step_rule or self, rate)

    lr = learning_rate

    @property
    def variables(self) -> list[Variable]:
        """The step count, the learning rate, what the method remembers, and the step rule's."""
        rules = self.step_rule.variables if self.step_rule else []
        return [*super().variables, *self._state.values(), *rules]

    def build(self, variables: Iterable[Variable]) -> None:
        """Make the state for these weights. What was learnt about other ones is dropped."""
        weights = list(variables)
        if self.built and [*map(id, weights)] == [*map(id, self._weights)]:
            return
        shapes = {"fall": (), **self._shapes(sum(weight.size for weight in weights))}
        dtype = np.result_type("float32", *(weight.dtype for weight in weights))
        self._state = {
            name: Variable(np.zeros, shape, dtype if shape else "float64", False, name=name)
            for name, shape in shapes.items()
        }
        self._weights = {}
        super().build(weights)
        if self.step_rule:
            self.step_rule.build(weights)

    def finalize_variable_values(self, var_list: Iterable[Variable]) -> None:
        """With `use_ema`, here or in the step rule, give these weights their running means."""
        Optimizer.finalize_variable_values(self.step_rule or self, var_list)

    def get_config(self) -> Config:
        config = super().get_config()
        return config if self._has_rate else {**config, "learning_rate": None}

    # A step

    def change(self, gradient: Tensor, rate: Tensor, step: Tensor, *slots: Any) -> Change:
        return rate * gradient, ()

    def apply(
        self, grads: Sequence[TensorLike], trainable_variables: Iterable[Variable] | None = None
    ) -> None:
        """Refuse: gradients alone aren't enough for this optimizer."""
        raise TypeError(
            f"{type(self).__name__} evaluates the loss at points of its own choosing, so gradients "
            "aren't enough for it. Use `fit` and override `compute_loss` rather than `train_step`, "
            "or call `deepkit.optimize.minimize(loss_function, weights, optimizer, max_steps=1)`."
        )

    def _step(self, function: Function, here: Point) -> Step:
        """Move the weights on from `here`, and make the assignments that are pending there."""
        self.build(function.weights)
        stored = {name: np.asarray(variable) for name, variable in self._state.items()}
        state, writes = dict(stored), dict(here.writes)
        with np.errstate(all="ignore"):
            if not here.is_finite:
                step = Step(here, trouble=NOT_FINITE)
            elif self._searches:
                step = self._search(function, here, state)
            else:
                step = self._follow_rate(function, here, state, writes)
            with Transaction():
                for variable, value in writes.items():
                    variable.assign(value)
                for weight, array in zip(
                    function.weights, function.split(step.point.x), strict=True
                ):
                    weight.assign(array)
                for name, variable in self._state.items():
                    if state[name] is not stored[name]:
                        variable.assign(state[name])
                if self._searches:
                    self._rate.assign(step.length)
                if self._calls not in writes:
                    self._calls.assign_add(1)
        return step

    def _descent(self, function: Function, here: Point, state: State) -> Vector | None:
        """Return the method's direction if it leads downhill."""
        direction = self._direction(function, here, state)
        is_downhill = direction is not None and -np.inf < dot(direction, here.gradient) < 0
        return direction if is_downhill else None

    def _search(self, function: Function, here: Point, state: State) -> Step:
        gradient = here.gradient
        if not gradient.any():
            return Step(here)
        step, direction = None, self._descent(function, here, state)
        if direction is not None:
            length = self._first_length(dot(direction, gradient), state)
            step = line_search(function, here, direction, length, self._flatness)
            if not step.length and step.trouble != UNBOUNDED:  # start afresh, once
                state.update({name: np.zeros_like(array) for name, array in state.items()})
                step = None
        if step is None or direction is None:
            direction, square = -gradient, dot(gradient, gradient)
            # Expect the loss to fall as it did last time. At first, go a distance of 1.
            length = state["fall"] / square if state["fall"] > 0 else square**-0.5
            length = min(length, 10 * max(np.abs(here.x).max(), 1) / np.abs(gradient).max())
            step = line_search(function, here, direction, length, self._flatness)
        if step.length:
            state["fall"] = -step.length * dot(direction, gradient)
            step = step._replace(point=_constrained(function, step.point))
            self._learn(here, step.point, direction, state)
        return step

    def _follow_rate(
        self, function: Function, here: Point, state: State, writes: dict[Variable, Tensor]
    ) -> Step:
        """Hand the direction to a first-order optimizer, in place of the gradient."""
        direction = self._descent(function, here, state)
        direction = -here.gradient if direction is None else direction
        with Substitution() as held_back:
            apply = self.step_rule.apply if self.step_rule else super().apply
            scaled = (self.step_rule or self).scale_loss(-direction)  # `apply` divides again
            apply(function.split(scaled), function.weights)
            x = function.position()
        after = function.at(x)
        if not after.is_finite:
            return Step(here, trouble=UNBOUNDED if after.loss == -np.inf else NOT_FINITE)
        writes |= held_back.writes
        self._learn(here, after, direction, state)
        return Step(after, 1.0)


def _constrained(function: Function, point: Point) -> Point:
    """Return the point that the weights' constraints make of this one."""
    if not any(weight.constraint for weight in function.weights):
        return point
    with Substitution() as scope:
        scope.give(function.weights, function.split(point.x))
        for weight in function.weights:
            if weight.constraint:
                weight.assign(weight.constraint(weight.value))
        x = function.position()
    return point if np.array_equal(x, point.x) else function.at(x)


class SteepestDescent(Searching):
    """Go against the gradient, as far as the loss falls.

    It needs no learning rate, but zigzags in a narrow valley. The arguments are those of `LBFGS`.

    >>> method = deepkit.optimizers.SteepestDescent()
    >>> deepkit.optimize.minimize(lambda x: (x - 3) ** 2, 0.0, method).x
    array(3.)
    """

    _flatness = 0.1
