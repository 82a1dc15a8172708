"""What the hidden layers do to the signal, and to the gradient."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from deepkit import activations
from deepkit.core import nest
from deepkit.core.dtypes import is_float
from deepkit.core.tensor import Tensor
from deepkit.ops.conversion import as_tensor
from deepkit.teaching.diagnosis.case import Case
from deepkit.teaching.diagnosis.outputs import ends
from deepkit.teaching.diagnosis.report import Finding
from deepkit.teaching.diagnosis.scores import CLASSES, YES_OR_NO
from deepkit.teaching.diagnosis.suspects import CLEARLY, Suspect
from deepkit.teaching.diagnosis.trials import Change
from deepkit.teaching.diagnosis.weights import dead_share, line_for, names
from deepkit.teaching.pages import number
from deepkit.teaching.watching import Visit, numbers, rms, visiting, with_weights


def hidden(case: Case) -> list[Visit]:
    """Return the calls before the last kernel."""
    visits = case.at_start.visits
    last = max((n for n, visit in enumerate(visits) if visit.kernel is not None), default=0)
    return visits[:last]


def _with_relu(visit: Visit) -> Tensor:
    if hasattr(visit.layer, "activation"):
        return visit.again(activation=activations.relu)
    return activations.relu(visit.x)


def is_linear(case: Case) -> bool:
    """Say whether the last kernel's inputs, halfway between two samples, lie halfway too."""
    x = case.first(case.at_once).x
    if not (case.at_start.weighted and all(is_float(each.dtype) for each in nest.leaves(x))):
        return False

    def features(inputs: object) -> np.ndarray:
        with with_weights(case.weights), visiting() as visits:
            case.model(nest.map_leaves(as_tensor, inputs), training=False)
        return numbers([visit for visit in visits if visit.kernel is not None][-1].x)

    one, other = features(x), features(nest.map_leaves(lambda each: each[::-1], x))
    between = features(nest.map_leaves(lambda each: (each + each[::-1]) / 2, x))
    is_plain = not hasattr(case.at_start.weighted[-1].layer, "cell")
    return is_plain and rms(between - (one + other) / 2) < 1e-4 * rms(one - other)


def collapsed(case: Case) -> Iterator[Suspect]:
    """Layers with nothing but linear maps between them."""
    visits = [v for v in hidden(case) if v.kernel is not None and v.activation == "linear"]
    if not visits or not is_linear(case):
        return
    finding = Finding(
        "The hidden layers have no activation",
        f"Halfway between two inputs, the output of {names(visits)} lies exactly halfway too: the "
        "network is linear.",
        "A linear map of a linear map is just another. Without activations between them, the "
        "layers collapse into one, which can only draw straight lines.",
        line_for(visits[0]),
    )
    change = Change(stand_ins={visit.layer: _with_relu for visit in visits})
    yield Suspect(finding, change, CLEARLY / 2, is_glaring=True)


def gradient_sizes(case: Case) -> dict[str, float]:
    """Return the length of each kernel's gradient before training, from the first layer on."""
    probe = case.at_start
    found = {
        v.layer.name: probe.gradients.get(v.kernel) for v in probe.weighted if v.kernel is not None
    }
    return {name: rms(g) * g.size**0.5 for name, g in found.items() if g is not None}


def squashed(case: Case) -> Iterator[Suspect]:
    """Hidden activations that are flat nearly everywhere."""
    sizes = gradient_sizes(case)
    if len(sizes) < 2:
        return
    (first, small), *_, (last, large) = sizes.items()
    fading = (
        f"Before training, the gradient of {first!r} is {number(small, 2)} long, and that of "
        f"{last!r} {number(large, 2)}."
    )
    shares = [v for v in hidden(case) if v.activation == "softmax"]
    flat = [v for v in hidden(case) if "sigmoid" in v.activation or v.activation == "tanh"]
    flat = [v for v in flat if not hasattr(v.layer, "cell")]
    if shares:
        finding = Finding(
            "A hidden layer ends in a softmax",
            f"The outputs of {names(shares)} sum to 1, so each is about "
            f"{number(1 / shares[0].y.shape[-1], 2)}. {fading}",
            "A softmax belongs at the very end. In a hidden layer its units compete, so that "
            "little signal passes on and little gradient comes back. Use ReLU there.",
            line_for(shares[0]),
        )
        yield Suspect(finding, Change(stand_ins={v.layer: _with_relu for v in shares}))
    elif len(flat) > 1 and small < large / 10:
        finding = Finding(
            "The gradients vanish",
            f"{fading} Between them lie {len(flat)} layers with a {flat[0].activation}.",
            "The chain rule multiplies their slopes, and a sigmoid's is at most 0.25, so the first "
            "layers hardly learn. Use ReLU, whose slope is 1; in a very deep network, also "
            "BatchNormalization or shortcuts.",
            line_for(flat[0]),
        )
        change = Change(stand_ins={visit.layer: _with_relu for visit in flat})
        yield Suspect(finding, change, is_glaring=small < large / 300)
    elif len(sizes) >= 12 and rms(numbers(case.at_start.weighted[-1].x)) < 0.01:
        finding = Finding(
            "The network is too deep for its signal, and the gradients vanish",
            f"After {len(sizes) - 1} layers, the activations have shrunk to a size of "
            f"{number(rms(numbers(case.at_start.weighted[-1].x)), 2)}. {fading}",
            "Each layer loses a little. Use fewer layers, residual shortcuts, "
            "BatchNormalization, or the initializer that is made for ReLU.",
            line_for(case.at_start.weighted[1], kernel_initializer="he_normal"),
        )
        yield Suspect(finding, is_glaring=True)


