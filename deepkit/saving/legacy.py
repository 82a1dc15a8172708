"""The ".h5" format of Keras 2: configs as attributes, and the weights layer by layer, by name."""

from __future__ import annotations

import itertools
import json
import posixpath
from typing import TYPE_CHECKING, Any

import numpy as np

from deepkit.configs.registry import Config
from deepkit.core.variable import Variable
from deepkit.layers.layer import Layer
from deepkit.layers.state import all_layers, network_of, own_weights
from deepkit.layers.storage import assign_stored
from deepkit.optimizers.optimizer import Optimizer
from deepkit.saving import archive, hdf5, limits, weights
from deepkit.saving.old import arrays as old_arrays
from deepkit.saving.old import descriptions, history, optimizer_state
from deepkit.saving.old.optimizer_state import Origin
from deepkit.saving.old.writers import Writer, unsupported, version_of
from deepkit.saving.structure import parts

if TYPE_CHECKING:
    from deepkit.models.model import Model

_WEIGHTS, _OPTIMIZER, _OWN = "model_weights", "optimizer_weights", "top_level_model_weights"


def _in_order(layer: Layer) -> list[Variable]:
    return layer.trainable_weights + layer.non_trainable_weights


def _join(*steps: str) -> str:
    return "/".join(filter(None, steps))


def _put(group: str, variables: list[Variable], arrays: Config) -> Config:
    """File variables under names that differ, and return the attribute that lists those."""
    names = []
    for place, variable in enumerate(variables):
        is_taken = _join(group, variable.path) in arrays
        names.append(f"{variable.path}_{place}" if is_taken else variable.path)
        arrays[_join(group, names[-1])] = np.asarray(variable)
    return {"weight_names": np.array(names, object)}


def collect(model: Model, root: str = "") -> tuple[Config, Config]:
    """Return a model's arrays and their groups' attributes, for `hdf5.written`."""
    arrays: dict[str, Any] = {}
    owners = {layer.name: _in_order(layer) for layer in model.layers}
    about = {"layer_names": np.array([*owners], object), "backend": "deepkit"}
    attributes = {root: about | {"keras_version": archive.KERAS_VERSION}}
    for name, variables in (owners | {_OWN: own_weights(model)}).items():
        attributes[_join(root, name)] = _put(_join(root, name), variables, arrays)
    for layer in model.layers:  # freezing changes this format's order, so note the lasting one
        places = {weight: place for place, weight in enumerate(owners[layer.name])}
        order = [places[weight] for weight in layer.weights]
        attributes[_join(root, layer.name)]["deepkit"] = json.dumps({"order": order})
    return arrays, attributes


def written(model: Model, include_optimizer: bool = True) -> bytes:
    if archive.assets_of(model):
        raise ValueError(
            "The model has a vocabulary or other assets, which an '.h5' file has no place for. "
            "Save it as '.keras'."
        )
    description = archive.describe(model)
    training = description.get("compile_config", {})
    archive.forget_compiling(description)
    description["class_name"] = description["registered_name"] or description["class_name"]
    if description["class_name"] == "Sequential" and network_of(model):
        # Keras builds the model from such a file only if it is spelled the old way.
        description["config"]["build_input_shape"] = model.input.shape
        del description["config"]["layers"][0]["module"]
    arrays, attributes = collect(model, _WEIGHTS)
    notes = {path: weights.layer_notes(x) for path, x in parts(model) if isinstance(x, Layer)}
    about = attributes[""] = {
        "keras_version": archive.KERAS_VERSION,
        "backend": "deepkit",
        "model_config": json.dumps(description),
    }
    if include_optimizer and training.get("optimizer"):
        training["optimizer_config"] = training.pop("optimizer")
        about["training_config"] = json.dumps(training)
        attributes[_OPTIMIZER] = _put(_OPTIMIZER, model.optimizer.variables, arrays)
        places = {weight: place for place, weight in enumerate(model.weights)}
        notes["optimizer"] = weights.optimizer_notes(model.optimizer, places)
    about["deepkit"] = json.dumps(notes)
    return hdf5.written(arrays, attributes)


