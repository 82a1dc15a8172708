"""Forward mode: every tensor carries its tangent, and every op pushes the tangents along."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from deepkit.autodiff.perhaps import (
    Perhaps,
    certain,
    for_rule,
    only_if,
)
from deepkit.core.aliases import Params
from deepkit.core.dtypes import is_float
from deepkit.core.levels import Level
from deepkit.core.primitive import Primitive
from deepkit.core.tensor import Tensor, lift
from deepkit.ops.arrays.shapes import broadcast_to


class Forward(Level):
    """One forward-mode derivative. Its tensors hold a value, and a tangent as their note."""

    is_derivative = refuses_numpy = True

    def tangent(self, tensor: Tensor) -> Tensor | None:
        """Return the tangent of `tensor` at this level; None stands for zero."""
        return certain(self.note(tensor))

    def note(self, tensor: Tensor) -> Any:
        """Like `tangent`, but it may be `Perhaps` one."""
        return tensor._note if tensor._level is self else None

    def apply(self, primitive: Primitive, operands: Sequence[Tensor], params: Params) -> Any:
        values = [self.lower(x) for x in operands]
        result = primitive(*values, **params)
        if not self.is_open or primitive.jvp is None:
            return result
        tangents, exists = for_rule(primitive, [*map(self.note, operands)])
        tangent = primitive.jvp(tangents, result, *values, **params)
        if primitive.multiple:
            return tuple(map(self.pair, result, (only_if(exists, each) for each in tangent)))
        return self.pair(result, only_if(exists, tangent))

    def pair(self, value: Tensor, tangent: Any) -> Tensor:
        """Return `value` with this tangent."""
        if tangent is None or not is_float(value.dtype):
            return value
        if tangent.shape != value.shape:
            wide = broadcast_to(certain(tangent), value.shape)
            tangent = Perhaps(wide, tangent.exists) if type(tangent) is Perhaps else wide
        return lift(self, value, tangent)