def clipped_scores(case: Case) -> Iterator[Suspect]:
    """A rectifier, or another bounded activation, on the scores that become probabilities."""
    for answers, _, chain in ends(case):
        ahead = chain if answers.takes_scores else chain[:-1]
        bounded = [v for v in ahead if v.activation in ("relu", "tanh", "relu6")]
        if answers.kind in (CLASSES, YES_OR_NO) and bounded:
            visit = bounded[0]
            finding = Finding(
                f"A {visit.activation} clips the scores",
                f"{visit.layer.name!r} applies it to the last layer's outputs, and "
                f"{dead_share(visit):.0%} of those are 0 for every sample.",
                "Logits must be free to be negative and large. A class whose score is cut off gets "
                "no gradient, and may never be predicted. Remove that activation.",
                f"layers.Dense({answers.width})",
            )

            def bare(visit: Visit) -> Tensor:
                is_own = hasattr(visit.layer, "activation")
                return visit.again(activation=activations.linear) if is_own else visit.x

            yield Suspect(finding, Change(stand_ins={visit.layer: bare}), CLEARLY / 2, True)


def mixed_samples(case: Case) -> Iterator[Finding]:
    """A layer whose output for one sample depends on the others in its batch."""
    batch = case.first(8)
    if (count := batch.size) < 4:
        return
    others = batch.take(np.minimum(np.arange(count), count // 2 - 1))
    runs = []
    for each in (batch, others):
        with with_weights(case.weights), visiting() as visits:
            case.model(each.mapped(as_tensor).x, training=False)
        runs.append(visits)
    for one, other in zip(*runs, strict=False):
        a, b = numbers(one.y), numbers(other.y)
        if a.shape != b.shape or a.shape[:1] != (count,) or a.dtype.kind != "f":
            continue
        if (change := rms(a[0] - b[0])) > 0.02 * rms(a[0]) > 0:
            is_inherited = one.x.shape[:1] != (count,) or not np.allclose(
                numbers(one.x)[0], numbers(other.x)[0], 1e-3, 1e-6
            )
            place = f"{'before' if is_inherited else 'in'} {one.layer.name!r}"
            yield Finding(
                "The samples of a batch are mixed up",
                f"In inference, a sample's values change by {change / rms(a[0]):.0%} {place} when "
                "the other samples in its batch are replaced.",
                "A prediction should depend on its own sample alone. Axis 0 is the batch: look "
                "for a softmax, a mean or a reshape that works along it, or for `training=True` "
                "on a BatchNormalization.",
                "ops.softmax(x, axis=-1)  # never `axis=0`, and never a fixed `training=True`",
            )
            return


def bottleneck(case: Case) -> Iterator[Finding]:
    """Find the layer after which the targets can no longer be told from the activations."""
    features: dict[int, list[np.ndarray]] = {}
    size, known = case.at_once, case.known
    for start in range(0, known.size, size):
        batch = case.first(size, known.take(slice(start, start + size)))
        with with_weights(case.weights), visiting() as visits:
            case.model(batch.mapped(as_tensor).x, training=False)
        for place, visit in enumerate(visits[: len(hidden(case))][:24]):
            if visit.y.shape[:1] == (batch.size,) and is_float(visit.y.dtype):
                y = numbers(visit.y).reshape(batch.size, -1)
                features.setdefault(place, []).append(y[:, :: y.shape[1] // 2048 + 1])
    scores = [case.learnable([np.concatenate(parts)[: known.size]]) for parts in features.values()]
    steps = zip(features, itertools.pairwise([case.baseline, *scores]), strict=True)
    drops = [
        (after.error - before.error, place, before, after)
        for place, (before, after) in steps
        if before and after
    ]
    if not drops or (worst := max(drops))[0] < 0.25:
        return
    _, place, before, after = worst
    visit = case.now.visits[place]
    x, y, name = numbers(visit.x), numbers(visit.y), visit.layer.name
    evidence = (
        f"From the inputs of {name!r}, a simple method has {before.words}; from its outputs, "
        f"{after.words}."
    )
    if dead_share(visit) > 0.5:
        title, fix = "The ReLUs have died", line_for(visit, activation="leaky_relu")
        evidence += f" {dead_share(visit):.0%} of its units give 0 for every sample."
        cause = (
            "A dead unit has no gradient, and never recovers. Use more units, a leaky ReLU, or a "
            "lower learning rate."
        )
    elif not np.ptp(y, axis=0).any():
        title, fix = (
            f"{name!r} gives the same for every sample",
            f"# Take {name!r} out of the model.",
        )
        cause = (
            "Its output is constant. A normalization or a softmax along an axis of size 1 does "
            "that, and so does a cast of fractions to integers."
        )
    elif y[0].size < min(x[0].size, 64) or (visit.kernel is not None and y[0].size < 16):
        title = "A layer is too narrow"
        evidence += f" It turns {x[0].size:,} numbers into {y[0].size}."
        cause = (
            "This bottleneck throws away what the later layers need. Give it more units or "
            "filters, or pool later."
        )
        fix = line_for(visit, 64) if visit.kernel is not None else "layers.Flatten()"
    else:
        title, fix = f"{name!r} loses the information", f"# Try the model without {name!r}."
        cause = (
            "No later layer can bring back what is lost here. Look at this layer's settings, and "
            "at what it expects."
        )
    yield Finding(title, evidence, cause, fix)
