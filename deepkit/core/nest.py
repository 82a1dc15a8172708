"""Nests: lists, tuples and dicts inside each other, with anything else as their leaves."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from deepkit.core.aliases import Nest

# None for a leaf, else (type, keys, children). Structures can be compared and hashed.
Structure: TypeAlias = Any


def flatten(nest: Nest) -> tuple[list[Any], Structure]:
    """Return the leaves of `nest`, and the structure that `unflatten` needs to rebuild it."""
    found: list[Any] = []
    return found, _walk(nest, found)


def _walk(nest: Nest, found: list[Any]) -> Structure:
    if isinstance(nest, (list, tuple)):
        return type(nest), None, tuple([_walk(child, found) for child in nest])
    if isinstance(nest, dict):
        return dict, tuple(nest), tuple([_walk(child, found) for child in nest.values()])
    found.append(nest)
    return None


def leaves(nest: Nest) -> list[Any]:
    """Return the leaves of `nest`, in order."""
    return flatten(nest)[0]


def unflatten(structure: Structure, items: Iterable[Any]) -> Nest:
    """Build a nest of this structure with `items` as its leaves."""
    return _build(structure, iter(items))


def _build(structure: Structure, items: Iterator[Any]) -> Nest:
    if structure is None:
        return next(items)
    kind, keys, parts = structure
    children = [next(items) if part is None else _build(part, items) for part in parts]
    if keys is not None:
        return dict(zip(keys, children, strict=True))
    return kind(*children) if hasattr(kind, "_fields") else kind(children)


def map_leaves(function: Callable[[Any], Any], nest: Nest) -> Nest:
    """Return a nest like `nest`, with `function` applied to each leaf."""
    found, structure = flatten(nest)
    return unflatten(structure, [function(leaf) for leaf in found])


def leaves_like(structure: Structure, nest: Nest, what: str) -> list[Any]:
    """Return what `nest` holds at each leaf of `structure`. Dicts are matched by key."""
    if structure is None:
        return [nest]
    _, keys, parts = structure
    if keys is not None and isinstance(nest, dict) and set(nest) == set(keys):
        children = [nest[key] for key in keys]
    elif keys is None and isinstance(nest, (list, tuple)) and len(nest) == len(parts):
        children = list(nest)
    else:
        raise ValueError(
            f"{what} should be {describe(structure)}, but got {describe(flatten(nest)[1])}."
        )
    if not any(parts):
        return children
    pairs = zip(parts, children, strict=True)
    return [leaf for part, child in pairs for leaf in leaves_like(part, child, what)]


def map_with_prefix(
    function: Callable[[Any, Any], Any], nest: Nest, prefix: Nest, name: str
) -> Nest:
    """Apply `function(leaf, option)`. A leaf of `prefix` serves a whole part of `nest`."""
    if not isinstance(prefix, (list, tuple, dict)):
        return map_leaves(lambda leaf: function(leaf, prefix), nest)
    if isinstance(prefix, dict) and isinstance(nest, dict) and prefix.keys() == nest.keys():
        return {key: map_with_prefix(function, nest[key], prefix[key], name) for key in nest}
    is_list = isinstance(nest, (list, tuple)) and not isinstance(prefix, dict)
    if not is_list or len(prefix) != len(nest):
        raise ValueError(
            f"`{name}` is {prefix!r} where the values are {describe(flatten(nest)[1])}."
        )
    children = [map_with_prefix(function, *pair, name) for pair in zip(nest, prefix, strict=True)]
    return type(nest)(*children) if hasattr(nest, "_fields") else type(nest)(children)


def describe(structure: Structure) -> str:
    """Put the outermost layer of a structure in words."""
    if structure is None:
        return "a single value"
    _, keys, parts = structure
    return f"a list of {len(parts)}" if keys is None else f"a dict with the keys {list(keys)}"


def map_arrays(function: Callable[[Any], Any], nest: Nest) -> Nest:
    """Like `map_leaves`, but lists of bare numbers or strings are one array, and None stays."""
    if nest is None:
        return None
    if isinstance(nest, dict):
        return {key: map_arrays(function, child) for key, child in nest.items()}
    first = nest
    while isinstance(first, (list, tuple)) and first:
        first = first[0]
    is_bare = isinstance(first, (numbers.Number, np.generic, str, bytes))
    if is_bare or not isinstance(nest, (list, tuple)):
        return function(nest)
    children = [map_arrays(function, child) for child in nest]
    return type(nest)(*children) if hasattr(nest, "_fields") else type(nest)(children)
