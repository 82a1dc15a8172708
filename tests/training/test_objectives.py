"""Losses and metrics: against their definitions, inside `fit`, and as users subclass them."""

import json

import numpy as np
import pytest

import deepkit
from deepkit import layers, losses, metrics, ops
from deepkit.callbacks.callback import logged_name
from deepkit.core import nest
from deepkit.core.tensor import masked
from deepkit.metrics import confusion
from tests.helpers import assert_close, randn


def test_norm_losses(rng):
    y_true, y_pred = randn(rng, 4, 3), randn(rng, 4, 3)
    y_pred[0] = y_true[0]
    for name, order in (("l1_norm", 1), ("l2_norm", 2)):
        lengths = np.linalg.norm(y_pred - y_true, order, axis=-1)
        assert_close(losses.get(name)(y_true, y_pred), lengths)
    slopes = deepkit.grad(lambda p: losses.L2Norm("sum")(y_true, p))(y_pred)
    assert_close(slopes, (y_pred - y_true) / np.maximum(lengths, 1e-9)[:, None])


@pytest.mark.parametrize("name", ["hinge", "poisson", "kld", "huber", "logcosh", "mape", "dice"])
def test_a_column_of_predictions_meets_a_row_of_targets(name):
    y_true, y_pred = np.array([1.0, 0.0, 1.0]), np.array([[0.2], [0.6], [0.9]])
    assert_close(losses.get(name)(y_true, y_pred), losses.get(name)(y_true[:, None], y_pred))


@pytest.mark.parametrize(
    ("loss", "y_true"),
    [
        (losses.BinaryFocalCrossentropy(gamma=0.5, from_logits=True), [[1.0, 0.0], [0.0, 1.0]]),
        (losses.SparseCategoricalFocalCrossentropy(1.0, 0.5, True), [0, 1]),
    ],
)
def test_focal_losses_keep_a_finite_slope_at_both_extremes(loss, y_true):
    value, slope = deepkit.value_and_grad(lambda p: loss(y_true, p))(ops.array([[99.0, -99.0]] * 2))
    assert value > 40 and np.isfinite(slope).all() and slope[1, 0] > 0.2


def test_circle_skips_a_sample_without_a_partner():
    embeddings = ops.array([[1.0, 0.0], [0.0, 1.0], [0.6, 0.8]])
    slope = deepkit.grad(lambda p: losses.Circle(2.0)([0, 0, 1], p))(embeddings)
    assert np.isfinite(slope).all()
    assert_close(
        losses.Circle(2)([0, 0, 1], embeddings),
        losses.circle([0, 0, 1], embeddings, gamma=2).sum() / 2,
    )


@pytest.mark.parametrize(
    "measure",
    [
        losses.Dice(),
        losses.CategoricalHinge(),
        losses.CategoricalFocalCrossentropy(),
        metrics.Precision(),
        metrics.AUC(),
        metrics.F1Score(),
        metrics.TopKCategoricalAccuracy(),
    ],
)
@pytest.mark.parametrize("shape", [(3,), (3, 1)])
def test_integer_labels_are_never_broadcast_over_classes(measure, shape):
    with pytest.raises(ValueError, match=r"to_categorical\(y, 3\)"):
        measure(np.arange(3).reshape(shape), np.eye(3))


@pytest.mark.parametrize(
    "measure",
    [
        losses.SparseCategoricalFocalCrossentropy(),
        losses.CategoricalGeneralizedCrossEntropy(),
        metrics.MeanIoU(2, sparse_y_pred=False),
    ],
)
def test_labels_outside_the_classes_are_named(measure):
    with pytest.raises(ValueError, match="these occur: -1, 2"):
        measure([-1, 2], np.eye(2))


def test_classic_mistakes_after_a_sigmoid_get_a_warning():
    chances = ops.sigmoid([[1.0], [-1.0]])
    with pytest.warns(UserWarning, match=r"threshold=0\.5"):
        metrics.F1Score()([1, 0], chances)
    with pytest.warns(UserWarning, match="BinaryIoU"):
        metrics.MeanIoU(2)([1, 0], chances)


