"""Distillation, against its formulas."""

import numpy as np
import pytest
from scipy.special import log_softmax, softmax

import deepkit
from deepkit import layers, losses, ops
from deepkit.distillation import (
    DistillationLoss,
    Distiller,
    FeatureDistillation,
    LogitsDistillation,
)
from tests.helpers import assert_close, randn, run_python


def network(*between, width=4, **last):
    stack = [layers.Dense(width, name="hidden"), *between, layers.Dense(3, **last)]
    return deepkit.Sequential([deepkit.Input((5,)), *stack])


@pytest.mark.parametrize(
    ("loss", "entropy"),
    [
        ("kl_divergence", 0),
        (losses.KLDivergence(), 0),
        ("categorical_crossentropy", 1),
        (losses.CategoricalCrossentropy(from_logits=True), 1),
    ],
)
def test_logits_are_softened(loss, entropy, rng):
    teacher, student = randn(rng, 6, 3) * 4, randn(rng, 6, 3) * 4
    logs = (1 - entropy) * log_softmax(teacher / 2, -1) - log_softmax(student / 2, -1)
    expected = 4 * (softmax(teacher / 2, -1) * logs).sum(-1).mean()
    assert_close(LogitsDistillation(2.0, loss).compute_loss(teacher, student), expected)


def test_a_loss_for_labels_is_refused():
    with pytest.raises(ValueError, match="takes labels"):
        LogitsDistillation(loss=losses.SparseCategoricalCrossentropy())


def test_nested_outputs_with_one_loss_or_one_for_each():
    teacher, student = {"a": ops.ones((1, 2)), "b": ops.ones((1, 1)) * 3}, {"a": ops.zeros((1, 2))}
    student["b"] = ops.zeros((1, 1))
    assert FeatureDistillation("mse").compute_loss(teacher, student) == 10
    assert FeatureDistillation({"a": None, "b": "mae"}).compute_loss(teacher, student) == 3


def test_the_loss_has_sample_weights_and_only_the_students_penalties(rng):
    x, y, weights = randn(rng, 8, 5), randn(rng, 8, 3), rng.uniform(size=8)
    teacher, student = network(activity_regularizer="l2"), network(kernel_regularizer="l2")
    distiller = Distiller(teacher, student, FeatureDistillation(), [3.0], 0.25)
    distiller.compile(loss="mse")
    taught, learnt = teacher.predict(x, verbose=0), student.predict(x, verbose=0)
    rest = 0.75 * 3 * np.mean((taught - learnt) ** 2) + 0.01 * np.sum(student.get_weights()[2] ** 2)
    on_labels = np.mean(weights * np.mean((y - learnt) ** 2, -1))
    logs = distiller.evaluate(x, y, sample_weight=weights, verbose=0, return_dict=True)
    assert_close([logs["student_loss"], logs["loss"]], [on_labels, 0.25 * on_labels + rest])
    assert_close(distiller.evaluate(x, verbose=0)[0], rest)


def test_a_student_learns_features_in_compiled_steps_and_nothing_else_moves(rng):
    x, norm = randn(rng, 16, 5), layers.BatchNormalization(momentum=0.5, name="norm")
    teacher, student = network(layers.BatchNormalization()), network(norm)
    lessons = [FeatureDistillation("mse", "hidden", "norm"), LogitsDistillation()]
    distiller = Distiller(teacher, student, lessons, student_loss_weight=0)
    distiller.compile(deepkit.optimizers.Adam(0.05))
    before, hidden = teacher.get_weights(), student.layers[0](x).numpy()
    first = distiller.train_on_batch(x)[0]
    distiller.evaluate(x, verbose=0)
    assert_close(norm.moving_mean, hidden.mean(0) / 2)
    assert distiller.fit(x, epochs=150, verbose=0).history["loss"][-1] < first / 50
    assert_close(teacher.get_weights(), before)


def test_a_file_loads_in_a_new_process_and_trains_on(rng, tmp_path):
    x, y = np.eye(5, dtype="float32"), np.ones((5, 3), "float32")
    lessons = [FeatureDistillation("mae", "hidden", "hidden"), LogitsDistillation(2.0)]
    distiller = Distiller(network(), network(), lessons, [0.5, 2.0])
    distiller.compile("adam", "mse", ["mae"])
    distiller.train_on_batch(x, y)
    distiller.save(tmp_path / "m.keras")
    script = f"""import deepkit, numpy as np
model = deepkit.models.load_model({str(tmp_path / "m.keras")!r})
model.train_on_batch(np.eye(5), np.ones((5, 3)))
print(*model.evaluate(np.eye(5), np.ones((5, 3)), verbose=0))"""
    distiller.train_on_batch(x, y)
    found = [float(word) for word in run_python(script).stdout.split()]
    assert_close(found, distiller.evaluate(x, y, verbose=0))


class Unreduced(DistillationLoss):
    def compute_loss(self, teacher_outputs, student_outputs):
        return teacher_outputs - student_outputs


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        ("mse", "goes to `compile`"),
        (FeatureDistillation("mse", "hiden"), "Did you mean 'hidden'"),
        (
            FeatureDistillation("mse", "hidden", "hidden"),
            r"\(2, 4\) where the student gives \(2, 1",
        ),
        (Unreduced(), "one number"),
    ],
)
def test_mistakes(loss, message):
    with pytest.raises(ValueError, match=message):
        distiller = Distiller(network(), network(width=1), loss)
        distiller.compile()
        distiller.train_on_batch(np.ones((2, 5)))
