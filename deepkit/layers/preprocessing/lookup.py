"""Layers that number tokens by a vocabulary, which is given or learnt from data."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from deepkit.configs.arguments import integer
from deepkit.configs.registry import Config
from deepkit.core.aliases import Nest
from deepkit.core.budget import afford
from deepkit.core.dtypes import FLOAT, STRING, DType, as_dtype
from deepkit.core.errors import one_of
from deepkit.core.tensor import Tensor, TensorLike, masked
from deepkit.files import FilePath
from deepkit.layers.layer import Layer
from deepkit.layers.preprocessing.adapting import batches_of, is_one_array
from deepkit.layers.preprocessing.categories import ROW_MODES, checked_mode, encode, without_padding
from deepkit.layers.preprocessing.host import as_salt, as_texts, hasher, look_up
from deepkit.layers.preprocessing.vocabulary import (
    Vocabulary,
    fits_on_lines,
    read_lines,
    read_saved,
)
from deepkit.ops.ragged import mask_of_tokens

ID = np.dtype("int64")
_FILE = "vocabulary.txt"


class _Lookup(Layer):
    """The ids are: the mask token's (in mode "int" only), the unknown tokens', the vocabulary's."""

    _token_dtype: ClassVar[DType]
    __not_in_config__ = frozenset({"vocabulary", "idf_weights", "vocabulary_size", "autocast"})
    __maps_each_token__ = property(lambda self: self.output_mode == "int")
    _is_given = False  # whether the constructor got a vocabulary, as a list or as a file
    encoding = "utf-8"

    def __init__(
        self,
        max_tokens: int | None,
        num_oov_indices: int,
        mask_token: Any,
        oov_token: Any,
        vocabulary: Any,
        *,
        idf_weights: TensorLike = None,
        invert: bool = False,
        output_mode: str = "int",
        pad_to_max_tokens: bool = False,
        sparse: bool = False,
        salt: Any = None,
        vocabulary_size: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"autocast": False, **kwargs})
        self.num_oov_indices = integer("num_oov_indices", num_oov_indices, 0)
        self.mask_token, self.oov_token = (
            token if token is None else self._as_tokens([token])[0]
            for token in (mask_token, oov_token)
        )
        self.output_mode = checked_mode(output_mode, ("int", *ROW_MODES, "tf_idf"), sparse)
        self._masks = int(mask_token is not None and self.output_mode == "int")
        afford(self.num_oov_indices, "The list of unknown tokens", 64)
        self._specials = [self.mask_token] * self._masks + [self.oov_token] * self.num_oov_indices
        least = max(len(self._specials), 2)
        self.max_tokens = None if max_tokens is None else integer("max_tokens", max_tokens, least)
        self.invert, self.pad_to_max_tokens = invert, pad_to_max_tokens
        self.sparse, self.salt = sparse, as_salt(salt)
        if pad_to_max_tokens and max_tokens is None:
            raise ValueError("`pad_to_max_tokens=True` needs `max_tokens`.")
        if invert and self.output_mode != "int":
            raise ValueError("`invert=True` needs `output_mode='int'`.")
        self._vocabulary: Vocabulary | None = None
        self._idf: np.ndarray | None = None
        self._given: dict[str, Any] = {}  # a vocabulary that the constructor got, for the config
        self._saved_size = vocabulary_size  # a model is loaded before its vocabulary is
        self._is_given = vocabulary is not None
        if vocabulary is None and idf_weights is not None:
            raise ValueError("`idf_weights` needs the `vocabulary` that they belong to.")
        if isinstance(vocabulary, (str, os.PathLike)):
            self.set_vocabulary(vocabulary, idf_weights)
        elif vocabulary is not None:
            tokens = self._listed(vocabulary)
            self.set_vocabulary(tokens, idf_weights)
            weights = None if idf_weights is None else np.asarray(idf_weights).tolist()
            self._given = {"vocabulary": tokens, "idf_weights": weights}

    def _as_tokens(self, items: Iterable[Any]) -> list[Any]:
        """Return Python's own strings or integers."""
        raise NotImplementedError

    # The vocabulary

    def adapt(self, data: Nest, steps: int | None = None, *, batch_size: int | None = None) -> None:
        """Learn the vocabulary from an array, a list, a column, or the first `steps` batches."""

        def samples() -> Iterator[list[Any]]:
            for batch in batches_of(data, steps, batch_size):
                for sample in batch if batch.ndim > 1 or is_one_array(data) else [batch]:
                    is_single = not isinstance(sample, (np.ndarray, list, tuple))
                    yield self._as_tokens([sample] if is_single else np.ravel(sample).tolist())

        self._learn(samples())

    def _learn(self, samples: Iterable[list[Any]]) -> None:
        counts, holders, total = Counter[Any](), Counter[Any](), 0
        for tokens in samples:
            counts.update(tokens)
            if self.output_mode == "tf_idf":
                holders.update(set(tokens))
                total += 1
        for special in (self.mask_token, self.oov_token):
            counts.pop(special, None)
        if not counts:
            raise ValueError("`adapt` found no tokens in the data.")
        tokens = sorted(counts, key=lambda token: (counts[token], token), reverse=True)
        tokens = tokens[: self.max_tokens and self.max_tokens - len(self._specials)]
        rarity = [np.log(1 + total / (1 + holders[token])) for token in tokens] if total else None
        self.set_vocabulary(tokens, rarity)

    def set_vocabulary(self, vocabulary: Any, idf_weights: TensorLike = None) -> None:
        """Use these tokens, or those of a text file with one to a line. "tf_idf" needs weights."""
        if (idf_weights is None) == (self.output_mode == "tf_idf"):
            raise ValueError("`idf_weights` and `output_mode='tf_idf'` go together.")
        if isinstance(vocabulary, (str, os.PathLike)):
            vocabulary = read_lines(vocabulary, self.encoding, self._specials)
        tokens, specials = self._listed(vocabulary), self._specials
        missing = 0 if tokens[: len(specials)] == specials else len(specials)
        reserved = [self.mask_token] + [self.oov_token] * self.invert
        new = Vocabulary(specials, tokens[len(specials) - missing :], reserved, self.max_tokens)
        if idf_weights is not None:
            weights = np.asarray(idf_weights, FLOAT)
            if weights.shape != (len(tokens),):
                raise ValueError(
                    f"`idf_weights` must hold one number for each of the {len(tokens)} tokens, but "
                    f"has shape {weights.shape}."
                )
            spare = (self.max_tokens or 0) - len(new.tokens) if self.pad_to_max_tokens else 0
            afford(spare, "The padded vocabulary")
            self._idf = np.pad(weights, (missing, spare), constant_values=(weights.mean(), 0))
        self._vocabulary, self._given = new, {}

    def _listed(self, vocabulary: Any) -> list[Any]:
        items = vocabulary.tolist() if hasattr(vocabulary, "tolist") else list(vocabulary)
        if not items:
            raise ValueError("The vocabulary is empty. Leave it out, and call `adapt`.")
        unnamed = items[: len(self._specials)].count(None)  # with `oov_token=None`
        start = len(self._specials) if unnamed else 0
        return items[:start] + self._as_tokens(items[start:])

    def get_vocabulary(self, include_special_tokens: bool = True) -> list[Any]:
        """Return the tokens in the order of their ids."""
        tokens = self._vocabulary.tokens if self._vocabulary else self._specials
        return tokens[0 if include_special_tokens else len(self._specials) :]

    def vocabulary_size(self) -> int:
        """Return the number of ids, those of the mask and the unknown tokens included."""
        return len(self._vocabulary.tokens if self._vocabulary else self._specials)

    def _known(self) -> Vocabulary:
        if self._vocabulary is None:
            raise ValueError(
                "There is no vocabulary yet. Call `adapt` on the training data before using the "
                "layer, or give it a `vocabulary`."
            )
        return self._vocabulary

    # Looking up

    def call(self, inputs: Tensor) -> Tensor:
        takes_text = self._token_dtype == STRING and not self.invert
        if takes_text != (inputs.dtype == STRING):
            raise TypeError(
                f"Expected text, but got {inputs.dtype}. Use `Input(shape, dtype='string')` for "
                "text, and IntegerLookup for numbers."
                if takes_text
                else "Expected integers, but got text. StringLookup turns text into ids."
            )
        function, dtype = (self._tokens, self._token_dtype) if self.invert else (self._ids, ID)
        found = look_up(inputs, function=function, arguments=(), shape=inputs.shape, dtype=dtype)
        if self.output_mode == "int":
            return masked(found, mask_of_tokens(inputs))
        ids = without_padding(found, inputs)
        return self._weighted(encode(ids, self.output_mode, self._depth(), FLOAT))

    def _ids(self, array: np.ndarray) -> list[int]:
        return self._ids_of(self._as_tokens(array.ravel().tolist()))

    def _ids_of(self, tokens: list[Any]) -> list[int]:
        ids = self._known().ids
        return [ids[token] if token in ids else self._id_of_unknown(token) for token in tokens]

    def _id_of_unknown(self, token: Any) -> int:
        if token == self.mask_token:
            return self._masks - 1  # outside mode "int" this is -1, which counts for nothing
        if not self.num_oov_indices:
            raise ValueError(
                f"{token!r} isn't in the vocabulary, and `num_oov_indices=0` leaves no id for "
                "unknown tokens. Use `num_oov_indices=1`, or add the token."
            )
        is_choice = self.num_oov_indices > 1
        return self._masks + (self._scattered(token) % self.num_oov_indices if is_choice else 0)

    def _scattered(self, token: Any) -> int:
        return hasher(self.salt)(token)

    def _tokens(self, array: np.ndarray) -> list[Any]:
        tokens, ids = self._known().tokens, array.astype(ID).ravel().tolist()
        return [tokens[n] if 0 <= n < len(tokens) else self.oov_token for n in ids]

    def _depth(self) -> int:
        """Return the size of an encoded row."""
        if self.pad_to_max_tokens and self.max_tokens:
            return self.max_tokens
        if self._vocabulary is None and (self._saved_size or 0) > len(self._specials):
            return self._saved_size or 0
        return len(self._known().tokens)

    def _weighted(self, counts: Tensor) -> Tensor:
        dtype = as_dtype(self.dtype if "float" in self.dtype else FLOAT)
        return (counts if self._idf is None else counts * self._idf).astype(dtype)

    # Saving: a given vocabulary goes into the config, and a learnt one into a text file.

    def _for_config(self) -> Config:
        tokens = self.get_vocabulary()
        is_padded = self._idf is not None and len(self._idf) > len(tokens)  # Keras can't load those
        if self._given or self._vocabulary is None or (fits_on_lines(tokens) and not is_padded):
            return {"vocabulary": None, "idf_weights": None} | self._given
        weights = None if self._idf is None else self._idf[: len(tokens)].tolist()
        return {"vocabulary": tokens, "idf_weights": weights}

    def get_config(self) -> Config:
        size = self.vocabulary_size() if self._vocabulary else self._saved_size
        return super().get_config() | self._for_config() | {"vocabulary_size": size}

    @classmethod
    def from_config(cls, config: Config) -> Self:
        return cls(**without_paths(config))

    def save_own_variables(self, store: Any) -> None:
        """Write the weights of "tf_idf"."""
        if self._idf is not None:
            store["idf_weights"] = self._idf

    def load_own_variables(self, store: Any) -> None:
        """Read what `save_own_variables` wrote."""
        if self.output_mode == "tf_idf" and "idf_weights" in store.keys():  # noqa: SIM118
            self._idf = np.array(store["idf_weights"], FLOAT)

    def save_assets(self, dir_path: FilePath) -> None:
        """Write the vocabulary into this folder, unless the config holds it."""
        if self._for_config()["vocabulary"] is None:
            lines = "\n".join(map(str, self.get_vocabulary()))
            Path(dir_path, _FILE).write_bytes(lines.encode())

    def load_assets(self, dir_path: FilePath) -> None:
        """Read what `save_assets` wrote."""
        if self._given:
            return
        if dir_path is None or not Path(dir_path, _FILE).is_file():
            raise ValueError(f"The file holds no vocabulary for the layer {self.name!r}.")
        lines = read_saved(Path(dir_path, _FILE), len(self._specials))
        if len(lines) > len(self._specials):  # else it was saved before `adapt`
            self.set_vocabulary(lines, None if self._idf is None else self._idf[: len(lines)])


