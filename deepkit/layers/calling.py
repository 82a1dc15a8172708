"""What happens between `layer(x)` and the layer's `call` method."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from deepkit.configs.configurable import is_built_in
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.dtypes import FLOAT
from deepkit.core.errors import TracedValueError, say_where, short_traceback
from deepkit.core.graph import on_behalf_of
from deepkit.core.levels import outside_levels
from deepkit.core.phase import autocast_dtype, learning_phase, owned_by, stated_phase
from deepkit.core.tensor import Tensor, TensorLike, mask_of, masked
from deepkit.layers import precision
from deepkit.layers.shapes import parameters_of, placeholders_for, shapes_for, shapes_of
from deepkit.layers.state import is_all_built, is_layer, mark_built, state_of, sublayers
from deepkit.ops.conversion import as_tensor
from deepkit.ops.ragged import RaggedTensor, as_masked
from deepkit.symbolic import Call, KerasTensor, assume_full_slices, infer_result, placeholders

if TYPE_CHECKING:
    from deepkit.layers.layer import Layer

Args = tuple[Any, ...]
Kwargs = dict[str, Any]


class ForwardPass:
    """One outermost call of a layer, with all the calls inside it."""

    _numbers = itertools.count(1)

    def __init__(self) -> None:
        self.number = next(self._numbers)
        self.noise: dict[int, Any] = {}  # that recurrent cells keep from step to step
        self.losses: list[Tensor] = []  # all that `add_loss` was given
        # Sees each call's layer, arguments and outputs, and returns the outputs to go on with.
        self.observer: Callable[[Layer, Args, Kwargs, Nest], Nest] | None = None


_current_pass: ContextVar[ForwardPass | None] = ContextVar("forward_pass", default=None)


@contextlib.contextmanager
def forward_pass() -> Iterator[ForwardPass]:
    """Join the pass that is under way, or begin one."""
    token = _current_pass.set(current := _current_pass.get() or ForwardPass())
    try:
        yield current
    finally:
        _current_pass.reset(token)


def is_inside_layer() -> bool:
    return _current_pass.get() is not None


@short_traceback
def call(self: Layer, *args: Any, **kwargs: Any) -> Nest:
    """Compute the outputs; or, given placeholders, become a step of a functional model."""
    if not args and (first := next(iter(parameters_of(type(self).call)), None)) in kwargs:
        args = (kwargs.pop(first),)
    state_of(self)  # this explains a missing `super().__init__()`
    try:
        if placeholders((args, kwargs)):
            return _connect(self, args, kwargs)
        with on_behalf_of(self.name), owned_by(self):
            return run(self, *args, **kwargs)
    except Exception as error:
        shapes = " and ".join(str(shape) for shape in map(shapes_of, args) if shape is not None)
        inputs = f", on inputs of shape {shapes}" if shapes else ""
        say_where(error, f"In layer {self.name!r} ({type(self).__name__}){inputs}")
        raise


def run(layer: Layer, /, *args: Any, **kwargs: Any) -> Nest:
    """Convert the inputs, build if need be, and `call` with the learning phase and the masks."""
    if args:
        if type(first := args[0]) is not Tensor:
            if isinstance(first, RaggedTensor) and _maps_each_token(layer):
                return first.with_flat_values(run(layer, first.flat_values, *args[1:], **kwargs))
            args = (as_masked(first), *args[1:])
        args = (_converted(layer, args[0], True), *(_converted(layer, x) for x in args[1:]))
    kwargs = {name: _converted(layer, value) for name, value in kwargs.items()}
    prepare(layer, args, kwargs)
    training, state = _add_phase_and_masks(layer, args, kwargs), state_of(layer)
    with forward_pass() as current:
        if current.number != state.last_pass:
            state.last_pass, state.losses = current.number, []
        method = state.remat.__apply__(layer) if state.remat else layer.call
        with contextlib.nullcontext() if training is None else learning_phase(training):
            if "16" in layer.compute_dtype or autocast_dtype() is not None:
                outputs = precision.call_with_halves(layer, method, args, kwargs)
            else:
                outputs = method(*args, **kwargs)
    if outputs is None:
        raise TypeError("`call` returned None. Is a `return` missing?")
    if current.observer:
        outputs = current.observer(layer, args, kwargs, outputs)
    for output in nest.leaves(outputs) if layer.activity_regularizer else ():
        penalty = layer.activity_regularizer(output)
        layer.add_loss(penalty / max(len(output), 1) if output.ndim else penalty)
    return _with_masks(layer, args[0], outputs, kwargs.get("mask")) if args else outputs


def _maps_each_token(layer: Layer) -> bool:
    """A subclass may well look at a token's place, so it gets the rows padded."""
    return is_built_in(type(layer)) and getattr(layer, "__maps_each_token__", False)


def _add_phase_and_masks(layer: Layer, args: Args, kwargs: Kwargs) -> bool | None:
    """Give `kwargs` what `call` asks for. Return `training`, if the caller has stated it."""
    parameters = parameters_of(type(layer).call)
    given = dict(zip(parameters, args, strict=False)) | kwargs
    training = given.get("training")
    if "training" not in parameters:
        if "training" in kwargs and all(p.kind != p.VAR_KEYWORD for p in parameters.values()):
            del kwargs["training"]
    elif training is None and ("training" in kwargs or "training" not in given):
        is_required = parameters["training"].default is inspect.Parameter.empty
        if stated_phase() is not None or is_required:
            kwargs["training"] = bool(stated_phase())
    # `mask` belongs to the first input, and `value_mask` to the input called `value`.
    for place, (name, value) in enumerate(given.items()):
        for wanted in ("mask", f"{name}_mask") if place == 0 else (f"{name}_mask",):
            if wanted in parameters and wanted not in list(parameters)[: len(args)]:
                explicit = kwargs.get(wanted)
                kwargs[wanted] = _masks_of(value) if explicit is None else explicit
    return training


