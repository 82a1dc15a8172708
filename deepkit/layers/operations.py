"""Keras' lighter kin of layers and models, and the scopes that code written for it opens."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from deepkit.configs.registry import Config
from deepkit.core.aliases import Nest
from deepkit.core.phase import owners
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.core.variable import Substitution, Variable
from deepkit.layers.calling import forward_pass
from deepkit.layers.layer import Layer
from deepkit.layers.network import Network
from deepkit.layers.state import state_of
from deepkit.symbolic import KerasTensor


class Operation(Layer, abstract=True):
    """An op of your own that can be a step of a functional model. It keeps its inputs' dtypes.

    >>> class Cube(deepkit.Operation):
    ...     def call(self, x):
    ...         return x**3
    >>> Cube()(deepkit.Input((4,))).shape
    (None, 4)
    """

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name=name, autocast=False)


class Function(Operation, abstract=True):
    """The computation between placeholders, as a function. Unlike a `Model`, it can't be trained.

    >>> x = deepkit.KerasTensor((None,))
    >>> deepkit.Function(x, 2 * x + 1)(np.array([3.0]))
    Tensor([7.])
    """

    def __init__(self, inputs: Nest, outputs: Nest, name: str | None = None) -> None:
        super().__init__(name)
        self._network, self.built = Network(inputs, outputs), True
        state_of(self).network = self._network

    __takes_placeholders__ = True

    @property
    def inputs(self) -> list[KerasTensor]:
        """The placeholders of the inputs, as a list."""
        return list(self._network.inputs)

    @property
    def outputs(self) -> list[KerasTensor]:
        """The placeholders of the outputs, as a list."""
        return list(self._network.outputs)

    def call(self, inputs: Nest) -> Nest:
        return self._network.run(inputs)

    def get_config(self) -> Config:
        raise NotImplementedError("A Function can't be saved. Use `Model(inputs, outputs)`.")


class name_scope:
    """Puts `name` before the `path` of each variable that is made in its block.

    >>> with deepkit.name_scope("critic"):
    ...     deepkit.Variable(0.0, name="steps").path
    'critic/steps'
    """

    def __init__(self, name: str) -> None:
        if not isinstance(name, str) or "/" in name:
            raise ValueError(f"A scope's `name` must be text without a '/', but got {name!r}.")
        self.name = name

    def __enter__(self) -> name_scope:
        self._token = owners.set((*owners.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        owners.reset(self._token)


class StatelessScope:
    """In its block, variables have the values in `state_mapping`, and assignments don't last.

    With `collect_losses`, `losses` holds what layers gave to `add_loss` once the block has ended.

    >>> count = deepkit.Variable(1.0)
    >>> with deepkit.StatelessScope([(count, 10.0)]) as scope:
    ...     _ = count.assign_add(1.0)
    >>> scope.get_current_value(count), count.value
    (Tensor(11.), Tensor(1.))
    """

    def __init__(
        self,
        state_mapping: Iterable[tuple[Variable, TensorLike]] | None = None,
        collect_losses: bool = False,
    ) -> None:
        pairs = list(state_mapping or ())
        if not all(isinstance(variable, Variable) for variable, _ in pairs):
            raise ValueError("`state_mapping` holds pairs of a Variable and its value.")
        self._level = Substitution()
        self._level.give([variable for variable, _ in pairs], [value for _, value in pairs])
        self.losses: list[Tensor] = []
        self._pass = forward_pass() if collect_losses else None

    def __enter__(self) -> StatelessScope:
        if self._pass is not None:
            self._added = self._pass.__enter__().losses
            self._before = len(self._added)
        self._level.__enter__()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._level.__exit__(*exception)
        if self._pass is not None:
            self.losses = self._added[self._before :]
            self._pass.__exit__(None, None, None)

    def get_current_value(self, variable: Variable) -> Tensor | None:
        """Return what the block gave or assigned to a variable, or None."""
        return self._level.writes.get(variable)
