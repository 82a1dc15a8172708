"""Damaged files give a result or an error that names them. DEEPKIT_TEST_FUZZ sets how many."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

COUNT = int(os.environ.get("DEEPKIT_TEST_FUZZ", "150"))


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")
@pytest.mark.parametrize("reader", ["idx", "idx_folder", "npz", "archive", "pickled", "image"])
def test_damaged_files(reader):
    command = [sys.executable, "-m", "tests.datasets.fuzzing", reader, str(COUNT)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.stdout == f"{COUNT} cases\n", done.stderr[-2000:]
