"""deepkit's own kernels: fusion, reductions, branches, and the ops that are formulas."""

import importlib.util
import unittest

import numpy as np

import deepkit
from deepkit import ops
from deepkit.core.dtypes import as_dtype
from tests.compiler import cases
from tests.gpu.checks.common import (
    HALVES,
    check,
    on,
    raises,
    random_problems,
    same_in_one_graph,
)
from tests.helpers import randn


@check
def halves_are_converted_as_numpy_does():
    for dtype in map(as_dtype, HALVES):
        with np.errstate(all="ignore"):
            wide = np.arange(2**16, dtype="uint16").view(dtype).astype("float32")
            ties = wide[1:] / 2 + wide[:-1] / 2
            x = np.concatenate(
                [wide, ties, np.nextafter(ties, 0), np.nextafter(ties, 9e9), [65520]]
            )
            x = x.astype("float32")
            expected = x.astype(dtype).astype("float32")
        there_and_back = deepkit.jit(lambda x, dtype=dtype: x.astype(dtype).astype("float32"))
        np.testing.assert_array_equal(on("gpu", there_and_back, x).numpy(), expected)


@check
def random_pooling_and_fusion():
    random_problems(cases.pooling_case, 10)
    random_problems(cases.fusion_case, 12)


@check
def long_reductions():
    rng = np.random.default_rng(0)
    shapes = [
        (6000, 3),
        (3, 5003),
        (8, 30, 30, 5),
        (40, 129),
        (70001,),
        (2, 300, 37),
        (1, 67, 71, 9),
    ]
    arrays = [randn(rng, *shape) for shape in shapes]

    def reduce(*xs):
        return [
            op(x, axis)
            for x in xs
            for op in (ops.sum, ops.max, ops.min)
            for axis in (0, -1, tuple(range(max(x.ndim - 1, 1))))
        ]

    assert "pieces" in same_in_one_graph(reduce, *arrays, tolerance=1e-3)


@check
def the_first_extreme_of_a_long_row_wins():
    rng = np.random.default_rng(0)
    ties = rng.integers(-50, 50, (4, 20011)).astype("float32")
    ties[1, [9000, 15000]], ties[2], ties[3, -1] = np.nan, -np.inf, 99

    def search(*xs):
        return [op(x, axis) for x in xs for op in (ops.argmax, ops.argmin) for axis in (0, 1)]

    flags, small = ties > 48, ties[:1, :100].astype("int8")
    same_in_one_graph(search, ties, ties.T.copy(), flags, small, tolerance=0)


@check
def running_totals_sorting_and_searching():
    rng = np.random.default_rng(0)
    long, ties = randn(rng, 2, 1100, 3), rng.integers(0, 9, (3, 70)).astype("float32")
    long[0, 40, 0], ties[1, [3, 50]], ties[2, 5] = np.inf, np.nan, np.inf

    def formulas(long, ties, counts):
        totals = [ops.cumsum(long, 1), ops.cumsum(long, 2), ops.cumsum(counts, dtype="uint8")]
        edges = ops.sort(ties[1])
        places = [ops.searchsorted(edges, ties, side) for side in ("left", "right")]
        return totals, ops.argsort(ties, 0), ops.argsort(ties, 1), ops.top_k(counts, 5), places

    same_in_one_graph(formulas, long, ties, rng.integers(0, 99, 77).astype("uint8"), tolerance=1e-4)


@check
def small_systems_of_equations():
    rng = np.random.default_rng(0)
    a, b = randn(rng, 5, 8, 8), randn(rng, 5, 8, 2)
    a[0, 0, 0], a[1, 2, 3] = 0, np.nan
    same_in_one_graph(ops.solve, a, b)
    a[3, 1] = 2 * a[3, 5]
    with raises(np.linalg.LinAlgError, "singular"):
        on("gpu", deepkit.jit(ops.solve), a, b).numpy()


@check
def many_parts_are_concatenated():
    x = randn(np.random.default_rng(0), 75, 100)
    same_in_one_graph(lambda x: ops.stack([ops.max(row * n) for n, row in enumerate(x)]), x)


@check
def gamma_draws():
    if not importlib.util.find_spec("scipy"):
        raise unittest.SkipTest("the CPU's draws need SciPy")

    def logarithms(alpha):
        return ops.log(deepkit.random.gamma((300, 8), alpha, "float64", seed=1))

    alpha = np.array([0.05, 0.2, 1, 3, 40, 1e3, 1e6, 1e9])
    same_in_one_graph(logarithms, alpha, tolerance=1e-7)
    with raises(ValueError, "above 0, but got -"):
        on("gpu", deepkit.jit(logarithms), -alpha).numpy()


@check
def only_the_branch_that_is_taken_counts():
    def choose(number, x, ids):
        def looped():
            return ops.scan(lambda total, i: (total + x[i], total), x[0], ids)[0] + x

        branches = [
            lambda: x @ x,
            lambda: ops.segment_sum(x, np.arange(48) % 5, 48),
            lambda: ops.cond(x[0, 0] > 0, lambda: x, looped),
        ]
        return ops.switch(number, branches)

    x, good = np.abs(randn(np.random.default_rng(0), 48, 48)), np.array([1, 2])
    for number, sign, ids in [(0, -1, good + 99), (1, -1, good), (2, 1, good + 99), (2, -1, good)]:
        same_in_one_graph(choose, np.int32(number), sign * x, ids, tolerance=1e-4)
