"""Compiling on several cores gives the code that one core does, whatever happens to the helpers."""

import subprocess
import sys

import numpy as np
import pytest

import deepkit
from deepkit.compiler.cpu import assembler, machine, runtime


def test_a_helper_gives_the_same_code():
    target = machine.host_target()
    job, helper = (runtime.chunk_source(target), *target[:3], 2), assembler.Helper()
    assert helper.assemble(job) == assembler.assemble(*job)
    assert helper.assemble(("nonsense", *job[1:])) is None  # it ends, and the caller will see why
    assert helper.assemble(job) is None
    helper.close()


@pytest.mark.parametrize("fate", ["works", "is missing", "ends at once"])
def test_many_kernels_are_shared_out(fate, monkeypatch):
    popen, started = subprocess.Popen, []

    def start(command, **options):
        others = {"is missing": ["no such program"], "ends at once": [sys.executable, "-c", ""]}
        started.append(popen(others.get(fate, command), **options))
        return started[-1]

    monkeypatch.setenv("DEEPKIT_THREADS", "2")
    monkeypatch.setattr(subprocess, "Popen", start)
    sizes, shift = range(3, 40), len(fate) + 0.125  # so that each case has kernels of its own
    results = deepkit.jit(lambda xs: [1 + x * shift for x in xs])(
        [np.ones(size, "float32") for size in sizes]
    )
    assert [y.tolist() for y in results] == [[1 + shift] * size for size in sizes]
    assert [process.poll() is not None for process in started] == [True] * (fate != "is missing")
