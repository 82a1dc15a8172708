"""Normalizations that treat each sample by itself, and so act alike in training and after it."""

from __future__ import annotations

from typing import Any

from deepkit import constraints, initializers, ops, regularizers
from deepkit.configs.arguments import Axes, axes_of, axis_of, checked_axes, integer, number
from deepkit.configs.registry import Identifier
from deepkit.core.tensor import Shape, Tensor
from deepkit.layers.input_spec import InputSpec
from deepkit.layers.layer import Layer
from deepkit.layers.state import add_named_weight
from deepkit.ops.conversion import as_float


def _standardized(x: Tensor, axes: Axes, epsilon: float) -> Tensor:
    centred = x - ops.mean(x, axes, keepdims=True)
    return centred * ops.rsqrt(ops.mean(ops.square(centred), axes, keepdims=True) + epsilon)


class _AlongAxes(Layer):
    """A layer with weights for each position along `axis`."""

    __full_precision__ = True
    supports_masking = True
    axis: Any

    def _fix_axes(self, input_shape: Shape) -> Shape:
        """Return the weights' shape, and expect those sizes from now on."""
        rank = len(input_shape)
        self._axes = [axis - rank for axis in sorted(axes_of(self.axis, rank))]
        sizes = {axis: input_shape[axis] for axis in self._axes}
        self.input_spec = InputSpec(min_ndim=-self._axes[0], axes=sizes)
        return tuple(sizes.values())

    def _spread(self, weight: Any) -> Tensor:
        """Give a weight the axes of size 1 that line it up with the input."""
        sizes = dict(zip(self._axes, weight.shape, strict=True))
        return weight.reshape([sizes.get(axis, 1) for axis in range(self._axes[0], 0)])


