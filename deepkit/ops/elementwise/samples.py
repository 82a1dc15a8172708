"""Test samples that many elementwise primitives share. Eleven columns leave a ragged vector."""

import numpy as np

from deepkit.core.primitive import Sample

ONE = [Sample((2, 11))]
POSITIVE = [Sample((2, 11), within=(0.5, 3))]
TWO = [Sample((2, 11), (2, 11)), Sample((3, 1), (4,)), Sample((), (2,))]
TWO_POSITIVE = [Sample((2, 11), (11,), within=(0.5, 3))]
TWO_INTEGERS = [Sample(np.array([[-3], [0], [5]], "int32"), np.array([5, 2, -3, 1], "int32"))]
TWO_MASKS = [Sample(np.array([[True], [False]]), np.array([True, False]))]
