"""Data of any ordinary structure, rank and dtype reach models, losses and metrics rightly."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import deepkit
from deepkit import layers, losses, metrics, ops

X = np.array([[2.0], [-1.0], [3.0], [-4.0], [1.0]], "float32")
Y = np.array([1.0, 0.0, 5.0, -2.0, 1.0])
GAP = np.abs(X[:, 0] - Y).mean()


def identity(size=1, activation=None):
    model = deepkit.Sequential([deepkit.Input((size,)), layers.Dense(size, activation, False)])
    model.set_weights([np.eye(size)])
    return model


def summing():
    return layers.Dense(1, use_bias=False, kernel_initializer="ones")


def as_loss_class(function):
    return type("Own", (losses.Loss,), {"call": lambda self, y, p: function(y, p)})()


class Averaged(metrics.Metric):
    def __init__(self, function):
        super().__init__(name="averaged")
        self.function, self.calls = function, 0
        self.total, self.count = self.add_weight(), self.add_weight()

    def update_state(self, y_true, y_pred, sample_weight=None):
        self.calls += 1
        values = self.function(y_true, y_pred)
        self.total.assign_add(ops.sum(values if sample_weight is None else values * sample_weight))
        self.count.assign_add(values.size)

    def result(self):
        return self.total / self.count


# Losses and metrics of the user's

WAYS_TO_WRITE_A_GAP = {
    "plainly": lambda y, p: ops.abs(y - p),
    "along the last axis": lambda y, p: ops.mean(ops.abs(y - p), axis=-1),
    "by joining": lambda y, p: ops.abs(ops.concatenate([y, p], -1) @ np.array([1.0, -1.0])),
    "with flat predictions": lambda y, p: ops.abs(y - p[:, 0]),
    "with a column of its own": lambda y, p: ops.abs(y[:, None] - p),
    "with both flat": lambda y, p: ops.abs(ops.ravel(y) - ops.ravel(p)),
}


@pytest.mark.parametrize("eagerly", [False, True])
@pytest.mark.parametrize("way", WAYS_TO_WRITE_A_GAP)
def test_flat_targets_meet_their_own_predictions(way, eagerly):
    gap, model = WAYS_TO_WRITE_A_GAP[way], identity()
    for loss in (gap, as_loss_class(gap)):
        model.compile("sgd", loss, metrics=[gap, Averaged(gap)], run_eagerly=eagerly)
        model.test_on_batch(X[:1], Y[:1])  # one sample suits any form
        assert_allclose(model.evaluate(X, Y, verbose=0), [GAP] * 3, rtol=1e-6)


def test_a_loss_over_pairs_of_samples_keeps_its_square():
    def ranking(y, p):
        return ops.abs((y[:, None] - y[None, :]) - (p - ops.transpose(p)))

    errors = Y - X[:, 0]
    assert_allclose(as_loss_class(ranking)(Y, X), np.abs(errors[:, None] - errors).mean(), 1e-6)


def test_a_column_of_targets_meets_flat_predictions():
    gap = as_loss_class(lambda y, p: ops.abs(y - p))
    assert_allclose(gap(Y[:, None], X[:, 0]), GAP, rtol=1e-6)


def test_weights_meet_their_own_samples_in_a_metric():
    model, weights = identity(), np.arange(5.0)
    model.compile("sgd", "mse", weighted_metrics=[Averaged(lambda y, p: ops.abs(y - p))])
    _, found = model.evaluate(X, Y, sample_weight=weights, verbose=0)
    assert_allclose(found, (np.abs(X[:, 0] - Y) * weights).mean(), rtol=1e-6)


def test_trying_a_metric_leaves_no_trace():
    model, metric = identity(), Averaged(lambda y, p: ops.abs(y - p[:, 0]))
    model.compile("sgd", "mse", metrics=[metric])
    model.evaluate(X, Y, batch_size=2, verbose=0)
    assert metric.calls == 3


def test_a_metric_in_numpy_gets_a_column_and_a_warning():
    model = identity()
    model.compile("sgd", "mse", metrics=[lambda y, p: np.abs(y.numpy() - p.numpy())])
    model.run_eagerly = True
    with pytest.warns(UserWarning, match=r"targets of shape \(5,\)"):
        assert_allclose(model.evaluate(X, Y, verbose=0)[1], GAP, rtol=1e-6)


@pytest.mark.parametrize(("dtype", "value"), [("uint8", 200), ("int16", 300), ("int32", 60_000)])
def test_squares_of_integer_targets_do_not_wrap(dtype, value):
    model = identity(2)
    model.compile("sgd", "mse", metrics=[lambda y, p: y * y])
    y = np.full((2, 2), value, dtype)
    assert_allclose(model.evaluate(np.ones((2, 2)), y, verbose=0)[1], float(value) ** 2)


@pytest.mark.parametrize("size", [1, 3])
def test_labels_stay_indices_for_a_metric_that_looks_them_up(size):
    model = identity(size)
    model.compile("sgd", lambda y, p: p, metrics=[lambda y, p: ops.take([10.0, 30.0], y)])
    assert model.evaluate(np.ones((2, size)), np.array([0, 1], "uint8"), verbose=0)[1] == 20


# Half precision and large ids


@pytest.mark.parametrize("measure", [losses.mse, losses.MeanSquaredError(), metrics.MSE])
def test_half_precision_predictions_do_not_overflow(measure):
    assert measure(np.zeros((1, 1), "float16"), np.full((1, 1), 400, "float16")) == 160_000


def test_half_precision_logits_keep_their_labels_and_never_saturate():
    logits = np.zeros((1, 2100), "float16")
    logits[0, 2051] = -30
    found = losses.SparseCategoricalCrossentropy()([2051], ops.softmax(logits))
    assert_allclose(found, np.log(2099) + 30, rtol=1e-5)


def test_penalties_on_half_precision_do_not_overflow():
    assert deepkit.regularizers.L2(1.0)(np.full(2, 400, "float16")) == 320_000


def test_large_ids_as_targets_in_a_table_of_floats_stay_apart():
    inputs, ids = deepkit.Input((1,), dtype="int64"), np.array([[2**24], [2**24 + 1]])
    model = deepkit.Model(inputs, inputs + 0)
    model.compile(loss="mae", metrics=[metrics.Accuracy()])
    assert model.evaluate(ids, ids[[1, 1]].astype("float64"), verbose=0)[1] == 0.5


def test_large_ids_stay_apart_in_accuracy_and_in_circle():
    ids = np.array([2**24, 2**24 + 1, 2**40, 2**40 + 1])
    assert metrics.Accuracy()(ids, ids[[0, 0, 2, 2]]) == 0.5
    points, pairs = np.random.default_rng(0).normal(size=(4, 3)), [0, 0, 1, 1]
    assert losses.Circle()(ids[pairs], points) == losses.Circle()(pairs, points) > 0


@pytest.mark.parametrize("start", [[], [deepkit.Input((1,), dtype="int32")]])
def test_large_ids_in_a_table_of_floats_arrive_whole(start):
    ids = 2**24 + np.arange(4)
    model = deepkit.Sequential([*start, layers.IntegerLookup(vocabulary=ids.tolist())])
    x = ids[:, None].astype("float64")
    for data in (x, iter([(x,)])):
        assert model.predict(data, verbose=0).ravel().tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("make", "dtype", "first"),
    [
        (lambda: layers.IntegerLookup(vocabulary=[1]), "float32", 2**24),
        (lambda: layers.Hashing(7), "float32", 2**24),
        (lambda: layers.Embedding(3000, 1), "float16", 2**11),
        (lambda: layers.CategoryEncoding(3000, dtype="float16"), "float16", 2**11),
    ],
)
def test_ids_that_floats_may_have_rounded_are_refused(make, dtype, first):
    model = deepkit.Sequential([deepkit.Input((1,), dtype=dtype), make()])
    model.predict(np.array([[first - 1]]), verbose=0)
    with pytest.raises(ValueError, match="dtype='int64'"):
        model.predict(np.array([[first + 1]]), verbose=0)


@pytest.mark.parametrize(("dtype", "value"), [("int32", 2**31), ("uint8", 256.0), ("uint8", -1)])
def test_numbers_that_an_input_cannot_hold_are_refused(dtype, value):
    inputs = deepkit.Input((1,), dtype=dtype, name="{id}")
    model = deepkit.Model(inputs, layers.Identity()(inputs))
    assert model.predict(np.array([[np.iinfo(dtype).max]]), verbose=0) == np.iinfo(dtype).max
    with pytest.raises(ValueError, match=f"'{{id}}' has the dtype {dtype}"):
        model.predict(np.array([[value]]), verbose=0)


# A Sequential model without an Input


@pytest.mark.parametrize("dtype", ["uint8", "int64", "bool"])
def test_first_data_do_not_make_the_input_an_integer(dtype):
    model = deepkit.Sequential([layers.Flatten(), summing()])
    model.predict(np.ones((2, 2, 2), dtype), verbose=0)
    extractor = deepkit.Model(model.inputs, model.layers[-1].output)
    assert extractor.predict(np.full((1, 2, 2), 0.75), verbose=0) == 3


def test_bytes_do_not_wrap_in_a_first_layer():
    model = deepkit.Sequential([layers.Lambda(lambda x: (x - 100) / 100)])
    assert_allclose(model(np.array([[0, 50, 250]], "uint8")), [[-1, -0.5, 1.5]])


def test_a_first_layer_that_needs_integers_gets_them():
    look_up = layers.Lambda(lambda x: ops.take(ops.arange(400.0), x + 100))
    model = deepkit.Sequential([layers.Identity(), look_up])
    assert model(np.array([[250]], "uint8")) == 350
    assert model.inputs[0].dtype == model.layers[0].output.dtype == "int32"


def test_flat_data_are_a_column_or_one_sample():
    line = deepkit.Sequential([summing()])
    line(X)
    assert_array_equal(line.predict(X[:, 0], verbose=0), X)
    softmax, scaling = (deepkit.Sequential([x]) for x in (layers.Softmax(), layers.Rescaling(2)))
    softmax(np.ones((2, 4))), scaling(np.ones((2, 4)))
    assert softmax(np.ones(4)).tolist() == [0.25] * 4
    assert scaling.predict(np.ones(4), batch_size=2, verbose=0).tolist() == [2] * 4
    for size in (2, 4):
        with pytest.raises(ValueError, match=r"x\[None\]"):
            softmax.predict(np.ones(4, "float32"), batch_size=size, verbose=0)


def test_a_model_that_is_also_a_layer_builds_as_that_layer():
    class Trainable(layers.Dense, deepkit.Model):
        pass

    assert Trainable(3).predict(np.ones((2, 4)), verbose=0).shape == (2, 3)


# Names and lists


def test_a_list_for_named_inputs_follows_its_shapes_or_warns():
    price, cost, parts = deepkit.Input((1,)), deepkit.Input((1,)), deepkit.Input((2,))
    nine, four, two = np.full((1, 1), 9.0), np.full((1, 1), 4.0), np.ones((1, 2))
    clear = deepkit.Model({"price": price, "parts": parts}, price - ops.sum(parts))
    assert clear([nine, two]) == clear([two, nine]) == 7
    unclear = deepkit.Model({"price": price, "cost": cost}, price - cost)
    with pytest.warns(UserWarning, match=r"alphabetical order, \['cost', 'price'\]"):
        assert unclear.predict([four, nine], verbose=0) == 5


@pytest.mark.parametrize("argument", ["y", "loss", "loss_weights", "metrics"])
def test_a_list_for_named_outputs_warns(argument):
    inputs = deepkit.Input((1,))
    model = deepkit.Model(inputs, {"once": inputs * 1, "double": inputs * 2})
    given = {"y": {"once": X, "double": X}, "loss": ["mse", "mse"]}
    lists = {"y": [X, 2 * X], "loss": ["mse", "mae"], "loss_weights": [1, 2]}
    given[argument] = lists.get(argument, ["mse", "mae"])
    y = given.pop("y")
    model.compile("sgd", **given)
    with pytest.warns(UserWarning, match=f"the list in `{argument}`"):
        model.evaluate(X, y, verbose=0)


@pytest.mark.parametrize(
    "weights", [[1, 4], np.array([1.0, 4.0]), {"0": 1, "1": 4}, {1.0: 4}, pd.Series([4], [1])]
)
def test_class_weights_in_any_usual_form(weights):
    model = identity()
    model.compile(deepkit.optimizers.SGD(0.0), "mae")
    assert model.train_on_batch(np.full((2, 1), 3.0), [0, 1], class_weight=weights) == 5.5


@pytest.mark.parametrize("weights", [[1], {"cat": 1}, {0.5: 1}, "balanced", {0: np.nan}, 2])
def test_class_weights_that_name_no_class_are_explained(weights):
    model = identity()
    model.compile("sgd", "mae")
    with pytest.raises(ValueError, match="`class_weight`"):
        model.fit(np.ones((2, 1)), np.array([0, 1]), class_weight=weights)


def test_a_call_takes_a_table_of_mixed_columns():
    frame = pd.DataFrame({"age": [1.5], "smokes": [True], "visits": pd.array([3], "Int64")})
    assert identity(3)(frame).tolist() == [[1.5, 1, 3]]
    with pytest.raises(TypeError, match="text"):
        identity(3)(frame.assign(visits="3"))


# Warnings


@pytest.mark.parametrize(
    ("activation", "loss"), [("sigmoid", "mse"), (None, losses.BinaryCrossentropy(True))]
)
def test_exact_accuracy_on_scores_warns_once(activation, loss):
    model = identity(1, activation)
    model.compile("sgd", loss, metrics=[metrics.Accuracy()])
    with pytest.warns(UserWarning, match=r"metrics=\['accuracy'\]"):
        model.evaluate(X, Y > 0, verbose=0)
    model.fit(X, Y > 0, verbose=0)


def test_accuracy_warns_only_for_several_labels():
    model = identity(2, "sigmoid")
    model.compile("sgd", "binary_crossentropy", metrics=["accuracy"])
    model.fit(np.eye(2), np.eye(2), verbose=0)
    with pytest.warns(UserWarning, match="binary_accuracy"):
        model.test_on_batch(np.eye(2), np.ones((2, 2)))


def test_a_feature_that_never_varies_warns():
    with pytest.warns(UserWarning, match=r"1 of the 2 features .* first at \[1\]"):
        layers.Normalization().adapt([[2.0, 0.1], [6.0, 0.1], [1.0, 0.1]])
    with pytest.warns(UserWarning, match="never vary"):
        layers.Normalization(mean=[0, 1], variance=[0, 1])


@pytest.mark.parametrize("hook", ["on_epoch_begin", "on_train_batch_end", "on_test_batch_end"])
@pytest.mark.parametrize("method", ["evaluate", "test_on_batch", "train_on_batch"])
def test_measuring_in_a_callback_leaves_the_epochs_metrics_alone(method, hook):
    model, meddler = identity(), deepkit.callbacks.Callback()
    model.compile(deepkit.optimizers.SGD(0.0), "mae", metrics=["mae"])
    setattr(meddler, hook, lambda place, logs: getattr(model, method)(X, 100 * Y))
    history = model.fit(X, Y, 1, callbacks=[meddler], validation_data=(X, Y), verbose=0).history
    assert_allclose([*history.values()], [[GAP]] * 4, rtol=1e-6)
