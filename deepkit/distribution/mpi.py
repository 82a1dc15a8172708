"""The processes of an MPI job. Whatever goes wrong in one ends them all, and never hangs them."""

from __future__ import annotations

import atexit
import functools
import importlib
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

from deepkit.core.aliases import Array
from deepkit.core.devices import device_of, is_device_array
from deepkit.core.world import World
from deepkit.distribution import startup
from deepkit.distribution.nccl import Nccl

_LEFT, _DONE = 1, 2  # tags of the messages that aren't collective
_WATCH_SECONDS = 0.2


class MpiWorld(World):
    """Arrays on the host travel by MPI, and arrays on GPUs by NCCL."""

    def __init__(self, mpi: Any) -> None:
        self._mpi, self._all, self._notes = mpi, mpi.COMM_WORLD.Dup(), mpi.COMM_WORLD.Dup()
        self.rank, self.size = self._all.rank, self._all.size
        self._collectives = 0  # how many this process has entered
        self._awaits_first = False
        self._nccl: Nccl | None = None
        sys.excepthook = self._fail
        atexit.register(self._leave)
        self._leaving = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="deepkit-mpi", daemon=True)
        if mpi.Query_thread() == mpi.THREAD_MULTIPLE:
            self._watcher.start()
        machine = self._all.Split_type(mpi.COMM_TYPE_SHARED)
        startup.take_resources(machine.allgather(startup.Resources.own()), machine.rank)
        if self.rank:
            startup.fall_silent()

    def sum(self, array: Array) -> Any:
        if is_device_array(array):
            self._nccl = self._nccl or Nccl(self, device_of(array))
            self._collectives += 1
            return self._nccl.sum(array)
        self._collectives += 1
        total = np.array(array, order="C")
        self._all.Allreduce(self._mpi.IN_PLACE, total)
        return total

    def gather(self, item: object) -> list[Any]:
        self._collectives += 1
        return self._all.allgather(item)

    def broadcast(self, item: object) -> Any:
        self._collectives += 1
        return self._all.bcast(item)

    def once(self, action: Callable[[], None]) -> None:
        # This is no barrier, so that `if rank == 0: model.save(...)` works too.
        if self.rank:
            self._awaits_first = True
            while self._notes.recv(source=0, tag=_DONE) < self._collectives:
                pass  # that was for something that rank 0 did alone, earlier
            self._awaits_first = False
            return
        try:
            action()
        finally:
            self._tell_others(_DONE)

    def _tell_others(self, tag: int) -> None:
        for rank in set(range(self.size)) - {self.rank}:
            self._notes.send(self._collectives, rank, tag)  # so short a message doesn't block

    def _abort(self, message: str) -> None:
        sys.stdout.flush()
        print(message, file=sys.stderr, flush=True)
        time.sleep(_WATCH_SECONDS)  # the launcher must pass the text on before it kills the job
        self._mpi.COMM_WORLD.Abort(1)

    def _fail(self, *exception: Any) -> None:
        lines = "".join(traceback.format_exception(*exception))
        self._abort(f"Rank {self.rank} of {self.size} failed, which ends the job.\n{lines}")

    def _leave(self) -> None:
        self._leaving.set()
        if self._watcher.is_alive():
            self._watcher.join()
        if not self._mpi.Is_finalized():
            self._tell_others(_LEFT)

    def _watch(self) -> None:
        """End the job if this process waits for one that has left, as after `sys.exit`."""
        gone: dict[int, int] = {}  # how many collectives each has taken part in
        while not self._leaving.wait(_WATCH_SECONDS) and not self._mpi.Is_finalized():
            in_vain = self._awaits_first and 0 in gone  # its last note has had time to arrive
            status = self._mpi.Status()
            while (message := self._notes.improbe(tag=_LEFT, status=status)) is not None:
                gone[status.source] = message.recv()
            for rank, count in gone.items():
                if count < self._collectives or (in_vain and not rank):
                    self._abort(
                        f"Rank {rank} has ended while rank {self.rank} waits for it, so the job "
                        "ends. All processes must make the same calls of fit, evaluate and predict."
                    )


@functools.cache
def join(launched: int | None) -> MpiWorld:
    """Start MPI. `launched` is the number of processes that the launcher speaks of, if it does."""
    try:
        mpi = importlib.import_module("mpi4py.MPI")
    except (ImportError, RuntimeError) as error:
        raise RuntimeError(
            f"This process was started by an MPI launcher, but MPI can't be loaded ({error}). "
            "`pip install '.[mpi]'` brings mpi4py, and `pip install mpich` an MPI library."
        ) from None
    if launched not in (None, mpi.COMM_WORLD.size):
        library = " ".join(mpi.Get_library_version().splitlines()[0].split(",")[0].split())
        raise RuntimeError(
            f"The launcher started {launched} processes, but the MPI library ({library}) "
            f"sees {mpi.COMM_WORLD.size}, so they don't belong together. Use the `mpiexec` that "
            "came with the library; under Slurm, choose one of `srun --mpi=list`."
        )
    return MpiWorld(mpi)
