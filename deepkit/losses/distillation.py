"""How far a student's outputs are from a teacher's."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from deepkit import losses, ops, tree
from deepkit.configs.arguments import number
from deepkit.configs.configurable import Configurable
from deepkit.configs.registry import Registry
from deepkit.core.aliases import Nest
from deepkit.core.errors import say_where
from deepkit.core.tensor import Tensor
from deepkit.ops.conversion import as_float

if TYPE_CHECKING:
    from deepkit.models.model import Model

REGISTRY = Registry("distillation loss", "keras.distillation")

_FOR_LABELS = (
    losses.binary_crossentropy,
    losses.binary_focal_crossentropy,
    losses.categorical_focal_crossentropy,
    losses.sparse_categorical_crossentropy,
    losses.sparse_categorical_focal_crossentropy,
)


class DistillationLoss(Configurable):
    """The base class. A subclass defines `compute_loss`, which returns one number.

    It gets the models' outputs, or those of the layers that its attributes `teacher_layer_name`
    and `student_layer_name` name.

    >>> class Worst(deepkit.distillation.DistillationLoss):
    ...     def compute_loss(self, teacher_outputs, student_outputs):
    ...         return ops.max(ops.abs(teacher_outputs - student_outputs))
    >>> Worst().compute_loss(ops.arange(3.0), ops.zeros(3))
    Tensor(2.)
    """

    __registry__ = REGISTRY

    teacher_layer_name: str | None = None
    student_layer_name: str | None = None

    def compute_loss(self, teacher_outputs: Nest, student_outputs: Nest) -> Tensor:
        """Return how far the student is from the teacher."""
        raise NotImplementedError(f"{type(self).__name__} needs a `compute_loss` method.")

    def validate_outputs(self, teacher_outputs: Nest, student_outputs: Nest) -> None:
        """Raise unless the two can be compared. By default, they must be nested alike."""
        try:
            tree.assert_same_structure(teacher_outputs, student_outputs)
        except ValueError as error:
            say_where(error, "In the teacher's and the student's outputs")
            raise

    def validate_model_compatibility(self, teacher: Model, student: Model) -> None:
        """Raise unless this loss suits the two models. `Distiller` asks when it is made."""


def _checked_losses(loss: Nest) -> Nest:
    found = tree.map_structure(losses.get, loss, none_is_leaf=False)
    if all(each is None for each in tree.flatten(found)):
        raise ValueError(f"`loss` must name a loss for at least one output, but is {loss!r}.")
    return found


def _total(measure: Callable[..., Any], loss: Nest, teacher: Nest, student: Nest) -> Tensor:
    """Sum up the means of `measure(loss, teacher, student)` over the outputs that have a loss."""

    def term(function: Any, target: Tensor, output: Tensor) -> Any:
        if function is None:
            return 0.0
        target, output = (ops.convert_to_tensor(each) for each in (target, output))
        if target.shape != output.shape:
            raise ValueError(
                f"The teacher gives shape {target.shape} where the student gives {output.shape}. "
                "Compare layers of one size, or add a Dense layer to the student that has it."
            )
        return ops.mean(measure(function, as_float(target), as_float(output)))

    each = loss if tree.is_nested(loss) else tree.map_structure(lambda _: loss, teacher)
    return as_float(sum(tree.flatten(tree.map_structure(term, each, teacher, student))))


class FeatureDistillation(DistillationLoss):
    """`loss(teacher's features, student's features)`, at the two layers with these names.

    Without a name, the features are the model's outputs. Where they are nested, `loss` may be
    nested alike, with None for those to leave out (Romero and others, 2015).

    >>> absolute = deepkit.distillation.FeatureDistillation("mae")
    >>> absolute.compute_loss(ops.ones((1, 2)), ops.eye(1, 2))
    Tensor(0.5)
    """

    def __init__(
        self,
        loss: Nest = "mse",
        teacher_layer_name: str | None = None,
        student_layer_name: str | None = None,
    ) -> None:
        self.loss = _checked_losses(loss)
        self.teacher_layer_name, self.student_layer_name = teacher_layer_name, student_layer_name

    def compute_loss(self, teacher_outputs: Nest, student_outputs: Nest) -> Tensor:
        """Return the sum of the features' mean losses."""
        return _total(lambda loss, a, b: loss(a, b), self.loss, teacher_outputs, student_outputs)


class LogitsDistillation(DistillationLoss):
    """`T² * loss(softmax(teacher / T), softmax(student / T))`, for logits `(..., classes)`.

    A high `temperature` T brings out which wrong classes the teacher finds less wrong, and T² keeps
    the gradient's size. That is for "kl_divergence" and "categorical_crossentropy", which compare
    distributions. Any other loss gets `teacher / T` and `student / T` as they are.

    >>> same = deepkit.distillation.LogitsDistillation(temperature=2.0)
    >>> same.compute_loss(ops.array([[0.0, 2.0]]), ops.array([[4.0, 6.0]]))
    Tensor(0.)
    """

    def __init__(self, temperature: float = 3.0, loss: Nest = "kl_divergence") -> None:
        if number("temperature", temperature, -math.inf) <= 0:
            raise ValueError(f"`temperature` must be above 0, but got {temperature!r}.")
        self.temperature, self.loss = temperature, _checked_losses(loss)
        for each in tree.flatten(self.loss):
            if getattr(each, "fn", each) in _FOR_LABELS:
                raise ValueError(
                    f"The loss {getattr(each, 'fn', each).__name__!r} takes labels, not logits. "
                    "Use 'kl_divergence', and give the loss on the labels to `compile`."
                )

    def compute_loss(self, teacher_outputs: Nest, student_outputs: Nest) -> Tensor:
        """Return the sum of the outputs' mean losses."""
        return _total(self._softened, self.loss, teacher_outputs, student_outputs)

    def _softened(self, loss: Any, teacher: Tensor, student: Tensor) -> Tensor:
        teacher, student = teacher / self.temperature, student / self.temperature
        if getattr(loss, "fn", loss) not in (losses.kl_divergence, losses.categorical_crossentropy):
            return loss(teacher, student)
        student = student if getattr(loss, "from_logits", False) else ops.softmax(student)
        return self.temperature**2 * loss(ops.softmax(teacher), student)
