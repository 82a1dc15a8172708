"""The nonlinear functions between a network's layers."""

from __future__ import annotations

import math

from deepkit.configs.arguments import Axes, axes_of
from deepkit.core.dtypes import widened
from deepkit.core.primitive import Elementwise
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops.arrays import shapes
from deepkit.ops.conversion import as_float, as_tensor, full_precision, promote_numbers
from deepkit.ops.elementwise.arithmetic import absolute, clip, sqrt
from deepkit.ops.elementwise.exponentials import erf, exp, expm1, log
from deepkit.ops.elementwise.logic import where
from deepkit.ops.elementwise.samples import ONE
from deepkit.ops.elementwise.trigonometry import tanh
from deepkit.ops.reducing import reductions
from deepkit.symbolic import operation

# The slope is read off the result, so a backward pass needn't keep the input too.
_relu = Elementwise(
    "relu", lambda xp, x: xp.maximum(x, 0), lambda t, y, x: where(y > 0, t, 0), samples=ONE
)
_sigmoid = Elementwise(
    "sigmoid", lambda xp, x: 1 / (1 + xp.exp(-x)), lambda t, y, x: t * y * (1 - y), samples=ONE
)
# Its own rule, since the stable formula's kinks would give a wrong slope at exactly 0.
_softplus = Elementwise(
    "softplus",
    lambda xp, x: xp.maximum(x, 0) + xp.log1p(xp.exp(-xp.abs(x))),
    lambda t, y, x: t * _sigmoid(x),
    samples=ONE,
)


@operation
def relu(x: TensorLike) -> Tensor:
    """Return `max(x, 0)`, elementwise. Its slope at 0 is 0.

    >>> ops.relu([-1.0, 2.0])
    Tensor([0., 2.])
    """
    return _relu(*promote_numbers(as_tensor(x)))


@operation
def relu6(x: TensorLike) -> Tensor:
    """Return `min(max(x, 0), 6)`, elementwise.

    >>> ops.relu6([-1.0, 2.0, 9.0])
    Tensor([0., 2., 6.])
    """
    x = as_tensor(x)
    return where(x >= 6, 6, relu(x))


@operation
def leaky_relu(x: TensorLike, negative_slope: float = 0.2) -> Tensor:
    """Return `x` where it is at least 0 and `negative_slope * x` elsewhere.

    >>> ops.leaky_relu([-10.0, 2.0])
    Tensor([-2.,  2.])
    """
    x = as_float(x)
    return where(x >= 0, x, negative_slope * x)


@operation
def elu(x: TensorLike, alpha: float = 1.0) -> Tensor:
    """Return `x` where it is positive and `alpha * (exp(x) - 1)` elsewhere.

    >>> ops.elu([-50.0, 2.0])
    Tensor([-1.,  2.])
    """
    x = as_float(x)
    return where(x > 0, x, alpha * expm1(where(x > 0, 0, x)))


@operation
def selu(x: TensorLike) -> Tensor:
    """Return `1.0507 * elu(x, 1.6733)`, which keeps mean 0 and variance 1 from layer to layer.

    >>> ops.selu(1.0)
    Tensor(1.050701)
    """
    return 1.0507009873554805 * elu(x, 1.6732632423543772)


@operation
@full_precision
def gelu(x: TensorLike, approximate: bool = True) -> Tensor:
    """Return `x * P(Z <= x)` for a standard normal `Z`, or its approximation by tanh.

    >>> ops.gelu([0.0, 10.0])
    Tensor([ 0., 10.])
    """
    x = as_float(x)
    if approximate:
        return 0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return 0.5 * x * (1 + erf(x * math.sqrt(0.5)))


@operation
def sigmoid(x: TensorLike) -> Tensor:
    """Return `1 / (1 + exp(-x))`, elementwise: from 0 to 1.

    >>> ops.sigmoid(0.0)
    Tensor(0.5)
    """
    x = as_float(x)
    probabilities = _sigmoid(x)
    probabilities._logits = ("sigmoid", None, x)
    return probabilities


@operation
def silu(x: TensorLike) -> Tensor:
    """Return `x * sigmoid(x)`, elementwise. It is also called swish.

    >>> ops.silu([0.0, 20.0])
    Tensor([ 0., 20.])
    """
    x = as_float(x)
    return x * _sigmoid(x)


swish = silu


@operation
def softplus(x: TensorLike) -> Tensor:
    """Return `log(1 + exp(x))`, elementwise, without overflow.

    >>> ops.softplus([-200.0, 200.0])
    Tensor([  0., 200.])
    """
    return _softplus(as_float(x))


@operation
def log_sigmoid(x: TensorLike) -> Tensor:
    """Return `log(sigmoid(x))`, elementwise, without underflow.

    >>> ops.log_sigmoid(-200.0)
    Tensor(-200.)
    """
    return -_softplus(-as_float(x))


@operation
def softsign(x: TensorLike) -> Tensor:
    """Return `x / (1 + |x|)`, elementwise.

    >>> ops.softsign([-1.0, 3.0])
    Tensor([-0.5 ,  0.75])
    """
    x = as_float(x)
    return x / (1 + absolute(x))


