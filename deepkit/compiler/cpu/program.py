"""A step as the CPU runs it: kernels, their memory, and the variables that they update in place."""

from __future__ import annotations

import collections
import ctypes
import functools
import itertools
import textwrap
import types
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from deepkit.compiler import memory
from deepkit.compiler.cpu import lowering, machine, pool, recycling
from deepkit.compiler.cpu.clock import Clock
from deepkit.compiler.cpu.cropping import without_unused_pixels
from deepkit.compiler.cpu.folding import fold_normalizations
from deepkit.compiler.cpu.kernel import FAULT, SIZES, SPECIAL, STEADY, STEP, Kernel
from deepkit.compiler.cpu.kernel_cache import compile_kernels
from deepkit.compiler.cpu.layout import ARENA, Layout
from deepkit.compiler.cpu.pairing import in_pairs
from deepkit.compiler.cpu.rewrites import Rewrites
from deepkit.compiler.cpu.scans import Scan
from deepkit.compiler.cpu.schedule import Stage, schedule
from deepkit.compiler.cpu.sharding import with_sharded_weights
from deepkit.compiler.cpu.target import Target
from deepkit.compiler.cpu.upsampling import without_upsampling
from deepkit.compiler.fusion import Group, Rules, is_cheap
from deepkit.compiler.passes import simplify
from deepkit.compiler.plan import batch_size_of, make_plan, usual_size
from deepkit.compiler.replay import Replay
from deepkit.core import nest
from deepkit.core.aliases import Array
from deepkit.core.devices import CPU, compute, to_host
from deepkit.core.dtypes import STRING
from deepkit.core.graph import Graph, Node, Value, map_graphs
from deepkit.core.tensor import Tensor, wrap
from deepkit.core.variable import Variable, step_lock


class _Stretch(NamedTuple):
    """Stages that run in one native call."""

    table: np.ndarray
    address: int
    is_parallel: bool


def _plain(array: Array) -> np.ndarray:
    """Return `array` laid out as kernels expect, copying only if it isn't."""
    array = array if type(array) is np.ndarray else to_host(array)
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else array.copy()


_FEW_BYTES = 2**13  # copying so many in and out is quicker than finding their addresses
_MANY_BYTES = 2**23  # a result of this size would only push all else out of the caches
_counts = types.SimpleNamespace(runs=1, writes=0)  # of all programs; the runs that wrote variables
_written = collections.deque[frozenset[int]](
    maxlen=64
)  # the variables' ids, in the latest of those


