"""A table's way through a `FeatureSpace`, from `adapt` to a saved model."""

import pickle

import numpy as np
import pandas as pd
import pytest

import deepkit
from deepkit import layers
from deepkit.data import Dataset
from deepkit.utils import FeatureSpace
from tests.helpers import assert_close

TABLE = {"age": [20, 40, 20, 40], "job": ["cook", "vet", "vet", "vet"], "zip": [7, 7, 7, 9]}
WAYS = {"zip": "integer_categorical", "job": "string_categorical", "age": "float_normalized"}
ENCODED = [
    [-1, 0, 0, 1, 0, 1, 0],
    [1, 0, 1, 0, 0, 1, 0],
    [-1, 0, 1, 0, 0, 1, 0],
    [1, 0, 1, 0, 0, 0, 1],
]


def adapted(features=WAYS, data=TABLE, **options):
    space = FeatureSpace(features, **options)
    space.adapt(data, verbose=0)
    return space


@pytest.mark.parametrize(
    "form",
    [
        dict,
        lambda table: pd.DataFrame(table, index=[5, 3, 8, 1]).assign(notes=None),
        lambda table: pd.DataFrame(table).astype({"job": "category", "zip": "Int64"}),
        Dataset.from_tensor_slices,
        lambda table: Dataset.from_tensor_slices((table, np.zeros(4))).batch(3),
        lambda table: (row for row in pd.DataFrame(table).to_dict("records")),
    ],
)
def test_it_adapts_to_a_table_in_any_form(form):
    space = adapted(data=form(TABLE))
    assert space(TABLE).tolist() == space(pd.DataFrame(TABLE)).tolist() == ENCODED
    assert space(pd.DataFrame(TABLE).iloc[1]).tolist() == ENCODED[1]


def test_a_cross_lets_a_linear_model_learn_exclusive_or_and_the_model_takes_raw_data(rng, tmp_path):
    x = {"day": rng.choice(["Sat", "Sun"], 64), "km/h": rng.normal(size=64), "x": np.ones(64)}
    y = (x["day"] == "Sat") ^ (x["km/h"] > 0)
    samples = Dataset.from_tensor_slices((x, y))
    ways = {"day": "string_categorical", "km/h": FeatureSpace.float_discretized(None, [0.0])}
    space = adapted(ways, samples.map(lambda x, y: x), crosses=[("day", "km/h")], crossing_dim=64)
    encoded = space.get_encoded_features()
    chances = layers.Dense(1, "sigmoid")(encoded)
    trained, whole = (deepkit.Model(start, chances) for start in (encoded, space.get_inputs()))
    trained.compile(deepkit.optimizers.Adam(0.3), "binary_crossentropy")
    trained.fit(samples.map(lambda x, y: (space(x), y)).batch(16).cache(), epochs=10, verbose=0)
    whole.save(tmp_path / "whole.keras")
    raw = {key: x[key] for key in ways}
    for model in (whole, deepkit.models.load_model(tmp_path / "whole.keras")):
        assert ((model.predict(raw, verbose=0)[:, 0] > 0.5) == y).all()


class Reader(deepkit.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.space = FeatureSpace(WAYS, crosses=[("zip", "job")])
        self.top = layers.Dense(1)

    def call(self, inputs):
        return self.top(self.space(inputs))


def test_inside_a_subclass_it_compiles_and_is_saved(tmp_path):
    model, x = Reader(), {key: np.array(column) for key, column in TABLE.items()}
    model.space.adapt(x, verbose=0)
    expected = deepkit.jit(model)(x)
    assert_close(expected, model.top(model.space(x)))
    model.save(tmp_path / "reader.keras")
    loaded = deepkit.models.load_model(tmp_path / "reader.keras", {"Reader": Reader})
    assert_close(loaded.predict(x, verbose=0), expected)


def test_it_is_saved_and_pickled_by_itself_and_can_adapt_again(tmp_path):
    adapted().save(tmp_path / "space.keras")
    loaded = deepkit.models.load_model(tmp_path / "space.keras")
    assert loaded(TABLE).tolist() == pickle.loads(pickle.dumps(loaded))(TABLE).tolist() == ENCODED
    loaded.adapt(TABLE | {"job": list("abcd")}, verbose=0)
    assert loaded.get_encoded_features().shape == (None, 9)
    with pytest.warns(UserWarning, match="hasn't seen an input"):
        FeatureSpace(WAYS).save(tmp_path / "new.keras")
    with pytest.raises(ValueError, match="Call `adapt`"):
        deepkit.models.load_model(tmp_path / "new.keras")(TABLE)


def test_what_was_given_is_kept():
    given = {
        "age": ("float32", layers.Normalization(mean=20.0, variance=4.0), "float"),
        "job": ("string", layers.StringLookup(vocabulary=["cook"]), "int"),
    }
    ways = {key: FeatureSpace.feature(*way) for key, way in given.items()}
    for space in (FeatureSpace(ways, "dict"), adapted(ways, output_mode="dict")):
        result = space({"age": 40, "job": "cook"})
        assert {key: x.tolist() for key, x in result.items()} == {"age": [10], "job": [1]}


def test_text_goes_through_a_layer_of_your_own():
    words = FeatureSpace.feature("string", layers.TextVectorization(output_mode="count"), "float")
    space = adapted({"note": words, "age": "float"}, {"note": ["a b a", "a"]})
    assert space({"note": ["b b x"], "age": [3]}).tolist() == [[3, 1, 0, 2]]


def test_ids_past_32_bits_are_kept_apart_or_refused():
    x = {"id": np.array([5, 2**32 + 5, 5])}
    space = adapted({"id": "integer_categorical"}, x)
    assert space(x).numpy().argmax(1).tolist() == [1, 2, 1]
    with pytest.raises(ValueError, match="can't hold"):
        deepkit.Model(space.get_inputs(), space.get_encoded_features())(x)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: FeatureSpace({"age": "float_normalised"}), "'age'.*mean 'float_normalized'"),
        (lambda: FeatureSpace(WAYS, crosses=["zip", "job"]), "two or more features"),
        (lambda: FeatureSpace(WAYS, crosses=[("zip", "jobs")]), "Did you mean 'job'"),
        (lambda: FeatureSpace(WAYS)(TABLE), "Call `adapt`"),
        (lambda: adapted(crosses=[("age", "job")]), "age_X_job.*through Discretization"),
        (lambda: adapted({"zip": FeatureSpace.integer_hashed(4, "int")}), "'zip'.*only floats"),
        (lambda: adapted(data=TABLE | {"age": [1, np.nan, 2, 3]}), "'age'.*hold nan"),
        (lambda: adapted(data=pd.DataFrame(TABLE | {"job": ["a", None] * 2})), "'job'.*fillna"),
        (lambda: adapted(data=Dataset.from_tensor_slices(TABLE).repeat()), "endless"),
        (lambda: adapted()({"Age": 1, "job": "a", "zip": 1}), "lack the feature 'age'.*'Age'"),
        (lambda: adapted()(TABLE | {"zip": [1]}), "of one length"),
        (lambda: adapted()(np.ones((4, 3))), "dict of columns"),
        (lambda: adapted().save("space.h5"), "must end in '.keras'"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()
