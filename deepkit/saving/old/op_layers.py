"""The layers that Keras 2 made of TensorFlow's functions on placeholders, such as `x * 2`.

Each becomes one step of the model, since the order of a model's layers, and so of the weights in
its files, follows from counting steps. That step is an op if one will do, and else a layer.
"""

from __future__ import annotations

import base64
import functools
import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from deepkit import ops
from deepkit.configs.registry import Config, custom_object
from deepkit.core import nest
from deepkit.core.aliases import Function, Nest
from deepkit.core.tensor import Tensor, masked
from deepkit.layers.layer import Layer
from deepkit.layers.op_configs import is_savable
from deepkit.saving import limits
from deepkit.saving.old.tensorflow_ops import FUNCTIONS, IDLE
from deepkit.saving.old.writers import unsupported
from deepkit.symbolic import KerasTensor, call_of, placeholders

_CLASSES = ("TFOpLambda", "SlicingOpLambda", "TensorFlowOpLayer")
_SHAPES = ("shape", "compat.v1.shape", "raw_ops.Shape")
_ON_SIZES_NAMES = """__operators__.add __operators__.getitem cast compat.v1.floor_div concat
    math.add math.floordiv math.maximum math.minimum math.multiply math.reduce_prod math.sqrt
    math.subtract math.truediv stack raw_ops.Add raw_ops.AddV2 raw_ops.Cast raw_ops.ConcatV2
    raw_ops.FloorDiv raw_ops.GatherV2 raw_ops.Mul raw_ops.Pack raw_ops.Prod raw_ops.RealDiv
    raw_ops.Sqrt raw_ops.StridedSlice raw_ops.Sub"""
_ON_SIZES = frozenset(_ON_SIZES_NAMES.split())
_MAX_SOURCES = 64  # of the sizes in one formula
_DTYPES = {"DT_FLOAT": "float32", "DT_DOUBLE": "float64", "DT_HALF": "float16"}

Formula = dict[str, Any]  # a function's name under "tf", and its "args" and "kwargs"


@dataclass
class Sizes:
    """What is computed from `tf.shape` alone. Its user works it out, when the shapes are known."""

    formula: Formula


class TensorFlowOp(Layer):
    """Computes a formula of TensorFlow's functions, in which `{"input": n}` stands for an input.

    Saved files name this class, so it keeps its name and its arguments.
    """

    def __init__(self, formula: Formula, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.formula, self.autocast = formula, False

    def call(self, inputs: Sequence[Tensor]) -> Nest:
        return _computed(self.formula, [masked(x, None) for x in inputs])


def _computed(formula: Formula, inputs: Sequence[Tensor]) -> Nest:
    def filled(value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return [filled(each) for each in value]
        if not isinstance(value, dict):
            return value
        if "tf" in value:  # only sizes are nested
            return np.asarray(_computed(value, inputs)).tolist()
        if "input" in value:
            return inputs[value["input"]]
        return {key: filled(each) for key, each in value.items()}

    kwargs = {key: filled(each) for key, each in formula["kwargs"].items()}
    return _function(formula["tf"])(*filled(formula["args"]), **kwargs)


def _function(name: str) -> Function:
    if name not in FUNCTIONS:
        raise unsupported(f"TensorFlow's function `tf.{name}`")
    return FUNCTIONS[name]


def is_op_layer(entry: Config) -> bool:
    return entry["class_name"] in _CLASSES and not custom_object(entry["class_name"])


def revive_op_layer(entry: Config) -> Function:
    """Return a function that makes the described step, given the arguments of its call."""
    config = entry["config"]
    if "node_def" not in config:
        _function(config["function"])  # before its calls are looked at, which may lack arguments
        return functools.partial(_step, entry["name"], config["function"])
    node, constants = config["node_def"], config.get("constants") or {}
    attributes = {key: _attribute(x) for key, x in node.get("attr", {}).items() if key not in IDLE}

    def step(given: Nest) -> Nest:
        inputs = nest.leaves(given)
        for place in sorted(constants, key=int):
            inputs.insert(int(place), constants[place])
        return _step(entry["name"], f"raw_ops.{node['op']}", *inputs, **attributes)

    return step


def _attribute(value: Config) -> object:
    """Read a graph node's attribute, which is a protocol buffer as JSON."""
    ((kind, content),) = value.items()
    if kind == "list":
        return [_attribute({key: x}) for key, members in content.items() for x in members]
    if kind == "type":
        return _DTYPES.get(content, content.removeprefix("DT_").lower())
    if kind == "s":
        return base64.b64decode(content).decode()
    return int(content) if kind == "i" else content


def _step(layer_name: str, name: str, /, *args: Any, **kwargs: Any) -> Nest:
    signature = inspect.signature(_function(name))
    kwargs = {
        key: value
        for key, value in kwargs.items()
        if key not in IDLE and (value is not None or key in signature.parameters)
    }
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        raise unsupported(f"This use of `tf.{name}` ({error})") from None
    given = placeholders((args, kwargs))
    has_sizes = any(isinstance(leaf, Sizes) for leaf in nest.leaves((args, kwargs)))
    formula = nest.map_leaves(
        lambda leaf: leaf.formula if isinstance(leaf, Sizes) else leaf,
        {"tf": name, "args": args, "kwargs": kwargs},
    )
    if name in _SHAPES or (name in _ON_SIZES and not given):
        limits.check_depth(formula)
        if len(placeholders(formula)) > _MAX_SOURCES:
            raise unsupported(f"A size that is computed from more than {_MAX_SOURCES} shapes")
        # The copies are free, and keep the count of steps.
        return Sizes(nest.map_leaves(lambda x: ops.copy(x) if _is_tensor(x) else x, formula))
    try:
        if not has_sizes and _is_one_op(result := _function(name)(*args, **kwargs), given, name):
            return result
        return _as_layer(layer_name, formula)
    except (ValueError, TypeError, IndexError) as error:
        raise unsupported(f"This use of `tf.{name}` ({error})") from error


def _as_layer(name: str, formula: Formula) -> Nest:
    numbers = {x: number for number, x in enumerate(dict.fromkeys(placeholders(formula)))}
    formula = nest.map_leaves(lambda x: {"input": numbers[x]} if _is_tensor(x) else x, formula)
    return TensorFlowOp(formula, name=name.replace("/", "_"))([*numbers])


def outputs_in(result: Nest) -> list[KerasTensor | Sizes]:
    return [leaf for leaf in nest.leaves(result) if isinstance(leaf, (KerasTensor, Sizes))]


def refuse_sizes(arguments: Nest, user: str) -> None:
    if any(isinstance(leaf, Sizes) for leaf in nest.leaves(arguments)):
        raise unsupported(f"{user} takes the result of `tf.shape`, which")


def _is_tensor(leaf: object) -> bool:
    return isinstance(leaf, KerasTensor)


def _is_one_op(result: Nest, given: list[KerasTensor], name: str) -> bool:
    if name != "cast" and any(x._mask is not None for x in placeholders(result)):
        return False  # TensorFlow's functions dropped masks, but for a cast that did nothing
    call, *others = {call_of(x) for x in placeholders(result)} or [None]
    return not others and call is not None and set(call.inputs) == set(given) and is_savable(call)