def without_paths(config: Config) -> Config:
    """Keep a model from elsewhere from reading one of the user's files as its vocabulary."""
    if isinstance(config.get("vocabulary"), str):
        raise ValueError(
            f"The config names a file as its vocabulary, {config['vocabulary']!r}, and deepkit "
            "opens no file for a config. Make the layer yourself, with that `vocabulary`."
        )
    return config


class StringLookup(_Lookup):
    """Gives each string its id in a vocabulary or, with `invert`, each id its string.

    `adapt` keeps the most frequent tokens, up to `max_tokens` ids in all. Unknown tokens share
    the first `num_oov_indices` ids, after that of the `mask_token` if there is one. Other modes
    than "int" encode the ids as `CategoryEncoding` does; "tf_idf" weighs counts by rarity.

    >>> layers.StringLookup(vocabulary=["cat", "dog"])([["dog", "emu"]]).tolist()
    [[2, 0]]
    """

    _token_dtype = STRING

    def __init__(
        self,
        max_tokens: int | None = None,
        num_oov_indices: int = 1,
        mask_token: str | None = None,
        oov_token: str | None = "[UNK]",
        vocabulary: Any = None,
        *,
        encoding: str = "utf-8",
        **kwargs: Any,
    ) -> None:
        vars(self)["encoding"] = encoding  # reading the vocabulary needs it
        one_of("oov_method", kwargs.pop("oov_method", "farmhash"), ("floormod", "farmhash"))
        super().__init__(max_tokens, num_oov_indices, mask_token, oov_token, vocabulary, **kwargs)

    @property
    def input_dtype(self) -> str:
        """What a Sequential model takes if it begins with this layer."""
        return "int64" if self.invert else "string"

    def _as_tokens(self, items: Iterable[Any]) -> list[Any]:
        return as_texts(items, self.encoding)


