"""Choosing what runs a graph: a GPU, machine code where LLVM works, or the ops one by one."""

from __future__ import annotations

import contextlib
import functools
import gc
import sys
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple, Protocol

from deepkit.compiler.on_numpy import NumpyProgram
from deepkit.compiler.replay import Replay
from deepkit.core import gpus
from deepkit.core.aliases import Array
from deepkit.core.devices import (
    CPU,
    HOST_ARRAYS,
    current_device,
    default_device,
    device_of,
    stated_device,
)
from deepkit.core.dtypes import STRING
from deepkit.core.errors import warn
from deepkit.core.graph import Graph
from deepkit.core.tensor import Tensor
from deepkit.core.variable import Variable, commit


class Program(Protocol):
    """A graph made ready to run, with the variables that it reads and writes."""

    def run(self, arguments: Sequence[Array]) -> list[Tensor]:
        """Return the results, and make all the writes or none."""

    def explain(self) -> str:
        """Describe how it runs."""


@functools.cache
def llvm_works() -> bool:
    if sys.platform == "emscripten":  # a browser has none, and nothing can be done about that
        return False
    try:
        from deepkit.compiler.cpu import machine

        machine.start()
    except (ImportError, OSError, RuntimeError) as error:
        warn(
            f"deepkit can't make machine code here ({error}), so it runs each op on NumPy, which "
            "is several times slower. `pip install --upgrade llvmlite` usually mends this."
        )
        return False
    return True


class Choices(NamedTuple):
    """What a program is made for, besides its graph."""

    device: str
    tf32: bool = False
    deterministic: bool = False


ON_CPU = Choices(CPU)
_tf32 = False


def set_tf32(enabled: bool) -> None:
    """Let a GPU's compiled products and convolutions round their operands to 10 bits.

    That is several times faster for large layers, with relative errors near 3e-4 rather than 3e-7.
    It is off at first, and means nothing on a CPU.

    >>> deepkit.set_tf32(False)
    """
    global _tf32
    _tf32 = bool(enabled)


def set_deterministic(enabled: bool) -> None:
    """Make a GPU give the same bits in every run, as the CPU always does.

    cuDNN's algorithms are then chosen by rule instead of by timing them, and an Embedding's
    gradient is summed on the host. It is off at first, since both cost time.

    >>> deepkit.set_deterministic(False)
    """
    gpus.is_deterministic = bool(enabled)


def choices_for(arguments: Sequence[Array], largest: Variable | None) -> Choices:
    """Run where a `device` block says; else beside the arguments on a GPU, or the weights."""
    if "cupy" not in sys.modules and (stated_device.get() or default_device()) == CPU:
        return ON_CPU
    chosen = stated_device.get()
    for array in arguments if chosen is None else ():
        if not isinstance(array, HOST_ARRAYS):
            return Choices(device_of(array), _tf32, gpus.is_deterministic)
    chosen = chosen or (current_device() if largest is None else largest.device)
    return Choices(CPU) if chosen == CPU else Choices(chosen, _tf32, gpus.is_deterministic)


class _WithLateWrites:
    """No kernel can write text. The variables' values are results, which Python assigns."""

    def __init__(
        self, graph: Graph, reads: list[Variable], writes: list[Variable], choices: Choices
    ) -> None:
        self._writes, self._count = writes, len(graph.outputs) - len(writes)
        self._program = make_program(graph, reads, [], choices)

    def run(self, arguments: Sequence[Array]) -> list[Tensor]:
        outputs = self._program.run(arguments)
        commit(dict(zip(self._writes, outputs[self._count :], strict=True)))
        return outputs[: self._count]

    def explain(self) -> str:
        return self._program.explain()


@contextlib.contextmanager
def _without_collecting() -> Iterator[None]:
    """Planning makes so many objects that Python would search them for cycles again and again."""
    was_on = gc.isenabled()
    try:
        if was_on:  # else another thread may be planning, and will switch it on
            gc.disable()
        yield
    finally:
        if was_on:
            gc.enable()


def make_program(
    graph: Graph,
    reads: list[Variable],
    writes: list[Variable],
    choices: Choices,
    scale: Fraction = Fraction(1),
) -> Program:
    """Prepare `graph`, whose last inputs are `reads` and whose last outputs go to `writes`.

    It is laid out as for the usual batch, which is `scale` times as large.
    """
    if any(variable.dtype == STRING for variable in writes):
        return _WithLateWrites(graph, reads, writes, choices)
    if choices.device != CPU:
        from deepkit.compiler.cuda.libraries import Options
        from deepkit.compiler.cuda.program import GpuProgram

        try:
            return GpuProgram(graph, reads, writes, Options(*choices))
        except gpus.cupy().cuda.compiler.CompileException as error:
            warn(f"NVRTC refuses deepkit's kernels, so each op runs by itself on CuPy. {error}")
            return Replay(graph, reads, writes)
    if not llvm_works():
        return NumpyProgram(graph, reads, writes)
    from deepkit.compiler.cpu.program import CpuProgram

    with _without_collecting():
        return CpuProgram(graph, reads, writes, scale=scale)
