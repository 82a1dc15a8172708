"""`keras.backend`, with the `K.*` functions of Keras 2 that courses use. New code wants `ops`.

>>> from deepkit import backend as K
>>> K.eval(K.mean(K.square(K.constant([1, 3]))))
np.float32(5.0)
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from deepkit import activations, ops, random
from deepkit.config import (
    backend,
    epsilon,
    floatx,
    image_data_format,
    set_epsilon,
    set_floatx,
    set_image_data_format,
)
from deepkit.configs.arguments import Axes, ShapeLike
from deepkit.configs.configurable import clear_session
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.dtypes import (
    DTypeLike,
    as_dtype,
    common_dtype,
    is_float,
    name_of_dtype,
    with_scalar,
)
from deepkit.core.errors import suggestion
from deepkit.core.phase import is_training, set_learning_phase
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.core.variable import Variable
from deepkit.models.model import Model
from deepkit.ops import (
    abs,
    all,
    any,
    arange,
    binary_crossentropy,
    cast,
    categorical_crossentropy,
    cos,
    dot,
    elu,
    equal,
    exp,
    eye,
    greater,
    greater_equal,
    less,
    less_equal,
    log,
    logsumexp,
    max,
    maximum,
    mean,
    min,
    minimum,
    ndim,
    not_equal,
    one_hot,
    ones,
    ones_like,
    prod,
    round,
    shape,
    sigmoid,
    sign,
    sin,
    softmax,
    softplus,
    softsign,
    sparse_categorical_crossentropy,
    square,
    squeeze,
    stack,
    std,
    stop_gradient,
    sum,
    tanh,
    tile,
    transpose,
    var,
    zeros,
    zeros_like,
)
from deepkit.random.generator import Seed
from deepkit.symbolic import KerasTensor

__all__ = [
    "abs",
    "all",
    "any",
    "arange",
    "argmax",
    "argmin",
    "backend",
    "batch_dot",
    "batch_flatten",
    "binary_crossentropy",
    "cast",
    "cast_to_floatx",
    "categorical_crossentropy",
    "clear_session",
    "clip",
    "concatenate",
    "constant",
    "cos",
    "count_params",
    "ctc_batch_cost",
    "ctc_decode",
    "cumsum",
    "dot",
    "dropout",
    "elu",
    "epsilon",
    "equal",
    "eval",
    "exp",
    "expand_dims",
    "eye",
    "flatten",
    "floatx",
    "function",
    "gather",
    "get_uid",
    "get_value",
    "greater",
    "greater_equal",
    "image_data_format",
    "in_test_phase",
    "in_train_phase",
    "int_shape",
    "is_float_dtype",
    "is_int_dtype",
    "is_keras_tensor",
    "l2_normalize",
    "learning_phase",
    "less",
    "less_equal",
    "log",
    "logsumexp",
    "max",
    "maximum",
    "mean",
    "min",
    "minimum",
    "ndim",
    "not_equal",
    "one_hot",
    "ones",
    "ones_like",
    "permute_dimensions",
    "pow",
    "prod",
    "random_normal",
    "random_uniform",
    "relu",
    "repeat",
    "repeat_elements",
    "reshape",
    "result_type",
    "reverse",
    "round",
    "set_epsilon",
    "set_floatx",
    "set_image_data_format",
    "set_learning_phase",
    "set_value",
    "shape",
    "sigmoid",
    "sign",
    "sin",
    "softmax",
    "softplus",
    "softsign",
    "sparse_categorical_crossentropy",
    "sqrt",
    "square",
    "squeeze",
    "stack",
    "standardize_dtype",
    "std",
    "stop_gradient",
    "sum",
    "switch",
    "tanh",
    "tile",
    "transpose",
    "truncated_normal",
    "var",
    "variable",
    "zeros",
    "zeros_like",
]

_uids: collections.Counter[str] = collections.Counter()
_IN_PLACE_OF = {
    "gradients": "Use `GradientTape` or `deepkit.grad`.",
    "placeholder": "Use `Input`.",
    "get_session": "There are no sessions: ops run at once.",
    "set_session": "There are no sessions: ops run at once.",
}


def __getattr__(name: str) -> Any:
    hint = f"Use `ops.{name}`." if name in ops.__all__ else _IN_PLACE_OF.get(name)
    near = suggestion(name, __all__)
    hint = hint or (near if near.endswith("?") else "Look in `deepkit.ops`.")
    raise AttributeError(f"`backend` has no `{name}`. {hint}")


# Dtypes and names


def standardize_dtype(dtype: DTypeLike) -> str:
    """Return the name of a dtype."""
    return name_of_dtype(dtype)


def result_type(*dtypes: DTypeLike) -> str:
    """Return the dtype of a sum of tensors of these dtypes. `int` and `float` are bare numbers.

    >>> deepkit.backend.result_type("int32", "float16", float)
    'float16'
    """
    bare = {each for each in dtypes if each is int or each is float}
    given = [as_dtype(each) for each in dtypes if each is not int and each is not float]
    found = functools.reduce(common_dtype, given, as_dtype(bool))
    if not dtypes or (float in bare and not is_float(found)):
        return floatx()
    return name_of_dtype(with_scalar(found, 0) if bare else found)


def is_float_dtype(dtype: DTypeLike) -> bool:
    """Say whether a dtype is a float."""
    return is_float(as_dtype(dtype))


def is_int_dtype(dtype: DTypeLike) -> bool:
    """Say whether a dtype is an integer, with or without a sign."""
    return as_dtype(dtype).kind in "iu"


def is_keras_tensor(x: object) -> bool:
    """Say whether `x` is a placeholder of a functional model."""
    return isinstance(x, KerasTensor)


def get_uid(prefix: str = "") -> int:
    """Count the calls with this prefix: 1, 2, 3."""
    _uids[prefix] += 1
    return _uids[prefix]


# Values


def constant(value: object, dtype: DTypeLike = None, shape: ShapeLike | None = None) -> Tensor:
    """Make a tensor, of floats by default. One number fills `shape`; several are folded into it."""
    x = ops.convert_to_tensor(value, as_dtype(dtype))
    return x if shape is None else ops.broadcast_to(x, shape) if x.size == 1 else x.reshape(shape)


def variable(value: object, dtype: DTypeLike = None, name: str | None = None) -> Variable:
    """Make a Variable, of floats by default."""
    return Variable(value, dtype=as_dtype(dtype), name=name)


def get_value(x: TensorLike) -> Any:
    """Return a tensor or variable as a NumPy array or number."""
    return np.array(x)[()]


eval = get_value


def set_value(x: Variable, value: object) -> None:
    """Assign to a variable, such as `optimizer.learning_rate`."""
    x.assign(value)


def cast_to_floatx(x: TensorLike) -> Any:
    """Convert a tensor or an array to the default float."""
    return cast(x, floatx()) if ops.is_tensor(x) else np.asarray(x, floatx())


def int_shape(x: TensorLike) -> tuple[int | None, ...]:
    """Return `x.shape`."""
    return tuple(x.shape)


def count_params(x: TensorLike) -> int:
    """Return the number of elements."""
    return int(x.size)


def function(inputs: Nest, outputs: Nest) -> Callable[[Any], Any]:
    """Return a function from arrays for a model's placeholders `inputs` to those for `outputs`."""
    sources, (targets, structure) = nest.leaves(inputs), nest.flatten(outputs)
    model = Model(sources, targets)

    def run(values: TensorLike) -> Any:
        is_bare = not isinstance(values, (list, tuple))
        results = model([values] if is_bare else list(values))
        return nest.unflatten(structure, map(np.array, nest.leaves(results)))

    return run