def _names(contents: hdf5.Contents, group: str, attribute: str) -> list[str]:
    """Return a list of names. Keras splits a long one into numbered attributes."""
    if contents.has(group, attribute):
        return contents.text(group, attribute)
    numbered = (f"{attribute}{number}" for number in itertools.count())
    pieces = itertools.takewhile(lambda piece: contents.has(group, piece), numbered)
    return [name for piece in pieces for name in contents.text(group, piece)]


def _store(contents: hdf5.Contents, group: str) -> Config:
    # A name that starts with "/", as some did on Theano, starts from the file's root.
    names = _names(contents, group, "weight_names")
    paths = (posixpath.split(posixpath.join(group, name).lstrip("/")) for name in names)
    return {str(n): contents.arrays[inner][name] for n, (inner, name) in enumerate(paths)}


def holds_weights(contents: hdf5.Contents) -> bool:
    if contents.has("", "nb_layers") and not contents.has("", "layer_names"):
        raise unsupported("The format of Keras 0.x", "Open it with Keras 1.2, and save it again.")
    return _WEIGHTS in contents.groups or bool(_names(contents, "", "layer_names"))


def _root(contents: hdf5.Contents) -> str:
    return _WEIGHTS if _WEIGHTS in contents.groups else ""


def stores_by_layer(contents: hdf5.Contents) -> dict[str, Config]:
    """Return the arrays of each layer that has any, in order."""
    root = _root(contents)
    names = _names(contents, root, "layer_names")
    return {name: store for name in names if (store := _store(contents, _join(root, name)))}


def _pairs(model: Model, stores: Config, is_same_model: bool) -> list[tuple[Layer, str]]:
    """Pair the layers in order; or by name in the file's own model, as versions differ in order."""
    layers = {layer.name: layer for layer in model.layers if layer.weights}
    if is_same_model and layers.keys() == stores.keys():
        return [(layers[name], name) for name in stores]
    return list(zip(layers.values(), stores, strict=False))


def load(
    model: Model,
    contents: hdf5.Contents,
    skip_mismatch: bool = False,
    by_name: bool = False,
    skipped: Any = (),
    whole: bool = False,
) -> None:
    """Pair the layers that have weights with the file's, in order or by name."""
    root, stores = _root(contents), stores_by_layer(contents)
    writer = _writer(contents)
    layers, faults = [layer for layer in model.layers if layer.weights], []
    if by_name:
        pairs = [(layer, layer.name) for layer in layers if layer.name in stores]
        if not pairs:
            faults.append(f"the file's layers, {[*stores]}: the model has none of these names")
    else:
        pairs = _pairs(model, stores, whole)
        if len(layers) != len(stores):
            faults.append(f"the layers with weights: {len(layers)} here, {len(stores)} in the file")
    with weights.all_or_nothing(all_layers(model)):
        for layer, name in [*pairs, (model, _OWN)]:
            if any(layer is each for each in skipped):
                continue
            try:
                variables = own_weights(model) if layer is model else _in_order(layer)
                if contents.has(group := _join(root, name), "deepkit"):
                    order = limits.parse(contents.text(group, "deepkit"))["order"]
                    if len(order) == len(variables):
                        variables = list(map(layer.weights.__getitem__, np.argsort(order)))
                store = _store(contents, group)
                if history.BEFORE_3.include(writer):
                    store = old_arrays.converted(layer, variables, [*store.values()], writer)
                assign_stored(variables, store)
            except ValueError as error:
                faults.append(f"the layer {layer.name!r} ({type(layer).__name__}): {error}")
        weights.report(faults, skip_mismatch, whole)
        for layer in all_layers(model):
            if hasattr(layer, "finalize_state"):  # Keras' hook for what follows from the weights
                layer.finalize_state()
        if not whole:
            config = contents.text("", "model_config") if contents.has("", "model_config") else None
            old_arrays.warn_of_other_meanings(model, writer, config)


