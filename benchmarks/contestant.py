"""One framework on one workload, in a process of its own. Prints its figures as JSON."""

import importlib
import json
import os
import resource
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from workloads import ALL, data_for, keras_model


def trainer(
    framework: str, name: str, precision: str = "float32"
) -> tuple[Callable[..., Any], int]:
    """Return a function of `(x, y, epochs=1)` that trains, and the number of trained weights."""
    if framework.startswith("torch"):
        device = "cuda" if os.environ.get("DEEPKIT_DEVICE") == "gpu" else "cpu"
        torch_models = importlib.import_module("torch_models")
        return torch_models.trainer(name, device, framework != "torch", precision)
    os.environ["KERAS_BACKEND"] = framework
    keras = importlib.import_module("deepkit" if framework == "deepkit" else "keras")
    if precision == "tf32":
        keras.set_tf32(True)
    elif precision != "float32":
        keras.mixed_precision.set_global_policy(f"mixed_{precision}")
    model, size = keras_model(keras, name), ALL[name].batch_size
    weights = sum(int(np.prod(weight.shape)) for weight in model.trainable_weights)
    return lambda x, y, epochs=1: model.fit(x, y, size, epochs, verbose=0), weights


def measure(framework: str, name: str, launched: float) -> dict[str, float]:
    workload = ALL[name]
    epoch, weights = trainer(framework, name)
    epoch(*data_for(workload._replace(steps=1)))
    first_step = time.time() - launched
    x, y = data_for(workload)
    seconds = []
    for _ in range(4):  # the first is the warm-up
        start = time.perf_counter()
        epoch(x, y)
        seconds.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "step": min(seconds[1:]) / workload.steps * 1e3,
        "start": first_step,
        "memory": peak / (2**20 if sys.platform == "darwin" else 2**10),
        "weights": weights,
    }


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], sys.argv[2], float(sys.argv[3]))))
