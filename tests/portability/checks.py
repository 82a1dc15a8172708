"""What a target's own Python runs, on an installed deepkit: `python checks.py [CHECK ...]`."""

import contextlib
import importlib
import io
import json
import os
import platform
import re
import runpy
import subprocess
import sys
import threading
import time
import traceback
from pathlib import Path
from unittest import mock

import numpy as np

import deepkit
from deepkit import cli, demo, layers

USUAL = [
    "whole_demo",
    "compiled_equals_eager",
    "machine_code",
    "files",
    "open_checkpoint",
    "pipelines",
    "libraries",
    "spawned_workers",
    "narrow_console",
    "course",
]
_IMAGES = np.linspace(0, 9, 8 * 10 * 10 * 3, dtype="float32").reshape(8, 10, 10, 3) % 1
_LABELS = np.arange(8) % 3


def _close(found, expected, tolerance=1e-4):
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=tolerance, atol=tolerance, equal_nan=False)


def _command(*words):
    with contextlib.redirect_stdout(io.StringIO()) as said:
        assert cli.main(words) == 0
    return said.getvalue()


def _python(*words, **variables):
    done = subprocess.run([sys.executable, *words], env=os.environ | variables, capture_output=True)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout.decode(errors="replace")


def _convnet():
    return [
        layers.Conv2D(16, 3, use_bias=False),
        layers.BatchNormalization(),
        layers.Activation("gelu"),
        layers.MaxPooling2D(),
        layers.Dropout(0.25),
        layers.Flatten(),
    ]


def _sequence_model():
    return [layers.Reshape((10, 30)), layers.LayerNormalization(), layers.LSTM(8)]


def _model(body, **options):
    deepkit.utils.set_random_seed(0)
    head = layers.Dense(3, activation="softmax")
    model = deepkit.Sequential([deepkit.Input(_IMAGES.shape[1:]), *body(), head])
    optimizer = deepkit.optimizers.SGD(0.05, momentum=0.9)
    model.compile(optimizer, "sparse_categorical_crossentropy", **options)
    return model


def _trained(body, **options):
    model = _model(body, **options)
    model.fit(_IMAGES, _LABELS, batch_size=4, epochs=3, verbose=0)
    return model


def save_for_others():
    """Runs on the machine that starts the targets, which then read these files."""
    model = _trained(_convnet, run_eagerly=True)
    model.save("theirs.keras")
    Path("theirs.json").write_text(model.to_json(), "utf-8")
    np.savez("theirs.npz", *model.get_weights(), scores=np.asarray(model(_IMAGES)))


def is_windows():
    assert sys.platform == "win32"


def is_arm64():
    assert platform.machine() in ("aarch64", "arm64")


def is_browser():
    assert sys.platform == "emscripten"
    assert "ops run on NumPy" in _command("doctor")


def _demo(least, *options):
    said = _command("demo", "--picture", "demo.png", *options)
    accuracy = float(re.search(r"Test accuracy: ([\d.]+)%", said)[1])
    assert accuracy >= least, said
    assert Path("demo.png").read_bytes().startswith(b"\x89PNG")
    return f"{accuracy}%"


def whole_demo():
    return _demo(95)


def short_demo():
    """Ten steps, as an emulated processor is a hundred times slower. Chance would give 10%."""
    (x, y), (x_test, y_test) = deepkit.datasets.mnist.load_sample()
    few = (x[:1422], y[:1422]), (x_test[:100], y_test[:100])
    with mock.patch.object(deepkit.datasets.mnist, "load_sample", return_value=few):
        return _demo(40, "--epochs", "1")


def demo_without_picture():
    """The demo's model, on a tenth of its digits, as NumPy has no BLAS in a browser."""
    deepkit.utils.set_random_seed(0)
    (x, y), (x_test, y_test) = deepkit.datasets.mnist.load_sample()
    model = demo.make_model()
    with contextlib.redirect_stdout(io.StringIO()):
        model.summary()
        model.fit(x[:480], y[:480], batch_size=16)
    accuracy = model.evaluate(x_test[:200], y_test[:200], verbose=0)[1]
    assert accuracy >= 0.4, accuracy  # chance would give 0.1
    return f"{accuracy:.1%}"


def compiled_equals_eager():
    for body in (_convnet, _sequence_model):
        eager = _trained(body, run_eagerly=True).get_weights()
        _close(_trained(body, jit_compile=True).get_weights(), eager)
        assert not np.allclose(eager[-1], _model(body).get_weights()[-1], atol=1e-3)

    def formula(x, n):
        ops = deepkit.ops
        floats = ops.erf(x), ops.exp(x), ops.log1p(x * x), ops.sin(9 * x), ops.floor(x), x % 0.7
        return *floats, ops.argmax(x), n // 3, n % 5, ops.cast(ops.cast(x, "float16"), "float32")

    given = np.linspace(-4, 4, 101, dtype="float32"), np.arange(-50, 51, dtype="int32")
    _close(deepkit.jit(formula)(*given), formula(*map(deepkit.ops.convert_to_tensor, given)), 1e-5)

    cube, integers = deepkit.jit(lambda x: x * x * x), np.arange(2**12, dtype="int64")
    assert (
        np.asarray(cube(deepkit.ops.convert_to_tensor(integers, "int64")))[-1] == (2**12 - 1) ** 3
    )


