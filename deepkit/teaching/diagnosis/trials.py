"""Training a copy of a model for a few steps, with one thing changed.

The copy is the graph of a step, run on variables of its own. The model's are only read.
"""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from deepkit.autodiff.tape import GradientTape
from deepkit.compiler.backends import Program, choices_for, make_program
from deepkit.compiler.trace import Trace, trace_step
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.devices import device
from deepkit.core.errors import TracedValueError
from deepkit.core.tensor import Tensor
from deepkit.core.variable import Variable, commit, largest_of, stored
from deepkit.layers.layer import Layer
from deepkit.ops.conversion import as_tensor
from deepkit.optimizers.adam import Adam
from deepkit.optimizers.loss_scaling import LossScaleOptimizer
from deepkit.optimizers.optimizer import Optimizer
from deepkit.optimizers.searching import Searching
from deepkit.optimizers.several import MultiOptimizer
from deepkit.teaching.costs import multiply_adds
from deepkit.teaching.diagnosis.samples import Samples
from deepkit.teaching.watching import Visit, Weights, visiting, with_weights
from deepkit.training.setup import forward, total_loss

if TYPE_CHECKING:
    from deepkit.models.model import Model

_FOR_AN_ELEMENT = 4  # multiply-adds that take as long as any other op on one number
_IN_A_USERS_OP = 400  # the same for an op from `define_op`, which runs on NumPy


@dataclass(frozen=True, eq=False)
class Change:
    """How a trial differs from the user's training."""

    rate: float | None = None
    start: Weights = field(default_factory=dict)
    data: Callable[[Samples], Samples] = Samples._make
    # Those below need a step of their own.
    stand_ins: Mapping[Layer, Callable[[Visit], Nest]] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)  # of the optimizer
    thawed: Sequence[Variable] = ()
    has_penalties: bool = True  # and constraints
    batch_size: int | None = None


def plain_optimizer(model: Model) -> Optimizer | None:
    """Return the model's optimizer, if it is one that has a learning rate and can be made again."""
    optimizer = getattr(model.optimizer, "inner_optimizer", model.optimizer)
    if optimizer is None or isinstance(optimizer, (Searching, MultiOptimizer)):
        return None
    return optimizer


def unusual_options(optimizer: Optimizer) -> dict[str, Any]:
    """Return the defaults of those of an optimizer's options that have another value."""
    defaults = {
        name: parameter.default
        for cls in reversed(type(optimizer).__mro__[:-1])
        for name, parameter in inspect.signature(cls.__init__).parameters.items()  # type: ignore[misc]
        if parameter.default is not parameter.empty and name not in ("learning_rate", "name")
    } | {"decay": 0.0}
    return {name: x for name, x in defaults.items() if getattr(optimizer, name, x) != x}


def _new_optimizer(model: Model, change: Change) -> Optimizer:
    """Return one like the model's, without its state. Adam stands in for an unusual kind."""
    if (own := plain_optimizer(model)) is None:
        return Adam(name="trial")
    constant = copy.copy(own)  # a schedule of the user's needn't have a config
    schedule, vars(constant)["_schedule"] = vars(own)["_schedule"], None
    fresh = own.from_config({**constant.get_config(), **change.options})
    if schedule is not None and change.rate is None:
        fresh.learning_rate = schedule
    return fresh if own is model.optimizer else LossScaleOptimizer(fresh, name="trial")


class Copy:
    """A model's training step with a change, which can be run again and again from any weights."""

    def __init__(self, model: Model, change: Change, example: Samples) -> None:
        self.model, self.change, self.optimizer = model, change, _new_optimizer(model, change)
        self.trained = [*model.trainable_weights, *change.thawed]
        # The optimizer gets weights of its own, so that the change can reach their constraints.
        self._twins = [Variable(stored(w), name=w.name) for w in self.trained]
        for twin, weight in zip(self._twins, self.trained, strict=True):
            twin.constraint = weight.constraint if change.has_penalties else None
        self.optimizer.build(self._twins)
        self._program: Program | None = None
        try:
            self._trace: Trace | None = trace_step(self._step, tuple(example))[0]
        except TracedValueError:  # it reads its tensors' numbers, so it runs eagerly
            self._trace = None

    @property
    def cost(self) -> float | None:
        """About how many multiply-adds a step is worth, if it is compiled."""
        if self._trace is None:
            return None
        graph = self._trace.graph
        own = [x for n in graph.nodes if not (n.primitive.samples or n.params) for x in n.inputs]
        return multiply_adds(graph, _FOR_AN_ELEMENT) + _IN_A_USERS_OP * sum(x.size for x in own)

    def _step(self, *parts: Nest) -> None:
        model, samples = self.model, Samples(*parts)
        with GradientTape() as tape:
            tape.watch([*self.change.thawed])
            with visiting(self.change.stand_ins):
                loss, (_, y, y_pred, weights) = forward(model, samples.batch, training=True)
            if not self.change.has_penalties:
                loss = total_loss(model, y, y_pred, weights, [])
            loss = self.optimizer.scale_loss(loss)
        gradients = tape.gradient(loss, self.trained)
        for twin, weight in zip(self._twins, self.trained, strict=True):
            twin.assign(weight)
        self.optimizer.apply(gradients, self._twins)
        for twin, weight in zip(self._twins, self.trained, strict=True):
            weight.assign(twin)

    def train(
        self, start: Weights, rate: float | None, rounds: Sequence[Sequence[Samples]]
    ) -> Iterator[Weights]:
        """Yield the weights after each round of batches."""
        state = dict(start)
        if rate is not None and isinstance(own := self.optimizer.learning_rate, Variable):
            state[own] = as_tensor(rate, own.dtype)
        run = (
            functools.partial(self._run_compiled, self._trace) if self._trace else self._run_eagerly
        )
        for batches in rounds:
            state = state | run(state, batches)
            yield state

    def _run_eagerly(self, state: Weights, batches: Sequence[Samples]) -> dict[Variable, Tensor]:
        with with_weights(state) as written:
            for batch in batches:
                self._step(*batch.mapped(as_tensor))
        return written

    def _run_compiled(
        self, trace: Trace, state: Weights, batches: Sequence[Samples]
    ) -> dict[Variable, Tensor]:
        choices = choices_for([], largest_of(trace.reads))
        with device(choices.device):
            if self._program is None:
                self._copies = {v: Variable(stored(v)) for v in {*trace.reads, *trace.writes}}
                reads, writes = ([*map(self._copies.get, x)] for x in (trace.reads, trace.writes))
                self._program = make_program(trace.graph, reads, writes, choices)  # type: ignore[arg-type]
            commit({x: state[v] if v in state else stored(v) for v, x in self._copies.items()})
            for batch in batches:
                self._program.run([x for x in nest.leaves(tuple(batch)) if x is not None])
        return {variable: stored(own) for variable, own in self._copies.items()}


def in_rounds(samples: Samples, size: int, steps: int, rounds: int) -> list[Sequence[Samples]]:
    """Draw shuffled batches of one size, the same for every trial, and cut them into rounds."""
    rng, passes = np.random.default_rng(0), -(-size * steps // samples.size)
    order = np.concatenate([rng.permutation(samples.size) for _ in range(passes)])
    parts = np.array_split(order[: size * steps].reshape(steps, size), rounds)
    return [_Batches(samples, rows) for rows in parts]


class _Batches(Sequence[Samples]):
    """Each is gathered only when it is needed."""

    def __init__(self, samples: Samples, rows: np.ndarray) -> None:
        self.samples, self.rows = samples, rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, place: Any) -> Any:
        return self.samples.take(self.rows[place])
