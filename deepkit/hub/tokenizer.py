"""From text to token ids and back."""

from __future__ import annotations

import functools
import threading
from collections.abc import Iterable
from typing import Any

import numpy as np

from deepkit.configs.arguments import integer
from deepkit.hub.extra import library

_lock = threading.Lock()  # the library keeps the length to cut at in the tokenizer itself


class Tokenizer:
    """Cuts text into a model's tokens. `hub.load` makes it, as the model's `tokenizer`.

    `definition` is the JSON of the tokenizers library, and `padding` the id that fills up a batch.

    >>> tokenizer = deepkit.hub.load("distilbert/distilgpt2").tokenizer  # doctest: +SKIP
    >>> tokenizer.tokens(tokenizer.encode("Tokenizers split"))  # doctest: +SKIP
    ['Token', 'izers', ' split']
    """

    def __init__(self, definition: str, padding: int = 0, has_types: bool = False) -> None:
        self._definition, self._padding, self._has_types = definition, padding, has_types

    @functools.cached_property
    def _inner(self) -> Any:
        return library("tokenizers").Tokenizer.from_str(self._definition)

    def __call__(
        self,
        texts: str | Iterable[str],
        pairs: str | Iterable[str] | None = None,
        *,
        length: int | None = None,
    ) -> dict[str, np.ndarray]:
        """Return a model's inputs: "input_ids", "attention_mask" and, for BERT, "token_type_ids".

        Each is `(texts, tokens)`, padded on the right to the longest text, or padded and cut to
        `length`. `pairs` has a second text for each, such as the passage for a question.
        """
        items: list[Any] = _listed(texts)
        if pairs is not None:
            if len(seconds := _listed(pairs)) != len(items):
                raise ValueError(f"There are {len(items)} texts, but {len(seconds)} `pairs`.")
            items = list(zip(items, seconds, strict=True))
        if length is not None:
            length = integer(
                "length", length, self._inner.num_special_tokens_to_add(bool(pairs is not None)) + 1
            )
        encoded = self._encoded(items, length)
        shape = len(items), length or max(map(len, encoded), default=0)
        ids, (mask, types) = np.full(shape, self._padding, "int32"), np.zeros((2, *shape), "int32")
        for row, each in enumerate(encoded):
            used = row, slice(len(each))
            ids[used], mask[used], types[used] = each.ids, 1, each.type_ids
        found = {"input_ids": ids, "attention_mask": mask}
        return found | {"token_type_ids": types} if self._has_types else found

    def _encoded(self, items: list[Any], length: int | None = None) -> list[Any]:
        with _lock:
            if length is None:
                self._inner.no_truncation()
            else:
                self._inner.enable_truncation(length)
            return self._inner.encode_batch(items)

    def encode(self, text: str) -> list[int]:
        """Return the ids of one text, with the marks that the model expects, such as [CLS]."""
        return self._encoded(_listed([text]))[0].ids

    def decode(self, ids: Iterable[int], keep_special: bool = False) -> str:
        """Return the text of a row of ids. Padding and marks go, unless you `keep_special`."""
        return self._inner.decode(self._checked(ids), skip_special_tokens=not keep_special)

    def tokens(self, ids: Iterable[int]) -> list[str]:
        """Return each id's own piece of text, as for the axes of an attention map."""
        return [self.decode([each], keep_special=True) for each in self._checked(ids)]

    def _checked(self, ids: Any) -> list[int]:
        row = np.atleast_1d(np.asarray(ids))
        if row.ndim != 1 or (row.size and (row.dtype.kind not in "iu" or row.min() < 0)):
            raise ValueError(f"Expected one row of token ids, but got {row.dtype} of {row.shape}.")
        for unknown in (each for each in row.tolist() if self._inner.id_to_token(each) is None):
            raise ValueError(f"There is no token with the id {unknown}.")
        return row.tolist()

    def get_config(self) -> dict[str, Any]:
        """Return the arguments that make this tokenizer again."""
        return {
            "definition": self._definition,
            "padding": self._padding,
            "has_types": self._has_types,
        }


def _listed(texts: Any) -> list[str]:
    texts = np.asarray(texts).tolist() if hasattr(texts, "__array__") else texts
    is_many = isinstance(texts, Iterable) and not isinstance(texts, (str, bytes))
    found = [x.decode() if isinstance(x, bytes) else x for x in (texts if is_many else [texts])]
    for place, each in enumerate(found):
        if not isinstance(each, str):
            raise TypeError(f"A tokenizer takes text, but item {place} is {each!r:.60}.")
        each.encode()  # this names half a surrogate pair, which the library would only refuse
    return found
