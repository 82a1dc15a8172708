"""Configs: the constructor arguments of an object as plain data, in Keras' spelling."""

from __future__ import annotations

import collections
import functools
import inspect
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, ClassVar, Self

import numpy as np

from deepkit.configs.registry import (
    LAYERS,
    PLACED,
    REGISTRIES,
    Config,
    Registry,
    describe_function,
    deserializing,
    get_registered_name,
    name_lambdas,
    revived,
    snake_case,
)
from deepkit.core.errors import warn
from deepkit.core.tensor import Readable
from deepkit.core.watched import Watched, defaults
from deepkit.symbolic import KerasTensor

_CURRENT = ("name", "trainable")  # a config holds these as they are now, not as they were given
_HOOKS = ("_compute_attention",)  # private in Keras, but subclasses are meant to override them

_names_taken: collections.Counter[str] = collections.Counter()


def unique_name(class_name: str) -> str:
    """Name the instances of a class in turn: "dense", "dense_1", "dense_2"."""
    stem = snake_case(class_name).lstrip("_")
    _names_taken[stem] += 1
    return stem if _names_taken[stem] == 1 else f"{stem}_{_names_taken[stem] - 1}"


def clear_session() -> None:
    """Start the automatic names afresh, so that the next Dense layer is "dense" again.

    As in Keras, this also ends a global policy of mixed precision.

    >>> deepkit.utils.clear_session()
    >>> layers.Dense(1).name
    'dense'
    """
    _names_taken.clear()
    defaults.policy = None


def is_built_in(thing: object) -> bool:
    """Say whether a class or function is deepkit's own."""
    return str(getattr(thing, "__module__", "")).startswith("deepkit.")


class Configurable(Watched, unwatched="__made_with__ get_config from_config"):
    """Gives a class `get_config` and `from_config`, and files a built-in one in its registry.

    A built-in class keeps each constructor argument in the attribute of the same name. For a
    user's class without a `get_config` of its own, the arguments that it was made with are used.
    """

    __registry__: ClassVar[Registry]
    __not_in_config__: ClassVar[frozenset[str]] = frozenset()
    __takes_placeholders__: ClassVar[bool] = False

    def __init_subclass__(cls, abstract: bool = False, **kwargs: Any) -> None:
        """An `abstract` class serves deepkit's others, and files never name it."""
        super().__init_subclass__(**kwargs)
        if not is_built_in(cls):
            _warn_of_taken_names(cls)
        elif not abstract and not cls.__name__.startswith("_"):
            cls.__registry__.entries[cls.__name__] = cls
            cls.__registry__.entries.setdefault(snake_case(cls.__name__), cls)

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)
        if not is_built_in(cls):
            self.__dict__["__made_with__"] = functools.partial(cls, *args, **kwargs)
        elif args and not cls.__takes_placeholders__:
            first = args[0][0] if isinstance(args[0], (list, tuple)) and args[0] else args[0]
            if isinstance(first, KerasTensor):
                raise TypeError(
                    f"{cls.__name__} got a tensor in place of its settings. It is first made and "
                    f"then called, as in `{cls.__name__}(...)(x)`."
                )
        return self

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        # Pickles from 0.1.0 have these names.
        renamed = {"_made_with": "__made_with__"} | (
            {"_best": "__best_is__"} if is_built_in(type(self)) else {}
        )
        vars(self).update({renamed.get(n, n): x for n, x in attributes.items() if n != "_assigned"})

    def get_config(self) -> Config:
        """Return the arguments from which `from_config` makes an object like this one."""
        cls = type(self)
        has_own = any("get_config" in vars(base) for base in cls.__mro__ if not is_built_in(base))
        names = [
            name for name in _argument_names(cls, has_own) if name not in self.__not_in_config__
        ]
        config = {name: as_plain(getattr(self, name)) for name in names}
        if not is_built_in(cls) and not has_own:
            config = _plain_defaults(cls) | config  # a later version of the class may have others
            config |= as_plain(bound_arguments(self.__dict__["__made_with__"]), exactly=True)
            config |= {name: getattr(self, name) for name in _CURRENT if name in names}
        return config

    @classmethod
    def from_config(cls, config: Config) -> Self:
        """Make an object from what `get_config` returned."""
        with deserializing():
            config = revived(config)
            # Keras notes these for every layer, even if its constructor won't take them.
            later = {} if is_built_in(cls) else _refused(cls, config, (*_CURRENT, "dtype"))
            made = cls(**{name: value for name, value in config.items() if name not in later})
        for name in later.keys() & _CURRENT:
            setattr(made, name, later[name])
        return made


