"""What earlier versions of Keras computed and today's can't.

Saved files name these classes, so each keeps its name and its arguments.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from deepkit import layers, ops, optimizers, regularizers
from deepkit.configs.arguments import number
from deepkit.configs.registry import Identifier
from deepkit.core.aliases import Nest
from deepkit.core.budget import afford
from deepkit.core.tensor import Tensor, TensorLike, masked
from deepkit.ops.conversion import as_float
from deepkit.optimizers.schedules import LearningRate
from deepkit.symbolic import operation


@operation
def resize_from_corner(x: TensorLike, axis: int, size: int) -> Tensor:
    """Interpolate linearly as TensorFlow 1 did: new pixel `i` lies at the old `i / scale`."""
    x = as_float(x)
    afford(size, f"Resizing to {size:,}", 64)
    places = np.arange(size) * x.shape[axis] / size
    left = places.astype(int)
    share = (places - left).astype(x.dtype).reshape(-1, *[1] * (x.ndim - axis - 1))
    right = np.minimum(left + 1, x.shape[axis] - 1)
    return ops.take(x, left, axis) * (1 - share) + ops.take(x, right, axis) * share


class LegacyUpSampling2D(layers.UpSampling2D):
    """Bilinear enlargement that aligns the first pixels, rather than the images' edges."""

    def call(self, inputs: Tensor) -> Tensor:
        for axis, factor in zip(self._axes, np.broadcast_to(self.size, 2), strict=True):
            inputs = resize_from_corner(inputs, axis, inputs.shape[axis] * int(factor))
        return inputs


class LegacyBidirectional(layers.Bidirectional):
    """At a masked step, each direction repeats its last output, where today's gives zeros."""

    def __init__(self, layer: layers.Layer, **kwargs: Any) -> None:
        super().__init__(layer, **kwargs)
        self.forward_layer.zero_output_for_mask = self.backward_layer.zero_output_for_mask = False


class LegacyMultiHeadAttention(layers.MultiHeadAttention):
    """Heeds only its `attention_mask`: its inputs' masks are neither used nor passed on."""

    supports_masking = False

    def call(  # type: ignore[override]
        self,
        query: Tensor,
        value: Tensor,
        key: Tensor | None = None,
        attention_mask: TensorLike = None,
        return_attention_scores: bool = False,
        training: bool | None = None,
    ) -> Nest:
        masks = (None, None, None, attention_mask)
        return super().call(query, value, key, *masks, return_attention_scores, training)


class LegacyMerge(layers.Layer):
    """Merges as `layer` does, masked steps included.

    A step of the result is real only if no input masks it; without `keeps_mask`, every step is.
    """

    supports_masking = True

    def __init__(self, layer: layers.Layer, keeps_mask: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.layer, self.keeps_mask = layer, keeps_mask

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        return masked(self.layer([masked(x, None) for x in inputs]), None)

    def compute_mask(self, inputs: Nest, mask: Nest = None) -> Nest:
        masks = [each for each in mask or () if each is not None and self.keeps_mask]
        rank = inputs[0].ndim
        if masks and isinstance(self.layer, layers.Concatenate) and (self.layer.axis + 1) % rank:
            return self.layer.compute_mask(inputs, mask)  # the steps follow each other
        return functools.reduce(operator.and_, masks) if masks else None


class SummedOverBatch(regularizers.Regularizer):
    """A penalty on activity that grows with the batch. A layer divides any by the batch's size."""

    def __init__(self, regularizer: Identifier) -> None:
        self.regularizer = regularizers.get(regularizer)

    def __call__(self, x: Any) -> Tensor:
        return self.regularizer(x) * (len(x) if x.ndim else 1)


class LegacyNadam(optimizers.Nadam):
    """Nadam whose momentum warms up as `beta_1 * (1 - 0.96**(step * schedule_decay) / 2)`."""

    def __init__(
        self, learning_rate: LearningRate = 0.002, schedule_decay: float = 0.004, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.schedule_decay = number("schedule_decay", schedule_decay)

    def _momentum(self, step: Tensor) -> Tensor:
        return super()._momentum(step * self.schedule_decay)
