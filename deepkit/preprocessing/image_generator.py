"""Keras 2's `ImageDataGenerator`. New code uses data sets from folders, and the Random layers."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from deepkit.configs.arguments import data_format_of, integer, number
from deepkit.core.aliases import Nest
from deepkit.core.dtypes import as_dtype
from deepkit.core.errors import one_of, refuse_unbuilt
from deepkit.core.tensor import TensorLike
from deepkit.data.folders import IMAGE_ENDINGS, find_files
from deepkit.data.images import img_to_array, load_img
from deepkit.data.labels import to_categorical
from deepkit.data.py_dataset import PyDataset
from deepkit.messages import say
from deepkit.random.generator import fresh_seed

_CLASS_MODES = ("categorical", "binary", "sparse", "input", None)
_UNCHANGED: dict[str, Any] = {"theta": 0, "tx": 0, "ty": 0, "shear": 0, "zx": 1, "zy": 1}
_UNCHANGED |= {"flip_horizontal": False, "flip_vertical": False}
_UNCHANGED |= {"channel_shift_intensity": None, "brightness": None}


@dataclasses.dataclass
class ImageDataGenerator:
    """Makes endless batches of randomly changed images, on the host.

    Angles are in degrees. A shift below 1 is a share of the image's size, else pixels. `zoom_range`
    and `brightness_range` are bounds of a factor; a single zoom `z` means `[1 - z, 1 + z]`. After
    these changes come `preprocessing_function`, `rescale`, and the centring and scaling.

    >>> from deepkit.preprocessing.image import ImageDataGenerator
    >>> maker = ImageDataGenerator(rescale=0.5, rotation_range=20, horizontal_flip=True)
    >>> x, y = next(maker.flow(np.ones((5, 8, 8, 1)), np.arange(5), batch_size=2))
    >>> x.shape, float(x.max())
    ((2, 8, 8, 1), 0.5)
    """

    featurewise_center: bool = False
    samplewise_center: bool = False
    featurewise_std_normalization: bool = False
    samplewise_std_normalization: bool = False
    zca_whitening: bool = False
    zca_epsilon: float = 1e-6
    rotation_range: float = 0
    width_shift_range: Any = 0.0
    height_shift_range: Any = 0.0
    brightness_range: Sequence[float] | None = None
    shear_range: float = 0.0
    zoom_range: Any = 0.0
    channel_shift_range: float = 0.0
    fill_mode: str = "nearest"
    cval: float = 0.0
    horizontal_flip: bool = False
    vertical_flip: bool = False
    rescale: float | None = None
    preprocessing_function: Callable[[np.ndarray], Any] | None = None
    data_format: str | None = None
    validation_split: float = 0.0
    interpolation_order: int = 1
    dtype: Any = None

    def __post_init__(self) -> None:
        refuse_unbuilt("ZCA whitening", zca_whitening=self.zca_whitening)
        one_of("fill_mode", self.fill_mode, ("constant", "nearest", "reflect", "wrap"))
        number("validation_split", self.validation_split, 0, 1)
        if np.ndim(self.zoom_range) == 0:
            self.zoom_range = [1 - self.zoom_range, 1 + self.zoom_range]
        self.data_format = data_format_of(self.data_format)
        self._channel_axis = 0 if self.data_format == "channels_first" else 2
        self.mean: np.ndarray | None = None
        self.std: np.ndarray | None = None

    def fit(self, x: TensorLike) -> None:
        """Measure each channel's mean and spread, for the two `featurewise` options."""
        images = _as_images(x) * float(self.rescale or 1)
        axes = tuple({0, 1, 2, 3} - {self._channel_axis + 1})
        self.mean, self.std = (
            images.mean(axes, keepdims=True)[0],
            images.std(axes, keepdims=True)[0],
        )

    def standardize(self, x: np.ndarray) -> np.ndarray:
        """Return one image after all the changes that aren't random."""
        x = np.asarray(self.preprocessing_function(x)) if self.preprocessing_function else x
        x = x * (self.rescale or 1)
        if self.samplewise_center or self.samplewise_std_normalization:
            x = x - x.mean()
        if self.samplewise_std_normalization:
            x = x / (x.std() + 1e-6)
        if self.featurewise_center or self.featurewise_std_normalization:
            if self.mean is None or self.std is None:
                raise ValueError("The `featurewise` options need `generator.fit(x_train)` first.")
            x = (x - self.mean) / (self.std + 1e-6 if self.featurewise_std_normalization else 1)
        return x

    def random_transform(self, x: np.ndarray, seed: Any = None) -> np.ndarray:
        """Return one image after the random changes."""
        x = img_to_array(x, "channels_last", self.dtype)
        return self.apply_transform(x, self.get_random_transform(x.shape, seed))

    def get_random_transform(self, img_shape: Sequence[int], seed: Any = None) -> dict[str, Any]:
        """Draw the changes for one image of this shape, as `apply_transform` takes them."""
        draw = np.random.default_rng(fresh_seed() if seed is None else seed)
        theta, shear = draw.uniform(-1, 1, 2) * [self.rotation_range, self.shear_range]
        height, width = img_shape[1:] if self._channel_axis == 0 else img_shape[:2]
        down = _shift(self.height_shift_range, height, draw)
        ty, tx = _rotation(-theta) @ [down, _shift(self.width_shift_range, width, draw)]
        low, high = self.zoom_range
        zy, zx = draw.uniform(low, high, 2)
        drawn = _UNCHANGED | {
            "theta": theta,
            "shear": shear,
            "tx": tx,
            "ty": ty,
            "zx": zx,
            "zy": zy,
        }
        if self.channel_shift_range:
            drawn["channel_shift_intensity"] = draw.uniform(-1, 1) * self.channel_shift_range
        drawn["flip_horizontal"] = bool(self.horizontal_flip and draw.random() < 0.5)
        drawn["flip_vertical"] = bool(self.vertical_flip and draw.random() < 0.5)
        if self.brightness_range is not None:
            low, high = self.brightness_range
            drawn["brightness"] = draw.uniform(low, high)
        return drawn

    def apply_transform(self, x: np.ndarray, transform_parameters: Mapping[str, Any]) -> np.ndarray:
        """Return one image after the given changes, whatever the generator's own ranges.

        "theta" turns and "shear" shears, in degrees. "tx" and "ty" move the picture left and up, in
        pixels. "zx" and "zy" above 1 shrink it. Then come "channel_shift_intensity",
        "flip_horizontal", "flip_vertical" and the factor "brightness".

        >>> from deepkit.preprocessing.image import ImageDataGenerator
        >>> ImageDataGenerator().apply_transform(np.array([[[1], [2], [3]]]), {"tx": 1})[0, :, 0]
        array([2., 3., 3.], dtype=float32)
        """
        for name in transform_parameters:
            one_of("transform_parameters", name, _UNCHANGED)
        given = _UNCHANGED | dict(transform_parameters)
        x = np.moveaxis(img_to_array(x, "channels_last", self.dtype), self._channel_axis, 2)
        x = self._moved(x, given)
        if given["channel_shift_intensity"] is not None:
            x = (x + float(given["channel_shift_intensity"])).clip(x.min(), x.max())
        x = x[:, ::-1] if given["flip_horizontal"] else x
        x = x[::-1] if given["flip_vertical"] else x
        if given["brightness"] is not None:
            x = np.minimum(x * float(given["brightness"]), max(255, x.max()))
        return np.moveaxis(x, 2, self._channel_axis)

    def _moved(self, x: np.ndarray, given: Mapping[str, Any]) -> np.ndarray:
        """Turn, shift, shear and zoom about the centre. Vectors are (row, column)."""
        turn, shear = _rotation(given["theta"]), np.radians(given["shear"])
        shift = turn @ [given["ty"], given["tx"]]
        matrix = turn @ [[np.cos(shear), 0], [-np.sin(shear), 1]] * [given["zy"], given["zx"]]
        if not any(shift) and (matrix == np.eye(2)).all():
            return x
        from scipy import ndimage

        centre = (np.array(x.shape[:2]) - 1) / 2
        offset = centre - matrix @ centre + shift
        options = {"order": self.interpolation_order, "mode": self.fill_mode, "cval": self.cval}
        planes = np.moveaxis(x, 2, 0)
        return np.dstack([ndimage.affine_transform(p, matrix, offset, **options) for p in planes])

    def flow(
        self,
        x: TensorLike,
        y: TensorLike = None,
        batch_size: int = 32,
        shuffle: bool = True,
        sample_weight: Nest = None,
        seed: int | None = None,
        *,
        subset: str | None = None,
    ) -> ImageBatches:
        """Make batches from arrays. As in Keras, the "validation" subset is their first rows."""
        images = _as_images(x)
        others = [np.asarray(each) for each in (y, sample_weight) if each is not None]
        if any(len(each) != len(images) for each in others):
            raise ValueError(f"There are {len(images)} images, but not as many labels or weights.")
        part = self._part(len(images), subset)
        targets = [each[part] for each in others]
        return ImageBatches(self, images[part], None, targets, batch_size, shuffle, seed)

    def flow_from_directory(
        self,
        directory: str | os.PathLike[str],
        target_size: tuple[int, int] = (256, 256),
        color_mode: str = "rgb",
        classes: Sequence[str] | None = None,
        class_mode: str | None = "categorical",
        batch_size: int = 32,
        shuffle: bool = True,
        seed: int | None = None,
        *,
        follow_links: bool = False,
        subset: str | None = None,
        interpolation: str = "nearest",
        keep_aspect_ratio: bool = False,
    ) -> ImageBatches:
        """Make batches from a folder with a subfolder for each class. A subset splits each."""
        is_binary = one_of("class_mode", class_mode, _CLASS_MODES) == "binary"
        mode = "binary" if is_binary else "int"
        files = find_files(directory, IMAGE_ENDINGS, "inferred", mode, classes, follow_links)
        labels, names = np.ravel(np.asarray(files.labels)).astype("int32"), files.class_names or []
        groups = (np.flatnonzero(labels == label) for label in range(len(names)))
        rows = np.concatenate([group[self._part(len(group), subset)] for group in groups])
        reading = (color_mode, target_size, interpolation, keep_aspect_ratio)
        order = (batch_size, shuffle, seed)
        paths = files.paths[rows]
        return self._from_files(directory, paths, labels[rows], names, class_mode, reading, order)

    def flow_from_dataframe(
        self,
        dataframe: Any,
        directory: str | os.PathLike[str] | None = None,
        x_col: str = "filename",
        y_col: Any = "class",
        *,
        target_size: tuple[int, int] = (256, 256),
        color_mode: str = "rgb",
        classes: Sequence[str] | None = None,
        class_mode: str | None = "categorical",
        batch_size: int = 32,
        shuffle: bool = True,
        seed: int | None = None,
        subset: str | None = None,
        interpolation: str = "nearest",
    ) -> ImageBatches:
        """Make batches from a table of file names and labels. "raw" takes `y_col` as it is."""
        one_of("class_mode", class_mode, (*_CLASS_MODES, "raw"))
        has_classes = class_mode in ("categorical", "binary", "sparse")
        if has_classes and classes is not None:
            dataframe = dataframe[dataframe[y_col].isin(classes)]
        paths = np.array([os.path.join(directory or "", name) for name in dataframe[x_col]], object)
        if missing := [path for path in paths if not os.path.isfile(path)]:
            raise FileNotFoundError(f"{len(missing)} files are missing, such as {missing[0]}.")
        y, names = np.zeros(len(paths)), []
        if has_classes:
            names = sorted(set(dataframe[y_col])) if classes is None else list(classes)
            y = np.asarray(dataframe[y_col].map({name: n for n, name in enumerate(names)}), "int32")
        elif class_mode == "raw":
            y = np.asarray(dataframe[y_col])
        if class_mode == "binary" and len(names) != 2:
            raise ValueError(f'`class_mode="binary"` needs two classes, but there are {names}.')
        part = self._part(len(paths), subset)
        reading, order = (color_mode, target_size, interpolation), (batch_size, shuffle, seed)
        return self._from_files(directory, paths[part], y[part], names, class_mode, reading, order)

    def _from_files(
        self,
        directory: Any,
        paths: np.ndarray,
        labels: np.ndarray,
        names: list[str],
        class_mode: str | None,
        reading: tuple[Any, ...],
        order: tuple[int, bool, int | None],
    ) -> ImageBatches:
        def load(path: str) -> np.ndarray:
            return img_to_array(load_img(path, *reading), self.data_format, self.dtype)

        say(
            f"Found {len(paths)} images" + f" belonging to {len(names)} classes" * bool(names) + "."
        )
        y = to_categorical(labels, len(names)) if class_mode == "categorical" else labels
        y = y if class_mode == "raw" else y.astype("float32")
        batches = ImageBatches(
            self, paths, load, [] if class_mode in ("input", None) else [y], *order
        )
        batches.class_mode, batches.num_classes = class_mode, len(names)
        batches.classes = batches.labels = labels
        batches.class_indices = {name: label for label, name in enumerate(names)}
        batches.filepaths = paths.tolist()
        batches.filenames = [os.path.relpath(path, directory) for path in paths]
        return batches

    def _part(self, count: int, subset: str | None) -> slice:
        if one_of("subset", subset, ("training", "validation", None)) is None:
            return slice(None)
        if not self.validation_split:
            raise ValueError("`subset` needs an `ImageDataGenerator(validation_split=...)`.")
        cut = int(count * self.validation_split)
        return slice(cut) if subset == "validation" else slice(cut, None)


