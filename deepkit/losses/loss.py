"""What all losses share: pairing targets with predictions, weighting, and reducing."""

from __future__ import annotations

from typing import Any

from deepkit import ops
from deepkit.configs import policies
from deepkit.configs.configurable import Configurable, is_built_in, unique_name
from deepkit.configs.registry import CustomObjects, Identifier, Registry, custom_object_scope
from deepkit.core import nest
from deepkit.core.aliases import Function, Nest
from deepkit.core.dtypes import DTypeLike, as_dtype
from deepkit.core.errors import one_of
from deepkit.core.tensor import Tensor, TensorLike, mask_of
from deepkit.losses.targets import as_predictions, for_users_code, same_rank
from deepkit.ops.conversion import as_float, as_tensor
from deepkit.ops.reducing.collectives import as_if_whole, batch_sum

REGISTRY = Registry("loss", "keras.losses")
_REDUCTIONS = ("sum_over_batch_size", "mean", "mean_with_sample_weight", "sum", "none", None)


class Reduction:
    """Keras 2's names for the values of `reduction`."""

    AUTO = SUM_OVER_BATCH_SIZE = "sum_over_batch_size"
    SUM, NONE = "sum", "none"


def check_initialized(thing: object, attribute: str) -> None:
    """Explain a subclass's forgotten `super().__init__()`, which sets this attribute."""
    if attribute not in vars(thing):
        raise RuntimeError(
            f"{type(thing).__name__}.__init__ must start with `super().__init__(**kwargs)`."
        )


def along_first_axes(weights: TensorLike, values: Tensor, what: str = "sample_weight") -> Tensor:
    """Return `weights` shaped to multiply `values`: their axes are the first ones of `values`."""
    weights = as_tensor(weights, values.dtype)
    if weights.shape[values.ndim :] == (1,):
        weights = ops.squeeze(weights, -1)
    sizes = zip(weights.shape, values.shape, strict=False)
    if weights.ndim > values.ndim or any(a not in (1, b) for a, b in sizes):
        raise ValueError(
            f"`{what}` has shape {weights.shape}, but the values to weight have shape "
            f"{values.shape}. Give one for each sample, or one for each step of each sample."
        )
    return weights.reshape(weights.shape + (1,) * (values.ndim - weights.ndim))


def combined_mask(values: Tensor, y_pred: Nest) -> Tensor | None:
    """Return 1 where `values` count and 0 where they belong to padding, or None if all count."""
    total = None
    for mask in (mask_of(y_pred), mask_of(values)):
        if mask is not None and mask.ndim <= values.ndim:
            mask = along_first_axes(mask, values, "mask")
            total = mask if total is None else total * mask
    return None if total is None else ops.broadcast_to(total, values.shape)


class Loss(Configurable):
    """The base class. A subclass defines `call(y_true, y_pred)`, with one value for each sample.

    Calling a loss multiplies those values by `sample_weight` and applies the `reduction`:
    "sum_over_batch_size" or "mean" (the same), "mean_with_sample_weight", "sum" or None.

    >>> class Cubed(deepkit.losses.Loss):
    ...     def call(self, y_true, y_pred):
    ...         return ops.abs(y_true - y_pred) ** 3
    >>> Cubed()([0.0, 0.0], [1.0, 3.0])
    Tensor(14.)
    """

    __registry__ = REGISTRY
    __not_in_config__ = frozenset({"dtype"})

    def __init__(
        self,
        name: str | None = None,
        reduction: str | None = "sum_over_batch_size",
        dtype: DTypeLike = None,
    ) -> None:
        self.name = name or unique_name(type(self).__name__)
        reduction = Reduction.AUTO if reduction == "auto" else reduction
        self.reduction = one_of("reduction", reduction, _REDUCTIONS)
        self._dtype = None if dtype is None else as_dtype(policies.get(dtype).compute_dtype)

    @property
    def dtype(self) -> str:
        """The dtype of the computation. Unless it was chosen, float64 predictions keep theirs."""
        return as_dtype(self._dtype).name

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        """Return the loss of each sample."""
        raise NotImplementedError(f"{type(self).__name__} needs a `call(y_true, y_pred)` method.")

    def __call__(
        self, y_true: TensorLike, y_pred: TensorLike, sample_weight: TensorLike = None
    ) -> Tensor:
        check_initialized(self, "_dtype")
        predictions = nest.map_arrays(lambda y: as_predictions(as_tensor(y, self._dtype)), y_pred)
        targets = nest.map_arrays(as_tensor, y_true)
        if not is_built_in(type(self).call) or not is_built_in(getattr(self, "fn", None)):
            dtype = nest.leaves(predictions)[0].dtype
            targets = nest.map_arrays(lambda y: as_tensor(y, dtype), y_true)
            targets, predictions, _ = for_users_code(self, self.call, targets, predictions)
        values = as_float(as_tensor(self.call(targets, predictions), self._dtype))
        mask = combined_mask(values, y_pred)
        if mask is not None:
            values = ops.where(mask > 0, values, 0)
        if sample_weight is not None:
            weights = along_first_axes(sample_weight, values)
            values = values * weights
        if self.reduction in (None, "none"):
            return values
        if self.reduction == "sum":
            return as_if_whole(ops.sum(values))
        if self.reduction == "mean_with_sample_weight" and sample_weight is not None:
            weights = ops.broadcast_to(weights, values.shape) if mask is None else weights * mask
            return ops.divide_no_nan(as_if_whole(ops.sum(values)), batch_sum(weights))
        if mask is not None:
            return as_if_whole(ops.sum(values)) / ops.maximum(batch_sum(mask), 1)
        return ops.sum(values) / max(values.size, 1)


class FunctionLoss(Loss, abstract=True):
    """Makes a `Loss` of a function. The options are kept as attributes and passed on to it."""

    def __init__(
        self,
        fn: Function,
        reduction: str | None,
        name: str | None,
        dtype: DTypeLike,
        **options: Any,
    ) -> None:
        super().__init__(name, reduction, dtype)
        self.fn, self._options = fn, tuple(options)
        for option, value in options.items():
            setattr(self, option, value)

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        if is_built_in(self.fn):
            y_true, y_pred = same_rank(as_tensor(y_true), as_tensor(y_pred))
        return self.fn(y_true, y_pred, **{name: getattr(self, name) for name in self._options})


def as_loss(identifier: Identifier) -> Loss:
    """Return a `Loss` for a name, a function or a loss."""
    found = get(identifier)
    if isinstance(found, Loss):
        return found
    return FunctionLoss(found, "sum_over_batch_size", getattr(found, "__name__", "loss"), None)


def get(identifier: Any) -> Any:
    """Return the loss of that name, or a function or a loss as it is.

    >>> deepkit.losses.get("mse").__name__
    'mean_squared_error'
    """
    return REGISTRY.get_callable(identifier)


def deserialize(name: Any, custom_objects: CustomObjects = None) -> Any:
    """Make the loss that `serialize` described. `custom_objects` names your own."""
    with custom_object_scope(custom_objects):
        return get(name)
