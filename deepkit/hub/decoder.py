"""GPT-2 a few tokens at a time, with the keys and values of earlier ones in a cache.

The compiled step only reads the cache, and returns what is to be added to it, so nothing large is
copied. The cache has a fixed size and the positions are tensors: no length compiles anew.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from deepkit import ops
from deepkit.compiler.jit import Compiled
from deepkit.core.phase import learning_phase
from deepkit.core.tensor import Tensor
from deepkit.layers.basic.activation import hide

_STEP = "__decoding_step__"  # the model's attribute that keeps it
_SHORT, _LONG = 32, 128  # tokens of a prompt that one step reads
_LEAST_ROOM, _GROWTH = 256, 4  # of the cache: attention reads all of it, and each size compiles


def _blocks(model: Any) -> list[str]:
    names = {layer.name for layer in model.layers}
    blocks = (f"block{n}" for n in itertools.count(1))
    return list(itertools.takewhile(lambda block: f"{block}_attention" in names, blocks))


def _step(
    model: Any, ids: Tensor, positions: Tensor, filled: Tensor, cache: Sequence[Any]
) -> tuple[Tensor, Tensor]:
    """Return the scores after the last of `ids`, and each block's keys and values for them all.

    `ids` and `positions` are `(batch, new)`; padding has a position below 0. Each row has `filled`
    places of the cache, whose arrays are `(batch, heads, room, depth)`.
    """
    layer = {each.name: each for each in model.layers}
    x = layer["token_embedding"](ids) + layer["position_embedding"](ops.maximum(positions, 0))
    sees_old = (ops.arange(cache[0][0].shape[2]) < filled[:, None])[:, None, None]
    sees_new = ((positions[:, None] >= 0) & (positions[:, None] <= positions[..., None]))[:, None]
    additions = []
    for block, (keys, values) in zip(_blocks(model), cache, strict=True):
        attention, y = layer[f"{block}_attention"], layer[f"{block}_attention_norm"](x)
        projections = attention.query_dense, attention.key_dense, attention.value_dense
        query, key, value = (ops.swapaxes(dense(y), 1, 2) for dense in projections)
        query = query * query.shape[-1] ** -0.5
        old = hide(query @ ops.swapaxes(keys, 2, 3), sees_old)
        new = hide(query @ ops.swapaxes(key, 2, 3), sees_new)
        weights, room = ops.softmax(ops.concatenate([old, new], -1)), old.shape[-1]
        mixed = weights[..., :room] @ values + weights[..., room:] @ value
        x = x + attention.output_dense(ops.swapaxes(mixed, 1, 2))
        additions.append(ops.stack([key, value]))

        y = layer[f"{block}_mlp_up"](layer[f"{block}_mlp_norm"](x))
        x = x + layer[f"{block}_mlp_down"](layer[f"{block}_mlp_activation"](y))
    scores = layer["token_embedding"](layer["features"](x[:, -1]), reverse=True)
    return scores.astype("float32"), ops.stack(additions)


class Decoder:
    """Reads a batch of texts piece by piece, `most` tokens of each in all."""

    def __init__(self, model: Any, batch: int, most: int) -> None:
        if _STEP not in vars(model):
            vars(model)[_STEP] = Compiled(
                functools.partial(_step, model), "generate", head_start=12
            )
        self.step, room = vars(model)[_STEP], _LEAST_ROOM
        while room < most:
            room *= _GROWTH
        room = min(room, model.get_layer("positions").limit)
        first = model.get_layer("block1_attention")
        shape = len(_blocks(model)), 2, batch, first.num_heads, room, first.key_dim
        self.cache, self.filled = np.zeros(shape, first.compute_dtype), np.zeros(batch, "int32")
        self.parts = [tuple(block) for block in self.cache]

    def read(self, rows: Sequence[Sequence[int]]) -> np.ndarray:
        """Take in more tokens of each text. Return the scores for the next, `(batch, tokens)`."""
        longest = max(map(len, rows))
        longs, shorts = divmod(-(-longest // _SHORT), _LONG // _SHORT)
        sizes = [1] if longest == 1 else [_SHORT] * shorts + [_LONG] * longs
        # Padding goes on the left, so that all texts end in the last column of the last step.
        ids = np.zeros((len(rows), sum(sizes)), "int32")
        positions = np.full_like(ids, -1)
        for n, row in enumerate(rows):
            start = ids.shape[1] - len(row)
            ids[n, start:], positions[n, start:] = row, self.filled[n] + np.arange(len(row))
        for start, end in itertools.pairwise([0, *itertools.accumulate(sizes)]):
            piece, places = ids[:, start:end], positions[:, start:end]
            with learning_phase(False):
                scores, additions = self.step(piece, places, self.filled, self.parts)
            row_of, column = np.nonzero(places >= 0)
            added = np.asarray(additions)[:, :, row_of, :, column]
            self.cache[:, :, row_of, :, places[row_of, column]] = added
            self.filled = self.filled + (places >= 0).sum(axis=1, dtype="int32")
        return np.asarray(scores)
