"""Keras 2's helpers for text, which many courses hold. `layers.TextVectorization` is their heir."""

from __future__ import annotations

import hashlib
import json
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from deepkit.configs.arguments import integer
from deepkit.core.aliases import Nest
from deepkit.core.errors import one_of

_FILTERS = '!"#$%&()*+,-./:;<=>?@[\\]^_`{|}~\t\n'  # all punctuation but the apostrophe
_SETTINGS = ("num_words", "filters", "lower", "split", "char_level", "oov_token", "document_count")
_TABLES = ("word_counts", "word_docs", "index_docs", "index_word", "word_index")


def text_to_word_sequence(
    input_text: str, filters: str = _FILTERS, lower: bool = True, split: str = " "
) -> list[str]:
    """Cut a text at `split` and at each character of `filters`.

    >>> deepkit.preprocessing.text.text_to_word_sequence("Don't stop-go!")
    ["don't", 'stop', 'go']
    """
    if not isinstance(input_text, str):
        raise TypeError(
            f"Expected text, but got {input_text!r}. Decode bytes, and fill gaps in a text column, "
            "as `column.fillna('')` does."
        )
    text = input_text.lower() if lower else input_text
    parts = text.translate(dict.fromkeys(map(ord, filters), split)).split(split)
    return list(filter(None, parts))


def hashing_trick(
    text: str,
    n: int,
    hash_function: Any = None,
    filters: str = _FILTERS,
    lower: bool = True,
    split: str = " ",
    analyzer: Callable[[str], list[str]] | None = None,
) -> list[int]:
    """Give each word an id from 1 to `n - 1` by its hash.

    The default is Python's `hash`, which differs from one process to the next. "md5" doesn't.

    >>> deepkit.preprocessing.text.hashing_trick("to be or to", 50, "md5")[::3]
    [15, 15]
    """
    hashed = _md5 if hash_function == "md5" else hash_function or hash
    words = analyzer(text) if analyzer else text_to_word_sequence(text, filters, lower, split)
    bins = integer("n", n, 2) - 1
    return [1 + hashed(word) % bins for word in words]


def _md5(word: str) -> int:
    return int.from_bytes(hashlib.md5(word.encode(), usedforsecurity=False).digest())


def one_hot(
    input_text: str,
    n: int,
    filters: str = _FILTERS,
    lower: bool = True,
    split: str = " ",
    analyzer: Callable[[str], list[str]] | None = None,
) -> list[int]:
    """`hashing_trick` with Python's `hash`. Despite its name, it returns ids.

    >>> len(deepkit.preprocessing.text.one_hot("to be or not", 50))
    4
    """
    return hashing_trick(input_text, n, hash, filters, lower, split, analyzer)


