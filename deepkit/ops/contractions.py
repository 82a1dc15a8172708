"""Sums of products over named axes. Each comes down to `transpose`, `reshape` and `matmul`."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from deepkit.configs.arguments import axes_of, axis_of
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops.arrays import diagonals, shapes
from deepkit.ops.conversion import as_tensor, promote
from deepkit.ops.products import matmul, promote_factors
from deepkit.ops.reducing import reductions
from deepkit.symbolic import operation

Label = str | int  # a letter, or a number for an axis that has no letter


class _Term(NamedTuple):
    x: Tensor
    labels: list[Label]

    def size(self, labels: Sequence[Label]) -> list[int]:
        return [self.x.shape[self.labels.index(label)] for label in labels]

    def ordered(self, labels: Sequence[Label]) -> Tensor:
        return shapes.transpose(self.x, [self.labels.index(label) for label in labels])

    def summed(self, keep: set[Label]) -> _Term:
        """Add up over the axes that nothing else mentions."""
        axes = [axis for axis, label in enumerate(self.labels) if label not in keep]
        total = reductions.sum(self.x, axes).astype(self.x.dtype) if axes else self.x
        return _Term(total, [label for label in self.labels if label in keep])


def _contract(a: _Term, b: _Term, keep: set[Label]) -> _Term:
    """Multiply two terms and add up over the labels that aren't kept, as one `matmul`."""
    a, b = a.summed(keep | set(b.labels)), b.summed(keep | set(a.labels))
    batch = [label for label in a.labels if label in b.labels and label in keep]
    inner = [label for label in a.labels if label not in keep]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    stack, depth = a.size(batch), math.prod(a.size(inner))
    left = a.ordered(batch + rows + inner).reshape(*stack, math.prod(a.size(rows)), depth)
    right = b.ordered(batch + inner + columns).reshape(*stack, depth, math.prod(b.size(columns)))
    product = matmul(left, right) if inner else left * right
    return _Term(product.reshape(stack + a.size(rows) + b.size(columns)), batch + rows + columns)


def _labels(word: str, dots: int) -> list[Label]:
    """Spell out `...` as `dots` numbers, counted from the right so that they broadcast."""
    before, _, after = word.partition("...")
    return [*before, *range(-dots, 0), *after]


def _parse(subscripts: str, operands: list[Tensor]) -> tuple[list[_Term], list[Label]]:
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    words = left.split(",")
    if not all(re.fullmatch(r"[^\W\d_]*(\.\.\.)?[^\W\d_]*", word) for word in [*words, right]):
        raise ValueError(
            f"`einsum` can't read {subscripts!r}. Give each operand a letter for each axis and at "
            "most one `...`, as in 'bij,bjk->bik'."
        )
    if len(words) != len(operands):
        raise ValueError(f"{subscripts!r} names {len(words)} operands, but got {len(operands)}.")
    terms = []
    for word, x in zip(words, operands, strict=True):
        dots = x.ndim - len(word.replace("...", ""))
        if dots < 0 or (dots and "..." not in word):
            raise ValueError(
                f"In {subscripts!r}, {word!r} stands for {x.ndim - dots} axes, but that operand "
                f"has shape {x.shape}."
            )
        terms.append(_Term(x, _labels(word, dots)))
    if not arrow:
        right = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    letters = right.replace("...", "")
    if len(set(letters)) < len(letters) or not set(letters) <= set(left):
        raise ValueError(
            f"In {subscripts!r}, each letter of the result must occur once, and in some operand."
        )
    widest = max(sum(type(label) is int for label in term.labels) for term in terms)
    return terms, _labels(right, widest if "..." in right else 0)


def _sizes(subscripts: str, terms: list[_Term]) -> dict[Label, int]:
    sizes: dict[Label, int] = {}
    for x, labels in terms:
        for label, size in zip(labels, x.shape, strict=True):
            known = sizes.get(label, 1)
            if len({known, size} - {1}) > 1 or size != x.shape[labels.index(label)]:
                raise ValueError(
                    f"In {subscripts!r}, {label if isinstance(label, str) else '...'!r} stands for "
                    f"axes of size {known} and {size}. The operands have the shapes "
                    f"{', '.join(str(term.x.shape) for term in terms)}."
                )
            sizes[label] = size if known == 1 else known
    return sizes


def _plain(term: _Term, sizes: dict[Label, int]) -> _Term:
    """Take the diagonal where a label repeats, and drop the axes that only broadcast."""
    x, labels = term
    for label in term.labels:
        while labels.count(label) > 1:
            first = labels.index(label)
            second = labels.index(label, first + 1)
            x = diagonals.diagonal(x, 0, first, second)
            labels = [each for n, each in enumerate(labels) if n not in (first, second)] + [label]
    labels = [label for label, n in zip(labels, x.shape, strict=True) if n == sizes[label]]
    return _Term(x.reshape([sizes[label] for label in labels]), labels)


