"""Nonlinear conjugate gradients."""

from __future__ import annotations

from typing import Any

from deepkit.core.errors import one_of
from deepkit.core.tensor import Shape
from deepkit.optimizers.line_search import Function, Point, Vector, dot
from deepkit.optimizers.schedules import LearningRate
from deepkit.optimizers.searching import Searching, State

# Of the new gradient g, the old one h, and the old direction d. On a quadratic, all four agree.
_BETAS = {
    "hs": lambda g, h, d: dot(g, g - h) / dot(d, g - h),
    "cd": lambda g, h, d: dot(g, g) / -dot(d, h),
    "fr": lambda g, h, d: dot(g, g) / dot(h, h),
    "dy": lambda g, h, d: dot(g, g) / dot(d, g - h),
}
_FULL_NAMES = {
    "hestenes-stiefel": "hs",
    "conjugate-descent": "cd",
    "fletcher-reeves": "fr",
    "dai-yuan": "dy",
}


class ConjugateGradient(Searching):
    """Go along `d = -g + beta * d`, so that a step doesn't undo the ones before it.

    A quadratic in n weights takes n steps. `variant` chooses the formula for `beta`: "hs"
    (Hestenes-Stiefel), "cd" (conjugate descent), "fr" (Fletcher-Reeves) or "dy" (Dai-Yuan). The
    method starts afresh when `d` leads uphill, or when two gradients in a row are far from
    orthogonal, as they would be on a quadratic. The other arguments are those of `LBFGS`.

    >>> bowl = lambda x: ops.sum(np.array([1.0, 3.0, 9.0]) * (x - 1) ** 2)
    >>> method = deepkit.optimizers.ConjugateGradient(variant="fr")
    >>> deepkit.optimize.minimize(bowl, np.zeros(3), method).nit
    3
    """

    _flatness = 0.1

    def __init__(
        self, learning_rate: LearningRate | None = None, variant: str = "hs", **kwargs: Any
    ) -> None:
        if isinstance(learning_rate, str):
            raise TypeError(f"Name the argument: `ConjugateGradient(variant={learning_rate!r})`.")
        super().__init__(learning_rate, **kwargs)
        name = str(variant).lower().replace("_", "-").removeprefix("cg-")
        self.variant = one_of("variant", _FULL_NAMES.get(name, name), _BETAS)

    def _shapes(self, size: int) -> dict[str, Shape]:
        return {"gradient": (size,), "direction": (size,)}

    def _direction(self, function: Function, here: Point, state: State) -> Vector | None:
        g, h, d = here.gradient, state["gradient"], state["direction"]
        if not d.any() or (self._searches and abs(dot(g, h)) > 0.2 * dot(g, g)):
            return None
        beta = float(_BETAS[self.variant](g, h, d))
        # Without a line search to rein them in, directions must not grow from step to step.
        beta = beta if self._searches else min(beta, 0.99)
        return beta * d - g if beta > 0 else None

    def _first_length(self, slope: float, state: State) -> float:
        return state["fall"] / -slope

    def _learn(self, before: Point, after: Point, direction: Vector, state: State) -> None:
        state["gradient"], state["direction"] = before.gradient, direction
