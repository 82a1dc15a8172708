"""What survives saving, loading and copying."""

import copy
import json
import pickle
import shutil

import numpy as np
import pytest

import deepkit
from deepkit import layers, ops
from deepkit.cli import main
from deepkit.models import clone_model, load_model, model_from_json
from tests.helpers import assert_close, randn

FORMATS = pytest.mark.parametrize("name", ["m.keras", "m.h5"])


def reloaded(model, path, **options):
    model.save(path)
    return load_model(path, **options)


def compiled(model, optimizer="adam", loss="mse", **options):
    model.compile(optimizer, loss, run_eagerly=True, **options)
    return model


def small(units=2):
    stack = [layers.Dense(3), layers.BatchNormalization(), layers.Dropout(0.5), layers.Dense(units)]
    return deepkit.Sequential([deepkit.Input((3,)), *stack])


def assert_train_alike(first, second, x, y):
    assert first.train_on_batch(x, y) == second.train_on_batch(x, y)
    assert_close(first.get_weights(), second.get_weights(), 0)


@pytest.mark.parametrize("how", ["m.keras", "m.h5", "pickle", "deepcopy"])
def test_training_goes_on_with_the_same_moments_schedule_and_dropout(how, rng, tmp_path):
    rate = deepkit.optimizers.schedules.ExponentialDecay(0.1, 1, 0.5)
    model = compiled(
        small(), deepkit.optimizers.Adam(rate), metrics=["mae", deepkit.metrics.MeanSquaredError()]
    )
    x, y = randn(rng, 8, 3), randn(rng, 8, 2)
    model.layers[0].trainable = False
    model.train_on_batch(x, y)
    model.layers[0].trainable, model.layers[3].bias.trainable = True, False  # slots get reordered
    model.train_on_batch(x, y)
    model.reset_metrics()
    ways = {
        "pickle": lambda: pickle.loads(pickle.dumps(model)),
        "deepcopy": lambda: copy.deepcopy(model),
    }
    twin = ways[how]() if how in ways else reloaded(model, tmp_path / how)
    assert not {*map(id, twin.weights)} & {*map(id, model.weights)}
    assert_train_alike(model, twin, x, y)


@FORMATS
def test_a_layer_shared_across_inner_models_stays_one(name, tmp_path):
    dense, a, b = layers.Dense(1, use_bias=False), deepkit.Input((1,)), deepkit.Input((1,))
    inner = deepkit.Sequential([deepkit.Input((1,)), dense])
    model = deepkit.Model(b, dense(inner(deepkit.Model(a, dense(a))(b))))
    for twin in (reloaded(model, tmp_path / name), clone_model(model)):
        twin.set_weights([[[2.0]]])
        assert twin(np.ones((1, 1))).item() == 8


@FORMATS
def test_named_inputs_and_outputs_and_a_model_cut_out_of_another(name, rng, tmp_path):
    a, b = deepkit.Input((2,), name="a"), deepkit.Input((2,), name="b")
    middle = layers.Dense(2)(a)
    halves = ops.split(layers.Dense(4)(middle) * ops.tile(b, (1, 2)), 2, axis=1)
    model = deepkit.Model({"b": b, "middle": middle}, {"z": halves[1], "y": halves[0][:, [1, 0]]})
    compiled(model, loss={"y": "mse", "z": "mae"}, loss_weights={"y": 2.0, "z": 0.5})
    x = {"middle": randn(rng, 3, 2), "b": randn(rng, 3, 2)}
    y = {"y": randn(rng, 3, 2), "z": randn(rng, 3, 2)}
    assert_train_alike(model, reloaded(model, tmp_path / name), x, y)


class Scale(layers.Layer):
    """As students write them: no `get_config`, and no `**kwargs`."""

    def __init__(self, factors, activation):
        super().__init__()
        self.factors, self.activation = factors, activation
        self.grid = [[layers.Dense(2)], {"last": layers.Dense(2)}]

    def call(self, x):
        return self.activation(self.grid[1]["last"](self.grid[0][0](x)) * self.factors.sum())


