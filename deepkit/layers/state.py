"""What a layer owns: weights, sublayers and extra losses, found among its attributes.

These are functions, and the books are kept in one object, so that every plain name on a `Layer`
is free for those who subclass it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeGuard

from deepkit import constraints, initializers, regularizers
from deepkit.configs.arguments import ShapeLike
from deepkit.configs.configurable import is_built_in
from deepkit.configs.registry import LAYERS, Identifier
from deepkit.core.dtypes import DTypeLike, as_dtype, is_float
from deepkit.core.errors import one_of, refuse_unbuilt, warn
from deepkit.core.phase import owned_by
from deepkit.core.tensor import Tensor
from deepkit.core.variable import Variable
from deepkit.core.watched import Watched, defaults, edits
from deepkit.core.world import world
from deepkit.ops.arrays.shapes import as_shape
from deepkit.symbolic import Call, KerasTensor

if TYPE_CHECKING:
    from deepkit.layers.layer import Layer
    from deepkit.layers.network import Network
    from deepkit.models.model import Model

STATE = "__deepkit__"  # the attribute that holds a layer's books
_SCALARS = {type(None), bool, int, float, str}
_HELPERS = {"regularizer": regularizers.get, "constraint": constraints.get}


class LayerState(Watched, sealed=True, unwatched="build_shapes calls example last_pass losses"):
    """A layer's books. `network`, `line` and `start` are for models."""

    is_model = False
    mixed: str | None = None  # the dtype that it computes in, if that isn't its weights'
    remat: Any = None  # the `RematScope` that it was made in
    is_trainable_set = False  # whether `trainable` was ever assigned, here or further up
    declared_shape: tuple[int | None, ...] | None = None  # by Keras 2's `input_shape`
    build_shapes: dict[str, Any] | None = None
    example: Any = None  # placeholders for a subclass's first arguments, for `summary` to follow
    network: Network | None = None
    line: tuple[Layer, ...] | None = None  # the layers of a Sequential
    start: KerasTensor | None = None  # its `Input`, if it was given one

    def __init__(self, trainable: bool) -> None:
        self.trainable = trainable
        if defaults.remat_scopes:
            self.remat = defaults.remat_scopes[-1]
        self.weights: dict[Variable, str | None] = {}  # as made, with their options' prefixes
        self.calls: list[Call] = []  # on placeholders
        self.losses: list[Tensor] = []
        self.last_pass = 0  # the number of the forward pass that the layer last took part in


def state_of(layer: Layer) -> LayerState:
    try:
        return layer.__dict__[STATE]
    except KeyError:
        raise RuntimeError(
            f"{type(layer).__name__}.__init__ must begin with `super().__init__(**kwargs)`."
        ) from None


def is_layer(thing: object) -> TypeGuard[Layer]:
    return getattr(type(thing), "__registry__", None) is LAYERS


def is_model(thing: object) -> TypeGuard[Model]:
    return is_layer(thing) and state_of(thing).is_model


def takes_ids(layer: Layer) -> bool:
    """Say whether a layer, or one inside it, keeps its inputs' dtype, as lookups and tables do."""
    return any(not each.autocast and not is_model(each) for each in all_layers(layer))


def network_of(thing: object) -> Network | None:
    """Return the graph of a functional model, or of a Sequential that knows its input."""
    return state_of(thing).network if is_layer(thing) else None


def is_sequential(thing: object) -> bool:
    return is_layer(thing) and state_of(thing).line is not None


def is_functional(thing: object) -> bool:
    return network_of(thing) is not None and not is_sequential(thing)


def held(layer: Layer, kind: type | Callable[[object], bool]) -> list[Any]:
    """Return the objects of a kind in the attributes and their lists and dicts, each once."""
    state_of(layer)
    found = []
    for name, value in vars(layer).items():
        if type(value) not in _SCALARS and name not in layer.__not_weights__:
            found += _contents(value, set()) if isinstance(value, (list, tuple, dict)) else [value]
    wanted = (
        (x for x in found if isinstance(x, kind)) if isinstance(kind, type) else filter(kind, found)
    )
    return list({id(x): x for x in wanted}.values())


def _contents(container: Any, seen: set[int]) -> list[Any]:
    """Return the leaves of a nest, which may hold itself."""
    seen.add(id(container))
    found = []
    for each in container.values() if isinstance(container, dict) else container:
        if not isinstance(each, (list, tuple, dict)):
            found.append(each)
        elif id(each) not in seen:
            found += _contents(each, seen)
    return found


def sublayers(layer: Layer) -> list[Layer]:
    """Return the layers directly inside this one."""
    state = state_of(layer)
    inner = state.line if state.line is not None else state.network.layers if state.network else ()
    return list({id(each): each for each in (*inner, *held(layer, is_layer))}.values())


