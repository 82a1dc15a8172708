"""The course of a program: how sure it is that a line runs, and what was found on the way."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from deepkit.compat.check.sources import Source
from deepkit.compat.check.values import Value, common

BRANCH = "in a branch that may not be taken"
_UNBOUND: Any = object()


class Place(NamedTuple):
    source: Source
    line: int


@dataclass(frozen=True)
class Finding:
    place: Place
    message: str
    doubt: str  # why the program may get past it; empty if it won't
    origin: Place  # the file's own top-level line that leads there


@dataclass
class Guard:
    """A `try`: the names of the errors that its handlers put up with, and the first that came."""

    errors: frozenset[str]
    doubt: str
    caught: Exception | None = None


def is_among(error: Exception, names: frozenset[str]) -> bool:
    return any(cls.__name__ in names for cls in type(error).__mro__)


class Course:
    def __init__(self, source: Source) -> None:
        self.findings: dict[tuple[Place, str], Finding] = {}
        self.source, self.origin, self.doubt = source, Place(source, 1), ""
        self.guards: list[Guard] = []
        self._trail: list[tuple[dict[str, Value], str, Value]] = []

    @property
    def circumstances(self) -> tuple[Any, ...]:
        """Code that was read under the same circumstances needn't be read again."""
        return self.doubt, frozenset(name for guard in self.guards for name in guard.errors)

    def report(self, line: int, error: Exception, doubt: str = "") -> None:
        """Note that a line raises this error."""
        doubt = doubt or self.doubt
        if guard := next((x for x in self.guards[::-1] if is_among(error, x.errors)), None):
            if guard.caught is None and doubt == guard.doubt:
                guard.caught = error
            if isinstance(error, ImportError):  # the author has thought of that
                return
            doubt = "an `except` catches it"
        key = Place(self.source, line), str(error).strip()
        if key not in self.findings or (self.findings[key].doubt and not doubt):
            self.findings[key] = Finding(*key, doubt, self.origin)

    @contextlib.contextmanager
    def within(self, source: Source | None = None, doubt: str = "") -> Iterator[None]:
        before = self.source, self.doubt
        self.source, self.doubt = source or self.source, self.doubt or doubt
        try:
            yield
        finally:
            self.source, self.doubt = before

    def bind(self, names: dict[str, Value], name: str, value: Value) -> None:
        self._trail.append((names, name, names.get(name, _UNBOUND)))
        names[name] = value

    def aside(self, way: Callable[[], Any], doubt: str) -> dict[tuple[int, str], Any]:
        """Go one way, then undo what it has bound, and return that."""
        start = len(self._trail)
        with self.within(doubt=doubt):
            way()
        steps, self._trail[start:] = self._trail[start:], []
        bound = {(id(names), name): (names, names[name]) for names, name, _ in steps}
        for names, name, before in reversed(steps):
            if before is _UNBOUND:
                del names[name]
            else:
                names[name] = before
        return bound

    def either(self, ways: Sequence[Callable[[], Any]], doubt: str = BRANCH) -> None:
        """Go each way from here. Afterwards a name holds what they agree on."""
        ends = [self.aside(way, doubt) for way in ways]
        for key, (names, _) in {key: x for end in ends for key, x in end.items()}.items():
            before = names.get(key[1], _UNBOUND)
            values = [end[key][1] if key in end else before for end in ends]
            self.bind(names, key[1], common(x for x in values if x is not _UNBOUND))
