"""The loop that runs a cell along a sequence."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

from deepkit import ops
from deepkit.configs.registry import LAYERS, Config
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.operand import Operand
from deepkit.core.tensor import Shape, Tensor, masked
from deepkit.core.variable import Variable
from deepkit.layers.input_spec import InputSpec
from deepkit.layers.layer import Layer
from deepkit.layers.recurrent.cell import BuiltInCell, same_noise_in_each_step
from deepkit.layers.state import all_layers

Step = Callable[[Tensor, list[Any]], tuple[Tensor, Any]]  # input, states -> output, new states


class SequenceSpec(InputSpec):
    """Expects a batch axis, a time axis, and at least one more."""

    def _check(self, x: Operand) -> None:
        if x.ndim < 3:
            raise ValueError(
                f"Expected sequences, (batch, steps, features), but got {x.ndim} axes. If the "
                "layer before is recurrent, give it `return_sequences=True`. Token ids need an "
                "Embedding first, and a series of single numbers needs `x[..., None]`."
            )
        super()._check(x)


class RNN(Layer):
    """Runs `output, states = cell(input, states)` along `(batch, steps, features)`.

    A cell is a layer with such a `call` and a `state_size`; a list of cells is stacked. The result
    is the last output, or all of them with `return_sequences`, and then the last states with
    `return_state`. `go_backwards` reads from the end, and gives the outputs in the order read. A
    `stateful` layer starts each batch where the last one ended. A masked step keeps the states and
    repeats the previous output, or gives zeros with `zero_output_for_mask`.

    >>> class Total(layers.Layer):
    ...     state_size = 1
    ...     def call(self, inputs, states):
    ...         return inputs + states[0], [inputs + states[0]]
    >>> layers.RNN(Total(), return_sequences=True)(np.ones((1, 3, 1)))[..., 0]
    Tensor([[1., 2., 3.]])
    """

    __not_weights__ = ("states",)

    def __init__(
        self,
        cell: Any,
        return_sequences: bool = False,
        return_state: bool = False,
        go_backwards: bool = False,
        stateful: bool = False,
        unroll: bool = False,
        zero_output_for_mask: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.cell = StackedRNNCells(cell) if isinstance(cell, (list, tuple)) else _checked(cell)
        self.return_sequences, self.return_state = return_sequences, return_state
        self.go_backwards, self.stateful, self.unroll = go_backwards, stateful, unroll
        self.zero_output_for_mask = zero_output_for_mask
        self.states: Any = None
        self.input_spec = SequenceSpec()
        if not self.trainable:
            self.trainable = False  # this reaches the cell

    def build(self, sequences_shape: Shape, initial_state_shape: Nest = None) -> None:
        batch, _, *features = sequences_shape
        _build(self.cell, (batch, *features))
        if self.stateful:
            if batch is None:
                raise ValueError(
                    "A stateful layer keeps one state for each sample of a batch, so it needs a "
                    f"fixed batch size: begin with `Input({sequences_shape[1:]}, batch_size=...)`."
                )
            as_variable = functools.partial(Variable, trainable=False, name="rnn_state")
            self.states = nest.map_leaves(as_variable, self.get_initial_state(batch))

    def get_initial_state(self, batch_size: int) -> list[Any]:
        """Return the states that a sequence starts from: the cell's choice, or else zeros."""
        return _as_list(_initial_state(self.cell, batch_size, self.compute_dtype))

    def reset_state(self) -> None:
        """Make a stateful layer forget the batches so far."""
        for state in nest.leaves(self.states or []):
            state.assign(ops.zeros(state.shape, state.dtype))

    reset_states = reset_state

    def call(
        self,
        sequences: Tensor,
        initial_state: Nest = None,
        mask: Nest = None,
        training: bool = False,
    ) -> Nest:
        start = self._start(len(sequences), initial_state)
        steps = ops.swapaxes(sequences, 0, 1)
        is_real = None if mask is None else _mask_by_step(mask, sequences)
        with same_noise_in_each_step(all_layers(self), len(sequences), training):
            output, states = self._loop(*self._plan(steps, training), start, is_real)
        if self.stateful:
            for variable, state in zip(nest.leaves(self.states), nest.leaves(states), strict=True):
                variable.assign(state)
        return (output, *states) if self.return_state else output

    def _plan(self, steps: Tensor, training: bool) -> tuple[Step, Tensor]:
        """Return the function of one step, and its inputs for all steps."""
        cell: Any = self.cell
        if type(cell).call is not BuiltInCell.call or cell.activity_regularizer:
            return functools.partial(_call, cell, training=training), steps
        noise = cell._noise(steps.shape[1], training)

        def step(projected: Tensor, states: list[Any]) -> tuple[Tensor, Any]:
            new = cell._step(projected, noise, *states)
            return new[0], new

        return step, cell._project(steps, noise)

    def _loop(
        self, step: Step, steps: Tensor, start: list[Any], is_real: Tensor | None
    ) -> tuple[Tensor, list[Any]]:
        """Return the output and the last states. In here, time is the first axis."""
        first, structure = nest.flatten(start)
        place = None  # of the output among the states, if it is one of them

        def advance(old: list[Tensor], row: tuple[Tensor, Any]) -> tuple[list[Tensor], Any]:
            nonlocal place
            output, states = _as_pair(step(row[0], nest.unflatten(structure, old)), old)
            place = next((n for n, state in enumerate(states) if state is output), None)
            if row[1] is not None:
                states = [_choose(row[1], *pair) for pair in zip(states, old, strict=True)]
            if place is not None:
                output = states[place] if self.return_sequences else None
            return states, output

        scan = functools.partial(ops.scan, reverse=self.go_backwards, unroll=bool(self.unroll))
        last, outputs = scan(advance, first, (steps, is_real))
        if is_real is not None and place is None:
            _, outputs = scan(_repeat_previous, ops.zeros_like(outputs[0]), (outputs, is_real))
        end = 0 if self.go_backwards else -1
        if not self.return_sequences:
            outputs = outputs[end] if place is None else last[place]
        if is_real is not None and self.zero_output_for_mask:
            outputs = _choose(is_real if self.return_sequences else is_real[end], outputs, 0)
        if self.return_sequences:
            outputs = ops.swapaxes(outputs[::-1] if self.go_backwards else outputs, 0, 1)
        return outputs, nest.unflatten(structure, last)

    def _start(self, batch: int, initial_state: Nest) -> list[Any]:
        """Return the states before the first step, or explain why those given don't fit."""
        usual, structure = nest.flatten(self.get_initial_state(batch))
        if self.stateful and (kept := len(nest.leaves(self.states)[0])) != batch:
            raise ValueError(
                f"This stateful layer keeps states for batches of {kept}, but got one of {batch}. "
                f"Use `batch_size={kept}`, and a number of samples that {kept} divides."
            )
        given = self.states if initial_state is None else initial_state
        if given is None:
            return nest.unflatten(structure, usual)
        states = [ops.cast(state, self.compute_dtype) for state in nest.leaves(given)]
        wanted, found = ([tuple(state.shape) for state in each] for each in (usual, states))
        if wanted != found:
            raise ValueError(
                f"`initial_state` must be tensors of the shapes {wanted}, but got {found}. An LSTM "
                "has two states, `[h, c]`, and a GRU one. A decoder needs as many units as the "
                "encoder whose states it takes."
            )
        return nest.unflatten(structure, [masked(state, None) for state in states])

    def compute_mask(self, inputs: Nest, previous_mask: Nest = None) -> Nest:
        if previous_mask is None or not self.return_sequences:
            return None
        mask = nest.leaves(previous_mask)[0]
        return mask[:, ::-1] if self.go_backwards else mask

    @classmethod
    def from_config(cls, config: Config) -> Self:
        revived = {"cell": LAYERS.get(config["cell"])} if "cell" in config else {}
        return cls(**config | revived)


