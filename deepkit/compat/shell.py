"""`deepkit run` for a notebook: its cells go through IPython, here in this process."""

from __future__ import annotations

import base64
import contextlib
import json
import os
import sys
import traceback
from pathlib import Path
from typing import Any, TextIO

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from deepkit.compat import notebooks
from deepkit.compat.imports import install
from deepkit.files import put_file


def run(path: Path, output: Path | None) -> None:
    """Run the cells in the notebook's folder. At the first that fails, leave with status 1."""
    notebook = notebooks.read(path)
    if not notebook.is_python:
        raise ValueError(f"{path} is written in {notebook.language}, not in Python.")
    if output is not None:
        output = _checked_output(output, path, notebook)
    os.chdir(path.absolute().parent)
    sys.argv, sys.path[:0] = [path.name], [os.getcwd()]
    # As in Jupyter: `plt.show()` opens no window, and doesn't wait.
    os.environ["MPLBACKEND"] = "module://matplotlib_inline.backend_inline"
    shell = _Shell.instance(
        config=Config(HistoryManager={"enabled": False}),
        colors="nocolor",
        displayhook_class=_Results,
        display_pub_class=_Displays,
    )
    install()
    for cell in notebook.cells:
        cell.entry.update(outputs=[], execution_count=None)
    try:
        for cell in notebook.cells:
            _run_cell(shell, cell, path, keeps_outputs=output is not None)
    finally:
        if output is not None:
            put_file(output, json.dumps(notebook.document, indent=1, default=_base64).encode())


def _checked_output(output: Path, path: Path, notebook: notebooks.Notebook) -> Path:
    if output.exists() and output.samefile(path):
        raise ValueError(f"`--output` would overwrite {path} itself. Choose another name.")
    if not notebooks.is_notebook(output) or not output.parent.is_dir():
        raise ValueError(f"`--output` must be an .ipynb file in a folder that exists: {output}.")
    if "cells" not in notebook.document:
        raise ValueError(f"{path} has the old format 3. For `--output`, save it in Jupyter first.")
    return output.absolute()


def _run_cell(shell: _Shell, cell: notebooks.Cell, path: Path, keeps_outputs: bool) -> None:
    shell.execution_count = cell.entry["execution_count"] = cell.number
    shell.outputs, shell.files = cell.entry["outputs"] if keeps_outputs else None, []
    with (
        contextlib.redirect_stdout(shell.streams[0]),
        contextlib.redirect_stderr(shell.streams[1]),
    ):
        result = shell.run_cell(cell.source, store_history=True)
    error = result.error_before_exec or result.error_in_exec
    if isinstance(error, (KeyboardInterrupt, SystemExit)):
        raise error
    if error is None:
        return
    place = f"{path}, cell {cell.number}{_line_of(error, cell, shell.files)}"
    if cell.may_fail:
        print(f"deepkit: {place} failed, as it did for its author. Going on.", file=sys.stderr)
        return
    print(f"deepkit: stopped in {place}.", file=sys.stderr)
    raise SystemExit(1)


def _line_of(error: BaseException, cell: notebooks.Cell, files: list[str]) -> str:
    """Find the cell's line that was running. IPython's own count may be of the rewritten cell."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in files]
    number = frames[0].lineno if frames else getattr(error, "lineno", None)
    if not isinstance(number, int) or cell.source.lstrip().startswith("%%"):
        return ""
    return f", line {number}"


def _base64(picture: bytes) -> str:
    return base64.b64encode(picture).decode()


class _Shell(InteractiveShell):
    """Prints what Jupyter would show under a cell, and keeps it in `outputs` if that is a list."""

    outputs: list[dict[str, Any]] | None = None

    def __init__(self, **kwargs: Any) -> None:
        self.files: list[str] = []  # the names under which the present cell's code was compiled
        self.streams: Any = _Stream(self, "stdout"), _Stream(self, "stderr")
        super().__init__(**kwargs)

    def keep(self, output_type: str, **content: Any) -> None:
        if self.outputs is not None:
            self.outputs.append({"output_type": output_type, **content})

    def transform_cell(self, raw_cell: str) -> str:
        return notebooks.aligned(super().transform_cell(raw_cell), raw_cell)

    async def run_code(self, code_obj: Any, *args: Any, **kwargs: Any) -> Any:
        self.files.append(code_obj.co_filename)
        return await super().run_code(code_obj, *args, **kwargs)

    def _showtraceback(self, etype: type, evalue: BaseException, stb: list[str]) -> None:
        self.keep("error", ename=etype.__name__, evalue=str(evalue), traceback=stb)
        print(self.InteractiveTB.stb2text(stb), file=self.streams[1].original)

    def enable_gui(self, gui: str | None = None) -> None:
        """`%matplotlib` asks for an event loop, which only windows need."""

    def ask_exit(self) -> None:
        raise SystemExit


class _Stream:
    def __init__(self, shell: _Shell, name: str) -> None:
        self._shell, self._name = shell, name
        self.original: TextIO = getattr(sys, name)

    def write(self, text: str) -> int:
        if text and (outputs := self._shell.outputs) is not None:
            if not outputs or outputs[-1].get("name") != self._name:
                self._shell.keep("stream", name=self._name, text=[])
            outputs[-1]["text"].append(text)
        return self.original.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.original, name)


class _Results(DisplayHook):
    def write_output_prompt(self) -> None:
        """There is no "Out[1]:"."""

    def write_format_data(self, format_dict: Any, md_dict: Any = None) -> None:
        shown = {"data": format_dict, "metadata": md_dict or {}}
        self.shell.keep("execute_result", execution_count=self.prompt_count, **shown)
        print(format_dict.get("text/plain", ""), file=self.shell.streams[0].original)


class _Displays(DisplayPublisher):
    def publish(self, data: Any, metadata: Any = None, *args: Any, **kwargs: Any) -> None:
        self.shell.keep("display_data", data=data, metadata=metadata or {})
        print(data.get("text/plain", ""), file=self.shell.streams[0].original)

    def clear_output(self, wait: bool = False) -> None:
        if self.shell.outputs:
            self.shell.outputs.clear()
