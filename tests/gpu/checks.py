"""What must hold on a GPU. These run on the stand-in in CI, and on hardware in `make gpu-check`.

They need only NumPy and CuPy, and compare with eager results on the CPU.
"""

import functools
import importlib.util
import inspect
import pickle
import tempfile
import unittest
import warnings
from pathlib import Path

import numpy as np

import deepkit
from deepkit import layers, ops
from deepkit.compiler.cuda.launches import Options
from deepkit.compiler.cuda.program import GpuProgram
from deepkit.core import gpus, nest
from deepkit.core.dtypes import as_dtype
from deepkit.core.primitive import PRIMITIVES
from deepkit.training.step import step_of
from tests.compiler import cases
from tests.helpers import assert_close, randn

CHECKS = []
raises = unittest.TestCase().assertRaisesRegex


def check(function):
    CHECKS.append(function)
    return function


def on(device, function, *arrays):
    with deepkit.device(device):
        return function(*map(ops.convert_to_tensor, arrays))


def assert_near(got, expected, tolerance=1e-5):
    """Compare by the norm, since sums in another order differ in small elements."""
    for ours, exact in zip(nest.leaves(got), nest.leaves(expected), strict=True):
        ours, exact = np.asarray(ours, "float64"), np.asarray(exact, "float64")
        assert ours.shape == exact.shape
        assert np.linalg.norm(ours - exact) <= tolerance * max(np.linalg.norm(exact), 1)


def samples(dtype):
    """Yield each primitive's samples, as a name, a function and its arrays."""
    rng = np.random.default_rng(0)
    for primitive in PRIMITIVES:
        for sample in primitive.samples:
            arrays = [
                rng.uniform(*sample.within, x).astype(dtype)
                if isinstance(x, tuple)
                else np.asarray(x(rng).astype(dtype) if callable(x) else x)
                for x in sample.operands
            ]
            function = functools.partial(primitive, **sample.params)
            if primitive.name in ("qr", "svd", "eigh", "complete_basis"):  # the signs are free
                function = functools.partial(_without_signs, function)
            yield primitive.name, function, arrays


def _without_signs(function, *xs):
    return nest.map_leaves(ops.abs, function(*xs))


def with_both_modes(function):
    def both(*xs):
        free = [n for n, x in enumerate(xs) if x.dtype.kind == "f"]

        def total(*floats):
            given = dict(zip(free, floats, strict=True))
            ys = nest.leaves(function(*(given.get(n, x) for n, x in enumerate(xs))))
            return sum(ops.sum(ops.square(y.astype("float64"))) for y in ys)

        point = [xs[n] for n in free]
        gradients = deepkit.grad(lambda floats: total(*floats))(point) if free else []
        return function(*xs), gradients, deepkit.jvp(total, point, point) if free else []

    return both


@check
def halves_are_converted_as_numpy_does():
    has_bfloat16 = importlib.util.find_spec("ml_dtypes") is not None
    for dtype in map(as_dtype, ["float16", *["bfloat16"] * has_bfloat16]):
        with np.errstate(all="ignore"):
            wide = np.arange(2**16, dtype="uint16").view(dtype).astype("float32")
            ties = wide[1:] / 2 + wide[:-1] / 2
            x = np.concatenate(
                [wide, ties, np.nextafter(ties, 0), np.nextafter(ties, 9e9), [65520]]
            )
            x = x.astype("float32")
            expected = x.astype(dtype).astype("float32")
        there_and_back = deepkit.jit(lambda x, dtype=dtype: x.astype(dtype).astype("float32"))
        np.testing.assert_array_equal(on("gpu", there_and_back, x).numpy(), expected)


@check
def a_mixed_model_trains_as_on_the_cpu():
    def trained(x):
        deepkit.utils.set_random_seed(0)
        stack = [layers.Conv1D(4, 3, activation="relu", dtype="mixed_float16")]
        model = deepkit.Sequential([*stack, layers.Dense(3, dtype="mixed_float16")])
        model.compile("sgd", "mse")
        model.fit(x.numpy(), x.numpy()[:, 2:], 4, 2, verbose=0)
        return model.get_weights()

    assert_near(
        on("gpu", trained, x := randn(np.random.default_rng(0), 8, 6, 3)),
        on("cpu", trained, x),
        2e-3,
    )


@check
def every_op_eagerly_in_both_modes():
    for name, function, arrays in samples("float64"):
        try:
            expected = on("cpu", both := with_both_modes(function), *arrays)
        except ValueError:  # it refuses a derivative
            expected = on("cpu", both := lambda *xs, f=function: [f(*xs)], *arrays)
        got = on("gpu", both, *arrays)
        try:
            assert_close(got, expected, 1e-6)
            assert name == "move" or all(y.device == "gpu:0" for y in nest.leaves(got[0]))
        except AssertionError as error:
            raise AssertionError(f"{name}: {error}") from None


