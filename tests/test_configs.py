"""What configs hold besides layers, and the small objects that layers are given."""

import json
import pickle

import numpy as np
import pytest

import deepkit
from deepkit import constraints, initializers, layers, saving
from deepkit.random import SeedGenerator


def test_a_seed_generator_in_a_config_starts_again():
    first = initializers.RandomNormal(seed=SeedGenerator(7))
    draws = [first((3,)).tolist() for _ in range(2)]
    second = initializers.deserialize(json.loads(json.dumps(initializers.serialize(first))))
    assert [second((3,)).tolist() for _ in range(2)] == draws and draws[0] != draws[1]


def test_an_array_as_an_initializer_must_fit_exactly(tmp_path):
    table = np.arange(6.0).reshape(3, 2)
    model = deepkit.Sequential([deepkit.Input((3,)), layers.Dense(2, kernel_initializer=table)])
    model.save(tmp_path / "m.keras")
    twin = deepkit.models.clone_model(deepkit.models.load_model(tmp_path / "m.keras"))
    assert twin.get_weights()[0].tolist() == table.tolist()
    with pytest.raises(ValueError, match=r"shape \(3, 2\).*\(1, 2\)"):
        initializers.get(table[:1])((3, 2))


def test_an_unknown_window_is_refused_at_once():
    with pytest.raises(ValueError, match="window"):
        initializers.STFT(window="hanm")


def test_the_base_constraint_allows_anything_but_a_subclass_must_constrain():
    class Misspelt(constraints.Constraint):
        def call(self, w):
            return w

    assert constraints.Constraint()(np.ones(1)).tolist() == [1]
    with pytest.raises(NotImplementedError, match="__call__"):
        Misspelt()(np.ones(1))


def test_a_registered_function_that_an_old_file_names_without_its_package(monkeypatch):
    description = {"module": "builtins", "class_name": "function", "config": "mine"}
    monkeypatch.setitem(saving.get_custom_objects(), "one>mine", min)
    assert saving.deserialize_keras_object(description) is min
    monkeypatch.setitem(saving.get_custom_objects(), "two>mine", max)
    with pytest.raises(ValueError, match="custom_objects"):
        saving.deserialize_keras_object(description)


def test_a_users_settings():
    config = deepkit.utils.Config(units=8, rate=0.1)
    config.update(depth=2)
    config.freeze()
    config = pickle.loads(pickle.dumps(config))
    assert config.to_json() == '{"units": 8, "rate": 0.1, "depth": 2}'
    assert list(config) == ["depth", "rate", "units"] and dict(**config)["rate"] == config.rate
    for change in (lambda: setattr(config, "units", 9), lambda: config.pop("units")):
        with pytest.raises(ValueError, match="frozen"):
            change()
    with pytest.raises(AttributeError, match="Did you mean 'units'"):
        _ = config.unit
