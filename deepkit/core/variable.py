"""The variable: a cell that holds a tensor. Whatever changes between steps lives in one."""

from __future__ import annotations

import collections
import itertools
import math
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from deepkit.core.budget import afford_weight, within
from deepkit.core.devices import (
    CPU,
    checked_device,
    copied,
    current_device,
    device,
    device_of,
    is_device_array,
    moved,
)
from deepkit.core.dtypes import DTypeLike, as_dtype, is_float
from deepkit.core.errors import refuse_unbuilt
from deepkit.core.levels import Level, open_levels, outside_levels
from deepkit.core.phase import autocast_dtype, owners
from deepkit.core.tensor import EAGER, Readable, Tensor, TensorLike, hooks, to_array, wrap
from deepkit.core.watched import Watched

# Held while a compiled step runs. A step uses every core, so steps from several threads take turns.
step_lock = threading.RLock()


class VariableMemoryError(MemoryError):
    """There is no room for a weight, or for an optimizer's state."""


def _is_text(shape: Any, dtype: DTypeLike) -> bool:
    return not tuple(shape) if dtype is None else as_dtype(dtype).kind == "O"


class Variable(Readable, Watched, unwatched="_tensor _private _home"):
    """A tensor that can be replaced by another of the same shape: a weight, a counter, a total.

    `initializer` is the first value, a function of `(shape, dtype)` that makes it, or such a
    function's name, as "zeros". Gradient tapes watch trainable variables by themselves. A layer
    with a mixed `DTypePolicy` reads it in 16 bits, unless `autocast=False`.

    >>> count = deepkit.Variable(1.0)
    >>> count.assign_add(2.0)
    Tensor(3.)
    """

    autocast = True
    _home: Tensor | None = None  # memory on a GPU that compiled steps overwrite; never handed out

    def __init__(
        self,
        initializer: TensorLike,
        shape: Any = None,
        dtype: DTypeLike = None,
        trainable: bool = True,
        autocast: bool = True,
        *,
        name: str | None = None,
    ) -> None:
        if isinstance(initializer, str) and shape is not None and not _is_text(shape, dtype):
            initializer = hooks.initializer(initializer)
        if callable(initializer):
            if shape is None:
                raise ValueError("A Variable made by an initializer needs a `shape`.")
            dtype, shape = as_dtype(dtype).name, tuple(shape)
            afford_weight(math.prod(shape), f"The weight {name!r} of shape {shape}")
        try:
            if callable(initializer):
                # On the CPU, so that a seed gives the same weights anywhere.
                with outside_levels(), device(CPU), within(None):
                    initializer = initializer(shape, dtype=dtype)
            array = to_array(initializer, None if dtype is None else as_dtype(dtype))
            self._tensor = wrap(array if is_device_array(array) else moved(array, current_device()))
        except MemoryError as error:
            sizes = tuple(np.shape(initializer) if shape is None else shape)
            raise VariableMemoryError(
                f"The weight {name or 'variable'!r}, of shape {sizes}, has {math.prod(sizes):,} "
                f"elements, and doesn't fit in memory ({error}). Give its layer fewer units, or a "
                "smaller input: pooling before a Flatten saves the most."
            ) from None
        if shape is not None and tuple(shape) != array.shape:
            raise ValueError(
                f"Variable {name!r} should have shape {tuple(shape)}, but its initial value has "
                f"shape {array.shape}."
            )
        self.name = name or "variable"
        self.path = "/".join([*(owner.name for owner in owners.get()), self.name])
        self.shape, self.dtype, self.trainable = array.shape, array.dtype, bool(trainable)
        self.autocast = bool(autocast)
        self.regularizer: Callable[[Any], Any] | None = None
        self.constraint: Callable[[Any], Any] | None = None
        self._freezes = self.trainable  # whether it follows its layer's `trainable`
        self._private = False  # True while nobody else holds the array, so a step may overwrite it
        self._home = None  # now, since a guard takes a new attribute for a change

    @property
    def value(self) -> Tensor:
        """The tensor that the variable holds now. Later assignments leave it as it is."""
        return self._read()

    @property
    def overwrite_with_gradient(self) -> bool:
        """False. In Keras, only the scales of quantized layers are overwritten."""
        return False

    @overwrite_with_gradient.setter
    def overwrite_with_gradient(self, value: bool) -> None:
        refuse_unbuilt("quantization", overwrite_with_gradient=value)

    @property
    def device(self) -> str:
        """Where the numbers are: "cpu", or "gpu:" and a number."""
        return device_of(self._tensor._value)

    def to(self, device: str) -> Variable:
        """Move the variable itself to "cpu", "gpu" or "gpu:<number>", and return it."""
        if (target := checked_device(device)) != self.device:
            self._tensor, self._home = wrap(moved(self._tensor._value, target)), None
            self._private = False
        return self

    def _read(self) -> Tensor:
        value, dtype = self._stored(), autocast_dtype()
        is_cast = dtype is not None and self.autocast and is_float(self.dtype)
        return value.astype(dtype) if is_cast else value

    def _stored(self) -> Tensor:
        value = self._tensor
        if self._private or value is self._home:
            with step_lock:  # another thread's step may be about to overwrite it
                self.__dict__["_private"] = False
                if self._tensor is self._home:
                    self.__dict__["_tensor"] = wrap(copied(self._tensor._value))
                value = self._tensor
        for level in open_levels.get():
            value = level.read(self, value)
        return value

    def assign(self, value: TensorLike) -> Tensor:
        """Hold `value` from now on, and return it. No derivative flows through an assignment."""
        if isinstance(value, Readable):
            tensor = (stored(value) if isinstance(value, Variable) else value._read()).astype(
                self.dtype
            )
        else:
            tensor = wrap(to_array(value, self.dtype))
        if tensor.shape != self.shape:
            raise ValueError(
                f"Variable {self.path!r} has shape {self.shape}, and can't be assigned a value of "
                f"shape {tensor.shape}."
            )
        while tensor._level.is_derivative:
            tensor = tensor._value
        if not any(level.write(self, tensor) for level in reversed(open_levels.get())):
            commit({self: tensor if tensor._level is EAGER else wrap(tensor._level.array(tensor))})
        return tensor

    def assign_add(self, value: TensorLike) -> Tensor:
        """Add `value` to the variable."""
        return self.assign(self._stored() + value)

    def assign_sub(self, value: TensorLike) -> Tensor:
        """Subtract `value` from the variable."""
        return self.assign(self._stored() - value)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_tensor": self._stored(), "_private": False, "_home": None}

    def __repr__(self) -> str:
        numbers = np.array2string(self._tensor._host(), separator=", ", precision=6, threshold=20)
        return f"<Variable {self.path!r}, shape={self.shape}, dtype={self.dtype}, value={numbers}>"


