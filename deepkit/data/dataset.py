"""A small `tf.data`: a chain of steps that can be gone through again and again."""

from __future__ import annotations

import contextlib
import functools
import glob
import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from deepkit.compiler.cpu.target import thread_count
from deepkit.configs.arguments import Sizes, integer
from deepkit.core import nest
from deepkit.core.aliases import Function, Nest
from deepkit.core.dtypes import STRING, DTypeLike, as_dtype, name_of_dtype
from deepkit.core.errors import WrongKindError, one_of, refuse_unbuilt, warn
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.data import elements, lines, mapping, mixing, reading, records, stored, threads
from deepkit.data.elements import TensorSpec, as_element, as_tensors, call, map_parts
from deepkit.data.options import Options
from deepkit.data.text_files import TextReader
from deepkit.files import FilePath
from deepkit.random.generator import fresh_seed

AUTOTUNE = -1
INFINITE_CARDINALITY, UNKNOWN_CARDINALITY = -1, -2

_Items = Callable[[], Iterable[Any]]
_MAPPED_AT_ONCE = 128  # before a shuffle whose buffer holds as many


class Dataset:
    """A stream of elements: tensors, or tuples and dicts of them. Each step returns a new one.

    Nothing is computed until the data set is gone through, and then anew in each pass.

    >>> numbers = deepkit.data.Dataset.from_tensor_slices([1, 2, 3, 4, 5])
    >>> [batch.tolist() for batch in numbers.map(lambda n: n * n).batch(2)]
    [[1, 4], [9, 16], [25]]
    """

    # The `*_dataset_from_directory` helpers set these two.
    class_names: list[str] | None
    file_paths: list[str]
    _maps: tuple[Dataset, tuple[mapping.Mapper, ...]] | None = None  # if it ends in maps: of what

    def __init__(
        self,
        items: _Items,
        length: float | None = None,
        fetch: Callable[[Nest], Nest] | None = None,
        batch_size: int | None = None,
    ) -> None:
        # With a `fetch`, the items are only positions, which are cheap to shuffle and to skip, and
        # `fetch` turns one position into an element, or an array of them into a whole batch.
        self._items, self._fetch = items, fetch
        self._length = length  # None if unknown, `math.inf` if endless
        self._batch_size = batch_size

    # Sources

    @staticmethod
    def from_tensor_slices(tensors: Nest) -> Dataset:
        """Make an element of each row of an array, or of the arrays in a tuple or dict."""
        arrays = as_element(tensors)
        return indexed(elements.count_rows(arrays), functools.partial(elements.rows, arrays))

    @staticmethod
    def from_tensors(tensors: Nest) -> Dataset:
        """Make a data set with this one element."""
        element = as_element(tensors)
        return Dataset(lambda: [element], 1)

    @staticmethod
    def range(*args: int, output_type: DTypeLike = "int64") -> Dataset:
        """Count as Python's `range` does."""
        numbers, dtype = range(*args), as_dtype(output_type)
        return Dataset(lambda: numbers, len(numbers), lambda number: np.asarray(number, dtype))

    @staticmethod
    def counter(start: int = 0, step: int = 1, dtype: DTypeLike = "int64") -> Dataset:
        """Count for ever."""
        fetch = functools.partial(np.asarray, dtype=as_dtype(dtype))
        return Dataset(lambda: itertools.count(int(start), int(step)), math.inf, fetch)

    @staticmethod
    def random(seed: int | None = None, rerandomize_each_iteration: bool | None = None) -> Dataset:
        """Yield random int64 numbers below 2**32 for ever: the same in each pass, unless told."""
        generators = _generators(seed, rerandomize_each_iteration)

        def items() -> Iterator[int]:
            return map(generators().getrandbits, itertools.repeat(32))

        return Dataset(items, math.inf, functools.partial(np.asarray, dtype="int64"))

    @staticmethod
    def from_generator(
        generator: Callable[..., Iterable[Nest]],
        output_types: Nest = None,
        output_shapes: Nest = None,
        args: Iterable[Nest] | None = None,
        output_signature: Nest = None,
    ) -> Dataset:
        """Call `generator(*args)` for each pass. Types and shapes are optional, and enforced."""
        if not callable(generator):
            raise TypeError(
                "`from_generator` takes the function itself, to call it again for each pass: "
                "write `from_generator(samples)`, not `from_generator(samples())`."
            )
        specs = output_signature or elements.signature(output_types, output_shapes)
        given = () if args is None else tuple(args)
        return Dataset(lambda: (elements.conforming(each, specs) for each in generator(*given)))

    @staticmethod
    def list_files(file_pattern: Any, shuffle: bool | None = None, seed: Any = None) -> Dataset:
        """Yield the paths that match one pattern or a list of them, shuffled unless told not to."""
        patterns = list(reading.paths_in(file_pattern))
        paths = sorted({path for each in patterns for path in glob.glob(each)})
        if not paths:
            raise FileNotFoundError(f"No file matches {patterns}, seen from {Path.cwd()}.")
        files = Dataset.from_tensor_slices(paths)
        return files if shuffle is False else files.shuffle(len(paths), seed)

    @staticmethod
    def from_text_lines(paths: Any, encoding: str | None = None) -> Dataset:
        """Yield the lines of one text file or several, without their endings. They may be gzipped.

        Without an `encoding`, a file's first megabyte decides it.
        """
        reader = TextReader(encoding)
        return from_files(
            paths, lambda path: (x.removesuffix("\n") for x in lines.read_lines(path, reader))
        )

    @staticmethod
    def from_csv(
        paths: Any,
        label: str | None = None,
        columns: Sequence[str] | None = None,
        dtypes: Mapping[str, DTypeLike] | None = None,
        delimiter: str | None = None,
        encoding: str | None = None,
    ) -> Dataset:
        """Yield each row of CSV files as a dict by their header's names, or as `(dict, label)`.

        Only `columns` are kept, if given. Unless `dtypes` names a column, the first 1,000 rows
        decide whether it is int32, int64, float32 or string. A missing float is NaN. The
        `delimiter` is a comma, a semicolon, a tab or a bar, unless given. Files may be gzipped.
        """
        if not (files := list(reading.paths_in(paths))):
            raise ValueError("`from_csv` needs at least one file.")
        table = lines.Table(files, TextReader(encoding), delimiter)
        return Dataset(table.elements(label, columns, dtypes or {}))

    @staticmethod
    def from_tfrecords(paths: Any, compression: str | None = None) -> Dataset:
        """Yield the bytes of each record in TFRecord files, which `TFRecordWriter` writes.

        `compression` is "gzip", which also shows by itself, or "zlib".
        """
        compression = reading.compression_of(compression)
        return from_files(paths, lambda path: records.read_records(path, compression))

    @staticmethod
    def load(path: FilePath, element_spec: Nest = None) -> Dataset:
        """Yield the elements that `save` wrote into this folder. A given spec is enforced."""
        count, file = stored.count_in(path), Path(path, stored.SAVED)
        return Dataset(
            lambda: (
                elements.conforming(x, element_spec) if element_spec else x
                for x in stored.read(file)
            ),
            count,
        )

    @staticmethod
    def sample_from_datasets(
        datasets: Sequence[Dataset],
        weights: Any = None,
        seed: int | None = None,
        stop_on_empty_dataset: bool = False,
        rerandomize_each_iteration: bool | None = None,
    ) -> Dataset:
        """Take each element from one of the data sets, drawn by `weights` or evenly.

        `weights` may be a data set of such lists. With a `seed`, each pass draws the same, unless
        told otherwise.
        """
        sources = [_checked(each, "`sample_from_datasets` takes") for each in datasets]
        generators = _generators(seed, rerandomize_each_iteration or seed is None, "sample")
        count = len(sources)
        fixed = None if isinstance(weights, Dataset) else mixing.chances(weights, count)

        def items() -> Iterator[Nest]:
            each = itertools.repeat(fixed) if fixed else (mixing.chances(x, count) for x in weights)
            streams = [source._elements() for source in sources]
            return mixing.sampled(streams, each, generators(), stop_on_empty_dataset)

        return sources[0]._then(items, None)

    @staticmethod
    def choose_from_datasets(
        datasets: Sequence[Dataset], choice_dataset: Dataset, stop_on_empty_dataset: bool = True
    ) -> Dataset:
        """Take each element from the data set whose number is next in `choice_dataset`."""
        sources = [_checked(each, "`choose_from_datasets` takes") for each in datasets]
        choices = _checked(choice_dataset, "`choice_dataset` must be")

        def items() -> Iterator[Nest]:
            streams = [source._elements() for source in sources]
            return mixing.chosen(streams, map(int, choices._elements()), stop_on_empty_dataset)

        return sources[0]._then(items, None)

    @staticmethod
    def zip(*datasets: Any) -> Dataset:
        """Go through several data sets side by side, as far as the shortest reaches."""
        sources, structure = nest.flatten(datasets[0] if len(datasets) == 1 else datasets)
        lengths = [_checked(source, "`zip` takes")._length for source in sources]

        def items() -> Iterator[Nest]:
            for parts in zip(*(source._elements() for source in sources), strict=False):
                element = nest.unflatten(structure, parts)
                yield tuple(element) if isinstance(element, list) else element

        length = None if None in lengths else min(each or 0 for each in lengths)
        return Dataset(items, length, None, sources[0]._batch_size)

    # Steps that change the elements

    def map(
        self,
        map_func: Function,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
    ) -> Dataset:
        """Apply a function to each element. A tuple's parts are separate arguments.

        The function is plain Python on tensors, so it may print, branch and use NumPy. Where it
        does none of these it is compiled, and before a `batch` it runs for a whole batch at once.
        Otherwise `num_parallel_calls` threads run it, unless its calls share a state. The results
        keep their order, which is right for either value of `deterministic`.
        """
        mapper = mapping.Mapper(map_func, _workers(num_parallel_calls))

        def items() -> Iterable[Nest]:
            if reading.on_error.get():
                return reading.tolerantly(mapper, self._elements())
            return mapping.Pass(mapper, self._elements(), self._length)

        mapped = self._then(items, self._length)
        source, mappers = self._maps or (self, ())
        mapped._maps = source, (*mappers, mapper)
        return mapped

    def filter(self, predicate: Function) -> Dataset:
        """Keep the elements for which `predicate` is true."""

        def items() -> Iterator[Nest]:
            judged = reading.tolerantly(lambda x: (x, _holds(predicate, x)), self._elements())
            return (element for element, is_kept in judged if is_kept)

        return self._then(items, None)

    def scan(self, initial_state: Nest, scan_func: Callable[[Any, Any], Any]) -> Dataset:
        """A `map` with a memory: `state, result = scan_func(state, element)`.

        >>> sums = deepkit.data.Dataset.range(4).scan(0, lambda total, n: (total + n, total + n))
        >>> [int(n) for n in sums]
        [0, 1, 3, 6]
        """
        first = as_element(initial_state)
        return self._then(lambda: mixing.scanned(self._elements(), first, scan_func), self._length)

    def flat_map(self, map_func: Callable[..., Dataset]) -> Dataset:
        """Make a data set of each element, and go through these one after the other."""

        def items() -> Iterator[Nest]:
            for element in self._elements():
                inner = _checked(call(map_func, element), "`flat_map`'s function must return")
                yield from inner._elements()

        return Dataset(items)

    def interleave(
        self,
        map_func: Callable[..., Dataset],
        cycle_length: int | None = None,
        block_length: int | None = None,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
    ) -> Dataset:
        """Like `flat_map`, but `cycle_length` data sets take turns, `block_length` elements each.

        By default 16 give one element each, on any machine. The last two arguments are as in `map`.

        >>> Dataset = deepkit.data.Dataset
        >>> pairs = Dataset.range(3).interleave(lambda n: Dataset.from_tensors(n).repeat(2), 2)
        >>> [int(n) for n in pairs]
        [0, 1, 0, 1, 2, 2]
        """
        cycle = 16 if cycle_length in (None, AUTOTUNE) else _count("cycle_length", cycle_length, 1)
        block = 1 if block_length is None else _count("block_length", block_length, 1)
        workers = _workers(num_parallel_calls)

        def opened(element: Nest) -> Iterator[Nest]:
            inner = _checked(call(map_func, element), "`interleave`'s function must return")
            return inner._elements()

        def items() -> Iterator[Nest]:
            streams: Iterator[Iterator[Nest]] = map(opened, self._elements())
            with threads.pool_of(workers) if workers else contextlib.nullcontext() as pool:
                streams = mapping.opened_in_threads(map_func, streams, pool) if pool else streams
                yield from elements.interleaved(streams, cycle, block)

        return Dataset(items)

    def enumerate(self, start: int = 0) -> Dataset:
        """Yield `(number, element)`."""
        return Dataset.zip(Dataset(lambda: itertools.count(start), math.inf, np.asarray), self)

    def batch(
        self,
        batch_size: int,
        drop_remainder: bool = False,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
    ) -> Dataset:
        """Stack neighbours along a new first axis.

        That is one copy, which one thread does, as any `num_parallel_calls` allows.
        """
        _workers(num_parallel_calls)
        if self._fetch:
            return self._grouped(self._items, _positions, batch_size, drop_remainder, self._fetch)
        stacked = functools.partial(elements.combined, elements.stack)
        plain = self._grouped(self._elements, stacked, batch_size, drop_remainder)
        if not self._maps:
            return plain
        source, mappers = self._maps
        maps = mapping.BatchedMaps(mappers, _count("batch_size", batch_size, 1))

        def batches() -> Iterator[Nest]:
            if reading.on_error.get():
                return plain._elements()
            return maps.batches(source._to_map(), drop_remainder)

        return plain._then(batches, plain._length)

    def padded_batch(
        self,
        batch_size: int,
        padded_shapes: Nest = None,
        padding_values: Nest = None,
        drop_remainder: bool = False,
    ) -> Dataset:
        """Like `batch`, but fill elements up at their ends: by default with 0, to the largest."""

        def padded(group: list[Any]) -> Nest:
            return elements.combined(elements.stack_padded, group, padded_shapes, padding_values)

        return self._grouped(self._elements, padded, batch_size, drop_remainder)

    def ragged_batch(self, batch_size: int, drop_remainder: bool = False) -> Dataset:
        """Like `batch`, but each part with axes becomes a `RaggedTensor`, so lengths may differ.

        >>> counts = deepkit.data.Dataset.range(3).map(lambda n: ops.arange(int(n)))
        >>> counts.ragged_batch(3).get_single_element()
        RaggedTensor([[], [0], [0, 1]])
        """
        if self._is_rows_of_arrays:
            return self.batch(batch_size, drop_remainder)  # an array's rows are all alike
        stacked = functools.partial(elements.combined, elements.stack_ragged)
        return self._grouped(self._elements, stacked, batch_size, drop_remainder)

    def bucket_by_sequence_length(
        self,
        element_length_func: Function,
        bucket_boundaries: Sequence[int],
        bucket_batch_sizes: Sequence[int],
        padded_shapes: Nest = None,
        padding_values: Nest = None,
        pad_to_bucket_boundary: bool = False,
        no_padding: bool = False,
        drop_remainder: bool = False,
    ) -> Dataset:
        """Like `padded_batch`, but elements of similar lengths share a batch, so less is padded.

        Each boundary is the least length of the next bucket, and each bucket has its batch size.
        `pad_to_bucket_boundary` pads to the greatest length that a bucket allows: the first axis of
        each part that is as long as the element, or what `padded_shapes` leaves open.
        """
        bounds = [_count("bucket_boundaries", each, 0) for each in bucket_boundaries]
        sizes = [_count("bucket_batch_sizes", each, 1) for each in bucket_batch_sizes]
        padding = None if no_padding else (padded_shapes, padding_values)
        buckets = mixing.Buckets(
            element_length_func, bounds, sizes, padding, pad_to_bucket_boundary
        )
        return Dataset(
            lambda: buckets.batches(self._elements(), drop_remainder), None, None, max(sizes)
        )

    def group_by_window(
        self,
        key_func: Function,
        reduce_func: Callable[[Tensor, Dataset], Dataset],
        window_size: int | None = None,
        window_size_func: Function | None = None,
    ) -> Dataset:
        """Gather elements by key, and go through `reduce_func(key, window)` for each window."""
        if (window_size is None) == (window_size_func is None):
            raise ValueError("Give one of `window_size` and `window_size_func`.")

        def size_for(key: int) -> int:
            size = window_size_func(Tensor(key, "int64")) if window_size_func else window_size
            return _count("window_size", size, 1)

        def items() -> Iterator[Nest]:
            windows = mixing.by_key(self._elements(), lambda x: int(call(key_func, x)), size_for)
            for key, window in windows:
                inner = reduce_func(Tensor(key, "int64"), listed(window))
                yield from _checked(inner, "`reduce_func` must return")._elements()

        return Dataset(items)

    def rebatch(self, batch_size: Any, drop_remainder: bool = False) -> Dataset:
        """Cut the batches anew, like `unbatch` and then `batch`. Several sizes take turns."""
        sizes = [_count("batch_size", size, 1) for size in np.ravel(batch_size).tolist()]
        length = math.inf if self._length == math.inf else None
        return Dataset(
            lambda: mixing.rebatched(self._elements(), sizes, drop_remainder),
            length,
            None,
            sizes[0],
        )

    def unbatch(self) -> Dataset:
        """Yield the rows of each element."""
        return Dataset(
            lambda: (
                elements.rows(batch, row)
                for batch in self._elements()
                for row in range(elements.count_rows(batch))
            )
        )

    def window(
        self, size: int, shift: int | None = None, stride: int = 1, drop_remainder: bool = False
    ) -> Dataset:
        """Yield small data sets of `size` elements `stride` apart, one every `shift` elements.

        >>> windows = deepkit.data.Dataset.range(4).window(3, shift=1, drop_remainder=True)
        >>> [each.tolist() for each in windows.flat_map(lambda window: window.batch(3))]
        [[0, 1, 2], [1, 2, 3]]
        """
        span = (integer("size", size) - 1) * integer("stride", stride) + 1
        step = size if shift is None else integer("shift", shift)

        def items() -> Iterator[Nest]:
            stream = self._elements()
            held = list(itertools.islice(stream, span))
            while len(held) >= (span if drop_remainder else 1):
                yield elements.combined(listed, held[::stride])
                held = (held + list(itertools.islice(stream, step)))[step:]

        return Dataset(items)

    # Steps that choose and order the elements

    def shuffle(
        self, buffer_size: Any, seed: int | None = None, reshuffle_each_iteration: bool = True
    ) -> Dataset:
        """Draw from a buffer of the next elements. For a full shuffle, make it hold them all."""
        is_whole = buffer_size == UNKNOWN_CARDINALITY  # from `shuffle(dataset.cardinality())`
        size = None if is_whole else _count("buffer_size", buffer_size, 1)
        generators, maps = _generators(seed, reshuffle_each_iteration), None
        if self._maps and (size is None or size >= _MAPPED_AT_ONCE) and not self._batch_size:
            source, maps = self._maps[0], mapping.BatchedMaps(self._maps[1], _MAPPED_AT_ONCE)

        def items() -> Iterator[Nest]:
            if maps is None or reading.on_error.get():
                return elements.shuffled(self._items(), size, generators())
            return elements.shuffled(maps.elements(source._to_map()), size, generators())

        return self._rearranged(items, self._length)

    def take(self, count: Any) -> Dataset:
        """Keep the first `count` elements, or all for -1."""
        count = _count("count", count, -1)
        return self._sliced(0, None if count == -1 else count, 1)

    def take_while(self, predicate: Function) -> Dataset:
        """Keep the elements before the first for which `predicate` is false."""
        holds = functools.partial(_holds, predicate)
        return self._then(lambda: itertools.takewhile(holds, self._elements()), None)

    def unique(self) -> Dataset:
        """Leave out each element that has come before."""
        return self._then(lambda: mixing.distinct(self._elements()), None)

    def rejection_resample(
        self,
        class_func: Function,
        target_dist: TensorLike,
        initial_dist: TensorLike = None,
        seed: int | None = None,
    ) -> Dataset:
        """Yield `(class, element)`, dropping some so that the classes' shares are `target_dist`.

        Without `initial_dist`, their shares in the data are estimated along the way.
        """
        generators = _generators(seed, seed is None, "reject")
        target = np.asarray(target_dist, float)
        initial = None if initial_dist is None else np.asarray(initial_dist, float)

        def items() -> Iterator[Nest]:
            labelled = ((int(call(class_func, each)), each) for each in self._elements())
            return mixing.resampled(labelled, target, initial, generators())

        return Dataset(items)

    def ignore_errors(self, log_warning: bool = False) -> Dataset:
        """Leave out the elements whose reading, `map` or `filter` fails on bad data.

        A damaged file counts as far as it can be read. Faults in the code, such as a TypeError, are
        still raised. The maps before this step run as plain Python, in one thread.
        """

        def report(error: Exception) -> None:
            if log_warning:
                warn(f"An element was left out: {error}")

        return self._then(lambda: reading.ignoring(self._elements, report), None)

    def skip(self, count: Any) -> Dataset:
        """Leave out the first `count` elements, or all for -1."""
        count = _count("count", count, -1)
        return self.take(0) if count == -1 else self._sliced(count, None, 1)

    def shard(self, num_shards: int, index: int) -> Dataset:
        """Keep every `num_shards`-th element, beginning with element `index`."""
        if integer("index", index, 0) >= integer("num_shards", num_shards):
            raise ValueError(f"`index` must be below {num_shards}, but got {index}.")
        return self._sliced(index, None, num_shards)

    def repeat(self, count: Any = None) -> Dataset:
        """Go through the data `count` times, or for ever. Then `fit` needs `steps_per_epoch`."""
        count = -1 if count is None else _count("count", count, -1)

        def items() -> Iterator[Nest]:
            for _ in itertools.count() if count == -1 else range(count):
                item = nothing = object()
                for item in self._items():
                    yield item
                if item is nothing:
                    return

        if 0 in (count, self._length):
            return self._rearranged(items, 0)
        return self._rearranged(
            items, math.inf if count == -1 else self._length and self._length * count
        )

    def concatenate(self, dataset: Dataset) -> Dataset:
        """Go on with another data set at this one's end."""
        first, second = self._length, _checked(dataset, "`concatenate` takes")._length
        length = None if first is None or second is None else first + second
        return self._then(lambda: itertools.chain(self._elements(), dataset._elements()), length)

    # Steps that save time

    def cache(self, filename: str = "") -> Dataset:
        """Keep the first whole pass in memory. Put `shuffle` and random changes after this.

        With a `filename` it is kept in `<filename>.records`, which later runs use too: delete that
        file when the data or the steps before this one change.
        """
        name = next(reading.paths_in(filename or ""))
        cache = stored.Cache(self._elements, Path(f"{name}.records") if name else None)
        return self._then(cache.elements, self._length)

    def prefetch(self, buffer_size: int = AUTOTUNE) -> Dataset:
        """Let another thread prepare the next `buffer_size` elements: two for `AUTOTUNE`."""
        count = _count("buffer_size", buffer_size, AUTOTUNE)
        if count == 0:
            return self
        seeds = elements.Passes(fresh_seed())

        def items() -> Iterator[Nest]:
            return threads.prefetched(self._elements(), 2 if count < 0 else count, seeds.begin())

        return self._then(items, self._length)

    def with_options(self, options: Options) -> Dataset:
        """Return the same data set, since deepkit's way of running is right for all `Options`."""
        if not isinstance(options, Options):
            raise TypeError(f"`with_options` takes `Options()`, but got {options!r}.")
        return self

    # Reading

    def __iter__(self) -> Iterator[Nest]:
        return elements.Reader(map(as_tensors, self._elements()))

    def as_numpy_iterator(self) -> Iterator[Nest]:
        """Yield the elements as NumPy arrays, numbers and strings."""
        as_arrays = functools.partial(map_parts, elements.as_numpy)
        return elements.Reader(map(as_arrays, self._elements()))

    def get_single_element(self) -> Nest:
        """Return the element of a data set that has exactly one."""
        found = list(itertools.islice(self, 2))
        if len(found) != 1:
            raise ValueError(
                "This data set has more than one element. Use `.take(1)` first, or `batch` it."
                if found
                else "This data set is empty, so it has no single element."
            )
        return found[0]

    def save(self, path: FilePath) -> None:
        """Write all elements into a folder, for `Dataset.load`. TensorFlow can't read it."""
        if self._length == math.inf:
            raise ValueError("This data set is endless. Save a part of it, such as `.take(1000)`.")
        for _ in stored.written(self._elements(), Path(path, stored.SAVED)):
            pass

    def reduce(self, initial_state: Nest, reduce_func: Callable[[Any, Any], Any]) -> Nest:
        """Return the state after `state = reduce_func(state, element)` for each element."""
        return functools.reduce(reduce_func, self, as_tensors(as_element(initial_state)))

    def apply(self, transformation_func: Callable[[Dataset], Dataset]) -> Dataset:
        """Return `transformation_func(self)`, so that a step of your own fits in a chain."""
        return transformation_func(self)

    def cardinality(self) -> Tensor:
        """Return the number of elements: -1 if it is endless, and -2 if it isn't known."""
        if self._length is None:
            return Tensor(UNKNOWN_CARDINALITY, "int64")
        return Tensor(INFINITE_CARDINALITY if self._length == math.inf else self._length, "int64")

    @property
    def element_spec(self) -> Nest:
        """The shapes and dtypes of the first element, with None for the size of a batch."""

        def spec(part: np.ndarray) -> TensorSpec:
            shape = (None, *part.shape[1:]) if self._batch_size and part.ndim else part.shape
            return TensorSpec(shape, name_of_dtype(part.dtype))

        return map_parts(spec, next(self._elements(), None))

    def __len__(self) -> int:
        if self._length is None:
            raise TypeError(
                "This data set's length isn't known, as after `filter` or `unbatch`. Count its "
                "elements with `sum(1 for _ in dataset)`."
            )
        if self._length == math.inf:
            raise TypeError("This data set is endless, so it has no length.")
        return int(self._length)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> Nest:
        raise TypeError(
            "A data set is a stream, which has no index. `next(iter(dataset))` is its first "
            "element, and `dataset.skip(a).take(n)` a part of it."
        )

    def __repr__(self) -> str:
        known = {None: "unknown", math.inf: "endless"}
        what = "batches" if self._batch_size else "elements"
        return f"<Dataset of {what}, length {known.get(self._length, self._length)}>"

    def _elements(self) -> Iterator[Nest]:
        if self._fetch and reading.on_error.get():
            return reading.tolerantly(self._fetch, self._items())
        if hasattr(self._fetch, "stream"):  # it reads files, and may do so ahead
            return self._fetch.stream(self._items())  # type: ignore[union-attr]
        return map(self._fetch, self._items()) if self._fetch else iter(self._items())

    def _then(self, items: _Items, length: float | None) -> Dataset:
        return Dataset(items, length, None, self._batch_size)

    @property
    def _is_rows_of_arrays(self) -> bool:
        return getattr(self._fetch, "func", None) is elements.rows and not self._batch_size

    def _to_map(self) -> tuple[Iterable[Any], Function | None, float | None]:
        """The rows of arrays are all alike, so a whole batch of them can be fetched at once."""
        if self._is_rows_of_arrays:
            return self._items(), self._fetch, self._length
        return self._elements(), None, self._length

    def _rearranged(self, items: _Items, length: float | None) -> Dataset:
        return Dataset(items, length, self._fetch, self._batch_size)

    def _sliced(self, start: int, stop: int | None, step: int) -> Dataset:
        length = self._length
        if length == math.inf and stop is not None:
            length = stop
        if length is not None and length != math.inf:
            length = len(range(int(length))[start:stop:step])
        return self._rearranged(lambda: itertools.islice(self._items(), start, stop, step), length)

    def _grouped(
        self, items: _Items, join: Any, size: Sizes, only_full: bool, fetch: Any = None
    ) -> Dataset:
        size, length = _count("batch_size", size, 1), self._length
        if length is not None and length != math.inf:
            length = length // size if only_full else -(-length // size)
        return Dataset(
            lambda: map(join, elements.groups(items(), size, only_full)), length, fetch, size
        )


