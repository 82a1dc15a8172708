"""A user's own settings, such as hyperparameters, in one object."""

from __future__ import annotations

import json
from collections.abc import Iterator, MutableMapping
from typing import Any

from deepkit.core.errors import suggestion


class Config(MutableMapping[str, Any]):
    """Named values, as attributes and as a dict's items. `freeze` guards them against change.

    >>> config = deepkit.utils.Config(rate=0.1)
    >>> config.units = 32
    >>> config["units"], config.rate
    (32, 0.1)
    """

    frozen: bool
    _values: dict[str, Any]

    def __init__(self, **kwargs: Any) -> None:
        vars(self).update(_values=kwargs, frozen=False)

    def freeze(self) -> None:
        """Refuse all changes until `unfreeze`."""
        vars(self)["frozen"] = True

    def unfreeze(self) -> None:
        """Allow changes again."""
        vars(self)["frozen"] = False

    def as_dict(self) -> dict[str, Any]:
        """Return the values in a new dict."""
        return dict(self._values)

    def to_json(self) -> str:
        """Return the values as JSON text."""
        return json.dumps(self._values)

    def keys(self) -> Any:
        """Return the names in the order in which they were set. A loop goes in sorted order."""
        return self._values.keys()

    def values(self) -> Any:
        """Return the values, in the order of `keys`."""
        return self._values.values()

    def items(self) -> Any:
        """Return the names with their values, in the order of `keys`."""
        return self._values.items()

    def _changeable(self) -> dict[str, Any]:
        if self.frozen:
            raise ValueError("This Config is frozen. To change it, call `unfreeze` first.")
        return self._values

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._changeable()[name] = value

    def __delitem__(self, name: str) -> None:
        del self._changeable()[name]

    def __getattr__(self, name: str) -> Any:
        values = vars(self).get("_values", {})  # none yet, while it is being unpickled
        if name not in values:
            raise AttributeError(f"This Config has no {name!r}. {suggestion(name, values)}")
        return values[name]

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) or hasattr(type(self), name):
            raise AttributeError(f"Config uses the name {name!r} itself. Set `config[{name!r}]`.")
        self[name] = value

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._values))

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"<Config {self._values}>"
