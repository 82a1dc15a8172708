"""Ops whose derivatives the user states."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from deepkit.autodiff.batching import map_stacks
from deepkit.autodiff.transforms import or_zeros, vjp
from deepkit.core import nest
from deepkit.core.aliases import Function, Nest
from deepkit.core.dtypes import is_float
from deepkit.core.levels import open_levels
from deepkit.core.operand import Operand
from deepkit.core.primitive import Primitive
from deepkit.core.tensor import Tensor
from deepkit.core.variable import Transaction
from deepkit.ops.arrays.creation import zeros_like
from deepkit.ops.arrays.shapes import match_mapped
from deepkit.ops.conversion import as_tensor, stop_gradient
from deepkit.symbolic import operation


def _checked(given: Nest, like: Sequence[Tensor], what: str) -> list[Tensor]:
    """Return what a user's rule gave, as one tensor for each of `like`. None stands for zeros."""
    parts = nest.leaves(given)
    if len(parts) != len(like):
        raise ValueError(f"{what} must return {len(like)} values, but returned {len(parts)}.")
    found = []
    for part, x in zip(parts, like, strict=True):
        if part is None or not is_float(x.dtype):
            part = zeros_like(x)
        part = as_tensor(part, None if hasattr(part, "dtype") else x.dtype)
        if (part.shape, part.dtype) != (x.shape, x.dtype):
            raise ValueError(
                f"{what} must return shape {x.shape} and dtype {x.dtype}, like the value that it "
                f"belongs to, but returned shape {part.shape} and dtype {part.dtype}."
            )
        found.append(part)
    return found


def transposed(
    linear: Callable[..., Sequence[Tensor]], like: Sequence[Tensor], at: Sequence[Tensor]
) -> list[Any]:
    """Apply the transpose of a linear function of tensors such as `like` to `at`.

    This turns a forward rule into a reverse one, and the other way round.
    """
    floats = [place for place, x in enumerate(like) if is_float(x.dtype)]

    def of_floats(*values: Tensor) -> list[Tensor]:
        given = dict(zip(floats, values, strict=True))
        return list(linear(*(given.get(n, zeros_like(x)) for n, x in enumerate(like))))

    _, pull_back = vjp(of_floats, *(zeros_like(like[place]) for place in floats))
    found = dict(zip(floats, pull_back(list(at)), strict=True))
    return [found.get(place) for place in range(len(like))]


class _Rule:
    """Gives the cotangents of a `custom_gradient` function's arguments."""

    def __init__(self, run: Function, identity: Any, pull_back: Function | None = None) -> None:
        self.run, self.identity = run, identity
        self.pull_back, self.tracer = pull_back, open_levels.get().default

    def __call__(self, arguments: Sequence[Tensor], cotangents: Sequence[Tensor]) -> list[Tensor]:
        pull_back = self.pull_back
        # Under another tracer, what it closed over is gone.
        if pull_back is None or open_levels.get().default is not self.tracer:
            with Transaction() as again:
                _, pull_back = self.run(*arguments)
                again.writes.clear()
        return pull_back(cotangents)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Rule) and self.identity == other.identity

    def __repr__(self) -> str:
        return "<custom gradient>"


def _attached_vjp(
    dy: Any, wanted: Sequence[bool], y: Any, *operands: Tensor, results: int, rule: _Rule
) -> Any:
    return [None] * results + rule(operands[results:], list(map(or_zeros, dy, y)))


def _attached_jvp(tangents: Nest, y: Any, *operands: Tensor, results: int, rule: _Rule) -> Any:
    arguments = operands[results:]
    tangents = list(map(or_zeros, tangents[results:], arguments))
    return transposed(lambda *cotangents: rule(arguments, cotangents), y, tangents)


def _attached_batch(*operands: Tensor, results: int, rule: _Rule) -> Any:
    def run(*arguments: Tensor) -> Any:
        def one(*given: Tensor) -> list[Tensor]:
            return _Rule(rule.run, None)(given[: len(arguments)], given[len(arguments) :])

        return None, lambda cotangents: map_stacks(one, [*arguments, *cotangents])

    return _attach(*match_mapped(*operands), results=results, rule=_Rule(run, [rule.identity]))


# Passes on its first operands, the results, and differentiates them by the others through `rule`.
_attach: Primitive = Primitive(
    "custom_gradient",
    forward=lambda xp, *operands, results, rule: operands[:results],
    shape=lambda *operands, results, rule: [x.shape for x in operands[:results]],
    dtype=lambda *operands, results, rule: [x.dtype for x in operands[:results]],
    jvp=_attached_jvp,
    vjp=_attached_vjp,
    batch=_attached_batch,
    keeps_halves=True,
    multiple=True,
)


