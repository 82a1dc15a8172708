"""What `fit`, `evaluate` and `predict` compute, against plain NumPy."""

import concurrent.futures
import copy
import io
import pickle
import sys

import numpy as np
import pytest

import deepkit
from deepkit import layers
from tests.helpers import assert_close, randn, run_python


def linear(kernel, optimizer="sgd", **options):
    model = deepkit.Sequential([deepkit.Input((len(kernel),)), layers.Dense(1, use_bias=False)])
    model.set_weights([kernel])
    model.compile(optimizer, "mse", **options)
    return model


@pytest.mark.parametrize("run_eagerly", [False, True])
def test_steps_and_epoch_means_with_a_ragged_batch(run_eagerly, rng):
    x, y, w = randn(rng, 10, 2), randn(rng, 10), randn(rng, 2, 1)
    model = linear(w, deepkit.optimizers.SGD(0.1), metrics=["mae"], run_eagerly=run_eagerly)
    logs = model.fit(x, y, batch_size=4, shuffle=False, validation_split=0.3, verbose=0).history
    errors, w = [], w[:, 0]
    for rows in (slice(0, 4), slice(4, 7)):
        errors += list(error := x[rows] @ w - y[rows])
        w = w - 0.1 * 2 * x[rows].T @ error / len(error)
    assert_close(model.get_weights()[0][:, 0], w)
    assert_close(
        [logs["loss"][0], logs["mae"][0]], [np.mean(np.square(errors)), np.mean(np.abs(errors))]
    )
    assert_close(logs["val_loss"][0], np.mean((x[7:] @ w - y[7:]) ** 2))
    assert_close(model.predict(x, batch_size=3, verbose=0)[:, 0], x @ w)


def test_sample_weights_reach_only_the_loss_and_weighted_metrics(rng):
    x, y, w, weights = randn(rng, 6, 2), randn(rng, 6), randn(rng, 2, 1), rng.uniform(size=6)
    model = linear(w, metrics=["mae"], weighted_metrics=["mae"])
    logs = model.evaluate(x, y, 4, sample_weight=weights, return_dict=True, verbose=0)
    error = np.abs((x @ w)[:, 0] - y)
    assert list(logs) == ["loss", "mae", "weighted_mae"]
    assert_close(
        logs, [np.mean(error**2 * weights), error.mean(), np.average(error, weights=weights)]
    )


def test_each_epoch_sees_every_sample_once_in_a_new_order():
    class Spy(deepkit.Model):
        def train_step(self, data):
            seen.extend(data.tolist())
            return {}

    seen, model = [], Spy()
    model.compile(run_eagerly=True)
    model.fit(np.arange(20), batch_size=6, epochs=2, verbose=0)
    assert sorted(seen[:20]) == sorted(seen[20:]) == list(range(20)) != seen[:20] != seen[20:]


def test_compiled_training_equals_eager_training(rng):
    x, y = rng.integers(0, 256, (37, 9, 9, 3), "uint8"), rng.integers(0, 10, 37)
    results = []
    for run_eagerly in (False, True):
        deepkit.utils.set_random_seed(1)
        inputs = deepkit.Input((9, 9, 3))
        h = layers.Conv2D(6, 3, padding="same", use_bias=False)(layers.Rescaling(1 / 255)(inputs))
        h = layers.ReLU()(layers.BatchNormalization()(h))
        h = layers.MaxPooling2D()(layers.Add()([h, layers.Conv2D(6, 1)(h)]))
        model = deepkit.Model(
            inputs, layers.Dense(10, "softmax")(layers.Dropout(0.3)(layers.Flatten()(h)))
        )
        model.compile(
            deepkit.optimizers.SGD(0.01, 0.9),
            "sparse_categorical_crossentropy",
            run_eagerly=run_eagerly,
        )
        results.append([model.fit(x, y, 20, 2, verbose=0).history, model.get_weights()])
    assert_close(*results, 1e-4)


def test_learning_rate_and_freezing_take_effect_without_compiling_again():
    x, model = np.ones((2, 1)), linear([[0.0]], deepkit.optimizers.SGD(0.25))
    model.fit(x, x, verbose=0)
    model.optimizer.learning_rate = 0.05
    model.fit(x, x, verbose=0)
    model.trainable = False
    with pytest.warns(UserWarning, match="no trainable weights"):
        model.fit(x, x, verbose=0)
    assert_close(model.get_weights(), [np.array([[0.55]])])


