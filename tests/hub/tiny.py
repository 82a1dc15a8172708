"""Tiny random models in the published formats, each with its formula in plain NumPy.

A formula asks `Weights` for each tensor, which draws it on first use. So one run of the formula
also makes the file.
"""

import json

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import save_file
from scipy.special import erf, softmax

WIDTH, HEADS, UNITS, BLOCKS, CLASSES = 8, 2, 12, 2, 3
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "cat", "sat", "##s", "cafe", "."]
LABELS = {"id2label": {"2": "c", "0": "a", "1": "b"}}
_ENCODER = {"hidden_size": WIDTH, "num_attention_heads": HEADS, "num_hidden_layers": BLOCKS}
_TEXT = {"vocab_size": len(WORDS), "max_position_embeddings": 16} | LABELS


class Weights(dict):
    def __init__(self):
        self.rng, self.maps = np.random.default_rng(1), []

    def __call__(self, name, *shape):
        if name not in self:
            x = self.rng.standard_normal(shape, "float32") / np.float32(np.prod(shape[1:]) ** 0.5)
            self[name] = abs(x) + 0.5 if name.endswith("_var") else x
        return self[name].astype("float64")

    def dense(self, x, name, units):
        return x @ self(f"{name}.weight", units, x.shape[-1]).T + self(f"{name}.bias", units)

    def norm(self, x, name, epsilon, parts=("weight", "bias")):
        scale, shift = (self(f"{name}.{part}", WIDTH) for part in parts)
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(
            x.var(-1, keepdims=True) + epsilon
        ) * scale + shift

    def attend(self, parts, visible=True):
        q, k, v = (x.reshape(*x.shape[:2], HEADS, -1) for x in parts)
        scores = np.einsum("bqhd,bkhd->bhqk", q, k) / np.sqrt(q.shape[-1])
        self.maps.append(softmax(np.where(visible, scores, -1e30), -1))
        return np.einsum("bhqk,bkhd->bqhd", self.maps[-1], v).reshape(parts[0].shape)

    def conv(self, x, name, filters, size, stride, padding):
        padded = np.pad(x, [(0, 0), (padding,) * 2, (padding,) * 2, (0, 0)])
        windows = sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]
        kernel = self(f"{name}.weight", filters, x.shape[-1], size, size)
        return np.tensordot(windows, kernel, [(3, 4, 5), (1, 2, 3)])

    def unit(self, x, conv, norm, filters, size, stride=1):
        x = self.conv(x, conv, filters, size, stride, size // 2)
        parts = ("weight", "bias", "running_mean", "running_var")
        scale, shift, mean, variance = (self(f"{norm}.{part}", filters) for part in parts)
        return (x - mean) / np.sqrt(variance + 1e-5) * scale + shift


def gelu(x):
    return x * (1 + erf(x / np.sqrt(2))) / 2


def relu(x):
    return np.maximum(x, 0)


def max_pool(x):
    padded = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=-np.inf)
    return sliding_window_view(padded, (3, 3), (1, 2))[:, ::2, ::2].max((-1, -2))


def timm(w, x):
    x = max_pool(relu(w.unit(x, "conv1", "bn1", 64, 7, 2)))
    for stage, block in np.ndindex(4, 2):
        key, width, stride = f"layer{stage + 1}.{block}", 64 << stage, 1 + (stage > 0 and not block)
        y = relu(w.unit(x, f"{key}.conv1", f"{key}.bn1", width, 3, stride))
        y = w.unit(y, f"{key}.conv2", f"{key}.bn2", width, 3)
        if stride == 2:
            x = w.unit(x, f"{key}.downsample.0", f"{key}.downsample.1", width, 1, 2)
        x = relu(x + y)
    return w.dense(x.mean((1, 2)), "fc", CLASSES)


