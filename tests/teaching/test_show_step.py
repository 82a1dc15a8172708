"""The working that `show_step` shows is that of the real step, and of the mathematics."""

import html
import math
import re

import numpy as np
import pytest

import deepkit
from deepkit import layers, ops, optimizers, regularizers


def quiet(model, *data, **options):
    return model.show_step(*data, print_fn=len, **options)


def dense_model(optimizer, name="hidden"):
    first = layers.Dense(3, "tanh", name=name, kernel_regularizer=regularizers.L2(0.1))
    stack = [first, layers.Dropout(0.3), layers.Dense(2, "softmax", name="top")]
    model = deepkit.Sequential([deepkit.Input((2,)), *stack])
    model.compile(optimizer, "sparse_categorical_crossentropy", run_eagerly=True)
    return model


X, Y = np.array([[1, 2], [0.5, -1], [-1, 0.3]], "float32"), np.array([0, 1, 1])


def assert_is_the_real_step(model, x, y):
    working = quiet(model, x, y)
    assert model.train_on_batch(x, y) == pytest.approx(working.loss, 1e-5)
    for weight in model.weights:
        np.testing.assert_allclose(working.new_weights[weight], weight.numpy(), 1e-4, 2e-6)
    return working


@pytest.mark.parametrize(
    "make",
    [
        lambda: optimizers.SGD(0.1, momentum=0.9, nesterov=True),
        lambda: optimizers.AdamW(optimizers.schedules.CosineDecay(0.1, 9), global_clipnorm=0.1),
        lambda: optimizers.RMSprop(centered=True),
        lambda: optimizers.Lion(),
    ],
)
def test_the_update_is_that_of_train_on_batch_and_each_line_adds_up(make):
    model = dense_model(make())
    model.train_on_batch(X, Y)
    update = assert_is_the_real_step(model, X, Y)._step.update
    known = {**vars(math), **vars(np), "rsqrt": lambda x: x**-0.5, **update.given}
    for name, formula, with_numbers, value in update.lines:
        if "..." not in formula:
            assert eval(formula, known) == pytest.approx(value, 2e-2, 1e-6)
            assert eval(with_numbers, known) == pytest.approx(value, 3e-2, 1e-4)
        known[name] = value
    assert value == pytest.approx(update.weight.numpy()[update.place], 1e-5)


def test_each_product_of_the_chain_rule_gives_the_gradient_beside_it():
    model = dense_model("sgd")
    hidden, dropout, top = quiet(model, X, Y)._step.stages
    close = np.testing.assert_allclose
    close(top.dz, (top.y - np.eye(2)[Y]) / 3, 1e-5)
    close(dropout.dx[0], dropout.dy * dropout.y / dropout.inputs[0], 1e-5)
    close(hidden.dz, hidden.dy * (1 - hidden.y**2), 1e-4)
    for stage in (hidden, top):
        kernel, bias = stage.weights
        close(stage.z, stage.inputs[0] @ kernel.numpy() + bias.numpy(), 1e-5)
        close(stage.dweights[kernel], stage.inputs[0].T @ stage.dz, 1e-5, 1e-8)
    close(top.dx[0], top.dz @ top.layer.kernel.numpy().T, 1e-5)


def test_a_small_model_gets_every_number_and_stays_as_it_was(capsys):
    model = dense_model("adam")
    before = [v.numpy() for v in model.variables]
    working = model.show_step(X, Y, weight="top/bias", index=1)
    text = capsys.readouterr().out
    shown = {float(x) for x in re.findall(r"-?\d[\d.]*(?:e-\d+)?", text.replace("...", " "))}
    for array in [*model.get_weights(), working.gradients[model.layers[-1].kernel]]:
        assert {float(f"{x:.4g}") for x in array.ravel()} <= shown
    assert "(y - targets) / 3" in text and "top/bias[1]" in text and "of penalties" in text
    assert not model.optimizer.built and len(model.optimizer.variables) == 2
    np.testing.assert_equal([v.numpy() for v in model.variables], before)


def test_branches_shared_layers_loops_and_two_outputs(rng):
    image, words = deepkit.Input((8, 8, 1)), deepkit.Input((4,), dtype="int32")
    maps = layers.BatchNormalization()(layers.Conv2D(6, 3, activation="relu")(image))
    shared, read = layers.Dense(6), layers.GRU(6)(layers.Embedding(5, 3, mask_zero=True)(words))
    both = layers.Add()([shared(layers.GlobalMaxPooling2D()(maps)), shared(read) * 2])
    model = deepkit.Model([image, words], [layers.Softmax()(both), layers.Dense(1)(both)])
    model.compile("sgd", ["sparse_categorical_crossentropy", "mse"], [1, 0.5], run_eagerly=True)
    x = [rng.normal(size=(5, 8, 8, 1)), rng.integers(5, size=(5, 4))]
    y = [rng.integers(6, size=5), rng.normal(size=5)]
    working = quiet(model, x, y)
    assert model.train_on_batch(x, y)[0] == pytest.approx(working.loss, 1e-5)
    for weight in model.weights:
        np.testing.assert_allclose(working.new_weights[weight], weight.numpy(), 1e-4, 1e-6)
    shares = [s.dweights[shared.kernel] for s in working._step.stages if s.layer is shared]
    np.testing.assert_allclose(sum(shares), working.gradients[shared.kernel], 1e-4, 1e-6)
    assert "(5, 6, 6, 6) from 0 to" in str(working) and "0.5 * " in str(working)
    assert "<img" in working._repr_html_()


def test_a_subclass_in_mixed_precision():
    class Net(deepkit.Model):
        def __init__(self):
            super().__init__()
            self.first, self.top = layers.Dense(4, "relu", dtype="mixed_float16"), layers.Dense(1)

        def call(self, x):
            return self.top(ops.sin(self.first(x)))

    model = Net()
    model.compile(optimizers.LossScaleOptimizer(optimizers.SGD(0.1), 8.0), "mse", run_eagerly=True)
    before = quiet(model, X, Y) and model.top.kernel.numpy()
    working = assert_is_the_real_step(model, X, Y)
    step = (before - model.top.kernel.numpy()) / 0.1
    np.testing.assert_allclose(working.gradients[model.top.kernel], step, 1e-3, 1e-5)
    assert "new_w" in str(working)


def test_names_stay_text():
    name = "<img src=x onerror=alert(1)> $a$"
    page = quiet(dense_model("sgd", name), X, Y)._repr_html_()
    assert "<img src=x" not in page and html.escape(name) in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight": "kernel"}, "must name one trained weight"),
        ({"weight": deepkit.Variable(1.0)}, "one that this step trains"),
        ({"index": (2, 0)}, r"one number of .* shape \(2, 3\)"),
        ({"index": (0.5, 0)}, "one number of"),
    ],
)
def test_a_wrong_choice_of_weight_is_explained(options, message):
    with pytest.raises(ValueError, match=message):
        quiet(dense_model("sgd"), X, Y, **options)


def test_it_needs_compile_and_the_usual_step():
    class Own(deepkit.Sequential):
        def train_step(self, data):
            return {}

    model = Own([layers.Dense(1)])
    with pytest.raises(RuntimeError, match=r"model\.compile"):
        model.show_step(X, Y)
    model.compile("sgd", "mse")
    with pytest.raises(ValueError, match="usual `train_step`"):
        model.show_step(X, Y)
