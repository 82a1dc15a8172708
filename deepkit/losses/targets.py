"""Where targets meet predictions: in one rank and one dtype, for every loss and every metric."""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Callable

from deepkit import ops
from deepkit.compiler.state.guard import no_real_call
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.dtypes import FLOAT, STRING, is_float, widened
from deepkit.core.errors import TracedValueError, warn
from deepkit.core.levels import outside_levels
from deepkit.core.tensor import Tensor, TensorLike, mask_of, masked
from deepkit.core.tracer import Tracer
from deepkit.ops.conversion import as_float, as_tensor
from deepkit.ops.neural.nonlinear import logits_of

Arguments = tuple[Nest, Nest, Nest]  # targets, predictions, and weights or None

# By the id of a loss or metric, and by the kinds of its arguments: the form that it takes.
_choices: dict[int, dict[object, int]] = {}


def as_predictions(y_pred: TensorLike) -> Tensor:
    """Return floats of at least 32 bits: float16 holds neither 400² nor the label 2049."""
    y_pred = as_float(y_pred)
    if widened(y_pred.dtype) == y_pred.dtype:
        return y_pred
    activation, axes, logits = getattr(y_pred, "_logits", (None, None, y_pred))
    wide = as_tensor(logits, FLOAT)
    if activation:
        wide = ops.sigmoid(wide) if activation == "sigmoid" else ops.softmax(wide, axes)
    return masked(wide, mask_of(y_pred))


def same_rank(y_true: Tensor, y_pred: Tensor) -> tuple[Tensor, Tensor]:
    """Reconcile a last axis of size 1 that only one of the two has, as for `(n,)` and `(n, 1)`."""
    if y_pred.shape[y_true.ndim :] == (1,):
        return ops.expand_dims(y_true, -1), y_pred
    if y_true.shape[y_pred.ndim :] == (1,):
        if y_pred.ndim == 1:
            return y_true, _as_column(y_pred)
        return ops.squeeze(y_true, -1), y_pred
    return y_true, y_pred


def _as_column(y_pred: Tensor) -> Tensor:
    logits = logits_of(y_pred, "sigmoid")
    return y_pred[:, None] if logits is None else ops.sigmoid(logits[:, None])


def aligned(y_true: TensorLike, y_pred: TensorLike) -> tuple[Tensor, Tensor]:
    """Return targets and predictions as floats of one dtype, after `same_rank`."""
    y_pred = as_predictions(y_pred)
    return same_rank(as_tensor(y_true, y_pred.dtype), y_pred)


def paired(y_true: TensorLike, y_pred: TensorLike) -> tuple[Tensor, Tensor]:
    """Return targets and predictions as floats that meet element by element, or explain."""
    return side_by_side(*aligned(y_true, y_pred))


def side_by_side(y_true: Tensor, y_pred: Tensor) -> tuple[Tensor, Tensor]:
    """Like `paired`, for tensors that keep their dtypes."""
    y_true, y_pred = same_rank(y_true, y_pred)
    sizes = zip(y_true.shape, y_pred.shape, strict=False)
    if y_true.ndim and (
        y_true.ndim != y_pred.ndim or any(a != b and a != 1 != b for a, b in sizes)
    ):
        raise ValueError(
            f"Expected targets of the predictions' shape {y_pred.shape}, but got shape "
            f"{y_true.shape}. Give the last layer one unit for each value of a target; for class "
            "labels, use 'sparse_categorical_crossentropy'."
        )
    return y_true, y_pred


def matched(y_true: TensorLike, y_pred: TensorLike, name: str) -> tuple[Tensor, Tensor]:
    """Like `paired`, for targets that say yes or no to each class: these never broadcast."""
    y_true, y_pred = aligned(y_true, y_pred)
    if y_true.shape != y_pred.shape:
        fix = "Give the last layer one unit for each column of the targets."
        if y_pred.ndim and y_true.size * y_pred.shape[-1] == y_pred.size:
            fix = (
                "These look like integer labels: convert them with `utils.to_categorical(y, "
                f"{y_pred.shape[-1]})`, or for two classes end in Dense(1, activation='sigmoid')."
            )
        raise ValueError(
            f"{name} needs a target for each prediction, but the targets have shape "
            f"{y_true.shape} and the predictions {y_pred.shape}. {fix}"
        )
    return y_true, y_pred


# Users' own losses and metrics


