"""How masks pass through layers that merge, normalize, wrap and look up."""

import numpy as np
import pytest

import deepkit
from deepkit import layers
from tests.helpers import assert_close, randn

REAL = np.array([[True, True, False], [True, False, False]])


def padded(rng, *features):
    return randn(rng, 2, 3, *features) * REAL.reshape(2, 3, *[1] * len(features))


def test_concatenate_counts_an_input_without_a_mask_as_real(rng):
    x, plain = layers.Masking()(padded(rng, 4)), randn(rng, 2, 3, 4)
    assert_close(layers.concatenate([x, plain], 1)._keras_mask, np.c_[REAL, np.ones((2, 3))])
    assert_close(layers.concatenate([x, plain])._keras_mask, np.ones((2, 3)))
    assert_close(layers.concatenate([x, x])._keras_mask, REAL)
    assert layers.concatenate([plain, plain])._keras_mask is None


@pytest.mark.parametrize("axis", [2, 3])
def test_concatenate_keeps_a_mask_of_steps_when_it_joins_frames(axis, rng):
    frames = layers.TimeDistributed(layers.Reshape((2, 2)))(layers.Masking()(padded(rng, 4)))
    assert_close(layers.concatenate([frames, frames], axis)._keras_mask, REAL)


@pytest.mark.parametrize("layer", [layers.Add(), layers.Concatenate()])
def test_merging_takes_masks_of_numbers_and_placeholders(layer):
    x = deepkit.Input((None, 2))
    assert layer.compute_mask([x, x], [np.eye(1, 3), np.eye(1, 3, 1) / 2]).tolist() == [[1, 1, 0]]
    assert layer.compute_mask([x, x], [deepkit.Input((None,))] * 2).shape == (None, None)
    with pytest.raises(ValueError, match="a mask or None for each"):
        layer.compute_mask([x, x], [None])


@pytest.mark.parametrize("features", [3, 4])
def test_batch_normalization_lines_a_mask_up_with_the_first_axes(features, rng):
    x, layer = padded(rng, features), layers.BatchNormalization(axis=1, momentum=0)
    layer(layers.Masking()(x), training=True)
    assert_close(layer.moving_mean, np.array([x[:, 0].mean(), x[0, 1].mean(), 0]))
    assert_close(layer.moving_variance, np.array([x[:, 0].var(), x[0, 1].var(), 0]))


@pytest.mark.parametrize(("axis", "features"), [(1, (4,)), (-1, (5, 4))])
def test_batch_normalization_takes_a_mask_of_steps_wherever_the_channels_are(axis, features, rng):
    x, layer = padded(rng, *features), layers.BatchNormalization(axis, momentum=0)
    layer(np.moveaxis(x, -1, axis), mask=REAL, training=True)
    assert_close(layer.moving_mean, x[REAL].reshape(-1, 4).mean(0))
    with pytest.raises(ValueError, match="The mask must have shape"):
        layer(np.moveaxis(x, -1, axis), mask=REAL.T, training=True)


def test_time_distributed_tells_its_layer_which_steps_are_padding(rng):
    x, inner = padded(rng, 4), layers.BatchNormalization(momentum=0)
    y = layers.TimeDistributed(inner)(layers.Masking()(x), training=True)
    assert_close([inner.moving_mean, y._keras_mask], [x[REAL].mean(0), REAL])
    with pytest.raises(ValueError, match="samples and steps"):
        layers.TimeDistributed(inner)(x, mask=REAL.T)


def test_bidirectional_of_a_backward_layer_reads_the_reversed_sequence(rng):
    x = padded(rng, 4)
    usual, turned = (
        layers.Bidirectional(layers.GRU(2, return_sequences=True, go_backwards=each))
        for each in (False, True)
    )
    expected = usual(layers.Masking()(x[:, ::-1]))
    turned.build(x.shape)
    turned.set_weights(usual.get_weights())
    y = turned(layers.Masking()(x))
    assert_close([y, y._keras_mask], [expected, REAL[:, ::-1]])


def test_a_reversible_embedding_masks_only_on_the_way_in():
    table, ids = layers.ReversibleEmbedding(4, 2, mask_zero=True), deepkit.Input((None,))
    mean = layers.GlobalAveragePooling1D()(table(ids))
    model, rows = deepkit.Model(ids, table(mean, reverse=True)), table.embeddings.numpy()
    scores = model(np.array([[1, 3, 0]]))
    assert_close(scores, rows[[1, 3]].mean(0, keepdims=True) @ rows.T)
    assert scores._keras_mask is None


def test_a_masked_mean_of_halves_does_not_overflow():
    pool = layers.GlobalAveragePooling1D(dtype="mixed_float16")
    mean = pool(np.full((1, 1000, 1), 100.0), mask=np.ones((1, 1000), bool))
    assert (mean.dtype, mean.tolist()) == ("float16", [[100]])
