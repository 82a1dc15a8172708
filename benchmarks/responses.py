"""Beside PyTorch: how soon training starts, what `predict` and an eager step take, and memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
from workloads import ALL, MAIN, WORKLOADS, data_for, keras_model


def best_ms(function: Callable[[], object], number: int) -> float:
    function()
    return min(timeit.repeat(function, number=number, repeat=5)) / number * 1e3


def first_steps(framework: str, name: str, launched: str) -> list[float]:
    """Return the seconds until a full batch is done, and until a ragged one is too."""
    from contestant import trainer

    epoch, _ = trainer(framework, name)
    x, y = data_for(ALL[name]._replace(steps=1))
    seconds = []
    for count in (len(x), len(x) * 2 // 3 + 1):
        epoch(x[:count], y[:count])
        seconds.append(time.time() - float(launched))
    return seconds


def predictions(framework: str, name: str) -> list[float]:
    workload = WORKLOADS[name]
    x, _ = data_for(workload._replace(batch_size=10_000, steps=1))
    if framework == "deepkit":
        model, one = keras_model(__import__("deepkit"), name), x[:1]
        return [
            best_ms(lambda: model.predict(one, verbose=0), 200),
            best_ms(lambda: model.predict(x, workload.batch_size, verbose=0), 1),
        ]
    import torch
    from torch_models import as_tensor, torch_model

    module, inputs = torch_model(name).eval(), as_tensor(x)
    one = inputs[:1]
    with torch.inference_mode():
        return [
            best_ms(lambda: module(one), 200),
            best_ms(lambda: torch.cat([*map(module, inputs.split(workload.batch_size))]), 1),
        ]


def eager_step(framework: str) -> float:
    x, y = data_for(WORKLOADS["convnet"]._replace(steps=1))
    if framework == "torch":
        epoch, _ = __import__("torch_models").trainer("convnet")
        return best_ms(lambda: epoch(x, y), 10)
    import deepkit

    model, loss = keras_model(deepkit, "convnet"), deepkit.losses.SparseCategoricalCrossentropy()

    def step() -> None:
        with deepkit.GradientTape() as tape:
            error = loss(y, model(x, training=True))
        model.optimizer.apply(tape.gradient(error, model.weights), model.weights)

    return best_ms(step, 10)


def share_of_peak(name: str) -> float:
    """Return how much of the time in `fit` a step's products would take at the cores' peak."""
    workload, model = WORKLOADS[name], keras_model(__import__("deepkit"), name)
    x, y = data_for(workload)
    step = model.profile(x, y, batch_size=workload.batch_size, print_fn=len)
    epoch_ms = best_ms(lambda: model.fit(x, y, workload.batch_size, verbose=0), 1)
    return step.of_peak * step.seconds * 1e3 * workload.steps / epoch_ms


def own_megabytes() -> float:
    """Return the memory that this process holds, without the pages of mapped files."""
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("RssAnon")) / 1024


def memory(samples: str, epochs: str) -> list[float]:
    """Train `tiny` on a memory map. Return the megabytes held in the second and the last epoch."""
    import deepkit

    model, held = keras_model(deepkit, "tiny"), []
    watch = deepkit.callbacks.LambdaCallback(on_epoch_end=lambda *_: held.append(own_megabytes()))
    with tempfile.TemporaryFile() as file:
        x = np.memmap(file, "float32", "w+", shape=(int(samples), 784))
        model.fit(x, np.arange(len(x)) % 10, 128, int(epochs), verbose=0, callbacks=[watch])
    return [held[1], held[-1]]


def apart(function: Callable[..., Any], *arguments: object, **settings: str) -> Any:
    """Call a function in a process of its own."""
    from run import FOR_PEERS

    command = [sys.executable, __file__, function.__name__, *map(str, arguments)]
    settings |= FOR_PEERS if "torch" in arguments else {}
    return json.loads(subprocess.check_output(command, env=os.environ | settings).splitlines()[-1])


def main() -> None:
    print(
        "| Seconds to the first step | Empty cache | With a ragged batch | Warm cache | PyTorch |"
    )
    print("|---" * 5 + "|")
    for name in [*MAIN, "resnet50", "densenet121"]:
        with tempfile.TemporaryDirectory() as cache:
            (cold, ragged), (warm, _), (theirs, _) = (
                apart(first_steps, framework, name, time.time(), DEEPKIT_CACHE=cache)
                for framework in ("deepkit", "deepkit", "torch")
            )
        print(f"| `{name}` | {cold:.2f} | {ragged:.2f} | {warm:.2f} | {theirs:.2f} |", flush=True)
    print(
        "\n| `predict`, ms | One sample | PyTorch | 10,000 | PyTorch | Ratio |\n" + "|---" * 6 + "|"
    )
    for name in MAIN:
        (a, b), (c, d) = (apart(predictions, framework, name) for framework in ("deepkit", "torch"))
        print(f"| `{name}` | {a:.3f} | {c:.3f} | {b:.0f} | {d:.0f} | {d / b:.2f}x |", flush=True)
    ours, theirs = (apart(eager_step, framework) for framework in ("deepkit", "torch"))
    print(f"\nAn eager `convnet` step takes {ours:.1f} ms, and {theirs:.1f} ms in PyTorch.")
    print(f"`tiny` trains at {apart(share_of_peak, 'tiny'):.0%} of the cores' peak.")
    if sys.platform == "linux":
        (early, late), (_, large) = apart(memory, 60_000, 50), apart(memory, 600_000, 2)
        print(f"MB: {early:.0f} in epoch 2, {late:.0f} in epoch 50, {large:.0f} on 10x the data.")


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:]))) if sys.argv[1:] else main()
