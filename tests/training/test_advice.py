"""A teacher's warnings come once, and right programs get none. Any other warning is an error."""

import numpy as np
import pytest

import deepkit
from deepkit import layers, losses, ops

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(40, 4)), np.arange(40) % 2
PIXELS = RNG.integers(0, 256, (8, 8, 8, 1), "uint8")
SPARSE, BINARY = "sparse_categorical_crossentropy", "binary_crossentropy"


def fit(line, loss, x=X, y=Y, run_eagerly=True, optimizer="sgd", **options):
    model = line if isinstance(line, deepkit.Model) else deepkit.Sequential(line)
    model.compile(optimizer, loss, run_eagerly=run_eagerly)
    model.fit(x, y, epochs=2, verbose=0, **options)
    return model


def warns_once(pattern, *arguments, **options):
    with pytest.warns(UserWarning, match=pattern) as caught:
        fit(*arguments, **options)
    assert [warning.filename for warning in caught] == [__file__]


class Subclassed(deepkit.Model):
    def __init__(self, finish):
        super().__init__()
        self.dense, self.finish = layers.Dense(2), finish

    def call(self, x):
        return self.finish(self.dense(x))


def logits(kind=losses.SparseCategoricalCrossentropy):
    return kind(from_logits=True)


@pytest.mark.parametrize("run_eagerly", [False, True])
@pytest.mark.parametrize(
    ("make", "pattern"),
    [
        (lambda: ([layers.Dense(2, "softmax")], logits()), "through a softmax already"),
        (lambda: (Subclassed(ops.softmax), logits()), "through a softmax already"),
        (lambda: ([layers.Dense(1, "sigmoid")], logits(losses.BinaryCrossentropy)), "a sigmoid"),
        (lambda: ([layers.Dense(2)], SPARSE), "raw scores.*activation='softmax'"),
        (lambda: ([layers.Dense(1), layers.Reshape(())], BINARY), "raw scores.*'sigmoid'"),
        (lambda: (Subclassed(ops.tanh), SPARSE), "raw scores"),
        (lambda: ([layers.Dense(1), layers.Activation("softmax")], BINARY), "over one unit"),
    ],
)
def test_an_output_that_does_not_suit_its_loss(make, pattern, run_eagerly):
    warns_once(pattern, *make(), run_eagerly=run_eagerly, validation_data=(X, Y))


@pytest.mark.parametrize(
    "make",
    [
        lambda: ([layers.Dense(2)], logits()),
        lambda: ([layers.Dense(2, "softmax"), layers.Dense(2)], logits()),
        lambda: ([layers.Dense(2, "log_softmax")], logits()),
        lambda: ([layers.Dense(2, "softmax"), layers.Flatten()], SPARSE),
        lambda: ([layers.Dense(1, "sigmoid")], BINARY),
        lambda: ([layers.Dense(1)], "mse"),
        lambda: (Subclassed(lambda x: 0.9 * ops.softmax(x) + 0.05), SPARSE),
        lambda: (Subclassed(lambda x: ops.softmax(x) / 2 + ops.softmax(-x) / 2), SPARSE),
        lambda: ([layers.Dense(2)], lambda y, p: losses.get(SPARSE)(y, p, from_logits=True)),
    ],
)
def test_outputs_that_suit_their_losses(make):
    assert int(fit(*make()).optimizer.iterations) == 4


def head():
    return [layers.Flatten(), layers.Dense(1)]


@pytest.mark.parametrize(
    ("make", "x"),
    [
        (head, PIXELS),
        (head, PIXELS.reshape(8, 64).astype("float32")),
        (lambda: [layers.Conv2D(1, 3), *head()], PIXELS * 0.99),
        (lambda: [deepkit.Sequential([layers.MaxPooling2D()]), deepkit.Sequential(head())], PIXELS),
    ],
)
def test_unscaled_pixels(make, x):
    warns_once("0 to 255.*Rescaling", make(), "mae", x, Y[:8])
    warns_once("0 to 255", make(), "mae", iter([(x, Y[:8])] * 2), None, steps_per_epoch=1)


@pytest.mark.parametrize(
    ("make", "x"),
    [
        (head, PIXELS / 255),
        (head, RNG.uniform(0, 255, (8, 64))),
        (head, PIXELS.reshape(8, 64)[:, :9]),
        (head, PIXELS.astype(int) - 20),
        (lambda: [layers.Rescaling(1 / 255), *head()], PIXELS),
        (lambda: [deepkit.Sequential([layers.Rescaling(1 / 255)]), *head()], PIXELS),
        (lambda: [layers.Lambda(lambda x: x / 255), *head()], PIXELS),
        (lambda: [layers.Conv2D(1, 3), layers.BatchNormalization(), *head()], PIXELS),
        (lambda: [layers.Conv2D(1, 3, trainable=False), *head()], PIXELS),
        (lambda: [layers.Embedding(256, 2), *head()], PIXELS.reshape(8, 64)),
        (
            lambda: deepkit.Model(x := deepkit.Input((64,)), layers.Dense(1)(x / 255)),
            PIXELS.reshape(8, 64),
        ),
    ],
)
def test_inputs_that_are_scaled_or_no_pixels(make, x):
    assert int(fit(make(), "mae", x, Y[:8]).optimizer.iterations) == 2


SORTED = np.arange(40) // 10


@pytest.mark.parametrize(
    ("loss", "y", "share", "pattern"),
    [
        (SPARSE, SORTED, 0.25, "training never sees the classes 3\\."),
        ("categorical_crossentropy", np.eye(4)[SORTED[::-1]], 0.5, "never sees the classes 0, 1"),
        (SPARSE, np.r_[np.arange(28) % 3, [3] * 12], 0.3, "never sees the classes 3"),
        (SPARSE, SORTED, 0.1, "validation sees only the classes 3"),
    ],
)
def test_a_split_of_sorted_data(loss, y, share, pattern):
    warns_once(pattern, [layers.Dense(4, "softmax")], loss, X, y, validation_split=share)


@pytest.mark.parametrize(
    ("loss", "y"),
    [(SPARSE, np.arange(40) % 4), (SPARSE, np.r_[np.arange(39) % 3, 3]), ("mse", SORTED[:, None])],
)
def test_splits_that_are_fair_or_not_of_classes(loss, y):
    model = fit([layers.Dense(4, "softmax")], loss, X, y, validation_split=0.25)
    assert len(model.history.history["val_loss"]) == 2


def test_a_loss_that_turns_nan_names_its_step_and_the_way_to_its_op():
    def line():
        return [layers.Dense(1, kernel_initializer="zeros")]

    def loss(y, p):  # each step lowers p by 0.01
        return p + 0 * ops.sqrt(p + 0.055)

    x, options = np.zeros((40, 1)), {"batch_size": 10, "run_eagerly": False}
    warns_once("NaN in step 3 of epoch 2.*detect_nan", line(), loss, x, **options)
    with pytest.raises(FloatingPointError, match="`sqrt` made a NaN"), deepkit.detect_nan():
        fit(line(), loss, x, **options)
    stop = deepkit.callbacks.TerminateOnNaN()  # it says so itself
    assert len(fit(line(), loss, x, callbacks=[stop], **options).history.batch_losses) == 7


def test_a_loss_that_explodes_blames_the_learning_rate():
    fast = deepkit.optimizers.SGD(1e6)
    warns_once("lower the learning rate", [layers.Dense(1)], "mse", optimizer=fast, batch_size=4)