def test_auc_is_the_chance_that_a_yes_outscores_a_no(rng):
    labels = rng.integers(0, 2, 300)
    scores = (rng.integers(0, 30, 300) + 8 * labels + 0.5) / 40
    lead = scores[labels == 1, None] - scores[labels == 0]
    assert_close(metrics.AUC()(labels, scores), np.mean(np.sign(lead) + 1) / 2)


def test_large_batches_are_binned_to_the_same_counts(rng, monkeypatch):
    labels, weights = rng.integers(0, 2, (50, 3)), rng.uniform(size=50)
    scores = (rng.integers(0, 41, (50, 3)) / 40).astype("float32")  # half lie on a threshold
    scores[0, 0] = np.nan
    compared, binned = (metrics.AUC(21, multi_label=True) for _ in range(2))
    compared.update_state(labels, scores, weights)
    monkeypatch.setattr(confusion, "_FEW_COMPARISONS", 0)
    deepkit.jit(binned.update_state)(labels, scores, weights)
    assert_close(binned.variables, compared.variables)


def test_r2_survives_a_large_offset_and_constant_targets(rng):
    y_true = 1e5 + randn(rng, 200)
    y_pred = y_true + randn(rng, 200) / 2
    errors = y_true.astype("float64") - y_pred
    expected = 1 - np.mean(errors**2) / y_true.var(dtype="float64")
    assert_close(metrics.R2Score()(y_true, y_pred), expected, 1e-4)
    assert [float(metrics.R2Score()([0.1] * 7, [guess] * 7)) for guess in (0.1, 0.2)] == [1, 0]


def test_iou_counts_fractional_weights():
    assert_close(metrics.IoU(2, [1])([1, 1], [1, 0], [0.5, 0.25]), 2 / 3)


def some_metrics():
    return [
        metrics.Precision(name="precision"),
        metrics.Recall(top_k=1, name="recall"),
        metrics.AUC(multi_label=True, name="auc"),
        metrics.F1Score(),
        metrics.R2Score(num_regressors=2),
        metrics.OneHotMeanIoU(3, name="iou"),
        metrics.RootMeanSquaredError(),
        metrics.TopKCategoricalAccuracy(2),
    ]


def test_states_are_sums_that_can_be_added(rng):
    y_true, y_pred = np.eye(3)[rng.integers(0, 3, 20)], rng.dirichlet(np.ones(3), 20)
    for whole, first, second in zip(*(some_metrics() for _ in range(3)), strict=True):
        assert not np.any(whole.result())
        first.update_state(y_true[:7], y_pred[:7])
        second.update_state(y_true[7:], y_pred[7:])
        for mine, theirs in zip(first.variables, second.variables, strict=True):
            mine.assign_add(theirs)
        assert_close(first.result(), whole(y_true, y_pred))


def test_metrics_compile_inside_fit_and_start_each_epoch_afresh(rng):
    x, y = randn(rng, 16, 4), np.eye(3)[rng.integers(0, 3, 16)]
    model = deepkit.Sequential([layers.Dense(3, activation="softmax")])
    model.compile(deepkit.optimizers.SGD(0.0), "kld", metrics=some_metrics())
    history = model.fit(x, y, batch_size=8, epochs=2, verbose=0).history
    for metric in some_metrics():
        assert_close(history[metric.name], [metric(y, model(x))] * 2)
    assert model.optimizer.iterations == 4


def test_padded_steps_do_not_count():
    y_true, y_pred = [[[1.0], [0.0], [0.0]]], ops.array([[[0.9], [0.2], [0.8]]])
    y_pred = masked(y_pred, ops.array([[True, True, False]]))
    for metric in (metrics.Precision(), metrics.F1Score("micro", 0.5), metrics.BinaryIoU()):
        assert metric(y_true, y_pred) == 1
    assert_close(metrics.R2Score()(y_true, y_pred), 0.9)