def custom_gradient(f: Function) -> Function:
    """Give a function its own gradient. `f` returns its result and a function for the way back.

    That takes the result's cotangent, `upstream`, and returns one for each tensor among the
    arguments. Forward mode uses its transpose. What `f` closes over gets no gradient.

    >>> @ops.custom_gradient
    ... def straight_through_sign(x):
    ...     return ops.sign(x), lambda upstream: upstream
    >>> deepkit.value_and_grad(straight_through_sign)(-3.0)
    (Tensor(-1.), Tensor(1.))
    """
    name = getattr(f, "__name__", "the function")

    @functools.wraps(f)
    def with_rule(*args: Any, **kwargs: Any) -> Nest:
        leaves, structure = nest.flatten(args)
        places = [
            n
            for n, x in enumerate(leaves)
            if isinstance(x, (Operand, np.ndarray, np.generic, float))
        ]
        arguments = [as_tensor(leaves[place]) for place in places]

        def run(*tensors: Tensor) -> tuple[Any, Function]:
            given = dict(zip(places, tensors, strict=True))
            own = nest.unflatten(structure, (given.get(n, x) for n, x in enumerate(leaves)))
            returned = f(*own, **kwargs)
            if not (isinstance(returned, tuple) and len(returned) == 2 and callable(returned[1])):
                raise TypeError(f"`{name}` must return a pair: its result and a gradient function.")
            result, backward = returned

            def pull_back(cotangents: Sequence[Tensor]) -> list[Tensor]:
                upstream = nest.unflatten(nest.flatten(result)[1], cotangents)
                shares = _call_backward(backward, upstream, own)
                if len(nest.leaves(shares)) == len(leaves):  # also one for each int or string
                    shares = [nest.leaves(shares)[place] for place in places]
                return _checked(shares, tensors, f"The gradient function of `{name}`")

            return result, pull_back

        result, pull_back = run(*arguments)
        values, result_structure = nest.flatten(result)
        rule = _Rule(run, getattr(f, "__code__", name), pull_back)
        attached = _attach(*map(stop_gradient, values), *arguments, results=len(values), rule=rule)
        return nest.unflatten(result_structure, attached)

    return operation(with_rule)


def _call_backward(backward: Function, upstream: Any, args: Sequence[Any]) -> Any:
    """Call it in the way that it was written: for JAX, for TensorFlow, or for all of Keras."""
    parameters = list(inspect.signature(backward).parameters.values())
    if any(p.name == "upstream" and p.kind == p.KEYWORD_ONLY for p in parameters):
        return backward(*args, upstream=upstream)
    takes_several = len(parameters) > 1 or any(p.kind == p.VAR_POSITIONAL for p in parameters)
    return (
        backward(*upstream)
        if takes_several and isinstance(upstream, (tuple, list))
        else backward(upstream)
    )


def define_op(
    name: str,
    forward: Function,
    *,
    jvp: Function | None = None,
    vjp: Function | None = None,
    shape: Function | None = None,
) -> Function:
    """Make an op of a function on NumPy arrays, which returns an array or a tuple of arrays.

    `jvp(tangents, result, *operands)` gets a tangent for each operand and returns the result's.
    `vjp(cotangent, result, *operands)` returns a cotangent for each operand. Give one or both: a
    missing one is the other's transpose. Written in ops, they give every higher order too.

    A trace needs the result's shape. Unless `shape(*operands)` gives that (the dtype is then the
    first operand's), `forward` is tried on ones.

    >>> cube = deepkit.define_op("cube", lambda x: x**3, vjp=lambda dy, y, x: dy * 3 * x**2)
    >>> deepkit.jvp(deepkit.grad(cube), (2.0,), (1.0,))
    (Tensor(12.), Tensor(12.))
    """
    if jvp is None and vjp is None:
        raise TypeError(f"The op {name!r} needs a `jvp` rule, a `vjp` rule or both.")
    has_several: list[bool] = []  # known after the first run

    def as_tuple(result: Nest, is_single: bool) -> tuple[Any, ...]:
        has_several[:] = [not is_single]
        return (result,) if is_single else tuple(result)

    def packed(parts: Sequence[Tensor]) -> Nest:
        return tuple(parts) if has_several[0] else parts[0]

    def compute(xp: ModuleType, *arrays: Any) -> tuple[Any, ...]:
        result = forward(*(array.copy() for array in arrays))  # it may write to them, or keep them
        return tuple(map(xp.array, as_tuple(result, not isinstance(result, (tuple, list)))))

    @functools.cache
    def tried(*specs: Any) -> list[Any]:
        with np.errstate(all="ignore"):
            return [(y.shape, y.dtype) for y in compute(np, *(np.ones(*spec) for spec in specs))]

    def specs(*operands: Tensor) -> list[Any]:
        if shape is None:
            return tried(*((x.shape, x.dtype) for x in operands))
        given = shape(*operands)
        is_single = not any(isinstance(size, (tuple, list)) for size in given)
        return [(each, operands[0].dtype) for each in as_tuple(given, is_single)]

    def push(tangents: Sequence[Any], y: Any, *operands: Tensor) -> list[Any]:
        tangents = tuple(map(or_zeros, tangents, operands))
        if jvp is None:
            return transposed(lambda *dy: pull(dy, None, y, *operands), y, tangents)
        return _checked(jvp(tangents, packed(y), *operands), y, f"The jvp rule of {name!r}")

    def pull(dy: Sequence[Any], wanted: Any, y: Any, *operands: Tensor) -> list[Any]:
        dy = tuple(map(or_zeros, dy, y))
        if vjp is None:
            return transposed(lambda *tangents: push(tangents, y, *operands), operands, dy)
        return _checked(
            vjp(packed(dy), packed(y), *operands), operands, f"The vjp rule of {name!r}"
        )

    primitive = Primitive(
        f"user:{name}",  # kernels go by name, and must not take it for a built-in op
        forward=compute,
        shape=lambda *operands: [each for each, _ in specs(*operands)],
        dtype=lambda *operands: [dtype for _, dtype in specs(*operands)],
        jvp=push,
        vjp=pull,
        keeps_halves=True,
        multiple=True,
    )

    def op(*operands: Any) -> Nest:
        return packed(primitive(*map(as_tensor, operands)))

    op.__name__, op.__doc__ = name, forward.__doc__
    return operation(op)
