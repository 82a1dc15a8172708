"""Text and CSV files, a line at a time."""

from __future__ import annotations

import collections
import csv
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from deepkit.core.aliases import Nest
from deepkit.core.dtypes import FLOAT, INT, STRING, DType, DTypeLike, as_dtype, is_float
from deepkit.core.errors import suggestion
from deepkit.data.reading import BAD_PACKING, to_first_error, tolerantly, unpacked
from deepkit.data.text_files import TextReader

_START = 2**20  # bytes, by which a file's encoding is judged
_SAMPLE = 1000  # rows, by which the columns' dtypes are
_UNDECODED = re.compile("[\0\udc80-\udcff]")
_DELIMITERS = ",;\t|"
_MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"})
_WHOLE = re.compile(r"\s*[+-]?\d+\s*", re.ASCII)
_NUMBER = re.compile(r"\s*[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?|nan)\s*", re.A | re.I)
_CODE = re.compile(r"0\d+")  # such as a postcode, whose zeros count
_DRESSED_UP = re.compile(r"[-+\u2212(']?[$€£¥]?\s?-?\d[\d.,'\u2019\s]*[%$€£¥)-]?")

Row = tuple[str, int, list[str]]  # its file, its line's number, and its cells


def read_lines(path: str, reader: TextReader, compression: str | None = None) -> Iterator[str]:
    """Yield a file's lines, each with "\\n" at its end if it has any ending."""
    number = 0
    try:
        with unpacked(path, compression) as file:
            start = _start_of(file)
        encoding = reader.encoding_of(start, path)
        with (
            unpacked(path, compression) as file,
            io.TextIOWrapper(file, encoding, "surrogateescape") as text,
        ):
            for line in text:
                if _UNDECODED.search(line):
                    raise UnicodeError
                yield line if number else line.removeprefix("\ufeff")
                number += 1
    except UnicodeError:
        raise ValueError(
            f"Line {number + 1} of {path} isn't text in {encoding}. Save the file as UTF-8, or "
            'name its encoding, as in `encoding="cp1251"`.'
        ) from None
    except BAD_PACKING as error:
        raise damaged(path, number + 1, error) from None


def damaged(path: str, line: int, error: Exception) -> ValueError:
    """Return the error for a compressed file that can't be unpacked."""
    return ValueError(f"{path} is cut off or damaged near line {line} ({error}). Fetch it again.")


def _start_of(file: Any) -> bytes:
    """Return whole lines from the start. Damage there is reported when its line is reached."""
    lines, size = [], 0
    try:
        while size < _START and (line := file.readline(_START)):
            lines.append(line)
            size += len(line)
    except BAD_PACKING:
        pass
    return b"".join(lines)


def split_rows(
    path: str, lines: Iterable[str], delimiter: str, has_quotes: bool = True
) -> Iterator[Row]:
    """Yield the rows in the lines of a CSV file."""
    quoting: Any = csv.QUOTE_MINIMAL if has_quotes else csv.QUOTE_NONE
    rows, number = csv.reader(lines, delimiter=delimiter, quoting=quoting, strict=True), 1
    try:
        for cells in rows:
            yield path, number, cells
            number = rows.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"Line {number} of {path} is no row of a CSV file: {error}. Look for a quotation mark "
            "that isn't closed, or isn't doubled inside a cell."
        ) from None


def number_in(cell: str, dtype: DType) -> np.ndarray:
    """Return the number that a cell spells, or raise a ValueError."""
    if (_NUMBER if is_float(dtype) else _WHOLE).fullmatch(cell):
        if is_float(dtype):
            with np.errstate(over="ignore"):
                return np.array(float(cell), dtype)
        if np.iinfo(dtype).min <= int(cell) <= np.iinfo(dtype).max:
            return np.array(int(cell), dtype)
    raise ValueError(f"{cell!r} is no {dtype} number")


def dtype_for(cells: Iterable[str]) -> DType:
    """Return the first of int32, int64, float32 and string that holds all these cells."""
    cells = list(cells)
    if cells and all(map(_WHOLE.fullmatch, cells)):
        largest = max(abs(int(cell)) for cell in cells)
        return INT if largest < 2**31 else np.dtype("int64") if largest < 2**63 else FLOAT
    return FLOAT if cells and all(map(_NUMBER.fullmatch, cells)) else STRING


