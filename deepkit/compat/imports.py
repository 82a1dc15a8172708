"""Stand-ins for the modules `keras` and `tensorflow`, and for all below them."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from deepkit.compat import advice, session

# What courses call each package. A folder of that name here has its tables, in `modules()`.
_SHORT = {
    "keras_hub": "keras_hub",
    "tensorflow": "tf",
    "tensorflow_datasets": "tfds",
    "tensorflow_probability": "tfp",
}
# Other names for Keras, and for TensorFlow itself.
_SAME = {
    "keras_nlp": "keras_hub",
    "keras_preprocessing": "keras.preprocessing",
    "tensorflow.compat.v1.keras": "keras",
    "tensorflow.compat.v2": "tensorflow",
    "tensorflow.keras": "keras",
    "tensorflow.python.keras": "keras",
    "tf_keras": "keras",
}
_ROOTS = ("keras", "keras_nlp", "keras_preprocessing", "tf_keras", *_SHORT, *advice.OUT_OF_REACH)

# Where Keras 2 kept things that are now one step nearer. Each is a module's name and its new one.
_MOVED = {
    "backend.common": "backend",
    "engine": "",
    "engine.base_layer": "layers",
    "engine.sequential": "models",
    "layers.normalization.batch_normalization": "layers",
    "utils.generic_utils": "utils",
    "utils.image_utils": "utils",
    "utils.layer_utils": "utils",
    "engine.topology": "layers",
    "engine.training": "models",
    "optimizers.experimental": "optimizers",
    "optimizers.legacy": "optimizers",
    "utils.data_utils": "utils",
    "utils.np_utils": "utils",
    "utils.vis_utils": "utils",
    **{
        f"layers.{name}": "layers"
        for name in (
            "advanced_activations", "convolutional", "core", "embeddings", "experimental",
            "experimental.preprocessing", "merge", "noise", "normalization", "pooling",
            "preprocessing", "recurrent", "wrappers",
        )
    },
}  # fmt: skip


def install() -> None:
    """Make `import keras` and `import tensorflow` give deepkit, for the rest of this process.

    This is what `deepkit run` does before it starts a script. In a notebook, call it first of all,
    or make `%load_ext deepkit` the first line, which does the same.
    """
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        _switch()
    session.join_notebook()


def load_ipython_extension(shell: Any) -> None:
    """IPython calls this for `%load_ext deepkit`."""
    from IPython.core.error import UsageError

    try:
        install()
    except RuntimeError as error:
        raise UsageError(str(error)) from None  # which is shown without a traceback


def _switch() -> None:
    for root in _ROOTS:
        if root in sys.modules:
            raise RuntimeError(
                f"The real {root} is imported already. Restart Python or the notebook's kernel, "
                "and begin with `%load_ext deepkit` or `deepkit.compat.install()`."
            )
    from deepkit.compat import habits, paths, text, workers

    habits.install()
    paths.install()
    text.hand_out_bytes()
    workers.begin_with(install)
    sys.meta_path.insert(0, _Finder())


class _Finder(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Any = None, target: object = None) -> ModuleSpec | None:
        is_ours = name.partition(".")[0] in _ROOTS
        return ModuleSpec(name, self, is_package=True) if is_ours else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        if (module := _stand_in(spec.name)) is None:
            # `from tensorflow import x` ends here too, and would swallow a ModuleNotFoundError.
            raise ImportError(_lacks(spec.name), name=spec.name)
        return module

    def exec_module(self, module: ModuleType) -> None:
        """A stand-in has no code to run."""


class _StandIn(ModuleType):
    """Has TensorFlow's names as its own, or passes on to one of deepkit's modules."""

    _original: ModuleType | None = None

    def __getattr__(self, name: str) -> Any:
        path = f"{self.__name__}.{name}"
        if name.startswith("__"):
            raise AttributeError(f"deepkit doesn't stand in for `{path}`.")
        found = getattr(self._original, name, None)
        if found is not None and not isinstance(found, ModuleType):
            return found
        if _stand_in(path) is None:
            raise AttributeError(_lacks(path))
        return importlib.import_module(path)

    def __dir__(self) -> list[str]:
        return list(vars(self)["__all__"])


def _in_keras(path: str) -> str | None:
    """Return what follows "keras" in a module's name, or None if that isn't a part of Keras."""
    root, _, rest = _usual(path).partition(".")
    return rest if root == "keras" else None


def _usual(path: str) -> str:
    for other, usual in _SAME.items():
        if f"{path}.".startswith(f"{other}."):
            return _usual(usual + path[len(other) :])
    return path


def _deepkit_module(rest: str) -> ModuleType | None:
    name = f"deepkit.{_MOVED.get(rest, rest)}".rstrip(".")
    try:
        exists = name in sys.modules or importlib.util.find_spec(name) is not None
    except ImportError:  # also for a name that isn't built
        return None
    return importlib.import_module(name) if exists else None


def _short(path: str) -> str:
    root, dot, rest = path.partition(".")
    return _SHORT[root] + dot + rest


def _tables(path: str) -> dict[str, dict[str, Any]]:
    return importlib.import_module(f"deepkit.compat.{_SHORT[path.partition('.')[0]]}").modules()


def _stand_in(path: str) -> ModuleType | None:
    from deepkit.compat import keras2
    from deepkit.compat.tf.spelling import KERAS_VERSION, TENSORFLOW_VERSION

    module, path = _StandIn(path), _usual(path)
    if (rest := _in_keras(path)) is not None:
        original, more = _deepkit_module(rest), keras2.NAMES.get(rest)
        if original is None and more is None:
            return None
        module._original, module.__doc__ = original, getattr(original, "__doc__", None)
        vars(module).update(more or {}, __all__=[*getattr(original, "__all__", []), *(more or ())])
    elif path.partition(".")[0] not in _SHORT:
        # Courses import these at the top, and often do much else before they use them.
        vars(module).update(__all__=[])
        return None if "." in path else module
    elif (names := _tables(path).get(_short(path))) is not None:
        vars(module).update(names, __all__=list(names))
    else:
        return None
    if rest == "" or path == "tensorflow":
        vars(module).update(__version__=KERAS_VERSION if rest == "" else TENSORFLOW_VERSION)
    return module


def _lacks(path: str) -> str:
    if instead := advice.OUT_OF_REACH.get((path := _usual(path)).partition(".")[0]):
        return f"deepkit doesn't stand in for `{path}`. Use {instead}."
    if path.startswith("tensorflow_"):
        return advice.for_package(_short(path), _tables(path))
    if _in_keras(path) is None:
        return advice.for_tensorflow(_short(path))
    parent, _, name = path.rpartition(".")
    return advice.for_keras(path, name, _deepkit_module(_in_keras(parent) or ""))
