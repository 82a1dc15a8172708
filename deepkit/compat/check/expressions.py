"""What an expression gives, and which of its names and arguments don't exist."""

from __future__ import annotations

import ast
import collections
import contextlib
import operator
import os
import re
from dataclasses import replace
from typing import Any

from deepkit.compat.check import keywords, live
from deepkit.compat.check.course import BRANCH, Course
from deepkit.compat.check.modules import Modules
from deepkit.compat.check.values import (
    Constant,
    Data,
    Foreign,
    Instance,
    Live,
    OwnClass,
    OwnFunction,
    OwnObject,
    Scope,
    Several,
    Super,
    Value,
    common,
)
from deepkit.data import Dataset
from deepkit.layers import Layer

_MOST_READINGS = 20  # of one function with other arguments, so that cost stays linear
# The methods that deepkit calls on any layer, model, callback or metric that is put to use.
_HOOK = re.compile(
    r"build|call|train_step|update_state|result|__(call|len|getitem)__|on_(train|epoch|batch)_\w+"
)
_ONLY_LOOK = re.compile(r"builtins\.(?!map|filter|sorted|min|max)|inspect\.")
_COMPARISONS: dict[type, Any] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.eq,
    ast.IsNot: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


class Expressions:
    """Evaluates without running. `Statements` adds how a function's body is read."""

    modules: Modules

    def __init__(self, course: Course) -> None:
        self.course = course
        self.uncalled: dict[ast.AST, OwnFunction] = {}
        self.called: set[ast.AST] = set()
        self.patched: set[tuple[Value, str]] = set()  # as by `tf.old_name = tf.new_name`
        self._results: dict[Any, Value] = {}
        self._readings: collections.Counter[Any] = collections.Counter()

    def block(self, body: list[ast.stmt], scope: Scope) -> None:
        raise NotImplementedError

    def assign(self, target: ast.expr, value: Value, scope: Scope) -> None:
        match target:
            case ast.Name(id=name):
                self.course.bind(scope.names, name, value)
            case ast.Tuple(elts=targets) | ast.List(elts=targets):
                parts = value.parts if isinstance(value, Several) else ()
                rest = value if isinstance(value, Data) else None
                for place, each in enumerate(targets):
                    self.assign(each, parts[place] if len(parts) == len(targets) else rest, scope)
            case ast.Starred(value=inner):
                self.assign(inner, None, scope)
            case ast.Attribute(value=left, attr=name):
                if isinstance(owner := self.value(left, scope), OwnObject | OwnClass | Scope):
                    self.course.bind(owner.names, name, value)
                self.patched.add((owner, name))
            case _:
                self.value(target, scope)

    def value(self, node: ast.AST, scope: Scope) -> Value:
        match node:
            case ast.Constant(value=constant):
                return Constant(constant)
            case ast.Name(id=name):
                return scope.find(name)
            case ast.Attribute(value=left, attr=name):
                return self.attribute(self.value(left, scope), name, node.end_lineno or 1)
            case ast.Call():
                return self._call(node, scope)
            case ast.Tuple(elts=parts) if not any(isinstance(x, ast.Starred) for x in parts):
                return Several(tuple(self.value(each, scope) for each in parts))
            case ast.Subscript(value=left, slice=index):
                whole, _ = self.value(left, scope), self.value(index, scope)
                return None if isinstance(index, ast.Slice) else item_of(whole)
            case ast.Lambda():
                return self.define(node, scope)
            case ast.NamedExpr(target=target, value=right):
                self.assign(target, value := self.value(right, scope), scope)
                return value
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                self._comprehension(node, Scope(scope.source, scope))
            case ast.BinOp():
                while isinstance(node, ast.BinOp):  # a long sum is a deep tree
                    self.value(node.right, scope)
                    node = node.left
                self.value(node, scope)
            case ast.IfExp() | ast.BoolOp() | ast.Compare() | ast.UnaryOp():
                return self._condition(node, scope)
            case _:
                for child in ast.iter_child_nodes(node):
                    self.value(child, scope)
        return None

    def _condition(self, node: Any, scope: Scope) -> Value:
        if isinstance(node, ast.IfExp):
            if isinstance(test := self.value(node.test, scope), Constant):
                return self.value(node.body if test.value else node.orelse, scope)
            with self.course.within(doubt=BRANCH):
                return common([self.value(node.body, scope), self.value(node.orelse, scope)])
        if isinstance(node, ast.BoolOp):
            is_known = True
            for each in node.values:
                with self.course.within(doubt="" if is_known else BRANCH):
                    part = self.value(each, scope)
                is_known &= isinstance(part, Constant)
                if isinstance(part, Constant) and bool(part.value) == isinstance(node.op, ast.Or):
                    break
            return part if is_known else None
        operands = [node.left, *node.comparators] if hasattr(node, "ops") else [node.operand]
        match node, [self.value(each, scope) for each in operands]:
            case ast.UnaryOp(op=ast.Not()), [Constant(a)]:
                return Constant(not a)
            case ast.Compare(ops=[comparison]), [Constant(a), Constant(b)]:
                with contextlib.suppress(KeyError, TypeError):
                    return Constant(_COMPARISONS[type(comparison)](a, b))
        return None

    def _comprehension(self, node: Any, scope: Scope) -> None:
        for loop in node.generators:
            self.assign(loop.target, item_of(self.value(loop.iter, scope)), scope)
            for test in loop.ifs:
                self.value(test, scope)
        with self.course.within(doubt=BRANCH * any(loop.ifs for loop in node.generators)):
            for each in [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]:
                self.value(each, scope)

    # Attributes

    def attribute(self, owner: Value, name: str, line: int) -> Value:
        try:
            return self._attribute(owner, name)
        except (AttributeError, ImportError) as error:
            is_own = isinstance(owner, Instance | Data | OwnObject) and not name.startswith("__")
            if (owner, name) in self.patched or (is_own and name in self.modules.attributes):
                return None
            is_open = is_own and "__getattr__" in self.modules.attributes
            self.course.report(line, error, "unless the code sets it by name" * is_open)
            return None

    def _attribute(self, owner: Value, name: str) -> Value:
        match owner:
            case Live():
                return live.attribute(owner, name)
            case Instance():
                return live.member(owner, name, owner)
            case Data():
                return live.member_of_data(name)
            case Foreign(path):
                return Constant(False) if name == "TYPE_CHECKING" else Foreign(f"{path}.{name}")
            case Scope(names=names) | OwnObject(names=names) if name in names:
                found = names[name]  # a setting that deepkit, or other code, may have changed
                return None if isinstance(found, Constant) and type(owner) is OwnObject else found
            case Scope(source=source) if source.path.name == "__init__.py":
                return self.modules.below(source.path.parent, name)
            case OwnObject(cls):
                return self._inherited(cls.lineage(), name, owner)
            case OwnClass():
                return self._inherited(owner.lineage(), name, None)
            case Super(cls, receiver):
                return self._inherited(cls.lineage()[1:], name, receiver)
            case OwnFunction(compiled=Live() as compiled):
                live.attribute(compiled, name)
        return None

    def _inherited(self, lineage: list[Value], name: str, receiver: Value) -> Value:
        error = None
        for cls in lineage:
            if isinstance(cls, OwnClass) and name in cls.names:
                found = cls.names[name]
                if not isinstance(found, OwnFunction):
                    return None if isinstance(found, Constant) else found
                marks = {ast.unparse(x) for x in getattr(found.node, "decorator_list", ())}
                if "staticmethod" in marks:
                    return found
                found = replace(found, receiver=lineage[0] if "classmethod" in marks else receiver)
                return self.enter(found) if "property" in marks and receiver else found
            if isinstance(cls, Live) and isinstance(cls.thing, type):
                if name == "__init__":
                    return cls
                try:
                    return live.member(Instance(cls.thing), name, receiver)
                except AttributeError as lacking:
                    error = error or lacking
            elif not isinstance(cls, OwnClass):
                return None
        if error:
            raise error
        return None

    # Calls

    def _call(self, node: ast.Call, scope: Scope) -> Value:
        callee = self.value(node.func, scope)
        args = [self.value(each, scope) for each in node.args]
        kwargs = {each.arg: self.value(each.value, scope) for each in node.keywords}
        if any(isinstance(each, ast.Starred) for each in node.args):
            args, kwargs[None] = [], None  # None stands for arguments that can't be seen
        match callee, args:
            case Foreign("builtins.super"), _:
                return scope.find("super()")
            case Foreign("builtins.hasattr"), [Live(thing) as owner, Constant(str(name))]:
                return Constant(hasattr(thing, name) or (owner, name) in self.patched)
            case Foreign("builtins.getattr"), [owner, Constant(str(name))]:
                return self.attribute(owner, name, node.lineno)
            case Foreign("sys.path.append" | "sys.path.insert"), [*_, Constant(str(folder))]:
                home = self.modules.folder
                self.modules.folders.append(type(home)(os.path.normpath(home / folder)))
            case Foreign("functools.partial"), [Live() as inner, *_]:
                self._check_keywords(inner, node)
                return inner
            case Live(), [OwnFunction() as function, *_] if self.compiles(callee):
                return self.compiled(function)
            case Live(), _ if not {None, "data_dir"} & kwargs.keys():
                self._check_data_set(callee, args[0] if args else kwargs.get("name"), node)
        if isinstance(callee, Live):
            self._check_keywords(callee, node)
        return self.call(callee, args, kwargs)

    def _check_keywords(self, callee: Live, node: ast.Call) -> None:
        for keyword in node.keywords:
            for refusal in keywords.refusals(callee.thing, [keyword.arg] if keyword.arg else []):
                self.course.report(keyword.lineno, TypeError(refusal))

    def _check_data_set(self, callee: Live, name: Value, node: ast.Call) -> None:
        try:
            if isinstance(name, Constant) and isinstance(name.value, str):
                live.find_data_set(callee, name.value)
        except (LookupError, ValueError) as error:
            self.course.report(node.lineno, error)

    def compiles(self, callee: Value) -> bool:
        return callee == Live(live.tensorflow().function)

    def compiled(self, function: OwnFunction) -> OwnFunction:
        return replace(function, compiled=Live(live.tensorflow().function(lambda: None)))

    def call(self, callee: Value, args: list[Value], kwargs: dict[str | None, Value]) -> Value:
        match callee:
            case OwnFunction():
                return self.enter(callee, args, kwargs)
            case OwnClass():
                return self._construct(callee, args, kwargs)
            case OwnObject(cls):
                with contextlib.suppress(AttributeError):
                    method = self._inherited(cls.lineage(), "__call__", callee)
                    return self.call(method, args, kwargs) if method else None
            case Foreign(path) if _ONLY_LOOK.match(path):
                return None
        for each in (*args, *kwargs.values()):  # as `Dataset.map` does, it will call them
            if isinstance(each, OwnFunction):
                self.enter(each, live.callback_arguments(callee))
        if isinstance(callee, Instance):
            return Data() if issubclass(callee.cls, Layer) else None
        if isinstance(callee, Data):  # a method that both tensors and data sets have
            return callee
        return live.result(callee) if isinstance(callee, Live) else None

    def _construct(self, cls: OwnClass, args: list[Value], kwargs: Any) -> OwnObject:
        made, lineage = OwnObject(cls), cls.lineage()
        if isinstance(start := self._inherited(lineage, "__init__", made), OwnFunction):
            self.enter(start, args, kwargs)
        if not all(isinstance(each, OwnClass) for each in lineage):
            names = [name for each in lineage if isinstance(each, OwnClass) for name in each.names]
            for name in filter(_HOOK.fullmatch, dict.fromkeys(names)):
                if isinstance(hook := self._inherited(lineage, name, made), OwnFunction):
                    self.enter(hook)
        return made

    def define(self, node: Any, scope: Scope, owner: OwnClass | None = None) -> OwnFunction:
        for default in filter(None, (*node.args.defaults, *node.args.kw_defaults)):
            self.value(default, scope)
        function = OwnFunction(node, scope, self.course.source, owner)
        if node not in self.called:
            self.uncalled[node] = function
        return function

    def enter(
        self, function: OwnFunction, args: Any = (), kwargs: dict[str | None, Value] | None = None
    ) -> Value:
        """Read a function's body. Without `kwargs`, nothing is known of its arguments."""
        node, scope = function.node, Scope(function.source, function.scope)
        scope.names = _arguments(function, args, {None: None} if kwargs is None else kwargs)
        if function.owner:
            scope.names["super()"] = Super(function.owner, function.receiver)
        reading = node, self.course.circumstances
        if (key := (reading, function.scope, *scope.names.values())) in self._results:
            return self._results[key]
        if self._readings[reading] >= _MOST_READINGS or self._results.get(node):
            return None
        self._readings[reading] += 1
        self.called.add(node)
        self.uncalled.pop(node, None)
        self._results[node] = function  # while it is under way, against recursion
        with self.course.within(function.source):
            if isinstance(node, ast.Lambda):
                scope.returned.append(self.value(node.body, scope))
            else:
                self.block(node.body, scope)
        result = common(scope.returned)
        self._results[node], self._results[key] = None, result
        return result


def item_of(whole: Value) -> Value:
    if isinstance(whole, Data) or (isinstance(whole, Instance) and whole.cls is Dataset):
        return Data()
    return common(whole.parts) if isinstance(whole, Several) else None


def _arguments(function: OwnFunction, args: Any, kwargs: Any) -> dict[str, Value]:
    given = function.node.args
    ordered = [each.arg for each in (*given.posonlyargs, *given.args)]
    others = [each.arg for each in (*given.kwonlyargs, given.vararg, given.kwarg) if each]
    names: dict[str, Value] = dict.fromkeys(ordered + others)
    defaults = [*zip(ordered[::-1], given.defaults[::-1], strict=False)]
    defaults += zip(others, given.kw_defaults, strict=False)  # type: ignore[arg-type]
    if None not in kwargs:
        names |= {name: Constant(x.value) for name, x in defaults if isinstance(x, ast.Constant)}
    names |= zip(ordered, [function.receiver, *args] if function.receiver else args, strict=False)
    return names | {name: value for name, value in kwargs.items() if name in names}
