"""Fashion-MNIST: pictures of ten kinds of clothing, by Zalando SE (MIT licence)."""

from __future__ import annotations

from deepkit.datasets import digits, sources
from deepkit.datasets.digits import Split
from deepkit.datasets.idx import read_idx

__all__ = ["load_data"]

_SHA256 = (  # of the published .gz files, in the order of `digits.FILES`
    "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
    "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
    "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
    "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
)
_CONTENT = "6c3772d38fab21a844ce6d2ae67b8bcfadbb3d9ce7db5cdfa8978d2627304558"


def load_data() -> tuple[Split, Split]:
    """Return `(x, y), (x_test, y_test)`: 60,000 and 10,000 uint8 images `(28, 28)`, labels 0 to 9.

    A local copy is used if there is one. Otherwise the files are downloaded and kept.
    """
    if found := digits.local_copy("fashion_mnist", "Fashion-MNIST", _CONTENT):
        return found
    folder = digits.download_files("fashion_mnist", [sources.KERAS_SERVER], _SHA256)
    arrays = [read_idx(folder / f"{name}.gz") for name in digits.FILES]
    return digits.as_splits(arrays, "Fashion-MNIST", _CONTENT, folder)
