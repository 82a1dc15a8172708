"""Where a compiled step's time goes."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from deepkit.compiler.backends import choices_for
from deepkit.compiler.cpu.clock import Clock, measure_core
from deepkit.compiler.cpu.machine import host_target
from deepkit.compiler.cpu.program import CpuProgram
from deepkit.compiler.cpu.winograd import tiles_along
from deepkit.compiler.fusion import VIEWS, Group
from deepkit.compiler.trace import trace_step
from deepkit.core.aliases import Function
from deepkit.core.devices import CPU
from deepkit.core.graph import Node
from deepkit.core.phase import learning_phase
from deepkit.core.variable import commit, largest_of

_SHOWN_OPS = 5


class KernelTime(NamedTuple):
    """One kernel of a step. `of_peak` is None unless it holds a product or a convolution."""

    seconds: float
    of_peak: float | None
    layers: tuple[str, ...]
    shape: tuple[int, ...]
    ops: tuple[str, ...]


@dataclass(repr=False)
class Profile:
    """A step's `seconds`, its share `of_peak`, and its `kernels` from the slowest on."""

    seconds: float
    of_peak: float
    peak: float  # multiplications and additions per second that all threads could do
    threads: int
    kernels: list[KernelTime]

    def table(self, rows: int | None = 25) -> str:
        """Return the slowest `rows` kernels as text, or with None all."""
        shown, others = self.kernels[:rows], self.kernels[len(self.kernels[:rows]) :]
        width = max((len(", ".join(kernel.layers)) for kernel in shown), default=0)
        lines = [
            f"A step takes {self.seconds * 1e3:.3f} ms on {self.threads} threads: "
            f"{self.of_peak:.0%} of their peak of {self.peak / 1e9:.0f} GFLOP/s.",
            f"      ms  step  peak  {'layers':<{width}}  kernel",
        ]

        def add(seconds: float, of_peak: float | None, text: str) -> None:
            peak = "" if of_peak is None else f"{of_peak:.0%}"
            lines.append(f"{seconds * 1e3:8.3f} {seconds / self.seconds:5.0%} {peak:>5}  {text}")

        for kernel in shown:
            ops = " + ".join(kernel.ops[:_SHOWN_OPS]) + " + ..." * (len(kernel.ops) > _SHOWN_OPS)
            add(*kernel[:2], f"{', '.join(kernel.layers):<{width}}  {kernel.shape} {ops}")
        if others:
            add(sum(kernel.seconds for kernel in others), None, f"{len(others)} more kernels")
        outside = self.seconds - sum(kernel.seconds for kernel in self.kernels)
        add(max(outside, 0), None, "Python, and threads waiting for each other")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<Profile of {len(self.kernels)} kernels, {self.seconds * 1e3:.3f} ms a step>"


def _operations(node: Node | None) -> int:
    """Count a contraction's multiplications and additions, those with padding included."""
    if node is None:
        return 0
    if node.name.endswith("matmul"):
        return 2 * node.output.size * node.inputs[0].shape[-1] // node.params.get("count", 1)
    if node.name.startswith("winograd"):  # the products that it does, not those that it stands for
        x, y = node.inputs[0], node.output if node.name == "winograd_conv" else node.inputs[1]
        m = node.params["m"]
        tiles = x.shape[0] * math.prod(tiles_along(s, m) for s in node.params["window"])
        return 2 * tiles * (m + 2) ** 2 * x.shape[-1] * y.shape[-1]
    images, kernel = {
        "conv": (node.output, node.inputs[1]),
        "conv_input_grad": node.inputs,
        "partial_kernel_grad": (node.inputs[1], node.output),
        "partial_weight_grad": (node.inputs[1], node.output),
    }[node.name]
    return 2 * images.size * math.prod(kernel.shape[kernel.ndim - images.ndim : -1])


def _repeats(program: CpuProgram, times: int = 1) -> Iterator[tuple[Group, int]]:
    """Yield each group, and how often a step runs it."""
    for group in program.groups:
        yield group, times
        length = getattr(group.nodes[0].params.get("loop"), "length", 1)
        for body in program.bodies(group):
            yield from _repeats(body, times * length)


def _time(program: CpuProgram, run: Callable[[], Any], clock: Clock, steps: int) -> Any:
    """Return each step's seconds, and each step's seconds by group."""
    totals, samples = [], []
    run()
    program.time_with(clock)
    for _ in range(steps):
        start = time.perf_counter()
        run()
        totals.append(time.perf_counter() - start)
        samples.append(clock.take())
    return totals, samples


def profile(step: Function, batch: Any, steps: int) -> Profile:
    """Time `step(*batch)` on the CPU so many times, and then put its variables back."""
    with learning_phase(False):
        trace, arrays = trace_step(step, batch)
    if choices_for(arrays, largest_of(trace.reads)).device != CPU:
        raise NotImplementedError(
            "`profile` times the CPU's kernels. For a GPU, use Nsight Systems."
        )
    program, target = CpuProgram(trace.graph, trace.reads, trace.writes), host_target()
    core, before = measure_core(target), {variable: variable.value for variable in trace.writes}
    try:
        totals, samples = _time(program, lambda: program.run(arrays), Clock(core), steps)
    finally:
        commit(before)

    peak, kernels = core.operations_per_second * target.threads, []
    work = {group: _operations(group.contraction) * times for group, times in _repeats(program)}
    for group in samples[-1]:
        seconds = statistics.median(sample.get(group, 0) for sample in samples)
        nodes = [node for node in group.nodes if node.name not in VIEWS] or group.nodes
        nodes.sort(key=lambda node: node is not group.contraction)
        layers = tuple(dict.fromkeys(node.origin for node in nodes if node.origin))
        of_peak = work[group] / (seconds * peak) if work[group] and seconds else None
        kernels.append(
            KernelTime(seconds, of_peak, layers, group.shape, tuple(n.name for n in nodes))
        )
    seconds = statistics.median(totals)
    kernels.sort(key=lambda kernel: -kernel.seconds)
    return Profile(seconds, sum(work.values()) / (seconds * peak), peak, target.threads, kernels)
