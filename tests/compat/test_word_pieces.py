"""The vocabulary below is what keras-hub 0.32 learns from the same texts."""

import pytest

from deepkit.compat.keras_hub import WordPieceTokenizer, compute_word_piece_vocabulary
from deepkit.data import Dataset

TEXTS = ["the cat sat, the cats sat; the dogs sit."] * 10
TEXTS += ["hats bats rats mats gnats pats vats oats eats fats"] * 2
LETTERS = list(",.;abcdefghimnoprstv")
WORDS = ["the", "##ats", "sat", "cat", "cats", "dogs", "sit"]
VOCABULARY = ["[PAD]", "[UNK]", *LETTERS, *WORDS, *(f"##{each}" for each in LETTERS)]


def test_frequent_words_and_endings_are_learnt(tmp_path):
    options = {"reserved_tokens": ["[PAD]", "[UNK]"]}
    data = Dataset.from_tensor_slices(TEXTS)
    assert compute_word_piece_vocabulary(data, 100, **options) == VOCABULARY
    (tmp_path / "texts").write_text("\n".join(TEXTS).upper(), "utf-8-sig", newline="\r\n")
    compute_word_piece_vocabulary([tmp_path / "texts"], 100, tmp_path / "out", True, **options)
    assert WordPieceTokenizer(tmp_path / "out").get_vocabulary() == VOCABULARY


def test_words_are_spelt_with_the_longest_pieces():
    tokenizer = WordPieceTokenizer(VOCABULARY, lowercase=True, strip_accents=True)
    ids = tokenizer("The Çats,hats  cat5 sits")
    pieces = ["the", "cats", ",", "h", "##ats", "[UNK]", "sit", "##s"]
    assert [*map(tokenizer.id_to_token, ids.tolist())] == pieces
    assert tokenizer.detokenize(ids).tolist() == "the cats , hats [UNK] sits"


def test_a_batch_is_ragged_or_padded():
    the, cat = map(VOCABULARY.index, ["the", "cat"])
    texts = ["the cat the", "", "cat"]
    ragged = WordPieceTokenizer(VOCABULARY)(texts)
    assert ragged.to_list() == [[the, cat, the], [], [cat]]
    assert WordPieceTokenizer(VOCABULARY).detokenize(ragged).tolist() == texts
    assert WordPieceTokenizer(VOCABULARY, 2)(texts).tolist() == [[the, cat], [0, 0], [cat, 0]]


def test_mistakes_are_named():
    with pytest.raises(ValueError, match=r"needs '\[UNK\]'"):
        WordPieceTokenizer(WORDS)
    with pytest.raises(ValueError, match="Ids go from 0 to 48"):
        WordPieceTokenizer(VOCABULARY).detokenize([-1])
    with pytest.raises(ValueError, match="no words"):
        compute_word_piece_vocabulary(Dataset.from_tensor_slices([" "]), 9)
