"""Small models with their data, and a training that has something of everything."""

import numpy as np

import deepkit
from deepkit import layers, ops
from tests.helpers import randn


def text(rng):
    words = np.array([" ".join(rng.choice(["a", "b", "c", "d"], 3)) for _ in range(44)])
    middle = [layers.TextVectorization(output_sequence_length=3, vocabulary=["a", "b", "c"])]
    middle += [layers.Embedding(5, 2), layers.Flatten(), layers.Dense(3, "softmax")]
    return deepkit.Sequential([deepkit.Input((), dtype="string"), *middle]), words


def convnet(rng):
    inputs = deepkit.Input((8, 8, 2))
    x = layers.Conv2D(4, 3, strides=2, padding="same", use_bias=False)(inputs)
    x = layers.ReLU()(layers.BatchNormalization()(x))
    x = layers.Conv2DTranspose(3, 3, strides=2, padding="same", activation="tanh")(x)
    x = layers.Dropout(0.3)(layers.Flatten()(layers.MaxPooling2D()(x)))
    return deepkit.Model(inputs, layers.Dense(3, "softmax")(x)), randn(rng, 44, 8, 8, 2)


def recurrent(rng):
    middle = [layers.Embedding(9, 4, mask_zero=True), layers.Bidirectional(layers.LSTM(3))]
    model = deepkit.Sequential([deepkit.Input((5,), dtype="int32"), *middle])
    model.add(layers.Dense(3, "softmax"))
    return model, rng.integers(0, 9, (44, 5))


def dense(rng):
    hidden = [layers.Dense(5, "relu"), layers.Dropout(0.3)]
    model = deepkit.Sequential([deepkit.Input((6,)), *hidden, layers.Dense(3, "softmax")])
    return model, randn(rng, 44, 6)


def prepared(make, run_eagerly=False):
    deepkit.utils.set_random_seed(1)
    rng = np.random.default_rng(1)
    model, x = make(rng)
    optimizer = deepkit.optimizers.Adam(0.01, epsilon=1e-3)
    loss = "sparse_categorical_crossentropy"
    model.compile(optimizer, loss, metrics=["accuracy"], run_eagerly=run_eagerly)
    return model, x, rng.integers(0, 3, len(x))


def trained(device, make, run_eagerly=False, convert=np.asarray):
    """Train with a ragged batch, a changing rate, and allocations and reads between the steps."""
    with deepkit.device(device):
        model, x, y = prepared(make, run_eagerly)
        seen = []
        callbacks = [
            deepkit.callbacks.LearningRateScheduler(lambda epoch: 0.02 / (1 + epoch)),
            deepkit.callbacks.LambdaCallback(
                on_train_batch_end=lambda *_: seen.append(model.weights[-1].value + ops.ones(3))
            ),
        ]
        x, y = convert(x), convert(y)
        options = {"validation_split": 0.2, "class_weight": {1: 2.0}, "verbose": 0}
        history = model.fit(x, y, 8, 3, callbacks=callbacks, **options).history
        assert model.device.startswith(device)
        return history, model.get_weights(), seen, model.predict(x, 16, verbose=0)
