"""Models as scikit-learn's estimators."""

import pickle

import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import deepkit
from deepkit import layers
from deepkit.wrappers import SKLearnClassifier, SKLearnRegressor, SKLearnTransformer
from tests.helpers import assert_close, run_python

QUIET = {"verbose": 0, "shuffle": False}


def linear(X, y, rate=0.5, loss="mse", eagerly=False):
    last = layers.Dense(
        y.shape[1], None if loss == "mse" else "softmax", kernel_initializer="zeros"
    )
    model = deepkit.Sequential([deepkit.Input(X.shape[1:]), layers.Flatten(), last])
    model.compile(deepkit.optimizers.SGD(rate, clipnorm=10.0), loss, run_eagerly=eagerly)
    return model


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [SKLearnClassifier, SKLearnRegressor, SKLearnTransformer])
def test_scikit_learns_own_checks(kind):
    loss = "categorical_crossentropy" if kind is SKLearnClassifier else "mse"
    wrapper = kind(linear, False, {"rate": 0.1, "loss": loss, "eagerly": True}, QUIET)
    results = check_estimator(wrapper, on_fail=None)
    failed = {each["check_name"] for each in results if each["status"] == "failed"}
    expected = {
        # For two classes, `decision_function` has two columns as in Keras, and these expect one.
        SKLearnClassifier: {"check_classifiers_train", "check_classifiers_classes"},
        SKLearnRegressor: {"check_regressor_multioutput"},  # it expects float64
    }
    assert len(results) > 30 and failed == expected.get(kind, set())


def test_a_search_through_a_pipeline_that_then_pickles(rng):
    x = rng.normal(50, 10, (40, 2))
    y = np.where(x[:, 0] > 50, "high", "low")
    network = SKLearnClassifier(linear, fit_kwargs={"epochs": 9, **QUIET})
    choices = [{"rate": rate, "loss": "categorical_crossentropy"} for rate in (0.0, 1.0)]
    grid = {"sklearnclassifier__model_kwargs": choices}
    search = GridSearchCV(make_pipeline(StandardScaler(), network), grid, cv=2).fit(x, y)
    assert search.best_index_ == 1 and search.best_estimator_[-1].epoch_ == 9
    twin = pickle.loads(pickle.dumps(search))
    assert twin.predict([[90, 50], [10, 50]]).tolist() == ["high", "low"]


def test_only_a_warm_start_trains_the_given_model():
    x, y = np.zeros((2, 1)), np.ones(2)
    model = linear(x, y[:, None], rate=0.25)
    cold = SKLearnRegressor(model, fit_kwargs=dict(QUIET))
    assert_close(cold.fit(x, y, epochs=3).fit(x, y).predict(x), np.full(2, 0.5))
    assert cold.fit_kwargs == QUIET and not model.get_weights()[1].any()
    warm = SKLearnRegressor(model, True, fit_kwargs=QUIET)
    assert_close(warm.fit(x, y).fit(x, y).predict(x), np.full(2, 0.75))
    assert_close(clone(warm).fit(x, y).predict(x), np.full(2, 0.875))
    assert_close(model.get_weights()[1][0], 0.75)


def test_a_warm_start_keeps_its_classes_and_takes_images():
    x = np.eye(4).reshape(4, 2, 2)
    wrapper = SKLearnClassifier(linear, True, {"loss": "categorical_crossentropy"}, QUIET)
    assert wrapper.fit(x, [1, 2, 3, 4]).fit(x[2:], [3, 4]).predict(x[2:]).tolist() == [3, 4]
    with pytest.raises(ValueError, match=r"also holds \[5\]"):
        wrapper.fit(x[2:], [3, 5])


def test_sample_weights_are_routed():
    with sklearn.config_context(enable_metadata_routing=True):
        wrapper = SKLearnRegressor(linear, fit_kwargs=QUIET).set_fit_request(sample_weight=True)
        pipeline = clone(make_pipeline(wrapper))
        pipeline.fit(np.zeros((2, 1)), [1, 9], sample_weight=np.array([2.0, 0.0]))
    assert_close(pipeline.predict([[0]])[0], 1)


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (lambda X, y: None, TypeError, "returns one"),
        (lambda X, y: deepkit.Sequential([layers.Dense(1)]), RuntimeError, "compile"),
    ],
)
def test_a_model_that_cant_train(model, error, message):
    with pytest.raises(error, match=message):
        SKLearnRegressor(model).fit([[0]], [0])


def test_without_scikit_learn_only_the_classes_are_missing():
    script = """import sys
sys.modules["sklearn"] = None
from deepkit import *
try:
    wrappers.SKLearnClassifier
except ImportError as error:
    print(error)"""
    assert "pip install -U scikit-learn" in run_python(script).stdout
