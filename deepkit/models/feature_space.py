"""From a table's raw columns to what a model takes. It is saved by itself, as a model is."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from deepkit import layers, ops
from deepkit.callbacks.progress import Progbar
from deepkit.configs.configurable import saved_extras, unique_name
from deepkit.configs.registry import Config
from deepkit.core.aliases import Nest
from deepkit.core.dtypes import as_dtype, is_float
from deepkit.core.errors import one_of, say_where, short_traceback, suggestion
from deepkit.core.operand import Operand
from deepkit.core.tensor import TensorLike, to_array
from deepkit.data.dataset import Dataset, listed
from deepkit.files import FilePath
from deepkit.layers.layer import Layer
from deepkit.layers.preprocessing.features import Cross, Feature, TFDIdentity, adapts, count_ids
from deepkit.layers.preprocessing.host import as_texts
from deepkit.ops.conversion import as_tensor
from deepkit.symbolic import KerasTensor, placeholders

_KINDS = """float float_normalized float_rescaled float_discretized integer_categorical
    string_categorical integer_hashed string_hashed""".split()  # noqa: SIM905
_ROWS = 32  # in a batch of single samples. Discretization's quantiles depend on it a little


class FeatureSpace(Layer):
    """Encodes a table's columns, each in the way that `features` names for it.

    A way is the name of one of the methods below, such as "float_normalized", or what that method
    returns. `crosses` lists combinations of categories that get one-hot rows of their own. Call
    `adapt`, and then the space itself on a dict of columns, on a DataFrame, or on one sample.
    Other columns are left out. "concat" gives `(batch, width)`, with the features in alphabetical
    order and then the crosses; "dict" keeps them apart.

    >>> space = deepkit.utils.FeatureSpace({"age": "float_normalized", "job": "string_categorical"})
    >>> space.adapt({"age": [20, 40], "job": ["cook", "vet"]}, verbose=0)
    >>> space({"age": 50, "job": "cook"})  # the age; an unknown job, "vet" and "cook"
    Tensor([2., 0., 0., 1.])
    """

    __not_in_config__ = frozenset({"name"})

    def __init__(
        self,
        features: Mapping[str, Any],
        output_mode: str = "concat",
        crosses: Iterable[Any] | None = None,
        crossing_dim: int = 32,
        hashing_dim: int = 32,
        num_discretization_bins: int = 32,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name, autocast=False)
        if not (features and isinstance(features, Mapping) and all(map(_is_name, features))):
            raise ValueError(
                "`features` must be a dict by the columns' names, such as "
                f"{{'age': 'float_normalized'}}, but got {features!r}."
            )
        self.output_mode = one_of("output_mode", output_mode, ("concat", "dict"))
        self.crossing_dim, self.hashing_dim = crossing_dim, hashing_dim
        self.num_discretization_bins = num_discretization_bins
        self.features = {key: self._feature_for(key, way) for key, way in features.items()}
        self.crosses = [
            x if isinstance(x, Cross) else Cross(x, crossing_dim) for x in crosses or ()
        ]
        for key in (key for x in self.crosses for key in x.feature_names if key not in features):
            raise ValueError(
                f"`crosses` names {key!r}, which is no feature. {suggestion(key, features)}"
            )
        self.crosses_by_name = {cross.name: cross for cross in self.crosses}
        if len(self.features | self.crosses_by_name) < len(features) + len(self.crosses):
            raise ValueError("A cross comes twice, or has a feature's name. Leave one out.")
        self.inputs = {
            key: layers.Input((1,), dtype=feature.dtype, name=_for_layer(key))
            for key, feature in self.features.items()
        }
        self.preprocessors = {key: each.preprocessor for key, each in self.features.items()}
        self.crossers = {
            key: layers.HashedCrossing(cross.crossing_dim, name=_for_layer(key))
            for key, cross in self.crosses_by_name.items()
        }
        self.one_hot_encoders: dict[str, layers.CategoryEncoding] = {}
        self.concat = layers.Concatenate()
        self.encoded_features: Nest = None
        self.built = not self._adapting()

    def _feature_for(self, key: str, way: Any) -> Feature:
        with _about(key):
            if isinstance(way, Feature):
                return way
            make = getattr(self, one_of("features", way, _KINDS))
            if way == "float_discretized":
                return make(self.num_discretization_bins, name=key)
            return make(self.hashing_dim, name=key) if "hashed" in way else make(name=key)

    # The ways to encode

    @classmethod
    def float(cls, name: str | None = None) -> Feature:
        """A number, as it is."""
        return Feature("float32", TFDIdentity(dtype="float32", name=_named(name, "float")), "float")

    @classmethod
    def float_rescaled(
        cls, scale: TensorLike = 1.0, offset: TensorLike = 0.0, name: str | None = None
    ) -> Feature:
        """A number, through `Rescaling`."""
        layer = layers.Rescaling(scale, offset, name=_named(name, "float_rescaled"))
        return Feature("float32", layer, "float")

    @classmethod
    def float_normalized(cls, name: str | None = None) -> Feature:
        """A number, through `Normalization`."""
        layer = layers.Normalization(name=_named(name, "float_normalized"))
        return Feature("float32", layer, "float")

    @classmethod
    def float_discretized(
        cls,
        num_bins: int | None,
        bin_boundaries: TensorLike = None,
        output_mode: str = "one_hot",
        name: str | None = None,
    ) -> Feature:
        """A number's bin, through `Discretization`."""
        layer = layers.Discretization(
            bin_boundaries, num_bins, name=_named(name, "float_discretized")
        )
        return Feature("float32", layer, output_mode)

    @classmethod
    def integer_categorical(
        cls,
        max_tokens: int | None = None,
        num_oov_indices: int = 1,
        output_mode: str = "one_hot",
        name: str | None = None,
    ) -> Feature:
        """A category, through `IntegerLookup`."""
        name = _named(name, "integer_categorical")
        return Feature(
            "int32", layers.IntegerLookup(max_tokens, num_oov_indices, name=name), output_mode
        )

    @classmethod
    def string_categorical(
        cls,
        max_tokens: int | None = None,
        num_oov_indices: int = 1,
        output_mode: str = "one_hot",
        name: str | None = None,
    ) -> Feature:
        """A category, through `StringLookup`."""
        name = _named(name, "string_categorical")
        return Feature(
            "string", layers.StringLookup(max_tokens, num_oov_indices, name=name), output_mode
        )

    @classmethod
    def integer_hashed(
        cls, num_bins: int, output_mode: str = "one_hot", name: str | None = None
    ) -> Feature:
        """An integer's bin, through `Hashing`."""
        layer = layers.Hashing(num_bins, name=_named(name, "integer_hashed"))
        return Feature("int32", layer, output_mode)

    @classmethod
    def string_hashed(
        cls, num_bins: int, output_mode: str = "one_hot", name: str | None = None
    ) -> Feature:
        """A string's bin, through `Hashing`."""
        layer = layers.Hashing(num_bins, name=_named(name, "string_hashed"))
        return Feature("string", layer, output_mode)

    @classmethod
    def feature(cls, dtype: Any, preprocessor: Layer, output_mode: str) -> Feature:
        """A column through any layer. Its result is "float", "int", or ids to make "one_hot"."""
        return Feature(dtype, preprocessor, output_mode)

    @classmethod
    def cross(
        cls, feature_names: Iterable[str], crossing_dim: int, output_mode: str = "one_hot"
    ) -> Cross:
        """For `crosses`: the features' ids together, through `HashedCrossing`."""
        return Cross(feature_names, crossing_dim, output_mode)

    # Learning from data

    @short_traceback
    def adapt(self, dataset: Any, verbose: int = 1) -> None:
        """Learn vocabularies and statistics from a table, or from a data set of dicts.

        The data set may be batched, and have targets. It is gone through once, and the columns
        that something is learnt from are held in memory meanwhile.
        """
        if features := self._adapting():
            for key, batches in _gathered(dataset, features, verbose).items():
                with _about(key):
                    self.preprocessors[key].adapt(listed(batches))  # type: ignore[attr-defined]
        self.built, self.encoded_features = True, None
        self.get_encoded_features()  # now is the time to hear of features that don't fit together

    def _adapting(self) -> dict[str, Feature]:
        return {key: each for key, each in self.features.items() if adapts(each.preprocessor)}

    def build(self, input_shape: Nest) -> None:
        raise ValueError(
            f"The features {[*self._adapting()]} haven't seen data yet. Call `adapt` on the "
            "training data before using the FeatureSpace."
        )

    # Encoding

    def get_inputs(self) -> dict[str, KerasTensor]:
        """Return an `Input` of shape `(1,)` for each feature, for a model of raw columns."""
        return self.inputs

    def get_encoded_features(self) -> Nest:
        """Return the placeholders for what becomes of `get_inputs()`. A model may begin there."""
        if self.encoded_features is None:
            self.encoded_features = self(self.inputs)
        return self.encoded_features

    @short_traceback
    def __call__(self, data: Nest, **kwargs: Any) -> Nest:
        if not self.built:
            self.build(None)
        columns = {}
        for key, column in _picked(data, self.features).items():
            with _about(key):
                columns[key] = column if isinstance(column, KerasTensor) else as_tensor(column)
        # A functional model gets the layers inside as its own steps, which Keras can load.
        return self.call(columns) if placeholders(columns) else super().__call__(columns, **kwargs)

    def call(self, columns: dict[str, Any]) -> Nest:
        rows = {key: x.shape[:1] for key, x in columns.items()}
        if len(set(rows.values()) - {(None,)}) > 1:
            shapes = {key: x.shape for key, x in columns.items()}
            raise ValueError(f"The columns must be of one length, but have the shapes {shapes}.")
        results = {}
        for key in sorted(columns):
            with _about(key):
                results[key] = self.preprocessors[key](_as_column(columns[key], self.features[key]))
        for key, cross in sorted(self.crosses_by_name.items()):
            with _about(key):
                results[key] = self.crossers[key]([results[each] for each in cross.feature_names])
        for key, result in results.items():
            with _about(key):
                results[key] = self._finished(key, result)
        is_single = () in rows.values()
        if self.output_mode == "dict":
            return {key: x[0] for key, x in results.items()} if is_single else results
        joined = self.concat([*results.values()]) if len(results) > 1 else results.popitem()[1]
        return joined[0] if is_single else joined

    def _finished(self, key: str, x: Any) -> Any:
        if (self.features.get(key) or self.crosses_by_name[key]).output_mode == "one_hot":
            # A vocabulary's size is known only after `adapt`, or when a file has been read whole.
            count = count_ids(self.preprocessors.get(key) or self.crossers[key])
            if key not in self.one_hot_encoders or self.one_hot_encoders[key].num_tokens != count:
                self.one_hot_encoders = self.one_hot_encoders | {
                    key: layers.CategoryEncoding(count)
                }
            x = self.one_hot_encoders[key](x)
        if self.output_mode == "concat" and not is_float(x.dtype):
            raise ValueError(
                f"It gives {x.dtype}, and only floats are joined. Give it `output_mode='one_hot'`, "
                "or give the FeatureSpace `output_mode='dict'`."
            )
        return x

    # In files

    def save(self, filepath: FilePath) -> None:
        """Write all that was given and learnt to a ".keras" file, for `models.load_model`."""
        from deepkit.saving.files import save_model

        if not str(filepath).endswith(".keras"):
            raise ValueError(f"A FeatureSpace's file must end in '.keras', but got {filepath!r}.")
        save_model(self, filepath)  # type: ignore[arg-type]

    def get_build_config(self) -> Config | None:
        configs = {key: layer.get_build_config() for key, layer in self.preprocessors.items()}
        return configs if self.built else None

    def build_from_config(self, config: Config) -> None:
        for key, layer in self.preprocessors.items():
            if config.get(key) and not layer.built:
                layer.build_from_config(config[key])
        self.built = True


