"""A step of transfer learning and of fine-tuning, beside Keras on JAX and on TensorFlow.

    python benchmarks/fine_tuning.py [ResNet50 MobileNetV2] [--phases forward frozen unfrozen]

"forward" is `predict` of the base alone. "frozen" trains a new head on that base, and "unfrozen"
all weights at a small rate; both call the base with `training=False`. The weights are random. Each
figure comes from a fresh process, and is the best epoch's mean, in milliseconds a step. A ratio
above 1 means that deepkit is faster than the faster Keras.
"""

import argparse
import importlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np

NETWORKS = ("ResNet50", "MobileNetV2")
PHASES = ("forward", "frozen", "unfrozen")
FRAMEWORKS = ("deepkit", "jax", "tensorflow")
CLASSES = 10


def epoch_of(framework: str, network: str, phase: str, size: int, batch_size: int) -> Callable:
    os.environ["KERAS_BACKEND"] = framework
    keras = importlib.import_module("deepkit" if framework == "deepkit" else "keras")
    keras.utils.set_random_seed(0)
    make = getattr(keras.applications, network)
    base = make(include_top=False, weights=None, input_shape=(size, size, 3), pooling="avg")
    base.trainable = phase == "unfrozen"
    if phase == "forward":
        return lambda x, y: base.predict(x, batch_size=batch_size, verbose=0)
    images = keras.Input((size, size, 3))
    features = keras.layers.Dropout(0.2)(base(images, training=False))
    model = keras.Model(images, keras.layers.Dense(CLASSES, activation="softmax")(features))
    optimizer = keras.optimizers.Adam(1e-5 if phase == "unfrozen" else 1e-3)
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    return lambda x, y: model.fit(x, y, batch_size=batch_size, verbose=0)


def measure(framework: str, network: str, phase: str, options: argparse.Namespace) -> float:
    epoch = epoch_of(framework, network, phase, options.size, options.batch_size)
    rng, count = np.random.default_rng(0), options.batch_size * options.steps
    x = rng.uniform(-1, 1, (count, options.size, options.size, 3)).astype("float32")
    y, seconds = rng.integers(CLASSES, size=count), []
    for _ in range(1 + options.epochs):  # the first is the warm-up
        start = time.perf_counter()
        epoch(x, y)
        seconds.append(time.perf_counter() - start)
    return min(seconds[1:]) / options.steps * 1e3


def in_fresh_process(*case: str) -> float:
    command = [sys.executable, __file__, *sys.argv[1:], "--one", *case]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(case)} failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("networks", nargs="*", default=NETWORKS, help="any in `applications`")
    parser.add_argument("--phases", nargs="+", choices=PHASES, default=PHASES)
    parser.add_argument("--frameworks", nargs="+", choices=FRAMEWORKS, default=FRAMEWORKS)
    parser.add_argument("--size", type=int, default=224, help="of the images, in pixels")
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--steps", type=int, default=4, help="in an epoch")
    parser.add_argument("--epochs", type=int, default=3, help="after the warm-up")
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        print(json.dumps(measure(*options.one, options)))
        return
    print(f"{'':28}" + "".join(f"{name:>12}" for name in [*options.frameworks, "ratio"]))
    for network in options.networks:
        for phase in options.phases:
            times = {each: in_fresh_process(each, network, phase) for each in options.frameworks}
            cells = "".join(f"{each:12.1f}" for each in times.values())
            ours = times.pop("deepkit", None)
            ratio = f"{min(times.values()) / ours:12.2f}" if ours and times else ""
            print(f"{network:18}{phase:10}{cells}{ratio}", flush=True)


if __name__ == "__main__":
    main()