def bfloat16_pairs():
    """ARM's instruction for them. An emulator has it, but doesn't say which processor it is."""
    from deepkit.compiler.cpu import machine

    ops, rng = deepkit.ops, np.random.default_rng(0)

    def products(x, kernel):
        y, back = deepkit.vjp(lambda x, kernel: ops.conv(x, kernel, 2), x, kernel)
        return y, *back(y), x @ kernel[0, 0]

    given = [ops.cast(rng.normal(size=x), "bfloat16") for x in ((3, 5, 5, 17), (2, 2, 17, 20))]
    graviton = machine._processor()[0], "neoverse-v1", "+neon,-sve"
    with mock.patch.object(machine, "_processor", return_value=graviton):
        found = (compiled := deepkit.jit(products))(*given)
    assert compiled.explain().count("pair") == 7  # of eight operands, two are the same
    _close(*([ops.cast(x, "float32") for x in each] for each in (found, products(*given))), 0.01)


def machine_code():
    """Where compiling fails, steps quietly run on NumPy, and all else here would still pass."""
    kernels = list(deepkit.files.cache_folder().glob("kernels/*"))
    assert kernels, _command("doctor")
    return re.search(r"Processor +(.*)", _command("doctor"))[1]


def files():
    model = deepkit.models.load_model("theirs.keras")
    scores = np.load("theirs.npz")["scores"]
    _close([model.predict(_IMAGES, verbose=0)], [scores])
    model.save(path := "Zoë's 模型/my model.keras")
    model.save_weights("mine.weights.h5")
    loaded, fresh = deepkit.models.load_model(path), _trained(_convnet)
    fresh.set_weights([0 * each for each in fresh.get_weights()])
    fresh.load_weights("mine.weights.h5")
    _close(fresh.get_weights(), model.get_weights(), 0)
    _close(loaded.get_weights(), model.get_weights(), 0)
    _close(loaded.optimizer.variables, model.optimizer.variables, 0)


def plain_files():
    """The round trip that needs no h5py."""
    theirs = dict(np.load("theirs.npz"))
    scores = theirs.pop("scores")
    model = deepkit.models.model_from_json(Path("theirs.json").read_text("utf-8"))
    model.set_weights(list(theirs.values()))
    Path("mine.json").write_text(model.to_json(), "utf-8")
    loaded = deepkit.models.model_from_json(Path("mine.json").read_text("utf-8"))
    loaded.set_weights(model.get_weights())
    _close([loaded.predict(_IMAGES, verbose=0)], [scores])


def open_checkpoint():
    """On Windows, a file can't be replaced while it is open."""
    _model(_convnet).save("open.keras")
    model = _trained(_convnet)
    with open("open.keras", "rb") as held:
        threading.Timer(1, held.close).start()
        model.save("open.keras")
    _close(deepkit.models.load_model("open.keras").get_weights(), model.get_weights(), 0)


def pipelines():
    """All that would use threads or processes, if it could."""
    Dataset = deepkit.data.Dataset
    squares = Dataset.range(9).map(lambda n: int(n) ** 2, num_parallel_calls=2).prefetch(2)
    assert [int(n) for n in squares] == [n**2 for n in range(9)]
    mixed = Dataset.range(2).interleave(lambda n: Dataset.range(2), 2, num_parallel_calls=2)
    assert [int(n) for n in mixed] == [0, 0, 1, 1]

    class Halves(deepkit.utils.PyDataset):
        def __len__(self):
            return 2

        def __getitem__(self, index):
            return _IMAGES[4 * index : 4 * index + 4], _LABELS[4 * index : 4 * index + 4]

    model = _model(_convnet)
    expected = [model.evaluate(_IMAGES, _LABELS, verbose=0)]
    _close([model.evaluate(Halves(workers=2), verbose=0)], expected)
    if sys.platform == "emscripten":
        _close([model.evaluate(Halves(2, use_multiprocessing=True), verbose=0)], expected)


