"""The lessons' sources, and the exercises that each one sets.

A lesson is a script in Jupytext's percent format. Cells with the tag "script" stay out of the
notebooks, and the lines from `# BEGIN SOLUTION` to `# END SOLUTION` stay out of the students'.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

_SOLUTION = re.compile(r"^( *)# BEGIN SOLUTION\n.*?^ *# END SOLUTION$", re.MULTILINE | re.DOTALL)
_BLANK = r'\1raise NotImplementedError("This exercise is still to do.")  # your code goes here'


@dataclass(frozen=True)
class Lesson:
    name: str
    source: str

    @property
    def number(self) -> str:
        """Such as "3" or "build_3"."""
        return re.sub(r"(?<=\d)_.*", "", self.name).lstrip("0")

    @property
    def exercises(self) -> list[str]:
        return re.findall(r"^course\.check\((\w+)\)$", self.source, re.MULTILINE)

    @property
    def without_solutions(self) -> str:
        return _SOLUTION.sub(_BLANK, self.source)


def lessons(chosen: Sequence[str] | None = None) -> list[Lesson]:
    """Return all lessons in order, or those with the chosen numbers or names."""
    paths = sorted(Path(__file__).with_name("lessons").glob("*.py"))
    every = [Lesson(path.stem, path.read_text("utf-8")) for path in paths]
    if chosen is None:
        return every
    found = set()
    for word in chosen:
        key = word.removesuffix(".ipynb").lstrip("0")
        if not (fitting := {each for each in every if key in _spellings(each)}):
            numbers = ", ".join(each.number for each in every)
            raise ValueError(f"There is no lesson {word!r}. Choose from {numbers}, or build.")
        found |= fitting
    return [each for each in every if each in found]


def _spellings(lesson: Lesson) -> tuple[str, ...]:
    return lesson.number, lesson.name.lstrip("0"), lesson.number.partition("_")[0]
