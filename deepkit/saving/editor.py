"""Changing saved weights without their model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from deepkit.core.errors import suggestion
from deepkit.files import FilePath, put_file
from deepkit.messages import say
from deepkit.saving import archive, hdf5, legacy, limits, weights
from deepkit.saving.files import reading, text_of
from deepkit.saving.info import printable

if TYPE_CHECKING:
    from deepkit.models.model import Model

_Object = dict[str, Any]  # its arrays, and the objects inside it, by name


class KerasFileEditor:
    """The weights in a ".keras" or ".weights.h5" file, to be fitted to a model that has changed.

    `weights_dict` holds them as dicts inside each other. An object, such as a layer, goes by its
    path, "layers/dense_1", or by the last step of that if no other has it. Its weights are called
    "0", "1" and so on. `config` and `metadata` are those of a ".keras" file.

    >>> import tempfile
    >>> model = deepkit.Sequential([deepkit.Input((3,)), layers.Dense(2)])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(f"{folder}/model.keras")
    ...     editor = deepkit.saving.KerasFileEditor(f"{folder}/model.keras")
    >>> editor.delete_weight("dense", "1")
    >>> editor.summary()
    layers/dense: 0 (3, 2) float32
    """

    def __init__(self, filepath: FilePath) -> None:
        self.filepath = filepath
        self.config: dict[str, Any] | None = None
        self.metadata: dict[str, Any] | None = None
        with reading(filepath) as content:
            if not content.startswith(hdf5.SIGNATURE):
                members = archive.unpacked(content, archive.CONFIG, archive.WEIGHTS)
                self.config = limits.parse(members[archive.CONFIG])
                self.metadata = limits.parse(members[archive.METADATA])
                content = members[archive.WEIGHTS]
            with hdf5.opened(content) as contents:
                saved = weights.Saved(contents)
                if legacy.holds_weights(contents) or not list(saved):
                    raise ValueError("Only '.keras' and '.weights.h5' files can be edited.")
                self.weights_dict = _nested({path: saved.store(path) for path in saved})

    def summary(self) -> None:
        """Print each object's path, and its weights' names, shapes and dtypes."""
        for path, found in _objects(self.weights_dict):
            if shown := [f"{name} {x.shape} {x.dtype}" for name, x in _arrays(found).items()]:
                say(printable(f"{path or '(the model)'}: {', '.join(shown)}"))

    def compare(self, reference_model: Model) -> dict[str, Any]:
        """Print what doesn't fit the model. Return "status", "error_count" and "match_count"."""
        stores: dict[str, _Object] = {}
        for key, array in weights.collect(reference_model)[0].items():
            path, _, name = f"/{key}".rpartition("/vars/")
            stores.setdefault(path[1:], {})[name] = array
        verdicts = list(_compared(self.weights_dict, _nested(stores), ""))
        faults = list(filter(None, verdicts))
        for line in faults or ["The weights fit the model."]:
            say(printable(line))
        counts = {"error_count": len(faults), "match_count": len(verdicts) - len(faults)}
        return {"status": "error" if faults else "success", **counts}

    def _find(self, name: str) -> tuple[_Object, str]:
        """Return the object that holds the named one, and its name there."""
        objects = dict(_objects(self.weights_dict))
        paths = [path for path in objects if path and name in (path, path.rpartition("/")[2])]
        if not paths:
            raise ValueError(
                f"There is no object {name!r}. {suggestion(name, filter(None, objects))}"
            )
        if len(paths) > 1 and name not in paths:
            raise ValueError(f"{name!r} may mean any of {paths}. Give the whole path.")
        parent, _, last = (name if name in paths else paths[0]).rpartition("/")
        return objects[parent], last

    def rename_object(self, object_name: str, new_name: str) -> None:
        """Change the last step of an object's path."""
        parent, name = self._find(object_name)
        _check_free(new_name, parent)
        parent[new_name] = parent.pop(name)

    def delete_object(self, object_name: str) -> None:
        """Remove an object, with all that is inside it."""
        parent, name = self._find(object_name)
        del parent[name]

    def add_object(self, object_path: str, weights: Mapping[str, Any]) -> None:
        """Add an object with these weights, such as `{"0": kernel, "1": bias}`."""
        path, _, name = object_path.rpartition("/")
        parent = self._object(path) if path else self.weights_dict
        _check_free(name, parent)
        parent[name] = _checked(weights)

    def delete_weight(self, object_name: str, weight_name: str) -> None:
        """Remove one weight of an object."""
        found = self._object(object_name)
        if weight_name not in (known := list(_arrays(found))):
            raise ValueError(f"{object_name!r} has no weight {weight_name!r}, only {known}.")
        del found[weight_name]

    def add_weights(self, object_name: str, weights: Mapping[str, Any]) -> None:
        """Give an object these weights, in place of any that have their names."""
        self._object(object_name).update(_checked(weights))

    def _object(self, name: str) -> _Object:
        parent, last = self._find(name)
        return parent[last]

    def save(self, filepath: FilePath) -> None:
        """Write the weights to a ".weights.h5" file, for `load_weights`."""
        if not (target := text_of(filepath)).endswith(".weights.h5"):
            raise ValueError(f"A weights file must end in '.weights.h5', but got {target!r}.")
        arrays = {
            f"{path}/vars/{name}".lstrip("/"): array
            for path, found in _objects(self.weights_dict)
            for name, array in _arrays(found).items()
        }
        put_file(target, hdf5.written(arrays, {"vars": {}}))

    resave_weights = save


def _nested(stores: Mapping[str, Mapping[str, Any]]) -> _Object:
    root: _Object = {}
    for path, store in stores.items():
        found = root
        for step in path.split("/") if path and store else ():
            found = found.setdefault(step, {})
        found.update({name: np.asarray(array) for name, array in store.items()})
    return root


def _objects(found: _Object, path: str = "") -> Iterator[tuple[str, _Object]]:
    yield path, found
    for name, inner in found.items():
        if isinstance(inner, dict):
            yield from _objects(inner, f"{path}/{name}".lstrip("/"))


def _arrays(found: _Object) -> dict[str, np.ndarray]:
    return {name: np.asarray(x) for name, x in found.items() if not isinstance(x, dict)}


def _compared(saved: _Object, wanted: _Object, path: str) -> Iterator[str | None]:
    """Yield None for each weight that fits, and a sentence for each thing that doesn't."""
    for name in {**wanted, **saved}:
        inner, have, want = f"{path}/{name}".lstrip("/"), saved.get(name), wanted.get(name)
        if isinstance(have, dict) and isinstance(want, dict):
            yield from _compared(have, want, inner)
        elif have is None or want is None:
            yield f"The {'file' if have is None else 'model'} lacks {inner}."
        elif np.shape(have) != np.shape(want):
            yield f"{inner} is {np.shape(have)} in the file, but {np.shape(want)} in the model."
        else:
            yield None


def _check_free(name: str, parent: _Object) -> None:
    if name in parent or name in ("", ".", "vars") or "/" in name:
        raise ValueError(f"{name!r} is taken, or is no single step of a path. Choose another name.")


def _checked(given: Any) -> _Object:
    if not isinstance(given, Mapping):
        raise ValueError("`weights` must be a dict, such as {'0': kernel, '1': bias}.")
    return {
        str(k): _checked(x) if isinstance(x, Mapping) else np.array(x) for k, x in given.items()
    }
