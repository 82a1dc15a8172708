"""The options of `tf.data`, which allow ways of running a pipeline and demand no other result."""

from __future__ import annotations

from dataclasses import dataclass, field
from types import SimpleNamespace


@dataclass(slots=True)
class Options:
    """What `Dataset.with_options` takes. deepkit's way of running is right for any of them.

    It always keeps the elements' order, chooses threads and compilation by itself, and gives each
    process its share of every batch.

    >>> options = deepkit.data.Options()
    >>> options.deterministic = False
    >>> [int(n) for n in deepkit.data.Dataset.range(3).with_options(options)]
    [0, 1, 2]
    """

    deterministic: bool | None = None
    experimental_deterministic: bool | None = None
    experimental_slack: bool | None = None
    autotune: SimpleNamespace = field(default_factory=SimpleNamespace)
    threading: SimpleNamespace = field(default_factory=SimpleNamespace)
    experimental_threading: SimpleNamespace = field(default_factory=SimpleNamespace)
    experimental_optimization: SimpleNamespace = field(default_factory=SimpleNamespace)
    experimental_distribute: SimpleNamespace = field(default_factory=SimpleNamespace)
