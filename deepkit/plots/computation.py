"""Backpropagation, drawn: each op of a function with its value and its gradient."""

from __future__ import annotations

import collections
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from deepkit import ops
from deepkit.autodiff.reverse import Record, history, sweep
from deepkit.autodiff.tape import GradientTape
from deepkit.core.aliases import Function, Nest
from deepkit.core.dtypes import is_float
from deepkit.core.errors import one_of
from deepkit.core.tensor import Tensor
from deepkit.core.variable import Substitution, Variable
from deepkit.plots.diagram import Box, Diagram, Line, draw
from deepkit.plots.style import GRADIENT, PANEL, WEIGHTS

_MOST_NUMBERS = 6


def _numbers(tensor: Tensor) -> str:
    """Return a few numbers as they are, and many as their shape and length."""
    array = tensor.numpy()
    if array.size > _MOST_NUMBERS:
        return f"{array.shape}, norm {np.linalg.norm(array.astype('float64').ravel()):.3g}"
    digits = 3 if array.ndim else 4
    text = np.array2string(array, formatter={"float": lambda x: f"{x + 0:.{digits}g}"})
    return " ".join(text.split())


def _argument_names(fun: Function, count: int) -> list[str]:
    try:
        parameters = inspect.signature(fun).parameters.values()
    except ValueError:
        parameters = {}.values()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [*names, *(f"x{n}" for n in range(len(names), count))][:count]


def computation_graph(fun: Function, *args: Any, rankdir: str = "LR") -> Any:
    """Draw the ops of `fun(*args)`, each with its value and the result's gradient by that value.

    The gradient is that of the result's sum. Python numbers, float arrays and the trainable
    Variables that `fun` uses get one. `values` lists `(name, value, gradient)` for those and for
    each op. An op that is made of others, such as `mean`, shows as its parts.

    >>> for row in deepkit.plots.computation_graph(lambda x, y: x * y, 2, 5).values:
    ...     print(*row)
    x 2.0 5.0
    y 5.0 2.0
    multiply 10.0 1.0
    """
    one_of("rankdir", rankdir, ("TB", "BT", "LR", "RL"))
    args = tuple(map(_as_argument, args))
    with Substitution(), GradientTape() as tape:
        starts = {
            name: x
            for name, x in zip(_argument_names(fun, len(args)), args, strict=True)
            if isinstance(x, (Tensor, Variable)) and is_float(x.dtype)
        }
        tape.watch(starts)
        result = fun(*args)
        result = result.value if isinstance(result, Variable) else result
    level = tape._started()
    if not isinstance(result, Tensor) or (end := level.record(result)) is None:
        raise TypeError(
            "The function must return one float tensor that it computes from its arguments with "
            f"`deepkit.ops` and operators, but returned {result!r}."
        )
    given = {x: name for name, x in starts.items()}
    leaves = {r: (given.get(x) or getattr(x, "path", "input"), x) for x, r in level.watched.items()}
    records = history([end, *(level.watched[x] for x in given)])
    gradients = sweep([(end, ops.ones_like(result))], records)

    folded = _reductions(records)
    diagram, places, rows = Diagram(), dict[Record | None, int](), []
    for record, gradient in zip(records, gradients, strict=True):
        if record in folded.values():
            continue
        shown = folded.get(record, record)
        name, _, operands = _described(shown, leaves)
        value = _described(record, leaves)[1]
        sources = [
            places[parent] if parent else diagram.add(Box([Line(_numbers(operand))]))
            for parent, operand in zip(shown.parents, operands, strict=True)
        ]
        lines = [Line(name, weight="bold")]
        if not isinstance(value, tuple):  # several results follow in boxes of their own
            gradient = ops.zeros_like(value) if gradient is None else gradient
            lines += [
                Line(f"value {_numbers(value)}"),
                Line(f"grad {_numbers(gradient)}", GRADIENT),
            ]
            rows.append((name, value.numpy(), gradient.numpy()))
        fill = PANEL if record.parents else WEIGHTS if isinstance(value, Variable) else "white"
        places[record] = diagram.add(Box(lines, fill), sources)
    figure = draw(diagram, rankdir, "curved", 130, in_pyplot=True)
    figure.values = rows
    return figure


def _as_argument(x: Nest) -> Any:
    if type(x) in (int, float):
        return ops.convert_to_tensor(float(x))
    if isinstance(x, Tensor) and is_float(x.dtype):
        return ops.convert_to_tensor(x.numpy())  # a copy, since one tensor may be given twice
    is_numbers = isinstance(x, (np.ndarray, np.generic, list))
    return ops.convert_to_tensor(x) if is_numbers else x


def _reductions(records: list[Record]) -> dict[Record, Any]:
    """`ops.sum` is a sum that keeps its axes and then a reshape. Map the latter to the former."""

    def name(record: Any) -> str:
        return record.step[0].name if isinstance(record.step, tuple) else ""

    uses = collections.Counter(parent for record in records for parent in record.parents)
    reshapes = {record: record.parents[0] for record in records if name(record) == "reshape"}
    kinds = ("sum", "max", "min", "prod")
    return {
        r: parent for r, parent in reshapes.items() if name(parent) in kinds and uses[parent] == 1
    }


def _described(record: Record, leaves: dict[Record, Any]) -> tuple[str, Any, Sequence[Any]]:
    """Return a record's name, its value, and its operands' values."""
    if record.step is None:
        name, source = leaves[record]
        return name, source, ()
    if type(record.step) is int:
        (parent,) = record.parents
        assert parent is not None
        return f"result {record.step}", parent.step[3][record.step], [None]
    primitive, operands, _, result, _ = record.step
    return primitive.name, tuple(result) if primitive.multiple else result, operands
