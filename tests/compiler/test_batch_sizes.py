"""Other batches run on the usual batch's products and convolutions, and give the right sums."""

import pytest

import deepkit
from deepkit import ops
from deepkit.compiler.cpu import program
from deepkit.compiler.jit import Compiled
from tests.helpers import assert_close

NETWORKS = {
    "dense": ((300,), [(300, 70), (70, 5)]),
    "wide": ((400,), [(400, 300), (300, 5)]),  # threads share its columns, not its rows
    "convolution": ((8, 8, 16), [(3, 3, 16, 16), (3, 3, 16, 32), (512, 5)]),
    "sequence": ((19, 20), [(20, 30), (570, 5)]),
}


def outputs(x, weights):
    for w in weights:
        if w.ndim == 4:
            x = ops.conv(x, w)
        elif x.ndim == 3 and x.shape[-1] == len(w):  # time goes first, as in a recurrent layer
            x = ops.swapaxes(ops.tanh(ops.swapaxes(x, 0, 1) @ w), 0, 1)
        else:
            x = x.reshape(len(x), -1) @ w
        x = ops.tanh(x)
    return x


def gradients(x, weights):
    return deepkit.grad(lambda weights: ops.mean(outputs(x, weights) ** 2))(weights)


@pytest.fixture
def products(monkeypatch):
    """The addresses of each new program's products."""
    compile_kernels, found = program.compile_kernels, []

    def noting(kernels, target):
        addresses = compile_kernels(kernels, target)
        found.append({a for a, k in zip(addresses, kernels, strict=True) if k.group.contraction})
        return addresses

    monkeypatch.setenv("DEEPKIT_THREADS", "2")
    monkeypatch.setattr(program, "compile_kernels", noting)
    return found


def problem(name, sizes, function, rng, products):
    shape, shapes = NETWORKS[name]
    weights = [rng.normal(0, 0.05, each) for each in shapes]
    batches = [rng.normal(size=(size, *shape)) for size in sizes]
    expected = [function(ops.convert_to_tensor(x, "float64"), weights) for x in batches]
    products.clear()
    variables = [deepkit.Variable(w, dtype="float32") for w in weights]
    return variables, zip([x.astype("float32") for x in batches], expected, strict=True)


@pytest.mark.parametrize("name", ["dense", "wide", "convolution"])
def test_training_on_another_batch_compiles_no_product_again(name, rng, products):
    weights, cases = problem(name, (32, 23, 7, 67, 509, 1), gradients, rng, products)
    sums = [deepkit.Variable(w) for w in weights]

    def step(x):
        for total, gradient in zip(sums, gradients(x, weights), strict=True):
            total.assign(gradient)

    compiled = Compiled(step, head_start=6)
    for x, right in cases:
        compiled(x)
        assert_close([total.value for total in sums], right, 1e-4)
    assert len(products) == 6 and products[0] and set().union(*products[1:5]) == products[0]


@pytest.mark.parametrize("name", ["dense", "sequence"])
def test_predicting_for_another_batch_compiles_no_product_again(name, rng, products):
    weights, cases = problem(name, (32, 23, 67), outputs, rng, products)
    compiled = Compiled(lambda x: outputs(x, weights), head_start=3)
    for x, right in cases:
        assert_close(compiled(x), right, 1e-4)
    assert len(products) == 3 and products[0] and products[1] == products[2] == products[0]


def test_a_small_first_batch_does_not_slow_a_large_one(rng):
    kernel = deepkit.Variable(rng.normal(size=(3, 3, 32, 32)), dtype="float32")
    compiled, ways = Compiled(lambda x: ops.conv(x, kernel), head_start=3), []
    for size in (4, 128, 1):
        compiled(rng.random((size, 10, 10, 32), "float32"))
        ways.append("winograd" in compiled.explain())
    assert ways == [False, True, False]


def test_a_far_larger_batch_is_planned_for_itself(rng):
    compiled, ways = Compiled(lambda x: x.T @ x, head_start=2), []
    for size in (32, 4000):
        compiled(rng.random((size, 20), "float32"))
        ways.append("partial_weight_grad" in compiled.explain())
    assert ways == [False, True]


@pytest.mark.parametrize(("rows", "columns"), [(521, 24), (1031, 3), (512, 40)])
def test_a_gradient_over_any_number_of_rows_goes_in_pieces(rows, columns, rng):
    x, dy = rng.normal(size=(rows, 20)), rng.normal(size=(rows, columns))
    compiled = deepkit.jit(lambda x, dy: x.T @ dy)
    assert_close(compiled(x.astype("float32"), dy.astype("float32")), x.T @ dy, 1e-4)
    assert "partial_weight_grad" in compiled.explain()
