"""What Keras courses and their students write, beyond the usual."""

import importlib
import pickle

import numpy as np
import pytest

import deepkit
from deepkit import layers, ops
from deepkit.core import world
from deepkit.names import missing

X, Y = np.ones((4, 3), "float32"), np.ones(4, "float32")


def compiled(**options):
    model = deepkit.Sequential([layers.Dense(1)])
    model.compile("sgd", "mse", **options)
    return model


def test_a_causal_mask_tiled_by_a_tensor_of_sizes_compiles():
    class Causal(layers.Layer):
        def call(self, x):
            batch, steps = ops.shape(x)
            mask = ops.cast(ops.arange(steps)[:, None] >= ops.arange(steps), "float32")
            counts = ops.concatenate([ops.expand_dims(batch, -1), ops.convert_to_tensor([1, 1])])
            return (ops.tile(mask[None], counts) @ x[..., None])[..., 0]

    inputs = deepkit.Input((None,))
    model = deepkit.Model(inputs, Causal()(inputs))
    assert model.output_shape == (None, None)
    np.testing.assert_array_equal(model.predict(X, batch_size=3, verbose=0), X.cumsum(1))


def test_only_what_follows_from_constants_can_be_read_in_a_trace():
    count = deepkit.Variable(1.0)
    scaled = deepkit.jit(lambda x: x * float(ops.sqrt(4.0) + count))
    with pytest.warns(UserWarning, match="can't be compiled"):
        assert scaled(ops.ones(())) == 3
    count.assign(2.0)
    assert scaled(ops.ones(())) == 4


def test_a_scalar_becomes_a_number_that_python_can_round():
    assert round(ops.mean([0.25, 0.5]).numpy(), 1) == np.float32(0.4)
    assert isinstance(ops.convert_to_numpy(ops.ones(())), np.ndarray)


def test_names_that_are_not_built_say_so():
    for path, groups in missing._UNBUILT.items():
        module = importlib.import_module(path)
        for name in " ".join(groups).split():
            assert not hasattr(module, name)
    with pytest.raises(AttributeError, match="`OrbaxCheckpoint` isn't built"):
        deepkit.callbacks.OrbaxCheckpoint()
    with pytest.raises(ImportError, match="`JaxLayer` isn't built"):
        from deepkit.layers import JaxLayer  # noqa: F401


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: layers.Dens, "Did you mean 'Dense'"),
        (lambda: layers.concatenat, "Did you mean 'concatenate'"),
        (lambda: compiled().predict_classes(X), "argmax"),
        (lambda: compiled().fit(X, Y, epoch=2), "`fit` has no argument `epoch`.*'epochs'"),
        (lambda: compiled().fit(X, Y, workers=2), "PyDataset"),
        (lambda: compiled(lr=0.1), "Give it to the optimizer"),
        (lambda: compiled().add(layers.Dense(1), activation="relu"), "parenthesis"),
        (lambda: layers.Flatten(deepkit.Input((2,))), "first made and then called"),
        (lambda: layers.Concatenate([deepkit.Input((2,))] * 2), "first made and then called"),
        (lambda: compiled().fit(X, Y, verbose=0).history["val_loss"], "validation_split"),
        (lambda: compiled(auto_scale_loss="yes"), "auto_scale_loss"),
        (lambda: layers.Layer().add_weight((), aggregation="avg"), "aggregation"),
    ],
)
def test_mistakes_are_explained(mistake, words):
    with pytest.raises((AttributeError, KeyError, TypeError, ValueError), match=words):
        mistake()


def test_the_history_knows_older_names_and_pickles_as_a_dict():
    schedule = deepkit.callbacks.LearningRateScheduler(lambda epoch: 0.5)
    history = compiled(metrics=["accuracy"]).fit(X, Y, verbose=0, callbacks=[schedule]).history
    assert history["lr"] == [0.5] and history["acc"] is history["accuracy"]
    assert type(pickle.loads(pickle.dumps(history))) is dict


def test_rebuild_false_puts_building_off():
    model = deepkit.Sequential([deepkit.Input((3,)), layers.Dense(2)])
    model.add(late := layers.Dense(5), rebuild=False)
    assert not late.built and not model.built
    model.add(layers.Dense(1))
    assert model.count_params() == 8 + 15 + 6
    model.pop(rebuild=False)
    assert not model.built and model(X).shape == (4, 5)


def test_aggregation_is_refused_where_it_would_matter(monkeypatch):
    assert layers.Layer().add_weight((2,), aggregation="mean").shape == (2,)
    monkeypatch.setattr(world.World, "size", 2)
    with pytest.raises(NotImplementedError, match="aggregation"):
        layers.Layer().add_weight((2,), aggregation="mean")


def test_iterators_have_tensorflows_names_for_next():
    numbers = deepkit.data.Dataset.range(1, 3)
    assert numbers.as_numpy_iterator().next() == 1 == iter(numbers).get_next()


def test_a_mask_can_be_read_and_dropped_under_keras_name():
    x = layers.Embedding(3, 2, mask_zero=True)(np.array([[1, 0]]))
    assert x._keras_mask.tolist() == [[True, False]]
    del x._keras_mask
    np.testing.assert_allclose(layers.GlobalAveragePooling1D()(x), x.numpy().mean(1))
