"""Building C, and putting Python functions in the place of a loaded library's."""

import atexit
import ctypes
import hashlib
import mmap
import os
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
CACHE = HERE.parents[2] / ".gpu_cache"

_FLAGS = "-O1 -shared -fPIC -w -fwrapv -fno-strict-aliasing -ffp-contract=off -fno-math-errno"
_TYPES = {"p": ctypes.c_uint64, "i": ctypes.c_int, "l": ctypes.c_int64, "z": ctypes.c_size_t}
_RETURN_ZERO = b"\x31\xc0\xc3"

_libc = ctypes.CDLL(None)
_libc.mprotect.argtypes = ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int
_redirected = {}  # which keeps the callbacks alive


def built(source, *flags, mode=ctypes.RTLD_LOCAL):
    """Compile C into a library, once for each source, and load it."""
    key = f"{source}{flags}{_FLAGS}{(HERE / 'device.h').read_text()}"
    path = CACHE / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.so"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        command = ["gcc", *_FLAGS.split(), *flags, "-I", HERE, "-xc", "-", "-lm", "-o", draft]
        done = subprocess.run(command, input=source, text=True, capture_output=True)
        if done.returncode:
            raise RuntimeError(done.stderr[:3000])
        draft.replace(path)
    return ctypes.CDLL(str(path), mode)


def address_of(function):
    return ctypes.cast(function, ctypes.c_void_p).value


def functions_in(module):
    """Return the address of each function in an extension module, those it doesn't export too."""
    table = subprocess.run(["nm", module.__file__], text=True, capture_output=True, check=True)
    rows = (line.split() for line in table.stdout.splitlines())
    offsets = {row[2]: int(row[0], 16) for row in rows if row[1] in "tT"}
    known = f"PyInit_{module.__name__.rpartition('.')[2]}"
    base = address_of(ctypes.CDLL(module.__file__)[known]) - offsets[known]
    return {name: base + offset for name, offset in offsets.items()}


def _overwrite(address, code):
    start = address - address % mmap.PAGESIZE
    everything = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
    if _libc.mprotect(start, address + len(code) - start, everything):
        raise OSError("This system doesn't let a process change its own code.")
    ctypes.memmove(address, code, len(code))


def redirect(address, function, parameters, result=ctypes.c_int):
    """Make the C function at `address` jump to a Python one, in this process's memory only.

    CuPy's wheel has the CUDA runtime linked in, so no library can be loaded in its place.
    """
    types = [_TYPES[letter] for letter in parameters.replace(" ", "")]
    _redirected[address] = callback = ctypes.CFUNCTYPE(result, *types)(function)
    _overwrite(address, b"\x49\xbb" + address_of(callback).to_bytes(8, "little") + b"\x41\xff\xe3")


@atexit.register
def _stop_calling_python():
    """CuPy still frees memory while the interpreter is being taken down."""
    for address in _redirected:
        _overwrite(address, _RETURN_ZERO)
