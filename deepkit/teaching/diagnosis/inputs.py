"""What the inputs are like by the time that they reach the first weights."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.dtypes import is_float
from deepkit.layers.state import all_layers, takes_ids
from deepkit.teaching.diagnosis.case import Case
from deepkit.teaching.diagnosis.report import Finding
from deepkit.teaching.diagnosis.samples import Samples, columns_of
from deepkit.teaching.diagnosis.suspects import BY_FAR, CLEARLY, Suspect
from deepkit.teaching.diagnosis.trials import Change
from deepkit.teaching.diagnosis.weights import names
from deepkit.teaching.pages import number
from deepkit.teaching.watching import Visit, numbers, rms, with_weights
from deepkit.training import advice

_NEAR_ONE = "First weights and learning rates are made for inputs of about 1."
_STANDARDIZE = "x = (x - x.mean(axis=0)) / x.std(axis=0)  # and the same two numbers for other data"


def span(array: np.ndarray) -> str:
    return f"from {number(array.min())} to {number(array.max())}"


def entrances(case: Case) -> list[Visit]:
    """Return the calls in which trained weights first meet numbers."""
    return [
        visit
        for visit in case.at_start.weighted
        if visit.layer not in case.at_start.from_weights
        and visit.layer.trainable_weights
        and is_float(visit.x.dtype)
        and not takes_ids(visit.layer)
    ]


def _scaler_before(case: Case, entrance: Visit) -> Visit | None:
    """Return the last layer before this one that changes the size of the numbers by much."""
    visits = case.at_start.visits
    earlier = visits[: [visit is entrance for visit in visits].index(True)]
    ratios = [
        rms(numbers(v.y)) / max(rms(numbers(v.x)), 1e-30) if _is_numeric(v) else 1 for v in earlier
    ]
    return next(
        (v for v, r in zip(earlier[::-1], ratios[::-1], strict=True) if not 0.1 < r < 10), None
    )


def _is_numeric(visit: Visit) -> bool:
    return all(x.dtype.kind in "biuf" or is_float(x.dtype) for x in (visit.x, visit.y))


def scales(case: Case) -> Iterator[Suspect]:
    for visit in entrances(case):
        x, name = numbers(visit.x), visit.layer.name
        columns, size, scaler = columns_of(x), rms(x), _scaler_before(case, visit)
        mean, spread = columns.mean(axis=0), columns.std(axis=0)
        if not (np.isfinite(size) and spread.any()):
            continue
        varied = np.flatnonzero(spread > 1e-6 * np.abs(mean))
        reach = f"The inputs reach the layer {name!r} with values {span(x)}."
        widest = int(spread.argmax())
        narrowest = int(varied[spread[varied].argmin()]) if len(varied) else widest
        is_glaring = size > 30 or size < 0.01
        if are_pixels := advice.are_pixels(x):
            title, fix = "The pixels are not scaled", "x = x / 255"
            cause = f"{_NEAR_ONE} Pixels up to 255 make every step erratic. Divide them by 255."
        elif np.abs(x).max() < 0.05:
            title, fix = "The inputs are too small", "x = x / x.std()"
            cause = f"{_NEAR_ONE} Such tiny ones give hardly any gradient. Scale them up."
            if scaler and 0.3 < np.abs(numbers(scaler.x)).max() < 10:
                title, fix = (
                    "The inputs are scaled twice",
                    f"# Take {scaler.layer.name!r} out of the model.",
                )
                cause = (
                    f"They go {span(numbers(scaler.x))} already, and {scaler.layer.name!r} divides "
                    f"them again. {_NEAR_ONE} Scale either the data or in the model, not both."
                )
        elif spread[widest] > 30 * spread[narrowest]:
            title, fix = "The input columns have very different scales", _STANDARDIZE
            reach = (
                f"At the layer {name!r}, column {widest} has a mean of {number(mean[widest])} and "
                f"a spread of {number(spread[widest])}, but column {narrowest} a spread of "
                f"{number(spread[narrowest])}."
            )
            cause = (
                "The large columns drown the others, and no learning rate suits all. Standardize "
                "each."
            )
        elif size > 5 or (np.abs(mean) > 5 * spread).mean() > 0.5:
            title, fix = "The inputs are not standardized", _STANDARDIZE
            cause = (
                f"{_NEAR_ONE} These are too large, or too far from 0. Scale them to a mean of 0 "
                "and a spread of 1."
            )
            if len(spread) == 1:
                fix = "x = (x - x.mean()) / x.std()"
            if (x % 1 == 0).all() and x.min() >= 0 and x.ndim > 1:
                cause += (
                    " If they are ids of words or of categories, begin with an Embedding layer "
                    "instead."
                )
        else:
            continue
        for layer in all_layers(case.model):
            if type(layer).__name__ == "Normalization" and size > 5 and _is_unadapted(case, layer):
                cause = (
                    f"The layer {layer.name!r} changes nothing, since it has never seen the data. "
                    f"{cause}"
                )
                fix = f"model.get_layer({layer.name!r}).adapt(x)"
        change = Change(stand_ins={visit.layer: _standardizing(x)})
        is_certain = are_pixels and not advice.has_normalization(case.model)
        margin = CLEARLY / 2 if is_glaring else CLEARLY
        yield Suspect(Finding(title, reach, cause, fix), change, margin, is_glaring, is_certain)


def _standardizing(x: np.ndarray) -> Callable[[Visit], Nest]:
    columns = columns_of(x)
    mean, spread = columns.mean(axis=0).astype(x.dtype), columns.std(axis=0).astype(x.dtype)
    return lambda visit: visit.again((visit.x - mean) / np.where(spread, spread, 1))


def _is_unadapted(case: Case, layer: object) -> bool:
    visits = [visit for visit in case.at_start.visits if visit.layer is layer]
    return any(np.allclose(numbers(v.x), numbers(v.y), rtol=1e-3) for v in visits)


def noisy_layers(case: Case) -> list[tuple[Visit, float]]:
    """Return the layers that add noise in training, each with its ratio of noise to signal."""
    found = []
    for visit in case.at_start.visits:
        if not visit.layer.weights and _is_numeric(visit):
            with with_weights():
                calm = nest.leaves(visit.again(training=False))[0]
            noisy, calm = numbers(visit.y).astype("float64"), numbers(calm).astype("float64")
            if (
                noisy.shape == calm.shape
                and calm.ndim
                and not np.allclose(noisy, calm, equal_nan=True)
            ):
                found.append((visit, rms(noisy - calm) / max(rms(calm), 1e-30)))
    return found


def noise(case: Case) -> Iterator[Suspect]:
    """Dropout layers are tried together, and so are all other noisy ones: their harm adds up."""
    layers = noisy_layers(case)
    for is_dropout, worth_trying in ((True, 1.4), (False, 0.7)):
        group = [(v, r) for v, r in layers if ("Dropout" in type(v.layer).__name__) == is_dropout]
        worst, ratio = max(group, key=lambda pair: pair[1], default=(None, 0.0))
        if worst and ratio > worth_trying:
            calm = {visit.layer: without_noise for visit, _ in group}
            margin = CLEARLY if ratio > 2.5 else BY_FAR
            finding = _about_noise(worst, ratio, [visit for visit, _ in group])
            yield Suspect(finding, Change(stand_ins=calm), margin, ratio > 2.5)


def without_noise(visit: Visit) -> Nest:
    return visit.again(training=False)


def _about_noise(visit: Visit, ratio: float, group: list[Visit]) -> Finding:
    layer, x = visit.layer, numbers(visit.x)
    kind, limits = type(layer).__name__, getattr(layer, "value_range", None)
    evidence = (
        f"In training, {layer.name!r} changes its inputs by {number(ratio, 2)} times their own "
        "size."
    )
    if limits is not None and not 0.1 < np.ptp(x) / (max(limits) - min(limits)) < 10:
        own = (0, 255) if x.max() > 10 else (-1, 1) if x.min() < -0.1 else (0, 1)
        return Finding(
            f"The {kind} layer expects another range",
            f"{evidence} Its `value_range` is {tuple(limits)}, but they go {span(x)}.",
            "It washes the images out, so the model never sees them in training. Tell it their "
            "range, or put it on the other side of the rescaling.",
            f"layers.{kind}(..., value_range={own})",
        )
    if "Dropout" in kind:
        return Finding(
            "The dropout rate is too high",
            f"{evidence} Its rate is {getattr(layer, 'rate', '?')}.",
            "The rate is the share that is dropped, not the share that is kept. Too little of "
            "the signal gets through to learn from. Lower it.",
            f"layers.{kind}(0.2)",
        )
    return Finding(
        f"The {kind} layer is too strong",
        evidence,
        "Noise and augmentation must leave a sample recognizable, and its label true. Here they "
        "destroy too much of what the model should learn. Weaken them, or remove them.",
        f"# Take {names(group)} out of the model, or use a much smaller factor.",
    )


def padding(case: Case) -> Iterator[Suspect]:
    """A recurrent layer that reads a long row of padding last has forgotten the text by then."""
    loops = [v for v in case.at_start.visits if hasattr(v.layer, "cell") and v.y.ndim == 2]
    x = case.samples.x
    if not loops or loops[0].kwargs.get("mask") is not None or getattr(x, "ndim", 0) not in (2, 3):
        return

    def trailing(array: np.ndarray) -> np.ndarray:
        is_real = np.count_nonzero(array.reshape(*array.shape[:2], -1), axis=2) > 0
        return is_real[:, ::-1].argmax(axis=1)

    def padded_in_front(samples: Samples) -> Samples:
        rows = [
            np.roll(row, n, axis=0) for row, n in zip(samples.x, trailing(samples.x), strict=True)
        ]
        return samples._replace(x=np.stack(rows))

    if (usual := int(np.median(trailing(x)))) >= 8:
        finding = Finding(
            "The sequences end in padding that is not masked",
            f"A typical sequence ends in {usual} zeros, of {x.shape[1]} steps, and "
            f"{loops[0].layer.name!r} reads them all.",
            "By the end of the padding, the layer has forgotten the sequence. Mask the padding, or "
            "put it in front with `padding='pre'`.",
            "layers.Embedding(..., mask_zero=True)" if x.ndim == 2 else "layers.Masking(0.0)",
        )
        yield Suspect(finding, Change(data=padded_in_front), is_glaring=usual >= 30)
