"""Whatever private names a subclass picks, they are its own."""

import numpy as np
import pytest

import deepkit
from deepkit import layers

# Every name that was once taken, and some that a user would think of.
NAMES = """_forward _train _run _prepare _test _total _batches _hooks _compile _runner _objective
    _network _line _start _graph _example _calls _own _losses _pass _trainable _held _family _adopt
    _sublayers _connect _placeholders _converted _registry _floats _state _activate _add_weight"""


def _private_names(thing):
    return [name for name in dir(thing) if name[0] == "_" and name[-1] != "_"]


def test_the_classes_to_subclass_have_no_private_names():
    model = deepkit.Sequential([deepkit.Input((3,)), layers.Dense(1)])
    model.compile("sgd", "mse")
    model.fit(np.ones((2, 3)), np.ones(2), verbose=0)
    things = [model, model.layers[0], deepkit.Model(model.input, model.output), layers.Layer()]
    things += [deepkit.Loss, deepkit.Metric, deepkit.callbacks.Callback, deepkit.Regularizer]
    assert [name for thing in things for name in _private_names(thing)] == []


def test_a_model_with_such_methods_trains_and_saves(tmp_path):
    def refuse(*args, **kwargs):
        raise AssertionError("deepkit called a method of the user's")

    methods = dict.fromkeys(NAMES.split(), refuse)
    Own, Inner = (
        type("Own", (deepkit.Sequential,), methods),
        type("Inner", (layers.Dense,), methods),
    )
    model, x = Own([Inner(1)]), np.linspace(-1, 1, 16)[:, None]
    model.compile(deepkit.optimizers.SGD(0.5), "mse")
    model.fit(x, 2 * x, epochs=20, verbose=0)
    model.save(tmp_path / "own.keras")
    loaded = deepkit.models.load_model(tmp_path / "own.keras", {"Own": Own, "Inner": Inner})
    np.testing.assert_allclose(loaded.predict(x, verbose=0), 2 * x, atol=1e-2)


def test_replacing_a_private_method_of_a_built_in_kind_is_told():
    with pytest.warns(UserWarning, match="Own defines `_loop`.*private method of RNN"):
        type("Own", (layers.LSTM,), {"_loop": lambda self: None})
