"""How training goes: its curves, and the gradients' sizes."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from deepkit import ops
from deepkit.autodiff.tape import GradientTape
from deepkit.configs.arguments import integer
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.dtypes import is_number
from deepkit.core.errors import suggestion
from deepkit.core.variable import Substitution
from deepkit.data.arrays import as_arrays
from deepkit.layers.state import own_weights
from deepkit.plots.probe import all_layers, compiled
from deepkit.plots.rates import learning_rate_finder  # noqa: F401 (0.1.0's pickles look here)
from deepkit.plots.style import (
    GRADIENT,
    MUTED,
    TRAINING,
    VALIDATION,
    Canvas,
    category,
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


def _style_of(is_held_out: bool, run: int | None, is_validated: bool) -> dict[str, Any]:
    """Colour tells training from validation, unless it must tell runs apart: then dashes do."""
    if run is None:
        return {"color": VALIDATION if is_held_out else TRAINING}
    return {
        "color": category(run)["color"],
        "ls": "--" if is_validated and not is_held_out else "-",
    }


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
    figure = new_figure(into, 4.4 * columns + (2 if several else 0.6), 3.4 * rows)
    is_validated = any(f"val_{name}" in run for name in names for run in runs.values())
    phases = {"training": False, "validation": True} if is_validated else {}
    for place, name in enumerate(names):
        axes, drawn = figure.add_subplot(rows, columns, place + 1), list[float]()
        for n, run in enumerate(runs.values()):
            for key in (key for key in (name, f"val_{name}") if key in run):
                style = _style_of(key.startswith("val_"), n if several else None, is_validated)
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
        if several and place == columns - 1:
            entries = [
                (run_name, {"color": category(n)["color"]}) for n, run_name in enumerate(runs)
            ]
            entries += [
                (phase, _style_of(is_held_out, 0, True) | {"color": MUTED})
                for phase, is_held_out in phases.items()
            ]
            legend(axes, entries, beside=True)
        elif not several and phases and place == 0:
            legend(
                axes,
                [
                    (phase, _style_of(is_held_out, None, True))
                    for phase, is_held_out in phases.items()
                ],
            )
    return finished(figure, runs if several else runs[""], title)


def _gradient_sizes(model: Model, x: Nest, y: Nest) -> dict[str, float]:
    with Substitution(), GradientTape() as tape:
        loss = compiled(model).compute_loss(x, y, model(x, training=True))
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
        values = np.array([*each.values()])
        style = category(n) if several else {"color": GRADIENT, "marker": "o"}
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
