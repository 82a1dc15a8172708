"""`deepkit mark` on whole classes, with the notebooks that students really hand in."""

import csv
import json
import sys
from pathlib import Path

import pytest

from deepkit import cli
from deepkit.course.exercises import EXERCISES
from tests.course.answers import source_of, write_notebook

FIRST = "mean_absolute_error", "line_gradient", "descend"
NUMPY = "import numpy as np"
RIGHT = [NUMPY, *map(source_of, FIRST)]


def marks(*arguments, output="marks.csv"):
    assert cli.main(["mark", *arguments]) == 0
    with open(output, encoding="utf-8-sig", newline="") as file:
        return {row["student"]: row for row in csv.DictReader(file)}


def points(row):
    return "".join(row[name] for name in FIRST)


def test_the_teachers_copy_gets_every_mark_and_a_blank_one_none(capsys):
    cli.main(["course", "class/teacher", "--solutions"])
    cli.main(["course", "class/idle"])
    before = {path: path.read_bytes() for path in Path("class").rglob("*") if path.is_file()}
    table, count = marks("class"), str(len(EXERCISES))
    assert [(row["mark"], row["out_of"]) for row in table.values()] == [
        ("0", count),
        (count, count),
    ]
    assert table["idle"]["notes"].startswith("Left blank: mean_absolute_error, ")
    assert "\n" not in table["idle"]["notes"] and "teacher's copy" in table["teacher"]["notes"]
    assert before == {p: p.read_bytes() for p in Path("class").rglob("*") if p.is_file()}
    assert "This runs their code" in capsys.readouterr().out


def test_one_answers_trouble_costs_only_its_own_mark():
    troubles = {
        "loops": ("while True: pass", "stopped after 3 s"),
        "raises": ("return 1 / 0", "ZeroDivisionError in the line `return 1 / 0`"),
        "exits": ("raise SystemExit", "SystemExit"),
        "asks": ("return input()", "EOFError"),
        "crashes": ("import os; os._exit(0)", "ended Python"),
        "recurses": ("return line_gradient(*given)", "RecursionError"),
        "mistypes": ("return (1,", "isn't valid Python"),
        "boasts": ("""import os; os.write(1, b'["right", ""]\\n'); return 0""", "Return 2 things"),
    }
    for name, (line, _) in troubles.items():
        cells = [*RIGHT[:2], f"def line_gradient(*given):\n    {line}", RIGHT[3]]
        write_notebook(Path("class", name, "1.ipynb"), *cells)
    table = marks("class", "--lessons", "1", "--seconds", "3")
    for name, (_, note) in troubles.items():
        assert points(table[name]) == "101" and note in table[name]["notes"], name


def test_the_check_cells_and_their_outputs_count_for_nothing():
    wrong = source_of("mean_absolute_error", "np.mean", "np.sum")
    fake = "from deepkit import course\ncourse.check = lambda answer: print('Right')"
    write_notebook(Path("class/deleted/1.ipynb"), *RIGHT)
    write_notebook(Path("class/edited/1.ipynb"), NUMPY, fake, wrong, "print('Right: descend.')")
    write_notebook(Path("class/redefined/1.ipynb"), *RIGHT, "course.check(descend)", wrong)
    table = marks("class", "--lessons", "1")
    assert [points(row) for row in table.values()] == ["111", "000", "011"]
    assert "add the errors up" in table["edited"]["notes"]
    assert "Not found: line_gradient, descend." in table["edited"]["notes"]


def test_a_students_own_helpers_run_and_the_rest_does_not():
    answer = "def mean_absolute_error(a, b):\n    return average(distance(a, b))"
    cells = [
        "%matplotlib inline\r\nimport numpy as np\r\nfrom mine import distance",
        "while True: pass",
        "open('stray.txt', 'w')\n1 / 0",
        "this isn't Python",
        "%%time\nmoyenne_é = np.mean\naverage = lambda x: moyenne_é(x)",
        answer,
    ]
    write_notebook(Path("Ann/week 1/Copy of lesson (2).IPYNB"), *cells)
    write_notebook(Path("Ann/week 1/.ipynb_checkpoints/old.ipynb"), *RIGHT)
    Path("Ann/week 1/mine.py").write_text("def distance(a, b): return abs(a - b)")
    (row,) = marks("Ann/week 1", "--lessons", "1").values()
    assert (row["student"], points(row)) == ("week 1", "100")
    assert not [*Path().rglob("stray.txt"), *Path().rglob("__pycache__")]


