"""`tf.errors`, which are Python's own, and the assertions of `tf.debugging`."""

from __future__ import annotations

from typing import Any

from deepkit import ops
from deepkit.compat.tf.spelling import Names, functions
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.data.elements import TensorSpec, check_shape
from deepkit.ops.conversion import as_tensor


def _require(holds: Tensor, what: str, message: str | None) -> None:
    if not ops.all(holds):
        raise ValueError(f"{message or ''} The condition {what} did not hold.".strip())


def _comparison(name: str) -> Any:
    def check(x: TensorLike, y: TensorLike, message: str | None = None) -> None:
        _require(getattr(ops, name)(x, y), f"`{name}(x, y)`", message)

    return check


def check_numerics(tensor: TensorLike, message: str) -> Tensor:
    _require(ops.isfinite(tensor), "that all numbers are finite", message)
    return as_tensor(tensor)


def ensure_shape(x: TensorLike, shape: Any) -> Tensor:
    check_shape((x := as_tensor(x)).shape, TensorSpec(shape))
    return x


_ASSERTIONS = functions(
    **{
        f"assert_{name}": _comparison(name)
        for name in ("equal", "greater", "greater_equal", "less", "less_equal")
    },
    check_numerics=check_numerics,
)

NAMES: Names = {
    "tf": {
        **{
            f"assert_{name}": _ASSERTIONS[f"assert_{name}"] for name in ("equal", "greater", "less")
        },
        **functions(ensure_shape=ensure_shape),
    },
    "tf.debugging": _ASSERTIONS,
    # For `except`, which takes a tuple too.
    "tf.errors": {
        "InvalidArgumentError": (ValueError, TypeError, IndexError),
        "NotFoundError": FileNotFoundError,
        "OpError": (ValueError, TypeError, IndexError, OSError, MemoryError),
        "OutOfRangeError": StopIteration,
        "ResourceExhaustedError": MemoryError,
    },
}
