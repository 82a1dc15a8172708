"""A large result's memory is used again, but only once nothing refers to it."""

import numpy as np
import pytest

import deepkit
from deepkit.compiler.cpu import recycling

SHAPE, FLOAT = (301, 200), np.dtype("float32")


@pytest.mark.parametrize(
    "hold", [lambda y: y, lambda y: y[5:].T, np.asarray, lambda y: np.asarray(y)[1].data]
)
def test_a_result_that_is_held_in_any_way_never_changes(hold):
    add = deepkit.jit(lambda x: x + 1)
    held = hold(add(np.zeros(SHAPE, FLOAT)))
    for number in range(1, 4):
        assert (np.asarray(add(np.full(SHAPE, number, FLOAT))) == number + 1).all()
    assert (np.asarray(held) == 1).all()


def test_a_dropped_one_is_used_again_up_to_a_limit(monkeypatch):
    monkeypatch.setattr(recycling, "_pool", pool := recycling._Pool())
    monkeypatch.setattr(recycling, "MOST_IDLE", 3 * np.empty(SHAPE, FLOAT).nbytes)
    address = recycling.empty(SHAPE, FLOAT).ctypes.data
    assert [block.ctypes.data for block in pool.idle] == [address]
    arrays = [recycling.empty(SHAPE, FLOAT) for _ in range(5)]
    assert (arrays[0].ctypes.data, pool.idle) == (address, [])
    arrays.clear()
    assert len(pool.idle) == 3
