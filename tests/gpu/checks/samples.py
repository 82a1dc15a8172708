"""Every primitive on its samples, on awkward numbers, and in random programs."""

import functools
import os

import numpy as np

import deepkit
from deepkit import ops
from deepkit.core import nest
from deepkit.core.dtypes import as_dtype
from deepkit.core.primitive import PRIMITIVES
from tests.compiler.programs import Program, assert_alike
from tests.gpu.checks.common import (
    HALVES,
    check,
    check_in_parts,
    on,
)
from tests.helpers import assert_close


def samples(dtype):
    """Yield each primitive's samples, as a name, a function and its arrays."""
    rng = np.random.default_rng(0)
    for primitive in PRIMITIVES:
        for sample in primitive.samples:
            arrays = [
                rng.uniform(*sample.within, x).astype(dtype)
                if isinstance(x, tuple)
                else np.asarray(x(rng).astype(dtype) if callable(x) else x)
                for x in sample.operands
            ]
            function = functools.partial(primitive, **sample.params)
            if not _can_run(function, arrays):
                continue
            if primitive.name in ("qr", "svd", "eigh", "complete_basis"):  # the signs are free
                function = functools.partial(_without_signs, function)
            yield primitive.name, function, arrays


def _can_run(function, arrays):
    try:
        on("cpu", function, *arrays)
    except ImportError:  # SciPy
        return False
    return True


def _without_signs(function, *xs):
    return nest.map_leaves(ops.abs, function(*xs))


def with_both_modes(function):
    def both(*xs):
        free = [n for n, x in enumerate(xs) if x.dtype.kind == "f"]

        def total(*floats):
            given = dict(zip(free, floats, strict=True))
            ys = nest.leaves(function(*(given.get(n, x) for n, x in enumerate(xs))))
            return sum(ops.sum(ops.square(y.astype("float64"))) for y in ys)

        point = [xs[n] for n in free]
        gradients = deepkit.grad(lambda floats: total(*floats))(point) if free else []
        return function(*xs), gradients, deepkit.jvp(total, point, point) if free else []

    return both


@check_in_parts(4)
def every_op_eagerly_in_both_modes(part):
    for name, function, arrays in [*samples("float64")][part]:
        try:
            expected = on("cpu", both := with_both_modes(function), *arrays)
        except (ValueError, ImportError):  # it refuses a derivative, or that needs SciPy
            expected = on("cpu", both := lambda *xs, f=function: [f(*xs)], *arrays)
        got = on("gpu", both, *arrays)
        try:
            assert_close(got, expected, 1e-6)
            assert name == "move" or all(y.device == "gpu:0" for y in nest.leaves(got[0]))
        except AssertionError as error:
            raise AssertionError(f"{name}: {error}") from None


def _every_op_compiled(dtype, tolerance):
    names, functions, arrays = zip(*samples(dtype), strict=True)

    def all_of_them(arrays):
        return [function(*xs) for function, xs in zip(functions, arrays, strict=True)]

    compiled = deepkit.jit(all_of_them)
    with deepkit.device("cpu"):
        expected = all_of_them(nest.map_leaves(deepkit.Tensor, arrays))
    for _ in range(3):  # launched singly, captured, replayed
        with deepkit.device("gpu"):
            got = compiled(arrays)
        for name, ours, exact in zip(names, got, expected, strict=True):
            try:
                assert [y.dtype for y in nest.leaves(ours)] == [y.dtype for y in nest.leaves(exact)]
                assert_close(ours, exact, tolerance)
            except AssertionError as error:
                raise AssertionError(f"{name}: {error}") from None


@check
def every_op_compiled_in_float32():
    _every_op_compiled("float32", 1e-4)


@check
def every_op_compiled_in_float64():
    _every_op_compiled("float64", 1e-6)


def _awkward(a, b):
    """The ops in which CuPy has refused a dtype, or has differed from NumPy."""
    ids = np.array([0, 2, 2, 0, 1, 2, 0, 0, 1, 1, 2, 0])
    found = [ops.where(a > b, a, b), ops.segment_max(a, ids, 4), ops.segment_sum(a, ids, 4)]
    if a.dtype.kind in "iu":
        return [*found, a // b, a % b, ops.left_shift(a, b), ops.right_shift(a, b)]
    return found if a.dtype.kind == "b" else [*found, a // b, a % b, ops.nextafter(a, b)]


@check_in_parts(2)
def awkward_numbers_of_each_dtype(part):
    floats = [
        [1, -1, 0, -0.0, 5.5, -7, np.inf, np.nan, 1e4, 3, -3, 0.5],
        [0.1, 0.1, 0, 2, -2, np.inf, 2, 1, 0.3, 0, 3, -np.inf],
    ]
    integers = [
        [1, -1, 0, 7, -7, 100, 127, -128, 5, 3, 2, 9],
        [1, 2, 0, -2, 2, 3, 9, -1, 0, 70, 7, 4],
    ]
    for name in ["bool", "int8", "uint16", "int64", "float32", "float64", *HALVES][part]:
        a, b = np.array(floats if "float" in name else integers).astype(as_dtype(name))
        expected = on("cpu", _awkward, a, b)
        for function in (_awkward, deepkit.jit(_awkward)):
            for got, exact in zip(on("gpu", function, a, b), expected, strict=True):
                assert got.dtype == exact.dtype
                wide = (y.numpy().astype("float64") for y in (got, exact))
                np.testing.assert_allclose(*wide, 1e-6 * ("float" in name), err_msg=name)


@check_in_parts(2)
def random_programs(part):
    for seed in range(int(os.environ.get("DEEPKIT_TEST_PROGRAMS", "12")))[part]:
        with deepkit.device("cpu"):
            program = Program(seed, smooth=False)
            expected, coarsest = program(*program.inputs), program.coarsest_float()
        compiled = deepkit.jit(program.function())
        for _ in range(2):
            assert_alike(on("gpu", compiled, *program.inputs), expected, program, coarsest)
