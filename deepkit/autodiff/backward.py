"""`requires_grad` and `backward`, as in PyTorch: reverse mode on a tape that is always open.

Its tag is the lowest, so every other derivative nests inside it.
"""

from __future__ import annotations

from deepkit.autodiff.reverse import Record, Reverse, history, sweep
from deepkit.core.dtypes import is_float
from deepkit.core.errors import TracedValueError, user_line
from deepkit.core.levels import is_tracing
from deepkit.core.tensor import Tensor, TensorLike, wrap
from deepkit.ops.arrays.creation import ones_like
from deepkit.ops.conversion import as_tensor, stop_gradient

TAPE = Reverse(tag=1)
TAPE.refuses_numpy = False  # as for `GradientTape`: a lost gradient shows as None


class _Leaf(Record):
    __slots__ = ("grad",)

    def __init__(self) -> None:
        super().__init__()
        self.grad: Tensor | None = None


def make_leaf(tensor: Tensor) -> None:
    """Put a new tensor on the tape."""
    if not is_float(tensor.dtype):
        raise TypeError(
            f"Only floats can have `requires_grad=True`, but got {tensor.dtype}. Write 2.0 for 2."
        )
    tensor._level, tensor._value, tensor._note = TAPE, wrap(tensor._value), _Leaf()


def _like(tensor: Tensor, given: TensorLike, name: str) -> Tensor:
    value = detach(as_tensor(given, tensor.dtype))
    if value.shape != tensor.shape:
        raise ValueError(f"`{name}` must have shape {tensor.shape}, but has {value.shape}.")
    return value


def set_grad(tensor: Tensor, value: TensorLike) -> None:
    leaf = TAPE.record(tensor)
    if not isinstance(leaf, _Leaf):
        raise AttributeError("Only a tensor made with `requires_grad=True` keeps a `grad`.")
    leaf.grad = None if value is None else _like(tensor, value, "grad")


def backward(tensor: Tensor, gradient: TensorLike) -> None:
    if is_tracing():
        raise TracedValueError(f"The code at {user_line()} calls `backward`. Use `deepkit.grad`.")
    end = TAPE.record(tensor)
    if end is None:
        raise RuntimeError(
            "This tensor comes from no tensor with `requires_grad=True`. For Variables and layers, "
            "use `GradientTape`."
        )
    if gradient is None and tensor.size != 1:
        raise TypeError(
            f"`backward` starts from one number, but this tensor has shape {tensor.shape}. Reduce "
            "it with `sum` or `mean`, or pass a cotangent of that shape."
        )
    seed = ones_like(tensor) if gradient is None else _like(tensor, gradient, "gradient")
    leaves = [record for record in history([end]) if isinstance(record, _Leaf)]
    for leaf, share in zip(leaves, sweep([(end, seed)], leaves), strict=True):
        if share is not None:
            leaf.grad = share if leaf.grad is None else leaf.grad + share


def detach(tensor: Tensor) -> Tensor:
    return stop_gradient(tensor)
