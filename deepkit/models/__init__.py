"""Sequential, functional and subclassed models."""

from typing import TYPE_CHECKING, Any

from deepkit.configs.registry import LAYERS
from deepkit.models import (
    distiller,  # noqa: F401  (a file may name it)
    feature_space,  # noqa: F401  (a file may hold one)
)
from deepkit.models.cloning import clone_model
from deepkit.models.model import Model
from deepkit.models.sequential import Sequential

if TYPE_CHECKING:
    from deepkit.saving.files import load_model, model_from_json, save_model

__all__ = ["Model", "Sequential", "clone_model", "load_model", "model_from_json", "save_model"]

LAYERS.entries["Functional"] = Model  # what Keras' files call `Model(inputs, outputs)`


def __getattr__(name: str) -> Any:
    if name in __all__:
        from deepkit.saving import files

        return getattr(files, name)
    raise AttributeError(f"module 'deepkit.models' has no attribute {name!r}")
