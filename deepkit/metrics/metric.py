"""What all metrics share: totals kept in variables, from batch to batch."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence
from typing import Any

from deepkit import initializers, ops
from deepkit.configs import policies
from deepkit.configs.configurable import Configurable, as_plain, is_built_in, unique_name
from deepkit.configs.registry import (
    Config,
    CustomObjects,
    Identifier,
    Registry,
    custom_object_scope,
    snake_case,
)
from deepkit.core import nest
from deepkit.core.aliases import Function, Nest
from deepkit.core.dtypes import DTypeLike, as_dtype, is_float, widened
from deepkit.core.errors import one_of
from deepkit.core.phase import owned_by
from deepkit.core.tensor import Shape, Tensor, TensorLike
from deepkit.core.variable import Substitution, Variable
from deepkit.core.world import current_share
from deepkit.losses.loss import REGISTRY as LOSSES
from deepkit.losses.loss import Loss, along_first_axes, check_initialized, combined_mask
from deepkit.losses.targets import for_users_code
from deepkit.ops.conversion import as_tensor

REGISTRY = Registry("metric", "keras.metrics")


class Metric(Configurable, unwatched="reset_state reset_states"):
    """The base class. A subclass makes its variables and defines `update_state` and `result`.

    The variables are sums over the batches, so that those of several processes can be added.

    >>> class Count(deepkit.metrics.Metric):
    ...     def __init__(self):
    ...         super().__init__()
    ...         self.seen = self.add_variable((), "zeros")
    ...     def update_state(self, y_true, y_pred, sample_weight=None):
    ...         self.seen.assign_add(len(y_true))
    ...     def result(self):
    ...         return self.seen.value
    >>> Count()([0, 1], [0, 0])
    Tensor(2.)
    """

    __registry__ = REGISTRY
    __best_is__: str | None = None  # "min" or "max", for callbacks that watch the metric

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "reset_states" in vars(cls) and "reset_state" not in vars(cls):  # written for Keras 2
            cls.reset_state = vars(cls)["reset_states"]  # type: ignore[method-assign]

    def __init__(self, dtype: DTypeLike = None, name: str | None = None) -> None:
        self.name = name or unique_name(type(self).__name__)
        self.dtype = (
            widened(as_dtype(None)).name if dtype is None else policies.get(dtype).compute_dtype
        )
        self._variables: list[Variable] = []

    def add_variable(
        self,
        shape: Shape,
        initializer: Identifier,
        dtype: DTypeLike = None,
        aggregation: str = "sum",
        name: str | None = None,
    ) -> Variable:
        """Make a variable that `reset_state` sets to zero."""
        check_initialized(self, "_variables")
        one_of("aggregation", aggregation, ("sum",))
        make = initializers.get("zeros" if initializer is None else initializer)
        with owned_by(self):
            self._variables.append(
                Variable(make, shape, dtype or self.dtype, False, False, name=name)
            )
        return self._variables[-1]

    def add_weight(
        self,
        shape: Any = (),
        initializer: Any = None,
        dtype: DTypeLike = None,
        name: str | None = None,
    ) -> Variable:
        """Like `add_variable`, by default a scalar. As in Keras 2, the name may come first."""
        if isinstance(shape, str):
            name, shape = shape, ()
        return self.add_variable(shape, initializer, dtype, name=name)

    @property
    def variables(self) -> list[Variable]:
        """The metric's state, with that of the metrics among its attributes."""
        check_initialized(self, "_variables")
        found = dict.fromkeys(self._variables)
        for leaf in nest.leaves(vars(self)):
            if isinstance(leaf, Metric):
                found |= dict.fromkeys(leaf.variables)
            elif isinstance(leaf, Variable):
                found[leaf] = None
        return list(found)

    def update_state(self, *args: Any, **kwargs: Any) -> None:
        """Take one more batch into account."""
        raise NotImplementedError(f"{type(self).__name__} needs an `update_state` method.")

    def result(self) -> Any:
        """Return the metric over all batches since the last reset."""
        raise NotImplementedError(f"{type(self).__name__} needs a `result` method.")

    def reset_state(self) -> None:
        """Forget all batches. `fit` calls this before each epoch and each validation."""
        for variable in self.variables:
            variable.assign(ops.zeros(variable.shape, variable.dtype))

    def reset_states(self) -> None:
        """Keras 2's spelling of `reset_state`."""
        # An override under this name stands for both names, and must not get itself from `super`.
        methods = (vars(cls).get("reset_state") for cls in type(self).__mro__)
        next(each for each in methods if each and each.__name__ != "reset_states")(self)

    def stateless_update_state(
        self, metric_variables: Sequence[TensorLike], *args: Any, **kwargs: Any
    ) -> list[Tensor]:
        """Return what `variables` would be after one more batch, starting from these values."""
        with Substitution() as scope:
            scope.give(self.variables, metric_variables)
            self.update_state(*args, **kwargs)
            return [variable.value for variable in self.variables]

    def stateless_result(self, metric_variables: Sequence[TensorLike]) -> Any:
        """Return the result for these values of `variables`."""
        with Substitution() as scope:
            scope.give(self.variables, metric_variables)
            return self.result()

    def stateless_reset_state(self) -> list[Tensor]:
        """Return the values that `variables` start with."""
        with Substitution():
            self.reset_state()
            return [variable.value for variable in self.variables]

    def __directions__(self) -> dict[str, str | None]:
        """Say for each name in the logs whether its "min" or its "max" is best, if known."""
        return {self.name: self.__best_is__}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self.update_state(*args, **kwargs)
        return self.result()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} name={self.name}>"


