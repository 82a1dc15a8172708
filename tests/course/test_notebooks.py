"""`deepkit course`, and which of a notebook's statements `deepkit mark` runs."""

import ast
import json

import pytest

from deepkit import cli
from deepkit.course.catalogue import lessons
from deepkit.course.marking.selecting import Program


def test_a_students_work_is_never_overwritten(tmp_path, capsys):
    assert cli.main(["course", str(tmp_path), "--lessons", "1,02"]) == 0
    first, second = sorted(tmp_path.iterdir())
    fresh = second.read_bytes()
    first.write_text("my work, and no longer a notebook")
    second.unlink()
    assert cli.main(["course", str(tmp_path), "--lessons", "1,2"]) == 0
    assert first.read_text() == "my work, and no longer a notebook"
    assert second.read_bytes() == fresh and len(list(tmp_path.iterdir())) == 2
    assert "Left 1 notebook" in capsys.readouterr().out


@pytest.mark.parametrize("flags", [([], ["--solutions"]), (["--solutions"], [])])
def test_the_two_copies_are_kept_apart(flags, tmp_path, capsys):
    assert cli.main(["course", str(tmp_path), "--lessons", "1", *flags[0]]) == 0
    assert cli.main(["course", str(tmp_path), "--lessons", "2", *flags[1]]) == 1
    (path,) = tmp_path.iterdir()
    assert ("BEGIN SOLUTION" in path.read_text("utf-8")) == bool(flags[0])
    assert json.loads(path.read_bytes())["nbformat"] == 4
    assert "choose another" in capsys.readouterr().err


def test_lessons_are_chosen_by_number_name_or_series():
    def numbers(*chosen):
        return [lesson.number for lesson in lessons(chosen)]

    assert numbers("10", "03_convnet.ipynb", "1", "build_3") == ["1", "3", "10", "build_3"]
    assert numbers("build") == [f"build_{n}" for n in range(1, 10)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("course file", "is a file"),
        ("course new --lessons 99", "no lesson '99'"),
        ("mark file", "is no folder"),
        ("mark nowhere", "is no folder"),
        ("mark empty", "no .ipynb files"),
        ("mark . --output a.ipynb", "must be a .csv file"),
        ("mark . --output nowhere/marks.csv", "folder that exists"),
    ],
)
def test_bad_arguments_are_explained(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    for name in ("file", "a.ipynb"):
        (tmp_path / name).write_text("kept")
    assert cli.main(arguments.split()) == 1
    assert message in capsys.readouterr().err
    assert len(list(tmp_path.iterdir())) == 3 and (tmp_path / "a.ipynb").read_text() == "kept"


def test_only_what_an_answer_needs_is_chosen():
    needed = [
        "import numpy as np",
        "from math import *",
        "table = {}",
        "table['a'] = 1",
        "table.update(b=2)",
        "class Helper:\n    size = width",
        "Helper.extra = 3",
        "width = 4",
        "def answer(x):\n    model = [np.sum(y) for y in x]\n    return (model, table, Helper)",
    ]
    others = ["x = y = load()", "model = train(x)", "np.random.seed(1)", "print(answer(x))"]
    cells = ["%matplotlib inline\n!pip list\nnp.sum?", *others, "def broken(:", *needed, *others]
    program = Program(cells)
    assert [ast.unparse(each.node) for each in program.needed_for("answer")] == needed
    assert list(program.broken) == [6]
