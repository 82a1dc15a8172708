"""`deepkit run`, on a script as courses write them. tests/oracle/ checks the `tf.*` values."""

import subprocess
import sys

import pytest

from deepkit.compat import advice
from tests.helpers import ROOT

COURSE = """
import sys
import numpy as np
import tensorflow as tf
import keras.backend as K
import tensorflow.keras.layers as L
from keras.datasets import mnist
from keras.layers import *
from keras.optimizers.schedules import ExponentialDecay
from keras.preprocessing.image import ImageDataGenerator
from keras.utils.np_utils import to_categorical
from tensorflow import keras
from tensorflow.data import AUTOTUNE
from tensorflow.keras.applications.vgg16 import VGG16
from tensorflow.keras.layers.experimental import preprocessing
from tensorflow.keras.models import Sequential
import deepkit
from settings import RATE

assert __name__ == "__main__" and sys.argv[1:] == ["--epochs", "2"]
assert Dense is L.Dense is tf.keras.layers.Dense is deepkit.layers.Dense
assert preprocessing.Rescaling is Rescaling and deepkit.layers.__name__ == "deepkit.layers"
assert (tf.__version__[0], keras.__version__[0]) == ("2", "3") and not hasattr(tf, "Session")

x = np.linspace(-1, 1, 32, dtype="float32")[:, None]
data = tf.data.Dataset.from_tensor_slices(x).shuffle(32)
data = data.map(lambda x: (x, 3 * tf.cast(x, tf.float32) + 1), num_parallel_calls=AUTOTUNE)
data = data.batch(8).prefetch(AUTOTUNE)
model, offset = Sequential([Dense(1, use_bias=False)]), tf.Variable(0.0, name="offset")
optimizer, calls = tf.keras.optimizers.legacy.SGD(RATE), []

@tf.function(input_signature=[tf.TensorSpec((None, 1), tf.float32)] * 2)
def step(x, y):
    calls.append(None)
    with tf.GradientTape() as tape:
        noise = tf.random.normal(shape=tf.shape(x), stddev=1e-4, seed=1)
        loss = tf.reduce_mean(tf.square(model(x + noise, training=True) + offset - y))
    weights = [*model.trainable_variables, offset]
    optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))

for batch in data.repeat(10):
    step(*batch)
print(f"{model.get_weights()[0].item():.2f} {offset.numpy():.2f} {len(calls)}")

for line in ("from tensorflow import Session", "import keras.nothing", "tf.concat([x], dim=0)"):
    try:
        exec(line)
    except (ImportError, TypeError) as error:
        print(error)
keras.layers.Dens
"""


def test_a_course_script_runs_unedited(tmp_path):
    (tmp_path / "lab.py").write_text(COURSE)
    (tmp_path / "settings.py").write_text("RATE = 0.4")
    command = [sys.executable, "-m", "deepkit", "run", tmp_path / "lab.py", "--epochs", "2"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.stderr.startswith(f'Traceback (most recent call last):\n  File "{tmp_path}')
    assert "Did you mean 'Dense'?" in done.stderr and done.returncode == 1
    result, *errors = done.stdout.splitlines()
    assert result == "3.00 1.00 40"
    for line, part in zip(errors, ["`tf.Session`", "keras.nothing", "values, axis"], strict=True):
        assert part in line


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("tf.strings.unicode_script", "TextVectorization"),
        ("tf.config", "`deepkit doctor`"),
        ("tf.estimator", "`compile` and `fit`"),
        ("tf.distribute", "`deepkit.distribution`, and start the script with `mpiexec"),
        ("tf.fingerprint", "Look for its like"),
        ("tf.linalg.svd", "`deepkit.ops.svd`"),
        ("tf.random.gamma", "`deepkit.random.gamma`"),
        ("tf.reduce_meen", "Did you mean 'reduce_mean'"),
    ],
)
def test_other_names_point_to_ours(name, hint):
    assert hint in advice.for_tensorflow(name)


@pytest.mark.parametrize(
    ("value", "name", "hint"),
    [((2, 3), "as_list", "list(shape)"), ("a", "decode", "`str`"), (2, "numpy", "plain ints")],
)
def test_habits_that_fail_on_plain_values_are_explained(value, name, hint):
    with pytest.raises(AttributeError) as caught:
        getattr(value, name)
    assert hint in advice.for_error(caught.value)
