"""The IDX reader, and where `load_data` finds its files. Small stand-ins play the real data."""

import gzip
import hashlib
import struct

import numpy as np
import pytest

from deepkit.datasets import digits, fashion_mnist, kmnist, load_idx, mnist, read_idx, sources
from tests.helpers import assert_close

CODES = {"uint8": 8, "int8": 9, "int16": 11, "int32": 12, "float32": 13, "float64": 14}
ARRAYS = [
    np.arange(np.prod(s), dtype="uint8").reshape(s) for s in ((3, 2, 2), (3,), (2, 2, 2), (2,))
]


def idx(array):
    header = struct.pack(f">2xBB{array.ndim}I", CODES[array.dtype.name], array.ndim, *array.shape)
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


@pytest.fixture(autouse=True)
def _stand_ins(monkeypatch):
    for module in (mnist, fashion_mnist):
        monkeypatch.setattr(module, "_CONTENT", digits.content_checksum(ARRAYS))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("dtype", CODES)
def test_every_dtype_is_read(dtype, pack, tmp_path):
    array = (np.arange(24) * 5 - 3).reshape(2, 3, 4).astype(dtype)
    (tmp_path / "file").write_bytes(pack(idx(array)))
    np.testing.assert_array_equal(read_idx(tmp_path / "file"), array, strict=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "begins with"),
        (b"<html>", "begins with"),
        (idx(ARRAYS[0])[:9], "within its header"),
        (idx(ARRAYS[0])[:-1], "12 bytes"),
        (idx(ARRAYS[0]) + b"x", "12 bytes"),
        (gzip.compress(idx(ARRAYS[0]), mtime=0)[:-9], "ended"),
        (b"\0\0\x08\x01\x7f\xff\xff\xff", "more than the file can hold"),
        (b"\0\0\x08\x02" + b"\xff" * 8, "limit of 8 GiB"),
    ],
)
def test_damaged_files_are_named(content, message, tmp_path):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(ValueError, match=f"file is not a whole IDX file.*{message}"):
        read_idx(tmp_path / "file")


def write_files(folder, spell=str, arrays=ARRAYS):
    for name, array in zip(digits.FILES, arrays, strict=True):
        name = spell(name)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(gzip.compress(idx(array)) if "gz" in name else idx(array))


@pytest.mark.parametrize(
    "spell", [str, "{}.gz".format, str.upper, lambda n: n.replace("-idx", ".idx")]
)
def test_local_copies_are_found(spell, data_folder):
    write_files(data_folder / "mnist", spell)
    assert_close(mnist.load_data(), ARRAYS, 0)


def test_other_data_under_the_same_names_are_refused(data_folder):
    write_files(data_folder / "mnist", arrays=[array + 1 for array in ARRAYS])
    with pytest.raises(ValueError, match="is not MNIST"):
        mnist.load_data()


def test_offline_says_where_to_put_which_files(data_folder):
    with pytest.raises(FileNotFoundError, match="train-images-idx3-ubyte") as caught:
        mnist.load_data()
    assert str(data_folder / "mnist") in str(caught.value)


def test_a_download_is_checked_and_kept(served, data_folder, monkeypatch):
    with pytest.raises(OSError, match=r"404.*Put train-images"):
        mnist.load_data()
    archive = served / "mnist.npz"
    np.savez(archive, **dict(zip(("x_train", "y_train", "x_test", "y_test"), ARRAYS, strict=True)))
    with pytest.raises(OSError, match="wrong checksum"):
        mnist.load_data()
    assert list((data_folder / "mnist").iterdir()) == []
    monkeypatch.setattr(mnist, "_ARCHIVE_SHA256", hashlib.sha256(archive.read_bytes()).hexdigest())
    assert_close(mnist.load_data(), ARRAYS, 0)
    archive.unlink()
    assert_close(mnist.load_data(), ARRAYS, 0)


def test_fashion_mnist_downloads_four_files(served, monkeypatch):
    write_files(served, "{}.gz".format)
    sums = [
        hashlib.sha256((served / f"{name}.gz").read_bytes()).hexdigest() for name in digits.FILES
    ]
    monkeypatch.setattr(fashion_mnist, "_SHA256", sums)
    assert_close(fashion_mnist.load_data(), ARRAYS, 0)


def test_kmnist_downloads_what_it_lacks(served, data_folder, monkeypatch):
    write_files(served, "{}.gz".format)
    files = [served / f"{name}.gz" for name in digits.FILES]
    sums = [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]
    monkeypatch.setattr(kmnist, "_SHA256", sums)
    (served / "other").mkdir()
    (served / "other" / files[1].name).write_bytes(b"something else")
    servers = [sources.KERAS_SERVER + folder for folder in ("gone/", "other/", "")]
    monkeypatch.setattr(kmnist, "_SERVERS", servers)
    (data_folder / "kmnist").mkdir(parents=True)
    files[0].rename(data_folder / "kmnist" / files[0].name)
    assert_close(kmnist.load_data(), ARRAYS, 0)


@pytest.mark.parametrize(
    "spell",
    [
        lambda name: "emnist-letters-" + name.replace("t10k", "test") + ".gz",
        lambda name: name.replace("-", "_").partition("_idx")[0],
        "MNIST/raw/{}".format,
        "{0}/{0}".format,
        "{} (1).gz".format,
        lambda name: "{1}_{0}.idx".format(*name.split("-")),
    ],
)
def test_load_idx_finds_any_set(spell, tmp_path):
    arrays = [array.astype("float32") for array in ARRAYS]
    write_files(tmp_path, spell, arrays)
    assert_close(load_idx(tmp_path), arrays, 0)


def test_load_idx_explains_what_is_wrong_with_a_folder(tmp_path):
    write_files(tmp_path, "a-{}".format)
    write_files(tmp_path, "b-{}".format, [ARRAYS[0], ARRAYS[3], ARRAYS[2], ARRAYS[3]])
    with pytest.raises(ValueError, match="several data sets"):
        load_idx(tmp_path)
    assert_close(load_idx(tmp_path, "a"), ARRAYS, 0)
    with pytest.raises(ValueError, match="don't belong together"):
        load_idx(tmp_path, "b")
    (tmp_path / "b-t10k-labels-idx1-ubyte").unlink()
    with pytest.raises(FileNotFoundError, match=r"lacks t10k-labels-idx1-ubyte \("):
        load_idx(tmp_path, "b")
