"""Decoding labels and inverting spectrograms, against their definitions."""

import collections
import itertools

import numpy as np
import pytest

import deepkit
from deepkit import ops
from tests.helpers import assert_close


def spelled(path, blank):
    return tuple(label for label, _ in itertools.groupby(path) if label != blank)


def labels_in(row):
    return tuple(label for label in row.tolist() if label >= 0)


@pytest.mark.parametrize("blank", [0, 1, 2])
def test_a_wide_beam_gives_each_labelling_the_chance_of_all_its_paths(blank, rng):
    chances, lengths = rng.dirichlet(np.ones(3), (4, 6)), np.array([6, 4, 1, 0])
    decode = deepkit.jit(lambda x, n: ops.ctc_decode(x, n, "beam_search", 200, 5, True, blank))
    paths, scores = decode(ops.log(deepkit.Tensor(chances, "float64")) + 3, lengths)
    for sample, length in enumerate(lengths):
        totals = collections.Counter()
        for path in itertools.product(range(3), repeat=length):
            totals[spelled(path, blank)] += chances[sample, range(length), path].prod()
        wanted = (totals.most_common(5) + [((), 0.0)] * 5)[:5]
        assert [labels_in(row) for row in paths[:, sample]] == [labels for labels, _ in wanted]
        assert_close(ops.exp(scores[sample]), np.array([total for _, total in wanted]), 1e-10)


def test_a_narrow_beam_holds_no_labelling_twice_and_overrates_none(rng):
    logits = rng.normal(size=(8, 40, 3)).astype("float32")
    paths, scores = ops.ctc_decode(logits, [40] * 8, "beam_search", 4, 4)
    assert all(len({labels_in(row) for row in paths[:, n]}) == 4 for n in range(8))
    for rank, rows in enumerate(paths):
        exact = -ops.ctc_loss(rows, logits, ops.sum(rows >= 0, 1), [40] * 8)
        assert (scores[:, rank] <= exact + 1e-4).all()


def test_greedy_decoding_spells_the_best_path(rng):
    logits, lengths = rng.normal(size=(3, 70, 4)), [70, 33, 0]
    (rows,), _ = ops.ctc_decode(logits, lengths, mask_index=None)
    for row, best, length in zip(rows, logits.argmax(2), lengths, strict=True):
        labels = spelled(best[:length].tolist(), 3)
        assert row.tolist() == [*labels] + [-1] * (70 - len(labels))


def test_keras_2_s_decoder_keeps_a_double_letter():
    chances = np.eye(2, dtype="float32")[[[0, 1, 0]]]
    for greedy in (True, False):
        (row,), _ = deepkit.backend.ctc_decode(chances, [3], greedy)
        assert row.tolist() == [[0, 0, -1]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sequence_lengths": [4]}, "from 0 to 3, but these occur: 4"),
        ({"sequence_lengths": [1, 1]}, "shapes"),
        ({"mask_index": 2}, "none of the 2 classes"),
        ({"strategy": "beam_search", "beam_width": 1, "top_paths": 2}, "`beam_width`"),
    ],
)
def test_wrong_arguments_for_decoding(options, message):
    with pytest.raises(ValueError, match=message):
        ops.ctc_decode(np.zeros((1, 3, 2)), **{"sequence_lengths": [3]} | options)


@pytest.mark.parametrize("window", ["hann", "hamming", None, np.ones(32)])
def test_istft_undoes_stft_up_to_the_ends(window, rng):
    x = deepkit.Tensor(rng.normal(size=(2, 256)), "float64")
    assert_close(ops.istft(ops.stft(x, 32, 8, 32, window), 32, 8, 32, window=window), x, 1e-10)


def test_a_window_of_one_point_passes_the_signal():
    assert ops.stft([2.0, 3.0], 1, 1, 1)[0].tolist() == [[2], [3]]
