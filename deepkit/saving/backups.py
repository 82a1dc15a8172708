"""A run's whole state in one file: what `BackupAndRestore` saves, and how `fit` goes on from it."""

from __future__ import annotations

import collections
import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from deepkit.configs.registry import Config
from deepkit.core import nest
from deepkit.core.errors import warn
from deepkit.core.tensor import Readable
from deepkit.core.variable import Variable
from deepkit.data.arrays import ArrayBatches
from deepkit.data.streams import StreamBatches
from deepkit.files import FilePath, going_on_if_busy, is_busy, put_file, spare_name
from deepkit.messages import say
from deepkit.saving import archive, hdf5, limits, weights
from deepkit.saving.bookmarks import Bookmarks, draws, set_draws
from deepkit.saving.files import reading
from deepkit.saving.structure import parts

LATEST, EARLIER = "latest.backup", "earlier.backup"
_STATE, _ARRAYS = "run.json", "run.h5"
_HISTORY = ("history", "epoch", "_epochs_of")


class Backups:
    """Saves and restores one call of `fit`. `epoch` is the one under way, and `batch` its steps."""

    def __init__(self, options: Any, run: Any, callbacks: list[Any]) -> None:
        self.options, self.run, self.callbacks = options, run, callbacks
        self.model, self.history, self.training = options.model, run.history, run.batches
        self.path = options.backup_dir / LATEST
        self.epoch, self.batch, self.unsaved = run.first_epoch, 0, 0
        sources = run.batches, run.validation
        self.streams = [
            Bookmarks(x, x is run.validation) for x in sources if isinstance(x, StreamBatches)
        ]
        # Without a bookmark, a stream is read up to its place again, with the same random numbers.
        self.draws: list[Any] = []  # those at the start of each epoch
        self.validated: list[bool] = []
        self._position: Any = None  # in arrays, at the start of this epoch
        self._midway: tuple[bytes, dict[str, Any]] | None = None  # a backup from inside an epoch
        self._latest: tuple[bytes, dict[str, Any]] | None = None

    def begin(self) -> None:
        """Restore the backup, if there is one, and have the run go on from its epoch."""
        for leftover in self.path.parent.glob(".*.backup.*.tmp"):
            _remove(leftover)
        earlier = self.path.with_name(EARLIER)
        if not self.path.exists():
            return
        try:
            state = self._resume(self.path)
        except ValueError as error:
            if not earlier.exists():
                raise ValueError(f"{error} To start afresh, delete that file.") from None
            state = self._resume(earlier)
            warn(f"{error} The run goes on from the backup before it.")
        self._wind_on(state)
        set_draws(state["draws_now"])
        if self.run.params["verbose"]:
            within = f", after batch {state['batch']}" if state["batch"] else ""
            say(f"Resuming from {self.path} at epoch {self.epoch + 1}{within}")
        self.model.stop_training = state["has_stopped"]
        self.run.first_epoch = self.run.params["epochs"] if state["has_stopped"] else self.epoch

    def begin_epoch(self) -> None:
        """Skip the steps that are done already, and give the run their logs and losses."""
        if self._midway is None:
            self.batch = 0
            self._note_position()
            return
        (stored, state), self._midway = self._midway, None
        self.batch, self._position = state["batch"], state["position"]
        if self.streams:
            set_draws(self.draws[-1])
        batch = self.training.skip(self.batch, self.run.steps)
        self.run.train_step(tuple(batch))  # makes the metrics; its effects are undone next
        self._restore(stored, state)  # and so are those of hearing twice that the epoch begins
        set_draws(state["draws_now"])
        self.run.logs, self.run.losses = state["logs"], state["losses"].tolist()

    def end_step(self, batch: int, every: int | None) -> None:
        self.batch, self.unsaved = batch + 1, self.unsaved + batch + 1 - self.batch
        if every and self.unsaved >= every and not self.model.stop_training:
            self.unsaved = 0
            numbers = [np.mean(np.asarray(loss)) for loss in self.run.losses if loss is not None]
            self._save(self.run.logs, np.array(numbers, np.float64))

    def end_epoch(self) -> None:
        self.epoch, self.batch = self.epoch + 1, 0
        self.validated.append(self.run.has_validated)
        self._save(None, None)

    def end(self) -> None:
        if self.options.delete_checkpoint:
            for path in (self.path.with_name(EARLIER), self.path):
                _remove(spare_name(path))
                _remove(path)
            with contextlib.suppress(OSError):  # the user's other files stay
                self.path.parent.rmdir()
        elif self._latest and self._latest[1]["has_stopped"]:  # a later `fit` may go further
            _put(self.path, _packed(self._latest[0], self._latest[1] | {"has_stopped": False}))

    # The model and the callbacks

    def _other_variables(self) -> dict[str, list[Variable]]:
        """Return the state that a saved model lacks: metrics' totals, and recurrent states."""
        layers = [part for _, part in parts(self.model)]
        states = nest.leaves([x.states for x in layers if getattr(x, "stateful", False)])
        return {
            "states": [each for each in states if isinstance(each, Variable)],
            "metrics": [each for metric in self.model.metrics for each in metric.variables],
        }

    def _identity(self) -> Config:
        """Return what must be the same for a run to count as the same."""
        return {
            "optimizer": type(self.model.optimizer).__name__,
            "number of samples": getattr(self.training, "samples", None),
            "batch size": getattr(self.training, "batch_size", None),
            "steps per epoch": self.training.steps_asked,
        }

    def _named_callbacks(self) -> Iterator[tuple[str, Any]]:
        counts = collections.Counter[str]()
        for callback in self.callbacks:
            counts[name := type(callback).__name__] += 1
            yield f"{name} {counts[name]}", callback

    def _save(self, logs: Any, losses: Any) -> None:
        state = {
            "identity": self._identity(),
            "epoch": self.epoch,
            "batch": self.batch,
            "unsaved": self.unsaved,
            "has_stopped": bool(self.model.stop_training),
            "position": self._position if self.batch else self._position_now(),
            "draws": np.array(self.draws),
            "draws_now": draws(),
            "bookmarks": [each.marks for each in self.streams],
            "validated": self.validated,
            "logs": logs,
            "losses": losses,
            "history": {name: getattr(self.history, name) for name in _HISTORY},
            "batch_losses": np.array(self.history.batch_losses),
            "callbacks": {name: each._state() for name, each in self._named_callbacks()},
            **self._other_variables(),
        }
        stored = hdf5.written(*weights.collect(self.model))
        content = _packed(stored, state)
        if self.options.double_checkpoint and self.path.exists():
            _put(self.path.with_name(EARLIER), self.path.read_bytes())
        _put(self.path, content)
        self._latest = (stored, _unpacked(content)[1]) if state["has_stopped"] else None

    def _resume(self, path: FilePath) -> Config:
        with reading(path) as content:
            stored, state = _unpacked(content)
            for what, now in self._identity().items():
                if (then := state["identity"][what]) != now:
                    raise ValueError(f"It is of another run, whose {what} was {then}, not {now}.")
            self._restore(stored, state)
        self.epoch, self.unsaved = state["epoch"], state["unsaved"]
        self.draws, self.validated = list(state["draws"]), state["validated"]
        self._midway = (stored, state) if state["batch"] else None
        self._latest = (stored, state) if state["has_stopped"] else None
        return state

    def _restore(self, stored: bytes, state: Config) -> None:
        with hdf5.opened(stored) as contents:
            saved = weights.Saved(contents)
            weights.build_parts(self.model, saved.notes)
            weights.load(self.model, saved, whole=True)
        for kind, variables in self._other_variables().items():
            if len(variables) == len(state[kind]):  # metrics are made in the first step
                for variable, value in zip(variables, state[kind], strict=True):
                    variable.assign(value)
        for name, callback in self._named_callbacks():
            if name in state["callbacks"]:
                callback._restore(state["callbacks"][name])
        vars(self.history).update({name: state["history"][name] for name in _HISTORY})
        self.history.batch_losses = state["batch_losses"].tolist()

    # The data

    def _position_now(self) -> Any:
        return self.training.position() if isinstance(self.training, ArrayBatches) else None

    def _note_position(self) -> None:
        self._position = self._position_now()
        if self.streams:
            self.draws.append(draws())

    def _wind_on(self, state: Config) -> None:
        """Bring the data to the start of the epoch."""
        if isinstance(self.training, ArrayBatches):
            self.training.seek(*state["position"])
        marks = dict(zip(self.streams, map(iter, state.get("bookmarks", ())), strict=False))
        for at_start, has_validated in zip(self.draws, self.validated, strict=False):
            set_draws(at_start)
            for stream in self.streams:
                its_marks = marks.get(stream, iter(()))  # a backup from 0.1.0 has none
                if stream.batches is self.training:
                    stream.wind_on(next(its_marks, None))
                elif has_validated:
                    stream.batches.rewind()
                    stream.wind_on(next(its_marks, None))