def test_an_answer_counts_as_it_stood_when_its_cell_ran():
    answer = "  def mean_absolute_error(a, b):\n      return average(abs(a - b) ** power)"
    later = "average, mean_absolute_error = model.evaluate(x, y)", "average = np.sum", "power = 1"
    write_notebook(Path("Al/1.ipynb"), NUMPY, "average = np.mean", answer, *later)
    write_notebook(Path("Al/2.ipynb"), "mean_absolute_error = 0.5", "from mine import descend")
    row = marks("Al", "--lessons", "1")["Al"]
    assert (points(row), row["notes"]) == ("100", "Not found: line_gradient, descend.")


def test_a_broken_cell_is_named_when_an_answer_misses_it():
    write_notebook(Path("Al/1.ipynb"), NUMPY + "\nprint(", source_of("mean_absolute_error"))
    assert "cell 1? That isn't valid Python" in marks("Al", "--lessons", "1")["Al"]["notes"]


def test_damaged_notebooks_are_named_and_the_others_are_marked(capsys):
    write_notebook(good := Path("class/Bo/good.ipynb"), *RIGHT)
    content = good.read_bytes()
    no_source = {**json.loads(content), "cells": [{"cell_type": "code", "source": None}]}
    damaged = [b"", content[:200], b"<html>", b"\xff\x00\x81", b"[]", b'{"nbformat": 4}']
    damaged += [json.dumps(no_source).encode(), b"[" * 100_000]
    for number, each in enumerate(damaged):
        good.with_name(f"bad{number}.ipynb").write_bytes(each)
    good.write_bytes(b"\xef\xbb\xbf" + content)  # as Notepad saves it
    Path("class/Cy").mkdir()
    write_notebook(Path("class/__MACOSX/Bo/._good.ipynb"))
    table = marks("class", "--lessons", "1")
    assert {name: points(row) for name, row in table.items()} == {"Bo": "111", "Cy": "000"}
    assert table["Bo"]["notes"].count("it is damaged") == len(damaged)
    assert "No notebook" in table["Cy"]["notes"]
    assert "Can't read bad0.ipynb" in capsys.readouterr().out


def test_the_best_of_several_notebooks_counts_and_the_teacher_is_told():
    write_notebook(Path("Di/a.ipynb"), NUMPY, source_of("descend", "- rate", "+ rate"))
    write_notebook(Path("Di/b.ipynb"), *RIGHT)
    write_notebook(Path("Di/c.ipynb"), *(source_of(name, blank=True) for name in FIRST))
    row = marks("Di", "--lessons", "1")["Di"]
    assert points(row) == "111" and "Several notebooks answer descend, and" in row["notes"]


def test_names_stay_text_and_an_earlier_table_is_kept():
    plain = ["Müller, Zoë", "李雷", "O'Neil; Pat", "007"]
    plain += ['Al "Ace"', "two\nlines"] * (sys.platform != "win32")
    formulas = ["=1+1", "+SUM(A1)", "-2", "@me", " =2"]
    for name in plain + formulas:
        write_notebook(Path("class", name, "empty.ipynb"))
    Path("marks.csv").write_text("corrected by the teacher")
    table = marks("class", output="marks-2.csv")
    assert table.keys() == {*plain, *(f"'{name}" for name in formulas)}
    assert Path("marks.csv").read_text() == "corrected by the teacher"
    assert Path("marks-2.csv").read_bytes().startswith(b"\xef\xbb\xbf")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems don't enforce the limit")
def test_an_answer_that_wants_all_memory_fails():
    greedy = source_of("descend", "    weights = start", "    weights, _ = start, np.empty(2**30)")
    write_notebook(Path("Ed/1.ipynb"), *RIGHT[:3], greedy)
    row = marks("Ed", "--lessons", "1")["Ed"]
    assert points(row) == "110" and "MemoryError" in row["notes"]
