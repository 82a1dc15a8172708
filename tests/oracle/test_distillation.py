"""Distillation against Keras: the logs, the trained weights, and files."""

import keras
import numpy as np
import pytest

import deepkit
from tests.helpers import assert_close, randn


def distiller_of(framework):
    def network(width):
        dense, inputs = framework.layers.Dense, framework.Input((5,))
        hidden = dense(4, name="hidden")(dense(width, "tanh")(inputs))
        return framework.Model(inputs, dense(3)(hidden))

    kinds = framework.distillation
    lessons = [
        kinds.LogitsDistillation(),
        kinds.LogitsDistillation(2.0, framework.losses.CategoricalCrossentropy()),
        kinds.LogitsDistillation(4.0, "mse"),
        kinds.FeatureDistillation("mae", "hidden", "hidden"),
    ]
    distiller = kinds.Distiller(network(8), network(2), lessons, [1.0, 2.0, 0.5, 0.25], 0.3)
    loss = framework.losses.SparseCategoricalCrossentropy(from_logits=True)
    distiller.compile(framework.optimizers.SGD(0.1, 0.5), loss, ["accuracy"])
    distiller(np.ones((1, 5), "float32"))
    return distiller


def test_training_is_the_same(rng):
    x, y = randn(rng, 20, 5), rng.integers(0, 3, 20)
    ours, theirs = distiller_of(deepkit), distiller_of(keras)
    theirs.set_weights(ours.get_weights())
    found, expected = (
        each.fit(x, y, 8, 2, verbose=0, shuffle=False, validation_data=(x, y)).history
        for each in (ours, theirs)
    )
    assert found.keys() == expected.keys()
    assert_close([found[name] for name in expected], list(expected.values()), 1e-4)
    assert_close(ours.get_weights(), theirs.get_weights(), 1e-4)


@pytest.mark.filterwarnings("ignore:.compile... was not called")
@pytest.mark.parametrize(("writer", "reader"), [(deepkit, keras), (keras, deepkit)])
def test_files(writer, reader, tmp_path):
    (model := distiller_of(writer)).save(tmp_path / "m.keras")
    twin = reader.models.load_model(tmp_path / "m.keras")
    assert_close(twin.get_weights(), model.get_weights())
    assert twin.distillation_losses[3].student_layer_name == "hidden"