class StackedRNNCells(Layer):
    """Several cells as one: in each step, a cell's output is the next one's input.

    >>> cells = layers.StackedRNNCells([layers.LSTMCell(4), layers.GRUCell(2)])
    >>> layers.RNN(cells)(np.ones((1, 5, 3))).shape
    (1, 2)
    """

    def __init__(self, cells: Sequence[Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.cells = [*map(_checked, cells)]
        if not self.cells:
            raise ValueError("`cells` is empty. Give at least one, such as `LSTMCell(32)`.")

    @property
    def state_size(self) -> list[Any]:
        """Each cell's `state_size`."""
        return [cell.state_size for cell in self.cells]

    @property
    def output_size(self) -> int:
        """The width of the last cell's output."""
        return _output_size(self.cells[-1])

    def build(self, input_shape: Shape) -> None:
        for cell in self.cells:
            _build(cell, input_shape)
            input_shape = (input_shape[0], _output_size(cell))

    def get_initial_state(self, batch_size: int) -> list[Any]:
        """Return each cell's first states."""
        return [_initial_state(cell, batch_size, self.compute_dtype) for cell in self.cells]

    def call(self, inputs: Tensor, states: Nest, training: bool = False) -> tuple[Tensor, Any]:
        new_states = []
        for cell, old in zip(self.cells, states, strict=True):
            inputs, new = _call(cell, inputs, _as_list(old), training)
            new_states.append(_as_list(new) if _is_list(old) else nest.leaves(new)[0])
        return inputs, new_states

    @classmethod
    def from_config(cls, config: Config) -> Self:
        return cls(**config | {"cells": [*map(LAYERS.get, config["cells"])]})


def _checked(cell: Any) -> Any:
    if isinstance(cell, type) or not (hasattr(cell, "call") and hasattr(cell, "state_size")):
        raise ValueError(
            f"A cell needs `call(inputs, states)` and a `state_size`, but got {cell!r}. Write "
            "`RNN(LSTMCell(32))`, or `LSTM(32)` without `RNN`."
        )
    return cell


def _build(cell: Any, shape: Shape) -> None:
    if isinstance(cell, Layer) and not cell.built:
        cell.build(shape)


def _call(cell: Any, inputs: Tensor, states: list[Any], training: bool) -> Any:
    if isinstance(cell, Layer):
        return cell(inputs, states, training=training)
    return cell.call(inputs, states)


def _output_size(cell: Any) -> int:
    return getattr(cell, "output_size", None) or nest.leaves(cell.state_size)[0]


def _initial_state(cell: Any, batch: int, dtype: str) -> Any:
    if hasattr(cell, "get_initial_state"):
        return cell.get_initial_state(batch_size=batch)
    return nest.map_leaves(lambda size: ops.zeros((batch, size), dtype), cell.state_size)


def _is_list(states: Nest) -> bool:
    return isinstance(states, (list, tuple))


def _as_list(states: Nest) -> list[Any]:
    return list(states) if _is_list(states) else [states]


def _as_pair(returned: Any, old: list[Tensor]) -> tuple[Any, list[Tensor]]:
    """Return a cell's output and its new states in a flat list, or explain."""
    if not _is_list(returned) or len(returned) != 2:
        raise TypeError("A cell's `call` must return a pair: `output, [new states]`.")
    output, new = returned[0], nest.leaves(returned[1])
    wanted, found = ([tuple(state.shape) for state in each] for each in (old, new))
    if wanted != found:
        raise ValueError(
            f"The cell got states of the shapes {wanted}, but returned {found}. Make its "
            "`state_size` agree with what its `call` returns."
        )
    return output, new


def _mask_by_step(mask: Nest, sequences: Tensor) -> Tensor:
    mask = ops.cast(nest.leaves(mask)[0], "bool")
    if mask.shape not in (sequences.shape[:2], (*sequences.shape[:2], 1)):
        raise ValueError(
            f"The mask must say for each step whether it is real, in shape {sequences.shape[:2]}, "
            f"but has shape {mask.shape}."
        )
    return mask.reshape(sequences.shape[:2]).T


def _choose(is_real: Tensor, new: Tensor, old: Any) -> Tensor:
    return ops.where(is_real.reshape(is_real.shape + (1,) * (new.ndim - is_real.ndim)), new, old)


def _repeat_previous(previous: Tensor, row: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    output = _choose(row[1], row[0], previous)
    return output, output
