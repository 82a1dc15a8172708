"""The ".keras" format: a zip of the model's description, its weights, and its layers' assets."""

from __future__ import annotations

import datetime
import io
import json
import re
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import deepkit
from deepkit.configs.configurable import Serializer, dicts_in, serialize, with_serializer
from deepkit.configs.registry import LAYERS, Config, custom_object_scope
from deepkit.core.errors import warn
from deepkit.saving import hdf5, limits, weights
from deepkit.saving.old.descriptions import upgraded
from deepkit.saving.old.writers import Writer
from deepkit.saving.structure import is_savable, parts

if TYPE_CHECKING:
    from deepkit.models.model import Model

KERAS_VERSION = "3.16.0"  # whose format is written
CONFIG, METADATA, WEIGHTS = "config.json", "metadata.json", "model.weights.h5"


def describe(model: Model, serializer: Serializer | None = None) -> Config:
    """Return a model's description, having made sure that it can be written and read back."""
    description = with_serializer(lambda serializer: serialize(model), serializer)
    limits.check_depth(description)
    anonymous = set()
    for each in dicts_in(description):
        if each.get("anonymous") and each.get("class_name") == "function":
            anonymous.add(each["config"])
        elif each.get("class_name") == "function" and each.get("config") == "<lambda>":
            anonymous.add("<lambda>")
    try:
        json.dumps(description)
    except TypeError as error:
        raise TypeError(
            f"{_culprit(description)} can't be saved: {error}. Give the class a `get_config` "
            "method that returns numbers, text, lists and dicts."
        ) from None
    if anonymous:
        wanted = ", ".join(f"{name!r}: ..." for name in sorted(anonymous))
        warn(
            "Files hold no code, so the model's anonymous functions aren't saved. To load it, "
            f"pass them as `custom_objects={{{wanted}}}`."
        )
    return description


def _culprit(description: Config) -> str:
    for each in reversed([each for each in dicts_in(description) if "class_name" in each]):
        try:
            json.dumps(each)
        except TypeError:
            return f"An argument of {each['class_name']}"
    return "The model"


def assets_of(model: Model) -> dict[str, bytes]:
    """Return the files that the layers' `save_assets` write, by their names in the archive."""
    found = {}
    for path, part in parts(model):
        if hasattr(part, "save_assets"):
            with tempfile.TemporaryDirectory() as folder:
                part.save_assets(folder)
                for file in filter(Path.is_file, sorted(Path(folder).rglob("*"))):
                    name = file.relative_to(folder).as_posix()
                    found[f"{_assets_folder(path)}{name}"] = file.read_bytes()
    return found


def _assets_folder(path: str) -> str:
    return f"assets/{path}/" if path else "assets/"


def _metadata() -> Config:
    return {
        "keras_version": KERAS_VERSION,
        "date_saved": datetime.datetime.now().strftime("%Y-%m-%d@%H:%M:%S"),
        "deepkit_version": deepkit.__version__,
        "deepkit_format": limits.FORMAT,
    }


def packed(members: Mapping[str, bytes | str]) -> bytes:
    """Return a zip of these files and of the metadata."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in {METADATA: json.dumps(_metadata()), **members}.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def members_of(
    model: Model, include_optimizer: bool = True, serializer: Serializer | None = None
) -> dict[str, bytes]:
    """Return the files that make up a saved model, by name."""
    description = describe(model, serializer)
    if not include_optimizer:
        forget_compiling(description)
    arrays = hdf5.written(*weights.collect(model, include_optimizer))
    assets = assets_of(model)
    about = _metadata() | ({"deepkit_assets": list(assets)} if assets else {})
    texts = {CONFIG: json.dumps(description), METADATA: json.dumps(about)}
    return {WEIGHTS: arrays, **assets, **{name: text.encode() for name, text in texts.items()}}


def written(
    model: Model, include_optimizer: bool = True, serializer: Serializer | None = None
) -> bytes:
    return packed(members_of(model, include_optimizer, serializer))


def forget_compiling(description: Config) -> None:
    for each in dicts_in(description):
        if "class_name" in each:
            each.pop("compile_config", None)


def unpacked(content: bytes, *needed: str) -> dict[str, bytes]:
    """Return the files in a zip, in memory. Reading each verifies its checksum."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        if sum(member.file_size for member in members) > limits.allowed_bytes(len(content)):
            raise ValueError("It would unpack to more than 100 times its size, which is refused.")
        for name in sorted({*needed, METADATA} - {member.filename for member in members}):
            raise ValueError(f"It is a zip file, but not one of a Keras model: it lacks {name}.")
        found = {}
        for member in members:
            name = member.filename.replace("\\", "/")
            if any(re.fullmatch(r"[. ]*|.*:.*", step) for step in name.split("/")):
                raise ValueError(f"It names the path {name!r}, outside itself, which is refused.")
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError(f"{name!r} is compressed by a method that Keras doesn't use.")
            with archive.open(member) as file:
                found[name] = file.read(member.file_size + 1)  # no more than it has declared
    limits.check_format(limits.parse(found[METADATA]).get("deepkit_format", 0))
    return found


def note_version(description: Config, keras_version: Any) -> None:
    """Mark the calls' arguments as the user's own, if this version of Keras notes no others."""
    if [int(number) for number in re.findall(r"\d+", str(keras_version))] >= [3, 16]:
        for each in dicts_in(description):
            if each.keys() == {"args", "kwargs"}:
                each["as_given"] = True


def revive_model(description: Config) -> Model:
    model = LAYERS.revive(description)
    if not is_savable(model):
        raise ValueError(f"It describes a {type(model).__name__}, which isn't a model.")
    return model


def read(content: bytes, compile: bool = True) -> Model:
    members = unpacked(content, CONFIG, WEIGHTS)
    description = limits.parse(members[CONFIG])
    version = str(limits.parse(members[METADATA]).get("keras_version"))
    note_version(description, version)
    if not compile:
        forget_compiling(description)
    description = upgraded(description, Writer(version))
    with hdf5.opened(members[WEIGHTS]) as contents:
        saved = weights.Saved(contents)
        with limits.budget(contents.size, len(members[CONFIG])):
            model = revive_model(description)
            weights.build_parts(model, saved.notes)
        weights.load(model, saved, whole=True)
    _load_assets(model, members)
    return model


def _load_assets(model: Model, members: Mapping[str, bytes]) -> None:
    """Show each layer that asks for it its own files, in a folder that is made for the purpose."""
    for path, part in parts(model):
        if not hasattr(part, "load_assets"):
            continue
        start = _assets_folder(path)
        files = {name[len(start) :]: x for name, x in members.items() if name.startswith(start)}
        with tempfile.TemporaryDirectory() as folder:
            for name, content in files.items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_bytes(content)
            part.load_assets(folder)


def pickled(model: Model) -> tuple[Any, ...]:
    """Return a model's `__reduce__`: its archive, and the user's classes and functions."""
    serializer = Serializer(keeps_objects=True)
    return unpickle, (written(model, serializer=serializer), serializer.objects)


def unpickle(content: bytes, objects: Config) -> Model:
    """Pickles refer to this function, so it keeps its name, its place and its arguments."""
    with custom_object_scope(objects), limits.trusting():  # a pickle can run anything anyway
        return read(content)
