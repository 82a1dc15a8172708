"""Writes this release's files into a folder of its own: `python -m tests.releases.files`."""

import contextlib
import pickle
from pathlib import Path

import numpy as np

import deepkit
from deepkit import layers, ops
from tests.releases import api, objects

SERIES = np.sin(np.arange(48, dtype="float32")).reshape(4, 4, 3)
IMAGES, LABELS = SERIES[..., None], np.array([0, 1, 1, 0])


def convnet():
    model = deepkit.Sequential(
        [
            deepkit.Input((4, 3, 1)),
            layers.Conv2D(2, 2, activation="relu", kernel_regularizer="l2", trainable=False),
            layers.BatchNormalization(),
            layers.MaxPooling2D(),
            layers.Flatten(),
            layers.Dropout(0.5),
            layers.Dense(2, activation="softmax"),
        ]
    )
    rate = deepkit.optimizers.schedules.ExponentialDecay(0.1, 1, 0.8)
    model.compile(deepkit.optimizers.Adam(rate), "sparse_categorical_crossentropy", metrics=["acc"])
    return model, IMAGES, LABELS


def shared():
    series, row, dense = deepkit.Input((4, 3)), deepkit.Input((3,)), layers.Dense(3)
    x = layers.MultiHeadAttention(1, 2)(series, series)
    x = dense(deepkit.Model(row, dense(row))(ops.mean(x, axis=1) * 2 + series[:, -1]))
    model = deepkit.Model(series, layers.Lambda(ops.tanh)(x))
    model.compile(deepkit.optimizers.RMSprop(0.05, momentum=0.5), deepkit.losses.Huber(0.5))
    return model, SERIES, SERIES[:, 0]


def text():
    words = np.array(["a fine film", "dull", "très fine", "a dull plot"])
    vectorization = layers.TextVectorization(output_sequence_length=3)
    vectorization.adapt(words)
    stack = [layers.Embedding(8, 2, mask_zero=True), layers.Bidirectional(layers.LSTM(1))]
    model = deepkit.Sequential([vectorization, *stack, layers.Dense(1, activation="sigmoid")])
    model.compile(deepkit.optimizers.SGD(0.5, momentum=0.9), "binary_crossentropy")
    return model, words, LABELS


def resumable(folder, *others):
    """Train, or go on training, and return the predictions."""
    model, x, y = convnet()
    backup = deepkit.callbacks.BackupAndRestore(folder, save_freq=3)
    stopping = deepkit.callbacks.EarlyStopping("loss", patience=9, restore_best_weights=True)
    model.run_eagerly = True
    model.fit(x, y, 2, epochs=3, verbose=0, callbacks=[backup, stopping, *others])
    return model(x).numpy()


class _Crash(deepkit.callbacks.Callback):
    def on_epoch_end(self, epoch, logs=None):
        if epoch == 1:
            raise InterruptedError


def write_objects(folder):
    """Pickle each object, and beside it the numbers that going on with it gives."""
    folder.mkdir()
    for name, make in objects.MAKERS.items():
        deepkit.utils.set_random_seed(0)
        thing, go_on = make()
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(thing))
        np.savez(folder / f"{name}.npz", *map(np.asarray, go_on(thing)))


def main():
    folder = Path(__file__).with_name(deepkit.__version__)
    folder.mkdir()  # a release's files are written once
    (folder / "api.txt").write_text("".join(f"{line}\n" for line in api.lines()))
    write_objects(folder / "objects")
    for make in (convnet, shared, text):
        deepkit.utils.set_random_seed(0)
        model, x, y = make()
        model.train_on_batch(x, y)
        model.save(folder / f"{make.__name__}.keras")
        if make is convnet:
            model.save(folder / "convnet.h5")
            model.save_weights(folder / "convnet.weights.h5")
            (folder / "convnet.pickle").write_bytes(pickle.dumps(model))
        before = model(x).numpy()
        model.train_on_batch(x, y)
        np.savez(folder / f"{make.__name__}.npz", x=x, y=y, before=before, after=model(x).numpy())
    deepkit.utils.set_random_seed(0)
    np.savez(folder / "latest.npz", after=resumable(folder))
    deepkit.utils.set_random_seed(0)
    with contextlib.suppress(InterruptedError):
        resumable(folder, _Crash())


if __name__ == "__main__":
    main()
