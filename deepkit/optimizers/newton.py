"""Newton's method: with the whole Hessian, or with its products only."""

from __future__ import annotations

from typing import Any

import numpy as np

from deepkit.configs.arguments import integer
from deepkit.core.tensor import Shape
from deepkit.optimizers.line_search import Function, Point, Vector, dot
from deepkit.optimizers.schedules import LearningRate
from deepkit.optimizers.searching import Searching, State


class Newton(Searching):
    """Go to the minimum of the loss's quadratic approximation: solve `H d = -g`.

    Where the curvature is negative, the Hessian `H` is damped until it is positive. Its memory
    grows with the square of the number of weights, and a step's time with the cube, so more than
    `max_weights` are refused. The other arguments are those of `LBFGS`.

    >>> bowl = lambda x: (x[0] - 1) ** 2 + 100 * (x[0] + x[1]) ** 2
    >>> deepkit.optimize.minimize(bowl, np.zeros(2), deepkit.optimizers.Newton()).nit
    1
    """

    def __init__(
        self, learning_rate: LearningRate | None = None, max_weights: int = 3000, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.max_weights = integer("max_weights", max_weights)

    def _shapes(self, size: int) -> dict[str, Shape]:
        if size > self.max_weights:
            raise ValueError(
                f"Newton's method would need the whole Hessian of {size:,} weights, "
                f"{8 * size**2 / 1e6:,.0f} MB, in every step; `max_weights` is "
                f"{self.max_weights:,}. Use Newton-CG, which needs only products with it: "
                "`optimizers.NewtonCG()`, or `method='newton-cg'`."
            )
        return {}

    def _direction(self, function: Function, here: Point, state: State) -> Vector | None:
        hessian = np.array([function.hessian_times(here.x, unit) for unit in np.eye(len(here.x))])
        if not (np.isfinite(hessian).all() and hessian.any()):
            return None
        # In units that make the diagonal 1, weights of very different sizes lose no digits.
        diagonal = np.abs(np.diag(hessian))
        units = np.where(diagonal > 0, diagonal, np.abs(hessian).max()) ** -0.5
        curvatures, axes = np.linalg.eigh(units * hessian * units[:, None])
        rounding = 4 * function.epsilon * np.abs(curvatures).max()
        if curvatures[0] < -len(units) * rounding:
            # Without a minimum to aim for, those units would favour the weights that matter least.
            units = np.ones_like(units)
            curvatures, axes = np.linalg.eigh(hessian)
            damping = min(
                -curvatures[0], np.linalg.norm(here.gradient) / max(np.abs(here.x).max(), 1)
            )
            curvatures = np.abs(curvatures) + max(damping, function.epsilon * curvatures[-1])
        else:
            curvatures = np.maximum(np.abs(curvatures), rounding)
        return -units * (axes @ (units * here.gradient @ axes / curvatures))


class NewtonCG(Searching):
    """Newton's method for many weights: solve `H d = -g` roughly, by conjugate gradients.

    Each of up to `max_inner_steps` inner steps takes one product of the Hessian with a vector, so
    `H` is never formed. The solution is made more exact as the gradient shrinks. Where the
    curvature is slight or negative, `d` is damped: it ends at a radius that follows how far recent
    steps could be trusted (Steihaug, 1983). The other arguments are those of `LBFGS`.

    >>> method = deepkit.optimizers.NewtonCG()
    >>> deepkit.optimize.minimize(lambda x: ops.sum(ops.exp(x) - 2 * x), np.zeros(2), method).x
    array([0.69314718, 0.69314718])
    """

    def __init__(
        self, learning_rate: LearningRate | None = None, max_inner_steps: int = 200, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.max_inner_steps = integer("max_inner_steps", max_inner_steps)

    def _shapes(self, size: int) -> dict[str, Shape]:
        return {"steepest": (), "radius": ()}

    def _direction(self, function: Function, here: Point, state: State) -> Vector | None:
        square = dot(here.gradient, here.gradient)
        state["steepest"] = max(state["steepest"], square)
        good_enough = square * min(0.25, np.sqrt(square / state["steepest"]))
        radius = state["radius"] or max(_norm(here.x), 1)
        direction, residual, along = np.zeros_like(here.x), -here.gradient, -here.gradient
        for _ in range(min(self.max_inner_steps, 4 * len(direction))):
            size = _norm(along)  # products with unit vectors stay within float32's range
            product = size * function.hessian_times(here.x, along / size)
            curvature = dot(along, product)
            further = direction + square / curvature * along
            if not (curvature > 0 and _norm(further) < radius):
                return _to_the_edge(direction, along / size, radius)
            direction, residual = further, residual - square / curvature * product
            square, before = dot(residual, residual), square
            if square <= good_enough:
                break
            along = residual + square / before * along
        return direction

    def _learn(self, before: Point, after: Point, direction: Vector, state: State) -> None:
        distance = _norm(after.x - before.x if self._searches else direction)
        promised = dot(before.gradient, before.x - after.x)
        if before.loss - after.loss < 0.1 * promised:
            state["radius"] = distance / 2
        else:
            state["radius"] = max(2 * distance, state["radius"])


def _norm(vector: Vector) -> float:
    return np.sqrt(dot(vector, vector))


def _to_the_edge(start: Vector, unit: Vector, radius: float) -> Vector:
    """Go from `start` along `unit`, until the distance from the origin is `radius`."""
    ahead = dot(start, unit)
    return start + (np.sqrt(ahead**2 + radius**2 - dot(start, start)) - ahead) * unit
