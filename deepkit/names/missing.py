"""Errors for names that a Keras user may look for, and won't find."""

from __future__ import annotations

import difflib
import sys
from collections.abc import Iterable
from typing import NoReturn

_WHERE = "See docs/keras.md for what else is lacking."
_ONE_BACK_END = "Write the layer with `deepkit.ops`."
_REAL = "There are no complex numbers."

# For each module: Keras' names that aren't built, and what to do without them.
_UNBUILT = {
    "deepkit": {
        "export": 'Use `model.export("model.onnx")`.',
        "Quantizer SymbolicScope legacy quantizers": _WHERE,
    },
    "deepkit.callbacks": {
        "OrbaxCheckpoint": "Use `ModelCheckpoint` or `BackupAndRestore`.",
        "RemoteMonitor": "Send the logs from a `LambdaCallback`.",
    },
    "deepkit.config": {
        "enable_unsafe_deserialization": "Files hold no code: pass `custom_objects` to load them.",
        "is_nnx_enabled set_backend set_x64_mode x64_mode": _WHERE,
    },
    "deepkit.distribution": {
        """DeviceMesh LayoutMap ModelParallel TensorLayout distribute_tensor get_device_count
        initialize list_devices""": "docs/distributed.md describes `DataParallel`.",
    },
    "deepkit.dtype_policies": {
        """AWQDTypePolicy DTypePolicyMap GPTQDTypePolicy Int4DTypePolicy QuantizedDTypePolicy
        QuantizedFloat8DTypePolicy TernaryDTypePolicy""": "There is no quantization.",
    },
    "deepkit.layers": {
        "FlaxLayer JaxLayer TFSMLayer TorchModuleWrapper": _ONE_BACK_END,
        "CuDNNGRU CuDNNLSTM": "Use `GRU` or `LSTM`.",
        "MaxNumBoundingBoxes TernaryDense": _WHERE,
    },
    "deepkit.ops": {
        "angle conj conjugate imag isreal polar real view_as_complex view_as_real": _REAL,
        "eig": "For a symmetric matrix, use `ops.eigh`.",
    },
    "deepkit.ops.linalg": {"eig": "For a symmetric matrix, use `eigh`."},
    "deepkit.preprocessing.sequence": {
        "TimeseriesGenerator": "Use `utils.timeseries_dataset_from_array`."
    },
    "deepkit.utils": {
        "model_to_dot": 'Use `plot_model(model, "model.dot")`.',
        "bounding_boxes get_source_inputs legacy": _WHERE,
    },
    "deepkit.visualization": {"draw_bounding_boxes plot_bounding_box_gallery": _WHERE},
}


def unbuilt(module: str, name: str) -> str | None:
    """Explain one of Keras' names that this module lacks. For any other name, return None."""
    for names, advice in _UNBUILT.get(module, {}).items():
        if name in names.split():
            return f"Keras' `{name}` isn't built in deepkit. {advice}"
    return None


def near_miss(name: str, known: Iterable[str]) -> str:
    """Return a question with the known name that `name` may be a slip for, or else nothing."""
    spellings = {each.lower(): each for each in sorted(known, reverse=name[:1].isupper())}
    close = difflib.get_close_matches(name.lower(), spellings, 1, 0.75)
    return f"Did you mean {spellings[close[0]]!r}?" if close else ""


def refuse_name(module: str, name: str) -> NoReturn:
    """Raise for a name that a module lacks."""
    known = () if name.startswith("_") else vars(sys.modules[module]).get("__all__", ())
    slip = f"{module} has no attribute {name!r}. {near_miss(name, known)}".strip()
    raise AttributeError(unbuilt(module, name) or slip)


def explain_missing_names(module: str) -> None:
    """Have a module say which names aren't built, and which are misspelt."""
    namespace = vars(sys.modules[module])
    namespace["__getattr__"] = lambda name: refuse_name(module, name)
    namespace.setdefault("__path__", [])  # so that `from module import name` asks `finder` too
