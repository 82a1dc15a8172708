"""Which Keras wrote a file."""

from __future__ import annotations

import re
from typing import NamedTuple

from deepkit.configs.configurable import dicts_in
from deepkit.configs.registry import Config


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d{1,9}", version)[:3])


class Writer(NamedTuple):
    """A file's `keras_version` and `backend`. deepkit writes the version whose meanings it has."""

    version: str
    backend: str = ""

    @property
    def is_tf_keras(self) -> bool:
        """TensorFlow's own Keras added "-tf" to its version until the other ended, at 2.3.1."""
        return self.version.endswith("-tf") or (2, 4) <= _numbers(self.version) < (3,)

    def __str__(self) -> str:
        return f"Keras {self.version}" + " on Theano" * (self.backend == "theano")


class Writers(NamedTuple):
    """The writers from version `since` up to, but without, `before`. None means either."""

    since: str = "0"
    before: str = "999"
    tf_keras: bool | None = None
    backend: str | None = None

    def include(self, writer: Writer) -> bool:
        return (
            _numbers(self.since) <= _numbers(writer.version) < _numbers(self.before)
            and self.tf_keras in (None, writer.is_tf_keras)
            and self.backend in (None, writer.backend)
        )


def version_of(description: Config) -> str:
    """Return the version that a description states or, failing that, that its spelling shows."""
    if "keras_version" in description:
        return str(description["keras_version"])
    keys = {key for each in dicts_in(description) for key in each}
    if "module" not in description and "batch_input_shape" in keys:
        return "1" if "input_dtype" in keys else "2.15"
    return "3.15"  # the latest that notes a layer's default for `training` as if it were given


def unsupported(what: str, advice: str = "") -> NotImplementedError:
    """Return the error for a sound file that deepkit can't read."""
    advice = advice or "Make the model in code, and then call `model.load_weights`."
    return NotImplementedError(f"{what} is unsupported. {advice}")
