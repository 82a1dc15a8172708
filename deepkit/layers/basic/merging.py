"""Layers that combine a list of tensors into one."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from deepkit import ops
from deepkit.configs.arguments import Axes, axis_of, checked_axes, integers
from deepkit.core.aliases import Nest
from deepkit.core.tensor import Tensor, TensorLike, mask_of
from deepkit.layers.calling import Args, Kwargs, check_and_build, prepare
from deepkit.layers.layer import Layer


class _Merge(Layer):
    """Merges elementwise. Sizes of 1 broadcast, and missing axes are added behind the batch's."""

    supports_masking = True
    _takes_two: ClassVar[bool] = False

    def _merge(self, inputs: list[Tensor]) -> Tensor:
        raise NotImplementedError

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        rank = max(x.ndim for x in inputs)
        aligned = [
            ops.expand_dims(x, range(1, 1 + rank - x.ndim)) if 0 < x.ndim < rank else x
            for x in inputs
        ]
        for sizes in zip(*(x.shape[1:] for x in aligned if x.ndim), strict=True):
            if len(set(sizes) - {1}) > 1:
                raise ValueError(
                    f"The shapes must agree, but sizes {' and '.join(map(str, sizes))} meet. A "
                    "Dense layer or a 1x1 convolution changes the channels of a shortcut, and "
                    '`padding="same"` keeps the height and width.'
                )
        return self._merge(aligned)

    def compute_mask(self, inputs: Nest, mask: Nest = None) -> Nest:
        """A step is real if it is so in any input."""
        masks = _one_for_each(inputs, mask)
        return None if any(each is None for each in masks) else _either(masks)


def _one_for_each(inputs: Nest, masks: Nest) -> Sequence[Tensor | None]:
    if masks is None:
        return [None]
    if not all(isinstance(x, (list, tuple)) for x in (inputs, masks)) or len(masks) != len(inputs):
        raise ValueError("Pass a list of tensors, and a list with a mask or None for each of them.")
    return masks


def _either(masks: Sequence[Any]) -> Tensor:
    return functools.reduce(ops.logical_or, masks)


@prepare.register
def _check_arguments(layer: _Merge, args: Args, kwargs: Kwargs) -> None:
    if len(args) != 1 or not isinstance(args[0], (list, tuple)) or not args[0]:
        raise ValueError(f"Pass the tensors in one list: `{type(layer).__name__}()([a, b])`.")
    if layer._takes_two and len(args[0]) != 2:
        raise ValueError(f"Expected a list of 2 tensors, but got {len(args[0])}.")
    check_and_build(layer, args, kwargs)


class Add(_Merge):
    """The elementwise sum of tensors of one shape, as in a residual connection.

    >>> layers.Add()([np.ones((1, 2)), np.ones((1, 2))])
    Tensor([[2., 2.]])
    """

    def _merge(self, inputs: list[Tensor]) -> Tensor:
        return functools.reduce(operator.add, inputs)


class Subtract(_Merge):
    """The first of two tensors minus the second.

    >>> layers.Subtract()([np.zeros((1, 2)), np.ones((1, 2))])
    Tensor([[-1., -1.]])
    """

    _takes_two = True

    def _merge(self, inputs: list[Tensor]) -> Tensor:
        return inputs[0] - inputs[1]


class Average(_Merge):
    """The elementwise mean of tensors of one shape, as for an ensemble of models.

    >>> layers.Average()([np.zeros((1, 2)), np.ones((1, 2))])
    Tensor([[0.5, 0.5]])
    """

    def _merge(self, inputs: list[Tensor]) -> Tensor:
        return functools.reduce(operator.add, inputs) / len(inputs)


def _real_steps(x: Tensor) -> Tensor | None:
    """Return the mask of `x`, with an axis for the features."""
    return None if mask_of(x) is None else ops.expand_dims(mask_of(x), -1)


class Multiply(_Merge):
    """The elementwise product of tensors of one shape. Masked steps are left out of it.

    >>> layers.Multiply()([np.array([[2.0, 3.0]]), np.array([[4.0, 5.0]])])
    Tensor([[ 8., 15.]])
    """

    def _merge(self, inputs: list[Tensor]) -> Tensor:
        masks = [_real_steps(x) for x in inputs]
        pairs = zip(inputs, masks, strict=True)
        factors = [x if real is None else ops.where(real, x, 1) for x, real in pairs]
        product, real = functools.reduce(operator.mul, factors), self.compute_mask(inputs, masks)
        return product if real is None else ops.where(real, product, 0)


class _Extreme(_Merge):
    _choose: ClassVar[Callable[..., Tensor]]

    def _merge(self, inputs: list[Tensor]) -> Tensor:
        best, has_best = inputs[0], _real_steps(inputs[0])
        for x in inputs[1:]:
            real = _real_steps(x)
            x = x if real is None else ops.where(real, x, best)
            best = best if has_best is None else ops.where(has_best, best, x)
            best, has_best = (
                type(self)._choose(best, x),
                self.compute_mask([best, x], [has_best, real]),
            )
        return best


class Maximum(_Extreme):
    """The elementwise maximum of tensors of one shape. Masked steps are left out of it.

    >>> layers.Maximum()([np.array([[2.0, 5.0]]), np.array([[4.0, 3.0]])])
    Tensor([[4., 5.]])
    """

    _choose = ops.maximum


class Minimum(_Extreme):
    """The elementwise minimum of tensors of one shape. Masked steps are left out of it.

    >>> layers.Minimum()([np.array([[2.0, 5.0]]), np.array([[4.0, 3.0]])])
    Tensor([[2., 3.]])
    """

    _choose = ops.minimum


