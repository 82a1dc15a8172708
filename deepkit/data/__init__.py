"""Whatever the user passes to `fit`, as batches; and `Dataset`, a small `tf.data`."""

from deepkit.data.codecs import decode_image, encode_image, read_file
from deepkit.data.dataset import AUTOTUNE, INFINITE_CARDINALITY, UNKNOWN_CARDINALITY, Dataset
from deepkit.data.elements import TensorSpec
from deepkit.data.options import Options
from deepkit.data.records import TFRecordWriter
from deepkit.ops.ragged import RaggedTensor

__all__ = [
    "AUTOTUNE",
    "INFINITE_CARDINALITY",
    "UNKNOWN_CARDINALITY",
    "Dataset",
    "Options",
    "RaggedTensor",
    "TFRecordWriter",
    "TensorSpec",
    "decode_image",
    "encode_image",
    "read_file",
]
