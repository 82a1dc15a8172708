"""Where no thread can start, as in a browser, input is what it would be with them."""

import multiprocessing
import threading

import numpy as np
import pytest

import deepkit
from deepkit.data import Dataset


def forbid_threads(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)


def noisy(n):
    return int(n) + float(deepkit.random.uniform(()))


def squares():
    return Dataset.range(40).map(lambda n: int(n) ** 2, num_parallel_calls=2)


PIPELINES = {
    "prefetch": lambda: Dataset.range(9).map(noisy).prefetch(2),
    "abandoned": lambda: Dataset.range(9).map(noisy).prefetch(3).take(2),
    "map": lambda: Dataset.range(40).map(noisy, num_parallel_calls=2),
    "nested": lambda: squares().prefetch(1).shuffle(5).prefetch(2),
    "interleave": lambda: Dataset.range(3).interleave(lambda n: squares(), 2, num_parallel_calls=2),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_elements_and_draws_are_the_same(name, monkeypatch):
    def outcome():
        deepkit.utils.set_random_seed(1)
        return [float(x) for x in PIPELINES[name]()], noisy(0)

    expected = outcome()
    forbid_threads(monkeypatch)
    assert outcome() == expected


def test_an_error_waits_for_the_elements_before_it(monkeypatch):
    forbid_threads(monkeypatch)
    stream = iter(Dataset.range(4).map(lambda n: 2 // (2 - int(n))).prefetch(3))
    assert [int(next(stream)), int(next(stream))] == [1, 2]
    with pytest.raises(ZeroDivisionError):
        next(stream)


class Ones(deepkit.utils.PyDataset):
    def __len__(self):
        return 3

    def __getitem__(self, index):
        return np.ones((2, 1), "float32"), np.ones((2, 1), "float32")


def weight_after(data):
    model = deepkit.Sequential(
        [deepkit.layers.Dense(1, use_bias=False, kernel_initializer="zeros")]
    )
    model.compile(deepkit.optimizers.SGD(0.25), "mse", run_eagerly=True)
    model.fit(data, verbose=0)
    return model.get_weights()[0].item()


@pytest.mark.parametrize("use_multiprocessing", [False, True])
def test_fit_makes_the_batches_itself(use_multiprocessing, monkeypatch):
    forbid_threads(monkeypatch)
    assert weight_after(Ones(2, use_multiprocessing)) == 1 - 0.5**3


def test_a_class_that_fresh_processes_cannot_find_still_trains(monkeypatch):
    class Local(Ones):
        pass

    monkeypatch.setattr(multiprocessing, "get_start_method", lambda: "spawn")
    with pytest.warns(UserWarning, match="can't find Local"):
        assert weight_after(Local(2, use_multiprocessing=True)) == 1 - 0.5**3
