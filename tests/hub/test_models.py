"""Each family computes its formula, and is an ordinary model."""

import pickle

import numpy as np
import pytest
from PIL import Image

import deepkit
from deepkit import hub, layers
from deepkit.hub.layers import PatchTokens
from tests.helpers import assert_close, count_calls, run_python
from tests.hub import tiny


def each(families):
    return pytest.mark.parametrize("family", families, ids=lambda family: family.__name__)


@each(tiny.CONFIGS)
def test_the_formula_and_the_attention(family, tmp_path):
    weights, x = tiny.write(tmp_path, family), tiny.sample(family)
    with count_calls(deepkit.initializers.VarianceScaling.__call__) as draws:
        model = hub.load(tmp_path)
    assert draws == []
    assert model.count_params() == sum(each.size for each in weights.values())
    assert_close(model(x), family(weights, x), 1e-4)
    has_classes = family not in (tiny.dinov2, tiny.gpt2, tiny.bert)
    assert model.labels == (["a", "b", "c"] if has_classes else None)
    if weights.maps:
        assert_close(model.attention_maps(x), np.stack(weights.maps[: tiny.BLOCKS]), 1e-4)
    else:
        with pytest.raises(ValueError, match="no attention"):
            model.attention_maps(x)


@each(tiny.TEXT_FAMILIES)
def test_padding_changes_nothing(family, tmp_path):
    weights, ids = tiny.write(tmp_path, family), tiny.sample(family, 3)
    mask = np.array([[1] * 6, [1] * 4 + [0] * 2, [0] * 3 + [1] * 3])
    found = hub.load(tmp_path).predict({"input_ids": ids, "attention_mask": mask}, verbose=0)
    for row, (outputs, real) in enumerate(zip(found, mask == 1, strict=True)):
        wanted = family(weights, ids[row, real][None])[0]
        assert_close(outputs[real] if outputs.ndim == 2 else outputs, wanted, 1e-4)


def test_pairs_of_texts_and_their_types(tmp_path):
    weights, model = tiny.write(tmp_path, tiny.bert), hub.load(tmp_path)
    inputs = model.tokenizer(["The cats", "Café"], ["sat.", "dog"])
    assert {name: x.tolist() for name, x in inputs.items()} == {
        "input_ids": [[2, 5, 6, 8, 3, 7, 10, 3], [2, 9, 3, 1, 3, 0, 0, 0]],
        "attention_mask": [[1] * 8, [1] * 5 + [0] * 3],
        "token_type_ids": [[0] * 5 + [1] * 3, [0, 0, 0, 1, 1, 0, 0, 0]],
    }
    wanted = tiny.bert(weights, inputs["input_ids"], inputs["token_type_ids"])
    assert_close(model(inputs)[0], wanted[0], 1e-4)
    tokenizer = model.tokenizer
    assert tokenizer("the cats sat", length=4)["input_ids"].tolist() == [[2, 5, 6, 3]]
    assert tokenizer.encode("the [MASK] cats") == [2, 5, 4, 6, 8, 3]
    assert tokenizer.decode(inputs["input_ids"][0]) == "the cats sat."
    assert tokenizer.tokens([2, 6, 8]) == ["[CLS]", "cat", "##s"]
    texts = deepkit.data.Dataset.from_tensor_slices(["cat", "the cat", "sat", "."]).batch(2)
    found = [each["input_ids"].tolist() for each in texts.map(model.preprocess)]
    assert found == [[[2, 6, 3, 0], [2, 5, 6, 3]], [[2, 7, 3], [2, 10, 3]]]
    for mistake, complaint in [
        (lambda: tokenizer(["the", np.nan]), "item 1 is nan"),
        (lambda: tokenizer(["the"], ["a", "b"]), "1 texts, but 2"),
        (lambda: tokenizer.decode([11]), "no token with the id 11"),
        (lambda: tokenizer.decode(inputs["input_ids"]), "one row"),
        (lambda: model(model.preprocess("the " * 15)), "at most 16 tokens, but got 17"),
        (lambda: model(inputs | {"attention_mask": np.ones((2, 1))}), "`attention_mask` has shape"),
        (lambda: model.generate("the"), "Only GPT-2"),
    ]:
        with pytest.raises((ValueError, TypeError), match=complaint):
            mistake()


def test_positions_are_resized_as_pytorch_does():
    layer = PatchTokens(2)
    layer.build((None, None, None, 1))
    layer.set_weights([[5], [[1], [0], [1], [0], [1]]])
    row = [-27 / 256, 58 / 256, 198 / 256, 283 / 256]  # Keys' cubic for a = -3/4, from [0, 1]
    assert_close(layer(np.zeros((1, 3, 4, 1)))[0, :, 0], np.array([6, *row * 3]))


