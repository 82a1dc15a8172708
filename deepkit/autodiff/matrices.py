"""Whole matrices of derivatives, and second derivatives: compositions of `jvp`, `vjp` and `vmap`.

With `with_value=True`, each gives the function's value first, and for a second derivative the
first derivative after it. With `has_aux=True`, the auxiliary result comes last.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

from deepkit.autodiff.batching import vmap
from deepkit.autodiff.transforms import Argnums, float_leaves, jvp, of_chosen, value_and_grad, vjp
from deepkit.core import nest
from deepkit.core.aliases import Function, Nest
from deepkit.core.errors import one_of
from deepkit.core.tensor import Tensor, TensorLike, live
from deepkit.core.variable import Transaction
from deepkit.ops.arrays.creation import eye
from deepkit.ops.arrays.shapes import split
from deepkit.ops.conversion import as_tensor


def _basis(like: Nest) -> Any:
    """Return a nest of stacks that together hold each unit vector of the nest `like` once."""
    leaves, structure = nest.flatten(like)
    *starts, total = itertools.accumulate((leaf.size for leaf in leaves), initial=0)
    rows = (eye(total, x.size, -start, x.dtype) for x, start in zip(leaves, starts, strict=True))
    return nest.unflatten(
        structure, (r.reshape(total, *x.shape) for r, x in zip(rows, leaves, strict=True))
    )


def _blocks(stack: Tensor, like: list[Tensor], axis: int) -> list[Tensor]:
    """Cut an axis that runs over `_basis(like)`, the first or the last, into the leaves' shapes."""
    cuts = list(itertools.accumulate(leaf.size for leaf in like[:-1]))
    return [
        part.reshape(x.shape + stack.shape[1:] if axis == 0 else stack.shape[:-1] + x.shape)
        for part, x in zip(split(stack, cuts, axis), like, strict=True)
    ]


def _with_aux(fun: Function, has_aux: bool) -> Function:
    return fun if has_aux else lambda *args, **kwargs: (fun(*args, **kwargs), None)


def _packed(
    lower: list[Any], wanted: Sequence[bool], aux: Nest, with_value: bool, has_aux: bool
) -> Nest:
    parts = (*(lower if with_value else ()), wanted, *([aux] if has_aux else ()))
    return parts if len(parts) > 1 else wanted


def _as_floats(x: Any) -> Any:
    points, structure = float_leaves(x)
    return nest.unflatten(structure, points)


def _along_each_axis(push: Function, x: Any) -> tuple[Any, Any]:
    """Map `push`, which returns `(slopes, shared)`, over all unit directions. They end up last."""
    shared = []

    def slopes(direction: Any) -> Nest:
        found, same_for_all = push(direction)
        shared.append(same_for_all)
        return found

    return vmap(slopes, out_axes=-1)(_basis(x)), shared[0]


def _by_columns(columns: Any, x: Any) -> Any:
    points, structure = nest.flatten(x)
    return nest.map_leaves(lambda c: nest.unflatten(structure, _blocks(c, points, -1)), columns)


def _jacobian(fun: Function, x: Any, mode: str) -> tuple[Any, Any, Any]:
    """Return the value, the Jacobian and the auxiliary result of `fun`, which has one."""
    points, structure = nest.flatten(x)
    if mode != "forward":
        with Transaction() as trial:
            value, pull_back, aux = vjp(fun, x, has_aux=True)
            ends, value_structure = nest.flatten(value)
            by_rows = mode == "reverse" or sum(y.size for y in ends) <= sum(x.size for x in points)
            if not by_rows:
                trial.writes.clear()  # the function runs again below, and should count once
        if by_rows:
            rows = [
                _blocks(stack, ends, 0) for stack in nest.leaves(vmap(pull_back)(_basis(value)))
            ]
            blocks = (nest.unflatten(structure, row) for row in zip(*rows, strict=True))
            return value, nest.unflatten(value_structure, blocks), aux

    def push(direction: Any) -> Any:
        value, slopes, aux = jvp(fun, (x,), (direction,), has_aux=True)
        return slopes, (value, aux)

    columns, (value, aux) = _along_each_axis(push, x)
    return value, _by_columns(columns, x), aux