def all_layers(layer: Layer) -> Iterator[Layer]:
    """Yield this layer and all below it, parents first, each once."""
    seen, waiting = set(), [layer]
    while waiting:
        layer = waiting.pop()
        if id(layer) not in seen:
            seen.add(id(layer))
            yield layer
            waiting += reversed(sublayers(layer))


def is_all_built(layer: Layer) -> bool:
    return all(each.built for each in all_layers(layer))


def mark_built(layer: Layer) -> None:
    """Note that the weights exist. A frozen layer freezes the sublayers that came since."""
    layer.built = True
    for each in () if layer.trainable else sublayers(layer):
        if not state_of(each).is_trainable_set:
            each.trainable = False


# Weights


def adopt(layer: Layer, variable: Variable) -> None:
    state = state_of(layer)
    if variable not in state.weights:
        state.weights[variable] = None
        variable.trainable = variable.trainable and state.trainable
        edits.count += 1


def own_weights(layer: Layer) -> list[Variable]:
    """Return a layer's weights without its sublayers': those that can be trained come first."""
    for variable in held(layer, Variable):
        adopt(layer, variable)
    return sorted(state_of(layer).weights, key=lambda variable: not variable._freezes)


def set_trainable(layer: Layer, trainable: bool) -> None:
    for each in all_layers(layer):
        weights, state = own_weights(each), state_of(each)
        state.trainable, state.is_trainable_set = trainable, True
        for weight in weights:
            if weight._freezes:
                weight.trainable = trainable


def make_weight(
    layer: Layer,
    shape: ShapeLike | None = None,
    initializer: Identifier = None,
    dtype: DTypeLike = None,
    trainable: bool = True,
    autocast: bool = True,
    regularizer: Identifier = None,
    constraint: Identifier = None,
    *,
    aggregation: str | None = "none",
    overwrite_with_gradient: bool = False,
    layout: Any = None,
    name: str | None = None,
) -> Variable:
    refuse_unbuilt("quantization", overwrite_with_gradient=overwrite_with_gradient)
    refuse_unbuilt("sharded weights", layout=layout)
    # These say how to merge what several processes assign. For one process they all agree.
    one_of("aggregation", aggregation, (None, "none", "mean", "sum", "only_first_replica"))
    if aggregation != "none" and world().size > 1:
        refuse_unbuilt("merging of the processes' assignments", aggregation=aggregation)
    name = name or f"variable_{len(state_of(layer).weights)}"
    if isinstance(shape, (tuple, list)) and None in shape:
        raise ValueError(
            f"The weight {name!r} would have shape {tuple(shape)}, which isn't fully known. "
            "Give `Input` a size for that axis, or use global pooling in place of Flatten."
        )
    dtype = as_dtype(dtype or layer.dtype)
    if initializer is None:
        initializer = "glorot_uniform" if is_float(dtype) else "zeros"
    shape = () if shape is None else as_shape(shape)
    with owned_by(layer):
        start = initializers.get(initializer)
        weight = Variable(start, shape, dtype, trainable, autocast, name=name)
    weight.regularizer, weight.constraint = (
        regularizers.get(regularizer),
        constraints.get(constraint),
    )
    adopt(layer, weight)
    return weight


def add_named_weight(
    layer: Layer, name: str, shape: ShapeLike, prefix: str | None = None
) -> Variable:
    """Make the weight that attributes such as `kernel_initializer` describe."""
    prefix = prefix or name
    options = {
        role: getattr(layer, f"{prefix}_{role}", None) for role in ("initializer", *_HELPERS)
    }
    weight = layer.add_weight(shape, name=name, **options)
    state_of(layer).weights[weight] = prefix
    return weight


def pass_on_to_weights(layer: Layer, name: str, value: object) -> None:
    """Let a regularizer or constraint that is assigned after building reach its weights."""
    prefix, _, role = name.rpartition("_")
    if role not in _HELPERS or name == "activity_regularizer" or not hasattr(layer, name):
        return
    family = [each for each in all_layers(layer) if is_built_in(each.call) or each is layer]
    weights = [w for each in family for w, its in state_of(each).weights.items() if its == prefix]
    for weight in weights:
        setattr(weight, role, _HELPERS[role](value))
    users = [w for w in state_of(layer).weights if getattr(w, role) is getattr(layer, name)]
    if not weights and users and getattr(layer, name) not in (None, value):
        warn(
            f"{layer.name!r} has made its weights already, so a new `{name}` doesn't reach them. "
            f"Assign to the weight's own `{role}` instead."
        )
