"""Keras 1's layers, respelled as Keras 2.0 would have saved them."""

from __future__ import annotations

from typing import Any

from deepkit.configs.configurable import dicts_in
from deepkit.configs.registry import Config
from deepkit.core.errors import warn
from deepkit.saving.old.rewrites import refuse_class, title
from deepkit.saving.old.writers import unsupported

_UNCHANGED = """Activation ActivityRegularization AveragePooling1D AveragePooling2D AveragePooling3D
    BatchNormalization Bidirectional Cropping1D Cropping2D Cropping3D Dense Dropout ELU Embedding
    Flatten GRU GaussianDropout GaussianNoise GlobalAveragePooling1D GlobalAveragePooling2D
    GlobalAveragePooling3D GlobalMaxPooling1D GlobalMaxPooling2D GlobalMaxPooling3D InputLayer LSTM
    Lambda LeakyReLU Masking MaxPooling1D MaxPooling2D MaxPooling3D PReLU Permute RepeatVector
    Reshape SimpleRNN SpatialDropout1D SpatialDropout2D SpatialDropout3D ThresholdedReLU
    TimeDistributed UpSampling1D UpSampling2D UpSampling3D ZeroPadding1D ZeroPadding2D
    ZeroPadding3D"""
_CLASSES = {name: name for name in _UNCHANGED.split()} | {
    "Convolution1D": "Conv1D",
    "Convolution2D": "Conv2D",
    "Convolution3D": "Conv3D",
    "AtrousConvolution1D": "Conv1D",
    "AtrousConvolution2D": "Conv2D",
    "TimeDistributedDense": "Dense",
}
_MERGES = {
    "sum": "Add",
    "mul": "Multiply",
    "ave": "Average",
    "max": "Maximum",
    "concat": "Concatenate",
    "dot": "Dot",
}
_ARGUMENTS = {
    "output_dim": "units",
    "nb_filter": "filters",
    "filter_length": "kernel_size",
    "pool_length": "pool_size",
    "length": "size",
    "stride": "strides",
    "subsample": "strides",
    "subsample_length": "strides",
    "atrous_rate": "dilation_rate",
    "border_mode": "padding",
    "bias": "use_bias",
    "p": "rate",
    "sigma": "stddev",
    "init": "kernel_initializer",
    "inner_init": "recurrent_initializer",
    "inner_activation": "recurrent_activation",
    "dropout_W": "dropout",
    "dropout_U": "recurrent_dropout",
    "W_regularizer": "kernel_regularizer",
    "U_regularizer": "recurrent_regularizer",
    "b_regularizer": "bias_regularizer",
    "W_constraint": "kernel_constraint",
    "b_constraint": "bias_constraint",
}
_OWN_ARGUMENTS = {
    "Embedding": {
        "output_dim": "output_dim",
        "init": "embeddings_initializer",
        "W_regularizer": "embeddings_regularizer",
        "W_constraint": "embeddings_constraint",
    },
    "PReLU": {"init": "alpha_initializer"},
    "InputLayer": {"input_dtype": "dtype"},
}
_INITIALIZERS = {
    "zero": "zeros",
    "one": "ones",
    "uniform": "random_uniform",
    "normal": "random_normal",
}
_FORMATS = {"th": "channels_first", "tf": "channels_last"}
_KERNEL_SIZES = ("nb_row", "nb_col", "kernel_dim1", "kernel_dim2", "kernel_dim3")


def share_dim_ordering(model: Config) -> None:
    """Some layers for images didn't save where the channels are, but the model's others did."""
    stated = {each["dim_ordering"] for each in dicts_in(model) if "dim_ordering" in each}
    for entry in dicts_in(model) if len(stated) == 1 else ():
        if str(entry.get("class_name")).endswith(("2D", "3D")):
            entry["config"].setdefault("dim_ordering", *stated)


def respell(entry: Config) -> None:
    name, config = entry["class_name"], entry["config"]
    if name in ("Model", "Sequential"):
        return
    if name == "Merge":
        entry.update(_merge(entry))
        return
    if name not in _CLASSES:
        refuse_class(entry, "Keras 1")
    if config.pop("mode", 0):
        raise unsupported(f"From Keras 1, a `mode` other than 0, in {title(entry)},")
    if config.get("border_mode") == "full":
        raise unsupported(f'From Keras 1, `border_mode="full"`, in {title(entry)},')
    if name.endswith(("2D", "3D")):
        if "dim_ordering" not in config:
            raise unsupported(
                f"From Keras 1, {title(entry)}, which doesn't say its channels' axis,"
            )
        config["data_format"] = _FORMATS[config.pop("dim_ordering")]
    if name != "Embedding":
        for key in ("input_dim", "input_length", "consume_less"):
            config.pop(key, None)
    elif config.pop("dropout", 0):
        warn(f"Keras 1's `dropout` in {title(entry)} is left out. It matters only in training.")
    if sizes := [config.pop(key) for key in _KERNEL_SIZES if key in config]:
        config["kernel_size"] = sizes
    if name.startswith("ZeroPadding"):
        config["padding"] = _padding(config["padding"], int(name[-2]))
    if "forget_bias_init" in config:
        config["unit_forget_bias"] = config.pop("forget_bias_init") == "one"
    names = _ARGUMENTS | _OWN_ARGUMENTS.get(name, {})
    config = {names.get(key, key): value for key, value in config.items()}
    config.pop("input_dtype", None)
    entry.update(class_name=_CLASSES[name], config={k: _value(k, v) for k, v in config.items()})


def _value(key: str, value: Any) -> object:
    if key.endswith("_initializer"):
        return _INITIALIZERS.get(value, value)
    if not (key.endswith(("_regularizer", "_constraint")) and value):
        return value
    name = "L1L2" if "l1" in value else value["name"]
    names = {"m": "max_value", "low": "min_value", "high": "max_value"}
    config = {names.get(each, each): x for each, x in value.items() if each != "name"}
    return {"class_name": name, "config": config}


def _padding(padding: Any, rank: int) -> object:
    if isinstance(padding, dict):
        sides = ("top_pad", "bottom_pad", "left_pad", "right_pad")[-2 * rank :]
        padding = [padding.get(side, 0) for side in sides]
    return [padding[:2], padding[2:]] if rank == 2 and len(padding) == 4 else padding


def _merge(entry: Config) -> Config:
    config = entry["config"]
    if "layers" in config:
        raise unsupported("From Keras 1, a Sequential that begins with a Merge of other models")
    mode = config["mode"] if config.get("mode_type", "raw") == "raw" else "a function"
    if mode not in _MERGES:
        raise unsupported(f"From Keras 1, merging by {mode}, in {title(entry)},")
    own = {"concat": {"axis": config.get("concat_axis")}, "dot": {"axes": config.get("dot_axes")}}
    return {"class_name": _MERGES[mode], "config": {"name": config["name"], **own.get(mode, {})}}
