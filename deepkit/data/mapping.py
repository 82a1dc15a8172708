"""How `Dataset.map` runs a function: compiled, in several threads, or as plain Python.

Which way is taken follows from the function and the elements, and is decided anew in each pass.
"""

from __future__ import annotations

import collections
import functools
import inspect
import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from deepkit.autodiff.mapping import map_at_once
from deepkit.compiler.jit import Compiled
from deepkit.compiler.state.guard import Guard, reach
from deepkit.core import nest
from deepkit.core.aliases import Function, Nest
from deepkit.core.devices import CPU, current_device
from deepkit.core.dtypes import STRING
from deepkit.core.levels import outside_levels
from deepkit.core.tensor import Readable, masked
from deepkit.data import threads
from deepkit.data.elements import as_element, as_tensors, combined, groups, map_parts, stack
from deepkit.ops.conversion import as_tensor
from deepkit.random.generator import random_bits, unseeded

if TYPE_CHECKING:
    from concurrent.futures import Executor

# A pass repays compiling from so many calls on. An element counts as one more for each 16 KiB.
_WORTH_COMPILING, _BYTES_PER_CALL = 256, 2**14
_TRACES = 3  # in a row that can't be kept. The first may only have built a layer.
_MOVES_ON = (Iterator, random.Random, np.random.Generator, np.random.RandomState)

# Elements, or positions and what fetches them; and how many there are.
_Source = tuple[Iterable[Any], Function | None, float | None]


def _result_of(function: Function, element: Nest) -> Nest:
    result = function(*element) if type(element) is tuple else function(element)
    if result is None:
        raise TypeError("The function given to `map` returned None. It needs a `return`.")
    is_several = isinstance(result, list) and any(hasattr(x, "shape") for x in result)
    return tuple(result) if is_several else result


def _through(functions: Sequence[Function], element: Nest) -> Nest:
    """Apply functions in turn. Each gets what it would get from a data set."""

    def plain(part: Nest) -> Nest:
        if any(isinstance(leaf, Readable) for leaf in nest.leaves(part)):
            return masked(as_tensor(part), None)
        return as_tensors(as_element(part))

    element = map_parts(plain, element)  # so its dicts are copies, too
    for function in functions:
        element = map_parts(plain, _result_of(function, element))
    return element


def _run(compiled: Compiled, element: Nest) -> Nest:
    with outside_levels():
        return as_element(compiled(element))


def _is_numbers(element: Nest) -> bool:
    return all(
        part is None or (isinstance(part, np.ndarray) and part.dtype != STRING)
        for part in nest.leaves(element)
    )


def _try_alone(function: Function, first_use: Callable[[], Nest]) -> tuple[Nest, bool]:
    """Return `first_use()`, and whether further uses of `function` may run side by side.

    They may not if they could meet in a variable, a random generator, or what this one changed.
    """
    guard = Guard([function])
    result = first_use()
    return result, guard.holds() and not _has_stream(function, guard)


def _has_stream(function: Function, guard: Guard) -> bool:
    """Say whether the results could depend on the order of the calls, whatever locks they take."""
    has_draws = guard.draws or guard.variables - {unseeded().state}
    return bool(has_draws) or any(isinstance(x, _MOVES_ON) for x in reach([function]))


def _expects_threads(function: Function) -> bool:
    """A function that names a lock or a queue guards its own state, and may wait for its peers."""
    try:
        names = inspect.getclosurevars(function)
    except (TypeError, ValueError):  # no plain function, or a name of its has no value yet
        return False
    named = [*names.nonlocals.values(), *names.globals.values()]
    has_lock = any(type(x).__module__ in ("_thread", "queue", "threading") for x in named)
    return has_lock and not _has_stream(function, Guard([function]))


def _next_seed() -> int:
    return int(random_bits((), None)[0])


class Mapper:
    """One `map`. It may use `workers` threads, or none if that is None."""

    def __init__(self, function: Function, workers: int | None) -> None:
        self.function, self.workers = function, workers
        self.compiled = Compiled(functools.partial(_through, (function,)))

    def __call__(self, element: Nest) -> Nest:
        with outside_levels():
            return as_element(_result_of(self.function, as_tensors(element)))


