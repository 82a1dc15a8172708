"""cuBLAS and cuDNN: their problems, epilogues and precisions."""

from unittest import mock

import numpy as np

import deepkit
from deepkit import layers, ops
from deepkit.compiler.cuda import cudnn
from deepkit.core.dtypes import as_dtype
from deepkit.training.step import step_of
from tests.compiler import cases
from tests.gpu.checks.common import (
    HALVES,
    always_by_cublas,
    assert_near,
    check,
    on,
    random_problems,
    same_in_one_graph,
)
from tests.gpu.checks.models import convnet, recurrent, trained
from tests.helpers import assert_close, randn


@check
def random_convolutions_through_cudnn():
    assert "cuDNN" in random_problems(cases.convolution_case, 24)


@check
def random_convolutions_through_cublas():
    with always_by_cublas(), mock.patch.object(cudnn, "convolution_for", lambda problem: None):
        assert "cuDNN" not in random_problems(cases.convolution_case, 12)


@check
def random_products():
    random_problems(cases.product_case, 12)
    with always_by_cublas():
        assert "cuBLAS" in random_problems(cases.product_case, 12)


@check
def tf32_is_close():
    rng = np.random.default_rng(0)
    arrays = randn(rng, 4, 9, 9, 32), randn(rng, 3, 3, 32, 32), randn(rng, 32, 64)

    def function(x, kernel, matrix):
        return ops.conv(x, kernel) @ matrix

    compiled, exact = deepkit.jit(function), on("cpu", function, *arrays)
    assert_near(on("gpu", compiled, *arrays), exact, 1e-5)
    deepkit.set_tf32(True)
    try:
        assert_near(on("gpu", compiled, *arrays), exact, 2e-3)
    finally:
        deepkit.set_tf32(False)


def with_epilogues(x, kernel, matrix, bias):
    image, product = ops.conv(x, kernel) + bias, x @ matrix + bias
    return ops.relu(image), ops.relu(product), (2 * x) @ matrix + bias


def epilogue_arrays(dtype):
    rng, shapes = np.random.default_rng(0), [(2, 9, 9, 32), (3, 3, 32, 24), (32, 24), (24,)]
    return [(randn(rng, *shape) / 4).astype(as_dtype(dtype)) for shape in shapes]


@check
def a_bias_and_a_relu_give_the_same_and_keep_nan():
    for dtype, tolerance in [("float64", 1e-10), ("float32", 1e-4), *((x, 3e-2) for x in HALVES)]:
        x, *weights = epilogue_arrays(dtype)
        x[1, 4, 4, 0] = np.nan
        compiled, expected = deepkit.jit(with_epilogues), on("cpu", with_epilogues, x, *weights)
        for got, exact in zip(on("gpu", compiled, x, *weights), expected, strict=True):
            got, exact = (y.numpy().astype("float64") for y in (got, exact))
            assert_close(got[0], exact[0], tolerance)
            assert np.isnan(got[np.isnan(exact)]).all()  # Winograd's tiles may spread it further


@check
def a_product_with_other_users_keeps_its_own_result():
    def function(x, kernel, matrix, bias):
        product, other = x @ matrix, x[0, 0, :1] @ matrix
        shifted = (3 * x) @ matrix + bias
        spare, needed = ops.sin(product), ops.cos(product)
        totals = (4 * x) @ matrix + spare, (5 * x) @ matrix + needed, needed
        return product + bias, shifted, ops.relu(shifted), (2 * x) @ matrix + other, totals

    with always_by_cublas():
        same_in_one_graph(function, *epilogue_arrays("float32"), tolerance=1e-4)


@check
def long_products_of_halves_are_summed_in_float32():
    """In 16 bits, a sum of ones would stop at 2,048 or at 256."""
    for dtype in map(as_dtype, HALVES):
        a, b, image = (np.ones(x, dtype) for x in [(8, 2**14), (2**14, 8), (1, 4, 4, 2**10)])

        def function(a, b, image):
            return a @ b, ops.conv(image, b.reshape(4, 4, -1, 8)), ops.sum(a, 1)

        for total in on("gpu", deepkit.jit(function), a, b, image):
            assert total.dtype == dtype and (total.numpy().astype("float32") == 2**14).all()


def mixed_model(half):
    deepkit.utils.set_random_seed(0)
    policy = {"dtype": f"mixed_{half}"}
    stack = [layers.Conv2D(8, 3, activation="relu", **policy), layers.BatchNormalization(**policy)]
    stack += [layers.Conv2D(8, 3, **policy), layers.Flatten(**policy)]
    stack += [layers.Dense(64, "relu", **policy), layers.Dense(3, dtype="float32")]
    model, optimizer = (
        deepkit.Sequential([deepkit.Input((8, 8, 2)), *stack]),
        deepkit.optimizers.SGD(),
    )
    if half == "float16":  # the first steps overflow, and are skipped
        optimizer = deepkit.optimizers.LossScaleOptimizer(optimizer, 2.0**22)
    model.compile(optimizer, "mse")
    return model


@check
def mixed_models_train_as_on_the_cpu():
    x = randn(np.random.default_rng(0), 64, 8, 8, 2)

    def results(device, half):
        with deepkit.device(device):
            model = mixed_model(half)
            model.run_eagerly, before = device == "cpu", model.get_weights()
            model.fit(x, x[:, 0, :3, 0], 16, 3, verbose=0)
        changes = [new - old for new, old in zip(model.get_weights(), before, strict=True)]
        return model, np.concatenate([change.ravel() for change in changes])

    for half in HALVES:
        (model, got), (twin, expected) = results("gpu", half), results("cpu", half)
        assert np.linalg.norm(got - expected) < 0.1 * np.linalg.norm(expected)
        assert "CuPy" not in step_of(model, "train").compiled.explain()
        if half == "float16":
            assert (
                model.optimizer.dynamic_scale.item() == twin.optimizer.dynamic_scale.item() < 2**22
            )


@check
def deterministic_runs_give_the_same_bits():
    deepkit.set_deterministic(True)
    try:
        for make in (convnet, recurrent):
            assert_close(trained("gpu", make), trained("gpu", make), 0)
    finally:
        deepkit.set_deterministic(False)
