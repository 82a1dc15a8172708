"""`deepkit check`. In each sample, a comment `# stop: WORDS` or `# may: WORDS` marks a finding."""

import json
import re

import pytest

from tests.compat.commands import ERROR, deepkit, notebook

START = "import sys\nimport tensorflow as tf\nfrom tensorflow import keras\n"
SCRIPTS = {
    "imports": """
import tensorflow.nonesuch  # stop: tf.nonesuch
import keras.layers as L, keras.backend
from keras.layers import (
    Dense,
    Dens as D,  # stop: Did you mean 'Dense'?
)
from keras.utils.np_utils import to_categorical
from keras.optimizers import *
import tensorflow_nonesuch  # stop: tensorflow_nonesuch
import some_other_package  # may: isn't installed
import tensorflow_hub as hub
L.Conv2d  # stop: Did you mean 'Conv2D'?
Adam(rate=1)  # stop: `Adam` has no argument `rate`
D(units=1, anything=2)
hub.KerasLayer("x")  # stop: deepkit.hub.load
""",
    "aliases": """
K = keras.backend
m, n = tf.math, tf.nn
K.get_session()  # stop: There are no sessions
n.nonesuch  # stop: tf.nn.nonesuch
getattr(m, "nonesuch")  # stop: tf.math.nonesuch
getattr(m, "nonesuch", None)
print(f"{tf.nonesuch}")  # stop: tf.nonesuch
[tf.nonesuch for tf in [sys]]
tf.mine = 1
tf.mine
tf = sys.modules["os"]
tf.nonesuch
""",
    "values": """
data = tf.data.Dataset.range(9).batch(3)
(data.shuffle(2)
    .bach(2))  # stop: Did you mean 'batch'?
data.take(cont=1)  # stop: Did you mean 'count'?
model = keras.Sequential([keras.layers.Dense(1, input_shape=(2,), name="a", trainable=False)])
model.compile(keras.optimizers.SGD(lr=0.1), "mse")
history = model.fit(data, epochs=1, workers=2)
model.fit(data,
    nb_epoch=1)  # stop: `Model.fit` has no argument `nb_epoch`
history.history, history.epoch, model.optimizer, model.stop_training
history.nonesuch  # stop: History has no `nonesuch`
model.get_layer("a").kernel, model.layers[0].units
for layer in model.layers:
    layer.nonesuch()  # stop: Layer has no `nonesuch`
model.note = 1
model.note
with tf.GradientTape() as tape:
    tape.nonesuch()  # stop: GradientTape has no `nonesuch`
keras.layers.LSTM(2, return_sequence=True)  # stop: Did you mean 'return_sequences'?
tf.reduce_sum(1, name="total", axes=0)  # stop: Did you mean 'axis'?
from functools import partial
partial(keras.layers.Conv2D, pading="same")(3)  # stop: Did you mean 'padding'?
@tf.function
def step(): ...
step.nonesuch  # stop: nonesuch
""",
    "data": """
import collections, tensorflow_datasets as tfds
Pair = collections.namedtuple("Pair", "left right")
images = keras.utils.image_dataset_from_directory("pictures")
images.class_names, images.take(1).get_singel_element()  # stop: `get_singel_element`
images.prefetch(2).take(cont=1)  # stop: Did you mean 'count'?
train, info = tfds.load("mnist", split="train", with_info=True)
info.splits, train.cach()  # stop: Did you mean 'cache'?
tfds.load("nonesuch")  # stop: nonesuch
tfds.load("nonesuch", data_dir="prepared")
tfds.as_dataframe(train).head()
for x, y in tf.data.Dataset.range(3):
    x.numpy().tolist(), x.decode(), x.left
    y.nonesuch  # stop: No tensor or Dataset has `nonesuch`
keras.layers.Dense(1)(x).nonesuch  # stop: No tensor or Dataset
def prepare(dataset):
    return dataset.nonesuch()  # stop: Dataset has no `nonesuch`
tf.data.Dataset.range(3).apply(prepare)
""",
    "functions": """
def unused():
    tf.nonesuch  # may: if `unused` is called
def make(size, old=False):
    if old:
        tf.nonesuch
    return keras.Sequential()
def train(model):
    model.fitt()  # stop: Did you mean 'fit'?
    train(model)
def prepare(x):
    return tf.nonesuch(x)  # stop: tf.nonesuch
def early(x):
    if x:
        return
    tf.nonesuch  # may: after a `return`
train(make(1))
tf.data.Dataset.range(2).map(prepare)
early(sys.argv)
help(unused)
""",
    "classes": """
class Block(keras.layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(title="x", **kwargs)  # stop: `Layer` has no argument `title`
        self.dense = keras.layers.Dense(1)
    def call(self, x):
        self.dense.nonesuch  # stop: Dense has no `nonesuch`
        self.nonesuch(x)  # stop: Layer has no `nonesuch`
        return self.helper(self.add_weight((1,)), self.later)
    def helper(self, a, b):
        self.later = tf.nonesuch  # stop: tf.nonesuch
    def get_config(self):
        return tf.nonesuch  # may: if `get_config` is called
class Unused(keras.Model):
    def call(self, x):
        return tf.nonesuch  # may: if `call` is called
class Mixed(keras.Model, sys.anything):
    pass
Block()
Mixed().whatever
""",
    "branches": """
LOAD = False
if "google.colab" in sys.modules:
    tf.nonesuch  # may: branch
if LOAD:
    tf.nonesuch  # may: branch
else:
    tf.nonesuch  # stop: tf.nonesuch
if hasattr(tf, "nonesuch"):
    tf.nonesuch
if tf.__version__ < "2":
    tf.nonesuch
sys.argv and tf.nonesuch  # may: branch
found = False
for x in sys.argv:
    if x:
        found = True
if not found:
    tf.nonesuch  # may: branch
if sys.argv:
    import keras as k
    thing = keras.Sequential()
else:
    from tensorflow import keras as k
    thing = sys.anything
thing.nonesuch
if __name__ == "__main__":
    k.nonesuch  # stop: nonesuch
""",
    "guards": """
try:
    from keras.nonesuch import Dense
except ImportError:
    from keras.layers import Dense
Dense(1, unit=2)  # stop: Did you mean 'units'?
try:
    from keras.layers import Conv2D
except ImportError:
    from keras.nonesuch import Conv2D
try:
    tf.nonesuch()  # may: `except` catches it
except Exception:
    tf.other  # stop: tf.other
try:
    tf.nonesuch()  # stop: tf.nonesuch
except RuntimeError:
    tf.other  # may: branch
try:
    import keras.nonesuch  # stop: nonesuch
except ImportError:
    sys.exit("Install it")
""",
    "local": """
from parts.models import make, unused
import parts
make().fitt()  # stop: Did you mean 'fit'?
parts.models.keras.nonesuch  # stop: nonesuch
""",
    "long": "x = " + " + ".join(["tf.newaxis"] * 900) + " + tf.nonesuch  # stop: tf.nonesuch\n",
    "many_branches": "if sys.a: pass\n" + "elif sys.b: pass\n" * 300 + "else: tf.no  # may: branch",
    "many_calls": "def f0(x): tf.nonesuch  # stop: tf.nonesuch\n"
    + "".join(f"def f{n + 1}(x): f{n}((x, 1)), f{n}((x, 2))\n" for n in range(30))
    + "f30(0)\n",
}
CELLS = [
    START,
    "\n\n!pip install my-tools \\\n  more\nimport my_tools\ntf.nonesuch  # stop: tf.nonesuch",
    "%%time\nfiles = !ls\n%matplotlib inline\ntf.nonesuch  # stop: tf.nonesuch",
    "%timeit -n 1 tf.nonesuch()  # stop: tf.nonesuch",
    "%%bash\necho tf.nonesuch (",
    "pip install keras",
    "keras.Model?",
    "x = 1\nmodel =  # stop: Python can't read this",
    ("tf.nonesuch  # may: saved with an error", ERROR),
    "%%writefile made.py\nimport tensorflow as tf\ntf.nonesuch  # stop: tf.nonesuch",
    "import made\n!python made.py  # may: !deepkit run made.py",
    "%run parts/models.py\nmake().fitt()  # stop: Did you mean 'fit'?",
]
MODELS = "import keras\ndef make():\n    return keras.Sequential()\ndef unused():\n    pass\n"


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder = tmp_path_factory.mktemp("course")
    for name, text in SCRIPTS.items():
        (folder / f"{name}.py").write_text(START + text)
    (folder / "parts").mkdir()
    (folder / "parts" / "models.py").write_text(MODELS)
    notebook(folder / "lab.ipynb", *CELLS)
    done = deepkit("check", ".", cwd=folder)
    assert (done.returncode, done.stderr) == (1, "")
    parts = zip(("stop", "may"), done.stdout.split("These may not work:"), strict=True)
    return [(kind, *x) for kind, text in parts for x in re.findall(r"(?m)^(\S.*?\d): (.*)", text)]


