"""Names for the types that recur everywhere, and that Python's typing can't pin down."""

from collections.abc import Callable
from typing import Any, TypeAlias

Array: TypeAlias = Any  # NumPy's or CuPy's
Nest: TypeAlias = Any  # a leaf such as a tensor, or a list, tuple or dict of nests
Function = Callable[..., Any]
Params = dict[str, Any]  # an op's keyword parameters
