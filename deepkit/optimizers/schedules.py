"""Learning rates that change with the number of steps taken."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from deepkit import ops
from deepkit.configs.arguments import integer, number
from deepkit.configs.configurable import Configurable, serialize
from deepkit.configs.registry import Config, CustomObjects, Registry, custom_object_scope
from deepkit.core.tensor import Readable, Tensor, TensorLike

__all__ = [
    "CosineDecay",
    "CosineDecayRestarts",
    "CycledList",
    "ExponentialDecay",
    "InverseTimeDecay",
    "LearningRateSchedule",
    "PiecewiseConstantDecay",
    "PolynomialDecay",
    "deserialize",
    "serialize",
]

_REGISTRY = Registry("learning rate schedule", "keras.optimizers.schedules")


class LearningRateSchedule(Configurable):
    """The base class. A subclass defines `__call__(step)` in ops; `step` counts from 0.

    >>> class Harmonic(deepkit.optimizers.schedules.LearningRateSchedule):
    ...     def __call__(self, step):
    ...         return 1 / (step + 2)
    >>> deepkit.optimizers.SGD(Harmonic()).learning_rate
    Tensor(0.5)
    """

    __registry__ = _REGISTRY

    def __call__(self, step: TensorLike) -> TensorLike:
        raise NotImplementedError(f"{type(self).__name__} needs a `__call__(step)` method.")


LearningRate = float | LearningRateSchedule | Callable[[], float]


def _positive(name: str, value: object) -> Any:
    if not number(name, value, -math.inf) > 0:
        raise ValueError(f"`{name}` must be above 0, but got {value!r}.")
    return value


def _start(rate: Any) -> Any:
    """A variable, such as `optimizer.learning_rate`, is kept and read at each step."""
    is_scalar = isinstance(rate, Readable) and rate.shape == ()
    return rate if is_scalar else number("initial_learning_rate", rate)


def _rates(values: Sequence[float]) -> list[float]:
    if not len(values):
        raise ValueError("`values` must hold at least one learning rate.")
    return [number("values", value) for value in values]


def _half_cosine(share: Tensor) -> Tensor:
    """Fall smoothly from 1 to 0 as `share` goes from 0 to 1."""
    return (1 + ops.cos(math.pi * share)) / 2


class _Decay(LearningRateSchedule):
    def __init__(self, initial_learning_rate: float, decay_steps: float, name: str) -> None:
        self.initial_learning_rate = _start(initial_learning_rate)
        self.decay_steps, self.name = _positive("decay_steps", decay_steps), name

    def _periods(self, step: TensorLike, whole: bool) -> Tensor:
        step = ops.cast(step, "float32")
        return step // self.decay_steps if whole else step / self.decay_steps


class ExponentialDecay(_Decay):
    """`initial_learning_rate * decay_rate ** (step / decay_steps)`. `staircase` rounds that down.

    >>> deepkit.optimizers.schedules.ExponentialDecay(1.0, 10, 0.5)(20)
    Tensor(0.25)
    """

    def __init__(
        self,
        initial_learning_rate: float,
        decay_steps: float,
        decay_rate: float,
        staircase: bool = False,
        name: str = "ExponentialDecay",
    ) -> None:
        super().__init__(initial_learning_rate, decay_steps, name)
        self.decay_rate, self.staircase = number("decay_rate", decay_rate), staircase

    def __call__(self, step: TensorLike) -> Tensor:
        return self.initial_learning_rate * self.decay_rate ** self._periods(step, self.staircase)


class InverseTimeDecay(_Decay):
    """`initial_learning_rate / (1 + decay_rate * step / decay_steps)`, in stairs if asked.

    >>> deepkit.optimizers.schedules.InverseTimeDecay(1.0, 10, 0.5)(20)
    Tensor(0.5)
    """

    def __init__(
        self,
        initial_learning_rate: float,
        decay_steps: float,
        decay_rate: float,
        staircase: bool = False,
        name: str = "InverseTimeDecay",
    ) -> None:
        super().__init__(initial_learning_rate, decay_steps, name)
        self.decay_rate, self.staircase = number("decay_rate", decay_rate), staircase

    def __call__(self, step: TensorLike) -> Tensor:
        periods = self._periods(step, self.staircase)
        return self.initial_learning_rate / (1 + self.decay_rate * periods)


class PolynomialDecay(_Decay):
    """Falls to `end_learning_rate` as `(1 - step / decay_steps) ** power` does to 0, and stays.

    With `cycle`, the end is put off by another `decay_steps` each time that it is passed.

    >>> deepkit.optimizers.schedules.PolynomialDecay(1.0, 10, 0.5)(5)
    Tensor(0.75)
    """

    def __init__(
        self,
        initial_learning_rate: float,
        decay_steps: float,
        end_learning_rate: float = 0.0001,
        power: float = 1.0,
        cycle: bool = False,
        name: str = "PolynomialDecay",
    ) -> None:
        super().__init__(initial_learning_rate, decay_steps, name)
        self.end_learning_rate = number("end_learning_rate", end_learning_rate)
        self.power, self.cycle = number("power", power), cycle

    def __call__(self, step: TensorLike) -> Tensor:
        step, end = ops.cast(step, "float32"), self.end_learning_rate
        cycles = ops.maximum(-(-step // self.decay_steps), 1) if self.cycle else 1
        left = ops.maximum(1 - step / (cycles * self.decay_steps), 0)
        return end + (self.initial_learning_rate - end) * left**self.power


class CosineDecay(_Decay):
    """Falls along half a cosine wave in `decay_steps`, to the share `alpha` of its peak.

    With a `warmup_target`, the rate first goes there in a straight line, in `warmup_steps`.

    >>> deepkit.optimizers.schedules.CosineDecay(1.0, 30)(10)
    Tensor(0.75)
    """

    def __init__(
        self,
        initial_learning_rate: float,
        decay_steps: float,
        alpha: float = 0.0,
        name: str = "CosineDecay",
        warmup_target: float | None = None,
        warmup_steps: float = 0,
    ) -> None:
        super().__init__(initial_learning_rate, decay_steps, name)
        if number("warmup_steps", warmup_steps) and warmup_target is None:
            raise ValueError("`warmup_steps` needs a `warmup_target`: the rate to warm up to.")
        self.alpha, self.warmup_steps = number("alpha", alpha), warmup_steps
        self.warmup_target = warmup_target and number("warmup_target", warmup_target)

    def __call__(self, step: TensorLike) -> Tensor:
        step, start = ops.cast(step, "float32"), self.initial_learning_rate
        peak = start if self.warmup_target is None else self.warmup_target
        share = ops.minimum((step - self.warmup_steps) / self.decay_steps, 1)
        falling = peak * (self.alpha + (1 - self.alpha) * _half_cosine(share))
        if not self.warmup_steps:
            return falling
        rising = start + (peak - start) * step / self.warmup_steps
        return ops.where(step < self.warmup_steps, rising, falling)


class CosineDecayRestarts(LearningRateSchedule):
    """Cosine decays, each `t_mul` times as long and `m_mul` times as high as the one before.

    They end at `alpha * initial_learning_rate` (Loshchilov and Hutter, 2017).

    >>> deepkit.optimizers.schedules.CosineDecayRestarts(1.0, 10, m_mul=0.5)(30)
    Tensor(0.25)
    """

    def __init__(
        self,
        initial_learning_rate: float,
        first_decay_steps: float,
        t_mul: float = 2.0,
        m_mul: float = 1.0,
        alpha: float = 0.0,
        name: str = "SGDRDecay",
    ) -> None:
        self.initial_learning_rate = _start(initial_learning_rate)
        self.first_decay_steps = _positive("first_decay_steps", first_decay_steps)
        self.t_mul, self.m_mul = _positive("t_mul", t_mul), number("m_mul", m_mul)
        self.alpha, self.name = number("alpha", alpha), name

    def __call__(self, step: TensorLike) -> Tensor:
        time, growth = ops.cast(step, "float64") / self.first_decay_steps, self.t_mul
        if growth == 1:
            restarts, share = time // 1, time % 1
        else:  # the lengths form a geometric series; the nudge keeps rounding from delaying one
            restarts = (ops.log(1 + time * (growth - 1)) / math.log(growth) + 1e-12) // 1
            length = growth**restarts
            share = (time - (length - 1) / (growth - 1)) / length
        height = self.alpha + (1 - self.alpha) * self.m_mul**restarts * _half_cosine(share)
        return ops.cast(self.initial_learning_rate * height, "float32")


class PiecewiseConstantDecay(LearningRateSchedule):
    """`values[i]` up to and including the step `boundaries[i]`, and the last value after that.

    >>> deepkit.optimizers.schedules.PiecewiseConstantDecay([10, 20], [1.0, 0.5, 0.25])(20)
    Tensor(0.5)
    """

    def __init__(
        self, boundaries: Sequence[float], values: Sequence[float], name: str = "PiecewiseConstant"
    ) -> None:
        self.boundaries, self.values, self.name = list(boundaries), _rates(values), name
        if len(values) != len(boundaries) + 1 or self.boundaries != sorted(boundaries):
            raise ValueError(
                "`boundaries` must rise, and `values` needs one entry more than it, but got "
                f"{self.boundaries} and {self.values}."
            )

    def __call__(self, step: TensorLike) -> Tensor:
        rate = ops.full(ops.shape(step), self.values[0])
        for boundary, value in zip(self.boundaries, self.values[1:], strict=True):
            rate = ops.where(ops.greater(step, boundary), value, rate)
        return rate


class CycledList(LearningRateSchedule):
    """Goes through `values` again and again, and keeps each for `steps_each` steps.

    >>> deepkit.optimizers.schedules.CycledList([1.0, 0.5, 0.25])(4)
    Tensor(0.5)
    """

    def __init__(
        self, values: Sequence[float], steps_each: int = 1, name: str = "CycledList"
    ) -> None:
        self.values, self.steps_each = _rates(values), integer("steps_each", steps_each)
        self.name = name

    def __call__(self, step: TensorLike) -> Tensor:
        return ops.take(self.values, ops.cast(step, "int32") // self.steps_each % len(self.values))


def deserialize(config: Config, custom_objects: CustomObjects = None) -> Any:
    """Make the schedule that `serialize` described."""
    with custom_object_scope(custom_objects):
        return _REGISTRY.revive(config)
