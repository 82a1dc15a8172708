"""The tensor: an immutable array, and the level that interprets ops on it."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from deepkit.core.aliases import Array, Nest, Params
from deepkit.core.budget import afford, current_budget
from deepkit.core.devices import (
    HOST_ARRAYS,
    beside,
    compute,
    copied,
    current_device,
    device_of,
    is_device_array,
    placed,
    to_host,
)
from deepkit.core.dtypes import (
    FLOAT,
    INT,
    STRING,
    SUPPORTED,
    DType,
    DTypeLike,
    as_dtype,
    is_float,
    is_number,
)
from deepkit.core.errors import Absent
from deepkit.core.levels import Level
from deepkit.core.operand import Operand

if TYPE_CHECKING:
    from deepkit.core.primitive import Primitive

Shape: TypeAlias = tuple[int, ...]
TensorLike: TypeAlias = Any  # a tensor, a variable, an array, a number, or nested lists of them


_LARGE = 2**13  # elements


class Readable(Operand):
    """An operand whose numbers Python can ask for."""

    __slots__ = ()

    def _host(self) -> np.ndarray:
        return to_host(self._on_device())

    def numpy(self) -> Any:
        """Return the numbers as a new NumPy array; without axes, as a NumPy number or a `str`."""
        array = self._host()
        array = hooks.text(array) if array.dtype == STRING else array
        return array.copy() if array.ndim else array[()]

    def item(self) -> Any:
        """Return the only element as a Python number."""
        return self._host().item()

    def tolist(self) -> Any:
        """Return the numbers as nested Python lists."""
        return self._host().tolist()

    def __array__(self, dtype: DTypeLike = None, copy: bool | None = None) -> np.ndarray:
        if live(self._read())._level.refuses_numpy:
            raise TypeError(
                "A tensor that is being differentiated was handed to NumPy, which would lose its "
                "derivative. Use `deepkit.ops` (`ops.sin(x)` for `np.sin(x)`), or call "
                "`x.numpy()` if you do want the bare numbers."
            )
        view = hooks.text(self._host()).view() if self.dtype == STRING else self._host().view()
        view.flags.writeable = False
        return np.array(view, dtype, copy=copy)

    def _on_device(self) -> Array:
        tensor = self._read()
        array = tensor._level.array(tensor)
        return np.asarray(array) if isinstance(array, HOST_ARRAYS) else array

    def __dlpack__(self, **options: Any) -> Any:
        return copied(self._on_device()).__dlpack__(**options)  # the receiver may write to it

    def __dlpack_device__(self) -> Any:
        return self._on_device().__dlpack_device__()

    def __bool__(self) -> bool:
        return bool(self._host())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        return operator.index(self._host())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item(), digits)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A scalar tensor has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[row] for row in range(len(self)))


class Tensor(Readable):
    """An immutable n-dimensional array that derivatives and the compiler can see through.

    Python floats become float32 and Python ints int32. An array keeps its dtype, and is copied.

    >>> deepkit.Tensor([[1.0, 2.0]]) @ deepkit.Tensor([[3.0], [4.0]])
    Tensor([[11.]])
    """

    __slots__ = ("_level", "_logits", "_mask", "_note", "_value", "dtype", "shape")

    assign = Absent("Only a whole Variable can be assigned: make its value by `ops.slice_update`.")

    _level: Level
    _value: Any  # an array at the eager level, a graph's value in a trace, else a lower tensor
    _note: Any  # whatever the level keeps beside the value: a tangent, a place on the tape
    _logits: tuple[str, Any, Tensor]  # on a softmax or sigmoid: its name, axis and input
    _mask: Tensor | None  # on a layer's output: which time steps are real rather than padding

    def __init__(
        self, data: TensorLike, dtype: DTypeLike = None, requires_grad: bool = False
    ) -> None:
        array = placed(to_array(data, None if dtype is None else as_dtype(dtype)))
        self._level, self._value, self._note = EAGER, array, None
        self.shape, self.dtype = array.shape, array.dtype
        if requires_grad:
            hooks.backward.make_leaf(self)

    def _read(self) -> Tensor:
        return self

    def _host(self) -> np.ndarray:
        return self._value if type(self._value) is np.ndarray else super()._host()

    @property
    def device(self) -> str:
        """Where the numbers are: "cpu", or "gpu:" and a number. `to` moves them."""
        numbers = innermost(self)
        is_array = isinstance(numbers, HOST_ARRAYS) or is_device_array(numbers)
        return device_of(numbers) if is_array else current_device()

    @property
    def requires_grad(self) -> bool:
        """Whether `backward` can reach this tensor."""
        return hooks.backward.TAPE.record(self) is not None

    @property
    def grad(self) -> Tensor | None:
        """What `backward` has added up for a tensor made with `requires_grad`. None clears it."""
        return getattr(hooks.backward.TAPE.record(self), "grad", None)

    @grad.setter
    def grad(self, value: TensorLike) -> None:
        hooks.backward.set_grad(self, value)

    def backward(self, gradient: TensorLike = None) -> None:
        """Add this tensor's gradient to the `grad` of each `requires_grad` tensor that it is from.

        Unless it is a scalar, it needs a cotangent of its own shape as `gradient`.

        >>> x = deepkit.Tensor(3.0, requires_grad=True)
        >>> (x * x).backward()
        >>> x.grad
        Tensor(6.)
        """
        hooks.backward.backward(self, gradient)

    def detach(self) -> Tensor:
        """Return the same values, as a constant to every derivative."""
        return hooks.backward.detach(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor, (self._host(),)

    def __repr__(self) -> str:
        try:
            numbers = np.array2string(self._host(), separator=", ", prefix="Tensor(", precision=6)
        except TypeError:
            return f"Tensor(<no numbers yet>, shape={self.shape}, dtype={self.dtype})"
        shape = f", shape={self.shape}" if "..." in numbers or not self.size else ""
        usual = self.dtype in (FLOAT, INT) or self.dtype.kind == "b"
        shape += "" if self.device == "cpu" else f", device={self.device!r}"
        shape += ", requires_grad=True" if self._level.tag == 1 else ""
        return f"Tensor({numbers}{shape}{'' if usual else f', dtype={self.dtype}'})"


class Hooks:
    """What the folders above offer to the core, which can't import them. They fill it in."""

    backward: Any  # the module `autodiff.backward`, behind `requires_grad`
    # Runs a large op faster than NumPy would, or returns None.
    kernel: Callable[..., Tensor | None] = staticmethod(lambda primitive, operands, params: None)
    initializer: Callable[[str], Any]  # finds one by its name
    # Gives an array of strings the form in which it is handed out.
    text: Callable[[np.ndarray], np.ndarray] = staticmethod(lambda array: array)


