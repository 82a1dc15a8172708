"""The layer that turns raw text into token ids or bags of words."""

from __future__ import annotations

import re
import string
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np

from deepkit import ops
from deepkit.configs.arguments import integer
from deepkit.configs.registry import LAYERS, Config
from deepkit.core.aliases import Nest
from deepkit.core.dtypes import FLOAT, STRING
from deepkit.core.errors import TracedValueError, WrongGuess, one_of
from deepkit.core.tensor import Shape, Tensor, TensorLike, masked, wrap
from deepkit.core.tracer import current_tracer
from deepkit.files import FilePath
from deepkit.layers.calling import is_inside_layer
from deepkit.layers.layer import Layer
from deepkit.layers.preprocessing.adapting import batches_of
from deepkit.layers.preprocessing.host import as_texts, look_up
from deepkit.layers.preprocessing.lookup import ID, StringLookup, without_paths
from deepkit.ops.ragged import RaggedTensor, mask_of_tokens

# As in Keras, case, punctuation and white space are those of ASCII.
_LOWER = (string.ascii_uppercase, string.ascii_lowercase)
_STANDARDS: dict[str, Any] = {
    "lower_and_strip_punctuation": str.maketrans(*_LOWER, string.punctuation),
    "lower": str.maketrans(*_LOWER),
    "strip_punctuation": str.maketrans("", "", string.punctuation),
}
_SPLITS: dict[str, Any] = {"whitespace": re.compile(r"\S+", re.ASCII).findall, "character": list}
_ROWS = 512  # of an array, that `adapt` splits at a time


