"""Reading labels off the logits of a model that was trained with `ctc_loss`."""

from __future__ import annotations

from types import ModuleType

import numpy as np

from deepkit.configs.arguments import integer
from deepkit.core.aliases import Array
from deepkit.core.budget import afford
from deepkit.core.devices import to_host
from deepkit.core.errors import one_of
from deepkit.core.primitive import Primitive, Sample
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops.arrays import creation, indexing, shapes, slicing
from deepkit.ops.conversion import as_float, as_tensor
from deepkit.ops.elementwise.logic import where
from deepkit.ops.neural.nonlinear import log_softmax
from deepkit.ops.reducing import reductions, sorting
from deepkit.symbolic import operation

_NONE = -1  # in place of a label


def _search(chances: np.ndarray, blank: int, width: int) -> list[tuple[list[int], float]]:
    """Return the likeliest labellings of `(steps, classes)` log-probabilities (Hannun, 2014)."""
    # Prefixes are numbered as they are met. Each is an earlier one and a label; 0 is the empty one.
    tree, numbers = [(_NONE, blank)], dict[tuple[int, int], int]()
    # For each prefix in the beam: the chance of its paths that end in a blank, and in a label.
    beam, resting, sounding = [0], np.zeros(1), np.full(1, -np.inf)
    for chance in chances:
        rows, lasts = np.arange(len(beam)), [tree[prefix][1] for prefix in beam]
        total = np.logaddexp(resting, sounding)
        longer = total[:, None] + chance
        longer[rows, lasts] = resting + chance[lasts]  # a label comes twice only across a blank
        longer[:, blank] = -np.inf
        resting, sounding = total + chance[blank], sounding + chance[lasts]
        row_of = {prefix: row for row, prefix in enumerate(beam)}
        for row, prefix in enumerate(beam):  # a longer prefix may be in the beam already
            if (parent := row_of.get(tree[prefix][0])) is not None:
                sounding[row] = np.logaddexp(sounding[row], longer[parent, lasts[row]])
                longer[parent, lasts[row]] = -np.inf
        resting = np.append(resting, np.full(longer.size, -np.inf))
        sounding = np.append(sounding, longer)
        kept = _largest(np.logaddexp(resting, sounding), width)
        chosen = []
        for place in kept.tolist():
            row, label = divmod(place - len(beam), len(chance))
            if row >= 0 and numbers.setdefault((beam[row], label), len(tree)) == len(tree):
                tree.append((beam[row], label))
            chosen.append(beam[place] if row < 0 else numbers[beam[row], label])
        beam, resting, sounding = chosen, resting[kept], sounding[kept]

    def spelled(prefix: int) -> list[int]:
        labels = []
        while prefix:
            prefix, label = tree[prefix]
            labels.append(label)
        return labels[::-1]

    return list(zip(map(spelled, beam), np.logaddexp(resting, sounding), strict=True))


def _largest(scores: np.ndarray, count: int) -> np.ndarray:
    """Return the places of the `count` best scores, without impossible ones. Ties go by place."""
    least = np.partition(scores, -count)[-count] if count < len(scores) else -np.inf
    places = np.flatnonzero((scores >= least) & (scores > -np.inf))
    return places[np.argsort(-scores[places], kind="stable")[:count]]


def _forward(
    xp: ModuleType, chances: Array, lengths: Array, blank: int, width: int, count: int
) -> tuple[Array, Array]:
    *stack, steps, _ = chances.shape
    chances, lengths = to_host(chances), np.broadcast_to(to_host(lengths), stack)
    labels = np.full((*stack, count, steps), _NONE, "int32")
    scores = np.full((*stack, count), -np.inf, chances.dtype)
    for sample in np.ndindex(*stack):
        own = chances[sample][: lengths[sample]].astype("float64")
        if np.isnan(own).any():
            scores[sample] = np.nan
            continue
        for rank, (found, score) in enumerate(_search(own, blank, width)[:count]):
            labels[sample][rank, : len(found)], scores[sample][rank] = found, score
    return xp.asarray(labels), xp.asarray(scores)


