"""Text from a file, in whichever encoding people's programs saved it."""

from __future__ import annotations

import codecs
import io
import itertools
import re
from pathlib import Path

from deepkit.core.errors import warn

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-32")  # these show themselves, and are no guess
_CODE_PAGES = (
    *("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp874", "koi8-r"),
    *("cp932", "euc-jp", "gb18030", "big5", "cp949"),
)
_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
# A word of two bytes or more that isn't all ASCII. It never ends inside a character.
_WORD = re.compile(rb"(?<![0-9@-\xff])(?=[0-9@-\xff]{2})[0-9@-\x7f]*+[\x80-\xff][0-9@-\xff]*")
_MAX_WORDS = 2000
_USUAL = "cp1252"
_HEAD_START = 0.08  # a few accents fit many code pages, and then the usual one is the best bet


class TextReader:
    """Reads files in `encoding`, or in the one that chardet finds. It warns once of each guess."""

    def __init__(self, encoding: str | None) -> None:
        try:
            "".encode(encoding or "utf-8")
        except LookupError:
            raise LookupError(
                f"`encoding={encoding!r}` is unknown. Usual ones are 'utf-8' and 'cp1252'."
            ) from None
        self.encoding = encoding
        self._announced = set(_UNICODE)

    def decode(self, content: bytes, path: str | Path) -> str:
        """Return the text of the file at `path`, with "\\n" ending its lines."""
        encoding = self.encoding or _likeliest_encoding(content)
        try:
            text = content.decode(encoding).removeprefix("\ufeff")
        except UnicodeError:
            text = "\0"
        if "\0" in text:
            raise ValueError(
                f"{path} isn't text in {encoding}. Save it as UTF-8, or name its encoding, as in "
                '`encoding="cp1251"`.'
            )
        self._announce(encoding, path)
        return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text

    def encoding_of(self, start: bytes, path: str | Path) -> str:
        """Return the encoding for a file that begins with these lines."""
        is_plain = start.isascii() or (b"\0" in start and not start.startswith(_MARKS))
        encoding = self.encoding or ("utf-8" if is_plain else _likeliest_encoding(start))
        self._announce(encoding, path)
        return encoding

    def _announce(self, encoding: str, path: str | Path) -> None:
        if not self.encoding and encoding not in self._announced:
            self._announced.add(encoding)
            warn(
                f"{path} isn't UTF-8, so its encoding was guessed: {encoding}. If its letters come "
                f'out right, pass `encoding="{encoding}"`, and otherwise the true one.'
            )


def _likeliest_encoding(content: bytes) -> str:
    import chardet

    ranking = chardet.detect_all(
        _evidence(content),
        ignore_threshold=True,
        compat_names=False,
        include_encodings=_UNICODE + _CODE_PAGES,
        empty_input_encoding="utf-8" if content.isascii() else _USUAL,
    )
    scores = {_USUAL: 0.0} | {each["encoding"] or "utf-8": each["confidence"] for each in ranking}
    return max(scores, key=lambda name: scores[name] + _HEAD_START * (name == _USUAL))


def _evidence(content: bytes) -> bytes:
    """Leave out plain ASCII: chardet scores only the start, where a table may be all digits."""
    if content.startswith(_MARKS):  # wide characters can't be cut into words
        return content
    lines = itertools.filterfalse(bytes.isascii, io.BytesIO(content))
    words = (word[0] for line in lines for word in _WORD.finditer(line))
    return b"".join(word + b" " for word in dict.fromkeys(itertools.islice(words, _MAX_WORDS)))
