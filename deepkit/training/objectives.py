"""The losses and metrics given to `compile`, matched to a model's outputs."""

from __future__ import annotations

import contextlib
import copy
import functools
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

from deepkit import losses, ops
from deepkit.configs.configurable import is_built_in
from deepkit.configs.registry import Identifier, snake_case
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.errors import say_where, suggestion, warn
from deepkit.core.levels import outside_levels
from deepkit.core.tensor import Readable, Tensor
from deepkit.core.variable import Variable
from deepkit.core.watched import Watched
from deepkit.losses.loss import Loss, as_loss
from deepkit.losses.targets import for_users_code
from deepkit.metrics import metric as metrics
from deepkit.metrics.accuracy import accuracy_for
from deepkit.metrics.metric import Mean, MeanMetricWrapper, Metric
from deepkit.training import advice
from deepkit.training.outputs import Output, Term, for_each_output, loss_terms, outputs_of

Logs = dict[str, Any]  # metrics by name: tensors from a step, and numbers for callbacks

# Beside the metrics, which are means so far, a training step reports its own batch's loss.
BATCH_LOSS = "_batch_loss"

_ACCURACY = ("accuracy", "acc")


class CompiledLoss(Watched):
    """The weighted sum of the outputs' losses. With several, each has a metric of its own."""

    def __init__(self, loss: Any, loss_weights: Nest) -> None:
        self.losses = nest.map_leaves(lambda each: None if each is None else _loss(each), loss)
        self.weights, self._made_of = loss_weights, tuple(nest.leaves(loss))
        self._trackers: dict[str, Mean] = {}
        self._warned_of: set[str] = set()

    @property
    def trackers(self) -> list[Mean]:
        return list(self._trackers.values())

    def is_made_of(self, loss: Nest) -> bool:
        leaves = nest.leaves(loss)
        return len(leaves) == len(self._made_of) and all(map(operator.is_, leaves, self._made_of))

    def terms(self, y: Nest, y_pred: Nest, sample_weight: Nest, names: Any) -> list[Term]:
        """Return each loss with its weight and its output. `names` are a functional model's."""
        return loss_terms(self.losses, self.weights, y, y_pred, sample_weight, names)

    def __call__(self, y: Nest, outputs: Nest, weights: Nest, names: Any) -> list[Tensor]:
        terms, by_name, counts, labels = [], dict[str, Any](), {}, {}
        for loss, weight, (name, y_true, y_pred, sample_weight) in self.terms(
            y, outputs, weights, names
        ):
            if y_true is None:
                raise ValueError(
                    f"The loss {loss.name!r} needs targets for the output {name!r}, but `y` has "
                    "none. Pass them after `x`, or have the data set yield `(x, y)`."
                )
            try:
                value = loss(y_true, y_pred, sample_weight)
            except (ValueError, TypeError) as error:
                say_where(error, f"In the loss {loss.name!r}, on the output {name!r}")
                raise
            if name not in self._warned_of and (doubt := advice.about_output(loss, name, y_pred)):
                self._warned_of.add(name)
                warn(doubt)
            by_name.setdefault(name, []).append(value)
            labels[name] = loss.name
            counts[name] = (*nest.leaves(y_pred)[0].shape, 1)[0]
            terms.append(value if weight is None else value * weight)
        # Outputs that have only numbers go by their losses' names, if those tell them apart.
        is_numbered = isinstance(outputs, (list, tuple)) and len(names or ()) != len(outputs)
        by_loss = is_numbered and len(set(labels.values())) == len(labels)
        for name, values in by_name.items() if len(by_name) > 1 else ():
            if name not in self._trackers:
                self._trackers[name] = Mean(f"{labels[name] if by_loss else name}_loss")
            total = functools.reduce(operator.add, map(ops.sum, values))
            self._trackers[name].update_state(total, counts[name])
        return terms


def _loss(identifier: Identifier) -> Loss:
    is_open = isinstance(identifier, str) and identifier.lower() in ("crossentropy", "ce")
    return as_loss(crossentropy if is_open else identifier)


def crossentropy(y_true: Tensor, y_pred: Tensor) -> Tensor:
    """The binary, sparse or categorical cross-entropy, whichever fits the shapes."""
    if y_pred.shape[-1] == 1 or y_pred.ndim == 1:
        return losses.binary_crossentropy(y_true, y_pred)
    if y_true.size == y_pred.size:
        return losses.categorical_crossentropy(y_true, y_pred)
    return losses.sparse_categorical_crossentropy(y_true, y_pred)


class LossTracker(Mean, unwatched="_heard", abstract=True):
    """The metric "loss". It also passes on each batch's own loss, for the history."""

    _heard: list[Tensor] | None = None

    def __init__(self) -> None:
        super().__init__("loss")

    @contextlib.contextmanager
    def listening(self) -> Iterator[list[Tensor]]:
        """Collect the losses that are counted in the block."""
        outer, self._heard = self._heard, []
        try:
            yield self._heard
        finally:
            self._heard = outer

    def update_state(self, values: Any, sample_weight: Nest = None) -> None:
        super().update_state(values, sample_weight)
        if self._heard is not None:
            self._heard.append(ops.mean(ops.stop_gradient(values)))


class Entry(NamedTuple):
    """One metric of `compile`."""

    name: str  # in the logs
    metric: Metric
    place: int  # of its output
    is_weighted: bool
    has_probabilities: bool  # whether that output comes from a sigmoid or a softmax