class Tokenizer:
    """Numbers words from 1, the most frequent first, and turns texts into lists of those ids.

    Only ids below `num_words` are given out. Other words are dropped, unless there is an
    `oov_token`, whose id is 1. A text may also be a list of its words.

    >>> tokenizer = deepkit.preprocessing.text.Tokenizer(oov_token="?")
    >>> tokenizer.fit_on_texts(["The cat sat.", "The end!"])
    >>> tokenizer.texts_to_sequences(["the dog sat"])
    [[2, 1, 4]]
    """

    def __init__(
        self,
        num_words: int | None = None,
        filters: str = _FILTERS,
        lower: bool = True,
        split: str = " ",
        char_level: bool = False,
        oov_token: str | None = None,
        analyzer: Callable[[str], list[str]] | None = None,
        *,
        document_count: int = 0,
    ) -> None:
        self.num_words = None if num_words is None else integer("num_words", num_words, 0)
        self.filters, self.lower, self.split, self.char_level = filters, lower, split, char_level
        self.oov_token, self.analyzer, self.document_count = oov_token, analyzer, document_count
        self.word_counts: dict[str, int] = OrderedDict()
        self.word_docs: dict[str, int] = defaultdict(int)  # how many texts hold each word
        self.index_docs: dict[int, int] = defaultdict(int)
        self.word_index: dict[str, int] = {}
        self.index_word: dict[int, str] = {}

    def _words(self, text: Any) -> list[str]:
        if isinstance(text, list):
            return [word.lower() for word in text] if self.lower else text
        if self.char_level:
            return list(text.lower() if self.lower else text)
        if self.analyzer is not None:
            return self.analyzer(text)
        return text_to_word_sequence(text, self.filters, self.lower, self.split)

    def fit_on_texts(self, texts: Iterable[Nest]) -> None:
        """Count the words of these texts too, and number all words afresh."""
        counts, holders, total = Counter[str](), Counter[str](), 0
        for words in map(self._words, texts):
            counts.update(words)
            holders.update(set(words))
            total += 1
        self.document_count += total
        for word, count in counts.items():
            self.word_counts[word] = self.word_counts.get(word, 0) + count
            self.word_docs[word] = self.word_docs.get(word, 0) + holders[word]
        ranked = sorted(self.word_counts, key=lambda word: -self.word_counts[word])
        ranked = ranked if self.oov_token is None else [self.oov_token, *ranked]
        self.word_index = {word: number for number, word in enumerate(ranked, 1)}
        self.index_word = {number: word for word, number in self.word_index.items()}
        self.index_docs.update({self.word_index[w]: n for w, n in self.word_docs.items()})

    def fit_on_sequences(self, sequences: Iterable[Iterable[int]]) -> None:
        """Count which sequences hold which ids, for the mode "tfidf"."""
        for sequence in sequences:
            self.document_count += 1
            for number in set(map(int, sequence)):
                self.index_docs[number] = self.index_docs.get(number, 0) + 1

    def _usable(self, ids: Iterable[int | None]) -> list[int]:
        """Replace or drop the ids of unknown and of too rare words."""
        unknown = None if self.oov_token is None else self.word_index.get(self.oov_token)
        limit = self.num_words or float("inf")
        replaced = (unknown if number is None or number >= limit else number for number in ids)
        return [number for number in replaced if number is not None]

    def texts_to_sequences_generator(self, texts: Iterable[Nest]) -> Iterator[list[int]]:
        """Yield each text's ids."""
        if not self.word_index:
            raise ValueError("The tokenizer knows no words yet. Call `fit_on_texts` first.")
        return (self._usable(map(self.word_index.get, self._words(text))) for text in texts)

    def texts_to_sequences(self, texts: Iterable[Nest]) -> list[list[int]]:
        """Return each text's ids."""
        return list(self.texts_to_sequences_generator(texts))

    def sequences_to_texts_generator(self, sequences: Iterable[Nest]) -> Iterator[str]:
        """Yield each sequence's words, with spaces between them."""
        for sequence in sequences:
            known = (n if n in self.index_word else None for n in map(int, sequence))
            yield " ".join(self.index_word[number] for number in self._usable(known))

    def sequences_to_texts(self, sequences: Iterable[Nest]) -> list[str]:
        """Return each sequence's words, with spaces between them."""
        return list(self.sequences_to_texts_generator(sequences))

    def texts_to_matrix(self, texts: Iterable[Nest], mode: str = "binary") -> np.ndarray:
        """Return a bag of words for each text, as `sequences_to_matrix` does."""
        return self.sequences_to_matrix(self.texts_to_sequences(texts), mode)

    def sequences_to_matrix(self, sequences: Any, mode: str = "binary") -> np.ndarray:
        """Return a row for each sequence and a column for each id.

        `mode` is "binary", "count", "freq" (the count's share of the sequence) or "tfidf".
        """
        one_of("mode", mode, ("binary", "count", "freq", "tfidf"))
        if not (self.num_words or self.word_index) or (mode == "tfidf" and not self.document_count):
            raise ValueError("The tokenizer has seen no texts yet. Call `fit_on_texts` first.")
        width = self.num_words or len(self.word_index) + 1
        matrix = np.zeros((len(sequences), width))
        for row, sequence in zip(matrix, sequences, strict=True):
            ids, counts = np.unique(np.asarray(sequence, int), return_counts=True)
            ids, values = ids[ids < width], counts[ids < width]
            if mode == "tfidf":
                holders = np.array([self.index_docs.get(number, 0) for number in ids.tolist()])
                values = (1 + np.log(values)) * np.log(1 + self.document_count / (1 + holders))
            row[ids] = 1 if mode == "binary" else values / (len(sequence) if mode == "freq" else 1)
        return matrix

    def get_config(self) -> dict[str, Any]:
        """Return the settings and, as JSON text, the tables. An `analyzer` isn't among them."""
        tables = {name: json.dumps(getattr(self, name)) for name in _TABLES}
        return {name: getattr(self, name) for name in _SETTINGS} | tables

    def to_json(self, **kwargs: Any) -> str:
        """Return what `tokenizer_from_json` reads. The arguments go to `json.dumps`."""
        return json.dumps({"class_name": "Tokenizer", "config": self.get_config()}, **kwargs)


def tokenizer_from_json(json_string: str) -> Tokenizer:
    """Make a tokenizer from what its `to_json` returned, here or in Keras.

    >>> text = deepkit.preprocessing.text
    >>> text.tokenizer_from_json(text.Tokenizer(100).to_json()).num_words
    100
    """
    try:
        config = json.loads(json_string)["config"]
        tokenizer = Tokenizer(**{name: config[name] for name in _SETTINGS})
        for name in _TABLES:
            key = int if name.startswith("index") else str
            pairs = json.loads(config[name]).items()
            getattr(tokenizer, name).update({key(each): value for each, value in pairs})
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"This isn't the text of a `Tokenizer.to_json()` ({error!r}).") from None
    return tokenizer
