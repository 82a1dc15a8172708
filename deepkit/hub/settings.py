"""A JSON file of a model, whose values are checked as they are read."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from deepkit.configs.arguments import integer, number


class Settings:
    """The values in a file called `origin`. One that is absent or null takes its default."""

    def __init__(self, values: object, origin: str) -> None:
        if not isinstance(values, dict):
            raise ValueError(f"{origin} must hold names and values in braces, but doesn't.")
        self.values, self.origin = values, origin

    @classmethod
    def parse(cls, content: bytes, origin: str) -> Settings:
        try:
            values = json.loads(content)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{origin} isn't valid JSON ({error}). Get it again.") from None
        return cls(values, origin)

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise ValueError(f"In {self.origin}, {error}") from None

    def get(self, key: str, default: Any = None, kind: Any = object) -> Any:
        if (value := self.values.get(key)) is None:
            return default
        if not isinstance(value, kind):
            raise ValueError(f"In {self.origin}, `{key}` can't be {value!r:.80}.")
        return value

    def part(self, key: str) -> Settings:
        return Settings(self.get(key, {}), f"`{key}` of {self.origin}")

    def flag(self, key: str, default: bool) -> bool:
        return self.get(key, default, bool)

    def size(self, key: str, default: int | None = None, least: int = 1) -> int:
        with self._blamed():
            return integer(key, self.get(key, default), least)

    def sizes(self, key: str, default: list[int], least: int = 1) -> list[int]:
        values = self.get(key, default, list)
        with self._blamed():
            return [integer(key, each, least) for each in values]

    def number(self, key: str, default: float, low: float = 0, high: float = 1) -> float:
        with self._blamed():
            return number(key, self.get(key, default), low, high)

    def numbers(self, key: str, default: list[float], count: int, low: float) -> list[float]:
        """Return `count` numbers, of which the file may give one for all."""
        given = self.get(key, default)
        values = given if isinstance(given, list) else [given] * count
        with self._blamed():
            if len(values) != count:
                raise ValueError(f"`{key}` needs {count} numbers, but has {len(values)}.")
            return [number(key, each, low, 1e6) for each in values]

    def choice(self, key: str, default: Any, known: Collection[Any]) -> Any:
        if (value := self.get(key, default)) not in list(known):
            raise ValueError(
                f"{self.origin} has `{key}` = {value!r:.80}, which deepkit.hub doesn't build. It "
                f"knows {', '.join(map(repr, known))}."
            )
        return value

    def insist(self, plain: Mapping[str, Any]) -> None:
        """Refuse options that would change the mathematics, unless they have these values."""
        for key, wanted in plain.items():
            if wanted:
                self.choice(key, wanted, [wanted])
            elif value := self.get(key):
                raise ValueError(
                    f"{self.origin} has `{key}` = {value!r:.80}, which deepkit.hub doesn't build."
                )
