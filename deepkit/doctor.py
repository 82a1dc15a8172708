"""`deepkit doctor`: what deepkit finds on this machine, for bug reports and for slow runs."""

from __future__ import annotations

import importlib.metadata
import os
import platform
from collections.abc import Iterator

import deepkit
from deepkit.compiler.cuda.libraries import LibraryError, library
from deepkit.core import gpus
from deepkit.core.devices import default_device
from deepkit.files import cache_folder

_PACKAGES = ("numpy", "llvmlite", "scipy", "h5py", "matplotlib", "pillow", "tqdm", "mpi4py")


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def _processor() -> str:
    try:
        from deepkit.compiler.cpu import machine

        machine.start()
    except (ImportError, OSError, RuntimeError) as error:
        return f"no machine code ({error}), so ops run on NumPy"
    target = machine.host_target()
    return f"{target.cpu}, {8 * target.vector_bytes}-bit vectors, {target.threads} threads"


def _cache() -> str:
    try:
        folder = cache_folder()
    except ImportError:
        return "none, since platformdirs is missing. DEEPKIT_CACHE may name a folder"
    sizes = [file.stat().st_size for file in folder.glob("kernels/*")]
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    state = "" if os.access(nearest, os.W_OK) else ", read-only"
    return f"{folder} ({len(sizes)} kernels, {sum(sizes) / 2**20:.1f} MB{state})"


def _gpus() -> Iterator[tuple[str, str]]:
    if problem := gpus.obstacle():
        yield "GPU", f"none. {problem}"
        return
    runtime = gpus.cupy().cuda.runtime
    major, minor = divmod(runtime.driverGetVersion() // 10, 100)
    yield "CuPy", f"{gpus.cupy().__version__}, with a driver for CUDA {major}.{minor}"
    for number in range(runtime.getDeviceCount()):
        found = runtime.getDeviceProperties(number)
        yield f"gpu:{number}", f"{found['name'].decode()}, {found['totalGlobalMem'] / 2**30:.0f} GB"
    for name in ("cublas", "cublasLt", "cudnn"):
        try:
            library(name)
        except LibraryError as error:
            yield name, str(error)
        else:
            yield name, "found"


def _device() -> str:
    try:
        return default_device()
    except (RuntimeError, ValueError) as error:
        return f"DEEPKIT_DEVICE is wrong. {error}"


def run() -> None:
    """Print the findings."""
    lines = [
        ("deepkit", deepkit.__version__),
        ("Python", f"{platform.python_version()} on {platform.platform()}"),
        *((package, _version(package)) for package in _PACKAGES),
        ("Processor", _processor()),
        ("Cache", _cache()),
        *_gpus(),
        ("Device", _device()),
    ]
    print(*(f"{name:<11} {finding}" for name, finding in lines), sep="\n")
