"""A ragged batch gives what each of its rows gives alone."""

import numpy as np
import pytest

import deepkit
from deepkit import layers
from deepkit.data import Dataset, RaggedTensor

ROWS = [[0, 2, 1], [3], [1, 0], [2, 2, 0, 3, 1], [0], [3, 1]]
TEXTS = ["the cat sat", "cat", "the end", "sat the cat the end", "emu", "the emu"]
LABELS = np.array([0.0, 1, 1, 0, 1, 0])


def tail():
    return [layers.Embedding(9, 3), layers.Bidirectional(layers.GRU(2)), layers.Dense(1)]


def vectorization():
    return layers.TextVectorization(vocabulary=["the", "cat", "sat", "end"], ragged=True)


def by_function():
    ids = deepkit.Input((None,), dtype="int32", ragged=True)
    return deepkit.Model(ids, layers.GlobalAveragePooling1D()(layers.Embedding(9, 1)(ids)))


def test_token_layers_keep_the_rows():
    ids = vectorization()(TEXTS[:3])
    assert ids.to_list() == [[2, 3, 4], [3], [2, 5]]
    table = layers.Embedding(6, 1, weights=np.arange(6.0)[:, None] * 2)
    assert table(ids)[:, :, 0].to_list() == [[4, 6, 8], [6], [4, 10]]
    words, lookup = RaggedTensor.from_rows([["b", "a", "b"], [], ["b"]]), layers.StringLookup()
    lookup.adapt(words)
    assert lookup(words).to_list() == [[1, 2, 1], [], [1]]


@pytest.mark.parametrize(
    "make",
    [
        lambda: layers.IntegerLookup(vocabulary=[0, 1, 2], output_mode="count"),
        lambda: layers.CategoryEncoding(4, "count"),
        lambda: layers.Hashing(5, output_mode="count"),
        lambda: deepkit.Sequential([layers.IntegerLookup(vocabulary=[3, 0]), *tail()]),
        lambda: deepkit.Sequential([layers.Hashing(9), *tail()]),
        by_function,
    ],
)
def test_padding_counts_for_nothing(make):
    layer = make()
    together = layer(RaggedTensor.from_rows(ROWS))
    alone = np.concatenate([layer(np.array([row])) for row in ROWS])
    np.testing.assert_allclose(together, alone, atol=1e-6)


@pytest.mark.parametrize("run_eagerly", [False, True])
@pytest.mark.parametrize("kind", ["array", "stream", "text"])
def test_a_step_and_predictions(kind, run_eagerly, tmp_path):
    first = vectorization() if kind == "text" else layers.InputLayer([None], ragged=True)
    model, samples = deepkit.Sequential([first, *tail()]), TEXTS if kind == "text" else ROWS
    x = np.array(TEXTS, object) if kind == "text" else RaggedTensor.from_rows(ROWS)
    data = (Dataset.from_tensor_slices((x, LABELS)).batch(6),) if kind == "stream" else (x, LABELS)

    def alone():
        return deepkit.ops.concatenate([model(np.array([each])) for each in samples])

    with deepkit.GradientTape() as tape:
        loss = deepkit.ops.mean((alone()[:, 0] - LABELS) ** 2)
    slopes = tape.gradient(loss, model.trainable_weights)
    wanted = [(w - slope).numpy() for w, slope in zip(model.trainable_weights, slopes, strict=True)]
    model.compile(deepkit.optimizers.SGD(1.0), "mse", run_eagerly=run_eagerly)
    model.fit(*data, verbose=0)
    for weight, value in zip(model.trainable_weights, wanted, strict=True):
        np.testing.assert_allclose(weight, value, atol=1e-5)
    model.fit(x, LABELS, 2, epochs=3, validation_split=0.3, verbose=0)
    model.save(tmp_path / "a.keras")
    for each in (model, deepkit.models.load_model(tmp_path / "a.keras")):
        np.testing.assert_allclose(each.predict(x, 2, verbose=0), alone(), 1e-4, 1e-5)


def test_what_cannot_be_ragged():
    rows, model = RaggedTensor.from_rows(ROWS), by_function()
    model.compile("sgd", "mse")
    with pytest.raises(ValueError, match="Only inputs may be ragged"):
        model.fit(rows, rows)
    with pytest.raises(TypeError, match="to_tensor"):
        deepkit.ops.sum(rows)
    with pytest.raises(ValueError, match="output_mode='int'"):
        layers.TextVectorization(output_mode="count", ragged=True)


def test_a_compiled_function_takes_and_returns_rows():
    doubled = deepkit.jit(lambda x, rows: RaggedTensor.from_row_lengths(2 * x, [1, 2]) + rows)
    for n in range(5):
        result = doubled(np.arange(3) + n, RaggedTensor.from_rows([[n], [0, 0]]))
        assert result.to_list() == [[3 * n], [2 * n + 2, 2 * n + 4]]
