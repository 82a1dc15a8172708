"""Running students' answers in processes of their own, with a time limit for each answer."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from deepkit.course.judging import Verdict

Task = tuple[str, str]  # an exercise, and the path of a notebook that answers it

_SETTINGS = {
    "DEEPKIT_DEVICE": "cpu",
    "DEEPKIT_OFFLINE": "1",
    "DEEPKIT_THREADS": "1",  # the cores are shared out among the students
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MPLBACKEND": "agg",
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
}
_TIME_TO_START = 120


class Runner:
    """Judges tasks, from any number of threads. `stop` ends all that is running."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._is_stopped = seconds, False
        self._running: set[subprocess.Popen[bytes]] = set()

    def verdicts(self, tasks: Sequence[Task], cells: Mapping[str, list[str]]) -> list[Verdict]:
        """Return one for each task. After a crash or a hang, a new process takes the rest."""
        found: list[Verdict] = []
        while len(found) < len(tasks) and not self._is_stopped:
            rest = tasks[len(found) :]
            with self._worker({"tasks": rest, "cells": cells, "seconds": self._seconds}) as process:
                for _ in rest:
                    line, is_late = _next_line(process, self._seconds)
                    if line.endswith(b"\n"):
                        found.append(Verdict(*json.loads(line)))
                    elif is_late:
                        remark = f"It was stopped after {self._seconds:g} s. Does a loop never end?"
                        found.append(Verdict("wrong", remark))
                    else:
                        found.append(Verdict("wrong", "It ended Python, or made it crash."))
                    if is_late or not line.endswith(b"\n"):
                        break
        return found

    def stop(self) -> None:
        self._is_stopped = True
        for process in list(self._running):
            _kill(process)

    @contextlib.contextmanager
    def _worker(self, order: dict[str, Any]) -> Iterator[subprocess.Popen[bytes]]:
        search_path = os.pathsep.join(map(os.path.abspath, sys.path))
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
            tempfile.TemporaryFile() as given,
        ):
            given.write(json.dumps(order).encode("ascii"))
            given.seek(0)
            with subprocess.Popen(
                [sys.executable, "-B", "-P", "-m", "deepkit.course.marking.worker"],
                stdin=given,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                cwd=scratch,
                env=os.environ | _SETTINGS | {"PYTHONPATH": search_path},
                start_new_session=sys.platform != "win32",
            ) as process:
                self._running.add(process)
                try:
                    if self._is_stopped or _next_line(process, _TIME_TO_START)[0] == b"":
                        raise OSError(
                            f"{sys.executable} didn't start with deepkit, so nothing was marked. "
                            "Does `deepkit doctor` work?"
                        )
                    yield process
                finally:
                    self._running.discard(process)
                    _kill(process)


def _next_line(process: subprocess.Popen[bytes], seconds: float) -> tuple[bytes, bool]:
    """Return the process's next line, and whether it was ended for taking too long."""
    assert process.stdout is not None
    is_late = threading.Event()

    def give_up() -> None:
        is_late.set()
        _kill(process)

    timer = threading.Timer(seconds, give_up)
    timer.start()
    try:
        line = process.stdout.readline()
    finally:
        timer.cancel()
        timer.join()
    return line, is_late.is_set()


def _kill(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)  # with any that the student's code started
