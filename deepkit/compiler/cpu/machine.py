"""From LLVM's text to code in memory, through llvmlite and the cache.

All of llvmlite's objects have a `__del__`, so the functions that make them are `uninterrupted`.
"""

from __future__ import annotations

import ctypes
import functools
import hashlib
import os
import threading
from collections.abc import Sequence
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from deepkit.compiler import cache
from deepkit.compiler.cpu.code import ENTRY
from deepkit.compiler.cpu.target import Target, thread_count
from deepkit.core.errors import one_of
from deepkit.core.interrupts import uninterrupted

VERSION = llvmlite.__version__
_OLDEST_LLVM = 20
_C_LIBRARY = ctypes.CDLL("ucrtbase" if os.name == "nt" else None)

_lock = threading.RLock()
_addresses: dict[str, int] = {}


@functools.cache
@uninterrupted()
def start() -> Any:
    """Return the engine that holds all machine code. Raises where there can be none."""
    if llvm.llvm_version_info[0] < _OLDEST_LLVM:
        raise RuntimeError(f"llvmlite {llvmlite.__version__} is too old")
    llvm.check_jit_execution()
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    for name in ("memset", "memcpy", "floor", "floorf", "rint", "rintf"):  # LLVM may call these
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


@functools.cache
def _code_generator(triple: str, cpu: str, features: str, effort: int) -> Any:
    start()
    if "+avx512f" in features.split(","):
        features += ",-prefer-256-bit"
    return llvm.Target.from_triple(triple).create_target_machine(
        cpu, features, opt=effort, jit=True
    )


@uninterrupted()
def assemble(source: str, target: Target, effort: int = 2) -> bytes:
    """Return the object code for a module. Loops come vectorized, so few passes are needed."""
    generator = _code_generator(target.triple, target.cpu, target.features, effort)
    with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        module.triple, module.data_layout = target.triple, str(generator.target_data)
        module.verify()
        options = llvm.create_pipeline_tuning_options(speed_level=1)
        with (
            llvm.create_pass_builder(generator, options) as builder,
            llvm.create_new_module_pass_manager() as passes,
        ):
            passes.add_sroa_pass()
            passes.add_simplify_cfg_pass()
            passes.run(module, builder)
        return generator.emit_object(module)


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


def compile_module(source: str, target: Target, effort: int = 2) -> tuple[str, int]:
    """Return the name and address of a module's function, compiling it only if it is new."""
    made_for = f"{VERSION} {target.triple} {target.cpu} {target.features} {effort}\n"
    name = "k" + hashlib.sha256((made_for + source).encode()).hexdigest()[:40]
    with _lock:
        if (address := find(name)) is None:
            code = assemble(source.replace(ENTRY, f"@{name}"), target, effort)
            cache.store(name, code)
            address = _add(name, code)
        return name, address


def load(sources: Sequence[str], target: Target) -> list[int]:
    return [compile_module(source, target)[1] for source in sources]


if hasattr(os, "register_at_fork"):  # a child must not inherit the engine halfway through a load
    os.register_at_fork(
        before=_lock.acquire,
        after_in_parent=_lock.release,
        after_in_child=_lock._at_fork_reinit,  # type: ignore[attr-defined]
    )
