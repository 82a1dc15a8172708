"""Numbers as spreadsheets write them: 1234.5, 1,234.5, 1.234,5 or 1 234,5."""

from __future__ import annotations

import re

BOOLEANS = {"false": 0.0, "true": 1.0}

_GAPS = " '\u2019\u00a0\u202f\u2009"
_WITH_POINT = re.compile(
    rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[,{_GAPS}]\d{{3}})+(?![eE]))(?:\.\d*)?|\.\d+)"
    r"(?:[eE][-+]?\d+)?",
    re.ASCII,
)
_UNGROUPED = str.maketrans("", "", "," + _GAPS)
_SWAP_MARKS = str.maketrans(",.", ".,")


def value_of(cell: str, decimal: str) -> float | None:
    """Return the number in a cell, given the decimal mark, or None if there is none."""
    cell = cell.replace("\u2212", "-")
    cell = cell if decimal == "." else cell.translate(_SWAP_MARKS)
    return float(cell.translate(_UNGROUPED)) if _WITH_POINT.fullmatch(cell) else None


def is_number(cell: str) -> bool:
    """Say whether a cell holds a number, under either decimal mark."""
    return value_of(cell, ".") is not None or value_of(cell, ",") is not None


def is_boolean(cell: str) -> bool:
    """Say whether a cell holds True or False, in any letter case."""
    return cell.lower() in BOOLEANS
