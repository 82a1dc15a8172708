"""The report of `diagnose`, and what `fit` says at once. `tests/manual` has the catalogue."""

import html
import random
import warnings

import numpy as np
import pytest

import deepkit
from deepkit import layers, optimizers

X = np.random.default_rng(0).normal(size=(320, 3)).astype("float32")
Y = X @ np.array([1, -1, 0.5], "float32")


def small(optimizer="adam", name=None, **options):
    model = deepkit.Sequential([layers.Dense(8, "relu", name=name), layers.Dense(1)])
    model.compile(optimizer, "mse", **options)
    return model


def test_fit_says_once_that_it_is_at_chance_and_the_report_says_why():
    name = "<script>$x$"
    model = small(optimizers.SGD(1e-7), name)
    with pytest.warns(
        UserWarning, match=r"no better than chance: its loss .*`model.diagnose"
    ) as said:
        model.fit(X, Y, epochs=5, verbose=0)
        model.fit(X, Y, epochs=5, verbose=0)
    assert len(said) == 1 and "\n" not in str(said[0].message)
    (finding,) = report = model.diagnose(X, Y)
    assert finding.title == "The learning rate is too low" and "1e-7" in finding.evidence
    assert finding.fix in str(report) and finding.fix.startswith("model.compile(optimizers.SGD(")
    page = report._repr_html_()
    assert page.count("<img") == 2 and "<script" not in page
    assert html.escape(finding.title) in page


def test_a_sound_model_gets_no_finding_and_trains_on_as_if_nobody_had_looked():
    class Counting(layers.Layer):
        calls = 0

        def call(self, x):
            self.calls += 1
            return x * random.uniform(0.999, 1)

    def trained(is_diagnosed):
        deepkit.utils.set_random_seed(1)
        stack = [layers.Dense(8, "relu"), layers.Dropout(0.05), Counting(), layers.Dense(1)]
        model = deepkit.Sequential(stack)
        model.compile(optimizers.Adam(0.05), "mse", metrics=["mae"], run_eagerly=True)
        model.fit(X, Y, epochs=2, verbose=0)
        if is_diagnosed:
            report = model.diagnose(X, Y, validation_data=(-X[:50], -Y[:50]))
            assert (
                not report and "nothing found" in str(report) and "Before training" in str(report)
            )
        state = [v.numpy() for v in model.variables + model.metrics_variables]
        history = model.fit(X, Y, verbose=0).history
        return state, history, stack[2].calls, model.get_weights(), np.random.random()

    np.testing.assert_equal(trained(True), trained(False))


def test_a_model_that_has_not_trained_is_tried_and_left_untrained():
    model = small(optimizers.SGD(30.0))
    assert model.diagnose(X, Y)[0].title == "The learning rate is too high"
    assert not model.optimizer.built and np.isfinite(model.get_weights()[0]).all()


def test_gaps_in_the_data_are_found_before_anything_runs():
    x = X.copy()
    x[7, 1] = np.inf
    (finding,) = small().diagnose(x, Y)
    assert finding.title == "`x` holds infinity" and "sample 7" in finding.evidence


def test_it_needs_compile_and_data():
    with pytest.raises(RuntimeError, match=r"`diagnose` needs .* `model.compile"):
        deepkit.Sequential([layers.Dense(1)]).diagnose(X, Y)
    with pytest.raises(ValueError, match="same number of samples"):
        small().diagnose(X, Y[:9])
    with pytest.raises(ValueError, match="make it anew"):
        small().diagnose(batch for batch in ())


def test_accuracy_of_a_regression_is_doubted_at_once():
    with pytest.warns(UserWarning, match=r"this is a regression.*\['mae'\]"):
        small(metrics=["accuracy"], run_eagerly=True).train_on_batch(X, Y)
    with warnings.catch_warnings(action="error"):
        small(metrics=["accuracy"], run_eagerly=True).train_on_batch(X, Y > 0)


def test_channels_in_the_wrong_place_are_named():
    model = deepkit.Sequential([deepkit.Input((8, 9, 3)), layers.Flatten()])
    with pytest.raises(ValueError, match=r"must come last: use `np.moveaxis\(x, 1, -1\)`"):
        model(np.ones((2, 3, 8, 9)))


def test_a_model_with_a_step_of_its_own_and_no_call_has_its_data_examined():
    class Own(deepkit.Model):
        def train_step(self, data):
            return {}

    (model := Own()).compile(optimizer=None)
    (finding,) = model.diagnose(X, validation_data=(255 * X,))
    assert finding.title == "The validation data are on another scale" and not model.diagnose(X)