def assert_marked(found, title, text):
    marks = [
        (mark[1], f"{title}, line {number}", mark[2])
        for number, line in enumerate(text.split("\n"), 1)
        if (mark := re.search(r"# (stop|may): (.*)", line))
    ]
    here = {each[:2]: each[2] for each in found if each[1].startswith(f"{title},")}
    assert sorted(here) == sorted(mark[:2] for mark in marks)
    assert [mark for mark in marks if mark[2] not in here[mark[:2]]] == []


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_has_just_the_marked_findings(found, name):
    assert_marked(found, f"{name}.py", START + SCRIPTS[name])


@pytest.mark.parametrize("number", range(1, len(CELLS) + 1))
def test_a_cell_has_just_the_marked_findings(found, number):
    cell = CELLS[number - 1]
    assert_marked(found, f"lab.ipynb, cell {number}", cell if isinstance(cell, str) else cell[0])


def test_a_helper_is_named_with_the_cell_that_leads_to_it_and_nothing_is_run(tmp_path):
    helper = "import keras\nopen('ran', 'w')\ndef a():\n    keras.nonesuch\ndef b(): keras.no"
    (tmp_path / "helper.py").write_text(helper)
    notebook(tmp_path / "lab.ipynb", "import helper", "open('ran', 'w')\nhelper.a()")
    done = deepkit("check", "lab.ipynb", cwd=tmp_path)
    first, *rest = done.stdout.splitlines()
    assert done.returncode == 1 and first.startswith("helper.py, line 4: ")
    assert rest == [
        "    keras.nonesuch",
        "    reached from lab.ipynb, cell 2, line 2",
        "",
        "Checked 1 file: 1 will stop.",
    ]
    assert not (tmp_path / "ran").exists()


