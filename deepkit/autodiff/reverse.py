"""Reverse mode: ops are recorded as they run, and cotangents are then swept back through them."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from deepkit.autodiff.nan import NanError
from deepkit.autodiff.perhaps import (
    Perhaps,
    certain,
    for_rule,
    only_if,
    total,
)
from deepkit.core.aliases import Nest, Params
from deepkit.core.dtypes import is_float
from deepkit.core.levels import Level, open_levels
from deepkit.core.primitive import Primitive
from deepkit.core.tensor import Tensor, innermost, lift
from deepkit.ops.arrays.shapes import sum_to_shape

_clock = itertools.count()


class Record:
    """How a tensor came to be. Tensors own their records, so a tape is freed with its tensors.

    `parents` has, for each operand, its record or None. `step` is the op with everything its rule
    needs; or an index, for one result of an op with several; or None, for a starting point.
    """

    __slots__ = ("parents", "step", "time")

    def __init__(self, parents: Sequence[Record | None] = (), step: Any = None) -> None:
        self.parents, self.step, self.time = parents, step, next(_clock)


class Reverse(Level):
    """One reverse-mode derivative. Its tensors hold a value, and a record as their note."""

    is_derivative = refuses_numpy = True

    def start(self, value: Tensor) -> Tensor:
        """Return `value` as something to differentiate by."""
        return lift(self, value, Record())

    def record(self, tensor: Tensor) -> Record | None:
        """Return the record of `tensor` at this level, or None if it is a constant here."""
        while tensor._level.tag > self.tag and tensor._level.is_derivative:
            tensor = tensor._value
        return tensor._note if tensor._level is self else None

    def apply(self, primitive: Primitive, operands: Sequence[Tensor], params: Params) -> Any:
        values, parents = [], []
        for x in operands:
            values.append(x._value if x._level is self else x)
            parents.append(x._note if x._level is self else None)
        if not self.is_open or not (primitive.vjp or primitive.record):
            return primitive(*values, **params)
        pull_back = None
        if primitive.record:
            wanted = [parent is not None for parent in parents]
            result, pull_back = primitive.record(wanted, *values, **params)
        else:
            result = primitive(*values, **params)
        record = Record(parents, (primitive, values, params, result, pull_back))
        if primitive.multiple:
            return tuple(
                lift(self, part, Record([record], place)) if is_float(part.dtype) else part
                for place, part in enumerate(result)
            )
        return lift(self, result, record) if is_float(result.dtype) else result


def history(ends: Iterable[Record]) -> list[Record]:
    """Return every record that `ends` come from, oldest first. No recursion: chains get long."""
    found = set(ends)
    waiting = list(found)
    while waiting:
        for parent in waiting.pop().parents:
            if parent is not None and parent not in found:
                found.add(parent)
                waiting.append(parent)
    return sorted(found, key=operator.attrgetter("time"))


def sweep(
    seeds: Iterable[tuple[Record | None, Tensor]],
    sources: Sequence[Record | None],
    finish: Callable[[Any], Any] = certain,
) -> list[Tensor | None]:
    """Carry cotangents from `seeds` back to `sources`. One that nothing reaches gets None."""
    cotangents: dict[Record | None, Any] = {}

    def add(record: Record | None, cotangent: Tensor) -> None:
        earlier = cotangents.get(record)
        cotangents[record] = cotangent if earlier is None else total(earlier, cotangent)

    for seed, cotangent in seeds:
        if seed is not None:
            add(seed, cotangent)

    # Only the records that descend from a source are worth visiting.
    kept = {source for source in sources if source is not None}
    useful: set[Record | None] = set(kept)
    path = []
    for record in history(filter(None, cotangents)):
        if not useful.isdisjoint(record.parents):
            useful.add(record)
            path.append(record)

    tracer = open_levels.get().default
    outer = tracer.origin if tracer else ""
    for record in reversed(path):
        dy = cotangents.get(record) if record in kept else cotangents.pop(record, None)
        if dy is None:
            continue
        if type(record.step) is int:
            cotangents.setdefault(record.parents[0], {})[record.step] = dy
            continue
        primitive, values, params, result, pull_back = record.step
        exists = None
        if primitive.multiple:
            parts, exists = for_rule(primitive, [*map(dy.get, range(len(result)))])
            dy = tuple(parts)
        elif type(dy) is Perhaps:
            (dy,), exists = for_rule(primitive, [dy])
        if tracer:
            tracer.origin = _origin_of(result) or outer
        wanted = [*map(useful.__contains__, record.parents)]
        try:
            shares = (
                pull_back(dy) if pull_back else primitive.vjp(dy, wanted, result, *values, **params)
            )
        except NanError as error:
            raise error.in_backward_pass(primitive, result) from None
        for place, share in enumerate(shares):
            if share is not None and wanted[place]:
                shape = values[place].shape
                share = share if share.shape == shape else sum_to_shape(share, shape)
                add(record.parents[place], share if exists is None else only_if(exists, share))
    if tracer:
        tracer.origin = outer
    return [finish(cotangents.get(source)) for source in sources]


def _origin_of(result: Nest) -> str:
    """Return what a traced op belonged to: its derivative belongs there too."""
    result = result[0] if isinstance(result, tuple) else result
    return getattr(getattr(innermost(result), "node", None), "origin", "")
