"""Importing this makes all drawing do nothing, for a Pyodide that has no Matplotlib."""

import sys

import deepkit
import deepkit.course


class _Nothing:
    """Takes any call. It also stands for a row of axes, or of parts of a figure."""

    def __init__(self, count=1):
        self.count = count

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return self

    def __call__(self, *args, **options):
        return self

    def __iter__(self):
        return iter([self] * self.count)

    def subfigures(self, rows=1, columns=1, **options):
        return _Nothing(rows * columns)

    def subplots(self, *shape, **options):
        return self, self.subfigures(*shape)


sys.modules["matplotlib"] = sys.modules["matplotlib.pyplot"] = _Nothing()
deepkit.callbacks.History.plot = deepkit.course.compare = _Nothing()
vars(deepkit.plots).update(dict.fromkeys(deepkit.plots.__all__, _Nothing()))
