"""The ".weights.h5" format: the arrays of each layer and optimizer, in a group "<its path>/vars".

What Keras doesn't keep, such as random state, is JSON in that group's attribute "deepkit".
"""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from deepkit.configs.configurable import as_plain
from deepkit.configs.registry import Config, revived
from deepkit.core import nest
from deepkit.core.errors import warn
from deepkit.core.variable import Transaction, Variable
from deepkit.layers.layer import Layer
from deepkit.layers.shapes import placeholders_for
from deepkit.layers.state import held, is_all_built, is_model, own_weights, state_of
from deepkit.layers.storage import assign_stored
from deepkit.optimizers.loss_scaling import LossScaleOptimizer
from deepkit.optimizers.optimizer import Optimizer
from deepkit.random import SeedGenerator
from deepkit.saving import hdf5, limits
from deepkit.saving.old import optimizer_state
from deepkit.saving.structure import parts

if TYPE_CHECKING:
    from deepkit.models.model import Model

Notes = dict[str, Any]


def _group(path: str) -> str:
    return f"{path}/vars".lstrip("/")


def collect(
    model: Model, with_optimizers: bool = True, skipped: Iterable[Any] = ()
) -> tuple[Config, Config]:
    """Return a model's arrays and their groups' attributes, for `hdf5.written`."""
    arrays, attributes = dict[str, Any](), dict[str, Any]()
    places = {weight: place for place, weight in enumerate(model.weights)}
    for path, part in parts(model, nest.leaves(list(skipped))):
        store: dict[str, Any] = {}
        if isinstance(part, Layer):
            part.save_own_variables(store)
            notes = layer_notes(part)
        elif with_optimizers:
            store = {str(place): variable for place, variable in enumerate(part.variables)}
            if hasattr(part, "save_own_variables"):
                part.save_own_variables(store := {})
            notes = optimizer_notes(part, places)
        else:
            continue
        arrays |= {f"{_group(path)}/{key}": np.asarray(value) for key, value in store.items()}
        attributes[_group(path)] = {"name": part.name, "deepkit": json.dumps(notes)}
    return arrays, attributes


def layer_notes(layer: Layer) -> Notes:
    return {
        "build_config": as_plain(layer.get_build_config(), exactly=True),
        "trainable": layer.trainable,
        "weights_trainable": [weight.trainable for weight in own_weights(layer)],
        "seeds": [generator.state.tolist() for generator in held(layer, SeedGenerator)],
    }


def apply_layer_notes(layer: Layer, notes: Notes) -> None:
    for generator, state in zip(held(layer, SeedGenerator), notes["seeds"], strict=False):
        generator.state.assign(np.array(state, generator.state.dtype))
    state_of(layer).trainable = bool(notes["trainable"])
    for weight, flag in zip(own_weights(layer), notes["weights_trainable"], strict=False):
        weight.trainable = bool(flag)


def optimizer_notes(optimizer: Optimizer, places: Mapping[Variable, int]) -> Notes:
    """Say which weight each slot belongs to: freezing layers along the way changes their order."""
    owners = {slot: [places.get(weight), name] for (weight, name), slot in optimizer._slots.items()}
    spared, patterns = optimizer._undecayed
    return {
        "weights": [places.get(weight) for weight in optimizer._weights],
        "slots": [owners.get(variable) for variable in optimizer.variables],
        "undecayed": [[places[weight] for weight in spared if weight in places], patterns],
    }


def build_optimizer(optimizer: Optimizer, model: Model, count: int, notes: Notes) -> None:
    """Make the slots that a saved optimizer with `count` variables had."""
    weights, places = model.weights, notes.get("weights", [None])
    if "undecayed" in notes:
        spared, patterns = notes["undecayed"]
        optimizer.exclude_from_weight_decay([weights[place] for place in spared], patterns)
    if optimizer.built or not places:
        return
    if None not in places:
        optimizer.build([weights[place] for place in places])
    elif count > len(optimizer.variables):
        optimizer.build(model.trainable_weights)


def load_optimizer(
    optimizer: Optimizer, model: Model, store: Mapping[str, Any], notes: Notes
) -> None:
    """Restore an optimizer's state if it fits. A model can do without, so a misfit only warns."""
    if hasattr(optimizer, "load_own_variables"):
        optimizer.load_own_variables({key: np.asarray(array) for key, array in store.items()})
        return
    variables, places = optimizer.variables, {w: n for n, w in enumerate(model.weights)}
    ours, theirs = (
        sorted(range(len(slots)), key=lambda place: str(slots[place]))
        for slots in (optimizer_notes(optimizer, places)["slots"], notes.get("slots", []))
    )
    if len(ours) == len(theirs) and None not in notes["weights"]:
        variables = [variables[here] for _, here in sorted(zip(theirs, ours, strict=True))]
    try:
        assign_stored(variables, store)
    except ValueError as error:
        why = error if optimizer.built else "it hasn't taken a step. `load_model` restores it too"
        warn(f"The optimizer {optimizer.name!r} doesn't get the saved state, since {why}.")


