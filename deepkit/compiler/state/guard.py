"""The guard: all the Python state that a function can reach, as it was at one moment.

A walk from the function follows closure cells, defaults, the globals that its code names, and the
attributes that any code on the way names, through containers, objects, classes and modules. It may
take in more than the function really reads, which only costs time. It must never take in less:
where it can't see or can't afford to look, it says so, and the guard is then `blind`.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import pickle
import random
import re
import sys
import types
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np

from deepkit.compiler.state import code
from deepkit.compiler.state.snapshot import ABSENT, ATOMS, Attributes, Snapshot
from deepkit.configs.configurable import is_built_in
from deepkit.core import nest
from deepkit.core.tensor import Tensor
from deepkit.core.variable import Variable
from deepkit.core.watched import Watched, defaults, edits
from deepkit.ops.ragged import Composite
from deepkit.random.generator import seed_source, unseeded
from deepkit.symbolic import KerasTensor

# Past these, checking would cost about as much as tracing.
MOST_ITEMS, MOST_OBJECTS, MOST_BYTES = 10_000, 20_000, 2**23
MOST_FUNCTIONS = 200  # of installed packages

_CONTAINERS = (list, dict, set, collections.deque)
_SEE_THROUGH = (
    *(object, tuple, frozenset, *_CONTAINERS, *ATOMS, types.SimpleNamespace),
    *(collections.OrderedDict, collections.defaultdict, functools.partial),
)
_INERT = (
    *(np.generic, np.dtype, slice, re.Pattern, KerasTensor, types.GetSetDescriptorType),
    *(types.MethodDescriptorType, types.WrapperDescriptorType, types.GenericAlias, types.UnionType),
    *(types.MemberDescriptorType, types.NotImplementedType),
    type(collections.namedtuple("Pair", "first").first),  # type: ignore[attr-defined]
)
# Wrappers, and the attributes that hold what they call.
_WRAPPERS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    types.MethodWrapperType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}
# Special methods run without being named. These run only if the class itself is at hand, or never.
_CONSTRUCTORS = ("__init__", "__new__", "__post_init__")
_NEVER = (
    *("__annotate__", "__annotate_func__", "__del__", "__getnewargs__", "__getstate__"),
    *("__init_subclass__", "__reduce__", "__replace__", "__repr__", "__setstate__"),
)


class Guard:
    """Takes a snapshot of what `roots` can reach. deepkit's code won't use the `idle` names."""

    def __init__(self, roots: Iterable[object], idle: Collection[str] = ()) -> None:
        self._checked_at = edits.count
        walk = _Walk(idle)
        walk.run([*roots, defaults, unseeded()])
        self._settings, self._state = walk.settings, walk.state or None
        self.blind, self.has_gaps = walk.blind, walk.has_gaps
        self.has_user_code = walk.has_user_code
        self.tensors, self.variables = walk.tensors, walk.variables
        self.draws = walk.draws  # whether it names a function of `random` or `np.random`
        self.note_draws()

    def note_draws(self) -> None:
        """Note the global generators' states if they matter, since other threads may draw too."""
        sources = {seed_source(), random} if self.draws or self.blind else {seed_source()}
        self._python_draws = {each: each.getstate() for each in sources if self.has_user_code}
        self._numpy_draws = _numpy_draws() if self.draws else None

    def holds(self) -> bool:
        """Say whether the state is as it was."""
        if self._checked_at != (count := edits.count):
            if not self._settings.holds():
                return False
            self._checked_at = count
        return self._state is None or self._state.holds()

    def saw_effects(self) -> bool:
        """Say whether the code that has just run changed the state, or drew a random number."""
        return (
            not (self._settings.holds() and self.holds())
            or any(each.getstate() != state for each, state in self._python_draws.items())
            or (self._numpy_draws is not None and self._numpy_draws != _numpy_draws())
        )

    def restore(self) -> None:
        """Undo those effects."""
        for snapshot in filter(None, (self._settings, self._state)):
            snapshot.restore()
        edits.count += 1
        for each, state in self._python_draws.items():
            each.setstate(state)
        if self._numpy_draws is not None:
            np.random.set_state(pickle.loads(self._numpy_draws))


