"""The metrics of each epoch as a table in a file."""

from __future__ import annotations

import contextlib
import csv
import io
import os
from pathlib import Path
from typing import Any

import numpy as np

from deepkit.callbacks.callback import Callback, Logs
from deepkit.core.errors import warn
from deepkit.files import is_busy, patiently, spare_name, write_atomically

_MISSING = "NA"


def _cell(value: object) -> Any:
    """Spell a value. Text that a spreadsheet would run as a formula gets an apostrophe."""
    if isinstance(value, str):
        return f"'{value}" if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
    return _MISSING if value is None else np.asarray(value).tolist()


def _loosely(name: str) -> str:
    """Spell a column's name so that "Val Loss" is "val_loss"."""
    return name.strip().lower().replace(" ", "_")


class CSVLogger(Callback):
    """Writes a row for each epoch: its number from 0, then the metrics by name, or "NA".

    The file is complete after every epoch. With `append`, rows go under the columns that the file
    has, and a new metric gets a new column. While a spreadsheet locks the file, rows wait in
    another beside it.

    >>> import pathlib, tempfile
    >>> model = deepkit.Sequential([layers.Dense(1)])
    >>> model.compile("sgd", "mse")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     log = deepkit.callbacks.CSVLogger(f"{folder}/log.csv")
    ...     _ = model.fit(np.zeros((4, 1)), np.zeros(4), verbose=0, callbacks=[log])
    ...     pathlib.Path(log.filename).read_text().split()
    ['epoch,loss,val_loss', '0,0.0,NA']
    """

    __on_all_ranks__ = False

    def __init__(
        self, filename: str | os.PathLike[str], separator: str = ",", append: bool = False
    ) -> None:
        if not isinstance(separator, str) or len(separator) != 1 or separator in '"\r\n':
            raise ValueError(f"`separator` must be one character, such as ',', not {separator!r}.")
        self.filename, self.separator, self.append = os.fspath(filename), separator, append
        self._columns: list[str] = []
        self._waiting: list[dict[str, Any]] = []  # rows that the file hasn't taken yet
        self._spare: CSVLogger | None = None  # has those too, in case the run is killed

    def on_train_begin(self, logs: Logs = None) -> None:
        path = Path(self.filename)
        path.parent.mkdir(parents=True, exist_ok=True)
        mode = "a" if self.append else "w"
        patiently(lambda: path.open(mode).close())  # if it can't be written, say so now
        self._waiting, self._spare = [], None
        self._columns = next(iter(self._read()), []) if self.append else []
        self._is_tidy = not self.append

    def _read(self) -> list[list[str]]:
        """Return the file's rows, the header first."""
        advice = "Log to another file, or save this one as UTF-8 with its header in the first line."
        try:
            with open(self.filename, encoding="utf-8-sig", newline="") as file:
                lines = csv.reader(file, delimiter=self.separator)
                rows = [row for row in lines if "".join(row).strip()]
        except (UnicodeError, csv.Error) as error:
            raise ValueError(f"Can't append to {self.filename}: {error}. {advice}") from None
        if rows and "epoch" not in map(_loosely, rows[0]):
            raise ValueError(
                f"Can't append to {self.filename}: split at the `separator` {self.separator!r}, "
                f"its first line is {rows[0][:6]}, with no column 'epoch'. {advice}"
            )
        return rows

    def _text(self, rows: list[list[Any]]) -> bytes:
        text = io.StringIO()
        csv.writer(text, delimiter=self.separator).writerows(rows)
        return text.getvalue().encode()

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self._waiting.append(row := {**(logs or {}), "epoch": epoch})
        try:
            self._catch_up()
        except OSError as error:
            if not is_busy(error):
                raise
            self._set_aside(row)

    def on_train_end(self, logs: Logs = None) -> None:
        with contextlib.suppress(OSError):  # the user has been told where the rows are
            patiently(self._catch_up)

    def _catch_up(self) -> None:
        while self._waiting:
            self._add(self._waiting[0])
            del self._waiting[0]
        if self._spare and not self._spare.append:  # or it has an earlier run's rows too
            with contextlib.suppress(OSError):
                os.remove(self._spare.filename)
        self._spare = None

    def _set_aside(self, row: dict[str, Any]) -> None:
        if self._spare is None:
            path = spare_name(Path(self.filename))
            self._spare = CSVLogger(path, self.separator, append=path.exists())
            self._spare.on_train_begin()
            warn(f"{self.filename} is locked. Until its program closes it, rows go to {path}.")
        with contextlib.suppress(PermissionError):  # it may be opened in its turn
            self._spare._add(row)

    def _add(self, row: dict[str, Any]) -> None:
        names = sorted(row.keys() - {"epoch"})
        if not self._columns and not any(name.startswith("val_") for name in names):
            names += [f"val_{name}" for name in names]  # as in Keras, for a later validation
        names, columns = list(dict.fromkeys(map(_cell, ["epoch", *names]))), self._columns
        if not self._is_tidy:
            missing = {_loosely(name): name for name in names if name not in columns}
            columns = [old if old in names else missing.pop(_loosely(old), old) for old in columns]
        new = [name for name in names if name not in columns]
        if new or not self._is_tidy:  # an editor may have dropped the last line's end
            self._rewrite(columns + new)
        cells = {_cell(name): _cell(value) for name, value in row.items()}
        with open(self.filename, "ab") as file:
            file.write(self._text([[cells.get(name, _MISSING) for name in self._columns]]))

    def _rewrite(self, columns: list[str]) -> None:
        path = Path(self.filename)
        earlier = self._read()[1:] if path.is_file() else []
        if rows := [row + [_MISSING] * (len(columns) - len(row)) for row in earlier]:
            path.open("ab").close()  # if it is locked, this fails at once
            write_atomically(path.resolve(), self._text([columns, *rows]))
        else:
            path.write_bytes(self._text([columns]))
        self._columns, self._is_tidy = columns, True
