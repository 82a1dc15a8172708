"""Every op gives the dtype that its trace says, and positions and counts never wrap around."""

import numpy as np
import pytest

import deepkit
from deepkit import ops
from deepkit.core.dtypes import as_dtype
from deepkit.core.tracer import Tracer
from tests.ops.table import CASES, each
from tests.ops.test_table import function_of


@each([case for case in CASES if not case.eager and case.draw(np.random.default_rng(0))])
def test_a_trace_foresees_the_eager_dtype(case, rng):
    for dtype in ("bool", "uint8", "int64", "float16", as_dtype("bfloat16")):
        point = [np.nan_to_num(np.abs(x), posinf=1).astype(dtype) for x in case.draw(rng)]
        try:
            expected = function_of(case)(*map(deepkit.Tensor, point))
        except (TypeError, ValueError, IndexError, OverflowError):
            continue
        with Tracer() as tracer:
            found = function_of(case)(*(tracer.argument(x.shape, x.dtype) for x in point))
        assert [(y.shape, y.dtype) for y in found] == [(y.shape, y.dtype) for y in expected]


@pytest.mark.parametrize("name", ["power", "floor_divide", "mod", "left_shift", "right_shift"])
def test_booleans_count_as_integers_where_they_have_no_arithmetic(name):
    a, b = np.array([[1, 0], [1, 1]], "int32")
    doubled = deepkit.jit(lambda a, b: getattr(ops, name)(a, b) + getattr(ops, name)(a, b))
    assert doubled(a > 0, b > 0).tolist() == (2 * getattr(np, name)(a, b)).tolist()


def test_variables_without_kernels_are_assigned_with_the_others():
    half, steps = deepkit.Variable(np.ones(2, "float16")), deepkit.Variable(0)
    name = deepkit.Variable("old")

    @deepkit.jit
    def step(x):
        steps.assign_add(1), name.assign("new")
        return half.assign_add(x)

    results = [step(np.array([1, 2], "float16")).tolist() for _ in range(2)]
    assert results == [[2, 3], [3, 5]] and half.numpy().dtype == "float16"
    assert (half.tolist(), int(steps), name.numpy()) == ([3, 5], 2, "new")


@pytest.mark.parametrize("op", [ops.argmax, ops.argmin, ops.argsort, ops.count_nonzero, ops.sum])
def test_positions_and_counts_widen_for_a_very_long_axis(op):
    short, long = (deepkit.Input(batch_shape=(n,), dtype="bool") for n in (9, 2**31 + 8))
    assert (op(short).dtype, op(long).dtype) == ("int32", "int64")


def test_sums_of_bytes_and_ranges_pass_two_billion():
    assert ops.sum(np.full(2**16 + 2, 2**15 - 1 + 2**15, "uint16")) == (2**16 + 2) * (2**16 - 1)
    assert ops.arange(0, 2**33, 2**32).tolist() == [0, 2**32]


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_halves_take_the_same_short_cuts_as_floats(dtype, rng):
    def gates(x, w):
        a, b = ops.split(x @ w, 2, -1)
        return ops.sum(ops.cast(a * b, "float32"))

    def both(x, w, image, kernel):
        larger = ops.repeat(ops.repeat(image, 2, 1), 2, 2)
        return deepkit.grad(gates, 1)(x, w), ops.conv(larger, kernel, padding="same")

    shapes = (600, 20), (20, 32), (2, 6, 6, 8), (3, 3, 8, 8)
    given = [ops.cast(rng.normal(size=shape), dtype) for shape in shapes]
    compiled = deepkit.jit(both)
    for found, expected in zip(compiled(*given), both(*given), strict=True):
        found, expected = (ops.cast(x, "float32").numpy() for x in (found, expected))
        np.testing.assert_allclose(found, expected, 0.01, 0.01 * abs(expected).max())
    plan = compiled.explain()
    assert "partial_weight_grad" in plan and "concatenate" in plan and "conv_input_grad" in plan
