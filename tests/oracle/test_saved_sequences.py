"""Models with vocabularies, statistics and recurrent layers, saved here and opened in Keras."""

import keras
import numpy as np
import pytest

import deepkit
from tests.helpers import assert_close

TEXTS = np.array([["to be, or"], ["not to be"], ["or\nnot"]])
NUMBERS = np.float32([[1, 20], [3, 50], [8, 20]])


def text_model(framework):
    layers = framework.layers
    words = layers.TextVectorization(output_mode="tf_idf")
    letters = layers.TextVectorization(split="character", output_sequence_length=6)
    category = layers.StringLookup(output_mode="one_hot")
    for layer, data in ((words, TEXTS), (letters, TEXTS[:2]), (category, TEXTS[:2])):
        layer.adapt(data)
    inputs = framework.Input((1,), dtype="string")
    x = layers.Embedding(12, 3, "he_normal")(letters(inputs))
    x = layers.Bidirectional(layers.LSTM(2, return_sequences=True))(x)
    x = layers.RNN([layers.GRUCell(2), layers.SimpleRNNCell(2)])(
        layers.TimeDistributed(layers.Dense(2))(x)
    )
    return framework.Model(inputs, [x, words(inputs), category(inputs)]), TEXTS


def table_model(framework):
    layers = framework.layers
    encoders = [layers.Normalization(), layers.Discretization(num_bins=3), layers.IntegerLookup()]
    for layer in encoders:
        layer.adapt(NUMBERS.astype("int64"))
    inputs = framework.Input((2,), dtype="int32")
    return framework.Model(inputs, [layer(inputs) for layer in encoders]), NUMBERS.astype("int32")


def outputs(model, x):
    """Keras on JAX can't pass text into a model, so its layers are called one by one."""
    if x.dtype.kind != "U":
        return [np.asarray(y) for y in model(x)]
    found = []
    for y in model.outputs:
        line = []
        while y is not model.inputs[0]:
            layer = next(each for each in model.layers if each.output is y)
            line.insert(0, layer)
            y = layer.input
        value = x
        for layer in line:
            value = layer(value)
        found.append(np.asarray(value))
    return found


@pytest.mark.parametrize("make", [text_model, table_model])
@pytest.mark.parametrize(("writer", "reader"), [(deepkit, keras), (keras, deepkit)])
def test_a_saved_model_opens_in_the_other(make, writer, reader, tmp_path):
    model, x = make(writer)
    model.save(tmp_path / "model.keras")
    assert_close(outputs(reader.models.load_model(tmp_path / "model.keras"), x), outputs(model, x))


def test_keras_file_with_a_line_break_for_a_token_opens(tmp_path):
    letters = keras.layers.TextVectorization(split="character")
    letters.adapt(TEXTS)
    keras.Sequential([keras.Input((1,), dtype="string"), letters]).save(tmp_path / "model.keras")
    loaded = deepkit.models.load_model(tmp_path / "model.keras")
    assert loaded.layers[0].get_vocabulary() == letters.get_vocabulary()


def residual(framework):
    class Residual(framework.layers.Wrapper):
        def call(self, inputs):
            return inputs + self.layer(inputs)

    return Residual


@pytest.mark.parametrize("tie_weights", [True, False])
@pytest.mark.parametrize(("writer", "reader"), [(deepkit, keras), (keras, deepkit)])
def test_a_language_model_with_a_wrapper_opens_in_the_other(tie_weights, writer, reader, tmp_path):
    table = writer.layers.ReversibleEmbedding(5, 3, tie_weights, "he_normal", logit_soft_cap=3.0)
    inputs, ids = writer.Input((2,), dtype="int32"), np.int32([[1, 4], [0, 2]])
    hidden = residual(writer)(writer.layers.Dense(3))(table(inputs))
    model = writer.Model(inputs, table(hidden, reverse=True))
    model.save(tmp_path / "model.keras")
    loaded = reader.models.load_model(tmp_path / "model.keras", {"Residual": residual(reader)})
    assert_close(loaded(ids), model(ids))