def stored(variable: Variable) -> Tensor:
    """Return a variable's value in its own dtype, even inside a layer of mixed precision."""
    return variable._stored()


def largest_of(variables: Iterable[Variable]) -> Variable | None:
    """Return the weight beside which work is done: the largest, and if possible one to train."""
    return max(variables, key=lambda variable: (variable._freezes, variable.size), default=None)


def _beside(variable: Variable, tensor: Tensor) -> Tensor:
    """An assignment leaves a variable on its device."""
    array = moved(tensor._value, variable.device)
    return tensor if array is tensor._value else wrap(array)


def commit(writes: Mapping[Variable, Tensor]) -> None:
    """Make all the writes or none.

    Python delivers Ctrl-C only between its own instructions, and the last line is one of them.
    """
    cells = [variable.__dict__ for variable in writes]
    updates = [{"_tensor": _beside(v, tensor), "_private": False} for v, tensor in writes.items()]
    collections.deque(itertools.starmap(dict.update, zip(cells, updates, strict=True)), maxlen=0)


class Transaction(Level):
    """Holds assignments back until its block ends well, so an interrupted step changes nothing."""

    def __init__(self) -> None:
        super().__init__()
        self.writes: dict[Variable, Tensor] = {}

    def read(self, variable: Variable, value: Tensor) -> Tensor:
        return self.writes.get(variable, value)

    def write(self, variable: Variable, value: Tensor) -> bool:
        self.writes[variable] = value
        return True

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        if exception[0] is not None:
            return
        if open_levels.get():
            for variable, value in self.writes.items():
                variable.assign(value)
        else:
            commit(self.writes)


class Substitution(Transaction):
    """Lets variables stand for other tensors, derivatives and all. Assignments don't last."""

    def give(self, variables: Sequence[Variable], values: Sequence[TensorLike]) -> None:
        if len(variables) != len(values):
            raise ValueError(
                f"Expected values for {len(variables)} variables, but got {len(values)}."
            )
        for variable, value in zip(variables, values, strict=True):
            tensor = value._read() if isinstance(value, Readable) else wrap(to_array(value))
            if tensor.shape != variable.shape:
                raise ValueError(
                    f"{variable.path!r} has shape {variable.shape}, but got {tensor.shape}."
                )
            self.writes[variable] = tensor.astype(variable.dtype)

    def __exit__(self, *exception: object) -> None:
        Level.__exit__(self, *exception)
