"""Threads, Ctrl-C, a full cache and a full memory."""

import contextlib
import gc
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from llvmlite.binding import ffi

import deepkit
from deepkit import layers, ops
from deepkit.compiler import cache


@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_tensor_that_is_read_during_a_step_never_changes(elsewhere):
    count, reads = deepkit.Variable(np.zeros(4, "float32")), []

    def read():
        tensor = count.value
        reads.append((tensor, tensor.numpy()))

    def pause(x):
        with contextlib.suppress(TimeoutError):
            reader.submit(read).result(timeout=0.05) if elsewhere else read()
        return x

    op = deepkit.define_op("pause", pause, vjp=lambda dy, y, x: dy, shape=lambda x: x.shape)
    step = deepkit.jit(lambda x: count.assign_add(op(x)))
    with ThreadPoolExecutor(1) as reader:
        for _ in range(3):
            step(np.ones(4, "float32"))
    assert count.numpy().tolist() == [3] * 4 and len(reads) >= 3
    assert all((tensor.numpy() == at_first).all() for tensor, at_first in reads)


def test_ctrl_c_arrives_from_inside_each_of_llvms_finalizers(monkeypatch):
    finalize, count = ffi.ObjectRef.__del__, [0]

    def finalize_under_ctrl_c(self):
        count[0] += 1
        signal.raise_signal(signal.SIGINT)
        finalize(self)

    deepkit.jit(ops.tanh)(np.ones(3, "float32"))
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr(ffi.ObjectRef, "__del__", finalize_under_ctrl_c)
    try:
        with pytest.raises(KeyboardInterrupt):
            deepkit.jit(lambda x: ops.tanh(x) + 0.123)(np.ones(59, "float32"))
        gc.collect()  # one that was left for later would be reported as an ignored exception
    finally:
        monkeypatch.undo()
        signal.signal(signal.SIGINT, usual)
    assert count[0]


def test_the_cache_keeps_what_was_used_last(tmp_path, monkeypatch):
    monkeypatch.setenv("DEEPKIT_CACHE", str(tmp_path))
    (tmp_path / "table.csv").write_text("1,2")
    for number in range(6):
        cache.store(f"k{number}", bytes(30_000))
        os.utime(tmp_path / "kernels" / f"k{number}", (time.time() - 99 + number,) * 2)
    assert cache.load("k0") == bytes(30_000)
    monkeypatch.setattr(cache, "MOST_BYTES", 100_000)
    cache.store("new", bytes(30_000))
    assert {path.name for path in tmp_path.rglob("[kt]?*")} == {"k0", "k5", "kernels", "table.csv"}
    assert cache.load("new")


def without_room(*args, **kwargs):
    raise MemoryError("no room")


@pytest.mark.parametrize(
    ("units", "samples", "cause"),
    [(50, 2, "/wide/kernel'"), (1, 999, "batch_size"), (1, 1, "shrink")],
)
def test_lack_of_memory_is_blamed_on_what_takes_it(units, samples, cause):
    model = deepkit.Sequential([deepkit.Input((9,)), layers.Dense(units, name="wide")])
    model.compile("sgd", without_room)
    with pytest.raises(MemoryError, match=cause) as caught:
        model.train_on_batch(np.ones((samples, 9)), np.ones((samples, units)))
    assert ("batch_size" in str(caught.value)) == (cause == "batch_size")


def test_a_weight_that_does_not_fit_is_named():
    model = deepkit.Sequential([layers.Dense(7, kernel_initializer=without_room)])
    with pytest.raises(MemoryError, match=r"'kernel', of shape \(3, 7\)"):
        model.predict(np.ones((2, 3)))


def test_subnormals_are_flushed_only_while_a_step_runs():
    tiny = np.full(1, 1e-30, "float32")
    assert 0 <= deepkit.jit(lambda x: x * 1e-10)(tiny) <= tiny * np.float32(1e-10) != 0