def read(content: bytes, compile: bool = True) -> Model:
    with hdf5.opened(content) as contents:
        if not contents.has("", "model_config"):
            raise ValueError(
                "It describes no layers. If it holds weights, make the model in code and then "
                "call `model.load_weights`."
            )
        description, notes, training = (
            limits.parse(contents.text("", name)) if contents.has("", name) else {}
            for name in ("model_config", "deepkit", "training_config")
        )
        archive.forget_compiling(description)
        writer = _writer(contents)
        archive.note_version(description, writer.version)
        with limits.budget(contents.size, len(contents.text("", "model_config"))):
            model = archive.revive_model(descriptions.upgraded(description, writer))
            weights.build_parts(model, lambda path: notes.get(path, {}))
        for path, part in parts(model):  # first, since freezing decides the weights' order
            if isinstance(part, Layer) and path in notes:
                weights.apply_layer_notes(part, notes[path])
        load(model, contents, whole=True)
        if compile and training:
            is_old = descriptions.is_old_optimizer(training["optimizer_config"], writer)
            model.compile_from_config(descriptions.compile_config(training, writer))
            if model.compiled and _OPTIMIZER in contents.groups:
                _load_optimizer(model, contents, notes.get("optimizer", {}), is_old)
    return model


def _writer(contents: hdf5.Contents) -> Writer:
    def stated(name: str) -> str:
        groups = [group for group in ("", _WEIGHTS) if contents.has(group, name)]
        return str(contents.text(groups[0], name)) if groups else ""

    version, backend = stated("keras_version"), stated("backend")
    if not version:  # Keras 1 put none into a file of weights
        config = stated("model_config")
        version = version_of(limits.parse(config)) if config else "1"
    if not backend and history.KERAS_1.include(Writer(version)):
        names = (name for group in contents.arrays.values() for name in group)
        backend = "theano" if any(map(history.THEANO_NAME.search, names)) else ""
    return Writer(version, backend)


def _load_optimizer(
    model: Model, contents: hdf5.Contents, notes: weights.Notes, is_old: bool
) -> None:
    optimizer: Optimizer = model.optimizer
    store, writer = _store(contents, _OPTIMIZER), _writer(contents)
    if not history.BEFORE_3.include(writer):
        weights.build_optimizer(optimizer, model, len(store), notes)
        weights.load_optimizer(optimizer, model, store, notes)
        return
    stored = [*store.values()]
    if not stored or (len(stored) == 1 and stored[0].shape == () and not stored[0][()]):
        return  # it hadn't taken a step
    origins = _origins(model, contents, writer)
    optimizer.build([weight for weight in origins if weight.trainable])
    if is_old and not _names(contents, _OPTIMIZER, "weight_names")[0].endswith("iteration:0"):
        optimizer_state.restore_old(optimizer, stored, origins, writer)
    else:
        optimizer_state.restore(optimizer, stored)


def _origins(model: Model, contents: hdf5.Contents, writer: Writer) -> dict[Variable, Origin]:
    """Return where each weight lies in the file, in the file's order."""
    origins: dict[Variable, Origin] = {}
    pairs = [*_pairs(model, stores_by_layer(contents), is_same_model=True), (model, _OWN)]
    for number, (layer, name) in enumerate(pairs):
        group = _join(_root(contents), name)
        variables = own_weights(model) if layer is model else _in_order(layer)
        names, stored = _names(contents, group, "weight_names"), [*_store(contents, group).values()]
        sources = old_arrays.sources(layer, variables, stored, writer)
        for variable, source in zip(variables, sources, strict=True):
            origins.setdefault(variable, Origin(number, names, stored, source))
    return origins
