"""Where the weights start, and whether gradients reach them."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from deepkit.core.tensor import Tensor
from deepkit.core.variable import Variable
from deepkit.layers.state import all_layers, takes_ids
from deepkit.ops.conversion import as_tensor
from deepkit.teaching.diagnosis.case import Case, Probe
from deepkit.teaching.diagnosis.report import Finding
from deepkit.teaching.diagnosis.suspects import BY_FAR, CLEARLY, Suspect
from deepkit.teaching.diagnosis.trials import Change
from deepkit.teaching.pages import listed, number
from deepkit.teaching.watching import Visit, numbers, rms

_DEFAULT = "# Leave out `kernel_initializer` and `bias_initializer`, and make the model anew."


def names(visits: list[Visit]) -> str:
    return listed([*dict.fromkeys(repr(visit.layer.name) for visit in visits)])


def line_for(visit: Visit, units: int | None = None, activation: str = "relu", **more: str) -> str:
    """Return the code for a layer of the same kind, with another activation."""
    if visit.kernel is None:
        return f"layers.Activation({activation!r})"
    options = [f"{name}={value!r}" for name, value in {"activation": activation, **more}.items()]
    return f"layers.{type(visit.layer).__name__}({units or '...'}, {', '.join(options)})"


def usual_size(kernel: Variable) -> float:
    """Return the spread of Glorot's initializer, which keeps signals at their size."""
    return math.sqrt(2 / math.prod(kernel.shape[:-2]) / sum(kernel.shape[-2:]))


def dead_share(visit: Visit) -> float:
    """Return the share of a rectifier's units that give 0 for every sample."""
    y = numbers(visit.y)
    if "relu" not in visit.activation or y.ndim < 2:
        return 0.0
    axis = 1 if getattr(visit.layer, "data_format", "") == "channels_first" else -1
    return float(np.mean(~np.moveaxis(y, axis, 0).reshape(y.shape[axis], -1).any(axis=1)))


def most_dead(probe: Probe) -> tuple[Visit | None, float]:
    return max(((v, dead_share(v)) for v in probe.visits), key=lambda x: x[1], default=(None, 0.0))


def first_loss(case: Case) -> str:
    loss = case.at_start.loss - case.at_start.penalty
    return f"The first loss is {number(loss)}, where chance is {number(case.chance_loss)}."


def _afresh(case: Case, visits: list[Visit]) -> Change:
    rng, start = np.random.default_rng(0), dict[Variable, Tensor]()
    for weight in (w for visit in visits for w in visit.layer.trainable_weights):
        if len(weight.shape) > 1:
            start[weight] = as_tensor(rng.normal(0, usual_size(weight), weight.shape), weight.dtype)
        elif weight.name == "bias":
            start[weight] = as_tensor(np.zeros(weight.shape), weight.dtype)
    return Change(start=start)


def _distinct_units(kernel: np.ndarray) -> int:
    columns = kernel.reshape(-1, kernel.shape[-1]).T / max(rms(kernel), 1e-30)
    return len(np.unique(columns.round(2), axis=0))


def starts(case: Case) -> Iterator[Suspect]:
    """First weights that are all alike, far too large or far too small."""
    visits = [
        v for v in case.at_start.weighted if v.layer.trainable_weights and not takes_ids(v.layer)
    ]
    if not case.knows_start or not case.outputs:
        return
    first = {v.layer: case.value(v.kernel, case.start) for v in visits if v.kernel is not None}
    gain = {
        v.layer: rms(first[v.layer]) / usual_size(v.kernel) for v in visits if v.kernel is not None
    }
    hidden = [v for v in visits if v is not case.at_start.weighted[-1]]
    dead, share = most_dead(case.at_start)
    if alike := [v for v in hidden if np.ptp(first[v.layer]) == 0 and first[v.layer].shape[-1] > 1]:
        value, kernel = first[alike[0].layer].flat[0], case.value(alike[0].kernel, case.weights)  # type: ignore[arg-type]
        distinct = _distinct_units(kernel)
        finding = Finding(
            f"The weights all start at {'zero' if value == 0 else 'the same value'}",
            f"Every weight of {names(alike)} began as {number(value)}. After training, "
            f"{alike[0].layer.name!r} has {distinct} different units among its {kernel.shape[-1]}.",
            "Units that start alike get the same gradient, or none, and so stay alike. Only random "
            "first weights break this symmetry. Keep the default initializer.",
            _DEFAULT,
        )
        yield Suspect(finding, _afresh(case, visits), is_glaring=2 * distinct <= kernel.shape[-1])
    elif large := [v for v in visits if gain[v.layer] > 4]:
        worst = max(large, key=lambda v: gain[v.layer])
        finding = Finding(
            "The initial weights are too large",
            f"Those of {worst.layer.name!r} began with a size of "
            f"{number(rms(first[worst.layer]), 2)}, {number(gain[worst.layer], 2)} times the "
            f"usual. {first_loss(case)}",
            "Each layer then magnifies the signal, until the activations explode or saturate, and "
            "the steps are tiny beside the weights. Keep the default initializer.",
            _DEFAULT,
        )
        yield Suspect(finding, _afresh(case, large), is_glaring=gain[worst.layer] > 15)
    elif dead and share > 0.7 and np.ptp(numbers(dead.x), axis=0).any():
        finding = Finding(
            "The ReLUs are dead from the start",
            f"Before training, {share:.0%} of the units of {dead.layer.name!r} gave 0 for every "
            "sample.",
            "A ReLU whose input is always negative has no gradient, so it never recovers. A "
            "negative initial bias does that. Keep the default initializers.",
            _DEFAULT,
        )
        yield Suspect(finding, _afresh(case, visits), is_glaring=share > 0.95)
    elif small := [v for v in hidden if gain[v.layer] < 0.25]:
        worst = min(small, key=lambda v: gain[v.layer])
        finding = Finding(
            "The initial weights are too small",
            f"Those of {worst.layer.name!r} began with a size of "
            f"{number(rms(first[worst.layer]), 2)}, {number(gain[worst.layer], 2)} times the "
            "usual. The last layer's inputs had a size of "
            f"{number(rms(numbers(visits[-1].x)), 2)}.",
            "Each layer then shrinks the signal on its way forward, and the gradients vanish on "
            "their way back. Keep the default initializer.",
            _DEFAULT,
        )
        yield Suspect(finding, _afresh(case, visits), is_glaring=len(small) > 2)


