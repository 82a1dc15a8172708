"""Distributions drawn by inversion: the value below which a uniform fraction of the chance lies.

That takes one random number for each element, so no element depends on how the others came out.
"""

from __future__ import annotations

from types import ModuleType

import numpy as np

from deepkit.configs.arguments import ShapeLike, integer
from deepkit.core.aliases import Array
from deepkit.core.devices import to_host
from deepkit.core.dtypes import DTypeLike
from deepkit.core.primitive import Elementwise, Sample
from deepkit.core.tensor import Shape, Tensor, TensorLike
from deepkit.ops.arrays.indexing import check_range
from deepkit.ops.arrays.shapes import as_shape, broadcast_to
from deepkit.ops.conversion import as_tensor, stop_gradient
from deepkit.ops.elementwise.exponentials import exp, log
from deepkit.ops.elementwise.special import by_scipy, quantile_slope
from deepkit.ops.neural.nonlinear import sigmoid
from deepkit.ops.reducing import reductions
from deepkit.ops.reducing.cumulative import cumsum
from deepkit.ops.reducing.sorting import search
from deepkit.random.distributions import float_dtype
from deepkit.random.generator import Seed, random_bits
from deepkit.symbolic import operation

_WIDE = np.dtype("float64")
_FRACTIONS = np.linspace(0.01, 0.99, 11)


def _fractions(shape: Shape, seed: Seed, count: int = 1) -> list[Tensor]:
    """Make one draw: `count` independent tensors of float64, strictly between 0 and 1."""
    return [(bits.astype(_WIDE) + 0.5) / 2**32 for bits in random_bits(shape, seed, count)]


def _parameter(value: TensorLike, shape: Shape) -> Tensor:
    return broadcast_to(as_tensor(value, _WIDE), shape)


def _require(name: str, values: np.ndarray, allowed: np.ndarray, rule: str) -> None:
    wrong = ~(allowed & np.isfinite(values))
    if wrong.any():
        raise ValueError(f"`{name}` must be {rule}, but got {values[wrong].flat[0]:g}.")


def _gamma_forward(xp: ModuleType, u: Array, alpha: Array) -> Array:
    values = to_host(alpha)
    _require("alpha` and `beta", values, values > 0, "above 0")
    return by_scipy("gammaincinv")(xp, alpha.astype(u.dtype) + 1, u)


def _poisson_forward(xp: ModuleType, u: Array, lam: Array) -> Array:
    import scipy.stats

    lam = to_host(lam)
    _require("lam", lam, (lam >= 0) & (lam <= 1e10), "from 0 to 1e10")
    return xp.asarray(scipy.stats.poisson.ppf(to_host(u), lam))


def _binomial_forward(xp: ModuleType, u: Array, counts: Array, chances: Array) -> Array:
    import scipy.stats

    counts, chances = to_host(counts), to_host(chances)
    _require("counts", counts, (counts >= 0) & (counts % 1 == 0), "whole numbers of at least 0")
    _require("probabilities", chances, (chances >= 0) & (chances <= 1), "from 0 to 1")
    return xp.asarray(scipy.stats.binom.ppf(to_host(u), counts, chances))


# The quantile `u` of the gamma distribution of shape `alpha + 1`.
_next_gamma = Elementwise(
    "gamma_quantile",
    _gamma_forward,
    None,
    lambda t, y, u, alpha: t * quantile_slope(alpha + 1, y),
    samples=[Sample(_FRACTIONS, (2, 1), within=(0.1, 5))],
)
_poisson = Elementwise(
    "poisson_quantile", _poisson_forward, samples=[Sample(_FRACTIONS, (2, 1), within=(0, 9))]
)
_binomial = Elementwise(
    "binomial_quantile",
    _binomial_forward,
    samples=[Sample(_FRACTIONS, np.array([[0.0], [9.0]]), (2, 1), within=(0.1, 0.9))],
)


def _log_gamma(alpha: TensorLike, first: Tensor, second: Tensor) -> Tensor:
    """Return the logarithm of a gamma draw, which for a small `alpha` would itself underflow."""
    alpha = _parameter(alpha, first.shape)
    return log(_next_gamma(first, alpha)) + log(second) / alpha


def gamma(
    shape: ShapeLike, alpha: TensorLike, dtype: DTypeLike = None, seed: Seed = None
) -> Tensor:
    """Draw from the gamma distribution of mean and variance `alpha`, differentiably in `alpha`.

    >>> round(deepkit.random.gamma((10000,), 3.0, seed=1).mean())
    3
    """
    dtype = float_dtype(dtype)
    return exp(_log_gamma(alpha, *_fractions(as_shape(shape), seed, 2))).astype(dtype)


def beta(
    shape: ShapeLike,
    alpha: TensorLike,
    beta: TensorLike,
    dtype: DTypeLike = None,
    seed: Seed = None,
) -> Tensor:
    """Draw from the beta distribution of mean `alpha / (alpha + beta)`, differentiably in both.

    >>> round(deepkit.random.beta((10000,), 1.0, 4.0, seed=1).mean(), 1)
    0.2
    """
    dtype, u = float_dtype(dtype), _fractions(as_shape(shape), seed, 4)
    return sigmoid(_log_gamma(alpha, *u[:2]) - _log_gamma(beta, *u[2:])).astype(dtype)


def poisson(
    shape: ShapeLike, lam: TensorLike, dtype: DTypeLike = None, seed: Seed = None
) -> Tensor:
    """Draw counts of independent events with mean `lam`, as float32 by default.

    >>> round(deepkit.random.poisson((1000,), 4.0, seed=1).mean())
    4
    """
    (u,) = _fractions(as_shape(shape), seed)
    return _poisson(u, _parameter(lam, u.shape)).astype(dtype)


def binomial(
    shape: ShapeLike,
    counts: TensorLike,
    probabilities: TensorLike,
    dtype: DTypeLike = None,
    seed: Seed = None,
) -> Tensor:
    """Draw the number of successes in `counts` trials, as float32 by default.

    >>> deepkit.random.binomial((2,), 5, [0.0, 1.0])
    Tensor([0., 5.])
    """
    (u,) = _fractions(as_shape(shape), seed)
    return _binomial(u, *(_parameter(x, u.shape) for x in (counts, probabilities))).astype(dtype)


@operation
def categorical(
    logits: TensorLike, num_samples: int, dtype: DTypeLike = "int32", seed: Seed = None
) -> Tensor:
    """Draw `(batch, num_samples)` classes, with the chances `softmax` of `(batch, classes)` logits.

    >>> deepkit.random.categorical([[-np.inf, 0.0]], 3)
    Tensor([[1, 1, 1]])
    """
    logits = stop_gradient(as_tensor(logits, _WIDE))
    if logits.ndim != 2:
        raise ValueError(
            f"`categorical` takes logits of shape (batch, classes), but got {logits.shape}. For "
            "one distribution, pass `logits[None]`."
        )
    edges = cumsum(exp(logits - reductions.max(logits, 1, keepdims=True)), 1)
    message = "A row of `logits` holds NaN or +inf, or nothing but -inf, so it gives no chances."
    total = check_range(edges[:, -1:], low=1, high=logits.shape[1] + 1, message=message)
    (u,) = _fractions((len(logits), integer("num_samples", num_samples, minimum=0)), seed)
    return search(edges, u * total, side="right").astype(dtype)
