"""Reading a notebook's code cells."""

from __future__ import annotations

import difflib
import importlib.util
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_LARGEST = 2**30
_IS_CODE = {"code": True, "heading": False, "markdown": False, "raw": False}


@dataclass(frozen=True)
class Cell:
    number: int  # among the code cells, from 1
    source: str
    may_fail: bool  # it was saved with an error as its output, or is tagged "raises-exception"
    entry: dict[str, Any]  # its part of the notebook's JSON


@dataclass(frozen=True)
class Notebook:
    cells: list[Cell]
    language: str
    document: dict[str, Any]

    @property
    def is_python(self) -> bool:
        return "python" in self.language.lower()


def is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


def need_ipython() -> None:
    if importlib.util.find_spec("IPython") is None:
        raise ValueError("Notebooks need IPython, for their `%` and `!` lines: pip install ipython")


def read(path: Path) -> Notebook:
    """Read a notebook of format 3 or 4."""
    if path.stat().st_size > _LARGEST:
        raise ValueError(f"{path} is over the limit of 1 GB for a notebook. Clear its outputs.")
    try:
        return _notebook(json.loads(path.read_bytes(), strict=False))
    except UnicodeError:
        reason = "it isn't text in UTF-8"
    except json.JSONDecodeError as error:
        reason = f"its JSON is broken at line {error.lineno}, column {error.colno} ({error.msg})"
        if error.doc.lstrip().startswith("<"):
            reason = "it is a web page, as when a link to a notebook is saved"
        elif not error.doc.strip():
            reason = "it is empty"
    except (AttributeError, KeyError, RecursionError, TypeError):
        reason = "it is JSON, but holds no list of cells as Jupyter writes it"
    raise ValueError(
        f"{path} isn't a notebook: {reason}. Save it from Jupyter again, or download the raw file."
    )


def _notebook(document: dict[str, Any]) -> Notebook:
    sheets = [document] if "cells" in document else document["worksheets"]
    entries = [each for sheet in sheets for each in sheet["cells"] if _IS_CODE[each["cell_type"]]]
    metadata = document.get("metadata") or {}
    language = (metadata.get("kernelspec") or {}).get("language") or "python"
    return Notebook([_cell(*each) for each in enumerate(entries, 1)], str(language), document)


def _cell(number: int, entry: dict[str, Any]) -> Cell:
    source = "".join(entry["source"] if "source" in entry else entry["input"])
    kinds = {output.get("output_type") for output in entry.get("outputs") or ()}
    tags = (entry.get("metadata") or {}).get("tags") or ()
    may_fail = bool(kinds & {"error", "pyerr"}) or "raises-exception" in tags
    return Cell(number, source.replace("\r\n", "\n"), may_fail, entry)


def aligned(python: str, source: str) -> str:
    """Give the Python that IPython made of a cell the cell's own line numbers.

    IPython drops the empty lines at the top, and joins a `!` or `%` line with its continuations.
    """
    old, new = source.splitlines(), python.splitlines()
    if len(new) >= len(old):
        return python
    lines: list[str] = []
    matcher = difflib.SequenceMatcher(None, [x.strip() for x in old], [x.strip() for x in new])
    for _, _, old_end, new_start, new_end in matcher.get_opcodes():
        lines += new[new_start:new_end]
        lines += [""] * (old_end - len(lines))
    return "\n".join(lines) + "\n"
