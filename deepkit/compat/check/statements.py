"""Reading a file's statements in the order in which they would run."""

from __future__ import annotations

import ast
import contextlib
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from deepkit.compat.check import live
from deepkit.compat.check.course import BRANCH, Course, Finding, Guard, Place, is_among
from deepkit.compat.check.expressions import Expressions, item_of
from deepkit.compat.check.modules import Modules
from deepkit.compat.check.sources import Source
from deepkit.compat.check.values import Constant, Foreign, Live, OwnClass, OwnObject, Scope, Value

# Tests whose outcome no user will change, unlike that of `if LOAD_MODEL:`.
_SETTLED = re.compile(r"hasattr|__name__|__version__|TYPE_CHECKING")
_OTHER_PYTHON = re.compile(r"\s*!\s*python[\d.]* +(\S+\.py)\b")


def findings(cells: Sequence[Source], root: Path) -> list[Finding]:
    """Return what is wrong in a script or a notebook, and in the user's modules that it uses."""
    return Statements(cells, root).read() if cells else []


class Statements(Expressions):
    def __init__(self, cells: Sequence[Source], root: Path) -> None:
        super().__init__(Course(cells[0]))
        self.cells = cells
        self.modules = Modules(self.course, cells, root, self._module)

    def read(self) -> list[Finding]:
        course, scope = self.course, Scope(self.cells[0], names={"__name__": Constant("__main__")})
        for cell in self.cells:
            with course.within(cell, "the cell was saved with an error" * cell.may_fail):
                if cell.writes:
                    with course.within(doubt=f"if {cell.writes} is run"):
                        self._cell(cell, Scope(cell, names={"__name__": Constant("__main__")}))
                else:
                    self._cell(cell, scope)
        own = set(self.cells)
        while self.uncalled:
            function = self.uncalled.pop(next(iter(self.uncalled)))
            if function.source in own:
                name = getattr(function.node, "name", "lambda")
                course.origin = Place(function.source, function.node.lineno)
                with course.within(doubt=f"if `{name}` is called"):
                    receiver = function.owner and OwnObject(function.owner)
                    is_plain = not getattr(function.node, "decorator_list", ())
                    self.enter(replace(function, receiver=receiver if is_plain else None))
        return [*course.findings.values()]

    def _cell(self, cell: Source, scope: Scope) -> None:
        self.course.origin = Place(cell, (cell.error and cell.error.lineno) or 1)
        self._report_syntax(cell)
        for node in cell.tree.body:
            self.course.origin = Place(cell, node.lineno)
            self._statement(node, scope)
        for number, line in cell.lines.items() if cell.cell else ():
            if (started := _OTHER_PYTHON.match(line)) and self.modules.may_use_keras(started[1]):
                self.course.origin = Place(cell, number)
                words = f"This starts a Python without deepkit. Write `!deepkit run {started[1]}`."
                self.course.report(number, RuntimeError(words), "if the script uses Keras")

    def _module(self, scope: Scope) -> None:
        with self.course.within(scope.source):
            self._report_syntax(scope.source)
            self.block(scope.source.tree.body, scope)

    def _report_syntax(self, source: Source) -> None:
        if error := source.error:
            words = f"Python can't read this, so nothing around it was checked: {error.msg}."
            self.course.report(error.lineno or 1, SyntaxError(words))

    def block(self, body: list[ast.stmt], scope: Scope) -> None:
        returns = len(scope.returned)
        for node in body:
            with self.course.within(doubt="after a `return`" * (len(scope.returned) > returns)):
                self._statement(node, scope)
            if isinstance(node, ast.Return | ast.Raise | ast.Break | ast.Continue):
                return

    def _statement(self, node: ast.stmt, scope: Scope) -> None:
        match node:
            case ast.Import():
                self._import(node, scope)
            case ast.ImportFrom():
                self._import_from(node, scope)
            case ast.Assign(targets=targets, value=right):
                value = self.value(right, scope)
                for target in targets:
                    self.assign(target, value, scope)
            case ast.AnnAssign(target=target, value=right) if right:
                self.assign(target, self.value(right, scope), scope)
            case ast.AugAssign(target=target, value=right):
                self.value(right, scope)
                self.assign(target, None, scope)
            case ast.Return(value=right):
                scope.returned.append(self.value(right, scope) if right else Constant(None))
            case ast.Global(names=names) | ast.Nonlocal(names=names):
                self._forget(names, scope.parent)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self.course.bind(scope.names, node.name, self._function(node, scope))
            case ast.ClassDef():
                self._class(node, scope)
            case ast.If():
                self._if(node, scope)
            case ast.For() | ast.AsyncFor() | ast.While():
                self._loop(node, scope)
            case ast.With() | ast.AsyncWith():
                self._with(node, scope)
            case ast.Try() | ast.TryStar():
                self._try(node, scope)
            case ast.Match(subject=subject, cases=cases):
                self.value(subject, scope)
                for part in (x for case in cases for x in ast.walk(case.pattern)):
                    if name := getattr(part, "name", None):
                        self.course.bind(scope.names, name, None)
                self.course.either(
                    [partial(self.block, case.body, scope) for case in cases] + [int]
                )
            case ast.Assert(test=right) | ast.Expr(value=right) | ast.Raise(exc=right) if right:
                self.value(right, scope)

    def _forget(self, names: Any, scope: Scope | None) -> None:
        """These names are assigned to at times that aren't followed, so they are no constants."""
        while scope:
            for name in names:
                if isinstance(scope.names.get(name), Constant):
                    self.course.bind(scope.names, name, None)
            scope = scope.parent

    def _import(self, node: ast.Import, scope: Scope) -> None:
        for alias in node.names:
            module, package = self.modules.load(alias.name, alias.lineno), alias.name.split(".")[0]
            if not alias.asname and alias.name != package:
                module = self.modules.load(package, alias.lineno) if module else None
            self.course.bind(scope.names, alias.asname or package, module)

    def _import_from(self, node: ast.ImportFrom, scope: Scope) -> None:
        if node.level:
            folders = self.course.source.path.absolute().parents
            folder = folders[min(node.level, len(folders)) - 1]
            module = self.modules.below(folder, node.module or "__init__")
            module = module or (None if node.module else Scope(Source(folder / "__init__.py")))
        else:
            module = self.modules.load(node.module or "", node.lineno)
        for alias in node.names:
            names = [alias.name]
            if alias.name == "*":
                names = [*module.names] if isinstance(module, Scope) else live.exported(module)
                names = [name for name in names if not name.startswith("_")]
            for name in names:
                value = self._imported(module, name, alias.lineno)
                self.course.bind(scope.names, alias.asname or name, value)

    def _imported(self, module: Value, name: str, line: int) -> Value:
        if not isinstance(module, Live) or (module, name) in self.patched:
            return self.attribute(module, name, line)
        try:
            return live.imported(module.thing, name)
        except ImportError as error:
            self.course.report(line, error)
            return None

    def _function(self, node: Any, scope: Scope, owner: OwnClass | None = None) -> Value:
        function = self.define(node, scope, owner)
        for mark in node.decorator_list:
            value = self.value(mark, scope)
            if self.compiles(self.value(mark.func, scope) if isinstance(mark, ast.Call) else value):
                function = self.compiled(function)
        return function

    def _class(self, node: ast.ClassDef, scope: Scope) -> None:
        for mark in node.decorator_list:
            self.value(mark, scope)
        bases = [self.value(each, scope) for each in node.bases]
        cls = OwnClass([each for each in bases if each != Foreign("builtins.object")])
        for each in node.body:
            if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef):
                self.course.bind(cls.names, each.name, self._function(each, scope, cls))
            else:
                self._statement(each, Scope(scope.source, scope, cls.names))
        self.course.bind(scope.names, node.name, cls)

    def _if(self, node: ast.If, scope: Scope) -> None:
        test = self.value(node.test, scope)
        ways = [partial(self.block, body, scope) for body in (node.orelse, node.body)]
        if not isinstance(test, Constant):
            return self.course.either(ways)
        # In a function the test is of this call's arguments, and says nothing of other calls.
        if scope.parent is None and not _SETTLED.search(ast.unparse(node.test)):
            self.course.aside(ways[not test.value], BRANCH)
        return ways[bool(test.value)]()

    def _loop(self, node: Any, scope: Scope) -> None:
        """A loop is taken to go round at least once."""
        if not isinstance(node, ast.While):
            self.assign(node.target, item_of(self.value(node.iter, scope)), scope)
        names = (x for each in node.body for x in ast.walk(each) if isinstance(x, ast.Name))
        changed = {each.id for each in names if isinstance(each.ctx, ast.Store)}
        self._forget(changed, Scope(scope.source, names=scope.names))
        test = self.value(node.test, scope) if isinstance(node, ast.While) else None
        with self.course.within(doubt=BRANCH * (isinstance(test, Constant) and not test.value)):
            self.block(node.body, scope)
        self._forget(changed, Scope(scope.source, names=scope.names))
        self.course.either([partial(self.block, node.orelse, scope), int])

    def _with(self, node: Any, scope: Scope) -> None:
        errors: set[str] = set()
        for item in node.items:
            manager, entered = self.value(call := item.context_expr, scope), None
            with contextlib.suppress(AttributeError):
                entered = self.call(self._attribute(manager, "__enter__"), [], {})
            if item.optional_vars:
                self.assign(item.optional_vars, entered, scope)
            if isinstance(call, ast.Call) and _last_name(call.func) in ("suppress", "raises"):
                errors |= {_last_name(each) for each in call.args}
        self._guarded(node.body, scope, frozenset(errors))

    def _guarded(self, body: list[ast.stmt], scope: Scope, errors: frozenset[str]) -> Any:
        """Read statements that may raise one of `errors`. Return the first that is sure to."""
        self.course.guards.append(guard := Guard(errors, self.course.doubt))
        for node in body:
            with self.course.within(doubt=BRANCH * bool(guard.caught)):
                self.block([node], scope)
        self.course.guards.pop()
        return guard.caught

    def _try(self, node: Any, scope: Scope) -> None:
        forgiving = [each for each in node.handlers if not _gives_up(each)]
        errors = frozenset(name for each in forgiving for name in _handled(each))
        error = self._guarded(node.body, scope, errors)
        for name in filter(None, (each.name for each in node.handlers)):
            self.course.bind(scope.names, name, None)
        if error:
            self.block(next(x for x in forgiving if is_among(error, _handled(x))).body, scope)
        elif all(_imports_stand_ins(each) for each in node.body):
            self.block(node.orelse, scope)
        else:
            self.block(node.orelse, scope)
            self.course.either([int, *(partial(self.block, x.body, scope) for x in node.handlers)])
        self.block(node.finalbody, scope)


def _last_name(node: ast.expr) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")


def _handled(handler: ast.ExceptHandler) -> frozenset[str]:
    if handler.type is None:
        return frozenset(["BaseException"])
    return frozenset(map(_last_name, getattr(handler.type, "elts", [handler.type])))


def _gives_up(handler: ast.ExceptHandler) -> bool:
    match handler.body[-1]:
        case ast.Expr(value=ast.Call(func=function)):
            return _last_name(function) in ("exit", "quit")
    return isinstance(handler.body[-1], ast.Raise)


def _imports_stand_ins(node: ast.stmt) -> bool:
    match node:
        case ast.Import(names=[ast.alias(name=path)]) | ast.ImportFrom(module=str(path), level=0):
            return live.provider(path.partition(".")[0]) == "deepkit"
    return False
