"""float16 and bfloat16 in every op: computed in float32, rounded once, compiled or not."""

import numpy as np
import pytest

import deepkit
from deepkit import ops
from deepkit.core import nest
from deepkit.core.dtypes import as_dtype, float_info, is_float
from tests.ops.table import CASES, each
from tests.ops.test_primitives import every_sample, operands_of
from tests.ops.test_table import function_of

halves = pytest.mark.parametrize("dtype", ["float16", "bfloat16"])


def assert_near(found, expected, dtype, roundings):
    for y, z in zip(nest.leaves(found), nest.leaves(expected), strict=True):
        y, z = (np.asarray(ops.cast(each, "float64")) for each in (y, z))
        size = np.abs(z[np.isfinite(z)]).max(initial=1)
        tolerance = roundings * float(float_info(as_dtype(dtype)).eps) * size
        np.testing.assert_allclose(y, z, rtol=0, atol=tolerance)


@every_sample
@halves
def test_a_primitive_compiled_equals_eager(primitive, sample, dtype, rng):
    operands = operands_of(sample, rng, as_dtype(dtype))
    if not any(x.dtype == dtype for x in operands) or any(x.dtype == "f8" for x in operands):
        return
    eager = primitive(*operands, **sample.params)
    compiled = deepkit.jit(lambda *xs: primitive(*xs, **sample.params))(*operands)
    specs = primitive.infer(operands, sample.params)
    for results in (eager, compiled):
        assert [(y.shape, y.dtype) for y in nest.leaves(results)] == specs
    assert_near(compiled, eager, dtype, 1)


def takes_only_drawn_floats(case):
    has_floats = any(getattr(x, "dtype", None) in ("f4", "f8") for x in nest.leaves(case.args))
    return case.draw(np.random.default_rng(0)) and not has_floats


@each([*filter(takes_only_drawn_floats, CASES)])
@halves
def test_an_op_and_its_derivatives_agree_with_float32(case, dtype, rng):
    function = function_of(case)
    narrow = [ops.cast(x, dtype) for x in case.draw(rng)]
    wide = [ops.cast(x, "float32") for x in narrow]
    found, expected = function(*narrow), function(*wide)
    if case.name in ("nextafter", "view"):  # these are about the dtype itself
        return
    assert_near(found, expected, dtype, 16)
    if case.eager:
        return

    def total(point):
        results = [y for y in function(*point) if is_float(y.dtype)]
        return sum(ops.mean(y.astype("float32")) for y in [*results, ops.nan_to_num(point[0])])

    slopes = deepkit.grad(total)(narrow)
    assert [slope.dtype for slope in slopes] == [x.dtype for x in narrow]
    mapped = deepkit.vmap(function)(*(x[None] for x in narrow))
    assert_near([y[0] for y in mapped], found, dtype, 2)
    assert_near(slopes, deepkit.grad(total)(wide), dtype, 64)


@halves
def test_kernels_convert_every_number_as_numpy_does(dtype):
    every = np.arange(2**16, dtype="uint16").view(as_dtype(dtype))
    with np.errstate(all="ignore"):
        wide = every.astype("float32")
        ties = ((wide[1:].astype("float64") + wide[:-1]) / 2).astype("float32")
        hard = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, 9e9), [65520, 1e38]])
        hard = hard.astype("float32")
        rounded = hard.astype(every.dtype).astype("float32")
    widen = deepkit.jit(lambda x: x.astype("float32"))
    np.testing.assert_array_equal(widen(every), wide)
    np.testing.assert_array_equal(widen(deepkit.jit(lambda x: x.astype(dtype))(hard)), rounded)


@halves
def test_sums_are_taken_in_float32(dtype):
    ones = ops.ones((4096, 2), dtype)
    for run in (lambda f: f, deepkit.jit):
        sums = run(lambda x: [ops.sum(x, 0), x.T @ x, ops.cumsum(x, 0)[-1]])(ones)
        assert all(y.dtype == dtype and (y == 4096).all() for y in sums)
        assert run(ops.mean)(ones * 1024).item() == 1024


@halves
def test_a_step_on_halves_is_all_machine_code(dtype):
    weight = deepkit.Variable(np.ones((8, 8)), dtype=dtype)
    step = deepkit.jit(lambda x: weight.assign_sub(ops.tanh(x @ weight).T[::-1] / 4))
    assert step(ops.ones((8, 8), dtype)).tolist() == [[0.75] * 8] * 8
    assert "NumPy" not in step.explain()


def test_the_two_halves_meet_in_float32_and_integers_adapt():
    brain, half = ops.ones(1, "bfloat16"), ops.ones(1, "float16")
    found = [brain + half, brain * 2.5, brain + ops.ones(1, "int64"), brain + ops.ones(1)]
    assert [y.dtype.name for y in found] == ["float32", "bfloat16", "bfloat16", "float32"]


@halves
def test_random_numbers_keep_their_spread(dtype):
    for draw, spread in [(deepkit.random.normal, 1), (deepkit.random.uniform, 12**-0.5)]:
        x = draw((20_000,), dtype=dtype, seed=1)
        assert x.dtype == dtype and abs(x.numpy().astype("f4").std() / spread - 1) < 0.02


def test_written_source_holds_bfloat16():
    table, space = ops.arange(100, dtype="bfloat16"), {}
    exec(deepkit.trace(lambda x: x.astype("bfloat16") + table, np.ones(100)).to_python(), space)
    (function,) = (x for x in space.values() if getattr(x, "__globals__", None) is space)
    assert function(np.ones(100)).tolist() == list(range(1, 101))


def test_no_formula_overflows_on_its_way_to_a_small_result():
    x = ops.tile(ops.cast([300.0, -300.0], "float16"), 70_000)
    found = [ops.std(x), ops.norm(x[:4]), ops.nanstd(x), ops.logsumexp(x), ops.average(abs(x))]
    assert [y.dtype.name for y in found] == ["float16"] * 5
    assert [y.item() for y in found] == pytest.approx([300, 600, 300, 311.156, 300], 1e-3)
    assert ops.softmax(x)[0].item() == pytest.approx(1 / 70_000, 1e-2)
    assert ops.layer_normalization(x[None])[0, :2].tolist() == [1, -1]
    sure = ops.cast([[1.0, 0.0]], "float16")
    assert ops.binary_crossentropy(sure, sure).max().item() < 1e-6
    assert ops.categorical_crossentropy(sure, ops.softmax(-40 * sure)).item() == 40
