"""The report's table and pictures: what was measured, whether it was in order or not."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from deepkit.plots import style
from deepkit.teaching.diagnosis import inputs, last_resort, layers, steps, validation, weights
from deepkit.teaching.diagnosis.case import Case
from deepkit.teaching.pages import Picture, number
from deepkit.teaching.watching import numbers, rms

_MOST_LAYERS = 30  # in a picture


def of_data(case: Case) -> Iterator[tuple[str, str]]:
    ranges = "".join(f", with inputs {inputs.span(x)}" for x in case.samples.inputs[:1])
    repeats = 1 - len(set(case.keys)) / len(case.keys)
    yield "Data", f"{case.whole.size:,} samples{ranges}. {repeats:.1%} are duplicates."
    if case.validation:
        yield "Validation data", f"{validation.shared_share(case):.1%} are also training samples."


def of_model(case: Case) -> Iterator[tuple[str, str]]:
    if case.outputs and (labels := case.outputs[0].labels) is not None:
        shares = np.unique(labels, return_counts=True)[1] / len(labels)
        yield (
            "Classes",
            f"{len(shares)}, each with {shares.min():.0%} to {shares.max():.0%} of the labels.",
        )
    if case.score:
        held_out = (
            f", and {case.validation_score.words} on validation data"
            if case.validation_score
            else ""
        )
        who = "It" if case.steps_taken or not case.steps else f"A copy, after {case.steps} steps,"
        yield "The model", f"{who} has {case.score.words} on training data{held_out}."
        if case.knows_start:
            yield "Before training", weights.first_loss(case)
    if sizes := [*layers.gradient_sizes(case).values()]:
        yield (
            "Gradients",
            f"At first, their lengths were {number(min(sizes), 2)} to {number(max(sizes), 2)}.",
        )
    dead, share = weights.most_dead(case.now)
    if dead and share:
        yield "Dead units", f"{dead.layer.name!r} has the most: {share:.0%} of its units."
    if case.baseline:
        yield (
            "A simple method",
            f"Kernel ridge regression has {case.baseline.words} on unseen samples.",
        )
    if not case.steps:
        yield "Trials", "None: they need a loss with targets, and a model that is quick to train."
    elif case.are_trials_cheap:
        if batch := last_resort.memorized(case):
            yield (
                "One batch",
                f"On {last_resort.ONE_BATCH} samples alone, a copy reached {batch.score.words}.",
            )
        if swept := steps.sweep(case):
            rate, (_, best) = min(swept.items(), key=lambda item: item[1][1].score.error)
            yield (
                "Learning rates",
                f"The best, {number(rate)}, gave {best.score.words} in {case.steps} steps.",
            )


def pictures(case: Case) -> Iterator[Picture]:
    """The numbers are taken now, so that the report holds on to neither model nor data."""
    visits = case.now.weighted[:: len(case.now.weighted) // _MOST_LAYERS + 1]
    sizes = layers.gradient_sizes(case)
    panels = {
        "Size of the outputs": [rms(numbers(visit.y)) for visit in visits],
        "Length of the first gradient": [sizes.get(visit.layer.name, 0) for visit in visits],
    }
    if case.start or case.weights:
        panels["Change of the weights, by their size"] = [
            min(case.movement(visit.kernel), 1e3) for visit in visits if visit.kernel is not None
        ]
    names = [visit.layer.name for visit in visits]
    if visits:
        yield Picture("Outputs, gradients and updates by layer", lambda: _by_layer(names, panels))
    errors = {change.rate: t.score.error for change, t in case.trials.items() if change.rate}
    if errors:
        own, count = steps.usual_rate(case), case.steps
        yield Picture("The error at each learning rate", lambda: _by_rate(errors, own, count))


def _by_layer(names: list[str], panels: dict[str, list[float]]) -> Any:
    figure = style.new_figure(None, 10, 1.1 + 0.25 * len(names), in_pyplot=False)
    colours = (style.TRAINING, style.GRADIENT, style.MUTED)
    all_axes = figure.subplots(1, len(panels), sharey=True)
    for axes, (title, values), colour in zip(all_axes, panels.items(), colours, strict=False):
        shown = [x for x in values if 0 < x < np.inf] or [1]
        axes.set_xlim(
            10 ** np.floor(np.log10(min(shown)) - 0.1), 10 ** np.ceil(np.log10(max(shown)) + 0.1)
        )
        style.log_scale(axes, "x")
        axes.locator_params(axis="x", numticks=5)
        axes.plot(values, range(len(names)), "o", color=colour)
        for row, x in enumerate(values):
            if not 0 < x < np.inf:
                axes.text(
                    0.02,
                    row,
                    number(x),
                    color=style.WRONG,
                    va="center",
                    transform=axes.get_yaxis_transform(),
                )
        axes.set_title(title, size=10)
        style.tidy(axes)
    all_axes[0].set_yticks(range(len(names)), [*map(style.plain, names)])
    all_axes[0].set_ylim(len(names) - 0.5, -0.5)
    return figure


def _by_rate(errors: dict[float, float], own: float, count: int) -> Any:
    figure = style.new_figure(None, 6, 2.8, in_pyplot=False)
    axes, rates = figure.subplots(), sorted(errors)
    axes.plot(
        rates,
        [min(errors[rate], 1.2) for rate in rates],
        "o-",
        color=style.VALIDATION,
        clip_on=False,
    )
    axes.axhline(1, color=style.MUTED, linestyle=":")
    if own > 0:
        axes.axvline(own, color=style.INK, linestyle="--")
        axes.annotate(" yours", (own, 0.04))
    style.log_scale(axes, "x")
    axes.set(xlabel="Learning rate", ylim=(0, 1.2))
    axes.set_yticks([0, 0.5, 1], ["perfect", "", "chance"])
    axes.set_title(f"The error of a copy after {count} steps, on unseen samples", size=10)
    style.tidy(axes)
    return figure
