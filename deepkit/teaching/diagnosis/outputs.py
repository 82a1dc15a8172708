"""Whether the last layer, the loss and the targets fit together."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from deepkit.core import nest
from deepkit.core.tensor import Tensor
from deepkit.ops.conversion import as_tensor
from deepkit.teaching.diagnosis import baseline
from deepkit.teaching.diagnosis.case import Case
from deepkit.teaching.diagnosis.inputs import noisy_layers, span
from deepkit.teaching.diagnosis.report import Finding
from deepkit.teaching.diagnosis.samples import Samples
from deepkit.teaching.diagnosis.scores import CLASSES, QUANTITY, UNKNOWN, YES_OR_NO, Answers
from deepkit.teaching.diagnosis.suspects import Suspect
from deepkit.teaching.diagnosis.trials import Change
from deepkit.teaching.pages import number
from deepkit.teaching.watching import Visit, numbers
from deepkit.training import advice, review
from deepkit.training.setup import loss_of, output_names_of


def ends(case: Case) -> Iterator[tuple[Answers, Tensor, list[Visit]]]:
    """Yield each output in training, and the calls that make it from its last kernel on."""
    if not case.outputs or (loss := loss_of(case.model)) is None:
        return
    probe, batch = case.now, case.first(case.at_once)
    terms = loss.terms(batch.y, probe.outputs, None, output_names_of(case.model))
    tensors = [t[2].y_pred for t in terms if isinstance(t[2].y_pred, Tensor) and t[2].y_pred.ndim]
    for answers, output in zip(case.outputs, tensors, strict=True):
        chain, wanted = list[Visit](), numbers(output)
        for visit in reversed(probe.visits):
            if np.array_equal(numbers(visit.y), wanted, equal_nan=wanted.dtype.kind == "f"):
                chain.insert(0, visit)
                wanted = numbers(visit.x)
                if visit.kernel is not None or len(nest.leaves(visit.args)) > 1:
                    break
        yield answers, output, chain


def _squasher(x: Tensor) -> str | None:
    return getattr(x, "_logits", [None])[0]


def _units(answers: Answers, activation: str | None) -> str:
    return f"layers.Dense({answers.width}{f', activation={activation!r}' if activation else ''})"


def misfits(case: Case) -> Iterator[Finding]:
    """Yield the first thing that is surely wrong with each output."""
    checks = (_shapes, _last_layer, _squashed_twice, _not_probabilities, _out_of_reach, _own_loss)
    for end in ends(case):
        if found := next(filter(None, (check(case, *end) for check in checks)), None):
            yield found


def _shapes(case: Case, answers: Answers, output: Tensor, chain: list[Visit]) -> Finding | None:
    name = getattr(getattr(answers.loss, "fn", None), "__name__", "")
    if answers.fits or not name.startswith(("mean_", "huber", "log_cosh")):
        return None
    y, is_label = answers.y, answers.is_sparse and (answers.y % 1 == 0).all()
    return Finding(
        "The targets and the outputs differ in shape",
        f"A target has shape {y.shape[1:]} and a prediction {output.shape[1:]}, so the loss "
        f"{answers.loss.name!r} broadcasts one against the other.",
        "Every output is then compared with every number of the target, and can only learn their "
        "mean. The last layer needs one unit for each number; class labels need a cross-entropy.",
        'model.compile(..., loss="sparse_categorical_crossentropy")'
        if is_label
        else f"layers.Dense({y.shape[-1] if y.ndim > 1 else 1})",
    )


def _last_layer(case: Case, answers: Answers, output: Tensor, chain: list[Visit]) -> Finding | None:
    noisy = [visit.layer for visit, _ in noisy_layers(case)]
    for place, visit in enumerate(chain[1:] if chain and chain[0].kernel is not None else [], 1):
        kind, before = type(visit.layer).__name__, _squasher(chain[place - 1].y)
        if visit.layer in noisy:
            zeros = np.mean((numbers(visit.y) == 0) & (numbers(visit.x) != 0))
            effect = f"erases {zeros:.0%} of" if zeros else "changes"
        elif before and "Normalization" in kind:
            effect = f"moves to values {span(numbers(visit.y))} all of"
        else:
            continue
        return Finding(
            f"{kind} comes after the last layer",
            f"In training, {visit.layer.name!r} {effect} the "
            f"{'probabilities' if before else 'outputs'} that {chain[place - 1].layer.name!r} "
            "gives.",
            "It acts on the predictions themselves, so the loss punishes the model for answers "
            f"that it never gave. Move it before the last layer, {chain[0].layer.name!r}.",
            f"..., layers.{kind}(...), {_units(answers, before)}",
        )
    return None


def _squashed_twice(
    case: Case, answers: Answers, output: Tensor, chain: list[Visit]
) -> Finding | None:
    if answers.kind not in (CLASSES, YES_OR_NO):
        return None
    if vars(answers.loss).get("from_logits") and (first := _squasher(output)):
        second, how = "softmax" if answers.kind == CLASSES else "sigmoid", "`from_logits=True`"
        fix = _units(answers, None)
    elif _squasher(output) and (first := _squasher(output._logits[2])):
        second, how = output._logits[0], repr(chain[-1].layer.name) if chain else "the model"
        fix = f"{_units(answers, second)}  # and nothing after it"
    else:
        return None
    most = np.e / (np.e + (max(answers.width - 1, 1) if second == "softmax" else 1))
    return Finding(
        f"The {first} is applied twice" if first == second else f"A {second} follows a {first}",
        f"The output {answers.name!r} has been through a {first} already when {how} applies a "
        f"{second}. No probability can then exceed {most:.2f}.",
        f"A {second} wants raw scores of any size. On numbers from 0 to 1 it can never be sure, so "
        "the loss stays high and the gradients are weak. Remove one of the two.",
        fix,
    )


def _not_probabilities(
    case: Case, answers: Answers, output: Tensor, chain: list[Visit]
) -> Finding | None:
    wanted, rows = advice.crossentropy_of(answers.loss), numbers(output).reshape(-1, answers.width)
    if answers.kind == UNKNOWN or not np.isfinite(rows).all():
        return None
    sums, given = answers.targets.sum(axis=1), _squasher(output)
    if answers.width == 1 and (given == "softmax" or answers.kind == CLASSES):
        return Finding(
            "A softmax over one unit is always 1",
            f"The output {answers.name!r} has one unit, and its values go {span(rows)}.",
            "A softmax, like a categorical loss, shares 1 out among the units. For two classes, "
            "use one unit with a sigmoid, and 'binary_crossentropy'.",
            _units(answers, "sigmoid"),
        )
    if (
        (given == "softmax" or wanted == "softmax")
        and answers.kind != QUANTITY
        and np.mean(sums > 1.5) > 0.05
    ):
        return Finding(
            "Samples have several labels, but a softmax picks one",
            f"{np.mean(sums > 1.5):.0%} of the targets have more than one label, up to "
            f"{sums.max():.0f}.",
            "A softmax's probabilities sum to 1, so the classes compete. For multi-label targets, "
            "give each class a sigmoid of its own, and use 'binary_crossentropy'.",
            _units(answers, "sigmoid"),
        )
    if given == "softmax" and answers.kind == CLASSES and output._logits[1] != (output.ndim - 1,):
        return Finding(
            "The softmax runs along the wrong axis",
            f"It works along axis {output._logits[1][0]}, so the classes' probabilities have sums "
            f"{span(rows.sum(axis=1))}.",
            "They must sum to 1 over the classes, which lie along the last axis. Axis 0 is the "
            "batch.",
            "layers.Softmax(axis=-1)",
        )
    if wanted == "sigmoid" and given == "softmax" and answers.width > 2:
        return Finding(
            "A binary loss is used for several classes",
            f"The output {answers.name!r} is a softmax over {answers.width} classes, and its loss "
            f"is {answers.loss.name!r}.",
            "That loss asks a yes-or-no question about each class, and most answers are an easy "
            "no. It looks small even for a model that guesses.",
            'model.compile(..., loss="categorical_crossentropy")',
        )
    is_outside = rows.min() < -1e-4 or rows.max() > 1 + 1e-4
    is_unshared = wanted == "softmax" and np.abs(rows.sum(axis=1) - 1).max() > 0.05
    if not wanted or answers.takes_scores or not (is_outside or is_unshared):
        return None
    return Finding(
        f"The loss expects probabilities, but the {wanted} is missing",
        f"The output {answers.name!r} has values {span(rows)}"
        + (f", and its rows have sums {span(rows.sum(axis=1))}." if wanted == "softmax" else "."),
        (f"A {given} judges each class alone" if given else "These are raw scores")
        + (
            f", and {answers.loss.name!r} needs the probabilities that a {wanted} gives. End with "
            "one, or with no activation and a loss that has `from_logits=True`."
        ),
        _units(answers, wanted),
    )


def _reach(chain: list[Visit]) -> tuple[float, float] | None:
    """Return the least and the most that the last layer's activation can give."""
    if not chain or chain[-1].activation in ("", "linear"):
        return None
    last, extremes = chain[-1], as_tensor(np.array([[-1e6, 1e6, -1, 0]], "float32"))
    if last.activation == "softmax":
        return 0, 1
    function = getattr(last.layer, "activation", last.layer.call)
    values = numbers(function(extremes))
    return float(values.min()), float(values.max())


