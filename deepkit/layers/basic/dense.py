"""The fully connected layer."""

from __future__ import annotations

from typing import Any

from deepkit.configs.arguments import integer
from deepkit.configs.registry import Identifier
from deepkit.core.tensor import Shape, Tensor
from deepkit.layers.basic.affine import Affine, activate, add_kernel_and_bias
from deepkit.layers.input_spec import InputSpec


class Dense(Affine):
    """`activation(inputs @ kernel + bias)`, from `(..., features)` to `(..., units)`.

    The kernel and the bias each take an `_initializer`, a `_regularizer` and a `_constraint`.

    >>> layers.Dense(2, kernel_initializer="ones")(np.array([[1.0, 2.0, 3.0]]))
    Tensor([[6., 6.]])
    """

    supports_masking = True

    def __init__(
        self, units: int, activation: Identifier = None, use_bias: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(activation, use_bias, **kwargs)
        self.units = integer("units", units)
        self.input_spec = InputSpec(min_ndim=2)

    def build(self, input_shape: Shape) -> None:
        add_kernel_and_bias(self, (input_shape[-1], self.units), (self.units,))
        self.input_spec = InputSpec(min_ndim=2, axes={-1: input_shape[-1]})

    def call(self, inputs: Tensor) -> Tensor:
        return activate(self, inputs @ self.kernel)
