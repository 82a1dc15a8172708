"""Batches that the user's own class makes, by their number."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from deepkit.configs.arguments import integer
from deepkit.core.aliases import Nest
from deepkit.core.errors import warn
from deepkit.data.threads import ahead, has_threads
from deepkit.random.generator import fresh_seed, set_random_seed


class PyDataset:
    """The base of a data set that defines `__len__`, and `__getitem__` for a whole batch.

    `fit` takes the batches in a new order in each epoch, unless `shuffle=False`. With several
    `workers`, or with `use_multiprocessing`, threads or processes make up to `max_queue_size`
    batches ahead, or for 0 one each. An endless data set gives None as `num_batches`.

    >>> class Squares(deepkit.utils.PyDataset):
    ...     def __len__(self):
    ...         return 3
    ...
    ...     def __getitem__(self, index):
    ...         x = np.arange(2 * index, 2 * index + 2)
    ...         return x, x**2
    >>> [y.tolist() for x, y in Squares()]
    [[0, 1], [4, 9], [16, 25]]
    """

    # Classes written for Keras 2 don't call `__init__`.
    workers, use_multiprocessing, max_queue_size = 1, False, 10

    def __init__(
        self, workers: int = 1, use_multiprocessing: bool = False, max_queue_size: int = 10
    ) -> None:
        self.workers = integer("workers", workers, 0)
        self.use_multiprocessing = use_multiprocessing
        self.max_queue_size = integer("max_queue_size", max_queue_size, 0)

    def __getitem__(self, index: int) -> Nest:
        raise NotImplementedError(
            f"{type(self).__name__} needs `__getitem__(self, index)`, which returns a batch."
        )

    @property
    def num_batches(self) -> int | None:
        """The number of batches, or None if there is no end to them."""
        if not hasattr(self, "__len__"):
            raise NotImplementedError(
                f"{type(self).__name__} needs `__len__`, which returns the number of batches. If "
                "it is endless, give it a property `num_batches` that is None."
            )
        return self.__len__()

    def __iter__(self) -> Iterator[Nest]:
        try:
            order = order_of(self, shuffle=False)
        except NotImplementedError:  # `fit` needs to be told, but a loop can `break`
            order = itertools.count()
        return map(self.__getitem__, order)

    def on_epoch_begin(self) -> None:
        """Called before each epoch."""

    def on_epoch_end(self) -> None:
        """Called after each epoch: the place to shuffle the samples."""


Sequence = PyDataset


def order_of(dataset: PyDataset, shuffle: bool) -> Iterable[int]:
    """Return the numbers of the batches in one pass."""
    if (count := dataset.num_batches) is None:
        return itertools.count()
    return (
        np.random.default_rng(fresh_seed()).permutation(count).tolist() if shuffle else range(count)
    )


class Place(NamedTuple):
    """How far a pass has come."""

    order: list[int] | None  # of the batches, unless they are endless
    seed: int  # for the worker processes
    given: int = 0


def new_pass(dataset: PyDataset, shuffle: bool) -> Place:
    order = None if dataset.num_batches is None else [*order_of(dataset, shuffle)]
    return Place(order, fresh_seed() if dataset.use_multiprocessing and dataset.workers else 0)


def batches_from(dataset: PyDataset, place: Place) -> Iterator[Nest]:
    """Yield the rest of a pass, made by as many workers as the data set asks for."""
    order = itertools.count(place.given) if place.order is None else place.order[place.given :]
    if not _has_workers(dataset):
        yield from map(dataset.__getitem__, order)
        return
    from concurrent import futures

    pool: futures.Executor
    if dataset.use_multiprocessing:
        pool = futures.ProcessPoolExecutor(dataset.workers, None, _adopt, (dataset,))
        jobs = (pool.submit(_batch_in_process, index, place.seed + index) for index in order)
    else:
        pool = futures.ThreadPoolExecutor(dataset.workers)
        jobs = (pool.submit(dataset.__getitem__, index) for index in order)
    try:
        yield from ahead(jobs, dataset.max_queue_size or dataset.workers)
    except (futures.BrokenExecutor, BrokenPipeError) as error:
        if dataset.use_multiprocessing and _workers_start_afresh():
            error.add_note(
                "Here each worker process runs the script again. If the training isn't under "
                '`if __name__ == "__main__":`, put it there, or leave out `use_multiprocessing`.'
            )
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _has_workers(dataset: PyDataset) -> bool:
    # A pool of processes needs threads too.
    if dataset.workers <= (0 if dataset.use_multiprocessing else 1) or not has_threads():
        return False
    kind = type(dataset)
    is_in_notebook = kind.__module__ == "__main__" and not hasattr(
        sys.modules["__main__"], "__file__"
    )
    is_hidden = is_in_notebook or "<locals>" in kind.__qualname__
    if dataset.use_multiprocessing and is_hidden and _workers_start_afresh():
        warn(
            f"Worker processes start afresh here, and can't find {kind.__name__}, which is defined "
            "in a notebook or a function. So this process makes the batches. To use the workers, "
            "define the class at the top level of a .py file, or leave out `use_multiprocessing`."
        )
        return False
    return True


def _workers_start_afresh() -> bool:
    """They do on Windows and macOS, and from Python 3.14 on. A forked one inherits everything."""
    import multiprocessing

    return multiprocessing.get_start_method() != "fork"


_adopted: PyDataset  # a worker process gets its copy once, rather than with each job


def _adopt(dataset: PyDataset) -> None:
    global _adopted
    _adopted = dataset


def _batch_in_process(index: int, seed: int) -> Any:
    set_random_seed(seed)  # or all workers would draw the same numbers, and again in each epoch
    return _adopted[index]
