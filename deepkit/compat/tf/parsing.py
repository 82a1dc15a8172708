"""`tf.io.parse_example` and its kin: serialized Examples as tensors."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from deepkit.compat.tf.messages import CLASSES, parsed
from deepkit.compat.tf.sparse import SparseTensor
from deepkit.compat.tf.spelling import Names, functions, sizes
from deepkit.compat.tf.strings import as_bytes
from deepkit.core.dtypes import STRING, as_dtype, name_of_dtype
from deepkit.core.errors import one_of
from deepkit.core.tensor import TensorLike, to_array, wrap
from deepkit.data.elements import stack_padded
from deepkit.ops.ragged import RaggedTensor

_KINDS = {"string": "bytes_list", "float32": "float_list", "int64": "int64_list"}


class FixedLenFeature(NamedTuple):
    """So many values in each record. Without a default, none may lack them."""

    shape: Any
    dtype: Any
    default_value: Any = None


class FixedLenSequenceFeature(NamedTuple):
    """Any number of blocks of this shape, padded in a batch."""

    shape: Any
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None


class VarLenFeature(NamedTuple):
    """Any number of values, as a sparse tensor."""

    dtype: Any


class RaggedFeature(NamedTuple):
    """Any number of values, ragged in a batch. They lie under `value_key`, if that is given."""

    dtype: Any
    value_key: str | None = None


def _values(feature: Any, name: str, wanted: Any) -> np.ndarray | None:
    """Return None if the record lacks this feature."""
    dtype = as_dtype(wanted.dtype)
    kind = _KINDS[one_of("dtype", name_of_dtype(dtype), _KINDS)]
    if feature is None or (held := feature.WhichOneof("kind")) is None:
        return None
    if held != kind:
        raise ValueError(f"The feature {name!r} is a {held}, but was asked for as {wanted.dtype}.")
    return np.fromiter(getattr(feature, kind).value, dtype)


def _shaped(values: np.ndarray | None, name: str, wanted: Any, is_many: bool) -> np.ndarray:
    shape = sizes(wanted.shape)
    if values is None and is_many:
        return np.empty((0, *shape), as_dtype(wanted.dtype))
    if values is None and wanted.default_value is None:
        raise ValueError(f"A record lacks the feature {name!r}, which has no `default_value`.")
    values = to_array(wanted.default_value, as_dtype(wanted.dtype)) if values is None else values
    if values.size % math.prod(shape) if is_many else values.size != math.prod(shape):
        raise ValueError(
            f"The feature {name!r} has {values.size} values, which don't fit the shape {shape}. "
            "For lengths that vary, use `VarLenFeature`."
        )
    return values.reshape((values.size // math.prod(shape), *shape) if is_many else shape)


def _column(features: Sequence[Any], name: str, wanted: Any, is_single: bool) -> Any:
    """Return one feature of several records or steps, as one tensor."""
    if not isinstance(
        wanted, FixedLenFeature | FixedLenSequenceFeature | VarLenFeature | RaggedFeature
    ):
        raise TypeError(f"Describe {name!r} by a `FixedLenFeature` or its kin, not {wanted!r}.")
    rows, dtype = [_values(each, name, wanted) for each in features], as_dtype(wanted.dtype)
    if isinstance(wanted, FixedLenFeature | FixedLenSequenceFeature):
        is_many = isinstance(wanted, FixedLenSequenceFeature)
        if isinstance(wanted, FixedLenSequenceFeature) and not wanted.allow_missing:
            raise ValueError(f"In an Example, the sequence {name!r} needs `allow_missing=True`.")
        blocks = [_shaped(row, name, wanted, is_many) for row in rows]
        if is_single or not blocks:
            return wrap(blocks[0] if blocks else np.empty((0, *sizes(wanted.shape)), dtype))
        blank = b"" if dtype == STRING and wanted.default_value is None else wanted.default_value
        return wrap(stack_padded(blocks, None, blank) if is_many else np.stack(blocks))
    lengths = [0 if row is None else len(row) for row in rows]
    flat = np.concatenate([np.empty(0, dtype), *(row for row in rows if row is not None)])
    ragged = RaggedTensor.from_row_lengths(wrap(flat), lengths)
    if isinstance(wanted, RaggedFeature):
        return ragged.values if is_single else ragged
    places = np.stack([ragged._row_ids(), ragged._columns()], 1)
    shape = (len(rows), max(lengths, default=0))
    return SparseTensor(places[:, int(is_single) :], ragged.values, shape[int(is_single) :])


def _columns(
    records: Sequence[Any], features: Mapping[str, Any], is_single: bool
) -> dict[str, Any]:
    return {
        name: _column([x.feature.get(_key(name, wanted)) for x in records], name, wanted, is_single)
        for name, wanted in sorted(features.items())
    }


def _key(name: str, wanted: Any) -> str:
    return getattr(wanted, "value_key", None) or name


def _one_record(serialized: TensorLike) -> np.ndarray:
    if (records := as_bytes(serialized)).ndim:
        raise ValueError(
            f"This takes one record, but got shape {records.shape}. Parse before `batch`, or use "
            "`parse_example`."
        )
    return records


def parse_example(serialized: TensorLike, features: Mapping[str, Any]) -> dict[str, Any]:
    records = as_bytes(serialized)
    if records.ndim > 1 or not features:
        raise ValueError("This takes one record or a vector of them, and at least one feature.")
    examples = [parsed(CLASSES["Example"], each).features for each in records.flat]
    return _columns(examples, features, not records.ndim)


def parse_single_sequence_example(
    serialized: TensorLike, context_features: Any = None, sequence_features: Any = None
) -> tuple[dict[str, Any], dict[str, Any]]:
    example = parsed(CLASSES["SequenceExample"], _one_record(serialized).item())
    sequences = {}
    for name, wanted in sorted((sequence_features or {}).items()):
        steps = example.feature_lists.feature_list.get(_key(name, wanted))
        if isinstance(wanted, FixedLenSequenceFeature):
            if steps is None and not wanted.allow_missing:
                raise ValueError(f"The record lacks the list {name!r}. Pass `allow_missing=True`.")
            wanted = FixedLenFeature(wanted.shape, wanted.dtype)
        sequences[name] = _column(steps.feature if steps else [], name, wanted, False)
    return _columns([example.context], context_features or {}, True), sequences


NAMES: Names = {
    "tf.io": functions(
        parse_example=parse_example,
        parse_single_example=lambda serialized, features: parse_example(
            _one_record(serialized), features
        ),
        parse_single_sequence_example=parse_single_sequence_example,
    )
    | {
        cls.__name__: cls
        for cls in (FixedLenFeature, FixedLenSequenceFeature, RaggedFeature, VarLenFeature)
    }
}
