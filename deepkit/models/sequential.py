"""The model whose layers follow each other in a line."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable
from typing import Any, Self

from deepkit import ops
from deepkit.configs.configurable import Serializer, with_serializer
from deepkit.configs.registry import Config, CustomObjects, custom_object_scope, deserializing
from deepkit.core.aliases import Nest
from deepkit.core.dtypes import INT, is_float, widened
from deepkit.core.errors import WrongKindError, short_traceback
from deepkit.core.levels import outside_levels
from deepkit.core.operand import Operand
from deepkit.core.phase import learning_phase, owned_by
from deepkit.core.tensor import Tensor, mask_of, masked
from deepkit.layers.calling import Args, Kwargs, prepare
from deepkit.layers.input import InputLayer
from deepkit.layers.layer import Layer
from deepkit.layers.network import Network
from deepkit.layers.shapes import placeholders_for, shapes_of
from deepkit.layers.state import network_of, state_of, takes_ids
from deepkit.models.ends import graph_of, prepare_model, with_masks
from deepkit.models.graph_configs import describe_layer, revive_layer
from deepkit.models.model import Model
from deepkit.symbolic import KerasTensor, input_layer_of, source_of


class Sequential(Model):
    """Feeds each layer's output to the next.

    If it begins with an `Input`, each layer is built and checked as it is added. Otherwise that
    waits for the first data.

    >>> model = deepkit.Sequential([deepkit.Input((4,)), layers.Dense(8, activation="relu")])
    >>> model.add(layers.Dense(2))
    >>> model.output_shape
    (None, 2)
    """

    __not_in_config__ = Model.__not_in_config__ | {"layers"}

    @short_traceback
    def __init__(
        self, layers: Iterable[Any] | None = None, trainable: bool = True, name: str | None = None
    ) -> None:
        super().__init__(trainable=trainable, name=name, autocast=False)
        state_of(self).line = ()
        if isinstance(layers, (Layer, KerasTensor, set)):
            raise TypeError("`Sequential` takes a list of layers: `Sequential([first, second])`.")
        for layer in layers or ():
            self.add(layer)

    @short_traceback
    def add(self, layer: Layer | KerasTensor, rebuild: bool = True) -> None:
        """Put a layer at the end. With `rebuild=False`, building waits for `build` or for data."""
        state, line = state_of(self), _line_of(self)
        if isinstance(layer, KerasTensor):
            layer = input_layer_of(layer) or layer
        if not isinstance(layer, Layer):
            advice = (
                "Make one, with parentheses."
                if isinstance(layer, type)
                else "Wrap a function in Lambda."
            )
            raise WrongKindError(f"A Sequential model holds layers, but got {layer!r}. {advice}")
        if isinstance(layer, InputLayer):
            if line or state.start is not None:
                raise ValueError("A Sequential model has one `Input`, and it comes first.")
            state.start = layer.output
            return
        if any(other.name == layer.name and other is not layer for other in line):
            raise ValueError(
                f"There is a layer called {layer.name!r} already. Choose another `name`."
            )
        start = state.start
        if start is None and not line:
            start = _declared_input(layer)
        if not rebuild:
            state.network = None
        elif state.network is not None:
            state.network = Network(
                state.network.input, _through(self, [layer], state.network.output)
            )
        elif start is not None:
            state.network = Network(start, _through(self, [*line, layer], start))
        state.start, state.line = start, (*line, layer)
        self.built = state.network is not None
        if not self.trainable:
            layer.trainable = False

    def pop(self, rebuild: bool = True) -> Layer:
        """Remove the last layer, and return it. `rebuild` is as in `add`."""
        state, line = state_of(self), _line_of(self)
        if not line:
            raise ValueError("There is no layer to remove.")
        layer, state.line = line[-1], line[:-1]
        if state.network is not None:
            (*_, call) = state.network.calls
            is_kept = rebuild and state.line
            state.network = Network(state.network.input, call.args[0]) if is_kept else None
            self.built = state.network is not None
        return layer

    @property
    def layers(self) -> list[Layer]:
        """The layers in order, without the input."""
        return list(_line_of(self))

    def build(self, input_shape: Nest = None) -> None:
        """Make all weights, for inputs of this shape."""
        state, line = state_of(self), _line_of(self)
        if state.network is None and state.start is not None and line:
            _connect_from(self, state.start)  # after `rebuild=False`
        if state.network is None:
            if input_shape is None:
                raise ValueError("`build` needs the shape of a batch, such as (None, 28, 28).")
            first = line[0] if line else self
            like = placeholders_for(input_shape, first.input_dtype)
            if isinstance(like, KerasTensor):
                _join_up(self, like)
            else:  # several inputs, for a first layer that merges them
                self(like)

    def call(self, inputs: Nest, training: bool | None = None, mask: Nest = None) -> Nest:
        x = with_masks(inputs, mask)
        if state_of(self).start is not None:
            (x,) = graph_of(self).accept(x)
        elif isinstance(x, Tensor):
            x = _like_first_data(self, x)
        for layer in _line_of(self):
            x = layer(x)
        return x

    def get_build_config(self) -> Config | None:
        network = network_of(self)
        return {"input_shape": network.input.shape} if network else super().get_build_config()

    def get_config(self) -> Config:
        """Return the model's name and its layers' descriptions."""
        if type(self).__init__ is not Sequential.__init__:
            return super().get_config()
        state, line = state_of(self), _line_of(self)

        def describe(serializer: Serializer) -> Config:
            entries = [describe_layer(layer) for layer in line]
            start: Any = state.network.input if state.network else state.start
            if start is not None:
                # A shape that came from the first data doesn't bind later data.
                inferred = {"inferred": True} if state.start is None else {}
                entries.insert(0, describe_layer(source_of(start)) | inferred)
                serializer.calls.update(map(id, line))
            return {"name": self.name, "trainable": self.trainable, "layers": entries}

        return with_serializer(describe)

    @classmethod
    def from_config(cls, config: Config, custom_objects: CustomObjects = None) -> Self:
        """Make a model with new weights from what `get_config` returned."""
        with custom_object_scope(custom_objects), deserializing():
            idle = ("layers", "dtype", "build_input_shape")
            model = super().from_config({k: v for k, v in config.items() if k not in idle})
            entries = [] if _line_of(model) else config.get("layers", [])
            line = [revive_layer(entry) for entry in entries]
            start = _declared_input(line[0]) if line else None
            if line and isinstance(line[0], InputLayer):
                start = line.pop(0).output
            if entries:
                state_of(model).line = tuple(line)
                state_of(model).start = None if entries[0].get("inferred") else start
            if line and start is not None:
                _connect_from(model, start)  # once, where `add` would for each layer
                model.built = True
            elif line and config.get("build_input_shape"):
                model.build(tuple(config["build_input_shape"]))
        return model


def _line_of(model: Sequential) -> tuple[Layer, ...]:
    return state_of(model).line or ()


def _join_up(model: Sequential, like: KerasTensor) -> None:
    _connect_from(model, InputLayer(batch_shape=like.shape, dtype=like.dtype).output)


def _infer_input(model: Sequential, x: Operand) -> None:
    """Connect the layers to an input like `x`. It holds floats, unless a layer needs integers."""
    shape, first = (None, *x.shape[1:]), _line_of(model)[0]
    if x.dtype.kind not in "biu":
        _try_input(model, KerasTensor(shape, x.dtype))
        return
    floats = KerasTensor(shape, first.dtype if "float" in first.dtype else None)
    if takes_ids(model) or not _try_input(model, floats, but_for_ids=True):
        _try_input(model, KerasTensor(shape, widened(x.dtype)))


def _try_input(model: Sequential, like: KerasTensor, but_for_ids: bool = False) -> bool:
    """Connect the layers to such an input, or else leave them as they were."""
    counts = [(state_of(layer), len(state_of(layer).calls)) for layer in _line_of(model)]
    with contextlib.suppress(ValueError, TypeError, IndexError, NotImplementedError):
        _join_up(model, like)
        if not (but_for_ids and takes_ids(model)):  # `build` may have made such layers
            return True
    state_of(model).network = None
    for state, count in counts:
        del state.calls[count:]
    return False


def _like_first_data(model: Sequential, x: Tensor) -> Tensor:
    """Do what an `Input` would, where nothing is lost: widen bytes, and add a last axis of 1."""
    network, given = network_of(model), x
    if network and network.input.shape[1:] == (*x.shape[1:], 1) and x.ndim:
        x = ops.expand_dims(x, -1)
    if x.dtype.kind in "biu" and x.dtype.itemsize < INT.itemsize:
        wanted = network.input.dtype if network else x.dtype
        x = x.astype(wanted if is_float(wanted) else widened(x.dtype))
    return masked(x, mask_of(given))


def _connect_from(model: Sequential, start: KerasTensor) -> None:
    state_of(model).network = Network(start, _through(model, _line_of(model), start))


def _through(model: Sequential, layers: Iterable[Layer], start: Nest) -> Nest:
    with owned_by(model):
        return functools.reduce(lambda x, layer: layer(x), layers, start)


@prepare.register
def _prepare(model: Sequential, args: Args, kwargs: Kwargs) -> None:
    state = state_of(model)
    if not state.line:
        raise ValueError("The model has no layers yet. Use `model.add(layer)`.")
    if not model.built and state.start is not None:
        model.build()
    if not model.built and isinstance(args[0], Operand):
        # This is only for `summary` and `outputs`, so it is no step of training. A real fault shows
        # again in the call itself.
        with outside_levels(), learning_phase(False):
            _infer_input(model, args[0])
    if not model.built and state.network is None:
        state.build_shapes = {"input_shape": shapes_of(args[0])}
    model.built = True
    prepare_model(model, args, kwargs)


def _declared_input(layer: Layer) -> KerasTensor | None:
    """Return an `Input` for a first layer that says what it takes."""
    state = state_of(layer)
    if state.declared_shape is not None:
        return InputLayer(batch_shape=state.declared_shape, dtype=layer.input_dtype).output
    if isinstance(layer, Model) and state.network and len(layer.inputs) == 1:
        is_declared = not isinstance(layer, Sequential) or state.start is not None
        return InputLayer(input_tensor=layer.inputs[0]).output if is_declared else None
    return None
