"""The batches for a model: in its dtype, checked against its loss, and alike in all processes."""

from __future__ import annotations

import contextlib
import math
from typing import TYPE_CHECKING

import numpy as np

from deepkit.compiler.state.guard import Guard
from deepkit.configs.configurable import is_built_in
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.dtypes import FLOAT
from deepkit.core.errors import TracedValueError, warn
from deepkit.core.watched import defaults
from deepkit.data.arrays import ArrayBatches, as_array, as_arrays, count_samples, hold_out
from deepkit.data.batches import (
    Batch,
    Batches,
    ClassWeights,
    pack_x_y_sample_weight,
    unpack_x_y_sample_weight,
)
from deepkit.data.sources import Data, as_batches
from deepkit.data.streams import is_stream, with_class_weight
from deepkit.layers.state import is_all_built, network_of
from deepkit.ops.ragged import without_masks
from deepkit.symbolic import KerasTensor, infer_result
from deepkit.training import advice, checks, door, parallel
from deepkit.training.searching import is_searching
from deepkit.training.setup import loss_of, output_names_of, setup_of

if TYPE_CHECKING:
    from deepkit.models.model import Model

_SEARCHED_BATCH_SIZE = 4096  # curvature can't be told from noise in a small batch


def for_fit(
    model: Model,
    data: Data,
    split: float,
    held_out: Nest,
    size: int | str | None,
    steps: int | None,
) -> tuple[Batches, Batches | None]:
    """Return the batches to train on, and those of the validation data or of the last `split`."""
    split = split if held_out is None else 0
    if split:
        if is_stream(data.x):
            raise ValueError("`validation_split` needs arrays. Pass `validation_data` instead.")
        kept, held_out = hold_out(tuple(map(as_arrays, data[:3])), split)
        data = data._replace(x=kept[0], y=kept[1], sample_weight=kept[2])
        if loss := loss_of(model):
            advice.check_split(loss.losses, data.y, held_out[1])
    if (
        data.batch_size is None
        and is_searching(model)
        and not (data.x is None or is_stream(data.x))
    ):
        samples = count_samples((as_arrays(_as_samples(model, data.x)),))
        fewest = math.ceil(samples / _SEARCHED_BATCH_SIZE)  # batches, all nearly alike
        data = data._replace(batch_size=math.ceil(samples / fewest))
    training = checked_batches(model, data, "steps_per_epoch")
    setup_of(model).record.note_fit(data, split, training)
    if held_out is None:
        return training, None
    data = Data(
        *unpack_x_y_sample_weight(held_out), data.batch_size if size is None else size, steps
    )
    return training, checked_batches(model, data, "validation_steps", " of the validation data")


def batches(model: Model, data: Data, steps_name: str = "steps") -> Batches:
    data = data._replace(x=_as_samples(model, data.x))
    door.check_sample_axis(model, data.x)
    return parallel.agreed(as_batches(data, door.floats_for(model), steps_name))


def one_batch(
    model: Model,
    x: Nest,
    y: Nest = None,
    weights: Nest = None,
    by_class: ClassWeights | None = None,
) -> Batch:
    if (
        type(x) is np.ndarray
        and x.dtype is FLOAT
        and x.size
        and x.ndim > 1
        and y is weights is by_class
    ):
        return (x,)  # there is nothing to convert or to compare
    x, y, weights = door.floats_for(model).arrays(x, y, weights)
    door.check_sample_axis(model, x)
    batch = pack_x_y_sample_weight(x, y, with_class_weight(y, weights, by_class))
    count_samples(batch)
    return batch


def _as_samples(model: Model, x: Nest) -> Nest:
    """Return `x`. A model that knows it has one input can take a list of samples too."""
    network = network_of(model)
    if network is None or len(network.inputs) != 1 or not (isinstance(x, list) and x):
        return x
    (wanted,) = network.inputs
    is_list_of_inputs = len(x) == 1 and wanted.shape[-1] == 1
    return (
        as_array(x)
        if getattr(x[0], "ndim", None) == wanted.ndim - 1 and not is_list_of_inputs
        else x
    )


def checked_batches(
    model: Model, data: Data, steps_name: str = "steps", where: str = ""
) -> Batches:
    """Return the batches, having looked through arrays for NaN and for labels of no class."""
    made = batches(model, data, steps_name)
    if (most := defaults.max_steps_per_epoch) and most < (made.steps or math.inf):
        warn(f"An epoch ends after {most} batches, since `config.set_max_steps_per_epoch` says so.")
        made.steps_asked = most
    if not isinstance(made, ArrayBatches):
        return made
    x, y, sample_weight = unpack_x_y_sample_weight(made.parts)
    checks.check_for_nan(x, y, sample_weight, where)
    methods = (type(model).train_step, type(model).test_step, type(model).compute_loss)
    loss = loss_of(model) if all(map(is_built_in, methods)) else None
    if loss and any(map(checks.takes_labels, nest.leaves(loss.losses))):
        with contextlib.suppress(TracedValueError):  # then each step checks its own labels
            y_pred = _output_placeholders(model, without_masks(x))
            for each, _, output in loss.terms(y, y_pred, None, output_names_of(model)):
                checks.check_labels(each, output, where)
    return made


def _output_placeholders(model: Model, x: Nest) -> Nest:
    if network_of(model) and is_built_in(type(model).call):
        return model.output
    inputs = nest.map_arrays(lambda array: KerasTensor((None, *array.shape[1:]), array.dtype), x)
    before, weights = Guard([model]), is_all_built(model) and len(model.weights)
    try:
        return infer_result(model, (inputs,), {})
    finally:
        if weights is not False and weights == len(model.weights) and before.saw_effects():
            before.restore()  # it was no real call, and has built nothing
