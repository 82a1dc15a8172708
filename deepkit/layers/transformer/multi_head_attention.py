"""Attention with several heads, each on its own learned projections of the inputs."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from deepkit import constraints, initializers, ops, regularizers
from deepkit.configs.arguments import Axes, axes_of, integer, number
from deepkit.configs.configurable import as_plain, is_built_in
from deepkit.configs.registry import Config, Identifier
from deepkit.core.aliases import Nest
from deepkit.core.errors import refuse_unbuilt
from deepkit.core.phase import is_training, learning_phase
from deepkit.core.tensor import Shape, Tensor, TensorLike
from deepkit.layers.basic.activation import Softmax, hide
from deepkit.layers.basic.dropout import Dropout
from deepkit.layers.basic.einsum_dense import EinsumDense
from deepkit.layers.calling import Args, Kwargs, check_and_build, prepare
from deepkit.layers.layer import Layer
from deepkit.layers.transformer.attention import lags


class _Heads(Layer):
    supports_masking = True
    __not_in_config__ = frozenset({"flash_attention", "output_shape"})
    _attribute: ClassVar[str]  # how Keras, and so a saved file, names the projections

    def __init__(
        self,
        dropout: float = 0.0,
        use_bias: bool = True,
        sliding_window: int | None = None,
        flash_attention: bool | None = None,
        kernel_initializer: Identifier = "glorot_uniform",
        bias_initializer: Identifier = "zeros",
        kernel_regularizer: Identifier = None,
        bias_regularizer: Identifier = None,
        activity_regularizer: Identifier = None,
        kernel_constraint: Identifier = None,
        bias_constraint: Identifier = None,
        use_gate: bool = False,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        refuse_unbuilt("flash attention", flash_attention=flash_attention)
        super().__init__(**kwargs)
        self.dropout, self.seed = number("dropout", dropout, 0, 1), seed
        self.use_bias, self.use_gate = use_bias, use_gate
        self.sliding_window = (
            None if sliding_window is None else integer("sliding_window", sliding_window)
        )
        self.kernel_initializer = initializers.get(kernel_initializer)
        self.bias_initializer = initializers.get(bias_initializer)
        self.kernel_regularizer = regularizers.get(kernel_regularizer)
        self.bias_regularizer = regularizers.get(bias_regularizer)
        self.kernel_constraint = constraints.get(kernel_constraint)
        self.bias_constraint = constraints.get(bias_constraint)
        self._projections_regularizer = regularizers.get(activity_regularizer)

    def _dense(self, name: str, shape: Shape, takes: int, gives: Shape, **options: Any) -> Layer:
        """Make the layer that maps the last `takes` axes of `shape` to the sizes `gives`."""
        kept, taken, given = "abcdefgh"[: len(shape) - takes], "mn"[:takes], "stuvwx"[: len(gives)]
        dense = EinsumDense(
            f"{kept}{taken},{taken}{given}->{kept}{given}",
            (*[None] * (len(kept) - 1), *gives),
            bias_axes=given if self.use_bias else None,
            kernel_initializer=_afresh(self.kernel_initializer),
            bias_initializer=_afresh(self.bias_initializer),
            kernel_regularizer=self.kernel_regularizer,
            bias_regularizer=self.bias_regularizer,
            activity_regularizer=self._projections_regularizer,
            kernel_constraint=self.kernel_constraint,
            bias_constraint=self.bias_constraint,
            trainable=self.trainable,
            dtype=self.dtype_policy,
            name=name,
            **options,
        )
        dense.build(shape)
        return dense

    def _add_sublayers(
        self, shapes: Sequence[Shape], sizes: Sequence[Shape], outputs: Shape, axes: Axes = None
    ) -> None:
        """`shapes` and `sizes`, which are `(heads, depth)`, belong to query, key and value."""
        query_shape, rank = shapes[0], len(shapes[0])
        if rank < 3 or any(len(shape) != rank for shape in shapes):
            raise ValueError(
                "The query, key and value must all be like (batch, steps, features), but have the "
                f"shapes {', '.join(map(str, shapes))}."
            )
        self._axes = tuple(range(1, rank - 1)) if axes is None else axes_of(axes, rank)
        if not set(self._axes) <= set(range(1, rank - 1)):
            raise ValueError(f"`attention_axes={axes}` can't hold the batch's or the last axis.")

        def add(role: str, dense: Layer) -> None:
            setattr(self, self._attribute.format(role), dense)

        add("query", self._dense("query", query_shape, 1, sizes[0]))
        add("key", self._dense("key", shapes[1], 1, sizes[1]))
        mixed = sizes[0][0], sizes[2][1]
        if self.use_gate:
            self._gate_dense = self._dense("gate", query_shape, 1, mixed, activation="sigmoid")
        add("value", self._dense("value", shapes[2], 1, sizes[2]))
        self._softmax = Softmax(tuple(range(-len(self._axes), 0)), dtype=self.dtype_policy)
        self._dropout_layer = Dropout(self.dropout, seed=self.seed, dtype=self.dtype_policy)
        add("output", self._dense("attention_output", (*query_shape[:-1], *mixed), 2, outputs))

    def _project(self, role: str, x: Tensor) -> Tensor:
        return getattr(self, self._attribute.format(role))(x)

    def call(
        self,
        query: Tensor,
        value: Tensor,
        key: Tensor | None = None,
        query_mask: TensorLike = None,
        value_mask: TensorLike = None,
        key_mask: TensorLike = None,
        attention_mask: TensorLike = None,
        return_attention_scores: bool = False,
        training: bool | None = None,
        use_causal_mask: bool = False,
    ) -> Nest:
        key = value if key is None else key
        if key.shape[1:-1] != value.shape[1:-1]:
            raise ValueError(
                f"Each value needs a key, but the value has shape {value.shape} and the key "
                f"{key.shape}. The order of the arguments is query, value, key."
            )
        sides = (query_mask, -1), (value_mask, -2), (key_mask, -2)
        masks = [ops.expand_dims(mask, axis) for mask, axis in sides if mask is not None]
        masks += [] if attention_mask is None else [attention_mask]
        if use_causal_mask:
            masks.append(lags(query.shape[1], key.shape[1])[None] >= 0)
        if self.sliding_window:
            masks.append(abs(lags(query.shape[1], key.shape[1]))[None] < self.sliding_window)

        q, k, v = map(self._project, ("query", "key", "value"), (query, key, value))
        if is_built_in(type(self)._compute_attention):
            mixed, weights = self._attend(q, k, v, masks, return_attention_scores)
        else:
            mask = functools.reduce(operator.and_, masks) if masks else None
            mixed, weights = self._compute_attention(q, k, v, mask, is_training())
        result = self._project(
            "output", mixed * self._gate_dense(query) if self.use_gate else mixed
        )
        return (result, weights) if return_attention_scores else result

    def _compute_attention(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attention_mask: Tensor | None = None,
        training: bool | None = None,
        return_attention_scores: bool = False,
        use_causal_mask: bool = False,
    ) -> tuple[Tensor, Tensor]:
        """Subclasses written for Keras override this, as for rotary position embeddings."""
        masks = [] if attention_mask is None else [attention_mask]
        if use_causal_mask:
            masks.append(lags(query.shape[1], key.shape[1])[None] >= 0)
        with learning_phase(is_training() if training is None else training):
            return self._attend(query, key, value, masks, return_attention_scores)

    def _attend(
        self, query: Tensor, key: Tensor, value: Tensor, masks: list[Any], is_shown: bool
    ) -> tuple[Tensor, Tensor]:
        """Mix the values for each head. All three are `(batch, steps, heads, depth)`."""
        count, repeats = len(self._axes), query.shape[-2] // key.shape[-2]
        if repeats > 1:
            key, value = ops.repeat(key, repeats, -2), ops.repeat(value, repeats, -2)
        behind_heads = range(-count - 1, -1)
        query, key, value = (ops.moveaxis(x, self._axes, behind_heads) for x in (query, key, value))
        q, k, v = (_as_matrices(x, count) for x in (query, key, value))

        scores = (q * query.shape[-1] ** -0.5) @ ops.swapaxes(k, -1, -2)
        pairs = scores.shape
        scores = scores.reshape(*query.shape[:-1], *key.shape[-count - 1 : -1])
        masks = [_for_all_heads(mask, scores.ndim, count) for mask in masks]
        visible = functools.reduce(operator.and_, masks) if masks else None
        # A query that may see nothing gets what it does in Keras, for the sake of trained weights:
        # the mean of all values in the plain case, and zeros otherwise.
        if visible is not None and scores.ndim == 4 and not self.dropout and not is_shown:
            scores, visible = hide(scores, visible), None
        weights = self._softmax(scores, mask=visible)

        mixed = self._dropout_layer(weights).reshape(pairs) @ v
        mixed = mixed.reshape(*query.shape[:-1], value.shape[-1])
        return ops.moveaxis(mixed, behind_heads, self._axes), weights

    def get_config(self) -> Config:
        regularizer = as_plain(self._projections_regularizer)
        return super().get_config() | {"activity_regularizer": regularizer}


@prepare.register
def _check_arguments(layer: _Heads, args: Args, kwargs: Kwargs) -> None:
    if isinstance(args[0], (list, tuple)) or (len(args) < 2 and "value" not in kwargs):
        raise TypeError(
            "Pass the query and the value as two arguments. For self-attention that is "
            "`layer(x, x)`."
        )
    check_and_build(layer, args, kwargs)


def _afresh(initializer: Any) -> Any:
    """Return an initializer like this one that, unless it has a seed, draws other numbers."""
    if not hasattr(initializer, "get_config"):
        return initializer
    return type(initializer).from_config(initializer.get_config())


def _as_matrices(x: Tensor, count: int) -> Tensor:
    """Join the `count` axes before the last one."""
    return x.reshape(*x.shape[: -count - 1], math.prod(x.shape[-count - 1 : -1]), x.shape[-1])


def _for_all_heads(mask: Nest, rank: int, count: int) -> Tensor:
    """Give a mask the scores' rank. New axes go before the queries' and keys' `count` each."""
    mask = ops.cast(mask, "bool")
    place = max(mask.ndim - 2 * count, 0)
    return ops.expand_dims(mask, range(place, place + rank - mask.ndim))


