"""Look-up by name: how "adam", "relu" and saved descriptions find what they mean."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

import numpy as np

from deepkit.core.aliases import Function
from deepkit.core.dtypes import as_dtype
from deepkit.core.errors import WrongKindError, suggestion
from deepkit.core.tensor import Tensor

Config = dict[str, Any]  # an object's arguments or its description, as plain data
Identifier = str | Config | Function | None  # a name, a description, or the thing itself
CustomObjects = Mapping[str, Any] | None  # the user's classes and functions, by name

_Entry = TypeVar("_Entry", bound=Callable[..., Any])

REGISTRIES: list[Registry] = []
REGISTERED: dict[str, Any] = {}  # users' own classes and functions, for the whole process
PLACED: dict[tuple[str, str], Function] = {}  # namesakes, by their module in Keras and their name
_registered_names: dict[Any, str] = {}  # also of a class that a notebook has defined anew since


class _Loading(NamedTuple):
    """What holds while objects are being made from their descriptions."""

    custom_objects: Mapping[str, Any] = {}
    deserializer: Deserializer | None = None


_NOT_LOADING = _Loading()
_loading = ContextVar("loading", default=_NOT_LOADING)


@contextlib.contextmanager
def _loading_with(**changes: Any) -> Iterator[None]:
    token = _loading.set(_loading.get()._replace(**changes))
    try:
        yield
    finally:
        _loading.reset(token)


def snake_case(name: str) -> str:
    """Spell a class's name as Keras does for its instances: MaxPooling2D is max_pooling2d."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", name).lower()


@contextlib.contextmanager
def custom_object_scope(custom_objects: CustomObjects) -> Iterator[None]:
    """Let these names mean these classes and functions, inside a block."""
    if not isinstance(custom_objects or {}, Mapping):
        raise TypeError("`custom_objects` must be a dict by name, such as {'Mine': Mine}.")
    with _loading_with(custom_objects={**_loading.get().custom_objects, **(custom_objects or {})}):
        yield


def custom_object(name: Any) -> Any:
    """Return what the user has said that `name` means, or None."""
    return _loading.get().custom_objects.get(name, REGISTERED.get(name))


class Registry:
    """The classes and functions of one kind, by name. It is closed: no name leads to an import."""

    def __init__(self, kind: str, module: str) -> None:
        self.kind, self.module = kind, module  # `module` is where Keras keeps this kind
        self.entries: dict[str, Callable[..., Any]] = {}
        REGISTRIES.append(self)

    def register(self, *aliases: str) -> Callable[[_Entry], _Entry]:
        """Return a decorator that files a class or function under its name and `aliases`."""

        def decorate(entry: _Entry) -> _Entry:
            for name in (entry.__name__, *aliases):
                self.entries[name] = entry
            return entry

        return decorate

    def find(self, name: str) -> Function:
        """Return the class or function called `name`."""
        found = custom_object(name) or self.entries.get(name)
        if found is None:
            # Of "mse" and "MSE", suggest the one that is usual in a string.
            hint = suggestion(name, sorted(self.entries, key=lambda known: not known.islower()))
            raise ValueError(f"There is no {self.kind} called {name!r}. {hint}")
        return found

    def get(self, identifier: Any) -> Any:
        """Return what a name or a description means. A class is made with its defaults."""
        if isinstance(identifier, str):
            identifier = self.find(identifier)
        elif isinstance(identifier, dict):
            identifier = self.revive(identifier)
        return identifier() if isinstance(identifier, type) else identifier

    def get_callable(self, identifier: Identifier, default: Any = None) -> Any:
        """Like `get`, for kinds whose members are called. None means `default`."""
        found = self.get(default if identifier is None else identifier)
        if found is not None and not callable(found):
            raise TypeError(
                f"The {self.kind} must be a name or a function, but got {identifier!r}."
            )
        return found

    def revive(self, description: Mapping[str, Any]) -> Any:
        """Make the object that `config.serialize` described."""
        if "class_name" not in description:
            raise ValueError(f"{description!r} describes no {self.kind}: it has no 'class_name'.")
        return _revive(description, [self], self.kind)


LAYERS = Registry("layer", "keras.layers")  # here, since an activation may be a layer