def _put(path: Path, content: bytes) -> None:
    with going_on_if_busy():
        put_file(path, content)


def _remove(path: Path) -> None:
    """A file that stays open must not cost the user the run's result."""
    try:
        put_file(path, None)
    except OSError as error:
        if not is_busy(error):
            raise
        warn(f"Can't remove {path} ({error.strerror}). Delete it, or a later run may resume there.")


def _packed(stored: bytes, state: Config) -> bytes:
    arrays: dict[str, Any] = {}

    def set_aside(value: object) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, (np.ndarray, Readable)):
            return repr(value)  # a callback may put anything in the logs
        arrays[str(len(arrays))] = np.asarray(value)
        return {"__array__": str(len(arrays) - 1)}

    text = json.dumps(state, default=set_aside)
    return archive.packed(
        {archive.WEIGHTS: stored, _STATE: text, _ARRAYS: hdf5.written(arrays, {})}
    )


def _unpacked(content: bytes) -> tuple[bytes, Config]:
    members = archive.unpacked(content, archive.WEIGHTS, _STATE, _ARRAYS)
    with hdf5.opened(members[_ARRAYS]) as contents:

        def filled(value: object) -> Any:
            if isinstance(value, list):
                return [filled(each) for each in value]
            if isinstance(value, dict) and "__array__" in value:
                return np.asarray(contents.arrays[""][value["__array__"]])
            return {k: filled(x) for k, x in value.items()} if isinstance(value, dict) else value

        return members[archive.WEIGHTS], filled(limits.parse(members[_STATE]))
