"""What the checker knows of a value. None means that it knows nothing."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, TypeAlias

from deepkit.compat.check.sources import Source


@dataclass(frozen=True)
class Constant:
    value: Any


@dataclass(frozen=True)
class Foreign:
    """A name in a package that is only known by name, such as "sys.path" or "builtins.print"."""

    path: str


@dataclass(frozen=True, eq=False)
class Live:
    """One of the stand-ins' own modules, classes or functions. A method has its `receiver`."""

    thing: Any
    receiver: Value = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Live) and other.thing is self.thing

    def __hash__(self) -> int:
        return id(self.thing)


@dataclass(frozen=True)
class Instance:
    """An object of one of deepkit's classes or, unless it `is_exact`, of any subclass."""

    cls: type
    is_exact: bool = True


@dataclass(frozen=True)
class Data:
    """Something that deepkit gave: a tensor, an array or a data set, or lists and dicts of them."""


@dataclass(frozen=True)
class Several:
    """A tuple of these parts, or a list whose items are all like the one part."""

    parts: tuple[Value, ...]


@dataclass(eq=False)
class Scope:
    """The names of a module, or of one call of a function."""

    source: Source
    parent: Scope | None = None
    names: dict[str, Value] = field(default_factory=dict)
    returned: list[Value] = field(default_factory=list)

    def find(self, name: str) -> Value:
        if name in self.names:
            return self.names[name]
        return self.parent.find(name) if self.parent else Foreign(f"builtins.{name}")


@dataclass(frozen=True)
class OwnFunction:
    """A function in the checked code, as are the class and the object below."""

    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    scope: Scope
    source: Source
    owner: OwnClass | None = None
    receiver: Value = None
    compiled: Live | None = None  # what `tf.function` makes of a function


@dataclass(eq=False)
class OwnClass:
    bases: list[Value]
    names: dict[str, Value] = field(default_factory=dict)

    def lineage(self) -> list[Value]:
        """Return the class and its ancestors, in the order in which they are asked for a name."""
        lines = (x.lineage() if isinstance(x, OwnClass) else [x] for x in self.bases)
        every = [self, *(each for line in lines for each in line)]
        return [*dict.fromkeys(reversed(every))][::-1]


@dataclass(eq=False)
class OwnObject:
    cls: OwnClass
    names: dict[str, Value] = field(default_factory=dict)


@dataclass(frozen=True)
class Super:
    owner: OwnClass
    receiver: Value


Value: TypeAlias = (
    Constant | Foreign | Live | Instance | Data | Several | Scope | OwnFunction | OwnClass
    | OwnObject | Super | None
)  # fmt: skip


def common(values: Iterable[Value]) -> Value:
    """Return what is known of a value that may be any of these."""
    distinct = [*dict.fromkeys(values)]
    # Two ways of importing Keras give two modules with the same names.
    are_modules = all(isinstance(x, Live) and isinstance(x.thing, ModuleType) for x in distinct)
    return distinct[0] if len(distinct) == 1 or (distinct and are_modules) else None