def _width_for(samples: list[list[str]], training: bool) -> int:
    """Training pads to the next of 1 to 8, 10, 12, 14, 16, 20, 24 and so on: few to compile."""
    longest = max(map(len, samples), default=0)
    unit = 1 << max(longest.bit_length() - 3, 0) if training else 1
    return -(-longest // unit) * unit


class TextVectorization(Layer):
    """Cleans text, splits it into tokens, and looks those up in a vocabulary.

    It takes one string for each sample. Mode "int" gives `(batch, steps)` ids, where 0 is padding
    and 1 an unknown token; "multi_hot", "count" and "tf_idf" give `(batch, vocabulary size)`.
    `ngrams=2` adds pairs of neighbours. `standardize` and `split` may be functions of a NumPy array
    of strings, which return such an array, and a list of tokens for each string. With `ragged` the
    ids are a `RaggedTensor`; inside a model they stay padded, and bring their mask along.

    >>> vectorization = layers.TextVectorization(output_sequence_length=4)
    >>> vectorization.adapt(["The cat sat.", "The end!"])
    >>> vectorization.get_vocabulary()
    ['', '[UNK]', 'the', 'sat', 'end', 'cat']
    >>> vectorization(["The dog sat"]).tolist()
    [[2, 1, 3, 0]]
    """

    input_dtype = "string"
    __not_in_config__ = frozenset({"vocabulary", "idf_weights", "vocabulary_size"})

    def __init__(
        self,
        max_tokens: int | None = None,
        standardize: Any = "lower_and_strip_punctuation",
        split: Any = "whitespace",
        ngrams: Any = None,
        output_mode: str = "int",
        output_sequence_length: int | None = None,
        pad_to_max_tokens: bool = False,
        vocabulary: Any = None,
        idf_weights: TensorLike = None,
        sparse: bool = False,
        ragged: bool = False,
        encoding: str = "utf-8",
        *,
        vocabulary_size: int | None = None,
        **kwargs: Any,
    ) -> None:
        if ragged and (output_mode != "int" or output_sequence_length is not None):
            raise ValueError(
                "`ragged=True` needs `output_mode='int'`, and no `output_sequence_length`."
            )
        super().__init__(**kwargs)
        self._lookup_layer = StringLookup(
            max_tokens,
            mask_token="",
            vocabulary=vocabulary,
            idf_weights=idf_weights,
            output_mode=output_mode,
            pad_to_max_tokens=pad_to_max_tokens,
            sparse=sparse,
            encoding=encoding,
            vocabulary_size=vocabulary_size,
            dtype=self.dtype,
            name=f"{self.name}_lookup",
        )
        self.standardize = _function_or("standardize", standardize, _STANDARDS)
        self.split = _function_or("split", split, _SPLITS)
        if isinstance(ngrams, Iterable):
            self.ngrams: Any = tuple(integer("ngrams", each) for each in ngrams)
        else:
            self.ngrams = None if ngrams is None else integer("ngrams", ngrams)
        self.output_sequence_length = output_sequence_length
        if output_sequence_length is not None:
            self.output_sequence_length = integer("output_sequence_length", output_sequence_length)
            if output_mode != "int":
                raise ValueError("`output_sequence_length` needs `output_mode='int'`.")
        self.ragged = ragged

    max_tokens = property(lambda self: self._lookup_layer.max_tokens)
    output_mode = property(lambda self: self._lookup_layer.output_mode)
    pad_to_max_tokens = property(lambda self: self._lookup_layer.pad_to_max_tokens)
    sparse = property(lambda self: self._lookup_layer.sparse)
    encoding = property(lambda self: self._lookup_layer.encoding)

    # The vocabulary

    def adapt(self, data: Nest, batch_size: int | None = None, steps: int | None = None) -> None:
        """Learn the vocabulary from an array, a list, a column, or the first `steps` batches."""

        def samples() -> Iterator[list[str]]:
            for batch in batches_of(data, steps, batch_size or _ROWS):
                yield from self._tokenize(batch if batch.ndim > 1 else batch.reshape(-1, 1))

        self._lookup_layer._learn(samples())

    def get_vocabulary(self, include_special_tokens: bool = True) -> list[str]:
        """Return the tokens in the order of their ids."""
        return self._lookup_layer.get_vocabulary(include_special_tokens)

    def set_vocabulary(self, vocabulary: Any, idf_weights: TensorLike = None) -> None:
        """Use these tokens, or those of a text file with one to a line. "tf_idf" needs weights."""
        self._lookup_layer.set_vocabulary(vocabulary, idf_weights)

    def vocabulary_size(self) -> int:
        """Return the number of ids, those of padding and the unknown token included."""
        return self._lookup_layer.vocabulary_size()

    # From text to numbers

    def __call__(self, *args: Any, **kwargs: Any) -> Nest:
        ids = super().__call__(*args, **kwargs)
        if self.ragged and type(ids) is Tensor and not (is_inside_layer() or current_tracer()):
            return RaggedTensor.from_tensor(ids, padding=0) if ids.ndim > 1 else ids
        return ids

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if inputs.dtype != STRING:
            raise TypeError(
                f"Expected text, but got {inputs.dtype}. Begin the model with "
                "`Input((1,), dtype='string')`, and pass it the raw strings."
            )
        lookup, samples = self._lookup_layer, self._samples_shape(inputs.shape)
        if self.output_mode not in ("int", "one_hot"):
            shape = (*samples, lookup._depth())
            return lookup._weighted(
                look_up(inputs, function=self._bags, arguments=(), shape=shape, dtype=FLOAT)
            )
        ids = self._sequences(inputs, samples, training)
        if self.output_mode == "one_hot":
            return lookup._weighted(ops.one_hot(ids, lookup._depth()))
        has_padding = self.ragged or mask_of_tokens(inputs) is not None
        return masked(ids, ids != 0) if has_padding else ids

    @property
    def _has_open_width(self) -> bool:
        """Whether the output is as wide as the batch's longest sample."""
        is_sequence = self.output_mode in ("int", "one_hot")
        return is_sequence and self.output_sequence_length is None and self.split is not None

    def _sequences(self, inputs: Tensor, samples: Shape, training: bool) -> Tensor:
        guess, width = None, self.output_sequence_length
        if self._has_open_width:
            if (tracer := current_tracer()) is None:
                ids = self._padded(np.asarray(inputs), None, None, training)
                return wrap(ids.reshape(*samples, ids.shape[1]))
            found = tracer.guess(inputs, lambda x: _width_for(self._tokenize(x), training))
            if found is None:
                raise TracedValueError(
                    "The width of a TextVectorization's output depends on the text. Fix it with "
                    "`output_sequence_length`."
                )
            guess, width = found
        elif width is None:  # the samples come split, so all have this many tokens
            width = self._count_with_ngrams((inputs.shape or (1,))[-1])
        arguments, shape = (width, guess, training), (*samples, width)
        return look_up(inputs, function=self._padded, arguments=arguments, shape=shape, dtype=ID)

    def _padded(self, texts: Any, width: int | None, guess: int | None, training: bool) -> Any:
        samples = self._tokenize(texts)
        if self._has_open_width:
            needed = _width_for(samples, training)
            if guess is not None and needed != width:
                raise WrongGuess(guess, needed)
            width = needed
        ids = np.full((len(samples), width or 0), 0 if self.output_mode == "int" else -1, ID)
        for row, tokens in zip(ids, samples, strict=True):
            row[: len(tokens)] = self._lookup_layer._ids_of(tokens[:width])
        return ids

    def _bags(self, texts: np.ndarray) -> np.ndarray:
        samples = self._tokenize(texts)
        counts = np.zeros((len(samples), self._lookup_layer._depth()), FLOAT)
        for row, tokens in zip(counts, samples, strict=True):
            np.add.at(row, [n for n in self._lookup_layer._ids_of(tokens) if n >= 0], 1)
        return np.minimum(counts, 1) if self.output_mode == "multi_hot" else counts

    def _samples_shape(self, shape: Shape) -> Shape:
        if self.split is None:
            return shape[:-1]
        if len(shape) > 1 and shape[-1] != 1:
            raise ValueError(
                f"Expected one string for each sample, but got shape {shape}. Join a sample's "
                "strings, or use `split=None` if they are its tokens."
            )
        return shape[:-1] if len(shape) > 1 else shape

    def _tokenize(self, array: np.ndarray) -> list[list[str]]:
        """Return each sample's tokens."""
        self._samples_shape(array.shape)
        texts = as_texts(array.ravel().tolist(), self.encoding)
        if callable(self.standardize):
            cleaned = self.standardize(np.array(texts, str).reshape(array.shape))
            texts = as_texts(np.ravel(cleaned).tolist(), self.encoding)
        elif self.standardize is not None:
            texts = [text.translate(_STANDARDS[self.standardize]) for text in texts]
        if callable(self.split):
            parts = self.split(np.array(texts, str))
            parts = parts.to_list() if hasattr(parts, "to_list") else list(parts)
            if len(parts) != array.size or any(isinstance(part, (str, bytes)) for part in parts):
                raise ValueError("`split` must return one list of tokens for each string.")
            samples = [as_texts(np.asarray(part, object), self.encoding) for part in parts]
        elif len(texts) != array.size:
            raise ValueError("`standardize` must return one string for each that it is given.")
        elif self.split is None:
            samples = np.array(texts, object).reshape(-1, (array.shape or (1,))[-1]).tolist()
        else:
            samples = [*map(_SPLITS[self.split], texts)]
        return [*map(self._with_ngrams, samples)]

    def _count_with_ngrams(self, tokens: int) -> int:
        if self.ngrams is None:
            return tokens
        if not isinstance(self.ngrams, int):
            return sum(max(tokens - n + 1, 0) for n in self.ngrams)
        longest = min(self.ngrams, tokens)
        return longest * tokens - longest * (longest - 1) // 2

    def _with_ngrams(self, tokens: list[str]) -> list[str]:
        if self.ngrams is None:
            return tokens
        sizes = (
            range(1, min(self.ngrams, len(tokens)) + 1)
            if isinstance(self.ngrams, int)
            else self.ngrams
        )
        return [" ".join(tokens[i : i + n]) for n in sizes for i in range(len(tokens) - n + 1)]

    # Saving

    def get_config(self) -> Config:
        lookup = self._lookup_layer
        size = max(lookup.vocabulary_size(), 0 if lookup._vocabulary else lookup._saved_size or 0)
        return super().get_config() | lookup._for_config() | {"vocabulary_size": size}

    @classmethod
    def from_config(cls, config: Config) -> Self:
        described = [key for key in ("standardize", "split") if isinstance(config.get(key), dict)]
        return cls(**without_paths(config) | {key: LAYERS.revive(config[key]) for key in described})

    def save_own_variables(self, store: Any) -> None:
        """Write the weights of "tf_idf"."""
        self._lookup_layer.save_own_variables(store)

    def load_own_variables(self, store: Any) -> None:
        """Read what `save_own_variables` wrote."""
        self._lookup_layer.load_own_variables(store)

    def save_assets(self, dir_path: FilePath) -> None:
        """Write the vocabulary into this folder, unless the config holds it."""
        self._lookup_layer.save_assets(dir_path)

    def load_assets(self, dir_path: FilePath) -> None:
        """Read what `save_assets` wrote."""
        self._lookup_layer.load_assets(dir_path)


def _function_or(argument: str, value: object, names: Iterable[str]) -> Any:
    return value if callable(value) else one_of(argument, value, (*names, None))