def _every_op_compiled(dtype, tolerance):
    names, functions, arrays = zip(*samples(dtype), strict=True)

    def all_of_them(arrays):
        return [function(*xs) for function, xs in zip(functions, arrays, strict=True)]

    compiled = deepkit.jit(all_of_them)
    with deepkit.device("cpu"):
        expected = all_of_them(nest.map_leaves(deepkit.Tensor, arrays))
    for _ in range(3):  # launched singly, captured, replayed
        with deepkit.device("gpu"):
            got = compiled(arrays)
        for name, ours, exact in zip(names, got, expected, strict=True):
            try:
                assert [y.dtype for y in nest.leaves(ours)] == [y.dtype for y in nest.leaves(exact)]
                assert_close(ours, exact, tolerance)
            except AssertionError as error:
                raise AssertionError(f"{name}: {error}") from None


@check
def every_op_compiled_in_float32():
    _every_op_compiled("float32", 1e-4)


@check
def every_op_compiled_in_float64():
    _every_op_compiled("float64", 1e-6)


def _random_problems(case, count, has_cudnn=True):
    """All in one graph, so that the kernels are compiled together."""
    functions, arrays = zip(*(case(np.random.default_rng(n)) for n in range(count)), strict=True)
    flat, structure = nest.flatten(arrays)

    def all_of_them(*flat):
        pairs = zip(functions, nest.unflatten(structure, flat), strict=True)
        return [cases.with_gradients(function, len(xs))(*xs) for function, xs in pairs]

    program = GpuProgram(cases.traced(all_of_them, flat), [], [], "gpu:0", tf32=False)
    if not has_cudnn:
        program._prepare(Options("gpu:0", tf32=False, has_cudnn=False))
    expected = on("cpu", all_of_them, *(x.astype("float64") for x in flat))
    for _ in range(2):
        assert_near(program.run(flat), expected, 1e-4)
    assert "CuPy" not in program.explain()
    return program.explain()


@check
def random_convolutions_through_cudnn():
    assert "cuDNN" in _random_problems(cases.convolution_case, 24)


@check
def random_convolutions_through_cublas():
    assert "cuDNN" not in _random_problems(cases.convolution_case, 12, has_cudnn=False)


@check
def random_products():
    assert "cuBLAS" in _random_problems(cases.product_case, 12)


@check
def random_pooling_and_fusion():
    _random_problems(cases.pooling_case, 10)
    _random_problems(cases.fusion_case, 12)


@check
def long_reductions():
    rng = np.random.default_rng(0)
    shapes = [(6000, 3), (3, 5003), (8, 30, 30, 5), (40, 129), (70000,), (2, 300, 37)]
    arrays = [randn(rng, *shape) for shape in shapes]

    def reduce(*xs):
        return [
            op(x, axis)
            for x in xs
            for op in (ops.sum, ops.max)
            for axis in (0, -1, tuple(range(max(x.ndim - 1, 1))))
        ]

    assert_near(on("gpu", deepkit.jit(reduce), *arrays), on("cpu", reduce, *arrays), 1e-4)


def _rows(kind):
    """The cases of the comparison with Keras. Importing them takes pytest, which may be missing."""
    if not importlib.util.find_spec("pytest"):
        raise unittest.SkipTest("pytest is missing")
    return importlib.import_module("tests.oracle.table").rows(kind)


def _all_layers(device, prepare):
    rng, made, inputs = np.random.default_rng(0), [], []
    with deepkit.device(device):
        deepkit.utils.set_random_seed(0)
        for case in _rows("LAYERS"):
            layer, arrays = case.make(deepkit, layers), case.arrays(rng)
            is_apart = len(arrays) == 1 or "query" in inspect.signature(layer.call).parameters
            inputs.append(arrays if is_apart else [arrays])
            made.append(functools.partial(layer, **case.call_kwargs))
            made[-1](*inputs[-1])

        def step(inputs):
            with deepkit.GradientTape() as tape, deepkit.learning_phase(True):
                outputs = [nest.leaves(call(*xs)) for call, xs in zip(made, inputs, strict=True)]
                loss = sum(ops.sum(y * y) for y in nest.leaves(outputs) if y.dtype.kind == "f")
            weights = [w for call in made for w in call.func.trainable_weights]
            return outputs, [g for g in tape.gradient(loss, weights) if g is not None]

        return prepare(step)(inputs)


