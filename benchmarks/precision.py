"""What mixed precision and `remat` cost or save, in time and in memory."""

import time
from typing import Any

import numpy as np
from workloads import ALL, MAIN, Workload, data_for, keras_model

import deepkit
from deepkit import layers
from deepkit.training.step import step_of


def under(policy: str, name: str) -> deepkit.Model:
    deepkit.config.set_dtype_policy(policy)
    model = keras_model(deepkit, name)
    deepkit.config.set_dtype_policy("float32")
    return model


def deep(mode: str | None, normalizes: bool) -> deepkit.Model:
    """Eight blocks of eight layers: convolutions, or every other one a batch normalization."""
    parts = [layers.Conv2D(16, 3, padding="same", activation="tanh") for _ in range(64)]
    if normalizes:
        parts[1::2] = [layers.BatchNormalization() for _ in range(32)]
    with deepkit.RematScope(mode):
        blocks = [deepkit.Sequential(parts[start : start + 8]) for start in range(0, 64, 8)]
    top = [layers.GlobalAveragePooling2D(), layers.Dense(10, activation="softmax")]
    model = deepkit.Sequential([deepkit.Input((28, 28, 1)), *blocks, *top])
    model.compile("adam", "sparse_categorical_crossentropy")
    return model


def compare(title: str, models: list[deepkit.Model], workload: Workload) -> None:
    """Print a row with each model's time for a step, and the memory for what a step passes on."""
    (x, y), arenas, best = data_for(workload), [], [np.inf] * len(models)
    for model in models:
        model.fit(x, y, workload.batch_size, verbose=0)
        latest: Any = step_of(model, "train").compiled._memory.latest
        arenas.append(latest.program._layout.arena_bytes)
    for number, model in [*enumerate(models)] * 7:  # in turns, since the machine's speed drifts
        start = time.perf_counter()
        model.fit(x, y, workload.batch_size, verbose=0)
        best[number] = min(best[number], (time.perf_counter() - start) / workload.steps)
    cells = (
        f"{seconds * 1e3:.3g} ms ({seconds / best[0]:.2f}), {arena / 1e6:.3g} MB"
        for seconds, arena in zip(best, arenas, strict=True)
    )
    print("|", " | ".join([title, *cells]), "|", flush=True)


if __name__ == "__main__":
    policies = ("float32", "mixed_bfloat16", "mixed_float16")
    print("\n| Workload |", " | ".join(policies), "|\n" + "|---" * 4 + "|")
    for name in [*MAIN, "wide_mlp", "mobilenet_v2"]:
        brief = ALL[name]._replace(steps=ALL[name].steps // 4)
        compare(f"`{name}`", [under(policy, name) for policy in policies], brief)
    print("\n| 64 layers | As they are | With `remat` |\n" + "|---" * 3 + "|")
    for name, normalizes in (("Half are batch norms", True), ("Convolutions alone", False)):
        compare(
            name, [deep(mode, normalizes) for mode in (None, "full")], Workload((28, 28, 1), 128, 2)
        )