class Dot(_Merge):
    """For each sample, the dot products of two tensors along `axes`: one for both, or a pair.

    The result has the other axes of the first and then those of the second; for two vectors it is
    `(batch, 1)`. With `normalize`, it holds the cosines of the angles.

    >>> layers.Dot(axes=(2, 1))([deepkit.Input((5, 3)), deepkit.Input((3, 7))]).shape
    (None, 5, 7)
    """

    _takes_two = True

    def __init__(self, axes: Axes, normalize: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        integers("axes", axes, 2, minimum=-64)
        self.axes, self.normalize = axes, normalize

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        a, b = inputs
        i, j = map(axis_of, integers("axes", self.axes, 2, minimum=-64), (a.ndim, b.ndim))
        if 0 in (i, j):
            raise ValueError(f"`axes={self.axes}` names the batch axis. The features are axis 1.")
        if a.shape[i] != b.shape[j]:
            raise ValueError(
                f"`axes={self.axes}` must have equal sizes, but has {a.shape[i]} and {b.shape[j]}."
            )
        if self.normalize:
            a, b = ops.normalize(a, i), ops.normalize(b, j)
        a, b = ops.moveaxis(a, i, -1), ops.moveaxis(b, j, 1)
        rows, columns = a.shape[1:-1], b.shape[2:]
        a = a.reshape(len(a), math.prod(rows), a.shape[-1])
        product = a @ b.reshape(*b.shape[:2], math.prod(columns))
        return product.reshape(len(product), *(rows + columns or [1]))

    def compute_mask(self, inputs: Nest, mask: Nest = None) -> None:
        return None


class Concatenate(_Merge):
    """Joins tensors along `axis`. Their other sizes must agree.

    >>> layers.Concatenate()([deepkit.Input((7, 2)), deepkit.Input((7, 3))]).shape
    (None, 7, 5)
    """

    def __init__(self, axis: int = -1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axis = checked_axes(axis)

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        axis = axis_of(self.axis, inputs[0].ndim)
        if len({(x.ndim, x.shape[:axis], x.shape[axis + 1 :]) for x in inputs}) > 1:
            raise ValueError(
                f"The shapes must agree in all axes but axis {self.axis}. Flatten the tensors, or "
                'match their sizes with `padding="same"`, Cropping or ZeroPadding.'
            )
        return ops.concatenate(inputs, axis)

    def compute_mask(self, inputs: Nest, mask: Nest = None) -> Nest:
        """Masks are joined along an axis that they have. Without one, each step counts as real."""
        masks = _one_for_each(inputs, mask)
        rank = max((each.ndim for each in masks if each is not None), default=None)
        if rank is None:
            return None
        masks = [
            ops.ones_like(x[..., *[0] * (x.ndim - rank)], "bool") if each is None else each
            for x, each in zip(inputs, masks, strict=True)
        ]
        axis = axis_of(self.axis, inputs[0].ndim)
        return ops.concatenate(masks, axis) if axis < rank else _either(masks)


def add(inputs: Sequence[TensorLike], **kwargs: Any) -> Tensor:
    """Make an `Add` layer and call it.

    >>> layers.add([np.ones((1, 1)), np.ones((1, 1))])
    Tensor([[2.]])
    """
    return Add(**kwargs)(inputs)


def concatenate(inputs: Sequence[TensorLike], axis: int = -1, **kwargs: Any) -> Tensor:
    """Make a `Concatenate` layer and call it.

    >>> layers.concatenate([np.zeros((1, 1)), np.ones((1, 1))])
    Tensor([[0., 1.]])
    """
    return Concatenate(axis, **kwargs)(inputs)


def subtract(inputs: Sequence[TensorLike], **kwargs: Any) -> Tensor:
    """Make a `Subtract` layer and call it.

    >>> layers.subtract([np.array([[2.0]]), np.array([[3.0]])])
    Tensor([[-1.]])
    """
    return Subtract(**kwargs)(inputs)


def average(inputs: Sequence[TensorLike], **kwargs: Any) -> Tensor:
    """Make an `Average` layer and call it.

    >>> layers.average([np.array([[2.0]]), np.array([[3.0]])])
    Tensor([[2.5]])
    """
    return Average(**kwargs)(inputs)


def multiply(inputs: Sequence[TensorLike], **kwargs: Any) -> Tensor:
    """Make a `Multiply` layer and call it.

    >>> layers.multiply([np.array([[2.0]]), np.array([[3.0]])])
    Tensor([[6.]])
    """
    return Multiply(**kwargs)(inputs)


def maximum(inputs: Sequence[TensorLike], **kwargs: Any) -> Tensor:
    """Make a `Maximum` layer and call it.

    >>> layers.maximum([np.array([[2.0]]), np.array([[3.0]])])
    Tensor([[3.]])
    """
    return Maximum(**kwargs)(inputs)


def minimum(inputs: Sequence[TensorLike], **kwargs: Any) -> Tensor:
    """Make a `Minimum` layer and call it.

    >>> layers.minimum([np.array([[2.0]]), np.array([[3.0]])])
    Tensor([[2.]])
    """
    return Minimum(**kwargs)(inputs)


def dot(inputs: Sequence[TensorLike], axes: Axes = -1, **kwargs: Any) -> Tensor:
    """Make a `Dot` layer and call it.

    >>> layers.dot([np.array([[1.0, 2.0]]), np.array([[3.0, 4.0]])])
    Tensor([[11.]])
    """
    return Dot(axes, **kwargs)(inputs)
