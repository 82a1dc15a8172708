"""Tables of numbers in CSV files, as spreadsheets save them."""

from __future__ import annotations

import collections
import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from deepkit.core.errors import one_of, suggestion
from deepkit.data.text_files import TextReader
from deepkit.datasets.columns import read_columns
from deepkit.datasets.numerals import is_number
from deepkit.datasets.sheet import Sheet, folded

MAX_BYTES = 2**31
_MISSING = {"", "-", "?", "na", "n/a", "nan", "null"}
_TOTALS = {"total", "totals", "grand total", "sum", "average", "mean"}


def load_csv(
    path: str | os.PathLike[str],
    target: str | int | None = "label",
    *,
    columns: Sequence[str | int] | None = None,
    drop: Sequence[str | int] = (),
    class_names: Sequence[str] | None = None,
    return_class_names: bool = False,
    dtype: str = "float32",
    header: bool | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> tuple[Any, ...]:
    """Return `(x, y)`: the column `target` as `y`, and the others as `x`, `(rows, columns)`.

    `columns` chooses and orders those of `x`, and `drop` leaves some out. Like `target`, they are
    given by name, in any letter case, or by position. With `target=None`, `y` is None. Whole
    numbers in `y` are int32. Text labels are numbered in alphabetical order, or in that of
    `class_names`; `return_class_names` adds their list, or None, as a third result.

    The last four arguments are found out from the file, and asked for if it is ambiguous. An
    `encoding` that had to be guessed gives a warning, and `delimiter=" "` means any run of spaces
    and tabs. A column of True and False gives 1 and 0; any other cell that holds no number is an
    error. The limit is 2 GiB.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "pets.csv")
    ...     _ = path.write_text("Weight;Label\\n9,5;dog\\n4;cat\\n")
    ...     x, y, names = deepkit.datasets.load_csv(path, return_class_names=True)
    >>> x.tolist(), y.tolist(), names
    ([[9.5], [4.0]], [1, 0], ['cat', 'dog'])
    """
    floats = np.dtype(one_of("dtype", np.dtype(dtype).name, ("float32", "float64")))
    one_of("decimal", decimal, (".", ",", None))
    if delimiter is not None and len(delimiter) != 1:
        raise ValueError(f"`delimiter` must be one character, but got {delimiter!r}.")
    name = target if isinstance(target, str) else None
    if name is not None and header is False:
        raise ValueError("Without a header, `target` is a position, such as 0 or -1, or None.")
    sheet = Sheet(
        os.fspath(path), _text_of(Path(path).expanduser(), encoding), name, header, delimiter
    )

    labelled = [] if target is None else [sheet.column(target)]
    excluded = {*labelled, *sheet.columns(drop)}
    unnamed = set()
    if columns is None:
        unnamed = {place for place, name in enumerate(sheet.names or ()) if not name} - excluded
    chosen = range(sheet.width) if columns is None else sheet.columns(columns)
    features = [column for column in chosen if column not in excluded and column not in unnamed]
    if not features:
        raise ValueError(f"{sheet.file} has no column left for `x`. Is `delimiter` needed?")
    label = labelled[0] if labelled else None
    has_classes = label is not None and (
        class_names is not None or not is_number(sheet.cell(sheet.head[0].number, label))
    )
    table = read_columns(
        sheet, features, label, [*unnamed, *labelled * has_classes], decimal, floats
    )
    for column in unnamed:
        _check_unnamed(sheet, column, [cell.strip() for cell in table.texts[column]])

    y, names = table.y, None
    if label in table.texts:
        y, names = _text_labels(sheet, label, table.texts[label], table.lines, class_names)
    elif y is not None:
        y = y.astype("int32" if ((y == y.round()) & (abs(y) < 2**31)).all() else floats)
    return (table.x, y, names) if return_class_names else (table.x, y)


def _text_of(path: Path, encoding: str | None) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is larger than the limit of 2 GiB. Split it into several files.")
    content = path.read_bytes()
    if content.startswith((b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0")):
        raise ValueError(f"{path} is an archive or a workbook. Unpack it, or save it as CSV.")
    return TextReader(encoding).decode(content, path).removesuffix("\x1a")


def _check_unnamed(sheet: Sheet, column: int, cells: list[str]) -> None:
    """A column without a name may be a margin, or the row numbers that pandas and R write."""
    counts = (list(map(str, range(start, start + len(cells)))) for start in (0, 1))
    if any(cells) and cells not in counts:
        raise ValueError(
            f"{sheet.file}, column {column + 1} has no name. Give it one, or leave it out with "
            f"`drop=[{column}]`."
        )


def _text_labels(
    sheet: Sheet,
    column: int,
    cells: np.ndarray,
    lines: np.ndarray,
    class_names: Sequence[str] | None,
) -> tuple[np.ndarray, list[str]]:
    import pandas as pd

    def tidy(name: str) -> str:
        return " ".join(unicodedata.normalize("NFC", name).split())

    codes, spellings = pd.factorize(cells)
    labels = [tidy(spelling) for spelling in spellings]
    names = sorted(set(labels)) if class_names is None else [tidy(str(n)) for n in class_names]
    alike = collections.defaultdict(list)
    for name in names:
        alike[folded(name).rstrip(".")].append(name)
    numbers = {name: number for number, name in enumerate(names)}
    example = next(filter(is_number, labels), None)
    for code, cell in enumerate(labels):
        twins, message = alike[folded(cell).rstrip(".")], None
        if class_names is not None:
            if cell not in numbers and len(twins) == 1:
                numbers[cell] = numbers[twins[0]]
            elif cell not in numbers:
                message = f"{cell!r} isn't among `class_names`. {suggestion(cell, names)}"
        elif folded(cell) in _MISSING or (cell.startswith("#") and cell.endswith(("!", "?", "/A"))):
            message = f"{cell!r} stands for a missing label." if cell else "the label is empty."
        elif example is not None:
            message = f"{cell!r} is not a number, but other labels are, such as {example}."
        elif folded(cell) in _TOTALS and labels.index(cell) not in codes[:-1]:
            message = f"{cell!r} seems to sum up the table. Delete the row."
        elif len(twins) > 1:
            message = f"{' and '.join(map(repr, twins))} may be one class or not."
        if message:
            advice = " To say what the classes are, pass `class_names`." * (class_names is None)
            line = lines[(codes == code).argmax()]
            raise sheet.problem(line, column, message + advice * bool(cell))
    return np.array([numbers[label] for label in labels], "int32")[codes], names
