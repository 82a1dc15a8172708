"""The names of `tensorflow_probability` that deepkit stands in for."""

from __future__ import annotations

from deepkit import __version__, ops
from deepkit.compat.tf.spelling import Names, functions
from deepkit.compat.tfp.continuous import Normal, Uniform
from deepkit.compat.tfp.discrete import Bernoulli, Categorical
from deepkit.compat.tfp.distribution import Distribution
from deepkit.compat.tfp.joint import Independent, MixtureSameFamily, MultivariateNormalDiag

_CLASSES = (
    Bernoulli,
    Categorical,
    Distribution,
    Independent,
    MixtureSameFamily,
    MultivariateNormalDiag,
    Normal,
    Uniform,
)
_DISTRIBUTIONS = {each.__name__: each for each in _CLASSES} | functions(
    kl_divergence=lambda distribution_a, distribution_b: distribution_a.kl_divergence(
        distribution_b
    )
)
_STATS = functions(
    stddev=lambda x, sample_axis=0, keepdims=False: ops.std(x, sample_axis, keepdims),
    variance=lambda x, sample_axis=0, keepdims=False: ops.var(x, sample_axis, keepdims),
)


def modules() -> Names:
    """Return what each of the package's modules holds."""
    return {
        "tfp": {"__version__": f"0.25.0+deepkit.{__version__}"},
        "tfp.distributions": _DISTRIBUTIONS,
        "tfp.stats": _STATS,
    }
