"""The elements of a `Dataset`, which are arrays in tuples and dicts, and streams of them."""

from __future__ import annotations

import collections
import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from deepkit.core import nest
from deepkit.core.aliases import Function, Nest
from deepkit.core.dtypes import STRING, as_dtype
from deepkit.core.levels import outside_levels
from deepkit.core.tensor import Readable, host_array, to_array, wrap
from deepkit.data.arrays import as_array
from deepkit.ops.ragged import Composite, RaggedTensor


class TensorSpec(NamedTuple):
    """The shape and dtype of one part of an element. None stands for a size that varies."""

    shape: Any
    dtype: Any = "float32"
    name: str | None = None


def map_parts(function: Callable[[Nest], Nest], element: Nest) -> Nest:
    """Apply `function` throughout tuples and dicts. A list is data, as it is for `tf.data`."""
    if isinstance(element, Mapping):
        return {key: map_parts(function, part) for key, part in element.items()}
    if isinstance(element, tuple) and not isinstance(element, TensorSpec):
        parts = [map_parts(function, part) for part in element]
        return type(element)(*parts) if hasattr(element, "_fields") else tuple(parts)
    return None if element is None else function(element)


def as_element(data: Nest) -> Nest:
    """Turn the parts of `data` into arrays that nobody else can change."""
    return map_parts(_as_part, data)


def _as_part(data: Nest) -> Any:
    if isinstance(data, Readable):
        return host_array(data)
    if isinstance(data, (np.memmap, Composite)) or hasattr(data, "as_numpy_iterator"):
        return data  # what is on disk stays there, and a window stays a data set
    if isinstance(data, list) and data and all(isinstance(x, Readable) for x in data):
        return stack([host_array(x) for x in data])
    array = as_array(data)
    return to_array(data if isinstance(data, (list, int, float)) else array)


def as_tensors(element: Nest) -> Nest:
    """Return an element as the user's code sees it."""
    return map_parts(lambda x: wrap(x) if isinstance(x, np.ndarray) else x, element)


def call(function: Function, element: Nest) -> Any:
    """Call a user's function on an element, unseen by any gradient tape that is open."""
    with outside_levels():
        tensors = as_tensors(element)
        return function(*tensors) if type(tensors) is tuple else function(tensors)


def count_rows(element: Nest) -> int:
    """Return the length of the first axis, which all parts must share."""
    shapes = [part.shape for part in nest.leaves(element) if part is not None]
    if len({shape[:1] for shape in shapes}) != 1 or () in shapes:
        raise ValueError(
            f"To be sliced, all arrays need a first axis of one length, but have shapes {shapes}."
        )
    return shapes[0][0]


def rows(element: Nest, positions: Any) -> Nest:
    """Return one row of each part, or an array of them."""

    def of(part: Any) -> Any:
        if isinstance(part, Composite):
            return _as_part(part._rows(positions))
        return np.asarray(part[positions, ...])

    return map_parts(of, element)


def as_numpy(part: Any) -> Any:
    """Return a part as `as_numpy_iterator` gives it."""
    if isinstance(part, RaggedTensor):
        return part.numpy()
    return wrap(part).numpy() if isinstance(part, (np.ndarray, np.generic)) else part


def combined(combine: Function, group: Sequence[Any], *options: Any) -> Nest:
    """Call `combine(parts, *options)` on the parts that have the same place in each element."""
    structure = nest.flatten(group[0])[1]
    leaves = [nest.leaves_like(structure, each, "Each element of a batch") for each in group]
    columns = list(zip(*leaves, strict=True))
    settings = [
        nest.leaves_like(structure, option, "The padding")
        if structure and isinstance(option, (tuple, list, dict))
        else [option] * len(columns)
        for option in options
    ]
    return nest.unflatten(
        structure,
        [
            None if parts[0] is None else combine(parts, *own)
            for parts, *own in zip(columns, *settings, strict=True)
        ],
    )


