"""Kuzushiji-MNIST: ten characters of cursive Japanese, by CODH (CC BY-SA 4.0)."""

from __future__ import annotations

from deepkit.datasets import digits, sources
from deepkit.datasets.digits import Split

__all__ = ["load_data"]

_COPY = "https://huggingface.co/datasets/tanganke/kmnist/resolve/{}/raw/"
_SERVERS = (  # the publisher's comes last, since it lets connections time out
    _COPY.format("c069cb84fc8b936f73c01c933a54fc57345a9c87"),
    _COPY.format("53810959241e8f35890445245170c8cec0672f81"),
    "http://codh.rois.ac.jp/kmnist/dataset/kmnist/",
)
_SHA256 = (  # of the published .gz files, in the order of `digits.FILES`
    "51467d22d8cc72929e2a028a0428f2086b092bb31cfb79c69cc0a90ce135fde4",
    "e38f9ebcd0f3ebcdec7fc8eabdcdaef93bb0df8ea12bee65224341c8183d8e17",
    "edd7a857845ad6bb1d0ba43fe7e794d164fe2dce499a1694695a792adfac43c5",
    "20bb9a0ef54c7db3efc55a92eef5582c109615df22683c380526788f98e42a1c",
)


def load_data() -> tuple[Split, Split]:
    """Return `(x, y), (x_test, y_test)`: 60,000 and 10,000 uint8 images `(28, 28)`, labels 0 to 9.

    IDX files in a folder named kmnist are used as they are. Otherwise they are downloaded and kept.
    """
    local = next(filter(digits.find_files, sources.folders_for("kmnist")), None)
    return digits.load_idx(local or digits.download_files("kmnist", _SERVERS, _SHA256))
