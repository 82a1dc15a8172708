"""Students' mistakes, each with words from the finding that must come first, and sound programs."""

import functools
import warnings

import numpy as np
import pytest

import deepkit
from deepkit import layers, ops, optimizers

MISTAKES, SOUND = [], []


def mistake(words):
    return lambda program: MISTAKES.append(pytest.param(program, words, id=program.__name__))


sound = SOUND.append


@functools.cache
def _sample():
    return deepkit.datasets.mnist.load_sample()


def digits(count=3000, scaled=True, part=0):
    x, y = (each[:count] for each in _sample()[part])
    return (x.astype("float32") / 255 if scaled else x)[..., None], y.astype("int32")


def other_digits(scaled=True):
    return digits(1000, scaled, part=1)


def table(count=2000, columns=6, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, columns)).astype("float32")
    y = 0.7 * x[:, 0] - 0.5 * x[:, 1] + 0.6 * np.sin(x[:, 2]) + rng.normal(0, 0.1, count)
    return x, y.astype("float32")


def words(count=2000, steps=60, real=10):
    x = np.zeros((count, steps), "int32")
    x[:, :real] = np.random.default_rng(0).integers(1, 50, (count, real))
    return x, ((x > 25).sum(axis=1) > real // 2).astype("float32")


def stack(x, *parts):
    return deepkit.Sequential([deepkit.Input(x.shape[1:]), *parts])


def classifier(last="softmax", **options):
    return [
        layers.Flatten(),
        layers.Dense(48, "relu", **options),
        layers.Dense(10, last, **options),
    ]


def convolutional():
    return [
        layers.Conv2D(8, 3, activation="relu"),
        layers.MaxPooling2D(),
        layers.Flatten(),
        layers.Dense(10, "softmax"),
    ]


def small(last=None):
    return [layers.Dense(24, "relu"), layers.Dense(1, last)]


def train(model, x, y, loss="sparse_categorical_crossentropy", optimizer="adam", **options):
    metrics = options.pop("metrics", ["accuracy"] * ("crossentropy" in str(loss)))
    model.compile(optimizer, loss, metrics=metrics)
    model.fit(x, y, verbose=0, **{"epochs": 5} | options)
    return model, x, y, options.get("validation_data")


def on_digits(*parts, count=3000, **options):
    x, y = digits(count)
    return train(stack(x, *parts), x, y, **options)


# Mistakes


@mistake("pixels are not scaled")
def bytes_for_pixels():
    x, y = digits(scaled=False)
    return train(stack(x, *convolutional()), x, y, epochs=1)


@mistake("scaled twice")
def rescaled_twice():
    return on_digits(layers.Rescaling(1 / 255), *classifier())


@mistake("another range")
def brightness_of_fractions():
    return on_digits(layers.RandomBrightness(0.1), *classifier())


@mistake("different scales")
def one_huge_column():
    x, y = table()
    x[:, 4] *= 1e5
    return train(stack(x, *small()), x, y, "mse")


@mistake("another scale")
def validation_as_bytes():
    return on_digits(*classifier(), validation_data=other_digits(scaled=False))


@mistake("unrelated")
def labels_backwards():
    x, y = digits()
    return train(stack(x, *classifier()), x, y[::-1])


@mistake("training lacks")
def split_of_sorted_data():
    x, y = digits()
    o = np.argsort(y)
    return train(stack(x, *classifier()), x[o], y[o], validation_split=0.25)


@mistake("different labels")
def joined_with_other_labels():
    x, y = digits(1000)
    return train(stack(x, *classifier()), np.concatenate([x, x]), np.concatenate([y, y[::-1]]))


@mistake("softmax is missing")
def no_softmax():
    return on_digits(*classifier("sigmoid"))


@mistake("applied twice")
def softmax_twice():
    return on_digits(*classifier(), layers.Softmax())


@mistake("after the last")
def dropout_last():
    x, y = table()
    return train(stack(x, *small(), layers.Dropout(0.4)), x, y, "mse")


@mistake("start at zero")
def zeros_init():
    return on_digits(*classifier(kernel_initializer="zeros"))


@mistake("no activation")
def linear_layers():
    x, _ = table()
    return train(
        stack(x, layers.Dense(24), layers.Dense(1)), x, x[:, 0] * x[:, 1], "mse", epochs=10
    )


@mistake("vanish")
def many_sigmoids():
    return on_digits(
        layers.Flatten(),
        *[layers.Dense(32, "sigmoid") for _ in range(7)],
        layers.Dense(10, "softmax"),
        optimizer="sgd",
    )


@mistake("lag behind")
def batch_norm_on_a_short_run():
    x, y = table()
    return train(
        stack(x, layers.BatchNormalization(), *small()),
        x * 5 + 30,
        y,
        "mse",
        optimizers.Adam(0.03),
        epochs=3,
        batch_size=200,
    )


@mistake("regularization is too strong")
def strong_l1():
    return on_digits(*classifier(kernel_regularizer=deepkit.regularizers.L1(0.1)))


@mistake("too low")
def tiny_rate():
    return on_digits(*classifier(), optimizer=optimizers.Adam(1e-7))


@mistake("standardi")
def sixteen_bit():
    x, y = digits()
    return train(stack(x, *classifier()), x * 65535, y, optimizer="sgd")


@mistake("standardi")
def years():
    x, y = table()
    return train(stack(x, *small()), x + 2000, y, "mse")


@mistake("adapt")
def not_adapted():
    x, y = table()
    x = x * np.float32([1, 0.01, 12, 6e4, 1, 300])
    return train(stack(x, layers.Normalization(), *small()), x, y, "mse")


@mistake("infinit")
def infinite():
    x, y = table()
    x[5, 1] = np.inf
    return train(stack(x, *small()), x, y, "mse")


@mistake("same inputs")
def all_zero():
    x, y = digits(scaled=False)
    x = (x / 256).astype("uint8")
    return train(stack(x, *classifier()), x, y)


@mistake("leak")
def leak():
    x, y = digits()
    return train(stack(x, *classifier()), x, y, validation_data=(x[:500], y[:500]))


@mistake("leak")
def target_in_x():
    x, y = table()
    x[:, 4] = y
    return train(stack(x, *small()), x, y, "mse")


@mistake("don't match")
def val_labels():
    x, y = digits()
    a, b = other_digits()
    return train(stack(x, *classifier()), x, y, validation_data=(a, (b + 1) % 10))


@mistake("another scale")
def val_not_standardized():
    x, y = table()
    a, b = table(500, seed=1)
    return train(stack(x, *small()), x, y, "mse", validation_data=(a * 3 + 5, b))


@mistake("another scale")
def val_inverted():
    x, y = digits()
    a, b = other_digits()
    return train(stack(x, *classifier()), x, y, validation_data=(1 - a, b))


@mistake("sorted")
def sorted_unshuffled():
    x, y = digits()
    o = np.argsort(y)
    return train(stack(x, *classifier()), x[o], y[o], shuffle=False)


@mistake("same label")
def one_class():
    x, y = digits()
    return train(stack(x, *classifier()), x, y // 10)


@mistake("targets are too large")
def prices():
    x, y = table()
    return train(stack(x, *small()), x, 3e5 + 8e4 * y, "mse", epochs=10)


@mistake("quantities")
def mse_on_labels():
    x, y = digits()
    return train(stack(x, layers.Flatten(), *small()), x, y, "mse")


@mistake("several labels")
def multi_label():
    x, _ = table()
    y = (x[:, :4] > 0).astype("float32")
    return train(
        stack(x, layers.Dense(24, "relu"), layers.Dense(4, "softmax")),
        x,
        y,
        "categorical_crossentropy",
    )


@mistake("reach")
def relu_out():
    x, y = table()
    return train(stack(x, *small("relu")), x, y, "mse")


@mistake("broadcast")
def broadcast():
    x, y = digits()
    return train(stack(x, layers.Flatten(), *small()), x, deepkit.utils.to_categorical(y), "mse")


@mistake("binary loss")
def bce_multi():
    x, y = digits()
    return train(stack(x, *classifier()), x, deepkit.utils.to_categorical(y), "binary_crossentropy")


@mistake("after the last")
def bn_after_softmax():
    return on_digits(*classifier(), layers.BatchNormalization())


@mistake("clips")
def relu_before_softmax():
    x, y = table()
    return train(
        stack(x, *small("relu"), layers.Activation("sigmoid")),
        x,
        (y > 0) * 1.0,
        "binary_crossentropy",
    )


@mistake("dropout rate")
def heavy_dropout():
    return on_digits(
        layers.Flatten(),
        layers.Dense(48, "relu"),
        layers.Dropout(0.95),
        layers.Dense(48, "relu"),
        layers.Dropout(0.95),
        layers.Dense(10, "softmax"),
    )


@mistake("too strong")
def heavy_noise():
    return on_digits(
        layers.GaussianNoise(0.99),
        layers.GaussianNoise(0.99),
        layers.GaussianNoise(0.99),
        *classifier(),
    )


@mistake("too strong")
def rotation():
    return on_digits(layers.RandomRotation(1.0), layers.RandomFlip(), *classifier())


@mistake("too large")
def big_init():
    return on_digits(*classifier(kernel_initializer=deepkit.initializers.RandomNormal(stddev=5)))


@mistake("too large")
def big_init_tanh():
    return on_digits(
        layers.Flatten(),
        *[
            layers.Dense(48, "tanh", kernel_initializer=deepkit.initializers.RandomNormal(stddev=1))
            for _ in range(4)
        ],
        layers.Dense(10, "softmax"),
    )


@mistake("too small")
def small_init():
    return on_digits(
        layers.Flatten(),
        *[
            layers.Dense(
                48, "relu", kernel_initializer=deepkit.initializers.RandomNormal(stddev=0.01)
            )
            for _ in range(6)
        ],
        layers.Dense(10, "softmax"),
        optimizer="sgd",
    )


@mistake("symmetry")
def ones_init():
    return on_digits(*classifier(kernel_initializer="ones"))


@mistake("dead")
def negative_bias():
    return on_digits(*classifier(bias_initializer=deepkit.initializers.Constant(-5)))


@mistake("hidden layer ends")
def hidden_softmax():
    return on_digits(
        layers.Flatten(),
        layers.Dense(48, "softmax"),
        layers.Dense(48, "softmax"),
        layers.Dense(10, "softmax"),
    )


@mistake("narrow")
def narrow():
    return on_digits(
        layers.Flatten(),
        layers.Dense(48, "relu"),
        layers.Dense(1, "tanh"),
        layers.Dense(10, "softmax"),
    )


@mistake("narrow")
def early_gap():
    return on_digits(
        layers.Conv2D(4, 3, activation="relu"),
        layers.GlobalAveragePooling2D(),
        layers.Dense(10, "softmax"),
    )


@mistake("same for every")
def layer_norm_of_one():
    return on_digits(layers.LayerNormalization(), *classifier())


@mistake("linear")
def linear_for_circle():
    x, _ = table(columns=3)
    return train(
        stack(x, layers.Dense(1, "sigmoid")),
        x,
        ((x**2).sum(1) < 2.37) * 1.0,
        "binary_crossentropy",
        epochs=10,
    )


@mistake("frozen")
def frozen_random():
    return on_digits(
        layers.Flatten(), layers.Dense(16, "relu", trainable=False), layers.Dense(10, "softmax")
    )


@mistake("frozen")
def all_frozen():
    x, y = digits()
    m = stack(x, *classifier())
    m.trainable = False
    return train(m, x, y)


@mistake("gradient reaches")
def rounding():
    return on_digits(
        layers.Flatten(),
        layers.Dense(48, "sigmoid"),
        layers.Lambda(ops.round),
        layers.Dense(10, "softmax"),
    )


@mistake("rewards")
def no_square():
    x, y = table()
    return train(stack(x, *small()), x, y, lambda t, p: ops.mean(t - p))


@mistake("rewards")
def no_minus():
    x, y = digits()
    return train(
        stack(x, *classifier()),
        x,
        deepkit.utils.to_categorical(y),
        lambda t, p: ops.sum(t * ops.log(p + 1e-7), -1),
    )


@mistake("NaN")
def log_zero():
    return on_digits(layers.Lambda(ops.log), *classifier())


@mistake("wrong axis")
def softmax_along_the_batch():
    return on_digits(*classifier(None), layers.Softmax(axis=0))


@mistake("mixed up")
def mean_along_the_batch():
    return on_digits(layers.Lambda(lambda x: x - ops.mean(x, axis=0)), *classifier())


@mistake("too small for")
def bn_batch1():
    x, y = table(500)
    return train(
        stack(x, layers.Dense(24), layers.BatchNormalization(), *small()),
        x,
        y,
        "mse",
        batch_size=1,
        epochs=2,
    )


@mistake("stays on")
def dropout_on():
    x, y = digits()
    i = deepkit.Input(x.shape[1:])
    h = layers.Dropout(0.7)(layers.Dense(48, "relu")(layers.Flatten()(i)), training=True)
    return train(deepkit.Model(i, layers.Dense(10, "softmax")(h)), x, y)


@mistake("too high")
def diverges():
    x, y = table()
    return train(stack(x, *small()), x, y, "mse", optimizers.SGD(2.0))


@mistake("too high")
def adam_01():
    return on_digits(*convolutional(), optimizer=optimizers.Adam(0.3))


@mistake("too low")
def zero_rate():
    return on_digits(*classifier(), optimizer=optimizers.Adam(0.0))


@mistake("schedule")
def fast_decay():
    return on_digits(
        *classifier(),
        optimizer=optimizers.Adam(optimizers.schedules.ExponentialDecay(1e-3, 1, 0.5)),
    )


@mistake("callback")
def scheduler():
    return on_digits(
        *classifier(),
        batch_size=1000,
        epochs=20,
        callbacks=[deepkit.callbacks.LearningRateScheduler(lambda e, r: r * 0.1**e)],
    )


@mistake("too few")
def full_batch():
    return on_digits(*classifier(), batch_size=3000, epochs=3)


@mistake("stopped")
def wrong_mode():
    return on_digits(
        *classifier(),
        batch_size=1500,
        epochs=50,
        callbacks=[deepkit.callbacks.EarlyStopping("loss", mode="max")],
    )


@mistake("clip")
def clipped():
    return on_digits(*classifier(), optimizer=optimizers.SGD(0.1, clipnorm=1e-4))


@mistake("decay")
def decay():
    return on_digits(*classifier(), optimizer=optimizers.AdamW(weight_decay=100.0))


@mistake("regulari")
def activity():
    return on_digits(*classifier(activity_regularizer=deepkit.regularizers.L1(1.0)))


@mistake("constraint")
def max_norm():
    return on_digits(*classifier(kernel_constraint=deepkit.constraints.MaxNorm(0.01)))


@mistake("class_weight")
def inverted_weights():
    x, y = table()
    return train(
        stack(x, *small("sigmoid")),
        x,
        (y > 1) * 1,
        "binary_crossentropy",
        class_weight={0: 50.0, 1: 1.0},
    )


@mistake("padding")
def post_padding():
    x, y = words()
    return train(
        stack(x, layers.Embedding(50, 8), layers.LSTM(16), layers.Dense(1, "sigmoid")),
        x,
        y,
        "binary_crossentropy",
        epochs=3,
    )


@mistake("never updates")
def no_apply():
    class Net(deepkit.Sequential):
        def train_step(self, d):
            with deepkit.GradientTape() as t:
                loss = self.compute_loss(y=d[1], y_pred=self(d[0]))
            t.gradient(loss, self.trainable_weights)
            return {"loss": loss}

    x, y = table()
    return train(Net(small()), x, y, "mse")


@mistake("inside `call`")
def in_call():
    class Net(deepkit.Model):
        def __init__(self):
            super().__init__()
            self.top = layers.Dense(1)

        def call(self, x):
            return self.top(layers.Dense(24, "relu")(x))

    return train(Net(), *table(320), "mse", epochs=2)


@mistake("overfit")
def small_digits():
    x, y = digits(60)
    return train(stack(x, *classifier()), x, y, epochs=100, validation_data=other_digits())


@mistake("imbalanc")
def rare_digit():
    x, y = table(3000)
    y = (y + np.random.default_rng(0).normal(size=3000) > 2) * 1
    return train(stack(x, *small("sigmoid")), x, y, "binary_crossentropy")


# Sound programs
@sound
def linear():
    x, y = table()
    return train(stack(x, layers.Dense(1)), x, y, "mse", "sgd")


@sound
def sgd():
    return on_digits(*classifier(), optimizer="sgd", count=5000)


@sound
def noisy():
    x, y = table()
    y = y + np.random.default_rng(1).normal(size=2000).astype("float32") * 2
    return train(stack(x, *small()), x, y, "mse", epochs=10, validation_split=0.2)


@sound
def pca():
    x = digits()[0].reshape(-1, 784)
    return train(stack(x, layers.Dense(8), layers.Dense(784)), x, x, "mse")


@sound
def cnn_bn():
    return on_digits(
        layers.Conv2D(8, 3),
        layers.BatchNormalization(momentum=0.9),
        layers.ReLU(),
        layers.MaxPooling2D(),
        layers.Flatten(),
        layers.Dropout(0.5),
        layers.Dense(10, "softmax"),
        validation_data=other_digits(),
    )


@sound
def augment():
    return on_digits(
        layers.RandomRotation(0.05),
        layers.RandomTranslation(0.1, 0.1),
        *convolutional(),
        validation_data=other_digits(),
    )


@sound
def masked():
    x, y = words()
    return train(
        stack(
            x, layers.Embedding(50, 8, mask_zero=True), layers.LSTM(16), layers.Dense(1, "sigmoid")
        ),
        x,
        y,
        "binary_crossentropy",
        epochs=4,
        validation_split=0.2,
    )


@sound
def normalized():
    x, y = table()
    x = x * np.float32([1, 0.01, 12, 6e4, 1, 300]) + 50
    n = layers.Normalization()
    n.adapt(x)
    return train(stack(x, n, *small()), x, y, "mse", epochs=10)


@sound
def two_outputs():
    x, y = table()
    i = deepkit.Input((6,))
    h = layers.Dense(24, "relu")(i)
    m = deepkit.Model(i, {"a": layers.Dense(1)(h), "b": layers.Dense(1, "sigmoid")(h)})
    return train(
        m,
        x,
        {"a": y, "b": (y > 0) * 1.0},
        {"a": "mse", "b": "binary_crossentropy"},
        metrics=[],
        epochs=10,
    )


@sound
def vae():
    class Sampling(layers.Layer):
        def call(self, m, v):
            self.add_loss(ops.mean(m**2 + ops.exp(v) - v - 1) / 400)
            return m + ops.exp(v / 2) * deepkit.random.normal(ops.shape(m))

    x = digits()[0].reshape(-1, 784)
    i = deepkit.Input((784,))
    h = layers.Dense(64, "relu")(i)
    return train(
        deepkit.Model(
            i,
            layers.Dense(784, "sigmoid")(
                layers.Dense(64, "relu")(Sampling()(layers.Dense(2)(h), layers.Dense(2)(h)))
            ),
        ),
        x,
        x,
        "binary_crossentropy",
        metrics=[],
        epochs=10,
    )


@sound
def xor():
    x = np.float32([[0, 0], [0, 1], [1, 0], [1, 1]])
    y = np.float32([0, 1, 1, 0])
    return train(
        stack(x, *small("sigmoid")),
        x,
        y,
        "binary_crossentropy",
        optimizers.Adam(0.05),
        epochs=200,
        validation_data=(x, y),
    )


@sound
def hinge():
    x, y = table()
    return train(stack(x, *small()), x, np.sign(y), "hinge", epochs=8)


@sound
def counts():
    x, y = table()
    return train(
        stack(x, *small("softplus")),
        x,
        np.random.default_rng(0).poisson(np.exp(y / 2 + 1)),
        "poisson",
        epochs=15,
    )


@sound
def ratings():
    x, y = table()
    return train(
        stack(x, *small()),
        x,
        np.clip(np.round(3 + y + 0.5 * x[:, 5] ** 3 % 1), 1, 5),
        "mse",
        optimizers.Adam(0.01),
        epochs=10,
    )


@sound
def early():
    (x, y), (a, b) = table(200, 30), table(500, 30, 1)
    return train(
        stack(x, layers.Dense(128, "relu"), *small("sigmoid")),
        x,
        (y > 0) * 1.0,
        "binary_crossentropy",
        epochs=80,
        validation_data=(a, (b > 0) * 1.0),
        callbacks=[deepkit.callbacks.EarlyStopping(patience=5, restore_best_weights=True)],
    )


@sound
def series():
    t = np.sin(np.arange(2020) / 7).astype("float32")
    x = np.stack([t[i : i + 20] for i in range(2000)])[..., None]
    return train(
        stack(x, layers.GRU(8), layers.Dense(1)),
        x,
        t[20:],
        "mse",
        shuffle=False,
        validation_split=0.2,
    )


@sound
def quantile():
    x, y = table()
    return train(
        stack(x, *small()),
        x,
        y,
        lambda t, p: ops.mean(ops.maximum(0.9 * (t - p), -0.1 * (t - p))),
        epochs=15,
    )


@sound
def mc_dropout():
    x, y = digits(5000)
    i = deepkit.Input(x.shape[1:])
    h = layers.Dropout(0.2)(layers.Dense(64, "relu")(layers.Flatten()(i)), training=True)
    return train(deepkit.Model(i, layers.Dense(10, "softmax")(h)), x, y)


@sound
def residual():
    x, y = digits()
    i = deepkit.Input(x.shape[1:])
    h = layers.Dense(32, "relu")(layers.Flatten()(i))
    for _ in range(8):
        h = h + layers.Dense(32, kernel_initializer="zeros")(layers.Dense(32, "relu")(h))
    return train(deepkit.Model(i, layers.Dense(10, "softmax")(h)), x, y)


@sound
def l2():
    return on_digits(
        *classifier(kernel_regularizer=deepkit.regularizers.L2(1e-3)),
        optimizer=optimizers.AdamW(clipnorm=1.0),
    )


@sound
def lbfgs():
    x, y = table()
    return train(
        stack(x, layers.Dense(8, "tanh"), layers.Dense(1)),
        x,
        y,
        "mse",
        optimizers.LBFGS(),
        epochs=30,
    )


@sound
def untrained():
    x, y = digits()
    m = deepkit.Sequential(convolutional())
    m.compile("adam", "sparse_categorical_crossentropy")
    return m, x, y, None


@sound
def stream():
    x, y = digits()
    d = deepkit.data.Dataset.from_tensor_slices((x, y)).shuffle(100).batch(32)
    m = train(stack(x, *classifier()), d, None)[0]
    return m, d, None, deepkit.data.Dataset.from_tensor_slices(other_digits()).batch(50)


@sound
def tagging():
    x, _ = words(real=30)
    return train(
        stack(
            x,
            layers.Embedding(50, 16, mask_zero=True),
            layers.Bidirectional(layers.GRU(8, return_sequences=True)),
            layers.Dense(3, "softmax"),
        ),
        x,
        x % 3,
        optimizer=optimizers.Adam(0.01),
        epochs=2,
    )


@sound
def siamese():
    x, y = table()
    a, b = deepkit.Input((6,)), deepkit.Input((6,))
    e = stack(x, *small())
    m = deepkit.Model([a, b], ops.abs(e(a) - e(b)))
    x2 = x[::-1].copy()
    return train(
        m,
        [x, x2],
        ((y > 0) == (y[::-1] > 0)) * 1.0,
        lambda t, d: ops.mean(t * d**2 + (1 - t) * ops.relu(1 - d) ** 2),
        optimizers.Adam(0.01),
        epochs=20,
    )


@sound
def text():
    r = np.random.default_rng(0)
    w = np.array(["good", "bad", "film", "the", "a", "very", "not", "so"])
    t = np.array([" ".join(r.choice(w, 5)) for _ in range(1000)], object)
    y = np.array(["good" in s for s in t]) * 1.0
    v = layers.TextVectorization(output_sequence_length=5)
    v.adapt(t)
    return train(
        deepkit.Sequential(
            [
                deepkit.Input((), dtype="string"),
                v,
                layers.Embedding(12, 8),
                layers.GlobalMaxPooling1D(),
                layers.Dense(1, "sigmoid"),
            ]
        ),
        t,
        y,
        "binary_crossentropy",
        optimizers.Adam(0.02),
        validation_split=0.2,
    )


@sound
def mixed():
    deepkit.config.set_dtype_policy("mixed_float16")
    try:
        return on_digits(*classifier())
    finally:
        deepkit.config.set_dtype_policy("float32")


@sound
def stateful():
    t = np.sin(np.arange(820) / 7).astype("float32")
    x = np.stack([t[i : i + 20] for i in range(800)])[..., None]
    return train(
        deepkit.Sequential(
            [
                deepkit.Input((20, 1), batch_size=16),
                layers.SimpleRNN(8, stateful=True),
                layers.Dense(1),
            ]
        ),
        x,
        t[20:],
        "mse",
        optimizers.Adam(0.01),
        batch_size=16,
        shuffle=False,
    )


@sound
def weak_signal():
    x, y = table(4000)
    y = (y + np.random.default_rng(1).normal(size=4000) * 3 > 0) * 1.0
    return train(
        stack(x, *small("sigmoid")), x, y, "binary_crossentropy", epochs=8, validation_split=0.2
    )


@sound
def focal():
    x, y = table(3000)
    return train(
        stack(x, *small("sigmoid")),
        x,
        (y > 1) * 1.0,
        deepkit.losses.BinaryFocalCrossentropy(),
        optimizers.Adam(0.005),
        metrics=["AUC"],
        epochs=10,
    )


@sound
def attention():
    x, y = words(steps=10)
    i = deepkit.Input((10,), dtype="int32")
    h = layers.Embedding(50, 16)(i)
    h = layers.LayerNormalization()(h + layers.MultiHeadAttention(2, 8, dropout=0.1)(h, h))
    return train(
        deepkit.Model(i, layers.Dense(1, "sigmoid")(layers.GlobalAveragePooling1D()(h))),
        x,
        y,
        "binary_crossentropy",
        epochs=8,
    )


@pytest.mark.parametrize(("program", "expected"), MISTAKES)
def test_a_mistake_is_named_first(program, expected):
    with warnings.catch_warnings(action="ignore"):
        model, *data = program()
    report = model.diagnose(*data)
    assert report and expected.lower() in " ".join(report[0]).lower(), str(report)


@pytest.mark.parametrize("program", SOUND, ids=lambda program: program.__name__)
def test_a_sound_program_is_left_alone(program):
    model, *data = program()
    assert not (report := model.diagnose(*data)), str(report)