# The learning phase


def learning_phase() -> int:
    """Return 1 in training and 0 otherwise."""
    return int(is_training())


def in_train_phase(x: TensorLike, alt: TensorLike, training: bool | None = None) -> Any:
    """Return `x` in training and `alt` otherwise. Either may be a function without arguments."""
    chosen = x if (is_training() if training is None else training) else alt
    return chosen() if callable(chosen) else chosen


def in_test_phase(x: TensorLike, alt: TensorLike, training: bool | None = None) -> Any:
    """Return `alt` in training and `x` otherwise."""
    return in_train_phase(alt, x, training)


# Ops whose names or defaults changed with Keras 3


def argmax(x: TensorLike, axis: int = -1) -> Tensor:
    """`ops.argmax`, along the last axis by default."""
    return ops.argmax(x, axis)


def argmin(x: TensorLike, axis: int = -1) -> Tensor:
    """`ops.argmin`, along the last axis by default."""
    return ops.argmin(x, axis)


def concatenate(tensors: Nest, axis: int = -1) -> Tensor:
    """`ops.concatenate`, along the last axis by default."""
    return ops.concatenate(tensors, axis)


def expand_dims(x: TensorLike, axis: int = -1) -> Tensor:
    """`ops.expand_dims`, at the end by default."""
    return ops.expand_dims(x, axis)


def cumsum(x: TensorLike, axis: int = 0) -> Tensor:
    """`ops.cumsum`, along the first axis by default."""
    return ops.cumsum(x, axis)


def clip(x: TensorLike, min_value: Any, max_value: Any) -> Tensor:
    """Keep `x` between two bounds, of which one may be None."""
    x = x if min_value is None else maximum(x, min_value)
    return x if max_value is None else minimum(x, max_value)


