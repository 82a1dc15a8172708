"""Validating on the running mean of the weights."""

from __future__ import annotations

from typing import Any

from deepkit.callbacks.callback import Callback, Logs
from deepkit.core.tensor import Tensor
from deepkit.core.variable import Variable, commit
from deepkit.optimizers.several import by_rate_name


class SwapEMAWeights(Callback):
    """Validates and predicts with the weights that an optimizer with `use_ema` has averaged.

    With `swap_on_epoch`, the callbacks listed after this one, such as ModelCheckpoint, see them too
    at the end of each epoch. Training goes on from the weights that it had reached.

    >>> model = deepkit.Sequential([layers.Dense(1)])
    >>> model.compile(deepkit.optimizers.SGD(0.1, use_ema=True), "mse")
    >>> x, swap = np.ones((64, 1)), deepkit.callbacks.SwapEMAWeights()
    >>> history = model.fit(x, x, validation_data=(x, x), verbose=0, callbacks=[swap])
    >>> history.history["val_loss"] == [model.evaluate(x, x, verbose=0)]
    True
    """

    def __init__(self, swap_on_epoch: bool = False) -> None:
        self.swap_on_epoch = swap_on_epoch
        self._put_aside: dict[Variable, Tensor] = {}

    def _optimizer(self) -> Any:
        optimizer = getattr(self.model, "optimizer", None)
        if not any(getattr(each, "use_ema", False) for each in by_rate_name(optimizer).values()):
            raise ValueError("SwapEMAWeights needs an optimizer that was made with `use_ema=True`.")
        return optimizer

    def _swap_in(self, logs: Logs = None) -> None:
        optimizer = self._optimizer()
        if not self._put_aside and int(optimizer.iterations):
            self._put_aside = {weight: weight.value for weight in self.model.trainable_weights}
            optimizer.finalize_variable_values(self._put_aside)

    def _swap_out(self, logs: Logs = None) -> None:
        commit(self._put_aside)
        self._put_aside = {}

    on_test_begin = on_predict_begin = _swap_in
    on_test_end = on_predict_end = _swap_out

    def on_train_begin(self, logs: Logs = None) -> None:
        self._optimizer()
        self._put_aside = {}

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self._swap_out()

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if self.swap_on_epoch:
            self._swap_in()

    def on_train_end(self, logs: Logs = None) -> None:
        self._put_aside = {}  # `fit` ends on the averages