@saved_extras.register
def _(space: FeatureSpace) -> Config:
    return saved_extras.dispatch(Layer)(space) | {"module": "keras.utils"}


def _is_name(key: object) -> bool:
    return isinstance(key, str) and key != ""


def _for_layer(key: str) -> str:
    return key.replace("/", "_")  # a column may be called "km/h", but no layer


def _named(name: str | None, kind: str) -> str:
    return f"{_for_layer(name or unique_name(kind))}_preprocessor"


@contextlib.contextmanager
def _about(key: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        say_where(error, f"In the feature {key!r}")
        raise


def _is_table(data: object) -> bool:
    return isinstance(data, Mapping) or hasattr(data, "iloc")


def _picked(data: Any, features: Mapping[str, Feature]) -> dict[str, Any]:
    if not _is_table(data):
        raise ValueError(
            f"A FeatureSpace takes a dict of columns by name, but got a {type(data).__name__}. "
            "With targets, write `dataset.map(lambda x, y: (space(x), y))`."
        )
    for key in (key for key in features if key not in data):
        raise ValueError(
            f"The data lack the feature {key!r}. {suggestion(key, map(str, data.keys()))}"
        )
    for key, feature in features.items():
        if feature.dtype == "string" and not isinstance(data[key], Operand):
            with _about(key):  # a gap is a float, which NumPy would turn into the text "nan"
                as_texts(np.asarray(data[key], object).flat)
    return {key: data[key] for key in features}


def _as_column(x: Any, feature: Feature) -> Any:
    x = x if x.ndim > 1 else ops.reshape(x, (-1, 1))
    dtype = as_dtype(feature.dtype)
    return ops.cast(x, dtype) if is_float(dtype) and x.dtype != dtype else x


def _gathered(
    dataset: Any, features: dict[str, Feature], verbose: int
) -> dict[str, list[np.ndarray]]:
    """Return each of these columns as a list of batches."""
    length = dataset._length if isinstance(dataset, Dataset) else None
    if length == math.inf:
        raise ValueError("`adapt` can't go through an endless data set. Adapt before `repeat`.")
    if not isinstance(dataset, Iterable):
        raise ValueError(f"`adapt` takes a table or a data set of dicts, but got {dataset!r}.")
    is_whole = _is_table(dataset)
    found: dict[str, list[np.ndarray]] = {key: [] for key in features}
    bar, steps = Progbar(None if length is None else int(length), verbose=verbose), 0
    for steps, element in enumerate([dataset] if is_whole else dataset, 1):
        inputs = element[0] if type(element) is tuple else element
        for key, part in _picked(inputs, features).items():
            with _about(key):
                found[key].append(to_array(part))
        bar.update(steps, finalize=False)
    bar.update(steps, finalize=True)
    if not steps:
        raise ValueError("`adapt` got no data. A generator can be gone through only once.")
    for key, parts in found.items():
        if is_whole or not parts[0].ndim:
            rows = np.atleast_1d(parts[0]) if is_whole else np.stack(parts)
            parts = [rows[start : start + _ROWS] for start in range(0, len(rows), _ROWS)]
        found[key] = [part[:, None] if part.ndim == 1 else part for part in parts]
    return found
