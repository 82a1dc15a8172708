"""What the built-in cells share: their weights, and dropout that lasts for a whole sequence."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

from deepkit import activations, constraints, initializers, ops, random, regularizers
from deepkit.configs.arguments import integer, number
from deepkit.configs.registry import Identifier
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.errors import one_of
from deepkit.core.tensor import Shape, Tensor
from deepkit.layers.calling import forward_pass
from deepkit.layers.layer import Layer
from deepkit.layers.state import add_named_weight


class Noise(NamedTuple):
    """Dropout's factors for the inputs and for the state: none, one, or one for each gate."""

    inputs: Sequence[Tensor] = ()
    state: Sequence[Tensor] = ()


@contextlib.contextmanager
def same_noise_in_each_step(layers: Iterable[Layer], batch: int, training: bool) -> Iterator[None]:
    """Let the cells among `layers` drop the same units throughout a block (Gal, 2016)."""
    cells = [layer for layer in layers if isinstance(layer, BuiltInCell) and layer.built]
    with forward_pass() as current:
        outer, current.noise = current.noise, {id(c): c._draw(batch) for c in cells if training}
        try:
            yield
        finally:
            current.noise = outer


class BuiltInCell(Layer, abstract=True):
    """One step of a recurrent layer, in two halves.

    `_project` is what depends on the input alone, so that `RNN` can compute it for all steps in
    one product. `_step` is what has to wait for the previous state.
    """

    _gates: ClassVar[int] = 1  # the kernels hold this many blocks of `units` columns
    __not_in_config__ = frozenset({"implementation"})
    _channels = -1  # the axis

    def __init__(
        self,
        units: int,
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
        *,
        implementation: int = 2,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.units = self.output_size = integer("units", units)
        self.state_size: Any = self.units
        self.activation, self.use_bias = activations.get(activation), use_bias
        self.kernel_initializer = initializers.get(kernel_initializer)
        self.recurrent_initializer = initializers.get(recurrent_initializer)
        self.bias_initializer = initializers.get(bias_initializer)
        self.kernel_regularizer = regularizers.get(kernel_regularizer)
        self.recurrent_regularizer = regularizers.get(recurrent_regularizer)
        self.bias_regularizer = regularizers.get(bias_regularizer)
        self.kernel_constraint = constraints.get(kernel_constraint)
        self.recurrent_constraint = constraints.get(recurrent_constraint)
        self.bias_constraint = constraints.get(bias_constraint)
        self.dropout = number("dropout", dropout, 0, 1)
        self.recurrent_dropout = number("recurrent_dropout", recurrent_dropout, 0, 1)
        self.implementation = one_of("implementation", implementation or 1, (1, 2))  # 0 is old
        self.seed, self.seed_generator = seed, random.SeedGenerator(seed)

    def build(self, input_shape: Shape) -> None:
        self._input_shape: Shape = (input_shape[-1],)  # these two are of one sample
        self._state_shape: Shape = (self.units,)
        self._add_weights((), input_shape[-1])

    def _add_weights(self, taps: Shape, features: int) -> None:
        columns = self._gates * self.units
        self.kernel = add_named_weight(self, "kernel", (*taps, features, columns))
        self.recurrent_kernel = add_named_weight(
            self, "recurrent_kernel", (*taps, self.units, columns), "recurrent"
        )
        self.bias = self._add_bias(columns) if self.use_bias else None

    def _add_bias(self, columns: int) -> Any:
        return add_named_weight(self, "bias", (columns,))

    def get_initial_state(self, batch_size: int) -> list[Tensor]:
        """Return the states that a sequence starts from: zeros."""
        sample = self._state_shape if self.built else (self.units,)
        return [
            ops.zeros((batch_size, *sample), self.compute_dtype)
            for _ in nest.leaves(self.state_size)
        ]

    def call(self, inputs: Tensor, states: Nest, training: bool = False) -> tuple[Tensor, Any]:
        noise = self._noise(len(inputs), training)
        new = self._step(self._project(inputs, noise), noise, *nest.leaves(states))
        return new[0], new if isinstance(states, (list, tuple)) else new[0]

    def _project(self, inputs: Tensor, noise: Noise) -> Tensor:
        """Return the inputs' share of all gates. There may be a time axis before the batch's."""
        projected = self._product(inputs, self.kernel, noise.inputs)
        return projected if self.bias is None else projected + self.bias

    def _step(self, projected: Tensor, noise: Noise, *states: Tensor) -> list[Tensor]:
        """Return the new states. The first is also the output."""
        raise NotImplementedError

    def _product(
        self,
        x: Tensor,
        kernel: Any,
        factors: Sequence[Tensor],
        multiply: Callable[[Any, Any], Tensor] = ops.matmul,
    ) -> Tensor:
        """Return `x @ kernel`, where each block of columns sees `x` times its own factor."""
        if not factors:
            return multiply(x, kernel)
        pairs = zip(factors, ops.split(kernel, len(factors), axis=-1), strict=True)
        return ops.concatenate([multiply(x * each, block) for each, block in pairs], self._channels)

    def _noise(self, batch: int, training: bool) -> Noise:
        if not training:
            return Noise()
        with forward_pass() as current:
            return current.noise.get(id(self)) or self._draw(batch)

    def _draw(self, batch: int) -> Noise:
        count = self._gates if self.recurrent_dropout or self.implementation == 1 else 1

        def factors(rate: float, sample: Shape) -> list[Tensor]:
            return [
                random.dropout(ops.ones((batch, *sample), self.compute_dtype), rate, seed=seeds)
                for seeds in [self.seed_generator] * (count if rate else 0)
            ]

        return Noise(
            factors(self.dropout, self._input_shape),
            factors(self.recurrent_dropout, self._state_shape),
        )
