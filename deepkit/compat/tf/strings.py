"""`tf.strings`, which work on bytes."""

from __future__ import annotations

import functools
import re
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from deepkit.compat.tf.spelling import Names, functions
from deepkit.core.aliases import Function
from deepkit.core.dtypes import BOOL, INT, STRING, DType, as_dtype, is_float
from deepkit.core.errors import one_of
from deepkit.core.tensor import Tensor, TensorLike, bytes_of, host_array, wrap
from deepkit.data.lines import number_in
from deepkit.layers.preprocessing.host import hasher, look_up
from deepkit.ops.conversion import as_tensor
from deepkit.ops.ragged import RaggedTensor, elementwise

_POSIX = {
    "alnum": "0-9A-Za-z", "alpha": "A-Za-z", "ascii": r"\x00-\x7f", "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f", "digit": "0-9", "graph": "!-~", "lower": "a-z", "print": " -~",
    "punct": re.escape(string.punctuation), "space": r"\s", "upper": "A-Z", "word": r"\w",
    "xdigit": "0-9A-Fa-f",
}  # fmt: skip
_UNITS = ("BYTE", "UTF8_CHAR")


def as_bytes(x: TensorLike) -> np.ndarray:
    """Return any strings as an array of bytes."""
    return bytes_of(host_array(as_tensor(x, STRING)))


