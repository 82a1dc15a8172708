"""The processor that kernels are shaped for, and how many of its cores may be used."""

from __future__ import annotations

import math
import os
from pathlib import Path
from typing import NamedTuple

from deepkit.core.dtypes import DType


class Target(NamedTuple):
    """LLVM's name for a processor, and the few numbers that decide the shape of loops."""

    triple: str
    cpu: str
    features: str
    vector_bytes: int
    registers: int
    threads: int

    @classmethod
    def of(cls, triple: str, cpu: str, features: str, threads: int) -> Target:
        """Describe a processor from LLVM's list of its features, such as "+avx2,+fma"."""
        present = set(features.split(","))
        if "+avx512f" in present:
            vectors = 64, 32
        elif "+avx" in present:
            vectors = 32, 16
        else:
            vectors = 16, 32 if triple.startswith(("aarch64", "arm64")) else 16
        return cls(triple, cpu, features, *vectors, threads)

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def converts_float16(self) -> bool:
        return self.is_arm or "+f16c" in self.features

    @property
    def multiplies_pairs(self) -> bool:
        """Whether it is known to multiply pairs of bfloat16s as fast as single floats.

        Intel's processors have the instruction too, but the recent ones take longer with it.
        """
        if self.is_arm:
            return self.cpu.startswith(("neoverse-v", "neoverse-n2", "neoverse-n3"))
        return "+avx512bf16" in self.features and self.cpu.startswith(("znver4", "znver5"))

    def lanes(self, dtype: DType) -> int:
        """Return how many elements a vector holds. Narrow dtypes keep step with float32."""
        return self.vector_bytes // max(dtype.itemsize, 4)


def thread_count() -> int:
    """Return `DEEPKIT_THREADS`, or else the number of cores that this process is allowed."""
    if chosen := os.environ.get("DEEPKIT_THREADS"):
        if not chosen.strip().isdecimal() or not 1 <= int(chosen) <= 1024:
            raise ValueError(f"DEEPKIT_THREADS must be from 1 to 1024, but is {chosen!r}.")
        return int(chosen)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, cgroup_quota(Path("/sys/fs/cgroup")) or cores or 1)


def cgroup_quota(root: Path) -> int | None:
    """Return the cores' worth of time that a container may use, if that is limited."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = map(int, " ".join((root / name).read_text() for name in names).split())
        except (OSError, ValueError):  # no such file, or "max"
            continue
        if quota > 0:
            return math.ceil(quota / period)
    return None
