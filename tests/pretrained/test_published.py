"""Each family on its real weights, against transformers or PyTorch. `make check` has these."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file
from sklearn.datasets import load_sample_image
from torch.nn import functional as F

from deepkit import hub
from tests.pretrained.fetching import fetch

TEXTS = [
    "Ada Lovelace wrote [MASK] notes in London, and they're wonderful!",
    "Naïve café  owners\tdon't 喜欢 it 🙂 <|endoftext|>",
    " no",
]
PAIRS = ["Who wrote them?", "Dull.", "A much longer second text, so that this row isn't padded."]


def pictures():
    """One that is wide, one that is tall with odd margins, and a grey one that is small."""
    china, flower = (Image.fromarray(load_sample_image(f"{n}.jpg")) for n in ("china", "flower"))
    return [china, flower.crop((150, 0, 453, 427)), china.convert("L").resize((101, 90))]


def reference(name):
    config = json.loads(Path(fetch(name), "config.json").read_text("utf-8"))
    return getattr(transformers, config["architectures"][0]).from_pretrained(fetch(name))


def assert_within(ours, theirs, tolerance=1e-3):
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    assert ours.shape == theirs.shape and theirs.std() > 0.01
    print(f"largest difference: {abs(ours - theirs).max():.1e}")
    assert abs(ours - theirs).max() <= tolerance


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


@pytest.mark.parametrize(
    ("name", "processor"),
    [
        ("microsoft/resnet-50", "ConvNextImageProcessorPil"),
        ("google/vit-base-patch16-224", "ViTImageProcessorPil"),
        ("facebook/dinov2-small", "BitImageProcessorPil"),
    ],
)
def test_image_models(name, processor):
    theirs, ours = reference(name), hub.load(name)
    prepare = getattr(transformers, processor).from_pretrained(fetch(name))
    pixels = prepare([each.convert("RGB") for each in pictures()], return_tensors="pt").pixel_values
    images = ours.preprocess(pictures())
    assert_within(images, pixels.permute(0, 2, 3, 1), 1e-5)
    assert_within(ours.predict(images[:2], verbose=0), theirs(pixels[:2])[0])
    assert ours.labels == (None if "dino" in name else [*theirs.config.id2label.values()])


def timm_resnet(weights, x):
    """timm needs torchvision, which doesn't import beside PyTorch's CPU build. So: its formula."""

    def unit(x, conv, norm, stride=1):
        kernel = weights[f"{conv}.weight"]
        x = F.conv2d(x, kernel, None, stride, kernel.shape[-1] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return F.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts))

    x = F.max_pool2d(unit(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in sorted({name[:8] for name in weights if name.startswith("layer")}):
        stride = 2 if block.endswith(".0") and block != "layer1.0" else 1
        strides = [1, stride, 1] if f"{block}.conv3.weight" in weights else [stride, 1]
        y = x
        for n, each in enumerate(strides, 1):
            y = unit(y.relu(), f"{block}.conv{n}", f"{block}.bn{n}", each)
        if f"{block}.downsample.0.weight" in weights:
            x = unit(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = (x + y).relu()
    return F.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


@pytest.mark.parametrize("name", ["timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k"])
def test_timm_resnets(name):
    weights, ours = load_file(Path(fetch(name), "model.safetensors")), hub.load(name)
    photo = pictures()[0]
    images = ours.preprocess(photo)
    # 640 by 427 becomes 352 by 235, and timm rounds the margin of 5.5 up.
    cropped = np.asarray(photo.resize((352, 235), Image.BICUBIC))[6:230, 64:288] / 255
    assert_within(images[0], (cropped - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225], 1e-5)
    logits = ours.predict(images, verbose=0)
    assert_within(logits, timm_resnet(weights, torch.tensor(images).permute(0, 3, 1, 2)))
    config = json.loads(Path(fetch("microsoft/resnet-50"), "config.json").read_text("utf-8"))
    assert ours.labels == [config["id2label"][str(n)] for n in range(1000)]


@pytest.mark.parametrize(
    "name",
    [
        "google-bert/bert-base-uncased",
        "dslim/bert-base-NER",
        "cross-encoder/ms-marco-MiniLM-L6-v2",
        "sentence-transformers/all-MiniLM-L6-v2",
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "distilbert/distilbert-base-cased-distilled-squad",
    ],
)
def test_text_encoders(name):
    theirs, ours = reference(name), hub.load(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(fetch(name))
    cut = {"padding": "max_length", "truncation": True, "max_length": 12}
    for length, options in [(12, cut), (None, {"padding": True})]:
        inputs, expected = (
            ours.tokenizer(TEXTS, PAIRS, length=length),
            tokenizer(TEXTS, PAIRS, **options),
        )
        assert {key: x.tolist() for key, x in inputs.items()} == {k: expected[k] for k in inputs}
    assert len(inputs) == (2 if "distil" in name else 3)

    found = ours.predict(inputs, verbose=0)
    wanted = theirs(**{key: torch.tensor(x).long() for key, x in inputs.items()})
    if "squad" in name:
        found, wanted = found.transpose(0, 2, 1), [torch.stack(wanted[:2], -1)]
    real = inputs["attention_mask"] == 1 if found.ndim == 3 else slice(None)
    assert_within(found[real], wanted[0].numpy()[real])
    if "Classification" in type(theirs).__name__:
        assert ours.labels == [*theirs.config.id2label.values()]


@pytest.mark.parametrize("name", ["distilbert/distilgpt2", "openai-community/gpt2"])
def test_gpt2(name):
    theirs, ours = reference(name), hub.load(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(fetch(name), pad_token="<|endoftext|>")
    inputs, expected = ours.preprocess(TEXTS), tokenizer(TEXTS, padding=True, return_tensors="pt")
    assert {key: x.tolist() for key, x in inputs.items()} == {
        k: x.tolist() for k, x in expected.items()
    }
    assert ours.tokenizer.decode(ours.tokenizer.encode(TEXTS[1]), keep_special=True) == TEXTS[1]
    real = inputs["attention_mask"] == 1
    assert_within(ours.predict(inputs, verbose=0)[real], theirs(**expected).logits.numpy()[real])

    for prompt in ["The capital of France is", " ".join(TEXTS[:1] * 3)]:
        ids = tokenizer(prompt, return_tensors="pt")
        wanted = theirs.generate(**ids, max_new_tokens=16, do_sample=False, pad_token_id=50256)[0]
        assert ours.generate(prompt, 16) == tokenizer.decode(wanted, skip_special_tokens=True)


def test_gpt2s_old_vocabulary_files(tmp_path):
    folder = Path(fetch("distilbert/distilgpt2"))
    for file in ("config.json", "model.safetensors", "vocab.json", "merges.txt"):
        (tmp_path / file).symlink_to(folder / file)
    wanted = transformers.AutoTokenizer.from_pretrained(folder)(TEXTS).input_ids
    assert [*map(hub.load(tmp_path).tokenizer.encode, TEXTS)] == wanted
