"""The list of checks, and their comparisons."""

import functools
import importlib.util
import unittest
from unittest import mock

import numpy as np

import deepkit
from deepkit import ops
from deepkit.compiler.cuda import lowering
from deepkit.compiler.cuda.libraries import Options
from deepkit.compiler.cuda.program import GpuProgram
from deepkit.core import nest
from tests.compiler import cases
from tests.helpers import assert_close

CHECKS = {}
HALVES = ["float16", *["bfloat16"] * bool(importlib.util.find_spec("ml_dtypes"))]
raises = unittest.TestCase().assertRaisesRegex


def check(function):
    CHECKS[function.__name__] = function
    return function


def check_in_parts(count):
    """Make several checks of one that compiles for long. Each is given a slice of the cases."""

    def register(function):
        for part in range(count):
            name = f"{function.__name__}_{part + 1}"
            CHECKS[name] = functools.partial(function, slice(part, None, count))

    return register


def on(device, function, *arrays):
    with deepkit.device(device):
        return function(*map(ops.convert_to_tensor, arrays))


def assert_near(got, expected, tolerance=1e-5):
    """Compare by the norm, since sums in another order differ in small elements."""
    for ours, exact in zip(nest.leaves(got), nest.leaves(expected), strict=True):
        ours, exact = np.asarray(ours, "float64"), np.asarray(exact, "float64")
        assert ours.shape == exact.shape
        assert np.linalg.norm(ours - exact) <= tolerance * max(np.linalg.norm(exact), 1)


def always_by_cublas():
    """Small products are otherwise done in kernels."""
    return mock.patch.object(lowering, "_FEW_PRODUCTS", 0)


def same_in_one_graph(function, *arrays, tolerance=1e-5):
    """Assert that a function needs no CuPy, and gives the CPU's results. Return how it ran."""
    compiled, expected = deepkit.jit(function), on("cpu", function, *arrays)
    for _ in range(2):  # launched singly, and as a graph
        got = on("gpu", compiled, *arrays)
        assert [y.dtype for y in nest.leaves(got)] == [y.dtype for y in nest.leaves(expected)]
        wide = nest.map_leaves(lambda y: np.asarray(y).astype("float64"), [got, expected])
        assert_close(*wide, tolerance)
    assert "CuPy" not in compiled.explain(), compiled.explain()
    return compiled.explain()


def random_problems(case, count):
    """All in one graph, so that the kernels are compiled together."""
    functions, arrays = zip(*(case(np.random.default_rng(n)) for n in range(count)), strict=True)
    flat, structure = nest.flatten(arrays)

    def all_of_them(*flat):
        pairs = zip(functions, nest.unflatten(structure, flat), strict=True)
        return [cases.with_gradients(function, len(xs))(*xs) for function, xs in pairs]

    program = GpuProgram(cases.traced(all_of_them, flat), [], [], Options("gpu:0"))
    expected = on("cpu", all_of_them, *(x.astype("float64") for x in flat))
    for _ in range(2):
        assert_near(program.run(flat), expected, 1e-4)
    assert "CuPy" not in program.explain()
    return program.explain()
