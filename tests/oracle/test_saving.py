"""Files go both ways between deepkit and Keras, with their predictions and their next step."""

import inspect
import warnings

import jax
import keras
import numpy as np
import pytest

import deepkit
from deepkit.core import nest
from tests.helpers import assert_close, randn
from tests.oracle.table import as_numpy, plain, rows

BOTH_WAYS = pytest.mark.parametrize(
    ("writer", "reader"), [(deepkit, keras), (keras, deepkit)], ids=["to Keras", "from Keras"]
)


def in_groups(kind, size):
    """Many rows share one model, since a file costs more than a layer does."""
    cases = [case for case in rows(kind) if hasattr(getattr(keras, kind.lower()), case.name)]
    groups = [cases[start : start + size] for start in range(0, len(cases), size)]
    return pytest.mark.parametrize("cases", groups, ids=[group[0].name for group in groups])


def scramble(model, rng):
    for weight in model.weights:
        if "float" in str(weight.dtype):
            weight.assign(rng.uniform(0.2, 0.9, weight.shape).astype("float32"))


def sent(model, reader, path, **options):
    model.save(path)
    return reader.models.load_model(path, **options)


def configs(things):
    return [plain(thing.get_config()) for thing in things]


def side_by_side(framework, cases, arrays):
    inputs, outputs = [], []
    for number, (case, given) in enumerate(zip(cases, arrays, strict=True)):
        layer = case.make(framework, framework.layers)
        layer.name = f"row_{number}"
        ends = [framework.Input(x.shape[1:], len(x), x.dtype.name) for x in given]
        is_apart = len(ends) == 1 or "query" in inspect.signature(layer.call).parameters
        outputs += nest.leaves(layer(*(ends if is_apart else [ends]), **case.call_kwargs))
        inputs += ends
    return framework.Model(inputs, outputs)


@in_groups("LAYERS", 12)
@pytest.mark.filterwarnings("ignore:.*(anonymous|lambda)")
def test_every_layer_comes_back_from_keras_as_it_went(cases, rng, tmp_path, monkeypatch):
    """The table's own test shows that equal configs and weights give equal numbers."""
    for name in ("VarianceScaling", "Orthogonal", "RandomUniform"):  # JAX compiles these slowly
        quick = lambda self, shape, dtype=None: np.zeros(shape, "float32")  # noqa: E731
        monkeypatch.setattr(getattr(keras.initializers, name), "__call__", quick)
    arrays = [case.arrays(rng) for case in cases]
    x = nest.leaves(arrays)
    ours = side_by_side(deepkit, cases, arrays)
    names = [f"row_{number}" for number in range(len(cases))]
    scramble(ours, rng)
    theirs = sent(ours, keras, tmp_path / "ours.keras")
    assert_close(theirs.get_weights(), ours.get_weights(), 0)
    back = sent(theirs, deepkit, tmp_path / "theirs.keras")
    assert configs(map(back.get_layer, names)) == configs(map(ours.get_layer, names))
    assert_close(back.get_weights(), ours.get_weights(), 0)
    assert_close(back(x), ours(x), 0)


@BOTH_WAYS
def test_every_encoder_with_what_it_has_learnt(writer, reader, rng, tmp_path):
    inputs, outputs, arrays = [], [], []
    for number, case in enumerate(rows("ENCODERS")):
        known, x = case.arrays(rng)
        layer = case.make(writer, writer.layers)
        if any(map(callable, case.kwargs.values())):
            continue  # a function of the user's own
        if known is not None:
            layer.adapt(known)
        layer.name, dtype = f"row_{number}", "string" if x.dtype.kind == "U" else x.dtype.name
        inputs.append(writer.Input(batch_shape=x.shape, dtype=dtype))
        outputs.append(layer(inputs[-1]))
        arrays.append((layer, x))
    loaded = sent(writer.Model(inputs, outputs), reader, tmp_path / "m.keras")
    for layer, x in arrays:
        found, expected = (np.asarray(each(x)) for each in (loaded.get_layer(layer.name), layer))
        if expected.dtype.kind == "f":
            assert_close(found, expected)
        else:
            np.testing.assert_array_equal(found, expected)


def test_keras_finds_every_function_that_deepkit_names():
    for module in ("activations", "losses", "metrics", "ops"):
        ours, theirs = getattr(deepkit, module), getattr(keras, module)
        for name in set(ours.__all__) & set(dir(theirs)) - {"get", "serialize", "deserialize"}:
            if inspect.isfunction(function := getattr(ours, name)):
                description = deepkit.saving.serialize_keras_object(function)
                assert deepkit.saving.deserialize_keras_object(description) is function
                assert callable(keras.saving.deserialize_keras_object(description))


