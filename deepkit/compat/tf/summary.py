"""`tf.summary`: event files for TensorBoard, made of tensorboardX's messages."""

from __future__ import annotations

import contextlib
import inspect
import io
import os
import time
import wave
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np

from deepkit import name_scope
from deepkit.compat.tf.spelling import Names
from deepkit.compiler.trace import CallTracer
from deepkit.configs.arguments import integer
from deepkit.core.aliases import Function
from deepkit.core.dtypes import STRING, is_float, is_number
from deepkit.core.errors import TracedValueError
from deepkit.core.levels import open_levels
from deepkit.core.phase import owners
from deepkit.core.tensor import TensorLike, bytes_of, to_array
from deepkit.core.watched import Watched
from deepkit.core.world import world
from deepkit.data.codecs import encode_image
from deepkit.data.records import TFRecordWriter
from deepkit.files import FilePath

_WAV = b"\x10\x0b"  # how the audio plugin's metadata name that encoding


class _Defaults(Watched):
    """Where summaries go, and whether they are made."""

    writer: Any = None
    step: Any = None
    condition: Any = True

    @contextlib.contextmanager
    def set(self, **values: Any) -> Iterator[None]:
        before = {name: getattr(self, name) for name in values}
        try:
            for name, value in values.items():
                setattr(self, name, value)
            yield
        finally:
            for name, value in before.items():
                setattr(self, name, value)


_defaults = _Defaults()


def _event(**fields: Any) -> Any:
    try:
        from tensorboardX.proto.event_pb2 import Event
    except ImportError:
        raise ImportError("`tf.summary` needs `pip install tensorboardX`.") from None
    return Event(wall_time=time.time(), **fields)


class SummaryWriter:
    """Each event goes to the file at once. Without a folder, nothing is written."""

    def __init__(self, logdir: FilePath | None = None, suffix: str = ".v2") -> None:
        self._file, self._is_closed = None, False
        if logdir is not None and world().rank == 0:
            first = _event(file_version="brain.Event:2")
            Path(logdir).mkdir(parents=True, exist_ok=True)
            name = f"events.out.tfevents.{int(time.time())}.{os.getpid()}.{time.time_ns()}{suffix}"
            self._file = TFRecordWriter(Path(logdir, name))
            self._add(first)

    def _add(self, event: Any) -> None:
        if self._is_closed:
            raise RuntimeError("This summary writer is closed. `create_file_writer` makes another.")
        if self._file:
            self._file.write(event.SerializeToString())
            self._file.flush()

    @contextlib.contextmanager
    def as_default(self, step: Any = None) -> Iterator[Self]:
        with _defaults.set(writer=self, **({} if step is None else {"step": step})):
            yield self

    def set_as_default(self, step: Any = None) -> None:
        _defaults.writer, _defaults.step = self, _defaults.step if step is None else step

    def flush(self) -> None:
        """Nothing is ever pending."""

    def close(self) -> None:
        self._is_closed = True
        if self._file:
            self._file.close()


def create_file_writer(
    logdir: FilePath,
    max_queue: int | None = None,
    flush_millis: int | None = None,
    filename_suffix: str | None = None,
    name: str | None = None,
) -> SummaryWriter:
    """`max_queue` and `flush_millis` limit how long an event waits, and none waits at all."""
    if "://" in os.fspath(logdir):
        raise ValueError(f"`logdir` must be a folder on this machine, but is {logdir}.")
    return SummaryWriter(logdir, ".v2" if filename_suffix is None else filename_suffix)


def should_record_summaries() -> bool:
    condition = _defaults.condition
    return bool(condition() if callable(condition) else condition)


def _write(
    plugin: str, name: str, values: Callable[[], np.ndarray], step: Any, description: str | None
) -> bool:
    if any(getattr(level, "trial_size", None) for level in open_levels.get()):
        return False  # a layer is only asked for its shapes
    if any(isinstance(level, CallTracer) for level in open_levels.get()):
        raise TracedValueError("`tf.summary` writes to a file. Call it outside the step.")
    if not should_record_summaries():
        return False
    if (step := _defaults.step if step is None else step) is None:
        raise ValueError(f"The summary {name!r} needs a `step`, or `as_default(step)`.")
    event, array = _event(step=int(step)), values()
    scopes = [owner.name for owner in owners.get() if isinstance(owner, name_scope)]
    value = event.summary.value.add(tag="/".join([*scopes, name]))
    value.metadata.summary_description = description or ""
    value.metadata.plugin_data.plugin_name = plugin
    value.metadata.plugin_data.content = _WAV if plugin == "audio" else b""
    for size in array.shape:
        value.tensor.tensor_shape.dim.add(size=size)
    if array.dtype == STRING:
        value.tensor.dtype = "DT_STRING"
        value.tensor.string_val.extend(bytes_of(array).flat)
    else:
        value.tensor.dtype = "DT_FLOAT" if array.dtype == np.float32 else "DT_DOUBLE"
        value.tensor.tensor_content = array.tobytes()
    _defaults.writer._add(event)
    return True


