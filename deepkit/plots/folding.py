"""Folding a model's diagram: a block that recurs becomes one box, and is drawn once beside it.

A *piece* is what lies between a node and its immediate dominator, if nothing else uses its inner
nodes: one layer in a line, or a whole residual branch with its sum. Pieces that follow each other
form chains, which are searched like text. The stretch whose folding saves the most boxes is folded,
and the search begins again, so a block may hold smaller ones.
"""

from __future__ import annotations

import collections
import itertools
import string
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from deepkit.plots.diagram import Box, Diagram, Line
from deepkit.plots.style import MUTED, PANEL, WEIGHTS

_LONGEST = 16  # pieces in a block
_LEAST_SAVED = 2  # boxes


@dataclass
class LayerBox(Box):
    """A box that knows what makes it like another, and which of its lines tell them apart."""

    kind: Hashable = None
    name: str | None = None
    details: list[Line] = field(default_factory=list)
    results: list[Line] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        title: str,
        name: str | None,
        details: list[Line],
        results: list[Line],
        fill: str,
        inside: Diagram | None,
        traits: Hashable,
    ) -> LayerBox:
        lines = [Line(title, weight="bold"), *([Line(name)] if name else []), *details, *results]
        inner = inside and (*(node.kind for node in _nodes_of(inside)), *inside.edges)
        return cls(lines, fill, inside, (title, traits, inner), name, details, results)


@dataclass(eq=False)
class _Block:
    nodes: list[_Node]  # of its first use; what it takes from outside are the first of them


@dataclass
class _Node:
    """One layer, or `count` of a layer or block in a row, which reach from `first` to `last`."""

    kind: Hashable
    sources: list[int]
    first: LayerBox
    last: LayerBox
    learns: bool = False
    block: _Block | None = None
    count: int = 1


class _Piece(NamedTuple):
    entry: int
    members: list[int]  # in the diagram's order, so the exit is last
    form: Hashable


def _nodes_of(diagram: Diagram) -> list[_Node]:
    nodes = []
    for box in diagram.boxes:
        assert isinstance(box, LayerBox)
        nodes.append(_Node(box.kind, [], box, box, box.fill == WEIGHTS))
    for start, end in diagram.edges:
        nodes[end].sources.append(start)
    return nodes


def _main_sources(nodes: list[_Node]) -> list[list[int]]:
    """Leave out what is handed to many alike as a further argument, as an attention mask is."""
    handed = collections.Counter((s, node.kind) for node in nodes for s in node.sources[1:])
    return [
        [s for n, s in enumerate(node.sources) if not n or handed[s, node.kind] < 2]
        for node in nodes
    ]


def _pieces(nodes: list[_Node], users: list[set[int]]) -> Iterator[_Piece]:
    main, dominators = _main_sources(nodes), list[int]()
    for end, sources in enumerate(main):
        ways = set(sources) or {-1}
        while len(ways) > 1:
            ways.remove(latest := max(ways))
            ways.add(dominators[latest])
        dominators.append(entry := ways.pop())
        if entry < 0:
            continue
        # Numbered by a walk back from the exit, so the order of making the layers plays no part.
        places, walk = {entry: -1, end: 0}, [end]
        for member in walk:
            for source in main[member]:
                if source not in places:
                    places[source] = len(walk)
                    walk.append(source)
        if all(user in places for member in walk[1:] for user in users[member]):
            form = tuple((nodes[n].kind, *map(places.get, nodes[n].sources)) for n in walk)
            yield _Piece(entry, sorted(walk), form)


def _chains(nodes: list[_Node]) -> list[list[_Piece]]:
    users: list[set[int]] = [set() for _ in nodes]
    for n, node in enumerate(nodes):
        for source in node.sources:
            users[source].add(n)
    chains: dict[int, list[_Piece]] = {}  # by their exits
    for piece in _pieces(nodes, users):
        goes_on = users[piece.entry] <= set(piece.members)
        chain = chains.pop(piece.entry, []) if goes_on else []
        chain.append(piece)
        chains[piece.members[-1]] = chain
    return list(chains.values())


