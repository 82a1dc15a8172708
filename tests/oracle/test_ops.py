"""Every public op against Keras on JAX in float64: arguments, values and derivatives."""

import inspect

import jax
import jax.numpy as jnp
import keras
import numpy as np
import pytest
import scipy.linalg

import deepkit
from deepkit import ops
from tests.helpers import assert_close
from tests.ops.table import CASES, each, find


def lyapunov(discrete):
    """The equation as one linear system, so that JAX can differentiate it."""

    def solve(a, q):
        eye = jnp.eye(len(q))
        system = (
            jnp.kron(eye, eye) - jnp.kron(a, a) if discrete else jnp.kron(a, eye) + jnp.kron(eye, a)
        )
        return jnp.linalg.solve(system, q.ravel()).reshape(q.shape)

    return jax.vmap(solve, (0, None))


# What Keras lacks.
REFERENCES = {
    "add_item": lambda x, key, values: x.at[key].add(values),
    "set_item": lambda x, key, values: x.at[key].set(values),
    "exp10": lambda x: 10**x,
    "round_half_away": jax.lax.round,
    "squared_norm": lambda x, axis: jnp.linalg.norm(x, axis=axis) ** 2,
    "clip_by_norm": lambda x, limit, axis: (
        x * jnp.minimum(1, limit / jnp.linalg.norm(x, axis=axis, keepdims=True))
    ),
    "linalg.solve_continuous_lyapunov": lyapunov(discrete=False),
    "linalg.solve_discrete_lyapunov": lyapunov(discrete=True),
}
RANDOM = {"image.elastic_transform"}
IN_FLOAT32 = {"dot_product_attention", "image.perspective_transform"}  # in part, by Keras or JAX


@pytest.fixture(autouse=True)
def _in_float64(monkeypatch):
    # Keras' own setter would leave a flag of JAX's changed for the other tests.
    monkeypatch.setattr("keras.src.backend.config._X64_MODE", "explicit_x64")
    with jax.enable_x64():
        yield


def quickly_compiled(function, *args):
    options = {
        "xla_backend_optimization_level": 0,
        "xla_llvm_disable_expensive_passes": True,
        "xla_cpu_use_fusion_emitters": False,
    }
    return jax.jit(function).lower(*args).compile(options)(*args)


def is_float(y):
    return hasattr(y, "dtype") and y.dtype.kind == "f"


@pytest.mark.filterwarnings("ignore:You passed `rms_scaling=True`")
@each([case for case in CASES if case.name not in RANDOM])
def test_values_and_derivatives(case, rng):
    reference = REFERENCES.get(case.name) or find(keras.ops, case.name)
    point = case.draw(rng)

    def ours(*point):
        return case.call(find(ops, case.name), point, deepkit.Tensor)

    values = ours(*point)
    weights = [rng.normal(size=y.shape) for y in values if is_float(y)]

    def total(ys):
        return sum((y * w).sum() for y, w in zip(filter(is_float, ys), weights, strict=True))

    def theirs(point):
        ys = case.call(reference, point, jnp.asarray if case.eager else np.array)
        return total(ys) + jnp.zeros(()), ys

    differentiated = jax.grad(theirs, has_aux=True)
    if case.eager or case.name == "rearrange":  # Keras computes its sizes as tensors
        gradients, expected = differentiated(point)
    else:
        gradients, expected = quickly_compiled(differentiated, point)
    tolerance = 1e-9 if all(y.dtype == "float64" for y in filter(is_float, values)) else 1e-6
    tolerance = 1e-5 if case.name in IN_FLOAT32 else tolerance
    assert_close(values, expected, tolerance)
    if point and weights:
        directions = [rng.normal(size=x.shape) for x in point]
        slope = sum(np.vdot(g, v) for g, v in zip(gradients, directions, strict=True))
        assert_close(deepkit.grad(lambda xs: total(ours(*xs)))(point), gradients, tolerance)
        assert_close(
            deepkit.jvp(lambda *xs: total(ours(*xs)), point, directions)[1], slope, tolerance
        )


@pytest.mark.parametrize("name", ["solve_continuous_lyapunov", "solve_discrete_lyapunov"])
@pytest.mark.parametrize("size", [3, 12])
def test_lyapunov_solves_have_scipys_conventions(name, size, rng):
    a, q = rng.normal(size=(2, size, size))
    assert_close(getattr(ops.linalg, name)(a, q), getattr(scipy.linalg, name)(a, q), 1e-10)


def public_functions(module):
    return {name for name, value in vars(module).items() if name[0] != "_" and callable(value)}


MODULES = ["ops", "ops.linalg", "ops.image", "random"]

