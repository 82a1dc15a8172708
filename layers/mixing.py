"""Layers that cover an image in part: with others of its batch, or with noise."""

import numpy as np
from drawing import digits, draw

from deepkit import layers

batch = {"images": digits[7:23], "labels": np.eye(16)}
chosen = {
    "MixUp\nw x + (1 - w) partner": layers.MixUp(8.0, seed=1),
    "CutMix\na partner's box": layers.CutMix((1, 1), seed=9),
    "Mosaic\nfour corners": layers.Mosaic(seed=1),
    "RandomErasing\na box of noise": layers.RandomErasing((1, 1), (0.2, 0.3), None, (0, 1)),
}
row = {"input": batch["images"]}
for name, layer in chosen.items():
    mixed = layer(batch)
    row[f"{name}\nown label: {float(mixed['labels'][0, 0]):.0%}"] = mixed["images"]
draw("mixing", row, shapes=False, limit=1)
