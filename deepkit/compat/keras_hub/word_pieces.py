"""WordPiece: a rare word is spelt in pieces, as "un ##afford ##able" (Wu and others, 2016)."""

from __future__ import annotations

import os
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from deepkit import ops
from deepkit.configs.arguments import integer
from deepkit.core.dtypes import STRING, DTypeLike, as_dtype
from deepkit.core.tensor import Tensor, wrap
from deepkit.files import FilePath, put_file
from deepkit.layers.preprocessing.host import as_texts
from deepkit.ops.ragged import RaggedTensor

_IDEOGRAPH = re.compile(
    "[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
    "\U00020000-\U0002a6df\U0002a700-\U0002ceaf\U0002f800-\U0002fa1f]"
)
# TensorFlow Text's settings, on which the vocabulary depends.
_LONGEST_TO_SPELL, _LONGEST_TO_LEARN, _LETTERS, _ROUNDS = 100, 50, 1000, 4
_LEAST_COUNT, _MOST_COUNT, _SLACK = 10, 10**7, 0.05


class _Splitter(NamedTuple):
    lowercase: bool
    strip_accents: bool
    split_on_cjk: bool

    def words(self, text: str) -> list[str]:
        if self.strip_accents:
            parts = unicodedata.normalize("NFD", text)
            text = "".join(each for each in parts if unicodedata.category(each) != "Mn")
        spaced = text.translate({ord(each): self._spaced(each) for each in set(text)})
        words = filter(None, spaced.split(" "))
        if self.lowercase:
            return [unicodedata.normalize("NFKC", word.casefold()) for word in words]
        return list(words)

    def _spaced(self, letter: str) -> str:
        kind = unicodedata.category(letter)
        is_mark = letter in string.punctuation or kind[0] == "P"
        if is_mark or (self.split_on_cjk and _IDEOGRAPH.match(letter)):
            return f" {letter} "
        return " " if kind in ("Cc", "Cf") else letter


def _spelt(word: str, known: Container[str], joiner: str) -> Iterator[tuple[int, str | None]]:
    """Yield where each piece starts, and the longest that fits there: None if none does."""
    start = 0
    while start < len(word):
        lead = joiner * bool(start)
        ends = (end for end in range(len(word), start, -1) if lead + word[start:end] in known)
        end = next(ends, None)
        yield start, None if end is None else lead + word[start:end]
        start = end or len(word)


class WordPieceTokenizer:
    """Turns a text into ids, and several into ragged rows, or rows of `sequence_length`."""

    def __init__(
        self,
        vocabulary: FilePath | Iterable[str],
        sequence_length: int | None = None,
        lowercase: bool = False,
        strip_accents: bool = False,
        *,
        split_on_cjk: bool = True,
        suffix_indicator: str = "##",
        oov_token: str = "[UNK]",
        dtype: DTypeLike = "int32",
    ) -> None:
        if isinstance(vocabulary, (str, os.PathLike)):
            with open(vocabulary, encoding="utf-8-sig") as lines:
                vocabulary = [line.rstrip() for line in lines]
        self.vocabulary = as_texts(vocabulary)
        self._ids = {token: number for number, token in enumerate(self.vocabulary)}
        if oov_token not in self._ids:
            raise ValueError(f"The vocabulary needs {oov_token!r}, for words that it can't spell.")
        self.sequence_length = sequence_length and integer("sequence_length", sequence_length)
        self.suffix_indicator, self.oov_token = suffix_indicator, oov_token
        self._splitter = _Splitter(lowercase, strip_accents, split_on_cjk)
        self._dtype = as_dtype(dtype)

    def get_vocabulary(self) -> list[str]:
        return list(self.vocabulary)

    def vocabulary_size(self) -> int:
        return len(self.vocabulary)

    def token_to_id(self, token: str) -> int:
        if token not in self._ids:
            raise ValueError(f"The vocabulary has no token {token!r}.")
        return self._ids[token]

    def id_to_token(self, id: int) -> str:
        if not 0 <= id < len(self.vocabulary):
            raise ValueError(f"Ids go from 0 to {len(self.vocabulary) - 1}, but got {id}.")
        return self.vocabulary[int(id)]

    def tokenize(self, inputs: Any) -> Tensor | RaggedTensor:
        texts = np.asarray(inputs, object)
        if texts.ndim > 1:
            raise ValueError(f"Pass a text or a list of texts, not the shape {texts.shape}.")
        rows = [*map(self._row, as_texts(texts.flat))]
        values = wrap(np.array([each for row in rows for each in row], self._dtype))
        if self.sequence_length or not texts.ndim:
            return values.reshape(*texts.shape, self.sequence_length or len(values))
        return RaggedTensor.from_row_lengths(values, [*map(len, rows)])

    __call__ = tokenize

    def _row(self, text: str) -> list[Any]:
        row: list[Any] = []
        for word in self._splitter.words(text):
            pieces: list[str | None] = [None]
            if len(word.encode()) <= _LONGEST_TO_SPELL:
                pieces = [piece for _, piece in _spelt(word, self._ids, self.suffix_indicator)]
            row += [self.oov_token] if None in pieces else pieces
        row, padding = (row, "") if self._dtype == STRING else ([*map(self._ids.get, row)], 0)
        length = self.sequence_length or len(row)
        return (row + [padding] * length)[:length]

    def detokenize(self, inputs: Any) -> Tensor:
        rows = [ops.convert_to_numpy(each) for each in inputs]
        if not rows or not rows[0].ndim:
            return wrap(np.array(self._text(rows), STRING))
        return wrap(np.array([*map(self._text, rows)], STRING))

    def _text(self, ids: Iterable[Any]) -> str:
        words, joiner = list[str](), self.suffix_indicator
        for token in map(self.id_to_token, ids):
            is_tail = words and token.startswith(joiner) and token != joiner
            words.append(words.pop() + token.removeprefix(joiner) if is_tail else token)
        return " ".join(words)


