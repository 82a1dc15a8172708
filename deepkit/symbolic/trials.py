"""Sizes that stand in for None. A size that stays the same in all trials that work is known."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

Sizes = tuple[int, ...]  # one for each unknown axis; the last is for sizes that data decide

# The first length leaves room for any likely kernel and divides by the likely strides. The others
# are for layers with a limit, such as a table of positions.
BATCH, LENGTHS = 2, (240, 16, 4, 1)
_LARGE = 5040  # every number up to 10 divides it
_MOST_TRIALS = 64


class Trials:
    """Runs `attempt` on sizes for the unknown `axes`, and keeps the results of those that work.

    `hints` are numbers that an unknown size may have to match, exceed or be a multiple of. Unless
    it `may_fix_batch`, code that works for one batch size only is taken for a mistake.
    """

    def __init__(
        self,
        attempt: Callable[[Sizes], Any],
        axes: Sequence[int],
        hints: Iterable[int],
        may_fix_batch: bool,
    ) -> None:
        self.attempt, self.may_fix_batch = attempt, may_fix_batch
        self.is_batch = [axis == 0 for axis in axes] + [False]
        self.hints = list(dict.fromkeys(filter(None, hints)))
        self.results: dict[Sizes, Any] = {}
        self.errors: dict[Sizes, Exception] = {}

    def works(self, sizes: Sizes) -> bool:
        if sizes not in self.results and sizes not in self.errors:
            try:
                self.results[sizes] = self.attempt(sizes)
            except (ValueError, IndexError) as error:
                self.errors[sizes] = error
        return sizes in self.results

    def _alike(self, batch: int, length: int) -> Sizes:
        return tuple(batch if is_batch else length for is_batch in self.is_batch)

    def search(self) -> bool:
        """Find sizes that work, and then others that differ from them wherever they can."""
        found = next(filter(self.works, itertools.islice(self._candidates(), _MOST_TRIALS)), None)
        if found is None:
            return False
        pairs = zip(found, self.is_batch, strict=True)
        if self.works(tuple(n + 1 if is_batch else 2 * n for n, is_batch in pairs)):
            return True
        # Axes that must stay alike change together: all of them, those of a kind, or just one.
        places = range(len(found))
        batch = {place for place in places if self.is_batch[place]}
        for group in [set(places), batch, set(places) - batch, *({place} for place in places)]:
            for factor in (2, 1 / 2, 0):
                sizes = (max(int(n * factor), 1) if p in group else n for p, n in enumerate(found))
                if (changed := tuple(sizes)) != found and self.works(changed):
                    break
        batches = {tuple(sizes[place] for place in batch) for sizes in self.results}
        batches.discard((1,) * len(batch))  # that one broadcasts with anything
        return self.may_fix_batch or not batch or len(batches) > 1

    def _candidates(self) -> Iterator[Sizes]:
        yield from (self._alike(BATCH, length) for length in LENGTHS)
        if len(self.is_batch) == 1:
            return
        # An error names the sizes that didn't fit, also those that only the code itself knows.
        told = [int(n) for n in re.findall(r"\b[1-9]\d{0,8}\b", str(self.first_error))]
        numbers = [n for n in dict.fromkeys(self.hints + told) if n not in (LENGTHS[0], BATCH)]
        large = math.lcm(_LARGE, *(n + 1 for n in numbers if n >= _LARGE))
        yield from (self._alike(*pair) for pair in [(BATCH, large), (large, LENGTHS[0])])
        for n in numbers:
            yield from (self._alike(*pair) for pair in [(BATCH, n), (n, LENGTHS[0]), (n, n)])
        # A reshape needs as many elements as some of those numbers multiply to.
        factors = self.hints + told
        runs = (factors[start : start + count] for count in (2, 3) for start in range(len(factors)))
        whole = (product // n for product in map(math.prod, runs) for n in [1, *self.hints])
        choices = list(dict.fromkeys(n for n in [1, *numbers, *whole] if 0 < n < 2**24))
        for count in range(1, len(choices) + 1):  # the likeliest first
            for sizes in itertools.product(choices[:count], repeat=len(self.is_batch) - 1):
                if choices[count - 1] in sizes:
                    yield (*sizes, LENGTHS[0])

    def go_far(self) -> None:
        """Also try sizes far beyond the usual, at which `x[:, 1000:]` is no longer empty."""
        first, far = next(iter(self.results)), _LARGE * (1 + max(self.hints, default=0) // _LARGE)
        for size in (far + 1, far):
            if self.works((*[size] * (len(first) - 1), first[-1])):
                return

    def go_short(self) -> None:
        """Also try the size 1, at which `x[:, :10]` is shorter than it asks to be."""
        self.works(self._alike(1, 1))

    @property
    def first_error(self) -> Exception:
        return next(iter(self.errors.values()))
