"""Connects ordinary layers whose weights start as a checkpoint's, in Keras' layouts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from deepkit import layers
from deepkit.core.tensor import Shape
from deepkit.hub.checkpoint import Checkpoint
from deepkit.hub.layers import TanhGELU
from deepkit.hub.settings import Settings
from deepkit.layers.layer import Layer
from deepkit.layers.state import all_layers

Placeholder = Any
Projection = tuple[np.ndarray, np.ndarray | None]  # a kernel `(in, out)`, and its bias

_TANH_GELUS = ("gelu_new", "gelu_fast", "gelu_pytorch_tanh")
ACTIVATIONS = ("gelu", *_TANH_GELUS, "relu", "silu", "swish", "tanh")


def starting_as(
    layer: Layer, weights: Sequence[np.ndarray | None], *args: Any, **kwargs: Any
) -> Placeholder:
    """Call a new layer on placeholders. It gets these weights, in the order that it makes them.

    They take the place of its initializers for that one call, so no random number is drawn.
    """
    waiting = [weight for weight in reversed(weights) if weight is not None]
    usual = {name: x for name, x in vars(layer).items() if name.endswith("_initializer")}

    def deal(shape: Shape, dtype: str) -> np.ndarray:
        return waiting.pop().reshape(shape)

    vars(layer).update(dict.fromkeys(usual, deal))
    outputs = layer(*args, **kwargs)
    for each in all_layers(layer):
        vars(each).update({name: usual[name] for name in usual if vars(each).get(name) is deal})
    assert not waiting
    return outputs


def heads_of(config: Settings, key: str, width: int) -> int:
    if width % (heads := config.size(key, 12)):
        raise ValueError(f"In {config.origin}, `{key}` = {heads} must divide the width, {width}.")
    return heads


def activated(x: Placeholder, name: str, activation: str) -> Placeholder:
    if activation in _TANH_GELUS:
        return TanhGELU(name=name)(x)
    return layers.Activation(activation, name=name)(x)


def dropped(x: Placeholder, name: str, rate: float, noise_shape: Any = None) -> Placeholder:
    return layers.Dropout(rate, noise_shape, name=name)(x) if rate else x


def attended(
    x: Placeholder, name: str, parts: Sequence[Projection], heads: int, dropout: float, **masks: Any
) -> Placeholder:
    """Apply self-attention with these projections: query, key, value and output."""
    layer = layers.MultiHeadAttention(heads, x.shape[-1] // heads, dropout=dropout, name=name)
    weights = [each for k, b in parts for each in (k, np.zeros(k.shape[1]) if b is None else b)]
    return starting_as(layer, weights, x, x, return_attention_scores=True, **masks)[0]


class Graph(NamedTuple):
    """What a family builds. `classes` counts the outputs of its classifier, if it has one."""

    inputs: Any
    outputs: Placeholder
    classes: int | None = None


class Builder:
    """Each method takes a placeholder, the new layer's name, and its name in the checkpoint.

    `new_classes` is the size of an untrained classifier that is to replace the published head.
    """

    def __init__(self, checkpoint: Checkpoint, new_classes: int | None) -> None:
        self.checkpoint, self.read, self.new_classes = checkpoint, checkpoint.read, new_classes

    def projection(self, key: str, inputs: int, units: int, use_bias: bool = True) -> Projection:
        kernel = self.read(f"{key}.weight", (units, inputs)).T
        return kernel, self.read(f"{key}.bias", (units,)) if use_bias else None

    def dense(
        self, x: Placeholder, name: str, key: str, units: int, activation: str | None = None
    ) -> Placeholder:
        weights = self.projection(key, x.shape[-1], units)
        return starting_as(layers.Dense(units, activation, name=name), weights, x)

    def classifier(self, inputs: Any, features: Placeholder, key: str, classes: int) -> Graph:
        if self.new_classes is None:
            return Graph(inputs, self.dense(features, "classifier", key, classes), classes)
        self.checkpoint.skip(rf"{key}\..*")
        head = layers.Dense(self.new_classes, name="classifier")
        return Graph(inputs, head(features), self.new_classes)

    def conv(self, x: Placeholder, layer: layers.Conv2D, key: str) -> Placeholder:
        shape = (layer.filters, x.shape[-1] // layer.groups, *layer.kernel_size)
        kernel = self.read(f"{key}.weight", shape).transpose(2, 3, 1, 0)
        bias = self.read(f"{key}.bias", shape[:1]) if layer.use_bias else None
        return starting_as(layer, [kernel, bias], x)

    def batch_norm(self, x: Placeholder, name: str, key: str) -> Placeholder:
        parts = ("weight", "bias", "running_mean", "running_var")
        weights = [self.read(f"{key}.{part}", x.shape[-1:]) for part in parts]
        layer = layers.BatchNormalization(momentum=0.9, epsilon=1e-5, name=name)
        return starting_as(layer, weights, x)

    def layer_norm(self, x: Placeholder, name: str, key: str, epsilon: float) -> Placeholder:
        weights = [self.read(f"{key}.{part}", x.shape[-1:]) for part in ("weight", "bias")]
        return starting_as(layers.LayerNormalization(epsilon=epsilon, name=name), weights, x)

    def embedding(self, ids: Placeholder, name: str, key: str, shape: Shape) -> Placeholder:
        table = self.read(f"{key}.weight", shape)
        return starting_as(layers.Embedding(shape[0], shape[1], name=name), [table], ids)

    def token_table(
        self, ids: Placeholder, key: str, shape: Shape, way_back: str, is_tied: bool
    ) -> tuple[layers.ReversibleEmbedding, Placeholder]:
        """Embed tokens by a layer that can score them too. Return it and the vectors."""
        table, back = self.read(f"{key}.weight", shape), None
        if not is_tied or f"{way_back}.weight" in self.checkpoint:
            back = self.read(f"{way_back}.weight", shape).T
        if is_tied and back is not None and np.array_equal(back.T, table):
            back = None  # the file holds the one table twice
        layer = layers.ReversibleEmbedding(shape[0], shape[1], back is None, name="token_embedding")
        return layer, starting_as(layer, [table, back], ids)


def class_count(config: Settings) -> int:
    return len(config.part("id2label").values) or config.size("num_labels", 2)


def head_of(config: Settings, stem: str, heads: Sequence[str], default: str = "Model") -> str:
    """Return the end of the name of the class that saved a model, as "ForMaskedLM"."""
    named = config.get("architectures", kind=list) or [stem + default]
    first = Settings({"architectures": named[0]}, config.origin)
    return first.choice("architectures", None, [stem + each for each in heads]).removeprefix(stem)
