"""A model that trains a student on a teacher's answers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from deepkit import ops
from deepkit.configs.arguments import number
from deepkit.configs.configurable import saved_extras
from deepkit.configs.registry import Config, Identifier
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.tensor import Tensor
from deepkit.core.variable import Substitution
from deepkit.core.watched import Watched
from deepkit.layers.state import network_of
from deepkit.losses.distillation import REGISTRY, DistillationLoss
from deepkit.metrics import Mean
from deepkit.models.configs import model_extras
from deepkit.models.model import Model
from deepkit.optimizers.optimizer import Optimizer
from deepkit.training.setup import total_loss


class _Taps(Watched):
    """Runs a model for the outputs of some of its layers. The name None stands for its own."""

    def __init__(self, model: Model, role: str, names: list[str | None]) -> None:
        self.names, self.model = list(dict.fromkeys(names)), model
        if any(self.names):
            if network_of(model) is None:
                raise ValueError(
                    f"To reach the layers {self.names}, the {role} must begin with `Input(shape)`: "
                    "as a Sequential, or as `Model(inputs, outputs)`."
                )
            ends = [model.get_layer(name).output if name else model.output for name in self.names]
            self.model = Model(model.input, dict(enumerate(ends)), name=f"{role}_features")

    def __call__(self, x: Nest, training: bool) -> dict[str | None, Nest]:
        outputs = self.model(x, training=training)
        return {
            name: outputs[n] if any(self.names) else outputs for n, name in enumerate(self.names)
        }


class Distiller(Model):
    """Trains `student` on the labels and on the answers of `teacher`, which it freezes.

    With `w = student_loss_weight`, the loss is `w * student_loss + (1 - w) * distillation_loss`,
    plus the student's own penalties. The first is the loss of `compile`, and the second the
    weighted sum of `distillation_losses`. Without labels, only the second counts. Predictions and
    metrics are the student's.

    >>> teacher = deepkit.Sequential([layers.Dense(16, "relu"), layers.Dense(3)])
    >>> student = deepkit.Sequential([layers.Dense(3)])
    >>> soft = deepkit.distillation.LogitsDistillation(temperature=2.0)
    >>> distiller = deepkit.distillation.Distiller(teacher, student, soft)
    >>> distiller.compile("adam", deepkit.losses.SparseCategoricalCrossentropy(from_logits=True))
    >>> sorted(distiller.fit(np.eye(3), np.arange(3), verbose=0).history)
    ['distillation_loss', 'loss', 'student_loss', 'total_loss']
    """

    def __init__(
        self,
        teacher: Model,
        student: Model,
        distillation_losses: DistillationLoss | Sequence[DistillationLoss],
        distillation_loss_weights: Sequence[float] | None = None,
        student_loss_weight: float = 0.5,
        name: str | None = "distiller",
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, **kwargs)
        _check_models(teacher, student)
        found = nest.leaves(distillation_losses)
        if not found or not all(isinstance(each, DistillationLoss) for each in found):
            raise ValueError(
                "`distillation_losses` must be one or more such as `LogitsDistillation()`, but got "
                f"{distillation_losses!r}. The loss on the labels goes to `compile`."
            )
        shares = (
            [1.0] * len(found)
            if distillation_loss_weights is None
            else nest.leaves(distillation_loss_weights)
        )
        if len(shares) != len(found):
            raise ValueError(
                f"There are {len(found)} `distillation_losses`, but {len(shares)} weights for them."
            )
        for each in found:
            each.validate_model_compatibility(teacher, student)
        self.teacher, self.student, self.distillation_losses = teacher, student, found
        self.distillation_loss_weights = [number("distillation_loss_weights", x) for x in shares]
        self.student_loss_weight = number("student_loss_weight", student_loss_weight, 0, 1)
        self._teacher_taps = _Taps(teacher, "teacher", [x.teacher_layer_name for x in found])
        self._student_taps = _Taps(student, "student", [x.student_layer_name for x in found])
        self.student_loss_tracker = Mean("student_loss")
        self.distillation_loss_tracker = Mean("distillation_loss")
        self.total_loss_tracker = Mean("total_loss")
        teacher.trainable = False

    def compile(  # type: ignore[override]
        self,
        optimizer: Optimizer | Identifier = "adam",
        loss: Any = None,
        metrics: Any = None,
        **kwargs: Any,
    ) -> None:
        """Like `Model.compile`. `loss` compares the student's outputs with the labels."""
        super().compile(optimizer, loss, metrics=metrics, **kwargs)

    def call(self, inputs: Nest, training: bool | None = None, **kwargs: Any) -> Nest:  # type: ignore[override]
        """Return the student's outputs."""
        return self.student(inputs, training=training, **kwargs)

    def compute_loss(
        self,
        x: Nest = None,
        y: Nest = None,
        y_pred: Nest = None,
        sample_weight: Nest = None,
        training: bool = True,
    ) -> Tensor:
        """Return the weighted sum of both losses. `sample_weight` is for that on the labels."""
        y_pred = self(x, training=training) if y_pred is None else y_pred
        share = self.student_loss_weight
        penalties: list[Any] = [ops.sum(each) for each in self.student.losses]
        is_labelled = y is not None or share == 1
        on_labels = total_loss(self, y, y_pred, sample_weight, ()) if share and is_labelled else 0.0
        on_teacher = _distance(self, x, y_pred, training) if share < 1 else 0.0
        loss: Any = share * on_labels + (1 - share) * on_teacher + sum(penalties)
        self.student_loss_tracker.update_state(on_labels)
        self.distillation_loss_tracker.update_state(on_teacher)
        self.total_loss_tracker.update_state(loss)
        return loss


