"""What the loaders of texts and of prices share. The same seed gives the same rows as in Keras."""

from __future__ import annotations

import numpy as np

from deepkit.configs.arguments import number
from deepkit.datasets.digits import Split


def shuffled(x: np.ndarray, y: np.ndarray, generator: np.random.RandomState) -> Split:
    """Put samples and labels in one new order."""
    order = generator.permutation(len(x))
    return x[order], y[order]


def cut(x: np.ndarray, y: np.ndarray, test_split: float) -> tuple[Split, Split]:
    """Keep the last share of the samples for testing."""
    kept = int(len(x) * (1 - number("test_split", test_split, 0, 1)))
    return (x[:kept], y[:kept]), (x[kept:], y[kept:])


def encoded(
    splits: list[Split],
    num_words: int | None,
    skip_top: int,
    maxlen: int | None,
    start_char: int | None,
    oov_char: int | None,
    index_from: int,
) -> list[Split]:
    """Turn texts, which are lists of the words' ranks by frequency, into what `imdb` describes."""
    start = [] if start_char is None else [start_char]
    if maxlen:
        short = [[len(start) + len(text) < maxlen for text in x] for x, _ in splits]
        if not all(map(any, short)):
            raise ValueError(f"No text is shorter than `maxlen={maxlen}`. Raise it.")
        splits = [(x[keep], y[keep]) for (x, y), keep in zip(splits, short, strict=True)]
    # Without a limit, Keras counts the rarest word as unknown.
    limit = num_words or max(max(text, default=0) for x, _ in splits for text in x) + index_from

    def encode(text: list[int]) -> list[int]:
        words = start + [word + index_from for word in text]
        if oov_char is None:
            return [word for word in words if skip_top <= word < limit]
        return [word if skip_top <= word < limit else oov_char for word in words]

    return [(np.fromiter(map(encode, x), object, len(x)), y) for x, y in splits]
