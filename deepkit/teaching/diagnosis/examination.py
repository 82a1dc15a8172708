"""The order of a diagnosis: what is certain, then what trials confirm, then what is left."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

from deepkit.configs.configurable import is_built_in
from deepkit.core.aliases import Nest
from deepkit.data.batches import unpack_x_y_sample_weight
from deepkit.data.sources import Data
from deepkit.teaching.diagnosis import (
    data,
    inputs,
    last_resort,
    layers,
    measurements,
    outputs,
    phases,
    steps,
    validation,
    weights,
)
from deepkit.teaching.diagnosis.case import Case
from deepkit.teaching.diagnosis.report import Finding, Report
from deepkit.teaching.diagnosis.samples import Samples, gathered
from deepkit.teaching.diagnosis.suspects import CLEARLY, confirmed
from deepkit.teaching.watching import check_compiled, untouched
from deepkit.training.setup import setup_of

if TYPE_CHECKING:
    from deepkit.models.model import Model

_Result = TypeVar("_Result")

# Each of these is wrong whatever else is, and explains a model that does badly.
_CERTAIN = (
    *(data.nothing_to_learn_from, last_resort.not_finite, weights.untrained, outputs.misfits),
    *(data.sorted_labels, data.contradictions, phases.lagging_statistics, phases.noise_left_on),
    *(outputs.labels_as_quantities, steps.class_weights),
)
# Where none is confirmed, the earlier of these is the likelier.
_SUSPECTS = (
    *(weights.cut_off, inputs.noise, inputs.scales, inputs.padding, outputs.target_scale),
    *(weights.starts, weights.frozen, steps.penalties, phases.tiny_batches, layers.squashed),
    *(layers.clipped_scores, layers.collapsed, steps.options),
)


def _all(case: Case, *checks: Callable[[Case], Iterable[_Result]]) -> list[_Result]:
    return [result for check in checks for result in check(case)]


def _first(case: Case, *checks: Callable[[Case], Iterable[Finding]]) -> list[Finding]:
    return [*itertools.islice((found for check in checks for found in check(case)), 1)]


def _causes(case: Case) -> list[Finding]:
    """Why the model does worse on its training data than it could."""
    certain, suspects = _all(case, *_CERTAIN), _all(case, *_SUSPECTS)
    if not certain and not phases.random_in_inference(case):
        certain += layers.mixed_samples(case)
    verdicts = confirmed(case, suspects)
    found = certain + [verdict.finding for verdict in verdicts]
    titles = {finding.title for finding in found}
    found += [
        each.finding for each in suspects if each.is_certain and each.finding.title not in titles
    ]
    if certain or case.score is None:
        return found
    # Another learning rate makes up for many faults, so it must do better than their own remedies.
    if case.score.error > (verdicts[0].error if verdicts else 0) + CLEARLY:
        for by_rate in confirmed(case, steps.learning_rate(case)):
            if not verdicts or by_rate.error < verdicts[0].error - CLEARLY:
                found.insert(0, by_rate.finding)
    if case.is_struggling and not verdicts:
        found = [each.finding for each in suspects if each.is_glaring and not each.is_certain][
            :2
        ] + found
    found = found or _first(case, steps.training_run, data.ignored_classes, last_resort.unrelated)
    if not found and case.is_struggling:
        found = _first(case, layers.bottleneck, last_resort.remainder)
    return found


def _findings(case: Case) -> Iterator[Finding]:
    yield from (causes := _all(case, steps.own_step) or _causes(case))
    checks = [validation.other_scale, validation.other_labels]
    yield from _first(case, *checks, *[validation.overfitting] * (not causes))
    yield from _all(case, validation.leak, data.leaked_target, outputs.metrics)


def _parts(model: Model, x: Nest, y: Nest, held_out: Nest) -> tuple[Samples, Samples | None]:
    """Return the training and validation data, split as the latest `fit` split them."""
    record = setup_of(model).record
    whole = gathered(model, Data(x, y), record.class_weight)
    if held_out is not None:
        return whole, gathered(model, Data(*unpack_x_y_sample_weight(held_out)))
    if record.split and int(whole.size * (1 - record.split)) == record.samples:
        rest = whole.take(slice(record.samples, None))
        return whole.take(slice(record.samples)), rest._replace(weights=None)
    return whole, None


def examine(model: Model, x: Nest, y: Nest, held_out: Nest) -> Report:
    check_compiled(model, "diagnose")
    whole, validation_data = _parts(model, x, y, held_out)
    case = Case(model, whole, validation_data)
    with untouched(model, case.first(2).x):
        spoilt = [
            *data.gaps("x", whole.x),
            *data.gaps("x_val", validation_data and validation_data.x),
        ]
        table = dict(measurements.of_data(case))
        if spoilt:
            return Report(spoilt, table)
        has_own_step = not is_built_in(type(model).train_step)
        if has_own_step and not case.has_usual_loss:  # such as a GAN, whose losses aren't to fall
            checks = (steps.own_step, validation.other_scale, validation.leak)
            table["The model"] = "It has a `train_step` of its own, so only its data were examined."
            return Report(_all(case, *checks), table)
        if (gaps := [*data.gaps("y", whole.y)]) and not case.skips_gaps:
            return Report(gaps, table)
        findings = [*_findings(case)]
        table |= measurements.of_model(case)
        return Report(findings, table, [*measurements.pictures(case)])
