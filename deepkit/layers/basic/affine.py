"""What dense and convolution layers share: a kernel, a bias and an activation."""

from __future__ import annotations

from typing import Any

from deepkit import activations, constraints, initializers, regularizers
from deepkit.configs.registry import Identifier
from deepkit.core.errors import refuse_unbuilt
from deepkit.core.tensor import Shape, Tensor
from deepkit.core.variable import Variable
from deepkit.layers.layer import Layer
from deepkit.layers.state import add_named_weight


class Affine(Layer, abstract=True):
    """A layer that computes `activation(something linear in the kernel + bias)`."""

    kernel: Variable
    bias: Variable | None

    def __init__(
        self,
        activation: Identifier = None,
        use_bias: bool = True,
        kernel_initializer: Identifier = "glorot_uniform",
        bias_initializer: Identifier = "zeros",
        kernel_regularizer: Identifier = None,
        bias_regularizer: Identifier = None,
        activity_regularizer: Identifier = None,
        kernel_constraint: Identifier = None,
        bias_constraint: Identifier = None,
        **kwargs: Any,
    ) -> None:
        unbuilt = ("lora_rank", "lora_alpha", "quantization_config")
        refuse_unbuilt("LoRA or quantization", **{name: kwargs.pop(name, None) for name in unbuilt})
        super().__init__(activity_regularizer=activity_regularizer, **kwargs)
        self.activation, self.use_bias = activations.get(activation), use_bias
        self.kernel_initializer = initializers.get(kernel_initializer)
        self.bias_initializer = initializers.get(bias_initializer)
        self.kernel_regularizer = regularizers.get(kernel_regularizer)
        self.bias_regularizer = regularizers.get(bias_regularizer)
        self.kernel_constraint = constraints.get(kernel_constraint)
        self.bias_constraint = constraints.get(bias_constraint)


def add_kernel_and_bias(layer: Affine, kernel_shape: Shape, bias_shape: Shape) -> None:
    layer.kernel = add_named_weight(layer, "kernel", kernel_shape)
    layer.bias = add_named_weight(layer, "bias", bias_shape) if layer.use_bias else None


def activate(layer: Affine, x: Tensor, axes_after_bias: int = 0) -> Tensor:
    """Return `activation(x + bias)`."""
    if layer.bias is not None:
        x = x + layer.bias.reshape(layer.bias.shape + (1,) * axes_after_bias)
    return x if layer.activation is None else layer.activation(x)  # Grad-CAM takes it off so
