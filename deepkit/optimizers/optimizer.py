"""What all optimizers share: slots, the learning rate, clipping, weight decay and averaging."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from deepkit import initializers, ops
from deepkit.configs.arguments import integer, number
from deepkit.configs.configurable import Configurable, as_plain, is_built_in, unique_name
from deepkit.configs.registry import (
    Config,
    CustomObjects,
    Identifier,
    Registry,
    custom_object,
    custom_object_scope,
)
from deepkit.core import nest
from deepkit.core.dtypes import DTypeLike, widened
from deepkit.core.errors import Absent, reject_unknown
from deepkit.core.graph import on_behalf_of
from deepkit.core.levels import outside_levels
from deepkit.core.phase import owned_by
from deepkit.core.tensor import Shape, Tensor, TensorLike
from deepkit.core.variable import Substitution, Transaction, Variable
from deepkit.core.watched import defaults
from deepkit.ops.conversion import as_tensor
from deepkit.ops.reducing.collectives import all_mean
from deepkit.optimizers import schedules
from deepkit.optimizers.gradients import checked_bounds, checked_gradients, clip_norms, clip_values
from deepkit.optimizers.schedules import LearningRate

REGISTRY = Registry("optimizer", "keras.optimizers")

Change = tuple[Tensor, Sequence[Tensor]]  # what to subtract from a weight; its slots' new values

_OF_THE_BASE = ("_calls", "_rate", "_slots", "_variables", "_undecayed")


def _optional(check: Any, name: str, value: object, *bounds: Any) -> Any:
    return None if value is None else check(name, value, *bounds)


def checked_epsilon(epsilon: float | None) -> float:
    """Return the guard against dividing by zero. None is Keras 2's way to ask for the default."""
    return defaults.epsilon if epsilon is None else number("epsilon", epsilon)


