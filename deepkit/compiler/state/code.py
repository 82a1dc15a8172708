"""What a piece of code may touch: the names in a user's function, and the habits of libraries."""

from __future__ import annotations

import dis
import functools
import random
import sys
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import numpy as np

# Modules whose functions depend on their arguments alone, and change nothing else.
_PURE = """abc argparse builtins cmath collections contextlib deepkit enum fractions functools
    itertools math numbers numpy operator re scipy.linalg scipy.ndimage scipy.signal scipy.special
    statistics string types typing"""
_EXCEPT_MODULES = """numpy.random deepkit.compat.tf.checkpoints deepkit.compat.tf.gfile
    deepkit.compat.tf.io deepkit.compat.tf.machine deepkit.compat.tf.summary deepkit.data.codecs
    deepkit.data.reading deepkit.data.records
    deepkit.callbacks.progress deepkit.data.dataset deepkit.datasets
    deepkit.data.folders deepkit.data.images deepkit.data.py_dataset deepkit.plots
    deepkit.preprocessing deepkit.saving"""
_EXCEPT_NAMES = """__import__ breakpoint eval exec globals input open print datetime64 fromfile
    fromregex genfromtxt load loadtxt memmap save savetxt savez savez_compressed set_random_seed"""

# With these, code can reach an attribute without spelling its name.
REFLECTIVE = {"__dict__", "attrgetter", "dir", "getattr", "methodcaller", "setattr", "vars"}


class Names(NamedTuple):
    """`np.random.rand` is a path from a global; `x` in `self.x` is an attribute."""

    paths: tuple[tuple[bool, tuple[str, ...]], ...]  # each after whether it starts at a global
    attributes: frozenset[str]
    imports: frozenset[str]


@functools.lru_cache(maxsize=4096)
def names_in(code: CodeType) -> Names:
    """Return the names in some code, and in the functions that it defines."""
    paths: list[tuple[bool, list[str]]] = []
    attributes, imports, path = set[str](), set[str](), None
    for each in dis.get_instructions(code):
        kind, name = each.opname, each.argval
        if kind == "EXTENDED_ARG":
            continue
        if path and kind in ("LOAD_ATTR", "LOAD_METHOD"):
            path.append(name)
            continue
        path = None
        if kind.endswith(("_GLOBAL", "_DEREF")) or kind == "LOAD_NAME":
            path = [name]
            paths.append((not kind.endswith("_DEREF"), path))
        elif kind == "IMPORT_NAME":
            imports.add(name)
        elif each.opcode in dis.hasname:
            attributes.add(name)
    found = {(is_global, tuple(path)): None for is_global, path in paths}
    for constant in _flat(code.co_consts):
        if isinstance(constant, CodeType):
            inner = names_in(constant)
            found |= dict.fromkeys(inner.paths)
            attributes |= inner.attributes
            imports |= inner.imports
        elif isinstance(constant, str) and constant.isidentifier():  # as `hasattr` takes them
            attributes.add(constant)
    return Names(tuple(found), frozenset(attributes), frozenset(imports))


def _flat(constants: Any) -> list[object]:
    return [x for each in constants for x in (_flat(each) if type(each) is tuple else [each])]


@functools.cache
def names_known_to(cls: type) -> frozenset[str]:
    """Return the attributes that one of deepkit's classes defines, uses, or takes as options."""
    names = set(vars(cls))
    for name, member in vars(cls).items():
        function = getattr(member, "fget", member)
        if isinstance(function := getattr(function, "__wrapped__", function), FunctionType):
            names |= names_in(function.__code__).attributes
            names.update(function.__code__.co_varnames if name == "__init__" else ())
    return frozenset(names)


def patches_in(cls: type) -> list[str]:
    """Return the names of the functions that a user has put into one of deepkit's classes."""
    return [
        name
        for name, member in vars(cls).items()
        if type(member) is FunctionType and not is_library(member.__globals__.get("__name__") or "")
    ]


def module_of(thing: object) -> str:
    """Return where a function or class was written. `functools.wraps` falsifies `__module__`."""
    if isinstance(thing, FunctionType):
        is_example = thing.__code__.co_filename.startswith("<doctest")  # it borrows our globals
        return "__main__" if is_example else thing.__globals__.get("__name__") or ""
    if isinstance(thing, np.ufunc):
        return "numpy"
    return getattr(thing, "__module__", None) or type(thing).__module__


@functools.cache
def is_library(module: str) -> bool:
    """Say whether a module's code is judged by the tables above, rather than read."""
    top = module.partition(".")[0]
    return top in sys.stdlib_module_names or top in ("deepkit", "numpy", "scipy")


@functools.cache
def is_installed(module: str) -> bool:
    """Say whether a module is somebody else's: a library's, or an installed package's."""
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return is_library(module) or "site-packages" in file or "dist-packages" in file


def is_pure(thing: object) -> bool:
    """Say whether a library's function or class neither reads nor changes hidden state."""
    return _is_pure(module_of(thing), getattr(thing, "__name__", ""))


@functools.cache
def _is_pure(module: str, name: str) -> bool:
    def is_among(modules: str) -> bool:  # `_operator` is the part of `operator` that is in C
        return any(f"{module}.".lstrip("_").startswith(f"{each}.") for each in modules.split())

    return is_among(_PURE) and not is_among(_EXCEPT_MODULES) and name not in _EXCEPT_NAMES.split()


def is_global_draw(thing: object) -> bool:
    """Say whether this is a function such as `np.random.rand`, whose every use leaves a mark."""
    owner, name = getattr(thing, "__self__", None), getattr(thing, "__name__", "")
    is_global = any(owner is getattr(each.random, "__self__", each) for each in (random, np.random))
    return is_global and not name.endswith(("seed", "state"))


@functools.lru_cache(maxsize=4096)
def hides_state(cls: type) -> bool:
    """Say whether instances keep state outside attributes and items, as C's types may."""
    is_heap_type, new = cls.__flags__ & (1 << 9), vars(cls).get("__new__")
    return not is_heap_type or not isinstance(new, (staticmethod, FunctionType, type(None)))