def test_saved_models_open_whole_without_the_hub_or_its_libraries(tmp_path):
    Image.effect_mandelbrot((30, 23), (-2, -1, 1, 1), 50).save(picture := tmp_path / "one.png")
    wanted = []
    for family in [each for each in tiny.CONFIGS if each is not tiny.timm]:
        tiny.write(folder := tmp_path / family.__name__, family)
        model = hub.load(folder)
        model.save(folder.with_suffix(".keras"))
        data = "ab cat" if family in tiny.TEXT_FAMILIES else str(picture)
        wanted.append(
            (f"{folder}.keras", data, model.labels, model(model.preprocess(data)).numpy())
        )
    (tmp_path / "wanted").write_bytes(pickle.dumps(wanted))
    run_python(f"""
        import pathlib, pickle, sys, numpy as np, deepkit
        sys.modules.update(dict.fromkeys(["huggingface_hub", "safetensors", "tokenizers"]))
        wanted = pickle.loads(pathlib.Path({str(tmp_path / "wanted")!r}).read_bytes())
        models = [deepkit.models.load_model(path) for path, *_ in wanted]
        del sys.modules["tokenizers"]
        for model, (_, data, labels, outputs) in zip(models, wanted):
            np.testing.assert_allclose(model(model.preprocess(data)), outputs, atol=1e-5)
            assert model.labels == labels
        assert [model.end_tokens for model in models if model.name == "gpt2"] == [[10]]
    """)


@each([tiny.resnet, tiny.dinov2, tiny.bert, tiny.distilbert])
@pytest.mark.slow
def test_a_new_head_is_fine_tuned(family, tmp_path):
    tiny.write(tmp_path, family)
    model, x, y = hub.load(tmp_path, labels=["no", "yes"]), tiny.sample(family, 4), np.arange(4) % 2
    before = model.get_weights()
    loss = deepkit.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(deepkit.optimizers.Adam(0.01), loss)
    model.fit(x, y, epochs=150, verbose=0)
    assert loss(y, model(x)) < 0.2  # guessing gives 0.69
    assert (model.get_weights()[0] != before[0]).any()
    model.save(tmp_path / "tuned.keras")
    loaded = deepkit.models.load_model(tmp_path / "tuned.keras")
    assert loaded.labels == ["no", "yes"] and loaded.optimizer.iterations == 150
    assert_close(loaded(x), model(x))


def test_cutting_summing_up_and_cloning(tmp_path, capsys):
    weights, x = tiny.write(tmp_path, tiny.gpt2), tiny.sample(tiny.gpt2)
    model = hub.load(tmp_path)
    features = deepkit.Model(model.input, model.get_layer("features").output)(x)
    assert_close(features @ weights["transformer.wte.weight"].T, tiny.gpt2(weights, x), 1e-4)
    model.summary()
    assert "block2_attention (MultiHeadAttention)" in capsys.readouterr().out
    twin = deepkit.models.clone_model(model)
    kernel = twin.get_layer("block1_attention").query_dense.kernel.numpy()
    assert (
        kernel.std() > 0.1
        and not np.isin(kernel, weights["transformer.h.0.attn.c_attn.weight"]).any()
    )
    assert pickle.loads(pickle.dumps(model)).tokenizer.encode("ab c") == [8, 9]
    ids = deepkit.Input((6,), dtype="int32")
    assert_close(deepkit.Model(ids, model(ids))(x), model(x))


def test_pictures_in_every_form_are_prepared_alike(tmp_path):
    tiny.write(tmp_path, tiny.resnet)
    model = hub.load(tmp_path)
    rows, columns = np.mgrid[:36, :54]
    pixels = np.stack([4 * rows + 50, 3 * columns + 40, rows + columns], -1).astype("uint8")
    picture = Image.fromarray(pixels)
    picture.convert("RGBA").save(tmp_path / "one.png")
    # 16 / 0.875 is 18, for the shorter side.
    wanted = np.asarray(picture.resize((27, 18), Image.BICUBIC))[None, 1:17, 5:21] / 127.5 - 1
    for form in (picture, pixels, [pixels], pixels[None].astype(float), tmp_path / "one.png"):
        assert_close(model.preprocess(form), wanted)
    inputs = layers.Input((36, 54, 3))
    deepkit.Model(inputs, model.preprocess(inputs)).save(tmp_path / "steps.keras")
    mapped = deepkit.data.Dataset.from_tensor_slices(pixels[None]).batch(1).map(model.preprocess)
    for found in (deepkit.models.load_model(tmp_path / "steps.keras")(pixels[None]), *mapped):
        assert_close(found, wanted, 0.01)  # Pillow rounds to bytes
    for mistake, complaint in [
        (pixels / 255, "0 to 255"),
        (wanted, "preprocessed already"),
        (pixels.T, "height, width, channels"),
        ([], "at least one"),
        (np.zeros((1, 10**6), "uint8"), "past the limit"),
        (layers.Input((None, None, 3)), "known size"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            model.preprocess(mistake)
