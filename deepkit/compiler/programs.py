"""Finding the program for a graph: graphs that differ only in their constants share one."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from deepkit.compiler.backends import ON_CPU, Choices, Program, choices_for, make_program
from deepkit.compiler.cpu.target import thread_count
from deepkit.compiler.plan import batch_size_of
from deepkit.compiler.replay import Replay
from deepkit.compiler.trace import Trace
from deepkit.core.aliases import Array
from deepkit.core.devices import device
from deepkit.core.graph import Graph, Value, constant_key
from deepkit.core.tensor import Tensor
from deepkit.core.variable import largest_of

# Compiling takes about as long as so many runs op by op. Counts decide, and never a clock or the
# cache on disk, so that the same program gives the same bits.
BREAK_EVEN = 16
_AT_ONCE, _KEPT = 4, 64  # graphs: for each kind of argument, and for each function
_MOST_RAGGED, _MOST_LARGER = 256, 16  # factors. A batch that differs more is planned for itself
# With fewer samples than these, in all or for each thread, a layout is slow for a larger batch.
_AMPLE_BATCH, _AMPLE_SHARE = 32, 4
_FEWEST_SAMPLES = 4


class Executable:
    """A graph, whose `changing` constants have become arguments. It waits for `patience` runs."""

    def __init__(
        self, trace: Trace, fingerprint: object, changing: list[int], patience: int, scale: Fraction
    ) -> None:
        self.fingerprint, self.changing, self.patience = fingerprint, changing, patience
        self.scale, constants = scale, trace.graph.constants()
        self.constants = [constant_key(value.constant) for value in constants]
        place = len(trace.graph.inputs) - len(trace.reads)
        graph = _with_inputs_for(trace.graph, [constants[number] for number in changing], place)
        self._step, self._largest = (graph, trace.reads, trace.writes), largest_of(trace.reads)
        self._programs: dict[Choices, Program] = {}
        self.program: Program = Replay(*self._step)  # the one that ran last

    def run(self, arrays: Sequence[Array]) -> list[Tensor]:
        choices = choices_for(arrays, self._largest)
        if self.patience > 0:
            self.patience, program = self.patience - 1, self.program
        elif (known := self._programs.get(choices)) is not None:
            program = self.program = known
        else:
            with device(choices.device):
                program = self.program = self._programs[choices] = make_program(
                    *self._step, choices, self.scale
                )
        if choices is ON_CPU:
            return program.run(arrays)
        with device(choices.device):
            return program.run(arrays)


def _with_inputs_for(graph: Graph, constants: list[Value], place: int) -> Graph:
    new = {value: Value(value.shape, value.dtype) for value in constants}
    nodes = [
        replace(node, inputs=tuple(new.get(x, x) for x in node.inputs)) for node in graph.nodes
    ]
    inputs = [*graph.inputs[:place], *new.values(), *graph.inputs[place:]]
    return Graph(inputs, nodes, [new.get(y, y) for y in graph.outputs]) if new else graph


class Executables:
    """The graphs that one function has given, the latest first."""

    def __init__(self) -> None:
        self._known: list[tuple[Hashable, Executable]] = []
        self._usual_batches: dict[Hashable, int] = {}  # by the shapes apart from the batch

    def _scale_for(self, trace: Trace) -> Fraction:
        """Return the usual batch over this one, if this can be laid out as that is, or else 1."""
        arguments = trace.tracer.arguments
        size = batch_size_of(arguments)
        others = tuple(x.shape[x.shape[:1] == (size,) :] for x in arguments)
        usual = self._usual_batches.setdefault(others, size)
        is_ample = usual >= max(_AMPLE_BATCH, _AMPLE_SHARE * thread_count())
        if size > usual * (_MOST_LARGER if is_ample else 1):
            self._usual_batches[others] = usual = size
        is_single = size < _FEWEST_SAMPLES and not trace.writes  # somebody waits for each answer
        is_alike = size and not is_single and usual <= _MOST_RAGGED * size
        return Fraction(usual, size) if is_alike else Fraction(1)

    def find(self, trace: Trace, shapes: Hashable, at_once: bool) -> tuple[Executable, list[Array]]:
        """Return what runs a trace, and the arguments to give it after the call's own."""
        constants = [np.asarray(value.constant) for value in trace.graph.constants()]
        fingerprint = trace.graph.fingerprint(), [*map(id, trace.reads)], [*map(id, trace.writes)]
        alike = [each for key, each in self._known if key == shapes]
        found = old = next((each for each in alike if each.fingerprint == fingerprint), None)
        if found is None:  # past the first few, the next graph may well be another again
            patience = 0 if at_once or len(alike) < _AT_ONCE else BREAK_EVEN
            found = Executable(trace, fingerprint, [], patience, self._scale_for(trace))
        else:
            changing = [
                number
                for number, (now, then) in enumerate(zip(constants, found.constants, strict=True))
                if number in found.changing or constant_key(now) != then
            ]
            if changing != found.changing:
                found = Executable(trace, fingerprint, changing, found.patience, found.scale)
        others = [each for each in self._known if each[1] is not old]
        self._known = [(shapes, found), *others[: _KEPT - 1]]
        return found, [constants[number] for number in found.changing]
