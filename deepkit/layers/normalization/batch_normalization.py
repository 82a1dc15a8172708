"""Batch normalization."""

from __future__ import annotations

from typing import Any

from deepkit import constraints, initializers, ops, regularizers
from deepkit.configs.arguments import axis_of, checked_axes, number
from deepkit.configs.registry import Identifier
from deepkit.core.errors import one_of
from deepkit.core.tensor import Shape, Tensor
from deepkit.core.variable import Variable
from deepkit.layers.input_spec import InputSpec
from deepkit.layers.layer import Layer
from deepkit.layers.state import add_named_weight
from deepkit.ops.conversion import as_float
from deepkit.ops.reducing.collectives import batch_moments


class BatchNormalization(Layer):
    """`gamma * (x - mean) / sqrt(variance + epsilon) + beta`, for each channel along `axis`.

    In training, the mean and variance are the batch's, and running averages of them are kept with
    this `momentum`. Otherwise, and when the layer is frozen, those averages are used (Ioffe and
    Szegedy, 2015). `renorm` corrects a batch's statistics toward running ones, within the bounds
    "rmin", "rmax" and "dmax" of `renorm_clipping` (Ioffe, 2017). A batch that is spread over
    processes always counts as a whole, which is what `synchronized=True` asks for.

    >>> layers.BatchNormalization(epsilon=0)(np.array([[1.0], [5.0]]), training=True).tolist()
    [[-1.0], [1.0]]
    """

    __full_precision__ = True
    supports_masking = True

    def __init__(
        self,
        axis: int = -1,
        momentum: float = 0.99,
        epsilon: float = 0.001,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Identifier = "zeros",
        gamma_initializer: Identifier = "ones",
        moving_mean_initializer: Identifier = "zeros",
        moving_variance_initializer: Identifier = "ones",
        beta_regularizer: Identifier = None,
        gamma_regularizer: Identifier = None,
        beta_constraint: Identifier = None,
        gamma_constraint: Identifier = None,
        renorm: bool = False,
        renorm_clipping: dict[str, float] | None = None,
        renorm_momentum: float = 0.99,
        synchronized: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.axis, self.center, self.scale = checked_axes(axis), center, scale
        self.synchronized = synchronized
        self.momentum, self.epsilon = number("momentum", momentum, 0, 1), number("epsilon", epsilon)
        self.beta_initializer = initializers.get(beta_initializer)
        self.gamma_initializer = initializers.get(gamma_initializer)
        self.moving_mean_initializer = initializers.get(moving_mean_initializer)
        self.moving_variance_initializer = initializers.get(moving_variance_initializer)
        self.beta_regularizer = regularizers.get(beta_regularizer)
        self.gamma_regularizer = regularizers.get(gamma_regularizer)
        self.beta_constraint = constraints.get(beta_constraint)
        self.gamma_constraint = constraints.get(gamma_constraint)
        self.renorm, self.renorm_clipping = renorm, renorm_clipping
        self.renorm_momentum = number("renorm_momentum", renorm_momentum, 0, 1)
        bounds = renorm_clipping or {}
        for bound, value in bounds.items():
            number(one_of("renorm_clipping", bound, ("rmin", "rmax", "dmax")), value)
        if "rmax" in bounds and bounds["rmax"] < bounds.get("rmin", 0):
            raise ValueError(f'In `renorm_clipping={bounds}`, "rmin" must be at most "rmax".')

    def build(self, input_shape: Shape) -> None:
        shape = (input_shape[axis_of(self.axis, len(input_shape))],)
        self.input_spec = InputSpec(ndim=len(input_shape), axes={self.axis: shape[0]})

        def statistic(name: str, initializer: Identifier) -> Variable:
            return self.add_weight(shape, initializer, trainable=False, name=name)

        self.gamma = add_named_weight(self, "gamma", shape) if self.scale else None
        self.beta = add_named_weight(self, "beta", shape) if self.center else None
        self.moving_mean = statistic("moving_mean", self.moving_mean_initializer)
        self.moving_variance = statistic("moving_variance", self.moving_variance_initializer)
        if self.renorm:
            stddev = initializers.Constant(ops.sqrt(self.moving_variance))
            self.moving_stddev = statistic("moving_stddev", stddev)
            self.renorm_mean = statistic("renorm_mean", self.moving_mean_initializer)
            self.renorm_stddev = statistic("renorm_stddev", stddev)

    def call(self, inputs: Tensor, training: bool = False, mask: Tensor | None = None) -> Tensor:
        x, axis = as_float(inputs), axis_of(self.axis, inputs.ndim)
        others = [each for each in range(x.ndim) if each != axis]

        def spread(per_channel: Any) -> Tensor:
            return per_channel.reshape(-1, *[1] * (x.ndim - axis - 1))

        gain: Any = 1.0 if self.gamma is None else self.gamma
        shift: Any = ops.zeros_like(self.moving_mean) if self.beta is None else self.beta
        mean, variance = self.moving_mean.value, self.moving_variance.value
        if training and self.trainable:
            real = None if mask is None else _lined_up(mask, x, axis)
            mean, variance = batch_moments(x, others, real)
            if self.renorm:
                r, d = self._renormalize(mean, ops.sqrt(variance + self.epsilon))
                gain, shift = gain * r, gain * d + shift
            else:
                _move(self.moving_variance, variance, self.momentum)
            _move(self.moving_mean, mean, self.momentum)
        return (x - spread(mean)) * spread(gain * ops.rsqrt(variance + self.epsilon)) + spread(
            shift
        )

    def _renormalize(self, mean: Tensor, stddev: Tensor) -> tuple[Tensor, Tensor]:
        """Return the factor and offset that make the batch's statistics act like running ones."""
        bounds = self.renorm_clipping or {}
        usual = ops.maximum(self.renorm_stddev, self.epsilon**0.5)
        r = ops.clip(stddev / usual, bounds.get("rmin"), bounds.get("rmax"))
        d = (mean - self.renorm_mean) / usual
        d = ops.clip(d, -bounds["dmax"], bounds["dmax"]) if "dmax" in bounds else d
        _move(self.renorm_mean, mean, self.renorm_momentum)
        _move(self.renorm_stddev, stddev, self.renorm_momentum)
        _move(self.moving_stddev, stddev, self.momentum)
        self.moving_variance.assign(ops.relu(self.moving_stddev**2 - self.epsilon))
        return ops.stop_gradient(r), ops.stop_gradient(d)


def _lined_up(mask: Tensor, x: Tensor, channels: int) -> Tensor:
    """Give a mask the rank of `x`. It has the first axes, or else all but the channels'."""
    leading = mask.shape + (1,) * (x.ndim - mask.ndim)
    for shape in (leading, (*mask.shape[:channels], 1, *mask.shape[channels:])):
        sizes = zip(shape, x.shape, strict=False)
        if len(shape) == x.ndim and all(size in (1, wanted) for size, wanted in sizes):
            return mask.reshape(shape)
    raise ValueError(f"The mask must have shape {x.shape[:-1]}, but has shape {mask.shape}.")


def _move(average: Variable, latest: Tensor, momentum: float) -> None:
    average.assign(average * momentum + latest * (1 - momentum))