def element_weights(
    values: Tensor, y_pred: Nest, sample_weight: TensorLike, dtype: DTypeLike
) -> Tensor:
    """Return what each of `values` counts for: its sample's weight, or 0 if it is padding."""
    weights = ops.ones(values.shape, dtype)
    if sample_weight is not None:
        weights = weights * along_first_axes(sample_weight, weights)
    mask = combined_mask(weights, y_pred)
    return weights if mask is None else weights * mask


class Sum(Metric):
    """The sum of all values, each times its `sample_weight`.

    >>> deepkit.metrics.Sum()([1.0, 3.0])
    Tensor(4.)
    """

    def __init__(self, name: str = "sum", dtype: DTypeLike = None) -> None:
        super().__init__(dtype, name)
        self.total = self.add_variable((), "zeros", name="total")

    def update_state(self, values: TensorLike, sample_weight: TensorLike = None) -> None:
        values = ops.cast(values, self.dtype)
        if sample_weight is not None:
            values = values * along_first_axes(sample_weight, values)
        self.total.assign_add(ops.sum(values))

    def result(self) -> Tensor:
        return self.total.value


class Mean(Metric):
    """The mean over samples, weighted by `sample_weight`. A sample's values are averaged first.

    >>> deepkit.metrics.Mean()([1.0, 5.0], sample_weight=[3.0, 1.0])
    Tensor(2.)
    """

    def __init__(self, name: str | None = "mean", dtype: DTypeLike = None) -> None:
        super().__init__(dtype, name)
        self.total = self.add_variable((), "zeros", name="total")
        self.count = self.add_variable((), "zeros", name="count")

    def update_state(self, values: TensorLike, sample_weight: TensorLike = None) -> None:
        values = ops.cast(values, self.dtype)
        samples: Any = len(values) if values.ndim else 1
        if not values.ndim and sample_weight is None and (part := current_share.get()):
            samples = part.weight  # one number for a batch, of which this process has seen a part
        share = samples / max(values.size, 1)  # of its sample, for each value
        if sample_weight is not None:
            weights = ops.broadcast_to(along_first_axes(sample_weight, values), values.shape)
            values, samples = values * weights, ops.sum(weights) * share
        self.total.assign_add(ops.sum(values) * share)
        self.count.assign_add(samples)

    def result(self) -> Tensor:
        return ops.divide_no_nan(self.total, self.count)


