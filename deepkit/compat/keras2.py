"""Names that Keras 2 had, or that belong to Keras on TensorFlow, by the module that held them."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np

import deepkit
from deepkit import mixed_precision, ops, utils
from deepkit.compat.old_layers import RandomHeight, RandomWidth
from deepkit.compat.paths import Served
from deepkit.compat.tf.spelling import KERAS_VERSION, Names
from deepkit.configs.arguments import integer
from deepkit.core import nest
from deepkit.core.aliases import Function, Nest
from deepkit.core.errors import suggestion
from deepkit.optimizers import schedules
from deepkit.random.generator import fresh_seed
from deepkit.symbolic import KerasTensor, input_layer_of, inputs_behind


class TimeseriesGenerator(utils.PyDataset):
    """Batches of windows `data[t - length : t : sampling_rate]`, each with `targets[t]`."""

    def __init__(
        self,
        data: Any,
        targets: Any,
        length: int,
        sampling_rate: int = 1,
        stride: int = 1,
        start_index: int = 0,
        end_index: int | None = None,
        shuffle: bool = False,
        reverse: bool = False,
        batch_size: int = 128,
    ) -> None:
        super().__init__()
        self.data, self.targets = np.asarray(data), np.asarray(targets)
        if len(self.data) != len(self.targets):
            raise ValueError(
                f"There are {len(data)} steps of `data`, but {len(targets)} `targets`."
            )
        self.length, self.batch_size = integer("length", length), integer("batch_size", batch_size)
        last = len(self.data) - 1 if end_index is None else end_index
        self._ends = np.arange(start_index + self.length, last + 1, integer("stride", stride))
        if not len(self._ends):
            raise ValueError(f"No window of {length} steps and its target fit. Use a smaller one.")
        offsets = np.arange(-self.length, 0, integer("sampling_rate", sampling_rate))
        self._offsets, self.shuffle = offsets[::-1] if reverse else offsets, shuffle

    def __len__(self) -> int:
        return -(-len(self._ends) // self.batch_size)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        start = range(len(self))[index] * self.batch_size
        ends = self._ends[start : start + self.batch_size]
        if self.shuffle:
            every = np.arange(self._ends[0], self._ends[-1] + 1)
            ends = np.random.default_rng(fresh_seed()).choice(every, self.batch_size)
        return self.data[ends[:, None] + self._offsets], self.targets[ends]


class _Estimator:
    """Keras 2's wrapper for scikit-learn: each parameter goes to `build_fn`, or else to `fit`."""

    def __init__(self, build_fn: Function, **sk_params: Any) -> None:
        self.build_fn, self.sk_params = build_fn, dict[str, Any]()
        self.set_params(**sk_params)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {**self.sk_params, "build_fn": self.build_fn}

    def set_params(self, **params: Any) -> _Estimator:
        known = {*inspect.signature(self.build_fn).parameters, *_FIT}
        for name in params.keys() - known:
            raise ValueError(
                f"Neither `build_fn` nor `fit` takes `{name}`. {suggestion(name, known)}"
            )
        self.sk_params |= params
        return self

    def _for(self, function: Function) -> dict[str, Any]:
        names = inspect.signature(function).parameters
        return {name: value for name, value in self.sk_params.items() if name in names}

    def _targets(self, y: Any) -> np.ndarray:
        return np.asarray(y)

    def fit(self, x: Any, y: Any, **kwargs: Any) -> Any:
        self.model = self.model_ = self.build_fn(**self._for(self.build_fn))
        return self.model.fit(x, self._targets(y), **self._for(self.model.fit) | kwargs)

    def _predicted(self, x: Any, **kwargs: Any) -> np.ndarray:
        return self.model.predict(x, **self._for(self.model.predict) | kwargs)

    def _tags(self, mixin: str) -> Any:
        from sklearn import base

        return type("Like", (getattr(base, mixin), base.BaseEstimator), {})().__sklearn_tags__()


class KerasRegressor(_Estimator):
    def predict(self, x: Any, **kwargs: Any) -> np.ndarray:
        return np.squeeze(self._predicted(x, **kwargs))

    def score(self, x: Any, y: Any, **kwargs: Any) -> float:
        """Return the loss, with a minus."""
        options = self._for(self.model.evaluate) | kwargs
        return -nest.leaves(self.model.evaluate(x, self._targets(y), **options))[0]

    def __sklearn_tags__(self) -> Any:
        return self._tags("RegressorMixin")


