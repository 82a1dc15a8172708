"""What a model remembers of its training, so that `diagnose` can try it again with one change."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from deepkit.core.levels import outside_levels
from deepkit.core.tensor import Tensor
from deepkit.core.variable import Variable, stored
from deepkit.data.arrays import ArrayBatches
from deepkit.data.batches import Batches, ClassWeights
from deepkit.data.sources import Data

if TYPE_CHECKING:
    from deepkit.models.model import Model

_KEPT_BYTES = 2**24  # of first weights; a larger model keeps none


@dataclass
class Record:
    """The weights before the first step since `compile`, and the latest `fit`'s choices."""

    start: dict[Variable, Tensor] | None = None
    batch_size: int | None = None
    samples: int | None = None  # that were trained on
    split: float = 0.0
    is_shuffled: bool = True
    class_weight: ClassWeights | None = None
    is_weighted: bool = False

    def note_start(self, model: Model) -> None:
        """Call this at the end of a step: its weights exist by then, and its writes still wait."""
        if self.start is None:
            weights, optimizer = model.variables, getattr(model.optimizer, "variables", [])
            is_small = sum(w.size * w.dtype.itemsize for w in weights) <= _KEPT_BYTES
            kept = [*weights, *(v for v in optimizer if not v.shape)] if is_small else []
            with outside_levels():
                self.start = {variable: stored(variable) for variable in kept}

    def note_fit(self, data: Data, split: float, batches: Batches) -> None:
        arrays = batches if isinstance(batches, ArrayBatches) else None
        self.batch_size, self.samples = (
            (arrays.batch_size, arrays.samples) if arrays else (None,) * 2
        )
        self.split, self.is_shuffled = split, not arrays or bool(arrays.shuffle)
        self.class_weight = data.class_weight
        self.is_weighted = data.class_weight is not None or data.sample_weight is not None
