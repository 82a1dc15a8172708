"""The few layers that these models need, and Keras lacks."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from deepkit import initializers, ops
from deepkit.configs.arguments import integer
from deepkit.configs.registry import Identifier
from deepkit.core.budget import afford
from deepkit.core.tensor import Shape, Tensor
from deepkit.layers.layer import Layer
from deepkit.layers.state import add_named_weight
from deepkit.symbolic import KerasTensor


def _or_filled(given: Tensor | None, ids: Tensor, name: str, fill: int) -> Tensor:
    if given is None:
        return ops.full_like(ids, fill)
    if given.shape != ids.shape:
        raise ValueError(f"`{name}` has shape {given.shape}, but `input_ids` {ids.shape}.")
    return given


class VisibleTokens(Layer):
    """Which tokens attention may read, `(batch, 1, tokens)`. Without a mask, all."""

    def call(self, ids: Tensor, attention_mask: Tensor | None = None) -> Tensor:
        return (_or_filled(attention_mask, ids, "attention_mask", 1) != 0)[:, None]


class TokenTypes(Layer):
    """Which text of a pair each token is from. Without `types`, the first."""

    def call(self, ids: Tensor, types: Tensor | None = None) -> Tensor:
        return _or_filled(types, ids, "token_type_ids", 0)


class TokenPositions(Layer):
    """Numbers the visible tokens from 0, so that padding on either side changes nothing."""

    def __init__(self, limit: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.limit = integer("limit", limit)

    def call(self, visible: Tensor) -> Tensor:
        if visible.shape[-1] > self.limit:
            raise ValueError(
                f"The model reads at most {self.limit} tokens, but got {visible.shape[-1]}. "
                f"`tokenizer(texts, length={self.limit})` cuts texts off there."
            )
        return ops.maximum(ops.cumsum(visible[:, 0].astype("int32"), axis=1) - 1, 0)

    def compute_output_spec(self, visible: KerasTensor) -> KerasTensor:
        """A trial length could be past the limit."""
        return KerasTensor((visible.shape[0], visible.shape[2]), np.dtype("int32"))


class FirstToken(Layer):
    """The features of each text's first visible token, [CLS], which stand for the whole text."""

    def call(self, features: Tensor, visible: Tensor) -> Tensor:
        first = ops.argmax(visible.astype("int32"), axis=-1, keepdims=True)
        return ops.take_along_axis(features, first, axis=1)[:, 0]


class TanhGELU(Layer):
    """GELU as approximated by tanh, with which GPT-2 was trained."""

    def call(self, inputs: Tensor) -> Tensor:
        return ops.gelu(inputs, approximate=True)


class TokenBias(Layer):
    """Adds a learnt number to each token's score."""

    def __init__(self, bias_initializer: Identifier = "zeros", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.bias_initializer = initializers.get(bias_initializer)

    def build(self, input_shape: Shape) -> None:
        self.bias = add_named_weight(self, "bias", input_shape[-1:])

    def call(self, inputs: Tensor) -> Tensor:
        return inputs + self.bias


class PatchTokens(Layer):
    """Lines patches up behind a class token, and adds a vector for each one's position.

    From `(batch, rows, columns, width)` to `(batch, 1 + rows * columns, width)`. The table of
    positions is for `side` by `side` patches, and is resized for any other grid.
    """

    def __init__(
        self, side: int, embeddings_initializer: Identifier = "random_normal", **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.side = integer("side", side)
        self.embeddings_initializer = initializers.get(embeddings_initializer)

    def build(self, input_shape: Shape) -> None:
        width, count = input_shape[-1], 1 + self.side**2
        self.class_token = add_named_weight(self, "class_token", (width,), "embeddings")
        self.positions = add_named_weight(self, "positions", (count, width), "embeddings")

    def call(self, patches: Tensor) -> Tensor:
        batch, rows, columns, width = patches.shape
        table = self.positions[1:].reshape(self.side, self.side, width)
        if (rows, columns) != (self.side, self.side):
            down, across = (ops.cast(_bicubic(self.side, n), table.dtype) for n in (rows, columns))
            table = across @ (down @ table.reshape(self.side, -1)).reshape(rows, self.side, width)
        first = ops.broadcast_to(self.class_token + self.positions[0], (batch, 1, width))
        return ops.concatenate([first, (patches + table).reshape(batch, rows * columns, width)], 1)


def _bicubic(old: int, new: int) -> np.ndarray:
    """Return the matrix that resizes as PyTorch does: Keys' cubic with a = -3/4, edges repeated."""
    afford(old * new, f"Resizing from {old:,} to {new:,}")
    matrix = np.zeros((new, old))
    for row in range(new):
        centre = (row + 0.5) * old / new - 0.5
        for tap in range(math.floor(centre) - 1, math.floor(centre) + 3):
            d = abs(tap - centre)
            weight = (1.25 * d - 2.25) * d**2 + 1 if d <= 1 else -0.75 * (d - 1) * (d - 2) ** 2
            matrix[row, min(max(tap, 0), old - 1)] += weight
    return matrix
