"""`%load_ext deepkit` in a real Jupyter kernel, with the real TensorFlow installed and without."""

import importlib.util
import os
import site
import sys
import venv
from pathlib import Path

import nbclient
import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpec

from tests.helpers import ROOT

LOOK = "import importlib.util as u; [bool(u.find_spec(x)) for x in ('tensorflow', 'keras')]"
LAB = """
import numpy as np, tensorflow as tf, keras, deepkit
from tensorflow.keras import layers
tf.random.set_seed(0)
x = np.linspace(-1, 1, 64)
model = keras.Sequential([layers.Dense(1)])
model.compile(tf.keras.optimizers.SGD(0.3), "mse")
model.fit(x, 2 * x + 1, epochs=40, verbose=0)
isinstance(model, deepkit.Model), [round(w.item(), 2) for w in model.get_weights()]
"""


@pytest.fixture
def outputs_of(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)

    def run(*cells, python=sys.executable):
        class Manager(AsyncKernelManager):
            kernel_spec = KernelSpec(
                argv=[str(python), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
            )

        notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)])
        options = {"timeout": 300, "allow_errors": True, "kernel_manager_class": Manager}
        nbclient.NotebookClient(notebook, **options).execute()
        return ["".join(map(text_of, cell.outputs)) for cell in notebook.cells]

    return run


def text_of(output):
    return output.get("text") or output.get("evalue") or output["data"]["text/plain"]


def python_without_tensorflow(folder):
    """Make an environment that has links to all of this one's packages but those."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    for each in Path(site.getsitepackages()[0]).iterdir():
        if not each.name.startswith(("tensorflow", "keras", "tf_")):
            (packages / each.name).symlink_to(each)
    return folder / "bin" / "python"


@pytest.mark.parametrize("is_installed", [True, False])
def test_the_first_line_switches_a_session_over(is_installed, outputs_of, tmp_path):
    if is_installed and not importlib.util.find_spec("tensorflow"):
        pytest.skip("TensorFlow isn't installed")
    python = sys.executable if is_installed else python_without_tensorflow(tmp_path / "env")
    cells = LOOK, "%load_ext deepkit\n%tensorflow_version 2.x", LAB, "%reload_ext deepkit"
    *outputs, lacking = outputs_of(*cells, "tf.nonesuch", python=python)
    assert outputs == [str([is_installed] * 2), "", "(True, [2.0, 1.0])", ""]
    assert "deepkit doesn't stand in for `tf.nonesuch`" in lacking


def test_after_the_real_tensorflow_it_says_to_restart(outputs_of):
    if not importlib.util.find_spec("tensorflow"):
        pytest.skip("TensorFlow isn't installed")
    cells = "import tensorflow as tf", "%load_ext deepkit", "'deepkit' in tf.__version__"
    _, refusal, is_switched = outputs_of(*cells)
    assert "Restart" in refusal and "%load_ext deepkit" in refusal and is_switched == "False"