class Deserializer:
    """What the objects of one file have in common while they are being made."""

    def __init__(self) -> None:
        self.shared: dict[Any, Any] = {}
        self.made: list[tuple[Any, Mapping[str, Any]]] = []  # each after its parts

    def finish(self) -> None:
        # Outermost first, since a layer's `build` often builds its parts.
        for thing, description in reversed(self.made):
            if description.get("build_config") and not getattr(thing, "built", True):
                thing.build_from_config(revived(description["build_config"]))
                thing.built = True
        for thing, description in self.made:
            if description.get("compile_config"):
                thing.compile_from_config(description["compile_config"])


@contextlib.contextmanager
def deserializing() -> Iterator[Deserializer]:
    """Use the deserializer that is at work, or a new one. Layers are built at its end."""
    if current := _loading.get().deserializer:
        yield current
        return
    deserializer = Deserializer()
    with _loading_with(deserializer=deserializer):
        yield deserializer
    deserializer.finish()


def _revive(description: Mapping[str, Any], registries: list[Registry], kind: str) -> Any:
    found = _look_up(description, registries, kind)
    if not isinstance(found, type):
        return found
    config = description.get("config") or {}
    if not isinstance(config, dict):
        raise WrongKindError(f"The config of a {found.__name__} must be a dict, but is {config!r}.")
    if isinstance(config.get("name"), str):
        config = name_lambdas(config, config["name"])
    with deserializing() as deserializer:
        identity = description.get("shared_object_id")
        if identity in deserializer.shared:
            return deserializer.shared[identity]
        made = found.from_config(dict(config))  # type: ignore[attr-defined]
        if identity is not None:
            deserializer.shared[identity] = made
        deserializer.made.append((made, description))
    return made


def _look_up(description: Mapping[str, Any], registries: list[Registry], kind: str) -> Any:
    is_function = description["class_name"] in ("function", "__lambda__")
    name = description.get("config") if is_function else description["class_name"]
    if description["class_name"] == "function" and not isinstance(name, str):
        raise WrongKindError(f"A function is described by its name, but the config is {name!r}.")
    name = name if isinstance(name, str) else "<lambda>"
    short = name.rpartition(">")[2] or name
    registered = None if is_function else description.get("registered_name")
    own = custom_object(registered) or custom_object(name) or custom_object(short)
    # The module only tells a user's class from Keras' of the same name. It is never imported.
    module = str(description.get("module", "builtins"))
    is_from_keras = "keras" in module.removeprefix("tf_").split(".")[:3]
    if own is not None and not is_from_keras:
        return own
    if is_function and (module, short) in PLACED:
        return PLACED[module, short]
    if (is_from_keras or module == "builtins") and not description.get("anonymous"):
        kinds = [each for each in registries if each.kind != "op" or is_from_keras]
        ranked = sorted(kinds, key=lambda each: _distance(each.module, module))
        for found in (each.entries.get(short) for each in ranked):
            if found is not None and isinstance(found, type) != is_function:
                return found
    if own is not None:
        return own
    # Until 3.6, Keras wrote a registered function's name without its package.
    namesakes = [each for key, each in REGISTERED.items() if key.endswith(f">{name}")]
    if is_function and len(namesakes) == 1 and not description.get("anonymous"):
        return namesakes.pop()
    if description.get("anonymous") or name == "<lambda>":
        raise ValueError(
            "The model uses an anonymous function, and deepkit never runs code from a file. Pass "
            f"that function as `custom_objects={{{name!r}: lambda ...}}`."
        )
    raise ValueError(
        f"There is no {'function' if is_function else kind} called {short!r}. If it is your own, "
        f"pass it as `custom_objects={{{short!r}: ...}}`."
    )


def _distance(home: str, module: str) -> tuple[bool, bool]:
    return home != module, home.rpartition(".")[2] not in module.split(".")


def name_lambdas(config: Any, name: str, is_top: bool = True) -> Any:
    """Name the anonymous functions in a config after their owner, for `custom_objects` to fill in.

    A Lambda layer's function takes the layer's name; any other adds its key, as in "top.mask".
    """
    if isinstance(config, (list, tuple)):
        parts = (name_lambdas(each, f"{name}.{n}", False) for n, each in enumerate(config))
        return tuple(parts) if isinstance(config, tuple) else list(parts)
    if not isinstance(config, dict):
        return config
    kind = config.get("class_name")
    if kind == "__lambda__" or (kind == "function" and config.get("config") == "<lambda>"):
        return {**describe_function(name), "anonymous": True}  # Keras' bytecode is dropped here
    if kind is not None:
        return config
    return {
        key: name_lambdas(value, name if is_top and key == "function" else f"{name}.{key}", False)
        for key, value in config.items()
    }