def for_users_code(
    owner: object, code: Callable[..., object], y_true: Nest, y_pred: Nest, weights: Nest = None
) -> Arguments:
    """Return the arguments in the form that the `code` of a user's loss or metric was written for.

    Most code expects targets of the predictions' rank and dtype: `(n,) - (n, 1)` would be a square.
    Some brings the two together by itself, and would make a square of targets that are aligned
    already. So each form is tried once, on stand-ins, and the first with the smallest arrays wins.
    """
    y_true, y_pred = (nest.map_arrays(_widened, part) for part in (y_true, y_pred))
    if weights is None and isinstance(y_true, Tensor) and _kinds(y_true) == _kinds(y_pred):
        return y_true, y_pred, weights  # all forms are the same
    forms = {
        _kinds(form): form
        for form in (
            _in_form(y_true, y_pred, weights, *choices)
            for choices in itertools.product((True, False), (True, False), (False, True))
        )
    }
    if len(forms) > 1 and id(owner) not in _choices:
        _choices[id(owner)] = {}
        weakref.finalize(owner, _choices.pop, id(owner))
    known, key, options = _choices.get(id(owner), {}), tuple(forms), [*forms.values()]
    if len(options) > 1 and key not in known:
        known[key] = _best_form(owner, code, options)
    return options[known.get(key, 0)]


def _widened(data: TensorLike) -> Tensor:
    """Return a tensor whose squares and differences neither overflow nor wrap around."""
    x = as_tensor(data)
    if is_float(x.dtype):
        return as_predictions(x)
    return masked(x.astype(widened(x.dtype)), mask_of(x))


def _in_form(
    y_true: Nest, y_pred: Nest, weights: Nest, aligns: bool, casts: bool, aligns_weights: bool
) -> Arguments:
    (targets, outer), (predictions, inner) = nest.flatten(y_true), nest.flatten(y_pred)
    if isinstance(y_true, dict) and isinstance(y_pred, dict) and y_true.keys() == y_pred.keys():
        targets, outer = nest.flatten({name: y_true[name] for name in y_pred})
    for place, pair in enumerate(zip(targets, predictions, strict=False)):
        if len(targets) == len(predictions) and all(isinstance(x, Tensor) for x in pair):
            target, prediction = same_rank(*pair)
            is_quantity = target.shape == prediction.shape and is_float(prediction.dtype)
            target, prediction = (target, prediction) if aligns else pair
            if casts and is_quantity and target.dtype != STRING:
                target = target.astype(prediction.dtype)
            targets[place], predictions[place] = target, prediction
    if aligns_weights and isinstance(weights, Tensor) and isinstance(y_pred, Tensor):
        weights = weights.reshape(*weights.shape, *[1] * (predictions[0].ndim - weights.ndim))
    return nest.unflatten(outer, targets), nest.unflatten(inner, predictions), weights


def _kinds(form: Nest) -> tuple[object, ...]:
    """One sample makes no square, so what holds for it says nothing about a larger batch."""
    tensors = [x for x in nest.leaves(form) if isinstance(x, Tensor)]
    return tuple((x.ndim, x.dtype, x.shape[:1] == (1,)) for x in tensors)


def _best_form(owner: object, code: Callable[..., object], forms: list[Arguments]) -> int:
    sizes: list[float] = []
    for form in forms:
        try:
            sizes.append(_largest_array(owner, code, form))
        except TracedValueError:
            return _form_for_numpy(owner, forms)
        except Exception:  # if no form suits the code, the real call says why
            sizes.append(math.inf)
        if sizes[-1] <= max(getattr(x, "size", 0) for x in nest.leaves(form)):
            break
    return sizes.index(min(sizes))


def _largest_array(owner: object, code: Callable[..., object], form: Arguments) -> int:
    with no_real_call(owner, code), outside_levels(), Tracer(trial_size=1) as tracer:
        y_true, y_pred, weights = nest.map_leaves(
            lambda x: tracer.argument(x.shape, x.dtype) if isinstance(x, Tensor) else x, form
        )
        code(y_true, y_pred, **({} if weights is None else {"sample_weight": weights}))
    return max((value.size for node in tracer.nodes for value in node.outputs), default=0)


def _form_for_numpy(owner: object, forms: list[Arguments]) -> int:
    """Code that reads numbers can't be followed. It gets aligned targets, in their own dtype."""
    ranks, dtypes = (
        [[getattr(x, name, None) for x in nest.leaves(form[:2])] for form in forms]
        for name in ("ndim", "dtype")
    )
    if ranks[0] != ranks[-1]:
        target, prediction = (nest.leaves(part)[0].shape for part in forms[-1][:2])
        warn(
            f"{getattr(owner, 'name', owner)!r} has targets of shape {target} for predictions of "
            f"shape {prediction}, and gets them in one rank. It computes outside `deepkit.ops`, so "
            "check that it expects this, and give `y` the predictions' shape."
        )
    return next(
        n
        for n, pair in enumerate(zip(ranks, dtypes, strict=True))
        if pair == (ranks[0], dtypes[-1])
    )