class ImageBatches(PyDataset):
    """What `flow` returns. `fit` takes one pass as an epoch; `next` and `for` go on for ever."""

    # Batches from files have these too.
    class_mode: str | None = None
    num_classes: int
    class_indices: dict[str, int]
    classes: np.ndarray
    labels: np.ndarray
    filenames: list[str]
    filepaths: list[str]

    def __init__(
        self,
        generator: ImageDataGenerator,
        sources: np.ndarray,
        load: Callable[[str], np.ndarray] | None,
        targets: list[np.ndarray],
        batch_size: int,
        shuffle: bool,
        seed: int | None,
    ) -> None:
        if not len(sources):
            raise ValueError("There are no images in this subset.")
        self._generator, self._sources, self._load = generator, sources, load
        self._targets, self._draw = (
            targets,
            np.random.default_rng(fresh_seed() if seed is None else seed),
        )
        self.n = self.samples = len(sources)
        self.batch_size, self.shuffle = integer("batch_size", batch_size), shuffle
        self.reset()
        self.on_epoch_end()

    def reset(self) -> None:
        """Let `next` begin with the first batch again."""
        self.batch_index = 0

    def on_epoch_end(self) -> None:
        self.index_array = self._draw.permutation(self.n) if self.shuffle else np.arange(self.n)

    def __len__(self) -> int:
        return -(-self.n // self.batch_size)

    def __getitem__(self, index: int) -> Any:
        start = range(0, self.n, self.batch_size)[index]
        rows, maker = self.index_array[start : start + self.batch_size], self._generator
        images = map(self._load, self._sources[rows]) if self._load else self._sources[rows]
        changed = [maker.standardize(maker.random_transform(each, self._draw)) for each in images]
        x = np.stack(changed).astype(as_dtype(maker.dtype))
        if self.class_mode == "input":
            return x, x
        return (x, *(each[rows] for each in self._targets)) if self._targets else x

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        batch = self[self.batch_index]
        self.batch_index = (self.batch_index + 1) % len(self)
        if self.batch_index == 0:
            self.on_epoch_end()
        return batch

    next = __next__


def _as_images(x: TensorLike) -> np.ndarray:
    if np.ndim(x) != 4:
        raise ValueError(
            f"The images need four axes, (samples, height, width, channels), but have shape "
            f"{np.shape(x)}. `x[..., None]` adds a channel axis."
        )
    return np.asarray(x)


def _rotation(degrees: float) -> np.ndarray:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, sin], [-sin, cos]])


def _shift(reach: Any, size: int, draw: np.random.Generator) -> float:
    """A list offers its values, and an integer those below it, in either direction."""
    if isinstance(reach, float) or not np.any(reach):
        amount = draw.uniform(-1, 1) * np.max(reach)
    else:
        amount = draw.choice(reach) * draw.choice([-1, 1])
    return float(amount * size if np.max(reach) < 1 else amount)
