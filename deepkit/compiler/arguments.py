"""A compiled function's arguments: arrays are data, and everything else selects a trace."""

from __future__ import annotations

import copy
import operator
import types
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from deepkit.compiler.state.snapshot import ATOMS
from deepkit.core.aliases import Array, Function, Nest
from deepkit.core.devices import HOST_ARRAYS, is_device_array
from deepkit.core.dtypes import FLOAT, SUPPORTED
from deepkit.core.tensor import Tensor, innermost, is_plain, to_array


class _Identity:
    """Makes a key of an object, whatever its own `==` says, and keeps it alive meanwhile."""

    def __init__(self, target: object) -> None:
        self.target = target

    def __hash__(self) -> int:
        return id(self.target)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.target is self.target


def _is_data(x: object) -> bool:
    if isinstance(x, Tensor):
        return is_plain(x)
    return type(x) is float or isinstance(x, HOST_ARRAYS) or is_device_array(x)


def signature_of(x: Nest, arrays: list[Array]) -> Hashable:
    """Return what is equal for arguments that can share a trace, and add their data to `arrays`."""
    kind: Any = type(x)
    if kind is np.ndarray and x.dtype in SUPPORTED:
        arrays.append(x)
        return x.shape, x.dtype
    if isinstance(x, (tuple, list)):
        signature = [kind]
        for each in x:
            signature.append(signature_of(each, arrays))
        return tuple(signature)
    if isinstance(x, dict):
        return kind, *[(key, signature_of(each, arrays)) for key, each in x.items()]
    if kind in ATOMS and kind is not float:
        return kind, x
    if not _is_data(x):
        return x if kind is types.MethodType else _Identity(x)
    if kind is float:
        arrays.append(x)
        return kind
    array = innermost(x) if kind is Tensor else x
    arrays.append(array if array.dtype in SUPPORTED else to_array(array))
    return array.shape, arrays[-1].dtype


def with_floats_as_arrays(arrays: list[Array]) -> list[Array]:
    """A Python float is data too, and as precise as the arrays around it."""
    is_precise = any(getattr(each, "dtype", None) == np.float64 for each in arrays)
    number = np.float64 if is_precise else FLOAT.type
    return [number(each) if type(each) is float else each for each in arrays]


class Passing:
    """Calls a function with tensors in place of the data, in copies of the lists and dicts."""

    def __init__(self, function: Function, args: Nest, kwargs: dict[str, Any]) -> None:
        self._function, self._given = function, (args, kwargs)
        self.roots = [function, *_objects_in(self._given)]  # what may hold state
        self._copies: list[tuple[Any, Any, list[object]]] = []  # original, copy, its first items
        self._originals: dict[int, tuple[object, object]] = {}

    def call(self, tensors: Sequence[Tensor]) -> Any:
        remaining, self._copies = iter(tensors), []

        def passed(x: Nest) -> Nest:
            twin: Nest
            if isinstance(x, dict):
                twin = copy.copy(x)
                twin.update({key: passed(each) for key, each in x.items()})
            elif isinstance(x, (tuple, list)):
                items = [*map(passed, x)]
                twin = type(x)(*items) if hasattr(x, "_fields") else type(x)(items)
            else:
                twin = next(remaining) if _is_data(x) else x
            if isinstance(x, (dict, list)):
                self._copies.append((x, twin, _items(twin)))
            self._originals[id(twin)] = x, twin
            return twin

        args, kwargs = passed(self._given)
        return self._function(*args, **kwargs)

    def pass_back(self) -> list[Any]:
        """Make the changes that the function made to the copies. Return the changed originals."""

        def original(x: object) -> object:
            return self._originals.get(id(x), (x,))[0]

        changed = []
        for given, twin, before in self._copies:
            now = _items(twin)
            if len(now) != len(before) or not all(map(operator.is_, now, before)):
                changed.append(given)
                given.clear()
                if isinstance(given, dict):
                    given.update({key: original(each) for key, each in twin.items()})
                else:
                    given.extend(map(original, twin))
        return changed


def _items(container: list[Any] | dict[Any, Any]) -> list[object]:
    return [*container, *container.values()] if isinstance(container, dict) else [*container]


def _objects_in(x: Nest) -> list[object]:
    if isinstance(x, (dict, list, tuple)):
        parts = x.values() if isinstance(x, dict) else x
        return [found for each in parts for found in _objects_in(each)]
    return [] if _is_data(x) else [x]
