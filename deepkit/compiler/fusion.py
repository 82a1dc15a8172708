"""Fusion: which values are stored in memory, and which ops share a loop.

A group is one kernel. It loops over one shape, and computes each element of its outputs from the
stored values that it loads; whatever lies between stays in registers. Two steps form the groups:

1. An op whose every element is needed once, by one group, is computed there and never stored.
   So is a cheap op that several groups need, if it reads no more than storing it would.
2. A group that loads another's outputs only at its own position joins that group. So does one that
   loads the same values as another, and need not wait for anything more.
"""

from __future__ import annotations

import enum
import math
import operator
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from deepkit.core.dtypes import STRING, DType, is_float, is_half
from deepkit.core.graph import Graph, Node, Value
from deepkit.core.primitive import Elementwise
from deepkit.core.tensor import Shape

# These are free to repeat.
VIEWS = frozenset({"reshape", "permute", "broadcast", "slice", "unfold", "iota", "scaled"})
VIEWS |= {"pieces", "widened"}
CONTRACTIONS = frozenset({"matmul", "conv", "conv_input_grad", "partial_kernel_grad"})
CONTRACTIONS |= {"partial_weight_grad", "sharded_matmul", "winograd_conv", "winograd_kernel_grad"}
LIBRARY_CALLS = frozenset({"gemm", "cudnn"})  # on a GPU
SCATTER = "scatter_add"  # its loop goes through its operand, so no other op can share it
_SAME_PLACE = frozenset({"cast", "check_range", "copy"})
_REDUCTIONS = frozenset({"sum", "max", "min", "argmax", "argmin"})
_READ_ONCE = _REDUCTIONS | {"embed", "concatenate", "fold", "permute", "slice", "pieces"}

_CHEAP = {"add", "subtract", "multiply", "negative", "relu", "greater", "less", "equal", "cast"}
_MOST_REPEATS = 8  # of a cheap op

# These bound the size of a kernel, and the recursion that emits it.
MAX_NODES, MAX_DEPTH = 96, 32
_LARGE = 4096  # elements, from which on memory matters more than code

_Test = Callable[[Node], bool]
_size = operator.attrgetter("size")


class Use(enum.Enum):
    """How an op gets at the elements of an operand."""

    ALIGNED = enum.auto()  # each at the position that it is computing
    ONCE = enum.auto()  # each once, in some other order
    OFTEN = enum.auto()
    IN_MEMORY = enum.auto()


def suits_kernels(x: Any) -> bool:
    """Say whether a kernel can read or write a value or a tensor, on any back end."""
    return x.size > 0 and x.dtype != STRING


def may_be_kernel(node: Node) -> bool:
    """Say whether an op's values suit a kernel, which moves halves but has no sums of them."""
    values = node.inputs + node.outputs
    has_halves = any(is_half(x.dtype) for x in values)
    return all(map(suits_kernels, values)) and (node.primitive.keeps_halves or not has_halves)


def is_pointwise(node: Node) -> bool:
    return isinstance(node.primitive, Elementwise) or node.name in _SAME_PLACE


def keeps_axes(node: Node) -> bool:
    """Say whether a reshape only adds or removes axes of size 1."""
    before, after = ([size for size in x.shape if size != 1] for x in (node.inputs[0], node.output))
    return before == after


def neutral_element(name: str, dtype: DType) -> Any:
    """Return what a "sum", "max" or "min" starts from."""
    if name == "sum":
        return 0
    if is_float(dtype):
        return -math.inf if name == "max" else math.inf
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return low if name == "max" else high


def _use(node: Node, operand: Value) -> Use:
    if is_pointwise(node):
        if operand.shape == node.output.shape:
            return Use.ALIGNED
        return Use.ONCE if operand.size == node.output.size else Use.OFTEN
    if node.name == "reshape":
        return Use.ONCE if keeps_axes(node) else Use.IN_MEMORY
    return Use.ONCE if node.name in _READ_ONCE else Use.OFTEN