@operation
def softmax(x: TensorLike, axis: Axes = -1) -> Tensor:
    """Return `exp(x) / sum(exp(x))` along `axis`: probabilities, in the shape of `x`.

    >>> ops.softmax([1000.0, 1000.0])
    Tensor([0.5, 0.5])
    """
    x = as_float(x)
    wide = x.astype(widened(x.dtype))
    powers = exp(wide - reductions.peak(wide, axis))
    probabilities = (powers / reductions.sum(powers, axis, keepdims=True)).astype(x.dtype)
    probabilities._logits = ("softmax", axes_of(axis, x.ndim), x)
    return probabilities


@operation
@full_precision
def log_softmax(x: TensorLike, axis: Axes = -1) -> Tensor:
    """Return `x - logsumexp(x)` along `axis`: the logarithm of `softmax`, without underflow.

    >>> ops.log_softmax([0.0, 1000.0])
    Tensor([-1000.,     0.])
    """
    x = as_float(x)
    shifted = x - reductions.peak(x, axis)
    return shifted - log(reductions.sum(exp(shifted), axis, keepdims=True))


@operation
def celu(x: TensorLike, alpha: float = 1.0) -> Tensor:
    """Return `x` where it is positive and `alpha * (exp(x / alpha) - 1)` elsewhere.

    >>> ops.celu([-50.0, 2.0], alpha=2.0)
    Tensor([-2.,  2.])
    """
    x = as_float(x)
    return where(x > 0, x, alpha * expm1(where(x > 0, 0, x) / alpha))


@operation
def glu(x: TensorLike, axis: int = -1) -> Tensor:
    """Split `x` in two along `axis`, and return `first * sigmoid(second)`.

    >>> ops.glu([6.0, 0.0])
    Tensor([3.])
    """
    values, gates = shapes.split(as_float(x), 2, axis)
    return values * _sigmoid(gates)


@operation
def hard_sigmoid(x: TensorLike) -> Tensor:
    """Return `clip(x / 6 + 0.5, 0, 1)`, elementwise.

    >>> ops.hard_sigmoid([-4.0, 0.0, 4.0])
    Tensor([0. , 0.5, 1. ])
    """
    return relu6(as_float(x) + 3) / 6


@operation
def hard_silu(x: TensorLike) -> Tensor:
    """Return `x * hard_sigmoid(x)`, elementwise. It is also called hard swish.

    >>> ops.hard_silu(4.0)
    Tensor(4.)
    """
    return as_float(x) * hard_sigmoid(x)


hard_swish = hard_silu


@operation
def hard_tanh(x: TensorLike) -> Tensor:
    """Return `clip(x, -1, 1)`, elementwise.

    >>> ops.hard_tanh([0.5, 2.0])
    Tensor([0.5, 1. ])
    """
    x = as_float(x)
    return where(x > 1, 1, where(x < -1, -1, x))


@operation
def hard_shrink(x: TensorLike, threshold: float = 0.5) -> Tensor:
    """Return 0 where `|x| <= threshold`, and `x` elsewhere.

    >>> ops.hard_shrink([0.25, 2.0])
    Tensor([0., 2.])
    """
    x = as_float(x)
    return where(absolute(x) <= threshold, 0, x)


@operation
def soft_shrink(x: TensorLike, threshold: float = 0.5) -> Tensor:
    """Move each element toward 0 by `threshold`, but not past it.

    >>> ops.soft_shrink([0.25, 2.0])
    Tensor([0. , 1.5])
    """
    x = as_float(x)
    return _relu(x - threshold) - _relu(-x - threshold)


@operation
def tanh_shrink(x: TensorLike) -> Tensor:
    """Return `x - tanh(x)`, elementwise.

    >>> ops.tanh_shrink(20.0)
    Tensor(19.)
    """
    return as_float(x) - tanh(x)


@operation
def threshold(x: TensorLike, threshold: float, default_value: float) -> Tensor:
    """Return `x` where it exceeds `threshold`, and `default_value` elsewhere.

    >>> ops.threshold([1.0, 3.0], 2.0, 9.0)
    Tensor([9., 3.])
    """
    x = as_tensor(x)
    return where(x > threshold, x, default_value)


@operation
def squareplus(x: TensorLike, b: float = 4) -> Tensor:
    """Return `(x + sqrt(x * x + b)) / 2`, elementwise: a smooth ReLU.

    >>> ops.squareplus(0.0)
    Tensor(1.)
    """
    x = as_float(x)
    return (x + sqrt(x * x + b)) / 2


@operation
def sparse_plus(x: TensorLike) -> Tensor:
    """Return 0 below -1, `x` above 1, and `(x + 1) ** 2 / 4` between.

    >>> ops.sparse_plus([-2.0, 0.0, 2.0])
    Tensor([0.  , 0.25, 2.  ])
    """
    x = as_float(x)
    return where(x >= 1, x, _relu(x + 1) ** 2 / 4)


@operation
def sparse_sigmoid(x: TensorLike) -> Tensor:
    """Return `clip((x + 1) / 2, 0, 1)`, elementwise.

    >>> ops.sparse_sigmoid([-2.0, 0.0, 2.0])
    Tensor([0. , 0.5, 1. ])
    """
    return clip(as_float(x) + 1, 0, 2) / 2


def logits_of(probabilities: Tensor, function: str, axes: Axes = None) -> Tensor | None:
    """Return what `function` was applied to, if that is where `probabilities` come from."""
    made_by, made_along, logits = getattr(probabilities, "_logits", (None, None, None))
    return logits if (made_by, made_along) == (function, axes) else None
