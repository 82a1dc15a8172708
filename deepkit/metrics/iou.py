"""Intersection over union, for segmentation: `tp / (tp + fp + fn)` for each class."""

from __future__ import annotations

from collections.abc import Sequence

from deepkit import ops
from deepkit.configs.arguments import integer
from deepkit.core.dtypes import DTypeLike, as_dtype, is_float
from deepkit.core.errors import warn
from deepkit.core.tensor import Tensor, TensorLike, mask_of, masked
from deepkit.losses.targets import same_rank
from deepkit.metrics.metric import Metric, element_weights
from deepkit.ops.arrays.indexing import check_range, scatter_add
from deepkit.ops.conversion import as_tensor
from deepkit.ops.neural.nonlinear import logits_of


class IoU(Metric):
    """The mean over `target_class_ids` of the shared area over the joint one.

    Targets and predictions are class numbers; with `sparse_y_true` or `sparse_y_pred` off, they are
    scores along `axis`. Pixels labelled `ignore_class` don't count, nor does a class that never
    occurs. `total_cm` is the confusion matrix, with a row for each true class.

    >>> deepkit.metrics.IoU(2, [1])([0, 0, 1, 1], [0, 1, 0, 1])
    Tensor(0.333333)
    """

    __best_is__ = "max"

    def __init__(
        self,
        num_classes: int,
        target_class_ids: Sequence[int],
        name: str | None = None,
        dtype: DTypeLike = None,
        ignore_class: int | None = None,
        sparse_y_true: bool = True,
        sparse_y_pred: bool = True,
        axis: int = -1,
    ) -> None:
        super().__init__(dtype or "int32", name)
        self.num_classes = integer("num_classes", num_classes)
        self.target_class_ids = [integer("target_class_ids", each, 0) for each in target_class_ids]
        if not self.target_class_ids or max(self.target_class_ids) >= num_classes:
            raise ValueError(
                f"`target_class_ids` must name classes from 0 to {num_classes - 1}, but got "
                f"{self.target_class_ids}."
            )
        self.ignore_class, self.axis = ignore_class, axis
        self.sparse_y_true, self.sparse_y_pred = sparse_y_true, sparse_y_pred
        # Keras' int32 would overflow, and cut weights such as 0.5 down to 0.
        exact = self.dtype if is_float(as_dtype(self.dtype)) else "float64"
        shape = (num_classes, num_classes)
        self.total_cm = self.add_variable(shape, "zeros", exact, name="total_confusion_matrix")

    def _classes(self, y_true: TensorLike, y_pred: TensorLike) -> tuple[Tensor, Tensor]:
        """Return the true and the predicted class of each pixel."""
        y_true, y_pred = as_tensor(y_true), as_tensor(y_pred)
        if self.sparse_y_pred and logits_of(y_pred, "sigmoid") is not None:
            warn(
                f"{type(self).__name__} expects class numbers, so it rounds a sigmoid's "
                "probabilities down to 0. Use `BinaryIoU`."
            )
        y_true = y_true if self.sparse_y_true else ops.argmax(y_true, self.axis)
        y_pred = y_pred if self.sparse_y_pred else ops.argmax(y_pred, self.axis)
        y_true, y_pred = same_rank(y_true.astype("int32"), y_pred.astype("int32"))
        if y_true.size != y_pred.size:
            raise ValueError(
                f"{type(self).__name__} needs one predicted class for each true one, but their "
                f"shapes are {y_pred.shape} and {y_true.shape}. For a score for each class, pass "
                "`sparse_y_pred=False`; for one-hot targets, `sparse_y_true=False`."
            )
        return y_true, y_pred.reshape(y_true.shape)

    def update_state(
        self, y_true: TensorLike, y_pred: TensorLike, sample_weight: TensorLike = None
    ) -> None:
        truth, guess = self._classes(y_true, y_pred)
        weights = element_weights(truth, y_pred, sample_weight, self.total_cm.dtype)
        if self.ignore_class is not None:
            weights = ops.where(truth == self.ignore_class, 0, weights)
        size = self.num_classes
        truth, guess = (
            check_range(
                ops.where(weights == 0, 0, classes),
                low=0,
                high=size,
                message=f"With `num_classes={size}`, {what} must be from 0 to {size - 1}, but "
                f"these occur: {{}}. {fix}",
            )
            for classes, what, fix in (
                (truth, "labels", "Name a label that marks no class as `ignore_class`."),
                (guess, "predictions", "For scores, pass `sparse_y_pred=False`."),
            )
        )
        cells = scatter_add(weights.reshape(-1), (truth * size + guess).reshape(-1), length=size**2)
        self.total_cm.assign_add(cells.reshape(size, size))

    def result(self) -> Tensor:
        matrix, size = self.total_cm.value, self.num_classes
        shared = ops.sum(matrix * ops.eye(size, dtype=matrix.dtype), 0)
        joint = ops.sum(matrix, 0) + ops.sum(matrix, 1) - shared
        shared, joint = (ops.take(x, self.target_class_ids) for x in (shared, joint))
        present = ops.sum((joint > 0).astype(joint.dtype))
        mean = ops.divide_no_nan(ops.sum(ops.divide_no_nan(shared, joint)), present)
        return mean if matrix.dtype == self.dtype else mean.astype("float32")


