"""The arguments of `compile` and `fit`, and the faults that other frameworks have had there."""

import numpy as np
import pandas as pd
import pytest

import deepkit
from deepkit import layers
from deepkit.optimizers import SGD
from tests.helpers import assert_close, randn


def linear(kernel, optimizer="sgd", loss="mse", activation=None, **options):
    inputs, units = np.shape(kernel)
    top = layers.Dense(units, activation, use_bias=False)
    model = deepkit.Sequential([deepkit.Input((inputs,)), top], name="linear")
    model.set_weights([kernel])
    model.compile(optimizer, loss, **options)
    return model


def batches_of(x, **options):
    class Spy(deepkit.Model):
        def train_step(self, data):
            seen.append(data.tolist())
            return {}

    seen, model = [], Spy()
    model.compile(run_eagerly=True)
    model.fit(x, verbose=0, **options)
    return seen


def test_full_batches_and_fractional_epochs():
    x = np.arange(40)
    assert batches_of(x, batch_size="full", epochs=2, shuffle=False) == [list(x)] * 2
    seen = batches_of(x, batch_size=4, epochs=2.3, initial_epoch=1, shuffle=False)
    assert [batch[0] for batch in seen] == [*range(0, 40, 4), 0, 4, 8]
    assert len(batches_of(x, batch_size=4, epochs=0.01)) == 1


def test_sampled_batches_are_full_sized_and_drawn_with_replacement():
    seen = batches_of(np.arange(10), batch_size=4, epochs=50, shuffle="sample")
    assert np.shape(seen) == (150, 4)
    assert any(len(set(batch)) < 4 for batch in seen)
    assert 35 < np.bincount(np.ravel(seen)).min() <= np.bincount(np.ravel(seen)).max() < 85


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": 1.5}, "steps_per_epoch"),
        ({"epochs": np.inf}, "finite"),
        ({"epochs": -1}, "at least 0"),
        ({"batch_size": "full"}, "makes its own batches"),
        ({"shuffle": "sample"}, "makes its own batches"),
    ],
)
def test_options_that_cannot_work_say_so(options, message):
    with pytest.raises(ValueError, match=message):
        batches_of(iter([np.ones(3)]), **options)


@pytest.mark.parametrize("run_eagerly", [False, True])
def test_history_holds_the_loss_of_each_batch(run_eagerly):
    x, model = np.ones((4, 1)), linear([[0.0]], SGD(0.25), run_eagerly=run_eagerly)
    history = model.fit(x, x, batch_size=2, epochs=1.5, validation_data=(x, x), verbose=0)
    assert history.batch_losses == [1, 1 / 4, 1 / 16]
    assert history.history == {"loss": [5 / 8, 1 / 16], "val_loss": [1 / 16, 1 / 64]}


def test_the_configuration_can_be_printed(capsys):
    rate = deepkit.optimizers.schedules.ExponentialDecay(0.1, 10, 0.5)
    top = layers.Dense(1, kernel_regularizer=deepkit.regularizers.L2(0.5), name="top")
    model = deepkit.Sequential([deepkit.Input((2,)), top], name="m")
    model.compile(SGD(rate, 0.9, clipnorm=1), "mse", metrics=["mae"])
    x, stop = np.ones((10, 2)), deepkit.callbacks.StopAtLoss(0.1)
    model.fit(x, x[:, 0], 4, 1.5, 0, [stop], 0.2, print_config=True)
    assert capsys.readouterr().out.splitlines() == [
        "Model       m, 3 trainable weights",
        "Optimizer   SGD(learning_rate=ExponentialDecay(initial_learning_rate=0.1, decay_steps=10, "
        "decay_rate=0.5), momentum=0.9, clipnorm=1)",
        "Loss        mse",
        "Penalties   L2(l2=0.5) on m/top/kernel",
        "Metrics     mae",
        "Data        8 samples, shuffled, 4 at a time",
        "Validation  2 samples in one batch",
        "Epochs      1.5, of 2 steps",
        "Callbacks   StopAtLoss",
        "Steps       compiled",
    ]


