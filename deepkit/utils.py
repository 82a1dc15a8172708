"""Helpers from all over the package, under the names that they have in `keras.utils`."""

from deepkit.backend import is_keras_tensor, standardize_dtype
from deepkit.callbacks.progress import Progbar
from deepkit.configs.configurable import clear_session, serialize_keras_object
from deepkit.configs.registry import (
    custom_object_scope,
    deserialize_keras_object,
    get_custom_objects,
    get_registered_name,
    get_registered_object,
    register_keras_serializable,
)
from deepkit.configs.settings import Config
from deepkit.data.batches import pack_x_y_sample_weight, unpack_x_y_sample_weight
from deepkit.data.folders import (
    audio_dataset_from_directory,
    image_dataset_from_directory,
    text_dataset_from_directory,
)
from deepkit.data.images import array_to_img, img_to_array, load_img, save_img
from deepkit.data.labels import to_categorical
from deepkit.data.preparing import normalize, split_dataset
from deepkit.data.py_dataset import PyDataset, Sequence
from deepkit.data.sequences import pad_sequences
from deepkit.data.series import timeseries_dataset_from_array
from deepkit.datasets.files import get_file
from deepkit.messages import (
    disable_interactive_logging,
    enable_interactive_logging,
    is_interactive_logging_enabled,
)
from deepkit.models.feature_space import FeatureSpace
from deepkit.names.missing import explain_missing_names
from deepkit.plots.structure import plot_model
from deepkit.random.generator import set_random_seed
from deepkit.saving import CustomObjectScope

__all__ = [
    "Config",
    "CustomObjectScope",
    "FeatureSpace",
    "Progbar",
    "PyDataset",
    "Sequence",
    "array_to_img",
    "audio_dataset_from_directory",
    "clear_session",
    "custom_object_scope",
    "deserialize_keras_object",
    "disable_interactive_logging",
    "enable_interactive_logging",
    "get_custom_objects",
    "get_file",
    "get_registered_name",
    "get_registered_object",
    "image_dataset_from_directory",
    "img_to_array",
    "is_interactive_logging_enabled",
    "is_keras_tensor",
    "load_img",
    "normalize",
    "pack_x_y_sample_weight",
    "pad_sequences",
    "plot_model",
    "register_keras_serializable",
    "save_img",
    "serialize_keras_object",
    "set_random_seed",
    "split_dataset",
    "standardize_dtype",
    "text_dataset_from_directory",
    "timeseries_dataset_from_array",
    "to_categorical",
    "unpack_x_y_sample_weight",
]

explain_missing_names(__name__)
