"""The functions that a layer's `activation=` argument can name.

Each keeps its input's shape, but for `glu` and `crelu`.
"""

from __future__ import annotations

from typing import Any

from deepkit import ops
from deepkit.configs.configurable import serialize
from deepkit.configs.registry import (
    LAYERS,
    CustomObjects,
    Identifier,
    Registry,
    custom_object_scope,
)
from deepkit.core.aliases import Function
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops import (
    celu,
    elu,
    glu,
    hard_shrink,
    hard_sigmoid,
    hard_silu,
    hard_swish,
    hard_tanh,
    leaky_relu,
    log_sigmoid,
    log_softmax,
    relu6,
    selu,
    sigmoid,
    silu,
    soft_shrink,
    softmax,
    softplus,
    softsign,
    sparse_plus,
    sparse_sigmoid,
    sparsemax,
    squareplus,
    tanh,
    tanh_shrink,
    threshold,
)

__all__ = [
    "celu",
    "crelu",
    "deserialize",
    "elu",
    "exponential",
    "gaussian",
    "gelu",
    "get",
    "glu",
    "hard_shrink",
    "hard_sigmoid",
    "hard_silu",
    "hard_swish",
    "hard_tanh",
    "leaky_relu",
    "linear",
    "lisht",
    "log_sigmoid",
    "log_softmax",
    "mish",
    "negative_relu",
    "relu",
    "relu6",
    "selu",
    "serialize",
    "shifted_relu",
    "sigmoid",
    "silu",
    "smooth_step",
    "soft_shrink",
    "softmax",
    "softplus",
    "softsign",
    "sparse_plus",
    "sparse_sigmoid",
    "sparsemax",
    "squareplus",
    "swish",
    "tanh",
    "tanh_shrink",
    "threshold",
]

swish = silu


def linear(x: TensorLike) -> Any:
    """Return `x` as it is.

    >>> deepkit.activations.linear(2.0)
    2.0
    """
    return x


def relu(
    x: TensorLike,
    negative_slope: float = 0.0,
    max_value: float | None = None,
    threshold: float = 0.0,
    *,
    alpha: float = 0.0,
) -> Tensor:
    """Return `min(x, max_value)` above `threshold`, and `negative_slope * (x - threshold)` below.

    `alpha` is Keras 2's name for `negative_slope`.

    >>> deepkit.activations.relu([-2.0, 1.0, 9.0], negative_slope=0.5, max_value=6)
    Tensor([-1.,  1.,  6.])
    """
    negative_slope = negative_slope or alpha
    if negative_slope and max_value is None and not threshold:
        return leaky_relu(x, negative_slope)
    x = ops.convert_to_tensor(x)
    y = ops.where(x <= threshold, 0, x) if threshold else ops.relu(x)
    if max_value is not None:
        y = ops.where(y >= max_value, max_value, y)
    return y - negative_slope * ops.relu(threshold - x) if negative_slope else y


def gelu(x: TensorLike, approximate: bool = False) -> Tensor:
    """Return `x * P(Z <= x)` for a standard normal `Z`, or its approximation by tanh.

    >>> deepkit.activations.gelu(1.0)
    Tensor(0.841345)
    """
    return ops.gelu(x, approximate)


def exponential(x: TensorLike) -> Tensor:
    """Return `e ** x`.

    >>> deepkit.activations.exponential(0.0)
    Tensor(1.)
    """
    return ops.exp(x)


def mish(x: TensorLike) -> Tensor:
    """Return `x * tanh(softplus(x))` (Misra, 2019).

    >>> deepkit.activations.mish([0.0, 20.0])
    Tensor([ 0., 20.])
    """
    return ops.multiply(x, tanh(softplus(x)))


# Keras lacks the following ones.


def gaussian(x: TensorLike) -> Tensor:
    """Return `exp(-x**2)`: a bump of height 1 at 0.

    >>> deepkit.activations.gaussian([0.0, 20.0])
    Tensor([1., 0.])
    """
    return ops.exp(-ops.square(x))


def lisht(x: TensorLike) -> Tensor:
    """Return `x * tanh(x)`, a smooth `|x|`.

    >>> deepkit.activations.lisht([-20.0, 0.0])
    Tensor([20.,  0.])
    """
    return ops.multiply(x, tanh(x))


def crelu(x: TensorLike, axis: int = -1) -> Tensor:
    """Return `relu(x)` and then `relu(-x)` along `axis`, which so doubles in size.

    >>> deepkit.activations.crelu([-1.0, 2.0])
    Tensor([0., 2., 1., 0.])
    """
    return ops.concatenate([ops.relu(x), ops.relu(ops.negative(x))], axis)


def negative_relu(x: TensorLike) -> Tensor:
    """Return `-relu(x)`.

    >>> deepkit.activations.negative_relu([-1.0, 2.0])
    Tensor([ 0., -2.])
    """
    return 0 - ops.relu(x)


def shifted_relu(x: TensorLike, floor: float = -1.0) -> Tensor:
    """Return `max(x, floor)`: a ReLU with its corner at `(floor, floor)`.

    >>> deepkit.activations.shifted_relu([-3.0, -0.5])
    Tensor([-1. , -0.5])
    """
    return ops.where(ops.less_equal(x, floor), floor, x)


def smooth_step(x: TensorLike, steepness: float = 20.0) -> Tensor:
    """Return `sigmoid(steepness * x)`: nearly a step from 0 to 1 at 0, but with a slope.

    >>> deepkit.activations.smooth_step([0.0, 1.0])
    Tensor([0.5, 1. ])
    """
    return sigmoid(ops.multiply(x, steepness))


def legacy_hard_sigmoid(x: TensorLike) -> Tensor:
    """Return `clip(0.2 * x + 0.5, 0, 1)`, which was "hard_sigmoid" before Keras 3.

    >>> deepkit.activations.get("legacy_hard_sigmoid")([-3.0, 1.0])
    Tensor([0. , 0.7])
    """
    return ops.clip(ops.multiply(x, 0.2) + 0.5, 0, 1)


def deserialize(config: Identifier, custom_objects: CustomObjects = None) -> Function:
    """Return the activation that `serialize` described.

    >>> deepkit.activations.deserialize("double", {"double": lambda x: 2 * x})(4)
    8
    """
    with custom_object_scope(custom_objects):
        return get(config)


def get(identifier: Any) -> Function:
    """Return the activation of that name, or a function as it is. None means `linear`.

    >>> deepkit.activations.get("relu")(-1.0)
    Tensor(0.)
    """
    if isinstance(identifier, dict) and identifier.get("class_name") != "function":
        return LAYERS.revive(identifier)  # a layer such as LeakyReLU(0.1) can be an activation
    return _REGISTRY.get_callable(identifier, default=linear)


_REGISTRY = Registry("activation", "keras.activations")
_HELPERS = ("deserialize", "get", "serialize")
_REGISTRY.entries |= {name: globals()[name] for name in __all__ if name not in _HELPERS}
_REGISTRY.register()(legacy_hard_sigmoid)  # by name only, for old models
