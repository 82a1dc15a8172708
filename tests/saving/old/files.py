"""Writes files with h5py, in the layouts of Keras 1 and 2."""

import json

import h5py
import numpy as np

from deepkit.models import load_model
from tests.helpers import assert_close


def layer(kind, name, **config):
    return {"class_name": kind, "config": {"name": name, "trainable": True, **config}}


def sequential(shape, first, *others):
    first["config"]["batch_input_shape"] = [None, *shape]
    return {"class_name": "Sequential", "config": [first, *others]}


def functional(shape, *steps, output=0, dtype="float32"):
    """Each step is a layer and its one call. The input is "x", and the last step is the output."""
    start = layer("InputLayer", "x", batch_input_shape=[None, *shape], dtype=dtype)
    entries = [
        each | {"name": each["config"]["name"], "inbound_nodes": [call] if call else []}
        for each, call in [(start, None), *steps]
    ]
    ends = {"input_layers": [["x", 0, 0]], "output_layers": [[entries[-1]["name"], 0, output]]}
    return {"class_name": "Model", "config": {"name": "model", "layers": entries, **ends}}


def on(*names, **kwargs):
    return [[name, 0, 0, kwargs] for name in names]


def _put(group, arrays):
    group.attrs["weight_names"] = np.array([name.encode() for name in arrays], "S")
    for name, array in arrays.items():
        group[name] = array


def write(path, model, weights=None, version="2.2.4", backend="tensorflow"):
    """`weights` has each layer's arrays by name. Without a `model`, it is a file of weights."""
    about = {"keras_version": version, "backend": backend}
    with h5py.File(path, "w") as file:
        file.attrs.update({key: value for key, value in about.items() if value})
        root = file.create_group("model_weights") if model else file
        if model:
            file.attrs["model_config"] = json.dumps(model)
        root.attrs["layer_names"] = np.array([name.encode() for name in weights or {}], "S")
        for name, arrays in (weights or {}).items():
            _put(root.create_group(name), arrays)
    return path


def add_training(path, name="SGD", config=None, state=None, loss="mse", metrics=()):
    optimizer = {"class_name": name, "config": config or {"lr": 0.1}}
    training = {"optimizer_config": optimizer, "loss": loss, "metrics": [*metrics]}
    with h5py.File(path, "a") as file:
        file.attrs["training_config"] = json.dumps(training)
        if state:
            _put(file.create_group("optimizer_weights"), state)
    return path


def loaded_and_saved_again(path, **options):
    """Return the file's model, and what comes back after deepkit saves it in each format."""
    models = [load_model(path, **options)]
    for name in ("again.keras", "again.h5"):
        models[0].save(path.with_name(name))
        models.append(load_model(path.with_name(name), **options))
    return models


def assert_computes(path, x, expected, **options):
    for model in loaded_and_saved_again(path, **options):
        assert_close(model(x), expected, 1e-4)
