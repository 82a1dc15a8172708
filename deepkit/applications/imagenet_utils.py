"""From pixels to what the networks were trained on, and from their outputs to ImageNet's names."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from deepkit import ops
from deepkit.applications import published
from deepkit.applications.fetching import local_copy
from deepkit.configs.arguments import integer
from deepkit.core.errors import short_traceback
from deepkit.layers.vision.imagenet import preprocess_input

__all__ = ["decode_predictions", "preprocess_input"]


@short_traceback
def decode_predictions(preds: Any, top: int = 5) -> list[list[tuple[str, str, Any]]]:
    """Return each image's `top` classes, the likeliest first, as `(WordNet id, name, score)`.

    `preds` has the shape (images, 1000). The names are a small file, fetched as weights are.
    """
    scores = ops.convert_to_numpy(preds)
    if scores.ndim != 2 or scores.shape[1] != 1000:
        hint = "For one image, pass `preds[None]`."
        if scores.shape != (1000,):
            hint = "It names only the classes of ImageNet's top; for your own, use `argmax`."
        raise ValueError(
            f"`decode_predictions` needs the shape (images, 1000), but got {scores.shape}. {hint}"
        )
    best = np.argsort(scores, kind="stable")[:, ::-1][:, : integer("top", top)]
    with local_copy(published.CLASS_NAMES) as path:
        classes = json.loads(path.read_bytes())
    return [
        [(*classes[str(n)], row[n]) for n in chosen]
        for row, chosen in zip(scores, best, strict=True)
    ]
