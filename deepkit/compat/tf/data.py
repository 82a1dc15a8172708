"""`tf.data`. A source's `buffer_size` and `name` change no result."""

from __future__ import annotations

import enum
import functools
from collections.abc import Iterator
from typing import Any

from deepkit import data
from deepkit.compat.tf.gfile import local
from deepkit.compat.tf.spelling import Names
from deepkit.configs.arguments import integer
from deepkit.core.aliases import Function, Nest
from deepkit.data import Dataset, lines, reading, records
from deepkit.data.dataset import from_files


class _Files(Dataset):
    """With `num_parallel_reads`, so many files take turns."""

    def __init__(
        self,
        filenames: Any,
        compression_type: str | None = None,
        buffer_size: int | None = None,
        num_parallel_reads: int | None = None,
        name: str | None = None,
    ) -> None:
        compression = reading.compression_of(compression_type)

        def read(paths: Any) -> Dataset:
            return from_files(paths, lambda path: self._read(local(path), compression))

        if num_parallel_reads is None:
            super().__init__(read(filenames)._elements)
        else:
            paths = from_files(filenames, lambda path: [path])
            super().__init__(paths.interleave(read, int(num_parallel_reads))._elements)

    def _read(self, path: str, compression: str | None) -> Iterator[bytes]:
        raise NotImplementedError


class TFRecordDataset(_Files):
    """Yields the records of TFRecord files."""

    def _read(self, path: str, compression: str | None) -> Iterator[bytes]:
        return records.read_records(path, compression)


class TextLineDataset(_Files):
    """Yields each line's bytes, whatever their encoding, without any carriage returns."""

    def _read(self, path: str, compression: str | None) -> Iterator[bytes]:
        count = 0
        try:
            with reading.unpacked(path, compression) as file:
                for line in file:
                    if line := line.replace(b"\r", b""):
                        yield line.removesuffix(b"\n")
                    count += 1
        except reading.BAD_PACKING as error:
            raise lines.damaged(path, count + 1, error) from None


class FixedLengthRecordDataset(_Files):
    """Yields each `record_bytes` that lie between a file's header and its footer."""

    def __init__(
        self,
        filenames: Any,
        record_bytes: int,
        header_bytes: int | None = None,
        footer_bytes: int | None = None,
        buffer_size: int | None = None,
        compression_type: str | None = None,
        num_parallel_reads: int | None = None,
        name: str | None = None,
    ) -> None:
        self._sizes = integer("record_bytes", record_bytes), header_bytes or 0, footer_bytes or 0
        super().__init__(filenames, compression_type, buffer_size, num_parallel_reads)

    def _read(self, path: str, compression: str | None) -> Iterator[bytes]:
        size, header, footer = self._sizes
        try:
            with reading.unpacked(path, compression, lambda start: True) as file:
                file.read(header)
                held = file.read(footer)
                while len(held := held + file.read(size)) == size + footer:
                    yield held[:size]
                    held = held[size:]
        except reading.BAD_PACKING as error:
            raise ValueError(f"{path} is cut off or damaged ({error}). Fetch it again.") from None
        if len(held) != footer:
            raise ValueError(f"{path} doesn't hold whole records of {size} bytes. Is it cut off?")


def _step(method: str) -> Function:
    """Spell a method as a function for `Dataset.apply`."""
    return lambda *args, **kwargs: lambda dataset: getattr(dataset, method)(*args, **kwargs)


def assert_cardinality(expected_cardinality: Any) -> Function:
    wanted = int(expected_cardinality)

    def checked(dataset: Dataset) -> Iterator[Nest]:
        count = 0
        for count, element in enumerate(dataset._elements(), 1):
            if count > wanted >= 0:
                break
            yield element
        if count != wanted:
            found = "more" if count > wanted >= 0 else count
            raise ValueError(f"The data set was said to have {wanted} elements, but has {found}.")

    length = float("inf") if wanted == data.INFINITE_CARDINALITY else wanted
    return lambda dataset: dataset._then(functools.partial(checked, dataset), length)


_SHARED = {
    name: getattr(data, name)
    for name in ("AUTOTUNE", "INFINITE_CARDINALITY", "UNKNOWN_CARDINALITY")
}
_SOURCES = (FixedLengthRecordDataset, TextLineDataset, TFRecordDataset)
_STEPS = [
    "bucket_by_sequence_length",
    "group_by_window",
    "ignore_errors",
    "rejection_resample",
    "scan",
    "take_while",
    "unbatch",
    "unique",
]

NAMES: Names = {
    "tf.data": {
        **_SHARED,
        **{cls.__name__: cls for cls in (Dataset, data.Options, *_SOURCES)},
    },
    "tf.data.experimental": {
        **_SHARED,
        **{name: _step(name) for name in _STEPS},
        "AutoShardPolicy": enum.IntEnum(
            "AutoShardPolicy", {"OFF": -1, "AUTO": 0, "FILE": 1, "DATA": 2, "HINT": 3}
        ),
        "Counter": Dataset.counter,
        "assert_cardinality": assert_cardinality,
        "cardinality": Dataset.cardinality,
        "choose_from_datasets": lambda datasets, choice_dataset, stop_on_empty_dataset=False: (
            Dataset.choose_from_datasets(datasets, choice_dataset, stop_on_empty_dataset)
        ),
        "dense_to_ragged_batch": _step("ragged_batch"),
        "get_single_element": Dataset.get_single_element,
        "load": Dataset.load,
        "sample_from_datasets": Dataset.sample_from_datasets,
        "save": Dataset.save,
    },
}
