"""The plan: a graph as kernels, with each variable's new value written where the old one is."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction

from deepkit.compiler.fusion import Dependencies, Group, Rules, fuse
from deepkit.core.graph import Graph, Node, Value
from deepkit.core.primitive import Primitive
from deepkit.core.variable import Variable

copy = Primitive("copy", forward=lambda xp, x: x, keeps_halves=True, shape=lambda x: x.shape)


@dataclass
class Plan:
    """What a back end needs to run a step. Other values live in memory of its own choosing."""

    groups: list[Group]
    dependencies: Dependencies
    arguments: list[Value]
    results: list[Value]
    reads: dict[Value, Variable]
    writes: dict[Value, Variable]

    @property
    def batch_size(self) -> int:
        return batch_size_of(self.arguments)

    def steady_values(self, fixed: int) -> set[Value]:
        """Return what follows from constants, unwritten variables and `fixed` last arguments."""
        written = set(self.writes.values())
        steady = {value for value, variable in self.reads.items() if variable not in written}
        steady.update(self.arguments[len(self.arguments) - fixed :])
        for group in self.dependencies.in_order(self.groups):
            steady.update(value for value in group.loads if value.constant is not None)
            for node in group.nodes if group.native else ():
                steady.update(node.outputs if steady.issuperset(node.inputs) else ())
        return steady


def batch_size_of(arguments: Sequence[Value]) -> int:
    """A guess, which only steers how work is divided: the first argument's first axis."""
    return next((value.shape[0] for value in arguments if value.shape), 0)


def usual_size(x: Value, batch_size: int, scale: Fraction) -> int:
    """Guess the size of `x` for a batch that is `scale` times as large."""
    follows = batch_size and x.shape and (x.shape[0] % batch_size == 0 or batch_size in x.shape[:2])
    return int(x.size * scale) if follows else x.size


def _copy_of(value: Value) -> Node:
    node = Node(copy, (value,), {})
    node.outputs = (Value(value.shape, value.dtype, node),)
    return node


def with_own_outputs(graph: Graph, may_write: Callable[[Node], bool] = bool) -> Graph:
    """Copy the outputs that are inputs, constants or repeats: each goes to its own memory."""
    nodes, outputs = list(graph.nodes), dict[Value, None]()
    for value in graph.outputs:
        if value.node is None or value in outputs or not may_write(value.node):
            nodes.append(_copy_of(value))
            value = nodes[-1].output
        outputs[value] = None
    return Graph(graph.inputs, nodes, list(outputs))


def make_plan(graph: Graph, reads: list[Variable], writes: list[Variable], rules: Rules) -> Plan:
    """Fuse a simplified graph, and order its writes after all that could fail."""
    graph = with_own_outputs(graph)
    groups, dependencies = fuse(graph, rules)
    arguments, results = len(graph.inputs) - len(reads), len(graph.outputs) - len(writes)
    old_values = dict(zip(reads, graph.inputs[arguments:], strict=True))
    plan = Plan(
        groups,
        dependencies,
        graph.inputs[:arguments],
        graph.outputs[:results],
        reads={value: variable for variable, value in old_values.items()},
        writes={},
    )

    # Processes with other shapes fuse differently, but all must meet in the same order.
    collectives = [group for group in groups if group.nodes[0].name == "all_sum"]
    for earlier, later in itertools.pairwise(collectives):
        later.after.append(earlier)
        dependencies.order([earlier], later)

    readers: dict[Value | None, list[Group]] = defaultdict(list)
    for group in groups:
        for value in group.loads:
            readers[value].append(group)
    risky = [group for group in groups if group.may_fail]
    for variable, new in zip(writes, graph.outputs[results:], strict=True):
        if not new.size:
            continue
        old, writer = old_values.get(variable), dependencies.producer[new]
        first = risky + readers[old]
        in_place = old is None or writer.loads.get(old, True)
        overwrites_safely = writer.native and not writer.may_fail and in_place
        if not overwrites_safely or any(dependencies.precedes(writer, group) for group in first):
            node = _copy_of(new)
            writer, new = Group([node], [node.output], {new: True}), node.output
            groups.append(writer)
            dependencies.add(writer)
        first = [group for group in first if group is not writer]
        writer.after += first
        dependencies.order(first, writer)
        plan.writes[new] = variable
    return plan
