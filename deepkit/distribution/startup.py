"""What a process arranges once it knows the others: cores, GPU, random state and silence."""

from __future__ import annotations

import os
import random
import sys
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deepkit.compiler.cpu.target import thread_count
from deepkit.core import devices, gpus
from deepkit.core.world import World
from deepkit.random import generator


class Resources(NamedTuple):
    """What a process may use of its machine."""

    cores: frozenset[int]
    visible_gpus: str | None

    @classmethod
    def own(cls) -> Resources:
        has_affinity = hasattr(os, "sched_getaffinity")
        cores = os.sched_getaffinity(0) if has_affinity else range(os.cpu_count() or 1)
        return cls(frozenset(cores), os.environ.get("CUDA_VISIBLE_DEVICES"))


def take_resources(neighbours: Sequence[Resources], place: int) -> None:
    """Take this process's part of a machine, given what each process on it may use."""
    own = neighbours[place]
    if not os.environ.get("DEEPKIT_THREADS"):
        fair = sum(1 / sum(core in other.cores for other in neighbours) for core in own.cores)
        # A container's quota counts for all its processes together.
        threads = min(fair, thread_count() * fair / len(own.cores))
        os.environ["DEEPKIT_THREADS"] = str(max(int(threads + 1e-6), 1))
    wish = os.environ.get("DEEPKIT_DEVICE", "").strip().lower()
    # Without asking for the default device, which would open GPU 0 in every process.
    if wish in ("", "gpu", "cuda") and devices.may_have_gpu() and not gpus.absence():
        rivals = [other.visible_gpus == own.visible_gpus for other in neighbours]
        if sum(rivals) > (count := gpus.cupy().cuda.runtime.getDeviceCount()):
            raise RuntimeError(
                f"{sum(rivals)} processes on this machine see the same {count} GPUs, but each "
                "needs one of its own. Start one process for each GPU, or set DEEPKIT_DEVICE=cpu."
            )
        os.environ["DEEPKIT_DEVICE"] = f"gpu:{sum(rivals[:place])}"
        devices.default_device.cache_clear()


def fall_silent() -> None:
    """Leave printing and warning to rank 0. Errors still show."""
    sys.stdout.flush()
    sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    warnings.showwarning = lambda *details, **more: None


def share_random_state(world: World) -> None:
    """Make unseeded draws, and so shuffling and augmentation, those of rank 0."""
    own = random.getstate(), np.random.get_state(), generator.unseeded().state.numpy()
    python, numpy, ours = world.broadcast(own)
    random.setstate(python)
    np.random.set_state(numpy)
    generator.unseeded().state.assign(ours)
