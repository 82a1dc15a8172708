"""Random programs with Python state give the same, compiled and eagerly, in `fit` and its kin.

`DEEPKIT_TEST_PROGRAMS=1000` tries more of them.
"""

import os
import random
import textwrap
import warnings

import numpy as np
import pytest

import deepkit
from deepkit import callbacks, layers, ops
from deepkit.compiler import programs
from deepkit.compiler.trace import Trace
from deepkit.training.step import step_of
from tests.helpers import assert_close, count_calls

PROGRAM = """
import collections, random, types
import numpy as np
import deepkit
from deepkit import callbacks, layers, ops

RATE, TABLE, LOG = 1.0, {{"gains": [1.0, 1.0]}}, []
options = types.SimpleNamespace(gain=1.0, recent=collections.deque([1.0], 2))
generator = np.random.default_rng(0)

def closure():
    gain = 1.0
    def change(new):
        nonlocal gain
        gain = new
    return lambda: gain, change

get_gain, set_gain = closure()

class Block(layers.Layer):
    shared = 1.0

    def __init__(self):
        super().__init__()
        self.gain, self.calls, self.mean = 1.0, 0, 0.0
        self.mask, self.parts = np.ones(3, "float32"), {{"inner": [layers.Rescaling(1.0)]}}
        self.dense, self.dropout = layers.Dense(3), layers.Dropout(0.25)

    def call(self, x, training=False):
        x = ops.tanh(self.dense(x))
{in_layer}
        return x

class Error(deepkit.losses.Loss):
    gain = 1.0

    def call(self, y_true, x):
{in_loss}
        return ops.mean((x - y_true) ** 2, axis=-1)

class Above(deepkit.metrics.Mean):
    gain = 1.0

    def update_state(self, y_true, x, sample_weight=None):
{in_metric}
        super().update_state(ops.tanh(x - self.gain))

class Subclass(deepkit.Model):
    def __init__(self, *parts):
        super().__init__()
        self.parts = list(parts)

    def call(self, x):
        for part in self.parts:
            x = part(x)
        return x

block, head, loss, metric = Block(), layers.Dense(3), Error(), Above()
start = deepkit.Input((3,))
model = {model}
model.compile({optimizer}, loss, metrics=[metric], run_eagerly=EAGERLY)

def change(moment, v):
    global RATE
{changes}
"""
MODELS = [
    "deepkit.Sequential([start, block, head])",
    "deepkit.Sequential([block, head])",
    "deepkit.Model(start, head(block(start) + start))",
    "Subclass(block, head)",
]
OPTIMIZERS = ["deepkit.optimizers.SGD(0.05, 0.5)", "deepkit.optimizers.SGD(lambda: 0.05 * RATE)"]

# Each way to read a number, with a way to change it.
ANYWHERE = {
    "RATE": "RATE = v",
    "TABLE['gains'][1]": "TABLE['gains'][1] = v",
    "options.gain": "options.gain = v",
    "options.recent[0]": "options.recent.append(v)",
    "get_gain()": "set_gain(v)",
    "self.gain": "block.gain, loss.gain, metric.gain = v, 1 / v, v / 2",
    "Block.shared": "Block.shared = v",
    "(1 + len(LOG) % 3)": "LOG.append(None)",
}
IN_LAYER = {
    "x = x * self.mask": "block.mask[moment % 3] = v",
    "x = self.parts['inner'][-1](x)": "block.parts['inner'][0] = layers.Rescaling(v)",
    "x = self.parts['inner'][0](x)": "block.parts['inner'][0].offset = v",
    "x = self.dropout(x)": "block.dropout.rate = v / 4",
    "self.add_loss(self.gain * ops.mean(x**2))": "block.gain = v",
    "x = ops.map(lambda row: row * self.gain, x)": "block.gain = v",
}
OTHER_CHANGES = [
    "head.trainable = v > 1",
    "head.activation = ops.tanh if v > 1 else ops.sigmoid",
    "head.kernel_regularizer = deepkit.regularizers.L2(v / 10)",
    "head.kernel_constraint = deepkit.constraints.MaxNorm(v)",
    "model.optimizer.clipnorm = v",
    "model.loss = 'mae' if v > 1 else loss",
]
EFFECTS = [
    "LOG.append(x.shape[0])",
    "LOG.append(ops.mean(x))",
    "x = x * 2 if random.random() < 0.5 else x",
    "x = x + 0.1 * np.random.randn(3).astype('float32')",
    "x = x * float(generator.uniform(0.5, 1))",
    "TABLE['gains'][1] = 1.5 - TABLE['gains'][1] / 2",
    "x = x * 0.5 if float(ops.sum(x)) > 0 else x",
]
LAYER_EFFECTS = [
    "self.calls += 1; x = -x if self.calls % 3 == 0 else x",
    "self.mean = 0.5 * self.mean + ops.mean(ops.stop_gradient(x)); x = x - self.mean",
    "x = ops.map(lambda row: LOG.append(0) or row + len(LOG) % 2, x)",
]


