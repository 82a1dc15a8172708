"""What is wrong with the data, whatever the model."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from deepkit.core import nest
from deepkit.core.dtypes import is_float
from deepkit.teaching.diagnosis.case import Case
from deepkit.teaching.diagnosis.report import Finding
from deepkit.teaching.diagnosis.samples import Samples, row_keys
from deepkit.teaching.diagnosis.scores import QUANTITY, UNKNOWN
from deepkit.teaching.pages import listed, number

_BLOCK = 2**22  # elements that are looked at together


def _blocks(array: np.ndarray) -> Iterator[np.ndarray]:
    rows = max(_BLOCK * len(array) // max(array.size, 1), 1)
    return (array[start : start + rows] for start in range(0, len(array), rows))


def gaps(name: str, arrays: object) -> Iterator[Finding]:
    """Look through all samples for NaN and infinity."""
    for array in (x for x in nest.leaves(arrays) if x is not None and is_float(x.dtype) and x.size):
        is_bad = np.concatenate(
            [~np.isfinite(block).reshape(len(block), -1).all(axis=1) for block in _blocks(array)]
        )
        if is_bad.any():
            first = int(is_bad.argmax())
            what = "NaN" if np.isnan(array[first]).any() else "infinity"
            yield Finding(
                f"`{name}` holds {what}",
                f"Samples with NaN or infinite values: {is_bad.sum():,} of {len(array):,}. The "
                f"first is sample {first}.",
                "NaN stands for a missing value, and infinity comes from a division by 0 or a "
                "logarithm of 0. One step on such a sample turns every weight into NaN. Drop those "
                "samples, or fill the gaps.",
                f"keep = np.isfinite({name}).reshape(len({name}), -1).all(axis=1)\n"
                "x, y = x[keep], y[keep]",
            )


def may_repeat_by_nature(samples: Samples) -> bool:
    """Say whether the inputs can take so few values that some are bound to come twice."""
    if not samples.inputs:
        return False
    rows = np.hstack([x.reshape(len(x), -1) for x in samples.inputs])[:1024]
    columns = rows.T[:: rows.shape[1] // 256 + 1]
    shares = (np.unique(column, return_counts=True)[1] / len(rows) for column in columns)
    bits = sum(-(each * np.log2(each)).sum() for each in shares) * rows.shape[1] / len(columns)
    return bits < 1.9 * np.log2(len(set(row_keys(samples.take(slice(1024))))))


def nothing_to_learn_from(case: Case) -> Iterator[Finding]:
    if case.samples.size < 8:
        return
    inputs = case.samples.inputs
    are_numbers = len(inputs) == len(nest.leaves(case.samples.x))
    if are_numbers and all((x == x[0]).all() for x in inputs):
        low, high = min(x.min() for x in inputs), max(x.max() for x in inputs)
        yield Finding(
            "All samples have the same inputs",
            f"The {case.samples.size:,} samples that were compared are identical. Their values "
            f"go from {number(low)} to {number(high)}.",
            "A model can't tell samples apart that don't differ. Fractions become 0 in an "
            "integer division, or in an array of integers. Look at the data after each step "
            "of their preparation.",
            'x = raw.astype("float32") / raw.max()',
        )
    for answers in case.outputs:
        targets = [y for y in nest.leaves(case.whole.y) if y is not None]
        if answers.kind != UNKNOWN and len(targets) == 1 and (targets[0] == targets[0][0]).all():
            yield Finding(
                "All samples have the same label",
                f"All {case.whole.size:,} targets are "
                f"{np.array2string(targets[0][0], threshold=12)}.",
                "With only one class there is nothing to learn: the model is always right by "
                "giving that one answer. Look at how the labels were read, converted and sliced.",
                "print(np.unique(y, return_counts=True))",
            )


def contradictions(case: Case) -> Iterator[Finding]:
    targets = nest.leaves(case.samples.y)
    if len(case.outputs) != 1 or case.outputs[0].labels is None or len(targets) != 1:
        return
    labels: dict[int, set[bytes]] = {}
    keys = row_keys(case.samples)
    for key, target in zip(keys, targets[0], strict=False):
        labels.setdefault(key, set()).add(target.tobytes())
    share = np.mean([len(labels[key]) > 1 for key in keys])
    if share > 0.1 and len(labels) > 20 and not may_repeat_by_nature(case.samples):
        yield Finding(
            "The same inputs come with different labels",
            f"{share:.0%} of the samples are duplicates of another that has a different label.",
            "No model can give two answers for one input. When data sets are joined or repeated, "
            "the labels must be joined in the same order and with the same numbering.",
            "x, y = np.concatenate([x_a, x_b]), np.concatenate([y_a, y_b])",
        )


def leaked_target(case: Case) -> Iterator[Finding]:
    inputs, targets = case.samples.inputs, nest.leaves(case.samples.y)
    if not (len(inputs) == len(targets) == len(case.outputs) == 1 and case.samples.size >= 50):
        return
    (x,), (y,) = inputs, targets
    y = (
        y.argmax(axis=1)
        if y.ndim == 2 and case.outputs[0].labels is not None and y.shape[1] > 1
        else y
    )
    if x.ndim != 2 or x.shape[1] < 4 or y.size != len(y) or y.dtype.kind not in "biuf":
        return
    x, y = (each.astype("float64") - each.mean(axis=0) for each in (x, y.ravel()))
    likeness = np.nan_to_num(np.abs(y @ x) / np.linalg.norm(y) / np.linalg.norm(x, axis=0))
    *_, second, best = np.argsort(likeness)
    if (
        likeness[best] > (0.999 if case.outputs[0].kind == QUANTITY else 0.98)
        and likeness[second] < 0.9
    ):
        yield Finding(
            "The target is among the inputs",
            f"Column {best} of `x` has a correlation of {likeness[best]:.3f} with the target. The "
            f"next best column has {likeness[second]:.2f}.",
            "The answer has leaked into the inputs, so the model only has to copy it. Its scores "
            "look perfect, but new data won't have that column. Remove it.",
            f"x = np.delete(x, {best}, axis=1)",
        )


def sorted_labels(case: Case) -> Iterator[Finding]:
    targets = nest.leaves(case.whole.y)
    if case.record.is_shuffled or len(targets) != 1 or len(case.outputs) != 1:
        return
    if case.outputs[0].labels is None or len(case.outputs[0].labels) != case.held.size:
        return
    y = targets[0].reshape(case.whole.size, -1)
    runs, kinds = 1 + int((y[1:] != y[:-1]).any(axis=1).sum()), len(np.unique(y[:65536], axis=0))
    if 1 < runs <= 2 * kinds and case.whole.size / runs > 2 * (case.record.batch_size or 32):
        yield Finding(
            "The data are sorted by class, and not shuffled",
            f"The {case.whole.size:,} labels come in {runs} unbroken runs, and `fit` had "
            "`shuffle=False`.",
            "Each batch then holds one class, and the model forgets the earlier classes while it "
            "learns the last.",
            "model.fit(x, y, shuffle=True)",
        )


def ignored_classes(case: Case) -> Iterator[Finding]:
    """Rare classes that the model never names, while its accuracy hides that."""
    names = [getattr(each, "name", each) for each in case.metrics]
    is_hidden = not names or any(isinstance(name, str) and "acc" in name for name in names)
    if case.record.is_weighted or case.whole.weights is not None or not is_hidden:
        return
    if not case.has_trained or not any(
        a.labels is not None and a.width <= 20 for a in case.outputs
    ):
        return
    for answers in case.answers(case.samples.take(slice(16 * case.at_once)), case.weights):
        if (labels := answers.labels) is None or answers.width > 20:
            continue
        guesses = answers.classes(answers.predictions)[:, 0][answers.weights > 0]
        labels = labels[answers.weights > 0]
        counts = np.bincount(labels)
        rare = [c for c, n in enumerate(counts) if 8 <= n < counts.max() / 6]
        missed = [c for c in rare if np.mean(guesses[labels == c] == c) < 0.2]
        if missed and 2 * len(missed) >= len(rare):
            is_missed = np.isin(labels, missed)
            weights = {c: float(f"{counts.max() / n:.2g}") for c, n in enumerate(counts) if n}
            yield Finding(
                "The classes are imbalanced, and the rare ones are ignored",
                f"Class {counts.argmax()} has {counts.max() / len(labels):.1%} of the labels, and "
                f"class {listed(missed)} only {is_missed.mean():.1%}. The model finds "
                f"{np.mean((guesses == labels)[is_missed]):.0%} of those, yet its accuracy is "
                f"{np.mean(guesses == labels):.1%}.",
                "Always naming the majority class costs little, so the accuracy looks good and "
                "says nothing. Make a rare sample count for more, and watch the recall and the "
                "precision.",
                f"model.fit(x, y, class_weight={weights})",
            )
