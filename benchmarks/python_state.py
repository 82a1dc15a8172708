"""What it costs that a compiled step follows Python's state, and that shapes change."""

import os
import tempfile
import time
import timeit

import numpy as np
from workloads import WORKLOADS, data_for

import deepkit
from deepkit import layers


class Gain(layers.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.options = {"gain": [1.0]}

    def call(self, x: deepkit.Tensor) -> deepkit.Tensor:
        return x * self.options["gain"][0]


class Counting(layers.Layer):
    calls = 0

    def call(self, x: deepkit.Tensor) -> deepkit.Tensor:
        self.calls += 1
        return x


def tiny(*more: layers.Layer, run_eagerly: bool = False) -> deepkit.Model:
    parts = [layers.Dense(128, "relu"), *more, layers.Dense(10, "softmax")]
    model = deepkit.Sequential([deepkit.Input((784,)), *parts])
    model.compile("adam", "sparse_categorical_crossentropy", run_eagerly=run_eagerly)
    return model


def steps(contestants: dict[str, deepkit.Model], count: int) -> None:
    x, y = (each[: 32 * count] for each in data_for(WORKLOADS["tiny"]))
    best = dict.fromkeys(contestants, np.inf)
    for _ in range(40):  # in turns, since the machine's speed drifts
        for name, model in contestants.items():
            start = time.perf_counter()
            model.fit(x, y, verbose=0)
            best[name] = min(best[name], (time.perf_counter() - start) / count)
    for name, seconds in best.items():
        print(f"A `tiny` step {name}: {seconds * 1e3:.3f} ms")


def forty_lengths(run_eagerly: bool) -> float:
    parts = [layers.Embedding(100, 32), layers.LSTM(32), layers.Dense(1)]
    model = deepkit.Sequential([deepkit.Input((None,), dtype="int32"), *parts])
    model.compile(run_eagerly=run_eagerly)
    batches = [np.ones((8, length), "int32") for length in range(20, 60)]
    return timeit.timeit(lambda: [model.predict(x, verbose=0) for x in batches], number=1)


def main() -> None:
    with tempfile.TemporaryDirectory() as os.environ["DEEPKIT_CACHE"]:
        usual, eager = np.min([[*map(forty_lengths, (False, True))] for _ in range(5)], axis=0)
    print(f"`predict` on 40 lengths: {usual * 1e3:.0f} ms, and {eager * 1e3:.0f} ms eagerly")
    del os.environ["DEEPKIT_CACHE"]
    steps({"as it is": tiny(), "with a layer that reads a dict": tiny(Gain())}, 500)
    steps({"with a layer that counts its calls": tiny(Counting())}, 50)
    steps({"eagerly": tiny(run_eagerly=True)}, 50)  # alone, since NumPy's threads spin on after it


if __name__ == "__main__":
    main()
