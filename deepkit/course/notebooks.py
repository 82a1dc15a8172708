"""`deepkit course`: the lessons as notebooks. Also reading one back, with a student's answers."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jupytext
import nbformat

from deepkit.course.catalogue import Lesson, lessons
from deepkit.files import write_atomically

_LARGEST = 200 * 2**20
_KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


class Notebook(NamedTuple):
    cells: list[str]  # the code
    has_solutions: bool  # it was written as a teacher's copy


def as_notebook(lesson: Lesson, solutions: bool) -> str:
    """Return a lesson as the text of an .ipynb file, the same each time."""
    notebook = jupytext.reads(
        lesson.source if solutions else lesson.without_solutions, fmt="py:percent"
    )
    notebook.cells = [c for c in notebook.cells if "script" not in c.metadata.get("tags", ())]
    for number, cell in enumerate(notebook.cells, 1):
        cell.id, cell.metadata = f"cell-{number}", {}
    notebook.metadata = {
        "kernelspec": _KERNEL,
        "language_info": {"name": "python"},
        "deepkit": {"solutions": solutions},
    }
    return json.dumps(notebook, indent=1, ensure_ascii=False) + "\n"


def read(path: Path) -> Notebook:
    """Read a notebook's code. A `ValueError` says why that can't be done."""
    try:
        if path.stat().st_size > _LARGEST:
            raise ValueError("it is over the limit of 200 MB, so clear its outputs")
        content = path.read_bytes()
    except OSError as error:
        raise ValueError(error.strerror) from None
    try:
        notebook = nbformat.reader.reads(content)
        if notebook.nbformat != 4:
            notebook = nbformat.convert(notebook, 4)
        cells = ["".join(cell.source) for cell in notebook.cells if cell.cell_type == "code"]
        return Notebook(cells, bool(notebook.metadata.get("deepkit", {}).get("solutions")))
    except Exception:  # nbformat trusts the structure, so damage shows as any kind of error
        raise ValueError("it is damaged or no notebook, so save it from Jupyter again") from None


def write(folder: Path, solutions: bool = False, chosen: Sequence[str] | None = None) -> None:
    """Write the notebooks that the folder lacks. No file that is there is touched."""
    paths = {folder / f"{lesson.name}.ipynb": lesson for lesson in lessons(chosen)}
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file. Name a folder for the notebooks.")
    _refuse_mixing(folder, solutions)
    folder.mkdir(parents=True, exist_ok=True)
    new = [path for path in paths if not (path.exists() or path.is_symlink())]
    for path in new:
        write_atomically(path, as_notebook(paths[path], solutions).encode("utf-8"))
    if new:
        exercises = sum(len(paths[path].exercises) for path in new)
        what = f"{counted(len(new), 'notebook')} with {counted(exercises, 'exercise')}"
        print(f"Wrote {what}{' and their solutions' * solutions} to {folder}.")
    if kept := len(paths) - len(new):
        print(
            f"Left {counted(kept, 'notebook')} that {folder} already had untouched. For a fresh "
            "copy of one, rename it and run this again."
        )
    print(f"Open {next(iter(paths))} in Jupyter or VS Code to begin.")


def _refuse_mixing(folder: Path, solutions: bool) -> None:
    """A folder that is handed out must not hold a teacher's copy by accident."""
    for path in (folder / f"{lesson.name}.ipynb" for lesson in lessons()):
        try:
            is_solved = read(path).has_solutions
        except ValueError:
            continue
        if is_solved != solutions:
            whose = "the teacher's copy, with solutions" if is_solved else "a student's copy"
            raise FileExistsError(
                f"{path} is {whose}. The two copies don't share a folder, so choose another."
            )


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
