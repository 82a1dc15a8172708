"""Data sets from a folder with one subfolder for each class."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
import os
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from deepkit.compiler.backends import llvm_works
from deepkit.compiler.cpu.target import thread_count
from deepkit.configs.arguments import Sizes, data_format_of, integer, integers, number
from deepkit.core.aliases import Nest
from deepkit.core.dtypes import STRING
from deepkit.core.errors import one_of, refuse_unbuilt, suggestion, warn
from deepkit.core.tensor import to_array
from deepkit.data import images, threads
from deepkit.data.dataset import check_format, indexed
from deepkit.data.elements import stack_padded
from deepkit.data.labels import to_categorical
from deepkit.data.sounds import SoundReader
from deepkit.data.text_files import TextReader
from deepkit.files import FilePath
from deepkit.messages import say
from deepkit.ops.neural.resampling import taps_for

IMAGE_ENDINGS = (".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
INTERPOLATIONS = ("bilinear", "nearest", "bicubic", "lanczos3", "lanczos5")


def image_dataset_from_directory(
    directory: str | os.PathLike[str],
    labels: Any = "inferred",
    label_mode: str | None = "int",
    class_names: Sequence[str] | None = None,
    color_mode: str = "rgb",
    batch_size: int | None = 32,
    image_size: Sizes = (256, 256),
    shuffle: bool = True,
    seed: int | None = None,
    validation_split: float | None = None,
    subset: str | None = None,
    interpolation: str = "bilinear",
    follow_links: bool = False,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    data_format: str | None = None,
    format: str = "tf",
    verbose: bool = True,
    *,
    smart_resize: bool = False,
) -> Any:
    """Return batches `(images, labels)`: float32 `(batch, *image_size, channels)`, from 0 to 255.

    Classes are the subfolders in alphabetical order, or `class_names`; the result lists them as
    `class_names`, and its files as `file_paths`. `labels` may also be None, or a list in the order
    of the sorted paths. `label_mode` is "int", "categorical", "binary" or None. With a
    `validation_split`, `subset` is "training", "validation", or "both" for a list of the two.

    Images may differ in size, format and mode. Each is turned upright, and read anew in each pass
    unless `.cache()` follows. `smart_resize` is Keras 2's name for `crop_to_aspect_ratio`.
    """
    check_format(format)
    mode = images.MODES[one_of("color_mode", color_mode, images.MODES)]
    size = integers("image_size", image_size, 2)
    interpolation = one_of("interpolation", interpolation.lower(), INTERPOLATIONS)
    is_channels_first = data_format_of(data_format) == "channels_first"
    crop = crop_to_aspect_ratio or smart_resize
    if crop and pad_to_aspect_ratio:
        raise ValueError("Choose `crop_to_aspect_ratio` or `pad_to_aspect_ratio`, not both.")

    def load(path: str) -> np.ndarray:
        image = images.pixels(path, mode)
        image = image[images.middle(image.shape[:2], size)] if crop else image
        image = (_padded if pad_to_aspect_ratio else resized)(image, size, interpolation)
        return image.transpose(2, 0, 1) if is_channels_first else image

    files = find_files(directory, IMAGE_ENDINGS, labels, label_mode, class_names, follow_links)
    files.bytes_each = 4 * math.prod(size) * len(mode)
    return files.datasets(load, batch_size, shuffle, seed, validation_split, subset, verbose)


def resized(image: np.ndarray, size: Sequence[int], interpolation: str) -> np.ndarray:
    """Return bytes `(height, width, channels)` at another size, as `ops.image.resize` does."""
    down, across = (_taps(*pair, interpolation) for pair in zip(image.shape, size, strict=False))
    if llvm_works():
        from deepkit.compiler.cpu.resizing import resize

        return resize(image, down, across)
    lines = np.einsum("itjc,it->ijc", image[down[0]], down[1])
    return np.einsum("ijtc,jt->ijc", lines[:, across[0]], across[1])


@functools.lru_cache(maxsize=2048)
def _taps(length: int, size: int, interpolation: str) -> tuple[np.ndarray, np.ndarray]:
    sources, weights = taps_for(length, size, "nearest" if size == length else interpolation)
    return sources.T.astype("int64", "C"), weights.T.astype("float32", "C")


def _padded(image: np.ndarray, size: Sequence[int], interpolation: str) -> np.ndarray:
    exact = np.divide(image.shape[:2], max(np.divide(image.shape[:2], size)))
    inner = np.maximum(1, np.floor(exact + 1e-6)).astype(int)
    before = np.maximum(0, (size - exact) // 2).astype(int)
    margins = [*zip(before, size - inner - before, strict=True), (0, 0)]
    return np.pad(resized(image, tuple(inner.tolist()), interpolation), margins)


def text_dataset_from_directory(
    directory: str | os.PathLike[str],
    labels: Any = "inferred",
    label_mode: str | None = "int",
    class_names: Sequence[str] | None = None,
    batch_size: int | None = 32,
    max_length: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    validation_split: float | None = None,
    subset: str | None = None,
    follow_links: bool = False,
    format: str = "tf",
    verbose: bool = True,
    *,
    encoding: str | None = None,
) -> Any:
    """Return batches `(texts, labels)`, with the first `max_length` characters of each .txt file.

    Without an `encoding`, each file's own is found out, with a warning if that takes a guess. The
    other arguments are those of `image_dataset_from_directory`.
    """
    check_format(format)
    length = None if max_length is None else integer("max_length", max_length)
    reader = TextReader(encoding)

    def load(path: str) -> np.ndarray:
        text = reader.decode(Path(path).read_bytes(), path)
        return np.array(unicodedata.normalize("NFC", text)[:length], STRING)

    files = find_files(directory, (".txt",), labels, label_mode, class_names, follow_links)
    return files.datasets(load, batch_size, shuffle, seed, validation_split, subset, verbose)


def audio_dataset_from_directory(
    directory: str | os.PathLike[str],
    labels: Any = "inferred",
    label_mode: str | None = "int",
    class_names: Sequence[str] | None = None,
    batch_size: int | None = 32,
    sampling_rate: int | None = None,
    output_sequence_length: int | None = None,
    ragged: bool = False,
    shuffle: bool = True,
    seed: int | None = None,
    validation_split: float | None = None,
    subset: str | None = None,
    follow_links: bool = False,
    format: str = "tf",
    verbose: bool = True,
) -> Any:
    """Return batches `(sounds, labels)` of .wav files: float32 `(batch, samples, channels)`.

    Full scale is from -1 to 1. Each file is resampled to `sampling_rate`, if that is given, and
    then cut or filled up with silence to `output_sequence_length`, or else to its batch's longest.
    The other arguments are those of `image_dataset_from_directory`.
    """
    check_format(format)
    refuse_unbuilt("ragged tensors", ragged=ragged)
    load = SoundReader(sampling_rate, output_sequence_length)
    files = find_files(directory, (".wav",), labels, label_mode, class_names, follow_links)
    return files.datasets(load, batch_size, shuffle, seed, validation_split, subset, verbose)


@dataclasses.dataclass
class Files:
    """Paths, with their labels as `label_mode` spells them."""

    paths: np.ndarray
    labels: np.ndarray | None
    class_names: list[str] | None
    bytes_each: int | None = None  # if all are loaded in one size, and may be so in any order

    def datasets(
        self,
        load: Callable[[str], np.ndarray],
        batch_size: int | None,
        shuffle: bool,
        seed: int | None,
        validation_split: float | None,
        subset: str | None,
        verbose: bool,
    ) -> Any:
        """Return the data set that `subset` names, or a list of both."""
        count = len(self.paths)
        held_out = _held_out(count, validation_split, subset, shuffle and seed is None)
        tell = say if verbose else lambda line: None
        classes = f" belonging to {len(self.class_names)} classes" if self.class_names else ""
        tell(f"Found {count} files{classes}.")
        order = np.arange(count)
        if shuffle and seed is not None:
            np.random.RandomState(seed).shuffle(order)  # so that a seed splits as it does in Keras
        parts = {"training": order[: count - held_out], "validation": order[count - held_out :]}
        datasets = []
        for name in list(parts) if subset == "both" else [subset or "training"]:
            if subset:
                tell(f"Using {len(parts[name])} files for {name}.")
            dataset = indexed(len(parts[name]), _Loader(self, load, parts[name]))
            if shuffle and (subset, name) != ("both", "validation"):
                dataset = dataset.shuffle(count, seed)
            dataset = dataset if batch_size is None else dataset.batch(batch_size)
            dataset.class_names = self.class_names
            dataset.file_paths = self.paths[parts[name]].tolist()
            datasets.append(dataset)
        return datasets if subset == "both" else datasets[0]


@dataclasses.dataclass(eq=False)
class _Loader:
    """Turns positions among the `chosen` files into elements, or arrays of them into batches."""

    files: Files
    load: Callable[[str], np.ndarray]
    chosen: np.ndarray

    def __call__(self, positions: Any) -> Nest:
        return next(self.stream([positions]))

    def stream(self, items: Iterable[Any]) -> Iterator[Nest]:
        """Yield an element for each item. Threads load images ahead, also while a step runs."""
        files = self.files
        wanted, coming = itertools.tee(self.chosen[positions, ...] for positions in items)
        paths = (path for rows in coming for path in files.paths[rows.ravel()])
        if files.bytes_each:
            loaded = threads.in_threads(self.load, paths, thread_count(), files.bytes_each)
        else:
            loaded = map(self.load, paths)
        join = np.stack if files.bytes_each else lambda parts: stack_padded(parts, None, None)
        for rows in wanted:
            x = join([*itertools.islice(loaded, rows.size)])
            x = x.reshape(rows.shape + x.shape[1:])
            yield x if files.labels is None else (x, files.labels[rows, ...])


def _held_out(count: int, share: float | None, subset: str | None, is_unseeded: bool) -> int:
    one_of("subset", subset, ("training", "validation", "both", None))
    if bool(share) != bool(subset):
        raise ValueError('`validation_split` and `subset` go together, as in 0.2 and "both".')
    if not share:
        return 0
    if is_unseeded:
        raise ValueError(
            "`validation_split` needs a `seed`, the same for both subsets, or else they overlap."
        )
    held_out = int(number("validation_split", share, 0, 1) * count)
    if not 0 < held_out < count:
        raise ValueError(f"`validation_split={share}` of {count} files leaves one side empty.")
    return held_out


def find_files(
    directory: FilePath,
    endings: tuple[str, ...],
    labels: Any,
    label_mode: str | None,
    class_names: Sequence[str] | None,
    follow_links: bool,
) -> Files:
    """List a folder's files that have these endings, and label them."""
    root = Path(directory).expanduser()
    if not root.is_dir():
        raise FileNotFoundError(f"There is no folder {root.absolute()}.")
    if isinstance(labels, str):
        one_of("labels", labels, ["inferred"])
    elif class_names is not None:
        raise ValueError('`class_names` chooses subfolders, so it needs `labels="inferred"`.')
    if one_of("label_mode", label_mode, ("int", "categorical", "binary", None)) is None:
        labels = None
    if isinstance(labels, str) or class_names is not None:
        names = _classes(root, class_names)
        found = [files_below(root / name, endings, follow_links) for name in names]
        paths = [path for each in found for path in each]
        y = np.repeat(np.arange(len(names), dtype="int32"), [len(each) for each in found])
        empty = [name for name, each in zip(names, found, strict=True) if not each]
        if paths and empty and class_names is None:
            warn(f"The folders {empty} count as classes, but hold no data. Pass `class_names`.")
    else:
        paths = files_below(root, endings, follow_links)
        y = np.zeros(len(paths)) if labels is None else to_array(labels)
        names = [str(label) for label in np.unique(y)]
    if not paths:
        advice = " Each class needs a subfolder; for files without classes, pass `labels=None`."
        raise ValueError(
            f"Found no files that end in {', '.join(endings)} below {root}."
            + advice * isinstance(labels, str)
        )
    if len(y) != len(paths):
        raise ValueError(f"There are {len(y)} `labels`, but {len(paths)} files in {root}.")
    if labels is None:
        return Files(np.array(paths, STRING), None, None)
    if label_mode == "binary" and len(names) != 2:
        raise ValueError(f'`label_mode="binary"` needs two classes, but there are {names}.')
    if label_mode == "binary":
        y = y.astype("float32")[:, None]
    elif label_mode == "categorical":
        y = to_categorical(y, len(names)).astype("float32")
    return Files(np.array(paths, STRING), y, names)


def _is_stray(name: str) -> bool:
    """Hidden files, and what macOS and Jupyter leave behind."""
    return name.startswith(".") or name == "__MACOSX"


def _classes(root: Path, wanted: Sequence[str] | None) -> list[str]:
    present = sorted(path.name for path in root.iterdir() if path.is_dir())
    present = [name for name in present if not _is_stray(name)]
    for name in () if wanted is None else wanted:
        if name not in present:
            raise ValueError(f"{root} has no folder {name!r}. {suggestion(name, present)}")
    return present if wanted is None else list(wanted)


def files_below(folder: Path, endings: tuple[str, ...], follow_links: bool) -> list[str]:
    """Return the paths at any depth, sorted by folder and then by name."""

    def walk() -> Iterator[tuple[str, str]]:
        for parent, folders, names in os.walk(folder, followlinks=follow_links):
            above = {os.path.realpath(each) for each in (Path(parent), *Path(parent).parents)}
            folders[:] = [
                name
                for name in folders
                if not _is_stray(name) and os.path.realpath(Path(parent, name)) not in above
            ]
            yield from ((parent, name) for name in names if not _is_stray(name))

    return [os.path.join(*pair) for pair in sorted(walk()) if pair[1].lower().endswith(endings)]
