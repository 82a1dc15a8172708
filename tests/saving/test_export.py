"""onnxruntime must reproduce `predict`, at sizes that the export never saw."""

import inspect

import numpy as np
import onnxruntime
import pytest

import deepkit
from benchmarks import workloads
from deepkit import layers, ops
from deepkit.core import nest
from deepkit.core.primitive import PRIMITIVES
from deepkit.saving.onnx_rules import RULES
from tests.helpers import assert_close, randn
from tests.oracle.table import rows


@pytest.fixture
def exported(tmp_path):
    def export(model, **options):
        model.export(tmp_path / "model.onnx", format="onnx", **options)
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(tmp_path / "model.onnx", settings)
        names = [each.name for each in session.get_inputs()]
        return lambda *xs: session.run(None, dict(zip(names, xs, strict=True)))

    return export


class Apply(layers.Layer):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def call(self, inputs):
        return self.function(inputs)


def model_of(shape, *steps):
    x = inputs = deepkit.Input(shape)
    for step in steps:
        x = step(x) if isinstance(step, layers.Layer) else Apply(step)(x)
    return deepkit.Model(inputs, x)


@pytest.mark.parametrize(
    "name", [name for name, x in workloads.WORKLOADS.items() if not x.application]
)
def test_benchmark_workloads(name, exported, rng):
    model = workloads.keras_model(deepkit, name)
    run = exported(model)
    for batch in (1, 3):
        x = randn(rng, batch, *model.input_shape[1:])
        assert_close(run(x), model.predict(x, verbose=0), 1e-4)


@pytest.mark.slow
def test_the_layers_of_the_table(exported, rng):
    inputs, outputs, arrays = [], [], []
    for case in rows("LAYERS"):
        given = [np.resize(x, (3, *x.shape[1:])) for x in case.arrays(rng)]
        layer = case.make(deepkit, layers)
        if case.call_kwargs or getattr(layer, "stateful", False):
            continue
        if case.name in ("HashedCrossing", "MelSpectrogram"):  # hashes and `fft` aren't exported
            continue
        ends = [deepkit.Input(x.shape[1:], dtype=x.dtype.name) for x in given]
        is_apart = len(ends) == 1 or "query" in inspect.signature(layer.call).parameters
        outputs += nest.leaves(layer(*(ends if is_apart else [ends])))
        inputs, arrays = inputs + ends, arrays + given
    model = deepkit.Model(inputs, outputs)
    pairs = zip(model.output_names, exported(model)(*arrays), model(arrays), strict=True)
    for name, got, wanted in pairs:
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4, err_msg=name, strict=True)


@pytest.mark.parametrize(
    "primitive",
    [each for each in PRIMITIVES if each.name in RULES and each.name not in ("scramble", "iota")],
    ids=lambda each: each.name,
)
def test_each_rule_on_its_primitives_samples(primitive, exported, rng):
    def made(x, within):
        x = x(rng) if callable(x) else x
        x = rng.uniform(*within, x) if isinstance(x, tuple) else np.asarray(x)
        return np.asarray(np.nan_to_num(x), "float32") if x.dtype.kind == "f" else x

    groups = [[made(x, sample.within) for x in sample.operands] for sample in primitive.samples]

    class Samples(deepkit.Model):
        def call(self, *given):
            pairs = zip(given, primitive.samples, strict=True)
            return [primitive(*operands, **sample.params) for operands, sample in pairs]

    model = Samples(autocast=False)
    with np.errstate(all="ignore"):
        expected = model(*groups)
    assert_close(exported(model, input_signature=groups)(*nest.leaves(groups)), expected, 1e-4)


def test_free_image_sizes(exported, rng):
    model = model_of(
        (None, None, 2),
        layers.Conv2D(3, 3, strides=2, padding="same"),
        layers.MaxPooling2D(3, 2, padding="same"),
        layers.Conv2DTranspose(2, 3, strides=2, padding="same"),
        layers.AveragePooling2D(3, 2),
        layers.UpSampling2D(),
        layers.Cropping2D(1),
        lambda x: [x, layers.GlobalAveragePooling2D()(x)],
    )
    run = exported(model)
    for shape in ((1, 9, 12, 2), (2, 22, 15, 2)):
        x = randn(rng, *shape)
        assert_close(run(x), model(x), 1e-4)


