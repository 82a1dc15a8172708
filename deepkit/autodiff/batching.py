"""`vmap`: a function written for one example, run on many at once without a loop."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from deepkit.configs.arguments import Axes
from deepkit.core import nest
from deepkit.core.aliases import Array, Function, Nest, Params
from deepkit.core.errors import user_line
from deepkit.core.levels import Level
from deepkit.core.primitive import Primitive
from deepkit.core.tensor import Tensor, lift, live
from deepkit.core.variable import Variable
from deepkit.ops.arrays import shapes
from deepkit.ops.arrays.shapes import broadcast_to, expand_dims, moveaxis
from deepkit.ops.conversion import as_tensor
from deepkit.symbolic import operation


class Batch(Level):
    """One `vmap`. Its tensors look like one example, and hold all of them along a first axis."""

    hides_numbers = True

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def one_of(self, examples: Tensor) -> Tensor:
        """Return a tensor that stands for each of `examples`."""
        tensor = lift(self, broadcast_to(examples, (self.size, *examples.shape[1:])))
        tensor.shape = examples.shape[1:]
        return tensor

    def all_of(self, tensor: Tensor) -> Tensor:
        """The reverse of `one_of`. A tensor that is the same for all examples is repeated."""
        tensor = live(tensor)
        if tensor._level is self:
            return self.lower(tensor)
        return broadcast_to(tensor, (self.size, *tensor.shape))

    def apply(self, primitive: Primitive, operands: Sequence[Tensor], params: Params) -> Any:
        if not self.is_open:
            raise TypeError("A tensor from inside `vmap` was kept and used afterwards. Return it.")
        primitive.infer(operands, params)  # so that a mistake is told in one example's shapes
        values = [x._value if x._level is self else expand_dims(x, 0) for x in operands]
        result = (primitive.batch or functools.partial(self._in_turn, primitive))(*values, **params)
        return tuple(map(self.one_of, result)) if primitive.multiple else self.one_of(result)

    def _in_turn(self, primitive: Primitive, *values: Tensor, **params: Any) -> Nest:
        """The batching rule of an op that has none."""
        each = [primitive(*(x[n % len(x)] for x in values), **params) for n in range(self.size)]
        return (
            [*map(shapes.stack, zip(*each, strict=True))]
            if primitive.multiple
            else shapes.stack(each)
        )

    def array(self, tensor: Tensor) -> Array:
        raise TypeError(
            f"The code at {user_line()} reads the numbers in a tensor, but inside `vmap` that "
            "stands for many examples at once. Use `ops.where` or `ops.cond` for a choice."
        )

    def write(self, variable: Variable, value: Tensor) -> bool:
        if value._level is self:
            raise TypeError(
                f"Inside `vmap`, each example would assign {variable.path!r} its own value. Return "
                "the values instead; call layers such as BatchNormalization with `training=False`."
            )
        return False


def vmap(fun: Function, in_axes: Nest = 0, out_axes: Nest = 0) -> Function:
    """Return a function that applies `fun` to each slice of its arguments, and stacks the results.

    `in_axes` names the axis to slice: one for all arguments, or one for each, with None for an
    argument that all share. `out_axes` says where that axis goes in the results. Keyword arguments
    are sliced along axis 0. A random draw inside `fun` is the same for all slices.

    >>> gradient = deepkit.grad(lambda w, x: (w * x) ** 2)
    >>> deepkit.vmap(gradient, in_axes=(None, 0))(1.0, ops.arange(3.0))
    Tensor([0., 2., 8.])
    """

    @functools.wraps(fun, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Nest:
        leaves, structure = nest.flatten((args, kwargs))
        axes = nest.leaves(nest.map_with_prefix(lambda _, axis: axis, args, in_axes, "in_axes"))
        axes += [0] * len(nest.leaves(kwargs))
        stacks = {
            place: _mapped_first(as_tensor(leaf), axis)
            for place, (leaf, axis) in enumerate(zip(leaves, axes, strict=True))
            if axis is not None and leaf is not None
        }
        sizes = [len(stack) for stack in stacks.values()]
        if len(set(sizes)) != 1:
            raise ValueError(
                f"`vmap` needs axes of one size to map over, but `in_axes={in_axes!r}` picks sizes "
                f"{sizes}. Use None for the arguments that all examples share."
            )
        with Batch(sizes[0]) as level:
            leaves = [level.one_of(stacks[n]) if n in stacks else x for n, x in enumerate(leaves)]
            args, kwargs = nest.unflatten(structure, leaves)
            returned = nest.map_leaves(
                lambda y: y if y is None else as_tensor(y), fun(*args, **kwargs)
            )
        return _stacked(level, returned, out_axes)

    return mapped


def _mapped_first(x: Tensor, axis: int) -> Tensor:
    if not -x.ndim <= axis < x.ndim:
        raise ValueError(
            f"`vmap` can't map axis {axis} of an argument of shape {x.shape}. Use None in "
            "`in_axes` for the arguments that all examples share."
        )
    return moveaxis(x, axis, 0)


def _stacked(level: Batch, results: Any, axes: Axes) -> Nest:
    def stack(result: Tensor | None, axis: int | None) -> Tensor | None:
        if result is None or axis is not None:
            return None if result is None else moveaxis(level.all_of(result), 0, axis)
        if live(result)._level is level:
            raise ValueError("`out_axes` is None for a result that differs between examples.")
        return result

    return nest.map_with_prefix(stack, results, axes, "out_axes")


def map_stacks(function: Callable[..., Sequence[Tensor]], stacks: Sequence[Tensor]) -> list[Tensor]:
    """`vmap` for batching rules, in which a stack of length 1 is shared by all examples."""
    size = next((len(stack) for stack in stacks if len(stack) != 1), 1)
    with Batch(size) as level:
        results = function(*(x[0] if len(x) != size else level.one_of(x) for x in stacks))
    return [level.all_of(result) for result in results]


@operation
def vectorized_map(function: Callable[[Nest], Nest], elements: Nest) -> Nest:
    """Apply `function` to all rows of `elements` at once: `vmap(function)(elements)`.

    >>> ops.vectorized_map(ops.sum, ops.ones((3, 2)))
    Tensor([2., 2., 2.])
    """
    return vmap(function)(elements)