_beam_search: Primitive = Primitive(
    "ctc_beam_search",
    forward=_forward,
    shape=lambda x, lengths, blank, width, count: (
        (*x.shape[:-2], count, x.shape[-2]),
        (*x.shape[:-2], count),
    ),
    dtype=lambda x, lengths, **settings: ("int32", x.dtype),
    batch=lambda x, lengths, **settings: _beam_search(
        shapes.broadcast_to(x, (max(len(x), len(lengths)), *x.shape[1:])), lengths, **settings
    ),
    multiple=True,
    samples=[Sample(np.log(np.full((2, 3, 2), 0.5)), np.array([3, 1]), blank=0, width=4, count=2)],
)


def _greedy(logits: Tensor, lengths: Tensor, blank: int, merges: bool) -> tuple[Tensor, Tensor]:
    steps = logits.shape[1]
    is_real, best = creation.positions(steps, 1, 2) < lengths[:, None], reductions.argmax(logits, 2)
    is_label = is_real & (best != blank)
    if merges:
        is_label &= best != slicing.pad(best, [(0, 0), (1, 0)], constant_values=_NONE)[:, :steps]
    labels_first = sorting.argsort(where(is_label, 0, 1), 1)
    labels = indexing.take_along_axis(where(is_label, best, _NONE), labels_first, 1)
    return labels[None], -reductions.sum(where(is_real, reductions.max(logits, 2), 0), 1)[:, None]


@operation
def ctc_decode(
    inputs: TensorLike,
    sequence_lengths: TensorLike,
    strategy: str = "greedy",
    beam_width: int = 100,
    top_paths: int = 1,
    merge_repeated: bool = True,
    mask_index: int | None = 0,
) -> tuple[Tensor, Tensor]:
    """Return what `(batch, steps, classes)` logits spell: `(paths, batch, steps)`, and scores.

    Rows are filled up with -1. `mask_index` is the blank class, and None the last. "greedy" takes
    each step's largest logit, merges repeats if `merge_repeated`, and drops blanks. Its scores,
    `(batch, 1)`, are minus the sums of those logits. "beam_search" adds up all paths that spell the
    same, and keeps `beam_width` beginnings at each step. It gives the `top_paths` likeliest
    labellings, with log-probabilities `(batch, top_paths)` that have no derivative.

    >>> logits = ops.log([[[0.6, 0.4], [0.6, 0.4]]])
    >>> ops.ctc_decode(logits, [2])[0].tolist()  # two blanks are the likeliest path,
    [[[-1, -1]]]
    >>> labels, scores = ops.ctc_decode(logits, [2], "beam_search")  # but three paths spell "1"
    >>> labels.tolist(), ops.exp(scores)
    ([[[1, -1]]], Tensor([[0.64]]))
    """
    one_of("strategy", strategy, ("greedy", "beam_search"))
    logits, lengths = as_float(inputs), as_tensor(sequence_lengths)
    if logits.dtype.itemsize < 4:
        logits = logits.astype("float32")
    if logits.ndim != 3 or lengths.shape not in (logits.shape[:1], (len(logits), 1)):
        raise ValueError(
            "`ctc_decode` takes logits (batch, steps, classes) and lengths (batch,), but got the "
            f"shapes {logits.shape} and {lengths.shape}."
        )
    _, steps, classes = logits.shape
    blank = -1 if mask_index is None else integer("mask_index", mask_index, -classes)
    if blank >= classes:
        raise ValueError(f"`mask_index={blank}` is none of the {classes} classes.")
    message = f"`sequence_lengths` must be from 0 to {steps}, but these occur: {{}}."
    lengths = indexing.check_range(lengths, low=0, high=steps + 1, message=message)
    lengths = lengths.astype("int32").reshape(len(logits))
    if strategy == "greedy":
        return _greedy(logits, lengths, blank % classes, merge_repeated)
    count = integer("top_paths", top_paths)
    width = integer("beam_width", beam_width, count)
    afford(width * (steps + classes), "A beam search", 64)
    settings = {"blank": blank % classes, "width": width, "count": count}
    labels, scores = _beam_search(log_softmax(logits), lengths, **settings)
    return shapes.moveaxis(labels, 1, 0), scores