class CompiledMetrics(Metric, unwatched="_given", abstract=True):
    """All the metrics of `compile` as one. They are made on first use, when shapes are known."""

    def __init__(self, plain: Any, weighted: Any, output_names: list[str] | None) -> None:
        super().__init__(name="compile_metrics")
        for identifier in nest.leaves([plain, weighted]):
            if isinstance(identifier, str) and identifier.lower() not in _ACCURACY:
                _known(identifier)
        self._given, self._output_names = (plain, weighted), output_names
        self.entries: list[Entry] = []
        self.names_of_outputs: list[str] = []

    @property
    def metrics(self) -> list[Metric]:
        return [entry.metric for entry in self.entries]

    @property
    def variables(self) -> list[Variable]:
        return [variable for metric in self.metrics for variable in metric.variables]

    def __directions__(self) -> dict[str, str | None]:
        return {name: metric.__best_is__ for name, metric, *_ in self.entries}

    def _build(self, outputs: list[Output]) -> None:
        names, entries = [output.name for output in outputs], dict[str, Entry]()
        self.names_of_outputs = names
        for is_weighted, given in enumerate(self._given):
            if len(outputs) == 1 and not isinstance(given, dict):
                given = [given]
            elif _is_for_all(given, len(outputs)):  # a metric object counts for one output only
                with outside_levels():
                    given = [nest.map_leaves(_own_copy, given) for _ in outputs]
            for place, identifiers in enumerate(for_each_output(given, names, "metrics")):
                for identifier in filter(None, nest.leaves(identifiers)):
                    name, metric = _as_metric(identifier, outputs[place])
                    output = f"{names[place]}_" if len(outputs) > 1 else ""
                    is_twin = is_weighted and output + name in entries
                    stem = f"{output}weighted_{name}" if is_twin else output + name
                    options = (f"{stem}_{n}" if n else stem for n in range(len(entries) + 1))
                    name = next(option for option in options if option not in entries)
                    has_probabilities = hasattr(outputs[place].y_pred, "_logits")
                    entries[name] = Entry(name, metric, place, bool(is_weighted), has_probabilities)
        # With several outputs, Keras lists the metrics by name, and users unpack that list.
        self.entries = [entries[name] for name in (sorted(entries) if outputs[1:] else entries)]

    def update_state(self, y_true: Nest, y_pred: Nest, sample_weight: Nest = None) -> None:
        outputs = outputs_of(y_true, y_pred, sample_weight, self._output_names)
        if not self.entries:
            self._build(outputs)
        for name, metric, place, is_weighted, _ in self.entries:
            _, y_true, y_pred, weights = outputs[place]
            weights = weights if is_weighted else None
            try:
                if not is_built_in(type(metric).update_state):
                    y_true, y_pred, weights = for_users_code(
                        metric, metric.update_state, y_true, y_pred, weights
                    )
                metric.update_state(
                    y_true, y_pred, **({"sample_weight": weights} if is_weighted else {})
                )
            except (ValueError, TypeError) as error:
                say_where(error, f"In the metric {name!r}")
                raise

    def result(self) -> dict[str, Any]:
        return flat_logs({name: metric.result() for name, metric, *_ in self.entries})

    def reset_state(self) -> None:
        for metric in self.metrics:
            metric.reset_state()


def _is_for_all(metrics: Any, outputs: int) -> bool:
    """Say whether each output gets all these metrics, as in Keras 2, rather than one entry."""
    if not isinstance(metrics, (list, tuple)):
        return not isinstance(metrics, dict)
    is_flat = not any(each is None or isinstance(each, (list, tuple, dict)) for each in metrics)
    return is_flat and len(metrics) != outputs


def _own_copy(metric: Any) -> Any:
    return copy.deepcopy(metric) if isinstance(metric, Metric) else metric


def _known(name: str) -> Any:
    try:
        return metrics.get(name)
    except ValueError:
        hint = suggestion(name, [*_ACCURACY, *sorted(metrics.REGISTRY.entries, reverse=True)])
        raise ValueError(f"There is no metric called {name!r}. {hint}") from None


def _as_metric(identifier: Identifier, output: Output) -> tuple[str, Metric]:
    """Return a metric, and the name that it has in the logs."""
    if output.y_true is None:
        raise ValueError(
            f"The metric {identifier!r} needs targets, but `y` has none for {output.name!r}."
        )
    if isinstance(identifier, str) and identifier.lower() in _ACCURACY:
        y_true, y_pred = map(ops.convert_to_tensor, (output.y_true, output.y_pred))
        return identifier, accuracy_for(y_true, y_pred, identifier)
    found = metrics.get(identifier)
    name = identifier if isinstance(identifier, str) else getattr(found, "name", None)
    name = name or getattr(found, "__name__", snake_case(type(found).__name__))
    return name, found if isinstance(found, Metric) else MeanMetricWrapper(found, name)


def as_numbers(logs: Logs) -> Logs:
    """Return what a step returned with Python floats for scalars, and arrays for other tensors."""
    return {
        name: (x.numpy() if x.shape else float(x)) if isinstance(x, Readable) else x
        for name, x in flat_logs(logs).items()
        if name != BATCH_LOSS
    }


def flat_logs(logs: Logs) -> Logs:
    """Lift the entries of inner dicts, which metrics with several results give, to the top."""
    flat: dict[str, Any] = {}
    for name, value in logs.items():
        flat |= flat_logs(value) if isinstance(value, dict) else {name: value}
    return flat