def test_class_weight_follows_one_hot_rows_and_spares_validation(rng):
    x, w, labels = randn(rng, 6, 2), randn(rng, 2, 3), np.array([0, 1, 2, 2, 0, 1])
    y, p = np.eye(3)[labels], np.exp(x @ w) / np.exp(x @ w).sum(1, keepdims=True)
    each, weights = -np.log(p[np.arange(6), labels]), {2: 5.0, 1: 0.25}
    model = linear(w, SGD(0.0), "categorical_crossentropy", "softmax")
    logs = model.fit(x, y, class_weight=weights, validation_data=(x, y), verbose=0).history
    weighted = np.mean(each * np.array([1, 0.25, 5])[labels])
    assert_close([logs["loss"][0], logs["val_loss"][0]], [weighted, each.mean()])
    assert_close(model.train_on_batch(x, y, class_weight=weights), weighted)
    assert_close(model.test_on_batch(x, y, np.arange(6)), np.mean(each * np.arange(6)))
    assert_close(model.predict_on_batch(x), p)


def test_several_outputs_with_weights_of_all_kinds(rng):
    x, a, b, weights = randn(rng, 6, 1), randn(rng, 6, 1), randn(rng, 6, 1), rng.uniform(size=6)
    inputs = deepkit.Input((1,))
    ends = [layers.Rescaling(2.0, name="a")(inputs), layers.Rescaling(3.0, name="b")(inputs)]
    model = deepkit.Model(inputs, ends)
    model.compile("sgd", ["mse", "mae"], {"b": 0.5}, [deepkit.metrics.MeanAbsoluteError("off")])
    logs = model.evaluate(x, {"b": b, "a": a}, 4, 0, {"a": weights}, return_dict=True)
    first, second = np.mean((2 * x - a)[:, 0] ** 2 * weights), np.abs(3 * x - b).mean()
    assert logs == pytest.approx(
        {
            "loss": first + second / 2,
            "a_loss": first,
            "b_loss": second,
            "a_off": np.abs(2 * x - a).mean(),
            "b_off": second,
        },
        rel=1e-5,
    )


def test_frozen_batch_norm_uses_and_keeps_its_statistics(rng):
    norm = layers.BatchNormalization(trainable=False)
    top = layers.Dense(1, use_bias=False, kernel_initializer="ones")
    model = deepkit.Sequential([deepkit.Input((1,)), norm, top])
    norm.set_weights(stored := [np.array([value]) for value in (2.0, 0.5, 1.0, 4.0)])
    model.compile("sgd", "mse")
    x = randn(rng, 8, 1) + 5
    loss = model.train_on_batch(x, np.zeros(8))
    assert_close(loss, np.mean((2 * (x - 1) / np.sqrt(4 + 1e-3) + 0.5) ** 2))
    assert_close(norm.get_weights(), stored, 0)


def test_best_weights_are_restored_though_training_runs_to_its_end():
    x, model = np.ones((2, 1)), linear([[0.0]], SGD(0.25))
    stop = deepkit.callbacks.EarlyStopping(patience=9, restore_best_weights=True)
    model.fit(x, x, epochs=4, validation_data=(x, 0.75 * x), callbacks=[stop], verbose=0)
    assert model.get_weights()[0].item() == 0.75


def test_a_dropout_seed_fixes_a_sequence_of_masks_and_evaluate_uses_none():
    runs, x = [], np.ones((1, 400))
    for _ in range(2):
        top = layers.Dense(1, kernel_initializer=deepkit.initializers.RandomNormal(seed=1))
        model = deepkit.Sequential([layers.Dropout(0.5, seed=3), top])
        model.compile(SGD(0.0), "mse")
        runs.append(model.fit(x, np.zeros(1), epochs=4, verbose=0).batch_losses)
    assert runs[0] == runs[1] and len(set(runs[0])) == 4
    assert_close(model.evaluate(x, np.zeros(1), verbose=0), model.get_weights()[0].sum() ** 2)


def test_pandas_rows_count_by_position_and_the_last_are_held_out():
    x = pd.DataFrame({"a": [1.0, 2.0, 3.0, 4.0]}, index=[3, 2, 1, 0])
    y = pd.Series([1.0, 2.0, 3.0, 7.0], index=[0, 1, 2, 3])
    history = linear([[1.0]]).fit(x, y, validation_split=0.25, verbose=0)
    assert history.history == {"loss": [0.0], "val_loss": [9.0]}


def test_validation_runs_after_the_epochs_that_are_listed():
    x, model = np.ones((4, 1)), linear([[0.0]], SGD(0.25))
    options = {"validation_freq": [1, 3], "validation_steps": 1, "validation_batch_size": 1}
    held_out = x, np.array([1.0, 9.0, 9.0, 9.0]), np.full(4, 2.0)
    history = model.fit(x, x, epochs=4, validation_data=held_out, verbose=0, **options)
    assert history.history["val_loss"] == [2 / 4, 2 / 64]
