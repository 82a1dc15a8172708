"""An op in a functional model, as Keras saves it: an object whose options are its config."""

from __future__ import annotations

import functools
import inspect
from typing import Any

import numpy as np

from deepkit import ops
from deepkit.configs.registry import Config, Registry, revived
from deepkit.core.aliases import Function
from deepkit.symbolic import Call, placeholders

# Keras imports an op's class from the module that the file names. These aren't in its `numpy`.
_KERAS_MODULES = {
    "nn": """Relu Relu6 Sigmoid SparseSigmoid Softplus Softsign SoftShrink SparsePlus Silu
        Squareplus LogSigmoid LeakyRelu HardSigmoid HardSilu Elu Selu Gelu Celu Glu TanhShrink
        HardTanh HardShrink Threshold Softmax LogSoftmax Sparsemax MaxPool AveragePool Conv
        AdaptiveMaxPool AdaptiveAveragePool DepthwiseConv SeparableConv ConvTranspose OneHot
        MultiHot BinaryCrossentropy CategoricalCrossentropy SparseCategoricalCrossentropy Moments
        Normalize PSNR DotProductAttention DepthToSpace SpaceToDepth BatchNorm RMSNorm LayerNorm""",
    "math": """SegmentSum SegmentMax SegmentMin SegmentProd TopK InTopK Logsumexp Rsqrt Erf Erfc
        Erfinv CDist Gammainc Logdet Lgamma FFT FFT2 IFFT2 RFFT IRFFT ExtractSequences""",
    "core": """Scatter ScatterUpdate Slice SliceUpdate StopGradient Unstack Cast SaturateCast
        ConvertToTensor""",
    "linalg": """Cholesky CholeskyInverse Det Eig Eigh Inv LuFactor Norm Qr Solve SolveTriangular
        SVD Lstsq MatrixRank MatrixPower Pinv""",
    "image": """RGBToGrayscale RGBToHSV HSVToRGB Resize AffineTransform ExtractPatches PadImages
        CropImages MapCoordinates GaussianBlur""",
    "numpy": "AllClose IsIn SearchSorted",
}
_SHORTENED = {
    "batchnormalization": "batchnorm",
    "layernormalization": "layernorm",
    "rmsnormalization": "rmsnorm",
}
# The parameters that Keras passes on each call. It gives the others to the op's constructor.
_OPERANDS = """x x1 x2 xs y a key indices condition weights inputs kernel depthwise_kernel
    pointwise_kernel target output query value images variable data segment_ids constant_values
    fill_value start_indices updates values q rtol atol batch_normalization.mean digitize.bins
    batch_normalization.variance batch_normalization.offset batch_normalization.scale solve.b
    solve_triangular.b lstsq.b layer_normalization.gamma layer_normalization.beta"""
_ALWAYS_GIVEN = ("axis", "mode")  # the constructor may need them, and operands may follow them


def _plain(name: str) -> str:
    name = name.replace("_", "").lower()
    return _SHORTENED.get(name, name)


_KERAS_CLASSES = {
    _plain(name): (module, name)
    for module, names in _KERAS_MODULES.items()
    for name in names.split()
}


def _register(module: Any, path: str) -> dict[str, Function]:
    """File a module's public ops, and those of its submodules, so that files can name them."""
    members = {name: getattr(module, name) for name in module.__all__}
    functions: dict[str, Any] = {n: each for n, each in members.items() if inspect.isfunction(each)}
    Registry("op", path).entries |= functions
    for name, each in members.items():
        if inspect.ismodule(each) and hasattr(each, "__all__") and each is not module:
            functions = _register(each, f"{path}.{name}") | functions
    return functions


_OPS = {_plain(name): op for name, op in _register(ops, "keras.ops").items()}


def is_op(description: Config) -> bool:
    return str(description.get("module")).startswith("keras.src.ops.")


def is_savable(call: Call) -> bool:
    """Say whether a call is of an op that files can name."""
    return _OPS.get(_plain(getattr(call.function, "__name__", ""))) is call.function


def describe_op(call: Call) -> tuple[dict[str, Any], list[Any]]:
    """Return the description of a call's op, and the operands that the op is then called on."""
    name = call.function.__name__
    if not is_savable(call):
        raise NotImplementedError(
            f"The model applies {name!r} to placeholders, and a file can only name layers and "
            "`deepkit.ops`. Move that step into a layer's `call` method."
        )
    signature = inspect.signature(call.function)
    bound = signature.bind(*call.args, **call.kwargs)
    bound.apply_defaults()
    operands, config, after_options = list[Any](), dict[str, Any](), False
    for key, value in bound.arguments.items():
        kind = signature.parameters[key].kind
        is_operand = not {key, f"{name}.{key}"}.isdisjoint(_OPERANDS.split()) and not after_options
        if kind == inspect.Parameter.VAR_POSITIONAL:
            operands += value
        elif kind == inspect.Parameter.VAR_KEYWORD:
            config |= value
        elif name == "get_item" and isinstance(value, list):
            operands.append(np.array(value))  # in a file, a list stands for a tuple
        elif is_operand or placeholders(value) or key == "constant_values":
            operands.append(value)
        else:
            after_options = True
            # Defaults are left out, since some of these options are deepkit's own.
            if value is not signature.parameters[key].default or key in _ALWAYS_GIVEN:
                config[key] = value
    title = "".join(map(str.capitalize, name.split("_")))
    module, title = _KERAS_CLASSES.get(_plain(name), ("numpy", title))
    return {
        "module": f"keras.src.ops.{module}",
        "class_name": title,
        "config": config,
        "registered_name": title,
    }, operands


def revive_op(description: Config) -> Function:
    """Return a function that applies the described op to its operands."""
    return functools.partial(
        _apply, find_op(description["class_name"]), revived(description["config"])
    )


def has_op(name: str) -> bool:
    return _plain(name) in _OPS


def find_op(name: str) -> Function:
    if not has_op(name):
        raise ValueError(f"The model uses the op {name!r}, which deepkit doesn't have.")
    return _OPS[_plain(name)]


def _apply(op: Function, config: Config, /, *operands: Any, **named: Any) -> Any:
    parameters = inspect.signature(op).parameters
    options = {key: tuple(v) if isinstance(v, list) else v for key, v in config.items()}
    options = {key: v for key, v in options.items() if key != "name"} | named
    if op in (ops.get_item, ops.set_item, ops.add_item) and list in map(type, operands[1:2]):
        operands = (operands[0], tuple(operands[1]), *operands[2:])
    args, waiting = [], list(operands)
    for key, parameter in parameters.items():
        if not waiting or parameter.kind == parameter.VAR_POSITIONAL:
            break
        args.append(options.pop(key) if key in options else waiting.pop(0))
    if "dtype" not in parameters:
        options.pop("dtype", None)  # early versions of Keras 3 note a policy for every op
    return op(*args, *waiting, **options)
