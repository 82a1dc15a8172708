"""What `fit` and its kin do besides, when several processes each take a share of every batch."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from deepkit import ops
from deepkit.compiler.trace import trace_step
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.errors import TracedValueError
from deepkit.core.tensor import Readable, innermost
from deepkit.core.variable import Variable
from deepkit.core.world import Share, current_share, world
from deepkit.data.arrays import ArrayBatches, count_samples
from deepkit.data.batches import Batch, Batches, Portion
from deepkit.layers.state import is_all_built
from deepkit.ops.reducing.collectives import all_sum
from deepkit.random import generator
from deepkit.training.objectives import Logs, flat_logs

if TYPE_CHECKING:
    from deepkit.models.model import Model
    from deepkit.training.step import Step


def _require_same(ours: Any, what: str, advice: str) -> None:
    """Raise in every process unless all have the same."""
    first, *others = world().gather(ours)
    for rank, theirs in enumerate(others, 1):
        if theirs != first:
            a, b = first, theirs
            if isinstance(first, list):
                a, b = next(pair for pair in itertools.zip_longest(a, b) if pair[0] != pair[1])
            raise ValueError(
                f"The processes must have the same {what}, but rank 0 has {a} where rank {rank} "
                f"has {b}. {advice}"
            )


def agreed(batches: Batches) -> Batches:
    """Refuse data that differ between the processes, and give all rank 0's order of samples."""
    if world().size == 1:
        return batches
    facts = [f"{batches.steps or 'an unknown number of'} steps"]
    if isinstance(batches, ArrayBatches):
        shapes = [array.shape for array in nest.leaves(batches.parts) if array is not None]
        facts = [f"arrays of shape {shapes}", f"a batch size of {batches.batch_size}", *facts]
    _require_same(facts, "data", "Give each one all the data: deepkit takes the shares.")
    if isinstance(batches, ArrayBatches):
        batches.seed = world().broadcast(batches.seed)
    return batches


def _agree_on_model(step: Step, batch: Batch) -> None:
    """Refuse models that differ between the processes, and give all rank 0's weights."""
    model = step.model
    if not is_all_built(model):
        with contextlib.suppress(TracedValueError):  # tracing makes the weights, and sends nothing
            trace_step(step.on_tensors, batch)
    optimizer = getattr(model, "optimizer", None) if step.mode == "train" else None
    variables = [*model.variables, *getattr(optimizer, "variables", ()), generator.unseeded().state]
    facts = [
        f"a {'' if v.trainable else 'non-'}trainable {v.dtype} variable of shape {v.shape}"
        for v in variables
    ]
    _require_same(facts, "model", "Build and load it in the same way in each.")
    for variable in variables:
        value = world().broadcast(None if world().rank else variable.numpy())
        if world().rank:
            variable.assign(value)


def _own_portion(batch: Batch) -> Portion:
    share = world().share_of(count_samples(batch))
    return Portion(nest.map_leaves(lambda x: x if x is None else x[share.rows], batch), share)


def shares(
    step: Step, numbered: Iterable[tuple[int, Batch]], is_agreed: bool
) -> Iterator[tuple[int, Batch, Share | None]]:
    """Yield each batch's number, and this process's part of it. Alone, its share is None."""
    if world().size == 1:
        yield from ((place, batch, None) for place, batch in numbered)
        return
    advice = "Give each one all the data, in the same batches."
    for place, batch in numbered:
        batch = batch if isinstance(batch, Portion) else _own_portion(batch)
        _require_same(f"{batch.share.total} samples in batch {place}", "batches", advice)
        if not is_agreed:
            _agree_on_model(step, tuple(batch))
            is_agreed = True
        yield place, tuple(batch), batch.share
    _require_same("no more batches", "batches", advice)


def anyone(wish: bool) -> bool:
    """Say whether any process wants something, such as to stop."""
    return wish if world().size == 1 else any(world().gather(wish))


def over_all_shares(model: Model, step: Callable[[Nest], Logs], data: Nest) -> Logs:
    """Run a step, and then make its metrics and logs those of the whole batch.

    A metric's state is sums, so what each process has added can be added up.
    """
    share = current_share.get()
    if share is None:
        return step(data)

    def state() -> dict[Variable, Any]:
        return {v: v.value for metric in model.metrics for v in metric.variables}

    before, logs = state(), step(data)
    changed = {
        v: x
        for v, x in state().items()
        if v not in before or innermost(x) is not innermost(before[v])
    }
    updated = [metric for metric in model.metrics if any(v in changed for v in metric.variables)]
    named = flat_logs({metric.name: metric.result() for metric in updated})
    means = {name: x for name, x in logs.items() if isinstance(x, Readable) and name not in named}
    added = [x - before.get(v, 0) for v, x in changed.items()]
    weighted = [ops.cast(x, "float32") * share.weight for x in means.values()]
    totals = all_sum(added + weighted, weight=float(share.count > 0))
    for variable, total in zip(changed, totals, strict=False):
        variable.assign(total + before.get(variable, 0))
    results = flat_logs({metric.name: metric.result() for metric in updated})
    results |= zip(means, totals[len(changed) :], strict=True)
    return {name: results.get(name, x) for name, x in logs.items()}


def on_host(outputs: Nest) -> Nest:
    return None if outputs is None else nest.map_leaves(np.asarray, outputs)


def all_outputs(by_batch: list[Any]) -> list[Any]:
    """Return all processes' outputs in the order of the samples. An empty share's are None."""
    if world().size == 1:
        return by_batch
    by_rank = world().gather([*map(on_host, by_batch)])
    return [each for batch in zip(*by_rank, strict=True) for each in batch if each is not None]
