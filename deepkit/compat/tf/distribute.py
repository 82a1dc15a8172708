"""`tf.distribute`. Every strategy is deepkit's data parallelism: in one process, the identity."""

from __future__ import annotations

import contextlib
import enum
import os
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from deepkit import distribution, ops
from deepkit.compat.tf import machine
from deepkit.compat.tf.spelling import Names, functions
from deepkit.core.aliases import Function, Nest
from deepkit.core.errors import warn
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.core.world import world


class ReduceOp(enum.Enum):
    SUM = "SUM"
    MEAN = "MEAN"


class _Transport:
    """How TensorFlow would move gradients between devices, which changes no result."""

    def __init__(self, *arguments: object, **options: object) -> None:
        pass


class Strategy:
    """Under `mpiexec`, a model that is made in `scope()` is trained by all processes together."""

    def __init__(self) -> None:
        self._parallel = distribution.DataParallel()

    @property
    def num_replicas_in_sync(self) -> int:
        return self._parallel.size

    @contextlib.contextmanager
    def scope(self) -> Iterator[Strategy]:
        # It lasts beyond the block, since `fit` usually comes after that.
        if self._parallel.size > 1 and distribution.distribution() is not self._parallel:
            distribution.set_distribution(self._parallel)
        _open.append(self)
        try:
            yield self
        finally:
            _open.pop()

    def run(self, fn: Function, args: Sequence[Any] = (), kwargs: Any = None) -> Nest:
        self._require_one_process()
        with self.scope():
            return fn(*args, **(kwargs or {}))

    def reduce(self, reduce_op: ReduceOp | str, value: TensorLike, axis: int | None) -> Tensor:
        self._require_one_process()
        how = ReduceOp(reduce_op.upper() if isinstance(reduce_op, str) else reduce_op)
        return (ops.sum if how is ReduceOp.SUM else ops.mean)(value, () if axis is None else axis)

    def experimental_distribute_dataset(self, dataset: Any) -> Any:
        return dataset  # `fit` gives each process its share of each batch

    def experimental_local_results(self, value: Nest) -> tuple[Nest]:
        return (value,)

    def _require_one_process(self) -> None:
        if self._parallel.size > 1:
            raise NotImplementedError(
                "In several processes, deepkit shares out the batches of `fit`, but not those of a "
                "loop of your own. Move the step into the model's `train_step`, and call `fit`."
            )


class MirroredStrategy(Strategy):
    def __init__(self, devices: Sequence[Any] | None = None, cross_device_ops: Any = None) -> None:
        super().__init__()
        count = len(devices or machine.list_logical_devices("GPU"))
        self._device = devices[0] if devices and self._parallel.size == 1 else None
        if count > self._parallel.size:
            warn(
                f"deepkit uses one device in each process. For all {count}, start this with "
                f"`mpiexec -n {count} deepkit run ...`."
            )

    @contextlib.contextmanager
    def scope(self) -> Iterator[Strategy]:
        with machine.device(self._device), super().scope():
            yield self


class OneDeviceStrategy(MirroredStrategy):
    def __init__(self, device: Any) -> None:
        super().__init__([device])


class MultiWorkerMirroredStrategy(Strategy):
    def __init__(self) -> None:
        super().__init__()
        if "TF_CONFIG" in os.environ and self._parallel.size == 1:
            warn("deepkit doesn't read TF_CONFIG, so this trains alone. Start it with `mpiexec`.")


class _Alone(Strategy):
    @property
    def num_replicas_in_sync(self) -> int:
        return world().size

    def __init__(self) -> None:
        pass

    def scope(self) -> Any:
        return contextlib.nullcontext(self)

    def _require_one_process(self) -> None:
        pass


_open: list[Strategy] = [_Alone()]


class TPUClusterResolver:
    """Raises as TensorFlow's does where there is no TPU, which courses catch."""

    def __init__(self, *arguments: object, **options: object) -> None:
        self.connect()

    @staticmethod
    def connect(*arguments: object, **options: object) -> NoReturn:
        raise ValueError("deepkit doesn't run on TPUs. Use `tf.distribute.get_strategy()`.")


def compute_average_loss(
    per_example_loss: TensorLike, sample_weight: TensorLike = None, global_batch_size: Any = None
) -> Tensor:
    losses = ops.convert_to_tensor(per_example_loss)
    weighted = losses if sample_weight is None else losses * sample_weight
    return ops.sum(weighted) / (len(losses) if global_batch_size is None else global_batch_size)


NAMES: Names = {
    "tf.distribute": {
        **dict.fromkeys(
            ("HierarchicalCopyAllReduce", "NcclAllReduce", "ReductionToOneDevice"), _Transport
        ),
        "MirroredStrategy": MirroredStrategy,
        "MultiWorkerMirroredStrategy": MultiWorkerMirroredStrategy,
        "OneDeviceStrategy": OneDeviceStrategy,
        "ReduceOp": ReduceOp,
        "Strategy": Strategy,
        "get_strategy": lambda: _open[-1],
        "has_strategy": lambda: len(_open) > 1,
    },
    "tf.distribute.cluster_resolver": {"TPUClusterResolver": TPUClusterResolver},
    "tf.distribute.experimental": {
        "CentralStorageStrategy": MirroredStrategy,
        "MultiWorkerMirroredStrategy": MultiWorkerMirroredStrategy,
    },
    "tf.nn": functions(
        compute_average_loss=compute_average_loss,
        scale_regularization_loss=lambda regularization_loss: ops.sum(regularization_loss),
    ),
}
