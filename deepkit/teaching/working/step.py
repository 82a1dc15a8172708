"""One real training step, with every number on the way kept."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from deepkit import activations
from deepkit.autodiff.tape import GradientTape
from deepkit.configs.configurable import is_built_in
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.dtypes import is_float
from deepkit.core.errors import suggestion
from deepkit.core.phase import learning_phase
from deepkit.core.tensor import Tensor
from deepkit.core.variable import Variable, stored
from deepkit.data.batches import Batch
from deepkit.layers.basic.affine import Affine
from deepkit.layers.layer import Layer
from deepkit.layers.state import all_layers
from deepkit.losses.loss import Loss
from deepkit.ops.conversion import as_tensor
from deepkit.teaching.watching import Visit, numbers, visiting, with_weights
from deepkit.teaching.working.update import Update, traced_update
from deepkit.training.searching import is_searching
from deepkit.training.setup import forward, loss_of, output_names_of

if TYPE_CHECKING:
    from deepkit.models.model import Model

Numbers = np.ndarray | None


class Stage(NamedTuple):
    """One call of a layer. A gradient is the loss's, as far as it goes through this call."""

    layer: Layer
    inputs: list[np.ndarray]
    weights: dict[Variable, np.ndarray]
    z: Numbers  # before the activation, where that is a step of its own
    y: np.ndarray
    slope: Numbers  # of an activation that takes each number by itself
    dy: Numbers
    dz: Numbers
    dx: list[Numbers]
    dweights: dict[Variable, np.ndarray]


class LossTerm(NamedTuple):
    loss: Loss
    name: str
    targets: np.ndarray
    predictions: np.ndarray
    each: np.ndarray
    value: float
    weight: float


class Step(NamedTuple):
    stages: list[Stage]
    terms: list[LossTerm]
    penalty: float
    loss: float
    gradients: dict[Variable, np.ndarray]
    update: Update | None
    new_weights: dict[Variable, np.ndarray]


def _followed(tensors: Nest) -> list[Tensor]:
    return [x for x in nest.leaves(tensors) if isinstance(x, Tensor)]


def _stage(tape: GradientTape, loss: Tensor, scale: float, visit: Visit, z: Tensor | None) -> Stage:
    def gradients(target: Any, sources: list[Any], seeds: Any = None) -> list[Any]:
        floats = [x for x in sources if is_float(x.dtype)]
        found = iter(tape.gradient(target, floats, seeds))
        return [next(found) if is_float(x.dtype) else None for x in sources]

    def unscaled(gradient: Tensor | None) -> Numbers:
        return None if gradient is None else numbers(gradient) / np.float32(scale)

    inputs, outputs = _followed(visit.args), _followed(visit.outputs) if z is None else [z]
    trained = visit.layer.trainable_weights
    dy, *seeds = gradients(loss, [visit.y, *outputs])
    reached = [(y, seed) for y, seed in zip(outputs, seeds, strict=True) if seed is not None]
    # A loss takes the scores straight from a softmax, so no gradient comes by way of its output.
    target, seed = [[*part] for part in zip(*reached, strict=True)] if reached else (loss, None)
    shares = [*map(unscaled, gradients(target, [*inputs, *trained], seed))]
    before = z if z is not None else visit.x if _is_activation(visit) else None
    has_slope = before is not None and visit.activation not in (
        "softmax",
        "log_softmax",
        "sparsemax",
    )
    slope = gradients(visit.y, [before])[0] if has_slope else None
    return Stage(
        visit.layer,
        [*map(numbers, inputs)],
        {weight: numbers(weight.value) for weight in visit.layer.weights},
        None if z is None else numbers(z),
        numbers(visit.y),
        None if slope is None else numbers(slope),
        unscaled(dy),
        None if z is None else unscaled(seeds[0]),
        shares[: len(inputs)],
        {w: g for w, g in zip(trained, shares[len(inputs) :], strict=True) if g is not None},
    )


def _is_activation(visit: Visit) -> bool:
    """Say whether a layer takes each number by itself, so that its derivative is one factor."""
    kinds = ("Activation", "ReLU", "LeakyReLU", "ELU", "Dropout", "Rescaling")
    return type(visit.layer).__name__ in kinds and visit.x.shape == visit.y.shape


