"""What each image layer costs in training, beside Keras on JAX: compiled, and eagerly.

    python benchmarks/augmentation.py [--compiled] [--cpu] [RandomFlip MixUp ...]

A batch is 32 images of 224x224x3. The contestants take turns. Times are means in milliseconds,
since some layers pick other work in each call. A ratio above 1 means that deepkit is faster.
"""

import argparse
import os
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

import deepkit

os.environ["KERAS_BACKEND"] = "jax"

import jax
import keras

SHAPE = (32, 224, 224, 3)
ARGUMENTS: dict[str, tuple[Any, ...]] = {
    "Rescaling": (1 / 255,),
    "Resizing": (160, 160),
    "CenterCrop": (192, 192),
    "RandomCrop": (192, 192),
    "RandomFlip": (),
    "RandomRotation": (0.1,),
    "RandomZoom": (0.2,),
    "RandomTranslation": (0.1, 0.1),
    "RandomShear": (0.2, 0.2),
    "RandomPerspective": (),
    "RandomElasticTransform": (),
    "RandomBrightness": (0.2,),
    "RandomContrast": (0.2,),
    "RandomInvert": (),
    "RandomGrayscale": (),
    "RandomColorDegeneration": (0.5,),
    "RandomSaturation": ((0.3, 0.7),),
    "RandomHue": (0.2,),
    "RandomColorJitter": ((0, 255), 0.2, 0.2, (0.3, 0.7), 0.2),
    "RandomPosterization": (4,),
    "Solarization": (0.2, 0.5),
    "RandomSharpness": (0.8,),
    "RandomGaussianBlur": (),
    "AutoContrast": (),
    "Equalization": (),
    "ContrastLimitedAdaptiveHistogramEqualization": (),
    "RandomErasing": (),
    "MixUp": (),
    "CutMix": (),
    "Mosaic": (),
    "RandAugment": (),
    "AugMix": (),
}
Contestant = Callable[[], object]


def ours(name: str, images: np.ndarray, compiled: bool) -> Contestant:
    layer, x = getattr(deepkit.layers, name)(*ARGUMENTS[name]), deepkit.ops.array(images)
    run = deepkit.jit(layer) if compiled else layer
    options = {} if name == "Rescaling" else {"training": True}
    return lambda: run(x, **options)


def theirs(name: str, images: np.ndarray, compiled: bool) -> Contestant:
    layer, x = getattr(keras.layers, name)(*ARGUMENTS[name]), jax.numpy.asarray(images)
    options = {} if name == "Rescaling" else {"training": True}
    if not compiled:
        return lambda: jax.block_until_ready(layer(x, **options))
    layer.build(SHAPE)
    # The seeds go in and come out, as in `fit`. Else XLA would draw once, while it compiles.
    seeds = [variable.value for variable in layer.non_trainable_variables]
    step = jax.jit(lambda seeds, x: layer.stateless_call([], seeds, x, **options))

    def run() -> None:
        _, seeds[:] = jax.block_until_ready(step(seeds, x))

    return run


def mean_times(
    contestants: list[Contestant], seconds: float, clock: Callable[[], float]
) -> list[float]:
    """Let the contestants take turns for about so long, and at least three times.

    A turn lasts a tenth of a second, since the other's threads spin on for its first call.
    """
    totals, calls = np.zeros((2, len(contestants)))
    rounds, end = 0, time.perf_counter() + seconds
    while rounds < 3 or time.perf_counter() < end:
        for place, contestant in enumerate(contestants):
            start = clock()
            while clock() < start + 0.1:
                contestant()
                calls[place] += 1
            totals[place] += clock() - start
        rounds += 1
    return list(1e3 * totals / calls)


def compare(name: str, images: np.ndarray, compiled: bool, options: argparse.Namespace) -> str:
    deepkit.utils.set_random_seed(0)
    contestants = [ours(name, images, compiled), theirs(name, images, compiled)]
    contestants[0]()
    try:
        contestants[1]()
    except (TypeError, IndexError):  # JAX's errors for a size or a slice that depends on a draw
        contestants.pop()
    clock = time.process_time if options.cpu else time.perf_counter
    mine, *other = mean_times(contestants, options.seconds, clock)
    return f"{mine:9.1f}" + (
        f"{other[0]:9.1f}{other[0] / mine:7.2f}" if other else f"{'fails':>9}{'':7}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("layers", nargs="*", help="by default, all")
    parser.add_argument("--compiled", action="store_true", help="leave out the eager calls")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, on a busy machine")
    parser.add_argument("--seconds", type=float, default=3, help="for each comparison")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Explicitly requested dtype int64")  # by Keras' MixUp
    if unknown := set(options.layers) - set(ARGUMENTS):
        parser.error(f"no case for {', '.join(unknown)}. Choose from {', '.join(ARGUMENTS)}")
    images = np.random.default_rng(0).uniform(0, 255, SHAPE).astype("float32")
    modes = {"compiled": True} | ({} if options.compiled else {"eager": False})
    print(f"{'':24}" + "".join(f"{mode:>25}" for mode in modes))
    print(f"{'':24}" + f"{'deepkit':>9}{'Keras':>9}{'ratio':>7}" * len(modes))
    for name in options.layers or ARGUMENTS:
        cells = (compare(name, images, compiled, options) for compiled in modes.values())
        print(f"{name[:24]:24}{''.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
