"""Arguments that are refused when a layer is made, and unusual ones that work."""

import numpy as np
import pytest

from deepkit import layers, ops
from tests.helpers import assert_close


@pytest.mark.parametrize("error", [TypeError, ValueError])
@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: layers.RepeatVector(2.5), "`n` must be an integer"),
        (lambda: layers.Dropout("half"), "`rate` must be a number"),
        (lambda: layers.Dropout(0.5, 3), "`noise_shape` must be a tuple"),
        (lambda: layers.Dropout(0.5, (None, 1.5)), "`noise_shape` must be an integer"),
        (lambda: layers.LayerNormalization("last"), "`axis` must be an integer"),
        (lambda: layers.Concatenate([np.ones(2), np.ones(2)]), "`axis` must be an integer"),
        (lambda: layers.MultiHeadAttention(2, 2, output_shape=8.0), "`output_shape`"),
        (lambda: layers.TimeDistributed(layers.Dense), "TimeDistributed takes a layer"),
        (lambda: layers.SpectralNormalization("dense"), "takes a layer"),
    ],
)
def test_the_wrong_kind_of_argument_is_both_errors(make, words, error):
    with pytest.raises(error, match=words):
        make()


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: layers.Dropout(0.5, (None, 0)), "at least 1"),
        (lambda: layers.Reshape((-2, 5)), "no other negative"),
        (lambda: layers.Reshape((-1, -1)), "one -1"),
        (lambda: layers.MultiHeadAttention(2, 2, sliding_window=0), "`sliding_window`"),
        (lambda: layers.BatchNormalization(renorm_clipping={"rmin": 2, "rmax": 1}), "at most"),
        (lambda: layers.ReversibleEmbedding(3, 2, logit_soft_cap=0), "above 0"),
        (lambda: layers.ReversibleEmbedding(3, 2)([[1, 2, 0]], reverse=True), "For token ids"),
        (lambda: layers.Bidirectional(layers.GRU(1), backward_layer=layers.GRU(1)), "same direc"),
    ],
)
def test_a_value_that_means_nothing_is_refused(make, words):
    with pytest.raises(ValueError, match=words):
        make()


def test_taking_the_activation_off_leaves_the_logits():
    dense = layers.Dense(2, "softmax", kernel_initializer="ones")
    dense.activation = None
    assert dense(np.array([[1.0, 2.0]])).tolist() == [[3, 3]]


def test_a_noise_shape_may_be_a_list_or_a_tensor():
    assert layers.Dropout(0.5, [None, 1]).noise_shape == (None, 1)
    assert layers.Dropout(0.5, ops.array([2, 1])).noise_shape == (2, 1)


def test_an_untied_embedding_starts_from_both_tables():
    tables = [np.arange(6.0).reshape(3, 2), np.arange(6.0).reshape(2, 3)]
    layer = layers.ReversibleEmbedding(3, 2, False, weights=tables, reverse_dtype="float64")
    scores = layer(layer(np.arange(3)), reverse=True)
    assert_close(scores, tables[0] @ tables[1])
    assert scores.dtype == "float64"


@pytest.mark.parametrize("tie_weights", [True, False])
def test_a_mixed_embedding_scores_in_its_reverse_dtype_with_unrounded_weights(tie_weights):
    tables = [np.array([[1.001]])] * (2 - tie_weights)
    layer = layers.ReversibleEmbedding(
        1, 1, tie_weights, weights=tables, reverse_dtype="float32", dtype="mixed_bfloat16"
    )
    vectors = layer(np.array([0]))
    scores = layer(vectors, reverse=True)
    assert (vectors.dtype.name, scores.dtype.name) == ("bfloat16", "float32")
    assert scores.tolist() == [[np.float32(1.001)]]