class Autoencoder(deepkit.Model):
    """It has no `call`, so only its step builds its layers."""

    def __init__(self, encoder, **kwargs):
        super().__init__(**kwargs)
        self.encoder, self.decoder = encoder, layers.Dense(3)

    def train_step(self, x):
        with deepkit.GradientTape() as tape:
            loss = ops.mean((self.decoder(self.encoder(x)) - x) ** 2)
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        return {"loss": loss}


@FORMATS
def test_classes_of_your_own(name, rng, tmp_path):
    encoder = deepkit.Sequential([Scale(np.array([1.0, 2.0]), deepkit.activations.tanh)])
    model, x = compiled(Autoencoder(encoder), loss=None), randn(rng, 4, 3)
    model.train_on_batch(x)
    model.save(tmp_path / name)
    with pytest.raises(ValueError, match=r"no layer called 'Scale'.*custom_objects"):
        load_model(tmp_path / name, {"Autoencoder": Autoencoder})
    twin = load_model(tmp_path / name, {"Autoencoder": Autoencoder, "Scale": Scale})
    assert twin.encoder.layers[0].name == encoder.layers[0].name
    assert_train_alike(model, twin, x, None)


def test_your_class_is_not_taken_for_a_built_in_one_of_its_name(tmp_path):
    class Flatten(layers.Layer):
        def call(self, x):
            return -x

    model = deepkit.Sequential([deepkit.Input((1, 1)), Flatten(name="a"), layers.Flatten(name="b")])
    with pytest.raises(ValueError, match="no layer called 'Flatten'"):
        reloaded(model, tmp_path / "m.keras")
    twin = load_model(tmp_path / "m.keras", {"Flatten": Flatten})
    assert twin(np.ones((1, 1, 1))).tolist() == [[-1.0]]


def test_registered_names_and_a_model_that_is_given_its_graph(tmp_path):
    @deepkit.saving.register_keras_serializable("tests")
    def cubed(y_true, y_pred):
        return ops.abs(y_true - y_pred) ** 3

    @deepkit.saving.register_keras_serializable("tests", "Mine")
    class Trainer(deepkit.Model):
        pass

    x = deepkit.Input((1,))
    twin = reloaded(compiled(Trainer(x, x * 2), loss=cubed), tmp_path / "m.keras")
    assert type(twin) is Trainer
    assert twin.evaluate(np.ones((1, 1)), np.zeros((1, 1)), verbose=0) == 8


@FORMATS
def test_anonymous_functions_come_back_through_custom_objects(name, tmp_path):
    double, negate = layers.Lambda(lambda x: 2 * x, name="double"), lambda x: -x
    model = deepkit.Sequential(
        [
            deepkit.Input((1,)),
            double,
            layers.Activation(negate, name="flip"),
            layers.Lambda(ops.square),
        ]
    )
    compiled(model, loss=lambda y, p: p - y)
    with pytest.warns(UserWarning, match="'double': ..., 'flip.activation': ..., 'loss': ..."):
        model.save(tmp_path / name)
    with pytest.raises(ValueError, match=r"custom_objects=\{'double'"):
        load_model(tmp_path / name, safe_mode=False)
    functions = {"double": lambda x: 3 * x, "flip.activation": lambda x: x + 1}
    with pytest.raises(ValueError, match=r"'loss'.*compile=False"):
        load_model(tmp_path / name, functions)
    assert load_model(tmp_path / name, functions, compile=False)(np.ones((1, 1))).item() == 16
    for twin in (copy.deepcopy(model), clone_model(model)):  # these need no names
        assert twin.evaluate(np.ones((1, 1)), np.ones(1), verbose=0) == 3


def test_an_argument_that_no_file_can_hold_is_named(tmp_path):
    with pytest.raises(TypeError, match=r"argument of Scale.*get_config"):
        model = deepkit.Sequential([layers.Dense(1), Scale({1, 2}, None)])
        model.to_json()