def _text(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _over(array: np.ndarray, function: Function, *arguments: Any) -> list[Any]:
    return [function(each, *arguments) for each in bytes_of(array).flat]


def each_string(x: TensorLike, dtype: DType, function: Function, *arguments: Any) -> Any:
    """Call `function(string, *arguments)` for each string, in a compiled step too."""

    def apply(strings: TensorLike) -> Tensor:
        strings = as_tensor(strings, STRING)
        given = (function, *arguments)
        return look_up(strings, function=_over, arguments=given, shape=strings.shape, dtype=dtype)

    return elementwise(apply, x)


def _in_parts(x: TensorLike, function: Function, dtype: DType = STRING) -> Any:
    """Add a ragged axis, for the parts that `function` finds in each string."""
    if isinstance(x, RaggedTensor):
        return x.with_values(_in_parts(x.values, function, dtype))
    if (strings := as_bytes(x)).ndim > 1:
        return _in_parts(RaggedTensor.from_tensor(wrap(strings)), function, dtype)
    rows = [function(each) for each in strings.flat]
    parts = wrap(np.fromiter((part for row in rows for part in row), dtype))
    return RaggedTensor.from_row_lengths(parts, [*map(len, rows)]) if strings.ndim else parts


def _recased(content: bytes, case: str, encoding: str) -> bytes:
    return _bytes(getattr(_text(content), case)()) if encoding else getattr(content, case)()


def _case(case: str) -> Function:
    return lambda input, encoding="": each_string(
        input, STRING, _recased, case, one_of("encoding", encoding, ("", "utf-8"))
    )


@functools.lru_cache(256)
def _compiled(pattern: bytes) -> re.Pattern[str]:
    """Translate what TensorFlow's RE2 spells in another way."""

    def translated(found: re.Match[str]) -> str:
        if found[0] in (r"\p", r"\P"):
            raise ValueError(f"deepkit uses Python's `re`, which lacks the classes in {pattern!r}.")
        if found[1]:
            return _POSIX[one_of("pattern", found[1], _POSIX)]
        return r"\Z" if found[0] == r"\z" else found[0]

    try:
        return re.compile(re.sub(r"\\.|\[:(\w+):\]", translated, _text(pattern)), re.ASCII)
    except re.error as error:
        raise ValueError(f"{pattern!r} is no regular expression: {error}.") from None


def _replaced(content: bytes, pattern: bytes, rewrite: bytes, is_global: bool) -> bytes:
    latest = -1

    def replacement(found: re.Match[str]) -> str:
        nonlocal latest
        is_echo, latest = found.end() == latest, found.end()  # RE2 skips an empty match there
        if is_echo or b"\\" not in rewrite:
            return "" if is_echo else _text(rewrite)
        return re.sub(
            r"\\(\\|\d)", lambda m: m[1] if m[1] == "\\" else found[int(m[1])] or "", _text(rewrite)
        )

    return _bytes(_compiled(pattern).sub(replacement, _text(content), 0 if is_global else 1))


def _matches(content: bytes, pattern: bytes) -> bool:
    return _compiled(pattern).fullmatch(_text(content)) is not None


def _length(content: bytes, unit: str) -> int:
    return len(content if unit == "BYTE" else _text(content))


def _number(content: bytes, dtype: DType) -> Any:
    return number_in(_text(content), dtype)


def _bucket(content: bytes, count: int) -> int:
    return hasher(None)(content) % count


def substr(input: TensorLike, pos: TensorLike, len: TensorLike, *, unit: str = "BYTE") -> Any:
    """A negative `pos` counts from the end, and a negative `len` reaches there."""
    is_bytes = one_of("unit", unit, _UNITS) == "BYTE"

    def cut(content: bytes, start: int, count: int) -> bytes:
        whole: Any = content if is_bytes else _text(content)
        if abs(start) > _length(content, unit):
            raise ValueError(f"`pos` is {start}, which lies outside {content!r}.")
        part = whole[start:][: count if count >= 0 else None]
        return part if is_bytes else _bytes(part)

    places = np.asarray(pos), np.asarray(len)
    return elementwise(lambda x: _broadcast(cut, as_bytes(x), *places), input)


def _broadcast(function: Function, *arrays: np.ndarray) -> Tensor:
    together = np.broadcast(*arrays)
    results = np.fromiter((function(*each) for each in together), STRING, together.size)
    return wrap(results.reshape(together.shape))


def join(inputs: Sequence[TensorLike], separator: TensorLike = "") -> Any:
    glue = as_bytes(separator).item()
    return elementwise(
        lambda *parts: _broadcast(lambda *each: glue.join(each), *map(as_bytes, parts)), *inputs
    )


def reduce_join(
    inputs: TensorLike, axis: Any = None, keepdims: bool = False, separator: TensorLike = ""
) -> Any:
    if isinstance(inputs, RaggedTensor):
        return _join_rows(inputs, axis, keepdims, separator)
    strings, glue = as_bytes(inputs), as_bytes(separator).item()
    axes = [*range(strings.ndim)] if axis is None else np.ravel(axis).tolist()[::-1]
    kept = strings.ndim - len(axes)
    moved = np.moveaxis(strings, axes, range(kept, strings.ndim))
    joined = (glue.join(moved[place].flat) for place in np.ndindex(moved.shape[:kept]))
    result = np.fromiter(joined, STRING).reshape(moved.shape[:kept])
    return wrap(np.expand_dims(result, axes) if keepdims else result)


def _join_rows(rows: RaggedTensor, axis: Any, keepdims: bool, separator: TensorLike) -> Any:
    if keepdims or axis not in (None, -1, rows.ndim - 1):
        raise ValueError(
            "Ragged strings are joined along the last axis or all, without `keepdims`."
        )
    if axis is None:
        return reduce_join(rows.flat_values, separator=separator)
    if rows.ndim > 2:
        return rows.with_values(reduce_join(rows.values, -1, separator=separator))
    glue = as_bytes(separator).item()
    return wrap(np.fromiter((glue.join(as_bytes(row)) for row in rows), STRING))


def split(input: TensorLike, sep: TensorLike = None, maxsplit: int = -1) -> Any:
    """Without a separator, split at any white space."""
    mark = None if sep is None else as_bytes(sep).item() or None
    return _in_parts(input, lambda content: content.split(mark, maxsplit or -1))


def _codec(encoding: str) -> str:
    return one_of("encoding", encoding, ("UTF-8", "UTF8", "utf-8", "UTF-16-BE", "UTF-32-BE"))


def _decoded(content: bytes, encoding: str, errors: str) -> str:
    return content.decode(
        _codec(encoding), one_of("errors", errors, ("strict", "replace", "ignore"))
    )


def unicode_encode(input: TensorLike, output_encoding: str) -> Any:
    codec = _codec(output_encoding)

    def letters(codes: TensorLike) -> Tensor:
        return _broadcast(lambda code: chr(code).encode(codec), np.asarray(codes))

    return reduce_join(elementwise(letters, input), -1)


def as_string(
    input: TensorLike,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: str = "",
) -> Any:
    def spelt(x: TensorLike) -> Tensor:
        numbers = host_array(as_tensor(x))
        if numbers.dtype == BOOL:
            return _broadcast(lambda truth: b"true" if truth else b"false", numbers)
        kind = "s" if numbers.dtype == STRING else "d"
        if is_float(numbers.dtype):
            kind = f".{precision}" * (precision >= 0) + ("e" if scientific else "fg"[shortest])
        form = f"%{one_of('fill', fill, ('', *' +-0#'))}{width if width > 0 else ''}{kind}".encode()
        return _broadcast(form.__mod__, bytes_of(numbers) if kind == "s" else numbers)

    return elementwise(spelt, input)


def ngrams(data: TensorLike, ngram_width: Any, separator: str = " ") -> Any:
    """Join each run of neighbours along the last axis, for one width or each in a list."""
    glue, widths = as_bytes(separator).item(), np.ravel(ngram_width).tolist()
    if min(widths) < 1:
        raise ValueError(f"`ngram_width` must be at least 1, but is {ngram_width}.")
    if isinstance(data, RaggedTensor) and data.ndim > 2:
        return data.with_values(ngrams(data.values, ngram_width, separator))
    if not isinstance(data, RaggedTensor) and (words := as_bytes(data)).ndim == 1:
        runs = (words[i : i + n] for n in widths for i in range(len(words) - n + 1))
        return wrap(np.fromiter(map(glue.join, runs), STRING))
    rows = RaggedTensor.stack([ngrams(row, ngram_width, separator) for row in data])
    return rows if isinstance(data, RaggedTensor) else rows.to_tensor()


_STRINGS = functions(
    as_string=as_string,
    bytes_split=lambda input: _in_parts(input, lambda x: [bytes([each]) for each in x]),
    join=join,
    length=lambda input, unit="BYTE": each_string(
        input, INT, _length, one_of("unit", unit, _UNITS)
    ),
    lower=_case("lower"),
    ngrams=ngrams,
    reduce_join=reduce_join,
    regex_full_match=lambda input, pattern: each_string(
        input, BOOL, _matches, as_bytes(pattern).item()
    ),
    regex_replace=lambda input, pattern, rewrite, replace_global=True: each_string(
        input, STRING, _replaced, as_bytes(pattern).item(), as_bytes(rewrite).item(), replace_global
    ),
    split=split,
    strip=lambda input: each_string(input, STRING, bytes.strip),
    substr=substr,
    to_hash_bucket_fast=lambda input, num_buckets: each_string(
        input, np.dtype("int64"), _bucket, int(num_buckets)
    ),
    to_number=lambda input, out_type="float32": each_string(
        input, as_dtype(out_type), _number, as_dtype(out_type)
    ),
    unicode_decode=lambda input, input_encoding, errors="replace": _in_parts(
        input, lambda x: [*map(ord, _decoded(x, input_encoding, errors))], INT
    ),
    unicode_encode=unicode_encode,
    unicode_split=lambda input, input_encoding, errors="replace": _in_parts(
        input, lambda x: [c.encode(input_encoding) for c in _decoded(x, input_encoding, errors)]
    ),
    upper=_case("upper"),
)


def _as_text(bytes_or_text: Any, encoding: str = "utf-8") -> str:
    return bytes_or_text if isinstance(bytes_or_text, str) else str(bytes_or_text, encoding)


def _as_bytes(bytes_or_text: Any, encoding: str = "utf-8") -> bytes:
    is_bytes = isinstance(bytes_or_text, (bytes, bytearray))
    return bytes(bytes_or_text) if is_bytes else bytes(bytes_or_text, encoding)


NAMES: Names = {
    "tf": {"as_string": _STRINGS["as_string"]},
    "tf.compat": {"as_bytes": _as_bytes, "as_str": _as_text, "as_text": _as_text},
    "tf.strings": _STRINGS,
}
