"""Arrays on the host or on a GPU. An op runs where its operands are, with NumPy or CuPy."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from deepkit.core import gpus
from deepkit.core.aliases import Array, Function, Params
from deepkit.core.errors import warn
from deepkit.core.levels import is_tracing
from deepkit.core.rows import Rows

HOST_ARRAYS = (np.ndarray, np.generic)
CPU = "cpu"

_ON_HOST = contextlib.nullcontext()
_UPLOAD_BYTES = 2**22

stated_device: ContextVar[str | None] = ContextVar("stated_device", default=None)

# The host doesn't wait for a GPU's steps, so it learns of their faults when it next reads a result.
pending_checks: set[Callable[[], None]] = set()


def _number_of(name: str) -> int | None:
    """Return a GPU's number, or None for the CPU."""
    match = re.fullmatch(r"/?(?:(cpu)(?::0)?|(?:gpu|cuda)(?::(\d+))?)", str(name).strip().lower())
    if match is None:
        raise ValueError(f"A device is 'cpu', 'gpu' or 'gpu:0', 'gpu:1', ..., but got {name!r}.")
    return None if match[1] else int(match[2] or 0)


@functools.cache
def checked_device(name: str) -> str:
    """Return "cpu" or "gpu:<number>" for a device that works, or explain."""
    if (number := _number_of(name)) is None:
        return CPU
    if problem := gpus.obstacle(number):
        raise RuntimeError(f"The device {name!r} can't be used. {problem}")
    return f"gpu:{number}"


def may_have_gpu() -> bool:
    return bool(importlib.util.find_spec("cupy")) and gpus.has_driver()


@functools.cache
def default_device() -> str:
    """Return `DEEPKIT_DEVICE`, or else the first GPU if there is one."""
    if name := os.environ.get("DEEPKIT_DEVICE"):
        # Make it CuPy's own too: going back to GPU 0 after each op would open that one.
        if (number := _number_of(name)) and not gpus.absence(number):
            gpus.cupy().cuda.Device(number).use()
        return checked_device(name)
    if not may_have_gpu():
        return CPU
    if problem := gpus.obstacle():
        warn(f"deepkit runs on the CPU. {problem} `DEEPKIT_DEVICE=cpu` silences this.")
        return CPU
    return "gpu:0"


def current_device() -> str:
    """Return where new tensors and variables go."""
    return stated_device.get() or default_device()


@contextlib.contextmanager
def device(name: str) -> Iterator[None]:
    """Inside the block, make tensors and run compiled steps on "cpu", "gpu" or "gpu:<number>".

    A GPU that can't be used is an error, which says whether CuPy, driver or device is missing.

    >>> with deepkit.device("cpu"):
    ...     ops.ones(2).device
    'cpu'
    """
    token = stated_device.set(checked_device(name))
    try:
        yield
    finally:
        stated_device.reset(token)


def is_device_array(data: object) -> bool:
    """Say whether `data` is a CuPy array, without importing CuPy."""
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(data, (cupy.ndarray, Rows))


def device_of(array: Array) -> str:
    return CPU if isinstance(array, HOST_ARRAYS) else f"gpu:{array.device.id}"


def selected(gpu: str) -> Any:
    """Return the context in which CuPy works on this GPU."""
    return gpus.cupy().cuda.Device(int(gpu.partition(":")[2]))


def to_host(array: Array) -> np.ndarray:
    """Return a NumPy array for an array on any device."""
    if isinstance(array, HOST_ARRAYS):
        return np.asarray(array)
    while pending_checks:
        pending_checks.pop()()
    return array.get()


def moved(array: Array, target: str) -> Array:
    """Return the array on a device, copying only if it is elsewhere. Text stays on the host."""
    if device_of(array) == target or array.dtype.kind in "OUS":
        return array
    if target == CPU:
        return to_host(array)
    with selected(target):
        if isinstance(array, HOST_ARRAYS):
            return _uploaded(np.asarray(array))
        # One GPU can't follow strides in another's memory.
        return (array if array.flags.c_contiguous else copied(array)).copy()


def _uploaded(array: np.ndarray) -> Array:
    if array.nbytes <= _UPLOAD_BYTES:
        return gpus.cupy().asarray(array)
    # `asarray` would pin as much of the host's memory as the array takes, and keep it.
    result = gpus.cupy().empty(array.shape, array.dtype)
    step = max(len(array) * _UPLOAD_BYTES // array.nbytes, 1)
    for start in range(0, len(array), step):
        result[start : start + step].set(np.ascontiguousarray(array[start : start + step]))
    return result


def beside(array: Array) -> contextlib.AbstractContextManager[object]:
    """Return the context in which to copy or convert an array. CuPy works on its current GPU."""
    return _ON_HOST if isinstance(array, HOST_ARRAYS) else array.device


def copied(array: Array) -> Array:
    with beside(array):
        return array.copy()


def by_host(forward: Function, xp: Any, *arrays: Array, **params: Any) -> Array:
    """Compute with NumPy what CuPy refuses or does differently, and bring the result back."""
    return xp.asarray(forward(np, *map(to_host, arrays), **params))


def placed(array: Array) -> Array:
    """Move the user's data to the current device. CuPy's arrays and a trace's constants stay."""
    target = current_device()
    return (
        array if target == CPU or is_device_array(array) or is_tracing() else moved(array, target)
    )


@np.errstate(all="ignore")  # infinities and NaN are values here, as in every framework
def compute(forward: Function, arrays: Sequence[Array], params: Params) -> Any:
    """Call `forward(xp, *arrays, **params)`, where `xp` is CuPy if any array is on a GPU."""
    axes = 0
    for array in arrays:
        if not isinstance(array, HOST_ARRAYS):
            return _compute_on(device_of(array), forward, arrays, params)
        axes += array.ndim
    if not axes and current_device() != CPU:  # as in `zeros`
        return _compute_on(current_device(), forward, arrays, params)
    return forward(np, *arrays, **params)


def _compute_on(gpu: str, forward: Any, arrays: Sequence[Array], params: Params) -> Any:
    if any(array.dtype.kind == "O" for array in arrays):
        return forward(np, *map(to_host, arrays), **params)
    with selected(gpu):
        return forward(gpus.cupy(), *(moved(array, gpu) for array in arrays), **params)