@dataclass(eq=False)
class Group:
    """The ops of one kernel; or, if not `native`, one op that its NumPy forward computes."""

    nodes: list[Node]  # views that several groups need stand in each of them
    outputs: list[Value]
    loads: dict[Value, bool]  # True where it is loaded only at the group's own position
    native: bool = True
    after: list[Group] = field(default_factory=list)  # to wait for, besides the loads' producers

    @property
    def shape(self) -> Shape:
        return self.outputs[0].shape

    @property
    def contraction(self) -> Node | None:
        return next((node for node in self.nodes if node.name in CONTRACTIONS), None)

    @property
    def may_fail(self) -> bool:
        if not self.native:
            return self.nodes[0].name not in LIBRARY_CALLS
        return any(node.name == "check_range" for node in self.nodes)

    def __str__(self) -> str:
        return f"{self.shape} {' + '.join(node.name for node in self.nodes)}"


class _Site(NamedTuple):
    """Where a value would be computed: in the group of `root`, at the positions `path` asks for."""

    root: Node
    path: Any  # None for the group's own position


def is_cheap(node: Node, size_of: Callable[[Value], int] = _size) -> bool:
    """Say whether an op may be computed again wherever it is needed, rather than be stored."""
    large = [x for x in node.inputs if x.size == node.output.size]
    if node.name not in _CHEAP or size_of(node.output) < _LARGE or len(large) > 1:
        return False
    return all(x.node is not None and x.dtype.itemsize <= node.output.dtype.itemsize for x in large)


def _is_short(node: Node) -> bool:
    return node.name not in _REDUCTIONS or node.inputs[0].size < _LARGE


class Rules(NamedTuple):
    """What a back end says of an op."""

    is_native: _Test  # it has a kernel
    may_repeat: _Test = is_cheap
    may_nest: _Test = (
        _is_short  # inside a reduction or a concatenation, where threads don't share it
    )


def _stored_values(graph: Graph, rules: Rules) -> set[Value]:
    """Step 1, from the outputs backwards."""
    stored = set(graph.outputs)
    sites: dict[Value, set[_Site]] = defaultdict(set)
    often: set[Value] = set()  # each element is needed more than once
    repeated: set[Value] = set()  # and that, within one group
    nested: set[Value] = set()  # it would be computed inside a reduction or a concatenation
    depths: dict[Value, int] = defaultdict(int)
    sizes: dict[Node, int] = defaultdict(int)
    has_contraction: set[Node] = set()

    def fits(node: Node) -> bool:
        value = node.output
        if value in stored or depths[value] > MAX_DEPTH or node.name == SCATTER:
            return False
        if node.name in VIEWS:
            return True
        if value in nested and not rules.may_nest(node):
            return False
        if rules.may_repeat(node) and value not in repeated and len(sites[value]) <= _MOST_REPEATS:
            return True
        if len(sites[value]) > 1 or value in often:
            return False
        (site,) = sites[value]
        if node.name in CONTRACTIONS and (site.path is not None or site.root in has_contraction):
            return False
        return sizes[site.root] < MAX_NODES

    for node in reversed(graph.nodes):
        if not rules.is_native(node):
            stored.update(node.inputs, node.outputs)
            continue
        value = node.output
        if not fits(node):
            stored.add(value)
            sites[value], depths[value] = {_Site(node, None)}, 0
            often.discard(value)
            repeated.discard(value)
            nested.discard(value)
        site = next(iter(sites[value]))
        sizes[site.root] += node.name not in VIEWS
        if node.name in CONTRACTIONS:
            has_contraction.add(site.root)
        for place, operand in enumerate(node.inputs):
            use = _use(node, operand)
            sites[operand].add(site if use is Use.ALIGNED else _Site(site.root, (node, place)))
            depths[operand] = max(depths[operand], depths[value] + 1)
            if node.name in _REDUCTIONS or node.name == "concatenate" or value in nested:
                nested.add(operand)
            if use is Use.OFTEN or value in repeated:
                repeated.add(operand)
            if use is Use.IN_MEMORY:
                stored.add(operand)
            elif use is Use.OFTEN or value in often or len(sites[value]) > 1:
                often.add(operand)
    return stored


def _group_of(root: Node, stored: set[Value]) -> Group:
    """Collect the ops between the stored values and `root`."""
    nodes: dict[Node, None] = {}
    loads: dict[Value, bool] = {}
    seen: set[tuple[Node, bool]] = set()

    def visit(node: Node, aligned: bool) -> None:
        seen.add((node, aligned))
        for operand in node.inputs:
            in_place = aligned and _use(node, operand) is Use.ALIGNED
            if operand.node is None or operand in stored:
                loads[operand] = in_place and loads.get(operand, True)
            elif (operand.node, in_place) not in seen:
                visit(operand.node, in_place)
        nodes[node] = None

    visit(root, True)
    return Group(list(nodes), [root.output], loads)