def small(framework):
    return framework.Sequential([framework.Input((3,)), framework.layers.Dense(2)])


@pytest.mark.parametrize("case", rows("OPTIMIZERS"), ids=lambda case: case.name)
def test_every_optimizer_goes_on_where_the_other_stopped(case, rng, tmp_path):
    def step(*models):
        gradients = [randn(rng, 3, 2), randn(rng, 2)]
        for model in models:
            with jax.disable_jit():  # or Keras' loss scaling would leak its branches' tracers
                model.optimizer.apply(gradients, model.trainable_weights)

    ours = small(deepkit)
    ours.compile(case.make(deepkit, deepkit.optimizers), "mse")
    for _ in range(3):
        step(ours)
    theirs = sent(ours, keras, tmp_path / "ours.keras")
    step(ours, theirs)
    assert_close(theirs.get_weights(), ours.get_weights(), 1e-4)
    back = sent(theirs, deepkit, tmp_path / "theirs.keras")
    step(ours, back)
    assert_close(back.get_weights(), ours.get_weights(), 1e-4)


@BOTH_WAYS
@pytest.mark.parametrize("kind", ["LOSSES", "METRICS"])
def test_every_loss_and_metric(kind, writer, reader, tmp_path):
    def made(framework):
        return [case.make(framework, getattr(framework, kind.lower())) for case in rows(kind)]

    inputs = writer.Input((3,))
    model = writer.Model(inputs, [writer.layers.Dense(1)(inputs) for _ in rows(kind)])
    argument = "loss" if kind == "LOSSES" else "metrics"
    model.compile("sgd", **{"loss": "mse", argument: made(writer)})
    config = sent(model, reader, tmp_path / "m.keras").get_compile_config()
    assert plain(config[argument]) == plain(reader.saving.serialize_keras_object(made(reader)))


def sequential(keras):
    layers = keras.layers
    rate = keras.optimizers.schedules.ExponentialDecay(0.1, 1, 0.5)
    model = keras.Sequential(
        [
            layers.Conv1D(2, 2, activation="relu", kernel_regularizer="l2", trainable=False),
            layers.BatchNormalization(),
            keras.Sequential([layers.Flatten(), layers.Dense(3)]),
            layers.Dense(2, activation="softmax"),
        ]
    )
    model.compile(keras.optimizers.Adam(rate), "categorical_crossentropy", metrics=["accuracy"])
    return model


def functional(keras):
    layers, ops = keras.layers, keras.ops
    a, b = keras.Input((3,)), keras.Input((4, 3))
    tower = keras.Model(a, layers.Dense(3, activation="tanh")(a))
    shared = layers.Dense(2)
    left, right = tower(b[:, 0]), tower(ops.mean(b, axis=1) * 2 + 1)
    outputs = shared(ops.concatenate([1 - left, right], axis=-1)) + shared(
        ops.reshape(b[:, :2], (-1, 6))
    )
    model = keras.Model(b, outputs)
    model.compile(keras.optimizers.RMSprop(0.05, momentum=0.5), keras.losses.MeanAbsoluteError())
    return model


def subclassed(keras):
    class Block(keras.layers.Layer):
        def __init__(self, width, **kwargs):
            super().__init__(**kwargs)
            self.grid = [[keras.layers.Dense(width)], {"b": keras.layers.Dense(width)}]

        def build(self, input_shape):
            self.count = self.add_weight(shape=(), initializer="ones", trainable=False)
            self.gain = self.add_weight(shape=(), initializer="ones")
            self.grid[0][0].build(input_shape)
            self.grid[1]["b"].build(input_shape)

        def call(self, x):
            return self.grid[0][0](x) * self.grid[1]["b"](x) * self.gain + self.count

    class Net(keras.Model):
        def __init__(self, width=1, **kwargs):
            super().__init__(**kwargs)
            self.block, self.flat = Block(width), keras.layers.Flatten()
            self.dense, self.top = keras.layers.Dense(3), keras.layers.Dense(2)

        def get_config(self):
            return {**super().get_config(), "width": self.block.grid[0][0].units}

        def call(self, x):
            return self.top(self.dense(self.flat(self.block(x))))

    model = Net(width=3)
    model.compile(keras.optimizers.SGD(0.01, momentum=0.9), "mse")
    return model


