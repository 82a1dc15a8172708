"""The vision transformer (Dosovitskiy et al., 2020), and DINOv2's form (Oquab et al., 2023)."""

from __future__ import annotations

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
from deepkit.hub.layers import PatchTokens
from deepkit.hub.settings import Settings


def vit(config: Settings, build: Builder) -> Graph:
    has_head, size = _has_head(config, build, "ViT"), config.size("image_size", 224)
    images = layers.Input((size, size, config.size("num_channels", 3)), name="images")
    x = _tokens(config, build, images, config.size("patch_size", 16))
    epsilon = config.number("layer_norm_eps", 1e-12)
    dropout = config.number("hidden_dropout_prob", 0)
    for n in range(config.size("num_hidden_layers", 12)):
        name, key = f"block{n + 1}", f"encoder.layer.{n}"
        y = build.layer_norm(x, f"{name}_attention_norm", f"{key}.layernorm_before", epsilon)
        x = layers.Add(name=f"{name}_attention_add")([x, _attention(config, build, y, name, key)])
        y = build.layer_norm(x, f"{name}_mlp_norm", f"{key}.layernorm_after", epsilon)
        units = config.size("intermediate_size", 3072)
        y = _mlp(config, build, y, name, f"{key}.intermediate.dense", f"{key}.output.dense", units)
        x = layers.Add(name=f"{name}_out")([x, dropped(y, f"{name}_mlp_dropout", dropout)])
    x = build.layer_norm(x, "features", "layernorm", epsilon)
    if not has_head:
        return Graph(images, x)
    pooled = layers.Identity(name="pool")(x[:, 0])
    return build.classifier(images, pooled, "classifier", class_count(config))


def dinov2(config: Settings, build: Builder) -> Graph:
    has_head = _has_head(config, build, "Dinov2")
    images = layers.Input((None, None, config.size("num_channels", 3)), name="images")
    x = _tokens(config, build, images, config.size("patch_size", 14))
    width, epsilon = x.shape[-1], config.number("layer_norm_eps", 1e-6)
    units = int(width * config.number("mlp_ratio", 4, high=1000))

    def scaled(y: Placeholder, name: str, key: str) -> Placeholder:
        """A factor for each channel; and in training, some samples skip the whole branch."""
        scale = layers.EinsumDense("btc,c->btc", (None, width), name=f"{name}_scale")
        y = starting_as(scale, [build.read(f"{key}.lambda1", (width,))], y)
        return dropped(y, f"{name}_skip", config.number("drop_path_rate", 0), (None, 1, 1))

    for n in range(config.size("num_hidden_layers", 12)):
        name, key = f"block{n + 1}", f"encoder.layer.{n}"
        y = build.layer_norm(x, f"{name}_attention_norm", f"{key}.norm1", epsilon)
        y = scaled(
            _attention(config, build, y, name, key), f"{name}_attention", f"{key}.layer_scale1"
        )
        x = layers.Add(name=f"{name}_attention_add")([x, y])
        y = build.layer_norm(x, f"{name}_mlp_norm", f"{key}.norm2", epsilon)
        if config.flag("use_swiglu_ffn", False):
            y = _gated_mlp(build, y, name, f"{key}.mlp", (int(units * 2 / 3) + 7) // 8 * 8)
        else:
            y = _mlp(config, build, y, name, f"{key}.mlp.fc1", f"{key}.mlp.fc2", units)
        x = layers.Add(name=f"{name}_out")([x, scaled(y, f"{name}_mlp", f"{key}.layer_scale2")])
    x = build.layer_norm(x, "features", "layernorm", epsilon)
    if not has_head:
        return Graph(images, x)
    mean = layers.GlobalAveragePooling1D("channels_last", name="patch_mean")(x[:, 1:])
    pooled = layers.Concatenate(name="pool")([x[:, 0], mean])
    return build.classifier(images, pooled, "classifier", class_count(config))


def _has_head(config: Settings, build: Builder, stem: str) -> bool:
    usual = "ForImageClassification" if "classifier.weight" in build.checkpoint else "Model"
    head = head_of(config, stem, ["Model", "ForImageClassification"], usual)
    build.checkpoint.skip(r"pooler\..*|embeddings\.mask_token")  # these served pretraining
    return head != "Model" or bool(build.new_classes)


def _tokens(config: Settings, build: Builder, images: Placeholder, patch: int) -> Placeholder:
    width, side = config.size("hidden_size", 768), config.size("image_size", 224, patch) // patch
    first = build.read("embeddings.cls_token", (1, 1, width))
    positions = build.read("embeddings.position_embeddings", (1, 1 + side**2, width))
    conv = layers.Conv2D(width, patch, patch, data_format="channels_last", name="patches")
    x = build.conv(images, conv, "embeddings.patch_embeddings.projection")
    x = starting_as(PatchTokens(side, name="tokens"), [first, positions], x)
    return dropped(x, "tokens_dropout", config.number("hidden_dropout_prob", 0))


def _attention(
    config: Settings, build: Builder, x: Placeholder, name: str, key: str
) -> Placeholder:
    width, has_bias = x.shape[-1], config.flag("qkv_bias", True)
    parts = [
        build.projection(f"{key}.attention.attention.{role}", width, width, has_bias)
        for role in ("query", "key", "value")
    ]
    parts.append(build.projection(f"{key}.attention.output.dense", width, width))
    heads = heads_of(config, "num_attention_heads", width)
    dropout = config.number("attention_probs_dropout_prob", 0)
    x = attended(x, f"{name}_attention", parts, heads, dropout)
    return dropped(x, f"{name}_attention_dropout", config.number("hidden_dropout_prob", 0))


def _mlp(
    config: Settings, build: Builder, x: Placeholder, name: str, up: str, down: str, units: int
) -> Placeholder:
    y = build.dense(x, f"{name}_mlp_up", up, units)
    y = activated(y, f"{name}_mlp_activation", config.choice("hidden_act", "gelu", ACTIVATIONS))
    return build.dense(y, f"{name}_mlp_down", down, x.shape[-1])


def _gated_mlp(build: Builder, x: Placeholder, name: str, key: str, units: int) -> Placeholder:
    """SwiGLU (Shazeer, 2020): one half of a product, through SiLU, multiplies the other."""
    both = build.dense(x, f"{name}_mlp_up", f"{key}.weights_in", 2 * units)
    gate = activated(both[:, :, :units], f"{name}_mlp_activation", "silu")
    y = layers.Multiply(name=f"{name}_mlp_gated")([gate, both[:, :, units:]])
    return build.dense(y, f"{name}_mlp_down", f"{key}.weights_out", x.shape[-1])
