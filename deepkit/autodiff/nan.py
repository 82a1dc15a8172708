"""Finding the op that makes the first NaN."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from deepkit.core import nest
from deepkit.core.aliases import Nest, Params
from deepkit.core.dtypes import is_float
from deepkit.core.errors import TracedValueError, user_line
from deepkit.core.levels import Level, is_tracing
from deepkit.core.primitive import Primitive
from deepkit.core.tensor import EAGER, Tensor, host_array, innermost


class NanError(FloatingPointError):
    """An op made a NaN from operands that held none."""

    def in_backward_pass(self, primitive: Primitive, result: Nest) -> NanError:
        """Return this error as one in the derivative of the op that gave `result`."""
        tensor = nest.leaves(result)[0]
        while isinstance(tensor._value, Tensor):
            tensor = tensor._value
        line = getattr(tensor, "_note", None)
        where = f", which ran at {line}," if line else ""
        return NanError(f"The gradient of `{primitive.name}`{where} is NaN. In its rule, {self}")


def _has_nan(tensor: Tensor) -> bool:
    return is_float(tensor.dtype) and bool(((x := innermost(tensor)) != x).any())


def _summary(tensor: Tensor) -> str:
    array = host_array(tensor)
    return f"{array.item():g}" if array.size == 1 else f"{array.min():g} to {array.max():g}"


class _Watcher(Level):
    """Stands in for the eager level, and looks at each result."""

    sees_every_op = True

    def apply(self, primitive: Primitive, operands: Sequence[Tensor], params: Params) -> Any:
        result, line = EAGER.apply(primitive, operands, params), user_line()
        for tensor in nest.leaves(result):
            tensor._note = line
            if _has_nan(tensor) and not any(map(_has_nan, operands)):
                values = "; ".join(_summary(x) for x in operands if x.size and x.dtype.kind != "O")
                raise NanError(f"`{primitive.name}` made a NaN at {line}. Its operands: {values}.")
        return result


@contextlib.contextmanager
def detect_nan() -> Iterator[None]:
    """Raise FloatingPointError at the first op in the block that makes a NaN, forward or backward.

    The message names the op and your line. Compiled functions and `fit` run eagerly meanwhile.

    >>> with deepkit.detect_nan():
    ...     ops.log(-1.0)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    deepkit.autodiff.nan.NanError: `log` made a NaN at ... Its operands: -1.
    """
    if is_tracing():
        raise TracedValueError("`detect_nan` looks at the numbers after each op.")
    with _Watcher(tag=EAGER.tag):
        yield
