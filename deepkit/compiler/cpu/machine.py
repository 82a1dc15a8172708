"""From LLVM's text to code in memory, through llvmlite and the cache.

All of llvmlite's objects have a `__del__`, so the functions that make them are `uninterrupted`.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import os
import queue
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from deepkit.compiler import cache
from deepkit.compiler.cpu import assembler
from deepkit.compiler.cpu.code import ENTRY
from deepkit.compiler.cpu.target import Target, thread_count
from deepkit.core.errors import one_of
from deepkit.core.interrupts import uninterrupted

VERSION = llvmlite.__version__
_OLDEST_LLVM, _OLDEST_FOR_X86 = 20, 15  # those of llvmlite 0.45 and 0.44
# What LLVM may call of its own accord. The last two are for macOS.
CALLED_BY_LLVM = ("memset", "memcpy", "floor", "floorf", "rint", "rintf", "bzero", "__bzero")
_REPAYS_A_HELPER, _MOST_WORKERS = 16, 8  # modules; and each process takes about 100 MB
_C_LIBRARY = ctypes.CDLL("ucrtbase" if os.name == "nt" else None)

_lock = threading.RLock()
_addresses: dict[str, int] = {}


@functools.cache
@uninterrupted()
def start() -> Any:
    """Return the engine that holds all machine code. Raises where there can be none."""
    is_x86 = llvm.get_process_triple().startswith("x86_64")
    if llvm.llvm_version_info[0] < (_OLDEST_FOR_X86 if is_x86 else _OLDEST_LLVM):
        raise RuntimeError(f"llvmlite {llvmlite.__version__} is too old")
    llvm.check_jit_execution()
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    for name in CALLED_BY_LLVM:
        has_c_function(name)
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)


@functools.cache
@uninterrupted()
def _processor() -> tuple[str, str, str]:
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM can't list them everywhere; the processor's name implies them
        features = ""
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def host_target() -> Target:
    """Describe this machine, without AVX-512 if `DEEPKIT_VECTOR_BITS` is 256."""
    triple, cpu, features = _processor()
    if (
        one_of(
            "DEEPKIT_VECTOR_BITS", os.environ.get("DEEPKIT_VECTOR_BITS") or "512", ("256", "512")
        )
        == "256"
    ):
        features = features.replace("+avx512", "-avx512").replace("+avx10", "-avx10")
    return Target.of(triple, cpu, features, threads=thread_count())


@functools.cache
def has_c_function(name: str) -> bool:
    """Say whether the C library offers `name`, and if so let kernels call it."""
    function = getattr(_C_LIBRARY, name, None)
    if function is not None:
        llvm.add_symbol(name, ctypes.cast(function, ctypes.c_void_p).value)
    return function is not None


@uninterrupted()
def assemble(source: str, target: Target, effort: int = 2) -> bytes:
    return assembler.assemble(source, target.triple, target.cpu, target.features, effort)


@contextlib.contextmanager
def _assembly_line(
    target: Target, count: int
) -> Iterator[Callable[[str, int], Callable[[], bytes]]]:
    """Yield a function that takes on a module, and returns one that waits for its code."""
    workers = min(target.threads, count // _REPAYS_A_HELPER, _MOST_WORKERS)
    if workers < 2:
        yield lambda source, effort: functools.partial(assemble, source, target, effort)
        return
    helpers = [assembler.Helper() for _ in range(workers - 1)]
    idle = queue.SimpleQueue[assembler.Helper | None]()  # None is this process
    for each in (None, *helpers):
        idle.put(each)

    def work(source: str, effort: int) -> bytes:
        helper, job = idle.get(), (source, target.triple, target.cpu, target.features, effort)
        try:
            return (helper and helper.assemble(job)) or assemble(source, target, effort)
        finally:
            idle.put(helper)

    def take_on(source: str, effort: int) -> Callable[[], bytes]:
        try:
            return threads.submit(work, source, effort).result
        except RuntimeError:  # no thread can start
            return functools.partial(assemble, source, target, effort)

    threads = ThreadPoolExecutor(workers)
    try:
        yield take_on
    finally:
        with uninterrupted():
            threads.shutdown(cancel_futures=True)
            for helper in helpers:
                helper.close()


@uninterrupted()
def _add(name: str, code: bytes) -> int:
    engine = start()
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _addresses[name] = engine.get_function_address(name)
    return _addresses[name]


def find(name: str) -> int | None:
    """Return the address of a function that this process or an earlier one has compiled."""
    with _lock:
        if name not in _addresses and (code := cache.load(name)) is not None:
            _add(name, code)
        return _addresses.get(name)


def compile_modules(modules: Iterable[tuple[str, int]], count: int, target: Target) -> list[str]:
    """Return the name of each module's function, given its text and effort.

    Those that are new are compiled on all cores, while the next are still being written.
    """
    names, pending = [], {}
    with _lock, _assembly_line(target, count) as take_on:
        for source, effort in modules:
            made_for = f"{VERSION} {target.triple} {target.cpu} {target.features} {effort}\n"
            names.append(
                name := "k" + hashlib.sha256((made_for + source).encode()).hexdigest()[:40]
            )
            if name not in pending and find(name) is None:
                pending[name] = take_on(source.replace(ENTRY, f"@{name}"), effort)
        for name, wait in pending.items():
            cache.store(name, code := wait())
            _add(name, code)
    return names


def address_of(name: str) -> int:
    return _addresses[name]


def load(sources: Sequence[str], target: Target) -> list[int]:
    modules = [(source, 2) for source in sources]
    return [*map(address_of, compile_modules(modules, len(modules), target))]


if hasattr(os, "register_at_fork"):  # a child must not inherit the engine halfway through a load
    os.register_at_fork(
        before=_lock.acquire,
        after_in_parent=_lock.release,
        after_in_child=_lock._at_fork_reinit,  # type: ignore[attr-defined]
    )
