"""One framework in one precision on a GPU. Prints a line of JSON as each workload is done.

`make gpu-check` runs this, and makes tables of it.
"""

import argparse
import json
import math
import os
import time
from typing import Any

from contestant import trainer
from workloads import ALL, data_for, keras_model

_SECONDS = 0.3  # of one timed call, so that its upload of the data is a small part
_REPEATS, _SLOWEST = 20, 20  # of each launch in a profile; how many launches it lists


def step_time(framework: str, name: str, precision: str) -> dict[str, float]:
    """Return the seconds to the first step, and the milliseconds of a later one."""
    start, workload = time.perf_counter(), ALL[name]
    train, weights = trainer(framework, name, precision)
    train(*data_for(workload._replace(steps=1)))
    first, (x, y), epochs, steps = time.perf_counter() - start, data_for(workload), 1, []
    for turn in range(5):  # the first two are the warm-up
        start = time.perf_counter()
        train(x, y, epochs)
        seconds = (time.perf_counter() - start) / epochs
        steps.append(seconds / workload.steps * 1e3)
        epochs = math.ceil(_SECONDS / seconds) if turn == 1 else epochs
    return {"step": min(steps[2:]), "start": first, "weights": weights}


def profile(name: str, precision: str, repeats: int) -> dict[str, Any]:
    """Time each of a step's launches by itself, repeated in a graph, so without the host."""
    import cupy

    import deepkit
    from deepkit.compiler.cuda.streams import Stretch
    from deepkit.training.step import step_of

    deepkit.set_tf32(precision == "tf32")
    deepkit.mixed_precision.set_global_policy(
        f"mixed_{precision}" if "16" in precision else "float32"
    )
    model = keras_model(deepkit, name)
    model.train_on_batch(*data_for(ALL[name]._replace(steps=1)))
    program = step_of(model, "train").compiled._memory.latest.program
    stream, times = cupy.cuda.get_current_stream(), []
    for launch in program.launches.steps:
        repeated = Stretch([launch] * repeats, "gpu:0")
        for _ in range(3):  # singly, captured, replayed
            start = stream.record()
            repeated.run(program.places, stream)
            end = stream.record()
        end.synchronize()
        times.append((cupy.cuda.get_elapsed_time(start, end) / repeats, launch.description))
    total = sum(milliseconds for milliseconds, _ in times)
    return {"total": total, "launches": len(times), "slowest": sorted(times)[::-1][:_SLOWEST]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["deepkit", "torch", "torch.compile", "warm", "profile"])
    parser.add_argument("precision", choices=["float32", "tf32", "bfloat16", "float16"])
    parser.add_argument("workloads", nargs="+", choices=ALL)
    parser.add_argument("--brief", action="store_true", help="tiny data, to try this script out")
    given = parser.parse_args()
    os.environ["DEEPKIT_DEVICE"] = "gpu"
    for name in given.workloads:
        if given.brief:
            shape = (32, 32, 3) if ALL[name].application else ALL[name].input_shape
            ALL[name] = ALL[name]._replace(input_shape=shape, batch_size=2, steps=1)
        if given.task == "profile":
            figures = profile(name, given.precision, 1 if given.brief else _REPEATS)
        elif given.task == "warm":  # fills the cache of PyTorch's compiler
            trainer("torch.compile", name, given.precision)[0](
                *data_for(ALL[name]._replace(steps=1))
            )
            figures = {}
        else:
            figures = step_time(given.task, name, given.precision)
        print(json.dumps({"workload": name, **figures}), flush=True)


if __name__ == "__main__":
    main()