def _plain_defaults(cls: type) -> Config:
    parameters = inspect.signature(cls.__init__).parameters.values()  # type: ignore[misc]
    named = (p for p in parameters if p.kind != p.POSITIONAL_ONLY)
    plain = {p.name: p.default for p in named if type(p.default) in (bool, int, float, str)}
    return {} if is_built_in(cls.__init__) else plain  # type: ignore[misc]


def _warn_of_taken_names(cls: type) -> None:
    """`Layer`, `Model`, `Loss` and `Metric` have no private methods, but some of their kinds do."""
    for base in filter(is_built_in, cls.__mro__):
        for name in sorted(vars(cls).keys() & vars(base).keys()):
            is_private = name.startswith("_") and not name.endswith("_") and name not in _HOOKS
            if is_private and callable(vars(base)[name]):
                warn(
                    f"{cls.__name__} defines `{name}`, which replaces a private method of "
                    f"{base.__name__}. Unless you mean that, choose another name."
                )


def _refused(cls: type, config: Config, names: tuple[str, ...]) -> Config:
    parameters = inspect.signature(cls.__init__).parameters  # type: ignore[misc]
    if any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values()):
        return {}
    return {name: config[name] for name in names if name in config and name not in parameters}


def _argument_names(cls: type, past_users: bool) -> Iterator[str]:
    """Yield the arguments of the built-in constructors, as far up as `**kwargs` leads."""
    for base in cls.__mro__[:-1]:
        if "__init__" not in vars(base):
            continue
        _, *parameters = inspect.signature(vars(base)["__init__"]).parameters.values()
        kinds = {parameter.kind for parameter in parameters}
        if is_built_in(base):
            yield from (
                p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
            )
        if inspect.Parameter.VAR_KEYWORD not in kinds and (is_built_in(base) or not past_users):
            return


def bound_arguments(call: functools.partial[Any], strictly: bool = True) -> Config:
    parameters = list(inspect.signature(call.func.__init__).parameters.values())[1:]
    names = [p.name for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]
    if strictly and len(call.args) > len(names):
        raise NotImplementedError(
            f"{call.func.__name__} takes `*args`, so it needs a `get_config` method of its own."
        )
    return dict(zip(names, call.args, strict=False)) | call.keywords


def as_plain(value: object, exactly: bool = False) -> Any:
    """Turn an argument into what JSON can hold. Objects become their descriptions.

    Arrays become lists and built-in functions their names, which built-in constructors accept. For
    other readers they must be described `exactly`.
    """
    if isinstance(value, (list, tuple)):
        parts = [as_plain(each, exactly) for each in value]
        return tuple(parts) if isinstance(value, tuple) else parts
    if isinstance(value, dict):
        return {key: as_plain(each, exactly) for key, each in value.items()}
    if isinstance(value, (np.ndarray, np.generic, Readable)):
        if not (exactly and value.ndim):
            return value.tolist()
        kind = "__tensor__" if isinstance(value, Readable) else "__numpy__"
        dtype = "string" if value.dtype.kind in "OTU" else value.dtype.name
        return _spelled(kind, value=value.tolist(), dtype=dtype)
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return np.dtype(value).name
    if isinstance(value, str):  # a policy is its name
        return str(value)
    if isinstance(value, range):
        return list(value)
    if isinstance(value, slice):
        return _spelled("__slice__", start=value.start, stop=value.stop, step=value.step)
    if isinstance(value, bytes):
        return _spelled("__bytes__", value=value.decode())
    if value is ...:
        return _spelled("__ellipsis__")
    if callable(value) or hasattr(value, "get_config"):
        return _describe(value) if exactly else serialize(value)
    return value


def _spelled(kind: str, **config: Any) -> Config:
    return {"class_name": kind, "config": as_plain(config)}


