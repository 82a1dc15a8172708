"""Callbacks for a training loop that is written by hand."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from deepkit.callbacks.callback import Callback, attached
from deepkit.callbacks.history import History
from deepkit.callbacks.progress import ProgbarLogger
from deepkit.core import nest
from deepkit.core.tensor import Readable

if TYPE_CHECKING:
    from deepkit.models.model import Model


def _for_all(hook: str) -> Callable[..., None]:
    def call(self: CallbackList, *arguments: Any, **named: Any) -> None:
        given = [*arguments, *(named[key] for key in ("epoch", "batch", "logs") if key in named)]
        count = 1 if "epoch" in hook or "batch" in hook else 0  # the arguments before `logs`
        logs = {
            name: (x.numpy() if x.shape else float(x)) if isinstance(x, Readable) else x
            for name, x in (next(iter(given[count:]), None) or {}).items()
        }
        for callback in self.callbacks:
            getattr(callback, hook)(*given[:count], logs)

    return call


class CallbackList(Callback):
    """Passes each hook that you call on to all `callbacks`, with tensors in `logs` as numbers.

    `params` are "verbose", "epochs" and "steps".

    >>> model = deepkit.Sequential([layers.Dense(1)])
    >>> hooks = deepkit.callbacks.CallbackList(add_history=True, model=model)
    >>> hooks.on_train_begin()
    >>> hooks.on_epoch_end(0, {"loss": ops.array(0.5)})
    >>> model.history.history
    {'loss': [0.5]}
    """

    def __init__(
        self,
        callbacks: Iterable[Callback] | None = None,
        add_history: bool = False,
        add_progbar: bool = False,
        model: Any = None,
        **params: Any,
    ) -> None:
        given = nest.leaves(callbacks)
        for kind, is_wanted in ((ProgbarLogger, add_progbar), (History, add_history)):
            if is_wanted and not any(isinstance(each, kind) for each in given):
                given.append(kind())
        self.model, self.params = model, {"verbose": 1, "epochs": 1, "steps": None, **params}
        self.callbacks: list[Callback] = attached(given, model, self.params)

    def append(self, callback: Callback) -> None:
        """Add one more callback."""
        self.callbacks += attached(callback, self.model, self.params)

    def set_model(self, model: Model) -> None:
        self.model = model
        for callback in self.callbacks:
            callback.set_model(model)

    def set_params(self, params: dict[str, Any]) -> None:
        self.params = params
        for callback in self.callbacks:
            callback.set_params(params)

    def __iter__(self) -> Iterator[Callback]:
        return iter(self.callbacks)


for _hook in vars(Callback):
    if _hook.startswith("on_"):
        setattr(CallbackList, _hook, _for_all(_hook.replace("on_batch", "on_train_batch")))
