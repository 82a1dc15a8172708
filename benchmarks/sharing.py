"""How evenly each workload's step is shared among 16 threads. It reads the plan, and times nothing.

A stage takes as long as its largest share, by the compiler's own estimate of cycles. Waiting and
memory aren't counted, so the speed-up is a limit.
"""

import math
import os
from collections.abc import Iterator
from typing import Any

from workloads import WORKLOADS, data_for, keras_model

import deepkit
from deepkit.compiler.cpu.schedule import Stage
from deepkit.training.step import step_of

THREADS = 16


def stages(program: Any, rounds: int = 1) -> Iterator[tuple[float, float]]:
    """Yield each stage's cycles, and how many times as fast the threads make it."""
    for step in program._steps:
        if isinstance(step, Stage):
            parts = step.units / math.ceil(step.units / THREADS) if step.is_parallel else 1
            yield rounds * sum(kernel.cycles for kernel in step.kernels), parts
        else:
            for body in program.bodies(step):
                yield from stages(body, rounds * step.nodes[0].params["loop"].length)


def main() -> None:
    os.environ |= {"DEEPKIT_THREADS": str(THREADS), "DEEPKIT_DEVICE": "cpu"}
    for name, workload in WORKLOADS.items():
        model: Any = keras_model(deepkit, name)
        model.train_on_batch(*data_for(workload._replace(steps=1)))
        latest: Any = step_of(model, "train").compiled._memory.latest
        found = list(stages(latest.program))
        total = sum(cycles for cycles, _ in found)
        serial = sum(cycles for cycles, parts in found if parts == 1) / total
        speed_up = total / sum(cycles / parts for cycles, parts in found)
        print(f"{name:<14}{speed_up:5.1f} times as fast{serial:7.1%} on one thread")


if __name__ == "__main__":
    main()
