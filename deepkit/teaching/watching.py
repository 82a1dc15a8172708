"""Looking into a model's calls, and leaving no trace of that."""

from __future__ import annotations

import contextlib
import copy
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from deepkit.compiler.state.guard import no_real_call
from deepkit.configs.configurable import is_built_in
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.devices import to_host
from deepkit.core.levels import open_levels
from deepkit.core.phase import learning_phase, owners
from deepkit.core.tensor import Tensor, innermost
from deepkit.core.variable import Substitution, Variable, stored
from deepkit.layers.calling import forward_pass
from deepkit.layers.layer import Layer
from deepkit.layers.state import all_layers, is_model, state_of
from deepkit.training.step import step_of

if TYPE_CHECKING:
    from deepkit.models.model import Model

Weights = Mapping[Variable, Tensor]  # values that stand in for the variables' own


def numbers(tensor: Any) -> np.ndarray:
    """Return a tensor's numbers on the host, whatever tape it is on. Halves are widened."""
    tensor = stored(tensor) if isinstance(tensor, Variable) else tensor
    array = to_host(innermost(tensor)) if isinstance(tensor, Tensor) else np.asarray(tensor)
    return array.astype("float32") if "float16" in array.dtype.name else np.asarray(array)


def rms(array: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(array, dtype="float64")))) if array.size else 0.0


def _first_tensor(given: Nest) -> Any:
    return next((leaf for leaf in nest.leaves(given) if isinstance(leaf, Tensor)), None)


class Visit(NamedTuple):
    """One call of a layer."""

    layer: Layer
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    outputs: Nest

    @property
    def x(self) -> Tensor:
        return _first_tensor((self.args, self.kwargs))

    @property
    def y(self) -> Tensor:
        return _first_tensor(self.outputs)

    @property
    def kernel(self) -> Variable | None:
        """The layer's first matrix of weights. Scales and shifts aren't that."""
        weights = (w for w in self.layer.weights if w.name not in ("alpha", "beta", "gamma"))
        return next((w for w in weights if len(w.shape) > 1), None)

    @property
    def activation(self) -> str:
        """The name of the function that the layer ends with, if it says."""
        function = getattr(self.layer, "activation", None)
        own = type(self.layer).__name__.lower() in ("relu", "softmax")
        return type(self.layer).__name__.lower() if own else getattr(function, "__name__", "")

    def again(self, x: Tensor | None = None, training: bool | None = None, **changes: Any) -> Nest:
        """Call the layer once more: on another input, in another phase, or with other settings."""
        layer = copy.copy(self.layer) if changes else self.layer
        vars(layer).update(changes)
        args, kwargs = self.args if x is None else (x, *self.args[1:]), dict(self.kwargs)
        if training is not None and "training" in kwargs:
            kwargs["training"] = training
        phase = contextlib.nullcontext() if training is None else learning_phase(training)
        with _observing(None), phase:
            return layer.call(*args, **kwargs)


@contextlib.contextmanager
def _observing(observer: Any) -> Iterator[None]:
    with forward_pass() as current:
        outer, current.observer = current.observer, observer
        try:
            yield
        finally:
            current.observer = outer


@contextlib.contextmanager
def visiting(stand_ins: Mapping[Layer, Callable[[Visit], Nest]] = {}) -> Iterator[list[Visit]]:
    """Collect the calls of the innermost layers. A stand-in's result replaces its layer's.

    One of deepkit's own layers counts as a whole, whatever it is made of.
    """
    visits: list[Visit] = []
    parents: set[Layer] = set()
    level = open_levels.get().default

    def observe(layer: Layer, *call: Any) -> Nest:
        visit, outer = Visit(layer, *call), [each for each in owners.get() if each is not layer]
        if layer in stand_ins:
            visit = visit._replace(outputs=stand_ins[layer](visit))
        is_part = any(is_built_in(type(each).call) and not is_model(each) for each in outer)
        is_in_a_loop = open_levels.get().default is not level
        if not (
            is_part or is_in_a_loop or layer in parents or None in map(_first_tensor, call[::2])
        ):
            visits.append(visit)
            parents.update(outer)
        return visit.outputs

    with _observing(observe):
        yield visits


@contextlib.contextmanager
def with_weights(weights: Weights | None = None) -> Iterator[dict[Variable, Tensor]]:
    """Let variables have these values in a block. Assignments go to the yielded dict alone."""
    with Substitution() as scope:
        scope.writes.update(weights or {})
        yield scope.writes


def check_compiled(model: Model, method: str) -> None:
    if not model.compiled:
        raise RuntimeError(
            f"`{method}` needs to know the loss and the optimizer. Call "
            "`model.compile(optimizer='adam', loss=...)` first."
        )


@contextlib.contextmanager
def untouched(model: Model, x: Nest) -> Iterator[None]:
    """Undo what a block does to a model's Python state. A model that has no weights gets them."""
    if not model.built:
        with with_weights(), contextlib.suppress(NotImplementedError):
            model(x)
    step = step_of(model, "train")
    books = [(state, state.last_pass, state.losses) for state in map(state_of, all_layers(model))]
    try:
        with no_real_call(step), warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            yield
    finally:
        for state, last_pass, losses in books:
            state.last_pass, state.losses = last_pass, losses