def test_vocabularies_and_statistics(tmp_path):
    text, numbers = layers.TextVectorization(output_mode="tf_idf"), layers.Normalization()
    words = np.array(["naïve café", "a b b", "b"])
    text.adapt(words)
    with pytest.warns(UserWarning, match="never vary"):  # no word is unknown
        numbers.adapt(text(words))
    model = deepkit.Sequential([text, numbers])
    expected = model.predict(words, verbose=0)
    assert_close(reloaded(model, tmp_path / "m.keras").predict(words, verbose=0), expected, 0)
    with pytest.raises(ValueError, match=r"Save it as '\.keras'"):
        model.save(tmp_path / "m.h5")


def test_a_shape_that_came_from_data_binds_no_later_data(tmp_path):
    model = deepkit.Sequential([layers.GRU(2)])
    model(np.ones((1, 3, 1)))
    longer = np.ones((1, 5, 1))
    assert_close(reloaded(model, tmp_path / "m.keras")(longer), model(longer), 0)


def test_a_model_that_makes_its_own_graph_or_has_its_own_compile(rng, tmp_path):
    class Wide(deepkit.Model):
        def __init__(self, width):
            x = deepkit.Input((3,))
            super().__init__(x, layers.Dense(width)(x))

        def compile(self, rate):
            super().compile(deepkit.optimizers.SGD(rate), "mse")

    model = Wide(5)
    model.compile(0.1)
    with pytest.warns(UserWarning, match="Wide has its own `compile`"):
        twin = reloaded(model, tmp_path / "m.keras", custom_objects={"Wide": Wide})
    assert_close(twin.get_weights(), model.get_weights(), 0)


def test_a_long_model_needs_no_deep_recursion():
    x = inputs = deepkit.Input((1,))
    for _ in range(400):
        x = x + 1
    assert copy.deepcopy(deepkit.Model(inputs, x))(np.zeros((1, 1))).item() == 400


def test_configs_and_clones_have_new_weights():
    model = compiled(small())
    twins = [
        clone_model(model),
        model_from_json(model.to_json()),
        deepkit.Sequential.from_config(json.loads(json.dumps(model.get_config()))),
    ]
    for twin in twins:
        assert twin.get_config() == model.get_config()
        assert not np.allclose(twin.get_weights()[0], model.get_weights()[0])
    assert twins[0].compiled and twins[0].optimizer is not model.optimizer


def test_cloning_with_changes():
    x, dense = deepkit.Input((2,)), layers.Dense(2, kernel_initializer="ones")
    model = deepkit.Model(x, deepkit.Sequential([dense])(x) + 1)
    ones, seen = np.ones((1, 2)), []

    def negated(layer, x):
        return -layer(x)

    def kept(layer):
        seen.append(layer)
        return layer

    twin = clone_model(model, deepkit.Input((2,), name="new"), kept, negated, recursive=True)
    assert seen == [dense] and twin.layers[0].name == "new"
    assert twin(ones).tolist() == [[-1.0, -1.0]]
    with pytest.raises(ValueError, match="only be cloned whole"):
        clone_model(Autoencoder(dense), clone_function=kept)


@pytest.mark.parametrize("name", ["m.keras", "m.weights.h5", "old.h5"])
def test_weights_for_another_architecture(name, tmp_path):
    model, path = small(), tmp_path / name
    (model.save if name == "m.keras" else model.save_weights)(path)
    shorter = deepkit.Sequential([deepkit.Input((3,)), layers.Dense(3)])
    for other, message in (
        (small(units=1), r"\(3, 1\), but the file's has shape \(3, 2\)"),
        (shorter, ""),
    ):
        before = other.get_weights()
        with pytest.raises(ValueError, match=f"another architecture.*{message}.*skip_mismatch"):
            other.load_weights(path)
        assert_close(other.get_weights(), before, 0)
        with pytest.warns(UserWarning, match="Skipped"):
            other.load_weights(path, skip_mismatch=True)
        assert_close(other.get_weights()[0], model.get_weights()[0], 0)


@pytest.mark.parametrize("name", ["m.weights.h5", "old.h5"])
def test_freezing_doesnt_change_which_weight_is_which(name, tmp_path):
    model, other = (deepkit.Sequential([small(units=3)]) for _ in "ab")
    model.layers[0].layers[0].trainable = False
    model.save_weights(tmp_path / name)
    other.load_weights(tmp_path / name)
    assert_close(other.get_weights(), model.get_weights(), 0)


