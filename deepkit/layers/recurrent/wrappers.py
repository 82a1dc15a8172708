"""Layers that apply another layer: in both directions, or to each step."""

from __future__ import annotations

import inspect
from typing import Any, Self

from deepkit import ops
from deepkit.configs.configurable import is_built_in
from deepkit.configs.registry import LAYERS, Config, custom_object_scope
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.errors import one_of
from deepkit.core.tensor import Shape, Tensor, mask_of, masked
from deepkit.layers.basic.wrapper import Wrapper
from deepkit.layers.calling import prepare
from deepkit.layers.layer import Layer
from deepkit.layers.recurrent.rnn import SequenceSpec
from deepkit.layers.shapes import placeholders_for
from deepkit.layers.state import all_layers, state_of

_MERGES = {
    "concat": lambda a, b: [ops.concatenate([a, b], axis=-1)],
    "sum": lambda a, b: [a + b],
    "mul": lambda a, b: [a * b],
    "ave": lambda a, b: [(a + b) / 2],
    None: lambda a, b: [a, b],
}


class Bidirectional(Layer):
    """Reads a sequence with two new copies of a recurrent `layer`, one of them from the end.

    `merge_mode` joins their outputs: "concat", "sum", "mul", "ave", or None for both. States, given
    or returned, are the forward copy's and then the backward one's, and so are `weights`. The
    outputs come in the order in which `layer` reads, so from the end if it has `go_backwards`.

    >>> layers.Bidirectional(layers.LSTM(4))(np.ones((2, 5, 3))).shape
    (2, 8)
    """

    __not_in_config__ = frozenset({"weights"})

    def __init__(
        self,
        layer: Any,
        merge_mode: str | None = "concat",
        weights: Any = None,
        backward_layer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        for given in (layer, backward_layer or layer):
            if not isinstance(given, Layer) or not hasattr(given, "go_backwards"):
                raise ValueError(
                    f"Bidirectional takes a recurrent layer such as `LSTM(32)`, but got {given!r}."
                )
        self.merge_mode = one_of("merge_mode", merge_mode, _MERGES)
        stem = layer.name.removeprefix("forward_")
        self.forward_layer = _new_like(layer, name=f"forward_{stem}")
        self.backward_layer = backward_layer or _new_like(
            layer, name=f"backward_{stem}", go_backwards=not layer.go_backwards
        )
        if bool(layer.go_backwards) == bool(self.backward_layer.go_backwards):
            raise ValueError(
                "`layer` and `backward_layer` read in the same direction. Give `backward_layer` "
                f"`go_backwards={not layer.go_backwards}`."
            )
        for name in ("return_sequences", "return_state", "stateful"):
            if getattr(layer, name) != getattr(self.backward_layer, name):
                raise ValueError(f"`layer` and `backward_layer` must agree in `{name}`.")
        self.return_sequences, self.return_state = layer.return_sequences, layer.return_state
        self.stateful, self.input_spec = layer.stateful, SequenceSpec()
        for copy in (self.forward_layer, self.backward_layer):
            copy.zero_output_for_mask = self.return_sequences
            if not self.trainable:
                copy.trainable = False
        state = state_of(self)
        state.declared_shape = state.declared_shape or state_of(layer).declared_shape
        self._first_weights = weights

    @property
    def layer(self) -> Layer:
        """The same as `forward_layer`."""
        return self.forward_layer

    @property
    def states(self) -> Any:
        """A stateful layer's states, in both directions."""
        both = self.forward_layer.states, self.backward_layer.states
        return (*both[0], *both[1]) if all(both) else None

    def reset_state(self) -> None:
        """Make a stateful layer forget the batches so far."""
        self.forward_layer.reset_state()
        self.backward_layer.reset_state()

    reset_states = reset_state

    def build(self, sequences_shape: Shape, initial_state_shape: Nest = None) -> None:
        for layer in (self.forward_layer, self.backward_layer):
            if not layer.built:
                layer.build(sequences_shape)
        if self._first_weights is not None:
            self.set_weights(self._first_weights)
            self._first_weights = None

    def call(
        self,
        sequences: Tensor,
        initial_state: Nest = None,
        mask: Nest = None,
        training: bool | None = None,
    ) -> Nest:
        starts: Any = (None, None)
        if initial_state is not None:
            given = nest.leaves(initial_state)
            count = len(nest.leaves(self.forward_layer.get_initial_state(len(sequences))))
            starts = given[:count], given[count:]
        results = [
            layer(sequences, initial_state=start, mask=mask, training=training)
            for layer, start in zip((self.forward_layer, self.backward_layer), starts, strict=True)
        ]
        (a, *a_states), (b, *b_states) = (each if self.return_state else [each] for each in results)
        outputs = _MERGES[self.merge_mode](a, b[:, ::-1] if self.return_sequences else b)
        outputs += a_states + b_states
        return tuple(outputs) if len(outputs) > 1 else outputs[0]

    def compute_mask(self, inputs: Nest, previous_mask: Nest = None) -> Nest:
        if previous_mask is None or not self.return_sequences:
            return None
        mask = previous_mask[:, ::-1] if self.forward_layer.go_backwards else previous_mask
        return [mask] * (1 if self.merge_mode else 2)

    @classmethod
    def from_config(cls, config: Config) -> Self:
        revived = {name: LAYERS.get(config.get(name)) for name in ("layer", "backward_layer")}
        return cls(**config | revived)


def _new_like(layer: Layer, **changes: Any) -> Any:
    """Make a layer from the config of another, with the user's classes and functions at hand."""
    parts: list[Any] = [part for each in all_layers(layer) for part in (each, *vars(each).values())]
    parts = [part if inspect.isfunction(part) else type(part) for part in parts if callable(part)]
    config = layer.get_config() | changes
    # Functions are handed on as they are, since two lambdas share one name.
    config |= {key: f for key in config if inspect.isfunction(f := getattr(layer, key, None))}
    with custom_object_scope({part.__name__: part for part in parts if not is_built_in(part)}):
        return type(layer).from_config(config)


class TimeDistributed(Wrapper):
    """Applies one `layer` to each step of `(batch, steps, ...)`, as if the steps were samples.

    >>> layers.TimeDistributed(layers.Conv2D(4, 3))(np.ones((2, 5, 8, 8, 1))).shape
    (2, 5, 6, 6, 4)
    """

    def __init__(self, layer: Layer, **kwargs: Any) -> None:
        super().__init__(layer, **kwargs)
        self.input_spec = SequenceSpec()

    def build(self, input_shape: Shape) -> None:  # type: ignore[override]
        prepare(self.layer, (placeholders_for((None, *input_shape[2:]), self.dtype),), {})

    def call(self, inputs: Tensor, training: bool | None = None, mask: Nest = None) -> Nest:
        batch, steps = inputs.shape[:2]
        if mask is not None and mask.shape[:2] != (batch, steps):
            raise ValueError(
                f"The mask must begin with the samples and steps, {(batch, steps)}, but has shape "
                f"{mask.shape}."
            )

        def fold(x: Tensor) -> Tensor:
            return x.reshape(batch * steps, *x.shape[2:])

        def unfold(y: Tensor) -> Tensor:
            return y.reshape(batch, steps, *y.shape[1:])

        def restore(y: Tensor) -> Tensor:
            result, own = unfold(y), mask_of(y)
            if hasattr(y, "_logits"):  # for a cross-entropy that never saturates
                name, axes, logits = y._logits
                result._logits = (name, axes and tuple(axis + 1 for axis in axes), unfold(logits))
            if own is not None or mask is None:
                return masked(result, own if own is None else unfold(own))
            return masked(result, ops.any(mask.reshape(batch, steps, -1), axis=-1))

        # One flag for a step that is itself a sequence would be no mask that a layer can take.
        fits_step = mask is not None and (mask.ndim > 2 or inputs.ndim == 3)
        folded = masked(fold(inputs), fold(mask) if fits_step else None)
        outputs = self.layer(folded, training=training)
        return nest.map_leaves(restore, outputs)
