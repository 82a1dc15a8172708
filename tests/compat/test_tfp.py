"""The stand-in for `tensorflow_probability`, against SciPy."""

import types

import numpy as np
import pytest
from scipy import integrate, special, stats

import deepkit
from deepkit import ops
from deepkit.compat import tfp

tfd = types.SimpleNamespace(**tfp.modules()["tfp.distributions"])
A, B = np.array([0.3, -1.0, 2.0]), np.array([0.5, 1.0, 2.5])
P = special.expit(A)


def close(got, wanted, tolerance=1e-6):
    assert np.shape(got) == np.shape(wanted)
    np.testing.assert_allclose(got, wanted, tolerance, tolerance)


PAIRS = {
    "normal": (lambda: tfd.Normal(A, B), stats.norm(A, B), [[-3.0], [0.4]]),
    "uniform": (lambda: tfd.Uniform(A, A + B), stats.uniform(A, B), [[-0.5], [0.4], [3.0]]),
    "logits": (lambda: tfd.Bernoulli(A), stats.bernoulli(P), [[0], [1]]),
    "probs": (lambda: tfd.Bernoulli(probs=P), stats.bernoulli(P), [[0], [1]]),
}


@pytest.mark.parametrize("case", PAIRS)
def test_distributions_of_numbers(case):
    make, real, x = PAIRS[case]
    ours, logs = make(), (real.logpdf if hasattr(real.dist, "pdf") else real.logpmf)(x)
    close(ours.log_prob(x), logs), close(ours.prob(x), np.exp(logs))
    close(ours.mean(), real.mean()), close(ours.stddev(), real.std())
    close(ours.entropy(), real.entropy())
    draws = np.asarray(ours.sample([100, 200], seed=1))
    assert draws.shape == (100, 200, 3) and draws.dtype == ours.dtype
    close(draws.mean((0, 1)), real.mean(), 0.04), close(draws.std((0, 1)), real.std(), 0.04)
    if hasattr(ours, "cdf"):
        close(ours.cdf(x), real.cdf(x)), close(ours.quantile(0.2), real.ppf(0.2))


def test_categorical():
    chances = np.array([[0.2, 0.8, 0.0], [0.5, 0.25, 0.25]])
    logs = np.log(chances, out=np.full((2, 3), -np.inf), where=chances > 0)
    for ours in (tfd.Categorical(probs=chances), tfd.Categorical(logs + 3)):
        close(ours.prob([[0], [1], [2], [3]]), [*chances.T, [0, 0]])
        close(ours.entropy(), stats.entropy(chances, axis=1)), close(ours.mode(), [1, 0])
        draws = np.asarray(ours.sample(9000, seed=2))
        assert draws.dtype == "int32" and ours.sample().shape == (2,)
        close((draws[..., None] == [0, 1, 2]).mean(0), chances, 0.015)
        close(ours.kl_divergence(tfd.Categorical(A)), stats.entropy(chances, np.exp(A), axis=1))


def test_vectors_are_one_event():
    ours, real = tfd.MultivariateNormalDiag([A, A], B), stats.multivariate_normal(A, B**2)
    assert (ours.batch_shape, ours.event_shape, ours.sample(5).shape) == ([2], [3], (5, 2, 3))
    close(ours.log_prob([B, -B]), real.logpdf([B, -B]))
    close(ours.entropy(), [real.entropy()] * 2), close(ours.covariance()[0], real.cov)
    pixels = tfd.Independent(tfd.Bernoulli([A, A]))
    close(pixels.log_prob([1, 0, 1]), [stats.bernoulli(P).logpmf([1, 0, 1]).sum()] * 2)
    close(tfd.Independent(tfd.Normal(A, B)).log_prob(0), stats.norm(A, B).logpdf(0))


def test_divergences():
    def integral(p, q):
        return integrate.quad(lambda x: p.pdf(x) * (p.logpdf(x) - q.logpdf(x)), -30, 30)[0]

    each = [integral(stats.norm(a, b), stats.norm(1, 2)) for a, b in zip(A, B, strict=True)]
    close(tfd.kl_divergence(tfd.Normal(A, B), tfd.Normal(1, 2)), each)
    prior = tfd.Independent(tfd.Normal(np.ones(3), 2), 1)
    close(tfd.kl_divergence(tfd.MultivariateNormalDiag(A, B), prior), sum(each))
    coins = tfd.Bernoulli(A).kl_divergence(tfd.Bernoulli(probs=0.25))
    close(coins, stats.entropy([P, 1 - P], [[0.25], [0.75]]))
    close(tfd.Uniform(0, [1, 5]).kl_divergence(tfd.Uniform(0, 4)), [np.log(4), np.inf])


def test_a_mixture():
    weights, means = special.softmax(A), np.stack([A, -2 * A], 1)
    ours = tfd.MixtureSameFamily(tfd.Categorical(A), tfd.MultivariateNormalDiag(means, B[:, None]))
    parts = [stats.multivariate_normal(means[n], B[n] ** 2) for n in range(3)]
    close(ours.prob(means), weights @ [part.pdf(means) for part in parts])
    mean = weights @ means
    variance = weights @ (B[:, None] ** 2 + means**2) - mean**2
    close(ours.mean(), mean), close(ours.variance(), variance)
    draws = np.asarray(ours.sample(20000, seed=3))
    close(draws.mean(0), mean, 0.04), close(draws.var(0), variance, 0.04)


def test_sure_things_have_finite_gradients():
    def total(p):
        coin, die = tfd.Bernoulli(probs=p), tfd.Categorical(probs=p)
        return ops.sum(coin.log_prob([0, 1])) + die.log_prob(1)

    close(deepkit.grad(total)(ops.array([0.0, 1.0])), [-1, 1])
    close(tfd.Bernoulli(probs=[0.0, 1.0]).entropy(), [0, 0])
    close(tfd.Bernoulli(200.0).log_prob([0, 1]), [-200, 0])


def test_variables_learn_through_samples_in_a_compiled_step():
    loc = deepkit.Variable([0.0, 0.0])
    guess, goal = tfd.MultivariateNormalDiag(loc, 0.1), tfd.Normal([1.0, -2.0], 1)
    optimizer = deepkit.optimizers.SGD(0.3)

    @deepkit.jit
    def step():
        with deepkit.GradientTape() as tape:
            draws = guess.sample(16, seed=4)
            loss = -ops.sum(goal.log_prob(draws)) / 16
        optimizer.apply(tape.gradient(loss, guess.trainable_variables), [loc])
        return draws - loc

    noise = [np.asarray(step()) for _ in range(30)]
    close(guess.mean(), [1, -2], 0.05)
    assert not np.allclose(np.diff(noise[-1], axis=0), np.diff(noise[-2], axis=0), atol=0.01)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: tfd.Bernoulli(0.0, 0.5), "either"),
        (lambda: tfd.Normal(0, -1, validate_args=True), "positive"),
        (lambda: tfd.Categorical(probs=[0.5, 0.1], validate_args=True), "sum to 1"),
        (lambda: tfd.Categorical(A, validate_args=True).log_prob(3), "from 0 to 2"),
        (lambda: tfd.MultivariateNormalDiag(0.0), "vector"),
        (lambda: tfd.Independent(tfd.Normal(A, 1), 2), "2 axes"),
        (lambda: tfd.MixtureSameFamily(tfd.Categorical(A), tfd.Normal([0, 1], 1)), "3 classes"),
        (lambda: tfd.kl_divergence(tfd.Normal(0, 1), tfd.Uniform()), "no formula"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises((ValueError, NotImplementedError), match=message):
        mistake()
