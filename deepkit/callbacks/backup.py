"""Going on after a crash as if there had been none."""

from __future__ import annotations

import os
from pathlib import Path

from deepkit.callbacks.callback import Callback, Logs, run_of
from deepkit.callbacks.checkpoints import batches_between_saves
from deepkit.callbacks.monitor import Monitoring


class _NoFolder(TypeError, ValueError):
    """None is of the wrong type, and Keras raises a ValueError for it."""


class BackupAndRestore(Callback):
    """Keeps a backup of the run in `backup_dir`. The same call of `fit` then goes on from there.

    It saves after each epoch, or also every `save_freq` batches. The resumed run ends with exactly
    the weights and the history of an unbroken one. `double_checkpoint` keeps the backup before the
    latest too. When `fit` ends well, the backup is removed unless `delete_checkpoint=False`.

    >>> import tempfile
    >>> model = deepkit.Sequential([layers.Dense(1)])
    >>> model.compile("sgd", "mse")
    >>> x, y = np.ones((4, 1)), np.ones(4)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     backup = deepkit.callbacks.BackupAndRestore(folder, delete_checkpoint=False)
    ...     _ = model.fit(x, y, epochs=2, verbose=0, callbacks=[backup])
    ...     model.fit(x, y, epochs=3, verbose=0, callbacks=[backup]).epoch
    [0, 1, 2]
    >>> int(model.optimizer.iterations)
    3
    """

    __runs_last__, __reads_logs__ = True, False

    def __init__(
        self,
        backup_dir: str | os.PathLike[str],
        save_freq: int | str = "epoch",
        double_checkpoint: bool = False,
        delete_checkpoint: bool = True,
    ) -> None:
        if not backup_dir:
            raise _NoFolder(f"`backup_dir` must name a folder, but got {backup_dir!r}.")
        self.backup_dir, self.save_freq = Path(backup_dir).expanduser(), save_freq
        self.double_checkpoint, self.delete_checkpoint = double_checkpoint, delete_checkpoint
        self._batches = batches_between_saves(save_freq)

    def on_train_begin(self, logs: Logs = None) -> None:
        from deepkit.saving.backups import Backups

        if (run := run_of(self)) is None:
            raise ValueError(
                "BackupAndRestore needs `fit`. In a loop of your own, use `model.save`."
            )
        if sum(isinstance(each, BackupAndRestore) for each in run.callbacks) > 1:
            raise ValueError(
                "A run can go on from only one backup. Give `fit` one BackupAndRestore."
            )
        self._backups = Backups(self, run, [x for x in run.callbacks if isinstance(x, Monitoring)])
        run.callback(delattr, self, "_backups")
        self._backups.begin()

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self._backups.begin_epoch()

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        self._backups.end_step(batch, self._batches)

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self._backups.end_epoch()

    def on_train_end(self, logs: Logs = None) -> None:
        self._backups.end()
