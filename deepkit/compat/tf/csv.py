"""CSV as TensorFlow reads it: `tf.io.decode_csv`, `CsvDataset` and `make_csv_dataset`."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from deepkit.compat.tf.gfile import local, matching
from deepkit.compat.tf.spelling import Names, functions
from deepkit.compat.tf.strings import as_bytes
from deepkit.core.aliases import Nest
from deepkit.core.dtypes import STRING, DType, as_dtype
from deepkit.core.errors import one_of
from deepkit.core.tensor import Tensor, TensorLike, bytes_of, to_array, wrap
from deepkit.data import Dataset, lines, reading
from deepkit.data.text_files import TextReader


class _Column(NamedTuple):
    dtype: DType
    default: np.ndarray | None  # None if each row must have a value


def _column(default: Any) -> _Column:
    """A column is described by its default, by an empty tensor, or by a dtype."""
    if isinstance(default, (np.dtype, type)) or (type(default) is str and default == "string"):
        return _Column(as_dtype(default), None)
    if (array := to_array(default)).size > 1:
        raise ValueError(f"A column has one default, or none, but got {default}.")
    array = bytes_of(array) if array.dtype == STRING else array
    return _Column(array.dtype, array.reshape(()) if array.size else None)


class _Format(NamedTuple):
    columns: list[_Column]
    missing: str
    kept: Sequence[int] | None

    def values(self, row: lines.Row) -> tuple[np.ndarray, ...]:
        path, number, cells = row
        chosen = cells or [""]
        if self.kept is not None:
            chosen = [chosen[place] for place in self.kept if place < len(chosen)]
        try:
            if len(chosen) != len(self.columns):
                raise ValueError(f"it has {len(chosen)} fields instead of {len(self.columns)}")
            return tuple(map(self._value, chosen, self.columns, itertools.count()))
        except ValueError as error:
            raise ValueError(f"Line {number} of {path} can't be read: {error}.") from None

    def _value(self, cell: str, column: _Column, place: int) -> np.ndarray:
        if cell in ("", self.missing):
            if column.default is None:
                raise ValueError(f"field {place} is empty, and has no default")
            return column.default
        if column.dtype == STRING:
            return np.array(cell.encode(errors="surrogateescape"), STRING)
        return lines.number_in(cell, column.dtype)


def _format(defaults: Any, missing: str, kept: Any) -> _Format:
    kept = None if kept is None else [*map(int, kept)]
    if kept is not None and (kept != sorted(set(kept)) or min(kept, default=-1) < 0):
        raise ValueError(f"The numbers of the chosen columns must rise from 0, but are {kept}.")
    return _Format([*map(_column, defaults)], missing, kept)


def decode_csv(
    records: TensorLike,
    record_defaults: Sequence[Any],
    field_delim: str = ",",
    use_quote_delim: bool = True,
    *,
    na_value: str = "",
    select_cols: Any = None,
) -> list[Tensor]:
    strings, form = as_bytes(records), _format(record_defaults, na_value, select_cols)
    columns = [np.empty(strings.shape, column.dtype) for column in form.columns]
    for place, content in np.ndenumerate(strings):
        text = content.decode(errors="surrogateescape")
        (row,) = lines.split_rows(f"{text!r:.80}", [text], field_delim, use_quote_delim)
        for column, value in zip(columns, form.values(row), strict=True):
            column[(*place, ...)] = value
    return [*map(wrap, columns)]


class _Files(NamedTuple):
    compression: str | None
    delimiter: str
    has_quotes: bool
    has_header: bool
    reader: TextReader

    def rows(self, path: str) -> Iterator[lines.Row]:
        text = lines.read_lines(local(path), self.reader, reading.compression_of(self.compression))
        return lines.split_rows(path, text, self.delimiter, self.has_quotes)

    def data_rows(self, paths: Any) -> Iterator[lines.Row]:
        for path in reading.paths_in(paths):
            rows = reading.to_first_error(self.rows(path))
            yield from itertools.islice(rows, int(self.has_header), None)

    def dataset(self, paths: Any, form: _Format) -> Dataset:
        def items() -> Iterator[Nest]:
            filled = (row for row in self.data_rows(paths) if row[2] or len(form.columns) == 1)
            return reading.tolerantly(form.values, filled)

        return Dataset(items)


class CsvDataset(Dataset):
    """Yields a tuple for each row. `buffer_size` changes no result."""

    def __init__(
        self,
        filenames: Any,
        record_defaults: Sequence[Any],
        compression_type: str | None = None,
        buffer_size: int | None = None,
        header: bool = False,
        field_delim: str = ",",
        use_quote_delim: bool = True,
        na_value: str = "",
        select_cols: Any = None,
    ) -> None:
        files = _Files(compression_type, field_delim, use_quote_delim, header, TextReader(None))
        form = _format(record_defaults, na_value, select_cols)
        super().__init__(files.dataset(filenames, form)._elements)


def _guessed(rows: list[lines.Row], place: int, missing: str) -> np.ndarray:
    cells = [row[2][place] for row in rows if place < len(row[2])]
    dtype = lines.dtype_for(cell for cell in cells if cell not in ("", missing))
    return np.array(b"" if dtype == STRING else 0, dtype)


def make_csv_dataset(
    file_pattern: Any,
    batch_size: int,
    column_names: Sequence[str] | None = None,
    column_defaults: Sequence[Any] | None = None,
    label_name: str | None = None,
    select_columns: Sequence[Any] | None = None,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    header: bool = True,
    num_epochs: int | None = None,
    shuffle: bool = True,
    shuffle_buffer_size: int = 10000,
    shuffle_seed: int | None = None,
    prefetch_buffer_size: int | None = None,
    num_parallel_reads: int | None = None,
    sloppy: bool = False,
    num_rows_for_inference: int | None = 100,
    compression_type: str | None = None,
    ignore_errors: bool = False,
    encoding: str = "utf-8",
) -> Dataset:
    """Yield shuffled batches of `(columns, labels)`, for ever. `sloppy` only allows any order."""
    if not (paths := matching(file_pattern)):
        raise ValueError(f"No file matches {file_pattern!r}.")
    files = _Files(compression_type, field_delim, use_quote_delim, header, TextReader(encoding))
    if column_names is None:
        headers = {tuple(next(files.rows(path), ("", 0, []))[2]) for path in paths}
        if not header or len(headers) > 1:
            raise ValueError("Give `column_names`, unless all files begin with the same header.")
        column_names = headers.pop()
    if len(set(names := list(column_names))) < len(names):
        raise ValueError(f"Each column needs a name of its own, but they are {names}.")
    kept = None
    if select_columns is not None:
        kept = sorted(
            x if isinstance(x, int) else names.index(one_of("select_columns", x, names))
            for x in select_columns
        )
    places = range(len(names)) if kept is None else kept
    names = [names[place] for place in places]
    one_of("label_name", label_name, (None, *names))
    if column_defaults is None:
        sample = list(itertools.islice(files.data_rows(paths), num_rows_for_inference))
        column_defaults = [_guessed(sample, place, na_value) for place in places]
    if len(column_defaults) != len(names):
        raise ValueError(f"`column_defaults` needs one entry for each of {names}.")

    def rows_of(path: Tensor) -> Dataset:
        rows = files.dataset(path, _format(column_defaults, na_value, kept))
        return rows.ignore_errors() if ignore_errors else rows

    def named(batch: Nest) -> Nest:
        columns = collections.OrderedDict(zip(names, batch, strict=True))
        return columns if label_name is None else (columns, columns.pop(label_name))

    rows = Dataset.from_tensor_slices(paths)
    rows = rows.shuffle(len(paths), shuffle_seed) if shuffle else rows
    rows = rows.interleave(rows_of, num_parallel_reads or 1)
    rows = rows.shuffle(shuffle_buffer_size, shuffle_seed) if shuffle else rows
    batches = rows.repeat(num_epochs).batch(batch_size, num_epochs is None)
    pairs = batches._then(lambda: map(named, batches._elements()), batches._length)
    return pairs.prefetch(-1 if prefetch_buffer_size is None else prefetch_buffer_size)


NAMES: Names = {
    "tf.data.experimental": {"CsvDataset": CsvDataset, "make_csv_dataset": make_csv_dataset},
    "tf.io": functions(decode_csv=decode_csv),
}