@saved_extras.register(Distiller)
def _extras(distiller: Distiller) -> Config:
    home = {"module": REGISTRY.module} if type(distiller) is Distiller else {}
    return model_extras(distiller) | home


def _distance(distiller: Distiller, x: Nest, y_pred: Nest, training: bool) -> Any:
    taught = nest.map_leaves(ops.stop_gradient, distiller._teacher_taps(x, training=False))
    learnt: dict[str | None, Nest] = {}
    if any(distiller._student_taps.names):
        with Substitution():  # a second pass, which mustn't move batch norm's statistics again
            learnt = distiller._student_taps(x, training)
    learnt[None] = y_pred
    total: Any = 0.0
    pairs = zip(distiller.distillation_losses, distiller.distillation_loss_weights, strict=True)
    for loss, weight in pairs:
        both = taught[loss.teacher_layer_name], learnt[loss.student_layer_name]
        loss.validate_outputs(*both)
        value = ops.convert_to_tensor(loss.compute_loss(*both))
        if value.ndim:
            raise ValueError(
                f"{type(loss).__name__}.compute_loss must return one number, but gave shape "
                f"{value.shape}. Take its `ops.mean`."
            )
        total = total + weight * value
    return total


def _check_models(teacher: Any, student: Any) -> None:
    for role, model in (("teacher", teacher), ("student", student)):
        if not isinstance(model, Model):
            raise ValueError(f"The {role} must be a model, but got {model!r}.")
    if teacher is student:
        raise ValueError(
            "The teacher is frozen, so the student must be another. Use `clone_model`."
        )
    if network_of(teacher) and network_of(student):
        shapes = [[x.shape[1:] for x in model.inputs] for model in (teacher, student)]
        if len(shapes[0]) != len(shapes[1]) or not all(map(_may_be_equal, *shapes)):
            raise ValueError(
                f"Both get the same samples, but the teacher takes the shapes {shapes[0]} and the "
                f"student {shapes[1]}."
            )


def _may_be_equal(a: tuple[Any, ...], b: tuple[Any, ...]) -> bool:
    return len(a) == len(b) and all(
        None in pair or pair[0] == pair[1] for pair in zip(a, b, strict=True)
    )
