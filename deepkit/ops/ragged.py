"""Batches whose rows differ in length, such as the words of sentences."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from deepkit.core.aliases import Nest
from deepkit.core.dtypes import STRING, DType, DTypeLike, as_dtype
from deepkit.core.tensor import Tensor, TensorLike, host_array, mask_of, masked, to_array
from deepkit.ops.arrays.shapes import concatenate
from deepkit.ops.conversion import as_tensor


class Composite:
    """Several arrays that stand for one. A `Dataset` leaves it to slice and stack itself."""

    shape: tuple[Any, ...]
    dtype: DType

    def _rows(self, positions: Any) -> Any:
        """Return one row, or for an array of positions the batch of those."""
        raise NotImplementedError

    @classmethod
    def stack(cls, rows: Sequence[Any]) -> Any:
        """Join these along a new first axis."""
        raise NotImplementedError


class RaggedTensor(Composite):
    """Rows of different lengths. Row `i` is `values[row_splits[i]:row_splits[i + 1]]`.

    `values` may be ragged itself. Arithmetic works on each element; ops take `to_tensor()`. A
    lookup or an Embedding returns a ragged tensor for one, and any other layer or model gets it
    padded, with a mask.

    >>> rows = deepkit.data.RaggedTensor.from_rows([[1, 2, 3], [], [4]])
    >>> rows.shape, rows[0], (10 * rows[:, :2]).to_list()
    ((3, None), Tensor([1, 2, 3]), [[10, 20], [], [40]])
    >>> rows.to_tensor().tolist()
    [[1, 2, 3], [0, 0, 0], [4, 0, 0]]
    """

    __array_priority__ = 200

    def __init__(self, values: TensorLike, row_splits: TensorLike) -> None:
        self.values: Any = values if isinstance(values, RaggedTensor) else as_tensor(values)
        self._splits = splits = to_array(row_splits, np.dtype("int64"))
        count = len(self.values)
        is_list = splits.ndim == 1 and splits.size and splits[0] == 0
        if not (is_list and splits[-1] == count and (np.diff(splits) >= 0).all()):
            raise ValueError(
                f"`row_splits` must rise from 0 to the number of values, {count}, but is {splits}."
            )
        self.shape = (len(splits) - 1, None, *self.values.shape[1:])
        self.dtype = self.values.dtype

    @classmethod
    def from_rows(
        cls, rows: Any, dtype: DTypeLike = None, ragged_rank: int | None = None
    ) -> RaggedTensor:
        """Make one of nested lists. The `ragged_rank` axes after the first are ragged, or all."""
        rank = max(depth_of(rows) - 1, 1) if ragged_rank is None else ragged_rank
        if not all(map(_is_row, rows := list(rows))):
            raise ValueError("A ragged tensor is a list of lists, with all values equally deep.")
        items = [item for row in rows for item in _listed(row)]
        if rank > 1:
            values: Any = cls.from_rows(items, dtype, rank - 1)
        else:
            own = next((row.dtype for row in rows if hasattr(row, "dtype")), None)
            own = STRING if own is not None and own.kind in "US" else own
            values = as_tensor(items, own if dtype is None else as_dtype(dtype))
        return cls.from_row_lengths(values, [len(row) for row in rows])

    @classmethod
    def from_row_splits(cls, values: TensorLike, row_splits: TensorLike) -> RaggedTensor:
        """Cut `values` at these places, which begin with 0 and end with their number."""
        return cls(values, row_splits)

    @classmethod
    def from_row_lengths(cls, values: TensorLike, row_lengths: TensorLike) -> RaggedTensor:
        """Cut `values` into rows of these lengths."""
        return cls(values, np.append(0, np.cumsum(np.asarray(row_lengths), dtype="int64")))

    @classmethod
    def from_value_rowids(
        cls, values: TensorLike, value_rowids: TensorLike, nrows: int | None = None
    ) -> RaggedTensor:
        """Put each value into the row with its number. The numbers must not fall."""
        ids = np.asarray(value_rowids, "int64")
        if (np.diff(ids) < 0).any() or (nrows is not None and (ids >= int(nrows)).any()):
            raise ValueError(f"`value_rowids` must be sorted and below `nrows`, but is {ids}.")
        return cls.from_row_lengths(values, np.bincount(ids, minlength=int(nrows or 0)))

    @classmethod
    def from_tensor(
        cls, tensor: TensorLike, lengths: TensorLike = None, padding: TensorLike = None
    ) -> RaggedTensor:
        """Keep each row's first `lengths` items, or drop the `padding` at its end."""
        x = as_tensor(tensor)
        if x.ndim < 2 or not (lengths is None or padding is None):
            raise ValueError("This takes a tensor with rows, and either `lengths` or `padding`.")
        count, width = x.shape[:2]
        if padding is not None:
            is_data = host_array(x != as_tensor(padding, x.dtype)).any(tuple(range(2, x.ndim)))
            lengths = (is_data * np.arange(1, width + 1)).max(1, initial=0)
        kept = np.full(count, width) if lengths is None else np.asarray(lengths).clip(0, width)
        places = np.flatnonzero(np.arange(width) < kept[:, None])
        return cls.from_row_lengths(x.reshape(count * width, *x.shape[2:])[places], kept)

    @classmethod
    def from_sparse(cls, st_input: Any) -> RaggedTensor:
        """Take the rows of a sparse matrix, whose `indices` fill each row from its start."""
        indices, shape = np.asarray(st_input.indices), np.asarray(st_input.dense_shape)
        if len(shape) == 2:
            rows = cls.from_value_rowids(st_input.values, indices[:, 0], shape[0])
            if np.array_equal(indices[:, 1], rows._columns()):
                return rows
        raise ValueError("This takes a sparse matrix whose rows have no gaps before their ends.")

    @classmethod
    def stack(cls, rows: Sequence[Any]) -> RaggedTensor:
        """Make a row of each of these tensors, which may be ragged themselves."""
        return cls.from_row_lengths(cls.concatenate(rows), [len(row) for row in rows])

    @classmethod
    def concatenate(cls, parts: Sequence[Any], axis: int = 0) -> Any:
        """Join tensors, ragged or not: their rows for axis 0, and row with row for a later one."""
        parts = [x if isinstance(x, RaggedTensor) else as_tensor(x) for x in parts]
        if len({x.ndim for x in parts}) != 1 or not -parts[0].ndim <= axis < parts[0].ndim:
            raise ValueError(f"Shapes {[x.shape for x in parts]} can't be joined on axis {axis}.")
        axis %= parts[0].ndim
        others = {x.shape[:axis] + x.shape[axis + 1 :] for x in parts}
        if len(others) == 1 and all(isinstance(x, Tensor) for x in parts):
            return concatenate(parts, axis)
        parts = [x if isinstance(x, RaggedTensor) else cls.from_tensor(x) for x in parts]
        values, lengths = [x.values for x in parts], [np.diff(x._splits) for x in parts]
        if axis == 0:
            return cls.from_row_lengths(cls.concatenate(values), np.concatenate(lengths))
        if len({len(x) if axis == 1 else x._splits.tobytes() for x in parts}) > 1:
            raise ValueError(f"To be joined along axis {axis}, the earlier axes must be alike.")
        if axis > 1:
            return parts[0].with_values(cls.concatenate(values, axis - 1))
        order = np.argsort(np.concatenate([x._row_ids() for x in parts]), kind="stable")
        return cls.from_row_lengths(cls.concatenate(values)[order], sum(lengths))

    # Its parts

    ndim = property(lambda self: len(self.shape), doc="The number of axes.")
    row_splits = property(lambda self: Tensor(self._splits), doc="Where the rows begin and end.")

    @property
    def flat_values(self) -> Tensor:
        """The values under all ragged axes."""
        return getattr(self.values, "flat_values", self.values)

    @property
    def ragged_rank(self) -> int:
        """The number of ragged axes."""
        return 1 + getattr(self.values, "ragged_rank", 0)

    def nrows(self) -> Tensor:
        """Return the number of rows."""
        return Tensor(len(self), "int64")

    def row_lengths(self, axis: int = 1) -> Any:
        """Return the length of each row, or of each list along a later axis."""
        if not 0 < (axis := axis + self.ndim * (axis < 0)) < self.ndim:
            raise ValueError(f"`axis` must be one of those after the first, in {self.shape}.")
        if axis > 1:
            return self.with_values(self._nested().row_lengths(axis - 1))
        return Tensor(np.diff(self._splits))

    def value_rowids(self) -> Tensor:
        """Return the number of each value's row."""
        return Tensor(self._row_ids())

    def bounding_shape(self, axis: int | None = None) -> Tensor:
        """Return the shape of `to_tensor()`, or one of its sizes."""
        inner = self.values.bounding_shape() if self.ragged_rank > 1 else self.values.shape
        sizes = [len(self), np.diff(self._splits).max(initial=0), *np.asarray(inner)[1:]]
        return Tensor(sizes if axis is None else sizes[axis], "int64")

    def with_values(self, new_values: TensorLike) -> RaggedTensor:
        """Return the same rows with other `values`."""
        return RaggedTensor(new_values, self._splits)

    def with_flat_values(self, new_values: TensorLike) -> RaggedTensor:
        """Return the same rows with other `flat_values`."""
        is_nested = self.ragged_rank > 1
        return self.with_values(
            self.values.with_flat_values(new_values) if is_nested else new_values
        )

    def merge_dims(self, outer_axis: int, inner_axis: int) -> Any:
        """Make one axis of these two and all between them."""
        outer, inner = outer_axis % self.ndim, inner_axis % self.ndim
        if outer > inner:
            raise ValueError(f"Axis {outer_axis} must come before axis {inner_axis}.")
        if outer == inner:
            return self
        if outer > 1:
            return self.with_values(self._nested().merge_dims(outer - 1, inner - 1))
        if outer == 0:
            return self.values if inner == 1 else self._nested().merge_dims(0, inner - 1)
        lists = self._nested()
        return RaggedTensor(lists.values, lists._splits[self._splits]).merge_dims(1, inner - 1)

    # As other things

    def to_tensor(self, default_value: TensorLike = None, *, shape: Any = None) -> Tensor:
        """Fill the rows up with `default_value`, or 0 or "": to the longest, or to `shape`."""
        full = self.bounding_shape().tolist()
        wanted = [None] * self.ndim if shape is None else list(shape)
        if len(wanted) != self.ndim:
            raise ValueError(f"`shape` needs {self.ndim} sizes, but is {shape}.")
        sizes = [
            n if size in (None, -1) else int(size) for size, n in zip(wanted, full, strict=True)
        ]
        if default_value is None:
            default_value = "" if self.dtype == STRING else 0
        values = self.values
        if self.ragged_rank > 1 or list(values.shape[1:]) != sizes[2:]:
            values = self._nested().to_tensor(default_value, shape=[None, *sizes[2:]])
        blank = np.broadcast_to(to_array(default_value, self.dtype), (1, *sizes[2:]))
        rows, columns = self._row_ids(), self._columns()
        fits = (rows < sizes[0]) & (columns < sizes[1])
        places = np.full(sizes[:2], len(values))
        places[rows[fits], columns[fits]] = np.flatnonzero(fits)
        return concatenate([values, blank], 0)[places]

    def to_list(self) -> list[Any]:
        """Return nested Python lists."""
        items = self.values.to_list() if self.ragged_rank > 1 else self.values.numpy().tolist()
        return [items[start:end] for start, end in itertools.pairwise(self._splits)]

    def numpy(self) -> np.ndarray:
        """Return a NumPy array: of arrays, unless the rows are equally long."""
        values, lengths = self.values.numpy(), set(np.diff(self._splits).tolist())
        if len(lengths) <= 1:
            return values.reshape(len(self), max(lengths, default=0), *values.shape[1:])
        rows = (values[start:end] for start, end in itertools.pairwise(self._splits))
        return np.fromiter(rows, object, len(self))

    def __array__(self, dtype: DTypeLike = None, copy: bool | None = None) -> np.ndarray:
        if self.bounding_shape().numpy().prod() != self.flat_values.size:
            raise TypeError(
                "The rows of this ragged tensor differ in length, so it is no array. Pad it with "
                "`.to_tensor()`; `Embedding(..., mask_zero=True)` makes a model skip the zeros."
            )
        return np.asarray(self.to_tensor(), dtype)

    def __getitem__(self, key: Any) -> Any:
        first, *rest = self._spelt_out(key)
        if first is None:
            return RaggedTensor.stack([self[tuple(rest)]])
        rows = self._rows(first if isinstance(first, slice) else np.asarray(first))
        if not rest:
            return rows
        if not isinstance(first, slice) and not np.ndim(first):
            return rows[tuple(rest)]
        within, *deeper = rest
        if within is None:
            return RaggedTensor(rows[(slice(None), *deeper)], np.arange(len(rows) + 1))
        if not isinstance(within, slice):
            raise ValueError(
                "Not every row of a ragged tensor need have this place. Take a slice, as in "
                "`x[:, :1]`, or index `x.to_tensor()`."
            )
        cut = rows._taken([range(*ends)[within] for ends in itertools.pairwise(rows._splits)])
        return cut.with_values(cut.values[(slice(None), *deeper)]) if deeper else cut

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self.values[start:end] for start, end in itertools.pairwise(self._splits.tolist()))

    def __bool__(self) -> NoReturn:
        raise TypeError("A ragged tensor is neither true nor false. Look at its `to_list()`.")

    def __repr__(self) -> str:
        if self.flat_values.size > np.get_printoptions()["threshold"]:
            return f"RaggedTensor(..., shape={self.shape}, dtype={self.dtype})"
        return f"RaggedTensor({self.to_list()})"

    def _spelt_out(self, key: Any) -> list[Any]:
        keys = list(key) if isinstance(key, tuple) else [key]
        named = sum(each is not None and each is not ... for each in keys)
        rest = [slice(None)] * (self.ndim - named)
        return [x for each in keys for x in (rest if each is ... else [each])] or [slice(None)]

    def _rows(self, positions: Any) -> Any:
        starts, ends = self._splits[:-1][positions], self._splits[1:][positions]
        if not np.ndim(starts):
            return self.values[int(starts) : int(ends)]
        if starts.ndim > 1:
            return RaggedTensor.stack([self._rows(each) for each in positions])
        return self._taken([*map(range, starts, ends)])

    def _taken(self, spans: list[range]) -> RaggedTensor:
        places = np.fromiter(itertools.chain.from_iterable(spans), "int64")
        return RaggedTensor.from_row_lengths(self.values[places], [*map(len, spans)])

    def _nested(self) -> RaggedTensor:
        return self.values if self.ragged_rank > 1 else RaggedTensor.from_tensor(self.values)

    def _row_ids(self) -> np.ndarray:
        return np.repeat(np.arange(len(self), dtype="int64"), np.diff(self._splits))

    def _columns(self) -> np.ndarray:
        return np.arange(len(self.values)) - self._splits[self._row_ids()]


