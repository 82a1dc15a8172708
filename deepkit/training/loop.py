"""The loops around a step: over the epochs, over the batches, and past the callbacks."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from deepkit import ops
from deepkit.callbacks.callback import Callbacks
from deepkit.callbacks.history import History
from deepkit.callbacks.run import Run
from deepkit.core.aliases import Nest
from deepkit.core.devices import CPU, stated_device
from deepkit.core.watched import edits
from deepkit.data.arrays import ArrayBatches
from deepkit.data.batches import Batch, Batches
from deepkit.training import advice, parallel
from deepkit.training.chance import check_against_chance
from deepkit.training.metrics import fresh_metrics, summed_up
from deepkit.training.objectives import BATCH_LOSS, Logs, as_numbers
from deepkit.training.review import review
from deepkit.training.schedule import Schedule
from deepkit.training.step import Step, step_of

_STOP_FLAGS = {"train": "stop_training", "test": "stop_evaluating", "predict": "stop_predicting"}


def fit(
    step: Step,
    training: Batches,
    validation: Batches | None,
    schedule: Schedule,
    callbacks: Callbacks,
    verbose: int | str,
) -> History:
    model, epochs, logs = step.model, math.ceil(schedule.end), Logs()
    model.stop_training = False
    with Run(model, callbacks, verbose, training, epochs, validation, step.run) as run:
        if validation is not None and schedule.validated != range(epochs + 1):
            run.params["validates"] = (
                True  # only in some epochs: callbacks then wait for "val_loss"
            )
        run.first_epoch = schedule.first
        run.tell("on_train_begin", {})
        for epoch in range(run.first_epoch, epochs):
            left = schedule.end - epoch
            run.begin_epoch(None if left >= 1 else max(round(left * (training.steps or 0)), 1))
            with fresh_metrics(model):
                run.tell("on_epoch_begin", epoch, {})
                _train(step, run, epoch)
                if run.logs is None:
                    break
                logs = summed_up(model, run.logs)
            run.has_validated = epoch + 1 in schedule.validated
            if validation is not None and run.has_validated:
                results = _test(step_of(model, "test"), validation, run)
                logs |= {f"val_{name}": x for name, x in results.items()}
            run.tell("on_epoch_end", epoch, logs)
            if parallel.anyone(model.stop_training) or training.is_spent:
                break
        if model.optimizer is not None and run.history.epoch:
            model.optimizer.finalize_variable_values(model.trainable_weights)
        run.tell("on_train_end", logs)
    check_against_chance(model, training, run.history)
    return run.history


def _train(step: Step, run: Run, epoch: int) -> None:
    all_losses, steps_before = run.history.batch_losses, len(run.history.batch_losses)
    try:
        collections.deque(run_epoch(step, run.batches, run, run.steps), maxlen=0)
    finally:  # reading the losses only now lets a device run ahead of Python
        all_losses += _as_floats([loss for loss in run.losses if loss is not None])
    if run.warns_of_nan:
        advice.check_losses(all_losses, steps_before, epoch)


def run_epoch(step: Step, batches: Batches, run: Run, limit: int | None = None) -> Iterator[Nest]:
    """Run the step on each batch of an epoch, or on the first `limit`, and yield its results."""
    model, mode = step.model, step.mode
    before, after, wants_numbers = run.batch_listeners(mode)
    last, group, coming = limit or batches.steps, model.steps_per_execution, 1
    is_agreed, batches.has_begun = batches.has_begun, True
    edits.count += 1  # an epoch can afford a look for changes that went straight to a `__dict__`
    if isinstance(batches, ArrayBatches):
        coming = (batches.steps or 1) * run.params["epochs"]
        if mode != "predict":
            batches.keep_on(stated_device.get() or model.device)
    for place, batch, share in parallel.shares(step, batches.numbered(limit), is_agreed):
        for listener in before if place % group == 0 else ():
            listener(place, {})
        result = step.run(batch, share, coming)
        if mode == "train":
            run.logs = result
            run.losses.append(result.get(BATCH_LOSS))
        if not step.is_reviewed:
            review(step, batch)
        if after and ((place + 1) % group == 0 or place + 1 == last):
            logs = {"outputs": result} if mode == "predict" else _logs(result, wants_numbers)
            for listener in after:
                listener(place, logs)
        yield None if mode == "predict" and share and not share.count else result
        if parallel.anyone(getattr(model, _STOP_FLAGS[mode])):
            setattr(model, _STOP_FLAGS[mode], True)
            return


def evaluate(step: Step, batches: Batches, callbacks: Callbacks, verbose: int | str) -> Logs:
    with Run(step.model, callbacks, verbose, batches) as run:
        return _test(step, batches, run)


def _test(step: Step, batches: Batches, run: Run) -> Logs:
    step.model.stop_evaluating = False
    batches.rewind()
    run.tell("on_test_begin", {})
    with fresh_metrics(step.model):
        latest = collections.deque(run_epoch(step, batches, run), maxlen=1)
        logs = summed_up(step.model, latest[0]) if latest else {}
    run.tell("on_test_end", logs)
    return logs


def on_batch(step: Step, batch: Batch) -> Logs:
    with fresh_metrics(step.model):
        return as_numbers(run_alone(step, batch))


def run_alone(step: Step, batch: Batch) -> Nest:
    """Run on one batch. Processes compare their models only the first time."""
    ((_, batch, share),) = parallel.shares(step, [(0, batch)], step.has_agreed)
    step.has_agreed |= share is not None
    result = step.run(batch, share)
    if not step.is_reviewed:
        review(step, batch)
    return None if step.mode == "predict" and share and not share.count else result


def _logs(result: Logs, wants_numbers: bool) -> Logs:
    return (
        as_numbers(result)
        if wants_numbers
        else {k: x for k, x in result.items() if k != BATCH_LOSS}
    )


def _as_floats(losses: list[Any]) -> list[float]:
    if losses and all(getattr(x, "device", CPU) != CPU and not x.shape for x in losses):
        return ops.stack(losses).tolist()  # one wait for the GPU, not one for each
    return [float(np.mean(np.asarray(x)) if getattr(x, "shape", ()) else x) for x in losses]