@BOTH_WAYS
@pytest.mark.parametrize(
    ("make", "name"),
    [
        (sequential, "m.keras"),
        (functional, "m.keras"),
        (subclassed, "m.keras"),
        (sequential, "m.h5"),
        (functional, "m.h5"),
    ],
)
def test_predictions_and_the_next_step(make, name, writer, reader, rng, tmp_path):
    x, y = randn(rng, 5, 4, 3), np.eye(2, dtype="float32")[[0, 1, 1, 0, 1]]
    model = make(writer)
    model.train_on_batch(x, y)
    loaded = sent(model, reader, tmp_path / name, custom_objects={"Net": type(make(reader))})
    assert_close(loaded.predict_on_batch(x), model.predict_on_batch(x))
    model.save_weights(tmp_path / "m.weights.h5")
    if (reader, name) != (keras, "m.h5"):  # Keras skips the optimizer in any ".h5", its own too
        model.reset_metrics()
        assert_close(loaded.train_on_batch(x, y), model.train_on_batch(x, y), 1e-4)
        assert_close(loaded.get_weights(), model.get_weights(), 1e-4)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Skipping variable loading for optimizer")
        for each in (model, loaded):
            each.load_weights(tmp_path / "m.weights.h5")
    assert_close(loaded.get_weights(), model.get_weights(), 0)


def test_keras_keeps_a_layer_shared_with_an_inner_model(rng, tmp_path):
    dense, a, b = deepkit.layers.Dense(2), deepkit.Input((2,)), deepkit.Input((2,))
    ours = deepkit.Model(b, dense(deepkit.Model(a, dense(a) * 2)(b)))
    theirs, x = sent(ours, keras, tmp_path / "m.keras"), randn(rng, 3, 2)
    assert len(theirs.weights) == 2
    assert_close(theirs(x), ours(x))


@BOTH_WAYS
def test_ops_on_placeholders(writer, reader, rng, tmp_path):
    ops, x = writer.ops, writer.Input((4, 3))
    unary = "abs exp sigmoid relu tanh square softmax log_softmax stop_gradient silu negative sign"
    outputs = [getattr(ops, name)(x) for name in unary.split()]
    outputs += [
        getattr(ops, name)(x, axis=1)
        for name in (
            "sum",
            "max",
            "std",
            "argmax",
            "cumsum",
            "expand_dims",
            "logsumexp",
            "norm",
            "flip",
        )
    ]
    outputs += [
        *ops.split(x, 2, axis=1),
        ops.stack([x, x], 1),
        ops.transpose(x, (0, 2, 1)),
        ops.cast(x > 0, "float32"),
        ops.clip(x, -0.5, 0.5),
        ops.where(x > 0, x, 0.5),
        ops.einsum("bij,bkj->bik", x, x),
        ops.pad(x, ((0, 0), (1, 2), (0, 0))),
        ops.take(x, np.array([2, 0]), axis=1),
        ops.leaky_relu(x, 0.3),
        ops.average_pool(x, 2, 2),
        ops.tile(x, (1, 2, 1)),
        ops.image.resize(x[..., None], (2, 2)),
        x @ np.ones((3, 2), "float32") / 3,
        x[:, ::2, -1] ** 2,
    ]
    model, data = writer.Model(x, outputs), randn(rng, 2, 4, 3)
    loaded = sent(model, reader, tmp_path / "m.keras")
    assert_close(as_numpy(loaded.predict_on_batch(data)), as_numpy(model.predict_on_batch(data)))


@BOTH_WAYS
@pytest.mark.filterwarnings("ignore:Layer .lstm.* mask")
def test_masks_and_the_training_argument(writer, reader, tmp_path):
    layers, tokens = writer.layers, writer.Input((4,), dtype="int32")
    states = layers.LSTM(8)(layers.Embedding(5, 2, mask_zero=True)(tokens))
    usual = layers.Dropout(0.5)(states)
    model = writer.Model(tokens, [states, usual, layers.Dropout(0.5)(usual, training=True)])
    loaded, x = sent(model, reader, tmp_path / "m.keras"), np.array([[1, 2, 0, 0]] * 4)
    clean, usual, forced = as_numpy(loaded(x))
    assert_close([clean, usual], [np.asarray(model(x)[0])] * 2)
    assert (forced == 0).any()
    assert (np.asarray(loaded(x, training=True)[1]) == 0).any()


