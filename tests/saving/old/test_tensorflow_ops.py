"""TensorFlow's functions between layers keep their argument names and defaults."""

import math

import numpy as np
import pytest

from deepkit.models import load_model
from tests.helpers import randn
from tests.saving.old.files import assert_computes, functional, layer, on, write

X = 2 * randn(np.random.default_rng(0), 3, 4)
EVERY = {"start": None, "stop": None, "step": None}


def op(function, name="op", given="x", **kwargs):
    given = [[x, 0, 0, kwargs] for x in given] if isinstance(given, list) else [given, 0, 0, kwargs]
    return layer("TFOpLambda", name, function=function), given


@pytest.mark.parametrize(
    ("step", "output", "expected"),
    [
        (op("nn.gelu"), 0, X * (1 + np.vectorize(math.erf)(X / 2**0.5)) / 2),
        (op("math.argmax", output_type="int64"), 0, X.argmax(0)),
        (op("math.cumsum"), 0, X.cumsum(0)),
        (
            op("math.cumsum", axis=1, exclusive=True, reverse=True),
            0,
            X.sum(1)[:, None] - X.cumsum(1),
        ),
        (op("split", num_or_size_splits=2, axis=1), 1, X[:, 2:]),
        (op("split", num_or_size_splits=[1, -1, 1], axis=1), 1, X[:, 1:3]),
        (op("split", num_or_size_splits=[1, 1, 2], axis=1), 2, X[:, 2:]),
        (op("pad", paddings=[[0, 0], [2, 0]], mode="REFLECT"), 0, X[:, [2, 1, 0, 1, 2, 3]]),
        (op("tile", multiples=[1, 2]), 0, np.hstack([X, X])),
        (op("stack", given=["x"], axis=1), 0, X[:, None]),
        (op("compat.v1.gather", indices=[1, 0], validate_indices=None), 0, X[[1, 0]]),
        (op("math.l2_normalize"), 0, X / np.linalg.norm(X)),
        (op("linalg.matmul", b=["x", 0, 0], transpose_a=True), 0, X.T @ X),
        (op("nn.leaky_relu", alpha=0.5), 0, np.maximum(X, X / 2)),
        (op("__operators__.getitem", slice_spec=[EVERY, EVERY | {"step": -2}]), 0, X[:, ::-2]),
    ],
    ids=lambda value: value[0]["config"]["function"] if isinstance(value, tuple) else "",
)
def test_functions(tmp_path, step, output, expected):
    model = functional((4,), step, output=output)
    assert_computes(write(tmp_path / "m.h5", model, version="2.15.0"), X, expected)


def test_sizes_from_tf_shape(tmp_path):
    model = functional(
        (None,),
        op("compat.v1.shape", "shape", out_type="int32"),
        op("__operators__.getitem", "width", "shape", slice_spec=1),
        op("compat.v1.floor_div", "half", "width", y=2),
        op("reshape", shape=[-1, ["half", 0, 0], 2]),
    )
    assert_computes(write(tmp_path / "m.h5", model, version="2.15.0"), X, X.reshape(3, 2, 2))


def test_graph_nodes(tmp_path):
    def node(name, given, constants, **attributes):
        definition = {"op": name, "attr": {"T": {"type": "DT_FLOAT"}, **attributes}}
        return layer("TensorFlowOpLayer", name, node_def=definition, constants=constants), on(given)

    model = functional(
        (4,),
        node("Sub", "x", {"0": 1.0}),
        node("StridedSlice", "Sub", {"1": [0, 1], "2": [0, 3], "3": [1, 1]}, end_mask={"i": "1"}),
        node("Mean", "StridedSlice", {"1": 1}, keep_dims={"b": True}),
    )
    expected = (1 - X)[:, 1:3].mean(1, keepdims=True)
    assert_computes(write(tmp_path / "m.h5", model, version="2.3.0-tf"), X, expected)


@pytest.mark.parametrize(
    "step",
    [op("signal.fft"), op("sparse.softmax"), op("gather", indices=[0], batch_dims=1), op("tile")],
    ids=lambda step: step[0]["config"]["function"],
)
def test_others_are_refused_by_name(tmp_path, step):
    with pytest.raises(ValueError, match=f"`tf.{step[0]['config']['function']}`.* is unsupported"):
        load_model(write(tmp_path / "m.h5", functional((4,), step), version="2.15.0"))
