"""Python runs this as it starts, since `python -m tests.gpu.emulated` puts it on the path."""

import importlib.machinery
import importlib.metadata
import os
import sys

_NEEDED = {
    "numpy",
    "cupy",
    "cupyx",
    "cupy_backends",
    "cuda",
    "nvidia",
    "deepkit",
    "tests",
    "benchmarks",
}


class _BareFinder(importlib.machinery.PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name in _hidden else super().find_spec(name, path, target)


if os.environ.get("EMULATOR_IS_BARE"):
    _hidden = importlib.metadata.packages_distributions().keys() - _NEEDED - sys.stdlib_module_names
    sys.meta_path[sys.meta_path.index(importlib.machinery.PathFinder)] = _BareFinder

importlib.import_module("tests.gpu.emulated").start()
