"""No model is refused, or given a fixed size, because of the sizes that stand in for None."""

import numpy as np
import pytest

import deepkit
from deepkit import layers, ops

N = None
# A function, its input's shape and its output's, and a real shape to hold that against.
CASES = [
    (lambda x: x[5], (N, 4), (4,), (7, 4)),
    (lambda x: x[:, 9000], (N, N), (N,), (1, 9001)),
    (lambda x: x[5:], (N, 4), (N, 4), (7, 4)),
    (lambda x: x[:, 1000:], (N, N), (N, N), (1, 1003)),
    (lambda x: x[:, ::700], (N, N), (N, N), (1, 1500)),
    (lambda x: x[:, :10], (N, N), (N, N), (1, 3)),
    (lambda x: ops.split(x, 7)[0], (N, 4), (N, 4), (14, 4)),
    (lambda x: ops.split(x, 11, 1)[0], (N, N), (N, N), (1, 22)),
    (lambda x: ops.array_split(x, 2)[1], (N, 4), (N, 4), (9, 4)),
    (lambda x: ops.reshape(x, (3, 2)), (N, 3), (3, 2), (2, 3)),
    (lambda x: ops.reshape(x, (13, 17)), (N,), (13, 17), (221,)),
    (lambda x: ops.reshape(x, (11, -1)), (N, 3), (11, N), (22, 3)),
    (lambda x: ops.broadcast_to(x, (2, 5, 3)), (N, 3), (2, 5, 3), (5, 3)),
    (lambda x: ops.einsum("ii", x), (N, 7), (), (7, 7)),
    (lambda x: ops.einsum("bii->b", x), (N, N, 7), (N,), (4, 7, 7)),
    (lambda x: x @ np.ones((13, 2), "float32"), (N, N), (N, 2), (4, 13)),
    (lambda x: ops.unstack(x, 9, 1)[0], (N, N, N), (N, N), (2, 9, 5)),
    (lambda x: ops.top_k(x, 300)[0], (N, N), (N, 300), (2, 301)),
    (lambda x: ops.nonzero(x)[0], (3, 2), (N,), (3, 2)),
    (lambda x: ops.unique(x), (N, 2), (N,), (3, 2)),
    (lambda x: ops.unique(x, size=4), (N, 2), (4,), (3, 2)),
    (lambda x: ops.bincount(x.astype("int32")), (4,), (N,), (4,)),
    (lambda x: ops.segment_sum(x, x[:, 0].astype("int32")), (N, 2), (N, 2), (3, 2)),
    (ops.size, (N, 2), (), (3, 2)),
    (layers.MaxPooling1D(300), (N, N, 2), (N, N, 2), (1, 900, 2)),
    (layers.Conv1D(3, 1000, strides=400), (N, N, 2), (N, N, 3), (1, 1400, 2)),
    (layers.Cropping1D(400), (N, N, 2), (N, N, 2), (1, 803, 2)),
    (layers.Lambda(lambda x: x[:, : x.shape[1] % 120]), (N, N), (N, N), (1, 125)),
    (
        layers.Lambda(lambda x: ops.pad(x, [(0, 0), (0, -x.shape[1] % 512)])),
        (N, N),
        (N, N),
        (1, 513),
    ),
    (layers.Lambda(lambda x: x * np.ones(77, "float32")), (N, N), (N, 77), (3, 77)),
    (layers.Lambda(lambda x: x + ops.ones(300)[: x.shape[1]]), (N, N), (N, N), (3, 7)),
]


@pytest.mark.parametrize(("function", "shape", "expected", "real"), CASES)
def test_the_shape_holds_for_real_data(function, shape, expected, real):
    inputs, x = deepkit.Input(batch_shape=shape), np.ones(real, "float32")
    model = deepkit.Model(inputs, function(inputs))
    assert model.output_shape == expected
    np.testing.assert_array_equal(model(x), function(ops.convert_to_tensor(x)))


def test_unknown_axes_need_not_be_alike():
    a, b = deepkit.KerasTensor((N, 3, 4)), deepkit.KerasTensor((3, N, 4, 5))
    assert ops.matmul(a, b).shape == (3, N, 3, 5)
    assert ops.reshape(a, deepkit.KerasTensor((2,), "int32")).shape == (N, N)


def test_weights_after_a_slice_take_it_to_be_full():
    inputs = deepkit.Input((N, 2))
    outputs = layers.Dense(1)(layers.Flatten()(inputs[:, :3]))
    assert deepkit.Model(inputs, outputs).count_params() == 7


def test_mistakes_that_no_size_mends_are_still_refused():
    x = deepkit.Input((3,))
    with pytest.raises(ValueError, match="can't combine"):
        x + deepkit.Input((4,))
    with pytest.raises(ValueError, match="can't combine"):  # it would fit batches of 3 only
        layers.Lambda(lambda x: x * ops.sum(x, 1) + np.ones((3, 1)))(x)
    with pytest.raises(ValueError, match="number of results"):
        ops.unstack(x)
