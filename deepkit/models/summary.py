"""The table that `model.summary()` prints."""

from __future__ import annotations

import collections
import itertools
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from deepkit.core.aliases import Nest
from deepkit.core.variable import Variable
from deepkit.layers.calling import forward_pass
from deepkit.layers.layer import Layer
from deepkit.layers.shapes import shapes_of
from deepkit.layers.state import network_of, state_of
from deepkit.symbolic import Call, infer_result, name_of
from deepkit.teaching.costs import Cost, costs_of

if TYPE_CHECKING:
    from deepkit.models.model import Model

_COUNTS = ("Param #", "Multiply-adds")


def _amount(label: str, variables: Iterable[Variable]) -> str:
    variables = list(variables)
    size = float(sum(variable.size * variable.dtype.itemsize for variable in variables))
    power = min(max(int(size).bit_length() - 1, 0) // 10, 3)
    memory = f"{size / 1024**power:.2f} {'KMG'[power - 1]}B" if power else f"{size:.0f} B"
    return f"{label} params: {sum(variable.size for variable in variables):,} ({memory})"


def _calls_in(model: Layer) -> list[Call]:
    return network.calls if (network := network_of(model)) else []


def _has_branches(model: Model) -> bool:
    calls = _calls_in(model)
    return any(len(call.inputs) > 1 for call in calls) or len(calls) > len(model.layers)


def _results(model: Layer) -> list[tuple[Any, Nest]]:
    """Return each call's layer and placeholders. A subclass has no graph, so it is traced."""
    if network_of(model) or not (example := state_of(model).example):
        return [(call.function, call.result) for call in _calls_in(model)]
    seen: list[tuple[Layer, Nest]] = []

    def note(layer: Layer, args: Any, kwargs: Any, outputs: Nest) -> Nest:
        seen.append((layer, outputs))
        return outputs

    def follow(*args: Any, **kwargs: Any) -> list[Nest]:
        seen.clear()
        with forward_pass() as current:
            current.observer = note
            model(*args, **kwargs)
        return [outputs for _, outputs in seen]

    try:
        results = infer_result(follow, *example)
    except Exception:  # `call` needs real data, so the shapes stay unknown
        return []
    return [(layer, result) for (layer, _), result in zip(seen, results, strict=True)]


def _rows(
    model: Model, layers: Sequence[Any], expand: bool, costs: dict[Layer, Cost], indent: str = ""
) -> Iterator[dict[str, str]]:
    results: dict[Any, list[Any]] = collections.defaultdict(list)
    sources: dict[Any, list[str]] = collections.defaultdict(list)
    for layer, result in _results(model):
        results[layer].append(result)
    for call in _calls_in(model):
        sources[call.function] += map(name_of, call.inputs)
    for layer in layers:
        outputs = results[layer] or [call.result for call in state_of(layer).calls[:1]]
        shapes = dict.fromkeys(str(shapes_of(output)) for output in outputs)
        kind = type(layer).__name__
        weights, cost = layer.weights, costs.get(layer, Cost(0, ()))
        yield {
            "Layer (type)": f"{indent}{layer.name} ({'Functional' if kind == 'Model' else kind})",
            "Output Shape": ", ".join(shapes) or "?",
            "Param #": f"{layer.count_params():,}" if layer.built else "0 (unbuilt)",
            "Connected to": ", ".join(sources[layer]) or "-",
            "Trainable": "-" if not weights else "Y" if layer.trainable_weights else "N",
            "Receptive field": " x ".join(map(str, cost.receptive_field)) or "-",
            "Multiply-adds": f"{cost.multiply_adds:,}",
        }
        if expand and hasattr(layer, "summary"):
            yield from _rows(layer, layer.layers, expand, costs, indent + "  ")


def _in_range(layers: Sequence[Any], patterns: Sequence[str] | None) -> Sequence[Any]:
    if patterns is None:
        return layers
    found = [[n for n, layer in enumerate(layers) if re.match(p, layer.name)] for p in patterns]
    if len(found) != 2 or not all(found):
        raise ValueError(
            f"`layer_range` must be two patterns that match layers' names, but got {patterns!r}. "
            f"The layers are {[layer.name for layer in layers]}."
        )
    first, last = sorted([found[0][0], found[1][-1]])
    return layers[first : last + 1]


def summary_table(
    model: Model,
    expand_nested: bool = False,
    show_trainable: bool = False,
    layer_range: Any = None,
    show_receptive_field: bool = False,
    show_arithmetic: bool = False,
) -> tuple[list[list[str]], list[str]]:
    """Return the rows of the table, its heading first, and the totals that go under it."""
    heading = ["Layer (type)", "Output Shape", "Param #"]
    heading += ["Connected to"] * _has_branches(model) + ["Trainable"] * show_trainable
    heading += ["Receptive field"] * show_receptive_field + ["Multiply-adds"] * show_arithmetic
    costs = costs_of(model) if show_receptive_field or show_arithmetic else {}
    rows = _rows(model, _in_range(model.layers, layer_range), expand_nested, costs)
    totals = [
        _amount("Total", model.weights),
        _amount("Trainable", model.trainable_weights),
        _amount("Non-trainable", model.non_trainable_weights),
    ]
    totals += (
        [f"Multiply-adds for one sample: {costs[model].multiply_adds:,}"] if show_arithmetic else []
    )
    return [heading, *([row[column] for column in heading] for row in rows)], totals


def summary_lines(
    model: Model, line_length: int | None, positions: Sequence[float] | None, *choices: Any
) -> Iterator[str]:
    """Lay the table out as text. Columns fit their content, unless a width is asked for."""
    table, totals = summary_table(model, *choices)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    widths[0] += 1
    if line_length or positions:
        shares = [total / sum(widths) for total in itertools.accumulate(widths)]
        shares = [*(positions or shares), *[1.0] * len(widths)][: len(widths)]
        length = (line_length or sum(widths) + 2 * len(widths) - 2) + 2
        ends = [round(share * length if share <= 1 else share) for share in (0, *shares)]
        widths = [max(end - start - 2, 4) for start, end in itertools.pairwise(ends)]
    length = sum(widths) + 2 * len(widths) - 2

    def lines(row: list[str]) -> Iterator[str]:
        cells = [textwrap.wrap(cell, width) for cell, width in zip(row, widths, strict=True)]
        for parts in itertools.zip_longest(*cells, fillvalue=""):
            pairs = enumerate(zip(parts, widths, strict=True))
            yield "  ".join(
                p.rjust(w) if table[0][n] in _COUNTS else p.ljust(w) for n, (p, w) in pairs
            ).rstrip()

    yield from (f'Model: "{model.name}"', "-" * length, *lines(table[0]), "=" * length)
    for row in table[1:]:
        yield from lines(row)
    yield from ("=" * length, *totals)
