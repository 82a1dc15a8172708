"""Random programs of ops give the same eagerly, compiled, and by finite differences.

`DEEPKIT_TEST_PROGRAMS=1000` runs so many of each of the two kinds.
"""

import os

import numpy as np
import pytest

import deepkit
from deepkit import ops
from tests.compiler.programs import Program, assert_alike

SEEDS = range(int(os.environ.get("DEEPKIT_TEST_PROGRAMS", "12")))


@pytest.mark.parametrize("seed", SEEDS)
def test_any_dtypes_give_the_same_when_compiled(seed):
    program = Program(seed, smooth=False)
    compiled, expected = deepkit.jit(program.function()), program(*program.inputs)
    coarsest = program.coarsest_float()
    for _ in range(2):
        assert_alike(compiled(*program.inputs), expected, program, coarsest)


@pytest.mark.parametrize("seed", SEEDS)
def test_derivatives_agree_in_every_way(seed):
    program, rng = Program(seed, smooth=True), np.random.default_rng(seed)
    function, point = program.function(), program.inputs
    direction = [rng.uniform(-1, 1, x.shape) for x in point]
    weights = [rng.uniform(-1, 1, y.shape) / max(y.size, 1) ** 0.5 for y in function(*point)]

    def total(*inputs):
        pairs = zip(function(*inputs), weights, strict=True)
        return sum(ops.sum(y * ops.cast(w, y.dtype)) for y, w in pairs)

    def derivatives(*inputs):
        tangents = [ops.cast(d, x.dtype) for d, x in zip(direction, inputs, strict=True)]
        value, slope = deepkit.jvp(total, inputs, tangents)
        return [value, slope, *deepkit.grad(total, (0, 1, 2))(*inputs)]

    _, slope, *gradients = eager = derivatives(*point)
    ahead, behind = (
        float(total(*(x + step * d for x, d in zip(point, direction, strict=True))))
        for step in (1e-6, -1e-6)
    )
    along = sum(float(ops.sum(g * d)) for g, d in zip(gradients, direction, strict=True))
    tol = 1e-5 * max(abs(ahead), abs(along), 1)
    np.testing.assert_allclose([slope, along], (ahead - behind) / 2e-6, 0, tol, False, str(program))
    if seed % 2:  # float32 has kernels of its own for many functions
        point = [x.astype("float32") for x in point]
        eager = derivatives(*point)
    assert_alike(deepkit.jit(derivatives)(*point), eager, program)
