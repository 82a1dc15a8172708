"""Running the model on batches, and joining their outputs."""

from __future__ import annotations

import numpy as np

from deepkit.callbacks.callback import Callbacks
from deepkit.callbacks.run import Run
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.tensor import Tensor, host_array
from deepkit.core.world import world
from deepkit.data.batches import Batches
from deepkit.training import feeding, parallel
from deepkit.training.loop import run_alone, run_epoch
from deepkit.training.step import Step

_DOWNLOAD_ELEMENTS = 2**24


def predict(step: Step, batches: Batches, callbacks: Callbacks, verbose: int | str) -> Nest:
    step.model.stop_predicting = False
    results: list[Nest] = []
    read = waiting = 0
    with Run(step.model, callbacks, verbose, batches) as run:
        run.tell("on_predict_begin", {})
        for output in run_epoch(step, batches, run):
            results.append(output)
            waiting += sum(getattr(leaf, "size", 1) for leaf in nest.leaves(output))
            if waiting > _DOWNLOAD_ELEMENTS:  # outputs leave a GPU many batches at a time
                results[read:] = map(parallel.on_host, results[read:])
                read, waiting = len(results), 0
        run.tell("on_predict_end", {})
    if not results:
        raise ValueError("There is nothing to predict: `x` gave no batches.")
    return _joined(results)


def predict_on_batch(step: Step, x: Nest) -> Nest:
    batch = feeding.one_batch(step.model, x)
    if world().size > 1:
        return _joined([run_alone(step, batch)])
    outputs = step.run(batch)
    return outputs.numpy() if type(outputs) is Tensor and outputs.shape else _joined([outputs])


def _joined(by_batch: list[Nest]) -> Nest:
    """Return the outputs of all batches, in all processes, as one nest of arrays."""
    flat = [*map(nest.flatten, parallel.all_outputs(by_batch))]
    columns = zip(*(leaves for leaves, _ in flat), strict=True)
    joined = (np.concatenate([np.atleast_1d(host_array(x)) for x in column]) for column in columns)
    return nest.unflatten(flat[0][1], joined)