# `docs/ops.md` lists these under "Not built".
NOT_BUILT = {"angle", "conj", "conjugate", "eig", "imag", "isreal", "polar", "real"}
NOT_BUILT |= {"view", "view_as_complex", "view_as_real", "lu_factor", "vectorize"}
NOT_BUILT |= {"reconstruct_patches", "scale_and_translate"}

# Arguments that only one side has.
OTHER_ARGUMENTS = {name: ["dtype"] for name in ("floor", "ceil", "trunc", "round")}
OTHER_ARGUMENTS |= {"einsum": ["optimize"], "count_nonzero": ["keepdims"]}
OTHER_ARGUMENTS |= {"grad": ["f", "fun", "has_aux"]}


@pytest.mark.parametrize("module", MODULES)
def test_names_and_signatures(module):
    ours, theirs = find(deepkit, module), find(keras, module)
    assert public_functions(theirs) - set(ours.__all__) - NOT_BUILT - {"jvp"} == set()

    def described(function, name):
        found = inspect.signature(function).parameters.values()
        skipped = {"kwargs", *OTHER_ARGUMENTS.get(name, ())}
        return [(p.name, p.default) for p in found if p.name not in skipped]

    shared = sorted(public_functions(theirs) & set(ours.__all__))
    pairs = {n: (described(getattr(ours, n), n), described(getattr(theirs, n), n)) for n in shared}
    assert {name: pair for name, pair in pairs.items() if pair[0] != pair[1]} == {}


# Smooth steps that keep a `(3, 3)` matrix of moderate size, written once for both libraries.
STEPS = [
    lambda o, a, b: o.tanh(a @ b),
    lambda o, a, b: o.sin(a) * b,
    lambda o, a, b: a / (2 + o.cos(b)),
    lambda o, a, b: o.softmax(a + o.transpose(b), axis=0),
    lambda o, a, b: o.logsumexp(a, axis=1, keepdims=True) - o.softplus(b),
    lambda o, a, b: o.arctan2(a, 2 + o.square(b)),
    lambda o, a, b: o.cumsum(o.flip(a, 0), axis=1) * o.sigmoid(b),
    lambda o, a, b: o.cumprod(o.erf(a), axis=0) + o.roll(b, 1),
    lambda o, a, b: o.einsum("ij,kj,k->ik", o.tanh(a), b, o.diagonal(b)) / 3,
    lambda o, a, b: o.take(a, np.array([2, 2, 0]), axis=1) - o.tril(b),
    lambda o, a, b: o.solve(a @ o.transpose(a) + np.eye(3), b),
    lambda o, a, b: (
        o.cholesky(a @ o.transpose(a) + np.eye(3)) * o.logdet(o.tanh(b) + 4 * np.eye(3))
    ),
    lambda o, a, b: o.qr(o.tanh(a) + 4 * np.eye(3))[0] @ b,
    lambda o, a, b: o.svd(o.tanh(a) + np.diag([4.0, 9, 15]), compute_uv=False) * b / 9,
    lambda o, a, b: o.det(o.tanh(a) + 2 * np.eye(3)) * b / 9,
    lambda o, a, b: o.conv(a[None], o.stack([b, a]), padding="same")[0] / 3,
    lambda o, a, b: o.normalize(a + 3) * o.std(b + np.eye(3), axis=0),
]


@pytest.mark.parametrize("seed", range(len(STEPS) // 2))
def test_random_compositions_to_third_order(seed):
    rng = np.random.default_rng(seed)
    chosen = [*STEPS[2 * seed : 2 * seed + 3], STEPS[rng.integers(len(STEPS))]]
    plan = [(step, rng.integers(n + 1)) for n, step in enumerate(rng.permutation(chosen))]
    x, weights, *directions = rng.uniform(-1, 1, (5, 3, 3))

    def composed(o):
        def function(x):
            values = [x]
            for step, other in plan:
                values.append(step(o, values[-1], values[other]))
            return o.sum(values[-1] * weights)

        return function

    def along(library, mode, function, direction):
        if mode == "forward":
            return lambda x: library.jvp(function, (x,), (direction,))[1]
        return lambda x: (library.grad(function)(x) * direction).sum()

    reference = composed(keras.ops)
    for direction in directions:
        reference = along(jax, "forward", reference, direction)
    expected = quickly_compiled(reference, x)
    for modes in np.ndindex(2, 2, 2):
        function = composed(ops)
        for mode, direction in zip(modes, directions, strict=True):
            function = along(deepkit, ["forward", "reverse"][mode], function, direction)
        assert_close(function(x), expected, 1e-8)
