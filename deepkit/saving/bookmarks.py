"""Where a stream stood after each epoch, so that a resumed run needn't read those epochs again.

A bookmark holds the counters and random generators that reading moves on. Where reading has
changed anything else, or an iterator is in the way, there is none, and that epoch is read again.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import random
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from deepkit.compiler.state.guard import MOST_ITEMS, Guard, reach
from deepkit.compiler.state.snapshot import Attributes
from deepkit.configs.configurable import is_built_in
from deepkit.configs.registry import Config
from deepkit.core.variable import Variable
from deepkit.data.dataset import Dataset
from deepkit.data.elements import Passes
from deepkit.data.py_dataset import PyDataset
from deepkit.data.streams import StreamBatches
from deepkit.random import SeedGenerator, generator

_MOVING = (Passes, np.random.Generator, np.random.RandomState, random.Random, SeedGenerator)
_CONTAINERS = (list, tuple, dict, set, collections.deque)


class Bookmarks:
    """One for each epoch that has been read from `batches`, or None."""

    def __init__(self, batches: StreamBatches, is_rewound: bool) -> None:
        self.batches, self.marks = batches, list[Config | None]()
        # Otherwise an epoch may end in the middle of a pass, which only a `PyDataset` can seek.
        starts_anew = isinstance(batches.stream, Dataset) and (
            is_rewound or not batches.steps_asked
        )
        if starts_anew or isinstance(batches.stream, PyDataset):
            batches.while_reading = self._watching

    @contextlib.contextmanager
    def _watching(self) -> Iterator[None]:
        before = _Parts(self.batches.stream)
        guard = Guard(before.users)
        yield
        mark = None
        if guard.holds() and before.is_like(_Parts(self.batches.stream)):
            states = [*map(_state_of, before.moving)]
            mark = {"draws": draws(), "states": states, "place": self.batches.place()}
        self.marks.append(mark)

    def wind_on(self, mark: Config | None) -> None:
        """Go past one epoch, by its bookmark if there is one."""
        moving = _Parts(self.batches.stream).moving if mark else []
        if mark is None or len(moving) != len(mark["states"]):
            collections.deque(self.batches.epoch(), maxlen=0)
            return
        with self.batches.between_hooks():
            set_draws(mark["draws"])
            for part, state in zip(moving, mark["states"], strict=True):
                _set_state(part, state)
            self.batches.go_to(mark["place"])
        self.marks.append(mark)


class _Parts:
    """What reading a stream can change. deepkit's own steps keep theirs in closures."""

    def __init__(self, stream: object) -> None:
        self.moving: list[Any] = []
        self.users: list[object] = []  # for a guard to watch
        self._others: list[object] = []  # which must stay the same objects, or equal numbers
        self._variables: list[Variable] = []
        self._has_iterator = False
        seen: dict[int, object] = {}
        waiting = collections.deque([stream])
        while waiting:
            if id(thing := waiting.popleft()) not in seen:
                seen[id(thing)] = thing
                waiting += self._inside(thing)
        counters = {part.state for part in self.moving if isinstance(part, SeedGenerator)}
        self._others += [each.value for each in self._variables if each not in counters]

    def is_like(self, later: _Parts) -> bool:
        if self._has_iterator or len(self._others) != len(later._others):
            return False
        pairs = zip(self._others, later._others, strict=True)
        return all(a is b or (type(a) is type(b) is int and a == b) for a, b in pairs)

    def _inside(self, thing: Any) -> list[Any]:
        if isinstance(thing, _MOVING):
            self.moving.append(thing)
            return []
        if isinstance(thing, Variable):
            self._variables.append(thing)
            return []
        if isinstance(thing, _CONTAINERS):
            self._others.append(len(thing))
            items = thing.values() if isinstance(thing, dict) else thing
            return [*items] if len(thing) <= MOST_ITEMS else []
        if isinstance(thing, functools.partial):
            return [thing.func, *thing.args, *thing.keywords.values()]
        if isinstance(thing, types.MethodType):
            return [thing.__self__, thing.__func__]
        if isinstance(thing, types.FunctionType) and is_built_in(thing):
            return [Attributes(x).get("cell_contents", None) for x in thing.__closure__ or ()]
        is_ours = isinstance(thing, (Dataset, PyDataset))
        self._has_iterator |= isinstance(thing, Iterator) and not is_ours
        attributes = (
            [*getattr(thing, "__dict__", {}).values()] if is_ours or _is_plain(thing) else []
        )
        self._others += attributes
        if not (callable(thing) or hasattr(thing, "__dict__")) or isinstance(thing, Dataset):
            return attributes
        self.users.append(thing)
        return attributes + [x for x in reach([thing]) if _may_move(x)]


def _is_plain(thing: object) -> bool:
    """Say whether it is one of deepkit's helpers, whose attributes no guard looks at."""
    return is_built_in(type(thing)) and not hasattr(thing, "__unwatched__")


def _may_move(thing: object) -> bool:
    is_long = isinstance(thing, _CONTAINERS) and len(thing) > MOST_ITEMS
    return (
        is_long or _is_plain(thing) or isinstance(thing, (*_MOVING, Variable, Iterator, PyDataset))
    )


def _state_of(part: Any) -> Any:
    if isinstance(part, np.random.Generator):
        return part.bit_generator.state
    if isinstance(part, np.random.RandomState):
        return part.get_state(legacy=False)
    if isinstance(part, random.Random):
        return part.getstate()
    return part.number if isinstance(part, Passes) else part.state.numpy()


def _set_state(part: Any, state: Any) -> None:
    if isinstance(part, np.random.Generator):
        part.bit_generator.state = state
    elif isinstance(part, np.random.RandomState):
        part.set_state(state)
    elif isinstance(part, random.Random):
        part.setstate((state[0], tuple(state[1]), state[2]))
    elif isinstance(part, Passes):
        part.number = state
    else:
        part.state.assign(state)


def draws() -> np.ndarray:
    """Return the states of Python's, NumPy's and deepkit's global generators, as one vector."""
    _, python, spare = random.getstate()
    numpy: Any = np.random.get_state()
    ours = generator.unseeded().state.numpy()
    spare = np.nan if spare is None else spare
    return np.array([*python, spare, *numpy[1].tolist(), *numpy[2:], *ours], np.float64)


def set_draws(vector: np.ndarray) -> None:
    python, (spare,), numpy, (place, has_spare, other), ours = np.split(
        vector, [625, 626, 1250, 1253]
    )
    random.setstate((3, tuple(map(int, python)), None if np.isnan(spare) else float(spare)))
    np.random.set_state(("MT19937", numpy.astype(np.uint32), int(place), int(has_spare), other))
    generator.unseeded().state.assign(ours.astype(np.uint32))
