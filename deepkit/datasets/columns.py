"""A sheet's columns as arrays, and what to say of a cell that holds no number."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from deepkit.datasets.blocks import blocks
from deepkit.datasets.numerals import BOOLEANS, is_boolean, is_number, value_of
from deepkit.datasets.sheet import Row, Sheet

if TYPE_CHECKING:
    import pandas as pd


class Columns(NamedTuple):
    x: np.ndarray
    y: np.ndarray | None  # float64, if the labels are numbers
    texts: dict[int, np.ndarray]
    lines: np.ndarray  # where each row begins


def read_columns(
    sheet: Sheet,
    features: list[int],
    label: int | None,
    texts: list[int],
    decimal: str | None,
    floats: np.dtype,
) -> Columns:
    """Read `features` and `label` as numbers, except that the columns `texts` stay text."""
    used = features if label is None else [*features, label]
    numeric = features if label in texts else used
    decimal = decimal or _decimal_mark(sheet, sheet.head, used, is_final=False)
    booleans = {place for place, cell in enumerate(sheet.head[0].cells) if is_boolean(cell)}
    x, y, lines = [], [], []
    cells: dict[int, list[np.ndarray]] = {column: [] for column in texts}
    for frame in blocks(sheet, {*texts, *booleans}, decimal or "."):
        chosen = frame[numeric]
        kinds = [dtype.kind for dtype in chosen.dtypes]
        # Only now is it worth going through the whole file for the mark.
        plain = "iuf" if sheet.delimiter == "," else "iu"
        if not decimal and any(
            kind not in plain and column not in booleans
            for column, kind in zip(numeric, kinds, strict=True)
        ):
            rows = sheet.rows(sheet.head[0].number)
            decimal = _decimal_mark(sheet, rows, used, is_final=True)
            return read_columns(sheet, features, label, texts, decimal, floats)
        for place, column in enumerate(numeric):
            if kinds[place] not in "iuf":
                chosen.isetitem(place, _values(frame[column], decimal or ".", column in booleans))
        with np.errstate(over="ignore"):
            block = chosen.to_numpy(floats)
        if not (is_sound := np.isfinite(block)).all():
            row, place = np.unravel_index(is_sound.argmin(), block.shape)
            line, column = frame.index[row], numeric[place]
            fault = _fault(sheet, line, column, column == label, decimal or ".", floats)
            raise sheet.problem(line, column, fault)
        x.append(block[:, : len(features)])
        y.append(chosen.iloc[:, -1].to_numpy("float64", copy=True))
        lines.append(frame.index.to_numpy())
        for column, kept in cells.items():
            kept.append(frame[column].to_numpy(object))
    return Columns(
        np.concatenate(x, out=np.empty((sum(map(len, x)), len(features)), floats)),  # row by row
        np.concatenate(y) if len(numeric) > len(features) else None,
        {column: np.concatenate(kept) for column, kept in cells.items()},
        np.concatenate(lines),
    )


def _values(cells: pd.Series, decimal: str, are_booleans: bool) -> np.ndarray:
    """Read what pandas left as text, such as 1 200,5 or TRUE. What is no number becomes NaN."""
    codes, distinct = cells.factorize()
    spellings = (str(cell).strip() for cell in distinct.tolist())
    values = [BOOLEANS.get(x.lower()) if are_booleans else value_of(x, decimal) for x in spellings]
    return np.array(values, "float64")[codes]


def _fault(
    sheet: Sheet, line: int, column: int, is_label: bool, decimal: str, floats: np.dtype
) -> str:
    cell, first = sheet.cell(line, column), sheet.cell(sheet.head[0].number, column)
    if cell and is_boolean(first):
        return f"{cell!r} is neither True nor False, but the column begins with {first}."
    if value_of(cell, decimal) is not None:
        return f"{cell} is too large for {floats}."
    if is_number(cell):
        return f"{cell!r} doesn't fit the table's decimal mark, which is {decimal!r}."
    if is_label:
        mixed = (
            f"{cell!r} is not a number, but other labels are, such as {first}. Correct it, or list "
            "all classes in `class_names`."
        )
        return mixed if cell else "the label is empty."
    cause = f"{cell!r} is not a number." if cell else "the cell is empty."
    return f"{cause} Put a number there, delete the row, or leave the column out with `drop`."


def _decimal_mark(
    sheet: Sheet, rows: Iterable[Row], columns: list[int], is_final: bool
) -> str | None:
    """Follow the first number that can be read in only one way. Later rows may hold it."""
    doubt, is_point = None, False  # where commas divide the cells, 1.234 needs no more proof
    for row in rows:
        for column in columns:
            cell = row.cells[column] if column < len(row.cells) else ""
            if "." in cell or "," in cell:
                marks = [mark for mark in ".," if value_of(cell, mark) is not None]
                if len(marks) == 1:
                    return marks[0]
                is_point |= bool(marks) and sheet.delimiter == "," and "." in cell
                if marks and doubt is None:
                    advice = 'Say which is the decimal mark: `decimal="."` or `decimal=","`.'
                    readings = f"{value_of(cell, '.'):g} or {value_of(cell, ','):g}"
                    doubt = sheet.problem(
                        row.number, column, f"{cell!r} may be {readings}. {advice}"
                    )
    if is_final and doubt and not is_point:
        raise doubt
    return "." if is_final else None