def _best_runs(nodes: list[_Node]) -> list[list[list[_Piece]]]:
    """Return the uses of the best stretch to fold, grouped in runs that become one box each."""
    chains, forms = _chains(nodes), dict[Hashable, int]()
    found: dict[tuple[int, ...], list[tuple[int, int]]] = collections.defaultdict(list)
    for c, chain in enumerate(chains):
        text = tuple(forms.setdefault(piece.form, len(forms)) for piece in chain)
        for start in range(len(text)):
            for stop in range(start + 1, min(start + _LONGEST, len(text)) + 1):
                uses = found[text[start:stop]]
                if not uses or uses[-1][0] != c or uses[-1][1] + stop - start <= start:
                    uses.append((c, start))
    best: list[list[list[_Piece]]] = []
    most: tuple[int, ...] = (_LEAST_SAVED,)
    for word, uses in found.items():
        if len(uses) < 2:
            continue
        length, runs, previous = len(word), list[list[list[_Piece]]](), None
        for c, start in uses:
            if previous != (c, start - length):
                runs.append([])
            runs[-1].append(chains[c][start : start + length])
            previous = c, start
        stretch = runs[0][0]
        size = sum(len(piece.members) for piece in stretch)
        saved = size * len(uses) - len(runs) - (size + 1 if size > 1 else 0)
        # A block that repeats can begin anywhere in its cycle. People begin with its main part.
        score = saved, len(stretch[0].members), nodes[stretch[0].members[0]].learns
        if score > most:
            best, most = runs, score
    return best


def _outside(nodes: list[_Node], members: Sequence[int]) -> list[int]:
    inside = set(members)
    return list(dict.fromkeys(s for n in members for s in nodes[n].sources if s not in inside))


def _renumbered(nodes: dict[int, _Node]) -> list[_Node]:
    places = {old: new for new, old in enumerate(nodes)}
    return [replace(node, sources=[places[s] for s in node.sources]) for node in nodes.values()]


def _fold_runs(nodes: list[_Node], runs: list[list[list[_Piece]]]) -> list[_Node]:
    def members_of(uses: list[list[_Piece]]) -> list[int]:
        return sorted(n for use in uses for piece in use for n in piece.members)

    runs = sorted(runs, key=lambda run: run[0][0].members[0])
    sample = members_of(runs[0][:1])
    block, each = nodes[sample[0]].block, nodes[sample[0]].count
    if len(sample) > 1:
        inputs = {}
        for n in _outside(nodes, sample):
            box = LayerBox([Line("input"), *nodes[n].last.results])
            inputs[n] = _Node(None, [], box, box)
        block, each = _Block(_renumbered(inputs | {n: nodes[n] for n in sample})), 1
    kept = dict(enumerate(nodes))
    for run in runs:
        *inner, end = members = members_of(run)
        if inner:
            first, count = nodes[members[0]].first, each * len(run)
            learns = any(nodes[n].learns for n in members)
            sources = _outside(nodes, members)
            kind = block or first.kind, count
            kept[end] = _Node(kind, sources, first, nodes[end].last, learns, block, count)
        for n in inner:
            del kept[n]
    return _renumbered(kept)


class _Drawing:
    """Makes diagrams of folded nodes, and names the blocks in the order in which they appear."""

    def __init__(self) -> None:
        self.names: dict[_Block, str] = {}
        self.waiting = collections.deque[_Block]()
        self.letters = (
            "".join(letters)
            for length in itertools.count(1)
            for letters in itertools.product(string.ascii_uppercase, repeat=length)
        )

    def box(self, node: _Node) -> Box:
        first, last = node.first, node.last
        inside = self.fold(first.inside) if first.inside and not node.block else None
        if first is last:
            return Box(first.lines, first.fill, inside)
        if node.block and node.block not in self.names:
            self.names[node.block] = f"Block {next(self.letters)}"
            self.waiting.append(node.block)
        title = self.names[node.block] if node.block else first.lines[0].text
        times = f" \N{MULTIPLICATION SIGN} {node.count}" if node.count > 1 else ""
        names = [Line(f"from {first.name}")] if first.name else []
        names += [Line(f"to {last.name}")] if last.name else []
        details = [] if node.block else first.details
        fill = first.fill if inside else WEIGHTS if node.learns else PANEL
        lines = [Line(title + times, weight="bold"), *names, *details, *last.results]
        return Box(lines, fill, inside)

    def diagram(self, nodes: list[_Node]) -> Diagram:
        diagram = Diagram()
        for node in nodes:
            diagram.add(self.box(node), node.sources)
        return diagram

    def fold(self, diagram: Diagram) -> Diagram:
        nodes = _nodes_of(diagram)
        while runs := _best_runs(nodes):
            nodes = _fold_runs(nodes, runs)
        return self.diagram(nodes)


def folded(diagram: Diagram) -> Diagram:
    """Return a diagram of LayerBoxes with its recurring blocks folded, and those beside it."""
    drawing = _Drawing()
    main = drawing.fold(diagram)
    if not drawing.waiting:
        return main
    whole = Diagram()
    whole.add(Box([Line("The model", weight="bold")], inside=main))
    while drawing.waiting:
        block = drawing.waiting.popleft()
        lines = [Line(drawing.names[block], weight="bold"), Line("as first used", MUTED)]
        whole.add(Box(lines, inside=drawing.diagram(block.nodes)))
    return whole