class MultiHeadAttention(_Heads):
    """`softmax(q @ k.T / sqrt(key_dim)) @ v` for each head, joined by a last projection.

    Call it as `layer(query, value, key)`; the key is the value unless given. Each is
    `(batch, steps, features)`, and is projected to `num_heads` vectors of `key_dim`, or `value_dim`
    for the value. The result has the query's shape, or ends in `output_shape` (Vaswani and others,
    2017). Inputs may have more axes, of which `attention_axes` are attended over: by default all.

    A query sees only what all masks allow: those of the inputs, a boolean `attention_mask` of
    `(batch, queries, steps)`, `use_causal_mask` for no later step, and `sliding_window` for steps
    less than that far away. `return_attention_scores` also returns the softmax, as
    `(batch, heads, queries, steps)`; `dropout` acts on it. `use_gate` multiplies the heads by a
    sigmoid of the query. The other arguments are those of `Dense`, for every projection.

    >>> x = deepkit.Input((10, 32))
    >>> layers.MultiHeadAttention(num_heads=4, key_dim=8)(x, x, use_causal_mask=True).shape
    (None, 10, 32)
    """

    _attribute = "{}_dense"

    def __init__(
        self,
        num_heads: int,
        key_dim: int,
        value_dim: int | None = None,
        dropout: float = 0.0,
        use_bias: bool = True,
        output_shape: Nest = None,
        attention_axes: Axes = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(dropout, use_bias, **kwargs)
        self.num_heads, self.key_dim = integer("num_heads", num_heads), integer("key_dim", key_dim)
        self.value_dim = integer("value_dim", key_dim if value_dim is None else value_dim)
        self._output_shape, self.attention_axes = _tuple_of(output_shape), _tuple_of(attention_axes)
        for size in self._output_shape or ():
            integer("output_shape", size)

    def build(self, query_shape: Shape, value_shape: Shape, key_shape: Shape | None = None) -> None:
        self._add_sublayers(
            (query_shape, key_shape or value_shape, value_shape),
            [(self.num_heads, depth) for depth in (self.key_dim, self.key_dim, self.value_dim)],
            self._output_shape or query_shape[-1:],
            self.attention_axes,
        )
        self.attention_axes = self._axes

    def get_config(self) -> Config:
        return super().get_config() | {"output_shape": self._output_shape}


def _tuple_of(value: object) -> Any:
    return value if value is None else tuple(value) if isinstance(value, Iterable) else (value,)


class GroupedQueryAttention(_Heads):
    """Like `MultiHeadAttention`, but groups of query heads share a head of keys and values.

    All heads have `head_dim` features (Ainslie and others, 2023).

    >>> x = deepkit.Input((10, 32))
    >>> layers.GroupQueryAttention(8, num_query_heads=4, num_key_value_heads=2)(x, x).shape
    (None, 10, 32)
    """

    _attribute = "_{}_dense"

    def __init__(
        self,
        head_dim: int,
        num_query_heads: int,
        num_key_value_heads: int,
        dropout: float = 0.0,
        use_bias: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(dropout, use_bias, **kwargs)
        self.head_dim = integer("head_dim", head_dim)
        self.num_query_heads = integer("num_query_heads", num_query_heads)
        self.num_key_value_heads = integer("num_key_value_heads", num_key_value_heads)
        if num_query_heads % num_key_value_heads:
            raise ValueError(
                f"`num_key_value_heads={num_key_value_heads}` must divide "
                f"`num_query_heads={num_query_heads}`."
            )

    def build(self, query_shape: Shape, value_shape: Shape, key_shape: Shape | None = None) -> None:
        heads = self.num_query_heads, self.num_key_value_heads, self.num_key_value_heads
        self._add_sublayers(
            (query_shape, key_shape or value_shape, value_shape),
            [(count, self.head_dim) for count in heads],
            query_shape[-1:],
        )


GroupQueryAttention = GroupedQueryAttention
