"""Worker processes that start afresh, as on Windows, on macOS and from Python 3.14 on.

Such a process imports the user's script again, so deepkit must stand in there before it does.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from deepkit.core.aliases import Function


class _Call:
    """Calls a function in the process that unpickles it."""

    def __init__(self, function: Function, *arguments: Any) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Function, tuple[Any, ...]]:
        return self._call


def begin_with(first: Callable[[], None]) -> None:
    """Have each process that `multiprocessing` starts call `first` before the user's code."""
    if sys.platform == "emscripten":  # which has no processes
        return
    import multiprocessing
    from multiprocessing import spawn

    usual = spawn.get_preparation_data

    def preparation(name: str) -> dict[str, Any]:
        # There is no hook for this. But these data are the first thing that a worker unpickles.
        data = usual(name)
        finding_deepkit = _Call(spawn.prepare, {"sys_path": data["sys_path"]})
        return data | {"deepkit": [finding_deepkit, _Call(first)]}

    spawn.get_preparation_data = preparation
    if "forkserver" in multiprocessing.get_all_start_methods():
        # The server that forks the workers gets no such data, and by default imports the script.
        multiprocessing.set_forkserver_preload(["deepkit"])
