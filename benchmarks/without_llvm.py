"""A dense MNIST model where there is no machine code, against the loop that one writes in NumPy."""

import sys
import time
import warnings

import numpy as np

sys.modules["llvmlite"] = None  # as in a browser
warnings.filterwarnings("ignore", "deepkit can't make machine code")

import deepkit  # noqa: E402
from deepkit import layers  # noqa: E402


def numpy_epoch(weights, moments, x, y, batch_size, optimizer):
    w1, b1, w2, b2 = weights
    order = np.random.permutation(len(x))
    for step, start in enumerate(range(0, len(x), batch_size), 1):
        chosen = order[start : start + batch_size]
        inputs, labels, rows = x[chosen], y[chosen], np.arange(len(chosen))
        hidden = np.maximum(inputs @ w1 + b1, 0)
        scores = hidden @ w2 + b2
        p = np.exp(scores - scores.max(axis=1, keepdims=True))
        p /= p.sum(axis=1, keepdims=True)
        logs = -np.log(p[rows, labels]).mean(), (p.argmax(axis=1) == labels).mean()
        p[rows, labels] -= 1
        p /= len(chosen)
        back = (p @ w2.T) * (hidden > 0)
        gradients = inputs.T @ back, back.sum(axis=0), hidden.T @ p, p.sum(axis=0)
        for w, g, (mean, square) in zip(weights, gradients, moments, strict=True):
            if optimizer == "sgd":
                w -= 0.01 * g
                continue
            mean += 0.1 * (g - mean)
            square += 0.001 * (g * g - square)
            rate = 0.001 * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
            w -= rate * mean / (np.sqrt(square) + 1e-7)
    return logs


def compare(x, y, optimizer, batch_size, rounds):
    stack = [layers.Dense(128, activation="relu"), layers.Dense(10, activation="softmax")]
    model = deepkit.Sequential([deepkit.Input((784,)), *stack])
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    weights = [np.array(w) for w in model.get_weights()]
    moments = [(np.zeros_like(w), np.zeros_like(w)) for w in weights]
    epochs = {
        "deepkit": lambda: model.fit(x, y, batch_size, verbose=0),
        "NumPy": lambda: numpy_epoch(weights, moments, x, y, batch_size, optimizer),
    }
    best = dict.fromkeys(epochs, np.inf)
    for _ in range(rounds):  # in turns, since the machine's speed drifts
        for name, epoch in epochs.items():
            start = time.perf_counter()
            epoch()
            best[name] = min(best[name], (time.perf_counter() - start) * batch_size / len(x))
    times = ", ".join(f"{name} {seconds * 1e3:.3f} ms" for name, seconds in best.items())
    print(f"{optimizer}, batches of {batch_size}: {times}, {best['deepkit'] / best['NumPy']:.2f}x")


if __name__ == "__main__":
    (images, labels), _ = deepkit.datasets.mnist.load_sample()
    pixels = images[:3840].reshape(-1, 784).astype("float32") / 255
    for name in ("adam", "sgd"):
        for size in (32, 128):
            compare(pixels, labels[: len(pixels)], name, size, rounds=7)
