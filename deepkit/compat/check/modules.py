"""Finding what a file imports: a stand-in, a file of the user's, or another package."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from deepkit.compat.check import live, sources
from deepkit.compat.check.course import Course
from deepkit.compat.check.sources import Source
from deepkit.compat.check.values import Constant, Foreign, Scope, Value

_COMMAND = re.compile(r"(?m)^\s*(?:[!%]|pip |conda ).*")
_NEEDS_TENSORFLOW = re.compile(r"tensorflow|tf_")


class Modules:
    """The imports of one checked file. `run` reads a module's statements."""

    def __init__(
        self, course: Course, cells: Sequence[Source], root: Path, run: Callable[[Scope], None]
    ) -> None:
        self._course, self._run = course, run
        self.folder = Path(os.path.abspath(cells[0].path)).parent
        self.folders = [self.folder]  # `sys.path`
        root = Path(os.path.abspath(root))
        # Courses are often started with their top folder on the path.
        self._above = [each for each in self.folder.parents if each.is_relative_to(root)]
        self._written = {self.folder / each.writes: each for each in cells if each.writes}
        commands = " ".join(line for each in cells for line in _COMMAND.findall(each.text))
        self._fetched = commands.lower().replace("-", "_")
        self._sources: dict[Path, Source] = {}
        self._scopes: dict[Any, Scope] = {}
        self.attributes: set[str] = set()  # that the user's code defines, on whatever object
        for cell in cells:
            self._note_attributes(cell)

    def load(self, path: str, line: int) -> Value:
        """Import a module by its full name."""
        package = path.partition(".")[0]
        if (provider := live.provider(package)) == "deepkit":
            try:
                return live.module(path)
            except ImportError as error:
                self._course.report(line, error)
                return None
        named = [
            each.parent for each in (self.folder, *self.folder.parents) if each.name == package
        ]
        for folder in self.folders if provider else [*self.folders, *self._above, *named]:
            if (
                self._file(folder / package)
                or self._file(folder / path.replace(".", "/"))
                or any((folder / package).glob("*.py"))
            ):
                return self.below(folder, path)
        if provider is None:
            self._report_absent(package, line)
        elif _NEEDS_TENSORFLOW.match(package):
            words = f"deepkit doesn't stand in for `{package}`. Leave it out."
            self._course.report(line, ImportError(words), "if it needs the real TensorFlow")
        return Foreign(path)

    def below(self, folder: Path, path: str) -> Value:
        """Import one of the user's modules, and the packages on the way to it."""
        found = None
        for part in path.split("."):
            found = self._local(folder := folder / part)
        return found

    def may_use_keras(self, name: str) -> bool:
        """Say whether a script that the notebook starts mentions Keras, or can't be found."""
        file = self.folder / name
        source = self._written.get(file) or (os.path.isfile(file) and sources.script(file))
        return not source or bool(re.search("keras|tensorflow", source.text))

    def _file(self, stem: Path) -> Path | None:
        files = stem / "__init__.py", stem.parent / f"{stem.name}.py"
        return next((x for x in files if x in self._written or os.path.isfile(x)), None)

    def _local(self, stem: Path) -> Scope | None:
        if (file := self._file(stem)) is None:
            return Scope(Source(stem / "__init__.py")) if os.path.isdir(stem) else None
        if file not in self._sources:
            self._sources[file] = self._written.get(file) or sources.script(file)
            self._note_attributes(self._sources[file])
        if (key := (file, self._course.circumstances)) not in self._scopes:
            self._scopes[key] = Scope(self._sources[file], names={"__name__": Constant(stem.name)})
            self._run(self._scopes[key])
        return self._scopes[key]

    def _report_absent(self, package: str, line: int) -> None:
        if _NEEDS_TENSORFLOW.match(package):
            words = (
                f"deepkit doesn't stand in for `{package}`, and it isn't installed. Leave it out."
            )
            self._course.report(line, ModuleNotFoundError(words))
        elif package.lower() not in self._fetched and package != "google":  # Colab has that
            error = ModuleNotFoundError(f"`{package}` isn't installed here. Install it.")
            doubt = "" if package.startswith("keras") else "unless it is there when this runs"
            self._course.report(line, error, doubt)

    def _note_attributes(self, source: Source) -> None:
        for node in ast.walk(source.tree):
            match node:
                case ast.Attribute(attr=name, ctx=ast.Store()):
                    self.attributes.add(name)
                case ast.ClassDef(body=body):
                    self.attributes |= {x.name for x in body if isinstance(x, ast.FunctionDef)}
                case ast.AnnAssign(target=ast.Name(id=name)):
                    self.attributes.add(name)
                case ast.Call(func=ast.Name(id="namedtuple") | ast.Attribute(attr="namedtuple")):
                    self.attributes.update(re.findall(r"\w+", ast.unparse(node)))
                case ast.Name(id="setattr" | "vars") | ast.Attribute(attr="__dict__"):
                    self.attributes.add("__getattr__")  # as there, any name may exist