def _numbers(data: TensorLike, name: str, axes: tuple[str, ...] | None = None) -> np.ndarray:
    array = to_array(data)
    if not is_number(array.dtype):
        raise TypeError(f"The summary {name!r} needs numbers. For strings, use `tf.summary.text`.")
    if axes is not None and array.ndim != len(axes):
        raise ValueError(
            f"The summary {name!r} needs shape ({', '.join(axes)}), but got {array.shape}."
        )
    return array


def scalar(name: str, data: TensorLike, step: Any = None, description: str | None = None) -> bool:
    return _write(
        "scalars", name, lambda: _numbers(data, name, ()).astype("float32"), step, description
    )


def histogram(
    name: str,
    data: TensorLike,
    step: Any = None,
    buckets: int | None = None,
    description: str | None = None,
) -> bool:
    """Write each bucket's two edges and its count. What isn't finite has no bucket."""

    def values() -> np.ndarray:
        count = 30 if buckets is None else integer("buckets", int(buckets), 0)
        numbers = _numbers(data, name).astype("float64")
        numbers = numbers[np.isfinite(numbers)]
        if not (numbers.size and count):
            return np.zeros((count, 3))
        low, high = numbers.min(), numbers.max()
        width, edges = (high - low) / count, np.linspace(low, high, count + 1)
        places = np.floor((numbers - low) / width) if width else np.full(numbers.size, count)
        counts = np.bincount(np.minimum(places, count - 1).astype(int), minlength=count)
        return np.stack([edges[:-1], edges[1:], counts], 1)

    return _write("histograms", name, values, step, description)


def image(
    name: str,
    data: TensorLike,
    step: Any = None,
    max_outputs: int = 3,
    description: str | None = None,
) -> bool:
    """Floats go from 0 to 1, and integers over their dtype's positive range."""

    def values() -> np.ndarray:
        images = _numbers(data, name, ("images", "height", "width", "channels"))
        images = images[: integer("max_outputs", int(max_outputs), 0)]
        if is_float(images.dtype):
            images = np.nan_to_num(images * images.dtype.type(255.5))
        else:
            images = images.astype("float64") * (256 / (np.iinfo(images.dtype).max + 1))
        files = [encode_image(each).item() for each in np.clip(images, 0, 255).astype("uint8")]
        return np.array([str(images.shape[2]), str(images.shape[1]), *files], STRING)

    return _write("images", name, values, step, description)


def text(name: str, data: Any, step: Any = None, description: str | None = None) -> bool:
    def values() -> np.ndarray:
        if (strings := to_array(data)).dtype != STRING:
            raise TypeError(f"The summary {name!r} needs strings, but got {strings.dtype}.")
        return strings

    return _write("text", name, values, step, description)


def audio(
    name: str,
    data: TensorLike,
    sample_rate: int,
    step: Any = None,
    max_outputs: int = 3,
    encoding: str | None = None,
    description: str | None = None,
) -> bool:
    """Sounds go from -1 to 1."""
    if encoding not in (None, "wav"):
        raise ValueError(f"The only `encoding` is 'wav', but got {encoding!r}.")

    def encoded(sound: np.ndarray) -> bytes:
        scaled = np.nan_to_num(sound.astype("float64")) * 2**15
        samples = np.clip(np.trunc(scaled + np.copysign(0.5, scaled)), -(2**15), 2**15 - 1)
        with wave.open(file := io.BytesIO(), "wb") as writer:
            writer.setparams((sound.shape[1], 2, int(sample_rate), len(sound), "NONE", ""))
            writer.writeframes(samples.astype("int16").tobytes())
        return file.getvalue()

    def values() -> np.ndarray:
        sounds = _numbers(data, name, ("sounds", "time", "channels"))
        sounds = sounds[: integer("max_outputs", int(max_outputs), 0)]
        return np.array([[encoded(sound), ""] for sound in sounds], STRING).reshape(-1, 2)

    return _write("audio", name, values, step, description)


def _watching(function: Function, defaults: _Defaults = _defaults) -> Function:
    """A compiled step watches what a closure holds, so it is traced again for a new writer."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return defaults.writer is not None and function(*args, **kwargs)

    call.__name__, call.__doc__ = function.__name__, function.__doc__
    vars(call)["__signature__"] = inspect.signature(function)
    return call


_WATCHING = (audio, histogram, image, scalar, should_record_summaries, text)

NAMES: Names = {
    "tf.summary": {
        "SummaryWriter": SummaryWriter,
        **{function.__name__: _watching(function) for function in _WATCHING},
        "create_file_writer": create_file_writer,
        "create_noop_writer": lambda: SummaryWriter(),
        "flush": lambda writer=None, name=None: None,  # nothing is ever pending
        "record_if": lambda condition: _defaults.set(condition=condition),
    },
    "tf.summary.experimental": {
        "get_step": lambda: _defaults.step,
        "set_step": lambda step: setattr(_defaults, "step", step),
    },
}
