"""Loops and branches as traced ops, against the same code run as plain Python."""

import itertools

import numpy as np
import pytest

import deepkit
from deepkit import ops
from tests.helpers import assert_close


def recurrent(w, x):
    def step(state, row):
        h, count = state
        h = ops.tanh(row @ w[:3] + h @ w[3:] + w[0]) * (count + 1)
        return (h, count + 1), {"h": h * row.sum(), "none": None}

    (h, _), ys = ops.scan(step, (x[0, :, :2], 0), x)
    return ops.sum(h) + ops.sum(ops.sin(ys["h"]))


def backwards_without_outputs(w, x):
    return ops.scan(
        lambda h, row: (ops.sin(h @ (w.T @ w) + row[:, :2]), None), w[:2], x, reverse=True
    )[0].sum()


def only_outputs(w, x):
    return ops.sum(ops.map(lambda row: ops.cos(row @ w[:3]) @ w[3:], x) ** 2)


def nested(w, x):
    def outer(h, row):
        return ops.fori_loop(0, 2, lambda i, h: ops.sin(h @ w[3:] + row[:, i, None]), h), h

    return ops.sum(ops.scan(outer, w[:2], x)[1])


def swapping(w, x):
    (a, b), ys = ops.scan(
        lambda pair, _: (pair[::-1], (pair[0], w)), (x[0], x[1] * w[0, 0]), length=3
    )
    return ops.sum(a * a) + ops.sum(ops.sin(b)) + ops.sum(ys[0] ** 2) + ops.sum(ys[1] ** 3)


def branching(w, x):
    total = x.sum()  # each branch would give NaN in the other's place
    return ops.cond(
        total > 0, lambda: ops.sqrt(total) * w.sum() ** 2, lambda: ops.log(-total) * w[0, 0]
    )


def bounded(w, x):
    def body(y, n):
        return y * (1.5 + ops.sin(w[0, 0]) ** 2), n + 1

    return ops.while_loop(lambda y, n: y < 9, body, (1 + x[0, 0, 0] ** 2, 0), maximum_iterations=4)[
        0
    ]


def unbounded(w, x):
    return ops.while_loop(lambda y: y < 9, lambda y: y * (1.5 + w[0, 0] ** 2), 1 + x[0, 0, 0] ** 2)


def straight_through(w, x):
    @ops.custom_gradient
    def softer(z):
        y = ops.tanh(z)
        return y, lambda upstream: upstream * (1 + y * y)

    return ops.scan(lambda h, row: (softer(h * w[0] + row[0, :2]), None), w[1], x)[0].sum()


FUNCTIONS = [
    recurrent,
    backwards_without_outputs,
    only_outputs,
    nested,
    swapping,
    branching,
    bounded,
    straight_through,
]


@pytest.fixture
def point(rng):
    return rng.normal(size=(5, 2)) / 2, rng.normal(size=(4, 2, 3))


def derivative(mode, function, directions):
    if mode == "forward":
        return lambda *xs: deepkit.jvp(function, xs, directions)[1]
    gradient = deepkit.grad(function, (0, 1))
    return lambda *xs: sum(ops.sum(g * v) for g, v in zip(gradient(*xs), directions, strict=True))


def traced(function):
    """Run through the primitives, without the cost of making machine code."""

    def run(*arrays):
        graph = deepkit.trace(function, *arrays)._graph
        return graph.evaluate([deepkit.Tensor(x) for x in arrays])

    return run


@pytest.mark.parametrize("function", FUNCTIONS)
def test_compiled_value_and_gradient(function, point):
    both = deepkit.value_and_grad(function, (0, 1))
    assert_close(deepkit.jit(both)(*point), both(*point), 1e-10)


@pytest.mark.parametrize(
    "modes", [*itertools.product(["forward", "reverse"], repeat=2)], ids="-".join
)
@pytest.mark.parametrize("function", FUNCTIONS)
def test_second_derivatives(function, modes, point, rng):
    for mode in modes:
        function = derivative(mode, function, [rng.normal(size=x.shape) for x in point])
    assert_close(traced(function)(*point), [function(*point)], 1e-9)


@pytest.mark.parametrize("axes", [(0, None), (None, 0), (0, 0)], ids=str)
@pytest.mark.parametrize("function", FUNCTIONS)
def test_vmap_inside_and_outside_a_gradient(function, axes, point):
    examples = [
        [x * s if axis == 0 else x for x, axis in zip(point, axes, strict=True)] for s in (1, -1, 2)
    ]
    stacks = [
        np.stack(c) if axis == 0 else c[0]
        for c, axis in zip(zip(*examples, strict=True), axes, strict=True)
    ]
    expected = np.stack([deepkit.grad(function)(*example) for example in examples])
    assert_close(traced(deepkit.vmap(deepkit.grad(function), axes))(*stacks), [expected], 1e-9)
    total = deepkit.grad(lambda *xs: deepkit.vmap(function, axes)(*xs).sum())
    for run in (total, traced(total)):
        assert_close(run(*stacks), expected if axes[0] == 0 else expected.sum(0), 1e-9)