def generate(chance):
    """Return a program's source."""
    changes = chance.sample(OTHER_CHANGES, chance.randrange(3))

    def statements(own, effects):
        lines = []
        for reading in chance.sample(sorted(ANYWHERE), chance.randrange(3)):
            forms = ["x = x * {}", "x = x + {}", "x = x if {} > 1 else ops.sin(x)"]
            lines.append(chance.choice(forms).format(reading))
            changes.append(ANYWHERE[reading])
        for line in chance.sample(sorted(own), min(chance.randrange(3), len(own))):
            lines.append(line)
            changes.append(own[line])
        if chance.random() < 0.3:
            # A layer also runs while the model is defined, when there are no numbers to read.
            lines.append("if training: " * bool(own) + chance.choice(effects))
        chance.shuffle(lines)
        return textwrap.indent("\n".join(lines), " " * 8)

    parts = {
        "in_layer": statements(IN_LAYER, EFFECTS + LAYER_EFFECTS),
        "in_loss": statements({}, EFFECTS),
        "in_metric": statements({}, EFFECTS),
    }
    timed = [f"    if moment % {chance.choice([1, 3, 7])} == 0: {line}" for line in changes]
    choices = {"model": chance.choice(MODELS), "optimizer": chance.choice(OPTIMIZERS)}
    return PROGRAM.format(**parts, **choices, changes="\n".join(timed))


def outcome(source, eagerly):
    """Run a program, and return all that can be seen of it."""
    deepkit.utils.set_random_seed(0)
    program = {"__name__": "program", "EAGERLY": eagerly}
    exec(source, program)
    model, values = (
        program["model"],
        enumerate(np.random.default_rng(1).uniform(0.5, 1.5, 99).tolist()),
    )
    x = np.sin(np.arange(30, dtype="float32")).reshape(10, 3)

    def change(*unused):
        program["change"](*next(values))

    hooks = callbacks.LambdaCallback(on_epoch_begin=change, on_train_batch_end=change)
    history = model.fit(x, x, 4, 3, 0, [hooks], validation_data=(x[:4], x[:4]))
    seen = [history.history, history.batch_losses]
    for _ in range(2):
        change()
        seen += [
            model.predict(x[:8], 2, 0),
            model.evaluate(x, x, 4, 0),
            model.train_on_batch(x[:4], x[:4]),
        ]
    block, log = program["block"], [each for each in program["LOG"] if each is not None]
    return [
        seen,
        model.get_weights(),
        log,
        block.calls,
        block.mean,
        random.random(),
        np.random.rand(),
    ]


@pytest.mark.parametrize("seed", range(int(os.environ.get("DEEPKIT_TEST_PROGRAMS", "16"))))
def test_a_random_program(seed):
    source = generate(random.Random(seed))
    print(source)  # shown if it fails
    with warnings.catch_warnings():
        if "float(ops.sum(x))" in source:
            warnings.filterwarnings("ignore", ".*reads the numbers")
        assert_close(outcome(source, False), outcome(source, True), 1e-3)


X = np.sin(np.arange(96, dtype="float32")).reshape(8, 4, 3)


class Encoder(layers.Layer):
    """As a course writes one, with methods that no step calls."""

    def __init__(self):
        super().__init__()
        self.attention, self.norm = layers.MultiHeadAttention(1, 2), layers.LayerNormalization()
        self.positions, self.samples = np.arange(3.0), [*range(20_000)]

    def build(self, input_shape):
        self.gain = self.add_weight((), lambda shape, dtype: np.random.rand())

    def call(self, x, training=False):
        x = layers.ReLU()(x) + self.positions * np.float32(len(x.shape))
        return self.norm(self.gain * self.attention(x, x) + x)

    def show(self):
        print(np.random.choice(self.samples))


class OwnStep(deepkit.Sequential):
    def train_step(self, data):
        x, y, _ = deepkit.utils.unpack_x_y_sample_weight(data)
        with deepkit.GradientTape() as tape:
            noise = deepkit.random.normal(ops.shape(x), seed=None)
            loss = self.compute_loss(y=y, y_pred=self(x + noise, training=True))
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        return {"loss": loss, **{metric.name: metric.result() for metric in self.metrics[1:]}}


