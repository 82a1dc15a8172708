"""Tells autodoc which names are public, and teaches it that the docstrings are Markdown.

The namespaces are lazy, so names are found by following `__all__` in the imported package.
"""

import functools
import importlib
import inspect
import pkgutil
import re
import shutil
import textwrap
from collections.abc import Iterator
from inspect import Parameter
from pathlib import Path
from types import ModuleType
from typing import Any

from markdown_it import MarkdownIt
from sphinx.application import Sphinx

import deepkit

ROOT = Path(deepkit.__file__).parent.parent
MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table")


@functools.cache
def public_modules() -> dict[str, ModuleType]:
    """Return the package, its parts that have `__all__`, and the modules that those export."""
    parts = [part.name for part in pkgutil.iter_modules(deepkit.__path__)]
    names = ["deepkit", *(f"deepkit.{part}" for part in parts if not part.startswith("_"))]
    found, waiting = {}, [(name, importlib.import_module(name)) for name in names]
    for name, module in waiting:
        if hasattr(module, "__all__") and module not in found.values():
            found[name] = module
            members = ((f"{name}.{each}", getattr(module, each)) for each in module.__all__)
            waiting += [pair for pair in members if inspect.ismodule(pair[1])]
    return dict(sorted(found.items()))


@functools.cache
def homes() -> dict[int, str]:
    """Return the one name under which each public class and function is described, by its id."""
    ranked = []
    for prefix, module in public_modules().items():
        for name in module.__all__:
            if callable(thing := getattr(module, name)):
                is_guest = not f"{getattr(thing, '__module__', '')}.".startswith(f"{prefix}.")
                is_nickname = name != getattr(thing, "__name__", name)
                is_general = prefix in ("deepkit", "deepkit.backend")
                rank = is_general, is_guest, is_nickname, prefix.count("."), prefix != "deepkit"
                ranked.append((rank, f"{prefix}.{name}", id(thing)))
    return {key: name for _, name, key in sorted(ranked, reverse=True)}


def own_members(cls: type) -> Iterator[str]:
    """Yield the documented methods and properties, but for those that a public base describes."""
    bases = [base for base in cls.__mro__[1:] if id(base) in homes()]
    for name in dir(cls):
        member = inspect.getattr_static(cls, name)
        member = getattr(member, "__func__", member)
        is_new = not name.startswith("_") and not any(hasattr(base, name) for base in bases)
        if is_new and (inspect.isfunction(member) or isinstance(member, property)):
            getter = getattr(member, "fget", member)
            if member.__doc__ and getter.__module__.startswith("deepkit"):
                yield name


def entry(prefix: str, name: str, thing: Any) -> str:
    if inspect.ismodule(thing):
        page = next((key for key, module in public_modules().items() if module is thing), None)
        return f"* :doc:`{name} <{page}>`" if page else f".. py:data:: {name}"
    if not callable(thing):
        return f".. py:data:: {name}\n   :value: {textwrap.shorten(repr(thing), 80)}"
    if (home := homes()[id(thing)]) != f"{prefix}.{name}":
        return f".. py:data:: {name}\n\n   Another name for :py:obj:`{home}`."
    if not inspect.isclass(thing):
        return f".. autofunction:: {name}"
    members = "".join(f"\n   .. auto{kind}:: {each}\n" for kind, each in kinds_of(thing))
    return f".. autoclass:: {name}\n{members}"


def kinds_of(cls: type) -> Iterator[tuple[str, str]]:
    for name in own_members(cls):
        is_property = isinstance(inspect.getattr_static(cls, name), property)
        yield "property" if is_property else "method", name


def write_pages(app: Sphinx) -> None:
    folder = app.srcdir / "docs" / "api"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for prefix, module in public_modules().items():
        things = {name: getattr(module, name) for name in module.__all__}
        names = sorted(things, key=lambda name: (not inspect.ismodule(things[name]), name.lower()))
        head = [f"{prefix}\n{'=' * len(prefix)}", f".. py:module:: {prefix}"]
        head.append("\n".join(as_rst(module.__doc__ or "")))
        entries = [entry(prefix, name, things[name]) for name in names]
        (folder / f"{prefix}.rst").write_text("\n\n".join(head + entries) + "\n", "utf-8")


def list_modules(app: Sphinx, page: str, source: list[str]) -> None:
    if page == "docs/reference":
        lines = ["", "## The modules", "| Module | What it holds |", "|---|---|"]
        tree = ["", "```{toctree}", ":hidden:"]
        for name, module in public_modules().items():
            summary = (module.__doc__ or "").partition("\n")[0]
            lines.append(f"| [{name}](api/{name}.rst) | {summary} |")
            tree.append(f"{name.removeprefix('deepkit.')} <api/{name}>")
        source[0] += "\n".join([*lines, *tree, "```", ""])


def as_rst(docstring: str) -> Iterator[str]:
    for paragraph in filter(None, inspect.cleandoc(docstring).split("\n\n")):
        is_example = paragraph.startswith(">>>")
        if is_example:
            text = re.sub(r" +# doctest:.*", "", paragraph)
        else:
            text = MARKDOWN.render(paragraph).replace("<code>", '<code class="literal">')
        yield from (".. code-block:: pycon" if is_example else ".. raw:: html", "")
        yield from (*textwrap.indent(text, "   ").splitlines(), "")


def describe(app: Sphinx, kind: str, name: str, thing: Any, options: Any, lines: list[str]) -> None:
    lines[:] = as_rst("\n" + "\n".join(lines))
    if kind in ("class", "function"):
        bases = [homes()[id(x)] for x in getattr(thing, "__mro__", ())[1:] if id(x) in homes()]
        notes = [f"It extends :py:obj:`~{base}`." for base in bases[:1]]
        path = Path(getattr(inspect.getmodule(thing), "__file__", ""))
        if ROOT / "deepkit" in path.parents:
            notes.append(f"Its source is in ``{path.relative_to(ROOT).as_posix()}``.")
        lines += [" ".join(notes), ""]


def class_parameters(cls: type) -> list[Parameter]:
    """Return the constructor's parameters, and by name those that it hands to a private base."""
    found: list[Parameter] = []
    for each in (each for each in cls.__mro__[:-1] if "__init__" in vars(each)):
        if found and id(each) in homes():
            break
        own = list(inspect.signature(vars(each)["__init__"]).parameters.values())[1:]
        if found:
            taken = {p.name for p in found}
            named = [p for p in own if p.name not in taken and p.default is not p.empty]
            rest = [p for p in own if p.kind == p.VAR_KEYWORD]
            own = [*found[:-1], *(p.replace(kind=p.KEYWORD_ONLY) for p in named), *rest]
        found = own
        if not found or found[-1].kind != Parameter.VAR_KEYWORD:
            break
    return found


def sign(app: Sphinx, kind: str, name: str, thing: Any, *_: Any) -> tuple[str, None] | None:
    if kind != "class":
        return None
    plain = inspect.Signature([p.replace(annotation=p.empty) for p in class_parameters(thing)])
    return re.sub(r"<function (\S+) at \w+>| at 0x\w+", r"\1", str(plain)), None


def setup(app: Sphinx) -> None:
    app.connect("builder-inited", write_pages)
    app.connect("source-read", list_modules)
    app.connect("autodoc-process-docstring", describe)
    app.connect("autodoc-process-signature", sign)
