"""What nothing reads adds nothing to a derivative, even where its own slope is infinite."""

import numpy as np
import pytest

import deepkit
from deepkit import ops
from tests.helpers import assert_close

XS = np.array([0.0, 1.0, 2.0], "float32")
ZERO = np.float32(0)


def unread_output(w):
    return ops.scan(lambda total, x: (total + w * x, ops.sqrt(w * x)), ZERO, XS)[0]


def unread_carry(w):
    return ops.scan(lambda c, x: ((c[0] + w * x, c[1] + ops.sqrt(w * x)), None), (ZERO, ZERO), XS)[
        0
    ][0]


def unread_operand(w):
    root = ops.sqrt(w - 4)
    return ops.scan(lambda total, x: (total + w * x, root * x), ZERO, XS)[0]


def overwritten_carry(w):
    return ops.scan(lambda _, x: (ops.sqrt(w * x * x), None), ZERO, XS)[0]


def last_carry_unread(w):
    return ops.sum(ops.scan(lambda c, x: (ops.sqrt(w * x * x), c), ZERO, XS, reverse=True)[1])


def constant_first_carry(w):
    return ops.sum(ops.scan(lambda c, x: (w, ops.sqrt(c)), ZERO, XS)[1])


def inner_loop(w):
    def step(total, x):
        (part, aside), _ = ops.scan(lambda c, x: ((w * x, ops.sqrt(w - 4)), None), (ZERO, ZERO), XS)
        return total + part, aside

    return ops.scan(step, ZERO, XS)[0]


def branch_not_taken(w):
    norm = ops.sqrt((w - 4) ** 2)
    return ops.cond(norm > 0, lambda: w / norm, lambda: 3 * w)


def constant_branch(w):
    return w + ops.sqrt(ops.cond(w > 9, lambda: w, lambda: ZERO))


def unread_state(w):
    start = np.int32(0), w, ZERO
    step = lambda n, x, c: (n + 1, 2 * x, ops.sqrt(c))  # noqa: E731
    _, doubled, root = ops.while_loop(lambda n, x, c: n < 2, step, start, maximum_iterations=3)
    return doubled + root


def loop_that_never_runs(w):
    root = ops.sqrt(w - 4)
    return ops.while_loop(lambda x: x < 0, lambda x: x * root, 2 * w, maximum_iterations=2)


def choice_in_each_step(w):
    def step(latest, x):
        root = ops.sqrt(w * x * x)
        return ops.cond(x > 0, lambda: root, lambda: latest), None

    return ops.scan(step, ops.sqrt(w - 4), XS)[0]


def swapping_carry(w):
    def step(carry, x):
        return (ops.sqrt(w * (x - 1) ** 2) + carry[1], carry[0]), None

    return ops.scan(step, (ZERO, ZERO), XS)[0][0]


SLOPES_AT_4 = {
    loop_that_never_runs: 2,
    choice_in_each_step: 1 / 2,
    swapping_carry: 1 / 2,
    unread_output: 3,
    unread_carry: 3,
    unread_operand: 3,
    overwritten_carry: 1 / 2,  # of 2 √w
    last_carry_unread: 3 / 4,  # of 3 √w
    constant_first_carry: 1 / 2,
    inner_loop: 6,
    branch_not_taken: 3,
    constant_branch: 1,
    unread_state: 4,
}


@pytest.mark.parametrize("function", SLOPES_AT_4, ids=lambda function: function.__name__)
def test_both_modes_give_the_slope_eagerly_and_compiled(function):
    def slopes(w):
        return deepkit.grad(function)(w), deepkit.jvp(function, [w], [ops.ones(())])[1]

    for way in (slopes, deepkit.jit(slopes)):
        assert_close(way(ops.array(4.0)), [SLOPES_AT_4[function]] * 2)


def test_forward_mode_through_an_unbounded_loop():
    def doubled(w):
        state = ops.while_loop(lambda x, c: x < 9, lambda x, c: (2 * x, ops.sqrt(c)), (w, ZERO))
        return state[0] + state[1]

    assert deepkit.jit(lambda w: deepkit.jvp(doubled, [w], [ops.ones(())])[1])(4.0) == 4