def _converted(layer: Layer, value: Nest, is_input: bool = False) -> Nest:
    """Turn arrays into tensors, and floats into the layer's dtype."""

    def convert(x: TensorLike) -> Any:
        if not isinstance(x, Tensor):
            if not (hasattr(x, "__array__") or is_input):
                return x
            if is_layer(x):
                raise TypeError(
                    f"The input is the layer {x.name!r}, not a tensor. A layer is first made "
                    f"and then called, as in `{type(x).__name__}(...)(x)`."
                )
            x = as_tensor(x)
        is_ready = x.dtype is FLOAT and layer.compute_dtype == "float32"
        return x if is_ready or not layer.autocast else precision.as_input(layer, x)

    return nest.map_arrays(convert, value) if is_input else nest.map_leaves(convert, value)


@functools.singledispatch
def prepare(layer: Any, args: Args, kwargs: Kwargs) -> None:
    """Make a layer ready for these inputs. A kind of layer that needs more registers its own."""
    check_and_build(layer, args, kwargs)


def check_and_build(layer: Layer, args: Args, kwargs: Kwargs) -> None:
    """Check the inputs, and build the layer if this is the first time."""
    if layer.input_spec is not None:
        specs, inputs = nest.leaves(layer.input_spec), nest.leaves(args[0])
        if len(specs) != len(inputs):
            raise ValueError(
                f"Expected {len(specs)} input, but got {len(inputs)}. To combine tensors, use "
                "a merging layer such as Concatenate or Add."
            )
        is_boxed = isinstance(args[0], (list, tuple)) and specs[0] is layer.input_spec
        if is_boxed and is_built_in(type(layer)):
            raise ValueError(
                f"Expected a tensor, but got a {type(args[0]).__name__} that holds one. Take "
                "it out with `[0]`, or look for a stray comma."
            )
        for spec, x in zip(specs, inputs, strict=True):
            if spec is not None and x is not None:
                spec._check(x)
    if not layer.built:
        layer.build(*shapes_for(layer, type(layer).build, args, kwargs))


def as_build(build: Callable[..., None]) -> Callable[..., None]:
    """Make a `build` method run outside any trace, and mark its layer as built."""

    @functools.wraps(build)
    def marking(self: Layer, *args: Any, **kwargs: Any) -> None:
        with outside_levels(), owned_by(self):
            build(self, *args, **kwargs)
            state_of(self).build_shapes = (
                dict(zip(parameters_of(build), args, strict=False)) | kwargs
            )
            mark_built(self)

    return marking


# On placeholders


def _connect(layer: Layer, args: Args, kwargs: Kwargs) -> Nest:
    """Make the layer a step of a functional model: return placeholders for its outputs."""
    try:
        prepare(layer, args, kwargs)
        result = layer.compute_output_spec(*args, **kwargs)
    except ValueError:
        if assume_full_slices((args, kwargs)):  # weights need to know how long `x[:, :10]` is
            return _connect(layer, args, kwargs)
        raise
    state_of(layer).calls.append(Call(layer, args, kwargs, result))
    return result


def output_spec(layer: Layer, /, *args: Any, **kwargs: Any) -> Nest:
    """Return placeholders for the outputs, given those for the inputs. A subclass may know them."""
    if sum("compute_output_shape" in vars(cls) for cls in type(layer).__mro__) == 1:  # Layer's own
        return infer_outputs(layer, args, kwargs)
    if not is_all_built(layer) and sublayers(layer):
        with contextlib.suppress(TracedValueError):  # then they wait for the first data
            infer_outputs(layer, args, kwargs)
    shapes = shapes_for(layer, type(layer).compute_output_shape, args, kwargs)
    result = placeholders_for(layer.compute_output_shape(*shapes), layer.compute_dtype)
    return _with_masks(layer, args[0], result)


@functools.singledispatch
def infer_outputs(layer: Any, args: Args, kwargs: Kwargs) -> Nest:
    """Return placeholders for the outputs. A kind of layer that knows better registers its own."""
    return traced_outputs(layer, args, kwargs)


def traced_outputs(layer: Layer, args: Args, kwargs: Kwargs) -> Nest:
    """Find the outputs' shapes by following `call`, which also builds the sublayers."""
    with owned_by(layer):
        return infer_result(functools.partial(run, layer), args, kwargs)


# Masks


def _with_masks(layer: Layer, inputs: Nest, outputs: Nest, mask: Nest = None) -> Nest:
    masks = layer.compute_mask(inputs, _masks_of(inputs) if mask is None else mask)
    if masks is None:
        return outputs
    leaves, structure = nest.flatten(outputs)
    for place, new in enumerate(nest.leaves(masks)[: len(leaves)]):
        if isinstance(leaves[place], KerasTensor):
            leaves[place]._mask = new
        elif new is not None:
            leaves[place] = masked(leaves[place], new)
    return nest.unflatten(structure, leaves)


def _masks_of(inputs: Nest) -> Nest:
    """Return the masks of a nest of tensors, or None if none of them has one."""
    masks = nest.map_leaves(mask_of, inputs)
    return masks if any(mask is not None for mask in nest.leaves(masks)) else None
