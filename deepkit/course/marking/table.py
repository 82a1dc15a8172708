"""Marking a class, and writing its CSV."""

from __future__ import annotations

import csv
import io
import itertools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from deepkit.compiler.cpu.target import thread_count
from deepkit.course.catalogue import lessons
from deepkit.course.marking.running import Runner
from deepkit.course.marking.students import Result, result_of, students_in
from deepkit.course.notebooks import counted
from deepkit.files import put_file


def mark(
    folder: Path,
    output: Path | None = None,
    chosen: Sequence[str] | None = None,
    seconds: float = 20,
) -> None:
    """Mark one student's folder or a folder of those, and write a row for each student."""
    marked, students = lessons(chosen), students_in(folder)
    output = _unused_name() if output is None else output
    if output.suffix.lower() != ".csv" or output.is_dir() or not output.parent.is_dir():
        raise ValueError(f"`--output` must be a .csv file in a folder that exists: {output}.")
    names = [name for lesson in marked for name in lesson.exercises]
    print(
        f"Marking {counted(len(students), 'student')}. This runs their code on this computer, with "
        "your access to files and the network.",
        flush=True,
    )
    results, runner = [], Runner(seconds)
    with ThreadPoolExecutor(thread_count()) as threads:
        try:
            for result in threads.map(lambda each: result_of(each, marked, runner), students):
                lines = [f"{result.name}: {len(result.solved)} of {len(names)}", *result.notices]
                print(*map(_printable, lines), sep="\n    ", flush=True)
                results.append(result)
        finally:
            runner.stop()
            threads.shutdown(cancel_futures=True)
    # The mark at the start tells Excel that the file is UTF-8.
    put_file(output, _table(results, names).encode("utf-8-sig", "backslashreplace"))
    print(f"Wrote {output}.")


def _unused_name() -> Path:
    """An earlier table may have the teacher's corrections in it."""
    paths = (Path(f"marks-{n}.csv" if n > 1 else "marks.csv") for n in itertools.count(1))
    return next(path for path in paths if not path.exists())


def _table(results: Sequence[Result], names: Sequence[str]) -> str:
    text = io.StringIO()
    # Quotes keep a name whole where a spreadsheet also splits at semicolons.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["student", "mark", "out_of", *names, "notes"])
    for each in results:
        points = [int(name in each.solved) for name in names]
        notes = "\n".join(each.notices + each.feedback)
        writer.writerow([_as_text(each.name), sum(points), len(names), *points, _as_text(notes)])
    return text.getvalue()


def _as_text(text: str) -> str:
    """What a spreadsheet would run as a formula gets an apostrophe."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
