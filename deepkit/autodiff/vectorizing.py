"""NumPy's broadcasting for any function, by one `vmap` for each axis."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Sequence
from typing import Any

from deepkit.autodiff.batching import vmap
from deepkit.core.aliases import Function, Nest
from deepkit.core.errors import WrongKindError
from deepkit.core.primitive import broadcast_shapes
from deepkit.core.tensor import Shape, Tensor
from deepkit.ops.conversion import as_tensor
from deepkit.symbolic import operation

_TENSOR = r"\((?:\w+(?:,\w+)*)?\)"
_SIDE = rf"{_TENSOR}(?:,{_TENSOR})*"

Names = Sequence[str]  # of the axes that the function itself sees in one tensor


def vectorize(
    pyfunc: Function,
    *,
    excluded: Collection[int | str] | None = None,
    signature: str | None = None,
) -> Function:
    """Make a function of scalars into one of tensors, which broadcast against each other.

    With a `signature` such as "(m,n),(n)->(m)", `pyfunc` takes and gives tensors with those last
    axes, and only the axes before them broadcast. The arguments whose places or names are
    `excluded` are passed on as they are.

    >>> ops.vectorize(ops.dot, signature="(n),(n)->()")([[1, 2], [3, 4]], [1, 10])
    Tensor([21, 43])
    """
    if not callable(pyfunc):
        raise WrongKindError(f"`vectorize` takes a function, but got {pyfunc!r}.")
    takes, gives = (None, None) if signature is None else _parsed(signature)
    kept = frozenset(excluded or ())

    @functools.wraps(pyfunc, updated=())
    def vectorized(*args: Any, **kwargs: Any) -> Nest:
        for name in kwargs.keys() - kept:
            raise TypeError(f"Pass `{name}` by position, or name it in `excluded`.")
        given = {n: as_tensor(x) for n, x in enumerate(args) if n not in kept and x is not None}
        tensors, sizes = list(given.values()), dict[str, int]()
        outer = _outer_shapes(tensors, takes or [()] * len(tensors), sizes, "takes")

        def one(*parts: Tensor) -> Nest:
            own = dict(zip(given, parts, strict=True))
            result = pyfunc(*(own.get(n, x) for n, x in enumerate(args)), **kwargs)
            ys = [*map(as_tensor, result if isinstance(result, tuple) else [result])]
            if gives and any(_outer_shapes(ys, gives, sizes, "gives")):
                raise ValueError(
                    f"The function gave the shapes {[y.shape for y in ys]}, which have more axes "
                    f"than `signature={signature!r}` says."
                )
            return tuple(ys) if isinstance(result, tuple) else ys[0]

        return _broadcasting(one, tensors, outer)

    return operation(vectorized)


def _parsed(signature: str) -> list[list[Names]]:
    """Return the axes' names for each argument, and for each result."""
    match = re.fullmatch(f"({_SIDE})->({_SIDE})", str(signature).replace(" ", ""))
    if not match:
        raise ValueError(f"`signature` must look like '(m,n),(n)->(m)', but got {signature!r}.")
    return [[re.findall(r"\w+", x) for x in re.findall(_TENSOR, side)] for side in match.groups()]


def _outer_shapes(
    tensors: Sequence[Tensor], names: Sequence[Names], sizes: dict[str, int], verb: str
) -> list[Shape]:
    """Return the shapes without their named axes, whose `sizes` are noted and must agree."""
    if len(tensors) != len(names):
        raise TypeError(f"By its signature it {verb} {len(names)} tensors, not {len(tensors)}.")
    outer = []
    for x, own in zip(tensors, names, strict=True):
        rank = x.ndim - len(own)
        pairs = zip(own, x.shape[rank:], strict=True)
        if rank < 0 or any(sizes.setdefault(name, size) != size for name, size in pairs):
            wanted = ", ".join(f"{name}={sizes[name]}" if name in sizes else name for name in own)
            raise ValueError(
                f"By its signature it {verb} a shape that ends in ({wanted}), not {x.shape}."
            )
        outer.append(x.shape[:rank])
    return outer


def _broadcasting(function: Function, tensors: Sequence[Tensor], outer: Sequence[Shape]) -> Nest:
    """Map over the `outer` axes. A tensor is shared along one that it lacks, and never copied."""
    shape = broadcast_shapes("vectorize", *outer)
    for axis in range(-1, -len(shape) - 1, -1):
        axes = [0 if len(own) >= -axis and own[axis] == shape[axis] else None for own in outer]
        function = vmap(function, tuple(axes))
    parts = []
    for x, own in zip(tensors, outer, strict=True):
        pairs = zip(own, shape[len(shape) - len(own) :], strict=True)
        mapped = [size for size, whole in pairs if size == whole]
        parts.append(x.reshape((*mapped, *x.shape[len(own) :])))
    return function(*parts)
