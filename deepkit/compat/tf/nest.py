"""`tf.nest`, which is `deepkit.tree`."""

from __future__ import annotations

from deepkit import tree
from deepkit.compat.tf.spelling import Names

NAMES: Names = {
    "tf.nest": {
        "assert_same_structure": lambda nest1, nest2: tree.assert_same_structure(nest1, nest2),
        "flatten": tree.flatten,
        "is_nested": lambda seq: tree.is_nested(seq),
        "map_structure": tree.map_structure,
        "pack_sequence_as": tree.pack_sequence_as,
    }
}