def stack(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Join arrays along a new first axis."""
    if hasattr(parts[0], "as_numpy_iterator"):
        raise TypeError(
            "A window is a data set. Turn each into an array first, with "
            "`.flat_map(lambda window: window.batch(size))`."
        )
    if isinstance(parts[0], Composite):
        return parts[0].stack(parts)
    if len(shapes := sorted({part.shape for part in parts})) > 1:
        raise ValueError(
            f"Elements of shapes {shapes[0]} and {shapes[-1]} can't share a batch. Resize them in "
            "a `map` first, or use `padded_batch` or `ragged_batch`."
        )
    return np.array(parts) if parts[0].dtype.kind in "biuf" else np.stack(parts)  # that is slower


def stack_ragged(parts: Sequence[np.ndarray]) -> Any:
    """Like `stack`, but the arrays may differ in length."""
    is_array = isinstance(parts[0], np.ndarray) and parts[0].ndim
    return RaggedTensor.stack([*map(wrap, parts)]) if is_array else stack(parts)


def stack_padded(parts: Sequence[np.ndarray], sizes: Any, value: object) -> np.ndarray:
    """Like `stack`, but fill each array up to `sizes`. None or -1 there means the largest."""
    if isinstance(parts[0], Composite):
        raise TypeError("`padded_batch` takes plain tensors. Use `batch`, and pad in a `map`.")
    largest = [max(axis) for axis in zip(*(part.shape for part in parts), strict=True)]
    wanted = largest if sizes is None else np.ravel(np.array(sizes, object)).tolist()
    if len(wanted) == len(largest):
        wanted = [
            n if size in (None, -1) else size for size, n in zip(wanted, largest, strict=True)
        ]
    if len(wanted) != len(largest) or np.less(wanted, largest).any():
        raise ValueError(f"Elements as large as {tuple(largest)} can't be padded to {sizes}.")
    blank = "" if parts[0].dtype == STRING else 0
    filling = to_array(blank if value is None else value, parts[0].dtype)
    batch = np.full((len(parts), *wanted), filling, parts[0].dtype)
    for row, part in enumerate(parts):
        room: Any = (row, *map(slice, part.shape), ...)  # with `...`, a text is copied, not boxed
        batch[room] = part
    return batch


def stack_to(
    width: int, lengths: list[int], parts: Sequence[np.ndarray], sizes: Any, value: object
) -> np.ndarray:
    """Like `stack_padded`, but open sizes become `width`: without `sizes`, those of `lengths`."""
    if sizes is not None:
        sizes = [width if n in (None, -1) else n for n in np.ravel(np.array(sizes, object))]
    elif [part.shape[:1] for part in parts] == [(length,) for length in lengths]:
        sizes = [width, *[None] * (parts[0].ndim - 1)]
    return stack_padded(parts, sizes, value)


def groups(items: Iterable[Nest], size: int, only_full: bool) -> Iterator[list[Any]]:
    """Yield lists of `size` neighbours."""
    stream = iter(items)
    while len(group := list(itertools.islice(stream, size))) >= (size if only_full else 1):
        yield group


class Passes:
    """Numbers the passes over a data set, so that each gets a seed of its own."""

    def __init__(self, number: int, step: int = 1) -> None:
        self.number, self.step = number, step

    def begin(self) -> int:
        self.number += self.step
        return self.number - self.step


def shuffled(items: Iterable[Nest], size: int | None, generator: random.Random) -> Iterator[Nest]:
    """Keep `size` items in a buffer, and let each new one push out one of them at random."""
    stream = iter(items)
    buffer = list(itertools.islice(stream, size))
    for item in stream:
        place = int(generator.random() * len(buffer))
        yield buffer[place]
        buffer[place] = item
    generator.shuffle(buffer)
    yield from buffer


def interleaved(streams: Iterator[Iterator[Nest]], cycle: int, block: int) -> Iterator[Nest]:
    """Let `cycle` streams take turns. One that ends passes its turn, and its place to the next."""
    places: collections.deque[Iterator[Any] | None] = collections.deque([None] * cycle)
    while places:
        if (stream := places.popleft() or next(streams, None)) is not None:
            taken = list(itertools.islice(stream, block))
            yield from taken
            places.append(stream if len(taken) == block else None)


class Reader(Iterator[Any]):
    """An iterator that also has the two names for `next` that `tf.data`'s have."""

    def __init__(self, items: Iterator[Nest]) -> None:
        self._items = items

    def __next__(self) -> Nest:
        return next(self._items)

    next = get_next = __next__


def signature(dtypes: Any, shapes: Any) -> Nest:
    """Return `from_generator`'s older pair of arguments as a signature."""
    if dtypes is None and shapes is not None:
        raise ValueError("`output_shapes` needs `output_types`. Or pass `output_signature`.")
    leaves, structure = nest.flatten(dtypes)
    sizes = [None] * len(leaves)
    if shapes is not None:
        sizes = nest.leaves_like(structure, shapes, "`output_shapes`")
    return None if dtypes is None else nest.unflatten(structure, map(TensorSpec, sizes, leaves))


def conforming(element: Nest, specs: Any) -> Nest:
    """Return an element with the structure, dtypes and shapes of `specs`, or explain."""
    if specs is None:
        return as_element(element)
    wanted: list[TensorSpec] = []
    structure = nest.flatten(map_parts(wanted.append, specs))[1]
    arrays = []
    for part, spec in zip(nest.leaves_like(structure, element, "An element"), wanted, strict=True):
        is_whole = isinstance(part, Composite)
        arrays.append(array := part if is_whole else to_array(part, as_dtype(spec.dtype)))
        check_shape(array.shape, spec)
    return nest.unflatten(structure, arrays)


def check_shape(shape: tuple[int, ...], spec: TensorSpec) -> None:
    """Raise unless `shape` is one that `spec` allows."""
    sizes = shape if spec.shape is None else tuple(spec.shape)
    pairs = zip(sizes, shape, strict=False)
    if len(sizes) != len(shape) or any(size not in (None, found) for size, found in pairs):
        raise ValueError(f"Got shape {shape}, but {sizes} was announced.")
