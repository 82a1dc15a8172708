"""Which keyword arguments one of the stand-ins takes, wherever its `**kwargs` lead."""

from __future__ import annotations

import ast
import functools
import inspect
import re
import textwrap
from collections.abc import Iterable
from typing import Any, NamedTuple

from deepkit.configs.configurable import is_built_in
from deepkit.core.errors import reject_unknown, suggestion


class _Taken(NamedTuple):
    parameters: frozenset[str] = frozenset()
    mentioned: frozenset[str] = frozenset()  # as "lr" is in `kwargs.pop("lr")`
    takes_any: bool = False

    def plus(self, other: _Taken) -> _Taken:
        return _Taken(
            self.parameters | other.parameters,
            self.mentioned | other.mentioned,
            self.takes_any or other.takes_any,
        )


_ANY = _Taken(takes_any=True)


def refusals(callee: Any, keywords: Iterable[str]) -> list[str]:
    """Explain each of these keywords that a class or function doesn't take."""
    if not isinstance(callee, type) and not inspect.isroutine(callee):
        return []
    taken = _of_class(callee.__mro__) if isinstance(callee, type) else _of_function(callee)
    known = sorted(taken.parameters - {"self", "cls"})
    title = callee.__qualname__.rpartition(">.")[2].removesuffix(".__init__")
    return [
        f"`{title}` has no argument `{name}` in deepkit. {suggestion(name, known)}"
        for name in keywords
        if not (taken.takes_any or name in taken.parameters or name in taken.mentioned)
    ]


def _of_class(lineage: tuple[type, ...]) -> _Taken:
    for place, cls in enumerate(lineage):
        if not is_built_in(cls):
            break
        if "__init__" in vars(cls):
            return _of_function(vars(cls)["__init__"], lineage[place + 1 :])
    return _ANY


@functools.cache
def _of_function(function: Any, ancestors: tuple[type, ...] = ()) -> _Taken:
    function = getattr(function, "__func__", function)
    if not inspect.isfunction(function):
        return _ANY
    taken = _own(function)
    if not function.__code__.co_flags & inspect.CO_VARKEYWORDS:
        return taken._replace(mentioned=frozenset())
    if (inner := getattr(function, "__wrapped__", None)) is not None:
        for helper in inspect.getclosurevars(function).nonlocals.values():
            if inspect.isfunction(helper) and helper is not inner:
                taken = taken.plus(_own(helper))
        return taken.plus(_of_function(inner, ancestors))
    return taken.plus(_passed_on(function, ancestors))


def _own(function: Any) -> _Taken:
    code = function.__code__
    names = code.co_varnames[code.co_posonlyargcount : code.co_argcount + code.co_kwonlyargcount]
    constants = [x for each in code.co_consts for x in (each if type(each) is tuple else [each])]
    return _Taken(frozenset(names), frozenset(x for x in constants if isinstance(x, str)))


def _passed_on(function: Any, ancestors: tuple[type, ...]) -> _Taken:
    """Follow `**kwargs` through a function's source. Where the trail is lost, all is allowed."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    except (OSError, SyntaxError):
        return _ANY
    kwargs, taken, has_end = inspect.getfullargspec(function).varkw, _Taken(), False
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        spread = " ".join(ast.unparse(each.value) for each in call.keywords if each.arg is None)
        if re.search(rf"\b{kwargs}\b(?!\.pop)", spread):
            if ast.unparse(call.func) == "super().__init__":
                taken, has_end = taken.plus(_of_class(ancestors)), True
            elif isinstance(callee := _named(call.func, function), type):
                taken, has_end = taken.plus(_of_class(callee.__mro__)), True
            else:
                taken, has_end = taken.plus(_of_function(callee)), True
        elif any(getattr(each, "id", "") == kwargs for each in call.args):
            if (callee := _named(call.func, function)) is reject_unknown:
                has_end = True
            elif inspect.isfunction(callee):
                taken = taken.plus(_Taken(mentioned=_own(callee).mentioned))
            else:
                return _ANY
    return taken if has_end else _ANY


def _named(node: ast.expr, function: Any) -> Any:
    """Return the global of `function` that a dotted name means, unless that is the function."""
    if isinstance(node, ast.Attribute):
        return getattr(_named(node.value, function), node.attr, None)
    found = function.__globals__.get(getattr(node, "id", ""))
    return None if found is function else found
