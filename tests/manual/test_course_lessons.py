"""The lessons as scripts and as notebooks, and the first ones with what a browser has."""

import ast
import re
import runpy
import sys
import warnings
from unittest import mock

import nbclient
import nbformat
import numpy as np
import pytest
from PIL import Image
from threadpoolctl import threadpool_limits

import deepkit
from deepkit import cli
from deepkit.compiler import programs
from deepkit.course.catalogue import lessons
from deepkit.course.notebooks import as_notebook
from tests.gpu.plans import ops_outside_the_graph
from tests.helpers import ROOT, run_python

SCRIPTS = sorted((ROOT / "deepkit" / "course" / "lessons").glob("*.py"))
CHANCE = "The model does no better than chance"
each_lesson = pytest.mark.parametrize("lesson", lessons(), ids=lambda lesson: lesson.name)


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_the_script_runs_and_solves_its_exercises(script, tmp_path, monkeypatch, capsys):
    (lesson,) = lessons([script.stem])
    monkeypatch.setattr(sys, "argv", [str(script), "--quick"])
    with (
        mock.patch.object(programs, "make_program", wraps=programs.make_program) as made,
        warnings.catch_warnings(record=True, action="always") as warned,
        threadpool_limits(1),  # beside other tests, BLAS' threads only wait for each other
    ):
        runpy.run_module(f"deepkit.course.lessons.{script.stem}", run_name="__main__")
    said, fails_on_purpose = capsys.readouterr().out, lesson.name == "build_7_batch_norm"
    assert [str(each.message)[:36] for each in warned] == [CHANCE] * fails_on_purpose
    assert re.findall(r"^Right: (\w+)", said, re.MULTILINE) == lesson.exercises
    assert "nan" not in said.split()
    pictures = list(tmp_path.glob("*.png"))
    assert len(pictures) == said.count("Drew ") > 0
    for path in pictures:
        with Image.open(path) as picture:
            assert np.asarray(picture.convert("L")).std() > 10  # not blank

    if lesson.name.startswith("build"):
        assert re.search(r"^# deepkit/\S+\.py, line \d+$", said, re.MULTILINE)
        scores = dict(re.findall(r"With (.+), ([\d.]+)% of new digits", said))
        yours = [float(score) for name, score in scores.items() if name.startswith("your")]
        ours = [float(score) for name, score in scores.items() if name.startswith("deepkit")]
        assert min(yours) > 45 and all(abs(yours[0] - score) < 6 for score in ours)
    else:
        for call in made.call_args_list:
            assert not ops_outside_the_graph(*call.args[:3]), "on a GPU, a step is one graph launch"


@pytest.mark.parametrize("number", ["2", "12", "build_3"])
def test_a_lessons_last_model_is_found_sound_after_its_full_training(number, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["lesson"])
    with (
        mock.patch.object(
            deepkit.Model, "fit", autospec=True, side_effect=deepkit.Model.fit
        ) as fit,
        threadpool_limits(1),
    ):
        runpy.run_module(f"deepkit.course.lessons.{lessons([number])[0].name}")
    model, x, y = fit.call_args.args
    report = model.diagnose(x, y, fit.call_args.kwargs.get("validation_data"))
    assert len(report) == 0, report


@each_lesson
def test_the_notebooks_hold_the_lesson_and_only_the_teachers_its_solutions(lesson):
    student, teacher = (nbformat.reads(as_notebook(lesson, each), 4) for each in (False, True))
    for notebook in student, teacher:
        nbformat.validate(notebook)
        assert notebook.cells[0].source.startswith("# ") and "--quick" not in str(notebook)
    assert len(student.cells) == len(teacher.cells) and "SOLUTION" not in str(student)

    blanks = [a.source for a, b in zip(student.cells, teacher.cells, strict=True) if a != b]
    for name, blank in zip(lesson.exercises, blanks, strict=True):
        function, _ = ast.parse(blank).body
        assert function.name == name and [*map(type, function.body)] == [ast.Expr, ast.Raise]

    def statements(code):
        return [each for each in map(ast.unparse, ast.parse(code).body) if "sys" not in each]

    code = "\n".join(cell.source for cell in teacher.cells if cell.cell_type == "code")
    assert statements(code) == statements(lesson.source)


@each_lesson
def test_the_manual_lists_the_lesson_with_its_exercises(lesson):
    page = (ROOT / "docs" / "course.md").read_text("utf-8")
    (row,) = re.findall(rf"^\| `{lesson.name}` .*", page, re.MULTILINE)
    assert re.findall(r"`(\w+)`", row.split("|")[-2]) == lesson.exercises


@pytest.mark.parametrize(("flags", "word"), [([], "To do"), (["--solutions"], "Right")])
def test_a_notebook_runs_in_jupyter(flags, word, tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")  # as in Jupyter, which chooses its own
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path_factory.mktemp("ipython")))
    cli.main(["course", ".", "--lessons", "1", *flags])
    (path,) = tmp_path.iterdir()
    notebook = nbformat.read(path, as_version=4)
    hostile = "def descend(*given): raise ValueError('<script>$x$')\ncourse.check(descend)"
    notebook.cells.append(nbformat.v4.new_code_cell(hostile))
    nbclient.NotebookClient(notebook, timeout=300).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = [output["data"] for output in outputs if "data" in output]
    assert sum("image/png" in each for each in shown) == 2  # each picture once
    assert sum(each["text/plain"].startswith(word) for each in shown) == 3
    assert "&lt;script&gt;" in shown[-1]["text/html"] and "<script" not in shown[-1]["text/html"]
    assert not [output for output in outputs if output.get("name") == "stderr"]
    assert list(tmp_path.iterdir()) == [path]


def test_the_first_lessons_need_no_thread_process_or_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    code = f"""
        import runpy, subprocess, sys, threading
        import matplotlib.pyplot  # its first import looks for fonts with a process and a timer

        def refuse(*arguments, **options):
            raise RuntimeError("a browser can't")

        threading.Thread.start = subprocess.Popen.__init__ = refuse
        sys.modules.update(dict.fromkeys(["llvmlite", "jupytext", "nbformat", "simplejpeg"]))
        sys.path.insert(0, {str(ROOT)!r})
        sys.argv.append("--quick")
        for name in "01_linear_regression", "02_mlp", "03_convnet", "build_2_dense":
            runpy.run_module("deepkit.course.lessons." + name)
    """
    assert run_python(code, cwd=tmp_path).stdout.count("Right: ") == 12
