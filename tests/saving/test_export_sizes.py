"""An exported file gives the model's result at every size that it accepts, and fails at others."""

import functools
import math

import numpy as np
import onnxruntime
import pytest

import deepkit
from deepkit import layers, ops
from tests.helpers import randn
from tests.saving.test_export import Apply

_SIZES = [*range(1, 14), 20, 21, 40, 64, 99, 500, 777, 1000, 1031, 1999, 2000, 2001, 5000, 5001]


class Cell(layers.Layer):
    state_size = 2

    def __init__(self, is_special):
        super().__init__()
        self.is_special = is_special

    def call(self, x, states):
        h = ops.tanh(x + states[0] * ops.ones((len(x), 1)))
        h = -h if self.is_special(h.shape[0]) else h
        return h, [h]


def functional(shape, *steps):
    x = inputs = deepkit.Input(shape)
    for step in steps:
        x = step(x) if isinstance(step, layers.Layer) else Apply(step)(x)
    return deepkit.Model(inputs, x)


def session_of(model, folder):
    model.export(folder / "model.onnx", format="onnx")
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(folder / "model.onnx", settings)


def refused_shapes(model, shapes, folder, rng):
    """Compare file and model at each shape. Return those that the model takes, but not the file."""
    session, refused = session_of(model, folder), []
    for shape in shapes:
        x = randn(rng, *shape)
        try:
            with np.errstate(all="ignore"):
                wanted = np.asarray(model(x))
        except (ValueError, IndexError):
            wanted = None
        try:
            (found,) = session.run(None, {session.get_inputs()[0].name: x})
        except Exception:
            refused += [] if wanted is None or not wanted.size else [shape]
            continue
        assert wanted is not None, f"only the file takes {shape}"
        np.testing.assert_allclose(found, wanted, 2e-4, 2e-4, err_msg=str(shape), strict=True)
    return refused


def sequences(rng):
    lengths = [*_SIZES, *rng.integers(14, 9000, 4).tolist()]
    return [(1 + n % 3, n, 2) for n in lengths] + [(n, 6, 2) for n in (101, 777, 5001)]


def images(rng):
    sides = [(h, w) for h in (1, 2, 5, 8, 9) for w in (1, 3, 8, 12)] + [(2500, 9), (10, 3001)]
    return [(1 + h % 2, h, w, 2) for h, w in [*sides, *rng.integers(1, 90, (8, 2)).tolist()]]


def steps_of(x):
    return x.shape[1]


