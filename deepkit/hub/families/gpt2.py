"""GPT-2 (Radford et al., 2019): each token reads those before it, and scores the next."""

from __future__ import annotations

import numpy as np

from deepkit import layers
from deepkit.hub.builder import (
    ACTIVATIONS,
    Builder,
    Graph,
    Placeholder,
    activated,
    attended,
    dropped,
    head_of,
    heads_of,
    starting_as,
)
from deepkit.hub.layers import TokenPositions, VisibleTokens
from deepkit.hub.settings import Settings

_PLAIN = {
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "add_cross_attention": False,
}


def has_head(config: Settings) -> bool:
    return head_of(config, "GPT2", ["LMHeadModel", "Model"], "LMHeadModel") != "Model"


def gpt2(config: Settings, build: Builder) -> Graph:
    config.insist(_PLAIN)
    if build.new_classes:
        raise ValueError(
            "GPT-2 scores tokens, so it takes no `labels`. For a classifier, cut it at its layer "
            "'features', and add a head."
        )
    width, limit = config.size("n_embd", 768), config.size("n_positions", 1024)
    heads, epsilon = heads_of(config, "n_head", width), config.number("layer_norm_epsilon", 1e-5)
    activation = config.choice("activation_function", "gelu_new", ACTIVATIONS)
    dropout, is_scored = config.number("resid_pdrop", 0.1), has_head(config)

    def projection(key: str, inputs: int, units: int) -> tuple[np.ndarray, np.ndarray]:
        """GPT-2 keeps its kernels as Keras does, unlike PyTorch's other models."""
        return build.read(f"{key}.weight", (inputs, units)), build.read(f"{key}.bias", (units,))

    def dense(x: Placeholder, name: str, key: str, units: int) -> Placeholder:
        return starting_as(layers.Dense(units, name=name), projection(key, x.shape[-1], units), x)

    ids = layers.Input((None,), dtype="int32", name="input_ids")
    mask = layers.Input((None,), dtype="int32", name="attention_mask", optional=True)
    visible = VisibleTokens(name="visible")(ids, mask)
    is_tied = config.flag("tie_word_embeddings", True) or not is_scored
    shape = config.size("vocab_size", 50257), width
    table, x = build.token_table(ids, "wte", shape, "lm_head", is_tied)
    places = TokenPositions(limit, name="positions")(visible)
    places = build.embedding(places, "position_embedding", "wpe", (limit, width))
    x = layers.Add(name="embeddings")([x, places])
    x = dropped(x, "embeddings_dropout", config.number("embd_pdrop", 0.1))

    for n in range(config.size("n_layer", 12)):
        name, key = f"block{n + 1}", f"h.{n}"
        y = build.layer_norm(x, f"{name}_attention_norm", f"{key}.ln_1", epsilon)
        kernels, biases = projection(f"{key}.attn.c_attn", width, 3 * width)
        parts = [*zip(np.split(kernels, 3, axis=1), np.split(biases, 3), strict=True)]
        parts.append(projection(f"{key}.attn.c_proj", width, width))
        masks = {"attention_mask": visible, "use_causal_mask": True}
        y = attended(
            y, f"{name}_attention", parts, heads, config.number("attn_pdrop", 0.1), **masks
        )
        y = dropped(y, f"{name}_attention_dropout", dropout)
        x = layers.Add(name=f"{name}_attention_add")([x, y])

        y = build.layer_norm(x, f"{name}_mlp_norm", f"{key}.ln_2", epsilon)
        y = dense(y, f"{name}_mlp_up", f"{key}.mlp.c_fc", config.size("n_inner", 4 * width))
        y = activated(y, f"{name}_mlp_activation", activation)
        y = dense(y, f"{name}_mlp_down", f"{key}.mlp.c_proj", width)
        x = layers.Add(name=f"{name}_out")([x, dropped(y, f"{name}_mlp_dropout", dropout)])

    x = build.layer_norm(x, "features", "ln_f", epsilon)
    inputs = {"input_ids": ids, "attention_mask": mask}
    return Graph(inputs, table(x, reverse=True) if is_scored else x)
