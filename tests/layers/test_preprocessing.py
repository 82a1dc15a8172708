"""Text, lookups and `adapt`. `tests/oracle/` compares their numbers with Keras'."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest

import deepkit
from deepkit import layers
from deepkit.training.step import step_of
from tests.helpers import assert_close


def reviews(rng, count):
    """Sentences of 2 to 12 words, one of which tells the label."""
    labels, fillers = rng.integers(0, 2, count), ["the", "film", "was", "a", "plot,", "Very"]
    words = [[["Dull.", "fine!"][y], *rng.choice(fillers, rng.integers(1, 12))] for y in labels]
    return [" ".join(rng.permutation(each)) for each in words], labels


def reader():
    return [layers.Embedding(16, 4, mask_zero=True), layers.GlobalAveragePooling1D()]


@pytest.mark.parametrize(
    ("options", "body", "given"),
    [
        ({"output_sequence_length": 12}, reader, np.array),
        ({"output_mode": "tf_idf", "ngrams": 2}, list, pd.Series),
        ({}, reader, list),
    ],
)
def test_a_classifier_learns_from_raw_strings(options, body, given, rng):
    texts, labels = reviews(rng, 96)
    vectorization = layers.TextVectorization(**options)
    vectorization.adapt(given(texts))
    model = deepkit.Sequential([vectorization, *body(), layers.Dense(1, "sigmoid")])
    model.compile(deepkit.optimizers.Adam(0.1), "binary_crossentropy", metrics=["accuracy"])
    history = model.fit(given(texts), labels, 16, 10, verbose=0, validation_split=1 / 6).history
    assert history["val_accuracy"][-1] > 0.9
    assert "thread" in step_of(model, "train").compiled.explain()
    bad, good = model.predict(given(["a dull, new film", "FINE"]), verbose=0)[:, 0]
    assert bad < 0.5 < good


def test_texts_of_open_width_train_alike_eagerly_and_compiled():
    vectorization = layers.TextVectorization(vocabulary=["a", "b"])
    inputs = [deepkit.Input((1,), dtype="string") for _ in range(2)]
    assert vectorization(inputs[0]).shape == (None, None)
    inner = deepkit.Sequential([vectorization, layers.Embedding(4, 2), layers.SimpleRNN(1)])
    model = deepkit.Model(inputs, inner(inputs[0]) - inner(inputs[1]))
    twin = copy.deepcopy(model)
    for each, is_eager in ((model, False), (twin, True)):
        each.compile("sgd", "mse", run_eagerly=is_eager)
        for first, second in (("a b", "b"), ("a", "b a " * 4 + "c"), ("a b", "a")):
            each.train_on_batch([np.array([first]), np.array([second])], np.ones(1))
    assert_close(model.get_weights(), twin.get_weights())
    assert vectorization(["a " * 9]).shape == (1, 9)
    compiled = deepkit.jit(vectorization)
    for text, ids in [("b a", [3, 2]), ("a", [2]), ("a a", [2, 2]), ("b", [3])]:
        assert compiled(np.array([text])).tolist() == [ids]
    with pytest.raises(TypeError, match="output_sequence_length"):
        deepkit.trace(vectorization, np.array(["b a"]))


def test_a_tabular_model_learns_from_a_table(rng):
    table = pd.DataFrame(
        {
            "colour": rng.choice(["red", "green", "blue"], 128),
            "shop": rng.choice(["north", "south"], 128),
            "postcode": rng.choice([2**40, 2**40 + 1], 128),
            "price": rng.normal(5000, 300, 128),
            "age": rng.uniform(0, 80, 128),
        },
        index=rng.permutation(128),
    )
    y = 1.0 * (table.colour == "red") + (table.postcode % 2) + (table.price - 5000) / 300
    y += 1.0 * (table.shop == "north") + (table.age > table.age.median())
    encoders = {
        "colour": layers.StringLookup(output_mode="one_hot"),
        "shop": layers.Hashing(16, output_mode="one_hot"),
        "postcode": layers.IntegerLookup(output_mode="one_hot"),
        "price": layers.Normalization(axis=None),
        "age": layers.Discretization(num_bins=2, output_mode="one_hot"),
    }
    dtypes = {"colour": "string", "shop": "string", "postcode": "int64"}
    inputs = {name: deepkit.Input((1,), dtype=dtypes.get(name), name=name) for name in table}
    for name in table.columns.drop("shop"):
        encoders[name].adapt(table[name])
    features = layers.Concatenate()([encoders[name](inputs[name]) for name in table])
    model = deepkit.Model(inputs, layers.Dense(1)(features))
    model.compile(deepkit.optimizers.Adam(0.1), "mse")
    assert model.fit(dict(table), y, epochs=20, verbose=0).history["loss"][-1] < 0.03


def test_a_compiled_model_sees_a_new_vocabulary():
    vectorization = layers.TextVectorization(4, output_mode="tf_idf", pad_to_max_tokens=True)
    model = deepkit.Sequential([deepkit.Input((), dtype="string"), vectorization])
    for texts in (["a b b", "b"], ["a", "a", "a c"]):
        vectorization.adapt(texts)
        assert_close(model.predict_on_batch(np.array(["a b"])), vectorization(["a b"]))


def test_a_model_can_be_made_before_its_bins_but_not_run():
    bins = layers.Discretization(num_bins=2, output_mode="one_hot")
    model = deepkit.Sequential([deepkit.Input((1,)), bins])
    assert model.output_shape == (None, 2)
    with pytest.raises(ValueError, match="no bins yet"):
        model.predict(np.ones((2, 1)), verbose=0)
    bins.adapt(np.arange(100))
    assert model.predict(np.array([[9], [90]]), verbose=0).tolist() == [[1, 0], [0, 1]]


def test_one_mean_for_all_shows_at_each_position():
    layer = layers.Normalization(mean=5.0, variance=4.0)
    layer.build((None, 2))
    assert (layer.mean.tolist(), layer.variance.tolist()) == ([[5, 5]], [[4, 4]])


def test_adapt_takes_data_in_any_form(rng):
    x = rng.normal(1e6, 1, (2500, 2))
    batches = np.split(x, [3, 1000])
    for data in (x, x.tolist(), pd.DataFrame(x), batches, iter(x), [(b, None) for b in batches]):
        layer = layers.Normalization()
        layer.adapt(data)
        assert_close([layer.mean[0], layer.variance[0]], [x.mean(0), x.var(0)])
    words = ["b", "a", "b"]
    ragged, encoded = [["b"], ["a", "b"]], [word.encode() for word in words]
    for data in (words, pd.Series(words, dtype="category"), ragged, iter(ragged), encoded):
        lookup = layers.StringLookup()
        lookup.adapt(data)
        assert lookup.get_vocabulary(include_special_tokens=False) == ["b", "a"]
    assert lookup(encoded).tolist() == [1, 2, 1]
    lookup.adapt(iter(ragged), steps=1)
    assert lookup.vocabulary_size() == 2


def test_functions_clean_and_split_the_text():
    vectorization = layers.TextVectorization(
        standardize=lambda texts: np.char.replace(np.char.lower(texts), "<br>", ";"),
        split=lambda texts: np.char.split(texts, ";"),
        output_sequence_length=3,
    )
    vectorization.adapt(["É;new york<br>é"])
    assert vectorization.get_vocabulary()[2:] == ["é", "new york"]
    assert deepkit.jit(vectorization)(np.array([["New York;x"]])).tolist() == [[3, 1, 0]]
    assert vectorization("É").tolist() == [2, 0, 0]


def test_one_hot_text_is_padded_with_empty_rows():
    vectorization = layers.TextVectorization(vocabulary=["a"], output_mode="one_hot")
    assert vectorization(["a b", "a"]).tolist() == [[[0, 1], [1, 0]], [[0, 1], [0, 0]]]


def test_invert_gives_the_words_back():
    forward = layers.StringLookup(mask_token="", vocabulary=["a", "b"])
    back = layers.StringLookup(mask_token="", vocabulary=forward.get_vocabulary(), invert=True)
    both = deepkit.jit(lambda words: back(forward(words)))
    assert both(np.array([["b", "", "x"]])).tolist() == [["b", "", "[UNK]"]]


@pytest.mark.parametrize("text", ["to be é", "to be\nor\r\u2028 not"])
@pytest.mark.parametrize("mode", ["int", "tf_idf"])
def test_any_vocabulary_survives_saving(text, mode, tmp_path):
    layer = layers.TextVectorization(split="character", output_mode=mode)
    layer.adapt([text, "to"])
    body = [*reader(), layers.Dense(2)] if mode == "int" else [layers.Dense(2)]
    model = deepkit.Sequential([deepkit.Input((1,), dtype="string"), layer, *body])
    model.save(tmp_path / "model.keras")
    loaded = deepkit.models.load_model(tmp_path / "model.keras")
    for twin in (loaded, pickle.loads(pickle.dumps(model))):
        assert twin.layers[0].get_vocabulary() == layer.get_vocabulary()
        assert_close(twin([text + "?"]), model([text + "?"]))


@pytest.mark.parametrize(
    "content", ["b\né", "\ufeffb\r\né\r\n\r\n", "b \ré\t\r  ", "\n[UNK]\nb\né\n"], ids=repr
)
def test_a_vocabulary_file_as_people_save_it(content, tmp_path):
    (path := tmp_path / "words.txt").write_bytes(content.encode())
    assert layers.TextVectorization(vocabulary=path).get_vocabulary() == ["", "[UNK]", "b", "é"]


def test_faulty_vocabulary_files_are_explained(tmp_path):
    path = tmp_path / "words.txt"
    for content, message in ((b"7\n\n8", "Line 2"), ("7".encode("utf-16"), "isn't text in utf-8")):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            layers.IntegerLookup(vocabulary=path)
    assert layers.StringLookup(vocabulary=path, encoding="utf-16").get_vocabulary()[1:] == ["7"]
    with pytest.raises(ValueError, match="opens no file for a config"):
        layers.StringLookup.from_config({"vocabulary": str(path)})


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: layers.TextVectorization()(["a"]), "Call `adapt`"),
        (lambda: layers.TextVectorization()(deepkit.Input((1,))), "dtype='string'"),
        (lambda: layers.TextVectorization().adapt(pd.Series(["a", None])), "fillna"),
        (lambda: layers.TextVectorization().adapt([["a", "b"]]), "split=None"),
        (lambda: layers.StringLookup(vocabulary=["a", "a"]), r"\['a'\] repeat"),
        (lambda: layers.StringLookup(None, 0, vocabulary=["a"])(["b"]), "'b' isn't in the"),
        (lambda: layers.StringLookup().adapt(iter([])), "no data"),
        (lambda: layers.IntegerLookup().adapt([1.5]), "Discretization"),
        (lambda: layers.CategoryEncoding(3)([[1, 3]]), "these occur: 3"),
        (lambda: layers.Normalization().adapt(np.arange(5)), "axis=None"),
        (lambda: layers.Normalization().adapt([[1, np.nan]]), "nan in column 1"),
        (lambda: layers.Discretization([2, 1]), "rising"),
        (lambda: layers.Embedding(3, 2)(["a"]), "Put a TextVectorization"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mistake()
