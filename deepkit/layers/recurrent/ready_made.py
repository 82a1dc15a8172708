"""The base of the layers that make their own cell, as `LSTM(32)` makes `LSTMCell(32)`."""

from __future__ import annotations

from typing import Any

from deepkit.configs.registry import Config, Identifier, snake_case
from deepkit.core.aliases import Nest
from deepkit.core.errors import one_of, refuse_unbuilt
from deepkit.core.tensor import Shape
from deepkit.layers.recurrent.cell import BuiltInCell
from deepkit.layers.recurrent.rnn import RNN, SequenceSpec


class OfCell:
    """An attribute of a layer that is really its cell's."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, layer: Any, owner: type | None = None) -> Any:
        return self if layer is None else getattr(layer.cell, self.name)

    def __set__(self, layer: Any, value: Any) -> None:
        setattr(layer.cell, self.name, value)


class ReadyMadeRNN(RNN, abstract=True):
    """Hands the cell its arguments. `own` holds those that only this kind of cell takes."""

    __not_in_config__ = frozenset({"cell", "kind", "own", "implementation", "use_cudnn"})

    units, activation, use_bias, seed = OfCell(), OfCell(), OfCell(), OfCell()
    kernel_initializer, kernel_regularizer, kernel_constraint = OfCell(), OfCell(), OfCell()
    recurrent_initializer, recurrent_regularizer = OfCell(), OfCell()
    recurrent_constraint, dropout, recurrent_dropout = OfCell(), OfCell(), OfCell()
    bias_initializer, bias_regularizer, bias_constraint = OfCell(), OfCell(), OfCell()

    def __init__(
        self,
        kind: type[BuiltInCell],
        own: Config,
        *,
        activation: Identifier = "tanh",
        use_bias: bool = True,
        kernel_initializer: Identifier = "glorot_uniform",
        recurrent_initializer: Identifier = "orthogonal",
        bias_initializer: Identifier = "zeros",
        kernel_regularizer: Identifier = None,
        recurrent_regularizer: Identifier = None,
        bias_regularizer: Identifier = None,
        kernel_constraint: Identifier = None,
        recurrent_constraint: Identifier = None,
        bias_constraint: Identifier = None,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        seed: int | None = None,
        implementation: int = 2,
        use_cudnn: bool | str = "auto",
        **kwargs: Any,
    ) -> None:
        one_of("use_cudnn", use_cudnn, ("auto", True, False))
        refuse_unbuilt("cuDNN kernels for recurrent layers", use_cudnn=use_cudnn is True)
        refuse_unbuilt("time-major layout", time_major=kwargs.pop("time_major", None))
        cell = kind(
            **own,
            activation=activation,
            use_bias=use_bias,
            kernel_initializer=kernel_initializer,
            recurrent_initializer=recurrent_initializer,
            bias_initializer=bias_initializer,
            kernel_regularizer=kernel_regularizer,
            recurrent_regularizer=recurrent_regularizer,
            bias_regularizer=bias_regularizer,
            kernel_constraint=kernel_constraint,
            recurrent_constraint=recurrent_constraint,
            bias_constraint=bias_constraint,
            dropout=dropout,
            recurrent_dropout=recurrent_dropout,
            seed=seed,
            implementation=implementation,
            dtype=kwargs.get("dtype"),
            name=snake_case(kind.__name__).lstrip("_"),
        )
        if "input_dim" in kwargs:  # in Keras 2, the features of one step
            kwargs["input_shape"] = (kwargs.pop("input_length", None), kwargs.pop("input_dim"))
        super().__init__(cell, **kwargs)
        self.input_spec = SequenceSpec(ndim=3)

    def build(self, sequences_shape: Shape, initial_state_shape: Nest = None) -> None:
        super().build(sequences_shape)
        self.input_spec = SequenceSpec(shape=(None, None, *sequences_shape[2:]))
