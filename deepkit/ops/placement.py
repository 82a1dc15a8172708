"""Moving a tensor to another device."""

from __future__ import annotations

from deepkit.core.devices import checked_device, moved
from deepkit.core.primitive import Linear, Sample
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops.conversion import as_tensor

# A cotangent needn't be moved back: ops take operands from anywhere.
_move: Linear = Linear(
    "move",
    forward=lambda xp, x, device: moved(x, device),
    shape=lambda x, device: x.shape,
    transposes=[lambda dy, x, device: dy],
    batch=lambda x, device: _move(x, device=device),
    keeps_halves=True,
    samples=[Sample((2, 3), device="cpu")],
)


def to(x: TensorLike, device: str) -> Tensor:
    """Return the same numbers on "cpu", "gpu" or "gpu:<number>". Derivatives pass through.

    A compiled step runs on one device throughout, so inside one this does nothing.

    >>> ops.ones(2).to("cpu").device
    'cpu'
    """
    return _move(as_tensor(x), device=checked_device(device))