class KerasClassifier(_Estimator):
    def fit(self, x: Any, y: Any, **kwargs: Any) -> Any:
        is_one_hot = np.shape(y)[1:] not in ((), (1,))
        self.classes_ = np.arange(np.shape(y)[1]) if is_one_hot else np.unique(y)
        return super().fit(x, y, **kwargs)

    def _numbers(self, y: Any) -> np.ndarray:
        y = np.asarray(y)
        return np.searchsorted(self.classes_, y.ravel()) if y.size == len(y) else y.argmax(-1)

    def _targets(self, y: Any) -> np.ndarray:
        loss = getattr(
            self.model.loss, "name", getattr(self.model.loss, "__name__", self.model.loss)
        )
        is_one_hot = loss == "categorical_crossentropy" or np.size(y) > len(y)
        return np.eye(len(self.classes_))[self._numbers(y)] if is_one_hot else self._numbers(y)

    def predict_proba(self, x: Any, **kwargs: Any) -> np.ndarray:
        scores = self._predicted(x, **kwargs)
        return np.hstack([1 - scores, scores]) if scores.shape[1] == 1 else scores

    def predict(self, x: Any, **kwargs: Any) -> np.ndarray:
        return self.classes_[self.predict_proba(x, **kwargs).argmax(-1)]

    def score(self, x: Any, y: Any, **kwargs: Any) -> float:
        """Return the accuracy."""
        return float(np.mean(self.predict_proba(x, **kwargs).argmax(-1) == self._numbers(y)))

    def __sklearn_tags__(self) -> Any:
        return self._tags("ClassifierMixin")


_FIT = inspect.signature(deepkit.Model.fit).parameters


def get_source_inputs(tensor: KerasTensor) -> list[Nest]:
    """Return the `Input`s that a placeholder is computed from."""
    return [x for x in inputs_behind(tensor) if input_layer_of(x)]


def serialize_keras_object(instance: Any) -> Any:
    if hasattr(instance, "get_config"):
        name = utils.get_registered_name(type(instance))
        return {"class_name": name, "config": instance.get_config()}
    return instance and utils.get_registered_name(instance)


def deserialize_keras_object(
    identifier: Any,
    module_objects: dict[str, Any] | None = None,
    custom_objects: dict[str, Any] | None = None,
    printable_module_name: str = "object",
) -> Any:
    if not isinstance(identifier, (dict, str)):
        return identifier
    name = identifier if isinstance(identifier, str) else identifier["class_name"]
    found = utils.get_registered_object(name, custom_objects) or (module_objects or {}).get(name)
    if found is None:
        raise ValueError(f"Unknown {printable_module_name} {name!r}. Pass it in `custom_objects`.")
    if isinstance(identifier, str):
        return found() if isinstance(found, type) else found
    with utils.custom_object_scope(custom_objects):
        return found.from_config(identifier["config"])


_STRETCHING = {"RandomHeight": RandomHeight, "RandomWidth": RandomWidth}
NAMES: Names = {
    "": {"version": lambda: KERAS_VERSION},
    "experimental": {
        "CosineDecay": schedules.CosineDecay,
        "CosineDecayRestarts": schedules.CosineDecayRestarts,
    },
    "layers": {**_STRETCHING, "TFSMLayer": Served},
    "layers.experimental.preprocessing": _STRETCHING,
    "mixed_precision.experimental": {
        "Policy": mixed_precision.Policy,
        "set_policy": mixed_precision.set_global_policy,
    },
    "preprocessing.sequence": {"TimeseriesGenerator": TimeseriesGenerator},
    "src": {},
    "src.ops": {name: getattr(ops, name) for name in ops.__all__},  # KerasTuner imports these
    "utils": {"get_source_inputs": get_source_inputs},
    "utils.legacy": {
        "deserialize_keras_object": deserialize_keras_object,
        "serialize_keras_object": serialize_keras_object,
    },
    "wrappers.scikit_learn": {"KerasClassifier": KerasClassifier, "KerasRegressor": KerasRegressor},
}
