"""The optimizer's steps: their size, their number, and what else pulls on the weights."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from deepkit.configs.configurable import is_built_in
from deepkit.core.variable import Variable
from deepkit.ops.conversion import as_tensor
from deepkit.teaching.diagnosis.case import AS_IT_IS, Case, Trial
from deepkit.teaching.diagnosis.report import Finding
from deepkit.teaching.diagnosis.scores import WORST
from deepkit.teaching.diagnosis.suspects import BY_FAR, CLEARLY, Suspect
from deepkit.teaching.diagnosis.trials import Change, unusual_options
from deepkit.teaching.diagnosis.weights import most_dead, names
from deepkit.teaching.pages import listed, number
from deepkit.teaching.watching import numbers, with_weights

_RATES = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)


def compile_line(case: Case, rate: float) -> str:
    return f"model.compile(optimizers.{type(case.optimizer).__name__}({number(rate)}), ...)"


def usual_rate(case: Case) -> float:
    """Return the learning rate; for a schedule, its mean over the steps so far."""
    assert case.optimizer is not None
    if case.first_rate is not None:
        return case.first_rate
    counter, rates = case.optimizer.variables[0], []
    for step in np.linspace(0, case.steps_taken or case.steps, 32):
        with with_weights({counter: as_tensor(int(step), counter.dtype)}):
            rates.append(float(case.optimizer.learning_rate))
    return float(np.median(rates))


def sweep(case: Case) -> dict[float, tuple[Change, Trial]]:
    """Train a copy at each power of ten."""
    if case.optimizer is None or not case.steps:
        return {}
    known = {change.rate: change for change in case.trials if change.rate is not None}
    changes = [known.get(rate) or Change(rate=rate) for rate in _RATES]
    return {c.rate: (c, trial) for c in changes if c.rate and (trial := case.trial(c))}


def learning_rate(case: Case) -> Iterator[Suspect]:
    if not (swept := sweep(case)):
        return
    least = min(trial.score.error for _, trial in swept.values())
    rate = usual_rate(case)
    nearly_best = [r for r, (_, trial) in swept.items() if trial.score.error <= least + 0.02]
    best = min(nearly_best, key=lambda r: abs(math.log(r / max(rate, 1e-30))))
    said = f"The learning rate is {number(rate)}"
    if case.first_rate is None:
        said = f"The schedule typically gives a learning rate of {number(rate)}"
    if rate >= 2 * best:
        dead, share = most_dead(case.now)
        effect = (
            f", and {share:.0%} of the ReLUs in {dead.layer.name!r} are dead"
            if dead and share > 0.5
            else ""
        )
        if case.score and case.score.error == WORST:
            effect = f", and the model has diverged: it has {case.score.words}"
        finding = Finding(
            "The learning rate is too high",
            f"{said}{effect}.",
            "Each step overshoots the minimum, so the loss jumps about or explodes, and units are "
            "knocked out for good. Make the model anew, and use a lower rate.",
            compile_line(case, best),
        )
        yield Suspect(finding, swept[best][0])
    elif rate <= best / 2 or case.first_rate is None:
        kernels = [
            v.kernel for v in case.now.weighted if v.kernel is not None and v.kernel.trainable
        ]
        moved = float(np.median([*map(case.movement, kernels)])) if kernels and case.start else None
        effect = (
            "" if moved is None else f", and the weights have moved by {moved:.2%} of their size"
        )
        finding = Finding(
            "The learning rate is too low"
            if case.first_rate is not None
            else "The learning rate's schedule is too low",
            f"{said}{effect}.",
            "The steps are so small that the model has hardly begun to learn. Raise the rate."
            + " A schedule counts batches, not epochs, so it may decay far too soon."
            * (case.first_rate is None),
            compile_line(case, best),
        )
        yield Suspect(finding, swept[best][0], CLEARLY if rate < best / 300 else BY_FAR)


def penalties(case: Case) -> Iterator[Suspect]:
    weights, visits = case.model.trainable_weights, case.at_start.weighted
    own = {w for w in weights if w.regularizer}
    penalized = [
        v for v in case.at_start.visits if v.layer.activity_regularizer or own & {*v.layer.weights}
    ]
    bound = [v for v in visits if any(w.constraint for w in v.layer.trainable_weights)]
    if not is_built_in(type(case.model).compute_loss):
        return
    if penalized:
        probe = case.at_start
        rest = probe.loss - probe.penalty
        finding = Finding(
            "The regularization is too strong",
            f"Before training, the penalty on {names(penalized)} is {number(probe.penalty)}, and "
            f"the loss on the data {number(rest)}.",
            "The penalty outweighs the data, so the best that the model can do is to pull its "
            "weights to 0. Use a much smaller factor.",
            "regularizers.L2(1e-4)",
        )
        if probe.penalty > rest / 4:
            yield Suspect(
                finding, Change(has_penalties=False), 1.5 * CLEARLY, probe.penalty > 10 * rest
            )
    elif bound:
        finding = Finding(
            "A constraint is too tight",
            f"The weights of {names(bound)} are constrained after each step.",
            "The constraint undoes what the steps learn. Loosen it, or remove it.",
            "layers.Dense(..., kernel_constraint=None)",
        )
        yield Suspect(finding, Change(has_penalties=False), BY_FAR)


def options(case: Case) -> Iterator[Suspect]:
    """Settings of the optimizer that aren't its defaults, such as clipping or weight decay."""
    optimizer = case.optimizer
    for name, default in unusual_options(optimizer).items() if optimizer else ():
        value = getattr(optimizer, name)
        if not isinstance(value, float | int) or isinstance(value, bool):
            continue
        if "clip" in name:
            how, cause = "too small", "The gradients are clipped so hard that the steps are tiny."
        elif name == "weight_decay":
            how = "too strong"
            cause = "This regularization pulls the weights to 0 faster than they learn."
        else:
            how = "too high" if value > (default or 0) else "too low"
            cause = "With it, the optimizer's steps are far from the size that they need."
        finding = Finding(
            f"The optimizer's `{name}` is {how}",
            f"It is {number(value, 5)}, and {default} by default.",
            f"{cause} Go back to the default.",
            f"optimizers.{type(optimizer).__name__}({number(usual_rate(case))})  # without "
            f"`{name}`",
        )
        yield Suspect(finding, Change(options={name: default}), 1.5 * CLEARLY)


