"""Ordinary mistakes stop before the first step, with the cause and the fix."""

import numpy as np
import pytest

import deepkit
from deepkit import layers
from tests.helpers import assert_close

X, Y = np.ones((40, 4), "float32"), np.arange(40) % 3
SPARSE = "sparse_categorical_crossentropy"


def changed(array, value):
    array = array.astype(type(value))
    array[-1] = value
    return array


@pytest.mark.parametrize(
    ("loss", "x", "y", "message"),
    [
        (SPARSE, X, Y[:-1], "x has 40; y has 39"),
        (SPARSE, X[:, :3], Y, r"'pixels' expects shape \(None, 4\), but got \(8, 3\)"),
        ("categorical_crossentropy", X, Y, "output 'top'.*integer labels: use 'sparse_categorical"),
        (SPARSE, X, np.eye(3)[Y], "output 'top'.*look like one-hot"),
        (SPARSE, X, changed(Y, 3), "from 0 to 2, but these occur: 3"),
        (SPARSE, X, changed(Y, -1), "from 0 to 2, but these occur: -1"),
        (SPARSE, X, changed(Y, 0.5), "whole numbers, but 0.5"),
        (SPARSE, X, np.array(["a", "b"] * 20), "Labels must be numbers"),
        ("binary_crossentropy", X, Y, "0 or 1, but go from 0 to 2"),
        ("mse", X, np.ones((40, 2)), r"shape \(8, 3\), but got shape \(8, 2\)"),
        (SPARSE, changed(X, np.nan), Y, "`x` must hold numbers, but holds NaN, first in sample 39"),
        (SPARSE, X, None, "needs targets"),
        (SPARSE, X[:0], Y[:0], "no samples"),
        (None, X, Y, "There is no loss"),
    ],
)
def test_bad_data_change_nothing(loss, x, y, message):
    model = deepkit.Sequential(
        [deepkit.Input((4,), name="pixels"), layers.Dense(3, "softmax", name="top")]
    )
    model.compile("sgd", loss)
    before = model.get_weights()
    with pytest.raises(ValueError, match=message):
        model.fit(x, y, batch_size=8, shuffle=False, verbose=0)
    assert_close(model.get_weights(), before, 0)


def test_bad_labels_in_a_generator_stop_at_their_batch():
    model = deepkit.Sequential([layers.Dense(3, "softmax")])
    model.compile("sgd", SPARSE)
    with pytest.raises(ValueError, match="these occur: 7"):
        model.fit(iter([(X, Y), (X, changed(Y, 7))]), verbose=0)
    assert int(model.optimizer.iterations) == 1


def test_validation_data_are_checked_before_training():
    model = deepkit.Sequential([layers.Dense(3, "softmax")])
    model.compile("sgd", SPARSE)
    with pytest.raises(ValueError, match=r"validation data.*these occur: 3"):
        model.fit(X, Y, validation_data=(X, Y + 1), verbose=0)
    assert int(model.optimizer.iterations) == 0


def test_nan_in_targets_only_warns():
    model = deepkit.Sequential([layers.Dense(1)])
    model.compile("sgd", "mse")
    with (
        pytest.warns(UserWarning, match="The loss became NaN"),
        pytest.warns(UserWarning, match="`y` holds NaN, first in sample 39"),
    ):
        model.fit(X, changed(Y, np.nan), verbose=0)
    assert int(model.optimizer.iterations) == 2


def test_missing_channel_axis():
    message = r"'first' \(Conv2D\).*Expected 4 axes.*got 3.*channel axis.*x\[\.\.\., None\]"
    with pytest.raises(ValueError, match=message):
        deepkit.Sequential([deepkit.Input((28, 28)), layers.Conv2D(4, 3, name="first")])
    with pytest.raises(ValueError, match=message):
        deepkit.Sequential([layers.Conv2D(4, 3, name="first")]).predict(np.ones((2, 9, 9)))
    with pytest.raises(ValueError, match="channel axis is missing"):
        deepkit.Sequential([deepkit.Input((9, 9, 3)), layers.Flatten()]).predict(np.ones((2, 9, 9)))


@pytest.mark.parametrize(
    ("mistake", "meant"),
    [
        (lambda model: model.compile("adma", "mse"), "adam"),
        (lambda model: model.compile("sgd", "categorical_crosentropy"), "categorical_crossentropy"),
        (lambda model: model.compile("sgd", "mse", metrics=["acuracy"]), "accuracy"),
        (lambda model: layers.Dense(1, activation="rleu"), "relu"),
        (lambda model: layers.Dense(1, activaton="relu"), "activation"),
        (lambda model: layers.Dense(1, kernel_initializer="he_norml"), "he_normal"),
        (lambda model: layers.Conv2D(1, 1, padding="sam"), "same"),
        (lambda model: deepkit.optimizers.Adam(learningrate=1), "learning_rate"),
        (lambda model: model.get_layer("tpo"), "top"),
    ],
)
def test_misspelt_names_get_a_suggestion(mistake, meant):
    with pytest.raises((ValueError, TypeError), match=f"Did you mean '{meant}'"):
        mistake(deepkit.Sequential([layers.Dense(1, name="top")]))


def test_fit_before_compile():
    with pytest.raises(RuntimeError, match=r"compiled before `fit`.*model\.compile"):
        deepkit.Sequential([layers.Dense(1)]).fit(X, Y)


def test_arguments_that_are_not_built_say_so():
    with pytest.raises(NotImplementedError, match="lora_rank=2"):
        layers.Dense(1, lora_rank=2)


def test_an_error_in_a_layer_has_a_short_traceback():
    class Wrong(layers.Layer):
        def call(self, x):
            return x @ x

    model = deepkit.Sequential([Wrong(name="mine")])
    with pytest.raises(
        ValueError, match=r"'mine' \(Wrong\), on inputs of shape \(32, 4\)"
    ) as caught:
        model.predict(X, verbose=0)
    assert len(caught.traceback) <= 3
    assert "x @ x" in str(caught.traceback[-1].statement)