class CpuProgram:
    """Runs a graph as machine code. Memory from outside reaches the kernels through slots."""

    def __init__(
        self,
        graph: Graph,
        reads: list[Variable],
        writes: list[Variable],
        target: Target | None = None,
        fixed: int = 0,
        scale: Fraction = Fraction(1),
    ) -> None:
        """The last `fixed` arguments are the same in all rounds of a scan.

        The usual batch is `scale` times this one, which is planned alike, to share its kernels.
        """
        self.outputs = graph.outputs
        self._replay = Replay(graph, reads, writes)
        self._scale = scale
        self._target = target = target or machine.host_target()
        count, written = len(graph.inputs) - len(reads), set(writes)

        def updated_in(graph: Graph) -> set[Value]:
            return {x for x, v in zip(graph.inputs[count:], reads, strict=True) if v in written}

        graph = fold_normalizations(graph, [*graph.inputs[: count - fixed], *updated_in(graph)])
        graph = without_unused_pixels(without_upsampling(graph, target))
        rewrites = Rewrites(target, batch_size := batch_size_of(graph.inputs[:count]), scale)
        size_of = functools.partial(usual_size, batch_size=batch_size, scale=scale)
        rules = Rules(lambda x: lowering.is_native(x, target), lambda x: is_cheap(x, size_of))
        graph = in_pairs(simplify(graph, rewrites.by_name()), target)
        graph = with_sharded_weights(graph, updated_in(graph), target.threads, scale)
        plan = make_plan(graph, reads, writes, rules)
        steady = plan.steady_values(fixed)
        streamed = {y for y in plan.results if y.nbytes >= _MANY_BYTES}
        streamed -= {x for group in plan.groups for x in group.loads}
        is_large = any(y.nbytes >= recycling.LARGE for y in plan.results)
        self._empty: Any = recycling.empty if is_large else np.empty
        kernels = {
            g: Kernel(g, target, plan.batch_size, steady, streamed, scale)
            for g in plan.groups
            if g.native
        }
        self._addresses = dict(
            zip(kernels, compile_kernels([*kernels.values()], target), strict=True)
        )
        self.groups, self._steps = plan.groups, schedule(plan, kernels)

        # Then each thread can take its samples through all rounds of a scan without waiting.
        passed = {*plan.arguments[: len(plan.arguments) - fixed], *plan.results}
        self._samples_stay_apart = len(self._steps) == 1 and all(
            kernel.keeps_to_its_rows(x) for kernel in kernels.values() for x in passed
        )

        constants = {x: None for g in plan.groups for x in g.loads if x.constant is not None}
        outside = [*SPECIAL, *plan.arguments, *plan.results, *constants]
        slots = {value: slot for slot, value in enumerate(outside, ARENA + 1)}
        variables = dict.fromkeys([*plan.reads.values(), *plan.writes.values()])
        variable_slots = {v: slot for slot, v in enumerate(variables, ARENA + 1 + len(outside))}
        slots |= {value: variable_slots[v] for value, v in (plan.reads | plan.writes).items()}
        self._layout = Layout(self._steps, slots, target.threads)

        self._results = [(y.shape, y.dtype) for y in plan.results]
        ends = [*plan.arguments, *plan.results]
        self._passing = slice(first := slots[SPECIAL[-1]] + 1, first + len(ends))
        written = set(plan.writes.values())
        self._variables = [(slot, v, v in written) for v, slot in variable_slots.items()]
        self._arrays: list[Any] = [None] * (ARENA + 1 + len(outside) + len(variables))
        self._sources: list[Any] = list(self._arrays)  # the tensor that a variable's slot is from
        self._slots = (ctypes.c_void_p * len(self._arrays))()
        self._views: dict[Value, np.ndarray] = {}
        self._fault = ctypes.c_int64()
        self._slots[slots[FAULT]] = ctypes.addressof(self._fault)
        self._bind(slots[SIZES], self._layout.sizes)
        self._addresses_in_use = ctypes.addressof(self._slots), ctypes.addressof(self._fault)
        self._bind(ARENA, memory.aligned_empty((self._layout.arena_bytes,), np.dtype("uint8")))
        for offset in self._layout.stamps:
            self._arrays[ARENA][offset : offset + 8] = 0
        self._step_slot, self._steady_slot, self._writes_seen = slots[STEP], slots[STEADY], -1
        self._is_body, self._has_writes = fixed > 0, bool(written)
        self._writes, self._reads = frozenset(map(id, written)), frozenset(map(id, variables))
        for value in constants:
            self._bind(slots[value], _plain(value.constant))
        self._inlets: list[np.ndarray] | None = None
        if sum(x.nbytes for x in ends) <= _FEW_BYTES:
            self._pass(own := [np.empty(x.shape, x.dtype) for x in ends])
            self._inlets, self._outlets = own[: len(plan.arguments)], own[len(plan.arguments) :]

        # The bodies of loops and branches are programs of their own.
        self._params = {g: self._compiled_params(g.nodes[0]) for g in plan.groups if not g.native}
        self._scans = {
            group: Scan(params["body"], params["loop"])
            for group, params in self._params.items()
            if group.nodes[0].name == "scan"
            and params["body"].is_one_stretch
            and params["loop"].length
        }
        self._clock: Clock | None = None
        self._parts = self._cut_into_parts(timers={})

    def _compiled_params(self, node: Node) -> dict[str, Any]:
        fixed = len(node.params["loop"].split(node.inputs)[2]) if node.name == "scan" else 0
        return map_graphs(
            lambda body: CpuProgram(body, [], [], self._target, fixed, self._scale), node.params
        )

    def _cut_into_parts(self, timers: dict[Group, int]) -> list[_Stretch | Group]:
        parts: list[_Stretch | Group] = []
        for _, run in itertools.groupby(self._steps, type):
            steps = list(run)
            stages = [step for step in steps if isinstance(step, Stage)]
            if stages:
                table = self._layout.table(stages, self._addresses, timers)
                parallel = any(stage.is_parallel for stage in stages)
                parts.append(_Stretch(table, table.ctypes.data, parallel))
            parts += [step for step in steps if isinstance(step, Group)]
        return parts

    def bodies(self, group: Group) -> list[CpuProgram]:
        """Return the programs of a loop or a branch."""
        return [x for x in nest.leaves(self._params.get(group)) if isinstance(x, CpuProgram)]

    def time_with(self, clock: Clock) -> None:
        """From now on, add each group's time to `clock`."""
        self._clock, timers = clock, dict[Group, int]()
        for step in self._steps:
            if isinstance(step, Group):
                for body in self.bodies(step):
                    body.time_with(clock)
            else:
                threads = self._target.threads if step.is_parallel else 1
                timers |= {k.group: clock.timer(k.group, threads) for k in step.kernels}
        self._parts = self._cut_into_parts(timers)

    def _bind(self, slot: int, array: np.ndarray) -> None:
        self._arrays[slot], self._slots[slot] = array, memory.address_of(array)

    def _bind_variables(self) -> None:
        for slot, variable, is_written in self._variables:
            if self._sources[slot] is variable._tensor and (variable._private or not is_written):
                continue
            if variable.device != CPU:
                variable.to(CPU)
            if is_written and not variable._private:  # somebody may still hold the old array
                own = memory.aligned_empty(variable.shape, variable.dtype)
                own[...] = variable._tensor._value
                variable._private = True  # first, for a thread that reads it in between
                variable._tensor = wrap(own)
            self._bind(slot, _plain(variable._tensor._value))
            self._sources[slot] = variable._tensor
            self._writes_seen = -1

    def _stamp(self, rounds: int = 1) -> int:
        """Tell kernels which of their packed copies are stale. Return the first round's stamp."""
        first, _counts.runs = _counts.runs, _counts.runs + rounds
        self._slots[self._step_slot] = first
        if self._is_body or (self._writes_seen != _counts.writes and self._was_overwritten()):
            self._slots[self._steady_slot] = first
        if self._has_writes:
            _written.appendleft(self._writes)
        self._writes_seen = _counts.writes = _counts.writes + self._has_writes
        return first

    def _was_overwritten(self) -> bool:
        """Say whether another program may have written one of this one's variables in place."""
        missed = _counts.writes - self._writes_seen
        if self._writes_seen < 0 or missed > len(_written):
            return True
        return not all(map(self._reads.isdisjoint, itertools.islice(_written, missed)))

    def run(self, arguments: Sequence[Array]) -> list[Tensor]:
        return [*map(wrap, self.compute(arguments))]

    def compute(self, arguments: Sequence[Array]) -> list[np.ndarray]:
        """As `Graph.compute`, so that a program can stand in for a loop's or a branch's graph."""
        with step_lock:
            if self._inlets is not None:
                for inlet, array in zip(self._inlets, arguments):  # noqa: B905 (it costs time)
                    inlet[...] = array if type(array) is np.ndarray else to_host(array)
                self._run_parts(arguments)
                return [*map(np.ndarray.copy, self._outlets)]
            results = [*itertools.starmap(self._empty, self._results)]
            try:
                self._pass([*map(_plain, arguments), *results])
                self._run_parts(arguments)
            finally:
                self._arrays[self._passing] = [None] * (len(arguments) + len(results))
            return results

    def _pass(self, arrays: list[np.ndarray]) -> None:
        self._arrays[self._passing] = arrays
        self._slots[self._passing] = [*map(memory.address_of, arrays)]

    def _run_parts(self, arguments: Sequence[Array]) -> None:
        self._bind_variables()
        self._stamp()
        threads, self._fault.value = pool.pool_for(self._target), 0
        # All writes are in the last stretch, and Ctrl-C waits until a native call returns.
        for part in self._parts:
            if isinstance(part, _Stretch):
                threads.run(part.address, *self._addresses_in_use, part.is_parallel)
                if self._fault.value:
                    self._replay.evaluate(arguments)  # raises, and says what was out of range
                    raise IndexError("An index or label is out of range.")
            elif self._clock is None or self.bodies(part):
                self._run_on_numpy(part)
            else:
                with self._clock.timing(part):
                    self._run_on_numpy(part)
            if self._has_writes and not isinstance(part, _Stretch):
                self._bind_variables()  # an op of the user's may have read one

    @property
    def is_one_stretch(self) -> bool:
        """Whether all of it is machine code."""
        return len(self._parts) == 1 and isinstance(self._parts[0], _Stretch)

    def slots_for(self, addresses: np.ndarray) -> np.ndarray:
        """Return a row of slots for each row of addresses, the arguments' and then the results'."""
        rows = np.tile(np.frombuffer(memoryview(self._slots), np.int64), (len(addresses), 1))
        rows[:, self._passing] = addresses
        return rows

    def run_rounds(self, rows: np.ndarray) -> bool:
        """Run for each row of slots. Return False on a fault."""
        (stretch,) = (part for part in self._parts if isinstance(part, _Stretch))
        first = self._stamp(len(rows))
        rows[:, self._step_slot] = np.arange(first, first + len(rows))
        rows[:, self._steady_slot] = self._slots[self._steady_slot] or 0
        self._fault.value = 0
        where = stretch.address, memory.address_of(rows), ctypes.addressof(self._fault)
        counts = (1, len(rows)) if self._samples_stay_apart else (len(rows), 1)
        pool.pool_for(self._target).run(*where, stretch.is_parallel, *counts, rows.strides[0])
        return not self._fault.value

    def _view(self, value: Value) -> np.ndarray:
        if value not in self._views:
            slot, offset, *_ = self._layout.locations[value]
            if slot != ARENA:
                return self._arrays[slot]
            self._views[value] = (
                np.empty(value.shape, STRING)  # Python's objects can't lie in raw memory
                if value.dtype == STRING
                else np.ndarray(value.shape, value.dtype, self._arrays[ARENA], offset)
            )
        return self._views[value]

    def _run_on_numpy(self, group: Group) -> None:
        (node,) = group.nodes
        arrays, params = [self._view(x) for x in node.inputs], self._params[group]
        if group in self._scans and self._scans[group].run(
            arrays, [*map(self._view, node.outputs)]
        ):
            return
        result = compute(node.primitive.forward, arrays, params)
        results = result if node.primitive.multiple else [result]
        for value, array in zip(node.outputs, results, strict=True):
            self._view(value)[...] = array

    def explain(self) -> str:
        lines = []
        for step in self._steps:
            if isinstance(step, Group):
                bodies = self.bodies(step)
                lines.append(f"{step.nodes[0].name}:" if bodies else f"NumPy: {step}")
                lines += [textwrap.indent(body.explain(), "  | ") for body in bodies]
                continue
            threads = self._target.threads if step.is_parallel else 1
            chunks = f", {step.chunk} samples at a time" if len(step.kernels) > 1 else ""
            lines.append(f"{threads} thread{'s' * (threads > 1)}{chunks}:")
            lines += [f"  {kernel.group}" for kernel in step.kernels]
        return "\n".join(lines)
