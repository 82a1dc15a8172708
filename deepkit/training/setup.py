"""What `compile` has set up, and the loss of one batch."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from deepkit import ops
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.tensor import Tensor
from deepkit.core.watched import Watched
from deepkit.data.batches import unpack_x_y_sample_weight
from deepkit.layers.state import all_layers, is_model, network_of, state_of
from deepkit.metrics.metric import Metric
from deepkit.training import advice
from deepkit.training.objectives import CompiledLoss, CompiledMetrics, LossTracker
from deepkit.training.record import Record

if TYPE_CHECKING:
    from deepkit.layers.layer import Layer
    from deepkit.models.model import Model

SETUP = "__deepkit_setup__"  # the attribute that holds a model's
_BOOKS = "advised floats given is_measuring is_frozen_for_parent record steps trainable_at_compile"


class Setup(Watched, sealed=True, unwatched=_BOOKS):
    """A model's losses, metrics and steps."""

    def __init__(self) -> None:
        self.loss: CompiledLoss | None = None
        self.metrics: CompiledMetrics | None = None
        self.loss_tracker = LossTracker()
        self.given: dict[str, Any] = {}  # to `compile`, besides the optimizer and the loss
        self.steps: dict[str, Any] = {}
        self.floats: tuple[int, Any] = (-1, None)  # the dtypes for float data, as of so many edits
        self.trainable_at_compile: list[tuple[Layer, bool]] = []
        self.advised: set[str] = set()  # the topics on which enough has been said
        self.record = Record()
        self.is_measuring = self.is_frozen_for_parent = False

    def compile(self, model: Model, loss: Nest, weights: Nest, plain: Nest, weighted: Nest) -> None:
        made = None if loss is None else CompiledLoss(loss, weights)
        metrics = CompiledMetrics(plain, weighted, output_names_of(model))
        self.loss, self.metrics, self.steps = made, metrics if plain or weighted else None, {}
        self.given = {"loss_weights": weights, "metrics": plain, "weighted_metrics": weighted}
        self.record, self.advised = Record(), self.advised - {"chance"}
        self.trainable_at_compile = [(layer, layer.trainable) for layer in all_layers(model)]
        for each in filter(is_model, all_layers(model)):
            setup_of(each).is_frozen_for_parent = each is not model and not each.trainable

    def all_metrics(self, is_compiled: bool) -> list[Metric]:
        losses = [self.loss_tracker] * is_compiled + (self.loss.trackers if self.loss else [])
        return [*losses, *filter(None, [self.metrics])]


def setup_of(model: Model) -> Setup:
    try:
        return model.__dict__[SETUP]
    except KeyError:
        state_of(model)  # this explains a missing `super().__init__()`
        raise


def output_names_of(model: Model) -> list[str] | None:
    return model.output_names if network_of(model) else None


def loss_of(model: Model) -> CompiledLoss | None:
    """Return the losses that `model.loss` names now. A subclass may keep a result there instead."""
    setup, loss = setup_of(model), model.loss
    is_loss = [x is None or isinstance(x, str) or callable(x) for x in nest.leaves(loss)]
    is_current = setup.loss is not None and setup.loss.is_made_of(loss)
    if not is_current and is_loss and all(is_loss) and not isinstance(loss, Metric):
        setup.loss = None if loss is None else CompiledLoss(loss, setup.given.get("loss_weights"))
    return setup.loss


def forward(model: Model, data: Nest, training: bool) -> tuple[Tensor, tuple[Nest, ...]]:
    """Return a batch's loss, and the arguments for `compute_metrics`."""
    x, y, sample_weight = unpack_x_y_sample_weight(data)
    y_pred = model(x, training=training)
    takes_phase = "training" in inspect.signature(model.compute_loss).parameters
    phase = {"training": training} if takes_phase else {}
    loss = model.compute_loss(x, y, y_pred, sample_weight, **phase)
    if loss is None:
        raise TypeError("`compute_loss` returned None. Is a `return` missing?")
    setup_of(model).loss_tracker.update_state(loss, batch_size_of(x))
    return loss, (x, y, y_pred, sample_weight)


def total_loss(
    model: Model, y: Nest, y_pred: Nest, sample_weight: Nest, penalties: Sequence[Tensor]
) -> Tensor:
    terms = list(penalties)
    if (loss := loss_of(model)) is not None:
        advice.check_order(y_pred, loss=model.loss, **setup_of(model).given)
        terms += loss(y, y_pred, sample_weight, output_names_of(model))
    if not terms:
        raise ValueError("There is no loss. Name one: `model.compile(optimizer, loss='mse')`.")
    return functools.reduce(operator.add, map(ops.sum, terms))


def batch_size_of(arrays: Nest) -> int:
    first = next(array for array in nest.leaves(arrays) if array is not None)
    return len(first) if first.ndim else 1
