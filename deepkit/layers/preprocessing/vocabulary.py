"""A vocabulary: tokens in the order of their ids, and the text files that hold them."""

from __future__ import annotations

import os
from collections import Counter
from pathlib import Path
from typing import Any


class Vocabulary:
    """`tokens` begins with the special ones. `ids` holds the others."""

    def __init__(
        self, specials: list[Any], tokens: list[Any], reserved: list[Any], limit: int | None
    ) -> None:
        self.tokens = specials + tokens
        self.ids = {token: number for number, token in enumerate(tokens, len(specials))}
        if len(self.ids) < len(tokens):
            repeated = [token for token, count in Counter(tokens).items() if count > 1]
            raise ValueError(f"A vocabulary holds each token once, but {repeated[:5]} repeat.")
        for token in reserved:
            if token in self.ids:
                raise ValueError(
                    f"{token!r} stands for padding or for unknown tokens. Leave it out of the "
                    f"vocabulary, or begin that with exactly {specials}."
                )
        if limit is not None and len(self.tokens) > limit:
            raise ValueError(
                f"With {specials}, the vocabulary has {len(self.tokens)} tokens, which is more "
                f"than `max_tokens={limit}`."
            )


def fits_on_lines(tokens: list[Any]) -> bool:
    """Say whether a text file can hold these tokens. One that is a line break, it can't."""
    lines = [str(token) for token in tokens]
    return None not in tokens and "\n".join(lines).splitlines() == lines


def read_saved(path: Path, specials: int) -> list[str]:
    """Return the tokens of a saved model's file, which holds them joined by line breaks."""
    text = path.read_bytes().decode()
    if text.count("\n") == text.count("\r\n"):  # Keras wrote it on Windows
        text = text.replace("\r\n", "\n")
    tokens = text.split("\n") if text else []
    # Keras writes a token that is itself a line break as it is, which leaves two empty lines.
    for place in range(specials, len(tokens) - 1):
        if tokens[place] == tokens[place + 1] == "":
            return [*tokens[:place], "\n", *tokens[place + 2 :]]
    return tokens


def read_lines(path: str | os.PathLike[str], encoding: str, specials: list[Any]) -> list[str]:
    """Return the tokens of a user's file. Only a special token at its top may be an empty line."""
    name = os.fspath(path)
    if not Path(path).is_file():
        raise ValueError(f"There is no vocabulary file {name!r}. For tokens, pass a list.")
    try:
        text = Path(path).read_text(encoding).removeprefix("\ufeff")
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise ValueError(
            f"{name} isn't text in {encoding}. Save it so, or give the layer its encoding, as in "
            '`encoding="cp1251"` or `encoding="utf-16"`.'
        )
    # Spaces at a line's end are an editor's doing, but one space alone is a character's token.
    lines = [line if len(line) == 1 else line.rstrip(" \t") for line in text.split("\n")]
    while lines and not lines[-1]:
        lines.pop()
    top = len(specials) if lines[: len(specials)] == [*map(str, specials)] else 0
    if "" in lines[top:]:
        raise ValueError(
            f"Line {lines.index('', top) + 1} of {name} is empty. A token's id is its place in the "
            "file, so remove the line or put a token there."
        )
    return lines
