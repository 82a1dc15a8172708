"""Compiling kernels with NVRTC: those that are alike once, and many of them on all cores."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any

from deepkit.compiler.cuda.kernels import PRELUDE, THREADS
from deepkit.core import gpus
from deepkit.core.devices import selected

_MODULE_LETTERS = 60_000  # about a second's work


def load(source: str, names: Sequence[str]) -> list[Any]:
    """Return these kernels of a source on the current GPU. CuPy keeps the code on disk."""
    module = gpus.cupy().RawModule(code=source, options=("--std=c++17",))
    return [module.get_function(name) for name in names]


def compiled(definitions: Sequence[str], gpu: str) -> dict[str, Any]:
    """Return a kernel for each definition, which is its parameters and its body."""
    modules: list[list[str]] = []
    for definition in dict.fromkeys(definitions):
        if not modules or sum(map(len, modules[-1])) > _MODULE_LETTERS:
            modules.append([])
        modules[-1].append(definition)

    def one(module: list[str]) -> list[Any]:
        selected(gpu).use()  # each thread has a current GPU of its own
        names = [f"k{number}" for number in range(len(module))]
        head = f'extern "C" __global__ void __launch_bounds__({THREADS}) '
        return load(PRELUDE + "".join(map(f"{head}{{}}{{}}".format, names, module)), names)

    with ThreadPoolExecutor() as threads:
        loaded = [*(threads.map if modules[1:] else map)(one, modules)]
    return dict(zip(chain(*modules), chain(*loaded), strict=True))
