"""Derivatives of functions, as in JAX. Arguments and results may be nests of tensors."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from deepkit.autodiff.forward import Forward
from deepkit.autodiff.reverse import Reverse, sweep
from deepkit.core import nest
from deepkit.core.aliases import Function, Nest
from deepkit.core.dtypes import is_float
from deepkit.core.operand import Operand
from deepkit.core.tensor import Tensor, live
from deepkit.ops.arrays.creation import zeros_like
from deepkit.ops.conversion import as_tensor
from deepkit.symbolic import operation

Argnums = int | Sequence[int]


def float_leaves(primals: Nest) -> tuple[list[Tensor], nest.Structure]:
    """Flatten the values to differentiate by, which must be floats."""
    leaves, structure = nest.flatten(primals)
    tensors = [as_tensor(leaf) for leaf in leaves]
    for tensor in tensors:
        if not is_float(tensor.dtype):
            raise TypeError(
                f"Derivatives are taken by floats, but an argument has dtype {tensor.dtype}. Write "
                "2.0 for 2, or use `ops.cast(x, 'float32')`; `argnums` chooses the arguments."
            )
    return tensors, structure


def _directions(
    given: Nest, structure: nest.Structure, at: list[Tensor], what: str
) -> list[Tensor]:
    """Return tangents or cotangents as tensors, each like the tensor that it belongs to."""
    directions = []
    for leaf, point in zip(nest.leaves_like(structure, given, f"The {what}"), at, strict=True):
        direction = as_tensor(leaf, None if hasattr(leaf, "dtype") else point.dtype)
        if (direction.shape, direction.dtype) != (point.shape, point.dtype):
            raise ValueError(
                f"A {what} must have the shape and dtype of its value, {point.shape} and "
                f"{point.dtype}, but has shape {direction.shape} and dtype {direction.dtype}."
            )
        directions.append(direction)
    return directions


def _results(returned: Nest, has_aux: bool) -> tuple[list[Tensor], nest.Structure, Any]:
    """Flatten what a differentiated function returned, and set its auxiliary part aside."""
    aux = None
    if has_aux:
        if not isinstance(returned, (tuple, list)) or len(returned) != 2:
            raise TypeError("With `has_aux=True` the function must return a pair: (result, aux).")
        returned, aux = returned
    leaves, structure = nest.flatten(returned)
    if any(leaf is None for leaf in leaves):
        raise TypeError("The function to differentiate returned None. Is a `return` missing?")
    return [live(as_tensor(leaf)) for leaf in leaves], structure, aux


def _without_closed_levels(aux: Nest) -> Any:
    return nest.map_leaves(lambda x: live(x._read()) if isinstance(x, Operand) else x, aux)


@operation
def jvp(
    fun: Function, primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> Nest:
    """Return `fun(*primals)` and its Jacobian times `tangents`, in one forward pass.

    `tangents` has the shapes of `primals`, and the product has those of the result.

    >>> deepkit.jvp(lambda x: x**3, (2.0,), (1.0,))
    (Tensor(8.), Tensor(12.))
    """
    if not isinstance(primals, (tuple, list)) or not isinstance(tangents, (tuple, list)):
        raise TypeError("`jvp` takes a tuple of arguments and one of tangents: jvp(f, (x,), (v,)).")
    points, structure = float_leaves(primals)
    directions = _directions(tangents, structure, points, "tangent")
    with Forward() as level:
        arguments = nest.unflatten(structure, map(level.pair, points, directions))
        results, result_structure, aux = _results(fun(*arguments), has_aux)
    values = [level.lower(result) for result in results]
    slopes = map(or_zeros, map(level.tangent, results), values)
    pair = nest.unflatten(result_structure, values), nest.unflatten(result_structure, slopes)
    return (*pair, _without_closed_levels(aux)) if has_aux else pair


def vjp(fun: Function, *primals: Any, has_aux: bool = False) -> Nest:
    """Return `fun(*primals)` and a function that multiplies a cotangent by its Jacobian.

    That function takes something shaped like the result, and returns a tuple like `primals`.

    >>> value, pull_back = deepkit.vjp(lambda x, y: x * y, 2.0, 5.0)
    >>> pull_back(1.0)
    (Tensor(5.), Tensor(2.))
    """
    points, structure = float_leaves(primals)
    with Reverse() as level:
        starts = [level.start(point) for point in points]
        results, result_structure, aux = _results(fun(*nest.unflatten(structure, starts)), has_aux)
    values = [level.lower(result) for result in results]
    ends, sources = [level.record(x) for x in results], [level.record(x) for x in starts]

    def pull_back(cotangent: Nest) -> Nest:
        seeds = _directions(cotangent, result_structure, values, "cotangent")
        gradients = sweep(zip(ends, seeds, strict=True), sources)
        return nest.unflatten(structure, map(or_zeros, gradients, points))

    value = nest.unflatten(result_structure, values)
    return (value, pull_back, _without_closed_levels(aux)) if has_aux else (value, pull_back)


def or_zeros(derivative: Tensor | None, like: Tensor) -> Tensor:
    return zeros_like(like) if derivative is None else derivative


def of_chosen(fun: Function, argnums: Argnums, args: Any, kwargs: Any) -> tuple[Function, Any]:
    """Return `fun` as a function of only the arguments that `argnums` chooses, and those."""
    numbers = [argnums] if isinstance(argnums, int) else list(argnums)
    in_range = all(-len(args) <= number < len(args) for number in numbers)
    if not in_range or len({number % len(args) for number in numbers}) < len(numbers):
        raise TypeError(
            f"`argnums={argnums}` must name different positional arguments, of which the call "
            f"has {len(args)}."
        )

    def partial(chosen: Any) -> Any:
        arguments = list(args)
        for number, value in zip(
            numbers, [chosen] if isinstance(argnums, int) else chosen, strict=True
        ):
            arguments[number] = value
        return fun(*arguments, **kwargs)

    return partial, args[argnums] if isinstance(argnums, int) else tuple(args[n] for n in numbers)


def value_and_grad(fun: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """Return a function that gives both `fun`'s scalar value and its gradient.

    With `has_aux`, `fun` returns `(value, aux)` and the new function `((value, aux), gradient)`.

    >>> deepkit.value_and_grad(lambda x: x**2)(3.0)
    (Tensor(9.), Tensor(6.))
    """

    @functools.wraps(fun, updated=())
    def both(*args: Any, **kwargs: Any) -> Any:
        value, pull_back, *aux = vjp(*of_chosen(fun, argnums, args, kwargs), has_aux=has_aux)
        if not isinstance(value, Tensor) or value.shape != () or not is_float(value.dtype):
            got = nest.map_leaves(lambda leaf: f"{leaf.dtype} of shape {leaf.shape}", value)
            raise TypeError(
                f"A gradient is that of one float, but the function returned {got}. Reduce it "
                "with `ops.sum` or `ops.mean`, use `jacobian`, or set `has_aux=True` for extras."
            )
        (gradient,) = pull_back(1.0)
        return (value, *aux) if has_aux else value, gradient

    return both


def grad(fun: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """Return a function that gives the gradient of `fun`, whose result is a scalar.

    The gradient is shaped like argument `argnums`, or is a tuple if that names several. With
    `has_aux`, `fun` returns `(value, aux)` and the new function `(gradient, aux)`.

    >>> deepkit.grad(deepkit.grad(lambda x: x**3))(2.0)
    Tensor(12.)
    """
    both = value_and_grad(fun, argnums, has_aux)

    @functools.wraps(fun, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Nest:
        value, slope = both(*args, **kwargs)
        return (slope, value[1]) if has_aux else slope

    return gradient
