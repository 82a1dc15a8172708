"""The layers that adapt, hash and look up, and Keras 2's tokenizer, against Keras."""

import json
import types

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras.src.legacy.preprocessing import text as their_text

import deepkit
from deepkit.compat.tf import modules
from deepkit.preprocessing import text as our_text
from tests.helpers import assert_close
from tests.oracle.cases.encoders import AMOUNTS, TEXTS
from tests.oracle.table import assert_same_config, every


@every("ENCODERS")
def test_encoder(case, rng, tmp_path):
    known, x = case.arrays(rng)
    ours, theirs = case.make(deepkit, deepkit.layers), case.make(keras, keras.layers)
    assert_same_config(ours, theirs)
    if known is not None:
        ours.adapt(known)
        theirs.adapt(known)
    expected = np.asarray(theirs(x))
    assert_close(ours(x), expected)
    assert_close(ours.get_weights(), theirs.get_weights())
    dtype = "string" if x.dtype.kind == "U" else x.dtype
    inputs = deepkit.Input(batch_shape=x.shape, dtype=dtype)
    assert_close(deepkit.Model(inputs, ours(inputs)).predict_on_batch(x), expected)
    if not hasattr(theirs, "get_vocabulary"):
        return

    assert ours.get_vocabulary() == theirs.get_vocabulary()
    for source, kind in ((ours, type(theirs)), (theirs, type(ours))):
        loaded, store = kind.from_config(source.get_config()), {}
        source.save_own_variables(store)
        source.save_assets(str(tmp_path))
        loaded.load_own_variables(store)
        loaded.load_assets(str(tmp_path))
        assert_close(loaded(x), expected)


def test_adapting_to_batches():
    for make in (lambda f: f.layers.Normalization(), lambda f: f.layers.Discretization(None, 5)):
        ours, theirs = make(deepkit), make(keras)
        for layer in (ours, theirs):
            layer.adapt((x, "targets") for x in np.split(AMOUNTS, [7, 300]))
        assert_close(ours(AMOUNTS), np.asarray(theirs(AMOUNTS)))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_words": 4},
        {"num_words": 5, "oov_token": "?"},
        {"char_level": True, "lower": False},
    ],
)
def test_tokenizer(options):
    ours, theirs = our_text.Tokenizer(**options), their_text.Tokenizer(**options)
    texts = ["the dog sat, the cat sat!", "", ["A", "cat"]]
    for tokenizer in (ours, theirs):
        tokenizer.fit_on_texts(TEXTS.tolist()[:2])
        tokenizer.fit_on_texts(TEXTS.tolist()[2:])
    assert list(ours.word_index.items()) == list(theirs.word_index.items())
    for name, value in theirs.get_config().items():
        read = json.loads if "_" in name and str(value).startswith("{") else str
        assert read(ours.get_config()[name]) == read(value)
    ours, theirs = (
        our_text.tokenizer_from_json(theirs.to_json()),
        their_text.tokenizer_from_json(ours.to_json()),
    )
    assert ours.texts_to_sequences(texts) == theirs.texts_to_sequences(texts)
    assert ours.sequences_to_texts([[0, 2, 6, 99]]) == theirs.sequences_to_texts([[0, 2, 6, 99]])
    for mode in ("binary", "count", "freq", "tfidf"):
        assert_close(ours.texts_to_matrix(texts, mode), theirs.texts_to_matrix(texts, mode))


def test_tensorflows_string_functions():
    def vectorized(strings):
        def standardize(texts):
            texts = strings.regex_replace(strings.lower(texts), r"(\w+)'s", r"\1 \0")
            return strings.regex_replace(texts, "[,.]", "", replace_global=False)

        found = []
        for split in (strings.split, lambda texts: strings.split(texts, "a")):
            layer = deepkit.layers.TextVectorization(None, standardize, split)
            layer.adapt(TEXTS)
            found.append((layer.get_vocabulary(), layer(TEXTS).tolist()))
        return found

    assert vectorized(types.SimpleNamespace(**modules()["tf.strings"])) == vectorized(tf.strings)


def test_hashing_trick():
    for text in TEXTS.tolist():
        assert our_text.hashing_trick(text, 99, "md5") == their_text.hashing_trick(text, 99, "md5")
        assert our_text.one_hot(text, 99) == their_text.one_hot(text, 99)
