"""What tensors, variables and a functional model's placeholders have in common."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from deepkit.core.dtypes import DType
from deepkit.core.errors import Absent

if TYPE_CHECKING:
    from deepkit.core.tensor import Tensor


class Operand:
    """Anything that ops take and that has Python's operators. `ops/operators.py` supplies them."""

    __slots__ = ()
    __array_priority__ = 100  # makes `array + tensor` our op rather than NumPy's

    get_shape = Absent("Use `x.shape`, which is a tuple.")
    set_shape = Absent("Shapes are always known, so leave this out.")

    shape: tuple[Any, ...]
    dtype: DType

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def _keras_mask(self) -> Any:
        """Keras' name for the mask on a layer's output, which its guides print and delete."""
        return getattr(self, "_mask", None)

    @_keras_mask.deleter
    def _keras_mask(self) -> None:
        object.__setattr__(self, "_mask", None)

    def _read(self) -> Tensor:
        """Return the tensor that an op should use."""
        raise NotImplementedError

    if TYPE_CHECKING:
        _Binary = Callable[[Any, Any], Tensor]
        __add__: _Binary
        __radd__: _Binary
        __sub__: _Binary
        __rsub__: _Binary
        __mul__: _Binary
        __rmul__: _Binary
        __truediv__: _Binary
        __rtruediv__: _Binary
        __floordiv__: _Binary
        __mod__: _Binary
        __pow__: _Binary
        __rpow__: _Binary
        __matmul__: _Binary
        __rmatmul__: _Binary
        __and__: _Binary
        __or__: _Binary
        __xor__: _Binary
        __lt__: _Binary
        __le__: _Binary
        __gt__: _Binary
        __ge__: _Binary
        __getitem__: _Binary

        def __eq__(self, other: object) -> Tensor: ...  # type: ignore[override]
        def __ne__(self, other: object) -> Tensor: ...  # type: ignore[override]
        def __hash__(self) -> int: ...
        def __neg__(self) -> Tensor: ...
        def __abs__(self) -> Tensor: ...
        def __invert__(self) -> Tensor: ...
        def reshape(self, *shape: Any) -> Tensor: ...
        def sum(self, axis: Any = None) -> Tensor: ...
        def astype(self, dtype: Any) -> Tensor: ...
        @property
        def T(self) -> Tensor: ...