def class_weights(case: Case) -> Iterator[Finding]:
    """Weights so uneven that some classes don't count."""
    if case.record.class_weight is None or len(case.outputs) != 1 or not case.steps_taken:
        return
    answers = case.outputs[0]
    if (labels := answers.labels) is None or len(labels) != case.held.size:
        return
    guesses, counts = answers.classes(answers.predictions)[:, 0], np.bincount(labels)
    shares = np.bincount(labels, answers.weights) / answers.weights.sum()
    lost = [
        c
        for c, n in enumerate(counts)
        if n >= 8 and shares[c] < 0.1 / len(counts) and np.mean(guesses[labels == c] == c) < 0.3
    ]
    if lost:
        weights = {c: float(f"{counts.max() / n:.2g}") for c, n in enumerate(counts) if n}
        yield Finding(
            "`class_weight` leaves classes out",
            f"With its weights, class {listed(lost)} makes up {shares[lost].sum():.1%} of the "
            "loss, and the model hardly ever names it.",
            "The weights are the wrong way round, or too extreme. A rare class needs the larger "
            "weight, so that all classes count about equally.",
            f"model.fit(x, y, class_weight={weights})",
        )


def own_step(case: Case) -> Iterator[Finding]:
    """A `train_step` of the user's that leaves the weights alone."""
    weights = case.model.trainable_weights
    if is_built_in(type(case.model).train_step) or not (weights and case.start):
        return
    still = [
        w
        for w in weights
        if w in case.start and np.array_equal(numbers(case.start[w]), numbers(w.value))
    ]
    if len(still) == len(weights) and (case.first_rate is None or case.first_rate > 0):
        yield Finding(
            "`train_step` never updates the weights",
            f"All {sum(w.size for w in weights):,} trainable weights are exactly as they were "
            "before `fit`.",
            "Taking the gradients changes nothing by itself. The optimizer has to apply them.",
            "self.optimizer.apply_gradients(zip(gradients, self.trainable_weights))",
        )


def training_run(case: Case) -> Iterator[Finding]:
    """The model is far behind a copy that was trained briefly with the same settings."""
    if not (case.steps_taken and case.score and case.score.error > BY_FAR):
        return
    control = case.trial(AS_IT_IS)
    if not control or control.score.error > min(case.score.error, 1) - max(BY_FAR, case.noise):
        return
    evidence = (
        f"After {case.steps_taken:,} steps, the model has {case.score.words}. With the same loss "
        f"and optimizer, a copy had {control.score.words} after {case.steps}."
    )
    rate = case.optimizer and case.optimizer.learning_rate
    history, first = case.model.history, case.first_rate
    if not is_built_in(type(case.model).train_step):
        title, fix = (
            "`train_step` doesn't train as the usual one does",
            "self.optimizer.apply_gradients(zip(gradients, weights))",
        )
        cause = (
            "Check that it takes the loss inside the tape, keeps the gradient's sign, and "
            "updates all weights."
        )
    elif isinstance(rate, Variable) and first and not first / 30 < float(rate) < 30 * first:
        title = f"A callback made the learning rate too {'low' if float(rate) < first else 'high'}"
        evidence += f" The rate went from {number(first)} to {number(float(rate))}."
        cause, fix = (
            "The schedule changes the rate much too fast.",
            "callbacks.LearningRateScheduler(lambda epoch, rate: 0.95 * rate)",
        )
    elif (
        case.steps_taken < case.steps and history and len(history.epoch) < history.params["epochs"]
    ):
        title, fix = (
            "Training was stopped too early",
            'callbacks.EarlyStopping("val_loss", patience=5)',
        )
        evidence += (
            f" `fit` ended after {len(history.epoch)} of its {history.params['epochs']} epochs."
        )
        cause = (
            "Give EarlyStopping more patience, and check its `mode`: a loss should fall, and an "
            "accuracy rise."
        )
    elif case.steps_taken < case.steps:
        title, fix = "The model has had too few steps", "model.fit(x, y, batch_size=32, epochs=10)"
        size = case.record.batch_size
        evidence += f" The batch size was {size:,}." if size and size > 128 else ""
        cause = (
            "It learns with each batch, not with each sample, and is still underfitted. Train "
            "for more epochs, or use a smaller batch size."
        )
    else:
        title, fix = "The model wasn't trained on data like these", "model.fit(x, y, epochs=10)"
        cause = (
            "Either `fit` got other data, or prepared or ordered them differently, or a long run "
            "has diverged."
        )
    yield Finding(title, evidence, cause, fix)
