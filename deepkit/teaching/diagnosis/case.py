"""A model and its data, with the measurements that the checks share. Each is made on first use."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from deepkit.autodiff.tape import GradientTape
from deepkit.compiler.backends import llvm_works
from deepkit.configs.configurable import is_built_in
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.dtypes import is_float
from deepkit.core.tensor import Tensor, mask_of
from deepkit.core.variable import Variable
from deepkit.layers.layer import Layer
from deepkit.layers.state import network_of, takes_ids
from deepkit.ops.conversion import as_tensor
from deepkit.teaching.diagnosis import baseline
from deepkit.teaching.diagnosis.samples import Samples, row_keys
from deepkit.teaching.diagnosis.scores import UNKNOWN, Answers, Score, combined
from deepkit.teaching.diagnosis.trials import Change, Copy, in_rounds, plain_optimizer
from deepkit.teaching.watching import Visit, Weights, numbers, rms, visiting, with_weights
from deepkit.training.setup import forward, loss_of, output_names_of, setup_of

if TYPE_CHECKING:
    from deepkit.models.model import Model

# Counts decide how much is tried, and never a clock, so that a report can be repeated.
_WORK, _MOST_WORK = 4e10, 5e11  # multiply-adds in a trial: as a rule, and for the fewest steps
_FEWEST_STEPS, _MOST_STEPS, _ROUNDS = 60, 600, 3
_NUMBERS_AT_ONCE, _MOST_JUDGED, _FEWEST_TO_SPLIT = 2**23, 512, 40
AS_IT_IS = Change()


class Probe(NamedTuple):
    """One batch's way through the layers, and its gradients' way back."""

    visits: list[Visit]
    outputs: Nest
    loss: float
    penalty: float  # the regularizers' part of the loss
    gradients: dict[Variable, np.ndarray | None]
    from_weights: set[Layer]  # the layers whose inputs depend on trained weights

    @property
    def weighted(self) -> list[Visit]:
        return [visit for visit in self.visits if visit.kernel is not None]


class Trial(NamedTuple):
    score: Score  # the best that it reached, on samples that it didn't train on
    weights: Weights


class Case:
    """`whole` is all the training data, and `samples` a random part of it."""

    def __init__(self, model: Model, whole: Samples, validation: Samples | None) -> None:
        self.model, self.record, self.whole = model, setup_of(model).record, whole
        self.samples, self.validation = whole.drawn(model), validation and validation.drawn(model)
        self.optimizer = plain_optimizer(model)
        self.steps_taken = int(model.optimizer.iterations) if model.optimizer else 0
        self.start: Weights = self.record.start or {}  # what it lacks is as it is now
        self.knows_start = bool(self.start) or not self.steps_taken
        self.trials: dict[Change, Trial] = {}
        network = network_of(model)
        self._fixed_size = network.inputs[0].shape[0] if network else None
        self._copies: dict[object, Copy] = {}

    @cached_property
    def keys(self) -> np.ndarray:
        return row_keys(self.whole)

    @property
    def metrics(self) -> list[Any]:
        given = setup_of(self.model).given
        return [*filter(None, nest.leaves([given.get("metrics"), given.get("weighted_metrics")]))]

    @cached_property
    def has_usual_loss(self) -> bool:
        """Whether the model's `call` and the loss of `compile` work on the batches as they are."""
        try:
            return bool(self.answers(self.first(2), {}))
        except (NotImplementedError, TypeError, ValueError):
            if is_built_in(type(self.model).train_step):  # or else that does something else
                raise
            return False

    @property
    def skips_gaps(self) -> bool:
        """Whether the loss is the user's own, which may know what to do with missing targets."""
        return all(each.kind == UNKNOWN for each in self.answers(self.first(2), self.start))

    # Running the model

    def first(self, count: int, samples: Samples | None = None) -> Samples:
        """Return a batch that the model accepts, of about this size."""
        samples = samples or self.samples
        return samples.take(np.arange(self._fixed_size or min(count, samples.size)) % samples.size)

    @cached_property
    def at_once(self) -> int:
        """How many samples' activations fit into a modest amount of memory."""
        with with_weights(), visiting() as visits:
            self.model(self.first(2).mapped(as_tensor).x)
        size = sum(visit.y.size for visit in visits) / self.first(2).size
        return self._fixed_size or 2 ** int(
            np.clip(math.log2(_NUMBERS_AT_ONCE / max(size, 1)), 2, 8)
        )

    def probe(self, weights: Weights, training: bool = True) -> Probe:
        model, batch = self.model, self.first(self.at_once).mapped(as_tensor)
        with with_weights(weights):
            with GradientTape() as tape, visiting() as visits:
                loss, (*_, outputs, _) = forward(model, batch.batch, training)
            trained = model.trainable_weights
            gradients = [g if g is None else numbers(g) for g in tape.gradient(loss, trained)]
            penalties = [w.regularizer(w.value) for w in trained if w.regularizer]
            rules = [(v.layer.activity_regularizer, v.y) for v in visits]
            penalties += [rule(y) / len(y) for rule, y in rules if rule and y.ndim]
        from_weights = {visit.layer for visit in visits if visit.x._level.is_derivative}
        penalty = sum(float(numbers(each).sum()) for each in penalties)
        by_weight = dict(zip(trained, gradients, strict=True))
        return Probe(visits, outputs, float(numbers(loss).sum()), penalty, by_weight, from_weights)

    def answers(
        self,
        samples: Samples,
        weights: Weights,
        stand_ins: Mapping[Layer, Callable[[Visit], Nest]] = {},
        training: bool = False,
    ) -> list[Answers]:
        """Return each output's predictions beside its targets."""
        if (loss := loss_of(self.model)) is None or samples.y is None:
            return []
        parts, size = [], self.at_once
        for start in range(0, samples.size, size):
            batch = self.first(size, samples.take(slice(start, start + size)))
            with with_weights(weights), visiting(stand_ins):
                outputs = self.model(batch.mapped(as_tensor).x, training=training)
            terms = loss.terms(batch.y, outputs, batch.weights, output_names_of(self.model))
            terms = [t for t in terms if isinstance(t[2].y_pred, Tensor) and t[2].y_pred.ndim]
            parts.append([(y, p, w, mask_of(p)) for *_, (_, y, p, w) in terms])

        def joined(arrays: Sequence[Any]) -> Any:
            is_absent = arrays[0] is None
            return None if is_absent else np.concatenate([*map(numbers, arrays)])[: samples.size]

        columns = zip(*parts, strict=True)
        return [
            Answers(each, output.name, *map(joined, zip(*column, strict=True)))
            for (each, _, output), column in zip(terms, columns, strict=True)
        ]

    def judged(self, samples: Samples, weights: Weights, *options: Any) -> Score:
        return combined([each.score() for each in self.answers(samples, weights, *options)])

    # The samples that trials train on, and those that they are judged by

    @cached_property
    def _most_judged(self) -> int:
        return min(_MOST_JUDGED, 8 * self.at_once)

    @cached_property
    def held(self) -> Samples:
        size = self.samples.size
        return self.samples.take(
            slice(min(size // 3, self._most_judged) if self.is_split else size)
        )

    @property
    def is_split(self) -> bool:
        return self.samples.size >= _FEWEST_TO_SPLIT

    @cached_property
    def held_validation(self) -> Samples | None:
        return self.validation and self.validation.take(slice(self._most_judged))

    @property
    def noise(self) -> float:
        """How far two errors may differ by luck."""
        sizes = [self.held.size]
        for labels in (each.labels for each in self.outputs if each.labels is not None):
            sizes.append(4 * (len(labels) - np.bincount(labels).max()))  # rare classes decide
        return 1.5 / math.sqrt(max(min(sizes), 1))

    # The model as it is

    @cached_property
    def weights(self) -> Weights:
        """Those to examine: the model's own or, if it hasn't trained yet, those of a trial."""
        trial = None if self.steps_taken else self.trial(AS_IT_IS)
        return trial.weights if trial else {}

    @cached_property
    def at_start(self) -> Probe:
        return self.probe(self.start)

    @cached_property
    def now(self) -> Probe:
        return self.probe(self.weights)

    @cached_property
    def in_inference(self) -> Probe:
        return self.probe(self.weights, training=False)

    @cached_property
    def outputs(self) -> list[Answers]:
        return self.answers(self.held, self.weights) if self.has_usual_loss else []

    @cached_property
    def score(self) -> Score | None:
        """None, where the loss has no targets to compare with."""
        return combined([each.score() for each in self.outputs]) if self.outputs else None

    @cached_property
    def validation_score(self) -> Score | None:
        samples = self.held_validation if self.score else None
        return self.judged(samples, self.weights) if samples and samples.y is not None else None

    @cached_property
    def chance_loss(self) -> float:
        return sum(each.chance_loss() for each in self.outputs)

    @cached_property
    def has_trained(self) -> bool:
        return bool(self.steps_taken or self.weights)

    @cached_property
    def is_struggling(self) -> bool:
        """Whether the model is near chance, or far behind what its data allow."""
        if self.score is None or not self.has_trained or self.score.error < 0.3:
            return False
        best = self.baseline.error if self.baseline else 1
        if best < 0.9:
            return self.score.error > min(best + max(0.25, self.noise), max(best + 0.1, 0.97))
        return self.score.error > 0.97

    def value(self, variable: Variable, weights: Weights) -> np.ndarray:
        return numbers(weights.get(variable, variable))

    def movement(self, variable: Variable) -> float:
        """Return how far a weight has moved in training, as a share of its first size."""
        first = self.value(variable, self.start)
        return rms(self.value(variable, self.weights) - first) / max(rms(first), 1e-12)

    # What a simple method makes of the data

    @cached_property
    def known(self) -> Samples:
        """The samples that trials are judged by, and after them those that the baseline knows."""
        return self.samples.take(
            slice(self.held.size + min(baseline.MOST_KNOWN, 16 * self.at_once))
        )

    def learnable(self, inputs: Sequence[np.ndarray]) -> Score | None:
        """Return how well the targets of the held samples can be told from these arrays."""
        if not (inputs and self.is_split and self.outputs) or self._known_targets is None:
            return None
        scores = []
        for held, targets in zip(self.outputs, self._known_targets, strict=True):
            tries = baseline.predictions(inputs, targets, self.held.size)
            scores.append(min(held.score(each.reshape(held.targets.shape)) for each in tries))
        return combined(scores)

    @cached_property
    def _known_targets(self) -> list[np.ndarray] | None:
        if any(a.kind == UNKNOWN or a.raw.size > 4096 * self.held.size for a in self.outputs):
            return None
        answers = self.answers(self.known, self.weights)
        return [np.nan_to_num(each.targets).reshape(self.known.size, -1) for each in answers]

    @cached_property
    def baseline(self) -> Score | None:
        """None for ids, whose sizes mean nothing, and for targets that are the inputs again."""
        inputs, targets = self.known.inputs, nest.leaves(self.known.y)
        is_rebuilt = any(
            y is not None and y.size == x.size > 4 * len(x) for x in inputs for y in targets
        )
        has_ids = takes_ids(self.model) and not all(
            is_float(x.dtype) and (x % 1).any() for x in inputs
        )
        return None if is_rebuilt or has_ids else self.learnable(inputs)

    # Trials

    @cached_property
    def batch_size(self) -> int:
        return self._fixed_size or min(self.record.batch_size or 32, 32, self.samples.size)

    @cached_property
    def first_rate(self) -> float | None:
        """The learning rate that training began with, unless it follows a schedule."""
        rate = self.optimizer and self.optimizer.learning_rate
        return float(self.value(rate, self.start)) if isinstance(rate, Variable) else None

    def _copy_for(self, change: Change) -> Copy:
        is_plain = change.has_penalties and not (
            change.stand_ins or change.options or change.thawed
        )
        is_constant = change.rate is not None or self.first_rate is not None
        size = self._fixed_size or change.batch_size or self.batch_size
        example = change.data(self.samples.take(np.arange(size) % self.samples.size))
        kinds = tuple(x.dtype for x in nest.leaves(tuple(example)) if x is not None)
        key = (is_constant, size, kinds) if is_plain else change
        if key not in self._copies:
            self._copies[key] = Copy(self.model, change, example)
        return self._copies[key]

    @cached_property
    def steps(self) -> int:
        """How long a trial is. It is 0 if there can be none, or the model is too large for one."""
        if not any(each is not None for each in self.at_start.gradients.values()):
            return 0
        if not self.answers(self.first(2), self.start):
            return 0
        cost = self._copy_for(AS_IT_IS).cost
        if cost is None:
            return _FEWEST_STEPS
        cost *= 1 if llvm_works() else 5
        steps = int(np.clip(_WORK / cost, _FEWEST_STEPS, _MOST_STEPS))
        return steps if steps * cost <= _MOST_WORK else 0

    @property
    def are_trials_cheap(self) -> bool:
        return self.steps > _FEWEST_STEPS

    def trial(self, change: Change, only: Samples | None = None) -> Trial | None:
        """Train a copy from the first weights. With `only`, train on those and judge by them."""
        if self.steps and (only or change not in self.trials):
            rest = self.samples.take(slice(self.held.size * self.is_split, None))
            rest, held = change.data(only or rest), change.data(only or self.held)
            size = self._fixed_size or change.batch_size or self.batch_size
            rounds = in_rounds(rest, size, self.steps, _ROUNDS)
            rate = self.first_rate if change.rate is None else change.rate
            states = self._copy_for(change).train({**self.start, **change.start}, rate, rounds)
            tried = [Trial(self.judged(held, each, change.stand_ins), each) for each in states]
            best = min(reversed(tried), key=lambda trial: trial.score.error)
            return best if only else self.trials.setdefault(change, best)
        return self.trials.get(change)
