"""A smaller batch runs on the usual batch's products and convolutions, and gives the right sums."""

import pytest

import deepkit
from deepkit import ops
from deepkit.compiler.cpu import program
from tests.helpers import assert_close

NETWORKS = {
    "dense": ((300,), [(300, 70), (70, 5)]),
    "wide": ((400,), [(400, 300), (300, 5)]),  # threads share its columns, not its rows
    "convolution": ((8, 8, 16), [(3, 3, 16, 16), (3, 3, 16, 32), (512, 5)]),
}


def gradients(x, weights):
    def loss(weights):
        y = x
        for w in weights:
            y = ops.tanh(ops.conv(y, w) if w.ndim == 4 else y.reshape(len(y), -1) @ w)
        return ops.mean(y**2)

    return deepkit.grad(loss)(weights)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_ragged_batch_compiles_no_product_again(name, rng, monkeypatch):
    compile_kernels, products = program.compile_kernels, []

    def noting(kernels, target):
        addresses = compile_kernels(kernels, target)
        products.append({a for a, k in zip(addresses, kernels, strict=True) if k.group.contraction})
        return addresses

    shape, shapes = NETWORKS[name]
    weights = [rng.normal(0, 0.05, each) for each in shapes]
    batches = [rng.normal(size=(size, *shape)) for size in (32, 23, 6, 1)]
    expected = [gradients(ops.convert_to_tensor(x, "float64"), weights) for x in batches]
    sums = [deepkit.Variable(w, dtype="float32") for w in weights]

    def step(x):
        for total, gradient in zip(sums, gradients(x, single), strict=True):
            total.assign(gradient)

    single = [deepkit.Variable(w, dtype="float32") for w in weights]
    compiled = deepkit.compiler.jit.Compiled(step, head_start=len(batches))
    monkeypatch.setenv("DEEPKIT_THREADS", "2")
    monkeypatch.setattr(program, "compile_kernels", noting)
    for x, right in zip(batches, expected, strict=True):
        compiled(x.astype("float32"))
        assert_close([total.value for total in sums], right, 1e-4)
    assert len(products) == 4 and products[0] and products[1] | products[2] == products[0]
