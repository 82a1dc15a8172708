"""Computing any value in a group at one position, from the stored values that the group loads.

Each op has a rule that asks for its operands at the positions it needs. That is all there is to
fusion: a view only changes the position, and a reduction loops over positions. A CPU
computes several neighbouring `lanes` at once. A GPU has one lane in each thread.
"""

from __future__ import annotations

import abc
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from deepkit.compiler.fusion import Group, neutral_element
from deepkit.compiler.loops.code import Condition, LoopCode, Number
from deepkit.compiler.loops.index import ZERO, Index, Position, flat_index
from deepkit.core.dtypes import BOOL, FLOAT, INT, is_float
from deepkit.core.graph import Node, Value
from deepkit.ops.neural.windows import Slide, taps

COMBINE = {"sum": "add", "max": "maximum", "min": "minimum"}
_WIDE = np.dtype("int64")
_FEW, _SHORT_GROUP = 9, 8  # so many turns of a loop are written out, in a group of so many ops
_LONG_SUM = 4096  # more additions than this into one float32 would lose too many digits


def broadcast_position(position: Sequence[Index], shape: Sequence[int]) -> Position:
    """Return the position in an operand of `shape` that is broadcast to `position`."""
    trailing = position[len(position) - len(shape) :]
    return tuple(ZERO if size == 1 else index for index, size in zip(trailing, shape, strict=True))


def tap_place(slide: Slide, window: Index, tap: Index) -> Index:
    """Return where in the image a window's tap lies."""
    return window * slide.stride + tap * slide.dilation - slide.before


def _replace(position: Position, changes: dict[int, Index]) -> Position:
    return tuple(changes.get(axis, index) for axis, index in enumerate(position))


