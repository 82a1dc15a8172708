"""A page of headings, sentences, code, tables and pictures: as text, or as HTML for a notebook."""

from __future__ import annotations

import base64
import re
import shutil
import textwrap
from collections.abc import Callable, Iterator, Sequence
from html import escape
from typing import Any, NamedTuple

from deepkit.messages import showable

_WIDEST = 100  # columns of text
_PLAIN = "font-family: monospace; white-space: pre; text-align: left"


def _marked_up(words: str) -> str:
    return re.sub("`([^`]+)`", r"<code>\1</code>", escape(words))


class Heading(NamedTuple):
    words: str
    level: int = 4

    def text(self, width: int) -> str:
        return f"{self.words}\n{('=' if self.level < 4 else '-') * min(len(self.words), width)}"

    def html(self) -> str:
        return f"<h{self.level}>{_marked_up(self.words)}</h{self.level}>"


class Paragraph(NamedTuple):
    words: str

    def text(self, width: int) -> str:
        return textwrap.fill(self.words, width, break_long_words=False, break_on_hyphens=False)

    def html(self) -> str:
        return f'<p style="max-width: 50em">{_marked_up(self.words)}</p>'


class Code(NamedTuple):
    """Lines that keep their layout: a program, or a calculation."""

    lines: str

    def text(self, width: int) -> str:
        return textwrap.indent(self.lines, "    ")

    def html(self) -> str:
        box = "margin: 0.5em 0; padding: 0.5em 1em; background: #8881; overflow-x: auto"
        return f'<pre style="{_PLAIN}; {box}">{escape(self.lines)}</pre>'


class Table(NamedTuple):
    heading: Sequence[str]
    rows: Sequence[Sequence[str]]

    def text(self, width: int) -> str:
        rows = [self.heading, *self.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join(("    " + "  ".join(map(str.ljust, row, widths))).rstrip() for row in rows)

    def html(self) -> str:
        def row(cells: Sequence[str], tag: str) -> str:
            style = 'style="text-align: left; padding: 0.2em 0.8em"'
            return f"<tr>{''.join(f'<{tag} {style}>{escape(x)}</{tag}>' for x in cells)}</tr>"

        body = "".join(row(cells, "td") for cells in self.rows)
        head = f"<thead>{row(self.heading, 'th')}</thead>"
        return f'<table style="margin-left: 0">{head}<tbody>{body}</tbody></table>'


class Picture(NamedTuple):
    """Only HTML has it, and only then is it drawn."""

    description: str
    draw: Callable[[], Any]

    def text(self, width: int) -> str:
        return ""

    def html(self) -> str:
        data = base64.b64encode(self.draw().encoded(dpi=90)).decode()
        about = f'alt="{escape(self.description)}" style="max-width: 100%"'
        return f'<p><img {about} src="data:image/png;base64,{data}"></p>'


Block = Heading | Paragraph | Code | Table | Picture


class Page:
    """What prints as text, and shows as HTML in a notebook."""

    def _blocks(self, is_rich: bool) -> Iterator[Block]:
        raise NotImplementedError

    def __str__(self) -> str:
        width = min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST)
        texts = filter(None, (block.text(width) for block in self._blocks(False)))
        return showable("\n\n".join(texts))

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        # The classes keep MathJax from making a formula of a name with dollar signs.
        body = "".join(block.html() for block in self._blocks(True))
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def number(x: float, digits: int = 3) -> str:
    """Write a number as a person would: 0.00392, 255 or 250,000."""
    if 10**digits - 0.5 <= abs(x) < 1e9:
        return f"{x:,.0f}"
    mantissa, _, exponent = f"{x + 0.0:.{digits}g}".partition("e")
    return f"{mantissa}e{int(exponent)}" if exponent else mantissa


def listed(things: Sequence[object], most: int = 4) -> str:
    """Join words as in a sentence, with a count for those past the first few."""
    words = [*map(str, things[:most]), *[f"{len(things) - most} more"] * (len(things) > most)]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
