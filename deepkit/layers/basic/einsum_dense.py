"""The fully connected layer whose axes are given by an equation."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterable
from typing import Any

from deepkit import ops
from deepkit.configs.arguments import integer
from deepkit.configs.registry import Config, Identifier
from deepkit.core.aliases import Nest
from deepkit.core.tensor import Shape, Tensor
from deepkit.initializers import VarianceScaling
from deepkit.layers.basic.affine import Affine, activate
from deepkit.layers.input_spec import InputSpec
from deepkit.layers.state import add_named_weight

# Inputs, kernel and output. A "..." before or after the inputs' letters recurs in the output.
_EQUATION = re.compile(r"((?:\.{3})?)([a-z]+)((?:\.{3})?),([a-z]+)->\1([a-z]+)\3", re.IGNORECASE)


class EinsumDense(Affine):
    """`activation(einsum(equation, inputs, kernel) + bias)`.

    `output_shape` has the sizes of the output's letters, without the batch's; None is a size that
    the input decides. The bias varies along the letters in `bias_axes`, and there is none without
    them. The other arguments are those of `Dense`.

    >>> heads = layers.EinsumDense("bsf,fhd->bshd", (None, 4, 8), bias_axes="hd")
    >>> heads(deepkit.Input((10, 32))).shape, heads.kernel.shape
    ((None, 10, 4, 8), (32, 4, 8))
    """

    __not_in_config__ = frozenset({"output_shape", "use_bias"})

    def __init__(
        self,
        equation: str,
        output_shape: Nest,
        activation: Identifier = None,
        bias_axes: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(activation, bool(bias_axes), **kwargs)
        self.equation, self.bias_axes = equation, bias_axes
        sizes = output_shape if isinstance(output_shape, Iterable) else [output_shape]
        self.partial_output_shape = tuple(n and integer("output_shape", n) for n in sizes)
        before, inputs, _, kernel, output = self._parts()
        for what, letters, known in (
            ("The output's", output, inputs + kernel),
            ("The kernel's", kernel, inputs + output),
            ("The bias'", bias_axes or "", output),
        ):
            for letter in set(letters) - set(known):
                raise ValueError(f"{what} axis {letter!r} stands for nothing in {equation!r}.")
        if len(self.partial_output_shape) != len(output) - (not before):
            raise ValueError(
                f"`output_shape` needs a size for each of {output[not before :]!r} in "
                f"{equation!r}, but got {output_shape!r}."
            )

    def _parts(self) -> tuple[str, ...]:
        match = _EQUATION.fullmatch(str(self.equation).replace(" ", ""))
        if not match or (match[1] and match[3]):
            raise ValueError(
                "`equation` must look like 'ab,bc->ac', '...b,bc->...c' or 'ab...,bc->ac...', but "
                f"got {self.equation!r}."
            )
        return match.groups()

    def build(self, input_shape: Shape) -> None:
        before, inputs, after, kernel, output = self._parts()
        rank, extra = len(input_shape), len(input_shape) - len(inputs)
        if extra < 0 or (extra and not before + after):
            raise ValueError(f"{self.equation!r} takes {len(inputs)} axes, but got {rank}.")
        axes = dict(zip(inputs, range(extra if before else 0, rank), strict=False))
        sizes = {letter: input_shape[axis] for letter, axis in axes.items()}
        for letter, size in zip(output[not before :], self.partial_output_shape, strict=True):
            if None not in (size, sizes.get(letter)) and size != sizes[letter]:
                raise ValueError(
                    f"Axis {letter!r} has size {sizes[letter]} in the input, but {size} in "
                    "`output_shape`."
                )
            sizes[letter] = size or sizes.get(letter)  # type: ignore[assignment]
        self.kernel = self.add_weight(
            [sizes.get(letter) for letter in kernel],
            _with_fans(self.kernel_initializer, kernel, output),
            regularizer=self.kernel_regularizer,
            constraint=self.kernel_constraint,
            name="kernel",
        )
        self.bias = None
        if self.bias_axes:
            tail = output[min(map(output.index, self.bias_axes)) :]
            shape = [sizes.get(letter) if letter in self.bias_axes else 1 for letter in tail]
            self.bias = add_named_weight(self, "bias", shape + [1] * (extra if after else 0))
        fixed = {axis: sizes[letter] for letter, axis in axes.items() if letter in kernel}
        self.input_spec = InputSpec(ndim=rank, axes=fixed)

    def call(self, inputs: Tensor) -> Tensor:
        return activate(self, ops.einsum(self.equation, inputs, self.kernel))

    def get_config(self) -> Config:
        return super().get_config() | {"output_shape": self.partial_output_shape}


def _with_fans(initializer: Identifier, kernel: str, output: str) -> Any:
    """Tell an initializer which axes count a unit's inputs, which needn't be the usual ones."""
    if not isinstance(initializer, VarianceScaling) or initializer.input_axes is not None:
        return initializer
    told = copy.copy(initializer)
    told.input_axes = [axis for axis, letter in enumerate(kernel) if letter not in output]
    told.output_axes = [axis for axis, letter in enumerate(kernel) if letter in output]
    return told
