"""Attention: each query takes a mean of the values, weighted by how well their keys match it."""

from __future__ import annotations

from deepkit.core.dtypes import float_info
from deepkit.core.errors import refuse_unbuilt
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops.arrays import diagonals, shapes
from deepkit.ops.contractions import einsum
from deepkit.ops.conversion import promote_floats
from deepkit.ops.elementwise.logic import where
from deepkit.ops.elementwise.trigonometry import tanh
from deepkit.ops.neural.nonlinear import softmax
from deepkit.symbolic import operation


@operation
def dot_product_attention(
    query: TensorLike,
    key: TensorLike,
    value: TensorLike,
    bias: TensorLike = None,
    mask: TensorLike = None,
    scale: float | None = None,
    is_causal: bool = False,
    flash_attention: bool | None = None,
    attn_logits_soft_cap: float | None = None,
) -> Tensor:
    """Return `softmax(scale * query @ key.T + bias) @ value` for each head.

    `query` is `(batch, T, heads, depth)`. `key` and `value` are `(batch, S, heads, depth)`, or have
    fewer heads that groups of queries share. `bias` and `mask` broadcast to `(batch, heads, T, S)`.
    `scale` defaults to `depth ** -0.5`. `is_causal` hides the keys after a query's own place.

    >>> x = ops.ones((2, 5, 4, 8))
    >>> ops.dot_product_attention(x, x, x, is_causal=True).shape
    (2, 5, 4, 8)
    """
    refuse_unbuilt("flash attention", flash_attention=flash_attention)
    q, k, v = promote_floats(query, key, value)
    if not q.ndim == k.ndim == v.ndim == 4 or k.shape[:3] != v.shape[:3] or q.shape[2] % k.shape[2]:
        raise ValueError(
            "Attention takes a query (batch, T, heads, depth), and a key and a value (batch, S, "
            f"heads, depth), but got the shapes {q.shape}, {k.shape} and {v.shape}."
        )
    k, v = (shapes.repeat(x, q.shape[2] // x.shape[2], 2) for x in (k, v))
    scores = einsum("btnh,bsnh->bnts", q * (q.shape[3] ** -0.5 if scale is None else scale), k)
    if bias is not None:
        scores = scores + bias
    if attn_logits_soft_cap is not None:
        scores = attn_logits_soft_cap * tanh(scores / attn_logits_soft_cap)
    hidden = float(float_info(scores.dtype).min)  # finite, so a query that sees nothing gets no NaN
    if mask is not None:
        scores = where(mask, scores, hidden)
    if is_causal:
        scores = where(diagonals.tri(q.shape[1], k.shape[1], dtype="bool"), scores, hidden)
    return einsum("bnts,bsnh->btnh", softmax(scores), v)
