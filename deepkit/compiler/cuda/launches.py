"""A graph as launches on a stream, and the memory that lies between them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from deepkit.compiler import memory
from deepkit.compiler.cuda import kernels, lowering, modules
from deepkit.compiler.cuda.epilogues import with_epilogues
from deepkit.compiler.cuda.faults import FAULT, fault_of
from deepkit.compiler.cuda.libraries import Options
from deepkit.compiler.cuda.schedule import Waves, in_launches
from deepkit.compiler.fusion import LIBRARY_CALLS, Group, is_pointwise
from deepkit.compiler.passes import simplify
from deepkit.compiler.plan import Plan, make_plan, with_own_outputs
from deepkit.core.devices import moved
from deepkit.core.dtypes import STRING
from deepkit.core.graph import Graph, Node, Value
from deepkit.core.variable import Variable

Places = dict[Value, Any]  # CuPy's pointers to memory

ALIGNMENT = 256


class Launch(NamedTuple):
    """`issue(places, stream)` queues work without waiting or allocating, so it can be captured."""

    issue: Callable[[Places, Any], None]
    description: str
    scratch: Sequence[Value] = ()  # the memory that it needs only while it runs


def room(size: int) -> Value:
    return Value((size,), np.dtype("uint8"))


@functools.cache
def _finished_blocks(gpu: str) -> Any:
    return moved(np.zeros((), kernels.FINISHED.dtype), gpu).data


def _aliases(plan: Plan) -> dict[Group, Value]:
    """Return the groups that only reshape what is in memory already, with what they reshape."""
    outside, written = {*plan.results, *plan.writes}, set(plan.writes.values())
    return {
        group: source
        for group in plan.groups
        if group.native and [node.name for node in group.nodes] == ["reshape"]
        if group.outputs[0] not in outside
        if plan.reads.get(source := group.nodes[0].inputs[0]) not in written
    }


def plan_for(
    graph: Graph,
    reads: list[Variable],
    writes: list[Variable],
    options: Options,
    in_loop: bool = False,
    in_branch: bool = False,
) -> Plan:
    graph = simplify(graph, lowering.rewrites_for(options))
    graph = with_epilogues(graph, lambda node: lowering.call_for(node, options), in_loop)
    if in_branch:  # libraries run even if it isn't taken, so only kernels may write its results
        graph = with_own_outputs(graph, lowering.is_fusible)
    # A loop's launches count many times over, so there it pays to compute a value twice.
    rules = lowering.RULES._replace(may_repeat=is_pointwise) if in_loop else lowering.RULES
    return make_plan(graph, reads, writes, rules)


class Launches:
    """`steps` holds launches and, for ops that have none, the groups that CuPy must compute.

    The values between them need `size` bytes.
    """

    def __init__(
        self,
        graph: Graph,
        reads: list[Variable],
        writes: list[Variable],
        options: Options,
        in_loop: bool = False,
        conditions: dict[Value, int] | None = None,
    ) -> None:
        self._in_loop, self._conditions = in_loop, conditions or {}
        self._options, self._definitions = options, list[str]()
        self.plan = plan_for(graph, reads, writes, options, in_loop, bool(conditions))
        aliases = _aliases(self.plan)
        self._aliases = {group.outputs[0]: source for group, source in aliases.items()}
        for node in (group.nodes[0] for group in self.plan.groups):
            if node.params.get("epilogue") == "total":  # the product is added where the term lies
                self._aliases[node.inputs[-1]] = node.output
        self.steps: list[Launch | Group] = []
        uses = []
        for work in in_launches(self.plan, self._is_kernel, aliases):
            if isinstance(work, Group):
                step, groups = self._by_itself(work), [work]
            else:
                step, groups = self._by_kernel(work), [group for wave in work for group in wave]
            values = [self._root(x) for group in groups for x in (*group.loads, *group.outputs)]
            uses.append([*values, *getattr(step, "scratch", ())])
            self.steps.append(step)
        self._functions = modules.compiled(self._definitions, options.gpu)
        self._place(memory.lifetimes(uses))

    def _is_kernel(self, group: Group) -> bool:
        return group.native or lowering.has_scatter_kernel(group.nodes[0], self._options)

    def _root(self, value: Value) -> Value:
        while value in self._aliases:
            value = self._aliases[value]
        return value

    def _place(self, lifetimes: dict[Value, tuple[int, int]]) -> None:
        plan, gpu = self.plan, self._options.gpu
        outside = {*plan.arguments, *plan.results, *plan.reads, *plan.writes}
        numbers = [x for x in lifetimes if x not in outside and x.dtype != STRING]
        sizes = {x: x.nbytes for x in numbers if x.constant is None}
        self._offsets, self.size = memory.pack(sizes, lifetimes, ALIGNMENT)
        self._lasting = {FAULT: fault_of(gpu).words.data, kernels.FINISHED: _finished_blocks(gpu)}
        for x in numbers:
            if x.constant is not None:
                self._lasting[x] = moved(np.array(x.constant, order="C"), gpu).data

    def places(self, outside: Places, start: Any) -> Places:
        """Return where every value lies, given the arguments, results, variables and memory."""
        places = self._lasting | outside | {x: start + at for x, at in self._offsets.items()}
        roots = {alias: self._root(alias) for alias in self._aliases}
        return places | {alias: places[root] for alias, root in roots.items() if root in places}

    def _by_kernel(self, waves: Waves) -> Launch:
        kernel = kernels.Kernel(waves, self.plan.writes, self._conditions)
        self._definitions.append(kernel.definition)
        totals = [group.outputs[0] for group in waves[0] if kernels.is_scatter(group)]

        def issue(places: Places, stream: Any) -> None:
            for total in totals:
                places[total].memset_async(0, total.nbytes, stream)
            pointers = tuple(np.uint64(places[x].ptr) for x in kernel.pointers)
            function = self._functions[kernel.definition]
            function((kernel.blocks,), (kernels.THREADS,), pointers, stream=stream)

        tail = (f"then {group}" for wave in waves[1:] for group in wave)
        return Launch(issue, "\n  ".join(["one kernel:", *map(str, waves[0]), *tail]))

    def _by_itself(self, group: Group) -> Launch | Group:
        (node,) = group.nodes
        if node.name in LIBRARY_CALLS:
            return self._by_library(node)
        is_plain = all(x.dtype != STRING for x in (*node.inputs, *node.outputs))
        nested = {"scan": self._scan, "switch": self._switch}.get(node.name)
        return (nested(node) if nested and is_plain else None) or group

    def _by_library(self, node: Node) -> Launch:
        call = lowering.call_for(node, self._options)
        assert call is not None
        workspace = room(call.workspace_bytes)

        def issue(places: Places, stream: Any) -> None:
            addresses = [places[x].ptr for x in (*node.inputs, node.output)]
            call.launch(addresses, places[workspace].ptr, stream)

        name = "cuBLAS" if node.name == "gemm" else "cuDNN"
        epilogue = {None: "", "relu": " + add + relu"}.get(node.params.get("epilogue"), " + add")
        what = f"{node.output.shape} {node.output.dtype} {node.params.get('kind', 'matmul')}"
        return Launch(issue, f"{name}: {what}{epilogue}", [workspace])

    def _scan(self, node: Node) -> Launch | None:
        """Issue the body's launches once for each row, at that row's addresses."""
        loop = node.params["loop"]
        body = Launches(node.params["body"], [], [], self._options, True, self._conditions)
        if not (body._is_one_stretch() and loop.length):
            return None
        first, stacks, constants = loop.split(node.inputs)
        inside, spares = room(body.size), [room(x.nbytes) for x in first]

        def issue(places: Places, stream: Any) -> None:
            carry = [places[x] for x in first]
            for done, row in enumerate(loop.order):
                # The carry goes back and forth between a spare and its output, and ends in that.
                holders = node.outputs[: loop.carried] if (loop.length - done) % 2 else spares
                following = [places[x] for x in holders]
                rows_in, rows_out = (
                    [places[x] + row * (x.nbytes // loop.length) for x in each]
                    for each in (stacks, node.outputs[loop.carried :])
                )
                given = [*carry, *rows_in, *(places[x] for x in constants), *following, *rows_out]
                body._issue_within(places, given, inside, stream)
                carry = following

        return Launch(issue, body._describe(f"scan, {loop.length} times:"), [inside, *spares])

    def _switch(self, node: Node) -> Launch | None:
        """Issue every branch's launches. The kernels of those not taken return at once."""
        index, *operands = node.inputs
        chosen = Value(index.shape, index.dtype)
        branches = [
            Launches(graph, [], [], self._options, self._in_loop, self._conditions | {chosen: n})
            for n, graph in enumerate(node.params["branches"])
        ]
        if not all(branch._is_one_stretch() for branch in branches):
            return None
        inside = room(max(branch.size for branch in branches))

        def issue(places: Places, stream: Any) -> None:
            given = [places[x] for x in (*operands, *node.outputs)]
            for branch in branches:
                branch._issue_within(places | {chosen: places[index]}, given, inside, stream)

        lines = (branch._describe(f"if branch {n} is taken:") for n, branch in enumerate(branches))
        return Launch(issue, "\n".join(lines), [inside])

    # As a loop's body or a branch

    def _is_one_stretch(self) -> bool:
        return all(isinstance(step, Launch) for step in self.steps)

    def _issue_within(self, outer: Places, given: list[Any], inside: Value, stream: Any) -> None:
        ends = dict(zip([*self.plan.arguments, *self.plan.results], given, strict=True))
        places = self.places(ends | {x: outer[x] for x in self._conditions}, outer[inside])
        for step in cast(list[Launch], self.steps):
            step.issue(places, stream)

    def _describe(self, title: str) -> str:
        lines = "\n".join(step.description for step in cast(list[Launch], self.steps)).splitlines()
        return "\n  | ".join([title, *lines])
