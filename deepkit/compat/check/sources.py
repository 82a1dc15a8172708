"""Scripts and cells as syntax trees, whose line numbers are those that the user sees."""

from __future__ import annotations

import ast
import functools
import importlib.util
import re
import warnings
from dataclasses import dataclass, field
from pathlib import Path

from deepkit.compat import notebooks

_LARGEST_SCRIPT = 2**24
_CELL_MAGIC = re.compile(r"\s*%%(\w+)(.*)")
_RUN_THEIR_CELL = ("capture", "prun", "time", "timeit")
_TIMED = re.compile(r"(?m)^([ \t]*(?:\w+ *= *)?)%time(?:it)? +(?:-[nrp] *\d+ +|-[oqtc] +)*")
_RUN = re.compile(r"(?m)^([ \t]*)%run +(?:-i +)?(?:\./)?((?:(?!\d)\w+/)*(?!\d)\w+)\.py\b.*")
_AUTOMAGIC = re.compile(r"\s*(pip|conda|cd|ls|cat|cp|mv|rm|mkdir|env|run|matplotlib|load_ext) ")


@dataclass(eq=False)
class Source:
    """A script, or one cell."""

    path: Path
    text: str = ""
    cell: int | None = None
    may_fail: bool = False
    tree: ast.Module = field(default_factory=lambda: ast.Module([], []))
    error: SyntaxError | None = None
    writes: str | None = None  # the file that `%%writefile` makes of this cell

    @functools.cached_property
    def lines(self) -> dict[int, str]:
        return dict(enumerate(self.text.split("\n"), 1))

    @functools.cached_property
    def ends(self) -> dict[int, int]:
        """The last line of each top-level statement, by its first."""
        return {each.lineno: each.end_lineno or each.lineno for each in self.tree.body}


def read(path: Path) -> list[Source]:
    """Return a notebook's code cells, or a script as one."""
    if not notebooks.is_notebook(path):
        return [script(path)]
    notebook = notebooks.read(path)
    if not notebook.is_python:
        raise ValueError(f"{path} is written in {notebook.language}, not in Python.")
    return [_cell(path, cell) for cell in notebook.cells]


def script(path: Path) -> Source:
    if path.stat().st_size > _LARGEST_SCRIPT:
        raise ValueError(f"{path} is too large for a script: the limit is 16 MB.")
    try:
        text = importlib.util.decode_source(path.read_bytes())
    except (SyntaxError, UnicodeError):
        raise ValueError(f"Python can't read {path} as text. Save it as UTF-8.") from None
    return _parsed(Source(path, text), text)


def _cell(path: Path, cell: notebooks.Cell) -> Source:
    notebooks.need_ipython()
    from IPython.core.inputtransformer2 import TransformerManager

    source = Source(path, text := cell.source, cell.number, cell.may_fail)
    while magic := _CELL_MAGIC.match(text):
        if magic[1] in ("writefile", "file") and magic[2].strip().endswith(".py"):
            source.writes = magic[2].split()[-1]
        elif magic[1] not in _RUN_THEIR_CELL:
            return source
        text = "\n" * magic[0].count("\n") + text[magic.end() :]
    if _parsed(source, text).error is None:
        return source
    if _AUTOMAGIC.match(text) and "\n" not in text.strip():
        return _parsed(source, "")
    text = _RUN.sub(lambda run: f"{run[1]}from {run[2].replace('/', '.')} import *", text)
    text = _TIMED.sub(r"\1", text)
    try:
        python = TransformerManager().transform_cell(text)
    except (RuntimeError, SyntaxError):  # then it is the cell as written that Python refuses
        return source
    return _parsed(source, notebooks.aligned(python, text))


def _parsed(source: Source, python: str) -> Source:
    try:
        with warnings.catch_warnings(action="ignore"):  # such as those of "\d" in a string
            source.tree, source.error = ast.parse(python), None
    except SyntaxError as error:
        source.error = error
    except (MemoryError, RecursionError, ValueError) as error:
        source.error = SyntaxError(str(error) or "it is nested too deeply")
    return source
