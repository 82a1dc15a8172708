"""Choosing the next token from its scores."""

from __future__ import annotations

import numpy as np

from deepkit.configs.arguments import integer, number


class Sampler:
    """Takes the best token, or draws from `softmax(scores / temperature)` among the best."""

    def __init__(
        self, temperature: float | None, top_k: int | None, top_p: float | None, seed: int | None
    ) -> None:
        self.top_k = None if top_k is None else integer("top_k", top_k)
        self.top_p = None if top_p is None else number("top_p", top_p, 0, 1)
        if temperature is None:
            temperature = 0 if top_k is None and top_p is None else 1
        self.temperature = number("temperature", temperature)
        if seed is None:  # NumPy's own generator follows `set_random_seed`
            seed = np.random.randint(2**31) if self.temperature else 0
        self.generator = np.random.default_rng(integer("seed", seed, 0))

    def __call__(self, scores: np.ndarray) -> int:
        if not np.isfinite(scores.max()):
            raise ValueError("The model's scores hold NaN or infinity. Did fine-tuning diverge?")
        if not self.temperature:
            return int(scores.argmax())
        ids = np.arange(len(scores))
        if self.top_k is not None and self.top_k < len(ids):
            ids = np.sort(np.argpartition(scores, -self.top_k)[-self.top_k :])
        if self.top_p is not None:
            ids = ids[np.argsort(-scores[ids])]
        with np.errstate(over="ignore"):
            totals = np.exp(
                (scores[ids].astype("float64") - scores.max()) / self.temperature
            ).cumsum()
        if self.top_p is not None:  # the fewest that have this share of the probability
            totals = totals[: np.searchsorted(totals, self.top_p * totals[-1]) + 1]
        return int(ids[np.searchsorted(totals, self.generator.random() * totals[-1], "right")])