@check
def every_layer_eagerly():
    assert_near(*(_all_layers(device, lambda step: step) for device in ("gpu", "cpu")), 1e-3)


@check
def every_layer_compiled():
    assert_near(_all_layers("gpu", deepkit.jit), _all_layers("cpu", lambda step: step), 1e-3)


@check
def every_loss_metric_and_optimizer_compiled():
    def results(device, prepare):
        rng = np.random.default_rng(0)
        with deepkit.device(device):
            measures = [
                (case.make(deepkit, module), case.arrays(rng))
                for kind, module in [("LOSSES", deepkit.losses), ("METRICS", deepkit.metrics)]
                for case in _rows(kind)
            ]
            optimizers = [case.make(deepkit, deepkit.optimizers) for case in _rows("OPTIMIZERS")]
            weights = [deepkit.Variable(randn(rng, 3, 4)) for _ in optimizers]

            @prepare
            def step(batches):
                for optimizer, weight in zip(optimizers, weights, strict=True):
                    optimizer.apply([ops.sin(weight)], [weight])
                return [each(*batch) for (each, _), batch in zip(measures, batches, strict=True)]

            return [step([arrays for _, arrays in measures]) for _ in range(3)], weights

    assert_near(results("gpu", deepkit.jit), results("cpu", lambda step: step), 1e-3)


def text(rng):
    words = np.array([" ".join(rng.choice(["a", "b", "c", "d"], 3)) for _ in range(44)])
    middle = [layers.TextVectorization(output_sequence_length=3, vocabulary=["a", "b", "c"])]
    middle += [layers.Embedding(5, 2), layers.Flatten(), layers.Dense(3, "softmax")]
    return deepkit.Sequential([deepkit.Input((), dtype="string"), *middle]), words


def convnet(rng):
    inputs = deepkit.Input((8, 8, 2))
    x = layers.Conv2D(4, 3, strides=2, padding="same", use_bias=False)(inputs)
    x = layers.ReLU()(layers.BatchNormalization()(x))
    x = layers.Conv2DTranspose(3, 3, strides=2, padding="same", activation="tanh")(x)
    x = layers.Dropout(0.3)(layers.Flatten()(layers.MaxPooling2D()(x)))
    return deepkit.Model(inputs, layers.Dense(3, "softmax")(x)), randn(rng, 44, 8, 8, 2)


def recurrent(rng):
    middle = [layers.Embedding(9, 4, mask_zero=True), layers.Bidirectional(layers.LSTM(3))]
    model = deepkit.Sequential([deepkit.Input((5,), dtype="int32"), *middle])
    model.add(layers.Dense(3, "softmax"))
    return model, rng.integers(0, 9, (44, 5))


def dense(rng):
    hidden = [layers.Dense(5, "relu"), layers.Dropout(0.3)]
    model = deepkit.Sequential([deepkit.Input((6,)), *hidden, layers.Dense(3, "softmax")])
    return model, randn(rng, 44, 6)


def prepared(make, run_eagerly=False):
    deepkit.utils.set_random_seed(1)
    rng = np.random.default_rng(1)
    model, x = make(rng)
    optimizer = deepkit.optimizers.Adam(0.01, epsilon=1e-3)
    loss = "sparse_categorical_crossentropy"
    model.compile(optimizer, loss, metrics=["accuracy"], run_eagerly=run_eagerly)
    return model, x, rng.integers(0, 3, len(x))


def _trained(device, make, run_eagerly=False, convert=np.asarray):
    """Train with a ragged batch, a changing rate, and allocations and reads between the steps."""
    with deepkit.device(device):
        model, x, y = prepared(make, run_eagerly)
        seen = []
        callbacks = [
            deepkit.callbacks.LearningRateScheduler(lambda epoch: 0.02 / (1 + epoch)),
            deepkit.callbacks.LambdaCallback(
                on_train_batch_end=lambda *_: seen.append(model.weights[-1].value + ops.ones(3))
            ),
        ]
        x, y = convert(x), convert(y)
        options = {"validation_split": 0.2, "class_weight": {1: 2.0}, "verbose": 0}
        history = model.fit(x, y, 8, 3, callbacks=callbacks, **options).history
        assert model.device.startswith(device)
        return history, model.get_weights(), seen, model.predict(x, 16, verbose=0)


@check
def fit_of_a_convnet():
    assert_near(_trained("gpu", convnet), _trained("cpu", convnet, True), 1e-3)


@check
def fit_of_a_recurrent_network():
    assert_near(_trained("gpu", recurrent), _trained("cpu", recurrent, True), 1e-3)


