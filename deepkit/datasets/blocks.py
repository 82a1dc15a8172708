"""A sheet's rows as pandas parses them, a block at a time, each with the number of its line."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from deepkit.datasets.sheet import SPACES, Row, Sheet

if TYPE_CHECKING:
    import pandas as pd

_BLOCK_CELLS = 2**21


def blocks(sheet: Sheet, texts: set[int], decimal: str) -> Iterator[pd.DataFrame]:
    """Yield frames whose index holds line numbers. The columns `texts` stay text.

    So does any other in which pandas finds a cell that is no number.
    """
    size, number = 1 + _BLOCK_CELLS // sheet.width, sheet.head[0].number
    while len(numbers := sheet.filled[sheet.filled.searchsorted(number) :][:size]):
        lines = sheet.lines(numbers[0], numbers[-1])
        if numbers[-1] - numbers[0] >= len(numbers):
            lines = re.sub(b"\n\n+", b"\n", lines)
        frame = _parsed_as_written(sheet, lines, texts, decimal)
        if frame is not None and len(frame) == len(numbers):
            frame.index = numbers
            yield frame
            number = int(numbers[-1]) + 1
            continue
        # Rows of empty cells, ragged ends and cells of several lines are put in order first.
        rows = list(itertools.islice(sheet.rows(number), size))
        if not rows:
            return
        tidy = io.StringIO()
        csv.writer(tidy).writerows(_checked_cells(sheet, row) for row in rows)
        frame = _parsed(tidy.getvalue().encode(), ",", sheet.width, texts, decimal)
        frame.index = [row.number for row in rows]
        yield frame
        number = rows[-1].end + 1


def _parsed_as_written(
    sheet: Sheet, lines: bytes, texts: set[int], decimal: str
) -> pd.DataFrame | None:
    """Return None if a row is blank, or may not fit the table."""
    import pandas as pd

    if not sheet.delimiter.isascii():
        return None
    margin = sheet.delimiter != SPACES and lines.endswith(f"{sheet.delimiter}\n".encode())
    try:
        frame = _parsed(lines, sheet.delimiter, sheet.width + margin, texts, decimal)
    except pd.errors.ParserError:
        return None
    if margin and frame.pop(sheet.width).ne("").any():
        return None
    if sheet.is_aligned and frame[sheet.width - 1].eq("").any():
        return None
    # A blank row leaves no column of numbers.
    return frame if any(dtype.kind in "iuf" for dtype in frame.dtypes) else None


def _parsed(
    lines: bytes, delimiter: str, width: int, texts: set[int], decimal: str
) -> pd.DataFrame:
    import pandas as pd

    # An added first row sets the width, beyond which pandas refuses a row, and each column's kind.
    ruler = delimiter.join('"text"' if column in texts else '"0"' for column in range(width))
    is_exact = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)  # before, 17 digits count
    frame = pd.read_csv(
        io.BytesIO(f"{ruler}\n".encode() + lines),
        sep=r"\s+" if delimiter == SPACES else delimiter,
        header=None,
        decimal=decimal,
        na_filter=False,
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=False,
        **({} if is_exact else {"float_precision": "round_trip"}),
    )
    # Beside an integer of over 64 bits, pandas leaves the cells to Python, for which 1_0 is ten.
    others = (column for column, dtype in enumerate(frame.dtypes) if dtype.kind == "O")
    if huge := {column for column in others if not isinstance(frame.iat[0, column], str)}:
        return _parsed(lines, delimiter, width, texts | huge, decimal)
    return frame.copy().iloc[1:]  # the copy joins the columns, which makes wide tables quick


def _checked_cells(sheet: Sheet, row: Row) -> list[str]:
    count = len(row.cells)
    if count > sheet.width:
        raise sheet.problem(
            row.number,
            count - 1,
            f"{row.cells[-1]!r} lies beyond the table's {sheet.width} columns. Is a name missing "
            f"in the header, or are there no quotes around a cell that holds {sheet.delimiter!r}?"
            + ' If tabs only align the columns, pass `delimiter=" "`.'
            * (sheet.delimiter == "\t"),
        )
    if count < sheet.width and sheet.is_aligned:
        raise sheet.problem(
            row.number,
            count,
            f"the row has only {count} of {sheet.width} cells, and spaces don't show which is "
            "missing. Fill the gap, or put quotes around a name that holds a space.",
        )
    return row.cells