@operation
def einsum(subscripts: str, *operands: TensorLike, optimize: Any = True) -> Tensor:
    """Multiply operands whose axes are named by letters, and sum over those the result lacks.

    `...` stands for any further axes, which broadcast. Without `->` the result has the letters that
    occur once, in alphabetical order. Of several operands, the pair with the smallest product is
    multiplied first; with `optimize=False` they go from left to right.

    >>> ops.einsum("ij,j->i", [[1, 2], [3, 4]], [1, 10])
    Tensor([21, 43])
    """
    if not isinstance(subscripts, str) or not operands:
        raise TypeError("`einsum` takes subscripts and then operands: einsum('ij,j->i', a, b).")
    terms, output = _parse(subscripts, promote_factors(*operands))
    sizes = _sizes(subscripts, terms)
    terms = [_plain(term, sizes) for term in terms]

    def needed_after(pair: tuple[int, int]) -> set[Label]:
        return set(output).union(*(t.labels for n, t in enumerate(terms) if n not in pair))

    def result_size(pair: tuple[int, int]) -> int:
        labels = {label for n in pair for label in terms[n].labels}
        return math.prod(sizes[label] for label in labels & needed_after(pair))

    while len(terms) > 1:
        pairs = itertools.combinations(range(len(terms)), 2)
        first, second = pair = min(pairs, key=result_size) if optimize else (0, 1)
        terms[first] = _contract(terms[first], terms[second], needed_after(pair))
        del terms[second]
    return terms[0].summed(set(output)).ordered(output)


@operation
def tensordot(x1: TensorLike, x2: TensorLike, axes: Any = 2) -> Tensor:
    """Sum products over the last `axes` axes of `x1` and the first of `x2`, or over two lists.

    >>> ops.tensordot(ops.ones((2, 3, 4)), ops.ones((3, 5)), axes=[[1], [0]]).shape
    (2, 4, 5)
    """
    a, b = promote(x1, x2)
    ours, theirs = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    ours, theirs = axes_of(ours, a.ndim), axes_of(theirs, b.ndim)
    if [a.shape[axis] for axis in ours] != [b.shape[axis] for axis in theirs]:
        raise ValueError(
            f"Axes {ours} of shape {a.shape} are summed against axes {theirs} of shape {b.shape}, "
            "so their sizes must be equal."
        )
    shared = dict(zip(theirs, ours, strict=True))
    left = _Term(a, [*range(a.ndim)])
    right = _Term(b, [shared.get(axis, a.ndim + axis) for axis in range(b.ndim)])
    return _contract(left, right, {*left.labels, *right.labels} - set(ours)).x


@operation
def dot(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Sum products over the last axis of `x1` and the last but one of `x2`, or its only one.

    >>> ops.dot([1, 2], [3, 4])
    Tensor(11)
    """
    a, b = promote(x1, x2)
    return tensordot(a, b, (-1, max(b.ndim - 2, 0))) if a.ndim and b.ndim else a * b


@operation
def inner(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Sum products over the last axis of both.

    >>> ops.inner([[1, 2], [3, 4]], [1, 1])
    Tensor([3, 7])
    """
    a, b = promote(x1, x2)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@operation
def vdot(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Return the dot product of the flattened operands.

    >>> ops.vdot([[1, 2]], [[3], [4]])
    Tensor(11)
    """
    return dot(*(x.reshape(x.size) for x in promote(x1, x2)))


@operation
def outer(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Return the matrix `x1[i] * x2[j]` of the flattened operands.

    >>> ops.outer([1, 2], [1, 10]).tolist()
    [[1, 10], [2, 20]]
    """
    a, b = promote(x1, x2)
    return a.reshape(a.size, 1) * b.reshape(b.size)


@operation
def kron(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Return the Kronecker product: a copy of `x2` for each element of `x1`, scaled by it.

    >>> ops.kron([1, 10], [1, 2])
    Tensor([ 1,  2, 10, 20])
    """
    a, b = promote(x1, x2)
    rank = max(a.ndim, b.ndim)
    blocks, within = ((1,) * (rank - x.ndim) + x.shape for x in (a, b))
    a = a.reshape([size for count in blocks for size in (count, 1)])
    b = b.reshape([size for count in within for size in (1, count)])
    return (a * b).reshape([m * n for m, n in zip(blocks, within, strict=True)])


@operation
def cross(
    x1: TensorLike,
    x2: TensorLike,
    axisa: int = -1,
    axisb: int = -1,
    axisc: int = -1,
    axis: int | None = None,
) -> Tensor:
    """Return the cross product of vectors of 3 elements; for two of 2, its third element alone.

    The vectors lie along `axisa`, `axisb` and, in the result, `axisc`. `axis` sets all three.

    >>> ops.cross([1, 0, 0], [0, 1, 0])
    Tensor([0, 0, 1])
    """
    if axis is not None:
        axisa = axisb = axisc = axis
    u, v = _components(x1, axisa), _components(x2, axisb)
    third = u[0] * v[1] - u[1] * v[0]
    if len(u) == len(v) == 2:
        return third
    u, v = [*u, 0], [*v, 0]
    return shapes.stack([u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], third], axisc)


def _components(x: TensorLike, axis: int) -> list[Any]:
    x = as_tensor(x)
    if x.shape[axis_of(axis, x.ndim)] not in (2, 3):
        raise ValueError(
            f"`cross` takes vectors of 2 or 3 elements, but got axis {axis} of shape {x.shape}."
        )
    return list(shapes.moveaxis(x, axis, 0))