hooks = Hooks()


class Eager(Level):
    """The bottom level, which computes each op at once."""

    def apply(self, primitive: Primitive, operands: Sequence[Tensor], params: Params) -> Any:
        if current_budget.get() is not None:
            for shape, dtype in primitive.infer(operands, params):
                afford(math.prod(shape), f"A tensor of shape {shape}", dtype.itemsize)
        arrays = []
        for x in operands:
            if x.dtype.itemsize == 2 and primitive.widens(x):
                return primitive.in_float32(operands, params)
            arrays.append(x._value)
            if (
                x._value.size >= _LARGE
                and (y := hooks.kernel(primitive, operands, params)) is not None
            ):
                return y
        try:
            result = compute(primitive.forward, arrays, params)
        except ValueError:
            # The shape rule costs time, so it runs only now, for its better explanation.
            try:
                primitive.infer(operands, params)
            except ValueError as explained:
                raise explained from None
            raise
        return tuple(map(wrap, result)) if primitive.multiple else wrap(result)

    def array(self, tensor: Tensor) -> Array:
        return tensor._value


EAGER = Eager(tag=0)


def wrap(array: Array) -> Tensor:
    """Make a plain tensor of an array that nobody will change, without copying it."""
    tensor = object.__new__(Tensor)
    tensor._level, tensor._value = EAGER, array
    tensor.shape, tensor.dtype = array.shape, array.dtype
    return tensor


def lift(level: Level, value: Any, note: Any = None) -> Tensor:
    """Make a tensor that belongs to `level` and has the shape and dtype of `value`."""
    tensor = object.__new__(Tensor)
    tensor._level, tensor._value, tensor._note = level, value, note
    tensor.shape, tensor.dtype = value.shape, value.dtype
    return tensor


def live(tensor: Tensor) -> Tensor:
    """Drop the outer derivative levels that have closed: they no longer mean anything."""
    while tensor._level.is_derivative and not tensor._level.is_open:
        tensor = tensor._value
    return tensor


