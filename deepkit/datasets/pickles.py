"""CIFAR and the text collections are published as pickles, which can run code when opened.

Everything here takes only what `sources.published` returned: a file with the published checksum.
"""

from __future__ import annotations

import contextlib
import pickle
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from deepkit.configs.arguments import data_format_of


@contextlib.contextmanager
def _old_numpy() -> Iterator[None]:
    """The files spell dtypes as NumPy did in Python 2, and no user can act on the warning."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.simplefilter("ignore", np.exceptions.VisibleDeprecationWarning)
        yield


def read_arrays(verified: Path, keys: Sequence[str]) -> list[np.ndarray]:
    """Return arrays from an .npz file, whose elements may be lists."""
    with _old_numpy(), np.load(verified, allow_pickle=True) as archive:
        return [archive[key] for key in keys]


def read_cifar(
    verified: Path, splits: Sequence[Sequence[str]], labels: str, dtype: str
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return `(images, labels)` for each split, which is a list of files in the archive."""
    import tarfile

    batches = {}
    with _old_numpy(), tarfile.open(verified) as archive:
        for member in archive:
            name = member.name.rpartition("/")[2]
            if any(name in split for split in splits) and (file := archive.extractfile(member)):
                batches[name] = pickle.load(file, encoding="latin1")
    results = []
    for split in splits:
        x = np.concatenate([batches[name]["data"] for name in split]).reshape(-1, 3, 32, 32)
        y = np.concatenate([batches[name][labels] for name in split]).astype(dtype)
        if data_format_of(None) == "channels_last":
            x = np.ascontiguousarray(x.transpose(0, 2, 3, 1))
        results.append((x, y[:, None]))
    return results
