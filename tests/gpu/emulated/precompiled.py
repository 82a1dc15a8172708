"""What CuPy's wheel brings as machine code, or from a further library: sorting, FFT and NCCL."""

import numpy as np

from tests.gpu.emulated.machine import machine


def _queue(name, work):
    import cupy

    machine.queue(cupy.cuda.get_current_stream().ptr, name, work)


def argsort(dtype, indices, data, keys, shape):
    """Thrust's sort, which is stable and waits for the GPU."""
    order, x = machine.array(indices, "int64", shape), machine.array(data, dtype, shape)
    _queue("Thrust", lambda: np.copyto(order, np.argsort(x, kind="stable")))
    machine.wait()


def fft(x):
    import cupy

    x = cupy.ascontiguousarray(x)
    y = cupy.empty_like(x)
    given, result = (machine.array(each.data.ptr, x.dtype, x.shape) for each in (x, y))
    _queue("cuFFT", lambda: np.copyto(result, np.fft.fft(given)))
    return y


def get_unique_id():
    return np.random.default_rng().bytes(128)


class NcclCommunicator:
    """MPI does the sums."""

    def __init__(self, ndev, commId, rank):
        from mpi4py import MPI

        self._all = MPI.COMM_WORLD.Dup()
        names, gpus = zip(*self._all.allgather((commId, machine.gpu)), strict=True)
        assert (ndev, rank, len(set(names))) == (self._all.size, self._all.rank, 1)
        assert len(set(gpus)) == ndev, "two ranks on one GPU"

    def allReduce(self, sendbuf, recvbuf, count, datatype, op, stream):
        from cupy.cuda import nccl

        assert op == nccl.NCCL_SUM
        names = ("float32", "float64", "int32")
        dtype = {getattr(nccl, f"NCCL_{name.upper()}"): name for name in names}[datatype]
        given, total = (machine.array(at, dtype, [count]) for at in (sendbuf, recvbuf))
        machine.queue(stream, "NCCL", lambda: self._all.Allreduce(given, total))
