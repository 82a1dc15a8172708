"""Splits and their slices, such as "train[:80%]+test". A split is a row of shards."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, NamedTuple

from deepkit.core.errors import suggestion

_BOUND = r"(?:(-?\d[\d_]*(?:\.\d*)?|-?\.\d+)(%|shard)?)?"
_SLICE = re.compile(rf"([\w-]+)(?:\[(?:{_BOUND}:{_BOUND}|(\d+)shard)\])?")


class Split(str):
    """The name of a split."""

    TRAIN: ClassVar[Split]
    TEST: ClassVar[Split]
    VALIDATION: ClassVar[Split]
    ALL: ClassVar[Split]

    def __repr__(self) -> str:
        return f"Split({str(self)!r})"


Split.TRAIN, Split.TEST, Split.VALIDATION, Split.ALL = map(
    Split, ["train", "test", "validation", "all"]
)


class Piece(NamedTuple):
    """Some neighbours in a shard."""

    split: str
    shard: int
    offset: int  # where the shard begins in its split
    rows: range  # counted from there


class SplitInfo:
    """The size of a split, or of a slice."""

    def __init__(self, name: str, pieces: Sequence[Piece]) -> None:
        self.name, self._pieces = name, pieces
        self.shard_lengths = [len(piece.rows) for piece in pieces]
        self.num_shards, self.num_examples = len(pieces), sum(self.shard_lengths)

    def __repr__(self) -> str:
        return f"<SplitInfo num_examples={self.num_examples}, num_shards={self.num_shards}>"


class SplitDict(dict[str, SplitInfo]):
    """Has the splits as its keys, and answers for slices and unions too."""

    def __init__(self, shards: Mapping[str, Sequence[int]]) -> None:
        self._shards = shards
        super().__init__({Split(name): self[name] for name in shards})
        self.total_num_examples = sum(map(sum, shards.values()))

    def __missing__(self, spec: str) -> SplitInfo:
        if not isinstance(spec, str):
            raise TypeError(f'A split is a string, such as "train[:80%]", but got {spec!r}.')
        terms = [term.strip() for term in spec.split("+")]
        terms = [each for term in terms for each in (self._shards if term == "all" else [term])]
        return SplitInfo(spec, [piece for term in terms for piece in self._pieces(term)])

    def _pieces(self, term: str) -> Iterator[Piece]:
        if not (found := _SLICE.fullmatch(term)) or (found[1] == "all"):
            raise ValueError(
                f'{term!r} is no split. Write "train", "train[:80%]", "train[100:200]", '
                '"train+test", or "all" without a slice.'
            )
        name, start, unit, stop, stop_unit, shard = found.groups()
        if name not in self._shards:
            raise _UnknownSplit(f"Unknown split {name!r}. {suggestion(name, self._shards)}")
        if shard:
            start, stop, unit = shard, int(shard) + 1, "shard"
        edges = [0, *itertools.accumulate(self._shards[name])]
        first = 0 if start is None else _place(start, unit or stop_unit, edges, term)
        last = edges[-1] if stop is None else _place(stop, unit or stop_unit, edges, term)
        for number, (begin, end) in enumerate(itertools.pairwise(edges)):
            if rows := range(max(first, begin) - begin, min(last, end) - begin):
                yield Piece(name, number, begin, rows)


class _UnknownSplit(KeyError, ValueError):
    """`info.splits` raises the one in TensorFlow Datasets, and `load` the other."""

    __str__ = ValueError.__str__


def _place(bound: str | int, unit: str | None, edges: Sequence[int], term: str) -> int:
    """A percentage goes to the nearest example, and a half to the even one."""
    number, total = float(bound), edges[-1]
    most = {"%": 100, "shard": len(edges) - 1, None: total}[unit]
    if abs(number) > most or not (unit == "%" or number.is_integer()):
        what = {"%": "percentages", "shard": "whole shards", None: "whole numbers"}[unit]
        raise ValueError(f"The slice {term!r} needs {what} from -{most} to {most}.")
    if unit == "shard":
        return edges[int(number) - (number < 0)]
    place = round(number * total / 100) if unit else int(number)
    return place + total * (place < 0)


def even_shards(count: int, shards: int) -> list[int]:
    """Return the lengths that TensorFlow Datasets gives the files of a split."""
    edges = [round(count * number / shards) for number in range(shards + 1)]
    return [end - begin for begin, end in itertools.pairwise(edges)]