class Padded(NamedTuple):
    """A ragged tensor as two arrays, which can be sliced and can enter a compiled step."""

    values: Any
    mask: Any


def padded(x: RaggedTensor) -> Tensor | Padded:
    """Return `x.to_tensor()`, and its mask unless the rows are equally long."""
    if (values := x.to_tensor()).size == x.flat_values.size:
        return values
    return Padded(values, x.with_flat_values(np.ones(len(x.flat_values), bool)).to_tensor())


def map_padded(function: Callable[[Any, Any], Any], x: Any) -> Nest:
    """Put `function(values, mask)` in the place of each ragged or `Padded` tensor in a nest."""
    x = padded(x) if isinstance(x, RaggedTensor) else x
    if (kind := type(x)) is Padded:
        return function(*x)
    if kind is dict:
        return {key: map_padded(function, part) for key, part in x.items()}
    has_parts = kind in (list, tuple) and x and not isinstance(x[0], (int, float, str))
    return kind(map_padded(function, part) for part in x) if has_parts else x


as_masked = functools.partial(map_padded, lambda x, mask: masked(as_tensor(x), as_tensor(mask)))
without_masks = functools.partial(map_padded, lambda x, mask: x)


def mask_of_tokens(ids: Any) -> Any:
    """Return the mask that says which of these ids only pad a ragged row, or None."""
    mask = mask_of(ids)
    return mask if mask is not None and mask.ndim == ids.ndim else None


