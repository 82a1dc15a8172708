"""Reshaping and transposing by a pattern of named axes, in the notation of einops."""

from __future__ import annotations

import math
import re

from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops.arrays import shapes
from deepkit.ops.conversion import as_tensor
from deepkit.symbolic import operation


def _groups(side: str, dots: list[str]) -> list[list[str]]:
    """Return the names that make up each axis. `dots` are the names that `...` stands for."""
    words = re.findall(r"\([^()]*\)|[^\s()]+", side.replace("...", f" {' '.join(dots)} "))
    return [[name for name in re.findall(r"\w+", word) if name != "1"] for word in words]


@operation
def rearrange(tensor: TensorLike, pattern: str, **axes_lengths: int) -> Tensor:
    """Name the axes on the left of `->`, and order them anew on the right.

    Brackets make one axis of several; give all but one of their sizes by name. `1` is an axis of
    size 1, and `...` stands for any further axes.

    >>> ops.rearrange(ops.ones((2, 5, 12)), "b t (h d) -> b h t d", h=3).shape
    (2, 3, 5, 4)
    """
    x, side = as_tensor(tensor), r"(?:[\w\s]|\.\.\.|\((?:[\w\s]|\.\.\.)*\))*"
    if not re.fullmatch(f"{side}->{side}", pattern):
        raise ValueError(f"`rearrange` can't read {pattern!r}. Write it like 'b h w -> b (h w)'.")
    left, right = pattern.split("->")
    dots = [f"_dots{n}" for n in range(x.ndim - len(_groups(left, [])))] if "..." in left else []
    before, after = _groups(left, dots), _groups(right, dots)
    names, order = ([name for group in groups for name in group] for groups in (before, after))
    if (
        len(before) != x.ndim
        or sorted(set(names)) != sorted(names)
        or sorted(names) != sorted(order)
    ):
        raise ValueError(
            f"The left of {pattern!r} must name the {x.ndim} axes of shape {x.shape}, and each "
            "name must occur once on each side."
        )
    if not set(axes_lengths) <= set(names):
        raise ValueError(f"{pattern!r} has no axis {min(set(axes_lengths) - set(names))!r}.")
    sizes = dict(axes_lengths)
    for group, size in zip(before, x.shape, strict=True):
        unknown = [name for name in group if name not in sizes]
        known = math.prod(sizes.get(name, 1) for name in group)
        sizes |= dict.fromkeys(unknown, size // max(known, 1))
        if len(unknown) > 1 or math.prod(sizes[name] for name in group) != size:
            raise ValueError(
                f"In {pattern!r}, ({' '.join(group)}) has size {size}. Give all but one of its "
                f"sizes, such that they divide it; got {axes_lengths}."
            )
    x = shapes.transpose(x.reshape([sizes[n] for n in names]), [names.index(n) for n in order])
    return x.reshape([math.prod(sizes[name] for name in group) for group in after])
