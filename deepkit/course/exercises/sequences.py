"""The exercises of lessons 11, 12 and 14: models of text."""

from __future__ import annotations

import numpy as np

from deepkit import ops
from deepkit.course.exercises.answers import Answer, Random, exercise, sizes
from deepkit.course.exercises.hints import expect, numbers, parts


@exercise("Every window is there, and each target is the token that follows it.")
def windows(answer: Answer, rng: Random) -> None:
    (length,) = sizes(rng, 1)
    tokens = rng.permutation(50)[: length + rng.integers(8, 15)]
    every = np.lib.stride_tricks.sliding_window_view(tokens, length)
    errors: dict[type, str] = {IndexError: "The last window needs a token after it."}
    inputs, targets = parts(answer(tokens, length, errors=errors), "inputs", "targets")
    mistakes = {
        "The last window is missing: the text's last token is a target too.": every[:-2],
        "You have one window too many. The last has no token after it.": every,
        "Your windows don't overlap. Move on by one token each time.": every[:-1:length],
    }
    expect(inputs, every[:-1], "`inputs`", mistakes)
    hint = "Each target is its window's last token, which the model would just copy. Take the next."
    expect(targets, tokens[length:], "`targets`", {hint: every[:-1, -1]})


@exercise("It is the exponential of the cross-entropy, so blind guessing among n tokens gives n.")
def perplexity(answer: Answer, rng: Random) -> None:
    chances = rng.uniform(0.05, 0.9, rng.integers(5, 12))
    loss = float(ops.mean(ops.binary_crossentropy(np.ones_like(chances), chances)))
    mistakes = {
        "That is the cross-entropy. The perplexity is its exponential.": loss,
        "That is the typical probability, and the perplexity is 1 over it. Mind the minus.": np.exp(
            -loss
        ),
        "You average the probabilities. Take their logarithms first.": 1 / chances.mean(),
        "You add the logarithms up, so a longer text looks worse. Take their mean.": np.exp(
            loss * len(chances)
        ),
        "The logarithm and the power must have the same base.": 2**loss,
    }
    expect(answer(chances), np.exp(loss), "The perplexity", mistakes)
    hint = "For a long text, the product of the probabilities rounds to 0. Work with logarithms."
    found = numbers(answer(np.full(2000, 0.125)), "The perplexity")
    expect(np.nan_to_num(found, posinf=0), 8, "For 2,000 guesses among 8 tokens, it", {hint: 0})


@exercise("Each pair of columns turns like a clock's hand, at a speed of its own.")
def position_codes(answer: Answer, rng: Random) -> None:
    length, pairs = sizes(rng, 2)
    length, width = 2 * length + 1, 2 * pairs

    def hands(speeds: np.ndarray, first: int = 0) -> np.ndarray:
        turned = np.exp(1j * np.outer(np.arange(first, first + length), speeds))
        return np.stack([turned.imag, turned.real], axis=-1).reshape(length, width)

    speeds = np.geomspace(1, 1e-4, pairs, endpoint=False)
    right = hands(speeds)
    mistakes = {
        "Your sines fill the first half of the columns. They should alternate with the cosines.": (
            np.hstack([right[:, 0::2], right[:, 1::2]])
        ),
        "Sine and cosine have changed places.": right[:, np.arange(width) ^ 1],
        "Your places count from 1. They should count from 0.": hands(speeds, 1),
        "Your hands slow down too little. The exponent is `2 * i / width`.": hands(speeds**0.5),
        "Your later hands turn faster. Divide by the power of 10000.": hands(1 / speeds),
    }
    expect(answer(length, width), right, "The table", mistakes)


@exercise("It is what softmax gives when the scores are divided by the temperature.")
def with_temperature(answer: Answer, rng: Random) -> None:
    chances = rng.dirichlet(np.ones(rng.integers(5, 12)))
    for temperature in rng.uniform(0.3, 0.8), rng.uniform(1.3, 3):
        mistakes = {
            "Your result doesn't add up to 1. Divide by its sum.": chances ** (1 / temperature),
            "Your temperature works backwards: a high one should even the chances out.": (
                ops.softmax(np.log(chances) * temperature)
            ),
            "You treat the probabilities as scores. The scores are their logarithms.": ops.softmax(
                chances / temperature
            ),
            "Nothing changes: a factor on all probabilities cancels out.": chances,
        }
        right = ops.softmax(np.log(chances) / temperature)
        expect(answer(chances, temperature), right, mistakes=mistakes)


@exercise("The likeliest tokens keep their places and their proportions, and the rest get 0.")
def keep_likeliest(answer: Answer, rng: Random) -> None:
    chances, k = rng.dirichlet(np.ones(rng.integers(9, 15))), int(rng.integers(2, 5))
    rank = (-chances).argsort().argsort()

    def among(kept: np.ndarray) -> np.ndarray:
        return chances * kept / chances[kept].sum()

    mistakes = {
        "Your result doesn't add up to 1. Divide by what is left.": chances * (rank < k),
        "You keep the least likely tokens. Sorting puts the smallest first.": among(
            rank >= len(rank) - k
        ),
        "You keep one token too few.": among(rank < k - 1),
        "You keep one token too many.": among(rank <= k),
        "You keep the first tokens, and not the likeliest.": among(np.arange(len(rank)) < k),
    }
    expect(answer(chances, k), among(rank < k), mistakes=mistakes)