def test_doubts_alone_leave_the_status_at_zero_and_environments_are_skipped(tmp_path):
    (tmp_path / "lab.py").write_bytes(b"\xef\xbb\xbfimport keras\r\ndef f():\r\n  keras.no\r\n")
    for name in ("env", ".ipynb_checkpoints"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "old.py").write_text("import keras.nonesuch")
    (tmp_path / "env" / "pyvenv.cfg").touch()
    done = deepkit("check", ".", cwd=tmp_path)
    assert done.returncode == 0 and "lab.py, line 3: " in done.stdout
    assert done.stdout.endswith("Checked 1 file: found nothing that is sure to stop.\n")


def test_files_that_cant_be_read_are_explained_and_the_rest_are_checked(tmp_path):
    old = {"worksheets": [{"cells": [{"cell_type": "code", "input": ["import keras.no"]}]}]}
    files = {
        "cut.ipynb": (b'{"cells": [', "broken at line 1"),
        "empty.ipynb": (b"", "it is empty"),
        "list.ipynb": (b"[]", "no list of cells"),
        "odd.ipynb": (b'{"cells": [{"cell_type": "Code"}]}', "as Jupyter writes it"),
        "page.ipynb": (b"<!DOCTYPE html>", "web page"),
        "wide.py": ("import keras".encode("utf-16"), "Save it as UTF-8"),
    }
    for name, (content, _) in files.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "old.ipynb").write_text(json.dumps(old))
    done = deepkit("check", ".", cwd=tmp_path)
    for line, (name, (_, words)) in zip(done.stderr.splitlines(), files.items(), strict=True):
        assert name in line and words in line
    assert done.returncode == 1 and done.stdout.startswith("old.ipynb, cell 1, line 1: ")
    assert done.stdout.endswith("Checked 1 file: 1 will stop. 6 can't be read.\n")
