"""`tf.nn`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import deepkit
from deepkit import ops, random
from deepkit.compat.tf.math import ALSO_IN_NN
from deepkit.compat.tf.random import seeds
from deepkit.compat.tf.spelling import Names, each, functions, of_features, sizes
from deepkit.configs.arguments import Sizes
from deepkit.core.tensor import Tensor, TensorLike


def _spatial(name: str, value: Any, rank: int) -> Any:
    """TensorFlow's sizes may include a 1 for the batch in front, and one for the channels."""
    values = sizes(value)
    if len(values) == rank and (values[0], values[-1]) != (1, 1):
        raise NotImplementedError(f"`{name}` must be 1 for the batch and the channels: {value}.")
    return values[1:-1] if len(values) == rank else values[0] if len(values) == 1 else values


def conv2d(
    input: TensorLike, filters: TensorLike, strides: Sizes, padding: str, *, dilations: Any = None
) -> Tensor:
    strides, dilations = _spatial("strides", strides, 4), _spatial("dilations", dilations or 1, 4)
    return ops.conv(input, filters, strides, padding.lower(), "channels_last", dilations)


def conv2d_transpose(
    input: TensorLike, filters: TensorLike, output_shape: Any, strides: Sizes, padding: str = "SAME"
) -> Tensor:
    """It is the gradient of a convolution, which also settles where the padding goes."""
    like = ops.zeros(sizes(output_shape), ops.dtype(input))
    _, pull_back = deepkit.vjp(lambda x: conv2d(x, filters, strides, padding), like)
    return pull_back(ops.convert_to_tensor(input))[0]


def batch_normalization(
    x: TensorLike,
    mean: TensorLike,
    variance: TensorLike,
    offset: TensorLike,
    scale: TensorLike,
    variance_epsilon: float,
) -> Tensor:
    y = ops.subtract(x, mean) * ops.rsqrt(ops.add(variance, variance_epsilon))
    return y * (1 if scale is None else scale) + (0 if offset is None else offset)


def local_response_normalization(
    input: TensorLike, depth_radius: int = 5, bias: float = 1, alpha: float = 1, beta: float = 0.5
) -> Tensor:
    squares = ops.pad(ops.square(input), [(0, 0)] * 3 + [(depth_radius, depth_radius)])
    totals = ops.sum(ops.extract_sequences(squares, 2 * depth_radius + 1, 1), -1)
    return input / (bias + alpha * totals) ** beta


def pooling(op: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def pool(input: TensorLike, ksize: Sizes, strides: Sizes, padding: str) -> Tensor:
        rank = ops.ndim(input)
        if sizes(ksize)[:-1] == sizes(strides)[:-1] == (1,) * (rank - 1):  # across the channels
            rows = ops.reshape(input, (-1, ops.shape(input)[-1], 1))
            rows = op(rows, sizes(ksize)[-1], sizes(strides)[-1], padding.lower(), "channels_last")
            return rows.reshape(*ops.shape(input)[:-1], rows.shape[1])
        size, steps = _spatial("ksize", ksize, rank), _spatial("strides", strides, rank)
        return op(input, size, steps, padding.lower(), "channels_last")

    return pool


_NETWORKS = {
    **ALSO_IN_NN,
    **each(of_features, "elu relu relu6 selu silu swish"),
    **functions(
        avg_pool=pooling(ops.average_pool),
        avg_pool2d=pooling(ops.average_pool),
        bias_add=lambda value, bias: ops.add(value, bias),
        batch_normalization=batch_normalization,
        conv1d=lambda input, filters, stride, padding: ops.conv(
            input, filters, _spatial("stride", stride, 3), padding.lower(), "channels_last"
        ),
        conv2d=conv2d,
        conv2d_transpose=conv2d_transpose,
        depth_to_space=lambda input, block_size: ops.depth_to_space(input, block_size),
        depthwise_conv2d=lambda input, filter, strides, padding: ops.depthwise_conv(
            input, filter, _spatial("strides", strides, 4), padding.lower(), "channels_last"
        ),
        local_response_normalization=local_response_normalization,
        lrn=local_response_normalization,
        space_to_depth=lambda input, block_size: ops.space_to_depth(input, block_size),
        weighted_cross_entropy_with_logits=lambda labels, logits, pos_weight: (
            ops.softplus(ops.negative(logits)) * labels * pos_weight
            + ops.softplus(logits) * ops.subtract(1, labels)
        ),
        dropout=lambda x, rate, noise_shape=None, seed=None: random.dropout(
            x, rate, noise_shape, seeds(seed)
        ),
        embedding_lookup=lambda params, ids: ops.take(params, ids, 0),
        gelu=lambda features, approximate=False: ops.gelu(features, approximate),
        l2_loss=lambda t: ops.sum(ops.square(t)) / 2,
        leaky_relu=lambda features, alpha=0.2: ops.leaky_relu(features, alpha),
        max_pool=pooling(ops.max_pool),
        max_pool2d=pooling(ops.max_pool),
        moments=lambda x, axes, *, keepdims=False: ops.moments(x, axes, keepdims),
        sigmoid_cross_entropy_with_logits=lambda labels, logits: ops.binary_crossentropy(
            labels, logits, True
        ),
        softmax_cross_entropy_with_logits=lambda labels, logits, axis=-1: (
            ops.categorical_crossentropy(labels, logits, True, axis)
        ),
        sparse_softmax_cross_entropy_with_logits=lambda labels, logits: (
            ops.sparse_categorical_crossentropy(labels, logits, True)
        ),
    ),
}


NAMES: Names = {"tf.nn": _NETWORKS}
