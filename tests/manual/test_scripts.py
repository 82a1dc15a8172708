"""Every example in its quick mode, every script of the gallery, and the notebook."""

import runpy
import sys
from unittest import mock

import nbclient
import nbformat
import numpy as np
import pytest
from PIL import Image

from deepkit.compiler import programs
from tests.gpu.plans import ops_outside_the_graph
from tests.helpers import ROOT

EXAMPLES = sorted((ROOT / "examples").glob("*.py"))
GALLERY = sorted(path for path in (ROOT / "layers").glob("*.py") if path.stem != "drawing")


@pytest.mark.parametrize("script", EXAMPLES + GALLERY, ids=lambda p: f"{p.parent.name}/{p.name}")
def test_the_script_runs_and_is_listed(script, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(script), "--quick"])
    monkeypatch.syspath_prepend(script.parent)
    with mock.patch.object(programs, "make_program", wraps=programs.make_program) as made:
        runpy.run_path(str(script), run_name="__main__")
    for call in made.call_args_list if script in EXAMPLES else ():
        assert not ops_outside_the_graph(*call.args[:3]), "on a GPU, a step is one graph launch"
    assert "nan" not in capsys.readouterr().out.split()
    if script in GALLERY:
        with Image.open(tmp_path / f"{script.stem}.png") as picture:
            assert np.asarray(picture.convert("L")).std() > 10  # not blank
    assert f"({script.name})" in (script.parent / "README.md").read_text("utf-8")


def test_the_notebook_shows_each_picture_once(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")  # as in Jupyter, which chooses its own
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path_factory.mktemp("ipython")))
    notebook = nbformat.read(ROOT / "examples" / "tour.ipynb", as_version=4)
    client = nbclient.NotebookClient(notebook, timeout=300)
    client.execute()

    def kind(output):
        return next(k for k in ("image/png", "text/html", "text/plain") if k in output["data"])

    cells = [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]
    shown = [[kind(output) for output in outputs if "data" in output] for outputs in cells]
    one = ["image/png"]
    assert shown == [one, ["text/html"], one, one, one * 2, one, one]
    assert list(tmp_path.iterdir()) == []
