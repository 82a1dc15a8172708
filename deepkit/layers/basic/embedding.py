"""From token ids to vectors, and the masks that tell padding from data."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from deepkit import constraints, initializers, ops, regularizers
from deepkit.configs.arguments import integer, number
from deepkit.configs.registry import Identifier
from deepkit.core.aliases import Nest
from deepkit.core.dtypes import STRING, DTypeLike, as_dtype, is_float
from deepkit.core.errors import refuse_unbuilt
from deepkit.core.tensor import Tensor, masked, to_array
from deepkit.layers.layer import Layer
from deepkit.layers.preprocessing.host import as_exact_ids
from deepkit.layers.state import add_named_weight
from deepkit.ops.arrays.indexing import check_range, gather
from deepkit.ops.ragged import mask_of_tokens


class Embedding(Layer):
    """Looks up a learnt row for each token id: `embeddings[ids]`, `(...)` to `(..., output_dim)`.

    Ids run from 0 to `input_dim - 1`. With `mask_zero`, id 0 is padding, which later layers and
    the loss skip. `weights` is a table to start from, of shape `(input_dim, output_dim)`.

    >>> layers.Embedding(3, 2, weights=[[0, 0], [1, 2], [3, 4]])([[2, 1]])
    Tensor([[[3., 4.],
             [1., 2.]]])
    """

    __full_precision__ = True

    __not_in_config__ = frozenset({"weights", "input_length", "autocast"})
    __maps_each_token__ = True

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        embeddings_initializer: Identifier = "uniform",
        embeddings_regularizer: Identifier = None,
        embeddings_constraint: Identifier = None,
        mask_zero: bool = False,
        weights: Any = None,
        *,
        input_length: int | None = None,
        **kwargs: Any,
    ) -> None:
        unbuilt = ("lora_rank", "lora_alpha", "quantization_config")
        refuse_unbuilt("LoRA or quantization", **{name: kwargs.pop(name, None) for name in unbuilt})
        if input_length is not None:  # Keras 2's stand-in for an `Input`
            kwargs.setdefault("input_shape", (integer("input_length", input_length),))
        super().__init__(**{"autocast": False, **kwargs})
        self.input_dim = integer("input_dim", input_dim)
        self.output_dim = integer("output_dim", output_dim)
        self.embeddings_initializer = initializers.get(embeddings_initializer)
        self.embeddings_regularizer = regularizers.get(embeddings_regularizer)
        self.embeddings_constraint = constraints.get(embeddings_constraint)
        self.mask_zero = self.supports_masking = mask_zero
        if weights is not None:
            tables = weights if isinstance(weights, (list, tuple)) else to_array(weights)
            self.build()
            self.set_weights(list(tables) if all(np.ndim(x) == 2 for x in tables) else [tables])

    def build(self, input_shape: Nest = None) -> None:
        if not self.built:
            shape = (self.input_dim, self.output_dim)
            self.embeddings = add_named_weight(self, "embeddings", shape)

    def call(self, inputs: Tensor) -> Tensor:
        if inputs.dtype == STRING:
            raise TypeError(
                "An Embedding takes token ids, but got text. Put a TextVectorization or a "
                "StringLookup before it."
            )
        message = (
            f"The Embedding {self.name.replace('{', '{{').replace('}', '}}')!r} has "
            f"`input_dim={self.input_dim}`, so token ids must be from 0 to {self.input_dim - 1}, "
            "but these occur: {}. Make `input_dim` the largest id plus 1: padding and the unknown "
            "word count as tokens too."
        )
        is_wide = is_float(inputs.dtype) or inputs.dtype.itemsize >= 4
        ids = ops.stop_gradient(inputs if is_wide else inputs.astype("int32"))
        ids = check_range(ids, low=0, high=self.input_dim, message=message)
        return gather(self.embeddings.value, as_exact_ids(ids, self.input_dim).astype("int32"))

    def compute_mask(self, inputs: Nest, previous_mask: Nest = None) -> Nest:
        return ops.not_equal(inputs, 0) if self.mask_zero else mask_of_tokens(inputs)


class ReversibleEmbedding(Embedding):
    """An `Embedding` that, called with `reverse=True`, scores each token: `x @ embeddings.T`.

    That maps `(..., output_dim)` to `(..., input_dim)`, so a language model can begin and end with
    one table (Press and Wolf, 2016). Without `tie_weights`, the way back has a matrix of its own,
    `reverse_embeddings`. It computes in `reverse_dtype`, if given. `logit_soft_cap` keeps the
    scores within that bound, as `cap * tanh(scores / cap)`.

    >>> table = layers.ReversibleEmbedding(3, 2, weights=[[0, 0], [1, 2], [3, 4]])
    >>> table(table(np.array([1])), reverse=True)
    Tensor([[ 0.,  5., 11.]])
    """

    __full_precision__ = False  # `call` rounds by itself, since each direction has its own dtype

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        tie_weights: bool = True,
        embeddings_initializer: Identifier = "uniform",
        embeddings_regularizer: Identifier = None,
        embeddings_constraint: Identifier = None,
        mask_zero: bool = False,
        reverse_dtype: DTypeLike = None,
        logit_soft_cap: float | None = None,
        **kwargs: Any,
    ) -> None:
        self.tie_weights = tie_weights  # first, since `weights=` builds the layer
        options = embeddings_initializer, embeddings_regularizer, embeddings_constraint, mask_zero
        super().__init__(input_dim, output_dim, *options, **kwargs)
        self.reverse_dtype = None if reverse_dtype is None else as_dtype(reverse_dtype).name
        if logit_soft_cap is not None and not number("logit_soft_cap", logit_soft_cap):
            raise ValueError("`logit_soft_cap` must be above 0. For no cap, leave it out.")
        self.logit_soft_cap = logit_soft_cap

    def build(self, input_shape: Nest = None) -> None:
        is_new = not self.built
        super().build(input_shape)
        if is_new and not self.tie_weights:
            shape, start = (self.output_dim, self.input_dim), self.embeddings_initializer
            self.reverse_embeddings = self.add_weight(shape, start, name="reverse_embeddings")
        for weight in self.weights:
            weight.autocast = False

    def call(self, inputs: Tensor, reverse: bool = False) -> Tensor:
        if not reverse:
            vectors = super().call(inputs).astype(self.compute_dtype)
            return masked(vectors, super().compute_mask(inputs))
        if inputs.shape[-1:] != (self.output_dim,):
            raise ValueError(
                f"With `reverse=True`, the inputs are vectors of `output_dim={self.output_dim}` "
                "numbers. For token ids, leave `reverse` out."
            )
        kernel = self.embeddings.T if self.tie_weights else self.reverse_embeddings
        dtype, cap = self.reverse_dtype or self.compute_dtype, self.logit_soft_cap
        scores = ops.cast(inputs, dtype) @ ops.cast(kernel, dtype)
        return scores if cap is None else cap * ops.tanh(scores / cap)

    def compute_mask(self, inputs: Nest, previous_mask: Nest = None) -> None:
        return None  # only `call` knows the direction, so it attaches the mask


class Masking(Layer):
    """Marks the steps of `(batch, steps, features)` whose features all equal `mask_value`.

    Those steps become zeros, and later layers and the loss skip them. The value may be NaN.

    >>> layers.Masking(-1.0)(np.array([[[1.0, -1.0], [-1.0, -1.0]]]))
    Tensor([[[ 1., -1.],
             [ 0.,  0.]]])
    """

    supports_masking = True

    def __init__(self, mask_value: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mask_value = mask_value

    def call(self, inputs: Tensor) -> Tensor:
        return ops.where(self.compute_mask(inputs)[..., None], inputs, 0)

    def compute_mask(self, inputs: Nest, previous_mask: Nest = None) -> Nest:
        is_nan = isinstance(self.mask_value, float) and math.isnan(self.mask_value)
        is_data = ops.equal(inputs, inputs) if is_nan else ops.not_equal(inputs, self.mask_value)
        return ops.any(is_data, axis=-1)
