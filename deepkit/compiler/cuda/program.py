"""A step as a GPU runs it. A CUDA graph fixes addresses, so every array has a place of its own."""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from deepkit.compiler import memory
from deepkit.compiler.cuda.arena import Arena, arena_of, gate_of
from deepkit.compiler.cuda.conveyor import Conveyor
from deepkit.compiler.cuda.faults import fault_of
from deepkit.compiler.cuda.launches import ALIGNMENT, Launch, Launches, Places, room
from deepkit.compiler.cuda.libraries import Options
from deepkit.compiler.cuda.streams import Stretch
from deepkit.compiler.fusion import Group
from deepkit.core import gpus
from deepkit.core.aliases import Array
from deepkit.core.devices import HOST_ARRAYS, compute, device_of, moved, selected, to_host
from deepkit.core.dtypes import STRING
from deepkit.core.graph import Graph, Value
from deepkit.core.rows import Rows, gathered
from deepkit.core.tensor import Tensor, wrap
from deepkit.core.variable import Variable, step_lock


def _side_by_side(values: Sequence[Value]) -> tuple[dict[Value, int], int]:
    sizes = {x: x.nbytes for x in values if x.dtype != STRING}
    return memory.pack(sizes, dict.fromkeys(sizes, (0, 0)), ALIGNMENT)


class GpuProgram:
    """Runs a graph on one GPU, on CuPy's current stream, without waiting for it."""

    def __init__(
        self, graph: Graph, reads: list[Variable], writes: list[Variable], options: Options
    ) -> None:
        self._xp, self._gpu, self._arena = gpus.cupy(), options.gpu, arena_of(options.gpu)
        with step_lock, selected(self._gpu):
            gate_of(self._gpu).stream()
            self.launches = Launches(graph, reads, writes, options)
            self._xp.get_default_memory_pool().free_all_blocks()  # which the libraries' trials took
            plan = self.launches.plan
            self._variables = plan.reads | plan.writes
            self._homes = {v: self._home_of(v) for v in dict.fromkeys(self._variables.values())}
        # The results lie in one block, so that one copy hands them all out.
        self._offsets, size = _side_by_side(plan.results)
        self._results = room(size)
        self._texts: dict[Value, Any] = {}  # Python's objects stay on the host
        self.parts: Sequence[Stretch | Group] = ()  # of the latest run
        self.leave()

    def _home_of(self, variable: Variable) -> Tensor:
        if variable._home is None or device_of(variable._home._value) != self._gpu:
            variable._stored()  # leaves its old home, if it has one
            variable._home = wrap(self._xp.empty(variable.shape, variable.dtype))
        return variable._home

    def leave(self) -> None:
        self.places: Places = {}
        # By the arguments that the graph gathers itself.
        self._routes: dict[tuple[Value, ...], tuple[Conveyor | None, list[Stretch | Group]]] = {}

    def _move_in(self) -> None:
        between = room(self.launches.size)
        offsets, size = _side_by_side([*self.launches.plan.arguments, self._results, between])
        start = self._arena.room_for(self, size)
        places = {x: start + offset for x, offset in offsets.items()}
        places |= {y: places[self._results] + offset for y, offset in self._offsets.items()}
        places |= {x: self._homes[v]._value.data for x, v in self._variables.items()}
        self.places = self.launches.places(places, places[between])

    def _route(self, carried: tuple[Value, ...]) -> tuple[Conveyor | None, list[Stretch | Group]]:
        conveyor = Conveyor(self._gpu, carried, self._results) if carried else None
        steps = conveyor.around(self.launches.steps) if conveyor else self.launches.steps
        parts: list[Any] = []
        for kind, run in itertools.groupby(steps, type):
            alike: list[Any] = [*run]
            parts += [Stretch(alike, self._gpu)] if kind is Launch else alike
        return conveyor, parts

    def run(self, arguments: Sequence[Array]) -> list[Tensor]:
        with step_lock, selected(self._gpu):
            if self._arena.is_in_use:  # by a step that has called this one, from a Python callback
                self._arena = Arena()
                self.leave()
            arena = self._arena
            try:
                arena.is_in_use = True
                block = self._run(arguments, gate_of(self._gpu).stream())
            finally:
                arena.is_in_use = False
            return [
                wrap(
                    self._xp.ndarray(y.shape, y.dtype, block + self._offsets[y])
                    if y in self._offsets
                    else self._texts[y]
                )
                for y in self.launches.plan.results
            ]

    def _run(self, arguments: Sequence[Array], stream: Any) -> Any:
        """Return a pointer to the results."""
        if not self.places:
            self._move_in()
        batch = {}
        for value, array in zip(self.launches.plan.arguments, arguments, strict=True):
            if type(array) is Rows and value.size and device_of(array) == self._gpu:
                batch[value] = array
            else:
                self._bring(value, array, stream)
        for variable, home in self._homes.items():
            if variable._tensor is not home:  # it was read or assigned since the last step
                home._value[...] = moved(variable._tensor._value, self._gpu)
                vars(variable).update(_tensor=home, _home=home, _private=False)
        if (carried := tuple(batch)) not in self._routes:
            self._routes[carried] = self._route(carried)
        conveyor, self.parts = self._routes[carried]
        block = conveyor.load([*batch.values()], self.places, stream) if conveyor else None
        for part in self.parts:
            if isinstance(part, Stretch):
                part.run(self.places, stream)
                fault_of(self._gpu).may_be_set()
            else:
                self._run_on_cupy(part)
        if conveyor is None:
            return self._view(self._results).copy().data
        conveyor.advance()
        return block

    def _bring(self, value: Value, array: Array, stream: Any) -> None:
        if value.dtype == STRING:
            self._texts[value] = np.array(array)
        elif isinstance(array, HOST_ARRAYS):
            gate_of(self._gpu).upload(array, self.places[value], stream)
        elif value.size:
            self._view(value)[...] = moved(gathered(array), self._gpu)

    def _view(self, value: Value) -> Any:
        if value.dtype == STRING:
            return self._texts[value] if value.constant is None else value.constant
        return self._xp.ndarray(value.shape, value.dtype, self.places[value])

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
