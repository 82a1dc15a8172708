"""Where in a file each layer and optimizer belongs: its path through the model's attributes."""

from __future__ import annotations

import collections
import functools
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from deepkit.configs.registry import LAYERS, snake_case
from deepkit.layers.layer import Layer
from deepkit.layers.state import is_model, is_sequential, network_of
from deepkit.optimizers.optimizer import Optimizer
from deepkit.optimizers.several import MultiOptimizer

if TYPE_CHECKING:
    from deepkit.models.model import Model


def is_savable(thing: object) -> bool:
    """Say whether a ".keras" file may hold this at its top: a model, or a `FeatureSpace`."""
    return isinstance(thing, Layer) and hasattr(type(thing), "save")


def parts(
    model: Model, skipped: Iterable[Any] = (), aliases: dict[str, str] | None = None
) -> Iterator[tuple[str, Any]]:
    """Yield each layer and optimizer once, with the first path that leads to it, as Keras does.

    A part's attributes are looked at only after it has been yielded, so it may be built meanwhile.
    `aliases` is filled with the later paths to a part, each with the first.
    """
    seen = {id(each): each for each in skipped}
    waiting, first_paths = [("", model)], dict[int, str]()
    while waiting:
        path, part = waiting.pop()
        if id(part) in seen:
            if aliases is not None and id(part) in first_paths:
                aliases[path] = first_paths[id(part)]
            continue
        seen[id(part)], first_paths[id(part)] = part, path
        if isinstance(part, (Layer, Optimizer)):
            yield path, part
            inside = _attributes(part) if isinstance(part, Layer) else _wrapped(part)
        else:
            inside = _members(part.values() if isinstance(part, dict) else part)
        waiting += [(f"{path}/{name}".lstrip("/"), each) for name, each in reversed(inside)]


def _wrapped(optimizer: Optimizer) -> list[tuple[str, Any]]:
    if isinstance(optimizer, MultiOptimizer):
        return [("optimizers", optimizer.optimizers)]
    return [(name, x) for name, x in vars(optimizer).items() if isinstance(x, Optimizer)]


def _leads_on(value: object) -> bool:
    return isinstance(value, (Layer, Optimizer, list, tuple, dict))


@functools.cache
def _not_searched(base: type) -> frozenset[str]:
    """The properties of the base classes hold no parts of their own."""
    return frozenset({*dir(base), "loss"} - {"layers"})


def _attributes(layer: Layer) -> list[tuple[str, Any]]:
    skipped = _not_searched(LAYERS.entries["Model"] if is_model(layer) else Layer)
    names = [
        name
        for name in dir(layer)
        if name not in skipped
        and (name in vars(layer) or isinstance(getattr(type(layer), name, None), property))
    ]
    names += [name for name in skipped & vars(layer).keys() if isinstance(vars(layer)[name], Layer)]
    is_graph = is_sequential(layer) or network_of(layer) is not None
    names.sort(key=lambda name: (not (is_graph and name == "layers"), name[0] == "_", name))
    found = []
    for name in names:
        try:
            found.append((name, getattr(layer, name)))
        except Exception:  # a user's property that has no value yet
            continue
    return [(name, value) for name, value in found if _leads_on(value)]


def _members(values: Iterable[Any]) -> list[tuple[str, Any]]:
    """Name what a list holds by class and count: "dense", "dense_1"."""
    counts, found = collections.Counter[str](), []
    for value in filter(_leads_on, values):
        stem = re.sub(r"\W", "", type(value).__name__)
        if not isinstance(value, (Layer, Optimizer)):
            stem = "container"
        elif stem == "Model" and network_of(value):
            stem = "functional"
        stem = snake_case(stem)
        found.append((f"{stem}_{counts[stem]}" if counts[stem] else stem, value))
        counts[stem] += 1
    return found
