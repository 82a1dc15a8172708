"""A model's metrics over a run of steps: starting them afresh, and summing them up."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from deepkit.configs.configurable import is_built_in
from deepkit.core import nest
from deepkit.core.variable import commit
from deepkit.metrics.metric import Mean
from deepkit.training.objectives import Logs, as_numbers
from deepkit.training.setup import setup_of

if TYPE_CHECKING:
    from deepkit.models.model import Model


@contextlib.contextmanager
def fresh_metrics(model: Model) -> Iterator[None]:
    """Start the metrics afresh for a block. Those of an outer block go on after it."""
    if not (setup := setup_of(model)).is_measuring:
        model.reset_metrics()
        try:
            setup.is_measuring = True
            yield
        finally:
            setup.is_measuring = False
        return
    metrics = [part for each in model.metrics for part in (each, *getattr(each, "metrics", ()))]
    attributes = [nest.map_leaves(lambda leaf: leaf, vars(metric)) for metric in metrics]
    totals = {variable: variable.value for variable in model.metrics_variables}
    model.reset_metrics()
    try:
        yield
    finally:
        model.reset_metrics()  # for those that the block has made
        commit(totals)
        for metric, before in zip(metrics, attributes, strict=True):
            for name, value in before.items() if not is_built_in(type(metric)) else ():
                setattr(metric, name, value)


def summed_up(model: Model, logs: Logs) -> Logs:
    """Return the numbers for a run of steps, given what the last of them returned."""
    logs, tracker = as_numbers(logs), setup_of(model).loss_tracker
    own = [metric for metric in model.metrics if metric is not tracker or float(tracker.count)]
    # A step may update metrics and return its own batch's values under their names.
    is_plain = all(isinstance(metric, Mean) and float(metric.count) for metric in own)
    if is_plain and logs.keys() == {metric.name for metric in own}:
        return as_numbers({metric.name: metric.result() for metric in own})
    return logs