def test_a_lambda_from_keras_is_never_run(rng, tmp_path):
    layer = keras.layers.Lambda(lambda x: x * 2, name="twice")
    keras.Sequential([keras.Input((2,)), layer]).save(tmp_path / "m.keras")
    with pytest.raises(ValueError, match=r"custom_objects=.'twice'"):
        deepkit.models.load_model(tmp_path / "m.keras", safe_mode=False)
    loaded = deepkit.models.load_model(tmp_path / "m.keras", {"twice": lambda x: x * 3})
    assert_close(loaded(np.ones((1, 2))), np.full((1, 2), 3))


def stepped(framework, steps):
    stack = [framework.layers.Dense(4), framework.layers.ReLU(), framework.layers.Dense(2)]
    model = framework.Sequential([framework.Input((3,)), *stack])
    model.compile("adam", "mse")
    for _ in range(steps):
        gradients = [np.ones(w.shape, "float32") for w in model.weights]
        model.optimizer.apply(gradients, model.weights)
    return model


def state(model):
    return [np.asarray(variable) for variable in model.weights + model.optimizer.variables]


@BOTH_WAYS
def test_a_folder(writer, reader, tmp_path):
    (model := stepped(writer, 2)).save(tmp_path / "m", zipped=False)
    assert_close(state(reader.models.load_model(tmp_path / "m")), state(model))


@BOTH_WAYS
@pytest.mark.parametrize("size", [50, 70, 1000])
def test_shards(size, writer, reader, tmp_path):
    model, twin = stepped(writer, 2), stepped(reader, 1)
    for _ in range(2):
        model.save_weights(tmp_path / "m.weights.json", max_shard_size=size / 2**30)
    twin.load_weights(tmp_path / "m.weights.json")
    assert_close(state(twin), state(model))


@BOTH_WAYS
def test_weights_without_some_layers(writer, reader, tmp_path):
    model, twin, path = stepped(writer, 1), stepped(reader, 1), tmp_path / "m.weights.h5"
    writer.saving.save_weights(model, path, objects_to_skip=model.layers[:1])
    expected = twin.get_weights()[:2] + model.get_weights()[2:]
    twin.load_weights(path, objects_to_skip=twin.layers[:1])
    assert_close(twin.get_weights(), expected)


@BOTH_WAYS
def test_several_optimizers_of_which_one_has_two_keys(writer, reader, tmp_path):
    model, adam = stepped(writer, 0), writer.optimizers.Adam(0.1)
    keys = {f".*{model.layers[0].name}/kernel": adam, ".*bias": adam}
    chosen = writer.optimizers.OptimizerMap(writer.optimizers.SGD(0.1, 0.9), keys)
    model.compile(writer.optimizers.MultiOptimizer(chosen), "mse")
    gradients = [np.ones(w.shape, "float32") for w in model.weights]
    model.optimizer.apply(gradients, model.weights)
    assert_close(state(sent(model, reader, tmp_path / "m.keras")), state(model))


@BOTH_WAYS
@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16", "bfloat16"])
def test_a_model_of_halves_goes_over_with_its_policy_and_loss_scale(
    writer, reader, policy, rng, tmp_path
):
    x, y, kind = randn(rng, 8, 6, 6, 1), np.arange(8) % 3, writer.layers
    writer.config.set_dtype_policy(policy)
    try:
        stack = [kind.Conv2D(4, 3, activation="relu"), kind.BatchNormalization(), kind.Flatten()]
        stack += [kind.Dense(3), kind.Softmax(dtype="float32")]
        model = writer.Sequential([writer.Input((6, 6, 1)), *stack])
    finally:
        writer.config.set_dtype_policy("float32")
    model.compile(writer.optimizers.SGD(0.01, 0.9), "sparse_categorical_crossentropy")
    model.fit(x, y, epochs=3, verbose=0)
    loaded = sent(model, reader, tmp_path / "model.keras")
    assert [layer.dtype_policy.name for layer in loaded.layers] == [policy] * 4 + ["float32"]
    assert type(loaded.optimizer).__name__ == type(model.optimizer).__name__

    def state(model):
        variables = [*model.weights, *model.optimizer.variables]
        return [np.asarray(variable).astype("float32") for variable in variables]

    assert_close(state(loaded), state(model), 0)
    assert_close(loaded.predict(x, verbose=0), model.predict(x, verbose=0), 0.02)
    model.train_on_batch(x, y), loaded.train_on_batch(x, y)
    assert_close(state(loaded), state(model), 0.02)
