"""`scan`: a loop over the rows of stacks. Eagerly it is Python's, and in a trace one op."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from deepkit.autodiff.loops import Loop, in_python, run_loop
from deepkit.autodiff.subgraphs import Packing
from deepkit.configs.arguments import integer
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.tensor import Tensor
from deepkit.core.tracer import Tracer, current_tracer
from deepkit.ops.arrays import creation
from deepkit.ops.conversion import cast
from deepkit.symbolic import operation


def _length(stacks: list[Tensor], length: int | None) -> int:
    lengths = [len(stack) if stack.ndim else None for stack in stacks]
    lengths += [] if length is None else [integer("length", length, 0)]
    if len(set(lengths)) != 1 or lengths[0] is None:
        raise ValueError(
            "`scan` steps along the first axis of `xs`, or `length` times, so these must agree. "
            f"But `xs` has the shapes {[stack.shape for stack in stacks]}, and `length={length}`."
        )
    return lengths[0]


@operation
def scan(
    f: Callable[[Any, Any], Any],
    init: Nest,
    xs: Nest = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
) -> tuple[Any, Any]:
    """Run `carry, y = f(carry, x)` for each row `x` of `xs`. Return the last carry and all `y`.

    `init`, `xs` and `y` may be nests, and the carry must keep its shapes and dtypes. With
    `reverse`, the rows are taken from the end, but each `y` stays at its row's place. A compiled
    scan is a loop, unless `unroll` is True or at least the length.

    >>> ops.scan(lambda total, x: (total + x, total), 0.0, ops.array([1.0, 2.0, 3.0]))
    (Tensor(6.), Tensor([0., 1., 3.]))
    """
    stacks = Packing(xs)
    length = _length(stacks.tensors, length)
    if not isinstance(unroll, bool) and 1 < integer("unroll", unroll) < length:
        raise NotImplementedError(
            f"A scan is a loop or is unrolled whole, so `unroll={unroll}` can't work."
        )
    if any(type(leaf) in (int, float) for leaf in nest.leaves(init)):
        init = settled_types(
            lambda carry: f(
                carry, stacks.pack([creation.zeros(x.shape[1:], x.dtype) for x in stacks.tensors])
            )[0],
            init,
        )
    carry, outputs = Packing(init), list[Packing]()
    count = len(carry.tensors)

    def step(*given: Tensor) -> list[Tensor]:
        returned = f(carry.pack(given[:count]), stacks.pack(given[count:]))
        if not isinstance(returned, (tuple, list)) or len(returned) != 2:
            raise TypeError(
                "The function in `scan` must return a pair: (carry, y). `y` may be None."
            )
        outputs[:] = [Packing(returned[1])]
        return [*carry.unpack(returned[0], "The carry"), *outputs[0].tensors]

    as_loop = functools.partial(run_loop, step, carry.tensors, stacks.tensors, length, reverse)
    found = None if length else as_loop()
    if length and (tracer := current_tracer()) and unroll is not True and unroll < max(length, 2):
        found = tracer.trace_once([f], as_loop)
    if found is None:
        found = in_python(step, carry.tensors, stacks.tensors, Loop(count, 0, length, reverse))
    return carry.pack(found[:count]), outputs[0].pack(found[count:])


def settled_types(advance: Callable[[Nest], Nest], start: Any) -> Nest:
    """Give the bare numbers in a loop's first state the dtypes that one step turns them into."""
    leaves, structure = nest.flatten(start)
    try:
        with Tracer():  # nothing is computed or assigned
            after = nest.leaves_like(
                structure, advance(Packing(start).pack(Packing(start).tensors)), ""
            )
    except (TypeError, ValueError):  # the real run either manages, or explains
        return start
    pairs = zip(leaves, after, strict=True)
    return nest.unflatten(
        structure,
        [
            cast(x, y.dtype) if type(x) in (int, float) and isinstance(y, Tensor) else x
            for x, y in pairs
        ],
    )
