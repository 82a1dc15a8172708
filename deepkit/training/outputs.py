"""Which target, which weights and which losses belong to each output of a model."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.errors import suggestion
from deepkit.losses.loss import Loss
from deepkit.training import advice

_SEVERAL = (list, tuple, dict)


class Output(NamedTuple):
    """One output of a model, with its targets and their weights."""

    name: str
    y_true: Any
    y_pred: Any
    sample_weight: Any


def outputs_of(y: Nest, y_pred: Nest, sample_weight: Nest, names: list[str] | None) -> list[Output]:
    """Pair predictions with targets. `names` are those of a functional model's outputs."""
    if isinstance(y_pred, dict):
        names = sorted(y_pred)
        advice.check_order(y_pred, y=y, sample_weight=sample_weight)
        predictions = [y_pred[name] for name in names]
    else:
        predictions = list(y_pred) if isinstance(y_pred, (list, tuple)) else [y_pred]
        if not names or len(names) != len(predictions):
            names = [f"output_{number + 1}" for number in range(len(predictions))]
    if len(names) > 1 and y is not None and not isinstance(y, (dict, list, tuple)):
        raise ValueError(
            f"The model has {len(names)} outputs, {names}, but `y` is one array. Give a list with "
            "an array for each output, or a dict by their names."
        )
    targets = for_each_output(y, names, "y")
    weights = for_each_output(sample_weight, names, "sample_weight")
    return list(map(Output, names, targets, predictions, weights))


def for_each_output(given: Any, names: list[str], argument: str) -> list[Any]:
    """Return what `given` holds for each output: by name, by place, or the same for all."""
    if isinstance(given, dict):
        if len(names) == len(given) == 1:
            return list(given.values())
        for name in given.keys() - names:
            raise ValueError(
                f"`{argument}` names {name!r}, which is no output. {suggestion(name, names)}"
            )
        return [given.get(name) for name in names]
    if not isinstance(given, (list, tuple)):
        return [given] * len(names)
    if len(given) != len(names):
        raise ValueError(
            f"`{argument}` has {len(given)} entries, but needs one for each output: {names}."
        )
    return list(given)


Term = tuple[Loss, Any, Output]  # a loss, its weight or None, and what it is given


def loss_terms(
    losses: Nest, weights: Nest, y: Nest, y_pred: Nest, sample_weight: Nest, names: list[str] | None
) -> list[Term]:
    """Pair each loss with its weight and its output."""
    outputs = outputs_of(_with_gaps(y, losses), y_pred, sample_weight, names)
    leaves = nest.leaves(dict(sorted(y_pred.items())) if isinstance(y_pred, dict) else y_pred)
    by_leaf = dict(reversed([*zip(map(id, leaves), names or (), strict=False)]))
    own_names = [output.name for output in outputs]
    is_nested = isinstance(losses, (list, tuple)) and any(isinstance(x, _SEVERAL) for x in losses)
    if not is_nested or not isinstance(y_pred, _SEVERAL) or isinstance(y_pred, type(losses)):
        parts = zip(
            for_each_output(losses, own_names, "loss"),
            for_each_output(weights, own_names, "loss_weights"),
            outputs,
            strict=True,
        )
        return [term for part in parts for term in _within(*part, by_leaf)]
    # As in Keras, a list that isn't nested as the outputs are holds losses for all of them at once.
    targets = [output.y_true for output in outputs]
    y = dict(zip(own_names, targets, strict=True)) if isinstance(y_pred, dict) else targets
    y = nest.map_with_prefix(lambda _, target: target, y_pred, y, "y")
    terms = []
    for loss, weight in zip(losses, _alongside(weights, losses), strict=True):
        if isinstance(loss, _SEVERAL):
            terms += loss_terms(loss, weight, y, y_pred, sample_weight, names)
        elif loss is not None:
            terms.append((loss, weight, Output("_".join(own_names), y, y_pred, sample_weight)))
    return terms


def _with_gaps(y: Nest, losses: Nest) -> Nest:
    """An output whose loss is None needs no target."""
    if y is None or isinstance(y, dict) or not isinstance(losses, (list, tuple)):
        return y
    given = list(y) if isinstance(y, (list, tuple)) else [y]
    if not len(given) == sum(loss is not None for loss in losses) < len(losses):
        return y
    return [None if loss is None else given.pop(0) for loss in losses]


def _within(losses: Nest, weights: Nest, output: Output, names: dict[int, str]) -> Iterator[Term]:
    """Follow losses into an output that is itself a nest. Any other list has several for it."""
    if not isinstance(losses, _SEVERAL):
        yield from [] if losses is None else [(losses, weights, output)]
        return
    name, y_true, y_pred, sample_weight = output
    keys = list(losses) if isinstance(losses, dict) else range(len(losses))
    is_flat = not any(isinstance(losses[key], _SEVERAL) for key in keys)
    fits = isinstance(y_pred, (list, tuple)) and len(y_pred) == len(losses)
    goes_in = isinstance(losses, dict) or (fits and (is_flat or isinstance(y_pred, type(losses))))
    for key, weight in zip(keys, _alongside(weights, losses), strict=True):
        if goes_in:
            try:
                prediction, target = y_pred[key], y_true[key]
            except (KeyError, IndexError, TypeError):
                raise ValueError(
                    f"`loss` names {key!r} within {name!r}, which that output or its target lacks."
                ) from None
            step = key if isinstance(key, str) else names.get(id(prediction), key)
            own = sample_weight[key] if isinstance(sample_weight, _SEVERAL) else sample_weight
            output = Output(f"{name}/{step}", target, prediction, own)
        yield from _within(losses[key], weight, output, names)


def _alongside(weights: Nest, losses: Any) -> list[Any]:
    keys = list(losses) if isinstance(losses, dict) else [f"#{n}" for n in range(len(losses))]
    return for_each_output(weights, keys, "loss_weights")
