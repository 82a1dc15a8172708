"""The one way to run a model's step on a batch: compiled or not, in one process or in many."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from deepkit import ops
from deepkit.compiler import jit
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.phase import learning_phase
from deepkit.core.watched import Watched
from deepkit.core.world import Share, current_share
from deepkit.data.batches import Batch
from deepkit.training import memory, parallel
from deepkit.training.objectives import BATCH_LOSS, Logs, flat_logs
from deepkit.training.searching import is_searching
from deepkit.training.setup import SETUP, setup_of

if TYPE_CHECKING:
    from deepkit.models.model import Model

Mode = Literal["train", "test", "predict"]

# What each step leaves alone, so that it needn't be watched.
_FOR_LOSSES = (SETUP, "loss", "compute_loss", "compute_metrics", "metrics")
_IDLE = {
    "train": ("test_step", "predict_step"),
    "test": ("train_step", "predict_step", "optimizer"),
    "predict": ("train_step", "test_step", "optimizer", *_FOR_LOSSES),
}
_AS_IT_IS = contextlib.nullcontext()


class Step(Watched, unwatched="compiled has_agreed is_reviewed"):
    """Runs `train_step`, `test_step` or `predict_step`. All its assignments happen, or none."""

    def __init__(self, model: Model, mode: Mode) -> None:
        self.model, self.mode = model, mode
        self.has_agreed = False  # whether the processes have compared their models
        self.is_reviewed = mode == "predict"  # whether its first batch has been looked over
        # Whoever trains or validates comes back, with full batches and with a last, shorter one.
        head_start = 0 if mode == "predict" else 2
        self.compiled = jit.Compiled(self.on_tensors, f"{mode}_step", head_start, _IDLE[mode])

    def run(self, batch: Batch, share: Share | None = None, coming: int = 1) -> Nest:
        """Run on a batch of arrays, which is this process's `share`, and one of `coming` alike."""
        model, named = self.model, {} if share is None else {"share": share}
        eagerly = model.run_eagerly or not model.jit_compile
        try:
            if self.mode != "train":
                return jit.run(self.compiled, batch, named, coming, eagerly)
            with _thawed(model) if setup_of(model).is_frozen_for_parent else _AS_IT_IS:
                if not is_searching(model):
                    return jit.run(self.compiled, batch, named, coming, eagerly)
                # Such an optimizer decides in Python, and compiles the loss that it probes.
                tensors = nest.map_arrays(ops.convert_to_tensor, batch)
                return contextvars.copy_context().run(self.on_tensors, *tensors, **named)
        except MemoryError as error:
            raise memory.explained(error, model, batch) from None

    def on_tensors(self, *batch: Nest, share: Share | None = None) -> Nest:
        """This is what is traced."""
        # As in Keras, a step without targets gets its inputs bare.
        data = batch[0] if len(batch) == 1 and not isinstance(batch[0], (tuple, list)) else batch
        token = current_share.set(share)
        try:
            with learning_phase(False):  # a step says `training=True` where it means it
                if self.mode == "predict":
                    return self.model.predict_step(data)
                return parallel.over_all_shares(self.model, self._logs, data)
        finally:
            current_share.reset(token)

    def _logs(self, data: Nest) -> Logs:
        with setup_of(self.model).loss_tracker.listening() as batch_losses:
            logs = getattr(self.model, f"{self.mode}_step")(data)
        if not isinstance(logs, dict):
            raise TypeError(
                f"`{self.mode}_step` must return a dict of metrics, such as `{{'loss': loss}}`, "
                f"but returned {'None' if logs is None else type(logs).__name__}."
            )
        if self.mode == "train":
            setup_of(self.model).record.note_start(self.model)
        logs = flat_logs(logs)
        loss = batch_losses[-1] if batch_losses else logs.get("loss")
        return logs if self.mode == "test" or loss is None else {BATCH_LOSS: loss, **logs}


def step_of(model: Model, mode: Mode) -> Step:
    if mode != "predict" and not model.compiled:
        raise RuntimeError(
            f"The model must be compiled before `{'fit' if mode == 'train' else 'evaluate'}`, "
            "so that it knows its loss and optimizer. Call `model.compile(optimizer='adam', "
            "loss=...)` first. A `compile` of your own must call `super().compile()`."
        )
    steps = setup_of(model).steps
    return steps.get(mode) or steps.setdefault(mode, Step(model, mode))


@contextlib.contextmanager
def _thawed(model: Model) -> Iterator[None]:
    """Keras 2's GANs compile a discriminator, freeze it, and compile a model around it.

    Trained by itself, the discriminator is then still to learn.
    """
    if model.trainable:
        yield
        return
    try:
        for layer, was_trainable in setup_of(model).trainable_at_compile:
            if layer.trainable != was_trainable:
                layer.trainable = was_trainable
        yield
    finally:
        model.trainable = False
