"""Each `tf.*` name that deepkit stands in for, and Keras 2's `K.*`, against the real one."""

import contextlib
import functools
import inspect
import tempfile
import types

import numpy as np
import pytest
import tensorflow
from keras.src.legacy import backend as legacy

from deepkit import backend
from deepkit.compat import tf as table
from deepkit.core import nest
from deepkit.core.tensor import bytes_of, hooks
from tests.oracle.tf_samples import HELPERS, SAMPLES
from tests.oracle.tf_samples.numbers import BY_ARGUMENTS, BY_NAME, RANDOM

RNG = np.random.default_rng(0)
VALUES = {
    "x": RNG.uniform(0.1, 0.9, (3, 4)).astype("float32"),
    "y": RNG.standard_normal((3, 4)).astype("float32"),
    "m": (3 * np.eye(3) + 1).astype("float32"),
    "n": np.array([2, 0, 2], "int32"),
    "images": RNG.standard_normal((2, 5, 6, 3)).astype("float32"),
}
FUNCTIONS = {
    f"{module}.{name}": each
    for module, names in table.modules().items()
    for name, each in names.items()
    if hasattr(each, "__wrapped__") and inspect.signature(each).parameters
}


def ours():
    modules = {path: types.SimpleNamespace(**names) for path, names in table.modules().items()}
    for path, module in modules.items():
        parent, _, name = path.rpartition(".")
        setattr(modules.get(parent, module), name, module)
    return modules["tf"]


def both(expression):
    """Evaluate with our `tf` and `K`, and with the real ones."""
    for tf, K in ((ours(), backend), (tensorflow, legacy)):
        values = {name: tf.constant(value) for name, value in VALUES.items()}
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            result = eval(expression, {"tf": tf, "K": K, "np": np, **values, **HELPERS})
            arrays = list(arrays_in(result))
        yield arrays


def arrays_in(result):
    if isinstance(result, (dict, list, tuple)):
        for part in map(result.get, sorted(result)) if isinstance(result, dict) else result:
            yield from arrays_in(part)
        return
    for leaf in nest.leaves(result):
        if hasattr(leaf, "row_splits"):
            yield from arrays_in((np.asarray(leaf.row_splits, "int64"), leaf.values))
        elif hasattr(leaf, "dense_shape"):
            yield from arrays_in((leaf.indices, leaf.values, leaf.dense_shape))
        elif hasattr(leaf, "as_numpy_iterator"):
            yield from arrays_in(list(leaf))
        else:
            yield np.asarray(leaf, object if isinstance(leaf, bytes) else None)


@pytest.fixture(autouse=True)
def strings_are_bytes(monkeypatch):
    monkeypatch.setattr(hooks, "text", bytes_of)


def assert_same(expression):
    for got, wanted in zip(*both(expression), strict=True):
        if wanted.dtype.kind in "OSU":
            assert got.tolist() == wanted.tolist(), expression
        else:
            np.testing.assert_allclose(got, wanted, 2e-4, 1e-5, err_msg=expression, strict=True)


@pytest.mark.parametrize("expression", [each for some in SAMPLES.values() for each in some])
def test_samples(expression):
    assert_same(expression)


@pytest.mark.parametrize("path", FUNCTIONS)
def test_names_arguments_and_values(path):
    name, real = path.rpartition(".")[2], functools.reduce(getattr, path.split(".")[1:], tensorflow)
    parameters = inspect.signature(FUNCTIONS[path]).parameters
    theirs = list(inspect.signature(real).parameters)
    by_position = [key for key, each in parameters.items() if each.kind != each.KEYWORD_ONLY]
    assert by_position == theirs[: len(by_position)]
    assert set(parameters) <= set(theirs) or "kwargs" in theirs
    if name in RANDOM:
        tensorflow.random.set_seed(0)
        (got,), (wanted,) = both(f"tf.reshape({path}({RANDOM[name]}), [-1])[:6000:2]")
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(
            [got.mean(), got.std()], [wanted.mean(), wanted.std()], atol=0.06
        )
    elif name != "set_seed" and path not in SAMPLES:
        for arguments in BY_NAME[name] if name in BY_NAME else BY_ARGUMENTS[tuple(parameters)]:
            assert_same(f"{path}({arguments})")


def test_an_op_seed_starts_a_sequence_that_set_seed_starts_again():
    for tf in (ours(), tensorflow):
        runs = []
        for _ in range(2):
            tf.random.set_seed(1)
            runs.append([float(tf.random.normal([], seed=5)) for _ in range(2)])
        assert runs[0] == runs[1] != runs[0][::-1]


@pytest.mark.parametrize(
    "call",
    """
    K.argmin(y) == K.argmax(-y); K.batch_dot(x, y); K.batch_dot(images[..., 0], images[..., 1], 2);
    K.batch_dot(images[:, :3, :, 0], images[:, 0]); K.batch_dot(x, y, (1, 1));
    K.batch_flatten(images); K.clip(y, 0, None); K.clip(y, -0.5, 0.5); K.concatenate([x, y]);
    K.constant([1, 2]); K.constant(1, shape=(2, 2)); K.cumsum(x); K.dot(m, x); K.expand_dims(x);
    K.flatten(x); K.gather(x, n); K.l2_normalize(y); K.l2_normalize(y, 1); K.mean(x > 0.5);
    K.permute_dimensions(images, (3, 0, 1, 2)); K.pow(x, 2); K.relu(y, max_value=0.5);
    K.relu(y, alpha=0.1); K.repeat(x, 2); K.repeat_elements(x, 2, 1); K.reverse(x, 1); K.sqrt(y);
    K.switch(y > 0, x, y); K.sum(x, axis=1, keepdims=True); K.std(y, 0); K.tile(x, [1, 2]);
    K.ctc_decode(K.softmax(images[..., 0]), K.constant([5, 3], 'int32'));
    K.ctc_batch_cost(n[:2, None], K.softmax(images[..., 0]), n[::2, None] + 2, n[::2, None] - 1);
    K.categorical_crossentropy(x, x); K.binary_crossentropy(x, y, from_logits=True)
    """.replace("\n", "").split(";"),
)
def test_keras_2_backend(call):
    assert_same(call.strip())


@pytest.mark.parametrize(("cycle", "block"), [(1, 1), (2, 1), (3, 2), (9, 3)])
def test_interleave_takes_turns_in_the_same_order(cycle, block):
    assert_same(
        "list(tf.data.Dataset.from_tensor_slices([3, 0, 2, 5, 1, 4]).interleave(lambda n: "
        f"tf.data.Dataset.from_tensors(n).repeat(tf.cast(n, tf.int64)), {cycle}, {block}))"
    )
