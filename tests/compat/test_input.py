"""TensorFlow's input pipelines under `deepkit run`. tests/oracle/ checks each function's values."""

from tests.helpers import run_python

PIPELINES = r"""
import os, sys
import numpy as np
import deepkit.compat
deepkit.compat.install()
import tensorflow as tf
from tensorflow.train import BytesList, Example, Feature, Features, Int64List

os.chdir(FOLDER)
Dataset = tf.data.Dataset
for name, shade in (("dark", 0), ("light", 255)):
    tf.io.write_file(f"{name}/1.png", tf.io.encode_png(np.full((5, 7, 1), shade, "uint8")))

with tf.io.TFRecordWriter("all.tfrecord") as writer:
    for path in Dataset.list_files("*/*.png", shuffle=False, name="files"):
        label = tf.argmax(tf.strings.split(path, os.sep)[0] == np.array(["dark", "light"]))
        parts = {
            "png": Feature(bytes_list=BytesList(value=[tf.io.read_file(path).numpy()])),
            "label": Feature(int64_list=Int64List(value=[label])),
        }
        writer.write(Example(features=Features(feature=parts)).SerializeToString())

def parse(record):
    wanted = {"png": tf.string, "label": tf.int64}
    wanted = {name: tf.io.FixedLenFeature([], dtype) for name, dtype in wanted.items()}
    found = tf.io.parse_single_example(record, wanted)
    return tf.image.resize(tf.io.decode_png(found["png"], 3), [2, 2]), found["label"]

records = tf.data.TFRecordDataset("all.tfrecord").map(parse, tf.data.AUTOTUNE, name="parse")
images, labels = records.batch(2).get_single_element()
print(images.shape.as_list(), images.numpy().mean((1, 2, 3)).tolist(), labels.numpy().tolist())

# A compiled map draws anew for each element, and may return rows of any length.
strips = Dataset.from_tensor_slices(np.tile(np.arange(6.0), (300, 1)))
starts = strips.map(lambda x: tf.image.random_crop(x, [3])[0]).batch(20).unbatch()
print(sorted({int(start) for start in starts}))
rows = strips.map(lambda x: tf.RaggedTensor.from_row_lengths(x[:3] + 1, [1, 2]))
print({str(each.to_list()) for each in rows}, next(iter(rows)).shape.as_list())

print((tf.strings.lower("É A") + "!").numpy().decode() == "É a!")
try:
    tf.io.read_file("gs://bucket/file")
except OSError as error:
    print(error)
"""


def test_images_go_through_records_and_maps(tmp_path):
    printed = run_python(PIPELINES.replace("FOLDER", repr(str(tmp_path)))).stdout.splitlines()
    assert printed[:4] == [
        "[2, 2, 2, 3] [0.0, 255.0] [0, 1]",
        "[0, 1, 2, 3]",
        "{'[[1.0], [2.0, 3.0]]'} [2, None]",
        "True",
    ]
    assert "files on this machine" in printed[4]
