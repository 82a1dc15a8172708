"""Every head and option, on tiny random models that transformers itself saves."""

import pytest
import torch
import transformers
from PIL import Image

from deepkit import hub
from tests.helpers import assert_close

BERT = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
SMALL = {
    "Bert": BERT | {"intermediate_size": 12, "vocab_size": 20},
    "DistilBert": {"dim": 8, "n_layers": 2, "n_heads": 2, "hidden_dim": 12, "vocab_size": 20},
    "GPT2": {"n_embd": 8, "n_layer": 2, "n_head": 2, "vocab_size": 20, "eos_token_id": 1},
    "ViT": BERT | {"intermediate_size": 12, "image_size": 18, "patch_size": 4},
    "Dinov2": BERT | {"image_size": 12, "patch_size": 4},
    "ResNet": {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [2, 1]},
}
HEADS = ["Model", "ForMaskedLM", "ForSequenceClassification", "ForTokenClassification"]
CASES = [
    *((stem, head, {}) for stem in ("Bert", "DistilBert") for head in HEADS),
    ("Bert", "ForQuestionAnswering", {"hidden_act": "relu", "layer_norm_eps": 0.1}),
    ("Bert", "ForMaskedLM", {"tie_word_embeddings": False, "hidden_act": "gelu_new"}),
    ("Bert", "ForPreTraining", {"hidden_act": "silu"}),
    ("DistilBert", "ForQuestionAnswering", {"sinusoidal_pos_embds": True, "activation": "relu"}),
    ("DistilBert", "ForMaskedLM", {"tie_word_embeddings": False}),
    ("GPT2", "Model", {"n_inner": 12, "activation_function": "gelu", "layer_norm_epsilon": 0.1}),
    ("GPT2", "LMHeadModel", {"tie_word_embeddings": False, "reorder_and_upcast_attn": True}),
    ("ViT", "Model", {"qkv_bias": False, "num_channels": 1}),
    ("ViT", "ForImageClassification", {"num_labels": 3, "hidden_act": "gelu_fast"}),
    ("Dinov2", "Model", {"use_swiglu_ffn": True, "drop_path_rate": 0.1}),
    ("Dinov2", "ForImageClassification", {"mlp_ratio": 2, "image_size": 40}),
    ("ResNet", "Model", {"layer_type": "basic", "downsample_in_first_stage": True}),
    ("ResNet", "ForImageClassification", {"downsample_in_bottleneck": True}),
]


def saved(folder, stem, head, options, **saving):
    torch.manual_seed(0)
    config = getattr(transformers, f"{stem}Config")(
        **SMALL[stem] | options, attn_implementation="eager"
    )
    model = getattr(transformers, stem + head)(config).eval().requires_grad_(False)
    for name, x in model.state_dict().items():
        if x.is_floating_point():
            x.copy_(torch.rand_like(x) + 0.5 if "running_var" in name else torch.randn_like(x) / 2)
    model.save_pretrained(folder, **saving)
    return model


@pytest.mark.parametrize(("stem", "head", "options"), CASES, ids=str)
def test_outputs_and_attention(stem, head, options, tmp_path, rng):
    theirs, ours = saved(tmp_path, stem, head, options, max_shard_size=4000), hub.load(tmp_path)
    if "vocab_size" in SMALL[stem]:
        inputs = {"input_ids": rng.integers(20, size=(2, 5))}
        inputs |= {"token_type_ids": rng.integers(2, size=(2, 5))} if stem == "Bert" else {}
        given = {key: torch.tensor(x) for key, x in inputs.items()}
    else:
        shape = 2, 18, 18 if stem == "ViT" else 25, options.get("num_channels", 3)
        inputs = rng.standard_normal(shape).astype("float32")
        given = {"pixel_values": torch.tensor(inputs).permute(0, 3, 1, 2)}
    result = theirs(**given, **{} if stem == "ResNet" else {"output_attentions": True})
    wanted = torch.stack(result[:2], 1) if head == "ForQuestionAnswering" else result[0]
    wanted = wanted.permute(0, 2, 3, 1) if wanted.ndim == 4 else wanted
    assert_close(ours(inputs), wanted.numpy(), 1e-4)
    if stem != "ResNet":
        assert_close(ours.attention_maps(inputs), torch.stack(result.attentions).numpy(), 1e-4)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("ViT", {"size": {"height": 20, "width": 30}, "resample": 1, "do_normalize": False}),
        ("ViT", {"do_resize": False, "do_rescale": False, "image_mean": 100, "image_std": 50}),
        ("ConvNext", {}),
        ("ConvNext", {"size": {"shortest_edge": 21}, "crop_pct": 0.7, "resample": 0}),
        ("Bit", {}),
        ("Bit", {"size": {"shortest_edge": 30}, "do_center_crop": False, "rescale_factor": 0.01}),
    ],
    ids=str,
)
def test_preprocessing(kind, options, tmp_path, rng):
    saved(tmp_path, "ResNet", "Model", {})
    theirs = getattr(transformers, f"{kind}ImageProcessorPil")(**options)
    theirs.save_pretrained(tmp_path)
    picture = Image.fromarray(rng.integers(256, size=(37, 52, 3), dtype="uint8"))
    wanted = theirs(picture, return_tensors="np").pixel_values.transpose(0, 2, 3, 1)
    assert_close(hub.load(tmp_path).preprocess(picture), wanted)