EVERYWHERE = {
    "head": lambda x: x[:, :2000] * 2,
    "tail": lambda x: x[:, -5000:],
    "rest": lambda x: x[:, 2000:],
    "all but": lambda x: x[:, 3:-1999],
    "huge bound": lambda x: x[:, -(10**12) : 10**30] + 1,
    "backwards": lambda x: x[:, ::-1],
    "backwards from": lambda x: x[:, -5::-3],
    "backwards to": lambda x: x[:, 3000:7:-2],
    "mean of a head": lambda x: ops.mean(x[:, :2000] * 2, 1),
    "count of a head": lambda x: x * steps_of(x[:, :2000] * 2),
    "half": lambda x: x[:, : steps_of(x) // 2],
    "bound that turns negative": lambda x: x[:, steps_of(x) - 10 :],
    "last": lambda x: x[:, -1],
    "far index": lambda x: x[:, 30],
    "rows": lambda x: x[:1000],
    "thousands": lambda x: x + steps_of(x) // 2000,
    "remainder": lambda x: x + steps_of(x) % 7,
    "root": lambda x: x / steps_of(x) ** 0.5,
    "ceiling": lambda x: x * math.ceil(steps_of(x) / 3000),
    "harmless branch": lambda x: x * (2 if steps_of(x) > 5000 else 2.0),
    "len": lambda x: ops.reshape(x, (len(x), -1)),
    "numpy range": lambda x: x + np.arange(steps_of(x), dtype="float32")[:, None],
    "numpy root": lambda x: x / float(np.sqrt(steps_of(x))),
    "range": lambda x: x + ops.arange(steps_of(x), dtype="float32")[:, None],
    "ones": lambda x: ops.concatenate([ops.ones((len(x), 1, 2)), x], 1),
    "cast": lambda x: x / ops.cast(ops.shape(x)[1], "float32"),
    "isinstance": lambda x: x + isinstance(steps_of(x), int),
    "flatten": lambda x: ops.mean(ops.reshape(x, (-1, 2)), 0),
    "pad": lambda x: ops.pad(x, [(0, 0), (2, 3), (0, 0)], constant_values=4),
    "top_k": lambda x: ops.top_k(x[..., 0], 5)[0],
    "sort": lambda x: ops.sort(x, 1),
    "cumsum": lambda x: ops.cumsum(x * 0.01, 1),
    "variance": lambda x: ops.var(x, 1),
    "softmax": lambda x: ops.softmax(x, 1),
    "tile": lambda x: ops.tile(x, (1, 2, 1)),
    "repeat": lambda x: ops.repeat(x, 2, 1),
    "split": lambda x: ops.split(x, [3000], 1)[0],
    "in a branch": lambda x: ops.cond(
        x[0, 0, 0] > 0, lambda: ops.mean(x[:, :2000], 1), lambda: x[:, 0]
    ),
    "even split": lambda x: ops.split(x, 2, 1)[1],
    "wide stride": lambda x: ops.max_pool(x, 2, 2000, "same"),
    "many strides": lambda x: functools.reduce(
        lambda y, _: ops.max_pool(y, 3, 2, "same"), range(11), x
    ),
    "cropping": lambda x: layers.Cropping1D((2, 3))(x),
    "diff": lambda x: ops.diff(x, axis=1),
}

# With the lengths, or the batches, at which the file has to work.
SOMEWHERE = {
    "branch": (lambda x: x * 2 if steps_of(x) > 5000 else x + 1, lambda b, n: n <= 5000),
    "other constant": (lambda x: x * (3 if steps_of(x) > 5000 else 2), lambda b, n: n <= 5000),
    "other order": (lambda x: x - 1 if steps_of(x) < 4000 else 1 - x, lambda b, n: n < 4000),
    "other axis": (lambda x: ops.cumsum(x / 99, 1 + (steps_of(x) > 4000)), lambda b, n: n <= 4000),
    "one size": (lambda x: -x if steps_of(x) == 777 else x * 2, lambda b, n: n != 777),
    "multiples": (lambda x: -x if steps_of(x) % 500 == 0 else x * 2, lambda b, n: n % 500),
    "batch": (lambda x: -x if x.shape[0] > 500 else x * 2, lambda b, n: b <= 500),
    "single": (lambda x: -x if x.shape[0] == 1 else x * 2, lambda b, n: b > 1),
    "len": (lambda x: -x if len(x) > 5000 else x * 2, lambda b, n: b <= 5000),
    "len of one": (lambda x: -x if len(x) == 1 else x * 2, lambda b, n: b > 1),
    "int": (lambda x: -x if int(steps_of(x)) >= 2001 else x * 2, lambda b, n: n <= 2000),
    "numpy": (lambda x: x * float(np.minimum(steps_of(x), 2000)), lambda b, n: n <= 2000),
    "tensor": (lambda x: -x if ops.array(steps_of(x)) > 2000 else x * 2, lambda b, n: n <= 2000),
    "area": (lambda x: -x if x.size > 10**7 or steps_of(x) < 3 else x * 2, lambda b, n: n > 2),
    "after a slice": (lambda x: -x if steps_of(x[:, 9:] * 2) > 4991 else x, lambda b, n: n <= 5000),
    "min": (lambda x: x[:, : min(steps_of(x), 2000)], lambda b, n: n <= 2000),
    "clamped": (lambda x: x * min(steps_of(x), 2000), lambda b, n: n <= 2000),
    "k": (lambda x: ops.top_k(x[..., 0], min(steps_of(x), 2000))[0], lambda b, n: n <= 2000),
    "squeeze": (lambda x: ops.squeeze(x * 2), lambda b, n: b > 1 and n > 1),
    "table": (lambda x: x + ops.ones((99, 2))[: steps_of(x)], lambda b, n: True),
    "pad to": (
        lambda x: ops.pad(x, [(0, 0), (0, max(3000 - steps_of(x), 0)), (0, 0)]),
        lambda b, n: n <= 3000,
    ),
    "pad to a multiple": (
        lambda x: ops.pad(x, [(0, 0), (1, -steps_of(x) % 16), (0, 0)]),
        lambda b, n: True,
    ),
    "roll": (lambda x: ops.roll(x, 1, 1), lambda b, n: n > 1),
    "far roll": (lambda x: ops.roll(x, 20, 1), lambda b, n: n > 20),
    "cell": (lambda x: layers.RNN(Cell(lambda b: b > 300))(x), lambda b, n: b <= 300),
    "cell of one": (lambda x: layers.RNN(Cell(lambda b: b == 1))(x), lambda b, n: b > 1),
}


@pytest.mark.parametrize("name", EVERYWHERE)
def test_code_that_holds_for_every_length(name, tmp_path, rng):
    model = functional((None, 2), EVERYWHERE[name])
    assert refused_shapes(model, sequences(rng), tmp_path, rng) == []


@pytest.mark.parametrize("name", SOMEWHERE)
def test_code_that_takes_another_path_for_some_sizes(name, tmp_path, rng):
    step, is_needed = SOMEWHERE[name]
    shapes = [shape for shape in sequences(rng) if "cell" not in name or shape[1] < 100]
    refused = refused_shapes(functional((None, 2), step), shapes, tmp_path, rng)
    assert [shape for shape in refused if is_needed(*shape[:2])] == []


def random_layer(rng):
    size, stride = rng.integers(1, 6, 2).tolist(), rng.choice([1, 2, 2, 3, 4, 7], 2).tolist()
    padding, borders = str(rng.choice(["same", "valid"])), rng.integers(0, 4, (2, 2)).tolist()
    choices = [
        lambda: layers.Conv2D(2, size, stride, padding),
        lambda: layers.Conv2D(2, size, 1, padding, dilation_rate=2),
        lambda: layers.SeparableConv2D(2, size, stride[0], padding),
        lambda: layers.Conv2DTranspose(2, size, np.minimum(stride, 3).tolist(), padding),
        lambda: layers.MaxPooling2D(size, stride, padding),
        lambda: layers.AveragePooling2D(size, stride),
        lambda: layers.Cropping2D(borders),
        lambda: layers.ZeroPadding2D(borders),
        lambda: layers.UpSampling2D(),
        lambda: Apply(lambda x: x - layers.GlobalAveragePooling2D(keepdims=True)(x)),
        lambda: Apply(lambda x: x - layers.GlobalMaxPooling2D(keepdims=True)(x)),
        lambda: layers.GroupNormalization(1),
        lambda: layers.Permute((2, 1, 3)),
    ]
    return choices[rng.integers(len(choices))]()


@pytest.mark.parametrize("seed", range(20))
def test_random_stacks_of_image_layers(seed, tmp_path):
    rng = np.random.default_rng(seed)
    model = functional((None, None, 2), *(random_layer(rng) for _ in range(3)))
    assert refused_shapes(model, images(rng), tmp_path, rng) == []


def test_a_crop_fails_on_images_that_it_would_have_to_enlarge(tmp_path, rng):
    model, shapes = functional((None, None, 2), layers.CenterCrop(8, 8)), images(rng)
    refused = refused_shapes(model, shapes, tmp_path, rng)
    assert refused == [shape for shape in shapes if min(shape[1:3]) < 8]


def test_the_failure_names_the_condition(tmp_path):
    session = session_of(functional((None, 2), SOMEWHERE["branch"][0]), tmp_path)
    with pytest.raises(Exception, match="exported for sizes where size_1 <= 5000"):
        session.run(None, {session.get_inputs()[0].name: np.ones((1, 5001, 2), "float32")})


@pytest.mark.parametrize(
    "step",
    [
        lambda x: -x if len(x) == 777 else x * 2,
        lambda x: -x if int(steps_of(x)) % 1500 == 0 else x * 2,
        lambda x: ops.pad(x, [(0, 0), (1, 1), (0, 0)], "reflect"),
        lambda x: ops.image.resize(x[..., None], (8, 2)),
    ],
)
def test_what_cannot_be_followed_is_refused(step, tmp_path):
    with pytest.raises(NotImplementedError, match="input_signature"):
        functional((None, 2), step).export(tmp_path / "m.onnx")


def test_a_u_net_with_strided_convolutions(tmp_path, rng):
    inputs = deepkit.Input((None, None, 2))
    down = layers.Conv2D(2, 3, 2, "same")(layers.MaxPooling2D(2, padding="same")(inputs))
    up = layers.Conv2DTranspose(2, 3, 4, "same")(down)
    model = deepkit.Model(inputs, layers.Concatenate()([inputs, up]))
    shapes = [(1, h, w, 2) for h in (4, 6, 7, 8, 64, 2000) for w in (4, 5, 12)]
    assert refused_shapes(model, shapes, tmp_path, rng) == []


def test_inputs_that_must_agree_keep_height_and_width_apart(tmp_path, rng):
    ends = [deepkit.Input((None, None, 1), name=name) for name in "ab"]
    model = deepkit.Model(ends, Apply(lambda x: x * x.shape[2])(layers.Add()(ends)))
    session, (a, b) = session_of(model, tmp_path), randn(rng, 2, 2, 3, 5, 1)
    np.testing.assert_allclose(session.run(None, {"a": a, "b": b})[0], (a + b) * 5, 1e-5)
    with pytest.raises(Exception, match="axis 2 of b is size_2"):
        session.run(None, {"a": a[:, :, :1], "b": b})
