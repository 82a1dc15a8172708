"""Cross-entropies. Straight after a softmax or sigmoid they use its logits, and never saturate."""

from __future__ import annotations

from deepkit.configs.arguments import axis_of
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.core.watched import defaults
from deepkit.ops.arrays import creation, shapes
from deepkit.ops.arrays.indexing import check_range
from deepkit.ops.conversion import as_float, as_tensor, full_precision, stop_gradient
from deepkit.ops.elementwise.arithmetic import clip
from deepkit.ops.elementwise.exponentials import log
from deepkit.ops.elementwise.logic import where
from deepkit.ops.neural.nonlinear import log_softmax, logits_of, softplus
from deepkit.ops.reducing import reductions
from deepkit.symbolic import operation


def log_probabilities(output: Tensor, from_logits: bool, axis: int) -> Tensor:
    """Return the logarithm of each class's probability."""
    logits = output if from_logits else logits_of(output, "softmax", (axis_of(axis, output.ndim),))
    if logits is not None:
        return log_softmax(logits, axis)
    return log(
        clip(
            output / reductions.sum(output, axis, keepdims=True),
            defaults.epsilon,
            1 - defaults.epsilon,
        )
    )


@operation
@full_precision
def binary_crossentropy(
    target: TensorLike, output: TensorLike, from_logits: bool = False
) -> Tensor:
    """Return `-target * log(p) - (1 - target) * log(1 - p)` for each element `p` of `output`.

    >>> ops.binary_crossentropy([0.0, 1.0], [200.0, 200.0], from_logits=True)
    Tensor([200.,   0.])
    """
    output = as_float(output)
    target = as_tensor(target, output.dtype)
    if target.shape != output.shape:
        raise ValueError(
            f"binary_crossentropy needs one target for each prediction, but the targets have shape "
            f"{target.shape} and the predictions {output.shape}. For two classes, end the model "
            "in Dense(1, activation='sigmoid'); for more, use a categorical cross-entropy."
        )
    logits = output if from_logits else logits_of(output, "sigmoid")
    if logits is not None:
        return target * softplus(-logits) + (1 - target) * softplus(logits)
    output = clip(output, defaults.epsilon, 1 - defaults.epsilon)
    return -(target * log(output) + (1 - target) * log(1 - output))


@operation
@full_precision
def categorical_crossentropy(
    target: TensorLike, output: TensorLike, from_logits: bool = False, axis: int = -1
) -> Tensor:
    """Return `-sum(target * log(p))` over the class axis, for one-hot targets shaped like `output`.

    >>> ops.categorical_crossentropy([[0.0, 1.0]], [[0.5, 0.5]])
    Tensor([0.693147])
    """
    output = as_float(output)
    target = as_tensor(target, output.dtype)
    if target.shape != output.shape:
        classes = output.shape[axis_of(axis, output.ndim)]
        if target.size * classes == output.size:
            fix = (
                "These look like integer labels: use 'sparse_categorical_crossentropy', or convert "
                f"them with `utils.to_categorical(y, {classes})`."
            )
        else:
            fix = "Give the last layer one unit for each column of the targets."
        raise ValueError(
            f"categorical_crossentropy expects one-hot targets of the predictions' shape "
            f"{output.shape}, but got shape {target.shape}. {fix}"
        )
    logs = log_probabilities(output, from_logits, axis)
    ruled_out = (target == 0) & (logs == float("-inf"))  # counts as 0, not as 0 * inf
    return -reductions.sum(target * where(ruled_out, 0, logs), axis)


def sparse_labels(target: TensorLike, output: Tensor, axis: int) -> Tensor:
    """Return integer labels in the shape of `output` without its class axis, or explain."""
    target, axis = as_tensor(target), axis_of(axis, output.ndim)
    expected = output.shape[:axis] + output.shape[axis + 1 :]
    if target.shape in (expected, (*expected[:axis], 1, *expected[axis:])):
        return stop_gradient(target).reshape(expected)
    fix = "Give one label for each row of predictions."
    if target.shape == output.shape:
        fix = (
            "These look like one-hot rows: use the loss or metric without 'sparse_' in its name, "
            "such as 'categorical_crossentropy', or convert them with `y.argmax(axis=-1)`."
        )
    elif target.ndim < len(expected):
        fix = "Is a Flatten or a global pooling layer missing before the last Dense layer?"
    raise ValueError(
        f"Expected integer labels of shape {expected} for predictions of shape {output.shape}, "
        f"but got shape {target.shape}. {fix}"
    )


def checked_labels(labels: Tensor, classes: int) -> Tensor:
    """Return `labels`, or raise when the step runs if any of them names no class."""
    message = (
        f"The model predicts {classes} classes, so labels must be from 0 to {classes - 1}, but "
        "these occur: {}. Give the last layer one unit for each class, and number the classes "
        "from 0."
    )
    return check_range(labels, low=0, high=classes, message=message)


@operation
@full_precision
def sparse_categorical_crossentropy(
    target: TensorLike, output: TensorLike, from_logits: bool = False, axis: int = -1
) -> Tensor:
    """Return `-log(p[target])`, for integer labels shaped like `output` without its class axis.

    >>> ops.sparse_categorical_crossentropy([1], [[0.5, 0.5]])
    Tensor([0.693147])
    """
    output = as_float(output)
    axis = axis_of(axis, output.ndim)
    classes = output.shape[axis]
    labels = checked_labels(sparse_labels(target, output, axis), classes).astype("int32")
    chosen = shapes.expand_dims(labels, axis) == creation.positions(classes, axis, output.ndim)
    return -reductions.sum(where(chosen, log_probabilities(output, from_logits, axis), 0), axis)
