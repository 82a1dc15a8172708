"""`deepkit demo`: train a small convolutional network on MNIST, and draw how it went."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from deepkit import layers, plots
from deepkit.callbacks import History
from deepkit.datasets import mnist
from deepkit.models import Sequential
from deepkit.plots.style import new_figure
from deepkit.random.generator import set_random_seed


def make_model() -> Sequential:
    model = Sequential(
        [
            layers.Input((28, 28)),
            layers.Reshape((28, 28, 1)),
            layers.Rescaling(1 / 255),
            layers.Conv2D(32, 3, activation="relu"),
            layers.MaxPooling2D(),
            layers.Conv2D(64, 3, activation="relu"),
            layers.MaxPooling2D(),
            layers.Flatten(),
            layers.Dropout(0.5),
            layers.Dense(10, activation="softmax"),
        ]
    )
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def draw(
    history: History, images: np.ndarray, labels: np.ndarray, scores: np.ndarray, path: Path
) -> None:
    """Draw the curves, the first test digits, and the mistakes that the model was surest of."""
    figure = new_figure(None, 10, 6.2, in_pyplot=False)
    top, middle, bottom = figure.subfigures(3, 1, height_ratios=[2, 1, 1.12])
    history.plot(into=top)
    plots.image_grid(images, labels, scores, limit=10, title="The first test digits", into=middle)
    wrong = np.flatnonzero(scores.argmax(axis=1) != labels)
    wrong = wrong[np.argsort(-scores[wrong].max(axis=1))]
    if wrong.size:
        mistakes = images[wrong], labels[wrong], scores[wrong]
        plots.image_grid(*mistakes, limit=10, columns=10, title="Its surest mistakes", into=bottom)
    figure.savefig(path, dpi=100)


def run(full: bool, epochs: int | None, picture: Path) -> None:
    if not picture.absolute().parent.is_dir():
        raise FileNotFoundError(f"There is no folder {picture.parent} to write the picture to.")
    set_random_seed(0)
    (x, y), (x_test, y_test) = mnist.load_data() if full else mnist.load_sample()
    model = make_model()
    model.summary()
    history = model.fit(
        x, y, batch_size=128, epochs=epochs or (15 if full else 5), validation_split=0.1
    )
    _, accuracy = model.evaluate(x_test, y_test, batch_size=500, verbose=0)
    print(f"Test accuracy: {accuracy:.2%} on {len(x_test):,} digits")
    draw(history, x_test, y_test, model.predict(x_test, batch_size=500, verbose=0), picture)
    print(f"Wrote {picture}")
