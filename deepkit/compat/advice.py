"""What to write in place of a name that deepkit doesn't stand in for."""

from __future__ import annotations

from types import ModuleType

from deepkit import data, layers, ops, random
from deepkit.compat import tf
from deepkit.names.missing import near_miss, unbuilt

_DEVICES = (
    "it takes a GPU by itself if there is one, so leave this out. `with deepkit.device('cpu'):` "
    "chooses another device, and the command `deepkit doctor` lists what was found"
)
_EAGER = "ops run at once, so call the function, or compile it with `deepkit.jit`"
_TEXT = "Python's own string methods, or `layers.TextVectorization`"
_DENSE = "dense tensors, padded by `deepkit.utils.pad_sequences` or `Dataset.padded_batch`"

# A name, or the start of a family of them, and what to use.
_USE = {
    "tf.autodiff": "`deepkit.jvp` and `deepkit.vjp`",
    "tf.data.": "`deepkit.data.Dataset.from_generator`, or `deepkit.datasets.load_csv`",
    "tf.debugging": "`assert`, or `deepkit.detect_nan`",
    "tf.distribute": "`deepkit.distribution`, and start the script with `mpiexec -n 2`",
    "tf.estimator": "a Keras model, with `compile` and `fit`",
    "tf.feature_column": "`layers.Normalization`, `layers.StringLookup` and their kin",
    "tf.gradients": "`deepkit.GradientTape` or `deepkit.grad`",
    "tf.hessians": "`deepkit.hessian`",
    "tf.io.": "Python's own files and libraries, which a `Dataset`'s `map` may use",
    "tf.lite": '`model.export("model.onnx")`',
    "tf.lookup": "`layers.StringLookup` or `layers.IntegerLookup`",
    "tf.nn.conv": "`ops.conv` or `ops.conv_transpose`",
    "tf.ragged": _DENSE,
    "tf.saved_model": '`model.save("model.keras")`, or `model.export("model.onnx")`',
    "tf.sparse": _DENSE,
    "tf.strings": _TEXT,
    "tf.summary": "`tf.summary.scalar` and its kin, or `callbacks.TensorBoard`",
    "tf.train": "`deepkit.optimizers`, and `model.save_weights` for checkpoints",
}
_BECAUSE = {
    "tf.Graph": _EAGER,
    "tf.Session": _EAGER,
    "tf.compat": _EAGER,
    "tf.config": _DEVICES,
    "tf.placeholder": _EAGER,
    "tf.test": _DEVICES,
}
_HUB = "`deepkit.hub.load` or `keras.applications`, with layers of your own on top"
# Packages that need the real TensorFlow or Keras, and what to use.
OUT_OF_REACH = {
    "keras_cv": "`keras.applications`, and the augmentation layers in `keras.layers`",
    "keras_hub": f"{_HUB}, or `layers.TextVectorization`",  # but for its WordPiece tokenizer
    "tensorflow_addons": "`keras.layers`, `keras.optimizers` and `keras.metrics`, which have most",
    "tensorflow_hub": _HUB,
    "tensorflow_text": "`layers.TextVectorization`, or the tokenizer of a model from `deepkit.hub`",
    "tensorflowjs": '`model.export("model.onnx")`, and ONNX Runtime in the browser',
}
_HOMES = {
    "ops": ops,
    "ops.image": ops.image,
    "ops.linalg": ops.linalg,
    "random": random,
    "data": data,
    "layers": layers,
}


def for_tensorflow(path: str) -> str:
    """Explain a name such as "tf.print"."""
    parent, _, name = path.rpartition(".")
    lacks = f"deepkit doesn't stand in for `{path}`"
    for table, wording in ((_USE, "{}. Use {}."), (_BECAUSE, "{}: {}.")):
        for start, words in table.items():
            if f"{path}.".startswith(start):
                return wording.format(lacks, words)
    for home, module in _HOMES.items():
        if (bare := name.removeprefix("reduce_")) in module.__all__:
            return f"{lacks}. Use `deepkit.{home}.{bare}`, whose arguments may differ."
    near = near_miss(name, tf.modules().get(parent, ()))
    return f"{lacks}. {near or 'Look for its like in `deepkit.ops`.'}"


def for_package(path: str, tables: dict[str, dict[str, object]]) -> str:
    """Explain a name such as "tfds.beam", given its package's tables."""
    parent, _, name = path.rpartition(".")
    lacks = f"deepkit doesn't stand in for `{path}`"
    for start, words in _USE.items():
        if f"{path}.".startswith(start):
            return f"{lacks}. Use {words}."
    known = [each for each in tables.get(parent, ()) if not each.startswith("_")]
    known += [each.rpartition(".")[2] for each in tables if each.rpartition(".")[0] == parent]
    return f"{lacks}. {near_miss(name, known) or 'It has: ' + ', '.join(sorted(known)) + '.'}"


def for_keras(path: str, name: str, parent: ModuleType | None) -> str:
    """Explain a name such as "keras.layers.Dens"."""
    if explanation := unbuilt(getattr(parent, "__name__", ""), name):
        return explanation
    if parent is not None and "." in parent.__name__ and "__getattr__" in vars(parent):
        try:
            getattr(parent, name)
        except AttributeError as explained:
            return f"deepkit stands in for Keras here: {explained}"
    hint = near_miss(name, getattr(parent, "__all__", ())) or "See docs/keras.md for what it lacks."
    return f"deepkit stands in for Keras here, and has no `{path}`. {hint}"


def for_error(error: Exception) -> str | None:
    """Explain a TensorFlow habit that fails on one of Python's own types."""
    if not isinstance(error, AttributeError):
        return None
    if isinstance(error.obj, tuple) and error.name in ("as_list", "rank", "ndims"):
        return "In deepkit a shape is a plain tuple: write `list(shape)` or `len(shape)`."
    if isinstance(error.obj, str) and error.name == "decode":
        return "In deepkit text is `str` already: leave `.decode()` out."
    if isinstance(error.obj, int) and error.name == "numpy":
        return "In deepkit `tf.shape` gives plain ints: leave `.numpy()` out."
    return None
