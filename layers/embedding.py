"""ReversibleEmbedding: one table turns ids into vectors, and in reverse scores vectors by id.

Here the table's rows are the ten mean digits, at length 1. A digit scores highest on its own row.
"""

import numpy as np
from drawing import digit, draw

import deepkit as keras
from deepkit import layers, ops

(x, y), _ = keras.datasets.mnist.load_sample()
table = ops.normalize(np.stack([x[y == n].mean(axis=0).ravel() for n in range(10)]))
embedding = layers.ReversibleEmbedding(10, 28 * 28, weights=table)

rows = embedding(np.arange(10)).reshape(10, 1, 28, 28)
scores = embedding(digit.reshape(1, -1), reverse=True).numpy()[0]
ids = [(f"vector of id {n}\nscore in reverse {scores[n]:.1f}", rows[n]) for n in range(10)]
first, second = [("input in reverse", digit), *ids[:5]], [("", None), *ids[5:]]
draw("embedding", dict(first), dict(second), shapes=False)