class Dependencies:
    """Which groups must run before which."""

    def __init__(self) -> None:
        self.producer: dict[Value, Group] = {}
        self._needed_by: dict[Group, list[Group]] = defaultdict(list)
        self._bit: dict[Group, int] = {}
        self._ancestors: dict[Group, int] = {}  # as bits

    def producers(self, group: Group) -> list[Group]:
        """Return the groups that make what `group` loads."""
        return list({self.producer[x]: None for x in group.loads if x in self.producer})

    def add(self, group: Group) -> None:
        self._bit[group], self._ancestors[group] = 1 << len(self._bit), 0
        self.order(self.producers(group), group)
        self.producer.update(dict.fromkeys(group.outputs, group))

    def order(self, earlier: list[Group], later: Group) -> None:
        """Note that `later`, and so all that follows it, runs after each of `earlier`."""
        gained = 0
        for group in earlier:
            gained |= self._bit[group] | self._ancestors[group]
            self._needed_by[group].append(later)
        waiting = [later]
        while waiting:
            group = waiting.pop()
            if gained & ~self._ancestors[group]:
                self._ancestors[group] |= gained
                waiting += self._needed_by[group]

    def in_order(self, groups: list[Group]) -> list[Group]:
        """Return the groups so that each comes after all that it waits for."""
        return sorted(groups, key=lambda group: self._ancestors[group].bit_count())

    def precedes(self, group: Group, other: Group) -> bool:
        return bool(self._ancestors[other] & self._bit[group])


def _can_join(host: Group, group: Group, dependencies: Dependencies) -> bool:
    return (
        host.native
        and host.shape == group.shape
        and SCATTER not in (host.nodes[-1].name, group.nodes[-1].name)
        and not (host.contraction and group.contraction)
        and len(host.nodes) + len(group.nodes) <= MAX_NODES
        and all(group.loads.get(value, True) for value in host.outputs)
        and not any(dependencies.precedes(host, other) for other in dependencies.producers(group))
    )


def _is_sibling(host: Group, group: Group, dependencies: Dependencies) -> bool:
    """Say whether two groups that load the same value had better share a loop."""
    if host.contraction or group.contraction or host.may_fail or group.may_fail:
        return False
    waits_alike = all(dependencies.precedes(g, host) for g in dependencies.producers(group))
    return waits_alike and _can_join(host, group, dependencies)


def _join(host: Group, group: Group, dependencies: Dependencies) -> None:
    dependencies.order([g for g in dependencies.producers(group) if g is not host], host)
    for value, aligned in group.loads.items():
        if value not in host.outputs:
            host.loads[value] = aligned and host.loads.get(value, True)
    host.nodes = list(dict.fromkeys(host.nodes + group.nodes))
    host.outputs += group.outputs
    dependencies.producer.update(dict.fromkeys(group.outputs, host))


def fuse(graph: Graph, rules: Rules) -> tuple[list[Group], Dependencies]:
    """Divide a graph into groups."""
    stored = _stored_values(graph, rules)
    groups: list[Group] = []
    dependencies = Dependencies()
    readers: dict[Value | None, list[Group]] = defaultdict(list)
    for node in graph.nodes:
        if not rules.is_native(node):
            loads = dict.fromkeys(node.inputs, False)
            group = Group([node], list(node.outputs), loads, native=False)
        elif node.output in stored:
            group = _group_of(node, stored)
            hosts = [g for g in dependencies.producers(group) if _can_join(g, group, dependencies)]
            largest = max(group.loads, key=lambda x: (x.size, x.node is not None), default=None)
            others = reversed(readers[largest][-8:])
            hosts = hosts or [g for g in others if _is_sibling(g, group, dependencies)]
            for value in group.loads:
                readers[value].append(hosts[0] if hosts else group)
            if hosts:
                _join(hosts[0], group, dependencies)
                continue
        else:
            continue
        groups.append(group)
        dependencies.add(group)
    needed = {*graph.outputs, *(value for group in groups for value in group.loads)}
    for group in groups:
        if group.native:
            group.outputs = [value for value in group.outputs if value in needed]
    return groups, dependencies
