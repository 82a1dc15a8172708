"""Cells, masks and states, against Keras."""

import keras
import numpy as np
import pytest

import deepkit
from deepkit.core import nest
from deepkit.layers.state import all_layers
from tests.helpers import assert_close, randn
from tests.oracle.table import as_numpy, assert_same_config, every

MASK = np.array([[1, 1, 0, 0], [0, 1, 0, 1], [0, 0, 0, 0]], bool)


def with_the_same_weights(ours, theirs, rng):
    assert [(w.name, w.shape) for w in ours.weights] == [(w.name, w.shape) for w in theirs.weights]
    weights = [randn(rng, *w.shape) / 2 for w in ours.weights]
    ours.set_weights(weights)
    theirs.set_weights(weights)


@every("CELLS")
def test_cell(case, rng):
    ours, theirs = case.make(deepkit, deepkit.layers), case.make(keras, keras.layers)
    assert_same_config(ours, theirs)
    assert ours.state_size == theirs.state_size
    for cell in (ours, theirs):
        cell.build((2, 4))
    with_the_same_weights(ours, theirs, rng)
    x = randn(rng, 2, 4)
    states = nest.map_leaves(lambda state: randn(rng, *state.shape), ours.get_initial_state(2))
    assert_close(ours(x, states), as_numpy(theirs(x, states)))


@pytest.mark.parametrize(
    "make",
    [
        lambda layers: layers.LSTM(2, return_sequences=True, return_state=True),
        lambda layers: layers.GRU(2, go_backwards=True, return_sequences=True),
        lambda layers: layers.SimpleRNN(2, zero_output_for_mask=True),
        lambda layers: layers.Bidirectional(layers.LSTM(2, return_state=True), "sum"),
        lambda layers: layers.Bidirectional(layers.GRU(2, return_sequences=True), None),
    ],
)
@pytest.mark.filterwarnings("ignore:.*does not support masking")  # Keras says so, and uses it
def test_masks_and_initial_states(make, rng):
    ours, theirs, x = make(deepkit.layers), make(keras.layers), randn(rng, 3, 4, 5)
    for layer in (ours, theirs):
        layer.build(x.shape)
    with_the_same_weights(ours, theirs, rng)
    cells = [layer for layer in all_layers(ours) if hasattr(layer, "state_size")]
    states = [randn(rng, 3, 2) for cell in cells for _ in nest.leaves(cell.state_size)]
    expected = as_numpy(theirs(x, initial_state=states, mask=MASK))
    for call in (ours, deepkit.jit(ours)):
        assert_close(call(x, initial_state=states, mask=MASK), expected)


def test_a_stateful_layer_goes_on_where_it_ended(rng):
    ours, theirs = (f.layers.LSTM(2, stateful=True) for f in (deepkit, keras))
    for layer in (ours, theirs):
        layer.build((3, 4, 5))
    with_the_same_weights(ours, theirs, rng)
    for x in randn(rng, 2, 3, 4, 5):
        assert_close(ours(x), as_numpy(theirs(x)))
    assert_close(ours.states, as_numpy(theirs.states))


@pytest.mark.parametrize("padding", ["pre", "post"])
@pytest.mark.parametrize("truncating", ["pre", "post"])
def test_pad_sequences(padding, truncating):
    for rows, dtype in ([[1, 2, 3], [], [4.5]], "int32"), ([[[1, 2]], [[3, 4]] * 3], "float32"):
        for maxlen in (None, 2, 5):
            arguments = (rows, maxlen, dtype, padding, truncating, -1)
            ours, theirs = (f.utils.pad_sequences(*arguments) for f in (deepkit, keras))
            np.testing.assert_array_equal(ours, theirs, strict=True)
