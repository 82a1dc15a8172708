"""Activations as layers of their own. Each keeps its input's shape."""

from __future__ import annotations

from typing import Any

import numpy as np

from deepkit import activations, constraints, initializers, ops, regularizers
from deepkit.configs.arguments import Axes, axes_of, checked_axes, number
from deepkit.configs.registry import Identifier
from deepkit.core.aliases import Nest
from deepkit.core.dtypes import float_info
from deepkit.core.tensor import Shape, Tensor, mask_of
from deepkit.layers.input_spec import InputSpec
from deepkit.layers.layer import Layer
from deepkit.layers.state import add_named_weight
from deepkit.ops.conversion import as_float


class Activation(Layer):
    """Applies an activation, given by its name or as a function.

    >>> layers.Activation("relu")(np.array([-1.0, 2.0]))
    Tensor([0., 2.])
    """

    supports_masking = True

    def __init__(self, activation: Identifier, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.activation = activations.get(activation)

    def call(self, inputs: Tensor) -> Tensor:
        return self.activation(inputs)


class ReLU(Layer):
    """`min(x, max_value)` above `threshold`, and `negative_slope * (x - threshold)` below it.

    >>> layers.ReLU(max_value=6)(np.array([-1.0, 2.0, 9.0]))
    Tensor([0., 2., 6.])
    """

    supports_masking = True

    def __init__(
        self,
        max_value: float | None = None,
        negative_slope: float = 0.0,
        threshold: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.max_value = None if max_value is None else number("max_value", max_value)
        self.negative_slope = number("negative_slope", negative_slope)
        self.threshold = number("threshold", threshold)

    def call(self, inputs: Tensor) -> Tensor:
        return activations.relu(inputs, self.negative_slope, self.max_value, self.threshold)


class LeakyReLU(Layer):
    """`x` where it is at least 0, and `negative_slope * x` elsewhere. Keras 2 calls that `alpha`.

    >>> layers.LeakyReLU(0.1)(np.array([-10.0, 2.0]))
    Tensor([-1.,  2.])
    """

    supports_masking = True

    def __init__(self, negative_slope: float = 0.3, **kwargs: Any) -> None:
        negative_slope = kwargs.pop("alpha", negative_slope)
        super().__init__(**kwargs)
        self.negative_slope = number("negative_slope", negative_slope)

    def call(self, inputs: Tensor) -> Tensor:
        return ops.leaky_relu(inputs, self.negative_slope)


class PReLU(Layer):
    """`max(x, 0) + alpha * min(x, 0)`, where `alpha` is learned (He and others, 2015).

    `alpha` has the shape of one sample, but size 1 along `shared_axes`. For images,
    `shared_axes=[1, 2]` gives one slope for each channel.

    >>> layers.PReLU("ones")(np.array([[-1.0, 2.0]]))
    Tensor([[-1.,  2.]])
    """

    supports_masking = True

    def __init__(
        self,
        alpha_initializer: Identifier = "Zeros",
        alpha_regularizer: Identifier = None,
        alpha_constraint: Identifier = None,
        shared_axes: Axes = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.alpha_initializer = initializers.get(alpha_initializer)
        self.alpha_regularizer = regularizers.get(alpha_regularizer)
        self.alpha_constraint = constraints.get(alpha_constraint)
        self.shared_axes = None if shared_axes is None else np.ravel(shared_axes).tolist()

    def build(self, input_shape: Shape) -> None:
        axes, shared = range(1, len(input_shape)), axes_of(self.shared_axes or (), len(input_shape))
        own = {axis: input_shape[axis] for axis in axes if axis not in shared}
        self.alpha = add_named_weight(self, "alpha", [own.get(axis, 1) for axis in axes])
        self.input_spec = InputSpec(ndim=len(input_shape), axes=own)

    def call(self, inputs: Tensor) -> Tensor:
        return ops.relu(inputs) - self.alpha * ops.relu(-inputs)


class ELU(Layer):
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere.

    >>> layers.ELU(2.0)(np.array([-50.0, 3.0]))
    Tensor([-2.,  3.])
    """

    supports_masking = True

    def __init__(self, alpha: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.alpha = number("alpha", alpha, -np.inf)

    def call(self, inputs: Tensor) -> Tensor:
        return ops.elu(inputs, self.alpha)


class Softmax(Layer):
    """`exp(x) / sum(exp(x))` along `axis`. Where `mask` is false, the probability is 0.

    >>> layers.Softmax()(np.array([[1.0, 1.0, 9.0]]), mask=np.array([[True, True, False]]))
    Tensor([[0.5, 0.5, 0. ]])
    """

    supports_masking = True

    def __init__(self, axis: Axes = -1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axis = checked_axes(axis)

    def call(self, inputs: Tensor, mask: Nest = None) -> Tensor:
        if mask is not None and mask is mask_of(inputs):  # a sequence's mask has the first axes
            hides_rivals = min(axes_of(self.axis, inputs.ndim)) < mask.ndim
            mask = ops.expand_dims(mask, range(mask.ndim, inputs.ndim)) if hides_rivals else None
        return masked_softmax(inputs, mask, self.axis)

    def compute_mask(self, inputs: Nest, mask: Nest = None) -> Nest:
        return mask_of(inputs)


def hide(scores: Tensor, mask: Nest) -> Tensor:
    """Lower the scores where `mask` is false, so far that a softmax gives them nothing."""
    sizes = zip(reversed(mask.shape), reversed(scores.shape), strict=False)
    if mask.ndim > scores.ndim or any(size not in (1, wanted) for size, wanted in sizes):
        raise ValueError(
            f"A mask of shape {mask.shape} doesn't fit scores of shape {scores.shape}."
        )
    # Not minus infinity, which would make NaN of a row that is hidden as a whole.
    return ops.where(mask, scores, max(-1e9, float(float_info(scores.dtype).min) / 2))


def masked_softmax(scores: Tensor, mask: Nest, axis: Axes = -1) -> Tensor:
    """Return the softmax over the places where `mask` is true, and 0 at the others."""
    if mask is None:
        return ops.softmax(scores, axis)
    mask = ops.convert_to_tensor(mask)
    mask = mask if mask.dtype == bool else mask > 0.5
    return ops.where(mask, ops.softmax(hide(as_float(scores), mask), axis), 0)