class Optimizer(Configurable, unwatched="build"):
    """The base class. A subclass names its `slots` and defines `change`.

    One step goes: divide by `loss_scale_factor`; average over `gradient_accumulation_steps`; clip
    each gradient's norm (`clipnorm`), the norm of all (`global_clipnorm`) or each element
    (`clipvalue`, a limit or `(low, high)`); shrink weights by `weight_decay * learning_rate`;
    subtract the change; apply constraints. With `use_ema`, `fit` ends on a running mean of the
    weights.

    `learning_rate` is a number, a schedule, or a function of no arguments. Keras 2's `decay`
    divides it by `1 + decay * iterations`.

    >>> class SignDescent(deepkit.optimizers.Optimizer):
    ...     def change(self, gradient, rate, step):
    ...         return rate * ops.sign(gradient), ()
    >>> w = deepkit.Variable(1.0)
    >>> SignDescent(0.25).apply_gradients([(40.0, w)])
    >>> w.value
    Tensor(0.75)
    """

    minimize = Absent("Take gradients with a `GradientTape`, and pass them to `apply_gradients`.")

    __registry__ = REGISTRY

    slots: tuple[str, ...] = ()  # one variable of each name for each weight, starting at zero
    _sees_weight = False  # whether `change` gets the weight itself, after its slots

    def __init__(
        self,
        learning_rate: LearningRate,
        weight_decay: float | None = None,
        clipnorm: float | None = None,
        clipvalue: float | tuple[float | None, float | None] | None = None,
        global_clipnorm: float | None = None,
        use_ema: bool = False,
        ema_momentum: float = 0.99,
        ema_overwrite_frequency: int | None = None,
        loss_scale_factor: float | None = None,
        gradient_accumulation_steps: int | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        learning_rate = kwargs.pop("lr", learning_rate)  # Keras 2's spelling
        self.decay = number("decay", kwargs.pop("decay", None) or 0.0)
        reject_unknown(self, kwargs)
        if sum(limit is not None for limit in (clipnorm, clipvalue, global_clipnorm)) > 1:
            raise ValueError("Set only one of `clipnorm`, `clipvalue` and `global_clipnorm`.")
        self.name = name or unique_name(type(self).__name__)
        self.weight_decay = _optional(number, "weight_decay", weight_decay)
        self.clipnorm = _optional(number, "clipnorm", clipnorm)
        self.clipvalue = checked_bounds(clipvalue)
        self.global_clipnorm = _optional(number, "global_clipnorm", global_clipnorm)
        self.use_ema, self.ema_momentum = use_ema, number("ema_momentum", ema_momentum, 0, 1)
        self.ema_overwrite_frequency = _optional(
            integer, "ema_overwrite_frequency", ema_overwrite_frequency
        )
        self.loss_scale_factor = _optional(number, "loss_scale_factor", loss_scale_factor)
        self.gradient_accumulation_steps = _optional(
            integer, "gradient_accumulation_steps", gradient_accumulation_steps, 2
        )
        self.built = False
        self._weights: dict[Variable, int] = {}
        self._slots: dict[tuple[Variable, str], Variable] = {}
        self._variables: list[Variable] = []
        self._undecayed: tuple[list[Variable], list[str]] = ([], [])
        with owned_by(self):
            self._calls = Variable(0, dtype="int32", trainable=False, name="iteration")
            self._rate = Variable(0.0, trainable=False, name="learning_rate")
        self._schedule: Any = None
        self.learning_rate = learning_rate

    # What a subclass defines

    def change(self, gradient: Tensor, rate: Tensor, step: Tensor, *slots: Any) -> Change:
        """Return what to subtract from a weight, and its slots' new values. `step` starts at 1."""
        raise NotImplementedError(f"{type(self).__name__} needs a `change` method.")

    def update_step(self, gradient: Tensor, variable: Variable, learning_rate: TensorLike) -> None:
        """Update one weight. Optimizers written for Keras override this rather than `change`."""
        slots = [self._slot(variable, name) for name in self.slots]
        seen = [
            gradient,
            learning_rate,
            self.iterations + 1,
            *slots,
            *[variable] * self._sees_weight,
        ]
        # In 16 bits, a rule's 0.999 might be 1.
        change, new_values = self.change(*(as_tensor(x, widened(variable.dtype)) for x in seen))
        for slot, value in zip(slots, new_values, strict=True):
            slot.assign(value)
        variable.assign_sub(change)

    # State

    @property
    def learning_rate(self) -> Any:
        """The rate of the next step: a variable, or the value that a schedule gives now."""
        if self._schedule is None:
            return self._rate
        if isinstance(self._schedule, schedules.LearningRateSchedule):
            return as_tensor(self._schedule(self._calls.value))
        return as_tensor(self._schedule())

    @learning_rate.setter
    def learning_rate(self, rate: Any) -> None:
        rate = schedules.deserialize(rate) if isinstance(rate, dict) else rate
        if callable(rate):
            self._schedule = rate
        elif self._schedule is not None:
            raise TypeError(
                "This optimizer follows a schedule, so its learning rate can't also be set. Make "
                "it with a number as `learning_rate`, or leave the rate to the schedule."
            )
        else:
            self._rate.assign(rate if hasattr(rate, "dtype") else number("learning_rate", rate))

    lr = learning_rate  # Keras 2's spelling

    @property
    def iterations(self) -> Any:
        """The number of updates so far."""
        steps = self.gradient_accumulation_steps
        return self._calls // steps if steps else self._calls

    @property
    def variables(self) -> list[Variable]:
        """The step count, the learning rate unless it follows a schedule, and all slots."""
        slots = [self._slots[key] for key in self._slot_order() if key in self._slots]
        rate = [self._rate] * (self._schedule is None)
        return list(dict.fromkeys([self._calls, *rate, *slots, *self._variables, *self._own()]))

    def _own(self) -> list[Variable]:
        """Return the variables that a user's subclass keeps in attributes."""
        names = () if is_built_in(type(self)) else (n for n in vars(self) if n not in _OF_THE_BASE)
        leaves = nest.leaves([vars(self)[name] for name in names])
        return [x for x in leaves if isinstance(x, Variable) and x not in self._weights]

    def set_weights(self, weights: Sequence[TensorLike]) -> None:
        """Give `variables` these values. The optimizer must have been built."""
        variables = self.variables
        if len(weights) != len(variables):
            raise ValueError(
                f"{type(self).__name__} has {len(variables)} variables, but got {len(weights)} "
                "values. Call `optimizer.build(model.trainable_weights)` first, for the same "
                "weights that these values belong to."
            )
        with Transaction():
            for variable, value in zip(variables, weights, strict=True):
                variable.assign(value)

    def build(self, variables: Iterable[Variable]) -> None:
        """Make the slots for these weights. The first step does so if nobody has."""
        given = dict.fromkeys(variables)
        # After unfreezing, take the order that a new optimizer would have, as a saved file must.
        order = given if given.keys() >= self._weights.keys() else {**self._weights, **given}
        self._weights = {variable: place for place, variable in enumerate(order)}
        for variable, name in self._slot_order():
            self._slot(variable, name)
        self.built = True

    def _slot_order(self) -> list[tuple[Variable, str]]:
        averages = ("average",) * self.use_ema
        sums = ("gradient_accumulator",) * bool(self.gradient_accumulation_steps)
        groups = (averages, sums, *self._slot_groups())
        return [(w, name) for names in groups for w in self._weights for name in names]

    def _slot_groups(self) -> list[tuple[str, ...]]:
        """Slots are listed group by group, and in a group weight by weight, as in Keras' files."""
        return [self.slots]

    def _slot(self, variable: Variable, name: str) -> Variable:
        if (variable, name) not in self._slots:
            self._slots[variable, name] = self._new_slot(variable, name)
        return self._slots[variable, name]

    def _new_slot(self, variable: Variable, name: str) -> Variable:
        return self.add_variable_from_reference(variable, name)

    def add_variable(
        self,
        shape: Shape,
        initializer: Identifier = "zeros",
        dtype: DTypeLike = None,
        *,
        name: str | None = None,
    ) -> Variable:
        """Make a variable that belongs to the optimizer's state."""
        with owned_by(self):
            variable = Variable(initializers.get(initializer), shape, dtype, False, name=name)
        self._variables.append(variable)
        return variable

    def add_variable_from_reference(
        self,
        reference_variable: Variable,
        name: str | None = None,
        initializer: Identifier = "zeros",
    ) -> Variable:
        """Make a variable of the optimizer's state that is shaped like a weight."""
        like = reference_variable
        name = f"{like.path.replace('/', '_')}_{name or 'slot'}"
        return self.add_variable(like.shape, initializer, like.dtype, name=name)

    def add_optimizer_variables(
        self, trainable_variables: Iterable[Variable], name: Any, initializer: Identifier = "zeros"
    ) -> Any:
        """Return a list with a new variable for each weight; for several names, a list for each."""
        names = [name] if isinstance(name, str) else list(name)
        starts = (
            initializer if isinstance(initializer, (list, tuple)) else [initializer] * len(names)
        )
        lists: tuple[list[Variable], ...] = tuple([] for _ in names)
        for weight in trainable_variables:
            for made, each, start in zip(lists, names, starts, strict=True):
                made.append(self.add_variable_from_reference(weight, each, start))
        return lists[0] if isinstance(name, str) else lists

    # Optimizers written for Keras call these with the variable first.
    assign = staticmethod(Variable.assign)
    assign_add, assign_sub = staticmethod(Variable.assign_add), staticmethod(Variable.assign_sub)

    def _get_variable_index(self, variable: Variable) -> int:
        """A weight's place among those given to `build`. Optimizers written for Keras use it."""
        return self._weights[variable]

    def exclude_from_weight_decay(
        self, var_list: Iterable[Variable] | None = None, var_names: Iterable[str] | None = None
    ) -> None:
        """Spare these weights from `weight_decay`, and those whose names match these patterns."""
        self._undecayed = list(var_list or ()), list(var_names or ())

    def get_config(self) -> Config:
        config = super().get_config()
        if "learning_rate" in config:
            config["learning_rate"] = as_plain(self._schedule or self._rate)
        return config | {"decay": self.decay} if self.decay else config

    # A step

    def scale_loss(self, loss: Any) -> Any:
        """Return `loss * loss_scale_factor`, which `apply` takes out of the gradients again."""
        return loss * self.loss_scale_factor if self.loss_scale_factor else loss

    def apply_gradients(self, grads_and_vars: Iterable[tuple[Any, Variable]]) -> None:
        """Take one step, given pairs of a gradient and its weight."""
        pairs = list(grads_and_vars)
        self.apply([gradient for gradient, _ in pairs], [variable for _, variable in pairs])

    def apply(
        self, grads: Sequence[TensorLike], trainable_variables: Iterable[Variable] | None = None
    ) -> None:
        """Take one step, given the gradients and their weights (by default, those of `build`)."""
        variables = list(self._weights if trainable_variables is None else trainable_variables)
        gradients = checked_gradients(list(grads), variables)
        if any(variable not in self._weights for variable in variables):
            self._make_room(variables)
        gradients = dict(zip(gradients, all_mean(*gradients.values()), strict=True))
        if self.loss_scale_factor:
            gradients = {w: gradient / self.loss_scale_factor for w, gradient in gradients.items()}
        with Transaction():
            if self.gradient_accumulation_steps:
                self._accumulate(gradients, self.gradient_accumulation_steps)
            else:
                self._update(gradients)
            if self.use_ema:
                self._average(list(gradients))
            for variable in gradients:
                if variable.constraint is not None:
                    variable.assign(variable.constraint(variable.value))
            self._calls.assign_add(1)

    def stateless_apply(
        self,
        optimizer_variables: Sequence[TensorLike],
        grads: Sequence[TensorLike],
        trainable_variables: Any,
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Return the weights and `variables` after a step from these values. Nothing changes."""
        if not self.built:
            raise ValueError("Call `optimizer.build(model.trainable_weights)` first.")
        weights, state = list(self._weights), self.variables
        with Substitution() as scope:
            scope.give(weights, trainable_variables)
            scope.give(state, optimizer_variables)
            self.apply(grads)
            return [each.value for each in weights], [each.value for each in state]

    def _make_room(self, variables: list[Variable]) -> None:
        if self.built and not is_built_in(type(self).build):
            unknown = [variable.path for variable in variables if variable not in self._weights]
            raise ValueError(
                f"This {type(self).__name__} was built without the weights {unknown}. Make a new "
                "optimizer for them, or call `build` with all weights before the first step."
            )
        with outside_levels():
            self.build(variables)
            Optimizer.build(self, variables)  # in case the subclass didn't

    def _accumulate(self, gradients: dict[Variable, Tensor], steps: int) -> None:
        is_due = (self._calls + 1) % steps == 0
        totals = {w: self._slot(w, "gradient_accumulator") + g for w, g in gradients.items()}
        with only_if(is_due):
            self._update({variable: total / steps for variable, total in totals.items()})
        for variable, total in totals.items():
            self._slot(variable, "gradient_accumulator").assign(ops.where(is_due, 0, total))

    def _update(self, gradients: dict[Variable, Tensor]) -> None:
        rate = as_tensor(self.learning_rate)
        if self.decay:
            rate = rate / (1 + self.decay * ops.cast(self.iterations, "float32"))
        for variable, gradient in zip(gradients, self._clipped([*gradients.values()]), strict=True):
            if (decay := self._decay_of(variable)) and self._decays(variable):
                variable.assign_sub(variable * (decay * rate.astype(variable.dtype)))
            with on_behalf_of(self.name):
                self.update_step(gradient, variable, rate)

    def _clipped(self, gradients: list[Tensor]) -> list[Tensor]:
        if self.clipvalue:
            return clip_values(gradients, self.clipvalue)
        if limit := self.clipnorm or self.global_clipnorm:
            return clip_norms(gradients, limit, together=not self.clipnorm)
        return gradients

    def _decay_of(self, variable: Variable) -> float | None:
        return self.weight_decay

    def _decays(self, variable: Variable) -> bool:
        spared, patterns = self._undecayed
        by_name = any(re.search(pattern, variable.name) for pattern in patterns)
        return not by_name and all(variable is not other for other in spared)

    def _average(self, variables: list[Variable]) -> None:
        for variable in variables:
            momentum = (self.iterations > 0).astype(variable.dtype) * self.ema_momentum
            average = self._slot(variable, "average")
            average.assign(momentum * average + (1 - momentum) * variable)
        if self.ema_overwrite_frequency:
            with only_if((self.iterations + 1) % self.ema_overwrite_frequency == 0):
                self.finalize_variable_values(variables)

    def finalize_variable_values(self, var_list: Iterable[Variable]) -> None:
        """With `use_ema`, give these weights their running means. `fit` does so at its end."""
        for variable in var_list if self.use_ema else ():
            if (variable, "average") in self._slots:
                variable.assign(self._slots[variable, "average"])


@contextlib.contextmanager
def only_if(condition: Tensor) -> Iterator[None]:
    """Keep the block's assignments only if `condition` holds, which a trace can't know yet."""
    with Transaction() as block:
        yield
        writes, block.writes = block.writes, {}
    for variable, value in writes.items():
        variable.assign(ops.where(condition, value, variable))


def _spelt_right(name: str) -> str:
    """Optimizers' names match in any letter case."""
    if name in REGISTRY.entries or custom_object(name):
        return name
    return next((known for known in REGISTRY.entries if known.lower() == name.lower()), name)


def get(identifier: Any) -> Any:
    """Return the optimizer of that name with its defaults, or an optimizer or None as it is.

    >>> type(deepkit.optimizers.get("adam")).__name__
    'Adam'
    """
    if isinstance(identifier, str):
        identifier = _spelt_right(identifier)
    elif isinstance(identifier, dict) and isinstance(identifier.get("class_name"), str):
        identifier = identifier | {"class_name": _spelt_right(identifier["class_name"])}
    found = REGISTRY.get(identifier)
    if not isinstance(found, Optimizer | None):
        raise TypeError(
            f"`optimizer` must be a name such as 'adam' or a deepkit optimizer, but got {found!r}."
        )
    return found


def deserialize(config: Identifier, custom_objects: CustomObjects = None) -> Optimizer:
    """Make the optimizer that `serialize` described. `custom_objects` names your own classes."""
    with custom_object_scope(custom_objects):
        return get(config)