def test_some_layers_only(tmp_path):
    model, other = small(), small()
    model.save_weights(tmp_path / "m.weights.h5")
    last = other.layers[-1].get_weights()
    other.load_weights(tmp_path / "m.weights.h5", objects_to_skip=[other.layers[-1]])
    assert_close(other.get_weights(), model.get_weights()[:-2] + last, 0)
    model.save(tmp_path / "m.h5")
    top = deepkit.Sequential([deepkit.Input((3,)), layers.Dense(2, name=model.layers[-1].name)])
    top.load_weights(tmp_path / "m.h5", by_name=True)
    assert_close(top.get_weights(), model.get_weights()[-2:], 0)


def test_loading_weights_leaves_a_new_optimizer_as_it_was_chosen(rng, tmp_path):
    model = compiled(small())
    model.train_on_batch(randn(rng, 4, 3), randn(rng, 4, 2))
    model.save_weights(tmp_path / "m.weights.h5")
    small().load_weights(tmp_path / "m.weights.h5")
    tuned = compiled(small(), deepkit.optimizers.Adam(0.5))
    with pytest.warns(UserWarning, match="hasn't taken a step"):
        tuned.load_weights(tmp_path / "m.weights.h5")
    assert float(tuned.optimizer.learning_rate) == 0.5
    assert not reloaded(model, tmp_path / "m.keras", compile=False).compiled
    model.save(tmp_path / "m.keras", include_optimizer=False)
    assert not load_model(tmp_path / "m.keras").compiled


def test_paths_that_cant_work(tmp_path, monkeypatch):
    model = small()
    with pytest.raises(ValueError, match=r"must end in '\.keras'"):
        model.save(tmp_path / "model")
    with pytest.raises(FileNotFoundError, match="no file"):
        load_model(tmp_path / "model.keras")
    with pytest.raises(ValueError, match="hasn't seen an input"):
        deepkit.Sequential([layers.Dense(1)]).save_weights(tmp_path / "m.weights.h5")
    (tmp_path / "m.keras").write_text("precious")
    monkeypatch.setattr("builtins.input", lambda question: "n")
    model.save(tmp_path / "m.keras", overwrite=False)
    assert (tmp_path / "m.keras").read_text() == "precious"


@pytest.mark.parametrize("name", ["m.keras", "m.h5", "m.weights.h5"])
def test_info(name, tmp_path, capsys):
    model = compiled(small())
    (model.save_weights if name == "m.weights.h5" else model.save)(tmp_path / name)
    assert main(["info", str(tmp_path / name)]) == 0
    shown = capsys.readouterr().out
    assert model.layers[-1].name in shown
    assert "params: 32" in shown


def test_info_on_classes_that_it_doesnt_have(tmp_path, capsys):
    deepkit.Sequential([deepkit.Input((2,)), Scale(np.ones(1), ops.relu)]).save(
        tmp_path / "m.keras"
    )
    assert main(["info", str(tmp_path / "m.keras")]) == 0
    shown = capsys.readouterr().out
    assert "'Scale'" in shown and "params: 12" in shown
    (tmp_path / "m.keras").write_text("")
    assert main(["info", str(tmp_path / "m.keras")]) == 1


def test_an_unpacked_file_loads_with_its_vocabulary(tmp_path, make_link):
    words, folder = layers.TextVectorization(output_sequence_length=2), tmp_path / "model"
    words.adapt(["red red fish"])
    model = deepkit.Sequential([deepkit.Input((1,), dtype="string"), words, layers.Embedding(4, 2)])
    model.save(tmp_path / "m.keras")
    shutil.unpack_archive(tmp_path / "m.keras", folder, "zip")
    text = np.array([["fish red"]])
    assert_close(load_model(folder)(text), model(text), 0)
    (folder / "config.json").rename(tmp_path / "config.json")
    with pytest.raises(ValueError, match=r"lacks config\.json"):
        load_model(folder)
    make_link(folder / "config.json", tmp_path / "config.json")
    with pytest.raises(ValueError, match="link to outside the folder"):
        load_model(folder)