def reach(roots: Iterable[object]) -> list[object]:
    """Return the objects that a guard would come across, in the order of its walk."""
    walk = _Walk(())
    walk.run(roots)
    return [*walk.seen.values()]


@contextlib.contextmanager
def no_real_call(*roots: object) -> Iterator[None]:
    """Undo the side effects of a block that runs users' code only to look at it."""
    before = Guard(roots)
    try:
        yield
    finally:
        if before.saw_effects():
            before.restore()


def _numpy_draws() -> bytes:
    return pickle.dumps(np.random.get_state(legacy=False))  # it holds arrays, which `==` can't take


class _Walk:
    """`settings` gets what changes only along with `edits`, and `state` all the rest."""

    def __init__(self, idle: Collection[str]) -> None:
        self.settings, self.state = Snapshot(), Snapshot()
        self.blind: str | None = None  # the first thing that can't be watched, in words
        self.has_user_code = self.draws = False
        self.has_gaps = False  # whether it has looked into a container that it can't watch
        self.tensors: list[Tensor] = []
        self.variables: set[Variable] = set()
        self._idle = idle
        self._waiting: list[tuple[Any, bool]] = []  # each with whether it is deepkit's to change
        self.seen: dict[tuple[int, object], object] = {}
        self._named: set[str] = set()  # by users' code
        self._known: set[str] = set()  # to deepkit's classes, which look at watched objects only
        # Attributes that nobody has named so far: their namespace, its owner, and their class.
        self._unnamed: dict[str, list[tuple[Any, object, type]]] = collections.defaultdict(list)
        self._objects = self._bytes = self._borrowed = 0

    def run(self, roots: Iterable[object]) -> None:
        self._follow(roots)
        while self._waiting and self._objects <= MOST_OBJECTS:
            thing, is_private = self._waiting.pop()
            try:
                if self._is_new(thing, is_private and issubclass(type(thing), _CONTAINERS)):
                    self._visit(thing, is_private)
            except Exception:  # a proxy can answer any question with any error
                self._give_up(f"a {type(thing).__name__}")
        if self._waiting:
            self._give_up(f"more than {MOST_OBJECTS:,} objects")

    def _follow(self, things: Iterable[object], is_private: bool = False) -> None:
        self._waiting += [(each, is_private) for each in things if type(each) not in ATOMS]

    def _is_new(self, thing: object, role: object) -> bool:
        is_new = (id(thing), role) not in self.seen
        self.seen[id(thing), role] = thing
        return is_new

    def _give_up(self, what: str) -> None:
        self.blind = self.blind or what

    def _is_in_vain(self, module: str) -> bool:
        """Once blind, the walk only looks for tensors, and those aren't in a package's code."""
        return self.blind is not None and code.is_installed(module)

    def _visit(self, thing: Any, is_private: bool) -> None:
        kind: Any = type(thing)
        if thing is ABSENT or issubclass(kind, _INERT):
            return
        if issubclass(kind, Watched):
            self._instance(thing)
        elif kind is Tensor:
            self.tensors.append(thing)
            if thing.requires_grad:
                self._give_up("a tensor with `requires_grad`")
        elif kind is np.ndarray:
            self._array(thing)
        elif issubclass(kind, (tuple, frozenset, *_CONTAINERS)):
            self._container(thing, is_private)
        elif kind is types.FunctionType:
            self._function(thing)
        elif issubclass(kind, types.ModuleType):
            self._module(thing)
        elif callable(thing) and code.is_library(kind.__module__) and code.is_global_draw(thing):
            self.draws = True
        elif kind in _WRAPPERS:
            self._follow(getattr(thing, name) for name in _WRAPPERS[kind])
        elif issubclass(kind, type):
            self._class(thing, may_be_made=True)
        elif callable(thing) and code.hides_state(kind) and code.is_library(kind.__module__):
            self._library_code(thing)  # written in C
        else:
            self._objects += 1
            self._instance(thing)

    # Data

    def _array(self, array: np.ndarray) -> None:
        self._bytes += array.nbytes
        if self._bytes > MOST_BYTES or array.dtype.hasobject:
            self._give_up(f"an array of shape {array.shape} and dtype {array.dtype}")
        else:
            self.state.add_array(array)

    def _container(self, container: Any, is_private: bool) -> None:
        self._objects += not is_private
        parts = (container, container.values()) if isinstance(container, dict) else (container,)
        if len(container) > MOST_ITEMS and not is_private:
            self._give_up(f"a {type(container).__name__} of more than {MOST_ITEMS:,} items")
            self.has_gaps = True
            if not isinstance(container, (set, frozenset)):  # what a step adds comes last
                self._follow(itertools.islice(reversed(parts[-1]), MOST_ITEMS))
            return
        if isinstance(container, _CONTAINERS):
            (self.settings if is_private else self.state).add_contents(container)
        self._follow(itertools.chain(*parts))
        if type(container) not in _SEE_THROUGH:
            self._instance(container)

    def _instance(self, thing: object) -> None:
        cls, attributes = type(thing), Attributes(thing).get("__dict__", {})
        self._class(cls, may_be_made=False)
        if isinstance(thing, Variable):
            self.variables.add(thing)
        if isinstance(thing, Watched) and is_built_in(cls):
            self.settings.add_length(attributes)
            unused, is_sealed = thing.__unwatched__.union(self._idle), thing.__sealed__
            names = [name for name in attributes if name not in unused]
            for name, value in zip(
                names, self.settings.add_entries(attributes, names), strict=True
            ):
                if type(value) not in ATOMS:
                    is_private = is_sealed or (name[0] == "_" and name in self._known)
                    self._waiting.append((value, is_private))
            for name in () if is_sealed else sorted(unused & attributes.keys()):
                self._attribute(attributes, name, None, cls)
            return
        bases = [base for base in cls.__mro__ if base not in _SEE_THROUGH]
        if any(code.hides_state(base) for base in bases if base.__module__ != "typing"):
            self._give_up(f"a {cls.__name__}")
        # A library's methods may read any attribute.
        is_open = issubclass(cls, Composite) or any(
            code.is_library(base.__module__) and not base.__module__.startswith(("deepkit.", "abc"))
            for base in bases
        )
        for name in ("__class__", "__dict__") if attributes else ("__class__",):
            self.state.add_attribute(thing, name)
        self.state.add_length(attributes)
        for name, value in [*attributes.items()]:
            is_part = isinstance(thing, Watched) and any(
                isinstance(leaf, Watched) for leaf in nest.leaves(value)
            )
            self._attribute(attributes, name, None, cls, is_open or is_part)
        for base in bases:
            for name, member in vars(base).items():
                if isinstance(member, types.MemberDescriptorType):  # a slot
                    self._attribute(Attributes(thing), name, thing, cls, is_open)

    # Attributes, which are followed once some code names them

    def _attribute(
        self, namespace: Any, name: str, owner: object, cls: type, is_used: bool = False
    ) -> None:
        is_watched = issubclass(cls, Watched)
        is_idle = is_watched and (name in cls.__unwatched__ or name in self._idle)  # type: ignore[attr-defined]
        is_used |= (is_watched and name in self._known) or not code.REFLECTIVE.isdisjoint(
            self._named
        )
        if name in self._named or (is_used and not is_idle):
            self._follow([self.state.add_entry(namespace, name, owner)])
        else:
            self._unnamed[name].append((namespace, owner, cls))

    def _hear(self, names: Iterable[str], among: set[str]) -> None:
        """Add names to those that users' code has named, or that deepkit knows."""
        new = set(names) - among
        among |= new
        is_any = among is self._named and not code.REFLECTIVE.isdisjoint(new)
        for name in sorted(self._unnamed.keys() if is_any else new & self._unnamed.keys()):
            for namespace, owner, cls in self._unnamed.pop(name):
                self._attribute(namespace, name, owner, cls)

    # Code

    def _class(self, cls: type, may_be_made: bool) -> None:
        if may_be_made and code.is_library(cls.__module__):
            self._library_code(cls)
        if not self._is_new(cls, "made" if may_be_made else "class"):
            return
        for base in cls.__mro__:
            if base in _SEE_THROUGH or base is Watched:
                continue
            members = vars(base)
            if issubclass(cls, Watched) and is_built_in(base):
                # Layers and their kin look into each other, as an RNN does into its cell.
                if (hasattr(cls, "get_config") or not is_built_in(cls)) and self._is_new(
                    base, "ours"
                ):
                    self._hear(code.names_known_to(base), self._known)
                    # By name, since a wrapper around `fit` is no part of a step.
                    for name in code.patches_in(base):
                        self._attribute(members, name, base, cls, is_used=True)
                continue
            is_judged = may_be_made and code.is_library(base.__module__)
            if is_judged or (self._is_in_vain(base.__module__) and not issubclass(cls, Watched)):
                continue
            self.state.add_length(members)
            for name, member in [*members.items()]:
                is_unused = name in _NEVER or (name in _CONSTRUCTORS and not may_be_made)
                if is_unused or isinstance(member, types.MemberDescriptorType):
                    continue
                if not name.startswith("__") or not name.endswith("__"):
                    self._attribute(members, name, base, cls)
                elif isinstance(member, (types.FunctionType, staticmethod)):
                    self._attribute(members, name, base, cls, is_used=True)

    def _module(self, module: types.ModuleType) -> None:
        members = {} if self._is_in_vain(module.__name__) else vars(module)
        if not code.is_installed(module.__name__):
            self.state.add_length(members)
        for name in [name for name in members if not name.startswith("__")]:
            self._attribute(members, name, None, types.ModuleType)
        self._follow([members.get("__getattr__")])

    def _library_code(self, thing: object) -> None:
        name = getattr(thing, "__name__", type(thing).__name__)
        owner = getattr(thing, "__self__", None)
        if not (owner is None or isinstance(owner, types.ModuleType)):
            self._follow([owner])  # as in `log.append`
        elif not code.is_pure(thing):
            self._give_up(f"`{name}`")
        self._hear({name} & code.REFLECTIVE, self._named)

    def _function(self, function: types.FunctionType) -> None:
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        cells.pop("__class__", None)  # for `super()`
        if code.is_library(module := code.module_of(function)):
            self._library_code(function)
            held = nest.leaves([Attributes(x).get("cell_contents", None) for x in cells.values()])
            self._follow(each for each in held if callable(each) or isinstance(each, Watched))
            return
        home = function.__globals__.get(function.__qualname__.partition(".")[0])
        if self._is_in_vain(module) and not (isinstance(home, type) and issubclass(home, Watched)):
            return
        self.has_user_code = True
        self._objects += 1
        if code.is_installed(module):
            self._borrowed += 1
            if self._borrowed > MOST_FUNCTIONS:
                self._give_up(f"too much of {module.partition('.')[0]}")
        self._follow(
            self.state.add_attribute(function, x) for x in ("__defaults__", "__kwdefaults__")
        )
        self.state.add_attribute(function, "__code__")  # notebooks reload it
        self.state.add_length(vars(function))
        for name in [*vars(function)]:
            self._attribute(vars(function), name, None, types.FunctionType)
        names, found = code.names_in(function.__code__), dict[tuple[bool, str], object]()
        self._hear(names.attributes, self._named)
        for is_global, (first, *rest) in names.paths:
            if (is_global, first) not in found:
                found[is_global, first] = self._meaning(first, function if is_global else cells)
            self._path(found[is_global, first], rest)
        for name in sorted(names.imports):
            if name not in sys.modules:
                self._give_up(f"the import of {name}")
            self._follow(sys.modules.get(each) for each in (name, name.partition(".")[0]))

    def _meaning(self, name: str, scope: Any) -> object:
        """Return what a global or a closure's variable holds. Others are local."""
        if isinstance(scope, dict):
            cell = scope.get(name)
            return cell and self.state.add_entry(Attributes(cell), "cell_contents", cell)
        value = self.state.add_entry(scope.__globals__, name)
        return scope.__builtins__.get(name) if value is ABSENT else value

    def _path(self, thing: object, names: list[str]) -> None:
        """Go through modules name by name: `x.seed` elsewhere doesn't mean `np.random.seed`."""
        while names and isinstance(thing, types.ModuleType):
            members, name = vars(thing), names.pop(0)
            if name == "__dict__":
                names.insert(0, name)
                break
            thing = self.state.add_entry(members, name)
            if thing is ABSENT:
                thing = members.get("__getattr__")
        self._hear(names, self._named)
        self._follow([thing])
