"""The threads that help with compiled steps."""

import ctypes
import threading
import time

import numpy as np

from deepkit.compiler.cpu import machine, pool
from deepkit.compiler.cpu.layout import StageHeader
from deepkit.compiler.cpu.runtime import Board


def test_a_thread_on_its_way_to_sleep_joins_a_step_that_has_begun():
    threads, has_joined = pool.Pool(machine.host_target()._replace(threads=2)), threading.Event()

    def work(address, number):  # a step begins just after the first call has stopped spinning
        if threads._board[Board.BUSY]:
            has_joined.set()
        threads._board[Board.BUSY] = not has_joined.is_set()

    threads._work = work
    while not threads._sleepers:
        time.sleep(0.001)
    threads._sleepers.pop().release()
    assert has_joined.wait(30)


def run_stage(threads, kernel, units, chunks):
    """Run one stage whose kernel is a Python function of `(begin, end)`."""
    native = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)(lambda _, *span: kernel(*span))
    call = ctypes.cast(native, ctypes.c_void_p).value, 0, 0
    header = StageHeader(len(StageHeader._fields) + len(call), units, 1, chunks, 1, 1, 1)
    table, fault = np.array([*header, *call, 0], "int64"), ctypes.c_int64()
    threads.run(table.ctypes.data, 0, ctypes.addressof(fault), in_parallel=True)


def test_a_thread_that_is_far_behind_offers_its_task_whose_chunks_still_run_once_and_in_order():
    threads = pool.Pool(machine.host_target()._replace(threads=2))
    for _ in range(5):
        while not threads._sleepers:
            time.sleep(0.001)
        order, has_begun, news = [], threading.Event(), threads._board[Board.NEWS]

        def kernel(begin, end, order=order, has_begun=has_begun):
            if begin == 0:
                has_begun.wait(30)
            elif begin == 4:  # the second task's first chunk outlasts the whole first task
                has_begun.set()
                while not threads._board[Board.DONE]:
                    time.sleep(0.001)
            order.append((begin, end))

        run_stage(threads, kernel, units=8, chunks=4)
        assert order == [(n, n + 1) for n in range(8)]
        assert threads._board[Board.NEWS] == news + 2  # the stage, and one offer


def test_where_no_thread_can_start_the_caller_does_all_tasks(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    threads, begins = pool.Pool(machine.host_target()._replace(threads=3)), []
    run_stage(threads, lambda begin, end: begins.append(begin), units=7, chunks=3)
    assert begins == [*range(7)]
