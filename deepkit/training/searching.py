"""A training step for optimizers such as L-BFGS, which probe the loss at points of their own."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from deepkit.core.aliases import Nest
from deepkit.core.errors import warn
from deepkit.core.tensor import Tensor
from deepkit.core.variable import Substitution
from deepkit.layers.state import is_all_built
from deepkit.optimize.objective import Objective
from deepkit.optimizers.line_search import NOT_FINITE, UNBOUNDED
from deepkit.optimizers.searching import Searching
from deepkit.training.objectives import BATCH_LOSS, Logs
from deepkit.training.setup import forward, setup_of

if TYPE_CHECKING:
    from deepkit.models.model import Model


def is_searching(model: Model) -> bool:
    return isinstance(getattr(model, "optimizer", None), Searching)


def train_step(model: Model, data: Nest) -> Logs | None:
    """Take one step, and return the logs; or None, if there is nothing to train."""
    if (objective := _objective(model, data)) is None:
        return None
    here = objective.at(objective.position())
    trouble = model.optimizer._step(objective, here).trouble
    if trouble in (UNBOUNDED, NOT_FINITE) and here.is_finite:
        name = type(model.optimizer).__name__
        warn(f"{name} can't finish its step: {trouble}. Check the loss and any rate.")
    return {**here.logs, BATCH_LOSS: here.loss}


def _objective(model: Model, data: Nest) -> Objective | None:
    """Return the batch's loss as a pure function of the weights."""
    setup = setup_of(model)

    def loss_and_report(data: Nest) -> tuple[Tensor, Callable[[], Logs]]:
        with setup.loss_tracker.listening():  # the history isn't to hear of trials
            loss, results = forward(model, data, training=True)
        return loss, lambda: model.compute_metrics(*results)

    made_for, objective = setup.steps.get("objective", (None, None))
    if objective is None and not is_all_built(model):
        with Substitution():  # this makes the weights
            loss_and_report(data)
    if not (weights := model.trainable_weights):
        return None
    jit_compile = bool(model.jit_compile and not model.run_eagerly)
    if made_for != (now := (jit_compile, *map(id, weights))):
        objective = Objective(loss_and_report, weights, jit_compile)
        setup.steps["objective"] = now, objective
    objective.arguments = (data,)
    return objective
