"""Sums over the GPUs of all processes."""

from __future__ import annotations

import importlib
from typing import Any

from deepkit.core import gpus
from deepkit.core.aliases import Array
from deepkit.core.devices import selected
from deepkit.core.world import World


class Nccl:
    """A communicator. MPI only carries its identifier."""

    def __init__(self, world: World, gpu: str) -> None:
        self._nccl, self._gpu = importlib.import_module("cupy.cuda.nccl"), gpu
        if not self._nccl.available:
            raise RuntimeError(
                "Training on several GPUs needs NCCL: `pip install nvidia-nccl-cu13`."
            )
        name = world.broadcast(None if world.rank else self._nccl.get_unique_id())
        with selected(gpu):
            self._communicator = self._nccl.NcclCommunicator(world.size, name, world.rank)

    def sum(self, array: Array) -> Any:
        """Queue the sum on the current stream, between two of a step's graphs."""
        xp, kind = gpus.cupy(), getattr(self._nccl, f"NCCL_{array.dtype.name.upper()}")
        with selected(self._gpu):
            given, total = xp.ascontiguousarray(array), xp.empty(array.shape, array.dtype)
            stream = xp.cuda.get_current_stream().ptr
            pointers = given.data.ptr, total.data.ptr
            self._communicator.allReduce(*pointers, array.size, kind, self._nccl.NCCL_SUM, stream)
        return total
