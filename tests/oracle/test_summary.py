"""The events of `tf.summary`, read back by real TensorFlow."""

import types

import numpy as np
import pytest
import tensorflow as tf

import deepkit
from deepkit.compat.tf.summary import NAMES

summary = types.SimpleNamespace(**NAMES["tf.summary"])


@pytest.fixture
def writer(tmp_path):
    writer = summary.create_file_writer(tmp_path / "logs" / "run")
    yield writer
    writer.close()


@pytest.fixture
def read(tmp_path):
    """Returns each summary's plugin, tag, step and array, while the writer is still open."""

    def read():
        (path,) = tmp_path.glob("logs/run/events.out.tfevents.*")
        records = tf.data.TFRecordDataset(str(path)).as_numpy_iterator()
        first, *events = map(tf.compat.v1.Event.FromString, records)
        assert first.file_version == "brain.Event:2"
        return [
            (x.metadata.plugin_data.plugin_name, x.tag, event.step, tf.make_ndarray(x.tensor))
            for event in events
            for x in event.summary.value
        ]

    return read


def test_each_kind(writer, read, rng):
    numbers, images = rng.normal(size=(9, 9)), rng.uniform(-0.2, 1.2, (4, 5, 6, 3))
    sounds = rng.uniform(-1.1, 1.1, (2, 99, 2)).astype("float32")
    with writer.as_default(step=7):
        summary.scalar("a", deepkit.Variable(3), step=deepkit.Tensor(2))
        summary.histogram("b", numbers, buckets=5)
        summary.image("c", images)
        summary.audio("d", sounds, 8000)
        with deepkit.name_scope("notes"):
            summary.text("e", [["é", b"b"]])
    plugins, tags, steps, (number, buckets, pngs, wavs, texts) = zip(*read(), strict=True)
    assert plugins == ("scalars", "histograms", "images", "audio", "text")
    assert (tags, steps) == (("a", "b", "c", "d", "notes/e"), (2, 7, 7, 7, 7))
    assert (number, number.dtype, texts.tolist()) == (3, "float32", [["é".encode(), b"b"]])
    counts, edges = np.histogram(numbers, 5)
    np.testing.assert_allclose(buckets.T, [edges[:-1], edges[1:], counts])
    assert pngs[:2].tolist() == [b"6", b"5"]
    pixels = tf.image.convert_image_dtype(images[:3], tf.uint8, saturate=True)
    np.testing.assert_array_equal([tf.io.decode_png(png) for png in pngs[2:]], pixels)
    assert wavs.tolist() == [[tf.audio.encode_wav(x, 8000).numpy(), b""] for x in sounds]


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int32", "float16"])
def test_images_of_other_dtypes(writer, read, dtype):
    most = 1 if dtype == "float16" else np.iinfo(dtype).max
    images = np.linspace(0, most, 60).astype(dtype).reshape(1, 6, 10, 1)
    with writer.as_default():
        summary.image("a", images, step=0)
    wanted = tf.image.convert_image_dtype(images[0], tf.uint8, saturate=True)
    np.testing.assert_array_equal(tf.io.decode_png(read()[0][3][2]), wanted)


def test_histograms_of_one_value_and_of_none(writer, read):
    with writer.as_default(0):
        summary.histogram("one", [4, 4, np.nan, 4], buckets=2)
        summary.histogram("none", [], buckets=1)
    assert [x.tolist() for *_, x in read()] == [[[4, 4, 0], [4, 4, 3]], [[0, 0, 0]]]


def test_nothing_is_written_without_a_writer_or_against_a_condition(writer, read):
    assert summary.scalar("before", 1, 0) is False
    with writer.as_default(), summary.record_if(lambda: step % 2):
        for step in range(4):
            assert summary.scalar("odd", 1, step) == step % 2
    assert not summary.scalar("after", 1, 0) and [each[2] for each in read()] == [1, 3]


def test_a_compiled_step_writes_at_each_call_once_there_is_a_writer(writer, read):
    count = deepkit.Variable(0)

    @deepkit.jit
    def step(x):
        count.assign_add(1)
        summary.scalar("x", x * 2, step=count)

    for _ in range(3):
        step(deepkit.Tensor(1.0))
    with writer.as_default(), pytest.warns(UserWarning, match="tf.summary"):
        for x in (1.0, 2.0, 3.0):
            step(deepkit.Tensor(x))
    assert [each[2:] for each in read()] == [(4, 2), (5, 4), (6, 6)]


def test_a_layer_that_is_asked_for_its_shapes_writes_nothing(writer, read):
    class Logged(deepkit.Layer):
        def call(self, x):
            summary.scalar("sum", deepkit.ops.sum(x))
            return x

    with writer.as_default(0):
        deepkit.Sequential([deepkit.Input((2,)), Logged()])(np.ones((3, 2)))
    assert [each[3] for each in read()] == [6]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: summary.scalar("a", 1), "needs a `step`"),
        (lambda: summary.scalar("a", [1, 2], 0), r"needs shape \(\)"),
        (lambda: summary.scalar("a", "one", 0), "summary.text"),
        (lambda: summary.text("a", 1, 0), "needs strings"),
        (lambda: summary.image("a", np.ones((4, 4, 3)), 0), "images, height"),
        (lambda: summary.audio("a", np.ones((1, 4, 1)), 8000, 0, encoding="mp3"), "wav"),
    ],
)
def test_mistakes_are_explained(writer, read, mistake, message):
    with writer.as_default(), pytest.raises((TypeError, ValueError), match=message):
        mistake()
    assert not read()