@pytest.mark.parametrize("kind", [deepkit.Sequential, OwnStep])
def test_a_sound_program_is_replayed(kind):
    parts = [Encoder(), layers.GRU(2, dropout=0.5), layers.BatchNormalization()]
    model = kind([*parts, layers.Lambda(lambda x: x / 2), layers.Dense(2, kernel_regularizer="l2")])
    rate = deepkit.optimizers.schedules.CosineDecay(0.1, 9)
    loss = deepkit.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(deepkit.optimizers.Adam(rate), loss, metrics=["acc", lambda y, p: ops.mean(p)])
    stopping = callbacks.EarlyStopping(patience=9, restore_best_weights=True)

    def work():
        model.fit(X, np.zeros(8), 4, 3, 0, [stopping], validation_data=(X, np.zeros(8)))
        model.predict(X, 1, 0)
        model(X, training=True)

    work(), work()
    with count_calls(Trace.__init__) as traces:
        work()
    assert not traces


def test_side_effects_run_on_fused_kernels_and_annealing_compiles_twice():
    class Annealed(layers.Layer):
        def __init__(self):
            super().__init__()
            self.steps = 0

        def call(self, x, training=False):
            self.steps += training
            return x / (1 + self.steps)

    model = deepkit.Sequential([layers.Dense(3), Annealed()])
    model.compile("sgd", "mse")
    with count_calls(programs.make_program) as compilations:
        model.fit(X, X, 2, epochs=5, verbose=0)
    assert (model.layers[1].steps, len(compilations)) == (20, 2)
    assert "matmul + " in step_of(model, "train").compiled.explain()


def test_checking_the_labels_calls_no_layer_for_real():
    class Counting(deepkit.Model):
        calls = 0

        def call(self, x):
            self.calls += 1
            return ops.softmax(x[:, 0])

    model = Counting()
    model(X)
    model.compile(loss="sparse_categorical_crossentropy")
    model.evaluate(X, np.zeros(8), batch_size=2, verbose=0)
    assert model.calls == 1 + 4


@pytest.mark.parametrize(
    ("make", "name", "weights"),
    [
        (lambda: layers.Dense(2), "bias_regularizer", ["bias"]),
        (lambda: layers.LSTM(2), "recurrent_regularizer", ["recurrent_kernel"]),
        (lambda: layers.SeparableConv1D(2, 2), "depthwise_regularizer", ["depthwise_kernel"]),
        (lambda: layers.DepthwiseConv1D(2), "depthwise_regularizer", ["kernel"]),
        (lambda: layers.BatchNormalization(), "gamma_regularizer", ["gamma"]),
    ],
)
def test_a_regularizer_that_is_assigned_after_building_counts(make, name, weights):
    layer = make()
    layer(X)
    setattr(layer, name, deepkit.regularizers.L2(0.5))
    expected = [0.5 * (w.numpy() ** 2).sum() for w in layer.weights if w.name in weights]
    assert_close(layer.losses, expected)
    setattr(layer, name, None)
    assert layer.losses == []


def test_a_constraint_that_cannot_reach_the_weights_is_told():
    class Own(layers.Layer):
        def build(self, input_shape):
            self.gain_constraint = deepkit.constraints.NonNeg()
            self.gain = self.add_weight((), constraint=self.gain_constraint)

    layer = Own()
    layer.build(())
    with pytest.warns(UserWarning, match="a new `gain_constraint` doesn't reach them"):
        layer.gain_constraint = deepkit.constraints.MaxNorm()


def test_losses_and_their_weights_can_be_edited_in_place():
    start, weights, losses = deepkit.Input((1,)), [1.0, 0.0], ["mae", "mae"]
    model = deepkit.Model(start, [start * 2, start * 3])
    model.compile(loss=losses, loss_weights=weights)
    x, y = np.ones((2, 1)), [np.zeros(2)] * 2
    assert model.evaluate(x, y, verbose=0) == [2, 2, 3]
    weights[1] = 10
    assert model.evaluate(x, y, verbose=0) == [32, 2, 3]
    losses[1] = "mse"
    assert model.evaluate(x, y, verbose=0) == [92, 2, 9]


@pytest.mark.parametrize("method", ["evaluate", "test_on_batch"])
def test_measuring_within_an_epoch_leaves_its_metrics_alone(method):
    model = deepkit.Sequential([layers.Dense(1, use_bias=False, kernel_initializer="ones")])
    model.compile(deepkit.optimizers.SGD(0.0), "mae", metrics=["mse"])
    x, y, seen = np.array([[1.0], [2.0], [3.0], [6.0]]), np.zeros(4), []

    def measure(batch, logs):
        seen.append(getattr(model, method)(np.full((4, 1), 10.0), y))

    hooks = callbacks.LambdaCallback(on_train_batch_begin=measure)
    history = model.fit(x, y, 1, verbose=0, callbacks=[hooks]).history
    assert (history, seen) == ({"loss": [3], "mse": [12.5]}, [[10, 100]] * 4)