def relu(
    x: TensorLike, alpha: float = 0.0, max_value: Any = None, threshold: float = 0.0
) -> Tensor:
    """`activations.relu`, with `alpha` as the slope below the threshold."""
    return activations.relu(x, alpha, max_value, threshold)


def sqrt(x: TensorLike) -> Tensor:
    """The square root, with negative numbers taken as 0."""
    return ops.sqrt(maximum(x, 0))


def pow(x: TensorLike, a: TensorLike) -> Tensor:
    """`x ** a`."""
    return ops.power(x, a)


def l2_normalize(x: TensorLike, axis: Axes = None) -> Tensor:
    """Divide by the length along `axis`, or by that of the whole."""
    return x * ops.rsqrt(maximum(sum(square(x), axis, keepdims=True), 1e-12))


def reshape(x: TensorLike, shape: ShapeLike) -> Tensor:
    """`ops.reshape`."""
    return ops.reshape(x, shape)


def flatten(x: TensorLike) -> Tensor:
    """Put all elements in one row."""
    return ops.ravel(x)


def batch_flatten(x: TensorLike) -> Tensor:
    """Put each sample's elements in one row."""
    return ops.reshape(x, (-1, np.prod(x.shape[1:], dtype=int)))


def permute_dimensions(x: TensorLike, pattern: Any) -> Tensor:
    """`ops.transpose`."""
    return transpose(x, pattern)


def reverse(x: TensorLike, axes: Axes) -> Tensor:
    """`ops.flip`."""
    return ops.flip(x, axes)


def repeat(x: TensorLike, n: int) -> Tensor:
    """Turn `(batch, features)` into `(batch, n, features)`."""
    return ops.repeat(expand_dims(x, 1), n, 1)


def repeat_elements(x: TensorLike, rep: int, axis: int) -> Tensor:
    """`ops.repeat`."""
    return ops.repeat(x, rep, axis)


def gather(reference: TensorLike, indices: TensorLike) -> Tensor:
    """Return the rows at `indices`."""
    return ops.take(reference, indices, 0)


def batch_dot(x: TensorLike, y: TensorLike, axes: Axes = None) -> Tensor:
    """For each sample, sum products over one axis of `x` and one of `y`, as in a matrix product."""
    if axes is None:
        axes = (-1, -1 if ndim(y) == 2 else -2)
    first, second = (axes, axes) if isinstance(axes, int) else axes
    left, right = list("bacdefgh"[: ndim(x)]), list("bijklmno"[: ndim(y)])
    left[first] = right[second] = "z"
    if left[0] == "z" or right[0] == "z":
        raise ValueError("`batch_dot` can't sum over axis 0, which counts the samples.")
    kept = "".join(left + right[1:]).replace("z", "")
    product = ops.einsum(f"{''.join(left)},{''.join(right)}->{kept}", x, y)
    return expand_dims(product) if kept == "b" else product


def switch(
    condition: TensorLike, then_expression: TensorLike, else_expression: TensorLike
) -> Tensor:
    """`ops.where`, with `condition` matched to the first axes."""
    yes, no = (each() if callable(each) else each for each in (then_expression, else_expression))
    for _ in range(ndim(yes) - ndim(condition)):
        condition = expand_dims(condition)
    return ops.where(condition, yes, no)


def dropout(
    x: TensorLike, level: float, noise_shape: ShapeLike | None = None, seed: Seed = None
) -> Tensor:
    """`random.dropout`."""
    return random.dropout(x, level, noise_shape, seed)


def ctc_batch_cost(
    y_true: TensorLike, y_pred: TensorLike, input_length: TensorLike, label_length: TensorLike
) -> Tensor:
    """`ops.ctc_loss` as a column, for probabilities whose last class is the blank."""
    logits = ops.log(ops.add(y_pred, epsilon()))
    return expand_dims(ops.ctc_loss(y_true, logits, label_length, input_length, -1))


def ctc_decode(
    y_pred: TensorLike,
    input_length: TensorLike,
    greedy: bool = True,
    beam_width: int = 100,
    top_paths: int = 1,
) -> tuple[list[Tensor], Tensor]:
    """`ops.ctc_decode` with a list of paths, for probabilities whose last class is the blank."""
    logits, strategy = ops.log(ops.add(y_pred, epsilon())), "greedy" if greedy else "beam_search"
    paths, scores = ops.ctc_decode(logits, input_length, strategy, beam_width, top_paths, True, -1)
    return ops.unstack(ops.cast(paths, "int64")), scores


random_normal, random_uniform, truncated_normal = (
    random.normal,
    random.uniform,
    random.truncated_normal,
)
