"""What a live notebook gets when it is switched over."""

from __future__ import annotations

import sys
from typing import Any

from deepkit.compat import advice
from deepkit.messages import ipython_shell


def join_notebook() -> None:
    if shell := ipython_shell():
        if _advise not in shell.events.callbacks["post_run_cell"]:
            shell.events.register("post_run_cell", _advise)
        shell.register_magic_function(_choose_version, magic_name="tensorflow_version")


def _advise(result: Any) -> None:
    # Not as a note on the error: Colab's IPython shows none.
    error = getattr(result, "error_in_exec", None)
    if isinstance(error, Exception) and (hint := advice.for_error(error)):
        print(hint, file=sys.stderr)


def _choose_version(line: str) -> None:
    """Colab's line that chooses a TensorFlow. There is nothing to choose from."""
    if line.strip().startswith("1"):
        print("deepkit stands in for TensorFlow 2, and has no sessions.", file=sys.stderr)