class Table(NamedTuple):
    """CSV files with a header, as `Dataset.from_csv` reads them."""

    paths: list[str]
    reader: TextReader
    delimiter: str | None

    def rows(self, path: str) -> Iterator[Row]:
        """Yield the header and then the other rows, without empty ones and padding."""
        lines = read_lines(path, self.reader)
        start = list(itertools.islice(lines, 50))
        if start and (stated := re.fullmatch("sep=(.)\n", start[0])):  # Excel's way to say it
            start[0], delimiter = "\n", stated[1]
        else:
            delimiter = self.delimiter or max(_DELIMITERS, key=lambda each: _fit(start, each))
        for _, number, cells in split_rows(path, itertools.chain(start, lines), delimiter):
            if any(cells := [cell.strip() for cell in cells]):
                yield path, number, cells

    def header(self, rows: Iterator[Row], path: str) -> list[str]:
        """Take the columns' names from `rows`."""
        _, number, names = next(rows, (path, 1, []))
        while names and not names[-1]:
            names.pop()
        named = [name for name in names if name]
        if not named or len(set(named)) < len(named) or all(map(_NUMBER.fullmatch, named)):
            raise ValueError(
                f"Line {number} of {path} must give each column a name of its own, but has {names}."
            )
        return names

    def named_rows(self, path: str, wanted: Sequence[str]) -> Iterator[tuple[list[str], Row]]:
        """Yield each row of a file with its header."""
        rows = self.rows(path)
        names = self.header(rows, path)
        for name in wanted:
            if name not in names:
                raise ValueError(f"{path} has no column {name!r}. {suggestion(name, names)}")
        return ((names, row) for row in rows if row[2][: len(names)] != names)

    def elements(
        self, label: str | None, columns: Sequence[str] | None, given: Mapping[str, DTypeLike]
    ) -> Callable[[], Iterator[Nest]]:
        """Look at the first rows, and return a function that goes through all."""
        first = self.paths[0]
        names = self.header(self.rows(first), first) if columns is None else columns
        wanted = [name for name in dict.fromkeys([*names, label]) if name]
        start = itertools.islice(self.named_rows(first, [*wanted, *given]), _SAMPLE)
        sample = list(start)
        if sample and len(sample[0][1][2]) > len(sample[0][0]):
            _cells(*sample[0])  # a title would be taken for the header
        fitting = [(row, _cells(names, row)) for names, row in sample if _fits(names, row)]
        dtypes = {
            name: as_dtype(given[name])
            if name in given
            else _guessed(name, [(row, cells[name]) for row, cells in fitting])
            for name in wanted
        }

        def element(named: tuple[list[str], Row]) -> Nest:
            cells = _cells(*named)
            parts = {name: _value(cells[name], dtypes[name], name, named[1]) for name in wanted}
            return parts if label is None else (parts, parts.pop(label))

        def rows_of(path: str) -> Iterator[tuple[list[str], Row]]:
            yield from self.named_rows(path, wanted)

        return lambda: tolerantly(
            element, (row for path in self.paths for row in to_first_error(rows_of(path)))
        )


def _fit(lines: list[str], delimiter: str) -> tuple[int, int]:
    """Return how many of these rows a delimiter cuts into the same number of cells, and that."""
    widths = [len(row) for row in csv.reader(lines, delimiter=delimiter) if any(row)]
    common = collections.Counter(width for width in widths if width > 1).most_common(1)
    return (common[0][1], common[0][0]) if common and widths[0] > 1 else (0, 0)


def _fits(names: list[str], row: Row) -> bool:
    return len(row[2]) >= len(names) and not any(row[2][len(names) :])


def _cells(names: list[str], row: Row) -> dict[str, str]:
    path, number, cells = row
    if not _fits(names, row):
        raise ValueError(
            f"Line {number} of {path} has {len(cells)} cells, but the header has {len(names)}: "
            f"{names}. Remove titles and notes, and put quotation marks around a cell with a comma."
        )
    return dict(zip(names, cells, strict=False))


def _guessed(name: str, column: list[tuple[Row, str]]) -> DType:
    filled = [(row, cell) for row, cell in column if cell.lower() not in _MISSING]
    if any(_CODE.fullmatch(cell) for _, cell in filled):
        return STRING
    if (dtype := dtype_for(cell for _, cell in filled)) != STRING:
        return dtype if len(filled) == len(column) else FLOAT
    odd = [(row, cell) for row, cell in filled if not _NUMBER.fullmatch(cell)]
    if odd and (len(odd) * 4 <= len(filled) or all(_DRESSED_UP.fullmatch(x) for _, x in odd)):
        (path, number, _), cell = odd[0]
        raise ValueError(
            f"Column {name!r} seems to hold numbers, but line {number} of {path} has {cell!r}. "
            f"Write plain numbers such as 1234.5, or pass `dtypes={{{name!r}: 'string'}}`."
        )
    return STRING


def _value(cell: str, dtype: DType, name: str, row: Row) -> np.ndarray:
    if dtype == STRING:
        return np.array(cell, STRING)
    try:
        return number_in("nan" if is_float(dtype) and cell.lower() in _MISSING else cell, dtype)
    except ValueError as error:
        raise ValueError(
            f"Line {row[1]} of {row[0]}, column {name!r}: {error}. Mend the cell, or state the "
            f"column's dtype, as in `dtypes={{{name!r}: 'float32'}}`."
        ) from None
