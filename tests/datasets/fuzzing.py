"""Feeds damaged files to the readers of data sets, in a process with little memory and time.

Run as `python -m tests.datasets.fuzzing READER COUNT`. It prints each case that ends in anything
but a result or an error that names the file.
"""

import contextlib
import gzip
import hashlib
import io
import resource
import shutil
import signal
import struct
import sys
import tarfile
import tempfile
import warnings
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

from deepkit.data import images
from deepkit.datasets import digits, files, load_idx, pickles, read_idx, sources

_SPARE_BYTES, _SECONDS = 2**31, 10  # the largest image that Pillow opens takes 0.7 GiB a copy
_EDGES = [0, 1, 127, 128, 255, 256, 2**15, 2**16 - 1, 10**6, 2**31 - 1, 2**31, 2**32 - 1]
_WORDS = [b"..", b"/", b"\\", b"\0", b"-1", b"9" * 12, b"(", b"'|O'", b"1e9", b"x" * 300]


def mutated(content, rng):
    """Change a few places, mostly near the ends, where headers and directories are."""
    data = bytearray(content)
    for _ in range(rng.integers(1, 4)):
        size = len(data) + 1
        near = int(rng.exponential(40)) % size
        at = rng.choice([near, size - 1 - near, rng.integers(size)])
        kind, edge = rng.integers(7), int(rng.choice(_EDGES))
        if kind == 0:
            del data[at:]
        elif kind == 1:
            del data[at : at + rng.integers(1, 9)]
        elif kind == 2:
            data[at : at + 4] = struct.pack(rng.choice(["<I", ">I"]), edge)
        elif kind == 3:
            word = _WORDS[rng.integers(len(_WORDS))]
            data[at : at + len(word) * rng.integers(2)] = word
        else:
            data[at : at + 1] = bytes([edge % 256 if kind == 4 else rng.integers(256)])
    return bytes(data)


def perhaps(content, rng, chance=0.5):
    return mutated(content, rng) if rng.random() < chance else content


def idx_of(*shape):
    return struct.pack(f">2xBB{len(shape)}I", 8, len(shape), *shape) + bytes(int(np.prod(shape)))


def zipped(members, rng):
    method = rng.choice(
        [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]
    )
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, data in members:
            archive.writestr(zipfile.ZipInfo(name), data, int(method))
    return content.getvalue()


def idx(path, rng):
    content = mutated(idx_of(*rng.integers(0, 5, rng.integers(0, 4))), rng)
    path.write_bytes(perhaps(gzip.compress(content, mtime=0), rng) if rng.integers(2) else content)
    return lambda: read_idx(path)


def idx_folder(path, rng):
    path.mkdir()
    for name, shape in zip(digits.FILES, [(3, 2, 2), (3,), (2, 2, 2), (2,)], strict=True):
        shape = shape if rng.random() < 0.8 else rng.integers(0, 4, rng.integers(0, 4))
        (path / name).write_bytes(perhaps(idx_of(*shape), rng, 0.2))
    return lambda: load_idx(path)


def npz(path, rng):
    members = []
    for name in ("x_train", "y_train", "x_test", "y_test"):
        header = {"descr": "|u1", "fortran_order": False, "shape": (2, 3)}
        if rng.random() < 0.1:
            header["shape"] = tuple(rng.choice(_EDGES, 2).tolist())
        np.lib.format.write_array_header_1_0(content := io.BytesIO(), header)
        members.append((name + ".npy", perhaps(content.getvalue() + bytes(6), rng, 0.2)))
    path.write_bytes(perhaps(zipped(members, rng) if rng.random() < 0.95 else members[0][1], rng))
    return lambda: digits.content_checksum(digits.read_npz(path))


def archive(path, rng):
    names = [perhaps(name, rng, 0.3).decode("latin1") for name in (b"a/b", b"a/c", b"d", b"a/b/e")]
    members = [(name, b"meow" * 30) for name in names[: rng.integers(3, 5)]]
    if rng.integers(2):
        content = zipped([(name or "f", data) for name, data in members], rng)
    else:
        kind = rng.choice(["", "gz", "bz2", "xz"])
        quick = {"xz": {"preset": 0}, "bz2": {"compresslevel": 1}}.get(kind, {})
        with tarfile.open(fileobj=(file := io.BytesIO()), mode=f"w:{kind}", **quick) as tar:
            for name, data in members:
                member = tarfile.TarInfo(name)
                member.size, member.mtime = len(data), int(rng.choice(_EDGES)) ** 2
                member.type = rng.choice([tarfile.REGTYPE] * 8 + [tarfile.DIRTYPE, tarfile.SYMTYPE])
                tar.addfile(member, io.BytesIO(data))
        content = file.getvalue()
    path.write_bytes(perhaps(content, rng, 0.7))

    def unpack():
        try:
            files.unpack(path, path.parent / "inside", "auto")
        finally:
            assert {each.name for each in path.parent.iterdir()} <= {path.name, "inside"}

    return unpack


def pickled(path, rng):
    """The pickles are read only behind their checksum, so no damaged one may get through."""
    np.savez(content := io.BytesIO(), x=np.array([[1, 2], [3]], object))
    checksum = hashlib.sha256(content.getvalue()).hexdigest()
    path.write_bytes(damaged := mutated(content.getvalue(), rng))

    def read():
        sources.home_of = lambda name: path.parent
        pickles.read_arrays(sources.published("texts", path.name, checksum), ["x"])
        assert damaged == content.getvalue()

    return read


def image(path, rng):
    kinds = {"BMP": "1 L P RGB", "GIF": "L P", "JPEG": "L RGB CMYK", "PNG": "1 LA P RGBA I;16"}
    kinds |= {"PPM": "1 L RGB", "TIFF": "1 P RGB I;16 I F", "WEBP": "RGB RGBA", "AVIF": "RGB"}
    Image.init()
    kind = rng.choice([each for each in kinds if each in Image.SAVE])
    picture = Image.fromarray(rng.integers(0, 255, (6, 9), "uint8"))
    exif = Image.Exif()
    exif.update({0x0112: int(rng.integers(1, 9)), 0x011A: 72.0, 0x010F: "maker"})
    picture.convert(rng.choice(kinds[kind].split())).save(content := io.BytesIO(), kind, exif=exif)
    path.write_bytes(mutated(content.getvalue(), rng))
    return lambda: images.load_img(path, str(rng.choice(list(images.MODES))), (4, 4))


READERS = {each.__name__: each for each in (idx, idx_folder, npz, archive, pickled, image)}


def main(reader, count):
    def give_up(*arguments):
        raise SystemExit("out of time")

    warnings.simplefilter("ignore")
    signal.signal(signal.SIGVTALRM, give_up)
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + _SPARE_BYTES,) * 2)
    for seed in range(count):
        path = Path(tempfile.mkdtemp(), "suspect")
        read = READERS[reader](path, np.random.default_rng(seed))
        signal.setitimer(signal.ITIMER_VIRTUAL, _SECONDS)
        try:
            read()
        except (Exception, SystemExit) as error:
            if type(error) not in (ValueError, OSError) or path.name not in str(error):
                print(f"seed {seed}: {error!r}"[:200], flush=True)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        with contextlib.suppress(OSError):
            shutil.rmtree(path.parent)
    print(count, "cases")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
