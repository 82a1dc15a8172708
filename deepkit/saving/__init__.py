"""Models in files: Keras' own formats, both ways. `docs/saving.md` describes them."""

from deepkit import hub, models  # noqa: F401  (a file may name any kind of model)
from deepkit.configs.configurable import serialize_keras_object
from deepkit.configs.registry import (
    custom_object_scope,
    deserialize_keras_object,
    get_custom_objects,
    get_registered_name,
    get_registered_object,
    register_keras_serializable,
)
from deepkit.saving.editor import KerasFileEditor
from deepkit.saving.files import load_model, load_weights, save_model, save_weights

CustomObjectScope = custom_object_scope

__all__ = [
    "CustomObjectScope",
    "KerasFileEditor",
    "custom_object_scope",
    "deserialize_keras_object",
    "get_custom_objects",
    "get_registered_name",
    "get_registered_object",
    "load_model",
    "load_weights",
    "register_keras_serializable",
    "save_model",
    "save_weights",
    "serialize_keras_object",
]
