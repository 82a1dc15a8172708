"""What happens to gradients before an optimizer's own rule sees them: checks and clipping."""

from __future__ import annotations

import math
from typing import Any

from deepkit import ops
from deepkit.configs.arguments import number
from deepkit.core.errors import warn
from deepkit.core.tensor import Tensor
from deepkit.core.variable import Variable
from deepkit.ops.conversion import as_tensor


def checked_gradients(grads: list[Any], variables: list[Variable]) -> dict[Variable, Tensor]:
    """Pair weights with their gradients, leaving out those that have none."""
    if len(grads) != len(variables) or not all(isinstance(w, Variable) for w in variables):
        raise ValueError(
            f"An optimizer needs one Variable for each gradient, but got {len(grads)} gradients "
            f"and {[type(w).__name__ for w in variables]}. The usual call is "
            "`apply_gradients(zip(gradients, model.trainable_weights))`."
        )
    pairs = list(zip(variables, grads, strict=True))
    if missing := [variable.path for variable, gradient in pairs if gradient is None]:
        if len(missing) == len(pairs):
            raise ValueError(
                "The loss doesn't depend on any of the weights, so there are no gradients. Compute "
                "it inside the tape's block, with `deepkit.ops` rather than NumPy."
            )
        warn(f"The loss doesn't depend on the weights {missing}, so they are not trained.")
    gradients = {w: as_tensor(gradient, w.dtype) for w, gradient in pairs if gradient is not None}
    for variable, gradient in gradients.items():
        if gradient.shape != variable.shape:
            raise ValueError(
                f"The gradient for {variable.path!r} has shape {gradient.shape}, but the weight "
                f"has {variable.shape}. Are the two lists in the same order?"
            )
    return gradients


def checked_bounds(clipvalue: Any) -> Any:
    """Return `clipvalue`: None, one limit for both signs, or a pair `(low, high)`."""
    if not isinstance(clipvalue, (list, tuple)):
        return None if clipvalue is None else number("clipvalue", clipvalue)
    pair = tuple(x if x is None else number("clipvalue", x, -math.inf) for x in clipvalue)
    given = [bound for bound in pair if bound is not None]
    if len(pair) != 2 or given != sorted(given):
        raise ValueError(
            f"`clipvalue` must be one number, or `(low, high)` in that order, but got {clipvalue}."
        )
    return pair


def clip_values(gradients: list[Tensor], bounds: Any) -> list[Tensor]:
    """Bring each element within the bounds."""
    low, high = bounds if isinstance(bounds, (list, tuple)) else (-bounds, bounds)
    return [ops.clip(gradient, low, high) for gradient in gradients]


def clip_norms(gradients: list[Tensor], limit: float, together: bool) -> list[Tensor]:
    """Shorten each gradient to the length `limit`, or all `together` as one vector."""
    squares: list[Any] = [ops.sum(ops.square(gradient)) for gradient in gradients]
    squares = [sum(squares)] * len(squares) if together else squares
    scales = (limit / ops.maximum(ops.sqrt(square), limit) for square in squares)
    return [g * scale.astype(g.dtype) for g, scale in zip(gradients, scales, strict=True)]
