"""Tables through `FeatureSpace` and `HashedCrossing`, against Keras with TensorFlow."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import deepkit
from tests.helpers import assert_close

pytestmark = pytest.mark.filterwarnings("ignore:Explicitly requested dtype int64")  # of JAX


def table(seed, count):
    rng = np.random.default_rng(seed)
    numbers = {name: rng.lognormal(size=count).astype("float32") for name in "abcd"}
    codes = {name: rng.integers(-3, 9 + seed, count).astype("int32") for name in "ij"}
    words = ["cook", "vet", "école", "a b", "new"][: 4 + seed]
    return numbers | codes | {name: rng.choice(words, count) for name in "st"}


def space_of(framework, output_mode="concat", text=True):
    Space = framework.utils.FeatureSpace
    features = {
        "j": "integer_hashed",
        "d": Space.float_discretized(5),
        "c": Space.float_rescaled(2.0, -1.0),
        "b": "float_normalized",
        "a": "float",
        "i": Space.integer_categorical(max_tokens=6, num_oov_indices=2),
    }
    crosses = [
        ("j", "d"),
        Space.cross(("d", "i"), 7, "int" if output_mode == "dict" else "one_hot"),
    ]
    if text:
        features |= {"t": "string_hashed", "s": "string_categorical"}
        crosses.append(("s", "t"))
    space = Space(features, output_mode, crosses, crossing_dim=9, hashing_dim=4)
    space.adapt(columns(space, 0, 300), verbose=0)
    return space


def columns(space, seed, count):
    return {key: x for key, x in table(seed, count).items() if key in space.features}


def assert_same(got, wanted):
    if isinstance(wanted, dict):
        assert list(got) == list(wanted)
    assert_close(got, wanted)


@pytest.mark.parametrize("output_mode", ["concat", "dict"])
def test_it_encodes_alike_and_its_file_goes_both_ways(output_mode, tmp_path):
    ours, theirs = space_of(deepkit, output_mode), space_of(keras, output_mode)
    x = columns(ours, 1, 40)
    expected = theirs(x)
    assert_same(ours(x), expected)
    sample = {key: column[0].item() for key, column in x.items()}
    assert_same(ours(sample), theirs(sample))
    for source, reader in ((ours, keras), (theirs, deepkit)):
        source.save(tmp_path / "space.keras")
        assert_same(reader.models.load_model(tmp_path / "space.keras")(x), expected)


def test_a_model_of_raw_columns_goes_both_ways(tmp_path):
    for writer, reader in ((deepkit, keras), (keras, deepkit)):
        space = space_of(writer, text=False)  # Keras on JAX has no text in a model
        model = writer.Model(space.get_inputs(), space.get_encoded_features())
        model.save(tmp_path / "model.keras")
        x = columns(space, 1, 9)
        loaded = reader.models.load_model(tmp_path / "model.keras")
        assert_close(loaded({key: column[:, None] for key, column in x.items()}), space(x))


def test_crosses_fall_into_tensorflow_s_bins(rng):
    words = np.array(["".join(rng.choice(list("aé字 "), n)) for n in range(80)])
    numbers = rng.integers(-(2**63), 2**63 - 1, 80)
    for features in ([words, numbers], [words, words[::-1]], [numbers, words, numbers // 7]):
        expected = tf.sparse.cross_hashed([tf.constant(x[:, None]) for x in features], 10**15)
        assert deepkit.layers.HashedCrossing(10**15)(features).tolist() == [
            *expected.values.numpy()
        ]
    for shape in ((), (3,), (3, 1)):
        pair = [np.resize(words[5:], shape), np.resize(numbers % 9, shape).astype("int32")]
        ours, theirs = (each.layers.HashedCrossing(5, "one_hot")(pair) for each in (deepkit, keras))
        assert_close(ours, theirs)