def _terms(model: Model, y: Nest, y_pred: Nest) -> list[LossTerm]:
    compiled, found = loss_of(model), []
    if not (compiled and y is not None and is_built_in(type(model).compute_loss)):
        return []
    for loss, weight, (name, targets, output, _) in compiled.terms(
        y, y_pred, None, output_names_of(model)
    ):
        if isinstance(output, Tensor):
            unreduced = copy.copy(loss)
            vars(unreduced)["reduction"] = None
            each, value = numbers(unreduced(targets, output)), numbers(loss(targets, output)).sum()
            factor = 1.0 if weight is None else float(weight)
            found.append(
                LossTerm(loss, name, numbers(targets), numbers(output), each, value, factor)
            )
    return found


def _chosen(
    gradients: dict[Variable, np.ndarray], weight: Variable | str | None, index: Any
) -> tuple[Variable, tuple[int, ...]]:
    """By default, the number with the largest gradient in the first weight that has one."""
    by_path = {each.path: each for each in reversed(gradients)}
    if weight is None:
        weight = next((w for w, g in gradients.items() if g.any()), next(iter(gradients)))
    elif isinstance(weight, str):
        endings = [w for path, w in by_path.items() if f"/{path}".endswith(f"/{weight}")]
        if len(endings) != 1:
            raise ValueError(
                f"`weight={weight!r}` must name one trained weight. {suggestion(weight, by_path)}"
            )
        (weight,) = endings
    elif not isinstance(weight, Variable) or weight not in gradients:
        raise ValueError(
            f"`weight` must be one that this step trains, or its path: {', '.join(by_path)}."
        )
    size = np.nan_to_num(np.abs(gradients[weight]))
    place = np.unravel_index(size.argmax(), size.shape) if index is None else np.atleast_1d(index)
    is_inside = len(place) == size.ndim and all(
        isinstance(n, np.integer) and -k <= n < k for n, k in zip(place, size.shape, strict=True)
    )
    if not is_inside:
        raise ValueError(
            f"`index={index!r}` must name one number of {weight.path!r}, of shape {weight.shape}."
        )
    return weight, tuple(int(n) % k for n, k in zip(place, size.shape, strict=True))


def take_step(model: Model, batch: Batch, weight: Variable | str | None, index: Any) -> Step:
    """Do what `train_step` does. No assignment reaches the model."""
    before_activation: dict[Tensor, Tensor] = {}

    def in_two_steps(visit: Visit) -> Tensor:
        z = visit.again(activation=activations.linear)
        before_activation[y := vars(visit.layer)["activation"](z)] = z
        return y

    split = [
        layer
        for layer in all_layers(model)
        if isinstance(layer, Affine)
        and is_built_in(type(layer).call)
        and layer.compute_dtype == layer.dtype
        and layer.activation not in (None, activations.linear)
    ]
    trained, optimizer = model.trainable_weights, model.optimizer
    with with_weights() as state, learning_phase(False):
        with (
            GradientTape(persistent=True) as tape,
            visiting(dict.fromkeys(split, in_two_steps)) as visits,
        ):
            loss, (_, y, y_pred, _) = forward(model, nest.map_arrays(as_tensor, batch), True)
            scaled = optimizer.scale_loss(loss)
            penalty = sum(float(numbers(each).sum()) for each in model.losses)
        raw, scale = tape.gradient(scaled, trained), float(optimizer.scale_loss(as_tensor(1.0)))
    with with_weights():
        stages = [_stage(tape, scaled, scale, v, before_activation.get(v.y)) for v in visits]
        terms = _terms(model, y, y_pred)
    pairs = [(w, g) for w, g in zip(trained, raw, strict=True) if g is not None]
    gradients = {w: numbers(g) / np.float32(scale) for w, g in pairs}
    update, new = None, dict[Variable, np.ndarray]()
    if gradients and not is_searching(model):
        update, written = traced_update(optimizer, pairs, *_chosen(gradients, weight, index))
        state |= written
        new = {w: numbers(state[w] if w in state else stored(w)) for w in model.weights}
    return Step(stages, terms, penalty, float(numbers(loss).sum()), gradients, update, new)