def indexed(count: int, fetch: Callable[[Nest], Nest]) -> Dataset:
    """Make a data set of `fetch(0)`, `fetch(1)` and so on. `fetch` takes arrays of these too."""
    return Dataset(lambda: range(count), count, fetch)


def listed(parts: Any) -> Dataset:
    """Make a data set of elements that are in memory."""
    return Dataset(lambda: parts, len(parts))


def from_files(paths: Any, read: Callable[[str], Iterable[str | bytes]]) -> Dataset:
    """Make a data set of the strings that `read` finds in each file. `paths` may be a data set."""
    files = paths if isinstance(paths, Dataset) else list(reading.paths_in(paths))
    return Dataset(
        lambda: (
            np.array(string, STRING)
            for path in reading.paths_in(files)
            for string in reading.to_first_error(read(path))
        )
    )


def check_format(format: str) -> None:
    """Of the kinds of data set that Keras' helpers return, `Dataset` stands in for "tf"."""
    if one_of("format", format, ("tf", "grain")) == "grain":
        refuse_unbuilt("Grain data sets", format=format)


def _holds(predicate: Function, element: Nest) -> bool:
    verdict = np.asarray(call(predicate, element))
    if verdict.size != 1:
        raise WrongKindError(
            f"`filter` and `take_while` need one yes or no for each element, but got shape "
            f"{verdict.shape}. Filter before `batch`."
        )
    return bool(verdict)


