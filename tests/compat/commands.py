"""The `deepkit` command in a process of its own, since standing in can't be undone."""

import json
import os
import subprocess
import sys

from tests.helpers import ROOT

ERROR = {"output_type": "error", "ename": "ValueError", "evalue": "", "traceback": []}


def deepkit(*arguments, cwd):
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    return subprocess.run(
        [sys.executable, "-m", "deepkit", *arguments],
        cwd=cwd,
        env=os.environ | {"PYTHONPATH": paths, "IPYTHONDIR": str(cwd / ".ipython")},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )


def notebook(path, *cells):
    """Write a notebook with a heading and these code cells. A pair is a cell and its output."""
    entries = [{"cell_type": "markdown", "metadata": {}, "source": "# Lab"}]
    for cell in cells:
        source, *outputs = [cell] if isinstance(cell, str) else cell
        code = {"source": source.splitlines(True), "outputs": outputs, "execution_count": None}
        entries.append({"cell_type": "code", "metadata": {}, **code})
    document = {"cells": entries, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    path.write_text(json.dumps(document))
