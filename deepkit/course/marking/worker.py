"""The process in which one student's code runs. It reads its tasks, and writes a line for each."""

from __future__ import annotations

import ast
import contextlib
import faulthandler
import json
import linecache
import os
import sys
from typing import Any

from deepkit.course.exercises.answers import explained
from deepkit.course.judging import Verdict, judge
from deepkit.course.marking.selecting import Program, defines

_MEMORY = 4 * 2**30


def verdict_on(name: str, cells: list[str], program: Program) -> Verdict:
    """Run what the answer needs in an empty namespace, and judge it. No check cell matters."""
    last = max(number for number, cell in enumerate(cells, 1) if defines(cell, name))
    if last in program.broken:
        return Verdict("wrong", f"Its cell isn't valid Python: {program.broken[last]}.")
    namespace: dict[str, Any] = {"__name__": "__main__"}
    failure = ""
    for statement in program.needed_for(name):
        file, lines = f"cell {statement.cell}", cells[statement.cell - 1].splitlines(keepends=True)
        linecache.cache[file] = (0, None, lines, file)  # for hints to quote
        try:
            code = compile(ast.Module([statement.node], []), file, "exec", dont_inherit=True)
            exec(code, namespace)
        except BaseException as error:  # in Jupyter too, the student could go on
            failure = failure or f" Before that, {file} raised {explained(error)}"
    if not callable(namespace.get(name)):
        return Verdict("wrong", f"The notebook has no function `{name}`.{failure}")
    outcome, remark = judge(name, namespace[name])
    if "NameError" in remark and program.broken:
        failure += f" Is it set in cell {min(program.broken)}? That isn't valid Python."
    return Verdict(outcome, remark + failure * (outcome == "wrong"))


def _limit_memory() -> None:
    """A loop that appends for ever should fail, and not stall the teacher's computer."""
    if sys.platform != "win32":
        import resource

        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY, _MEMORY))


def main() -> None:
    order = json.loads(sys.stdin.buffer.read())
    programs: dict[str, Program] = {}
    with open(os.dup(1), "w", encoding="ascii") as results, open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 1)  # what the student prints is no result
        _limit_memory()
        print("ready", file=results, flush=True)
        search_path = list(sys.path)
        for name, path in order["tasks"]:
            # The marker ends this process sooner, unless it has been ended itself.
            faulthandler.dump_traceback_later(order["seconds"] + 10, exit=True, file=nowhere)
            cells = order["cells"][path]
            if path not in programs:
                programs[path] = Program(cells)
            sys.path[:] = [*search_path, os.path.dirname(path)]  # for the student's own modules
            print(json.dumps(verdict_on(name, cells, programs[path])), file=results, flush=True)


if __name__ == "__main__":
    main()
