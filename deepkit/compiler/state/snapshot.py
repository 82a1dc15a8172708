"""What some places in memory held: to tell later whether they still do, or to put it back."""

from __future__ import annotations

import types
from collections.abc import Collection, Iterator
from functools import partial
from itertools import chain, repeat
from operator import call, is_
from typing import Any

import numpy as np

ABSENT = object()  # what an entry holds if there is none
_ALWAYS_ABSENT = repeat(ABSENT)

# Their values never change, and equal ones have the same effect.
ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range, type(...)})


class Attributes:
    """Shows as a dict the attributes that are in none: a cell's content, and slots."""

    def __init__(self, owner: object) -> None:
        self.owner = owner

    def get(self, name: str, default: object) -> Any:
        try:
            return object.__getattribute__(self.owner, name)
        except (AttributeError, ValueError):  # the latter for an empty cell
            return default


class Snapshot:
    """Holds on to the objects themselves, so that comparing is mostly a matter of identity."""

    def __init__(self) -> None:
        self._owners: list[object] = []
        self._getters: list[Any] = []
        self._names: list[str] = []
        self._values: list[object] = []
        self._containers: list[tuple[Any, Any]] = []  # each with a copy
        self._views: list[Collection[object]] = []
        self._items: list[object] = []
        self._counted: list[Collection[object]] = []
        self._lengths: list[int] = []
        self._arrays: list[tuple[np.ndarray, tuple[object, ...]]] = []

    def add_entry(self, namespace: Any, name: str, owner: object = None) -> Any:
        """Note what a name means, and return that. `owner` is set in place of what is no dict."""
        self._owners.append(namespace if owner is None else owner)
        self._getters.append(namespace.get)
        self._names.append(name)
        self._values.append(namespace.get(name, ABSENT))
        return self._values[-1]

    def add_attribute(self, owner: object, name: str) -> Any:
        """The same for an attribute that Python itself keeps, such as `__class__`."""
        return self.add_entry(types.SimpleNamespace(get=partial(getattr, owner)), name, owner)

    def add_entries(self, namespace: dict[str, Any], names: list[str]) -> list[Any]:
        """The same for many names that a dict has."""
        values = [*map(namespace.get, names)]
        self._owners += [namespace] * len(names)
        self._getters += [namespace.get] * len(names)
        self._names += names
        self._values += values
        return values

    def add_length(self, collection: Collection[object]) -> None:
        """Note how many entries there are, since a new attribute may hide one of the class."""
        self._counted.append(collection)
        self._lengths.append(len(collection))

    def add_contents(self, container: Any) -> None:
        """Note all that is in a list, set, deque or dict."""
        is_dict = isinstance(container, dict)
        self._containers.append((container, dict(container) if is_dict else list(container)))
        self.add_length(container)
        for view in (container.keys(), container.values()) if is_dict else (container,):
            self._views.append(view)
            self._items += view

    def add_array(self, array: np.ndarray) -> None:
        self._arrays.append((array, _contents(array)))

    def __bool__(self) -> bool:
        return bool(self._values or self._counted or self._arrays)

    def holds(self) -> bool:
        """Say whether all is as it was."""
        # All of it runs in C, since a small step can't spare more than microseconds.
        if [*map(len, self._counted)] != self._lengths:
            return False
        if not all(map(is_, self._now(), chain(self._values, self._items))):
            now = [*self._now()]
            if not all(map(_is_same, now, chain(self._values, self._items))):
                return False
            self._values, self._items = now[: len(self._values)], now[len(self._values) :]
        return not self._arrays or all(_contents(array) == old for array, old in self._arrays)

    def _now(self) -> Iterator[object]:
        return chain(map(call, self._getters, self._names, _ALWAYS_ABSENT), *self._views)

    def restore(self) -> None:
        """Undo the changes."""
        entries = zip(self._owners, self._getters, self._names, self._values, strict=True)
        for owner, get, name, old in entries:
            if get(name, ABSENT) is old:
                continue
            if isinstance(owner, dict):
                owner.pop(name) if old is ABSENT else owner.update({name: old})
            else:
                delattr(owner, name) if old is ABSENT else setattr(owner, name, old)
        for container, old in self._containers:
            container.clear()
            (container.update if isinstance(container, (dict, set)) else container.extend)(old)
        for namespace, length in zip(self._counted, self._lengths, strict=True):
            while isinstance(namespace, dict) and len(namespace) > length:
                namespace.popitem()
        for array, old in self._arrays:
            if _contents(array) != old:
                array[...] = np.frombuffer(old[2], old[1]).reshape(old[0])  # type: ignore[call-overload]


def is_atom(thing: object) -> bool:
    return type(thing) in ATOMS or isinstance(thing, np.generic)


def _contents(array: np.ndarray) -> tuple[object, ...]:
    return array.shape, array.dtype, array.tobytes()


def _is_same(new: Any, old: Any) -> bool:
    if new is old or type(new) is not type(old):
        return new is old
    if type(new) is tuple:
        return len(new) == len(old) and all(map(_is_same, new, old))
    return (
        is_atom(new) and bool(new == old) and (new != 0 or repr(new) == repr(old))
    )  # 0.0 isn't -0.0
