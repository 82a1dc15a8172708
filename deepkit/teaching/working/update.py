"""An optimizer's update of one number, as formulas. They are read off the ops that it runs."""

from __future__ import annotations

import itertools
import string
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from deepkit.core.graph import Value
from deepkit.core.primitive import Elementwise
from deepkit.core.tensor import Tensor, innermost, wrap
from deepkit.core.tracer import Tracer
from deepkit.core.variable import Variable, stored
from deepkit.optimizers.optimizer import Optimizer
from deepkit.teaching.pages import number
from deepkit.teaching.watching import numbers

# Each with how tightly it binds.
_INFIX = {"add": ("+", 1), "subtract": ("-", 1), "multiply": ("*", 2), "divide": ("/", 2)}
_INFIX |= {"power": ("**", 4), "greater": (">", 0), "less": ("<", 0), "equal": ("==", 0)}
_NEGATED, _ATOM = 3, 5
_UNSEEN = ("broadcast", "cast", "reshape", "stop_gradient")
_LONGEST = 44  # characters; a longer term gets a line and a letter of its own
_SHORT_NAMES = {"iteration": "steps", "learning_rate": "rate"}


class Line(NamedTuple):
    name: str
    formula: str
    with_numbers: str
    value: float


class Update(NamedTuple):
    optimizer: str
    weight: Variable
    place: tuple[int, ...]
    given: dict[str, float]
    lines: list[Line]  # the last is the weight's new value


class _Term(NamedTuple):
    formula: str
    with_numbers: str
    binding: int = _ATOM

    def within(self, binding: int) -> _Term:
        return _written("({})", [self]) if self.binding < binding else self


def _written(pattern: str, terms: Sequence[_Term], binding: int = _ATOM) -> _Term:
    formula = pattern.format(*(term.formula for term in terms))
    return _Term(formula, pattern.format(*(term.with_numbers for term in terms)), binding)


class _Writer:
    def __init__(self, value_at: Callable[[Value], float], names: dict[Value, str]) -> None:
        self.value_at, self.names, self.lines = value_at, names, list[Line]()
        self.given: dict[str, float] = {}
        letters = (c for c in string.ascii_lowercase if c not in "gw")
        self._letters = itertools.chain(letters, (f"t{n}" for n in itertools.count()))

    def _atom(self, x: Value, name: str | None = None) -> _Term:
        digits = number(value := self.value_at(x), 4)
        digits = f"({digits})" if value < 0 else digits
        return _Term(name or digits, digits)

    def define(self, x: Value, name: str, term: _Term | None = None) -> _Term:
        self.lines.append(Line(name, *(term or self.term(x))[:2], self.value_at(x)))
        self.names[x] = name
        return self._atom(x, name)

    def term(self, x: Value) -> _Term:
        if x in self.names or (node := x.node) is None:
            if x.node is None and x in self.names:
                self.given[self.names[x]] = self.value_at(x)
            return self._atom(x, self.names.get(x))
        if node.name in _UNSEEN and node.inputs[0].size in (1, x.size):
            return self.term(node.inputs[0])
        if not isinstance(node.primitive, Elementwise):  # it takes in other numbers than this one
            return self.define(x, next(self._letters), _written(f"{node.name}(...)", []))
        terms = [
            self.define(each, next(self._letters), term) if len(term.formula) > _LONGEST else term
            for each in node.inputs
            for term in [self.term(each)]
        ]
        if node.name in _INFIX:
            sign, binding = _INFIX[node.name]
            sides = terms[0].within(binding + (sign == "**")), terms[1].within(binding + 1)
            return _written("{}**{}" if sign == "**" else f"{{}} {sign} {{}}", sides, binding)
        if node.name == "negative":
            return _written("-{}", [terms[0].within(_NEGATED)], _NEGATED)
        if node.name == "square":
            return _written("{}**2", [terms[0].within(_ATOM)], _INFIX["power"][1])
        return _written(f"{node.name}({', '.join(['{}'] * len(terms))})", terms)


def traced_update(
    optimizer: Optimizer,
    pairs: Sequence[tuple[Variable, Tensor]],
    weight: Variable,
    place: tuple[int, ...],
) -> tuple[Update, dict[Variable, Tensor]]:
    """Return the working for one number, and what the optimizer would assign to each variable."""
    with Tracer() as tracer:
        stand_ins = [tracer.argument(g.shape, g.dtype) for _, g in pairs]
        optimizer.apply(stand_ins, [w for w, _ in pairs])
    known = {x: wrap(innermost(g)) for x, (_, g) in zip(tracer.arguments, pairs, strict=True)}
    known |= {x: stored(variable) for variable, x in tracer.reads.items()}
    written = {variable: tracer.value_of(x) for variable, x in tracer.writes.items()}

    def computed(x: Value) -> Tensor:
        result = tracer.compute(x, known)
        assert result is not None
        return result

    def value_at(x: Value) -> float:
        array = numbers(computed(x))
        return float(
            np.broadcast_to(array, weight.shape)[place] if array.size > 1 else array.item()
        )

    def short(variable: Variable) -> str:
        name = variable.name.removeprefix(f"{weight.path.replace('/', '_')}_")
        return "w" if variable is weight else _SHORT_NAMES.get(name, name)

    names = {x: short(variable) for variable, x in tracer.reads.items()}
    names |= {x: "g" for x, (w, _) in zip(tracer.arguments, pairs, strict=True) if w is weight}
    writer = _Writer(value_at, names)
    needed = {
        y for node in tracer.graph([]).between([], [written[weight]]).nodes for y in node.outputs
    }
    for variable, x in written.items():
        is_own = variable.shape == weight.shape and short(variable) != variable.name
        if x in needed and is_own and variable is not weight:
            writer.define(x, f"new_{short(variable)}")
    writer.define(written[weight], "new_w")
    update = Update(type(optimizer).__name__, weight, place, writer.given, writer.lines)
    return update, {variable: computed(x) for variable, x in written.items()}
