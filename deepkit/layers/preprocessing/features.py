"""What a `FeatureSpace` does with one column, and with a combination of columns."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from deepkit.configs.arguments import integer
from deepkit.configs.configurable import Configurable, saved_extras
from deepkit.configs.registry import LAYERS, Config, Registry
from deepkit.core.dtypes import DTypeLike, name_of_dtype
from deepkit.core.errors import one_of
from deepkit.layers.basic.identity import Identity
from deepkit.layers.basic.merging import Concatenate
from deepkit.layers.layer import Layer
from deepkit.layers.preprocessing.categories import Hashing
from deepkit.layers.preprocessing.crossing import HashedCrossing
from deepkit.layers.preprocessing.lookup import IntegerLookup, StringLookup
from deepkit.layers.preprocessing.numeric import Discretization, Normalization
from deepkit.layers.preprocessing.text import TextVectorization

_PARTS = Registry("feature", "keras.src.layers.preprocessing.feature_space")
LAYERS.entries["TFDConcat"] = Concatenate  # what Keras' files call the layer that joins features


class Feature(Configurable):
    """A column's `dtype`, the layer that it goes through, and what becomes of the result."""

    __registry__ = _PARTS

    def __init__(self, dtype: DTypeLike, preprocessor: Layer, output_mode: str) -> None:
        if not isinstance(preprocessor, Layer):
            raise TypeError(
                f"A feature's `preprocessor` must be a layer, but got {preprocessor!r}."
            )
        self.dtype, self.preprocessor = name_of_dtype(dtype), preprocessor
        self.output_mode = one_of("output_mode", output_mode, ("int", "one_hot", "float"))


class Cross(Configurable):
    """Features whose combinations are hashed into `crossing_dim` bins."""

    __registry__ = _PARTS

    def __init__(
        self, feature_names: Iterable[str], crossing_dim: int, output_mode: str = "one_hot"
    ) -> None:
        self.feature_names = tuple(feature_names)
        if isinstance(feature_names, str) or len(self.feature_names) < 2:
            raise ValueError(
                f"A cross names two or more features, as in `crosses=[('age', 'job')]`, but got "
                f"{feature_names!r}."
            )
        self.crossing_dim = integer("crossing_dim", crossing_dim)
        self.output_mode = one_of("output_mode", output_mode, ("int", "one_hot"))

    @property
    def name(self) -> str:
        """Its key among the outputs, such as "age_X_job"."""
        return "_X_".join(self.feature_names)


class TFDIdentity(Identity):
    """The preprocessor of a plain float. Keras needs it under this name, to run it in `tf.data`."""


@saved_extras.register
def _(layer: TFDIdentity) -> Config:
    return saved_extras.dispatch(Layer)(layer) | {"module": _PARTS.module}


def adapts(layer: Any) -> bool:
    """Say whether a layer learns from data, rather than having been given what it needs."""
    if isinstance(layer, TextVectorization):
        return adapts(layer._lookup_layer)
    if isinstance(layer, (IntegerLookup, StringLookup)):
        return not layer._is_given
    if isinstance(layer, Normalization):
        return layer.input_mean is None
    if isinstance(layer, Discretization):
        return layer.num_bins is not None
    return hasattr(layer, "adapt")


def count_ids(layer: Layer) -> int:
    """Return how many different ids a layer may give."""
    if getattr(layer, "output_mode", None) == "int":
        if isinstance(layer, (IntegerLookup, StringLookup, TextVectorization)):
            return layer.vocabulary_size()
        if isinstance(layer, Discretization):
            return layer.num_bins or len(layer.bin_boundaries or ()) + 1
        if isinstance(layer, (Hashing, HashedCrossing)):
            return layer.num_bins
    raise ValueError(
        f"`output_mode='one_hot'` needs ids from a lookup, from bins or from a hash, but the "
        f"{type(layer).__name__} gives none. Use `output_mode='float'` or `'int'`."
    )
