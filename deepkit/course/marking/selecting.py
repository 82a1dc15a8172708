"""Finding the statements of a notebook that an answer needs, so that marking trains no model."""

from __future__ import annotations

import ast
import re
import symtable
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


def sets(cell: str, name: str) -> bool:
    """Say whether a cell seems to define `name`. It need not be valid Python."""
    pattern = rf"^[ \t]*(?:def|class)[ \t]+{name}\b|^{name} *=(?!=)"
    return name in cell and re.search(pattern, cell, re.MULTILINE) is not None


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
        """Return, in order, what binds or changes `name`, or anything that those read."""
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
        chosen, waiting = set(), [name, _EVERYTHING]
        while waiting:
            for place in writers.pop(waiting.pop(), ()):
                if place not in chosen:
                    chosen.add(place)
                    waiting += self.statements[place].reads
        return [self.statements[place] for place in sorted(chosen)]


def _parsed(cell: str) -> ast.Module:
    try:
        return ast.parse(cell)
    except SyntaxError:
        return ast.parse(_FOR_IPYTHON.sub(r"\1pass", cell.replace("\r\n", "\n")))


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
