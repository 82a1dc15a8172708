"""Objects in mid-use, as people pickle them, each with a way to go on using it."""

import numpy as np

import deepkit
from deepkit import callbacks, layers, metrics, ops, optimizers

SERIES = np.sin(np.arange(48, dtype="float32")).reshape(4, 4, 3)
ROWS, LABELS = SERIES[:, 0], np.array([0, 1, 1, 0])
WORDS = np.array(["a fine film", "dull", "très fine", "a dull plot"])


class Gated(layers.Layer):
    def __init__(self, units, **kwargs):
        super().__init__(**kwargs)
        self.parts = {"value": layers.Dense(units), "gate": layers.Dense(units, ops.sigmoid)}

    def build(self, input_shape):
        self.gain = self.add_weight((), "ones", regularizer="l2")

    def call(self, x):
        return self.gain * self.parts["value"](x) * self.parts["gate"](x)


class Regressor(deepkit.Model):
    def __init__(self, activation):
        super().__init__()
        self.body, self.head = Gated(2), layers.Dense(1, activation)

    def call(self, x):
        return self.head(self.body(x))


def _trained_on(model, x=ROWS):
    loss = model.fit(x, LABELS, batch_size=2, shuffle=False, verbose=0).history["loss"]
    return [loss, model.predict(x, verbose=0)]


def _layer(layer, x):
    """A layer that has run is put into a model and trained."""
    layer(x)

    def go_on(layer):
        twin = type(layer).from_config(layer.get_config())
        head = layers.Dense(1, kernel_initializer="ones")
        model = deepkit.Sequential([layer, layers.Flatten(), head])
        model.compile(optimizers.SGD(0.1), "mse")
        facts = [len(layer.trainable_weights), len(layer.losses), twin.name == layer.name]
        return [facts, *_trained_on(model, x)]

    return layer, go_on


def _adapted(layer, x):
    layer.adapt(x)
    return layer, lambda layer: [layer(x)]


def _optimizer(optimizer):
    weight = deepkit.Variable(ROWS)

    def go_on(pair):
        deepkit.optimize.minimize(lambda: ops.sum(pair[1] ** 4), [pair[1]], pair[0], max_steps=2)
        return [pair[1], pair[0].iterations]

    go_on((optimizer, weight))
    return (optimizer, weight), go_on


def _metric(metric):
    metric.update_state(LABELS[:, None], abs(ROWS[:, :1]))
    return metric, lambda metric: [metric(LABELS[:, None], abs(ROWS[:, 1:2]))]


def _model(model, *others):
    model.compile(optimizers.Adam(0.1), "mse", metrics=["mae"])
    return model.fit(ROWS, LABELS, epochs=2, verbose=0, callbacks=list(others))


def _connected():
    dense = layers.Dense(2, "tanh")
    dense(layers.Dropout(0.5)(deepkit.Input((3,))) * 2)
    return dense, lambda dense: [dense.output.shape[1:], dense.input.shape[1:], dense(ROWS)]


def _stopping():
    stopping = callbacks.EarlyStopping("loss", patience=5, restore_best_weights=True)
    _model(deepkit.Sequential([layers.Dense(1)]), stopping)
    return stopping, lambda stopping: [stopping.best, *_trained_on(stopping.model)]


def _tokenizer():
    tokenizer = deepkit.preprocessing.text.Tokenizer()
    tokenizer.fit_on_texts(WORDS.tolist())
    return tokenizer, lambda tokenizer: tokenizer.texts_to_sequences(["a dull film"])


def _frozen():
    layer = Gated(2)
    layer(ROWS)
    layer.parts["gate"].trainable = False
    return layer


MAKERS = {
    "dense": lambda: _layer(layers.Dense(2, "relu", kernel_constraint="max_norm"), ROWS),
    "convolution": lambda: _layer(layers.Conv1D(2, 2, input_shape=(4, 3)), SERIES),
    "separable": lambda: _layer(layers.SeparableConv1D(2, 2), SERIES),
    "batch_norm": lambda: _layer(layers.BatchNormalization(), ROWS),
    "dropout": lambda: _layer(layers.Dropout(0.5), ROWS),
    "recurrent": lambda: _layer(layers.Bidirectional(layers.LSTM(2, dropout=0.25)), SERIES),
    "function": lambda: _layer(layers.Lambda(ops.tanh), ROWS),
    "subclass": lambda: _layer(_frozen(), ROWS),
    "connected": _connected,
    "vectorization": lambda: _adapted(layers.TextVectorization(output_sequence_length=3), WORDS),
    "normalization": lambda: _adapted(layers.Normalization(), ROWS),
    "adam": lambda: _optimizer(optimizers.Adam(optimizers.schedules.CosineDecay(0.1, 9))),
    "nadam": lambda: _optimizer(optimizers.Nadam(0.1, weight_decay=0.1)),
    "lbfgs": lambda: _optimizer(optimizers.LBFGS()),
    "auc": lambda: _metric(metrics.AUC()),
    "accuracy": lambda: _metric(metrics.BinaryAccuracy(threshold=0.25)),
    "loss": lambda: (deepkit.losses.Huber(0.5), lambda loss: [loss(ROWS, 3 * ROWS)]),
    "variable": lambda: (deepkit.Variable(ROWS), lambda w: [w.assign_add(1), w.trainable]),
    "tensor": lambda: (ops.array(ROWS), lambda x: [x + 1]),
    "model": lambda: (_model(Regressor(ops.tanh)).model, _trained_on),
    "history": lambda: (
        _model(deepkit.Sequential([layers.Dense(1)])),
        lambda history: [history.history["mae"], *_trained_on(history.model)],
    ),
    "stopping": _stopping,
    "tokenizer": _tokenizer,
}
