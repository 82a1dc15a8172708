"""Event files for TensorBoard, written by tensorboardX."""

from __future__ import annotations

import os
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from deepkit.callbacks.callback import Callback, Logs, run_of
from deepkit.configs.arguments import integer, integers
from deepkit.configs.configurable import is_built_in
from deepkit.core.dtypes import is_number
from deepkit.core.errors import suggestion, warn
from deepkit.layers.state import all_layers
from deepkit.optimizers.several import by_rate_name

_BINS = 30


def _tensorboardx() -> Any:
    try:
        import tensorboardX
    except ImportError:
        raise ImportError(
            "The TensorBoard callback writes its files with tensorboardX. Install it with "
            "`pip install tensorboardX`, and the viewer with `pip install tensorboard`."
        ) from None
    return tensorboardX


class TensorBoard(Callback):
    """Logs to `log_dir/train` and `log_dir/validation`, for `tensorboard --logdir log_dir`.

    The metrics and the learning rate are logged for each epoch, and for batches too if
    `update_freq` is "batch" or a number of them. Every `histogram_freq` epochs come the weights'
    histograms, and their pictures with `write_images`. Every `embeddings_freq` epochs come the
    Embedding layers; `embeddings_metadata` is a file with a line for each row, or a dict of files
    by layer. `profile_batch`, a batch or a range counted from 1, logs how long each step took and
    how long it waited for its data. `write_graph` adds a Sequential or functional model's layers.
    """

    __on_all_ranks__ = False

    def __init__(
        self,
        log_dir: str | os.PathLike[str] = "logs",
        histogram_freq: int = 0,
        write_graph: bool = True,
        write_images: bool = False,
        write_steps_per_second: bool = False,
        update_freq: str | int = "epoch",
        profile_batch: Any = 0,
        embeddings_freq: int = 0,
        embeddings_metadata: Any = None,
    ) -> None:
        _tensorboardx()
        self.log_dir, self.write_graph = os.fspath(log_dir), write_graph
        self.histogram_freq = integer("histogram_freq", histogram_freq, 0)
        self.write_images, self.write_steps_per_second = write_images, write_steps_per_second
        if isinstance(update_freq, str) and update_freq not in ("epoch", "batch"):
            raise ValueError(
                f"`update_freq` must be 'epoch', 'batch' or a number, but got {update_freq!r}."
            )
        named: dict[Any, int] = {"epoch": 0, "batch": 1}
        self.update_freq, self._every = update_freq, named.get(update_freq)
        self._every = integer("update_freq", update_freq) if self._every is None else self._every
        if isinstance(profile_batch, str):
            parts = [int(x) if x.strip().isdigit() else x for x in profile_batch.split(",")]
            profile_batch = parts if len(parts) > 1 else parts[0]
        self.profile_batch = integers("profile_batch", profile_batch, 2, 0)
        self.embeddings_freq = integer("embeddings_freq", embeddings_freq, 0)
        self.embeddings_metadata = embeddings_metadata
        self._writers: dict[str, Any] = {}
        self._in_fit = False

    def _writer(self, run: str) -> Any:
        if run not in self._writers:
            # Files are named by the second, so without a suffix one run could replace another.
            self._writers[run] = _tensorboardx().SummaryWriter(
                os.path.join(self.log_dir, run), flush_secs=2, filename_suffix=f".{time.time_ns()}"
            )
        return self._writers[run]

    def set_params(self, params: dict[str, Any]) -> None:
        super().set_params(params)
        if run := run_of(self):
            run.callback(self.close)

    def close(self) -> None:
        """Write out what is pending."""
        while self._writers:
            self._writers.popitem()[1].close()
        self._in_fit = False

    def _log(self, run: str, name: str, value: object, step: int) -> None:
        """Log a number, or each of several. Anything else has no curve."""
        values = np.asarray(value)
        for place, x in enumerate(values.flat) if is_number(values.dtype) else ():
            self._writer(run).add_scalar(f"{name}/{place}" if values.ndim else name, float(x), step)

    @property
    def _optimizer(self) -> Any:
        return getattr(self.model, "optimizer", None)

    def _iterations(self) -> int:
        return int(getattr(self._optimizer, "iterations", 0))

    def on_train_begin(self, logs: Logs = None) -> None:
        self.close()
        self._writer("train")
        is_graph = is_built_in(type(self.model)) and hasattr(self.model, "to_json")  # no subclass
        self._in_fit, self._needs_graph = True, self.write_graph and is_graph
        self._batches_before = 0  # this epoch, in this `fit`
        self._earlier_steps: int | None = None  # of the optimizer, before this `fit`

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        if self._earlier_steps is None:  # by now, a resumed run has its optimizer back
            self._earlier_steps = self._iterations()
        self._epoch_began = self._batch_ended = time.perf_counter()
        self._batches = 0

    def on_train_batch_begin(self, batch: int, logs: Logs = None) -> None:
        self._batch_began = time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        seconds, steps = time.perf_counter() - self._batch_began, batch + 1 - self._batches
        self._batches, count = batch + 1, self._batches_before + batch + 1
        step = (self._earlier_steps or 0) + count
        if self._every and count // self._every > (count - steps) // self._every:
            pace = {"steps_per_second": steps / seconds} if self.write_steps_per_second else {}
            for name, value in {**(logs or {}), **pace}.items():
                self._log("train", f"batch_{name}", value, step)
        if self.profile_batch[0] <= count <= self.profile_batch[1]:
            waited = self._batch_began - self._batch_ended
            self._log("train", "profile/step_ms", 1e3 * seconds, step)
            self._log("train", "profile/waiting_ms", 1e3 * waited, step)
        self._batch_ended = time.perf_counter()

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self._batches_before += self._batches
        logs = dict(logs or {})
        if self._optimizer is not None:
            for name, optimizer in by_rate_name(self._optimizer).items():
                logs.setdefault(name, optimizer.learning_rate)
        if self.write_steps_per_second and self._batches:
            logs["steps_per_second"] = self._batches / (self._batch_ended - self._epoch_began)
        for name, value in logs.items():
            run = "validation" if name.startswith("val_") else "train"
            self._log(run, f"epoch_{name.removeprefix('val_')}", value, epoch)
        if self._needs_graph:  # a model without an Input has its shapes only by now
            self._needs_graph = False
            self._log_graph()
        if self.histogram_freq and epoch % self.histogram_freq == 0:
            self._log_weights(epoch)
        if self.embeddings_freq and epoch % self.embeddings_freq == 0:
            self._log_embeddings(epoch)

    def on_train_end(self, logs: Logs = None) -> None:
        self.close()

    def on_test_end(self, logs: Logs = None) -> None:
        for name, value in (logs or {}).items():
            self._log("validation", f"evaluation_{name}_vs_iterations", value, self._iterations())
        if not self._in_fit:
            self.close()

    def _log_graph(self) -> None:
        from tensorboardX.proto.summary_pb2 import Summary

        try:
            with warnings.catch_warnings(action="ignore"):  # they concern loading it again
                description = self.model.to_json()
        except (TypeError, ValueError, NotImplementedError) as error:
            warn(f"TensorBoard gets no graph: {error} `write_graph=False` turns this warning off.")
            return
        summary = Summary()
        value = summary.value.add(tag="keras")
        value.metadata.plugin_data.plugin_name = "graph_keras_model"
        value.metadata.plugin_data.content = b"1"  # that plugin's version
        value.tensor.dtype = "DT_STRING"
        value.tensor.string_val.append(description.encode())
        self._writer("train").file_writer.add_summary(summary, 0)

    def _log_weights(self, epoch: int) -> None:
        for weight in self.model.weights:
            values = weight.numpy().astype("float64")
            finite = values[np.isfinite(values)]
            if not finite.size:
                continue
            bins: Any = np.histogram_bin_edges(finite, _BINS)
            self._writer("train").add_histogram(f"{weight.path}/histogram", finite, epoch, bins)
            if self.write_images:
                picture = _picture(values, np.abs(finite).max())
                tag = f"{weight.path}/image"
                self._writer("train").add_image(tag, picture, epoch, dataformats="HW")

    def _log_embeddings(self, epoch: int) -> None:
        tables = {
            layer.name: layer.embeddings.numpy()
            for layer in all_layers(self.model)
            if hasattr(layer, "embeddings") and hasattr(layer, "input_dim")
        }
        files = self.embeddings_metadata
        files = files if isinstance(files, dict) else dict.fromkeys(tables, files)
        for name in files.keys() - tables:
            raise ValueError(
                f"`embeddings_metadata` names {name!r}, which is no Embedding layer. "
                + suggestion(name, tables)
            )
        for name, table in tables.items():
            header, labels = self._labels(files.get(name), len(table))
            self._writer("train").add_embedding(table, labels, None, epoch, name, header)

    def _labels(self, file: Any, rows: int) -> tuple[Any, Any]:
        """Read the projector's format: a label a line, or a header and columns between tabs."""
        if file is None:
            return None, None
        path = Path(self.log_dir, file) if Path(self.log_dir, file).exists() else Path(file)
        if not path.exists():  # no reason to end the training
            warn(f"There is no {file} here or in {self.log_dir}, so the embedding has no labels.")
            return None, None
        try:
            lines = path.read_text(encoding="utf-8-sig").removesuffix("\n").split("\n")
        except UnicodeError:
            raise ValueError(f"{path} must be saved as UTF-8.") from None
        header = lines.pop(0).split("\t") if "\t" in lines[0] else None
        while len(lines) > rows and not lines[-1].strip():
            lines.pop()
        if len(lines) != rows:
            raise ValueError(f"{path} has {len(lines)} labels, but the embedding has {rows} rows.")
        return header, [line.split("\t") for line in lines] if header else lines


def _picture(weight: np.ndarray, limit: float) -> np.ndarray:
    """Lay a weight out as a matrix with a column for each unit, in greys with 0 in the middle."""
    matrix = np.nan_to_num(weight).reshape(-1, weight.shape[-1] if weight.ndim else 1)
    return (np.clip(matrix / (limit or 1), -1, 1) * 127.5 + 127.5).astype("uint8")