class Pass:
    """The results of one pass through a map."""

    def __init__(self, mapper: Mapper, elements: Iterable[Nest], length: float | None) -> None:
        self.mapper, self._stream, self._length = mapper, iter(elements), length or 0
        self.replays = False  # whether the latest call was compiled, and had no side effects

    def __iter__(self) -> Iterator[Nest]:
        mapper = self.mapper
        for count, element in enumerate(self._stream, 1):
            work = max(count, self._length) * (1 + threads.bytes_in(element) // _BYTES_PER_CALL)
            if mapper.workers or work >= _WORTH_COMPILING:
                self._stream = itertools.chain([element], self._stream)
                if self._may_compile(element):
                    yield from self._compiled()
                break
            yield mapper(element)
        if mapper.workers:
            yield from self._in_threads(mapper.workers)
        yield from map(mapper, self._stream)

    def _may_compile(self, element: Nest) -> bool:
        # On a GPU, eager ops don't make a step wait, as a compiled call in another thread would.
        is_on_cpu = current_device() == CPU
        return is_on_cpu and _is_numbers(element) and not Guard([self.mapper.function]).blind

    def _compiled(self) -> Iterator[Nest]:
        """Stop where compiling doesn't help: a trace for each call costs more than the call."""
        compiled, traces = self.mapper.compiled, 0
        for element in self._stream:
            result = _run(compiled, element) if _is_numbers(element) else self.mapper(element)
            self.replays = compiled.replays
            yield result
            traces = 0 if self.replays else traces + 1
            if traces == _TRACES:
                return

    def _in_threads(self, workers: int) -> Iterator[Nest]:
        mapper, stream = self.mapper, self._stream
        if _expects_threads(mapper.function):
            yield from threads.in_threads(mapper, stream, workers, None, _next_seed())
            return
        yield from map(mapper, itertools.islice(stream, 1))  # it may import and set up things
        for element in itertools.islice(stream, 1):
            result, is_safe = _try_alone(mapper.function, functools.partial(mapper, element))
            yield result
            if is_safe:
                size = threads.bytes_in((element, result))
                yield from threads.in_threads(mapper, stream, workers, size, _next_seed())


class BatchedMaps:
    """Maps before a step that reads ahead. One compiled call takes many elements through all."""

    def __init__(self, mappers: Sequence[Mapper], size: int) -> None:
        self.mappers, self.size = mappers, size
        body = functools.partial(_through, tuple(mapper.function for mapper in mappers))
        self.loop = Compiled(functools.partial(map_at_once, body))

    def batches(self, source: _Source, only_full: bool) -> Iterator[Nest]:
        for group in self._groups(*source, only_full):
            yield combined(stack, group) if type(group) is list else group

    def elements(self, source: _Source) -> Iterator[Nest]:
        for group in self._groups(*source, False):
            if type(group) is list:
                yield from group
                continue
            leaves, structure = nest.flatten(group)
            for row in range(self.size):  # copies, so that one row doesn't keep all in memory
                yield nest.unflatten(
                    structure, [x if x is None else x[row, ...].copy() for x in leaves]
                )

    def _groups(
        self, items: Iterable[Any], fetch: Function | None, length: float | None, only_full: bool
    ) -> Iterator[Nest]:
        """Yield one pass: lists of results, or batches of them."""
        stream, returned = iter(items), collections.deque[Any]()

        def one_by_one() -> Iterator[Any]:
            end = object()
            while (item := returned.popleft() if returned else next(stream, end)) is not end:
                yield fetch(item) if fetch else item

        passes: list[Pass] = []
        for mapper in self.mappers:
            passes.append(Pass(mapper, passes[-1] if passes else one_by_one(), length))
        is_loop_of_use = True
        # Single calls come first, since they build the layers and show what can be compiled.
        for results in groups(passes[-1], self.size, only_full):
            yield results
            while is_loop_of_use and all(each.replays for each in passes):
                group = list(itertools.islice(stream, self.size))
                if (batch := self._as_batch(group, fetch)) is None:
                    returned.extend(group)
                    break
                yield _run(self.loop, batch)
                is_loop_of_use = self.loop.replays

    def _as_batch(self, group: list[Any], fetch: Function | None) -> Nest:
        """Return None unless these are a full batch of numbers, all in the same shapes."""
        if len(group) < self.size:
            return None
        if fetch:
            return fetch(np.array(group))
        leaves, structure = nest.flatten(group[0])
        kind = _kind_of(leaves, structure)
        is_uniform = all(_kind_of(*nest.flatten(each)) == kind for each in group)
        return combined(stack, group) if is_uniform and _is_numbers(leaves) else None


def _kind_of(leaves: list[Any], structure: nest.Structure) -> object:
    return structure, [(getattr(x, "shape", None), getattr(x, "dtype", None)) for x in leaves]


def opened_in_threads(
    function: Function, streams: Iterator[Iterator[Nest]], pool: Executor
) -> Iterator[Iterator[Nest]]:
    """Have a pool read ahead in the streams that `function` opens, if they don't share state."""

    def begin() -> list[Iterator[Nest]]:
        return [itertools.chain([*itertools.islice(x, 1)], x) for x in itertools.islice(streams, 1)]

    first, is_safe = ([], True) if _expects_threads(function) else _try_alone(function, begin)
    for stream in itertools.chain(first, streams):
        yield threads.read_ahead(pool, stream, _next_seed()) if is_safe else stream
