"""What many tests need."""

import contextlib
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

from deepkit.core import nest

ROOT = Path(__file__).parent.parent


def assert_close(actual, expected, tol=1e-5):
    """Assert that two nests of arrays have the same shapes and nearly the same values."""
    for got, wanted in zip(nest.leaves(actual), nest.leaves(expected), strict=True):
        got, wanted = np.asarray(got), np.asarray(wanted)
        assert got.shape == wanted.shape
        np.testing.assert_allclose(got, wanted, rtol=tol, atol=tol)


def randn(rng, *shape):
    return rng.standard_normal(shape).astype("float32")


def run_python(code, **options):
    """Run a script in a new process, and return the finished process if it went well."""
    command = [sys.executable, "-c", textwrap.dedent(code)]
    options = {"cwd": ROOT, "timeout": 120, **options}
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done


@contextlib.contextmanager
def count_calls(function):
    """Collect an entry for each call of a function, in a way that the function can't see."""
    calls = []

    def note(frame, event, argument):
        if event == "call" and frame.f_code is function.__code__:
            calls.append(frame.f_lineno)

    sys.setprofile(note)
    try:
        yield calls
    finally:
        sys.setprofile(None)


def run_switched(name):
    """Run a file of tests/compat/switched in a process where deepkit stands in for TensorFlow."""
    start = "import sys, pytest, deepkit.compat; deepkit.compat.install(); sys.exit(pytest.main())"
    path = f"tests/compat/switched/{name}.py"
    command = [sys.executable, "-c", start, "-q", "-pno:cacheprovider", path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
