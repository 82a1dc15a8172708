"""`deepkit run` on a notebook."""

import base64
import json

import pytest

from deepkit import cli
from tests.compat.commands import ERROR, deepkit, notebook


def test_a_notebook_runs_in_its_folder_and_its_outputs_are_saved(tmp_path):
    (folder := tmp_path / "week 1").mkdir()
    (folder / "settings.py").write_text("UNITS = 3")
    notebook(
        folder / "lab.ipynb",
        "%load_ext deepkit\n%tensorflow_version 2.x\n%matplotlib inline\nimport tensorflow as tf",
        "%%time\nfrom settings import UNITS\nlayer = tf.keras.layers.Dense(UNITS)",
        "layer(tf.ones((1, 4)))\nprint('weights')\nlayer.count_params()",
        ("1 / 0", ERROR),
        "import matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.show()\nopen('made', 'w').close()",
    )
    before = (folder / "lab.ipynb").read_bytes()
    done = deepkit("run", "--output", "done.ipynb", "week 1/lab.ipynb", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "weights\n15\n" in done.stdout and "cell 4, line 1 failed" in done.stderr
    assert (folder / "made").exists() and (folder / "lab.ipynb").read_bytes() == before
    cells = json.loads((tmp_path / "done.ipynb").read_text())["cells"]
    printed, result = cells[3]["outputs"]
    assert "".join(printed["text"]) == "weights\n" and result["data"] == {"text/plain": "15"}
    assert cells[4]["outputs"][0]["ename"] == "ZeroDivisionError"
    (picture,) = cells[5]["outputs"]
    assert base64.b64decode(picture["data"]["image/png"]).startswith(b"\x89PNG")


def test_the_first_error_ends_the_run_and_names_its_cell_and_line(tmp_path):
    cells = "import tensorflow as tf", "\n%env A=1\ntf.nonesuch", "print('later')"
    notebook(tmp_path / "lab.ipynb", *cells)
    done = deepkit("run", "--output", "done.ipynb", "lab.ipynb", cwd=tmp_path)
    assert done.returncode == 1 and "later" not in done.stdout
    assert "doesn't stand in for `tf.nonesuch`" in done.stderr
    assert done.stderr.endswith("deepkit: stopped in lab.ipynb, cell 2, line 3.\n")
    cells = json.loads((tmp_path / "done.ipynb").read_text())["cells"][1:]
    assert [cell["execution_count"] for cell in cells] == [1, 2, None]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("run --output lab.ipynb lab.ipynb", "would overwrite"),
        ("run --output no/done.ipynb lab.ipynb", "a folder that exists"),
        ("run lab.ipynb --output done.ipynb", "goes before"),
        ("run --output done.ipynb lab.py", "is for notebooks"),
        ("run other.ipynb", "There is no script or notebook"),
        ("check other.ipynb", "There is no script, notebook or folder"),
        ("check empty", "no .py or .ipynb files"),
    ],
)
def test_mistakes_are_refused_before_anything_runs(arguments, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    notebook(tmp_path / "lab.ipynb", "print('ran')")
    (tmp_path / "lab.py").write_text("print('ran')")
    (tmp_path / "empty").mkdir()
    assert cli.main(arguments.split()) == 1
    printed = capsys.readouterr()
    assert words in printed.err and printed.out == ""
