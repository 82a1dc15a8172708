"""Where the table in a CSV file is: its delimiter, its header and its rows."""

from __future__ import annotations

import collections
import csv
import functools
import io
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from deepkit.core.errors import suggestion
from deepkit.datasets.numerals import is_boolean, is_number

DELIMITERS = "\t;,|"  # the comma loses a tie, since it may be a decimal mark
SPACES = " "  # as a delimiter, any run of spaces and tabs
_SAMPLE_ROWS = 50  # the header must be among these
_SAMPLE_COLUMNS = 30


class Row(NamedTuple):
    number: int  # of its first line, as an editor counts
    end: int  # the number of its last line
    cells: list[str]  # up to the last that isn't empty


@functools.lru_cache(4096)
def folded(name: str) -> str:
    """Return a name without what people don't see as a difference."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


class Sheet:
    """`names` is the header, or None, and `head` holds the first rows below it."""

    def __init__(
        self,
        file: str,
        text: str,
        known_name: str | None,
        header: bool | None,
        delimiter: str | None,
    ) -> None:
        self.file = file
        if declared := re.match(r'"?sep=(.)"?[^\w\n]*$', text, re.MULTILINE):  # Excel's hint
            delimiter, text = delimiter or declared[1], text[declared.end() :]
        content = (text if text.endswith("\n") else text + "\n").encode()
        self.delimiter = delimiter or _likeliest_delimiter(_lines(content), known_name)
        self.is_aligned = self.delimiter == SPACES and not delimiter
        self._content = content.replace(b"\t", b" ") if self.delimiter == SPACES else content
        ends = np.flatnonzero(np.frombuffer(content, np.uint8) == ord("\n")) + 1
        self._starts = np.concatenate([[0], ends])
        self.filled = np.flatnonzero(np.diff(self._starts) > 1) + 1  # the lines that aren't empty
        rows = list(itertools.islice(self.rows(1), _SAMPLE_ROWS + 1))
        if not rows:
            raise ValueError(f"{file} is empty.")
        sample = [row.cells for row in rows[:_SAMPLE_ROWS]]
        if known_name is None:
            first, has_header = self._find_by_numbers(rows[:_SAMPLE_ROWS], header)
        else:
            first, has_header = self._find_by_name(sample, known_name), True
        self.names = sample[first] if has_header else None
        self._places: dict[str, list[int]] = {}
        for place, name in enumerate(self.names or ()):
            self._places.setdefault(folded(name), []).append(place)
        self.width = len(sample[first]) if has_header else _usual_width(sample[first:])
        self.head = rows[first + has_header :]
        if not self.head:
            raise ValueError(f"{file} has a header, but no rows below it.")

    def lines(self, first: int, last: int) -> bytes:
        """Return the lines with these numbers and those between, in UTF-8."""
        return self._content[self._starts[first - 1] : self._starts[last]]

    def rows(self, number: int) -> Iterator[Row]:
        """Yield the rows from the line `number` on, less the blank ones."""
        before = number - 1
        lines = _lines(self._content, self._starts[before])
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
        try:
            for cells in reader:
                end = before + reader.line_num
                if "\n" in "".join(cells):  # a stray quote would swallow the rows up to the next
                    spanned = _lines(self.lines(number, end))
                    next(csv.reader(spanned, reader.dialect, strict=True))
                    cells = [cell.replace("\n", " ") for cell in cells]
                if cells := _trimmed(cells):
                    yield Row(number, end, cells)
                number = end + 1
        except csv.Error as error:
            is_long = len(self.lines(number, number)) > csv.field_size_limit()
            cause = error if is_long else "a quote isn't closed"
            raise ValueError(f"{self.file}, row {number}: {cause}.") from None

    def cell(self, number: int, column: int) -> str:
        """Return a cell of the row that begins in the line `number`."""
        return "".join(next(self.rows(number)).cells[column : column + 1])

    def problem(self, number: int, column: int, message: str) -> ValueError:
        """Return the error for a cell."""
        if next(self.rows(number)).cells == self.names:
            return ValueError(f"{self.file}, row {number}: the header comes again. Delete it.")
        name = "".join((self.names or [])[column : column + 1])
        place = f"row {number}, column {column + 1}" + f" ({name})" * bool(name)
        return ValueError(f"{self.file}, {place}: {message}")

    def columns(self, keys: Iterable[str | int] | str | int) -> list[int]:
        """Return the positions of one column or several."""
        return [self.column(key) for key in ([keys] if isinstance(keys, (str, int)) else keys)]

    def column(self, key: str | int) -> int:
        """Return the position of the column with this name or position."""
        if not isinstance(key, str):
            if not -self.width <= key < self.width:
                raise ValueError(f"{self.file} has {self.width} columns, so none at index {key}.")
            return key % self.width
        names = self.names or []
        found = self._places.get(folded(key), [])
        found = [place for place in found if names[place] == key] or found
        if len(found) > 1:
            raise ValueError(f"{self.file} has {len(found)} columns {key!r}. Give one's position.")
        if not found:
            raise ValueError(self._lacks(key, names))
        return found[0]

    def _lacks(self, name: str, names: list[str]) -> str:
        if all(map(is_number, filter(None, names))):
            hint = "It has no header."
        else:
            near = suggestion(name, names)
            hint = near if len(near) < 200 else f"They run from {names[0]!r} to {names[-1]!r}."
        return f"{self.file} has no column {name!r}. {hint}"

    def _find_by_name(self, sample: list[list[str]], name: str) -> int:
        width = _usual_width(sample)
        found = [i for i, cells in enumerate(sample) if folded(name) in map(folded, cells)]
        if not found:
            names = next(cells for cells in sample if len(cells) == width)
            raise ValueError(
                f"{self._lacks(name, names)} `target` is the name or position of the column to "
                "predict, or None if there is none."
            )
        found = found[::-1] if self.is_aligned else found  # each word of a title is a cell
        return min(found, key=lambda index: len(sample[index]) != width)  # a title may hold it too

    def _find_by_numbers(self, rows: list[Row], header: bool | None) -> tuple[int, bool]:
        sample = [row.cells for row in rows]
        width = _usual_width(sample)
        first = next(index for index, cells in enumerate(sample) if len(cells) >= width)
        if self.is_aligned:  # a title may have any number of words, so go by the row below
            full = [i for i, cells in enumerate(sample) if len(cells) == width]
            top = next((i for i in full if any(map(_is_value, sample[i]))), full[0])
            first = top - (header is not False and top - 1 in full)
        if header is False:  # titles hold no numbers, so a short row that does is a mistake
            return next((i for i in range(first) if any(map(is_number, sample[i]))), first), False
        cells, below = sample[first], sample[first + 1 :] or [[]]
        pairs = list(zip(cells, below[0], strict=False))
        numbers = [cell for cell in cells if is_number(cell)]
        stands_out = any(is_number(under) and not is_number(cell) for cell, under in pairs)
        has_booleans = any(is_boolean(cell) and is_boolean(under) for cell, under in pairs)
        if header or (not numbers and (stands_out or not has_booleans)):
            return first, True
        counts = any(numbers == [str(n + start) for n in range(len(numbers))] for start in (0, 1))
        if stands_out and counts:
            return first, True
        if first or stands_out or (counts and len(numbers) > 1):
            raise ValueError(
                f"{self.file}, row {rows[first].number}: this may be a header or a sample. "
                "Pass `header=True` or `header=False`."
            )
        return first, False


def _lines(content: bytes, start: int = 0) -> Iterator[str]:
    stream = io.BytesIO(content)
    stream.seek(start)
    return map(bytes.decode, stream)


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_boolean(cell)


def _trimmed(cells: list[str]) -> list[str]:
    cells = list(map(str.strip, cells))
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _split(line: str, delimiter: str) -> list[str]:
    line = line.replace("\t", " ") if delimiter == SPACES else line
    return _trimmed(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))


def _usual_width(sample: list[list[str]]) -> int:
    """Titles are narrower than the table, and may outnumber its rows, but hold few numbers."""
    votes: collections.Counter[int] = collections.Counter()
    for cells in sample:
        votes[len(cells)] += 1 + len(cells) * any(map(is_number, cells))
    return votes.most_common(1)[0][0]


def _likeliest_delimiter(lines: Iterable[str], name: str | None) -> str:
    """Return the one that lays bare the known column's name, and the most numbers."""
    filled = (line[:-1][:100_000] for line in lines if line.strip(DELIMITERS + ' "\n'))
    sample = list(itertools.islice(filled, _SAMPLE_ROWS))

    def merit(delimiter: str) -> tuple[bool, int]:
        rows = [cells for line in sample if len(cells := _split(line, delimiter)) > 1]
        has_name = name is not None and any(folded(name) in map(folded, row) for row in rows)
        return has_name, sum(_is_value(cell) for row in rows for cell in row[:_SAMPLE_COLUMNS])

    (has_name, _), best = max(((merit(each), each) for each in DELIMITERS), key=lambda x: x[0])
    return SPACES if not has_name and _is_aligned(sample, best, name) else best


def _is_aligned(sample: list[str], rival: str, name: str | None) -> bool:
    """Spaces also stand in titles, in labels and in 1 200, so they divide only as a last resort."""
    words = [_split(line, SPACES) for line in sample]
    if name is not None:
        headers = (each for line, each in zip(sample, words, strict=True) if rival not in line)
        if any(
            folded(name) in map(folded, each) and len(each) == len(words[-1]) > 1
            for each in headers
        ):
            return True
    patterns = [[_is_value(word) for word in each[:_SAMPLE_COLUMNS]] for each in words]
    is_read = [any(map(_is_value, _split(line, rival))) for line in sample]
    last = max((i for i, each in enumerate(patterns) if any(each) or is_read[i]), default=None)
    if last is None or len(patterns[last]) < 2 or (is_read[last] and rival in sample[last]):
        return False
    alike = [read for read, each in zip(is_read, patterns, strict=True) if each == patterns[last]]
    divided = sum(read and rival in line for read, line in zip(is_read, sample, strict=True))
    return not all(alike) and 2 * len(alike) > divided
