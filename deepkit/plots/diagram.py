"""Boxes and arrows, drawn with matplotlib or written for Graphviz. Lengths are in points."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from deepkit.compiler.listing import quoted
from deepkit.core.aliases import Nest
from deepkit.plots.layout import Edge, arrange
from deepkit.plots.style import INK, new_figure, plain

MOST_BOXES = 2000
_MOST_PIXELS = 32_000  # on a side
_FONT, _LINE, _PAD, _GAP, _RANK_GAP = 9, 12, 6, 18, 24


class Line(NamedTuple):
    text: str
    colour: str = INK
    weight: str = "normal"


@dataclass
class Box:
    lines: list[Line]
    fill: str = "white"
    inside: Diagram | None = None


@dataclass
class Diagram:
    boxes: list[Box] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)

    def add(self, box: Box, sources: Nest = ()) -> int:
        """Add a box with arrows from earlier ones, and return its number."""
        if len(self.boxes) == MOST_BOXES:
            raise ValueError(f"A diagram holds up to {MOST_BOXES:,} boxes. Draw a smaller part.")
        box.lines = [
            line._replace(text=part) for line in box.lines for part in line.text.splitlines()
        ]
        self.edges += [(source, len(self.boxes)) for source in sources]
        self.boxes.append(box)
        return len(self.boxes) - 1

    def to_dot(self, rankdir: str, splines: str) -> str:
        head = f"digraph {{\ncompound=true; rankdir={rankdir}; splines={splines};"
        return "\n".join([head, "node [shape=box, style=filled];", *self._dot("n"), "}\n"])

    def _dot(self, prefix: str) -> Iterator[str]:
        def end(box: Box, name: str, place: int) -> str:
            while box.inside:
                name += f"_{place % len(box.inside.boxes)}"
                box = box.inside.boxes[place]
            return name

        for n, box in enumerate(self.boxes):
            label = quoted("\n".join(line.text for line in box.lines))
            if box.inside:
                yield f"subgraph cluster_{prefix}_{n} {{ label={label};"
                yield from (*box.inside._dot(f"{prefix}_{n}"), "}")
            else:
                yield f'{prefix}_{n} [label={label}, fillcolor="{box.fill}"];'
        for a, b in self.edges:
            tail, head = (
                end(self.boxes[a], f"{prefix}_{a}", -1),
                end(self.boxes[b], f"{prefix}_{b}", 0),
            )
            sides = (("ltail", a), ("lhead", b))
            frames = [f"{side}=cluster_{prefix}_{n}" for side, n in sides if self.boxes[n].inside]
            yield f"{tail} -> {head} [{', '.join(frames)}];"


def _text_size(lines: list[Line]) -> np.ndarray:
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    measure = text_to_path.get_text_width_height_descent
    widths = [measure(x.text, FontProperties(size=_FONT, weight=x.weight), False)[0] for x in lines]
    return np.array([1.04 * max(widths, default=0), _LINE * len(lines)])


class _Placed:
    """A diagram with its geometry. x goes right and y down, from the top left corner."""

    def __init__(self, diagram: Diagram, rankdir: str, splines: str) -> None:
        self.diagram, self.splines = diagram, splines
        self.inner: list[Any] = [
            _Placed(box.inside, rankdir, splines) if box.inside else None for box in diagram.boxes
        ]
        self.sizes = np.array([_text_size(box.lines) for box in diagram.boxes])
        self.sizes += 3 * _PAD, 1.5 * _PAD
        for size, inner in zip(self.sizes, self.inner, strict=True):
            if inner:
                size[:] = max(size[0], inner.size[0] + 3 * _PAD), size[1] + inner.size[1] + _PAD
        # The layout is in (across, along), which `turned` makes into (x, y).
        self.axes = [1, 0] if rankdir in ("LR", "RL") else [0, 1]
        self.is_reversed = rankdir in ("BT", "RL")
        self.spans = self.sizes[:, self.axes]
        if rankdir in ("TB", "BT"):  # a column of boxes looks calmer if they are about as wide
            is_plain = np.array([inner is None for inner in self.inner])
            usual = np.percentile(self.spans[is_plain, 0], 90) if is_plain.any() else 0
            self.spans[:, 0] = self.sizes[:, 0] = np.maximum(self.spans[:, 0], usual)
        self.ranks, across, self.paths = arrange(self.spans[:, 0].tolist(), diagram.edges, _GAP)
        self.depths = np.zeros(max(self.ranks) + 1)
        np.maximum.at(self.depths, self.ranks[: len(self.spans)], self.spans[:, 1])
        self.starts = np.cumsum(self.depths + _RANK_GAP) - self.depths - _RANK_GAP
        reach = np.pad(self.spans[:, 0] / 2, (0, len(across) - len(self.spans)))
        self.across = np.array(across) - (across - reach).min()
        self.length = self.starts[-1] + self.depths[-1]
        self.size = np.array([(self.across + reach).max(), self.length])[self.axes]

    def turned(self, points: Any) -> np.ndarray:
        points = np.array(points, float)
        if self.is_reversed:
            points[..., 1] = self.length - points[..., 1]
        return points[..., self.axes]

    def middle(self, node: int) -> float:
        if not self.diagram.edges:  # boxes that only stand side by side begin at one line
            return self.spans[node, 1] / 2
        return self.starts[self.ranks[node]] + self.depths[self.ranks[node]] / 2

    def ports(self, wishes: dict[Any, tuple[int, float]]) -> dict[Any, float]:
        """Spread edges along their boxes' sides, given each one's box and where it heads."""
        from scipy.optimize import isotonic_regression

        by_node, places = collections.defaultdict(list), dict[Any, float]()
        for edge in sorted(wishes, key=lambda edge: wishes[edge][1]):
            by_node[wishes[edge][0]].append(edge)
        for node, edges in by_node.items():
            reach = self.spans[node, 0] * 0.36 if node < len(self.spans) else 0
            low, high = self.across[node] - reach, self.across[node] + reach
            room = np.arange(len(edges)) * min(8, 2 * reach / len(edges))
            wanted = np.clip([wishes[edge][1] for edge in edges], low, high)
            spread = np.clip(isotonic_regression(wanted - room).x, low, high - room[-1]) + room
            places |= dict(zip(edges, spread, strict=True))
        return places

    def routes(self) -> Iterator[list[tuple[float, float]]]:
        """Yield each edge's corners. Each gap between two ranks has four."""
        gaps: dict[int, dict[int, Edge]] = collections.defaultdict(dict)
        for n, path in enumerate(self.paths):
            for a, b in itertools.pairwise(path):
                gaps[self.ranks[a]][n] = a, b
        corners: list[list[tuple[float, float]]] = [[] for _ in self.paths]
        for rank, steps in sorted(gaps.items()):
            starts = self.ports({n: (a, self.across[b]) for n, (a, b) in steps.items()})
            ends = self.ports({n: (b, starts[n]) for n, (_, b) in steps.items()})
            tracks = _tracks({n: (starts[n], ends[n]) for n in steps})
            top, count = self.starts[rank] + self.depths[rank], max(tracks.values()) + 1
            for n, track in tracks.items():
                turn = top + (_RANK_GAP - 6) * (track + 1) / (count + 1)
                corners[n] += [(starts[n], top), (starts[n], turn)]
                corners[n] += [(ends[n], turn), (ends[n], top + _RANK_GAP)]
        for (first, *_, last), points in zip(self.paths, corners, strict=True):
            leaves = (points[0][0], self.middle(first) + self.spans[first, 1] / 2)
            arrives = (points[-1][0], self.middle(last) - self.spans[last, 1] / 2)
            yield [leaves, *points, arrives]

    def draw(self, axes: Any, corner: np.ndarray) -> None:
        from matplotlib.patches import FancyBboxPatch, PathPatch, Polygon
        from matplotlib.path import Path

        for n, (box, size, inner) in enumerate(
            zip(self.diagram.boxes, self.sizes, self.inner, strict=True)
        ):
            x, top = corner + self.turned((self.across[n], self.middle(n))) - (0, size[1] / 2)
            look: Any = {"fc": box.fill, "ec": "#777777", "lw": 0.8, "ls": "--" if inner else "-"}
            shape = "round,pad=0,rounding_size=4"
            axes.add_artist(FancyBboxPatch((x - size[0] / 2, top), size[0], size[1], shape, **look))
            for row, line in enumerate(box.lines):
                font = {"size": _FONT, "color": line.colour, "weight": line.weight, "ha": "center"}
                axes.text(x, top + 0.75 * _PAD + _LINE * (row + 0.75), plain(line.text), **font)
            if inner:
                heading = 1.25 * _PAD + _LINE * len(box.lines)
                inner.draw(axes, np.array([x - inner.size[0] / 2, top + heading]))
        for route in self.routes():
            (x, y), between = route[-1], [(x, min(y, route[-1][1] - 5)) for x, y in route]
            codes = [Path.MOVETO] + [Path.LINETO] * (len(route) - 1)
            for gap in range(2, len(route) - 1, 4):
                if self.splines in ("curved", "spline"):
                    codes[gap : gap + 3] = [Path.CURVE4] * 3
                elif self.splines != "ortho":
                    between[gap : gap + 2] = between[gap - 1], between[gap + 2]
            path = Path(corner + self.turned(between), codes)
            axes.add_artist(PathPatch(path, fill=False, ec=INK, lw=0.9))
            head = corner + self.turned([(x, y), (x - 2.6, y - 6), (x + 2.6, y - 6)])
            axes.add_artist(Polygon(head, fc=INK, lw=0))


def _tracks(runs: dict[int, tuple[float, float]]) -> dict[int, int]:
    """Give sideways runs that overlap different heights. The one that starts ahead turns first."""
    tracks, placed = dict.fromkeys(runs, 0), list[tuple[float, float, int]]()
    for n in sorted(runs, key=lambda n: runs[n][0] * np.sign(runs[n][0] - runs[n][1])):
        low, high = sorted(runs[n])
        if high - low > 0.5:
            tracks[n] = max((t + 1 for a, b, t in placed if a <= high and low <= b), default=0)
            placed.append((low, high, tracks[n]))
    return tracks


def draw(diagram: Diagram, rankdir: str, splines: str, dpi: float, in_pyplot: bool) -> Any:
    """Return a figure that is as large as the diagram."""
    placed = _Placed(diagram, rankdir, splines)
    width, height = placed.size + 2 * _PAD
    figure = new_figure(None, width / 72, height / 72, in_pyplot)
    figure.set_layout_engine("none")
    figure.set_dpi(
        min(dpi, 72 * _MOST_PIXELS / max(width, height), 72 * 8000 / (width * height) ** 0.5)
    )
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    placed.draw(axes, np.array([_PAD, _PAD]))
    return figure
