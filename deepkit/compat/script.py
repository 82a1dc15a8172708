"""`deepkit run`: start a script as Python would, but with deepkit standing in."""

from __future__ import annotations

import runpy
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from deepkit.compat import advice, notebooks
from deepkit.compat.imports import install


def run(script: Path, arguments: Sequence[str], output: Path | None = None) -> None:
    """Run a script or a notebook. If it fails, show its traceback and leave with status 1."""
    if not script.is_file():
        raise FileNotFoundError(f"There is no script or notebook {script.absolute()}.")
    if notebooks.is_notebook(script):
        if arguments:
            raise ValueError(
                f"A notebook takes no arguments, but got {' '.join(arguments)}. "
                "`--output` goes before the notebook's name."
            )
        notebooks.need_ipython()
        from deepkit.compat import shell

        shell.run(script, output)
        return
    if output is not None:
        raise ValueError(f"`--output` is for notebooks, and {script} is a script.")
    install()
    sys.argv = [str(script), *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    try:
        runpy.run_path(str(script), run_name="__main__")
    except Exception as error:
        if hint := advice.for_error(error):
            error.add_note(hint)
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != str(script):
            frames = frames.tb_next
        traceback.print_exception(error.with_traceback(frames))
        raise SystemExit(1) from None
