"""Random draws: their distributions, and that they repeat eagerly and compiled."""

import numpy as np
import pytest
import scipy.special
import scipy.stats

import deepkit
from deepkit import ops, random
from tests.helpers import assert_close

COUNT = 4000
CHANCES = np.array([0.1, 0.0, 0.6, 0.3])
LOGITS = np.log(CHANCES, out=np.full(4, -np.inf), where=CHANCES > 0) + 900

# For each public function: a draw, and the distribution that it must follow.
DRAWS = [
    (random.uniform, (-1.0, 3.0), scipy.stats.uniform(-1, 4)),
    (random.normal, (1.0, 2.0), scipy.stats.norm(1, 2)),
    (random.truncated_normal, (1.0, 2.0), scipy.stats.truncnorm(-2, 2, 1, 2)),
    (random.randint, (-2, 5), scipy.stats.randint(-2, 5)),
    (random.gamma, (0.2,), scipy.stats.gamma(0.2)),
    (random.gamma, (50.0,), scipy.stats.gamma(50)),
    (random.beta, (0.5, 3.0), scipy.stats.beta(0.5, 3)),
    (random.poisson, (0.7,), scipy.stats.poisson(0.7)),
    (random.poisson, (1000.0,), scipy.stats.poisson(1000)),
    (random.binomial, (20, 0.3), scipy.stats.binom(20, 0.3)),
    (random.categorical, (), scipy.stats.rv_discrete(values=(range(4), CHANCES))),
    (random.dropout, (), scipy.stats.rv_discrete(values=([0, 4], [0.75, 0.25]))),
    (random.shuffle, (), scipy.stats.randint(0, 2 * COUNT)),
]
OF_TENSORS = {
    random.categorical: lambda count, seed: random.categorical(LOGITS[None], count, seed=seed)[0],
    random.dropout: lambda count, seed: random.dropout(ops.ones(count), 0.75, seed=seed),
    random.shuffle: lambda count, seed: random.shuffle(ops.arange(2 * count), seed=seed)[:count],
}
every_draw = pytest.mark.parametrize(
    ("function", "args", "distribution"), DRAWS, ids=[row[0].__name__ for row in DRAWS]
)


def draw(function, args, count, seed):
    return OF_TENSORS.get(function, function)(count, *args, seed=seed)


def test_every_public_function_has_a_draw():
    assert {row[0].__name__ for row in DRAWS} == set(random.__all__) - {"SeedGenerator"}


@every_draw
def test_the_distribution(function, args, distribution):
    x = np.sort(draw(function, args, COUNT, 0).numpy())
    points = distribution.ppf(np.linspace(0.02, 0.98, 49))
    gaps = np.searchsorted(x, points, "right") / COUNT - distribution.cdf(points)
    assert np.abs(gaps).max() < 2 / np.sqrt(COUNT)  # chance alone exceeds this once in 1,500 times


@every_draw
def test_compiled_draws_follow_the_eager_sequence(function, args, distribution):
    eager, traced = random.SeedGenerator(3), random.SeedGenerator(3)
    compiled = deepkit.jit(lambda: draw(function, args, 40, traced))
    first, second = compiled(), compiled()
    assert_close([first, second], [draw(function, args, 40, eager) for _ in range(2)], 1e-4)
    assert ops.any(first != second)


def test_shuffle_keeps_slices_whole():
    x = np.arange(40).reshape(2, 20)
    y = random.shuffle(x, axis=1).numpy()
    assert (y != x).any()
    assert_close(y, x[:, y[0]], 0)


@pytest.mark.parametrize("alpha", [0.05, 1.0, 300.0])
def test_gamma_and_beta_draws_are_differentiable_in_their_shapes(alpha):
    deepkit.check_grads(
        lambda a: random.gamma(5, a, "float64", seed=1), (alpha,), step=alpha * 1e-5
    )
    deepkit.check_grads(lambda a, b: random.beta(5, a, b, "float64", seed=1), (alpha, 2.0), 1)


def test_gammainc_slope_in_its_shape_over_a_wide_range():
    a = np.array([[0.01], [0.5], [3.0], [1000.0]])
    x = scipy.special.gammaincinv(a, [0.01, 0.3, 0.5, 0.9, 1 - 1e-6])
    ahead, behind = (scipy.special.gammainc(a * (1 + step), x) for step in (1e-6, -1e-6))
    assert_close(
        deepkit.jvp(lambda a: ops.gammainc(a, x), (a,), (a,))[1], (ahead - behind) / 2e-6, 1e-7
    )


def test_tiny_shapes_give_no_nan():
    x = random.beta(100, 1e-4, 1e-4)
    assert ops.all((x >= 0) & (x <= 1))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: random.gamma(2, 0.0), "must be above 0, but got 0"),
        (lambda: random.poisson(2, [1.0, -1.0]), "`lam` must be from 0"),
        (lambda: random.binomial(2, 2.5, 0.5), "whole numbers"),
        (lambda: random.binomial(2, 2, 1.5), "from 0 to 1, but got 1.5"),
        (lambda: random.poisson(2, [1.0, 2.0, 3.0]), r"can't be broadcast to \(2,\)"),
        (lambda: random.categorical([0.0, 1.0], 1), r"logits\[None\]"),
        (lambda: random.categorical([[np.nan, 1.0]], 1), "gives no chances"),
        (lambda: deepkit.jit(random.categorical)(ops.full((1, 2), -np.inf), 1), "gives no chances"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
