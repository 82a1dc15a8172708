"""Several optimizers for one model, each with its share of the weights."""

from __future__ import annotations

import collections
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, Sequence
from typing import Any

from deepkit.configs.configurable import Configurable, serialize
from deepkit.configs.registry import Config
from deepkit.core.errors import warn
from deepkit.core.tensor import TensorLike
from deepkit.core.variable import Transaction, Variable
from deepkit.optimizers.gradients import checked_gradients
from deepkit.optimizers.loss_scaling import LossScaleOptimizer
from deepkit.optimizers.optimizer import REGISTRY, Optimizer
from deepkit.optimizers.searching import Searching

_NO_RATE = "A MultiOptimizer has no learning rate. Each of its `optimizers` has its own."


def checked_pattern(pattern: Any) -> str:
    """Return a regular expression for weights' paths."""
    try:
        if isinstance(pattern, str) and re.compile(pattern):
            return pattern
        reason = "it isn't text"
    except re.error as error:
        reason = str(error)
    raise ValueError(
        f"{pattern!r} isn't a pattern for weights' paths: {reason}. Write a regular expression, "
        "such as '.*encoder/.*'."
    )


def _checked_member(optimizer: Any, what: str) -> Optimizer:
    if not isinstance(optimizer, Optimizer):
        raise ValueError(f"{what} must be an optimizer, such as `Adam()`, but got {optimizer!r}.")
    if isinstance(optimizer, (MultiOptimizer, LossScaleOptimizer, Searching)):
        raise ValueError(
            f"{what} can't be a {type(optimizer).__name__}, which needs all weights to itself. "
            "Use one such as `SGD` or `Adam`."
        )
    return optimizer


class OptimizerMap(Configurable, MutableMapping[str, Optimizer]):
    """Says which optimizer a weight gets, by its `path`.

    A key is a path, or a regular expression for whole paths. The very path comes first, then the
    one pattern that fits, then `default_optimizer`.

    >>> chosen = deepkit.optimizers.OptimizerMap(deepkit.optimizers.SGD(name="rest"))
    >>> chosen["encoder/.*"] = deepkit.optimizers.Adam(name="slow")
    >>> chosen["encoder/dense/kernel"].name, chosen["head/kernel"].name
    ('slow', 'rest')
    """

    __registry__ = REGISTRY

    def __init__(
        self, default_optimizer: Optimizer, optimizer_map: Mapping[str, Optimizer] | None = None
    ) -> None:
        if not isinstance(default_optimizer, Optimizer) or not isinstance(
            optimizer_map or {}, Mapping
        ):
            raise TypeError(
                "OptimizerMap takes an optimizer and then a dict, as in `OptimizerMap(SGD(), "
                f"{{'.*encoder/.*': Adam()}})`, but got {default_optimizer!r} and "
                f"{optimizer_map!r}."
            )
        self.default_optimizer = _checked_member(default_optimizer, "`default_optimizer`")
        self._entries: dict[str, Optimizer] = {}
        self.update(optimizer_map or {})

    def __call__(self, variable: Variable) -> Optimizer:
        return self[variable.path]

    def __getitem__(self, path: str) -> Optimizer:
        keys = [path] if path in self else [key for key in self if re.fullmatch(key, path)]
        if len(keys) > 1:
            raise ValueError(f"{path!r} fits all of {keys}. Narrow them, so that only one does.")
        return self._entries[keys[0]] if keys else self.default_optimizer

    def __setitem__(self, key: str, optimizer: Optimizer) -> None:
        if checked_pattern(key) in self:
            raise ValueError(f"{key!r} has an optimizer already. To replace it, `del` it first.")
        self._entries[key] = _checked_member(optimizer, f"The value for {key!r}")

    def __delitem__(self, key: str) -> None:
        del self._entries[key]

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def get_config(self) -> Config:
        uses = collections.Counter([self.default_optimizer, *self.values()])

        def described(optimizer: Optimizer) -> Config:
            mark = {"shared_object_id": id(optimizer)} if uses[optimizer] > 1 else {}
            return serialize(optimizer) | mark

        entries = {key: described(optimizer) for key, optimizer in self.items()}
        return {"default_optimizer": described(self.default_optimizer), "optimizer_map": entries}


