"""Write the API reference from the docstrings: `python docs/make_reference.py [folder]`."""

import functools
import importlib
import inspect
import pkgutil
import re
import sys
from pathlib import Path

import deepkit

ROOT = Path(deepkit.__file__).parent.parent
NOTICE = "<!-- Written by `make reference`. Change the docstrings, not this file. -->"
WIDTH = 96


@functools.cache
def public_modules():
    """Return the modules that have `__all__` by name, each before those that it exports."""
    found, waiting = {}, [("deepkit", deepkit)]
    for info in pkgutil.iter_modules(deepkit.__path__):
        if not info.name.startswith("_"):
            name = f"deepkit.{info.name}"
            waiting.append((name, importlib.import_module(name)))
    for name, module in waiting:
        if hasattr(module, "__all__") and module not in found.values():
            found[name] = module
            members = ((f"{name}.{each}", getattr(module, each)) for each in module.__all__)
            waiting += [pair for pair in members if inspect.ismodule(pair[1])]
    return dict(sorted(found.items()))


def markdown(docstring):
    """Fence the examples. The rest of a docstring is Markdown already."""
    paragraphs = inspect.cleandoc(docstring or "").split("\n\n")
    return "\n\n".join(f"```pycon\n{p}\n```" if p.startswith(">>>") else p for p in paragraphs)


def is_public(cls):
    return any(cls.__name__ in module.__all__ for module in public_modules().values())


def parameters(thing):
    """Return the parameters. Those that a class passes on in `**kwargs` follow, by name."""
    if not inspect.isclass(thing):
        return list(inspect.signature(thing).parameters.values())
    found = []
    for cls in thing.__mro__[:-1]:
        if "__init__" not in vars(cls):
            continue
        if found and is_public(cls):  # a public base has its own entry
            break
        own = list(inspect.signature(cls.__init__).parameters.values())[1:]
        if found:
            taken = {p.name for p in found if p.kind != p.VAR_KEYWORD}
            rest = [p for p in own if p.kind == p.VAR_KEYWORD]
            named = [p for p in own if p.name not in taken and p.default is not p.empty]
            own = [*found[:-1], *(p.replace(kind=p.KEYWORD_ONLY) for p in named), *rest]
        found = own
        if not found or found[-1].kind != found[-1].VAR_KEYWORD:
            break
    return found


def signature(name, given):
    """Return a call without annotations, on as many lines as it needs."""
    words = []
    for p in given:
        if p.kind == p.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        word = str(p.replace(annotation=p.empty))
        words.append(re.sub(r"<function (\S+) at \w+>| at 0x\w+", r"\1", word))
    lines = [f"{name}("]
    for word in words:
        if len(lines[-1]) + len(word) > WIDTH:
            lines.append("    ")
        lines[-1] += f"{word}, "
    call = "\n".join(line.rstrip() for line in lines).removesuffix(",")
    return f"```text\n{call})\n```"


def members(cls, public):
    """Yield the documented methods and properties, but not those of a public base class."""
    bases = [base for base in cls.__mro__[1:] if base in public]
    for name in dir(cls):
        member = inspect.getattr_static(cls, name)
        member = getattr(member, "__func__", member)
        is_new = not name.startswith("_") and not any(hasattr(base, name) for base in bases)
        if not is_new or not member.__doc__:
            continue
        if isinstance(member, property):
            yield f"### {cls.__name__}.{name}\n{markdown(member.__doc__)}"
        elif inspect.isfunction(member):
            given = [p for p in parameters(member) if p.name not in ("self", "cls")]
            call = signature(name, given)
            yield f"### {cls.__name__}.{name}\n{call}\n{markdown(member.__doc__)}"


def source_link(thing):
    path = Path(getattr(inspect.getmodule(thing), "__file__", ""))
    return f"[Source](../../{path.relative_to(ROOT).as_posix()})" if ROOT in path.parents else ""


def page(name, module, modules, public):
    spellings = {}
    for each in sorted(module.__all__, key=str.lower):
        spellings.setdefault(id(getattr(module, each)), []).append(each)
    links, entries = [], []
    for names in spellings.values():
        thing = getattr(module, names[0])
        if inspect.ismodule(thing):
            links += [f"[{names[0]}]({n}.md)" for n, other in modules.items() if other is thing]
            continue
        main = thing.__name__ if getattr(thing, "__name__", None) in names else names[0]
        links.append(f"[{main}](#{main.lower()})")
        parts = [f"## {main}"]
        if callable(thing):
            parts += [signature(main, parameters(thing)), markdown(thing.__doc__)]
        others = ", ".join(f"`{other}`" for other in names if other != main)
        bases = [base.__name__ for base in getattr(thing, "__mro__", ())[1:] if base in public]
        notes = [others and f"Also called {others}.", bases and f"Extends `{bases[0]}`."]
        parts.append("\n" + " ".join(filter(None, [*notes, source_link(thing)])))
        entries.append("\n".join(parts))
        entries += members(thing, public) if inspect.isclass(thing) else ()
    head = f"{NOTICE}\n# {name}\n{markdown(module.__doc__)}"
    return "\n\n".join([head, " ·\n".join(links), *entries]) + "\n"


def write(folder):
    modules = public_modules()
    things = (getattr(module, name) for module in modules.values() for name in module.__all__)
    public = {thing for thing in things if inspect.isclass(thing)}
    folder.mkdir(parents=True, exist_ok=True)
    for old in folder.glob("deepkit*.md"):
        if old.read_text("utf-8").startswith(NOTICE):
            old.unlink()
    index = [NOTICE, "# API reference", "| Module | What it holds |", "|---|---|"]
    for name, module in modules.items():
        (folder / f"{name}.md").write_text(page(name, module, modules, public), "utf-8")
        index.append(f"| [{name}]({name}.md) | {module.__doc__.splitlines()[0]} |")
    (folder / "README.md").write_text("\n".join(index) + "\n", "utf-8")


if __name__ == "__main__":
    write(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("reference"))
