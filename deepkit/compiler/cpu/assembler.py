"""From LLVM's text to object code.

llvmlite lets one thread into LLVM at a time, so other cores can help only from processes of their
own. Those run this file as a script, which therefore imports nothing of deepkit.
"""

from __future__ import annotations

import contextlib
import functools
import os
import pickle
import subprocess
import sys
from typing import Any

import llvmlite.binding as llvm

Job = tuple[str, str, str, str, int]  # the text; the processor's triple, name and features; effort


# Colab's numba holds llvmlite at 0.44. Its LLVM 15 must be asked for pointers without types, and
# only its old kind of pass manager has the pass that turns cells into registers.
_IS_OLD = llvm.llvm_version_info[0] <= 15


def _new_context() -> Any:
    if _IS_OLD:
        return llvm.ContextRef(llvm.ffi.lib.LLVMPY_ContextCreate(True))
    return llvm.create_context()


def _tidy(module: Any, generator: Any) -> None:
    """Loops come vectorized, so few passes are needed."""
    if _IS_OLD:
        with llvm.create_module_pass_manager() as passes:
            passes.add_sroa_pass()
            passes.add_cfg_simplification_pass()
            passes.run(module)
        return
    options = llvm.create_pipeline_tuning_options(speed_level=1)
    with (
        llvm.create_pass_builder(generator, options) as builder,
        llvm.create_new_module_pass_manager() as passes,
    ):
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, builder)


@functools.cache
def _code_generator(triple: str, cpu: str, features: str, effort: int) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    if "+avx512f" in features.split(","):
        features += ",-prefer-256-bit"
    return llvm.Target.from_triple(triple).create_target_machine(
        cpu, features, opt=effort, jit=True
    )


def assemble(source: str, triple: str, cpu: str, features: str, effort: int) -> bytes:
    """Return the object code for a module."""
    generator = _code_generator(triple, cpu, features, effort)
    with _new_context() as context, llvm.parse_assembly(source, context) as module:
        module.triple, module.data_layout = triple, str(generator.target_data)
        module.verify()
        _tidy(module, generator)
        return generator.emit_object(module)


class Helper:
    """A process that assembles. If it can't start, or ends, that only costs time."""

    def __init__(self) -> None:
        self._process: Any = None
        if getattr(sys, "frozen", False):  # then the executable is the application itself
            return
        pipes: Any = {
            "stdin": subprocess.PIPE,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.DEVNULL,
        }
        with contextlib.suppress(Exception):  # a sandbox may refuse with any error
            settings = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
            self._process = subprocess.Popen(
                [sys.executable, "-P", __file__], env=settings, **pipes
            )

    def assemble(self, job: Job) -> bytes | None:
        if self._process is None:
            return None
        try:
            pickle.dump(job, self._process.stdin)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self.close()
            return None

    def close(self) -> None:
        if (process := self._process) is not None:
            self._process = None
            with contextlib.suppress(OSError), process:
                process.kill()


if __name__ == "__main__":
    with contextlib.suppress(EOFError):
        while True:
            pickle.dump(assemble(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.buffer.flush()
