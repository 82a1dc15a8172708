"""The free sizes for which one ONNX graph is right, and the search that makes them many.

The graph is written from several traces. It holds wherever Python takes the path of one of them,
and numbers that are equal in all of them stay equal. The file checks both, and fails elsewhere.
Tracing at sizes that break a condition often shows that the graph can do without it.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import warnings
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from deepkit.configs.configurable import is_built_in
from deepkit.core.graph import Value
from deepkit.layers import Lambda
from deepkit.layers.state import all_layers
from deepkit.saving.onnx_formulas import Formula, Formulas, Point, Values, parts_of
from deepkit.saving.onnx_sizes import Watch
from deepkit.saving.onnx_traces import Subject, Trace, Watcher, aligned, values_in
from deepkit.saving.onnx_writer import Sizes, depends_on_size, is_fixed

_LONGEST = 2**22  # no size beyond this is traced
_MOST_PIXELS = 2**24  # nor a sample with more positions,
_MOST_CONSTANTS = 2**19  # nor what comes after a trace with more numbers that NumPy made
_COSTLY = 2**12  # more of those in the first trace than in the second: they grow with an area
_SMALL = 16  # where sizes can't be followed, each one up to here is traced
_ROUNDS, _TRIALS_IN_A_ROUND = 4, 24


class Domain:
    """What a graph that agrees with these traces may rely on, and where."""

    def __init__(self, subject: Subject, traces: Sequence[Trace]) -> None:
        ops = {tuple(node.name for node in each.graph.nodes) for each in traces}
        if len(ops) > 1 or len({tuple(map(id, each.variables)) for each in traces}) > 1:
            raise depends_on_size("The list of the model's ops")
        self.subject, self.traces, self.formulas = subject, list(traces), Formulas()
        self.values = Values([each.point for each in traces])
        self.paths: list[list[Formula]] = []  # the conditions of one of these must hold
        self.lost: set[int] = set()
        self.has_loops = False
        self.landmarks: set[int] = set()
        used: dict[Formula, None] = {}
        blind_sites = None
        for number, trace in enumerate(traces):
            if any(self.values.meet(path)[number] for path in self.paths):
                continue
            watcher = Watcher(watch := Watch(self.formulas, blind_sites), trace, traces)
            watcher.follow(subject)
            if watcher.has_loops and _holds_users_code(subject):  # bodies have plain tracers
                watch.lose(frozenset(range(len(trace.point))))
            self.paths.append(list(watch.conditions))
            self.lost |= watch.lost
            self.has_loops |= watcher.has_loops
            self.landmarks |= watch.landmarks
            used |= dict.fromkeys(watch.used)
            blind_sites = watch.blind_sites
        self.known: dict[tuple[float, ...], Formula] = {}  # by their values in the traces
        self.conditions = self._coincidences(list(used))  # all of these must hold
        for condition in [c for c in self.paths[0] if all(c in path for path in self.paths)]:
            self.conditions.append(condition)
            self.paths = [[c for c in path if c is not condition] for path in self.paths]

    def _coincidences(self, used: list[Formula]) -> list[Formula]:
        """The writer takes numbers that the traces don't tell apart to be the same, or constant."""
        irregular = [each for each in parts_of(used) if each.kind in ("//", "%", "floor")]
        found = []
        for formula in dict.fromkeys([*used, *irregular]):
            column = self.values.column(formula)
            same = column[0] if is_fixed(column) else self.known.setdefault(column, formula)
            is_assumed = formula in used or is_fixed(column)
            if same is not formula and formula.sizes and is_assumed:
                found.append(self.formulas("==", formula, same))
        return found

    def accepts(self, values: Values) -> np.ndarray:
        return values.meet(self.conditions) & np.any([*map(values.meet, self.paths)], 0)

    def trace_at(self, point: Point) -> Trace | None:
        """Return the model's trace in the form of the others, or None if it refuses the sizes."""
        try:
            with warnings.catch_warnings(action="ignore"):  # about sizes that the user didn't give
                trace = Trace(self.subject, point)
        except NotImplementedError:
            raise
        except Exception:  # whatever the model raises, it has no result to be wrong about
            return None
        values = Values([point])

        @functools.cache
        def expected(column: Sizes) -> int:
            return int(values[self.known[column]][0]) if column in self.known else column[0]

        shapes = {value: tuple(map(expected, axes)) for value, axes in self._axes.items()}
        trace.graph = aligned(trace.graph, self.traces[0].graph, shapes)
        return trace

    @functools.cached_property
    def _axes(self) -> dict[Value, list[Sizes]]:
        """For each value of the first trace, the sizes of its axes in all of them."""
        twins = zip(*(values_in(each.graph) for each in self.traces), strict=True)
        return {xs[0]: list(zip(*(x.shape for x in xs), strict=True)) for xs in twins}

    @functools.cached_property
    def centre(self) -> Point:
        """Where searches start: at the first trace, or at a smaller one if that is costly."""
        first, second = self.traces[:2]
        return (second if _constants(first) > _constants(second) + _COSTLY else first).point

    def moved(self, place: int, size: int) -> Point:
        return (*self.centre[:place], size, *self.centre[place + 1 :])

    def longest(self, place: int) -> int:
        """Return the largest value of a size that can be afforded. The first is the batch's."""
        others = math.prod(self.moved(place, 1)[1:]) if place else 1
        return min(_LONGEST, max(_MOST_PIXELS // others, 4 * self.traces[0].point[place]))


def _holds_users_code(subject: Subject) -> bool:
    layers = all_layers(subject.model)
    return any(isinstance(each, Lambda) or not is_built_in(type(each)) for each in layers)


Check = Callable[[Domain], object]  # raises NotImplementedError unless one graph fits the traces
Replay = Callable[[Domain, Point], bool]  # says whether the file gives the model's numbers there


def widest(subject: Subject, traces: Sequence[Trace], check: Check, replay: Replay) -> Domain:
    """Return the domain of these traces and of all others that are found to fit their graph."""
    check(domain := Domain(subject, traces))
    tried = {each.point for each in traces}
    for _ in range(_ROUNDS):
        offers = itertools.chain(_outside(domain), _between(domain))
        fresh = (point for point in offers if point not in tried)
        points = list(dict.fromkeys(fresh))[:_TRIALS_IN_A_ROUND]
        tried.update(points)
        more: list[Trace] = []
        for point in points:
            with contextlib.suppress(NotImplementedError):
                more += filter(None, [domain.trace_at(point)])
        domain = _extended(domain, more, check)
    return _within_tried_sizes(domain, check, replay) if domain.lost else domain


def _with(domain: Domain, more: Sequence[Trace], check: Check) -> Domain | None:
    try:
        check(wider := Domain(domain.subject, [*domain.traces, *more]))
    except NotImplementedError:
        return None
    return wider


def _extended(domain: Domain, more: Sequence[Trace], check: Check) -> Domain:
    """Add the traces that fit. One that doesn't rules out its path, whatever others on it do."""
    if not more:
        return domain
    if wider := _with(domain, more, check):
        return wider
    misfits = [each for each in more if not _with(domain, [each], check)]
    refused = Values([each.point for each in misfits])
    for trace in (each for each in more if each not in misfits):
        wider = _with(domain, [trace], check)
        if wider and not (misfits and wider.accepts(refused).any()):
            domain = wider
    return domain


def _between(domain: Domain) -> Iterator[Point]:
    """Yield refused points that join two accepted ones, as a batch of 1 with a length of 1."""
    centre, points = np.array(domain.centre), domain.values.points
    near = points[(points == centre).any(1)]
    pairs = itertools.combinations(near, 2)
    joined = [np.where(a == centre, b, a).tolist() for a, b in pairs]
    if joined := [point for point in joined if math.prod(point[1:]) <= _MOST_PIXELS]:
        yield from map(tuple, itertools.compress(joined, ~domain.accepts(Values(joined))))


def _outside(domain: Domain) -> Iterator[Point]:
    """Yield a few points that break each condition, changing one size at a time."""
    conditions = [*domain.conditions, *itertools.chain(*domain.paths)]
    numbers = [abs(int(c.number)) for c in parts_of(conditions) if math.isfinite(c.number)]
    near = [n * times + step for n in set(numbers) for times in (1, 2) for step in range(-2, 4)]
    picks = []
    for place, usual in enumerate(domain.centre):
        longest = domain.longest(place)
        sizes = [*range(1, 2048), *np.geomspace(2048, longest, 200).astype(int), *near]
        points = np.array([domain.moved(place, n) for n in set(sizes) if 0 < n <= longest])
        values = Values(points[np.argsort(abs(points[:, place] - usual), kind="stable")])
        refused = ~domain.accepts(values)
        for condition in (each for each in conditions if place in each.sizes):
            for side in (values.points[:, place] < usual, values.points[:, place] > usual):
                found = values.points[refused & side & ~values[condition]]
                picks.append([*found[:2].tolist(), *found[len(found) // 2 :][:1].tolist()])
    for row in itertools.zip_longest(*picks):
        yield from map(tuple, filter(None, row))


def _within_tried_sizes(domain: Domain, check: Check, replay: Replay) -> Domain:
    """Limit the sizes that Python had as plain numbers to the range that traces bear out."""
    limits: list[tuple[str, int, int]] = []
    found: list[Trace] = []
    lowest, highest = list(domain.centre), list(domain.centre)
    for place in sorted(domain.lost):
        trials = _Trials(domain, place, check)
        # A loop hoists other ops out of its body if an axis is 1, so only numbers can be compared.
        smallest = min((each.point for each in domain.traces), key=math.prod)
        single = (*smallest[:place], 1, *smallest[place + 1 :])
        is_excused = domain.has_loops and not trials.fits(1) and replay(domain, single)
        lowest[place], highest[place], gaps = trials.range(excused=[1] if is_excused else [])
        limits += [(">=", place, lowest[place])] * (lowest[place] > 1)
        limits += [("<=", place, highest[place]), *(("!=", place, gap) for gap in gaps)]
        found += trials.fitting(lowest[place], highest[place])
    if len(domain.lost) > 1:  # a branch may depend on several, as on an image's area
        is_heavy = _constants(domain.traces[0]) > _constants(domain.traces[1]) + _COSTLY
        lowest = [max(size, 2) for size in lowest] if domain.has_loops else lowest
        corners = [lowest] if is_heavy else [lowest, highest]
        found += filter(None, (domain.trace_at(tuple(corner)) for corner in corners))
    if (wider := _with(domain, found, check)) is None:
        raise _not_followed()
    wider.conditions += [wider.formulas(kind, wider.formulas.size(n), v) for kind, n, v in limits]
    return wider


def _not_followed() -> NotImplementedError:
    return NotImplementedError(
        "The model turns a size that is None into a plain number (as `len`, `int`, `range` and "
        "NumPy do), and acts differently for some of its values. Compute with `x.shape` as it "
        "is, or give that size in `input_signature`."
    )


def _constants(trace: Trace) -> int:
    return sum(value.size for value in trace.graph.constants())


class _Trials:
    """Traces along one free size: at small values, near powers of two, and around the landmarks."""

    def __init__(self, domain: Domain, place: int, check: Check) -> None:
        self.domain, self.place, self.check = domain, place, check
        self.usual = domain.centre[place]
        self.traces: dict[int, Trace] = {}
        self.misfits: set[int] = set()
        self.fits = functools.cache(self._fits)
        marks = [mark + step for mark in domain.landmarks for step in (-1, 0, 1)]
        powers = [2**n + n % 2 for n in range(5, 23)]  # some models take only even sizes
        sizes = {*range(1, _SMALL + 1), *marks, *powers, domain.longest(place)}
        self.sizes, budget = [], _MOST_CONSTANTS + _constants(domain.traces[0])
        for size in sorted(n for n in sizes if n <= domain.longest(place)):
            self.sizes.append(size)
            if (trace := self._trace(size)) and _constants(trace) > budget:
                break
        all_fit = _with(domain, list(self.traces.values()), check)  # as usual, at one stroke
        self.proven = set(self.traces) if all_fit else set()

    def _trace(self, size: int) -> Trace | None:
        try:
            if trace := self.domain.trace_at(self.domain.moved(self.place, size)):
                self.traces[size] = trace
        except NotImplementedError:
            self.misfits.add(size)
        return self.traces.get(size)

    def _fits(self, size: int) -> bool:
        trace = self.traces.get(size) if size in self.sizes else self._trace(size)
        if trace and size not in self.proven and not _with(self.domain, [trace], self.check):
            self.misfits.add(size)
        return trace is not None and size not in self.misfits

    def range(self, excused: list[int]) -> tuple[int, int, list[int]]:
        """Return the least and the greatest size that fit, and small ones between that don't."""
        good = [self.usual, *excused, *filter(self.fits, self.sizes)]
        low, high = min(good), max(good)
        points = {n: Values([self.domain.moved(self.place, n)]) for n in self.misfits}
        gaps = [n for n in sorted(points) if low < n < high and self.domain.accepts(points[n])[0]]
        if any(gap > _SMALL for gap in gaps):
            raise _not_followed()
        below = max((n for n in self.sizes if n < low), default=low)
        above = min((n for n in self.sizes if n > high), default=high)
        return self._edge(low, below), self._edge(high, above), gaps

    def _edge(self, good: int, bad: int) -> int:
        while abs(bad - good) > 1:
            middle = (good + bad) // 2
            good, bad = (middle, bad) if self.fits(middle) else (good, middle)
        return good

    def fitting(self, low: int, high: int) -> list[Trace]:
        return [trace for n, trace in self.traces.items() if low <= n <= high and self.fits(n)]