def test_a_generator_that_runs_dry_is_used_fully_and_reported():
    x, model = np.ones((2, 1)), linear([[0.0]], deepkit.optimizers.SGD(0.25))
    with pytest.warns(UserWarning, match="ran out after 1 batches of the 2"):
        history = model.fit(((x, x) for _ in range(3)), steps_per_epoch=2, epochs=5, verbose=0)
    assert history.epoch == [0, 1]
    assert_close(model.get_weights()[0], np.array([[1 - 0.5**3]]))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_trains_on_by_itself(duplicate):
    x, model = np.ones((2, 1)), linear([[0.0]], deepkit.optimizers.SGD(0.1, momentum=0.5))
    model.fit(x, x, verbose=0)
    twin = duplicate(model)
    twin.fit(x, x, verbose=0)
    assert [m.get_weights()[0].item() for m in (model, twin)] == pytest.approx([0.2, 0.46])


def test_callbacks_hear_each_event_and_can_stop_training():
    class Spy(deepkit.callbacks.Callback):
        def on_batch_end(self, batch, logs=None):
            events.append(batch)

        def on_test_end(self, logs=None):
            events.append("tested")

        def on_epoch_end(self, epoch, logs=None):
            events.append(sorted(logs))
            self.model.stop_training = epoch == 1

    events, x = [], np.ones((5, 1))
    model = linear([[0.0]], steps_per_execution=2)
    model.fit(x, x, 1, 9, 0, [Spy()], validation_data=(x, x), validation_freq=2)
    assert events == [1, 3, 4, ["loss"], 1, 3, 4, "tested", ["loss", "val_loss"]]


@pytest.mark.parametrize("run_eagerly", [False, True])
def test_ctrl_c_leaves_the_model_at_a_finished_step(run_eagerly):
    # Each step moves every weight by exactly 1, so any half-made step would show.
    script = f"""
        import signal, threading, numpy as np, deepkit
        from deepkit import layers, ops
        class Counter(layers.Layer):
            def build(self, shape):
                self.parts = [self.add_weight((20000,), "zeros") for _ in range(4)]
            def call(self, x):
                return x * 0 - sum(ops.sum(part) for part in self.parts)
        model = deepkit.Sequential([Counter()])
        model.compile(deepkit.optimizers.SGD(1.0), lambda y, p: p, run_eagerly={run_eagerly})
        x = np.ones((1000, 1))
        model.fit(x[:1], x[:1], verbose=0)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def press_after(delay):
            if hasattr(signal, "setitimer"):  # which can strike anywhere, as it needs no GIL
                signal.signal(signal.SIGALRM, signal.default_int_handler)
                signal.setitimer(signal.ITIMER_REAL, delay)
            else:
                threading.Timer(0.05 + delay, signal.raise_signal, [signal.SIGINT]).start()
        for delay in np.random.default_rng(0).uniform(0.001, 0.03, 40):
            try:
                press_after(delay)
                model.fit(x, x, batch_size=1, epochs=1000, verbose=0)
            except KeyboardInterrupt:
                assert np.unique(model.get_weights()).tolist() == [int(model.optimizer.iterations)]
        print(int(model.optimizer.iterations))
    """
    assert int(run_python(script).stdout) > 1


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.mark.parametrize(
    ("screen", "verbose", "has_bar"),
    [(Terminal, 1, True), (Notebook, "auto", True), (io.StringIO, 1, False), (Terminal, 2, False)],
)
def test_progress_output(screen, verbose, has_bar, monkeypatch):
    monkeypatch.setattr(sys, "stdout", screen())
    x = np.ones((6, 1))
    linear([[1.0]]).fit(x, 3 * x, 2, 2, verbose, validation_data=(x, x))
    text = sys.stdout.getvalue()
    assert ("\r" in text, "1/3 |" in text) == (has_bar, has_bar)
    lines = [line.rpartition("\r")[2] for line in text.split("\n")]
    assert lines[::2] == ["Epoch 1/2", "Epoch 2/2", ""]
    assert all(line.startswith("3/3 - ") and " - val_loss: " in line for line in lines[1::2])


def test_repeated_small_predictions_follow_every_change():
    scaling = layers.Rescaling(2.0)
    model = deepkit.Sequential(
        [deepkit.Input((2,)), scaling, layers.Dense(1, kernel_initializer="ones")]
    )
    x = np.ones((1, 2), "float32")

    def thrice(x):
        results = [model.predict(x, verbose=0) for _ in range(3)]
        assert results[1] is not results[2] and results[2].flags.writeable
        return {each.item() for each in results}

    assert thrice(x) == {4}
    assert thrice(3 * x) == thrice(3 * x.astype("float64")) == {12}
    scaling.scale = 5.0
    assert thrice(x) == {10}
    model.layers[-1].bias.assign([1.0])
    assert thrice(x) == {11}


def test_threads_can_predict_with_one_model(rng):
    model = deepkit.Sequential([deepkit.Input((3,)), layers.Dense(2, use_bias=False)])
    inputs = [rng.standard_normal((1 + n % 3, 3), "float32") for n in range(400)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: model.predict(x, verbose=0), inputs))
    assert_close(results, [x @ model.get_weights()[0] for x in inputs])
