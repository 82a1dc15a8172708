"""Paths at which Keras 2 would have written a SavedModel or one of TensorFlow's checkpoints.

A model becomes a folder, as with `zipped=False`. A checkpoint becomes one file, whose name is the
path with ".weights.h5" after it. A list beside it says which checkpoint is a folder's latest.
"""

from __future__ import annotations

import functools
import json
import os
import types
from pathlib import Path
from typing import Any, Self

import deepkit
from deepkit.compat.patching import around
from deepkit.compiler.state.guard import reach
from deepkit.configs.configurable import is_built_in
from deepkit.core import nest
from deepkit.core.aliases import Function, Nest
from deepkit.core.errors import one_of
from deepkit.core.watched import Watched
from deepkit.files import FilePath, put_file
from deepkit.layers.state import network_of
from deepkit.messages import say
from deepkit.symbolic import name_of

ENDING, _LIST = ".weights.h5", "checkpoints.deepkit.json"
_HDF5 = (".h5", ".hdf5")
_OURS = (*_HDF5, ".keras", ".weights.json")

# A SavedModel holds the code of the user's classes, and deepkit's files hold none. So those that
# this process has saved are offered when it loads.
_saved_code: dict[str, Any] = {}


@functools.cache
def _say_once() -> None:
    say("deepkit saves to this path in its own format. It loads back here, but not in TensorFlow.")


class Status:
    """What TensorFlow returns from loading. Here all objects have been loaded, or it raised."""

    def __init__(self, is_loaded: bool) -> None:
        self._is_loaded = is_loaded

    def expect_partial(self) -> Self:
        return self

    def assert_existing_objects_matched(self) -> Self:
        if not self._is_loaded:
            raise AssertionError("There was no checkpoint to restore.")
        return self

    assert_consumed = assert_nontrivial_match = assert_existing_objects_matched


# Checkpoints


def put_checkpoint(prefix: FilePath, content: bytes) -> None:
    put_file(os.fspath(prefix) + ENDING, content)
    _say_once()


def checkpoint_file(prefix: FilePath) -> str:
    """Return the file that stands for a checkpoint's prefix, or else the path as it is."""
    path = os.path.expanduser(prefix)
    if os.path.isfile(path + ENDING):
        return path + ENDING
    if os.path.isfile(f"{path}.index"):
        raise ValueError(
            f"{path!r} is a checkpoint that TensorFlow wrote, which deepkit can't read. Load it "
            "there, and save the weights to a '.h5' file."
        )
    return path


def load_optimizers(model: Any, saved: Any, in_order: list[Any]) -> None:
    """As from TensorFlow's checkpoints, also one that hasn't taken a step gets its state."""
    from deepkit.saving import structure, weights

    owner: Any = types.SimpleNamespace(weights=in_order, trainable_weights=model.trainable_weights)
    for path, part in [*structure.parts(model)]:
        if isinstance(part, deepkit.Optimizer) and (store := saved.store(path)):
            notes = saved.notes(path)
            if all(n is None or in_order[n] is not None for n in notes.get("weights", ())):
                weights.build_optimizer(part, owner, len(store), notes)
            weights.load_optimizer(part, owner, store, notes)


def note_checkpoints(*prefixes: str) -> None:
    """List a folder's checkpoints, the latest last."""
    names = [*map(os.path.basename, prefixes)]
    put_file(Path(os.path.dirname(prefixes[-1]), _LIST), json.dumps(names).encode())


def checkpoints_in(folder: FilePath) -> list[str]:
    try:
        names = [*map(os.path.basename, json.loads(Path(folder, _LIST).read_bytes()))]
    except FileNotFoundError:
        for theirs in Path(folder).glob("*.index"):
            checkpoint_file(theirs.with_suffix(""))  # or else the course would start afresh
        return []
    except (TypeError, ValueError):
        raise ValueError(
            f"{Path(folder, _LIST)} is damaged. Delete it, and load a checkpoint by its path."
        ) from None
    prefixes = (os.path.join(folder, name) for name in names)
    return [prefix for prefix in prefixes if os.path.isfile(prefix + ENDING)]


def latest_checkpoint(folder: FilePath) -> str | None:
    return next(reversed(checkpoints_in(folder)), None)


# Models


def save_folder(
    model: deepkit.Model, path: FilePath, overwrite: bool = True, **options: Any
) -> None:
    deepkit.saving.save_model(model, path, overwrite, zipped=False, **options)
    for thing in reach([model]):
        code: Any = type(thing) if isinstance(thing, Watched) else thing
        if isinstance(thing, (Watched, types.FunctionType)) and not is_built_in(code):
            _saved_code[code.__name__] = code
    _say_once()


