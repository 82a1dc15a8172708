"""The table of what is compared with Keras. Each file in `cases/` holds one family's rows."""

import importlib
import inspect
from pathlib import Path

import numpy as np

import deepkit


class Case:
    """A class's name and constructor arguments. A function among those gets the framework."""

    def __init__(self, name, *args, **kwargs):
        self.name, self.args, self.kwargs = name, args, kwargs
        self.inputs, self.call_kwargs, self.is_random, self.tol = (), {}, False, 1e-4

    def on(self, *inputs, is_random=False, tol=1e-4, **call_kwargs):
        """Give the inputs: arrays, or shapes for random floats. A layer gets several as a list.

        A layer that `is_random` is compared outside training only.
        """
        self.inputs, self.call_kwargs, self.is_random, self.tol = (
            inputs,
            call_kwargs,
            is_random,
            tol,
        )
        return self

    def make(self, framework, module):
        def given(value):
            return value(framework) if inspect.isfunction(value) else value

        kwargs = {name: given(value) for name, value in self.kwargs.items()}
        return getattr(module, self.name)(*map(given, self.args), **kwargs)

    def arrays(self, rng):
        return [
            rng.normal(size=x).astype("float32") if isinstance(x, tuple) else x for x in self.inputs
        ]


def rows(kind):
    """Return all cases of a kind, such as "LAYERS"."""
    files = sorted(Path(__file__).with_name("cases").glob("*.py"))
    modules = [importlib.import_module(f"tests.oracle.cases.{file.stem}") for file in files]
    return [case for module in modules for case in getattr(module, kind, ())]


def every(kind):
    cases = rows(kind)
    import pytest  # only now: `make gpu-check` reads the tables without it

    return pytest.mark.parametrize("case", cases, ids=[case.name for case in cases])


def public_classes(module, base):
    found = {getattr(module, name) for name in module.__all__}
    return {
        cls for cls in found if inspect.isclass(cls) and issubclass(cls, base) and cls is not base
    }


def plain(config):
    """Spell a config so that equal meanings compare equal."""
    if isinstance(config, dict):
        if config.get("class_name") == "DTypePolicy":
            return config["config"]["name"]
        unsaid = ("name", "build_config")  # only a sublayer that has been built has the latter
        return {key: plain(value) for key, value in config.items() if key not in unsaid}
    config = config.tolist() if hasattr(config, "tolist") else config
    if isinstance(config, (list, tuple)):
        return [plain(value) for value in config]
    return float(np.float32(config)) if isinstance(config, float) else config


def shared(config, other):
    """Leave out the keys that `other` lacks, in the configs of sublayers too."""
    if isinstance(config, dict) and isinstance(other, dict):
        return {key: shared(config[key], other[key]) for key in config if key in other}
    if isinstance(config, list) and isinstance(other, list) and len(config) == len(other):
        return list(map(shared, config, other))
    return config


def assert_same_config(ours, theirs):
    """Assert that we say what Keras says, and that either can rebuild the object from that."""
    config, expected = ours.get_config(), theirs.get_config()
    assert plain(shared(config, expected)) == plain(shared(expected, config))
    assert plain(type(ours).from_config(config).get_config()) == plain(config)
    assert plain(type(ours).from_config(expected).get_config()) == plain(config)
    assert plain(type(theirs).from_config(config).get_config()) == plain(expected)


def as_numpy(x):
    return deepkit.core.nest.map_leaves(np.asarray, x)