class Serializer:
    """What one pass over a model has described so far."""

    def __init__(self, keeps_objects: bool) -> None:
        self.layers: dict[int, tuple[Any, dict[str, Any]]] = {}
        self.calls: collections.Counter[int] = collections.Counter()  # of each layer, in graphs
        # A copy needs no names that last, and takes the user's classes and functions along.
        self.objects: dict[str, Any] | None = {} if keeps_objects else None

    def name(self, named: object) -> str:
        if self.objects is None:
            return get_registered_name(named)
        key = next((key for key, each in self.objects.items() if each is named), None)
        key = key or f"#{len(self.objects)}"
        self.objects[key] = named
        return key


_serializer: ContextVar[Serializer | None] = ContextVar("serializer", default=None)


def with_serializer(
    describe: Callable[[Serializer], Any], serializer: Serializer | None = None
) -> Any:
    """Run `describe` within the serializer that is under way, or within a new one."""
    if serializer is None and (current := _serializer.get()):
        return describe(current)
    serializer = serializer or Serializer(keeps_objects=False)
    token = _serializer.set(serializer)
    try:
        result = describe(serializer)
    finally:
        _serializer.reset(token)
    marked = [each for each in dicts_in(result) if "shared_object_id" in each]
    counts = collections.Counter(each["shared_object_id"] for each in marked)
    for each in marked:
        if counts[each["shared_object_id"]] == 1:
            del each["shared_object_id"]
    return result


def dicts_in(config: Any) -> Iterator[dict[str, Any]]:
    """Yield all dicts in a config, each before those inside it."""
    waiting = [config]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            yield value
            waiting += value.values()
        elif isinstance(value, (list, tuple)):
            waiting += value


def serialize(thing: Any) -> Any:
    """Describe an object as Keras does. A built-in function is described by its name alone.

    >>> deepkit.regularizers.serialize(deepkit.regularizers.L2(0.5))["config"]
    {'l2': 0.5}
    """
    if thing is None or isinstance(thing, str):
        return thing
    home = None if hasattr(thing, "get_config") else _home(thing)
    return thing.__name__ if home and home.kind != "op" else _describe(thing)


def serialize_keras_object(obj: object) -> Any:
    """Describe an object, or lists and dicts of them, in plain data that JSON can hold.

    >>> deepkit.saving.serialize_keras_object(layers.Dense(3))["class_name"]
    'Dense'
    """
    return with_serializer(lambda serializer: as_plain(obj, exactly=True))


def _home(named: object) -> Registry | None:
    name = getattr(named, "__name__", "")
    return next((each for each in REGISTRIES if each.entries.get(name) is named), None)


def _describe(thing: Any) -> Config:
    if hasattr(thing, "get_config"):
        thing = thing() if isinstance(thing, type) else thing  # as `Registry.get` reads a class
        return with_serializer(functools.partial(_describe_object, thing))
    if home := _home(thing):
        # For "builtins", Keras looks among losses, metrics and activations, as for a name.
        is_loose = home.module in ("keras.losses", "keras.metrics")
        return describe_function(thing.__name__, "builtins" if is_loose else home.module)
    if any(thing is each for each in PLACED.values()):
        return describe_function(thing.__name__, thing.__keras_module__)
    return describe_function(with_serializer(lambda serializer: serializer.name(thing)))


@functools.singledispatch
def saved_extras(layer: Any) -> Config:
    """Return what a layer's description holds besides its config. Models register more."""
    config = layer.get_build_config()
    return {"build_config": as_plain(config, exactly=True)} if config else {}


def _describe_object(thing: Any, serializer: Serializer) -> Config:
    if id(thing) in serializer.layers:
        return as_plain(serializer.layers[id(thing)][1])
    cls, config = type(thing), thing.get_config()
    if not isinstance(config, dict):
        raise TypeError(f"{cls.__name__}.get_config must return a dict, but returned {config!r}.")
    config, home = as_plain(config, exactly=not is_built_in(cls)), _home(cls)
    description = {
        "module": getattr(cls, "__keras_module__", home.module) if home else None,
        "class_name": cls.__name__,
        "config": name_lambdas(config, config["name"]) if "name" in config else config,
        "registered_name": None if home else serializer.name(cls),
    }
    if getattr(cls, "__registry__", None) is LAYERS:
        description |= saved_extras(thing) | {"shared_object_id": len(serializer.layers) + 1}
        serializer.layers[id(thing)] = thing, as_plain(description)
    return description