def test_free_lengths_with_masks(exported):
    tokens = deepkit.Input((None,), dtype="int32")
    x = layers.Embedding(9, 4, mask_zero=True)(tokens)
    x = layers.MultiHeadAttention(2, 2)(x, x, use_causal_mask=True)
    model = deepkit.Model(tokens, [layers.Bidirectional(layers.GRU(3))(x), x[:, -2:], x[:, 1:40]])
    run = exported(model)
    for given in ([[3]], [[1, 2, 0, 0], [4, 5, 6, 7]], [[1, 2, 3] * 20]):
        assert_close(run(np.array(given, "int32")), model(np.array(given)), 1e-4)


def test_slices_that_a_free_axis_may_be_too_short_for(exported, rng):
    parts = [np.s_[:, :20], np.s_[:, :40], np.s_[:, -40:], np.s_[:, -5:], np.s_[:, :500]]
    model = model_of((None, 2), lambda x: [y for p in parts for y in (x[p], ops.mean(x[p], 1))])
    run = exported(model)
    for length in (1, 9, 30, 60, 700):
        x = randn(rng, 2, length, 2)
        assert_close(run(x), model(x), 1e-4)


def test_irregular_layers_with_only_the_batch_free(exported, rng):
    steps = [
        layers.Resizing(7, 15),
        layers.UpSampling2D(interpolation="bilinear"),
        layers.AveragePooling2D(3, 2, "same"),
        lambda x: x[:, :40, -3:],
    ]
    model = model_of((12, 10, 3), *steps)
    run = exported(model)
    for x in (randn(rng, 1, 12, 10, 3), randn(rng, 5, 12, 10, 3)):
        assert_close(run(x), model(x), 1e-4)


def test_numbers_that_come_from_the_batch_size(exported, rng):
    def centre(x):
        count = ops.shape(x)[0]
        return (x - ops.mean(x, 0)) / count**0.5 + ops.arange(count)[:, None] + ops.ones((count, 1))

    model = model_of((3,), centre)
    run = exported(model)
    for x in (randn(rng, 1, 3), randn(rng, 4, 3)):
        assert_close(run(x), model(x))


def test_loops_and_branches(exported, rng):
    def wander(x):
        _, halved = ops.while_loop(lambda n, y: ops.max(y) > 1, lambda n, y: (n + 1, y / 2), (0, x))
        chosen = ops.switch(ops.argmax(x[0]), [ops.negative, ops.square, ops.exp], halved)
        return ops.fori_loop(0, 3, lambda n, y: y * 0.5 + 1, chosen)

    model = model_of((3,), wander)
    run = exported(model)
    for x in np.eye(3, dtype="float32")[:, None] * 9:
        assert_close(run(x), model(x))


def test_a_subclassed_model_that_samples(exported):
    class Noisy(deepkit.Model):
        def call(self, x):
            return x + deepkit.random.normal(x.shape)

    model, x = Noisy(), np.full((2000, 2), 3, "float32")
    model(x[:1])
    run = exported(model)
    (first,), (second,) = run(x), run(x)
    assert (first != second).mean() > 0.99
    assert_close([first.mean(), first.std()], [3.0, 1.0], 0.1)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda x: ops.linalg.svd(x, compute_uv=False), "'svd', which has no ONNX form"),
        (
            lambda x: x * np.sin(np.arange(x.shape[0]))[:, None, None],
            "depends on a size that is None",
        ),
    ],
)
def test_what_has_no_form_is_named(step, message, tmp_path):
    with pytest.raises(NotImplementedError, match=message):
        model_of((2, 2), step).export(tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_state_and_other_formats_are_refused(tmp_path):
    model = deepkit.Sequential([deepkit.Input((2, 2), 1), layers.GRU(1, stateful=True)])
    with pytest.raises(NotImplementedError, match="keeps no state"):
        model.export(tmp_path / "m.onnx")
    with pytest.raises(ValueError, match="only ONNX"):
        model.export(tmp_path / "m", format="tf_saved_model")
