"""Whether the validation data are a fair test, and what they say."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from deepkit.core.dtypes import is_float
from deepkit.layers.state import takes_ids
from deepkit.teaching.diagnosis.case import AS_IT_IS, Case
from deepkit.teaching.diagnosis.data import may_repeat_by_nature
from deepkit.teaching.diagnosis.inputs import span
from deepkit.teaching.diagnosis.report import Finding
from deepkit.teaching.diagnosis.samples import columns_of, row_keys
from deepkit.teaching.pages import listed, number


def shared_share(case: Case) -> float:
    """Return the share of the validation samples that are also training samples."""
    assert case.validation is not None
    return float(np.isin(row_keys(case.validation), case.keys).mean())


def leak(case: Case) -> Iterator[Finding]:
    if (
        case.validation
        and (share := shared_share(case)) > 0.08
        and not may_repeat_by_nature(case.samples)
    ):
        yield Finding(
            "Training samples have leaked into the validation data",
            f"{share:.0%} of the validation samples are exact duplicates of training samples.",
            "The model is then tested on what it has seen, so its scores look better than they "
            "are. Split first, so that the two don't overlap; repeat or augment only afterwards.",
            "x, x_val, y, y_val = x[1000:], x[:1000], y[1000:], y[:1000]",
        )


def _does_worse(case: Case, by: float) -> bool:
    theirs, own = case.validation_score, case.score
    luck = 1.5 / np.sqrt(case.held_validation.size) if theirs and case.held_validation else 0
    return bool(theirs and own and theirs.error > own.error + max(by, luck))


def _both(case: Case) -> str:
    assert case.score and case.validation_score
    return (
        f"The model has {case.score.words} on training data, and {case.validation_score.words} on "
        "validation data."
    )


def other_scale(case: Case) -> Iterator[Finding]:
    if not case.validation or case.validation.size < 8:
        return
    pairs = [*zip(case.samples.inputs, case.validation.inputs, strict=False)]
    pairs = [pair for pair in pairs if not takes_ids(case.model) or is_float(pair[0].dtype)]
    kinds = ["inputs"] * len(pairs)
    if (
        case.outputs
        and case.outputs[0].labels is None
        and all(hasattr(s.y, "ndim") for s in (case.samples, case.validation))
    ):
        pairs, kinds = [*pairs, (case.samples.y, case.validation.y)], [*kinds, "targets"]
    for kind, (own, theirs) in zip(kinds, pairs, strict=True):
        a, b = columns_of(own), columns_of(theirs)
        if a.shape[1] != b.shape[1] or not a.std(axis=0).any():
            continue
        varies = (a.std(axis=0) > 0) & (b.std(axis=0) > 0)
        spreads = np.abs(np.log10(b.std(axis=0)[varies] / a.std(axis=0)[varies]))
        shifts = np.abs(b.mean(axis=0) - a.mean(axis=0))[varies] / a.std(axis=0)[varies]
        if not varies.any():
            continue
        is_blatant = np.median(spreads) > 1.3
        is_off = np.median(spreads) > 0.2 or np.mean((spreads > 0.5) | (shifts > 1)) > 0.25
        if is_blatant or (is_off and _does_worse(case, 0.1) and not case.record.split):
            evidence = (
                f"The training {kind} go {span(own)} with a mean of {number(a.mean())}, but the "
                f"validation {kind} {span(theirs)} with a mean of {number(b.mean())}."
            )
            name = "x" if kind == "inputs" else "y"
            is_bytes = 200 < b.max() / max(a.max(), 1e-30) < 300
            yield Finding(
                "The validation data are on another scale",
                f"{evidence} {_both(case)}" if case.validation_score else evidence,
                "The model only knows numbers like those that it trained on. Preprocess all data "
                "in the same way, with the training data's numbers.",
                f"{name}_val = {name}_val / 255"
                if is_bytes
                else f"{name}_val = ({name}_val - mean) / std  # those of `{name}`",
            )


def other_labels(case: Case) -> Iterator[Finding]:
    """Validation fails, though a copy does well on training samples that were kept from it."""
    if not (case.held_validation and case.validation_score and len(case.outputs) == 1):
        return
    (theirs,) = case.answers(case.held_validation, case.weights)
    if (
        theirs.labels is not None
        and theirs.width <= 100
        and len(theirs.labels) == case.held_validation.size
    ):
        y = np.asarray(case.whole.y if hasattr(case.whole.y, "ndim") else case.outputs[0].y)
        seen = np.unique(y.argmax(axis=-1) if y.size > len(y) else y)
        is_new = ~np.isin(theirs.labels, seen)
        if is_new.mean() > 0.08:
            is_split = bool(case.record.split)
            yield Finding(
                "The validation data have classes that training lacks",
                f"{is_new.mean():.0%} of the validation labels are "
                f"{listed(np.unique(theirs.labels[is_new]).tolist())}, which no training sample "
                "has.",
                (
                    "`validation_split` takes the last samples, and these data are sorted by class."
                    if is_split
                    else (
                        "Either the data were sorted by class when they were split, or the two "
                        "sets number their classes differently."
                    )
                )
                + " Shuffle before you split.",
                "order = np.random.permutation(len(x))\nx, y = x[order], y[order]",
            )
            return
    if case.validation_score.error < 0.6 or not _does_worse(case, 0.3) or not case.is_split:
        return
    control = case.trial(AS_IT_IS)
    unseen = min(filter(None, [control and control.score, case.baseline]), default=None)
    if not unseen or unseen.error > min(case.validation_score.error, 1) - max(0.4, 2 * case.noise):
        return
    evidence = (
        f"{_both(case)} On training samples that were kept back, a fresh model had "
        f"{unseen.words}, so the task can be learned."
    )
    if case.record.split:
        cause = (
            "`validation_split` takes the last samples, and those differ from the rest: the data "
            "are sorted. Shuffle them first, unless they are a series in time."
        )
        fix = "order = np.random.permutation(len(x))\nx, y = x[order], y[order]"
    else:
        cause = (
            "The validation labels don't match their inputs as the training labels do. They may be "
            "shuffled, sliced or numbered differently, or the inputs preprocessed in another way."
        )
        fix = "plots.images(x_val[:20], y_val[:20])  # do they belong together?"
    yield Finding("The validation data are not like the training data", evidence, cause, fix)


def overfitting(case: Case) -> Iterator[Finding]:
    if not (case.steps_taken and case.validation_score and case.held_validation and case.score):
        return
    logs = case.model.history.history if case.model.history else {}
    curve, evidence = np.array(logs.get("val_loss", []), "float64"), _both(case)
    has_risen = False
    if len(curve) >= 4 and np.isfinite(curve).all() and logs["loss"][-1] < logs["loss"][0]:
        best, last = int(curve.argmin()), float(curve[-max(len(curve) // 10, 2) :].min())
        now = sum(a.loss_of(a.output) for a in case.answers(case.held_validation, {}))
        rise = min(last, now) - curve[best]  # early stopping may have gone back to the best
        has_risen = rise > max(0.2 * curve[best], 0.04 * case.chance_loss) and _does_worse(
            case, 0.03
        )
        evidence += bool(has_risen) * (
            f" The validation loss was least in epoch {best + 1} of {len(curve)}, at "
            f"{number(curve[best])}, and has risen to {number(curve[-1])} since."
        )
    history = case.model.history
    # Whoever stops early or trains only a head has applied a remedy, and a gap may remain.
    was_stopped = history and len(history.epoch) < history.params["epochs"]
    is_remedied = was_stopped or not all(visit.layer.trainable for visit in case.now.weighted)
    has_gap = _does_worse(case, 0.35) and case.score.error < case.validation_score.error / 2
    if has_risen or (has_gap and not is_remedied):
        yield Finding(
            "The model overfits",
            evidence,
            f"It has memorized its {case.whole.size:,} training samples, noise and all. Stop "
            "earlier, or use more data, augmentation, dropout or a smaller model.",
            "stop = callbacks.EarlyStopping(patience=5, "
            "restore_best_weights=True)\nmodel.fit(..., callbacks=[stop])",
        )