def resnet(w, x):
    def unit(x, key, *sizes):
        return w.unit(x, f"resnet.{key}.convolution", f"resnet.{key}.normalization", *sizes)

    x = max_pool(relu(unit(x, "embedder.embedder", 4, 7, 2)))
    for stage, width in enumerate([8, 16]):
        key = f"encoder.stages.{stage}.layers.0"
        y = relu(unit(x, f"{key}.layer.0", width // 4, 1))
        y = relu(unit(y, f"{key}.layer.1", width // 4, 3, stage + 1))
        x = relu(
            unit(y, f"{key}.layer.2", width, 1) + unit(x, f"{key}.shortcut", width, 1, stage + 1)
        )
    return w.dense(x.mean((1, 2)), "classifier.1", CLASSES)


def _patches(w, x, start):
    key = f"{start}embeddings.patch_embeddings.projection"
    x = (w.conv(x, key, WIDTH, 4, 4, 0) + w(f"{key}.bias", WIDTH)).reshape(len(x), -1, WIDTH)
    first = w(f"{start}embeddings.cls_token", 1, 1, WIDTH).repeat(len(x), 0)
    return np.hstack([first, x]) + w(f"{start}embeddings.position_embeddings", 1, 17, WIDTH)


def _look(w, x, key):
    parts = [w.dense(x, f"{key}.attention.attention.{n}", WIDTH) for n in ("query", "key", "value")]
    return w.dense(w.attend(parts), f"{key}.attention.output.dense", WIDTH)


def vit(w, x):
    x = _patches(w, x, "vit.")
    for key in (f"vit.encoder.layer.{n}" for n in range(BLOCKS)):
        x = x + _look(w, w.norm(x, f"{key}.layernorm_before", 1e-12), key)
        y = w.dense(w.norm(x, f"{key}.layernorm_after", 1e-12), f"{key}.intermediate.dense", UNITS)
        x = x + w.dense(gelu(y), f"{key}.output.dense", WIDTH)
    return w.dense(w.norm(x, "vit.layernorm", 1e-12)[:, 0], "classifier", CLASSES)


def dinov2(w, x):
    x = _patches(w, x, "")
    for key in (f"encoder.layer.{n}" for n in range(BLOCKS)):
        scales = [w(f"{key}.layer_scale{n}.lambda1", WIDTH) for n in (1, 2)]
        x = x + scales[0] * _look(w, w.norm(x, f"{key}.norm1", 1e-6), key)
        y = gelu(w.dense(w.norm(x, f"{key}.norm2", 1e-6), f"{key}.mlp.fc1", 4 * WIDTH))
        x = x + scales[1] * w.dense(y, f"{key}.mlp.fc2", WIDTH)
    return w.norm(x, "layernorm", 1e-6)


def gpt2(w, ids):
    def dense(x, name, units):
        return x @ w(f"{name}.weight", x.shape[-1], units) + w(f"{name}.bias", units)

    table, count = w("transformer.wte.weight", len(WORDS), WIDTH), ids.shape[1]
    x = table[ids] + w("transformer.wpe.weight", 300, WIDTH)[:count]
    for key in (f"transformer.h.{n}" for n in range(BLOCKS)):
        parts = dense(w.norm(x, f"{key}.ln_1", 1e-5), f"{key}.attn.c_attn", 3 * WIDTH)
        y = w.attend(np.split(parts, 3, -1), np.tri(count, dtype=bool))
        x = x + dense(y, f"{key}.attn.c_proj", WIDTH)
        y = dense(w.norm(x, f"{key}.ln_2", 1e-5), f"{key}.mlp.c_fc", 4 * WIDTH)
        y = y * (1 + np.tanh(np.sqrt(2 / np.pi) * (y + 0.044715 * y**3))) / 2
        x = x + dense(y, f"{key}.mlp.c_proj", WIDTH)
    return w.norm(x, "transformer.ln_f", 1e-5) @ table.T


def bert(w, ids, types=0):
    def norm(x, name):
        return w.norm(x, f"{name}.LayerNorm", 1e-12, ("gamma", "beta"))

    def table(name, rows):
        return w(f"bert.embeddings.{name}_embeddings.weight", rows, WIDTH)

    x = table("word", len(WORDS))[ids] + table("position", 16)[: ids.shape[1]]
    x = norm(x + table("token_type", 2)[types], "bert.embeddings")
    for key in (f"bert.encoder.layer.{n}" for n in range(BLOCKS)):
        y = w.attend(
            [w.dense(x, f"{key}.attention.self.{n}", WIDTH) for n in ("query", "key", "value")]
        )
        x = norm(x + w.dense(y, f"{key}.attention.output.dense", WIDTH), f"{key}.attention.output")
        y = gelu(w.dense(x, f"{key}.intermediate.dense", UNITS))
        x = norm(x + w.dense(y, f"{key}.output.dense", WIDTH), f"{key}.output")
    x = norm(
        gelu(w.dense(x, "cls.predictions.transform.dense", WIDTH)), "cls.predictions.transform"
    )
    return x @ table("word", len(WORDS)).T + w("cls.predictions.bias", len(WORDS))


def distilbert(w, ids):
    x = w("distilbert.embeddings.word_embeddings.weight", len(WORDS), WIDTH)[ids]
    x = x + w("distilbert.embeddings.position_embeddings.weight", 16, WIDTH)[: ids.shape[1]]
    x = w.norm(x, "distilbert.embeddings.LayerNorm", 1e-12)
    for key in (f"distilbert.transformer.layer.{n}" for n in range(BLOCKS)):
        y = w.attend([w.dense(x, f"{key}.attention.{n}_lin", WIDTH) for n in "qkv"])
        x = w.norm(x + w.dense(y, f"{key}.attention.out_lin", WIDTH), f"{key}.sa_layer_norm", 1e-12)
        y = w.dense(gelu(w.dense(x, f"{key}.ffn.lin1", UNITS)), f"{key}.ffn.lin2", WIDTH)
        x = w.norm(x + y, f"{key}.output_layer_norm", 1e-12)
    return w.dense(relu(w.dense(x[:, 0], "pre_classifier", WIDTH)), "classifier", CLASSES)


CONFIGS = {
    timm: {
        "architecture": "resnet18",
        "num_classes": CLASSES,
        "model_args": {"num_classes": CLASSES, "in_chans": 3, "drop_rate": 0.2},
        "label_names": ["a", "b", "c"],
        "pretrained_cfg": {"input_size": [3, 16, 16], "crop_pct": 0.8},
    },
    resnet: {"embedding_size": 4, "hidden_sizes": [8, 16], "depths": [1, 1], **LABELS},
    vit: {"image_size": 16, "patch_size": 4, "intermediate_size": UNITS, **_ENCODER, **LABELS},
    dinov2: {"image_size": 16, "patch_size": 4, **_ENCODER},
    gpt2: {"n_embd": WIDTH, "n_head": HEADS, "n_layer": BLOCKS, "n_positions": 300, **_TEXT},
    bert: {"architectures": ["BertForMaskedLM"], "intermediate_size": UNITS, **_ENCODER, **_TEXT},
    distilbert: {
        "architectures": ["DistilBertForSequenceClassification"],
        "dim": WIDTH,
        "n_heads": HEADS,
        "n_layers": BLOCKS,
        "hidden_dim": UNITS,
        **_TEXT,
    },
}
TEXT_FAMILIES = (gpt2, bert, distilbert)


def sample(family, count=2):
    rng = np.random.default_rng(2)
    if family in TEXT_FAMILIES:
        return rng.integers(len(WORDS), size=(count, 6))
    return rng.standard_normal((count, 16, 16, 3), "float32")


def write(folder, family, **changes):
    """Write a model's files, and return its weights."""
    folder.mkdir(exist_ok=True)
    family(weights := Weights(), sample(family))
    save_file(dict(weights), folder / "model.safetensors")
    kind = {} if family is timm else {"model_type": family.__name__}
    files = {"config.json": kind | CONFIGS[family] | changes}
    if family is gpt2:
        files["vocab.json"] = {
            x: n for n, x in enumerate([*"abcdefgĠ", "ab", "Ġc", "<|endoftext|>"])
        }
        files["config.json"].setdefault("eos_token_id", 10)
        (folder / "merges.txt").write_text("#version: 0.2\na b\nĠ c\n", "utf-8")
    elif family in TEXT_FAMILIES:
        (folder / "vocab.txt").write_text("\n".join(WORDS) + "\n", "utf-8")
    elif family is not timm:
        files["preprocessor_config.json"] = {"size": 16, "crop_size": 16}
    for name, values in files.items():
        (folder / name).write_text(json.dumps(values), "utf-8")
    return weights
