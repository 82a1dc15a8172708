"""Questions to the stand-ins themselves. The checker has no list of names of its own."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib
import importlib.util
import inspect
import sys
import types
import typing
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import deepkit
from deepkit.compat.check.values import Constant, Data, Instance, Live, Several, Value
from deepkit.configs.configurable import is_built_in
from deepkit.core.errors import Absent
from deepkit.core.operand import Operand
from deepkit.data import Dataset
from deepkit.names.missing import near_miss

_NOTHING: Any = object()


@functools.cache
def provider(package: str) -> str | None:
    """Say who has a top-level package: "deepkit", "another" or nobody. None of it is run."""
    if package in sys.stdlib_module_names or package == "__main__":
        return "another"
    if (spec := importlib.util.find_spec(package)) is None:
        return None
    return "deepkit" if package == "deepkit" or is_built_in(type(spec.loader)) else "another"


def module(path: str) -> Value:
    return None if path.endswith(".__main__") else Live(importlib.import_module(path))


def tensorflow() -> Any:
    return importlib.import_module("tensorflow")


def exported(module: Value) -> list[str]:
    """Return the names that `import *` brings."""
    return list(getattr(module.thing, "__all__", ())) if isinstance(module, Live) else []


def imported(parent: types.ModuleType, name: str) -> Value:
    """Do as `from parent import name`."""
    try:
        return attribute(Live(parent), name)
    except AttributeError as error:
        with contextlib.suppress(ImportError):
            return module(f"{parent.__name__}.{name}")
        raise ImportError(error) from None


def attribute(owner: Live, name: str) -> Value:
    found = getattr(owner.thing, name)
    if found is None or type(found) in (bool, int, float, str):
        return Constant(found)
    return Live(found) if callable(found) or inspect.ismodule(found) else None


def member(instance: Instance, name: str, receiver: Value) -> Value:
    """Return an object's attribute, as far as its class tells, or raise as the object would."""
    kinds = [instance.cls] if instance.is_exact else [*dict.fromkeys(_family(instance.cls))]
    found = [inspect.getattr_static(cls, name, _NOTHING) for cls in kinds]
    present = {id(x): x for x in found if x is not _NOTHING and not isinstance(x, Absent)}
    if len(present) == 1:
        (only,) = present.values()
        if isinstance(only, property):
            return result(Live(only.fget, receiver))
        function = getattr(only, "__func__", only)
        return Live(function, receiver) if inspect.isfunction(function) else None
    if present or any(_may_be_given(cls, name) for cls in kinds):
        return None
    if isinstance(found[0], Absent):
        getattr(instance.cls, name)
    known = [each for each in dir(instance.cls) if not each.startswith("_")]
    hint = near_miss(name, known) or "docs/reference lists what it has."
    raise AttributeError(f"{instance.cls.__name__} has no `{name}` in deepkit. {hint}")


def member_of_data(name: str) -> Value:
    """A name that only a `Dataset` has tells the class. One that nothing has is missing."""
    kinds = [*_family(Operand), np.ndarray, bytes, dict, float, int, list, str]
    if any(hasattr(cls, name) for cls in kinds):
        return Data() if hasattr(Dataset, name) else None
    if hasattr(Dataset, name):
        return member(Instance(Dataset), name, Instance(Dataset))
    if any(name in names for names in _stored().values()):
        return None
    for cls in (Operand, Dataset):
        if isinstance(inspect.getattr_static(cls, name, None), Absent):
            getattr(cls, name)
    known = [each for each in (*dir(deepkit.Tensor), *dir(Dataset)) if not each.startswith("_")]
    hint = near_miss(name, known) or "docs/reference lists what they have."
    raise AttributeError(f"No tensor or Dataset has `{name}` in deepkit. {hint}")