class Elements(abc.ABC):
    """The rules. `rule_<op>(node, position, lanes)` returns that op's result at `position`."""

    def __init__(self, group: Group, code: LoopCode) -> None:
        self.group, self.code = group, code

    # What a back end spells in its own way

    @abc.abstractmethod
    def load(self, value: Value, position: Position, shape: Sequence[int], lanes: int) -> Number:
        """Read a stored value, seen as an array of `shape`."""

    @abc.abstractmethod
    def apply(self, name: str, *operands: Number) -> Number:
        """Write an elementwise primitive."""

    @abc.abstractmethod
    def report(self, node: Node, culprit: Number) -> None:
        """Note that a `check_range` has failed."""

    @abc.abstractmethod
    def parts_of(self, x: Value, axes: list[int], lanes: int) -> tuple[int, int]:
        """Return in how many parts at once a reduction is done, or 0, and with how many lanes."""

    @abc.abstractmethod
    def visit_parts(self, sizes: list[int], parts: int) -> Iterator[tuple[Position, int]]:
        """Yield the positions along the reduced axes that a part takes, and the lanes in use."""

    @abc.abstractmethod
    def join_parts(self, total: Number, combine: Callable[[Number, Number], Number]) -> Number:
        """Combine the parts' totals."""

    def lane_by_lane(self, node: Node, position: Position, lanes: int) -> Number:
        """The way that always works, for when the lanes would take different branches."""
        result = self.code.cell(self.code.constant(0, node.output.dtype, lanes))
        with self.code.loop(0, lanes) as lane:
            scalar = self.at(node.output, [index.in_lane(lane) for index in position])
            result.set(result.get().with_lane(self.code.word(lane), scalar))
        return result.get()

    # Any value

    def at(self, value: Value, position: Sequence[Index], lanes: int = 1) -> Number:
        """Return `value` at `position`. The result is a scalar if all lanes are the same."""
        key = self._key(value, position, lanes)
        if key not in self.code.known:
            _, position, lanes = key
            node = value.node
            if node is None or value in self.group.loads:
                result = self._load(value, position, value.shape, lanes)
            else:
                rule = getattr(self, f"rule_{node.name}", self._pointwise)
                result = rule(node, position, lanes)
            self.code.known[key] = result
        return self.code.known[key]

    def assume(self, value: Value, position: Position, number: Number) -> None:
        """Supply a value that was computed some other way."""
        for spelling in (position, broadcast_position(position, value.shape)):
            self.code.known[self._key(value, spelling, number.lanes)] = number

    @staticmethod
    def _key(value: Value, position: Sequence[Index], lanes: int) -> tuple[Value, Position, int]:
        if lanes == 1:
            return value, tuple(index.in_lane(0) if index.step else index for index in position), 1
        return value, tuple(position), lanes if any(index.step for index in position) else 1

    def _load(self, value: Value, position: Position, shape: Sequence[int], lanes: int) -> Number:
        if value.constant is not None and value.size == 1:
            return self.code.constant(value.constant.item(), value.dtype)
        return self.load(value, position, shape, lanes)

    # Elementwise ops

    def _pointwise(self, node: Node, position: Position, lanes: int) -> Number:
        operands = [self.at(x, broadcast_position(position, x.shape), lanes) for x in node.inputs]
        return self.apply(node.name, *operands)

    def rule_copy(self, node: Node, position: Position, lanes: int) -> Number:
        return self.at(node.inputs[0], position, lanes)

    def rule_cast(self, node: Node, position: Position, lanes: int) -> Number:
        return self.at(node.inputs[0], position, lanes).astype(node.output.dtype)

    def rule_check_range(self, node: Node, position: Position, lanes: int) -> Number:
        x = self.at(node.inputs[0], position, lanes)
        wide = x if is_float(x.dtype) else x.astype(_WIDE)
        wrong = ~((wide >= node.params["low"]) & (wide < node.params["high"]))
        with self.code.when(wrong.any()):
            self.report(node, x)
        return x

    # Views

    def rule_iota(self, node: Node, position: Position, lanes: int) -> Number:
        index, dtype = flat_index(position, node.output.shape), node.output.dtype
        first = self.code.word(index).astype(dtype)
        return first if lanes == 1 else first + first.ramp(index.step, lanes)

    def rule_reshape(self, node: Node, position: Position, lanes: int) -> Number:
        (x,), shape = node.inputs, node.output.shape
        if x in self.group.loads:
            return self._load(x, position, shape, lanes)
        real = (index for index, size in zip(position, shape, strict=True) if size != 1)
        return self.at(x, [ZERO if size == 1 else next(real) for size in x.shape], lanes)

    def rule_permute(self, node: Node, position: Position, lanes: int) -> Number:
        order = np.argsort(node.params["axes"])
        return self.at(node.inputs[0], [position[axis] for axis in order], lanes)

    def rule_broadcast(self, node: Node, position: Position, lanes: int) -> Number:
        return self.at(node.inputs[0], broadcast_position(position, node.inputs[0].shape), lanes)

    def rule_slice(self, node: Node, position: Position, lanes: int) -> Number:
        spans = zip(position, node.params["block"], strict=True)
        return self.at(node.inputs[0], [i * span.step + span.start for i, span in spans], lanes)

    def rule_gather(self, node: Node, position: Position, lanes: int) -> Number:
        x, indices = node.inputs
        which, rest = position[: indices.ndim], position[indices.ndim :]
        if any(index.step for index in which):
            return self.lane_by_lane(node, position, lanes)
        return self.at(x, (self.row(indices, which, x.shape[0]), *rest), lanes)

    def row(self, indices: Value, position: Position, length: int) -> Index:
        """Return an index from the data. A wrong one is reported elsewhere, and not followed."""
        row = self.code.clamped(self.at(indices, position).astype(_WIDE), length - 1)
        return self.code.index(row, 0, length - 1)

    # Ops that take each element from one of several places

    def _pieces(
        self, node: Node, position: Position, lanes: int, pieces: Sequence[tuple[Value, Position]]
    ) -> Number:
        """Take from whichever operand has its position in range, and 0 if none has."""
        code = self.code
        result = code.cell(code.constant(0, node.output.dtype, lanes))
        missed = code.cell(code.constant(1, BOOL)) if lanes > 1 else None
        lanes_may_differ = False
        for x, source in pieces:
            conditions: list[Condition] = []
            for index, size in zip(source, x.shape, strict=True):
                needed = code.within(index, size, lanes)
                is_whole = index.is_aligned(lanes) and size % lanes == 0
                lanes_may_differ |= bool(index.step and needed) and not is_whole
                conditions += needed
            if not any(condition is False for condition in conditions):
                with code.when(*conditions):
                    result.set(self.at(x, source, lanes))
                    if missed:
                        missed.set(code.constant(0, BOOL))
        if missed and lanes_may_differ:
            with code.when(missed.get()):
                result.set(self.lane_by_lane(node, position, lanes))
        return result.get()

    def rule_concatenate(self, node: Node, position: Position, lanes: int) -> Number:
        axis = node.params["axis"]
        starts = itertools.accumulate((x.shape[axis] for x in node.inputs), initial=0)
        pieces = [
            (x, _replace(position, {axis: position[axis] - start}))
            for x, start in zip(node.inputs, starts, strict=False)
        ]
        return self._pieces(node, position, lanes, pieces)

    def rule_embed(self, node: Node, position: Position, lanes: int) -> Number:
        source, conditions = [], list[Condition]()
        for index, span in zip(position, node.params["block"], strict=True):
            distance = (index - span.start) * (1 if span.step > 0 else -1)
            if abs(span.step) > 1:
                if index.step:
                    return self.lane_by_lane(node, position, lanes)
                distance, exact = self.multiple_of(distance, abs(span.step), len(span))
                conditions += exact
            source.append(distance)
        result = self.code.cell(self.code.constant(0, node.output.dtype, lanes))
        with self.code.when(*conditions):
            result.set(self._pieces(node, position, lanes, [(node.inputs[0], tuple(source))]))
        return result.get()

    def multiple_of(self, index: Index, stride: int, count: int) -> tuple[Index, list[Condition]]:
        """Solve `index = n * stride`. Return `n`, and the conditions for it to be in range."""
        conditions = self.code.within(index, (count - 1) * stride + 1)
        if stride == 1:
            return index, conditions
        quotient, remainder = self.code.divide(index, stride)
        return quotient, conditions + self.code.within(remainder, 1)

    # Windows

    def rule_unfold(self, node: Node, position: Position, lanes: int) -> Number:
        window = node.params["window"]
        places = map(tap_place, window, position[1:], position[1 + len(window) :])
        source = (position[0], *places, position[-1])
        return self._pieces(node, position, lanes, [(node.inputs[0], source)])

    def rule_fold(self, node: Node, position: Position, lanes: int) -> Number:
        if any(index.step for index in position[1:-1]):
            return self.lane_by_lane(node, position, lanes)
        code, window = self.code, node.params["window"]
        total = code.cell(code.constant(0, node.output.dtype, lanes))
        # Without dilation, a pixel's first tap follows by division, and the others by the stride.
        tries = [-(-s.taps // s.stride) if s.dilation == 1 else s.taps for s in window]
        for attempt in self.visit(tries):
            windows, its_taps, conditions = [], [], list[Condition]()
            for slide, index, turn in zip(window, position[1:], attempt, strict=False):
                if slide.dilation == 1:
                    number, tap = code.divide(index + slide.before, slide.stride)
                    number, tap = number - turn, tap + turn * slide.stride
                    conditions += code.within(number, slide.count) + code.within(tap, slide.taps)
                else:
                    start, tap = index + slide.before - turn * slide.dilation, turn
                    number, exact = self.multiple_of(start, slide.stride, slide.count)
                    conditions += exact
                windows.append(number)
                its_taps.append(tap)
            with code.when(*conditions):
                source = (position[0], *windows, *its_taps, position[-1])
                if math.prod(tries) == 1:
                    total.set(self.at(node.inputs[0], source, lanes))
                else:
                    total.set(self._plus(total.get(), node.inputs[0], source))
        return total.get()

    def rule_max_pool(self, node: Node, position: Position, lanes: int) -> Number:
        code, (x,), window = self.code, node.inputs, node.params["window"]
        if any(
            index.step and any(s.padding) for index, s in zip(position[1:], window, strict=False)
        ):
            return self.lane_by_lane(node, position, lanes)
        best, winner = (
            code.cell(code.constant(-math.inf, x.dtype, lanes)),
            code.cell(code.constant(0, INT, lanes)),
        )
        count = math.prod(taps(window))
        for number in code.steps(count, unroll=count <= _FEW):
            places = list(map(tap_place, window, position[1:], code.unravel(number, taps(window))))
            inside = map(code.within, places, x.shape[1:])
            with code.when(*itertools.chain.from_iterable(inside)):
                tap = self.at(x, (position[0], *places, position[-1]), lanes)
                winner.set((tap > best.get()).choose(code.word(number).astype(INT), winner.get()))
                best.set(self.apply("maximum", tap, best.get()))
        results = {"max_pool": best.get(), "winning_tap": winner.get()}
        for twin in self.group.nodes:  # one loop serves both
            if twin.name in results and (twin.inputs, twin.params) == (node.inputs, node.params):
                self.assume(twin.output, position, results[twin.name])
        return results[node.name]

    rule_winning_tap = rule_max_pool

    # Reductions

    def visit(self, sizes: Sequence[int]) -> Iterator[Position]:
        """Yield every position: each in turn if they are few, else once from inside loops."""
        if math.prod(sizes) <= _FEW and len(self.group.nodes) <= _SHORT_GROUP:
            yield from itertools.product(*([ZERO + n for n in range(size)] for size in sizes))
        else:
            with self.code.loops(sizes) as position:
                yield position

    def _plus(self, total: Number, x: Value, position: Position) -> Number:
        """Add `x` at `position`, in one instruction if it is a product."""
        is_computed = x.node is not None and x not in self.group.loads
        if x.node and is_computed and x.node.name == "multiply" and x.dtype == total.dtype == FLOAT:
            a, b = (
                self.at(y, broadcast_position(position, y.shape), total.lanes)
                for y in x.node.inputs
            )
            return a.spread(total.lanes).fma(b, total)
        return total + self.at(x, position, total.lanes).astype(total.dtype)

    @functools.cached_property
    def _rounds(self) -> dict[Value, int]:
        """How many reductions in a row lead to each value. Those of one round need no other."""
        rounds: dict[Value, int] = {}

        def count(value: Value) -> int:
            if value.node is None or value in self.group.loads:
                return 0
            if value not in rounds:
                before = max(map(count, value.node.inputs), default=0)
                rounds[value] = before + (value.node.name in COMBINE)
            return rounds[value]

        return {node.output: count(node.output) for node in self.group.nodes}

    def rule_sum(self, node: Node, position: Position, lanes: int) -> Number:
        code, (x,) = self.code, node.inputs
        axes = [axis for axis in node.params["axes"] if x.shape[axis] > 1]
        sizes, combine = (
            [x.shape[a] for a in axes],
            functools.partial(self.apply, COMBINE[node.name]),
        )
        parts, own_lanes = self.parts_of(x, axes, lanes)
        if parts and lanes > 1:
            return self.lane_by_lane(node, position, lanes)
        count, lanes = math.prod(sizes), own_lanes
        is_long = node.name == "sum" and is_float(x.dtype) and count > _LONG_SUM * (parts or 1)
        dtype = np.dtype("float64") if is_long else x.dtype
        neutral = neutral_element(node.name, dtype)

        def alike(other: Node) -> bool:
            is_same_op = (other.name, other.params) == (node.name, node.params)
            if not is_same_op or self._rounds[other.output] != self._rounds[node.output]:
                return False
            return (other.inputs[0].shape, other.inputs[0].dtype) == (x.shape, x.dtype)

        # Reductions over the same positions share one loop.
        siblings = filter(alike, self.group.nodes) if count > 1 else [node]
        totals = {each: code.cell(code.constant(neutral, dtype, lanes)) for each in siblings}

        whole = ((counters, lanes) for counters in self.visit(sizes))
        for counters, width in self.visit_parts(sizes, parts) if parts else whole:
            source = _replace(position, dict(zip(axes, counters, strict=True)))
            for each, total in totals.items():
                if node.name == "sum" and width == lanes:
                    total.set(self._plus(total.get(), each.inputs[0], source))
                else:
                    term = self.at(each.inputs[0], source, width).spread(width).astype(dtype)
                    total.set(combine(total.get(), term.padded(lanes, neutral)))
        results = {each: total.get() for each, total in totals.items()}
        for each, result in results.items():
            results[each] = (self.join_parts(result, combine) if parts else result).astype(x.dtype)
            self.assume(each.output, position, results[each])
        return results[node]

    rule_max = rule_min = rule_sum

    def rule_argmax(self, node: Node, position: Position, lanes: int) -> Number:
        code, (x,), (axis,) = self.code, node.inputs, node.params["axes"]
        best = code.cell(code.constant(neutral_element(node.name[3:], x.dtype), x.dtype, lanes))
        winner = code.cell(code.constant(0, node.output.dtype, lanes))
        with code.loop(0, x.shape[axis]) as counter:
            new, old = self.at(x, _replace(position, {axis: counter}), lanes), best.get()
            wins = new > old if node.name == "argmax" else new < old
            if is_float(x.dtype):  # as in NumPy, the first NaN wins
                wins |= new.differs(new) & ~old.differs(old)
            best.set(wins.choose(new, old))
            winner.set(wins.choose(code.word(counter).astype(node.output.dtype), winner.get()))
        return winner.get()

    rule_argmin = rule_argmax
