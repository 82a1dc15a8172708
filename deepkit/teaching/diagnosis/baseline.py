"""What can be learned from some numbers at all, by a method that has nothing to tune or to train.

Kernel ridge regression solves `(K + penalty * I) a = targets`, where `K` holds the likeness of each
two samples, `exp(-distance**2 / width)`. It then predicts `likeness(new, known) @ a`.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from deepkit.teaching.diagnosis.samples import columns_of

MOST_KNOWN, _MOST_FEATURES = 1000, 4096
_WIDTHS, _PENALTIES = (0.1, 0.5, 4), (0.03, 1)  # the first in mean squared distances


def _standardized(array: np.ndarray) -> np.ndarray:
    columns = np.nan_to_num(columns_of(array), posinf=0, neginf=0)
    rows = ((columns - columns.mean(axis=0)) / (columns.std(axis=0) + 1e-30)).reshape(
        len(array), -1
    )
    if rows.shape[1] > _MOST_FEATURES:
        rows = rows[:, np.random.default_rng(0).choice(rows.shape[1], _MOST_FEATURES, False)]
    return rows.astype("float32")


def predictions(inputs: Sequence[np.ndarray], targets: np.ndarray, new: int) -> list[np.ndarray]:
    """Predict the first `new` rows of `targets` from the others, in a few ways."""
    features = np.hstack([*map(_standardized, inputs)])
    products = features @ features[new:].T
    lengths = np.square(features).sum(axis=1)
    distances = np.maximum(lengths[:, None] + lengths[new:] - 2 * products, 0)
    mean, results = targets[new:].mean(axis=0), []
    for width, penalty in itertools.product(_WIDTHS, _PENALTIES):
        likeness = np.exp(distances / -max(width * distances.mean(), 1e-30))
        system = likeness[new:] + penalty * np.eye(len(features) - new, dtype="float32")
        results.append(mean + likeness[:new] @ np.linalg.solve(system, targets[new:] - mean))
    return results