def _generators(
    seed: int | None, differ: bool | None, step: str = ""
) -> Callable[[], random.Random]:
    """Return a function that gives each pass its generator. They may `differ` from pass to pass.

    The `step` keeps apart the draws of steps that are given the same seed.
    """
    first, passes = (
        fresh_seed() if seed is None else int(seed),
        elements.Passes(0, int(bool(differ))),
    )
    return lambda: random.Random(f"{step}{first} {passes.begin()}")


def _positions(group: list[Any]) -> np.ndarray:
    return elements.stack(group) if isinstance(group[0], np.ndarray) else np.array(group)


def _count(name: str, value: object, minimum: int) -> int:
    """Counts may be tensors, such as a share of `cardinality()`."""
    return integer(name, value.item() if isinstance(value, Tensor) else value, minimum)


def _workers(num_parallel_calls: object) -> int | None:
    if num_parallel_calls is None:
        return None
    is_automatic = _count("num_parallel_calls", num_parallel_calls, AUTOTUNE) == AUTOTUNE
    return thread_count() if is_automatic else _count("num_parallel_calls", num_parallel_calls, 1)


def _checked(dataset: Any, who: str) -> Dataset:
    if not isinstance(dataset, Dataset):
        raise TypeError(
            f"{who} a Dataset, but got a {type(dataset).__name__}. `Dataset.from_tensor_slices` "
            "makes one of arrays."
        )
    return dataset