def find_data_set(callee: Live, name: str) -> None:
    """Raise if `tfds.load` or `tfds.builder` won't know this name. Nothing is downloaded."""
    if getattr(callee.thing, "__module__", "").startswith("deepkit.compat.tfds"):
        tfds = importlib.import_module("tensorflow_datasets")
        if callee.thing in (tfds.load, tfds.builder):
            tfds.builder(name)


def callback_arguments(callee: Value) -> list[Value]:
    """Return what a method such as `Dataset.apply` passes to the function that it is given."""
    if isinstance(callee, Live):
        for name in getattr(callee.thing, "__annotations__", ()):
            if typing.get_origin(hint := _hint(callee.thing, name)) is Callable:
                given = typing.get_args(hint)[0]
                return [] if given is ... else [*map(_of_type, given)]
    return []


def _hint(function: Any, name: str) -> Any:
    function = inspect.unwrap(function)
    try:
        return eval(function.__annotations__[name], function.__globals__)
    except (AttributeError, KeyError, NameError, TypeError):
        return None


def result(callee: Live) -> Value:
    """Return what a call gives, going by its annotation."""
    if isinstance(callee.thing, type):
        return Instance(callee.thing) if is_built_in(callee.thing) else None
    function = inspect.unwrap(callee.thing)
    written = getattr(function, "__annotations__", {}).get("return")
    is_source = written == "Any" and function.__module__.startswith("deepkit.data.")
    if written == "Nest" or is_source or _spells_an_op(function):
        return Data()
    hint = _hint(function, "return")
    return callee.receiver if hint is typing.Self else _of_type(hint)


def _spells_an_op(function: Any) -> bool:
    if getattr(function, "__name__", "") != "<lambda>":
        return False
    return "ops" in function.__code__.co_names or "op" in function.__code__.co_freevars


def _of_type(hint: Any) -> Value:
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin in (list, tuple):
        return Several(tuple(_of_type(part) for part in parts if part is not ...))
    is_ours = isinstance(hint, type) and is_built_in(hint)
    return Instance(hint, is_exact=False) if is_ours else None


def _family(cls: type) -> Iterator[type]:
    # What is declared to give a tensor gives a placeholder when it is given one.
    waiting = [Operand if issubclass(cls, Operand) else cls]
    yield cls
    while waiting:
        yield (each := waiting.pop())
        waiting += type.__subclasses__(each)


def _may_be_given(cls: type, name: str) -> bool:
    """Say whether deepkit's code may store this attribute on an object of the class."""
    stored = _stored()
    return name in stored[None] or any(
        "__getattr__" in vars(base)
        or name in inspect.get_annotations(base)
        or name in stored.get(base.__name__, ())
        for base in cls.__mro__
    )


@functools.cache
def _stored() -> dict[str | None, set[str]]:
    """Return the names that each class may set on `self` and, under None, those set elsewhere."""
    stored: dict[str | None, set[str]] = {None: set()}

    def collect(parent: ast.AST, owner: str | None) -> None:
        for node in ast.iter_child_nodes(parent):
            match node:
                case ast.Attribute(value=target, attr=name, ctx=ast.Store()):
                    is_self = isinstance(target, ast.Name) and target.id == "self"
                    stored.setdefault(owner if is_self else None, set()).add(name)
                case ast.Constant(value=str(name)) | ast.arg(arg=name) if owner:  # by `setattr`
                    stored.setdefault(owner, set()).add(name)
                case ast.FunctionDef(name=name) | ast.AnnAssign(target=ast.Name(id=name)) if owner:
                    stored.setdefault(owner, set()).add(name)
                case ast.Call(func=ast.Attribute(value=ast.Call(func=ast.Name(id="vars")))):
                    stored[None] |= {each.arg for each in node.keywords if each.arg}
            collect(node, node.name if isinstance(node, ast.ClassDef) else owner)

    for path in Path(deepkit.__file__).parent.rglob("*.py"):
        collect(ast.parse(path.read_bytes()), None)
    return stored
