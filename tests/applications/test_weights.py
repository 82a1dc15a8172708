"""How weights get from a server, a cache or a path into a network, and what stops bad ones."""

import functools
import hashlib
import io
import json

import h5py
import numpy as np
import pytest

import deepkit
from deepkit import applications
from deepkit.applications import imagenet_utils, published
from tests.helpers import assert_close

UNCHECKED = published.weights_of("mobilenet", "2_5_128", include_top=False)
mobilenet = functools.partial(applications.MobileNet, (128, 128, 3), 0.25, include_top=False)


def old_file(model, change=lambda arrays: arrays, **about):
    """Return the weights as Keras 1 and 2 wrote them: under other names, which hold slashes."""
    with h5py.File(buffer := io.BytesIO(), "w") as file:
        names = [layer.name.replace("_", "/", 1) for layer in model.layers]
        file.attrs.update(about, layer_names=np.array(names, "S"))
        for name, layer in zip(names, model.layers, strict=True):
            arrays = {f"{name}_W_{n}:0": x for n, x in enumerate(change(layer.get_weights()))}
            group = file.require_group(name)
            group.attrs["weight_names"] = np.array([*arrays], "S") if arrays else []
            group.update(arrays)
    return buffer.getvalue()


@pytest.fixture(scope="module")
def trained():
    model, rng = mobilenet(weights=None), np.random.default_rng(0)
    model.set_weights([rng.random(weight.shape) for weight in model.weights])
    return model


@pytest.fixture(scope="module")
def content(trained):
    return old_file(trained)


def cached(tmp_path):
    return [path.name for path in (tmp_path / "data").rglob("*") if path.is_file()]


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def test_weights_are_downloaded_once(serve, trained, content, tmp_path, capsys):
    original = serve(UNCHECKED, content)
    assert_close(mobilenet().get_weights(), trained.get_weights(), 0)
    assert cached(tmp_path) == ["mobilenet_2_5_128_tf_no_top.h5"]
    assert "Downloading http://127.0.0.1" in capsys.readouterr().err
    original.unlink()
    assert_close(mobilenet().get_weights(), trained.get_weights(), 0)


def test_a_copy_of_keras_is_used_where_it_is(trained, tmp_path):
    content = old_file(trained, keras_version="2.0.8", backend="tensorflow")
    put(tmp_path / "keras" / "models" / UNCHECKED.name, content)
    assert_close(mobilenet().get_weights(), trained.get_weights(), 0)
    assert cached(tmp_path) == []


def test_offline_the_error_says_what_to_put_where_before_anything_is_built(tmp_path, monkeypatch):
    monkeypatch.setattr(deepkit.layers, "Conv2D", None)
    with pytest.raises(FileNotFoundError) as caught:
        applications.NASNetLarge(include_top=False)
    assert "keras-applications/nasnet/NASNet-large-no-top.h5" in str(caught.value)
    for home in ("data", "keras"):
        assert str(tmp_path / home / "models" / "nasnet_large_no_top.h5") in str(caught.value)


FAULTS = {
    "cut off": (lambda model, content: content[:-100], "cut short"),
    "empty": (lambda model, content: b"", "empty"),
    "a page": (lambda model, content: b"<html>Sign in</html>", "web page"),
    "scrambled": (lambda model, content: content[:8] + content[:7:-1], "damaged"),
    "wrong shapes": (lambda model, _: old_file(model, lambda xs: [x[1:] for x in xs]), "shape"),
    "too few": (lambda model, _: old_file(model, lambda xs: xs[:1]), "4 weights, but .* 1"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_download_without_a_checksum_is_not_kept(fault, serve, trained, content, tmp_path):
    spoil, reason = FAULTS[fault]
    serve(UNCHECKED, spoil(trained, content))
    with pytest.raises(ValueError, match=f"http://127.0.0.1.* isn't kept.*{reason}") as caught:
        mobilenet()
    assert cached(tmp_path) == []
    assert "skip_mismatch" not in str(caught.value) and ".part" not in str(caught.value)


def test_a_copy_that_is_cut_short_is_passed_over(serve, trained, content, tmp_path, monkeypatch):
    theirs = put(tmp_path / "keras" / "models" / UNCHECKED.name, content[:5000])
    with pytest.raises(OSError, match=f"404.*{theirs} is damaged"):
        mobilenet()
    serve(UNCHECKED, content)
    assert_close(mobilenet().get_weights(), trained.get_weights(), 0)
    assert theirs.read_bytes() == content[:5000]


def test_a_copy_for_another_network_is_named(trained, tmp_path):
    path = put(tmp_path / "data" / "models" / UNCHECKED.name, old_file(trained, lambda xs: xs[:1]))
    with pytest.raises(ValueError, match=f"{path}.*another architecture.*Delete that copy"):
        mobilenet()


def test_a_checksum_is_held_against_downloads_and_copies(
    serve, trained, content, tmp_path, monkeypatch
):
    file = UNCHECKED._replace(checksum=hashlib.md5(content).hexdigest())
    monkeypatch.setattr(published, "weights_of", lambda *member: file)
    place = content.index(trained.get_weights()[0].tobytes())
    changed = content[:place] + b"four" + content[place + 4 :]
    serve(file, changed)
    with pytest.raises(ValueError, match="wrong checksum"):
        mobilenet()
    assert cached(tmp_path) == []
    copy = put(tmp_path / "data" / "models" / file.name, changed)
    serve(file, content)
    assert_close(mobilenet().get_weights(), trained.get_weights(), 0)
    assert copy.read_bytes() == content


def test_a_path_works_and_a_wrong_one_is_explained(trained, content, tmp_path):
    trained.save_weights(tmp_path / "new.weights.h5")
    for path in (put(tmp_path / "old.h5", content), str(tmp_path / "new.weights.h5")):
        assert_close(mobilenet(weights=path).get_weights(), trained.get_weights(), 0)
    with pytest.raises(ValueError, match=r"55 here, 54 in the file.*`include_top=True`\?"):
        mobilenet(weights=tmp_path / "old.h5", include_top=True)


def test_efficientnet_warns_that_a_path_lacks_imagenets_rescaling(tmp_path):
    model = applications.EfficientNetB0(include_top=False, weights=None)
    model.layers[2].set_weights([(0.485, 0.456, 0.406), (0.229, 0.224, 0.225), 0])
    path = put(tmp_path / "b0.h5", old_file(model))
    with pytest.warns(UserWarning, match="one more Rescaling"):
        applications.EfficientNetB0(include_top=False, weights=path)


def test_predictions_get_the_published_names(serve, monkeypatch):
    content = json.dumps({n: [f"n{n:08}", f"thing {n}"] for n in range(1000)}).encode()
    file = published.CLASS_NAMES._replace(checksum=hashlib.md5(content).hexdigest())
    monkeypatch.setattr(published, "CLASS_NAMES", file)
    serve(file, content)
    scores = np.zeros((2, 1000), "float32")
    scores[0, [7, 999]], scores[1, [0, 5]] = (0.25, 0.75), (0.5, 0.125)
    for given in (scores, deepkit.Tensor(scores), scores.tolist()):
        assert applications.vgg16.decode_predictions(given, top=2) == [
            [("n00000999", "thing 999", 0.75), ("n00000007", "thing 7", 0.25)],
            [("n00000000", "thing 0", 0.5), ("n00000005", "thing 5", 0.125)],
        ]
    with pytest.raises(ValueError, match=r"preds\[None\]"):
        imagenet_utils.decode_predictions(scores[0])
    with pytest.raises(ValueError, match="argmax"):
        imagenet_utils.decode_predictions(scores[:, :10])
