"""The three kinds of scikit-learn estimator, each around a model."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from deepkit.models import Model, clone_model

try:
    from sklearn import get_config
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "`deepkit.wrappers` needs scikit-learn 1.6 or later. Install it with "
        "`pip install -U scikit-learn`."
    ) from error


class _Wrapper(BaseEstimator):
    def __init__(
        self,
        model: Model | Callable[..., Model],
        warm_start: bool = False,
        model_kwargs: dict[str, Any] | None = None,
        fit_kwargs: dict[str, Any] | None = None,
    ) -> None:
        # scikit-learn wants arguments kept as they are, and checked only by `fit`.
        self.model, self.warm_start = model, warm_start
        self.model_kwargs, self.fit_kwargs = model_kwargs, fit_kwargs

    def fit(self, X: Any, y: Any, **kwargs: Any) -> Self:
        """Train `model_`, and keep `history_`. `kwargs` go to `Model.fit`, over `fit_kwargs`."""
        goes_on = self.warm_start and hasattr(self, "model_")
        X, y = self._prepared(X, y, goes_on)
        model = self.model_ if goes_on else self._first_model(X, y)
        self.history_ = model.fit(X, y, **{**(self.fit_kwargs or {}), **kwargs})
        self.model_: Model = model
        return self

    def _prepared(self, X: Any, y: Any, goes_on: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the samples, and the targets with a row for each."""
        X, y = validate_data(
            self, X, y, reset=not goes_on, allow_nd=True, multi_output=True, y_numeric=True
        )
        self._is_flat = y.ndim == 1
        return X, y.reshape(len(y), -1)

    def _first_model(self, X: np.ndarray, y: np.ndarray) -> Model:
        if isinstance(self.model, Model):
            if self.model_kwargs:
                raise ValueError(
                    "`model_kwargs` go to a function that makes the model, but `model` is a model "
                    "already. Pass the function."
                )
            model = self.model if self.warm_start else clone_model(self.model)
        elif callable(self.model):
            model = self.model(X=X, y=y, **self.model_kwargs or {})
        else:
            model = self.model
        if not isinstance(model, Model):
            raise TypeError(
                "`model` must be a model, or a function of `X` and `y` that returns one, but it "
                f"gave {model!r}."
            )
        if not model.compiled:
            raise RuntimeError("The model needs a loss and an optimizer. Call its `compile` first.")
        return model

    def _outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.model_.predict(validate_data(self, X, reset=False, allow_nd=True), verbose=0)

    @property
    def epoch_(self) -> int:
        """The number of epochs in the last `fit`."""
        return len(self.history_.epoch) if hasattr(self, "history_") else 0

    def set_fit_request(self, **kwargs: bool | str | None) -> Self:
        """Ask pipelines and searches to pass these arguments of `Model.fit` on, by these names."""
        if not get_config()["enable_metadata_routing"]:
            raise RuntimeError("First call `sklearn.set_config(enable_metadata_routing=True)`.")
        self._metadata_request = self.get_metadata_routing()
        for name, alias in kwargs.items():
            self._metadata_request.fit.add_request(param=name, alias=alias)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.non_deterministic = tags.target_tags.required = tags.input_tags.three_d_array = True
        return tags


class SKLearnClassifier(ClassifierMixin, _Wrapper):
    """A classifier of any labels. The model gets them one-hot, so it has an output for each class.

    `model` is a compiled model, or a function `model(X, y, **model_kwargs)` that returns one. Each
    `fit` starts from new weights; with `warm_start`, it trains the same model on. `fit_kwargs` go
    to `Model.fit`.

    >>> def make(X, y):
    ...     model = deepkit.Sequential([layers.Dense(y.shape[1], "softmax")])
    ...     model.compile(deepkit.optimizers.SGD(1.0), "categorical_crossentropy")
    ...     return model
    >>> sign = deepkit.wrappers.SKLearnClassifier(make, fit_kwargs={"epochs": 20, "verbose": 0})
    >>> sign.fit([[-1.0], [1.0]], ["minus", "plus"]).predict([[2.0]]).tolist()
    ['plus']
    """

    def _prepared(self, X: Any, y: Any, goes_on: bool) -> tuple[np.ndarray, np.ndarray]:
        X, y = validate_data(self, X, y, reset=not goes_on, allow_nd=True)
        check_classification_targets(y)
        classes: np.ndarray = self.classes_ if goes_on else np.unique(y)
        if len(classes) < 2:
            raise ValueError(
                f"A classifier needs two classes, but `y` has only 1 class: {classes}."
            )
        if unknown := np.setdiff1d(y, classes).tolist():
            raise ValueError(
                f"The model has outputs for the classes {classes.tolist()}, but `y` also holds "
                f"{unknown}. Set `warm_start=False` to start afresh."
            )
        self.classes_: np.ndarray = classes
        return X, (y[:, None] == classes).astype("float32")

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the model's outputs `(samples, classes)`, whether probabilities or logits."""
        return self._outputs(X)

    def predict(self, X: Any) -> np.ndarray:
        """Return the label with the highest output, for each sample."""
        best = self._outputs(X).argmax(-1)
        return self.classes_[best]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # it is as good as the user's model
        return tags


class SKLearnRegressor(RegressorMixin, _Wrapper):
    """A regressor. The model gets the targets as `(samples, targets)`, even if they are flat.

    The arguments are those of `SKLearnClassifier`.

    >>> model = deepkit.Sequential([deepkit.Input((1,)), layers.Dense(1)])
    >>> model.compile(deepkit.optimizers.SGD(0.5), "mse")
    >>> line = deepkit.wrappers.SKLearnRegressor(model).fit([[-1.0], [1.0]], [1, 5], verbose=0)
    >>> line.predict([[2.0]]).round(3).tolist()
    [7.0]
    """

    def predict(self, X: Any) -> np.ndarray:
        """Return the model's outputs, flat if the targets were."""
        outputs = self._outputs(X)
        return outputs[:, 0] if self._is_flat and outputs.shape[1:] == (1,) else outputs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = tags.target_tags.multi_output = True
        return tags


class SKLearnTransformer(TransformerMixin, _Wrapper):
    """A step of a pipeline that learns from `X` and `y`, and passes the model's outputs on.

    The arguments are those of `SKLearnClassifier`.

    >>> model = deepkit.Sequential([deepkit.Input((3,)), layers.Dense(2)])
    >>> model.compile("sgd", "mse")
    >>> step = deepkit.wrappers.SKLearnTransformer(model, fit_kwargs={"verbose": 0})
    >>> step.fit_transform(np.ones((5, 3)), np.ones((5, 2))).shape
    (5, 2)
    """

    def transform(self, X: Any) -> np.ndarray:
        """Return the model's outputs."""
        return self._outputs(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype, tags.target_tags.multi_output = [], True
        return tags