def test_an_unbounded_loop_has_forward_mode_and_explains_reverse_mode(point):
    w, x = point
    expected = deepkit.grad(unbounded)(w, x)
    assert_close(deepkit.jit(deepkit.jacobian(unbounded, mode="forward"))(w, x), expected, 1e-10)
    xs = np.stack([x, 3 * x, 0 * x])
    assert_close(deepkit.vmap(unbounded, (None, 0))(w, xs), np.stack([unbounded(w, x) for x in xs]))
    with pytest.warns(UserWarning, match="runs eagerly.*maximum_iterations"):
        assert_close(deepkit.jit(deepkit.grad(unbounded))(w, x), expected, 1e-10)
    with pytest.raises(TypeError, match="maximum_iterations"):
        deepkit.trace(deepkit.grad(unbounded), w, x)


def test_variables_in_loops_and_branches():
    results = []
    for prepare in (lambda step: step, deepkit.jit):
        w, taken = deepkit.Variable(2.0), deepkit.Variable(0, trainable=False)
        seeds = deepkit.random.SeedGenerator(1)

        def body(h, x, w=w, taken=taken, seeds=seeds):
            ops.cond(x > 0, lambda: taken.assign_add(1) * 0, lambda: 0)
            return h * w + deepkit.random.uniform((), seed=seeds), None

        def step(xs, w=w, taken=taken, body=body):
            with deepkit.GradientTape() as tape:
                last, _ = ops.scan(body, 1.0, xs)
            ops.while_loop(lambda: taken < 7, lambda: [taken.assign_add(3)][:0], ())
            return last, tape.gradient(last, w)

        results.append([prepare(step)(np.array([1, -1, 1], "float32")), taken, seeds.state])
    assert_close(*results)
    assert int(results[1][1]) == 8


def test_a_compiled_scan_is_one_loop_with_products_outside(point):
    w, x = point
    lengths = [
        len(str(deepkit.trace(deepkit.grad(recurrent), w, np.tile(x, (n, 1, 1)))).splitlines())
        for n in (1, 50)
    ]
    assert lengths[0] == lengths[1]
    lines = str(deepkit.trace(deepkit.grad(recurrent), w, x)).splitlines()
    assert sum("matmul" in line and line.startswith("    ") for line in lines) == 2


def test_an_index_out_of_range_inside_a_compiled_scan_is_explained():
    lookup = deepkit.jit(lambda table, rows: ops.map(lambda row: table[row] * 2, rows))
    with pytest.raises(IndexError, match="Index 9 is out of range"):
        lookup(np.ones((3, 2)), np.array([0, 9, 1]))


def test_an_empty_scan():
    carry, ys = ops.scan(lambda total, x: (total + x, x * 2), ops.ones(2), ops.ones((0, 2)))
    assert (carry.tolist(), ys.shape) == ([1, 1], (0, 2))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: ops.scan(lambda c, x: (c + x, x), 0.0, ops.ones((3, 2))), r"keep shape \(\)"),
        (lambda: ops.scan(lambda c, x: c + x, ops.zeros(()), ops.ones(3)), "must return a pair"),
        (lambda: ops.scan(lambda c, x: (c, x), 0.0, [ops.ones(3), ops.ones(2)]), "must agree"),
        (lambda: ops.cond(ops.ones(2) > 0, list, list), "single value"),
        (
            lambda: deepkit.trace(lambda x: ops.cond(x[0] > 0, lambda: x, x.sum), np.ones(2)),
            "Each branch",
        ),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()


def test_a_compiled_scan_follows_its_arguments_to_other_addresses(rng):
    def function(xs, matrix):
        return ops.scan(lambda h, x: (ops.tanh(h @ matrix + x), h), xs[0], xs)

    compiled = deepkit.jit(function)
    calls = [
        [rng.normal(size=shape).astype("float32") / 6 for shape in [(5, 8, 40), (40, 40)]]
        for _ in range(3)
    ]
    for xs, matrix in [*calls, calls[-1]]:
        matrix *= -1  # in the last call, only the numbers differ
        for got, expected in zip(
            compiled(xs, matrix), function(*map(deepkit.Tensor, (xs, matrix))), strict=True
        ):
            np.testing.assert_allclose(got, expected, atol=1e-5)
