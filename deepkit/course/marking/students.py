"""Whose notebooks are whose, and what one student's earn."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from deepkit.course import notebooks
from deepkit.course.catalogue import Lesson
from deepkit.course.judging import Verdict
from deepkit.course.marking.running import Runner
from deepkit.course.marking.selecting import defines

_WORTH = {"blank": 0, "wrong": 1, "right": 2}


class Student(NamedTuple):
    name: str
    folder: Path
    paths: list[Path]


class Result(NamedTuple):
    name: str
    solved: set[str]
    notices: list[str]  # what the teacher should look into
    feedback: list[str]


def students_in(folder: Path) -> list[Student]:
    """Each subfolder is a student, if any has notebooks. Those in the folder itself are one too."""
    if not folder.is_dir():
        raise NotADirectoryError(
            f"{folder} is no folder. Name a student's folder, or one with a folder for each."
        )
    folder = Path(os.path.abspath(folder))
    entries = sorted(folder.iterdir(), key=lambda path: (path.name.casefold(), path.name))
    inside = [Student(path.name, path, _below(path)) for path in entries if _is_work(path)]
    found = inside if any(student.paths for student in inside) else []
    if loose := [*filter(_is_notebook, entries)]:
        found.insert(0, Student(folder.name, folder, loose))
    if not found:
        raise FileNotFoundError(f"There are no .ipynb files in {folder}. Unpack any archives.")
    return found


def _is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb" and path.name[0] != "." and os.path.isfile(path)


def _is_work(path: Path) -> bool:
    is_made = path.name[0] == "." or path.name in ("__MACOSX", "__pycache__", "site-packages")
    return os.path.isdir(path) and not is_made and not os.path.exists(path / "pyvenv.cfg")


def _below(top: Path) -> list[Path]:
    found: list[Path] = []
    for folder, folders, names in os.walk(top):
        folders[:] = [name for name in folders if _is_work(Path(folder, name))]
        found += filter(_is_notebook, (Path(folder, name) for name in names))
    return sorted(found)


def result_of(student: Student, lessons: Sequence[Lesson], runner: Runner) -> Result:
    """Look for each answer in all of the student's notebooks, whatever those are called."""
    cells, notices = _read(student)
    tasks = [
        (name, path)
        for lesson in lessons
        for name in lesson.exercises
        for path in cells
        if any(defines(cell, name) for cell in cells[path])
    ]
    best: dict[str, Verdict] = {}
    repeated = []
    for (name, _), verdict in zip(tasks, runner.verdicts(tasks, cells), strict=True):
        earlier = best.setdefault(name, verdict)
        if earlier is not verdict and "blank" not in (earlier.outcome, verdict.outcome):
            repeated.append(name)
        best[name] = max(earlier, verdict, key=lambda each: _WORTH[each.outcome])
    if repeated:
        notices.append(
            f"Several notebooks answer {', '.join(dict.fromkeys(repeated))}, and the best counts. "
            "If they are different students', give each student a folder."
        )
    solved = {name for name, verdict in best.items() if verdict.outcome == "right"}
    return Result(student.name, solved, notices, _feedback(best, lessons))


def _read(student: Student) -> tuple[dict[str, list[str]], list[str]]:
    cells, notices, teachers = {}, [], []
    for path in student.paths:
        name = path.relative_to(student.folder).as_posix()
        try:
            cells[str(path)], has_solutions = notebooks.read(path)
        except ValueError as error:
            notices.append(f"Can't read {name}: {error}.")
        else:
            teachers += [name] * has_solutions
    if teachers:
        which = f"{teachers[0]}{f' and {len(teachers) - 1} more' * (len(teachers) > 1)}"
        notices.append(f"The teacher's copy, with its solutions, is the source of {which}.")
    return cells, notices if student.paths else ["No notebook was found."]


def _feedback(best: dict[str, Verdict], lessons: Sequence[Lesson]) -> list[str]:
    lines = [f"{name}: {each.remark}" for name, each in best.items() if each.outcome == "wrong"]
    if blank := [name for name, each in best.items() if each.outcome == "blank"]:
        lines.append(f"Left blank: {', '.join(blank)}.")
    absent: list[str] = []
    for lesson in lessons:
        names = [name for name in lesson.exercises if name not in best]
        absent += [f"lesson {lesson.number}"] if names == lesson.exercises else names
    return lines + [f"Not found: {', '.join(absent)}."] * bool(absent)