class MeanIoU(IoU):
    """`IoU` over all classes.

    >>> deepkit.metrics.MeanIoU(2, sparse_y_pred=False)([0, 1], [[0.9, 0.1], [0.8, 0.2]])
    Tensor(0.25)
    """

    def __init__(
        self,
        num_classes: int,
        name: str | None = None,
        dtype: DTypeLike = None,
        ignore_class: int | None = None,
        sparse_y_true: bool = True,
        sparse_y_pred: bool = True,
        axis: int = -1,
    ) -> None:
        every = range(integer("num_classes", num_classes))
        super().__init__(
            num_classes, every, name, dtype, ignore_class, sparse_y_true, sparse_y_pred, axis
        )


class BinaryIoU(IoU):
    """`IoU` for one probability for each pixel, which means class 1 from `threshold` on.

    >>> deepkit.metrics.BinaryIoU([1])([0, 1, 1], [0.2, 0.4, 0.9])
    Tensor(0.5)
    """

    def __init__(
        self,
        target_class_ids: Sequence[int] = (0, 1),
        threshold: float = 0.5,
        name: str | None = None,
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(2, target_class_ids, name, dtype)
        self.threshold = threshold

    def update_state(
        self, y_true: TensorLike, y_pred: TensorLike, sample_weight: TensorLike = None
    ) -> None:
        classes = masked(as_tensor(y_pred) >= self.threshold, mask_of(y_pred))
        super().update_state(y_true, classes, sample_weight)


class OneHotIoU(IoU):
    """`IoU` for one-hot targets and a score for each class.

    >>> deepkit.metrics.OneHotIoU(2, [0])([[1, 0], [0, 1]], [[0.9, 0.1], [0.8, 0.2]])
    Tensor(0.5)
    """

    def __init__(
        self,
        num_classes: int,
        target_class_ids: Sequence[int],
        name: str | None = None,
        dtype: DTypeLike = None,
        ignore_class: int | None = None,
        sparse_y_pred: bool = False,
        axis: int = -1,
    ) -> None:
        super().__init__(
            num_classes, target_class_ids, name, dtype, ignore_class, False, sparse_y_pred, axis
        )


class OneHotMeanIoU(MeanIoU):
    """`MeanIoU` for one-hot targets and a score for each class.

    >>> deepkit.metrics.OneHotMeanIoU(2)([[1, 0], [0, 1]], [[0.9, 0.1], [0.8, 0.2]])
    Tensor(0.25)
    """

    def __init__(
        self,
        num_classes: int,
        name: str | None = None,
        dtype: DTypeLike = None,
        ignore_class: int | None = None,
        sparse_y_pred: bool = False,
        axis: int = -1,
    ) -> None:
        super().__init__(num_classes, name, dtype, ignore_class, False, sparse_y_pred, axis)