class Saved:
    """A weights file, by the paths of the parts that it holds."""

    def __init__(self, contents: hdf5.Contents) -> None:
        self.contents = contents
        groups = (group for group in contents.groups if group.endswith("vars"))
        self._groups = {_modern(group).removesuffix("vars").rstrip("/"): group for group in groups}

    def respell(self, known: Container[str], aliases: Mapping[str, str]) -> None:
        """Find the parts that were saved under other paths than they have now.

        Attention's projections were private attributes until early in Keras 3. And a user who
        renames an attribute may keep its old name as a property: that is among the `aliases`.
        """
        for path in [path for path in self._groups if path not in known]:
            today = re.sub(r"(^|/)_(?=(query|key|value|output)_dense$)", r"\1", path)
            steps = path.split("/")
            for count in range(1, len(steps) + 1):
                if first := aliases.get("/".join(steps[:count])):
                    today = "/".join([first, *steps[count:]])
            if today in known and today not in self._groups:
                self._groups[today] = self._groups.pop(path)

    def __iter__(self) -> Iterator[str]:
        return iter(self._groups)

    def store(self, path: str) -> Config:
        return self.contents.arrays.get(self._groups.get(path, "?"), {})

    def name(self, path: str) -> str:
        group = self._groups[path]
        return self.contents.text(group, "name") if self.contents.has(group, "name") else "?"

    def notes(self, path: str) -> Notes:
        group = self._groups.get(path, "?")
        has_notes = self.contents.has(group, "deepkit")
        return limits.parse(self.contents.text(group, "deepkit")) if has_notes else {}

    def holds_weights(self, path: str) -> bool:
        """Tell a layer's group from those of optimizers, metrics and such, which may be left."""
        store = self.store(path)
        is_counter = "0" in store and store["0"].shape == () and store["0"].dtype.kind == "i"
        others = ("metrics", "_metrics", "seed_generator", "loss")
        return (
            bool(store) and not is_counter and not any(step in others for step in path.split("/"))
        )


def _modern(group: str) -> str:
    """Keras 2.13 had another name for "layers", and wrote backslashes on Windows."""
    return group.replace("\\", "/").replace("_layer_checkpoint_dependencies", "layers")


@contextlib.contextmanager
def all_or_nothing(layers: Iterable[Any]) -> Iterator[None]:
    """If the block fails, leave all variables, and these layers' attributes, as they were."""
    before = [(vars(layer), dict(vars(layer))) for layer in layers]
    try:
        with Transaction():
            yield
    except BaseException:
        for attributes, old in before:
            attributes.clear()
            attributes.update(old)
        raise


def build_parts(model: Model, notes_for: Callable[[str], Notes]) -> None:
    """Build the sublayers that nobody has, such as those that only `train_step` calls."""
    for path, part in parts(model):
        if not isinstance(part, Layer):
            continue
        notes = notes_for(path)
        if notes.get("build_config") and not part.built:
            part.build_from_config(revived(notes["build_config"]))
        elif not notes and (shapes := state_of(part).build_shapes) and not is_all_built(part):
            # Keras' files leave that to a trial call. If it fails, the unused weights will tell.
            with contextlib.suppress(ValueError, TypeError, NotImplementedError):
                part(*map(placeholders_for, filter(None, shapes.values())))


def _wrap_optimizers(model: Model, saved: Saved) -> None:
    """Keras describes the optimizer that `compile` was given, but saves it with its loss scale."""
    for path, part in list(parts(model)):
        optimizer = getattr(part, "optimizer", None) if is_model(part) else None
        is_plain = isinstance(optimizer, Optimizer) and not hasattr(optimizer, "inner_optimizer")
        if optimizer and is_plain and saved.store(f"{path}/optimizer/inner_optimizer".lstrip("/")):
            part.optimizer = LossScaleOptimizer(optimizer, name="loss_scale_optimizer")


def load(
    model: Model,
    saved: Saved,
    *,
    whole: bool,
    skip_mismatch: bool = False,
    skipped: Iterable[Any] = (),
) -> None:
    """Give a model the saved weights. The `whole` state includes random seeds and frozen layers."""
    skipped = nest.leaves(list(skipped))
    if whole:
        _wrap_optimizers(model, saved)
    aliases: dict[str, str] = {}
    found, known = dict(parts(model, skipped)), dict(parts(model, aliases=aliases))
    saved.respell(known, aliases)
    layers = {path: part for path, part in found.items() if isinstance(part, Layer)}
    faults = []
    with all_or_nothing(layers.values()):
        for path, layer in layers.items():
            store = saved.store(path)
            if type(layer).load_own_variables is not Layer.load_own_variables:
                store = {key: np.asarray(array) for key, array in store.items()}
            try:
                with all_or_nothing([layer]):
                    layer.load_own_variables(store)
            except (ValueError, KeyError) as error:
                reason = error if layer.built else "it isn't built, so it has no weights yet"
                faults.append(f"the layer {layer.name!r} ({type(layer).__name__}): {reason}")
        left = [path for path in saved if path not in known and saved.holds_weights(path)]
        report(
            faults + [f"the file's {path!r}: the model lacks it" for path in left],
            skip_mismatch,
            whole,
        )
        for path, part in found.items():
            store, notes = saved.store(path), saved.notes(path)
            if isinstance(part, Layer):
                if whole and notes:
                    apply_layer_notes(part, notes)
            elif store and not (faults or left):
                if whole:
                    build_optimizer(part, model, len(store), notes)
                if not notes and optimizer_state.is_from_keras_2(part, store):
                    optimizer_state.restore(part, [store[str(n)] for n in range(len(store))])
                else:
                    load_optimizer(part, model, store, notes)


def report(faults: list[str], skip_mismatch: bool, whole: bool) -> None:
    """Raise, or with `skip_mismatch` warn, if some layers and saved weights don't fit together."""
    if not faults:
        return
    listed = "; ".join(faults[:3]) + (f"; and {len(faults) - 3} more" if faults[3:] else "")
    if skip_mismatch:
        warn(f"Skipped {listed}.")
    elif whole:
        raise ValueError(
            f"Its weights don't fit the layers that it describes. See {listed}. If a class of "
            "your own has changed since, use the earlier one."
        )
    else:
        raise ValueError(
            f"It is for another architecture. See {listed}. The model is unchanged; "
            "`skip_mismatch=True` loads the layers that do fit."
        )
