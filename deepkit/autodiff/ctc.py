"""Connectionist temporal classification: labelling a sequence without knowing the timing."""

from __future__ import annotations

from typing import Any

from deepkit.autodiff.scan import scan
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops.arrays import creation, indexing, shapes, slicing
from deepkit.ops.conversion import as_float, as_tensor
from deepkit.ops.elementwise.logic import where
from deepkit.ops.neural.crossentropy import checked_labels
from deepkit.ops.neural.nonlinear import log_softmax
from deepkit.ops.reducing import reductions
from deepkit.symbolic import operation

_IMPOSSIBLE = -1e5  # a log-probability that is finite, so that its gradients are too


def _lengths(name: str, lengths: TensorLike, limit: int) -> Tensor:
    message = f"`{name}` must be from 0 to {limit}, but these occur: {{}}."
    checked = indexing.check_range(as_tensor(lengths), low=0, high=limit + 1, message=message)
    return checked.astype("int32").reshape(-1, 1)


@operation
def ctc_loss(
    target: TensorLike,
    output: TensorLike,
    target_length: TensorLike,
    output_length: TensorLike,
    mask_index: int = 0,
) -> Tensor:
    """Return `-log` of the total chance of all paths that spell each target (Graves, 2006).

    A path has one class for each step of the `(batch, steps, classes)` logits. It spells what is
    left after merging repeats and dropping the blank class, `mask_index`. `target` is
    `(batch, labels)`. The lengths say how much of each row is real.

    >>> ops.ctc_loss([[1]], ops.zeros((1, 2, 2)), [1], [2])  # three of four paths spell "1"
    Tensor([0.287682])
    """
    labels, logits = as_tensor(target), as_float(output)
    if logits.dtype.itemsize < 4:
        logits = logits.astype("float32")
    if labels.ndim != 2 or logits.ndim != 3 or len(labels) != len(logits):
        raise ValueError(
            "`ctc_loss` takes targets (batch, labels) and logits (batch, steps, classes), but got "
            f"the shapes {labels.shape} and {logits.shape}."
        )
    (batch, width), (_, steps, classes) = labels.shape, logits.shape
    size = _lengths("target_length", target_length, width)
    duration = _lengths("output_length", output_length, steps)
    real = creation.positions(width, 1, 2) < size
    labels = checked_labels(where(real, labels, 0), classes).astype("int32")

    # A path walks through blank, label 1, blank, label 2, ... It may skip a blank between unequals.
    count, blank = 2 * width + 1, range(classes)[mask_index]
    states = creation.full((batch, count), blank, "int32").at[:, 1::2].set(labels)  # type: ignore[attr-defined]
    chances = indexing.take_along_axis(log_softmax(logits), states[:, None], 2)

    def from_before(x: Tensor, places: int, fill: Any = _IMPOSSIBLE) -> Tensor:
        return slicing.pad(x, [(0, 0), (places, 0)], constant_values=fill)[:, :count]

    may_skip = states != from_before(states, 2, blank)

    def advance(totals: Tensor, step: tuple[Tensor, Tensor]) -> tuple[Tensor, None]:
        chance, time = step
        ways = [
            totals,
            from_before(totals, 1),
            where(may_skip, from_before(totals, 2), _IMPOSSIBLE),
        ]
        return where(
            time < duration, reductions.logsumexp(shapes.stack(ways), 0) + chance, totals
        ), None

    places = creation.positions(count, 1, 2)
    start = where(places == 0, creation.zeros((batch, 1), logits.dtype), _IMPOSSIBLE)
    totals, _ = scan(advance, start, (shapes.moveaxis(chances, 1, 0), creation.arange(steps)))
    finished = (places == 2 * size) | (places == 2 * size - 1)
    return -reductions.logsumexp(where(finished, totals, float("-inf")), 1)
