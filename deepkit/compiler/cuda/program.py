"""A step as a GPU runs it. A CUDA graph fixes addresses, so every array has a place of its own."""

from __future__ import annotations

import itertools
import textwrap
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from deepkit.compiler import memory
from deepkit.compiler.cuda.faults import fault_of
from deepkit.compiler.cuda.launches import ALIGNMENT, Launch, Launches, Options
from deepkit.compiler.cuda.libraries import LibraryError
from deepkit.compiler.cuda.streams import Inlet, Stretch
from deepkit.compiler.fusion import Group
from deepkit.core import gpus
from deepkit.core.aliases import Array
from deepkit.core.devices import compute, device_of, moved, selected, to_host
from deepkit.core.dtypes import STRING
from deepkit.core.errors import warn
from deepkit.core.graph import Graph, Value
from deepkit.core.tensor import Tensor, wrap
from deepkit.core.variable import Variable

_lock = threading.RLock()  # programs share variables, handles and the stream that captures


class GpuProgram:
    """Runs a graph on one GPU, on CuPy's current stream, without waiting for it."""

    def __init__(
        self, graph: Graph, reads: list[Variable], writes: list[Variable], gpu: str, tf32: bool
    ) -> None:
        self._xp, self._gpu, self._step = gpus.cupy(), gpu, (graph, reads, writes)
        with _lock, selected(gpu):
            try:
                self._prepare(Options(gpu, tf32, has_cudnn=True))
            except LibraryError as error:
                self._do_without_cudnn(error, Options(gpu, tf32, has_cudnn=False))

    def _do_without_cudnn(self, error: LibraryError, options: Options) -> None:
        if error.library != "cudnn":
            raise error
        warn(f"{error} Convolutions go through cuBLAS instead, which takes more time and memory.")
        self._prepare(options)

    def _prepare(self, options: Options) -> None:
        self.launches = Launches(*self._step, options)
        plan = self.launches.plan
        self._texts: dict[Value, Any] = {}  # Python's objects stay on the host
        self._inlets = {x: Inlet(x) for x in plan.arguments if x.dtype != STRING}
        variables = plan.reads | plan.writes
        self._homes = {v: self._home_of(v) for v in dict.fromkeys(variables.values())}
        # The results lie in one block, so that one copy hands them all out.
        sizes = {y: y.nbytes for y in plan.results if y.dtype != STRING}
        self._offsets, size = memory.pack(sizes, dict.fromkeys(sizes, (0, 0)), ALIGNMENT)
        self._block = self._xp.empty(size, "uint8")
        self._places = self.launches.places(
            {x: inlet.array.data for x, inlet in self._inlets.items()}
            | {y: self._block.data + offset for y, offset in self._offsets.items()}
            | {x: self._homes[variable]._value.data for x, variable in variables.items()}
        )
        self.parts: list[Stretch | Group] = []
        for kind, run in itertools.groupby(self.launches.steps, type):
            steps: list[Any] = list(run)
            self.parts += [Stretch(steps, self._places, self._gpu)] if kind is Launch else steps

    def _home_of(self, variable: Variable) -> Tensor:
        if variable._home is None or device_of(variable._home._value) != self._gpu:
            variable._read()  # leaves its old home, if it has one
            variable._home = wrap(self._xp.empty(variable.shape, variable.dtype))
        return variable._home

    def run(self, arguments: Sequence[Array]) -> list[Tensor]:
        with _lock, selected(self._gpu):
            try:
                return self._run(arguments)
            except LibraryError as error:  # nothing has been written yet
                self._do_without_cudnn(error, self.launches.options._replace(has_cudnn=False))
                return self._run(arguments)

    def _run(self, arguments: Sequence[Array]) -> list[Tensor]:
        plan, stream = self.launches.plan, self._xp.cuda.get_current_stream()
        for value, array in zip(plan.arguments, arguments, strict=True):
            if value in self._inlets:
                self._inlets[value].fill(array, stream)
            else:
                self._texts[value] = np.array(array)
        for variable, home in self._homes.items():
            if variable._tensor is not home:  # it was read or assigned since the last step
                home._value[...] = moved(variable._tensor._value, self._gpu)
                vars(variable).update(_tensor=home, _home=home, _private=False)
        for part in self.parts:
            if isinstance(part, Stretch):
                part.run(stream)
                fault_of(self._gpu).may_be_set()
            else:
                self._run_on_cupy(part)
        block = self._block.copy().data
        return [
            wrap(
                self._xp.ndarray(y.shape, y.dtype, block + self._offsets[y])
                if y in self._offsets
                else self._texts[y]
            )
            for y in plan.results
        ]

    def _view(self, value: Value) -> Any:
        if value.dtype == STRING:
            return self._texts[value] if value.constant is None else value.constant
        return self._xp.ndarray(value.shape, value.dtype, self._places[value])

    def _run_on_cupy(self, group: Group) -> None:
        (node,) = group.nodes
        result = compute(node.primitive.forward, [*map(self._view, node.inputs)], node.params)
        results = result if node.primitive.multiple else [result]
        for value, array in zip(node.outputs, results, strict=True):
            if value.dtype == STRING:
                self._texts[value] = to_host(array)
            else:
                self._view(value)[...] = moved(array, self._gpu)

    def explain(self) -> str:
        lines = []
        for part in self.parts:
            if isinstance(part, Group):
                lines.append(f"CuPy: {part}")
            else:
                lines.append(f"One CUDA graph on {self._gpu}:")
                lines += [textwrap.indent(launch.description, "  ") for launch in part.launches]
        return "\n".join(lines)
