"""`tf.train.Checkpoint` and its manager, and `tf.saved_model`, in deepkit's own formats."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

import deepkit
from deepkit.compat import paths
from deepkit.compat.tf.classes import Module, parts_of
from deepkit.compat.tf.spelling import Names
from deepkit.configs.arguments import integer
from deepkit.core import nest
from deepkit.files import FilePath, put_file
from deepkit.layers.state import own_weights
from deepkit.optimizers import Optimizer

_PREFIX = "saved_"  # so that a user's name never meets one of `Layer`'s
_ORDER = "weights"  # the attribute that names all weights, since optimizers go by their places


def _held(thing: Any, title: str = "checkpoint") -> Any:
    """Return something that a weights file can hold, with the same state as `thing`."""
    if isinstance(thing, (deepkit.Layer, Optimizer)):
        return thing
    box = deepkit.Layer(name=title.replace("/", "_"))
    box.built = True
    if isinstance(thing, (list, tuple, dict, Checkpoint)):
        parts = vars(thing) if isinstance(thing, Checkpoint) else thing
        for name, part in parts.items() if isinstance(parts, dict) else enumerate(parts):
            setattr(box, f"{_PREFIX}{name}", _held(part, str(name)))
    elif isinstance(thing, Module):
        box.parts = [each for each in parts_of(thing) if not isinstance(each, Module)]
    elif isinstance(thing, (deepkit.Variable, deepkit.Metric)):
        box.parts = nest.leaves(getattr(thing, "variables", thing))
    else:
        raise TypeError(
            "A checkpoint holds models, layers, optimizers, metrics, modules and variables, but "
            f"got a {type(thing).__name__}. Leave it out."
        )
    return box


def _weight_names(whole: Any) -> dict[deepkit.Variable, str]:
    from deepkit.saving.structure import parts

    return {
        weight: f"{path}/{place}"
        for path, part in parts(whole)
        if isinstance(part, deepkit.Layer)
        for place, weight in enumerate(own_weights(part))
    }


class Checkpoint:
    """Saves the objects that it is given, by their names, in one file."""

    def __init__(self, root: Any = None, **kwargs: Any) -> None:
        self.save_counter = deepkit.Variable(0, dtype="int64", trainable=False, name="save_counter")
        vars(self).update(kwargs if root is None else {"root": root, **kwargs})
        _held(self)

    def write(self, file_prefix: FilePath) -> str:
        from deepkit.saving import hdf5, weights

        arrays, attributes = weights.collect(whole := _held(self))
        names = _weight_names(whole)
        attributes["vars"][_ORDER] = json.dumps([names.get(each) for each in whole.weights])
        paths.put_checkpoint(file_prefix, hdf5.written(arrays, attributes))
        return os.fspath(file_prefix)

    def save(self, file_prefix: FilePath) -> str:
        """Write to the prefix with the next number, and note that as its folder's latest."""
        prefix = self.write(f"{os.fspath(file_prefix)}-{int(self.save_counter.assign_add(1))}")
        paths.note_checkpoints(prefix)
        return prefix

    def restore(self, save_path: FilePath | None) -> paths.Status:
        """Load all of this checkpoint's objects, and build them if need be. There may be more."""
        from deepkit.saving import files, hdf5, structure, weights

        if save_path is None:
            return paths.Status(False)
        whole = _held(self)
        with (
            files.reading(paths.checkpoint_file(save_path)) as content,
            hdf5.opened(content) as file,
        ):
            if not file.has("vars", _ORDER):
                raise ValueError("`save_weights` wrote it, so read it with `load_weights`.")
            order, aliases = json.loads(file.text("vars", _ORDER)), dict[str, str]()
            found = dict(structure.parts(whole, aliases=aliases))
            names = {f"{_PREFIX}{name}" for name in vars(self)} - aliases.keys()
            groups = {x: group for x, group in file.groups.items() if x.partition("/")[0] in names}
            if lacking := names - {group.partition("/")[0] for group in groups}:
                missing = sorted(name.removeprefix(_PREFIX) for name in lacking)
                raise ValueError(
                    f"It holds nothing called {missing}. Use the names it was saved by."
                )
            file.groups = groups
            saved = weights.Saved(file)
            weights.build_parts(whole, saved.notes)
            optimizers = [part for part in found.values() if isinstance(part, Optimizer)]
            weights.load(whole, saved, whole=False, skipped=optimizers)
            ours = {name: weight for weight, name in _weight_names(whole).items()}
            paths.load_optimizers(whole, saved, [*map(ours.get, order)])
        return paths.Status(True)

    read = restore


class CheckpointManager:
    """Numbers a folder's checkpoints, and keeps the latest `max_to_keep`."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        directory: FilePath,
        max_to_keep: int | None,
        *,
        checkpoint_name: str = "ckpt",
    ) -> None:
        self.checkpoint, self.directory, self._name = checkpoint, directory, checkpoint_name
        self._most = None if max_to_keep is None else integer("max_to_keep", max_to_keep)

    @property
    def checkpoints(self) -> list[str]:
        return paths.checkpoints_in(self.directory)

    @property
    def latest_checkpoint(self) -> str | None:
        return paths.latest_checkpoint(self.directory)

    def save(self, checkpoint_number: Any = None) -> str:
        count = self.checkpoint.save_counter.assign_add(1)
        number = int(count if checkpoint_number is None else checkpoint_number)
        prefix = self.checkpoint.write(Path(self.directory, f"{self._name}-{number}"))
        known = [*(each for each in self.checkpoints if Path(each) != Path(prefix)), prefix]
        stale = known[: -self._most] if self._most else []
        paths.note_checkpoints(*known[len(stale) :])
        for each in stale:
            put_file(each + paths.ENDING, None)
        return prefix

    def restore_or_initialize(self) -> str | None:
        self.checkpoint.restore(latest := self.latest_checkpoint)
        return latest


def save(obj: Any, export_dir: FilePath) -> None:
    if not isinstance(obj, deepkit.Model):
        raise TypeError(
            f"deepkit saves whole models only, but got a {type(obj).__name__}. Make it a "
            "`keras.Model`, or keep its variables with `tf.train.Checkpoint`."
        )
    paths.save_folder(obj, export_dir)


NAMES: Names = {
    "tf.saved_model": {"load": lambda export_dir: paths.Served(export_dir), "save": save},
    "tf.train": {
        "Checkpoint": Checkpoint,
        "CheckpointManager": CheckpointManager,
        "latest_checkpoint": lambda checkpoint_dir: paths.latest_checkpoint(checkpoint_dir),
    },
}
