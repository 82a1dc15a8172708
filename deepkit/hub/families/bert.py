"""BERT (Devlin et al., 2018) and DistilBERT (Sanh et al., 2019), with their heads.

DistilBERT is BERT without token types, and with other names for nearly everything.
"""

from __future__ import annotations

from typing import NamedTuple

from deepkit import layers
from deepkit.hub.builder import (
    ACTIVATIONS,
    Builder,
    Graph,
    Placeholder,
    activated,
    attended,
    class_count,
    dropped,
    head_of,
    heads_of,
    starting_as,
)
from deepkit.hub.layers import FirstToken, TokenBias, TokenPositions, TokenTypes, VisibleTokens
from deepkit.hub.settings import Settings

_HEADS = ["Model", "ForMaskedLM", "ForSequenceClassification", "ForTokenClassification"]
_HEADS += ["ForQuestionAnswering"]
_PLAIN = {"position_embedding_type": "absolute", "is_decoder": False, "add_cross_attention": False}


class _Design(NamedTuple):
    head: str
    blocks: int
    width: int
    heads: int
    units: int  # of each block's MLP
    types: int
    activation: str
    epsilon: float
    dropout: float
    weights_dropout: float  # of the attention's weights
    attention_dropout: float  # of its output
    head_dropout: float
    pool_activation: str
    keys: dict[str, str]  # the checkpoint's names


def bert(config: Settings, build: Builder) -> Graph:
    head = head_of(config, "Bert", [*_HEADS, "ForPreTraining"]).replace("PreTraining", "MaskedLM")
    width, dropout = config.size("hidden_size", 768), config.number("hidden_dropout_prob", 0.1)
    asks = head == "ForQuestionAnswering" and not build.new_classes
    has_own_bias = "cls.predictions.decoder.bias" in build.checkpoint
    design = _Design(
        head=head,
        blocks=config.size("num_hidden_layers", 12),
        width=width,
        heads=heads_of(config, "num_attention_heads", width),
        units=config.size("intermediate_size", 3072),
        types=config.size("type_vocab_size", 2),
        activation=config.choice("hidden_act", "gelu", ACTIVATIONS),
        epsilon=config.number("layer_norm_eps", 1e-12),
        dropout=dropout,
        weights_dropout=config.number("attention_probs_dropout_prob", 0.1),
        attention_dropout=dropout,
        head_dropout=0 if asks else config.number("classifier_dropout", dropout),
        pool_activation="tanh",
        keys={
            "block": "encoder.layer",
            **{role: f"attention.self.{role}" for role in ("query", "key", "value")},
            "output": "attention.output.dense",
            "attention_norm": "attention.output.LayerNorm",
            "mlp_up": "intermediate.dense",
            "mlp_down": "output.dense",
            "mlp_norm": "output.LayerNorm",
            "pool": "pooler.dense",
            "head_dense": "cls.predictions.transform.dense",
            "head_norm": "cls.predictions.transform.LayerNorm",
            "way_back": "cls.predictions.decoder",
            "bias": "cls.predictions.decoder.bias" if has_own_bias else "cls.predictions.bias",
        },
    )
    # Files keep these from pretraining, whichever head they are for.
    build.checkpoint.skip(r"pooler\..*|cls\.seq_relationship\..*|cls\.predictions\.bias")
    return _model(config, build, design)


def distilbert(config: Settings, build: Builder) -> Graph:
    head = head_of(config, "DistilBert", _HEADS)
    width, dropout = config.size("dim", 768), config.number("dropout", 0.1)
    head_dropout = config.number("seq_classif_dropout", 0.2)
    if head == "ForTokenClassification":
        head_dropout = dropout
    elif head == "ForQuestionAnswering" and not build.new_classes:
        head_dropout = config.number("qa_dropout", 0.1)
    design = _Design(
        head=head,
        blocks=config.size("n_layers", 6),
        width=width,
        heads=heads_of(config, "n_heads", width),
        units=config.size("hidden_dim", 3072),
        types=0,
        activation=config.choice("activation", "gelu", ACTIVATIONS),
        epsilon=1e-12,
        dropout=dropout,
        weights_dropout=config.number("attention_dropout", 0.1),
        attention_dropout=0,
        head_dropout=head_dropout,
        pool_activation="relu",
        keys={
            "block": "transformer.layer",
            **{role: f"attention.{role[0]}_lin" for role in ("query", "key", "value")},
            "output": "attention.out_lin",
            "attention_norm": "sa_layer_norm",
            "mlp_up": "ffn.lin1",
            "mlp_down": "ffn.lin2",
            "mlp_norm": "output_layer_norm",
            "pool": "pre_classifier",
            "head_dense": "vocab_transform",
            "head_norm": "vocab_layer_norm",
            "way_back": "vocab_projector",
            "bias": "vocab_projector.bias",
        },
    )
    return _model(config, build, design)