class Served(deepkit.Layer):
    """A saved model as TensorFlow serves it: called directly, or by its `signatures`."""

    def __init__(self, filepath: FilePath, call_endpoint: str = "serve", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.filepath = os.fspath(filepath)
        self.call_endpoint = one_of("call_endpoint", call_endpoint, ("serve", "serving_default"))
        self.model = deepkit.saving.load_model(filepath, compile=False)

    def call(self, inputs: Nest, training: bool = False) -> Nest:
        outputs = self.model(inputs, training=training)
        return outputs if self.call_endpoint == "serve" else self._by_name(outputs)

    def serve(self, inputs: Nest) -> Nest:
        return self.model(inputs, training=False)

    @property
    def signatures(self) -> dict[str, Function]:
        def serving_default(*inputs: Nest, **named: Nest) -> dict[str, Any]:
            given = named or list(inputs)
            return self._by_name(self.serve(nest.leaves(given)[0] if len(given) == 1 else given))

        return {"serving_default": serving_default}

    def _by_name(self, outputs: Nest) -> dict[str, Any]:
        if isinstance(outputs, dict):
            return outputs
        leaves, network = nest.leaves(outputs), network_of(self.model)
        names = (
            map(name_of, network.outputs)
            if network
            else (f"output_{n + 1}" for n in range(len(leaves)))
        )
        return dict(zip(names, leaves, strict=True))


def install() -> None:
    """Let the functions that save and load take Keras 2's paths."""
    from deepkit.saving import files, hdf5, legacy, weights

    @around(files, "save_model")
    def save_model(
        save: Function, model: Any, filepath: FilePath, *args: Any, **options: Any
    ) -> None:
        is_ours = not isinstance(filepath, (str, os.PathLike)) or os.fspath(filepath).endswith(
            _OURS
        )
        zipped = args[1] if args[1:] else options.get("zipped")
        if is_ours or zipped is not None or options.get("save_format") not in (None, "tf", "h5"):
            return save(model, filepath, *args, **options)
        options.pop("zipped", None)
        if options.pop("save_format", None) == "h5":
            return put_file(filepath, legacy.written(model, options.get("include_optimizer", True)))
        return save_folder(model, filepath, *args[:1], **options)

    @around(files, "load_model")
    def load_model(
        load: Function, filepath: FilePath, custom_objects: Any = None, *args: Any, **options: Any
    ) -> Any:
        if isinstance(filepath, (str, os.PathLike)) and os.path.isdir(filepath):
            custom_objects = _saved_code | (custom_objects or {})
        return load(filepath, custom_objects, *args, **options)

    @around(deepkit.Model, "save_weights")
    def save_weights(
        save: Function,
        self: Any,
        filepath: FilePath,
        *args: Any,
        save_format: str | None = None,
        **options: Any,
    ) -> None:
        one_of("save_format", save_format, (None, "h5", "tf"))
        if (path := files.text_of(filepath)).endswith((*_HDF5, ".weights.json")):
            return save(self, path, *args, **options)
        save(self, path + ENDING, *args, **options)
        note_checkpoints(path)
        return _say_once()

    @around(deepkit.Model, "load_weights")
    def load_weights(
        load: Function, self: Any, filepath: FilePath, *args: Any, **options: Any
    ) -> Status | None:
        path = checkpoint_file(given := files.text_of(filepath))
        if path == given or args or options:
            load(self, path, *args, **options)
        else:
            load(self, path, objects_to_skip=[x for x in [getattr(self, "optimizer", None)] if x])
            with files.reading(path) as content, hdf5.opened(content) as file:
                load_optimizers(self, weights.Saved(file), self.weights)
        return None if path == given else Status(True)

    @around(deepkit.Model, "export")
    def export(write: Function, self: Any, filepath: FilePath, *args: Any, **options: Any) -> None:
        kind = args[0] if args else options.get("format")
        if kind not in (None, "tf_saved_model") or os.fspath(filepath).endswith(".onnx"):
            return write(self, filepath, *args, **options)
        return save_folder(self, filepath, include_optimizer=False)

    @around(deepkit.callbacks.ModelCheckpoint, "__init__")
    def checkpointing(
        start: Function, self: Any, filepath: FilePath, *args: Any, **options: Any
    ) -> None:
        path = os.fspath(filepath)
        start(self, path if path.endswith(_OURS) else f"{path}.h5", *args, **options)
        self.filepath = path