@check
def fit_on_text():
    assert_near(_trained("gpu", text), _trained("cpu", text, True), 1e-4)


@check
def line_searches():
    def results(device):
        with deepkit.device(device):
            model, x, y = prepared(dense)
            model.compile(deepkit.optimizers.LBFGS(), model.loss, run_eagerly=device == "cpu")
            model.fit(x, y, epochs=2, verbose=0)
            return model.get_weights(), deepkit.optimize.minimize(lambda x: ops.cosh(x - 3), 0.0).x

    assert_near(results("gpu"), results("cpu"), 1e-3)


@check
def fit_eagerly():
    assert_near(_trained("gpu", convnet, True), _trained("cpu", convnet, True), 1e-3)


@check
def fit_on_cupy_arrays():
    got = _trained("gpu", dense, convert=gpus.cupy().asarray)
    assert_near(got, _trained("cpu", dense, True), 1e-4)


@check
def a_step_is_one_graph():
    for make in (convnet, recurrent):
        with deepkit.device("gpu"):
            model, x, y = prepared(make)
            model.fit(x[:32], y[:32], 8, verbose=0)
        (stretch,) = step_of(model, "train").compiled._memory.latest.program.parts
        assert stretch.graph is not None


@check
def a_bad_label_raises_and_stops_all_writes():
    def train(labels):
        with deepkit.device("gpu"):
            model, x, y = prepared(dense)
            batches = ((x[:8], np.where(np.arange(8) == 5, label, y[:8])) for label in labels)
            with raises(ValueError, "these occur: 7") if 7 in labels else warnings.catch_warnings():
                model.fit(batches, verbose=0)
            return model.get_weights(), model.optimizer.iterations.numpy()

    assert_close(train([0, 1, 2, 7, 0, 1]), train([0, 1, 2]), 0)


@check
def results_and_read_variables_never_change():
    with deepkit.device("gpu"):
        total = deepkit.Variable(np.zeros(3, "float32"))
        add = deepkit.jit(lambda x: total.assign_add(x) * 2)
        seen = [(add(np.full(3, n, "float32")), total.value) for n in range(1, 5)]
    assert [(float(a[0]), float(b[0])) for a, b in seen] == [(2, 1), (6, 3), (12, 6), (20, 10)]


@check
def tensors_and_models_move():
    with deepkit.device("cpu"):
        model, x, y = prepared(dense)
        tensor = ops.ones(2).to("gpu")
        assert (tensor.device, (tensor * 2).device) == ("gpu:0", "gpu:0")
        assert deepkit.grad(lambda x: ops.sum(x.to("gpu") ** 2))(np.ones(2)).tolist() == [2, 2]
    for device in ("gpu:0", "cpu", "gpu:0"):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "deepkit can't make machine code")
            model.to(device).fit(x, y, 8, verbose=0, shuffle=False)
        assert {v.device for v in model.variables + model.optimizer.variables} == {device}
    with deepkit.device("cpu"):
        twin, x, y = prepared(dense, run_eagerly=True)
        twin.fit(x, y, 8, 3, verbose=0, shuffle=False)
    assert_near(model.get_weights(), twin.get_weights(), 1e-4)


@check
def files_cross_devices():
    def write_and_read(model, path):
        if not importlib.util.find_spec("h5py"):
            return pickle.loads(pickle.dumps(model))
        model.save(path)
        return deepkit.models.load_model(path)

    with deepkit.device("gpu"):
        model, x, y = prepared(dense, run_eagerly=True)
        model.fit(x, y, verbose=0)
    for device in ("cpu", "gpu:0"):
        with tempfile.TemporaryDirectory() as folder, deepkit.device(device):
            loaded = write_and_read(model, Path(folder, "model.keras"))
        assert loaded.device == device
        assert_close(
            [loaded.weights, loaded.optimizer.variables],
            [model.weights, model.optimizer.variables],
            0,
        )
        model = loaded


@check
def tf32_is_close():
    rng = np.random.default_rng(0)
    arrays = randn(rng, 4, 9, 9, 32), randn(rng, 3, 3, 32, 32), randn(rng, 32, 64)

    def function(x, kernel, matrix):
        return ops.conv(x, kernel) @ matrix

    compiled, exact = deepkit.jit(function), on("cpu", function, *arrays)
    assert_near(on("gpu", compiled, *arrays), exact, 1e-5)
    deepkit.set_tf32(True)
    try:
        assert_near(on("gpu", compiled, *arrays), exact, 2e-3)
    finally:
        deepkit.set_tf32(False)