def _model(config: Settings, build: Builder, design: _Design) -> Graph:
    config.insist(_PLAIN)
    head, keys, width = design.head, design.keys, design.width
    if build.new_classes:
        build.checkpoint.skip(r"(cls\.|vocab_|qa_outputs\.).*")
        head = head if head == "ForTokenClassification" else "ForSequenceClassification"

    names = ["input_ids", "attention_mask"] + ["token_type_ids"] * bool(design.types)
    inputs = {
        name: layers.Input((None,), dtype="int32", name=name, optional=name != "input_ids")
        for name in names
    }
    ids, key = inputs["input_ids"], "embeddings.word_embeddings"
    shape = config.size("vocab_size", 30522), width
    if head == "ForMaskedLM":
        is_tied = config.flag("tie_word_embeddings", True)
        table, words = build.token_table(ids, key, shape, keys["way_back"], is_tied)
    else:
        words = build.embedding(ids, "token_embedding", key, shape)
    visible = VisibleTokens(name="visible")(ids, inputs["attention_mask"])
    x = _embedded(config, build, design, inputs, words, visible)
    for n in range(design.blocks):
        x = _block(build, design, x, visible, n)
    x = layers.Identity(name="features")(x)

    if head == "Model":
        return Graph(inputs, x)
    if head == "ForMaskedLM":
        x = build.dense(x, "head_dense", keys["head_dense"], width)
        x = activated(x, "head_activation", design.activation)
        x = table(build.layer_norm(x, "head_norm", keys["head_norm"], design.epsilon), reverse=True)
        bias = build.read(keys["bias"], shape[:1])
        return Graph(inputs, starting_as(TokenBias(name="token_bias"), [bias], x))
    if head == "ForSequenceClassification":
        x = FirstToken(name="first_token")(x, visible)
        if head != design.head and f"{keys['pool']}.weight" not in build.checkpoint:
            x = layers.Dense(width, design.pool_activation, name="pool")(x)
        else:
            x = build.dense(x, "pool", keys["pool"], width, design.pool_activation)
    x = dropped(x, "head_dropout", design.head_dropout)
    if head == "ForQuestionAnswering":
        x = build.dense(x, "span", "qa_outputs", 2)
        return Graph(inputs, layers.Permute((2, 1), name="start_and_end")(x))
    return build.classifier(inputs, x, "classifier", class_count(config))


def _embedded(
    config: Settings,
    build: Builder,
    design: _Design,
    inputs: dict[str, Placeholder],
    words: Placeholder,
    visible: Placeholder,
) -> Placeholder:
    limit = config.size("max_position_embeddings", 512)
    tables = {"position": (TokenPositions(limit, name="positions")(visible), limit)}
    if design.types:
        types = TokenTypes(name="token_types")(inputs["input_ids"], inputs["token_type_ids"])
        tables["token_type"] = types, design.types
    vectors = [
        build.embedding(
            ids, f"{name}_embedding", f"embeddings.{name}_embeddings", (n, design.width)
        )
        for name, (ids, n) in tables.items()
    ]
    x = layers.Add(name="embeddings")([words, *vectors])
    x = build.layer_norm(x, "embeddings_norm", "embeddings.LayerNorm", design.epsilon)
    return dropped(x, "embeddings_dropout", design.dropout)


def _block(
    build: Builder, design: _Design, x: Placeholder, visible: Placeholder, n: int
) -> Placeholder:
    """Unlike GPT-2 and ViT, BERT normalizes after each sum rather than before each branch."""
    name, width = f"block{n + 1}", design.width
    keys = {role: f"{design.keys['block']}.{n}.{key}" for role, key in design.keys.items()}
    roles = ("query", "key", "value", "output")
    parts = [build.projection(keys[role], width, width) for role in roles]
    y = attended(
        x, f"{name}_attention", parts, design.heads, design.weights_dropout, attention_mask=visible
    )
    y = dropped(y, f"{name}_attention_dropout", design.attention_dropout)
    x = layers.Add(name=f"{name}_attention_add")([x, y])
    x = build.layer_norm(x, f"{name}_attention_norm", keys["attention_norm"], design.epsilon)

    y = build.dense(x, f"{name}_mlp_up", keys["mlp_up"], design.units)
    y = activated(y, f"{name}_mlp_activation", design.activation)
    y = build.dense(y, f"{name}_mlp_down", keys["mlp_down"], width)
    x = layers.Add(name=f"{name}_mlp_add")([x, dropped(y, f"{name}_mlp_dropout", design.dropout)])
    return build.layer_norm(x, f"{name}_out", keys["mlp_norm"], design.epsilon)