class HuberLoss(losses.Loss):
    def __init__(self, threshold=1.0, **kwargs):
        self.threshold = threshold
        super().__init__(**kwargs)

    def call(self, y_true, y_pred):
        size = ops.abs(y_true - y_pred)
        return ops.where(
            size < self.threshold, size**2 / 2, self.threshold * (size - self.threshold / 2)
        )

    def get_config(self):
        return {**super().get_config(), "threshold": self.threshold}


class HuberMean(metrics.Mean):
    def __init__(self, threshold=1.0, name="huber_mean", dtype=None):
        self.threshold = threshold
        super().__init__(name=name, dtype=dtype)

    def update_state(self, y_true, y_pred, sample_weight=None):
        super().update_state(HuberLoss(self.threshold).call(y_true, y_pred), sample_weight)


class Rmse(metrics.Metric):
    def __init__(self, name="rmse", **kwargs):
        super().__init__(name=name, **kwargs)
        self.total = self.add_weight("total", initializer="zeros")
        self.count = self.add_weight(name="count", initializer="zeros", dtype="int32")

    def update_state(self, y_true, y_pred, sample_weight=None):
        self.total.assign_add(ops.sum(ops.square(y_true - y_pred)))
        self.count.assign_add(ops.shape(y_pred)[0])

    def result(self):
        return ops.sqrt(self.total / ops.cast(self.count, "float32"))

    def reset_states(self):
        self.total.assign(0.0)
        self.count.assign(0)


class Shrink(deepkit.regularizers.Regularizer):
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, weights):
        return ops.sum(ops.abs(self.factor * weights))


class Halves(deepkit.initializers.Initializer):
    def __call__(self, shape, dtype=None):
        return np.full(shape, 0.5)


class Positive(deepkit.constraints.Constraint):
    def __call__(self, w):
        return w * ops.cast(ops.greater_equal(w, 0.0), w.dtype)


def revived(module, thing):
    description = json.loads(json.dumps(module.serialize(thing)))
    return module.deserialize(description, custom_objects={type(thing).__name__: type(thing)})


def test_subclasses_as_courses_write_them_train_like_the_built_ins(rng):
    x, modules = randn(rng, 8, 2), (deepkit.initializers, deepkit.regularizers, deepkit.constraints)

    def history(parts, loss, measures):
        names = ("kernel_initializer", "kernel_regularizer", "kernel_constraint")
        options = dict(zip(names, map(revived, modules, parts), strict=True))
        model = deepkit.Sequential([layers.Dense(1, **options)])
        measures = [revived(metrics, each) for each in measures]
        model.compile(deepkit.optimizers.SGD(0.5), revived(losses, loss), metrics=measures)
        logs = model.fit(x, x @ [[2.0], [-2.0]], epochs=4, verbose=0).history
        assert model.get_weights()[0][1] == 0
        return list(logs.values())

    own = history([Halves(), Shrink(0.1), Positive()], HuberLoss(2.0), [HuberMean(0.5), Rmse()])
    parts = [modules[0].Constant(0.5), modules[1].l1(l=0.1), modules[2].non_neg()]
    measures = [metrics.MeanMetricWrapper(losses.huber, delta=0.5), metrics.RootMeanSquaredError()]
    assert_close(own, history(parts, losses.Huber(2.0), measures))


@pytest.mark.parametrize("base", [losses.Loss, metrics.Metric])
def test_a_forgotten_super_init_is_explained(base):
    class Forgetful(base):
        def __init__(self):
            pass

        def update_state(self, y_true, y_pred):
            self.add_weight()

    with pytest.raises(RuntimeError, match=r"super\(\)"):
        Forgetful()([1.0], [1.0])


def test_a_metric_without_effects():
    metric = metrics.Precision()
    metric.update_state([1], [0.9])
    state = metric.stateless_update_state(metric.stateless_reset_state(), [1, 0], [0.9, 0.9])
    assert (float(metric.stateless_result(state)), float(metric.result())) == (0.5, 1.0)


def test_a_metrics_name_gives_its_class_even_if_a_function_shares_it():
    assert type(metrics.get("categorical_accuracy")) is metrics.CategoricalAccuracy
    assert metrics.MeanMetricWrapper("categorical_accuracy").fn is metrics.categorical_accuracy


