"""Lines that look at the machine, or set how much is logged: `tf.config`, `tf.test`, `tf.print`.

A function here does nothing only if TensorFlow's has no effect on any result.
"""

from __future__ import annotations

import contextlib
import logging
import os
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import deepkit
from deepkit.compat.tf.spelling import TENSORFLOW_VERSION, Names
from deepkit.core import gpus
from deepkit.core.aliases import Nest
from deepkit.core.devices import CPU, stated_device
from deepkit.core.errors import warn
from deepkit.core.tensor import Readable

_TF_DEFAULT_EDGE = 3  # elements that `tf.print` shows at each end of an axis


class PhysicalDevice(NamedTuple):
    name: str
    device_type: str


class LogicalDevice(NamedTuple):
    name: str
    device_type: str


def _gpu_count() -> int:
    is_usable = gpus.has_driver() and not gpus.obstacle()
    return gpus.cupy().cuda.runtime.getDeviceCount() if is_usable else 0


def _found(device_type: str | None) -> list[tuple[str, int]]:
    devices = [("CPU", 0), *(("GPU", number) for number in range(_gpu_count()))]
    return [each for each in devices if device_type in (None, each[0])]


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    return [PhysicalDevice(f"/physical_device:{x}:{n}", x) for x, n in _found(device_type)]


def list_logical_devices(device_type: str | None = None) -> list[LogicalDevice]:
    return [LogicalDevice(f"/device:{x}:{n}", x) for x, n in _found(device_type)]


def set_visible_devices(devices: Any, device_type: str | None = None) -> None:
    """Work on the first of these GPUs from now on, or on the CPU if there is none."""
    listed = [devices] if isinstance(devices, PhysicalDevice) else list(devices)
    if device_type in (None, "GPU"):
        chosen = [each.name for each in listed if each.device_type == "GPU"]
        stated_device.set(our_device(chosen[0]) if chosen else CPU)


def our_device(name: Any) -> str:
    """Turn "/device:GPU:1" into "gpu:1". As in TensorFlow, the CPU stands in for a missing GPU."""
    parts = str(getattr(name, "name", name)).lower().replace("/", ":").split(":")
    kind, number = parts[-2:] if parts[-1].isdecimal() else (parts[-1], "0")
    if kind == "gpu" and int(number) >= _gpu_count():
        warn(f"There is no {name!r} here, so the CPU does its work. See `deepkit doctor`.")
        return CPU
    return f"{kind}:{number}" if kind != CPU else CPU


def device(device_name: Any) -> Any:
    return deepkit.device(our_device(device_name)) if device_name else contextlib.nullcontext()


def _shown(x: Nest, edge: int, is_inner: bool = False) -> str:
    if isinstance(x, dict):
        return "{" + ", ".join(f"{k!r}: {_shown(x[k], edge, True)}" for k in sorted(x)) + "}"
    if isinstance(x, (list, tuple)):
        parts = ", ".join(_shown(each, edge, True) for each in x)
        return f"[{parts}]" if isinstance(x, list) else f"({parts}{',' * (len(x) == 1)})"
    if not isinstance(x, Readable):
        return repr(x) if is_inner else str(x)
    array = x._host()

    def element(value: Any) -> str:
        if array.dtype.kind in "biu":
            return str(int(value))
        if array.dtype.kind != "O":  # with few digits, if they name the same number
            few, all_ = (15, 17) if array.dtype == "float64" else (6, 9)
            short = f"{float(value):.{few}g}"
            return short if array.dtype.type(float(short)) == value else f"{float(value):.{all_}g}"
        text = value.decode(errors="replace") if isinstance(value, bytes) else value
        return f'"{text}"' if array.ndim or is_inner else text

    most = sys.maxsize if edge < 0 else 0
    return np.array2string(
        array, sys.maxsize, formatter={"all": element}, threshold=most, edgeitems=max(edge, 1)
    )


def print_(
    *inputs: Nest,
    output_stream: Any = None,
    summarize: int = _TF_DEFAULT_EDGE,
    sep: str = " ",
    end: str = os.linesep,
) -> None:
    """Print tensors' bare numbers. The default stream is standard output, where cells show it."""
    print(*(_shown(each, summarize) for each in inputs), sep=sep, end=end, file=output_stream)


def get_logger() -> logging.Logger:
    return logging.getLogger("tensorflow")


def _without_effect(*names: str) -> dict[str, Any]:
    """Settings of TensorFlow's own memory, threads, compiler and log."""
    return {name: lambda *arguments, **options: None for name in names}


def _is_built_with_cuda() -> bool:
    return _gpu_count() > 0


def _list_local_devices() -> Sequence[LogicalDevice]:
    return list_logical_devices()


_DEVICES = {
    "list_logical_devices": list_logical_devices,
    "list_physical_devices": list_physical_devices,
    "set_visible_devices": set_visible_devices,
}
_LEVELS = {name: getattr(logging, name) for name in ("DEBUG", "ERROR", "FATAL", "INFO", "WARN")}
_LOGGING = {**_LEVELS, "set_verbosity": lambda v: get_logger().setLevel(v)}

NAMES: Names = {
    "tf": {"device": device, "get_logger": get_logger, "print": print_},
    "tf.autograph": _without_effect("set_verbosity"),
    "tf.autograph.experimental": {
        "do_not_convert": lambda func=None: func or (lambda function: function)
    },
    "tf.compat.v1": _without_effect("enable_eager_execution", "enable_v2_behavior"),
    "tf.compat.v1.logging": _LOGGING,
    "tf.config": {**_DEVICES, **_without_effect("set_soft_device_placement")},
    "tf.config.experimental": {
        **_DEVICES,
        **_without_effect("set_memory_growth"),
        "enable_op_determinism": lambda: deepkit.set_deterministic(True),
        "enable_tensor_float_32_execution": deepkit.set_tf32,
    },
    "tf.config.optimizer": _without_effect("set_jit"),
    "tf.config.threading": _without_effect(
        "set_inter_op_parallelism_threads", "set_intra_op_parallelism_threads"
    ),
    "tf.debugging": _without_effect("set_log_device_placement"),
    "tf.python.client.device_lib": {"list_local_devices": _list_local_devices},
    "tf.sysconfig": {"get_build_info": lambda: {"is_cuda_build": _is_built_with_cuda()}},
    "tf.test": {
        "gpu_device_name": lambda: "/device:GPU:0" if _gpu_count() else "",
        "is_built_with_cuda": _is_built_with_cuda,
        "is_built_with_gpu_support": _is_built_with_cuda,
        "is_gpu_available": lambda cuda_only=False: _gpu_count() > 0,
    },
    "tf.version": {"VERSION": TENSORFLOW_VERSION},
}