def elementwise(function: Callable[..., Any], *operands: Any) -> Any:
    """Apply a function of tensors under the ragged axes. Other operands are broadcast."""
    first = next((x for x in operands if isinstance(x, RaggedTensor)), None)
    if first is None:
        return function(*operands)

    def inner(x: Any) -> Any:
        if isinstance(x, RaggedTensor):
            if np.array_equal(x._splits, first._splits):
                return x.values
        elif np.ndim(x) < first.ndim - 1:
            return x
        elif (x := as_tensor(x)).ndim == first.ndim - 1 and len(x) == 1:
            return x[0]
        elif x.ndim == first.ndim and x.shape[:2] in ((1, 1), (len(first), 1)):
            return x[:, 0][first._row_ids() % len(x)]
        raise ValueError(f"Shape {x.shape} doesn't fit these ragged rows, which it must match.")

    return first.with_values(elementwise(function, *map(inner, operands)))


def depth_of(rows: Any) -> int:
    """Return how deeply lists are nested."""
    if hasattr(rows, "shape") and not (isinstance(rows, np.ndarray) and rows.dtype == STRING):
        return len(rows.shape)
    return 1 + max(map(depth_of, rows), default=0) if _is_row(rows) else 0


def _is_row(x: Any) -> bool:
    return isinstance(x, (list, tuple, range)) or bool(getattr(x, "shape", ()))


def _listed(row: Any) -> Any:
    return row.tolist() if hasattr(row, "tolist") else row


def _method(function: Callable[..., Any], is_reflected: bool = False) -> Callable[..., Any]:
    return lambda *operands: elementwise(function, *operands[:: -1 if is_reflected else 1])


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"):
    setattr(RaggedTensor, f"__{_name}__", _method(getattr(operator, f"__{_name}__")))
    setattr(RaggedTensor, f"__r{_name}__", _method(getattr(operator, f"__{_name}__"), True))
for _name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "abs", "invert"):
    setattr(RaggedTensor, f"__{_name}__", _method(getattr(operator, _name)))