def host_array(x: TensorLike) -> np.ndarray:
    """Return the numbers in a tensor or an array, without a copy if possible. Don't write to it."""
    return x._host() if isinstance(x, Readable) else np.asarray(x)


def is_plain(tensor: Tensor) -> bool:
    """Say whether a tensor simply holds numbers: no open level has a claim on it."""
    return live(tensor)._level is EAGER


def innermost(tensor: Tensor) -> Any:
    """Return what lies under all of a tensor's levels: an array, or a graph's value."""
    value = tensor._value
    while isinstance(value, Tensor):
        value = value._value
    return value


def fill_in(stand_in: Tensor, result: Tensor) -> None:
    """Give a tensor that was kept from a trace the numbers that it stood for."""
    stand_in._level, stand_in._value = result._level, result._value
    stand_in._note = getattr(result, "_note", None)
    if hasattr(stand_in, "_logits"):
        del stand_in._logits


def mask_of(x: Any) -> Any:
    """Return the mask that a layer attached to `x`, or None."""
    return getattr(x, "_mask", None)


def masked(x: Tensor, mask: Tensor | None) -> Tensor:
    """Return the same tensor with this mask, leaving `x` as it is."""
    if mask is mask_of(x):
        return x
    twin = lift(x._level, x, getattr(x, "_note", None))
    twin._value, twin._mask = x._value, mask
    if hasattr(x, "_logits"):
        twin._logits = x._logits
    return twin


def to_array(data: TensorLike, dtype: DType | None = None) -> Any:
    """Copy `data` into a new array. Without `dtype`, Python's numbers get 32 bits."""
    if isinstance(data, Readable):
        data = data._host()
    if is_device_array(data):
        with beside(data):
            return data.astype(dtype or data.dtype)
    if hasattr(data, "__dlpack__") and not hasattr(data, "__array__"):
        data = np.from_dlpack(data)
    may_be_text = isinstance(data, (list, tuple, str, bytes)) and (dtype is None or dtype == STRING)
    if may_be_text and (texts := as_strings(data)) is not None:
        return texts
    array = np.array(data, order="C")
    is_text = array.dtype.kind in "USO" and all(isinstance(x, (str, bytes)) for x in array.flat)
    if (is_text and dtype is None) or ((is_text or not array.size) and dtype == STRING):
        return array.astype(STRING)
    if array.dtype.kind == "O" and not _is_python(data) and all(map(_is_number, array.flat)):
        array = array.astype("float64")  # a table whose columns differ in dtype
    if not is_number(array.dtype):
        raise TypeError(
            f"A tensor holds real numbers, but got {type(data).__name__} data of dtype "
            f"{array.dtype}. Convert text and categories to numbers first."
        )
    if dtype is None:
        dtype = array.dtype.newbyteorder("=")
        if _is_python(data) and is_float(dtype):
            dtype = FLOAT
        elif _is_python(data) and dtype.kind == "i" and (array == array.astype(INT)).all():
            dtype = INT
    return array.astype(dtype if dtype in SUPPORTED else as_dtype(dtype), copy=False)


def as_strings(data: Nest) -> np.ndarray | None:
    """Return Python's strings as an array of objects: NumPy's own would drop their last zeros."""
    first = data
    while isinstance(first, (list, tuple)) and first:
        first = first[0]
    if not isinstance(first, (str, bytes)) or isinstance(first, np.generic):
        return None
    array = np.empty((), STRING) if first is data else np.array(data, STRING)
    if first is data:
        array[()] = data
    return array if all(isinstance(x, (str, bytes)) for x in array.flat) else None


def bytes_of(strings: np.ndarray) -> np.ndarray:
    """Return an array of strings, which may be text or bytes, as bytes in UTF-8."""
    items = (x.encode(errors="surrogateescape") if isinstance(x, str) else x for x in strings.flat)
    return np.fromiter(items, STRING, strings.size).reshape(strings.shape)


def _is_number(x: object) -> bool:
    return isinstance(x, (numbers.Real, np.bool_))


def _is_python(data: Nest) -> bool:
    """Say whether `data` is made of Python's own numbers, which don't state a precision."""
    while isinstance(data, (list, tuple)) and data:
        data = data[0]
    return not isinstance(data, HOST_ARRAYS) and not hasattr(data, "__array__")