def _out_of_reach(
    case: Case, answers: Answers, output: Tensor, chain: list[Visit]
) -> Finding | None:
    if answers.kind != QUANTITY or (reach := _reach(chain)) is None:
        return None
    targets, (low, high), name = answers.targets, reach, chain[-1].activation
    excess = targets - targets.clip(low, high)
    if name == "softmax" and not excess.any():
        excess = (targets.sum(axis=1, keepdims=True) - 1) / answers.width + 0 * targets
        excess = excess if np.abs(excess * answers.width).mean() > 0.2 else 0 * excess
    elif np.mean(excess**2) < 0.03 * targets.var():
        return None
    if not excess.any():
        return None
    limits = f"above {number(low)}" if high >= 1e5 else f"between {number(low)} and {number(high)}"
    return Finding(
        "The model can't reach its targets",
        f"The last layer ends in a {name}, whose values stay {limits}"
        f"{' and sum to 1' * (name == 'softmax')}. The targets go {span(targets)}, and "
        f"{np.mean(excess != 0):.0%} of them lie outside that range.",
        "No weights can give such an output. To predict a quantity, leave the last layer without "
        "an activation; or else scale the targets into its range.",
        _units(answers, None),
    )


def _own_loss(case: Case, answers: Answers, output: Tensor, chain: list[Visit]) -> Finding | None:
    """A loss of the user's, which a far-off answer satisfies better than the right one."""
    if answers.kind != UNKNOWN or not answers.fits or answers.y.dtype.kind not in "biuf":
        return None
    right = answers.y.reshape(answers.output.shape).astype("float64")
    perfect, reached = answers.loss_of(right), answers.loss_of(answers.output)
    is_far = np.mean((answers.output - right) ** 2) > 1.2 * right.var()
    if not (is_far and reached < min(perfect, 0) - 0.1):
        return None
    return Finding(
        "The loss rewards wrong answers",
        f"{answers.loss.name!r} is {number(perfect)} for perfect predictions, but "
        f"{number(reached)} for the model's, which are worse than chance.",
        "Training makes the loss smaller, so it must be least for the right answer. Look for a "
        "wrong or missing minus sign, or for an error that is neither squared nor made absolute, "
        "so that it can be negative.",
        "return ops.mean(ops.square(y_true - y_pred), axis=-1)",
    )


