"""Loss scaling, which keeps float16's small gradients from becoming zero."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from deepkit import ops
from deepkit.configs.arguments import integer, number
from deepkit.configs.configurable import is_built_in, serialize, unique_name
from deepkit.configs.registry import Config
from deepkit.core.errors import warn
from deepkit.core.tensor import TensorLike
from deepkit.core.variable import Transaction, Variable
from deepkit.ops.conversion import as_float
from deepkit.ops.reducing.collectives import all_mean
from deepkit.optimizers.gradients import checked_gradients
from deepkit.optimizers.optimizer import Optimizer, get, only_if
from deepkit.optimizers.searching import Searching

if TYPE_CHECKING:
    from deepkit.models.model import Model

# Older files list these for the wrapper too.
_IDLE = dict.fromkeys(["weight_decay", "clipnorm", "global_clipnorm", "clipvalue"])
_IDLE |= dict.fromkeys(["ema_overwrite_frequency", "loss_scale_factor"])
_IDLE |= {"gradient_accumulation_steps": None, "use_ema": False, "ema_momentum": 0.99}
_IDLE |= {"dynamic": True}
_SMALLEST_SCALE, _LARGEST_SCALE = 2.0**-100, 2.0**100  # from 0 or infinity there is no way back


class LossScaleOptimizer(Optimizer):
    """Multiplies the loss by a scale, and gives `inner_optimizer` the gradients divided by it.

    A step with an infinite or NaN gradient is skipped, and halves the scale. After
    `dynamic_growth_steps` good steps in a row, the scale doubles (Micikevicius and others, 2018).
    `compile` adds this under "mixed_float16". Attributes such as `learning_rate` are the inner
    optimizer's.

    >>> optimizer = deepkit.optimizers.LossScaleOptimizer(deepkit.optimizers.SGD(0.5), 8.0)
    >>> w = deepkit.Variable(1.0)
    >>> optimizer.apply([np.inf], [w])
    >>> w.item(), optimizer.dynamic_scale.item()
    (1.0, 4.0)
    >>> optimizer.apply([deepkit.grad(optimizer.scale_loss)(1.0)], [w])
    >>> w.item()
    0.5
    """

    def __init__(
        self,
        inner_optimizer: Optimizer,
        initial_scale: float = 2.0**15,
        dynamic_growth_steps: int = 2000,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        for key, value in kwargs.items():
            if _IDLE.get(key, self) != value:
                raise ValueError(f"LossScaleOptimizer has no `{key}`. Give it to the inner one.")
        inner = get(inner_optimizer)
        if isinstance(inner, (LossScaleOptimizer, Searching)):
            raise ValueError(f"A {type(inner).__name__} can't be given a loss scale. Use it as is.")
        scale = number("initial_scale", initial_scale, _SMALLEST_SCALE, _LARGEST_SCALE)
        inner.loss_scale_factor = None  # or it would divide once more
        vars(self).update(
            inner_optimizer=inner,
            initial_scale=scale,
            dynamic_growth_steps=integer("dynamic_growth_steps", dynamic_growth_steps),
            name=name or unique_name(type(self).__name__),
            step_counter=Variable(0, trainable=False, name="step_counter"),
            dynamic_scale=Variable(scale, dtype="float32", trainable=False, name="dynamic_scale"),
            # Keras' files have a place for these two, which its wrapper never uses either.
            _idle=[Variable(0, name="iteration"), Variable(0.0, name="learning_rate")],
        )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "inner_optimizer" not in vars(self):
            raise AttributeError(name)
        return getattr(self.inner_optimizer, name)

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self) or not hasattr(vars(self).get("inner_optimizer"), name):
            super().__setattr__(name, value)
        else:
            setattr(self.inner_optimizer, name, value)

    @property
    def learning_rate(self) -> Any:
        """The inner optimizer's rate."""
        return self.inner_optimizer.learning_rate

    @learning_rate.setter
    def learning_rate(self, rate: Any) -> None:
        self.inner_optimizer.learning_rate = rate

    @property
    def variables(self) -> list[Variable]:
        """The count of good steps and the scale, and then the inner optimizer's variables."""
        own = [self.step_counter, self.dynamic_scale] if self.built else []
        return [*self._idle, *own, *self.inner_optimizer.variables]

    def build(self, variables: Iterable[Variable]) -> None:
        self.inner_optimizer.build(variables := list(variables))
        Optimizer.build(self.inner_optimizer, variables)  # in case a subclass didn't

    def finalize_variable_values(self, var_list: Iterable[Variable]) -> None:
        self.inner_optimizer.finalize_variable_values(var_list)

    def scale_loss(self, loss: Any) -> Any:
        """Return `loss * dynamic_scale`, which `apply` takes out of the gradients again."""
        return as_float(loss) * self.dynamic_scale

    def apply(
        self, grads: Sequence[TensorLike], trainable_variables: Iterable[Variable] | None = None
    ) -> None:
        """Take the inner optimizer's step if all gradients are finite, and adjust the scale."""
        variables = list(self._weights if trainable_variables is None else trainable_variables)
        scale, scaled = self.dynamic_scale.value, checked_gradients(list(grads), variables)
        gradients = {w: gradient / scale for w, gradient in scaled.items()}
        faults = ops.stack([ops.any(~ops.isfinite(each)) for each in gradients.values()])
        is_good = all_mean(ops.any(faults).astype("float32"))[0] == 0  # all processes skip alike
        is_due = is_good & (self.step_counter + 1 >= self.dynamic_growth_steps)
        with Transaction():
            with only_if(is_good):
                self.inner_optimizer.apply([gradients.get(w) for w in variables], variables)
            self.step_counter.assign(ops.where(is_good & ~is_due, self.step_counter + 1, 0))
            factor = ops.where(is_due, 2.0, ops.where(is_good, 1.0, 0.5))
            self.dynamic_scale.assign(ops.clip(scale * factor, _SMALLEST_SCALE, _LARGEST_SCALE))

    def get_config(self) -> Config:
        names = ("name", "initial_scale", "dynamic_growth_steps")
        config = {name: getattr(self, name) for name in names}
        return config | {"inner_optimizer": serialize(self.inner_optimizer)}


def with_loss_scale(optimizer: Optimizer, model: Model) -> Optimizer:
    """Return the optimizer for a model that computes in "mixed_float16"."""
    if isinstance(optimizer, (LossScaleOptimizer, Searching)):
        return optimizer
    # Gradients of a loss that nobody scaled would come out 32,768 times too small.
    step = inspect.unwrap(type(model).train_step)
    names = getattr(getattr(step, "__code__", None), "co_names", ())
    if not is_built_in(step) and {"scale_loss", "train_step"}.isdisjoint(names):
        warn(
            f"{type(model).__name__}.train_step doesn't scale its loss, so small gradients may "
            "become zero in float16. Differentiate `self.optimizer.scale_loss(loss)`, or pass "
            "`auto_scale_loss=False` to `compile`."
        )
        return optimizer
    return LossScaleOptimizer(optimizer, name="loss_scale_optimizer")
