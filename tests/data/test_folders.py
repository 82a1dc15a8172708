"""Images and texts, in folders as people have them."""

import io

import numpy as np
import pytest
from PIL import Image

import deepkit
from deepkit import utils
from deepkit.data import folders
from tests.helpers import assert_close


def turned_on_its_side(path):
    """Write a photo that is bright at its top once its EXIF tag is followed."""
    pixels, exif = np.zeros((8, 16), "uint8"), Image.Exif()
    pixels[:, :8], exif[0x0112] = 255, 6
    Image.fromarray(pixels).save(path, exif=exif)


@pytest.fixture
def pets(tmp_path):
    """Pictures that are all the same grey, and all that gathers around them."""
    grey = Image.new("L", (5, 7), 100)
    palette = Image.new("P", (3, 3))
    palette.putpalette([100, 100, 100, 0, 0, 0])
    palette.info["transparency"] = b"\x80\x40"
    pictures = {
        "cats/a.PNG": grey,
        "cats/b.Jpeg": grey.convert("CMYK").resize((20, 9)),
        "cats/kittens/c.png": Image.fromarray(np.full((4, 4), 100 * 257, "uint16")),
        "dogs/d.png": palette,
        "dogs/é.gif": grey,
        "dogs/f.tiff": grey.convert("RGBA"),
        "dogs/.ipynb_checkpoints/d.png": grey,
        "cover.png": grey,
    }
    strays = ["cats/._a.PNG", "cats/Thumbs.db", "dogs/notes.txt", "__MACOSX/x.png", ".git/x.png"]
    for name in [*pictures, *strays]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        pictures[name].save(tmp_path / name) if name in pictures else (tmp_path / name).touch()
    return tmp_path


@pytest.mark.parametrize(("color_mode", "channels"), [("rgb", 3), ("grayscale", 1)])
def test_a_mixed_folder_gives_uniform_batches(pets, color_mode, channels, capsys):
    data = utils.image_dataset_from_directory(pets, color_mode=color_mode, image_size=(6, 4))
    ((x, y),) = data
    assert_close(x, np.full((6, 6, 4, channels), 100), 0.02)
    assert sorted(y.tolist()) == [0, 0, 0, 1, 1, 1] and data.class_names == ["cats", "dogs"]
    assert capsys.readouterr().out == "Found 6 files belonging to 2 classes.\n"


def test_a_link_back_up_adds_nothing(pets, make_link):
    make_link(pets / "cats" / "again", pets / "cats")
    assert len(utils.image_dataset_from_directory(pets, follow_links=True).file_paths) == 6


def test_photos_are_turned_upright(tmp_path):
    turned_on_its_side(tmp_path / "photo.jpg")
    single = utils.img_to_array(utils.load_img(tmp_path / "photo.jpg"))
    (batch,) = utils.image_dataset_from_directory(tmp_path, labels=None, image_size=(16, 8))
    assert_close(batch[0], single)
    assert single[:7].min() > 240 and single[9:].max() < 15


@pytest.mark.parametrize("cut", [0, 10, 60])
def test_a_broken_image_is_named(pets, cut, rng):
    utils.save_img(pets / "dogs/bad.png", rng.random((9, 9, 3)))
    (pets / "dogs/bad.png").write_bytes((pets / "dogs/bad.png").read_bytes()[:cut])
    with pytest.raises(ValueError, match=r"bad\.png can't be read"):
        list(utils.image_dataset_from_directory(pets, image_size=2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"class_names": ["Cats"]}, "Did you mean 'cats'"),
        ({"validation_split": 0.5, "subset": "both"}, "needs a `seed`"),
        ({"validation_split": 0.5}, "go together"),
        ({"validation_split": 0.1, "subset": "both", "seed": 1}, "one side empty"),
        ({"labels": [0, 1]}, "2 `labels`, but 7 files"),
        ({"label_mode": "binary", "class_names": ["cats"]}, "two classes"),
    ],
)
def test_mistakes_are_explained(pets, options, message):
    with pytest.raises(ValueError, match=message):
        utils.image_dataset_from_directory(pets, **options)


def test_folders_without_classes_or_without_files_are_noticed(pets):
    with pytest.raises(ValueError, match="labels=None"):
        utils.image_dataset_from_directory(pets / "dogs")
    (pets / "birds").mkdir()
    with pytest.warns(UserWarning, match="birds"):
        utils.image_dataset_from_directory(pets)


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_saving_and_loading_keeps_the_pixels(channels, rng):
    x, file = rng.integers(0, 256, (channels, 4, 5)), io.BytesIO()
    utils.save_img(file, x, "channels_first", "png", scale=False)
    image = utils.load_img(file, {1: "grayscale", 3: "rgb", 4: "rgba"}[channels])
    assert_close(utils.img_to_array(image, "channels_first"), x, 0)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_texts_are_read_as_editors_save_them(encoding, tmp_path):
    (tmp_path / "good").mkdir()
    text = "Tre\u0300s\nbien!" if encoding == "utf-8" else "Très\nbien!"
    (tmp_path / "good" / "1.TXT").write_text(text, encoding, newline="\r\n")
    ((x, y),) = utils.text_dataset_from_directory(tmp_path, max_length=9)
    assert (x.tolist(), y.tolist()) == (["Très\nbien"], [0])


@pytest.mark.parametrize("interpolation", folders.INTERPOLATIONS)
@pytest.mark.parametrize("size", [(5, 20), (11, 4), (22, 9)])
@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("has_llvm", [True, False])
def test_a_folder_resizes_as_the_op_does(rng, monkeypatch, interpolation, size, channels, has_llvm):
    monkeypatch.setattr(folders, "llvm_works", lambda: has_llvm)
    image = rng.integers(256, size=(13, 30, channels), dtype="uint8")[1:-1, 5 : 15 + channels**2]
    expected = deepkit.ops.image.resize(image.astype("float32"), size, interpolation)
    found = folders.resized(image, size, interpolation)
    assert found.dtype == "float32"
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize(
    "options",
    [{}, {"progressive": True}, {"subsampling": 0}, {"subsampling": 1}, {"keep_rgb": True}],
)
def test_a_jpeg_has_pillows_pixels(tmp_path, rng, options):
    path = tmp_path / "1.jpg"
    Image.fromarray(rng.integers(256, size=(37, 51, 3), dtype="uint8")).save(path, **options)
    data = utils.image_dataset_from_directory(tmp_path, None, image_size=(37, 51))
    with Image.open(path) as image:
        assert np.array_equal(next(iter(data))[0], image)
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(ValueError, match=r"1\.jpg can't be read as an image"):
        list(data)


def test_the_order_of_a_folder_does_not_depend_on_threads(tmp_path, monkeypatch):
    for n in range(70):
        Image.new("L", (1 + 9 * (n % 5), 3), n).save(tmp_path / f"{n:02}.png")

    def greys(threads):
        monkeypatch.setenv("DEEPKIT_THREADS", threads)
        data = deepkit.utils.image_dataset_from_directory(
            tmp_path, list(range(70)), image_size=(2, 2), batch_size=8, seed=1
        ).repeat()
        batches = [*data.take(3), *data.take(20)]
        assert all(np.allclose(x[:, 0, 0, 0], y) for x, y in batches)
        return [y.tolist() for _, y in batches]

    assert greys("1") == greys("5")