def describe_function(name: str, module: str | None = None) -> Config:
    """Return Keras' description of a function. One without a `module` is the user's."""
    return {"module": module, "class_name": "function", "config": name, "registered_name": name}


def _array(config: Config) -> np.ndarray:
    is_text = config["dtype"] in ("string", "str")
    return np.array(config["value"], str if is_text else as_dtype(config["dtype"]))


# How Keras spells the values that JSON lacks.
_VALUES: dict[str, Callable[[Any], Any]] = {
    "__bytes__": lambda config: config["value"].encode(),
    "__ellipsis__": lambda config: ...,
    "__numpy__": _array,
    "__slice__": lambda config: slice(*(revived(config[end]) for end in ("start", "stop", "step"))),
    "__tensor__": lambda config: Tensor(_array(config)),
    "__tuple__": lambda config: tuple(
        revived(config["value"] if isinstance(config, dict) else config)
    ),
    "DTypePolicy": lambda config: config["name"],
    "FloatDTypePolicy": lambda config: config["name"],
    "Policy": lambda config: config["name"],
}


def revived(value: Any, is_sure: bool = False) -> Any:
    """Return plain data with the descriptions in it made into objects.

    Old descriptions don't say which kind they are of. Unless `is_sure`, those that aren't of layers
    are left to the constructor that they are meant for.
    """
    if type(value) in (list, tuple):
        return type(value)(revived(each, is_sure) for each in value)
    if not isinstance(value, dict):
        return value
    if not (isinstance(name := value.get("class_name"), str) and "config" in value):
        return {key: revived(each, is_sure) for key, each in value.items()}
    if name in _VALUES:
        return _VALUES[name](value["config"])
    if is_sure or "module" in value or name == "__lambda__" or custom_object(name):
        return _revive(value, REGISTRIES, "class")
    return LAYERS.revive(value) if name in LAYERS.entries else value


def deserialize_keras_object(
    config: Any, custom_objects: CustomObjects = None, safe_mode: bool = True
) -> Any:
    """Make the object that `serialize_keras_object` described. No `safe_mode` runs code from it.

    >>> description = deepkit.saving.serialize_keras_object(layers.Dense(3))
    >>> deepkit.saving.deserialize_keras_object(description).units
    3
    """
    with custom_object_scope(custom_objects), deserializing():
        if isinstance(config, str):
            return custom_object(config) or config
        return revived(config, is_sure=True)


def register_keras_serializable(
    package: str = "Custom", name: str | None = None
) -> Callable[[_Entry], _Entry]:
    """Return a decorator that lets a class or function be loaded without `custom_objects`.

    >>> @deepkit.saving.register_keras_serializable("course")
    ... def doubled(x):
    ...     return 2 * x
    >>> deepkit.saving.get_registered_name(doubled)
    'course>doubled'
    """
    if not isinstance(package, str):
        raise TypeError("Write `@register_keras_serializable()`, with parentheses.")

    def decorate(entry: _Entry) -> _Entry:
        if isinstance(entry, type) and not hasattr(entry, "get_config"):
            raise ValueError(f"{entry.__name__} needs a `get_config` method to be saved.")
        REGISTERED[f"{package}>{name or entry.__name__}"] = entry
        _registered_names[entry] = f"{package}>{name or entry.__name__}"
        return entry

    return decorate


def get_custom_objects() -> dict[str, Any]:
    """Return the dict of registered classes and functions. What you add to it can be loaded."""
    return REGISTERED


def get_registered_name(obj: object) -> str:
    """Return the name that a class or function has in saved files."""
    name = getattr(obj, "__name__", "<lambda>")
    return _registered_names.get(obj, name) if isinstance(obj, Hashable) else name


def get_registered_object(name: str, custom_objects: CustomObjects = None) -> Any:
    """Return the class or function that was registered under `name`, or None."""
    with custom_object_scope(custom_objects):
        return custom_object(name)