class _Standardization(_AlongAxes):
    def __init__(
        self,
        axis: Axes = -1,
        epsilon: float = 0.001,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Identifier = "zeros",
        gamma_initializer: Identifier = "ones",
        beta_regularizer: Identifier = None,
        gamma_regularizer: Identifier = None,
        beta_constraint: Identifier = None,
        gamma_constraint: Identifier = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.axis, self.epsilon = checked_axes(axis), number("epsilon", epsilon)
        self.center, self.scale = center, scale
        self.beta_initializer = initializers.get(beta_initializer)
        self.gamma_initializer = initializers.get(gamma_initializer)
        self.beta_regularizer = regularizers.get(beta_regularizer)
        self.gamma_regularizer = regularizers.get(gamma_regularizer)
        self.beta_constraint = constraints.get(beta_constraint)
        self.gamma_constraint = constraints.get(gamma_constraint)

    def _add_gamma_and_beta(self, input_shape: Shape, scale: bool, center: bool) -> None:
        shape = self._fix_axes(input_shape)
        self.gamma = add_named_weight(self, "gamma", shape) if scale else None
        self.beta = add_named_weight(self, "beta", shape) if center else None

    def _scaled_and_shifted(self, x: Tensor) -> Tensor:
        x = x if self.gamma is None else x * self._spread(self.gamma)
        return x if self.beta is None else x + self._spread(self.beta)


class LayerNormalization(_Standardization):
    """`gamma * (x - mean) / sqrt(variance + epsilon) + beta`, with statistics along `axis`.

    `axis` may be several. `gamma` and `beta` have the sizes of those axes; `scale=False` and
    `center=False` leave them out (Ba and others, 2016). `rms_scaling` is an old option that only
    divides by the standard deviation: `RMSNormalization` is what it was meant to be.

    >>> layers.LayerNormalization(epsilon=0)(np.array([[1.0, 5.0], [20.0, 10.0]])).tolist()
    [[-1.0, 1.0], [1.0, -1.0]]
    """

    def __init__(
        self,
        axis: Axes = -1,
        epsilon: float = 0.001,
        center: bool = True,
        scale: bool = True,
        *,
        rms_scaling: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(axis, epsilon, center, scale, **kwargs)
        self.rms_scaling = rms_scaling

    def build(self, input_shape: Shape) -> None:
        self.axis, rms = sorted(axes_of(self.axis, len(input_shape))), self.rms_scaling
        self._add_gamma_and_beta(input_shape, self.scale or rms, self.center and not rms)

    def call(self, inputs: Tensor) -> Tensor:
        x = as_float(inputs)
        if self.rms_scaling:
            variance = ops.var(x, self._axes, keepdims=True)
            return self._scaled_and_shifted(x * ops.rsqrt(variance + self.epsilon))
        return self._scaled_and_shifted(_standardized(x, self._axes, self.epsilon))


class GroupNormalization(_Standardization):
    """Like `LayerNormalization`, over all positions and each of `groups` blocks of channels.

    The channels lie along `axis`, and each has its own `gamma` and `beta`. `groups=-1` makes each
    channel a group, which is instance normalization (Wu and He, 2018).

    >>> layers.GroupNormalization(2, epsilon=0)(np.array([[1.0, 5.0, 20.0, 10.0]])).tolist()
    [[-1.0, 1.0, 1.0, -1.0]]
    """

    def __init__(
        self,
        groups: int = 32,
        axis: int = -1,
        epsilon: float = 0.001,
        center: bool = True,
        scale: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(axis, epsilon, center, scale, **kwargs)
        self.groups = -1 if groups == -1 else integer("groups", groups)

    def build(self, input_shape: Shape) -> None:
        axis = axis_of(self.axis, len(input_shape))
        channels = input_shape[axis]
        if not axis or channels is None:
            raise ValueError(f"`axis={self.axis}` must be the channels' axis, of a known size.")
        if self.groups > 0 and channels % self.groups:
            raise ValueError(f"`groups={self.groups}` must divide the {channels} channels.")
        self.groups = channels if self.groups == -1 else self.groups
        self._add_gamma_and_beta(input_shape, self.scale, self.center)

    def call(self, inputs: Tensor) -> Tensor:
        shape, axis = inputs.shape, inputs.ndim + self._axes[0]
        blocks = *shape[:axis], self.groups, shape[axis] // self.groups, *shape[axis + 1 :]
        others = [each for each in range(1, len(blocks)) if each != axis]
        x = _standardized(as_float(inputs).reshape(blocks), others, self.epsilon)
        return self._scaled_and_shifted(x.reshape(shape))


class RMSNormalization(_AlongAxes):
    """`scale * x / sqrt(mean(x**2) + epsilon)` along `axis` (Zhang and Sennrich, 2019).

    >>> layers.RMSNormalization(epsilon=0)(np.array([[4.0, -4.0]]))
    Tensor([[ 1., -1.]])
    """

    def __init__(self, axis: Axes = -1, epsilon: float = 1e-6, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axis, self.epsilon = checked_axes(axis), number("epsilon", epsilon)

    def build(self, input_shape: Shape) -> None:
        self.axis = sorted(self.axis) if isinstance(self.axis, (list, tuple)) else [self.axis]
        self.scale = self.add_weight(self._fix_axes(input_shape), "ones", name="scale")

    def call(self, x: Tensor) -> Tensor:
        x = as_float(x)
        power = ops.mean(ops.square(x), self._axes, keepdims=True)
        return x * ops.rsqrt(power + self.epsilon) * self._spread(self.scale)


class UnitNormalization(Layer):
    """`x / sqrt(sum(x**2))` along `axis`: vectors of length 1. Zero stays zero.

    >>> layers.UnitNormalization()(np.array([[3.0, 4.0]]))
    Tensor([[0.6, 0.8]])
    """

    supports_masking = True

    def __init__(self, axis: Axes = -1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axis = checked_axes(axis)

    def call(self, inputs: Tensor) -> Tensor:
        return ops.normalize(inputs, self.axis, epsilon=1e-12)
