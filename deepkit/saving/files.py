"""From paths to formats and back: what users call."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deepkit.configs.arguments import number
from deepkit.configs.registry import CustomObjects, custom_object_scope
from deepkit.core.errors import one_of, short_traceback, warn
from deepkit.core.world import world
from deepkit.files import put_file
from deepkit.layers.state import is_model
from deepkit.saving import archive, folders, hdf5, legacy, limits, shards, weights
from deepkit.saving.old import arrays, descriptions, writers
from deepkit.saving.structure import is_savable

if TYPE_CHECKING:
    from deepkit.models.model import Model

FilePath = str | os.PathLike[str]

_FOREIGN = {
    b"version https://git-lfs": "a Git LFS pointer. Fetch the real file with `git lfs pull`",
    b"<": "a web page. Download the file itself, not the page that shows it",
    b"{": "JSON text. Use `model_from_json` for an architecture, or `load_weights` for shards",
    b"\x80": "a pickle, which can run any code. Save the model with `model.save`",
    b"\x1f\x8b": "compressed with gzip. Unpack it first",
}


class _MissingFileError(FileNotFoundError, ValueError):
    """Keras raises the one for weights and the other for models."""


def text_of(filepath: Any) -> str:
    if not isinstance(filepath, (str, os.PathLike)):
        raise TypeError(f"`filepath` must be a path, but got {filepath!r}.")
    path = os.path.expanduser(filepath)
    if "://" in path:
        raise ValueError(f"deepkit keeps models in local files only, so it can't use {path!r}.")
    return path


def _may_write(path: str, overwrite: bool) -> bool:
    if overwrite or not os.path.exists(path):
        return True
    try:
        return input(f"{path} exists. Overwrite it? [y/n] ").strip().lower() in ("y", "yes")
    except (EOFError, OSError):
        raise FileExistsError(f"{path!r} exists, and `overwrite` is False.") from None


@short_traceback
def save_model(
    model: Model,
    filepath: FilePath,
    overwrite: bool = True,
    zipped: bool | None = None,
    *,
    include_optimizer: bool = True,
    save_format: str | None = None,
) -> None:
    """Write a model's layers, weights, `compile` settings and optimizer, all at once or not at all.

    The path ends in ".keras", or in ".h5" for the format of older courses. With `zipped=False`, it
    is a folder for what a ".keras" file holds. With `overwrite=False`, an existing file is replaced
    only after a question.
    """
    path = text_of(filepath)
    is_legacy = path.endswith((".h5", ".hdf5"))
    if not is_model(model) and (is_legacy or not is_savable(model)):
        raise TypeError(f"`save_model` takes the model first and then the path, but got {model!r}.")
    is_folder = not one_of("zipped", zipped, (None, True, False)) and zipped is not None
    if is_folder and (is_legacy or path.endswith(".keras")):
        raise ValueError(f"`zipped=False` writes a folder, so drop the ending of {path!r}.")
    if not is_folder and not is_legacy and not path.endswith(".keras"):
        raise ValueError(
            f"A model's file must end in '.keras' or '.h5', but got {path!r}. For a folder, pass "
            "`zipped=False`. deepkit writes no SavedModel folders; for other programs, use "
            "`model.export('model.onnx')`."
        )
    one_of("save_format", save_format, (None, *(("h5",) if is_legacy else ("keras", "keras_v3"))))
    if not model.built and not model.weights:
        warn(f"{model.name!r} hasn't seen an input yet, so it is saved without weights.")
    if not _may_write(path, overwrite):
        return
    if is_folder:
        members = archive.members_of(model, include_optimizer)
        world().once(lambda: folders.write(Path(path), members))
    else:
        put_file(path, (legacy if is_legacy else archive).written(model, include_optimizer))


@short_traceback
def save_weights(
    model: Model,
    filepath: FilePath,
    overwrite: bool = True,
    max_shard_size: float | None = None,
    *,
    objects_to_skip: Iterable[Any] | None = None,
) -> None:
    """Write the weights and the optimizer's state to a ".weights.h5" file.

    With `max_shard_size`, they go into files of at most so many GiB, and the path is that of their
    index, a ".weights.json". `objects_to_skip` lists layers or an optimizer to leave out. A path
    that ends only in ".h5" gets Keras 2's format, as in older courses.
    """
    path, skipped = text_of(filepath), list(objects_to_skip or ())
    if max_shard_size is not None:
        path, max_shard_size = _index_path(path), number("max_shard_size", max_shard_size)
    elif not path.endswith(".weights.h5" if skipped else (".h5", ".hdf5")):
        hint = " An index of shards needs `max_shard_size`." if path.endswith(".json") else ""
        raise ValueError(f"A weights file must end in '.weights.h5', but got {path!r}.{hint}")
    _require_weights(model)
    if not _may_write(path, overwrite):
        return
    if max_shard_size is not None:
        values, attributes = weights.collect(model, skipped=skipped)
        dealt = shards.split(values, max_shard_size)
        world().once(lambda: shards.write(Path(path), dealt, attributes))
    elif path.endswith(".weights.h5"):
        put_file(path, hdf5.written(*weights.collect(model, skipped=skipped)))
    else:
        put_file(path, hdf5.written(*legacy.collect(model)))


def _index_path(path: str) -> str:
    if path.endswith(".weights.h5"):
        path = path.removesuffix(".weights.h5") + shards.INDEX
        warn(f"Sharded weights go by their index. Load them from {path!r}.")
    if not path.endswith(shards.INDEX):
        raise ValueError(f"With `max_shard_size`, end the path in '.weights.json', not {path!r}.")
    return path


def _require_weights(model: Model) -> None:
    if not model.built and not model.weights:
        raise ValueError(
            f"{model.name!r} has no weights yet, since it hasn't seen an input. Begin the model "
            "with `Input(shape)`, or call it on data first."
        )


@contextlib.contextmanager
def reading(filepath: FilePath) -> Iterator[bytes]:
    """Give a zip's or an HDF5 file's bytes. Whatever goes wrong with them becomes one error."""
    path = Path(text_of(filepath))
    if not path.exists():
        raise _MissingFileError(
            f"There is no file {str(path)!r}. (The current folder is {os.getcwd()}.)"
        )
    if (path / archive.WEIGHTS).is_file():
        with _explained(repr(str(path))):
            yield folders.zipped(path)
        return
    if not path.is_file():
        raise ValueError(
            f"Can't load {str(path)!r}: it is a folder, perhaps TensorFlow's SavedModel. Save that "
            "model as '.keras' or '.h5' where it was made."
        )
    with path.open("rb") as file:
        start = file.read(64)
        if not start.startswith((b"PK", hdf5.SIGNATURE)):
            kinds = (kind for sign, kind in _FOREIGN.items() if start.lstrip().startswith(sign))
            kind = next(kinds, "neither a '.keras' nor an '.h5' file" if start else "empty")
            raise ValueError(f"Can't load {str(path)!r}: it is {kind}.")
        file.seek(0)
        content = file.read()
    with _explained(repr(str(path))):
        yield content


@contextlib.contextmanager
def _explained(source: str) -> Iterator[None]:
    try:
        yield
    except Warning:
        raise
    except Exception as error:  # zipfile, zlib and h5py raise nearly every kind
        reason = str(error)
        if not (
            isinstance(error, (ValueError, TypeError, NotImplementedError)) and reason[-1:] in ".?"
        ):
            reason = (
                "It is damaged, cut short or not what its name says, or a class of your own failed "
                f"({type(error).__name__}: {error}). If you have another copy, try that."
            )
        raise ValueError(f"Can't load {source}. {reason}") from error


@short_traceback
def load_model(
    filepath: FilePath,
    custom_objects: CustomObjects = None,
    compile: bool = True,
    safe_mode: bool = True,
) -> Model:
    """Return the model in a ".keras" or ".h5" file, ready to go on training.

    `custom_objects` gives your own classes and functions by name. `compile=False` leaves out the
    loss, the metrics and the optimizer. No code from the file is run. `safe_mode=False` only lifts
    the limits on the memory and time that a small file may ask for.

    >>> import tempfile
    >>> model = deepkit.Sequential([deepkit.Input((3,)), layers.Dense(2)])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(f"{folder}/model.keras")
    ...     deepkit.models.load_model(f"{folder}/model.keras").count_params()
    8
    """
    with (
        custom_object_scope(custom_objects),
        limits.trusting(not safe_mode),
        reading(filepath) as content,
    ):
        return (legacy if content.startswith(hdf5.SIGNATURE) else archive).read(content, compile)


@short_traceback
def load_weights(
    model: Model,
    filepath: FilePath,
    skip_mismatch: bool = False,
    *,
    by_name: bool = False,
    objects_to_skip: Iterable[Any] | None = None,
) -> None:
    """Give a built model the weights in a ".weights.h5", ".weights.json", ".keras" or ".h5" file.

    All must fit exactly, or nothing changes. `skip_mismatch` loads the layers that do fit, with a
    warning. `by_name` pairs layers by their names, in the older ".h5" files. An optimizer that has
    taken a step gets its saved state too.
    """
    _require_weights(model)
    skipped = list(objects_to_skip or ())
    source = reading_shards(filepath) if is_index(filepath) else _weights_for(model, filepath)
    with source as contents:
        if legacy.holds_weights(contents):
            legacy.load(model, contents, skip_mismatch, by_name, skipped)
        elif by_name:
            raise ValueError("It doesn't go by names. For `by_name`, use `skip_mismatch=True`.")
        elif not list(saved := weights.Saved(contents)):
            raise ValueError("It is an HDF5 file, but holds no weights of a Keras model.")
        else:
            weights.load(model, saved, whole=False, skip_mismatch=skip_mismatch, skipped=skipped)


def is_index(filepath: FilePath) -> bool:
    return (path := text_of(filepath)).endswith(shards.INDEX) and os.path.isfile(path)


@contextlib.contextmanager
def reading_shards(filepath: FilePath) -> Iterator[hdf5.Contents]:
    """Like `reading`, for an index: give what its shards hold."""
    path = text_of(filepath)
    with _explained(repr(path)), shards.opened(Path(path)) as contents:
        yield contents


@contextlib.contextmanager
def _weights_for(model: Model, filepath: FilePath) -> Iterator[hdf5.Contents]:
    with reading(filepath) as content:
        if not content.startswith(hdf5.SIGNATURE):
            members = archive.unpacked(content, archive.WEIGHTS)
            content, about = members[archive.WEIGHTS], limits.parse(members[archive.METADATA])
            writer = writers.Writer(str(about.get("keras_version")))
            arrays.warn_of_other_meanings(model, writer, members.get(archive.CONFIG, b"").decode())
        with hdf5.opened(content) as contents:
            yield contents


@short_traceback
def model_from_json(json_string: str, custom_objects: CustomObjects = None) -> Model:
    """Return a model with new weights, given what its `to_json` returned."""
    with custom_object_scope(custom_objects), _explained("the model from this text"):
        description = limits.parse(json_string)
        writer = writers.Writer(writers.version_of(description), description.get("backend", ""))
        with limits.budget(math.inf, len(json_string)):  # it holds no weights to judge by
            return archive.revive_model(descriptions.upgraded(description, writer))
