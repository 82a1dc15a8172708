"""Without machine code, a step gives the eager numbers, and overwrites nothing that is in use."""

import sys

import numpy as np
import pytest

import deepkit
from deepkit import layers, ops
from deepkit.compiler import backends, on_numpy
from tests.compiler.programs import Program, assert_alike
from tests.compiler.test_random_programs import SEEDS

llvm_works = backends.llvm_works.__wrapped__


@pytest.fixture(autouse=True)
def _without_llvm(monkeypatch):
    monkeypatch.setattr(backends, "llvm_works", lambda: False)
    monkeypatch.setattr(on_numpy, "_WORTH_REUSING", 2)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_programs_give_the_same(seed):
    program = Program(seed, smooth=seed % 2)
    compiled, expected = deepkit.jit(program.function()), program(*program.inputs)
    for _ in range(2):
        assert_alike(compiled(*program.inputs), expected, program, program.coarsest_float())


def test_results_views_arguments_and_variables_are_not_overwritten():
    weight = deepkit.Variable(np.ones(4, "float32"))

    @deepkit.jit
    def step(x):
        result, viewed = x + 1, x * 2
        view = viewed.reshape(2, 2)
        weight.assign(weight + 1)
        return result, result * 3, viewed + 1, view * 1.5, x

    x, old = np.arange(4, dtype="float32"), weight.value
    results = step(x)
    x[:] = 9
    expected = [[1, 2, 3, 4], [3, 6, 9, 12], [1, 3, 5, 7], [[0, 3], [6, 9]], [0, 1, 2, 3]]
    assert [y.tolist() for y in results] == expected
    assert (old.tolist(), weight.numpy().tolist()) == ([1] * 4, [2] * 4)


def test_a_model_with_a_loop_trains_as_it_does_eagerly(rng):
    x, y = rng.integers(9, size=(12, 5)), rng.integers(3, size=12)

    def trained(eagerly):
        deepkit.utils.set_random_seed(0)
        stack = [layers.Embedding(9, 4), layers.GRU(4), layers.Dropout(0.2), layers.Dense(3)]
        model = deepkit.Sequential([*stack, layers.BatchNormalization(), layers.Softmax()])
        model.compile("sgd", "sparse_categorical_crossentropy", run_eagerly=eagerly)
        model.fit(x, y, batch_size=4, verbose=0)
        return np.concatenate([w.ravel() for w in model.get_weights()])

    np.testing.assert_allclose(trained(False), trained(True), atol=1e-5)


def test_an_index_out_of_range_changes_no_variable():
    count = deepkit.Variable(0.0)
    step = deepkit.jit(lambda n: count.assign_add(1.0) + ops.take(ops.ones(3), n))
    step(np.int32(2))
    with pytest.raises(IndexError):
        step(np.int32(3))
    assert float(count) == 1


def test_a_browser_is_not_told_to_install_llvmlite(monkeypatch):
    monkeypatch.setattr(sys, "platform", "emscripten")
    assert not llvm_works()  # any warning fails a test


@pytest.mark.parametrize("shapes", [((3, 70), (70, 2)), ((2, 1, 3, 70), (4, 70, 2))])
def test_a_browsers_products_are_the_same(shapes, rng, monkeypatch):
    a, b = (rng.normal(size=shape).astype("float32") for shape in shapes)
    monkeypatch.setattr(sys, "platform", "emscripten")
    np.testing.assert_allclose(ops.matmul(a, b), a @ b, atol=1e-4)
    with pytest.raises(ValueError, match="70"):
        ops.matmul(a, b[..., :1, :])
