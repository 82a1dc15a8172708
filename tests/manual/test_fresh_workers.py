"""`deepkit run` with worker processes that start afresh, as on Windows, macOS and Python 3.14."""

import multiprocessing

import pytest

from tests.compat.commands import deepkit, notebook

DATA = """
import multiprocessing
import numpy as np
from tensorflow import keras

class Ones(keras.utils.PyDataset):
    def __len__(self):
        return 3

    def __getitem__(self, index):
        assert keras.backend.backend() == "deepkit"
        x = np.ones((2, 1), "float32")
        return x, x if multiprocessing.parent_process() else -x

def train(method):
    multiprocessing.set_start_method(method, force=True)
    model = keras.Sequential([keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")])
    model.compile(keras.optimizers.SGD(0.25), "mse", run_eagerly=True)
    model.fit(Ones(workers=1, use_multiprocessing=True), verbose=0)
    print(model.get_weights()[0].item())
"""


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_script(method, tmp_path):
    (tmp_path / "lab.py").write_text(f"{DATA}\nif __name__ == '__main__': train({method!r})")
    done = deepkit("run", "lab.py", cwd=tmp_path)
    assert done.stdout.split() == ["0.875"], done.stderr


def test_a_script_without_the_guard_is_told_of_it(tmp_path):
    (tmp_path / "lab.py").write_text(f"{DATA}\ntrain('spawn')")
    done = deepkit("run", "lab.py", cwd=tmp_path)
    assert done.returncode == 1 and "leave out `use_multiprocessing`" in done.stderr


def test_a_notebook_that_imports_the_class(tmp_path):
    (tmp_path / "ones.py").write_text(DATA)
    notebook(tmp_path / "lab.ipynb", "import ones\nones.train('spawn')")
    done = deepkit("run", "lab.ipynb", cwd=tmp_path)
    assert done.stdout.split() == ["0.875"], done.stderr


def test_a_notebook_that_defines_the_class_does_without_workers(tmp_path):
    notebook(tmp_path / "lab.ipynb", DATA, "train('spawn')")
    done = deepkit("run", "lab.ipynb", cwd=tmp_path)
    assert done.stdout.split() == ["-0.875"] and "can't find Ones" in done.stderr, done.stderr
