"""A release's public names and signatures as lines of text, and whether today's code honours one.

A line is a name, its kind or its parameters, and the place that a pickle of it would name.
"""

import ast
import importlib
import inspect
import pkgutil

import deepkit

_PROTOCOLS = {"__call__", "__enter__", "__getitem__", "__iter__", "__len__"}
_SOME_DEFAULT = "..."  # stands for a default that is no literal


def public_modules():
    """Return the modules that have `__all__`, by the names under which users find them."""
    tops = [f"deepkit.{info.name}" for info in pkgutil.iter_modules(deepkit.__path__)]
    waiting = [
        (name, importlib.import_module(name)) for name in ["deepkit", *tops] if "._" not in name
    ]
    found = {}
    for name, module in waiting:
        if hasattr(module, "__all__") and name not in found:
            found[name] = module
            members = ((f"{name}.{each}", getattr(module, each)) for each in module.__all__)
            waiting += [(n, x) for n, x in members if inspect.ismodule(x) and x is not module]
    return dict(sorted(found.items()))


def _default(value):
    try:
        ast.literal_eval(repr(value))
    except (SyntaxError, ValueError):
        return _SOME_DEFAULT
    return repr(value)


class _Spelt(str):
    __repr__ = str.__str__


def signature_of(thing):
    """Return the parameters without annotations, or "" for what can't be called."""
    if not callable(thing):
        return ""
    function = thing.__init__ if inspect.isclass(thing) else thing
    parameters = [
        p.replace(
            annotation=p.empty,
            default=p.empty if p.default is p.empty else _Spelt(_default(p.default)),
        )
        for p in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(parameters))


def _members(cls, public):
    """Yield what a class has that none of its public or built-in bases has in the same way."""
    bases = [base for base in cls.__mro__[1:] if base in public or base.__module__ == "builtins"]
    for name in dir(cls):
        found = inspect.getattr_static(cls, name)
        is_inherited = any(inspect.getattr_static(base, name, None) is found for base in bases)
        if (name[0] != "_" or name in _PROTOCOLS) and not is_inherited and hasattr(cls, name):
            yield name, getattr(cls, name)


def lines():
    """Describe today's API."""
    modules, names = public_modules(), {}
    things = {f"{at}.{n}": getattr(m, n) for at, m in modules.items() for n in m.__all__}
    public = {thing: name for name, thing in reversed(things.items()) if inspect.isclass(thing)}
    for name, thing in things.items():
        if not (inspect.isclass(thing) or inspect.isfunction(thing)):
            yield name
        elif names.setdefault(thing, name) != name:
            yield f"{name} is {names[thing]}"
        else:
            home = f"{thing.__module__}:{thing.__qualname__}"
            yield f"{name}{signature_of(thing)}" + f" at {home}" * (_found(home) is thing)
            if inspect.isclass(thing):
                nearest = [base for base in thing.__mro__[1:] if base in public][:1]
                yield from (f"{name} extends {public[base]}" for base in nearest)
                yield from (f"{name}.{n}{signature_of(x)}" for n, x in _members(thing, public))


def _found(home):
    try:
        return pkgutil.resolve_name(home)
    except (AttributeError, ImportError, ValueError):
        return None


def _parsed(signature):
    arguments = ast.parse(f"def f{signature}: pass").body[0].args
    positional = [each.arg for each in arguments.posonlyargs + arguments.args]
    defaults = dict(zip(reversed(positional), reversed(arguments.defaults), strict=False))
    keywords = [each.arg for each in arguments.kwonlyargs]
    defaults |= {n: x for n, x in zip(keywords, arguments.kw_defaults, strict=True) if x}
    return arguments, positional, keywords, {n: ast.unparse(x) for n, x in defaults.items()}


def broken_calls(old, new):
    """Yield the ways in which a call that the old signature took means something else now."""
    was, positional, keywords, defaults = _parsed(old)
    now, new_positional, new_keywords, new_defaults = _parsed(new)
    if new_positional[: len(positional)] != positional:
        yield "the positional parameters differ"
    for kind in ("vararg", "kwarg"):
        if getattr(was, kind) and not getattr(now, kind):
            yield f"its {kind} is gone"
    if was.vararg and new_positional != positional:
        yield "a new parameter takes the first of its varargs"
    for name in {*keywords} - {*new_positional, *new_keywords}:
        yield f"`{name}` is gone"
    for name in {*new_positional, *new_keywords} - {*positional, *keywords, *new_defaults}:
        yield f"`{name}` is new and required"
    for name, default in defaults.items():
        if new_defaults.get(name) != default:
            yield f"the default of `{name}` is no longer {default}"


def broken_promises(line):
    """Yield what is no longer true of a line."""
    line, _, home = line.partition(" at deepkit")
    name, bracket, parameters = line.partition("(")
    name, *relation = name.split()
    thing = _found(name)
    owner, _, last = name.rpartition(".")
    if thing is None and not hasattr(_found(owner), last):
        yield "it is gone"
        return
    if inspect.ismodule(module := _found(owner)) and last not in module.__all__:
        yield "it has left `__all__`"
    if home and _found(f"deepkit{home}") is not thing:
        yield "pickles no longer find it"
    if relation[:1] == ["is"] and thing is not _found(relation[1]):
        yield "they differ"
    if relation[:1] == ["extends"] and not issubclass(thing, _found(relation[1])):
        yield "it has lost this base"
    if bracket:
        yield from broken_calls(bracket + parameters, signature_of(thing) or "(_)")
