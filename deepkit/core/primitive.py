"""The primitive: one op's value, shape, derivatives and test samples, all in one place."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from deepkit.core.aliases import Params
from deepkit.core.dtypes import FLOAT, DType, as_dtype, is_half
from deepkit.core.levels import open_levels
from deepkit.core.tensor import EAGER, Shape, Tensor
from deepkit.core.watched import Watched

Rule = Callable[..., Any]

PRIMITIVES: list[Primitive] = []  # all that have samples; one generic test runs through them
BY_NAME: dict[str, Primitive] = {}  # for graphs that were written out as source


class Sample:
    """Arguments to test an op on. A tuple stands for random floats of that shape."""

    def __init__(
        self, *operands: Any, within: tuple[float, float] = (-2, 2), **params: Any
    ) -> None:
        self.operands, self.within, self.params = operands, within, params


class Primitive(Watched, unwatched="samples"):
    """An op that the levels interpret directly. All other ops are made of these.

    Each rule takes the operands and then the op's keyword parameters, after what is shown here:

    - `forward(xp, ...)` computes on arrays; `xp` is NumPy or CuPy.
    - `shape(...)` and `dtype(...)` describe the result. The dtype defaults to the first operand's.
    - `jvp(tangents, y, ...)` returns the tangent of the result `y`. A zero tangent is None.
    - `vjp(dy, wanted, y, ...)` returns a cotangent, or None, for each operand.
    - `record(wanted, ...)` may stand in for `vjp`, if the backward pass needs more than the
      operands and the result. It returns the result, and a function from `dy` to the cotangents.
    - `batch(...)` applies the op along a new first axis, of size 1 in operands that aren't mapped.

    An op without `jvp` and `vjp` has derivative zero. With `multiple=True` results, shapes,
    dtypes, tangents and cotangents are tuples. All rules but `forward` are written in ops, so they
    can themselves be differentiated, mapped and compiled.

    float16 and bfloat16 are widened to float32 for `forward`, and its result is rounded once. An
    op that only moves its numbers about says `keeps_halves=True`.
    """

    def __init__(
        self,
        name: str,
        *,
        forward: Rule,
        shape: Rule,
        dtype: Rule | None = None,
        jvp: Rule | None = None,
        vjp: Rule | None = None,
        record: Rule | None = None,
        batch: Rule | None = None,
        multiple: bool = False,
        keeps_halves: bool = False,
        samples: Sequence[Sample] = (),
    ) -> None:
        self.name, self.forward, self.shape, self.dtype = name, forward, shape, dtype
        self.jvp, self.vjp, self.record, self.batch = jvp, vjp, record, batch
        self.multiple, self.keeps_halves, self.samples = multiple, keeps_halves, samples
        BY_NAME[name] = self
        if samples:
            PRIMITIVES.append(self)

    def __call__(self, *operands: Tensor, **params: Any) -> Any:
        top = open_levels.get().default or EAGER
        for operand in operands:
            if operand._level.tag > top.tag:
                top = operand._level
        return top.apply(self, operands, params)

    def infer(self, operands: Sequence[Any], params: Params) -> list[tuple[Shape, DType]]:
        """Return each result's shape and dtype without computing it."""
        shape = self.shape(*operands, **params)
        dtype = self.dtype(*operands, **params) if self.dtype else None
        if not self.multiple:
            return [(tuple(shape), operands[0].dtype if dtype is None else as_dtype(dtype))]
        shapes, dtypes = shape, dtype or [None] * len(shape)
        return [
            (tuple(shape), operands[0].dtype if dtype is None else as_dtype(dtype))
            for shape, dtype in zip(shapes, dtypes, strict=True)
        ]

    def widens(self, x: Tensor) -> bool:
        """Say whether this operand must become float32 first."""
        return is_half(x.dtype) and not self.keeps_halves

    def in_float32(self, operands: Sequence[Tensor], params: Params) -> Any:
        """Apply the op to widened operands, and round what it gives."""
        wide = self(*(x.astype(FLOAT) if is_half(x.dtype) else x for x in operands), **params)
        pairs = zip(wide if self.multiple else [wide], self.infer(operands, params), strict=True)
        results = tuple(y.astype(dtype) for y, (_, dtype) in pairs)
        return results if self.multiple else results[0]

    def __repr__(self) -> str:
        return f"<primitive {self.name}>"


class Elementwise(Primitive):
    """An op applied to each element by itself, with NumPy's broadcasting.

    `slopes` holds one rule `(t, y, *operands)` per operand, which multiplies `t` by the slope of
    the result `y` in that operand. A diagonal Jacobian is its own transpose, so this one rule
    serves both modes. The engines undo the broadcasting.
    """

    def __init__(
        self,
        name: str,
        forward: Rule,
        *slopes: Rule | None,
        samples: Sequence[Sample],
        **rules: Any,
    ) -> None:
        def jvp(tangents: Sequence[Any], y: Tensor, *operands: Tensor) -> Tensor | None:
            pairs = zip(slopes, tangents, strict=True)
            return _total([slope(t, y, *operands) for slope, t in pairs if slope and t is not None])

        def vjp(dy: Tensor, wanted: Sequence[bool], y: Tensor, *operands: Tensor) -> list[Any]:
            shares = []
            for place, slope in enumerate(slopes):
                shares.append(slope(dy, y, *operands) if slope and wanted[place] else None)
            return shares

        super().__init__(
            name,
            forward=forward,
            shape=lambda *operands: broadcast_shapes(name, *(x.shape for x in operands)),
            jvp=jvp if slopes else None,
            vjp=vjp if slopes else None,
            batch=lambda *operands: self(*align_mapped(*operands)),
            samples=samples,
            **rules,
        )


class Linear(Primitive):
    """An op that is linear in each operand while the others stay fixed.

    `transposes` holds one rule `(dy, *operands, **params)` per operand, or None for an operand of
    indices. The JVP needs no rule: it is the op itself, with a tangent in the operand's place.
    """

    def __init__(self, name: str, *, transposes: Sequence[Rule | None], **rules: Any) -> None:
        def jvp(tangents: Sequence[Any], y: Tensor, *operands: Tensor, **params: Any) -> Any:
            return _total(
                [
                    self(*operands[:place], tangent, *operands[place + 1 :], **params)
                    for place, tangent in enumerate(tangents)
                    if tangent is not None
                ]
            )

        def vjp(dy: Tensor, wanted: Sequence[bool], y: Tensor, *args: Any, **params: Any) -> Any:
            pairs = zip(transposes, wanted, strict=True)
            return [rule(dy, *args, **params) if rule and want else None for rule, want in pairs]

        super().__init__(name, jvp=jvp, vjp=vjp, **rules)


def _total(terms: list[Tensor]) -> Tensor | None:
    return functools.reduce(operator.add, terms) if terms else None


@functools.lru_cache(maxsize=1024)
def broadcast_shapes(name: str, *shapes: Shape) -> Shape:
    """Return the shape that `shapes` broadcast to, or explain why op `name` can't combine them."""
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise ValueError(
            f"`{name}` can't combine the shapes {' and '.join(map(str, shapes))}. Counting from "
            "the last axis, the sizes must be equal, or one of them 1."
        ) from None


def align_mapped(*operands: Tensor) -> list[Tensor]:
    """Give operands one rank by adding axes just behind the mapped one, so that they broadcast."""
    rank = max(x.ndim for x in operands)
    return [x.reshape(x.shape[0], *[1] * (rank - x.ndim), *x.shape[1:]) for x in operands]