def libraries():
    """One use of each dependency that the demo and the files leave out."""
    Path("pets.csv").write_bytes("Größe;Label\n9,5;Bär\n4;Möwe\n".encode("cp1252"))
    with contextlib.redirect_stderr(io.StringIO()):  # the encoding is guessed, with a warning
        x, _, names = deepkit.datasets.load_csv("pets.csv", return_class_names=True)
    assert (x.tolist(), names) == ([[9.5], [4]], ["Bär", "Möwe"])
    deepkit.data.Dataset.range(3).save("numbers")
    assert [int(n) for n in deepkit.data.Dataset.load("numbers")] == [0, 1, 2]
    Path("photos/grey").mkdir(parents=True)
    deepkit.utils.save_img("photos/grey/a.jpg", np.full((8, 8, 3), 128), scale=False)
    photos = deepkit.utils.image_dataset_from_directory("photos", image_size=(8, 8), verbose=False)
    assert np.all(np.asarray(next(iter(photos))[0]) == 128)
    assert float(deepkit.ops.cast(1 + 2**-9, "bfloat16")) == 1
    _close([deepkit.ops.solve_triangular([[2.0, 1], [0, 4]], [4.0, 8])], [[1, 2]])


_SCRIPT = """
import numpy as np
import tensorflow as tf

class Ones(tf.keras.utils.Sequence):
    def __len__(self):
        return 3

    def __getitem__(self, index):
        one = tf.train.Feature(float_list=tf.train.FloatList(value=[1]))
        x = np.array([tf.train.Feature.FromString(one.SerializeToString()).float_list.value], "f")
        return x, x

if __name__ == "__main__":
    dense = tf.keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
    model = tf.keras.Sequential([dense])
    model.compile(tf.keras.optimizers.SGD(0.25), "mse")
    model.fit(Ones(workers=1, use_multiprocessing=True), verbose=0)
    print(model.get_weights()[0].item())
"""


def spawned_workers():
    """They start in the system's own way: by spawning, by a server, or by forking."""
    Path("script.py").write_text(_SCRIPT)
    assert float(_python("-m", "deepkit", "run", "script.py")) == 1 - 0.5**3


def narrow_console():
    program = (
        "import deepkit as k; m = k.Sequential([k.Input((1,)), k.layers.Dense(1, name='έξοδος')]);"
        "m.summary(); m.compile('sgd', 'mse', metrics=[k.metrics.MeanAbsoluteError(name='λάθος')]);"
        "m.fit(k.ops.ones((2, 1)), k.ops.ones((2, 1)))"
    )
    said = _python("-c", program, PYTHONIOENCODING="cp1252")
    assert "Total params: 2" in said and "loss" in said, said


def course():
    _command("course", "course")
    notebooks = sorted(Path("course").glob("*.ipynb"))
    assert notebooks and all(json.loads(each.read_bytes())["cells"] for each in notebooks)
    return f"{len(notebooks)} notebooks"


def first_lessons():
    """With their solutions, each of which `course.check` must accept."""
    importlib.import_module("no_pictures")
    took = []
    for name in ("01_linear_regression", "02_mlp", "build_1_reverse_mode", "build_2_dense"):
        start, sys.argv = time.monotonic(), [name]
        with contextlib.redirect_stdout(io.StringIO()) as said:
            runpy.run_module(f"deepkit.course.lessons.{name}", run_name="__main__")
        verdicts = re.findall(r"^(Right|Not yet|To do): ", said.getvalue(), re.MULTILINE)
        assert set(verdicts) == {"Right"}, said.getvalue()
        took.append(f"{name} {time.monotonic() - start:.0f} s")
    return ", ".join(took)


def standing_in():
    """This can't be undone, so it comes last."""
    importlib.import_module("deepkit.compat").install()
    tf = importlib.import_module("tensorflow")
    assert tf.keras.Sequential is deepkit.Sequential and int(tf.reduce_sum([1, 2])) == 3


def numba_beside_it():
    """Both use one LLVM, in one process."""
    import numba

    x = np.arange(5, dtype="float32")
    assert numba.njit(lambda x: (x * x).sum())(x) == 30
    assert float(deepkit.jit(lambda x: deepkit.ops.sum(x * x * x))(x)) == 100
    assert numba.njit(lambda x: (x**4).sum())(x) == 354
    return f"numba {numba.__version__}"


def main(names):
    assert "site-packages" in deepkit.__file__, f"{deepkit.__file__} is not an installed copy"
    print(f"  Python {platform.python_version()}, NumPy {np.__version__}", flush=True)
    if not Path("theirs.npz").exists():  # it was started by hand, with no other machine
        save_for_others()
    failed = []
    for name in names:
        start = time.monotonic()
        try:
            finding = globals()[name]() or "ok"
        except Exception:
            finding = f"FAILED\n{traceback.format_exc()}"
            failed.append(name)
        print(f"  {name} ({time.monotonic() - start:.0f} s): {finding}", flush=True)
    if failed:
        sys.exit(f"  These checks failed: {', '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:] or USUAL)
