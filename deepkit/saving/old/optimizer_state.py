"""The state of an optimizer from Keras 1 or 2, which lacks the rate and has other orders."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from deepkit import ops, optimizers
from deepkit.core.aliases import Array
from deepkit.core.errors import warn
from deepkit.core.variable import Variable
from deepkit.layers.storage import assign_stored
from deepkit.optimizers.optimizer import Optimizer
from deepkit.saving.old import history
from deepkit.saving.old.arrays import Source
from deepkit.saving.old.writers import Writer

_WARM_UP = 2**16  # steps, after which the product of Nadam's momentums is zero in any float


class Origin(NamedTuple):
    """Where a weight came from: its layer's number in the file, and that layer's arrays."""

    layer: int
    names: Sequence[str]
    arrays: Sequence[Array]
    source: Source


def is_from_keras_2(optimizer: Optimizer, store: Mapping[str, Array]) -> bool:
    """A ".weights.h5" file has no version, but Keras 3 puts the rate after the count of steps."""
    if hasattr(optimizer, "load_own_variables") or not (optimizer.built or len(store) == 1):
        return False
    has_rate = "1" in store and store["1"].shape == ()
    return not has_rate and (optimizer._schedule is None or len(store) != len(optimizer.variables))


def restore(optimizer: Optimizer, stored: Sequence[Array]) -> None:
    """Restore an optimizer from Keras 2.11 or later, whose order is today's."""
    variables = [each for each in optimizer.variables if each is not optimizer._rate]
    if isinstance(optimizer, optimizers.SGD) and not optimizer.momentum:  # it had the slot anyway
        stored = stored[: len(stored) - len(optimizer._weights) * (len(stored) > len(variables))]
    if isinstance(optimizer, optimizers.Adafactor):  # it lacked the slots that vectors don't use
        slots = optimizer._slots.items()
        idle = {x for (weight, name), x in slots if weight.ndim < 2 and name in ("rows", "columns")}
        variables = [each for each in variables if each not in idle]
    values = dict(zip(variables, stored, strict=False))
    if isinstance(optimizer, optimizers.Nadam) and len(stored) == len(variables) - 1:
        values[optimizer._product] = _momentum_product(optimizer, stored[0])
    elif len(stored) != len(variables):
        _give_up(
            optimizer, f"it has {len(variables)} weights, but the file has {len(stored)} for it"
        )
        return
    _assign(optimizer, values)


def restore_old(
    optimizer: Optimizer, stored: list[Array], origins: Mapping[Variable, Origin], writer: Writer
) -> None:
    """Restore an earlier one: the step count, if it kept that, then all of each slot in turn."""
    trained = {weight: origins[weight] for weight in optimizer._weights}
    order = sorted((x.layer, place, x) for x in trained.values() for place in x.source.places)
    if history.SLOTS_BY_NAME.include(writer):
        order.sort(key=lambda each: each[2].names[each[1]])
    count, kinds = len(order), list(dict.fromkeys(name for _, name in optimizer._slots))
    values: dict[Variable, Array] = {}
    if len(stored) > count * len(kinds) and stored[0].shape == ():
        values[optimizer._calls] = np.asarray(stored.pop(0)).astype("int64")
    if isinstance(optimizer, optimizers.Nadam):
        # Where it was kept, its place and its worth vary, and it follows from the count.
        if len(stored) == count * len(kinds) + 1:
            stored.pop(0 if stored[0].shape == () else -1)
        values[optimizer._product] = _momentum_product(optimizer, values.get(optimizer._calls, 0))
    if isinstance(optimizer, optimizers.Ftrl):  # it alone went weight by weight
        stored = stored[0::2] + stored[1::2]
    # SGD had a slot for momentum, and Adam one for AMSGrad, even when they didn't use it.
    has_idle = isinstance(optimizer, (optimizers.SGD, optimizers.Adam))
    if len(stored) not in (count * len(kinds), count * (len(kinds) + has_idle)):
        _give_up(optimizer, f"it has {count * len(kinds)} slots, but the file has {len(stored)}")
        return
    for number, kind in enumerate(kinds):
        slots = dict(zip((each[:2] for each in order), stored[number * count :], strict=False))
        for weight, (layer, _, arrays, source) in trained.items():
            if any(slots[layer, n].shape != arrays[n].shape for n in source.places):
                _give_up(optimizer, f"the file's slot for {weight.path!r} has another shape")
                return
            parts = (np.asarray(slots[layer, place]) for place in source.places)
            values[optimizer._slots[weight, kind]] = (source.convert_slot or source.convert)(*parts)
    _assign(optimizer, values)


def _momentum_product(optimizer: optimizers.Nadam, count: Array) -> Array:
    steps = ops.arange(1, min(int(np.asarray(count)), _WARM_UP) + 1, dtype="float64")
    return np.prod(optimizer._momentum(steps).numpy())


def _assign(optimizer: Optimizer, values: Mapping[Variable, Array]) -> None:
    try:
        assign_stored([*values], {str(place): x for place, x in enumerate(values.values())})
    except ValueError as error:
        _give_up(optimizer, str(error))


def _give_up(optimizer: Optimizer, reason: str) -> None:
    warn(f"The optimizer {optimizer.name!r} doesn't get the saved state, since {reason}.")
