"""Attention with one head: each query takes a weighted mean of the values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from deepkit import ops, random
from deepkit.configs.arguments import number
from deepkit.core.aliases import Nest
from deepkit.core.errors import one_of
from deepkit.core.tensor import Shape, Tensor
from deepkit.layers.basic.activation import masked_softmax
from deepkit.layers.calling import Args, Kwargs, check_and_build, prepare
from deepkit.layers.layer import Layer


def lags(queries: int, keys: int) -> Tensor:
    """Return `(queries, keys)`: how many steps each key lies before each query."""
    return ops.arange(queries)[:, None] - ops.arange(keys)


class Attention(Layer):
    """`softmax(query @ key.T) @ value`, called on `[query, value]` or `[query, value, key]`.

    The query is `(batch, queries, depth)`, the value `(batch, steps, features)`, the key (by
    default the value) `(batch, steps, depth)`, and the result `(batch, queries, features)`.
    `use_scale` learns a factor for the scores. With `score_mode="concat"`, a score is a learned
    multiple of `sum(tanh(query + key))` (Luong and others, 2015).

    Masked values get no attention, and masked queries give zeros. In a call, `use_causal_mask`
    hides later steps from each query, and `return_attention_scores` also returns the softmax.

    >>> query, value = deepkit.Input((5, 8)), deepkit.Input((9, 8))
    >>> [x.shape for x in layers.Attention()([query, value], return_attention_scores=True)]
    [(None, 5, 8), (None, 5, 9)]
    """

    supports_masking = True

    def __init__(
        self,
        use_scale: bool = False,
        score_mode: str = "dot",
        dropout: float = 0.0,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.use_scale = use_scale
        self.score_mode = one_of("score_mode", score_mode, ("dot", "concat"))
        self.dropout, self.seed = number("dropout", dropout, 0, 1), seed
        self.seed_generator = random.SeedGenerator(seed)

    def build(self, input_shape: Sequence[Shape]) -> None:
        self.scale = self.add_weight((), "ones", name="scale") if self.use_scale else None
        if self.score_mode == "concat":
            self.concat_score_weight = self.add_weight((), "ones", name="concat_score_weight")

    def _scores(self, query: Tensor, key: Tensor) -> Tensor:
        scale: Any = 1 if self.scale is None else self.scale
        if self.score_mode == "dot":
            return query @ ops.swapaxes(key, -1, -2) * scale
        return self.concat_score_weight * ops.sum(ops.tanh(scale * _pair_sums(query, key)), -1)

    def call(
        self,
        inputs: Sequence[Tensor],
        mask: Nest = None,
        training: bool = False,
        return_attention_scores: bool = False,
        use_causal_mask: bool = False,
    ) -> Nest:
        query, value, key = inputs[0], inputs[1], inputs[-1]
        if query.shape[-1] != key.shape[-1] or key.shape[:-1] != value.shape[:-1]:
            raise ValueError(
                "The key, which is the value unless given, needs the query's last size and the "
                "value's other sizes. A Dense layer can change a last size."
            )
        if mask is not None and not (isinstance(mask, (list, tuple)) and len(mask) >= 2):
            raise ValueError("`mask` must be a list, `[query_mask, value_mask]`. Each may be None.")
        query_mask, value_mask = mask[:2] if mask else (None, None)
        visible = None
        if value_mask is not None:
            visible = ops.expand_dims(ops.cast(value_mask, "bool"), -2)
        if use_causal_mask:
            earlier = lags(query.shape[-2], key.shape[-2]) >= 0
            visible = earlier if visible is None else visible & earlier
        weights = masked_softmax(self._scores(query, key), visible)
        if training:
            weights = random.dropout(weights, self.dropout, seed=self.seed_generator)
        result = weights @ value
        if query_mask is not None:
            result = ops.where(ops.expand_dims(ops.cast(query_mask, "bool"), -1), result, 0)
        return (result, weights) if return_attention_scores else result

    def compute_mask(self, inputs: Nest, mask: Nest = None) -> Nest:
        return None if mask is None else mask[0]


@prepare.register
def _check_arguments(layer: Attention, args: Args, kwargs: Kwargs) -> None:
    if not isinstance(args[0], (list, tuple)) or len(args[0]) not in (2, 3):
        raise ValueError("Pass one list, `[query, value]` or `[query, value, key]`.")
    check_and_build(layer, args, kwargs)


class AdditiveAttention(Attention):
    """Like `Attention`, with the scores `sum(scale * tanh(query + key))` (Bahdanau, 2015).

    With `use_scale`, `scale` is a learned vector.

    >>> layers.AdditiveAttention()([deepkit.Input((5, 8)), deepkit.Input((9, 8))]).shape
    (None, 5, 8)
    """

    __not_in_config__ = frozenset({"score_mode"})

    def __init__(self, use_scale: bool = True, dropout: float = 0.0, **kwargs: Any) -> None:
        super().__init__(use_scale, "concat", dropout, **kwargs)

    def build(self, input_shape: Sequence[Shape]) -> None:
        self.scale = self.add_weight(input_shape[0][-1:], name="scale") if self.use_scale else None

    def _scores(self, query: Tensor, key: Tensor) -> Tensor:
        terms = ops.tanh(_pair_sums(query, key))
        return ops.sum(terms if self.scale is None else self.scale * terms, -1)


def _pair_sums(query: Tensor, key: Tensor) -> Tensor:
    """Return `(..., queries, keys, depth)`: each query plus each key."""
    return ops.expand_dims(query, -2) + ops.expand_dims(key, -3)