def compute_word_piece_vocabulary(
    data: Any,
    vocabulary_size: int,
    vocabulary_output_file: FilePath | None = None,
    lowercase: bool = False,
    strip_accents: bool = False,
    *,
    split_on_cjk: bool = True,
    suffix_indicator: str = "##",
    reserved_tokens: Sequence[str] = ("[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]"),
) -> list[str] | None:
    """Learn pieces from a data set of texts, or a list of paths. Return them, or write them."""
    size = integer("vocabulary_size", vocabulary_size)
    splitter = _Splitter(lowercase, strip_accents, split_on_cjk)
    if isinstance(data, list):
        data = (Path(path).read_text("utf-8-sig") for path in data)
    texts = (text for batch in data for text in as_texts(np.asarray(batch, object).flat))
    counts = Counter(word for text in texts for word in splitter.words(text))
    if not counts:
        raise ValueError("`data` holds no words to learn a vocabulary from.")
    low, high = max(min(counts.values()), _LEAST_COUNT), min(max(counts.values()), _MOST_COUNT)
    words = _learnable(counts, reserved_tokens)
    while True:  # bisect for the count that a piece needs
        least = (low + high) // 2
        found = [*dict.fromkeys([*reserved_tokens, *_pieces(words, least, suffix_indicator)])]
        if 0 <= size - len(found) <= _SLACK * size or low >= high:
            break
        low, high = (least + 1, high) if len(found) > size else (low, least - 1)
    if vocabulary_output_file is None:
        return found[:size]
    put_file(vocabulary_output_file, "".join(f"{each}\n" for each in found[:size]).encode())
    return None


def _learnable(counts: Counter[str], reserved: Sequence[str]) -> dict[str, int]:
    """Leave out the words that are very long, or hold a rare letter."""
    words = {x: n for x, n in counts.items() if len(x) <= _LONGEST_TO_LEARN and x not in reserved}
    letters = Counter[str]()
    for word, count in words.items():
        for letter in word:
            letters[letter] += count
    usual = set(_commonest_first(letters)[:_LETTERS])
    return {word: count for word, count in words.items() if usual.issuperset(word)}


def _pieces(words: dict[str, int], least: int, joiner: str) -> list[str]:
    """Keep the words' tails that are frequent where a piece starts. That moves the starts."""
    letters = sorted({letter for word in words for letter in word})
    single = {lead + letter: 1 for letter in letters for lead in ("", joiner)}
    known = single
    for _ in range(_ROUNDS):
        tails = Counter[str]()
        for word, count in words.items():
            for start, _ in _spelt(word, known, joiner):
                tails[joiner * bool(start) + word[start:]] += count
        known = single | {tail: count for tail, count in tails.items() if count >= least}
    return [*letters, *_commonest_first(known)]


def _commonest_first(counts: dict[str, int]) -> list[str]:
    return sorted(counts, key=lambda each: (-counts[each], each))
