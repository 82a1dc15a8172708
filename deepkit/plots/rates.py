"""The learning rates at which a model learns."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from deepkit.configs.arguments import integer, number
from deepkit.core.aliases import Nest
from deepkit.core.variable import commit
from deepkit.data.arrays import Floats
from deepkit.data.sources import Data, as_batches
from deepkit.plots.probe import compiled
from deepkit.plots.style import (
    INK,
    MUTED,
    RIGHT,
    TRAINING,
    WRONG,
    Canvas,
    finished,
    log_scale,
    new_figure,
    short_number,
    tidy,
)

if TYPE_CHECKING:
    from deepkit.models.model import Model


def _has_run_away(losses: Sequence[float]) -> bool:
    recent = np.average(losses, weights=0.8 ** np.arange(len(losses))[::-1])
    return recent > losses[0] + 2 * abs(losses[0])


def _losses_at(
    rates: np.ndarray, model: Any, x: Nest, y: Nest, batch_size: int | None
) -> list[float]:
    """Take a step at each rate, until the loss runs away. Then put everything back."""
    losses: list[float] = []

    optimizer = model.optimizer
    config = optimizer.get_config() if optimizer else {}
    if "learning_rate" not in config:
        raise ValueError(f"The optimizer {type(optimizer).__name__} has no learning rate to find.")
    if not all(layer.built for layer in (model, *model.layers[:1])):
        model.predict(x, batch_size=batch_size, steps=1, verbose=0)
    before = {variable: variable.value for variable in model.variables}
    batches = as_batches(Data(x, y, None, batch_size, steps=1, shuffle=True), Floats())
    model.optimizer = type(optimizer).from_config(config | {"learning_rate": float(rates[0])})
    try:
        for rate, batch in zip(rates, (x for _ in rates for x in batches.epoch()), strict=False):
            model.optimizer.learning_rate = float(rate)
            loss = model.train_on_batch(*batch, return_dict=True)["loss"]
            if not math.isfinite(loss):
                break
            losses.append(loss)
            if _has_run_away(losses):
                break
    finally:
        commit(before)
        model.optimizer = optimizer
        model.reset_metrics()
    return losses


class _Reading(NamedTuple):
    """What a sweep shows. The loss falls from the rate `begins`, and rises again after `ends`."""

    smooth: np.ndarray
    start: float
    suggestion: float | None = None
    begins: float = 0.0
    ends: float = math.inf


def _read(rates: np.ndarray, losses: np.ndarray, steps: int) -> _Reading:
    from scipy import ndimage

    # Windows are centred, since a running mean lags and would blame the wrong rates.
    reach = min(steps // 40, len(losses) // 10)
    start = float(np.median(losses[: 4 * reach + 1]))
    smooth = np.minimum(losses, start + 2 * (abs(start) or 1))
    if reach:
        smooth = ndimage.median_filter(smooth, 2 * reach + 1, mode="mirror")
        smooth = ndimage.gaussian_filter1d(smooth, 0.6 * reach, mode="nearest")
    # Second differences leave out the trend. Of white noise, their median size is 1.65 deviations.
    bends = np.abs(np.diff(losses[: max(len(losses) // 2, 20)], 2))
    noise = np.median(bends) / 1.65 / math.sqrt(2 * reach + 1) if bends.size else 0
    fall = start - smooth.min()
    if not fall > 6 * noise:
        return _Reading(smooth, start)
    bottom = int(np.argmax(smooth <= start - 0.95 * fall))
    suggestion = float(f"{max(rates[bottom] / 5, rates[0]):.1g}")
    last_high = np.flatnonzero(smooth[:bottom] > start - 0.1 * fall).max(initial=0)
    begins = max(min(rates[last_high], suggestion / 2), rates[0])
    last_low = bottom + np.cumprod(smooth[bottom:] <= start - 0.85 * fall).sum() - 1
    return _Reading(smooth, start, suggestion, begins, rates[last_low])


def _draw(axes: Any, rates: np.ndarray, losses: np.ndarray, reading: _Reading, end: float) -> None:
    """Draw the sweep, and say on it which rates are too small, which work and which fail."""
    smooth, start, suggestion, begins, ends = reading
    axes.plot(rates, losses, ".", color=TRAINING, alpha=0.35, ms=6, mew=0, label="each batch")
    axes.plot(rates, smooth, color=TRAINING, lw=2, label="smoothed")
    log_scale(axes, "x")
    axes.set(xlabel="learning rate", ylabel="training loss", xlim=(rates[0], end))
    axes.legend(frameon=False, loc="lower left" if suggestion else "best")
    tidy(axes)
    if suggestion is None:
        span = f"{short_number(rates[0])} to {short_number(float(f'{rates[-1]:.2g}'))}"
        axes.set_title(f"The loss didn't fall at any rate from {span}")
        return
    fall = start - smooth.min()
    axes.set_ylim(smooth.min() - 0.3 * fall, start + 0.5 * fall)
    axes.set_title(f"Try a learning rate of {short_number(suggestion)}", pad=20)
    zones = (
        ("too small", MUTED, rates[0], begins),
        ("it learns", RIGHT, begins, ends),
        ("too large", WRONG, ends, end),
    )
    for name, colour, low, high in zones:
        axes.axvspan(low, high, color=colour, alpha=0.1, lw=0)
        if math.log(high / low) > 0.1 * math.log(end / rates[0]):  # else the word has no room
            place = math.sqrt(low * high), 1.015
            axes.text(*place, name, color=colour, ha="center", transform=axes.get_xaxis_transform())
    point = suggestion, np.interp(math.log(suggestion), np.log(rates), smooth)
    axes.vlines(suggestion, axes.get_ylim()[0], point[1], color=INK, ls=":", lw=1.2)
    axes.plot(*point, "o", color=RIGHT, mec="white", ms=10, clip_on=False)
    label = {"xytext": (-9, -14), "textcoords": "offset points", "ha": "right", "weight": "bold"}
    axes.annotate(short_number(suggestion), point, color=RIGHT, annotation_clip=False, **label)


def learning_rate_finder(
    model: Model,
    x: Nest,
    y: Nest = None,
    *,
    batch_size: int | None = None,
    low: float = 1e-5,
    high: float = 10.0,
    steps: int = 120,
    title: str | None = None,
    into: Canvas = None,
) -> Any:
    """Draw the loss while the learning rate grows from `low` to `high` (Smith, 2017).

    It trains with a fresh copy of the model's optimizer, and then puts the weights back. `values`
    has the "rates", the "losses" and a "suggestion": a fifth of the rate at which the smoothed
    loss has done 95% of its fall, or None if it fell no more than it varies between batches.

    >>> model = deepkit.Sequential([deepkit.Input((1,)), layers.Dense(1)])
    >>> model.compile("sgd", "mse")
    >>> x = np.linspace(-1, 1, 32)[:, None]
    >>> 0.01 < deepkit.plots.learning_rate_finder(model, x, 3 * x).values["suggestion"] < 1
    True
    """
    if not 0 < number("low", low) < number("high", high):
        raise ValueError(f"The rates must rise from above 0, but go from {low} to {high}.")
    rates = np.geomspace(low, high, integer("steps", steps, 2))
    losses = np.array(_losses_at(rates, compiled(model), x, y, batch_size))
    if not losses.size:
        raise ValueError("The loss isn't finite before the first step, so no rate can help.")
    tried = rates[: len(losses)]
    reading = _read(tried, losses, steps)
    figure = new_figure(into, 7, 4.2)
    # The axis goes on past a rate that ran away, as larger ones would too.
    _draw(figure.subplots(), tried, losses, reading, min(high, 10 * tried[-1]))
    values = {"rates": tried, "losses": losses, "suggestion": reading.suggestion}
    return finished(figure, values, title)
