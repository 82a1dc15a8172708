"""Finding out whether a GPU can be used and, if not, which part is missing."""

from __future__ import annotations

import ctypes
import importlib
import os
from typing import Any

_OLD_DRIVER, _STUB_DRIVER, _NO_DEVICE = 35, 34, 100  # CUDA's error codes
_OLDEST_CUPY = 14

is_deterministic = False


def cupy() -> Any:
    """Import CuPy, which takes most of a second the first time."""
    return importlib.import_module("cupy")


def has_driver() -> bool:
    """Say, without importing CuPy, whether NVIDIA's driver is installed."""
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return True


def obstacle(number: int = 0) -> str | None:
    """Return why GPU `number` can't be used and what to do about it, or None if it can."""
    if problem := absence(number):
        return problem
    try:
        with cupy().cuda.Device(number):
            (cupy().zeros(1) + 1).get()
    except Exception as error:  # CuPy's errors share no base class
        return (
            f"CuPy can't run a kernel ({error}). Install the whole extra: `pip install '.[gpu]'`."
        )
    return None


def absence(number: int = 0) -> str | None:
    """Look for an obstacle without opening any GPU, which would cost it a context's memory."""
    try:
        xp = cupy()
    except ImportError as error:
        return f"CuPy is missing ({error}). Install deepkit with its extra: `pip install '.[gpu]'`."
    if int(xp.__version__.partition(".")[0]) < _OLDEST_CUPY:
        return (
            f"CuPy {xp.__version__} is too old: deepkit needs {_OLDEST_CUPY} or later. Uninstall "
            "it, and then `pip install '.[gpu]'`."
        )
    no_driver = "NVIDIA's driver is missing. Install it; in a container, pass `--gpus all`."
    try:
        if not xp.cuda.runtime.driverGetVersion():
            return no_driver
        count = xp.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        status = getattr(error, "status", None)
        if status == _OLD_DRIVER:
            return (
                "NVIDIA's driver is older than this CuPy's CUDA. Update it, or install the CuPy "
                "for CUDA 12, as docs/gpu.md shows."
            )
        if status != _NO_DEVICE:
            return no_driver if status == _STUB_DRIVER else f"CUDA doesn't start: {error}"
        count = 0
    if number >= count:
        return (
            f"The device is missing: the driver shows {count} GPUs, numbered from 0. Check "
            "`nvidia-smi` and CUDA_VISIBLE_DEVICES."
        )
    return None
