"""`get_file` and the published archives, against a server on loopback."""

import concurrent.futures
import hashlib
import io
import os
import pickle
import shutil
import types
from pathlib import Path

import numpy as np
import pytest

from deepkit.datasets import cifar10, imdb, sources
from deepkit.utils import get_file
from tests.datasets.archives import write_archive
from tests.helpers import run_python

CONTENT = b"0123456789" * 50_000
SHA256, MD5 = hashlib.sha256(CONTENT).hexdigest(), hashlib.md5(CONTENT).hexdigest()


def url(name):
    return sources.KERAS_SERVER + name


@pytest.mark.parametrize("checksum", [None, SHA256, MD5.upper()])
def test_a_file_is_fetched_once(served, data_folder, checksum):
    (served / "a.bin").write_bytes(CONTENT)
    assert get_file(origin=url("a.bin?x=1"), file_hash=checksum) == str(data_folder / "a.bin")
    (served / "a.bin").unlink()
    assert Path(get_file("a.bin", url("a.bin"), file_hash=checksum)).read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("name", "checksum", "message"),
    [("cut-off", None, "could not be"), ("whole", "0" * 64, "wrong checksum"), ("no", None, "404")],
)
def test_a_failed_download_keeps_the_old_file(served, tmp_path, name, checksum, message):
    for each in ("cut-off", "whole"):
        (served / each).write_bytes(CONTENT)
    (tmp_path / "datasets").mkdir()
    (tmp_path / "datasets" / "a").write_bytes(b"old")
    for kind in (OSError, ValueError) if checksum else (OSError,):
        with pytest.raises(kind, match=message):
            get_file("a", url(name), file_hash=checksum, cache_dir=tmp_path, force_download=True)
    assert [path.read_bytes() for path in (tmp_path / "datasets").iterdir()] == [b"old"]


def test_two_processes_fetch_at_once(served, data_folder):
    (served / "a").write_bytes(CONTENT)
    code = f"""
        import deepkit
        for _ in range(10):
            path = deepkit.utils.get_file(origin={url("a")!r}, force_download=True)
            assert len(open(path, "rb").read()) == {len(CONTENT)}
    """
    with concurrent.futures.ThreadPoolExecutor() as pool:
        list(pool.map(run_python, [code, code]))
    assert [path.read_bytes() for path in data_folder.iterdir()] == [CONTENT]


def test_a_terminal_shows_progress(served, monkeypatch):
    (served / "a").write_bytes(CONTENT)
    screen = type("Terminal", (io.StringIO,), {"isatty": lambda self: True})()
    monkeypatch.setattr("sys.stderr", screen)
    get_file(origin=url("a"))
    assert "100%" in screen.getvalue()


@pytest.mark.parametrize("name", ["pets.zip", "pets.tar.gz"])
def test_archives_unpack_only_inside_their_folder(name, tmp_path, data_folder, monkeypatch):
    def unpacked(files):
        write_archive(tmp_path / name, files)
        return Path(get_file(name, (tmp_path / name).as_uri(), extract=True, force_download=True))

    for outside in ("../escaped", str(data_folder / "escaped")):
        with pytest.raises(ValueError, match="outside its folder"):
            unpacked({"first": b"1", outside: b"2"})
    assert os.listdir(data_folder) == [name]
    assert unpacked({"cats/a": b"1"}) == data_folder / "pets_extracted"
    assert (data_folder / "pets_extracted/cats/a").read_bytes() == b"1"
    monkeypatch.setattr(shutil, "disk_usage", lambda path: types.SimpleNamespace(free=100))
    with pytest.raises(OSError, match="unpacks to 500,000 bytes"):
        unpacked({"large": CONTENT})


def test_links_in_an_archive_are_left_out(tmp_path, data_folder):
    write_archive(tmp_path / "a.tgz", {"link": tmp_path, "link/escaped": b"1"})
    with pytest.warns(UserWarning, match="links"):
        get_file(origin=(tmp_path / "a.tgz").as_uri(), untar=True)
    assert not (tmp_path / "escaped").exists()


class Trap:
    def __reduce__(self):
        return pytest.fail, ("an unverified file was unpickled",)


def test_nothing_unverified_is_unpickled(data_folder):
    (data_folder / "cifar10").mkdir(parents=True)
    archive = data_folder / "cifar10" / "cifar-10-python.tar.gz"
    write_archive(archive, {"cifar-10-batches-py/data_batch_1": pickle.dumps(Trap())})
    with pytest.raises(ValueError, match="is not the published"):
        cifar10.load_data()
    np.savez(data_folder / "imdb.npz", x_train=np.array([Trap()]))
    with pytest.raises(FileNotFoundError, match=r"imdb\.npz is not it"):
        imdb.load_data()


def test_a_published_file_is_downloaded_and_kept(served, monkeypatch):
    (served / "imdb_word_index.json").write_bytes(b'{"the": 1}')
    monkeypatch.setattr(imdb, "_WORDS_MD5", hashlib.md5(b'{"the": 1}').hexdigest())
    assert imdb.get_word_index() == {"the": 1}
    (served / "imdb_word_index.json").unlink()
    assert imdb.get_word_index() == {"the": 1}
