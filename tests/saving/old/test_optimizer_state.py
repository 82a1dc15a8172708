"""An optimizer from Keras 1 or 2 takes the step that it would have taken there."""

import numpy as np
import pytest

import deepkit
from deepkit.models import load_model
from tests.helpers import assert_close, randn
from tests.saving.old.files import add_training, layer, loaded_and_saved_again, sequential, write

RATE, STEPS = 0.1, 30
MEMORIES = {"beta_1": 0.9, "beta_2": 0.99}


def sgd(g, velocity):
    return RATE / (1 + 0.5 * STEPS) * g - 0.9 * velocity


def rmsprop(g, square):
    return RATE * g / np.sqrt(0.9 * square + 0.1 * g**2)


def adagrad(g, total):
    return RATE * g / np.sqrt(total + g**2)


def adadelta(g, square, moves):
    return RATE * g * np.sqrt(moves / (0.95 * square + 0.05 * g**2))


def adam(g, mean, square):
    mean = (0.9 * mean + 0.1 * g) / (1 - 0.9 ** (STEPS + 1))
    return RATE * mean / np.sqrt((0.99 * square + 0.01 * g**2) / (1 - 0.99 ** (STEPS + 1)))


def adamax(g, mean, peak):
    return (
        RATE * (0.9 * mean + 0.1 * g) / (1 - 0.9 ** (STEPS + 1)) / np.maximum(0.99 * peak, abs(g))
    )


def nadam(g, mean, square):
    momentums = 0.9 * (1 - 0.96 ** (0.004 * np.arange(1, STEPS + 3)) / 2)
    ahead = momentums[-1] * (0.9 * mean + 0.1 * g) / (1 - momentums.prod())
    ahead += (1 - momentums[-2]) * g / (1 - momentums[:-1].prod())
    return RATE * ahead / np.sqrt((0.99 * square + 0.01 * g**2) / (1 - 0.99 ** (STEPS + 1)))


@pytest.mark.parametrize(
    ("version", "name", "config", "rule", "layout"),
    [  # a layout has the count (t), another number (p), slots (s) and placeholders (0)
        ("2.2.4", "SGD", {"momentum": 0.9, "decay": 0.5}, sgd, "ts"),
        ("2.2.4", "SGD", {"momentum": 0.0}, lambda g, unused: RATE * g, "ts"),
        ("2.2.4", "RMSprop", {"rho": 0.9}, rmsprop, "s"),
        ("2.3.1", "RMSprop", {"rho": 0.9}, rmsprop, "ts"),
        ("2.1.6", "Adagrad", {}, adagrad, "s"),
        ("2.1.6", "Adadelta", {"rho": 0.95}, adadelta, "ss"),
        ("2.0.2", "Adam", MEMORIES, adam, "tss"),
        ("2.2.4", "Adam", MEMORIES, adam, "tss0"),
        ("2.2.4", "Adamax", MEMORIES, adamax, "tss"),
        ("2.2.4", "Nadam", MEMORIES | {"schedule_decay": 0.004}, nadam, "tss"),
        ("2.3.1", "Nadam", MEMORIES | {"schedule_decay": 0.004}, nadam, "tpss"),
        ("2.8.0", "Nadam", MEMORIES | {"decay": 0.004}, nadam, "tpss"),
    ],
)
def test_the_next_step(tmp_path, version, name, config, rule, layout):
    rng = np.random.default_rng(0)
    x, y = randn(rng, 4, 3), randn(rng, 4, 2)
    weights = {"d/kernel:0": randn(rng, 3, 2), "d/bias:0": randn(rng, 2)}
    slots = [{n: 1 + w**2 + k for n, w in weights.items()} for k in range(layout.count("s"))]
    order = sorted(weights) if version == "2.0.2" else weights
    stored = [np.int64(STEPS)] * layout.count("t") + [np.float32(0)] * layout.count("p")
    stored += [each[n] for each in slots for n in order] + [np.zeros(1)] * 2 * layout.count("0")
    path = tmp_path / "old.h5"
    write(path, sequential((3,), layer("Dense", "d", units=2)), {"d": weights}, version)
    add_training(path, name, {"lr": RATE, **config}, {f"v{n}": v for n, v in enumerate(stored)})
    error = 2 * (x @ weights["d/kernel:0"] + weights["d/bias:0"] - y) / y.size
    expected = [
        w - rule(g, *(each[n] for each in slots))
        for (n, w), g in zip(weights.items(), [x.T @ error, error.sum(0)], strict=True)
    ]
    for model in loaded_and_saved_again(path):
        model.train_on_batch(x, y)
        assert_close(model.get_weights(), expected)


def dense(path, name, config, state=None):
    model = sequential((1,), layer("Dense", "d", units=1))
    write(path, model, {"d": {"kernel": [[0.0]], "bias": [0.0]}})
    return add_training(path, name, config, state)


def test_clipnorm_was_of_all_gradients_together(tmp_path):
    model = load_model(dense(tmp_path / "m.h5", "SGD", {"lr": 1.0, "clipnorm": 1.0}))
    model.train_on_batch(np.array([[0.75]]), np.array([[9.0]]))
    assert_close(model.get_weights(), [np.array([[0.6]]), np.array([0.8])])


def test_a_tiny_gradient_isnt_drowned_by_epsilon(tmp_path):
    model = load_model(dense(tmp_path / "m.h5", "RMSprop", {"lr": 1, "rho": 0, "epsilon": 1e-7}))
    model.train_on_batch(np.ones((1, 1)), np.array([[1e-4]]))
    assert_close(model.get_weights()[1], np.array([2e-4 / (2e-4 + 1e-7)]), 1e-3)


def test_theanos_slots_are_turned_with_their_kernels(tmp_path):
    conv = layer("Conv1D", "c", filters=1, kernel_size=[2], use_bias=False)
    kernel, path = np.reshape([1.0, 2], (2, 1, 1)), tmp_path / "m.h5"
    write(path, sequential((2, 1), conv), {"c": {"k": kernel}}, "2.0.2", "theano")
    add_training(path, "SGD", {"momentum": 0.5}, {"/iterations": 3.0, "param_1": 2 * kernel})
    model = load_model(path)
    model.train_on_batch(np.zeros((1, 2, 1)), np.zeros((1, 1, 1)))
    assert model.get_weights()[0].ravel().tolist() == [4, 2] and model.optimizer.iterations == 4


def test_a_state_that_doesnt_fit_warns(tmp_path):
    path = dense(tmp_path / "m.h5", "Adam", {"lr": 0.1}, {"t": 3, "m": np.ones((1, 1))})
    with pytest.warns(UserWarning, match="doesn't get the saved state"):
        assert load_model(path).optimizer.iterations == 0


def test_deepkits_own_decay_survives_an_h5_file(tmp_path):
    model = deepkit.Sequential([deepkit.Input((1,)), deepkit.layers.Dense(1)])
    model.compile(deepkit.optimizers.SGD(0.1, 0.9, decay=0.5), "mse")
    model.train_on_batch(np.ones((1, 1)), np.ones((1, 1)))
    model.save(tmp_path / "m.h5")
    again = load_model(tmp_path / "m.h5").optimizer
    assert again.decay == 0.5
    assert_close(again.variables, model.optimizer.variables)
