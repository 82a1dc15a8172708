"""Streams of elements, regrouped and mixed: what the rarer steps of a `Dataset` do."""

from __future__ import annotations

import bisect
import functools
import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from deepkit.core import nest
from deepkit.core.aliases import Function, Nest
from deepkit.core.dtypes import STRING
from deepkit.core.tensor import bytes_of
from deepkit.data import elements
from deepkit.ops.ragged import RaggedTensor

_END = object()


def rebatched(batches: Iterable[Nest], sizes: Sequence[int], only_full: bool) -> Iterator[Nest]:
    """Cut the rows of all batches anew, into batches of each of `sizes` in turn."""

    def join(parts: Sequence[Any]) -> Any:
        is_ragged = isinstance(parts[0], RaggedTensor)
        return RaggedTensor.concatenate(parts) if is_ragged else np.concatenate(parts)

    turns, held = itertools.cycle(sizes), []
    lacking = next(turns)
    for batch in batches:
        start, count = 0, elements.count_rows(batch)
        while start < count:
            end = min(start + lacking, count)
            held.append(elements.rows(batch, np.arange(start, end)))
            start, lacking = end, lacking - (end - start)
            if not lacking:
                yield elements.combined(join, held)
                held, lacking = [], next(turns)
    if held and not only_full:
        yield elements.combined(join, held)


def by_key(
    items: Iterable[Nest], key_of: Callable[[Nest], int], size_for: Callable[[int], int]
) -> Iterator[tuple[int, list[Nest]]]:
    """Yield each key's group whenever it is full, and at the end the others, by their keys."""
    groups: dict[int, list[Nest]] = {}
    for item in items:
        groups.setdefault(key := key_of(item), []).append(item)
        if len(groups[key]) >= size_for(key):
            yield key, groups.pop(key)
    yield from sorted(groups.items(), key=lambda pair: pair[0])


@dataclass
class Buckets:
    """Batches elements of similar lengths. `padding` is None, or the shapes and the values."""

    length_func: Function
    bounds: list[int]
    sizes: list[int]
    padding: tuple[Nest, Nest] | None
    pads_to_bound: bool

    def __post_init__(self) -> None:
        if len(self.sizes) != len(self.bounds) + 1 or self.bounds != sorted(self.bounds):
            raise ValueError(
                "The boundaries must rise, and need one batch size more than they are."
            )

    def batches(self, items: Iterable[Nest], only_full: bool) -> Iterator[Nest]:
        for bucket, group in by_key(
            items, lambda x: bisect.bisect(self.bounds, self._length(x)), self.sizes.__getitem__
        ):
            if len(group) == self.sizes[bucket] or not only_full:
                yield self._joined(bucket, group)

    def _length(self, element: Nest) -> int:
        return int(elements.call(self.length_func, element))

    def _joined(self, bucket: int, group: list[Nest]) -> Nest:
        if self.padding is None:
            return elements.combined(elements.stack, group)
        stack: Function = elements.stack_padded
        if self.pads_to_bound:
            if bucket == len(self.bounds):
                raise ValueError(
                    f"To be padded to a boundary, lengths must be below {self.bounds}."
                )
            lengths = [*map(self._length, group)]
            stack = functools.partial(elements.stack_to, self.bounds[bucket] - 1, lengths)
        return elements.combined(stack, group, *self.padding)


def scanned(items: Iterable[Nest], state: Nest, function: Function) -> Iterator[Nest]:
    """Yield each `result` of `state, result = function(state, item)`."""
    for item in items:
        pair = elements.call(function, (state, item))
        if not isinstance(pair, (tuple, list)) or len(pair) != 2:
            raise TypeError("`scan`'s function must return a pair: `(state, element)`.")
        state, result = elements.as_element(tuple(pair))
        yield result


def chances(weights: Any, count: int) -> list[float]:
    """Return the weights of so many data sets, which are equal for None."""
    given = np.ones(count) if weights is None else np.asarray(weights, float)
    if given.shape != (count,) or not (count and given.min() >= 0 < given.sum()):
        raise ValueError(
            f"`weights` needs a number from 0 up for each of the {count} data sets, but is {given}."
        )
    return given.tolist()


def chosen(streams: list[Iterator[Nest]], choices: Iterable[int], stops: bool) -> Iterator[Nest]:
    """Take each element from the stream with the next number. One that has ended is passed over."""
    ended = set()
    for choice in choices:
        if not 0 <= choice < len(streams):
            raise ValueError(f"There are {len(streams)} data sets, so {choice} chooses none.")
        if (item := next(streams[choice], _END)) is not _END:
            yield item
            continue
        ended.add(choice)
        if stops or len(ended) == len(streams):
            return


def sampled(
    streams: list[Iterator[Nest]], weights: Iterable[Any], generator: random.Random, stops: bool
) -> Iterator[Nest]:
    """Take each element from a stream that is drawn by the next weights, among those left."""
    is_left = [True] * len(streams)
    for each in weights:
        while any(chances := [weight * left for weight, left in zip(each, is_left, strict=True)]):
            (choice,) = generator.choices(range(len(streams)), chances)
            if (item := next(streams[choice], _END)) is not _END:
                yield item
                break
            if stops:
                return
            is_left[choice] = False
        else:
            return


def distinct(items: Iterable[Nest]) -> Iterator[Nest]:
    """Yield the elements that haven't come before."""
    seen = set()
    for item in items:
        parts = [bytes_of(x) if x.dtype == STRING else x for x in nest.leaves(item)]
        if (key := tuple((part.shape, *part.ravel().tolist()) for part in parts)) not in seen:
            seen.add(key)
            yield item


def resampled(
    labelled: Iterable[tuple[int, Nest]], target: np.ndarray, initial: Any, generator: random.Random
) -> Iterator[Nest]:
    """Drop elements at random, so that their classes occur as `target` says."""
    counts = np.full(len(target), 10.0)  # as if each class had been seen a few times
    for label, item in labelled:
        if not 0 <= label < len(target):
            raise ValueError(f"`target_dist` has {len(target)} classes, but got class {label}.")
        counts[label] += 1
        ratios = target / np.maximum(counts if initial is None else initial, 1e-30)
        if generator.random() * ratios.max() < ratios[label]:
            yield np.asarray(label, "int32"), item
