"""The two ends of a model: its placeholders, and what happens when the first data arrive."""

from __future__ import annotations

from typing import TYPE_CHECKING

from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.operand import Operand
from deepkit.core.tensor import masked
from deepkit.layers.calling import Args, Kwargs, check_and_build
from deepkit.layers.layer import Layer
from deepkit.layers.network import Network
from deepkit.layers.shapes import shapes_for
from deepkit.layers.state import mark_built, network_of, state_of
from deepkit.symbolic import KerasTensor

if TYPE_CHECKING:
    from deepkit.models.model import Model


def prepare_model(model: Model, args: Args, kwargs: Kwargs) -> None:
    state = state_of(model)
    if state.network is None and state.example is None:
        state.example = nest.map_leaves(_for_any_batch, (args, kwargs))
    if not model.built and builds_by_calling(model):
        mark_built(model)  # each layer builds itself when the call reaches it
        state.build_shapes = {"input_shape": shapes_for(model, Layer.build, args, kwargs)[0]}
    check_and_build(model, args, kwargs)


def builds_by_calling(model: Model) -> bool:
    """Say whether a model has no `build` from its own class, nor from a layer that it also is."""
    return type(model).build.__module__.startswith("deepkit.models.")


def graph_of(model: Model) -> Network:
    if (network := network_of(model)) is None:
        raise AttributeError(
            f"{model.name!r} isn't defined by placeholders, so it has no inputs and outputs to "
            "refer to. Begin it with `Input(shape)`, or use `Model(inputs, outputs)`."
        )
    return network


def is_called_only(model: Model) -> bool:
    """Say whether a model has no graph of its own, but is a step in another's."""
    return network_of(model) is None and bool(state_of(model).calls)


def _for_any_batch(x: Nest) -> Nest:
    return KerasTensor((None, *x.shape[1:])[: x.ndim], x.dtype) if isinstance(x, Operand) else x


def unwrapped(ends: Nest) -> Nest:
    return ends[0] if isinstance(ends, (list, tuple)) and len(ends) == 1 else ends


def with_masks(inputs: Nest, mask: Nest) -> Nest:
    """Attach a mask that was passed beside the inputs to them, for the layers to find."""
    if mask is None:
        return inputs
    tensors, structure = nest.flatten(inputs)
    return nest.unflatten(structure, map(masked, tensors, nest.leaves(mask)))