def jacobian(
    fun: Function,
    argnums: Argnums = 0,
    has_aux: bool = False,
    *,
    with_value: bool = False,
    mode: str = "auto",
) -> Function:
    """Return a function that gives all first derivatives of `fun`, in shape `(*output, *input)`.

    For nests, each leaf of the output holds a nest like the input. `mode` is "forward" (by
    columns), "reverse" (by rows) or "auto" (whichever are fewer).

    >>> deepkit.jacobian(lambda x: x * x[0])(ops.array([2.0, 3.0])).tolist()
    [[4.0, 0.0], [3.0, 2.0]]
    """
    one_of("mode", mode, ("auto", "forward", "reverse"))

    @functools.wraps(fun, updated=())
    def matrix(*args: Any, **kwargs: Any) -> Nest:
        partial, x = of_chosen(_with_aux(fun, has_aux), argnums, args, kwargs)
        value, found, aux = _jacobian(partial, _as_floats(x), mode)
        return _packed([value], found, aux, with_value, has_aux)

    return matrix


def hessian(
    fun: Function, argnums: Argnums = 0, has_aux: bool = False, *, with_value: bool = False
) -> Function:
    """Return a function that gives all second derivatives, in shape `(*output, *input, *input)`.

    >>> deepkit.hessian(lambda x: x[0] ** 2 * x[1])(ops.array([2.0, 3.0])).tolist()
    [[6.0, 4.0], [4.0, 0.0]]
    """

    @functools.wraps(fun, updated=())
    def matrix(*args: Any, **kwargs: Any) -> Nest:
        partial, x = of_chosen(_with_aux(fun, has_aux), argnums, args, kwargs)

        def first(x: Any) -> Any:
            value, found, aux = _jacobian(partial, x, "reverse")
            return found, (value, aux)

        gradient, found, (value, aux) = _jacobian(first, _as_floats(x), "forward")
        return _packed([value, gradient], found, aux, with_value, has_aux)

    return matrix


def hvp(fun: Function, x: Any, v: Any, has_aux: bool = False, *, with_value: bool = False) -> Nest:
    """Return the Hessian of the scalar `fun` at `x` times `v`, without forming the Hessian.

    It is the derivative of the gradient along `v`. `x`, `v` and the result have the same shapes.

    >>> deepkit.hvp(lambda x: ops.sum(x**3), ops.array([1.0, 2.0]), ops.array([1.0, 10.0]))
    Tensor([  6., 120.])
    """

    def gradient_first(x: Any) -> Any:
        return value_and_grad(_with_aux(fun, has_aux), has_aux=True)(x)[::-1]

    gradient, product, (value, aux) = jvp(gradient_first, (x,), (v,), has_aux=True)
    return _packed([value, gradient], product, aux, with_value, has_aux)


def laplacian(
    fun: Function, argnums: Argnums = 0, has_aux: bool = False, *, with_value: bool = False
) -> Function:
    """Return a function that gives the sum of `fun`'s second derivatives along each input axis.

    That is the trace of the Hessian, for each element of the output, and has the output's shape.

    >>> deepkit.laplacian(lambda x: ops.sum(x**2))(ops.zeros(3))
    Tensor(6.)
    """

    @functools.wraps(fun, updated=())
    def total(*args: Any, **kwargs: Any) -> Any:
        partial, x = of_chosen(_with_aux(fun, has_aux), argnums, args, kwargs)
        x = _as_floats(x)

        def push_twice(direction: Any) -> Any:
            def slope(x: Any) -> Any:
                value, found, aux = jvp(partial, (x,), (direction,), has_aux=True)
                return found, (value, aux)

            first, second, shared = jvp(slope, (x,), (direction,), has_aux=True)
            return (first, second), shared

        (first, second), (value, aux) = _along_each_axis(push_twice, x)
        summed = nest.map_leaves(operator.methodcaller("sum", -1), second)
        return _packed([value, _by_columns(first, x)], summed, aux, with_value, has_aux)

    return total


def nesting_depth(x: TensorLike) -> int:
    """Return how many derivatives are being taken through `x` at this moment.

    >>> _ = deepkit.grad(deepkit.grad(lambda x: print(deepkit.nesting_depth(x)) or x))(1.0)
    2
    """
    tensor, depth = live(as_tensor(x)), 0
    while isinstance(tensor._value, Tensor):
        depth += tensor._level.is_derivative and tensor._level.is_open
        tensor = tensor._value
    return depth
