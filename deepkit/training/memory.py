"""Running out of memory in a step: whether the weights or the batch are to blame."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from deepkit.core.dtypes import FLOAT
from deepkit.core.variable import VariableMemoryError
from deepkit.data.arrays import count_samples
from deepkit.data.batches import Batch
from deepkit.layers.state import all_layers, state_of

if TYPE_CHECKING:
    from deepkit.models.model import Model

_COPIES = 4  # of each weight in training: itself, its gradient, and an optimizer's two averages


def explained(error: MemoryError, model: Model, batch: Batch) -> MemoryError:
    """Return the error with its likeliest cause, and the remedy."""
    if isinstance(error, VariableMemoryError):
        return error
    samples = count_samples(batch)
    weights = sum(weight.size * weight.dtype.itemsize for weight in model.weights)
    calls = [call for layer in all_layers(model) for call in state_of(layer).calls[:1]]
    sizes = [math.prod(filter(None, y.shape[1:])) for call in calls for y in call.outputs]
    asked = math.prod(getattr(error, "shape", ())) * getattr(error, "dtype", FLOAT).itemsize
    if max(samples * sum(sizes) * FLOAT.itemsize, asked / _COPIES) < weights:
        largest = max(model.weights, key=lambda weight: weight.size)
        return MemoryError(
            f"The weights take {weights / 2**20:,.0f} MiB, and memory ran out beside them "
            f"({error}). Training needs about {_COPIES} times as much, or half of that with plain "
            f"SGD. The largest is {largest.path!r}, of shape {largest.shape}: shrink that layer."
        )
    if samples == 1:
        return MemoryError(
            f"Even one sample doesn't fit in memory ({error}). Make the inputs or the layers' "
            "outputs smaller."
        )
    return MemoryError(
        f"A batch of {samples} samples doesn't fit in memory ({error}). Choose a smaller "
        "`batch_size`; the optimizer's `gradient_accumulation_steps` makes several small batches "
        "act as a large one."
    )
