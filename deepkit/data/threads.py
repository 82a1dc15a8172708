"""Making elements in other threads, in an order and with random draws that no timing affects."""

from __future__ import annotations

import collections
import contextlib
import contextvars
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.levels import outside_levels
from deepkit.random.generator import own_seeds, spare_seeds

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

# How far threads read ahead follows from the elements' size alone, never from the number of cores:
# so a pass that is abandoned leaves the same random state on any machine.
_JOB_BYTES, _JOB_ITEMS = 2**22, 16  # handing over a job costs more than a small item does
_AHEAD_BYTES, _AHEAD_JOBS = 2**27, 32


def bytes_in(element: Nest) -> int:
    return sum(getattr(part, "nbytes", 0) for part in nest.leaves(element))


def ahead(jobs: Iterable[Future[Any]], count: int) -> Iterator[Nest]:
    """Yield the results of jobs in order, with `count` more of them always under way."""
    stream = iter(jobs)
    waiting = collections.deque(itertools.islice(stream, count))
    while waiting:
        waiting.extend(itertools.islice(stream, 1))
        yield waiting.popleft().result()


def has_threads() -> bool:
    """Say whether a thread can start. In a browser none can."""
    try:
        (trial := threading.Thread()).start()
    except RuntimeError:
        return False
    trial.join()
    return True


def _without_threads(prepare: Callable[[], object] | None) -> Executor:
    """Return a pool that does each job at once. It has its own context, as a thread would."""
    from concurrent.futures import Executor, Future

    context = contextvars.Context()
    if prepare:
        context.run(prepare)

    class AtOnce(Executor):
        def submit(self, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
            future: Future[Any] = Future()
            try:
                future.set_result(context.run(job, *args, **kwargs))
            except Exception as error:
                future.set_exception(error)
            return future

    return AtOnce()


@contextlib.contextmanager
def pool_of(workers: int, prepare: Callable[[], object] | None = None) -> Iterator[Executor]:
    """Start threads, and at the end wait for the jobs that they have been given."""
    if not has_threads():
        yield _without_threads(prepare)
        return
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(workers, "deepkit-data", prepare)
    try:
        yield pool
    finally:
        # The garbage collector may end an abandoned pass in a worker, which can't await itself.
        with contextlib.suppress(RuntimeError):
            pool.shutdown()


def prefetched(items: Iterable[Nest], count: int, seed: int) -> Iterator[Nest]:
    """Yield the same items, which another thread makes `count` ahead.

    The thread always gets exactly that far, so what it draws at random doesn't depend on timing.
    """
    stream, end = iter(items), object()
    with spare_seeds() as seeds, pool_of(1, lambda: own_seeds(seeds, seed)) as worker:
        for item in ahead((worker.submit(next, stream, end) for _ in itertools.count()), count):
            if item is end:
                return
            yield item


class _Run:
    """The next few items of a stream. An error waits until those before it have been read."""

    def __init__(self, items: Iterator[Nest], count: int) -> None:
        self.items: list[Nest] = []
        self.error: Exception | None = None
        try:
            self.items.extend(itertools.islice(items, count))
        except Exception as error:
            self.error = error

    def __iter__(self) -> Iterator[Nest]:
        yield from self.items
        if self.error:
            raise self.error


def _submit(pool: Executor, items: Iterator[Nest], count: int, seed: int) -> Future[_Run]:
    def job() -> _Run:
        with spare_seeds() as seeds, outside_levels():
            own_seeds(seeds, seed)
            return _Run(items, count)

    return pool.submit(contextvars.copy_context().run, job)


def _items_per_job(size: int) -> int:
    return min(max(_JOB_BYTES // max(size, 1), 1), _JOB_ITEMS)


def in_threads(
    function: Callable[[Any], Nest],
    items: Iterable[Any],
    workers: int,
    size: int | None,
    seed: int = 0,
) -> Iterator[Nest]:
    """Yield `function(item)` for each item, in order. A call holds about `size` bytes, if known."""
    size = _JOB_BYTES if size is None else size
    stream, most = iter(items), _items_per_job(size)
    at_once = min(max(_AHEAD_BYTES // max(most * size, 1), 2), _AHEAD_JOBS)
    is_wanted = True

    def jobs(pool: Executor) -> Iterator[Future[_Run]]:
        for number in itertools.count():
            count = min(1 + number // _AHEAD_JOBS * 2, most)  # so that a few slow calls overlap too
            run = _Run(stream, count)
            wanted = itertools.takewhile(lambda _: is_wanted, run)
            yield _submit(pool, map(function, wanted), count + 1, seed + number)
            if len(run.items) < count:
                return

    with pool_of(workers) as pool:
        try:
            for run in ahead(jobs(pool), at_once):
                yield from run
        finally:
            is_wanted = False


def read_ahead(pool: Executor, items: Iterator[Nest], seed: int) -> Iterator[Nest]:
    """Yield the same items. The pool reads a few while those before them are used."""

    def rest(job: Future[_Run], count: int) -> Iterator[Nest]:
        for number in itertools.count(1):
            run = job.result()
            if len(run.items) < count:
                yield from run
                return
            count = _items_per_job(bytes_in(run.items[0]))
            job = _submit(pool, items, count, seed + number)
            yield from run

    return rest(_submit(pool, items, 1, seed), 1)