class MultiOptimizer(Optimizer):
    """Hands each weight to the optimizer that `optimizer_map(weight)` returns.

    That is an `OptimizerMap` or any function, and it is asked once for each weight. `optimizers`
    lists the answers. Each clips, decays and averages its own weights; only `loss_scale_factor` is
    the same for all.

    >>> from deepkit.optimizers import SGD, MultiOptimizer, OptimizerMap
    >>> kernel, bias = deepkit.Variable(1.0, name="kernel"), deepkit.Variable(1.0, name="bias")
    >>> optimizer = MultiOptimizer(OptimizerMap(SGD(0.25), {"bias": SGD(0.5)}))
    >>> optimizer.apply([1.0, 1.0], [kernel, bias])
    >>> float(kernel), float(bias)
    (0.75, 0.5)
    """

    def __init__(
        self,
        optimizer_map: Callable[[Variable], Optimizer],
        loss_scale_factor: float | None = None,
        name: str | None = None,
    ) -> None:
        if not callable(optimizer_map):
            raise TypeError(
                "`optimizer_map` must be an `OptimizerMap`, or a function from a weight to its "
                f"optimizer, but got {optimizer_map!r}."
            )
        self.optimizers: list[Optimizer] = []
        super().__init__(0.0, loss_scale_factor=loss_scale_factor, name=name)
        self.optimizer_map = optimizer_map
        self._owners: dict[Variable, Optimizer] = {}
        if isinstance(optimizer_map, OptimizerMap):
            for optimizer in (*optimizer_map.values(), optimizer_map.default_optimizer):
                self._take_on(optimizer)

    def _take_on(self, optimizer: Optimizer) -> Optimizer:
        if optimizer not in self.optimizers:
            self.optimizers = [*self.optimizers, optimizer]
            optimizer.loss_scale_factor = self.loss_scale_factor
            if any(self._undecayed):
                optimizer.exclude_from_weight_decay(*self._undecayed)
        return optimizer

    def _shares(self, weights: Iterable[Variable]) -> dict[Optimizer, list[Variable]]:
        shares = collections.defaultdict(list)
        for weight in weights:
            shares[self._owners[weight]].append(weight)
        return shares

    @property
    def learning_rate(self) -> Any:
        """Raises: each of `optimizers` has its own."""
        raise AttributeError(_NO_RATE)

    @learning_rate.setter
    def learning_rate(self, rate: Any) -> None:
        if hasattr(self, "optimizer_map"):  # before that, it is the base class that sets it
            raise AttributeError(_NO_RATE)

    lr = learning_rate

    @property
    def loss_scale_factor(self) -> Any:
        """What `scale_loss` multiplies by, and each of `optimizers` divides by."""
        return self._loss_scale_factor

    @loss_scale_factor.setter
    def loss_scale_factor(self, factor: float | None) -> None:
        self._loss_scale_factor = factor
        for optimizer in self.optimizers:
            optimizer.loss_scale_factor = factor

    @property
    def variables(self) -> list[Variable]:
        """The step count, a zero where Keras' files have a rate, and those of each optimizer."""
        return [*super().variables, *(v for each in self.optimizers for v in each.variables)]

    def build(self, variables: Iterable[Variable]) -> None:
        """Find each weight's optimizer, and build that for its share."""
        variables = list(variables)
        for weight in variables:
            if weight not in self._owners:
                what = f"What `optimizer_map` returns for {weight.path!r}"
                owner = _checked_member(self.optimizer_map(weight), what)
                self._owners[weight] = self._take_on(owner)
        for optimizer, share in self._shares(variables).items():
            if any(weight not in optimizer._weights for weight in share):
                optimizer._make_room(share)
        if not self.built and isinstance(self.optimizer_map, OptimizerMap):
            _warn_of_idle_keys(self.optimizer_map, [weight.path for weight in variables])
        super().build(variables)

    def apply(
        self, grads: Sequence[TensorLike], trainable_variables: Iterable[Variable] | None = None
    ) -> None:
        """Take one step with each optimizer that has some of these weights."""
        variables = list(self._weights if trainable_variables is None else trainable_variables)
        gradients = checked_gradients(list(grads), variables)
        if any(variable not in self._weights for variable in variables):
            self._make_room(variables)
        with Transaction():
            for optimizer, share in self._shares(gradients).items():
                optimizer.apply([gradients[weight] for weight in share], share)
            self._calls.assign_add(1)

    def exclude_from_weight_decay(
        self, var_list: Iterable[Variable] | None = None, var_names: Iterable[str] | None = None
    ) -> None:
        """Have each optimizer spare these weights, and those whose names match these patterns."""
        super().exclude_from_weight_decay(var_list, var_names)
        for optimizer in self.optimizers:
            optimizer.exclude_from_weight_decay(*self._undecayed)

    def finalize_variable_values(self, var_list: Iterable[Variable]) -> None:
        """Give the weights of the optimizers with `use_ema` their running means."""
        for optimizer, share in self._shares(w for w in var_list if w in self._owners).items():
            optimizer.finalize_variable_values(share)


def _warn_of_idle_keys(keys: Iterable[str], paths: list[str]) -> None:
    idle = [key for key in keys if not any(key == p or re.fullmatch(key, p) for p in paths)]
    if idle and paths:
        warn(
            f"No trainable weight's path fits {idle} in the OptimizerMap. A key must match a whole "
            f"path, such as {paths[0]!r}."
        )


def by_rate_name(optimizer: Any) -> dict[str, Any]:
    """Return the optimizer, or those inside a MultiOptimizer, by the name of its rate in logs."""
    inner = getattr(optimizer, "inner_optimizer", optimizer)
    if not isinstance(inner, MultiOptimizer):
        return {"learning_rate": optimizer}
    named: dict[str, Any] = {}
    for each in inner.optimizers:
        name = f"learning_rate_{each.name}"
        named[f"{name}_{len(named)}" if name in named else name] = each
    return named