def metrics(case: Case) -> Iterator[Finding]:
    for doubt in review.doubts_about_metrics(case.model, case.first(256).y):
        evidence, _, fix = doubt.rpartition(". ")
        line = f"model.compile(..., {fix.split('`')[1]})"
        yield Finding("A metric doesn't fit the task", f"{evidence}.", fix, line)


def target_scale(case: Case) -> Iterator[Suspect]:
    if (
        len(case.outputs) != 1
        or case.outputs[0].kind != QUANTITY
        or not hasattr(case.samples.y, "ndim")
    ):
        return
    y = case.samples.y
    mean, spread = float(y.mean()), float(y.std())
    if not spread or (0.02 < spread < 20 and abs(mean) < 10 * max(spread, 1)):
        return

    def standardized(samples: Samples) -> Samples:
        return samples._replace(y=((samples.y - mean) / spread).astype("float32"))

    finding = Finding(
        f"The targets are too {'small' if spread < 0.1 and abs(mean) < 10 else 'large'}",
        f"They have a mean of {number(mean)} and a spread of {number(spread)}. The model's outputs "
        f"go {span(case.outputs[0].raw)}.",
        "A new model's outputs are of about size 1, and its steps are made for errors of that "
        "size. Standardize the targets, and scale the predictions back afterwards.",
        "y = (y - y.mean()) / y.std()",
    )
    yield Suspect(finding, Change(data=standardized), is_glaring=max(abs(mean), spread) > 100)


def labels_as_quantities(case: Case) -> Iterator[Finding]:
    """A regression on numbers that only name classes."""
    answers = case.outputs[0] if len(case.outputs) == 1 else None
    if not (answers and answers.kind == QUANTITY and answers.output.size == case.held.size):
        return
    y = np.ravel(nest.leaves(case.known.y)[0])
    values, labels = np.unique(y, return_inverse=True)
    hits = np.mean(np.round(answers.raw) == answers.targets)
    if not (3 <= len(values) <= 100 and (y % 1 == 0).all() and hits < 0.6 and case.baseline):
        return
    tries = baseline.predictions(case.known.inputs, np.eye(len(values))[labels], case.held.size)
    as_classes = max(np.mean(each.argmax(axis=1) == labels[: case.held.size]) for each in tries)
    as_numbers = baseline.predictions(case.known.inputs, y[:, None], case.held.size)
    rounded = max(np.mean(np.round(each) == answers.targets) for each in as_numbers)
    if as_classes > max(hits, rounded) + max(0.2, case.noise):
        yield Finding(
            "Class labels are treated as quantities",
            f"The targets are {len(values)} whole numbers, and the loss is {answers.loss.name!r}. "
            f"Rounded, {hits:.0%} of the predictions are right. Taken as classes, a simple method "
            f"gets {as_classes:.0%} right.",
            "A regression takes 4 to lie between 3 and 5, but these numbers are only names. This "
            "is a classification: it needs a unit for each class, a softmax and a cross-entropy.",
            f'layers.Dense({int(values.max()) + 1}, activation="softmax")\n'
            'model.compile(..., loss="sparse_categorical_crossentropy")',
        )
