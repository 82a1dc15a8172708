"""Which image files are opened, and what becomes of deep ones."""

import subprocess

import numpy as np
import pytest
from PIL import Image

from deepkit import utils
from deepkit.preprocessing.image import ImageDataGenerator

RAMP = np.array([[0, 0.2, 0.6, 1]])
READERS = {
    "load_img": lambda path: utils.img_to_array(utils.load_img(path)),
    "folder": lambda path: next(
        iter(utils.image_dataset_from_directory(path.parents[1], image_size=(1, 4)))
    )[0][0],
    "generator": lambda path: next(
        ImageDataGenerator().flow_from_directory(path.parents[1], (1, 4))
    )[0][0],
}


@pytest.fixture
def path(tmp_path):
    (tmp_path / "cats").mkdir()
    return tmp_path / "cats" / "tom.jpg"


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("kind", ["EPS", "PCX", "TGA", "SGI"])
def test_other_formats_are_refused_by_name_and_start_nothing(reader, kind, path, monkeypatch):
    Image.new("RGB", (4, 1)).save(path, kind)
    monkeypatch.setattr(subprocess, "Popen", lambda *args, **kwargs: pytest.fail(f"ran {args}"))
    with pytest.raises(ValueError, match=r"tom\.jpg can't be read.*JPEG, PNG"):
        READERS[reader](path)


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    ("kind", "dtype", "white"),
    [
        *((kind, "uint8", 255) for kind in ("BMP", "GIF", "PNG", "PPM", "TIFF")),
        *((kind, "uint16", 65535) for kind in ("PNG", "TIFF")),
        *(("TIFF", dtype, 65535) for dtype in (">u2", "int32")),
        *(("TIFF", dtype, 255) for dtype in ("int32", "float32")),
        ("TIFF", "float32", 1),
    ],
)
def test_a_ramp_stays_a_ramp(reader, kind, dtype, white, path):
    Image.fromarray((RAMP * white).astype(dtype)).save(path, kind)
    np.testing.assert_array_equal(np.asarray(READERS[reader](path))[..., 0], [[0, 51, 153, 255]])


@pytest.mark.parametrize("dtype", ["<u2", ">u2"])
def test_sixteen_bits_are_resampled_in_either_byte_order(dtype, path):
    Image.fromarray(np.array([[100, 400]], dtype)).save(path, "TIFF")
    assert utils.img_to_array(utils.load_img(path, "grayscale", (1, 1), "box")).item() == 250


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    "values", [np.int32([[-1000, 40]]), np.int32([[0, 10**6]]), np.float32([[0, np.nan]])]
)
def test_values_without_a_known_white_are_refused(reader, values, path):
    Image.fromarray(values).save(path, "TIFF")
    with pytest.raises(ValueError, match=r"tom\.jpg has values outside"):
        READERS[reader](path)


def test_lab_colours_have_a_grey(path):
    Image.new("RGB", (1, 1), (90, 90, 90)).convert("LAB").save(path, "TIFF")
    assert abs(utils.img_to_array(utils.load_img(path, "grayscale")).item() - 90) <= 1
