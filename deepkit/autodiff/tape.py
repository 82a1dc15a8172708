"""`GradientTape`: reverse mode as a `with` block, as in TensorFlow."""

from __future__ import annotations

from typing import Any, Self

from deepkit.autodiff.reverse import Record, Reverse, sweep
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.dtypes import is_float
from deepkit.core.errors import Absent
from deepkit.core.tensor import Tensor, lift, live
from deepkit.core.variable import Variable, stored
from deepkit.ops.arrays.creation import full_like
from deepkit.ops.conversion import as_tensor


class _Tape(Reverse):
    """Reverse mode that starts from variables as they are read."""

    refuses_numpy = False  # logging inside the block is usual, and a lost gradient shows as None

    def __init__(self, watch_trainable: bool) -> None:
        super().__init__()
        self.watch_trainable = watch_trainable
        self.watched: dict[Variable | Tensor, Record] = {}

    def read(self, variable: Variable, value: Tensor) -> Tensor:
        if variable not in self.watched:
            if not (self.watch_trainable and variable.trainable and is_float(variable.dtype)):
                return value
            self.watched[variable] = Record()
        return lift(self, value, self.watched[variable])

    def adopt(self, tensor: Tensor) -> Record:
        """Put a tensor on the tape in place, since the user goes on with that very object."""
        while tensor._level.tag > self.tag and tensor._level.is_derivative:
            tensor = tensor._value
        if tensor._level is not self:
            old = live(tensor)
            underneath = lift(old._level, old._value, getattr(old, "_note", None))
            underneath.shape = old.shape
            tensor._level, tensor._value, tensor._note = self, underneath, Record()
        return tensor._note


class GradientTape:
    """Records the ops in its block, so that gradients can be asked for afterwards.

    Trainable variables are watched by themselves, other tensors after `watch`. Tapes nest, for
    higher derivatives. Unless it is `persistent`, a tape gives gradients once.

    >>> w = deepkit.Variable(3.0)
    >>> with deepkit.GradientTape() as tape:
    ...     loss = w * w
    >>> tape.gradient(loss, w)
    Tensor(6.)
    """

    jacobian = Absent("Use `deepkit.jacobian(function)(x)`.")
    batch_jacobian = Absent("Use `deepkit.vmap(deepkit.jacobian(function))(x)`.")
    stop_recording = Absent("Use `ops.stop_gradient`.")
    watched_variables = Absent("Use the model's `trainable_variables`.")

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self._persistent, self._watch_trainable = persistent, watch_accessed_variables
        self._tape: _Tape | None = None
        self._spent = False

    def __enter__(self) -> Self:
        # Made only now, so that its tag outranks those of the blocks around it.
        self._tape = self._tape or _Tape(self._watch_trainable)
        self._tape.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._started().__exit__(*exception)

    def _started(self) -> _Tape:
        if self._tape is None:
            raise RuntimeError(
                "This tape has recorded nothing. Use `with GradientTape() as tape:`."
            )
        return self._tape

    def watch(self, tensor: Any) -> None:
        """Record what is computed from a tensor or variable, or from a nest of them."""
        tape = self._started()
        for leaf in nest.leaves(tensor):
            _check_source(leaf)
            if leaf not in tape.watched:
                tape.watched[leaf] = Record() if isinstance(leaf, Variable) else tape.adopt(leaf)

    def gradient(self, target: Nest, sources: Nest, output_gradients: Nest = None) -> Nest:
        """Return the gradient of the sum of `target` by each of `sources`, nested as they are.

        A source that the target doesn't depend on gets None. `output_gradients` weights the sum.
        """
        tape = self._started()
        if self._spent:
            raise RuntimeError(
                "This tape has given its gradients already. Ask for all of them in one call, or "
                "make it with `GradientTape(persistent=True)`."
            )
        targets, target_structure = nest.flatten(target)
        weights = [None] * len(targets)
        if output_gradients is not None:
            weights = nest.leaves_like(target_structure, output_gradients, "`output_gradients`")
        leaves, structure = nest.flatten(sources)
        for leaf in leaves:
            _check_source(leaf)
        seeds = []
        for end, weight in zip(targets, weights, strict=True):
            end = tape.read(end, stored(end)) if isinstance(end, Variable) else as_tensor(end)
            seed = full_like(end, 1 if weight is None else weight)
            seeds.append((tape.record(end), seed))
        starts = [
            tape.watched.get(x) or (tape.record(x) if isinstance(x, Tensor) else None)
            for x in leaves
        ]
        self._spent = not self._persistent
        return nest.unflatten(structure, sweep(seeds, starts))


def _check_source(source: Any) -> None:
    if not isinstance(source, (Tensor, Variable)):
        raise TypeError(
            f"A tape can follow only a Tensor or a Variable, but got {type(source).__name__}. "
            "Make one first, with `x = ops.convert_to_tensor(x)`, and compute with that."
        )
    if not is_float(source.dtype):
        raise TypeError(
            f"Only floats have gradients, but got {source.dtype}. Use `ops.cast(x, 'float32')`."
        )