def test_ignored_samples_count_neither_in_the_loss_nor_in_its_metric():
    labels, chances = np.array([0, 1]), np.array([[0.9, 0.1], [0.5, 0.5]])
    for family in (losses, metrics):
        for weights in (None, np.ones(2)):
            measure = family.SparseCategoricalCrossentropy(ignore_class=0)
            assert float(measure(labels, chances, weights)) == pytest.approx(np.log(2))


def test_focal_crossentropy_of_one_class_warns():
    with pytest.warns(UserWarning, match="binary_focal_crossentropy"):
        losses.categorical_focal_crossentropy([[1.0]], [[0.5]])


def scaled_copies(structure):
    """A model whose outputs are its input times the numbers in `structure`."""
    x = deepkit.Input((1,))
    return deepkit.Model(
        x, nest.map_leaves(lambda n: layers.Rescaling(n, name=f"y{n}")(x), structure)
    )


def logs_for(model, y, **choices):
    model.compile(**choices)
    return model.evaluate(np.ones((2, 1)), y, verbose=0, return_dict=True)


ZERO = np.zeros((2, 1))


def test_an_output_may_have_several_losses():
    logs = logs_for(
        scaled_copies([2, 3]), [ZERO] * 2, loss=["mse", ["mse", "mae"]], loss_weights=[1, [1, 10]]
    )
    assert logs == {"loss": 4 + 9 + 30, "y2_loss": 4, "y3_loss": 12}


def test_losses_follow_nested_outputs_or_take_them_whole():
    def gap(y, outputs):
        return outputs["a"][1] - outputs["b"]["c"]

    model, y = scaled_copies({"a": (2, 7), "b": {"c": 3}}), {"a": (ZERO, ZERO), "b": {"c": ZERO}}
    logs = logs_for(model, y, loss=[gap, {"a": (None, "mse"), "b": {"c": "mae"}}])
    assert logs == {"loss": 56, "a_b_loss": 4, "a/y7_loss": 49, "b/c_loss": 3}


def test_an_output_without_a_loss_needs_no_target():
    assert logs_for(scaled_copies([2, 3, 4]), ZERO, loss=[None, "mse", None])["loss"] == 9


def test_a_weighted_twin_is_named_after_its_output():
    model = scaled_copies([2, 3])
    model.compile(loss="mse", metrics=[["mae"], []], weighted_metrics=[["mae"], []])
    with pytest.warns(UserWarning, match="no trainable weights"):
        history = model.fit(np.ones((2, 1)), [ZERO] * 2, verbose=0).history
    assert "y2_weighted_mae" in history and history["weighted_y2_mae"] == [2]  # as in 0.1.0


def test_a_metrics_variable_may_start_from_an_array():
    assert metrics.Metric().add_variable((2,), np.array([1.0, 2.0])).numpy().tolist() == [1, 2]


def test_outputs_without_names_go_by_their_losses():
    class Pair(deepkit.Model):
        def call(self, x):
            return 2 * x, 3 * x

    logs = logs_for(Pair(), [ZERO] * 2, loss=["mse", "mae"])
    assert logs == {"loss": 7, "mean_squared_error_loss": 4, "mean_absolute_error_loss": 3}
    assert logged_name("output_2_loss", logs) == "mean_absolute_error_loss"  # as in 0.1.0
    assert list(logs_for(Pair(), [ZERO] * 2, loss="mse"))[1:] == ["output_1_loss", "output_2_loss"]


@pytest.mark.parametrize(
    ("y", "guess"), [([1], [[0.25]]), ([1], [[0.75, 0.25]]), ([[0, 1]], [[0.75, 0.25]])]
)
def test_crossentropy_takes_the_kind_that_fits(y, guess):
    model = deepkit.Sequential([layers.Identity()])
    model.compile(loss="crossentropy")
    assert model.test_on_batch(np.array(guess), np.array(y)) == pytest.approx(np.log(4))
