"""What mixed precision and `remat` cost in time, and what they save in memory."""

import time
import tracemalloc

import numpy as np

import deepkit
from deepkit import layers


def convnet(policy: str) -> deepkit.Model:
    deepkit.config.set_dtype_policy(policy)
    stack = [layers.Conv2D(32, 3, activation="relu"), layers.MaxPooling2D()]
    stack += [layers.Conv2D(64, 3, activation="relu"), layers.MaxPooling2D(), layers.Flatten()]
    stack += [layers.Dropout(0.5), layers.Dense(10, activation="softmax")]
    deepkit.config.set_dtype_policy("float32")
    return deepkit.Sequential([deepkit.Input((28, 28, 1)), *stack])


def deep(mode: str | None, normalizes: bool) -> deepkit.Model:
    """Eight blocks of eight layers: convolutions, or every other one a batch normalization."""
    parts = [layers.Conv2D(16, 3, padding="same", activation="tanh") for _ in range(64)]
    if normalizes:
        parts[1::2] = [layers.BatchNormalization() for _ in range(32)]
    with deepkit.RematScope(mode):
        blocks = [deepkit.Sequential(parts[start : start + 8]) for start in range(0, 64, 8)]
    top = [layers.GlobalAveragePooling2D(), layers.Dense(10, activation="softmax")]
    return deepkit.Sequential([deepkit.Input((28, 28, 1)), *blocks, *top])


def compare(models: dict[str, deepkit.Model], batch_size: int, steps: int) -> None:
    rng = np.random.default_rng(0)
    x = rng.random((batch_size * steps, 28, 28, 1), "float32")
    y, peaks, best = rng.integers(10, size=len(x)), {}, dict.fromkeys(models, np.inf)
    for name, model in models.items():
        model.compile("adam", "sparse_categorical_crossentropy")
        tracemalloc.start()
        model.fit(x, y, batch_size, verbose=0)
        peaks[name] = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    for _ in range(7):  # in turns, since the machine's speed drifts
        for name, model in models.items():
            start = time.perf_counter()
            model.fit(x, y, batch_size, verbose=0)
            best[name] = min(best[name], (time.perf_counter() - start) / steps)
    for name in models:
        print(f"{name:<16}{best[name] * 1e3:8.1f} ms a step{peaks[name] / 1e6:8.0f} MB")


if __name__ == "__main__":
    compare(
        {name: convnet(name) for name in ("float32", "mixed_float16", "mixed_bfloat16")}, 128, 20
    )
    for name, normalizes in (("batch norm", True), ("convolutions", False)):
        compare({name: deep(None, normalizes), "with remat": deep("full", normalizes)}, 128, 2)