def frozen(case: Case) -> Iterator[Suspect]:
    visits = [v for v in case.at_start.weighted if not v.layer.trainable]
    if not visits or not case.model.trainable_weights:
        return
    weights = [*dict.fromkeys(w for v in visits for w in v.layer.weights if w.dtype.kind == "f")]
    biases = [case.value(w, {}) for w in weights if w.name == "bias"]
    is_random, is_last = (
        biases and not any(map(np.any, biases)),
        visits[-1] is case.at_start.weighted[-1],
    )
    if is_random or is_last or case.is_struggling:
        finding = Finding(
            "Frozen layers keep the model from learning",
            f"{names(visits)} can't be trained: {sum(w.size for w in weights):,} of the model's "
            f"{case.model.count_params():,} weights."
            + " Their biases are all 0, so they have never been trained."
            * bool(is_random),
            "Freezing suits only layers that have learned something useful already. Load "
            "pretrained weights into them, or unfreeze them.",
            "model.trainable = True",
        )
        margin = CLEARLY if is_random or is_last else BY_FAR
        yield Suspect(finding, Change(thawed=weights), margin, bool(is_random))


def untrained(case: Case) -> Iterator[Finding]:
    """Weights that no optimizer will ever change."""
    probe, known = case.at_start, set(all_layers(case.model))
    if strays := [v for v in probe.weighted if v.layer not in known]:
        yield Finding(
            "A layer doesn't belong to the model",
            f"The model calls a {type(strays[0].layer).__name__} layer that is in none of its "
            f"attributes, so its {strays[0].layer.count_params():,} weights are never trained.",
            "A layer that is made inside `call` is made anew, with random weights, for each call. "
            "Make it once, in `__init__`.",
            f"self.inner = layers.{type(strays[0].layer).__name__}(...)  # in `__init__`",
        )
    elif not case.model.trainable_weights and probe.weighted:
        yield Finding(
            "The whole model is frozen",
            f"None of its {case.model.count_params():,} weights is trainable.",
            "`fit` then changes nothing. Freeze only the base, and leave the new layers trainable.",
            "model.trainable = True",
        )


def cut_off(case: Case) -> Iterator[Suspect]:
    """Layers that are used, but whose gradient is lost on the way back."""
    probes = (case.at_start, case.now)
    lost = [
        visit
        for visit in case.now.weighted
        if visit.kernel in case.now.gradients
        and all(g is None or not g.any() for g in (p.gradients[visit.kernel] for p in probes))
    ]
    is_alive = all(np.ptp(numbers(v.y), axis=0).any() for v in case.at_start.weighted if v.y.ndim)
    if lost and is_alive:
        is_all = len(lost) == sum(v.kernel in case.now.gradients for v in case.now.weighted)
        place = "in the loss, or just before it" if is_all else f"after {lost[-1].layer.name!r}"
        finding = Finding(
            f"No gradient reaches {'any weight' if is_all else names(lost)}",
            f"The gradient of {names(lost)} is exactly 0, though the outputs there vary.",
            f"Something {place} is not differentiable. Rounding, `argmax`, `sign`, a comparison, a "
            "cast to integers and `stop_gradient` all cut the gradient off. Train on the smooth "
            "values, and round only in metrics or after `predict`.",
            "classes = model.predict(x).round()  # and no rounding in the model or its loss",
        )
        yield Suspect(finding, is_glaring=True)
