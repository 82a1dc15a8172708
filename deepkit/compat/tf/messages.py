"""The protocol buffers of TFRecord files: `tf.train.Example` and its kin, and packed tensors."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory

from deepkit.compat.tf.sparse import SparseTensor
from deepkit.compat.tf.spelling import Names, functions
from deepkit.compat.tf.strings import as_bytes
from deepkit.core.dtypes import STRING, DTypeLike, as_dtype, name_of_dtype
from deepkit.core.tensor import Tensor, TensorLike, bytes_of, host_array, wrap
from deepkit.data.codecs import content_of
from deepkit.ops.conversion import as_tensor

# Each message's fields, as "number name type". A * repeats one, a ? makes it one of a choice, and
# {} is a map from names.
_MESSAGES = {
    "BytesList": ["1 value bytes*"],
    "FloatList": ["1 value float*"],
    "Int64List": ["1 value int64*"],
    "Feature": ["1 bytes_list BytesList?", "2 float_list FloatList?", "3 int64_list Int64List?"],
    "Features": ["1 feature Feature{}"],
    "Example": ["1 features Features"],
    "FeatureList": ["1 feature Feature*"],
    "FeatureLists": ["1 feature_list FeatureList{}"],
    "SequenceExample": ["1 context Features", "2 feature_lists FeatureLists"],
    "_Axis": ["1 size int64"],
    "_Shape": ["2 dim _Axis*"],
    "_Tensor": ["1 dtype int32", "2 shape _Shape", "4 content bytes", "8 strings bytes*"],
}
_DTYPE_NUMBERS = {
    "float32": 1, "float64": 2, "int32": 3, "uint8": 4, "int16": 5, "int8": 6, "string": 7,
    "int64": 9, "bool": 10, "bfloat16": 14, "uint16": 17, "float16": 19, "uint32": 22, "uint64": 23,
}  # fmt: skip


def _describe(described: Any, fields: list[str]) -> None:
    for number, name, spelt in map(str.split, fields):
        kind = spelt.rstrip("*?{}")
        field = described.field.add(name=name, number=int(number))
        field.label = field.LABEL_REPEATED if spelt[-1] in "*}" else field.LABEL_OPTIONAL
        if spelt.endswith("{}"):
            entry = described.nested_type.add(name=name.title().replace("_", "") + "Entry")
            entry.options.map_entry = True
            _describe(entry, ["1 key string", f"2 value {kind}"])
            kind = f"{described.name}.{entry.name}"
        elif spelt.endswith("?"):
            field.oneof_index = 0
            if not described.oneof_decl:
                described.oneof_decl.add(name="kind")
        if kind.islower():
            field.type = getattr(field, f"TYPE_{kind.upper()}")
        else:
            field.type, field.type_name = field.TYPE_MESSAGE, f".tensorflow.{kind}"


def _classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="records", package="tensorflow", syntax="proto3")
    for name, fields in _MESSAGES.items():
        _describe(file.message_type.add(name=name), fields)
    pool = descriptor_pool.DescriptorPool()  # of its own, since other packages use these names too
    pool.Add(file)
    found = {name: pool.FindMessageTypeByName(f"tensorflow.{name}") for name in _MESSAGES}
    return {name: message_factory.GetMessageClass(each) for name, each in found.items()}


CLASSES = _classes()


def parsed(cls: Any, content: bytes) -> Any:
    """Return the message in these bytes, or explain."""
    try:
        return cls.FromString(content)
    except message.DecodeError:
        raise ValueError(
            f"{content[:30]!r}... is no serialized {cls.__name__.lstrip('_')}. Check what was "
            "written."
        ) from None


def serialize_tensor(tensor: TensorLike) -> Tensor:
    array = host_array(as_tensor(tensor))
    packed = CLASSES["_Tensor"](
        dtype=_DTYPE_NUMBERS[name_of_dtype(array.dtype)],
        shape={"dim": [{"size": size} for size in array.shape]},
    )
    if array.dtype == STRING:
        packed.strings.extend(bytes_of(array).flat)
    else:
        packed.content = array.tobytes()
    return Tensor(packed.SerializeToString())


def parse_tensor(serialized: TensorLike, out_type: DTypeLike) -> Tensor:
    packed, dtype = parsed(CLASSES["_Tensor"], content_of(serialized)), as_dtype(out_type)
    held = {number: name for name, number in _DTYPE_NUMBERS.items()}.get(packed.dtype, "nothing")
    if held != name_of_dtype(dtype):
        raise ValueError(f"`out_type` is {name_of_dtype(dtype)}, but the bytes hold {held}.")
    shape = [axis.size for axis in packed.shape.dim]
    is_text = dtype == STRING
    flat = np.fromiter(packed.strings, STRING) if is_text else np.frombuffer(packed.content, dtype)
    if len(flat) != math.prod(shape):
        raise ValueError(
            f"The bytes hold {len(flat)} values for the shape {shape}, so `serialize_tensor` "
            "didn't write them."
        )
    return wrap(flat.reshape(shape))


def serialize_sparse(sp_input: SparseTensor) -> Tensor:
    parts = (sp_input.indices, sp_input.values, sp_input.dense_shape)
    return Tensor([serialize_tensor(part).item() for part in parts])


class DecodeProtoV2(NamedTuple):
    sizes: Tensor
    values: list[Tensor]


def decode_proto(
    bytes: TensorLike,
    message_type: str,
    field_names: list[str],
    output_types: list[DTypeLike],
    descriptor_source: Any = "local://",
) -> DecodeProtoV2:
    """Return each field's values, padded with its default, and how many each message has."""
    source, pool = as_bytes(descriptor_source).item(), descriptor_pool.DescriptorPool()
    if source in (b"", b"local://"):
        raise ValueError("Name the file that `protoc --descriptor_set_out` wrote as the source.")
    is_inline = source.startswith(b"bytes://")
    content = source.removeprefix(b"bytes://") if is_inline else Path(source.decode()).read_bytes()
    for file in parsed(descriptor_pb2.FileDescriptorSet, content).file:
        pool.Add(file)
    described, records = pool.FindMessageTypeByName(message_type), as_bytes(bytes)
    cls = message_factory.GetMessageClass(described)
    messages = [{key.name: x for key, x in parsed(cls, each).ListFields()} for each in records.flat]
    counts, values = [], []
    for name, dtype in zip(field_names, map(as_dtype, output_types), strict=True):
        rows = [_listed(each[name]) if name in each else [] for each in messages]
        blank = described.fields_by_name[name].default_value or (b"" if dtype == STRING else 0)
        width = max([1, *map(len, rows)])
        table = np.array([row + [blank] * (width - len(row)) for row in rows], dtype)
        counts.append([*map(len, rows)])
        values.append(wrap(table.reshape(*records.shape, width)))
    return DecodeProtoV2(Tensor(np.transpose(counts).reshape(*records.shape, -1), "int32"), values)


def _listed(value: Any) -> list[Any]:
    items = [value] if np.isscalar(value) or isinstance(value, message.Message) else value
    return [x.SerializeToString() if isinstance(x, message.Message) else x for x in items]


NAMES: Names = {
    "tf.io": functions(
        decode_proto=decode_proto,
        parse_tensor=parse_tensor,
        serialize_sparse=serialize_sparse,
        serialize_tensor=serialize_tensor,
    ),
    "tf.train": {name: cls for name, cls in CLASSES.items() if not name.startswith("_")},
}
