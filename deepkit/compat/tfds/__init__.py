"""The names of `tensorflow_datasets` that deepkit stands in for."""

from __future__ import annotations

import functools

from deepkit import __version__
from deepkit.compat.tf.spelling import Names
from deepkit.compat.tfds import builders, features, splits, views
from deepkit.compat.tfds.catalog import CATALOG

_BAR = {
    "disable_progress_bar": functools.partial(setattr, builders.ProgressBar, "is_on", False),
    "enable_progress_bar": functools.partial(setattr, builders.ProgressBar, "is_on", True),
}
_FEATURES = ("BBoxFeature", "ClassLabel", "FeaturesDict", "Image", "Tensor", "Text")


def modules() -> Names:
    """Return what each of the package's modules holds."""
    return {
        "tfds": {
            **_BAR,
            "ReadConfig": builders.ReadConfig,
            "Split": splits.Split,
            "__version__": f"4.9.10+deepkit.{__version__}",
            "as_dataframe": views.as_dataframe,
            "as_numpy": views.as_numpy,
            "builder": builders.DatasetBuilder,
            "list_builders": lambda: sorted(CATALOG),
            "load": builders.load,
            "show_examples": views.show_examples,
        },
        "tfds.core": {
            "DatasetBuilder": builders.DatasetBuilder,
            "DatasetInfo": builders.DatasetInfo,
            "SplitInfo": splits.SplitInfo,
        },
        "tfds.features": {name: getattr(features, name) for name in _FEATURES},
        "tfds.visualization": {"show_examples": views.show_examples},
    }