class IntegerLookup(_Lookup):
    """As `StringLookup`, for integers that are names rather than amounts, such as postcodes.

    Unknown ones are shared out by their remainder, or with `oov_method="farmhash"` by their hash.
    `encoding` is that of a vocabulary file.

    >>> lookup = layers.IntegerLookup(output_mode="one_hot")
    >>> lookup.adapt([75, 75, 13])
    >>> lookup.get_vocabulary(), lookup([13])
    ([-1, 75, 13], Tensor([[0., 0., 1.]]))
    """

    _token_dtype = ID
    input_dtype = "int64"
    __not_in_config__ = _Lookup.__not_in_config__ | {"encoding"}  # Keras' layer would refuse it

    def __init__(
        self,
        max_tokens: int | None = None,
        num_oov_indices: int = 1,
        mask_token: int | None = None,
        oov_token: int | None = -1,
        vocabulary: Any = None,
        vocabulary_dtype: str = "int64",
        *,
        oov_method: str = "floormod",
        encoding: str = "utf-8",
        **kwargs: Any,
    ) -> None:
        vars(self)["encoding"] = encoding  # reading the vocabulary needs it
        super().__init__(max_tokens, num_oov_indices, mask_token, oov_token, vocabulary, **kwargs)
        self.vocabulary_dtype = one_of("vocabulary_dtype", vocabulary_dtype, ("int64",))
        self.oov_method = one_of("oov_method", oov_method, ("floormod", "farmhash"))
        if self.salt is not None and oov_method != "farmhash":
            raise ValueError("`salt` needs `oov_method='farmhash'`.")

    def _as_tokens(self, items: Iterable[Any]) -> list[Any]:
        return [item if type(item) is int else _as_integer(item) for item in items]

    def _scattered(self, token: Any) -> int:
        return token if self.oov_method == "floormod" else super()._scattered(token)


def _as_integer(item: Any) -> int:
    try:
        if isinstance(item, str) or item == int(item):
            return int(item)
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(
        f"IntegerLookup takes whole numbers, but got {item!r}. Text goes through StringLookup, and "
        "amounts through Discretization."
    )
