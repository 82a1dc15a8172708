"""Generating with the cache gives what the whole formula gives, token by token."""

import numpy as np
import pytest

import deepkit
from deepkit import hub
from deepkit.compiler.backends import make_program
from deepkit.hub.decoder import Decoder
from deepkit.hub.sampling import Sampler
from tests.helpers import assert_close, count_calls
from tests.hub import tiny


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("gpt2")


@pytest.fixture(scope="module")
def weights(folder):
    return tiny.write(folder, tiny.gpt2)


@pytest.fixture(scope="module")
def model(folder, weights):
    return hub.load(folder)


def greedy(weights, ids, count):
    ids = list(ids)
    for _ in range(count):
        ids.append(tiny.gpt2(weights, np.array([ids]))[0, -1].argmax())
    return ids


def test_the_cache_gives_the_whole_formulas_scores(model, weights, rng):
    ids, lengths = rng.integers(11, size=(3, 300)), np.array([1, 33, 297])
    decoder, wanted = Decoder(model, 3, 300), tiny.gpt2(weights, ids)
    unread = [row[:n] for row, n in zip(ids, lengths, strict=True)]
    for step in range(3):
        assert_close(decoder.read(unread), wanted[range(3), lengths + step - 1], 1e-4)
        unread = ids[range(3), lengths + step][:, None]


def test_no_length_compiles_anew(model, weights, rng):
    model.generate([1, 2], 2, stop_at_end=False)
    with count_calls(make_program) as compiled:
        for length, count in [(1, 3), (5, 9), (32, 1), (70, 20), (3, 0)]:
            prompt = rng.integers(10, size=length)
            found = model.generate(prompt, count, stop_at_end=False)
            assert found.tolist() == greedy(weights, prompt, count)
    assert compiled == []


def test_batches_texts_and_the_end_token(model, weights, monkeypatch):
    prompts = [[8, 9], [3], [4, 7, 5, 6]]
    whole = [greedy(weights, prompt, 6) for prompt in prompts]
    monkeypatch.setattr(model, "end_tokens", [])
    for form in (prompts, model.tokenizer(["ab c", "d", "e fg"])):
        assert [row.tolist() for row in model.generate(form, 6)] == whole
    texts = [model.tokenizer.decode(row, keep_special=True) for row in whole]
    assert model.generate(["ab c", "d", "e fg"], 6) == texts
    assert model.generate("d", 6) == texts[1]

    monkeypatch.setattr(model, "end_tokens", [end := whole[0][4]])
    ended = whole[0][: whole[0].index(end, 2) + 1]
    assert model.generate(prompts, 6)[0].tolist() == ended
    assert model.generate("ab c", 6) == model.tokenizer.decode(ended[:-1], keep_special=True)
    square = np.array([[8, 9], [1, 1], [2, 5]])
    for padded, row in zip(
        model.generate(square, 6), model.generate(square.tolist(), 6), strict=True
    ):
        assert padded.tolist() == [*row, *[end] * (len(padded) - len(row))]


def test_it_follows_fine_tuning(folder, weights):
    model, text = hub.load(folder), np.arange(9)[None]
    assert model.generate([0, 1], 7).tolist() != text[0].tolist()
    loss = deepkit.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(deepkit.optimizers.Adam(0.02), loss)
    model.fit(text[:, :-1], text[:, 1:], epochs=200, verbose=0)
    assert model.generate([0, 1], 7).tolist() == text[0].tolist()


def test_seeds(model):
    def draw(**options):
        return model.generate([1], 20, temperature=5, stop_at_end=False, **options).tolist()

    assert draw(seed=1) == draw(seed=1) != draw(seed=2)
    first, second = draw(), draw()
    deepkit.utils.set_random_seed(0)
    assert draw() == first != second


@pytest.mark.parametrize(
    ("options", "shares"),
    [
        ((None, None, None), [0, 1, 0, 0]),
        ((1, None, None), [2, 4, 1, 3]),
        ((0.5, None, None), [4, 16, 1, 9]),
        ((1e-320, None, None), [0, 1, 0, 0]),
        ((None, 2, None), [0, 4, 0, 3]),
        ((None, 99, 1), [2, 4, 1, 3]),
        ((None, None, 0.75), [2, 4, 0, 3]),
        ((None, 3, 0.75), [0, 4, 0, 3]),
        ((None, None, 0), [0, 1, 0, 0]),
    ],
)
def test_the_share_of_each_token(options, shares):
    sampler, scores = Sampler(*options, seed=0), np.log(np.array([2, 4, 1, 3], "float32"))
    counts = np.bincount([sampler(scores) for _ in range(2000)], minlength=4)
    assert_close(counts / 2000, np.divide(shares, sum(shares)), 0.03)
    assert (counts == 0).tolist() == [share == 0 for share in shares]


@pytest.mark.parametrize(
    ("prompt", "options", "complaint"),
    [
        ([1] * 290, {"max_new_tokens": 11}, "context is 300 tokens, but the prompt has 290"),
        ([11], {}, "ids from 0 to 10"),
        ([[1], []], {}, "at least one token"),
        ([0.5], {}, "row of token ids"),
        (["a", [1]], {}, "all be texts"),
        (None, {}, "row of token ids"),
        ([1], {"temperature": -1}, "`temperature`"),
        ([1], {"top_p": 90}, "`top_p`"),
        ([1], {"top_k": 0}, "`top_k`"),
    ],
)
def test_mistakes(model, prompt, options, complaint):
    with pytest.raises(ValueError, match=complaint):
        model.generate(prompt, **options)
