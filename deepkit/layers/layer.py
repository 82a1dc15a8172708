"""The layer: a function of tensors that owns its weights. `calling` and `state` do its work."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from deepkit import regularizers
from deepkit.configs import policies
from deepkit.configs.configurable import Configurable, unique_name
from deepkit.configs.registry import LAYERS, Config, Identifier
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.devices import checked_device, current_device
from deepkit.core.dtypes import DTypeLike
from deepkit.core.errors import Absent, reject_unknown
from deepkit.core.tensor import Tensor, TensorLike, live, to_array, wrap
from deepkit.core.variable import Substitution, Variable, commit, largest_of
from deepkit.layers import calling, storage
from deepkit.layers.calling import as_build
from deepkit.layers.shapes import placeholders_for, shapes_of
from deepkit.layers.state import (
    STATE,
    LayerState,
    adopt,
    all_layers,
    held,
    make_weight,
    own_weights,
    pass_on_to_weights,
    set_trainable,
    state_of,
)
from deepkit.metrics.metric import Metric
from deepkit.ops.conversion import as_float
from deepkit.random import SeedGenerator
from deepkit.symbolic import Call, placeholders

_OUTSIDE_STEPS = """build build_from_config compute_output_shape compute_output_spec
    get_build_config load_own_variables save_own_variables adapt reset_state reset_states"""


class overridable:
    """A computed attribute whose name Keras leaves free, so that a subclass may assign to it."""

    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, layer: Layer, owner: type | None = None) -> Any:
        return self if layer is None else self.compute(layer)


class Layer(Configurable, unwatched=_OUTSIDE_STEPS):
    """A function of tensors that owns its weights.

    A subclass makes its weights in `build`, which runs once the input's shape is known, and
    computes in `call`. If `call` takes `training` or `mask`, it is given them. Float inputs are
    converted to the `compute_dtype` of its `DTypePolicy`, `dtype`, unless `autocast=False`.

    >>> class Gain(layers.Layer):
    ...     def build(self, input_shape):
    ...         self.gain = self.add_weight((input_shape[-1],), "ones")
    ...     def call(self, inputs):
    ...         return inputs * self.gain
    >>> Gain()(np.array([[2.0, 3.0]]))
    Tensor([[2., 3.]])
    """

    add_metric = Absent("Keep a `metrics.Mean` in an attribute, and update it in `call`.")

    __registry__ = LAYERS
    __not_weights__: ClassVar[tuple[str, ...]] = ()  # attributes whose variables aren't weights
    __full_precision__ = False  # whether it rounds only its outputs to 16 bits, if any

    dtype: str  # of the weights
    supports_masking = False  # whether the input's mask also fits the output
    input_spec: Any = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "build" in vars(cls):
            cls.build = as_build(vars(cls)["build"])  # type: ignore[method-assign]

    def __init__(
        self,
        *,
        activity_regularizer: Identifier = None,
        trainable: bool = True,
        dtype: DTypeLike = None,
        autocast: bool = True,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        if isinstance(trainable, str):  # even "False" would count as true
            raise ValueError(f"`trainable` must be True or False, but got {trainable!r}.")
        state = vars(self)[STATE] = LayerState(bool(trainable))
        state.declared_shape = storage.declared_shape(kwargs)
        reject_unknown(self, kwargs)
        if name is not None and (not isinstance(name, str) or "/" in name):
            raise ValueError(f"A layer's `name` must be text without a '/', but got {name!r}.")
        self.name = name or unique_name(type(self).__name__)
        self.dtype_policy, self.autocast = dtype, autocast
        self.activity_regularizer = regularizers.get(activity_regularizer)
        self.built = False

    def __setattr__(self, name: str, value: object) -> None:
        taken = getattr(type(self), name, None)
        if isinstance(taken, property) and taken.fset is None:
            raise AttributeError(
                f"The name `{name}` is taken: every {type(self).__name__} works it out by itself. "
                f"Choose another, such as `self.my_{name}`."
            )
        if isinstance(value, Variable) and STATE in vars(self):
            adopt(self, value)
        elif vars(self).get("built"):
            pass_on_to_weights(self, name, value)
        super().__setattr__(name, value)

    # What a subclass defines

    @as_build
    def build(self, input_shape: Nest) -> None:
        """Make the weights for inputs of this shape. Its first size, the batch's, may be None."""

    def call(self, *args: Any, **kwargs: Any) -> Nest:
        """Compute the outputs."""
        raise NotImplementedError(f"{type(self).__name__} needs a `call(self, inputs)` method.")

    def compute_mask(self, inputs: Nest, previous_mask: Nest = None) -> Nest:
        """Return the output's mask, given the input's."""
        return previous_mask if self.supports_masking else None

    def compute_output_shape(self, input_shape: Nest, *more_shapes: Nest) -> Nest:
        """Return the output's shape. Override it only if `call` can't be traced."""
        args = tuple(placeholders_for(shape, self.dtype) for shape in (input_shape, *more_shapes))
        calling.prepare(self, args, {})
        return shapes_of(calling.infer_outputs(self, args, {}))

    # Calling

    __call__ = calling.call
    compute_output_spec = calling.output_spec

    def stateless_call(
        self,
        trainable_variables: Sequence[TensorLike],
        non_trainable_variables: Sequence[TensorLike],
        *args: Any,
        return_losses: bool = False,
        **kwargs: Any,
    ) -> Nest:
        """Call the layer with these values in place of its variables, which stay as they are.

        Returns the outputs, the non-trainable variables' new values and, if asked, `losses`.

        >>> dense = layers.Dense(1, use_bias=False)
        >>> dense.build((None, 1))
        >>> total = lambda w: dense.stateless_call([w], [], np.ones((3, 1)))[0].sum()
        >>> deepkit.grad(total)(ops.ones((1, 1)))
        Tensor([[3.]])
        """
        if not self.built:
            raise ValueError(f"{self.name!r} has no variables yet. Build it, or call it on data.")
        states = self.non_trainable_variables
        with Substitution() as scope:
            scope.give(self.trainable_variables, trainable_variables)
            scope.give(states, non_trainable_variables)
            results = self(*args, **kwargs), [state.value for state in states]
            return (*results, self.losses) if return_losses else results

    # Weights and losses

    def add_weight(self, *args: Any, **kwargs: Any) -> Variable:
        """Make a weight: `add_weight(shape, initializer, dtype, trainable, name=...)`.

        By default, floats start as "glorot_uniform" and others as zeros. It also takes a
        `regularizer` and a `constraint`. As in Keras 2, the name may come first.
        """
        if args and isinstance(args[0], str):
            return make_weight(self, *args[1:], name=args[0], **kwargs)
        return make_weight(self, *args, **kwargs)

    add_variable = add_weight

    @property
    def trainable(self) -> bool:
        """Whether training changes the weights. Setting it reaches all sublayers."""
        return state_of(self).trainable

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        set_trainable(self, bool(trainable))

    @property
    def weights(self) -> list[Variable]:
        """The weights of this layer and then of its sublayers, in an order that freezing keeps."""
        return list({w: None for layer in all_layers(self) for w in own_weights(layer)})

    @property
    def trainable_weights(self) -> list[Variable]:
        """The weights that an optimizer should update."""
        return [w for w in self.weights if w.trainable and self.trainable]

    @property
    def non_trainable_weights(self) -> list[Variable]:
        """The other weights: frozen ones, and running statistics."""
        return [w for w in self.weights if not (w.trainable and self.trainable)]

    @property
    def variables(self) -> list[Variable]:
        """The weights, and the states of the random generators."""
        seeds = [each.state for layer in all_layers(self) for each in held(layer, SeedGenerator)]
        return list(dict.fromkeys(self.weights + seeds))

    @property
    def trainable_variables(self) -> list[Variable]:
        """The same as `trainable_weights`."""
        return self.trainable_weights

    @property
    def non_trainable_variables(self) -> list[Variable]:
        """The variables that no optimizer updates."""
        trained = set(self.trainable_weights)
        return [variable for variable in self.variables if variable not in trained]

    @property
    def metrics(self) -> list[Metric]:
        """The metrics among the attributes of this layer and its sublayers."""
        return list({id(m): m for layer in all_layers(self) for m in held(layer, Metric)}.values())

    @overridable
    def metrics_variables(self) -> list[Variable]:
        """The totals and counts of all metrics."""
        return [variable for metric in self.metrics for variable in metric.variables]

    @property
    def device(self) -> str:
        """Where the layer computes: beside its largest weight, or else on the current device."""
        largest = largest_of(self.weights)
        return current_device() if largest is None else largest.device

    def to(self, device: str) -> Self:
        """Move the weights and all other state to "cpu", "gpu" or "gpu:<number>". Return `self`.

        >>> deepkit.Sequential([deepkit.Input((3,)), layers.Dense(2)]).to("cpu").device
        'cpu'
        """
        device, family = checked_device(device), list(all_layers(self))
        if not self.variables and not self.built and device != current_device():
            raise ValueError(
                f"{self.name!r} has no weights to move yet. Begin the model with `Input(shape)`, "
                f"or build and train it inside `with deepkit.device({device!r}):`."
            )
        optimizers = [getattr(layer, "optimizer", None) for layer in family]
        for owner in [self, *self.metrics, *optimizers]:
            for variable in getattr(owner, "variables", ()):
                variable.to(device)
        return self

    def count_params(self) -> int:
        """Return the number of elements in all weights."""
        if not self.built:
            raise ValueError(
                f"{self.name!r} has no weights yet, since it hasn't seen an input. Begin the model "
                "with `Input(shape)`, or call it on data first."
            )
        return sum(weight.size for weight in self.weights)

    def get_weights(self) -> list[np.ndarray]:
        """Return copies of the weights."""
        return [np.asarray(weight.numpy()) for weight in self.weights]

    def set_weights(self, weights: Sequence[TensorLike]) -> None:
        """Replace all weights, given in the order of `get_weights`; or, on an error, none."""
        own = self.weights
        if len(own) != len(weights):
            advice = "" if self.built else " It makes them when it first sees an input."
            raise ValueError(
                f"{self.name!r} has {len(own)} weights, but got {len(weights)}.{advice}"
            )
        new = {w: wrap(to_array(array, w.dtype)) for w, array in zip(own, weights, strict=True)}
        for weight, tensor in new.items():
            if tensor.shape != weight.shape:
                raise ValueError(
                    f"The weight {weight.path!r} has shape {weight.shape}, but got {tensor.shape}."
                )
        commit(new)

    def add_loss(self, loss: TensorLike) -> None:
        """Add a term to the training loss. Use it inside `call`; it lasts until the next call."""
        if placeholders(loss):
            raise TypeError(
                "`add_loss` needs numbers, but got a placeholder. Use it inside a layer's `call`, "
                "and make that layer a step of the model."
            )
        with calling.forward_pass() as current:
            current.losses += (terms := [*map(as_float, nest.leaves(loss))])
        state_of(self).losses += terms

    @property
    def losses(self) -> list[Tensor]:
        """What `add_loss` was given in the latest call, and the regularizers' penalties."""
        states, latest = map(state_of, all_layers(self)), state_of(self).last_pass
        added = [live(loss) for each in states if each.last_pass >= latest for loss in each.losses]
        penalties = [w.regularizer(w.value) for w in self.trainable_weights if w.regularizer]
        return [loss for loss in added if loss._level.is_open] + penalties

    # In a functional model

    def get_input_at(self, node_index: int) -> Nest:
        """Return the placeholder that a shared layer got in this call. They count from 0."""
        inputs = _call_at(self, node_index).inputs
        return inputs[0] if len(inputs) == 1 else inputs

    def get_output_at(self, node_index: int) -> Nest:
        """Return the placeholder that this call gave: -1 is the latest, also for an inner model."""
        return _call_at(self, node_index).result

    @property
    def input(self) -> Nest:
        """The placeholder that the layer was first called on."""
        return self.get_input_at(0)

    @property
    def output(self) -> Nest:
        """The placeholder that its first call gave. A new model can end there."""
        return self.get_output_at(0)

    @overridable
    def input_shape(self) -> Nest:
        """The shape of `input`."""
        return shapes_of(self.input)

    @overridable
    def output_shape(self) -> Nest:
        """The shape of `output`."""
        return shapes_of(self.output)

    @property
    def dtype_policy(self) -> policies.DTypePolicy:
        """The layer's two dtypes. Assigning a policy leaves the weights that exist as they are."""
        mixed = state_of(self).mixed
        return policies.DTypePolicy(f"mixed_{mixed}" if mixed else self.dtype)

    @dtype_policy.setter
    def dtype_policy(self, policy: Any) -> None:
        chosen = policies.get(policy)
        self.dtype = chosen.variable_dtype
        state_of(self).mixed = None if chosen.compute_dtype == self.dtype else chosen.compute_dtype

    @property
    def compute_dtype(self) -> str:
        """The dtype of the computation, and as a rule of the outputs."""
        return state_of(self).mixed or self.dtype

    @property
    def variable_dtype(self) -> str:
        """The same as `dtype`."""
        return self.dtype

    @overridable
    def input_dtype(self) -> str:
        """The dtype of the data that the layer expects."""
        return self.dtype

    # In files. A subclass may also define `save_assets(folder)` and `load_assets(folder)`.

    def get_config(self) -> Config:
        config = super().get_config()
        if state_of(self).mixed and "dtype" in config:
            config["dtype"] = self.dtype_policy.name
        for name, usual in (("autocast", True), ("activity_regularizer", None)):
            if name in config and config[name] is usual:
                del config[name]
        return config

    def save_own_variables(self, store: MutableMapping[str, Any]) -> None:
        """Put this layer's weights, without its sublayers', into a dict of arrays."""
        for place, weight in enumerate(own_weights(self)):
            store[str(place)] = np.asarray(weight.numpy())

    def load_own_variables(self, store: Mapping[str, Any]) -> None:
        """Take back what `save_own_variables` stored."""
        storage.assign_stored(own_weights(self), store)

    def get_build_config(self) -> Config | None:
        """Return what `build_from_config` needs to make the weights: the inputs' shapes."""
        return storage.build_config(self)

    def build_from_config(self, config: Config) -> None:
        """Make the weights, given what `get_build_config` returned."""
        storage.build_from_config(self, config)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {STATE: copy.copy(state_of(self))}  # a copy is frozen by itself

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        super().__setstate__(storage.upgraded(attributes))

    def __repr__(self) -> str:
        state = vars(self)
        return f"<{type(self).__name__} name={state.get('name')}, built={state.get('built')}>"


def _call_at(layer: Layer, index: int) -> Call:
    calls = state_of(layer).calls
    if not calls:
        raise AttributeError(
            f"{layer.name!r} isn't connected to an `Input`, so it has no defined input or "
            "output. Begin the model with `Input(shape)`."
        )
    if not -len(calls) <= index < len(calls):
        raise ValueError(f"{layer.name!r} has {len(calls)} calls, so none is {index}.")
    return calls[index]
