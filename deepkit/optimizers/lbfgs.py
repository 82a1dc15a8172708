"""Limited-memory BFGS."""

from __future__ import annotations

from typing import Any

import numpy as np

from deepkit.configs.arguments import integer
from deepkit.core.budget import afford
from deepkit.core.tensor import Shape
from deepkit.optimizers.line_search import Function, Point, Vector, dot
from deepkit.optimizers.schedules import LearningRate
from deepkit.optimizers.searching import Searching, State


class LBFGS(Searching):
    """Imitate Newton's method, with the curvature that the last `history_size` steps have shown.

    A step `s` that changed the gradient by `y` says that the inverse Hessian maps `y` to `s`. Under
    those pairs lies a diagonal that learns each weight's own scale.

    By default, a strong-Wolfe line search chooses each step's length. A `learning_rate` (a number
    or a schedule) takes its place, and allows clipping, weight decay and averaging as for other
    optimizers. So does a `step_rule`: a first-order optimizer, such as SGD with momentum or Adam,
    that is handed the direction in place of the gradient.

    >>> model = deepkit.Sequential([layers.Dense(1)])
    >>> model.compile(deepkit.optimizers.LBFGS(), "mse")
    >>> x = np.linspace(0, 1, 64)[:, None]
    >>> model.fit(x, 3 * x + 1, epochs=12, verbose=0).history["loss"][-1] < 1e-9
    True
    """

    def __init__(
        self, learning_rate: LearningRate | None = None, history_size: int = 20, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.history_size = integer("history_size", history_size)

    def _shapes(self, size: int) -> dict[str, Shape]:
        afford(self.history_size, "The history", 2048)
        pairs = {f"{part}_{n}": (size,) for n in range(self.history_size) for part in "sy"}
        return {"count": (), "diagonal": (size,), **pairs}

    def _direction(self, function: Function, here: Point, state: State) -> Vector | None:
        count, size = int(state["count"]), self.history_size
        places = [n % size for n in range(max(count - size, 0), count)]  # the oldest first
        pairs = [(state[f"s_{n}"], state[f"y_{n}"]) for n in places]
        direction, shares = -here.gradient, []
        for s, y in reversed(pairs):
            curvature = dot(s, y)
            shares.append((dot(s, direction) / curvature, curvature))
            direction -= shares[-1][0] * y
        direction *= state["diagonal"]
        for (s, y), (share, curvature) in zip(pairs, reversed(shares), strict=True):
            direction += (share - dot(y, direction) / curvature) * s
        return direction if pairs else None

    def _learn(self, before: Point, after: Point, direction: Vector, state: State) -> None:
        s, y = after.x - before.x, after.gradient - before.gradient
        curvature, count = dot(s, y), int(state["count"])
        if not curvature > 1e-10 * dot(np.abs(s), np.abs(y)):  # it would make directions go uphill
            return
        # Scale the diagonal to fit this pair, and give its inverse the diagonal of a BFGS update
        # (Gilbert and Lemarechal, 1989).
        diagonal = state["diagonal"] if count else np.ones_like(s)
        stiffness = dot(y * diagonal, y) / curvature / diagonal
        along = stiffness * s
        updated = stiffness + y**2 / curvature - along**2 / dot(along, s)
        state["diagonal"] = 1 / np.maximum(updated, 1e-8 * stiffness)
        place = count % self.history_size
        state[f"s_{place}"], state[f"y_{place}"], state["count"] = s, y, count + 1