class MeanMetricWrapper(Mean):
    """The mean over samples of `fn(y_true, y_pred, **kwargs)`. Padded steps don't count.

    >>> deepkit.metrics.MeanMetricWrapper(lambda y, p: p - y)([1.0, 1.0], [2.0, 4.0])
    Tensor(2.)
    """

    def __init__(
        self, fn: Function, name: str | None = None, dtype: DTypeLike = None, **kwargs: Any
    ) -> None:
        super().__init__(name, dtype)
        is_loss = isinstance(fn, str) and fn in LOSSES.entries  # the function, not the metric
        self.fn, self._options = LOSSES.get(fn) if is_loss else _find(fn), tuple(kwargs)
        for option, value in kwargs.items():
            setattr(self, option, value)
        if self.fn in LOSSES.entries.values() or isinstance(self.fn, Loss):
            self.__best_is__ = self.__best_is__ or "min"
        elif self.fn in REGISTRY.entries.values():
            self.__best_is__ = "max"

    def update_state(  # type: ignore[override]
        self, y_true: TensorLike, y_pred: TensorLike, sample_weight: TensorLike = None
    ) -> None:
        options = {name: getattr(self, name) for name in self._options}
        measure = functools.partial(self.fn, **options)
        pair = nest.map_arrays(as_tensor, y_true), nest.map_arrays(as_tensor, y_pred)
        if not (is_built_in(self.fn) or isinstance(self.fn, Loss)):
            pair = for_users_code(self, measure, *pair)[:2]
        values = as_tensor(measure(*pair))
        values = values if is_float(values.dtype) else values.astype(self.dtype)
        mask = combined_mask(values, y_pred)
        if mask is not None:
            values = ops.where(mask > 0, values, 0)
            weights = 1 if sample_weight is None else along_first_axes(sample_weight, values)
            sample_weight = mask * weights
        if not values.ndim and isinstance(y_pred, Tensor) and y_pred.ndim:
            values = ops.broadcast_to(values, y_pred.shape[:1])  # a batch counts by its size
        super().update_state(values, sample_weight)

    def get_config(self) -> Config:
        if type(self) is not MeanMetricWrapper:
            return super().get_config()
        options = {name: getattr(self, name) for name in self._options}
        return {"name": self.name, "dtype": self.dtype, "fn": as_plain(self.fn, True), **options}


def get(identifier: Any) -> Any:
    """Return the metric of that name, or a function or a metric as it is. A loss will do too.

    >>> deepkit.metrics.get("mae").name
    'mean_absolute_error'
    """
    found = _find(identifier)
    if isinstance(identifier, str) and inspect.isfunction(found) and is_built_in(found):
        # A name that a function shares with a class means the class.
        classes = (each for each in REGISTRY.entries.values() if isinstance(each, type))
        return next((cls() for cls in classes if snake_case(cls.__name__) == identifier), found)
    return found


def _find(identifier: Any) -> Any:
    name = identifier.get("class_name") if isinstance(identifier, dict) else identifier
    if name == "function":  # of a loss's function and the metric of the same name, the function
        name = identifier["config"]
        if name in LOSSES.entries:
            return LOSSES.get_callable(identifier)
    of_losses = isinstance(identifier, dict) and identifier.get("module") == LOSSES.module
    if of_losses or (isinstance(name, str) and name in LOSSES.entries.keys() - REGISTRY.entries):
        return LOSSES.get_callable(identifier)
    return REGISTRY.get_callable(identifier)


def deserialize(config: Identifier, custom_objects: CustomObjects = None) -> Any:
    """Make the metric that `serialize` described. `custom_objects` names your own."""
    with custom_object_scope(custom_objects):
        return get(config)
