"""Finding the statements of a notebook that an answer needs, so that marking trains no model."""

from __future__ import annotations

import ast
import re
import symtable
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_FOR_IPYTHON = re.compile(r"^([ \t]*)(?:[%!?].*|[\w.]+\?\??|\w+ *= *[%!].*)$", re.MULTILINE)
_EVERYTHING = "*"  # what `from module import *` binds


class Statement(NamedTuple):
    cell: int  # among the code cells, from 1
    node: ast.stmt
    binds: set[str]
    changes: set[str]  # as `a.b = 1`, `a[0] = 1` and `a.append(1)` change `a`
    reads: set[str]


def defines(cell: str, name: str) -> bool:
    """Say whether a cell seems to define the function `name`. It need not be valid Python."""
    return name in cell and bool(re.search(rf"^[ \t]*def[ \t]+{name}\b", cell, re.MULTILINE))


class Program:
    """A notebook's top-level statements, without IPython's `%` and `!` lines."""

    def __init__(self, cells: Sequence[str]) -> None:
        self.statements: list[Statement] = []
        self.broken: dict[int, Exception] = {}  # the cells that aren't Python
        for number, cell in enumerate(cells, 1):
            try:
                self.statements += [_described(number, node) for node in _parsed(cell).body]
            except (MemoryError, RecursionError, SyntaxError, ValueError) as error:
                self.broken[number] = error

    def needed_for(self, name: str) -> list[Statement]:
        """Return the last `def` of `name`, and what binds or changes all that it reads, in order.

        Later cells only supply what is missing when the function's own cell has run, as its check
        did then. So `loss, accuracy = model.evaluate(x, y)` doesn't undo the answer `accuracy`.
        """
        definitions = [n for n, each in enumerate(self.statements) if _is_def(each, name)]
        if not definitions:
            return []
        own_cell = self.statements[definitions[-1]].cell
        modules = {
            bound
            for each in self.statements
            if isinstance(each.node, (ast.Import, ast.ImportFrom))
            for bound in each.binds
        }
        writers: dict[str, list[int]] = {}
        for place, each in enumerate(self.statements):
            for written in each.binds | (each.changes - modules):  # `plt.show()` changes nothing
                writers.setdefault(written, []).append(place)
        writers[name] = definitions[-1:]
        chosen, waiting = set(), [name, _EVERYTHING]
        while waiting:
            places = writers.pop(waiting.pop(), [])
            for place in [n for n in places if self.statements[n].cell <= own_cell] or places:
                if place not in chosen:
                    chosen.add(place)
                    waiting += self.statements[place].reads
        return [self.statements[place] for place in sorted(chosen)]


def _is_def(statement: Statement, name: str) -> bool:
    return name in statement.binds and any(
        isinstance(node, ast.FunctionDef) and node.name == name for node in ast.walk(statement.node)
    )


def _parsed(cell: str) -> ast.Module:
    try:
        return ast.parse(cell)
    except SyntaxError:
        plain = textwrap.dedent(cell.replace("\r\n", "\n"))  # IPython allows an indented cell
        return ast.parse(_FOR_IPYTHON.sub(r"\1pass", plain))


def _described(cell: int, node: ast.stmt) -> Statement:
    if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
        return Statement(cell, node, {_EVERYTHING}, set(), set())
    table = symtable.symtable(ast.unparse(node), f"cell {cell}", "exec")
    binds = {s.get_name() for s in table.get_symbols() if s.is_assigned() or s.is_imported()}
    return Statement(cell, node, binds, set(_changed(node)), set(_globals_read(table)))


def _globals_read(table: symtable.SymbolTable) -> Iterator[str]:
    # A class's body may read a global and bind the same name.
    is_function = isinstance(table, symtable.Function)
    for symbol in table.get_symbols():
        if symbol.is_referenced() and (symbol.is_global() or not is_function):
            yield symbol.get_name()
    for child in table.get_children():
        yield from _globals_read(child)


def _changed(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return
        case (
            ast.Attribute(value=target, ctx=ast.Store())
            | ast.Subscript(value=target, ctx=ast.Store())
            | ast.Expr(value=ast.Call(func=ast.Attribute(value=target)))
        ):
            while isinstance(target, (ast.Attribute, ast.Subscript)):
                target = target.value
            if isinstance(target, ast.Name):
                yield target.id
    for child in ast.iter_child_nodes(node):
        yield from _changed(child)
