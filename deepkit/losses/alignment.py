"""A loss for sequences whose labels come without their places, as in speech and handwriting."""

from __future__ import annotations

from deepkit import ops
from deepkit.core.dtypes import DTypeLike
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.losses.loss import REGISTRY, FunctionLoss
from deepkit.losses.targets import as_predictions
from deepkit.ops.conversion import as_tensor


@REGISTRY.register()
def ctc(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """Return `-log(p)` of all ways to spell labels `(n, length)` with logits `(n, steps, classes)`.

    Class 0 is the blank, and pads the labels at their end (Graves and others, 2006).

    >>> deepkit.losses.ctc([[1, 0]], [[[0.0, 0.0], [0.0, 0.0]]])
    Tensor([0.287682])
    """
    labels, logits = as_tensor(y_true).astype("int32"), as_predictions(y_pred)
    if (labels.ndim, logits.ndim) != (2, 3):
        raise ValueError(
            "ctc needs labels (samples, length) and logits (samples, steps, classes), but got the "
            f"shapes {labels.shape} and {logits.shape}."
        )
    lengths = ops.sum((labels != 0).astype("int32"), -1)
    return ops.ctc_loss(labels, logits, lengths, ops.full(lengths.shape, logits.shape[1], "int32"))


class CTC(FunctionLoss):
    """`ctc`, reduced over the batch.

    >>> deepkit.losses.CTC()([[1, 0]], [[[0.0, 0.0], [0.0, 0.0]]])
    Tensor(0.287682)
    """

    def __init__(
        self,
        reduction: str | None = "sum_over_batch_size",
        name: str = "ctc",
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(ctc, reduction, name, dtype)
