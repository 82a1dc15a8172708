"""How training goes: its curves, the gradients' sizes, and the rates at which it works."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from deepkit import ops
from deepkit.autodiff.tape import GradientTape
from deepkit.configs.arguments import integer, number
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.dtypes import is_number
from deepkit.core.errors import suggestion
from deepkit.core.variable import Substitution, commit
from deepkit.data.arrays import Floats, as_arrays
from deepkit.data.sources import Data, as_batches
from deepkit.layers.state import own_weights
from deepkit.plots.probe import all_layers
from deepkit.plots.style import (
    BLUE,
    COLOURS,
    ORANGE,
    RED,
    Canvas,
    finished,
    legend,
    log_scale,
    new_figure,
    plain,
    tidy,
)

if TYPE_CHECKING:
    from deepkit.models.model import Model

Curves = dict[str, tuple[list[int], list[float]]]  # epochs from 1, and values, by metric


def _curves_of(run: Any) -> Curves:
    logs = getattr(run, "history", run)
    if hasattr(logs, "columns"):  # a table from pandas, perhaps of CSVLogger's file
        logs = {name: logs[name] for name in logs.columns if name != "epoch"}
    if not isinstance(logs, Mapping):
        raise TypeError(f"Expected what `fit` returns, or a dict of such, but got {run!r}.")
    found = {}
    for name, values in logs.items():
        array = np.asarray(values)
        if array.ndim and array.size and is_number(array.dtype):
            epochs: Any = getattr(run, "_epochs_of", {}).get(name, ())
            if len(epochs) != len(array):
                every = max(map(np.size, logs.values())) // len(array) if array.ndim == 1 else 1
                epochs = range(every - 1, every * len(array), every)
            means = array.reshape(len(array), -1).mean(axis=1)
            found[name] = [epoch + 1 for epoch in epochs], means.tolist()
    return found


def curves(
    history: Any,
    metrics: str | Sequence[str] | None = None,
    *,
    title: str | None = None,
    into: Canvas = None,
) -> Any:
    """Draw each metric over the epochs, for training and validation.

    `history` is what `fit` returned, its dict or a DataFrame; or a dict of several, by name.
    A curve that spans more than a factor of 100 gets a logarithmic axis. `values` has the epochs
    and values of each curve, for several runs by their names.

    >>> deepkit.plots.curves({"loss": [0.9, 0.5], "val_loss": [1.0, 0.7]}).values["val_loss"]
    ([1, 2], [1.0, 0.7])
    """
    from matplotlib.ticker import MaxNLocator

    several = isinstance(history, Mapping) and any(
        isinstance(each, Mapping) or hasattr(each, "history") or hasattr(each, "columns")
        for each in history.values()
    )
    runs = {name: _curves_of(run) for name, run in (history if several else {"": history}).items()}
    known = list(dict.fromkeys(n.removeprefix("val_") for run in runs.values() for n in run))
    if not known:
        raise ValueError("There is nothing to draw: the history has no finished epoch.")
    names = nest.leaves(metrics or sorted(known, key=lambda name: name != "loss"))
    for name in names:
        if name.removeprefix("val_") not in known:
            raise ValueError(f"The history has no metric {name!r}. {suggestion(name, known)}")

    columns = min(len(names), 2 if len(names) == 4 else 3)
    rows = math.ceil(len(names) / columns)
    figure = new_figure(into, 4.4 * columns + 0.6, 3.4 * rows)
    for place, name in enumerate(names):
        axes, drawn = figure.add_subplot(rows, columns, place + 1), list[float]()
        entries: dict[str, dict[str, Any]] = {}
        for n, (run_name, run) in enumerate(runs.items()):
            phases = [key for key in (name, f"val_{name}") if key in run]
            for key in phases:
                phase = "validation" if key.startswith("val_") else "training"
                style: dict[str, Any] = {"color": ORANGE if phase == "validation" else BLUE}
                if several:
                    is_dashed = phase == "training" and len(phases) > 1
                    style = {"color": COLOURS[n % len(COLOURS)], "ls": "--" if is_dashed else "-"}
                    phase = f"{run_name}, {phase}" if len(phases) > 1 else run_name
                entries[phase] = style
                marker = "o" if len(run[key][0]) <= (1 if several else 30) else ""
                axes.plot(*run[key], marker=marker, markersize=4, **style)
                drawn += filter(math.isfinite, run[key][1])
        if drawn and 0 < 100 * min(drawn) < max(drawn):
            log_scale(axes, "y")
        axes.set(xlabel="epoch", title=plain(name))
        axes.xaxis.set_major_locator(
            MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5])
        )
        tidy(axes)
        if place == 0 and (several or len(entries) > 1):
            legend(axes, list(entries.items()))
    return finished(figure, runs if several else runs[""], title)


def _compiled(model: Model) -> Any:
    if not getattr(model, "compiled", False):
        raise ValueError("This picture needs a model with a loss. Call `model.compile` first.")
    return model


def _gradient_sizes(model: Model, x: Nest, y: Nest) -> dict[str, float]:
    with Substitution(), GradientTape() as tape:
        loss = _compiled(model).compute_loss(x, y, model(x, training=True))
    weights = model.trainable_weights
    gradients = dict(zip(weights, tape.gradient(loss, weights), strict=True))
    sizes: dict[str, float] = {}
    for layer in all_layers(model):
        own = [w for w in own_weights(layer) if w in gradients]
        if own:
            found = [gradients[w].numpy() for w in own if gradients[w] is not None]
            total = sum(np.square(each, dtype="float64").sum() for each in found)
            name = layer.name if layer.name not in sizes else f"{layer.name} ({len(sizes) + 1})"
            sizes[name] = math.sqrt(total / sum(w.size for w in own))
    if not sizes:
        raise ValueError(f"{model.name!r} has no trainable weights, and so no gradients.")
    return sizes


def gradient_sizes(
    model: Any,
    x: Nest,
    y: Nest = None,
    *,
    limit: int = 256,
    title: str | None = None,
    into: Canvas = None,
) -> Any:
    """Draw the root mean square of the loss's gradient in each layer: does it vanish or explode?

    The first `limit` samples are the batch. `model` is compiled, or is a dict of such models by
    name, to compare them. `values` has the sizes by layer name, for several models by theirs.

    >>> dense = layers.Dense(1, use_bias=False, kernel_initializer="ones", name="w")
    >>> model = deepkit.Sequential([dense])
    >>> model.compile(loss="mse")
    >>> deepkit.plots.gradient_sizes(model, np.ones((1, 1)), np.zeros(1)).values
    {'w': 2.0}
    """
    count = integer("limit", limit)
    x, y = (
        nest.map_arrays(lambda a: ops.convert_to_tensor(a[:count]), as_arrays(part))
        for part in (x, y)
    )
    several = isinstance(model, Mapping)
    sizes = {n: _gradient_sizes(m, x, y) for n, m in (model if several else {"": model}).items()}
    depth = max(map(len, sizes.values()))
    figure = new_figure(into, min(max(6, 0.3 * depth), 16), 4)
    axes, entries = figure.subplots(), []
    for n, (name, each) in enumerate(sizes.items()):
        values, style = (
            np.array([*each.values()]),
            {"color": COLOURS[n % len(COLOURS)], "marker": "o"},
        )
        places, is_usual = np.arange(1, len(values) + 1), np.isfinite(values) & (values > 0)
        axes.plot(places, np.where(is_usual, values, np.nan), **style)
        for place, value in zip(places[~is_usual], values[~is_usual], strict=True):
            where = {
                "transform": axes.get_xaxis_transform(),
                "ha": "center",
                "color": style["color"],
            }
            axes.text(place, 0.95 if value else 0.02, f"{value:g}", **where)
        entries.append((name, style))
    usual = [s for each in sizes.values() for s in each.values() if 0 < s < math.inf] or [1.0]
    axes.set_ylim(
        10 ** math.floor(math.log10(min(usual)) - 0.1),
        10 ** math.ceil(math.log10(max(usual)) + 0.1),
    )
    log_scale(axes, "y")
    ticks = range(1, depth + 1)[:: math.ceil(depth / 60)]
    if several:
        axes.xaxis.get_major_locator().set_params(integer=True)
        legend(axes, entries)
    else:
        names = [plain(name) for name in sizes[""]][:: ticks.step]
        axes.set_xticks(ticks, names, rotation=45, ha="right", rotation_mode="anchor")
    axes.set(xlabel="layer, from input to output", ylabel="gradient (root mean square)")
    axes.set_xlim(0.5, depth + 0.5)
    tidy(axes)
    return finished(figure, sizes if several else sizes[""], title)


def _smoothed(losses: Sequence[float], memory: float = 0.8) -> np.ndarray:
    weights = memory ** np.arange(len(losses))
    return np.convolve(losses, weights)[: len(losses)] / np.cumsum(weights)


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
            if _smoothed(losses)[-1] > losses[0] + 2 * abs(losses[0]):
                break
    finally:
        commit(before)
        model.optimizer = optimizer
        model.reset_metrics()
    return losses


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
    has the "rates", the "losses" and a "suggestion": a tenth of the rate at which the smoothed
    loss has done 95% of its fall, or None if it never fell.

    >>> model = deepkit.Sequential([deepkit.Input((1,)), layers.Dense(1)])
    >>> model.compile("sgd", "mse")
    >>> x = np.linspace(-1, 1, 32)[:, None]
    >>> 0.01 < deepkit.plots.learning_rate_finder(model, x, 3 * x).values["suggestion"] < 1
    True
    """
    if not 0 < number("low", low) < number("high", high):
        raise ValueError(f"The rates must rise from above 0, but go from {low} to {high}.")
    rates = np.geomspace(low, high, integer("steps", steps, 2))
    losses = _losses_at(rates, _compiled(model), x, y, batch_size)
    if not losses:
        raise ValueError("The loss isn't finite before the first step, so no rate can help.")
    rates, smooth = rates[: len(losses)], _smoothed(losses)
    best = int(np.argmax(smooth <= 0.95 * smooth.min() + 0.05 * smooth[0] + 1e-12))
    suggested = float(f"{max(rates[best] / 10, low):.1g}") if smooth[best] < smooth[0] else None

    figure = new_figure(into, 6, 4)
    axes = figure.subplots()
    axes.plot(rates, losses, color=BLUE, alpha=0.25, label="each batch")
    axes.plot(rates, smooth, color=BLUE, label="smoothed")
    if suggested:
        axes.axvline(suggested, color=RED, ls="--", label=f"try {suggested:g}")
        start = smooth[: best + 1].max()
        axes.set_ylim(
            min(losses) - 0.1 * (start - min(losses)), start + 0.5 * (start - min(losses))
        )
    log_scale(axes, "x")
    axes.set(xlabel="learning rate", ylabel="loss")
    axes.legend(frameon=False, loc="lower left")
    tidy(axes)
    values = {"rates": rates, "losses": np.array(losses), "suggestion": suggested}
    return finished(figure, values, title)
