"""The threads that help with compiled steps."""

import threading
import time

from deepkit.compiler.cpu import machine, pool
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
