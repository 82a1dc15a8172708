"""Functions on nested structures: lists, tuples, named tuples, deques and dicts inside each other.

Anything else is a leaf: None, a string, a set, an array, a tensor. A dict's values are visited in
the order of its sorted keys, and an `OrderedDict`'s in its own order.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NoReturn

from deepkit.core.aliases import Nest
from deepkit.core.errors import warn
from deepkit.names.missing import explain_missing_names

__all__ = [
    "MAP_TO_NONE",
    "assert_same_paths",
    "assert_same_structure",
    "flatten",
    "flatten_with_path",
    "is_nested",
    "lists_to_tuples",
    "map_shape_structure",
    "map_structure",
    "map_structure_up_to",
    "pack_sequence_as",
    "traverse",
]

_Path = tuple[Any, ...]  # the keys and indices that lead to a part
_KINDS = (dict, list, tuple, collections.deque)


class MAP_TO_NONE:
    """What the function given to `traverse` returns to replace a part by None.

    >>> deepkit.tree.traverse(lambda x: deepkit.tree.MAP_TO_NONE if x == 2 else None, [1, 2])
    [1, None]
    """


def is_nested(structure: Nest) -> bool:
    """Say whether this is a structure, rather than a leaf.

    >>> deepkit.tree.is_nested({"a": 1}), deepkit.tree.is_nested("text")
    (True, False)
    """
    return isinstance(structure, _KINDS)


def _kind(structure: Nest) -> type | None:
    """Structures match if this is the same. Each class of named tuple is a kind of its own."""
    if isinstance(structure, tuple) and hasattr(structure, "_fields"):
        return type(structure)
    return next((kind for kind in _KINDS if isinstance(structure, kind)), None)


def _keys(structure: Nest) -> Sequence[Any]:
    if not isinstance(structure, dict):
        return range(len(structure))
    if isinstance(structure, collections.OrderedDict):
        return list(structure)
    try:
        return sorted(structure)
    except TypeError:  # such as 1 beside "a"
        return sorted(structure, key=lambda key: (type(key).__name__, key))


def _rebuilt(like: Nest, change: Callable[[Any], Nest]) -> Nest:
    """Return a container like this one, which holds `change(key)` under each of its keys."""
    parts = {key: change(key) for key in _keys(like)}
    if isinstance(like, dict):
        pairs = {key: parts[key] for key in like}
        if isinstance(like, collections.defaultdict):
            return collections.defaultdict(like.default_factory, pairs)
        is_ordered = isinstance(like, collections.OrderedDict)
        return collections.OrderedDict(pairs) if is_ordered else pairs
    if isinstance(like, collections.deque):
        return collections.deque(parts.values(), like.maxlen)
    if hasattr(like, "_fields"):
        return type(like)(*parts.values())
    return tuple(parts.values()) if isinstance(like, tuple) else list(parts.values())


def _in_words(structure: Nest) -> str:
    if (kind := _kind(structure)) is None:
        return "a single value"
    if kind is dict:
        return f"a dict with the keys {list(structure)}"
    return f"a {kind.__name__} of {len(structure)}"


def _refuse_mismatch(first: Nest, other: Nest, path: _Path) -> NoReturn:
    place = " at " + "".join(f"[{key!r}]" for key in path) if path else ""
    raise ValueError(
        f"The structures differ{place}: one has {_in_words(first)}, and another {_in_words(other)}."
    )


def _map(
    function: Callable[..., Any],
    guide: Nest,
    structures: Sequence[Nest],
    may_be_deeper: bool = False,
    path: _Path = (),
) -> Nest:
    """Call `function` on what the structures hold at each leaf of `guide`."""
    kind = _kind(guide)
    for other in () if kind is None and may_be_deeper else structures:
        if (
            _kind(other) is not kind
            or (kind is not None and len(other) != len(guide))
            or (kind is dict and any(key not in other for key in guide))
        ):
            _refuse_mismatch(guide, other, path)
    if kind is None:
        return function(*structures)

    def part(key: Any) -> Nest:
        parts = [structure[key] for structure in structures]
        return _map(function, guide[key], parts, may_be_deeper, (*path, key))

    return _rebuilt(guide, part)


def _check_call(function: object, structures: Sequence[Nest]) -> None:
    if not callable(function):
        raise TypeError(f"`func` must be a function, but got {_in_words(function)}: {function!r}.")
    if not structures:
        raise ValueError("Pass at least one structure after the function.")


def _with_paths(structure: Nest, path: _Path) -> Iterator[tuple[_Path, Any]]:
    if not is_nested(structure):
        yield path, structure
        return
    for key in _keys(structure):
        yield from _with_paths(structure[key], (*path, key))


def flatten_with_path(structure: Nest) -> list[tuple[_Path, Any]]:
    """Return each leaf after the keys and indices that lead to it.

    >>> deepkit.tree.flatten_with_path({"b": [1, 2], "a": 3})
    [(('a',), 3), (('b', 0), 1), (('b', 1), 2)]
    """
    return list(_with_paths(structure, ()))


def flatten(structure: Nest) -> list[Any]:
    """Return the leaves as one list.

    >>> deepkit.tree.flatten({"b": [1, 2], "a": 3})
    [3, 1, 2]
    """
    return [leaf for _, leaf in _with_paths(structure, ())]


def pack_sequence_as(structure: Nest, flat_sequence: Iterable[Any]) -> Nest:
    """Return a structure like this one with other leaves: the reverse of `flatten`.

    >>> deepkit.tree.pack_sequence_as({"b": [0, 0], "a": 0}, [3, 1, 2])
    {'b': [1, 2], 'a': 3}
    """
    leaves, places = list(flat_sequence), len(flatten(structure))
    if len(leaves) != places:
        raise ValueError(f"The structure has {places} leaves, but got {len(leaves)} values.")
    return _map(iter(leaves).__next__, structure, ())


def map_structure(func: Callable[..., Any], *structures: Nest, none_is_leaf: bool = True) -> Nest:
    """Apply `func` leaf by leaf to structures that are alike, with one argument from each.

    With `none_is_leaf=False`, None stays None and `func` doesn't see it.

    >>> deepkit.tree.map_structure(lambda x, y: x * y, [2, {"a": 3}], [10, {"a": 100}])
    [20, {'a': 300}]
    """
    _check_call(func, structures)

    def unless_none(*leaves: Any) -> Any:
        nones = sum(leaf is None for leaf in leaves)
        if 0 < nones < len(leaves):
            raise ValueError(
                "With `none_is_leaf=False` the structures must have None in the same places, but "
                f"one place holds {list(leaves)}."
            )
        return None if nones else func(*leaves)

    return _map(func if none_is_leaf else unless_none, structures[0], structures)


def map_structure_up_to(
    shallow_structure: Nest, func: Callable[..., Any], *structures: Nest
) -> Nest:
    """Like `map_structure`, but `func` gets whole parts: those at `shallow_structure`'s leaves.

    >>> deepkit.tree.map_structure_up_to([0, 0], sum, [[1, 2], [3, 4, 5]])
    [3, 12]
    """
    _check_call(func, structures)
    return _map(func, shallow_structure, structures, may_be_deeper=True)


def map_shape_structure(func: Callable[[Any], Any], structure: Nest) -> Nest:
    """Like `map_structure`, but a tuple or list of ints and Nones is one leaf: a shape.

    >>> deepkit.tree.map_shape_structure(lambda shape: shape[1:], [(None, 3), (None, 4, 5)])
    [(3,), (4, 5)]
    """
    is_shape = isinstance(structure, (list, tuple)) and all(
        size is None or isinstance(size, int) for size in structure
    )
    if is_shape or not is_nested(structure):
        return func(structure)
    return _rebuilt(structure, lambda key: map_shape_structure(func, structure[key]))


def traverse(func: Callable[[Any], Any], structure: Nest, top_down: bool = True) -> Nest:
    """Call `func` on every part, leaf or not. What it returns replaces the part, unless it's None.

    With `top_down`, a container comes before its parts, which are skipped if it is replaced.
    Otherwise it comes after them, and holds their replacements.

    >>> deepkit.tree.traverse(lambda x: sum(x) if isinstance(x, tuple) else None, [(1, 2), [3]])
    [3, [3]]
    """
    _check_call(func, [structure])
    replacement = func(structure) if top_down else None
    if replacement is None and is_nested(whole := structure):
        structure = _rebuilt(whole, lambda key: traverse(func, whole[key], top_down))
    if not top_down:
        replacement = func(structure)
    if replacement is None:
        return structure
    return None if replacement is MAP_TO_NONE else replacement


def lists_to_tuples(structure: Nest) -> Nest:
    """Return the structure with a tuple in place of each list.

    >>> deepkit.tree.lists_to_tuples({"a": [1, [2]]})
    {'a': (1, (2,))}
    """
    return traverse(lambda x: tuple(x) if isinstance(x, list) else None, structure, top_down=False)


def assert_same_structure(a: Nest, b: Nest, check_types: bool | None = None) -> None:
    """Raise a ValueError unless both have the same kinds of container, with the same keys.

    All dicts are one kind. A list is not a tuple; for that leniency, use `assert_same_paths`.

    >>> deepkit.tree.assert_same_structure({"a": [1, 2]}, {"a": [3]})
    Traceback (most recent call last):
    ValueError: The structures differ at ['a']: one has a list of 2, and another a list of 1.
    """
    if check_types is not None and not check_types:
        warn("Types are always checked, as in Keras. To ignore them, use `assert_same_paths`.")
    _map(lambda leaf: None, a, [b])


def assert_same_paths(a: Nest, b: Nest) -> None:
    """Raise a ValueError unless the same keys and indices lead to the leaves of both.

    >>> deepkit.tree.assert_same_paths([1, {"a": 2}], (3, {"a": 4}))
    """
    first, second = (dict(flatten_with_path(each)) for each in (a, b))
    if first.keys() != second.keys():
        raise ValueError(
            f"The structures differ: only the first has {[p for p in first if p not in second]}, "
            f"and only the second {[p for p in second if p not in first]}."
        )


explain_missing_names(__name__)
