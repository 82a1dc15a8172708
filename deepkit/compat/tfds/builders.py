"""`tfds.load` and `tfds.builder`."""

from __future__ import annotations

import dataclasses
import functools
import os
import random
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from deepkit.compat.tfds import prepared
from deepkit.compat.tfds.catalog import CATALOG, Entry
from deepkit.compat.tfds.features import FeaturesDict
from deepkit.compat.tfds.splits import SplitDict
from deepkit.configs.arguments import integer
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.errors import refuse_unbuilt, suggestion
from deepkit.data import elements
from deepkit.datasets import sources
from deepkit.files import FilePath
from deepkit.random.generator import fresh_seed


class ProgressBar:
    is_on = True


@dataclasses.dataclass(kw_only=True)
class ReadConfig:
    """How the shards take turns. The last two only tune TensorFlow's speed."""

    shuffle_seed: int | None = None
    shuffle_reshuffle_each_iteration: bool | None = None
    interleave_cycle_length: int = 16
    interleave_block_length: int = 16
    try_autocache: bool = True
    skip_prefetch: bool = False


class DatasetInfo:
    """A data set's fields and splits. The splits are counted in the data, so they need these."""

    def __init__(self, name: str, entry: Entry, splits: Callable[[], SplitDict]) -> None:
        self.name, self.config_name, self.version = name, entry.config, entry.versions[-1]
        self.full_name = "/".join(filter(None, [name, entry.config, self.version]))
        self.description, self.supervised_keys = entry.description, entry.supervised_keys
        self.features, self._splits = FeaturesDict(entry.features), splits

    @functools.cached_property
    def splits(self) -> SplitDict:
        return self._splits()

    def __repr__(self) -> str:
        names = ("name", "full_name", "description", "features", "supervised_keys", "splits")
        lines = "".join(f"{name}={getattr(self, name)!r},\n" for name in names)
        return f"tfds.core.DatasetInfo(\n{textwrap.indent(lines, '    ')})"


class DatasetBuilder:
    """A data set that is read, or downloaded, when it is first needed."""

    def __init__(
        self,
        name: str,
        *,
        data_dir: FilePath | None = None,
        config: str | None = None,
        version: str | None = None,
        try_gcs: bool = False,  # another place with the same data
    ) -> None:
        if "://" in os.fspath(data_dir or ""):
            raise ValueError(f"`data_dir` must be a folder on this machine, but is {data_dir}.")
        path, _, named_version = name.partition(":")
        self.name, _, named_config = path.partition("/")
        self._folder = Path(data_dir).expanduser().absolute() if data_dir else None
        wanted = self.name, config or named_config, version or named_version
        self._entry = prepared.find(self._folder, *wanted) or _find(*wanted)
        self._may_download = True
        self.info = DatasetInfo(self.name, self._entry, lambda: SplitDict(self._source.shards))
        self.version = self.info.version

    @functools.cached_property
    def _source(self) -> Any:
        with sources.following(sources.Wishes(self._folder, self._may_download, ProgressBar.is_on)):
            return self._entry.open()

    def download_and_prepare(self, *, download_dir: FilePath | None = None) -> None:
        """Get the data now."""
        self._folder = Path(download_dir).expanduser() if download_dir else self._folder
        _ = self._source

    def as_dataset(
        self,
        split: Nest = None,
        *,
        batch_size: int | None = None,
        shuffle_files: bool = False,
        decoders: Any = None,
        read_config: ReadConfig | None = None,
        as_supervised: bool = False,
    ) -> Nest:
        """Return a `Dataset` for each split that is named, or a dict with all of them."""
        refuse_unbuilt("other decoders", decoders=decoders or None)
        features = self.info.features
        fields = self.info.supervised_keys if as_supervised else {x: x for x in sorted(features)}
        if fields is None:
            raise ValueError(f"{self.name} names no input and label. Leave `as_supervised` out.")
        is_uneven = any(None in features[field].shape for field in nest.leaves(fields))

        def one(spec: str) -> Nest:
            if not (count := self.info.splits[spec].num_examples):
                raise ValueError(f"The split {spec!r} of {self.name} holds no examples.")
            items = self._items(spec, shuffle_files, read_config or ReadConfig())
            dataset = self._source.dataset(fields, items, count)
            if not batch_size:
                return dataset
            size = count if batch_size == -1 else integer("batch_size", batch_size)
            batches = dataset.padded_batch(size) if is_uneven else dataset.batch(size)
            return next(iter(batches)) if batch_size == -1 else batches

        return nest.map_leaves(one, {x: x for x in self.info.splits} if split is None else split)

    def _items(self, spec: str, shuffle: bool, config: ReadConfig) -> Callable[[], Iterator[Any]]:
        """Only whole shards change places, so a split of one shard keeps its order."""
        pieces = self.info.splits[spec]._pieces
        seed = fresh_seed() if shuffle and config.shuffle_seed is None else config.shuffle_seed
        passes = elements.Passes(0, int(config.shuffle_reshuffle_each_iteration is not False))
        cycle = integer("interleave_cycle_length", config.interleave_cycle_length)
        block = integer("interleave_block_length", config.interleave_block_length)

        def items() -> Iterator[Any]:
            order = list(pieces)
            if shuffle:
                random.Random(f"{seed} {passes.begin()}").shuffle(order)
            return elements.interleaved(map(self._source.items, order), cycle, block)

        return items


def _find(name: str, config: str, version: str) -> Entry:
    if name not in CATALOG:
        raise ValueError(
            f"deepkit has no data set {name!r}. {suggestion(name, CATALOG)} "
            "It also reads any folder that TensorFlow Datasets has prepared: pass its `data_dir`."
        )
    entry = CATALOG[name]
    if config and config != entry.config:
        advice = " `layers.TextVectorization` turns its texts into numbers." * bool(entry.config)
        raise ValueError(f"{name} has no configuration {config!r}. Load {name!r} itself.{advice}")
    # Versions with the same first number hold the same examples.
    majors = {"", "*", *(each.partition(".")[0] for each in entry.versions)}
    if version.partition(".")[0] not in majors:
        raise ValueError(f"deepkit has version {entry.versions[-1]} of {name}, not {version}.")
    return entry


def load(
    name: str,
    *,
    split: Nest = None,
    data_dir: FilePath | None = None,
    batch_size: int | None = None,
    shuffle_files: bool = False,
    download: bool = True,
    as_supervised: bool = False,
    decoders: Any = None,
    read_config: ReadConfig | None = None,
    with_info: bool = False,
    builder_kwargs: dict[str, Any] | None = None,
    download_and_prepare_kwargs: dict[str, Any] | None = None,
    as_dataset_kwargs: dict[str, Any] | None = None,
    try_gcs: bool = False,
) -> Nest:
    """Make a builder, get the data, and return its `as_dataset`, and its `info` if asked."""
    builder = DatasetBuilder(name, data_dir=data_dir, try_gcs=try_gcs, **(builder_kwargs or {}))
    builder._may_download = download
    builder.download_and_prepare(**(download_and_prepare_kwargs or {}))
    options: dict[str, Any] = {
        "split": split,
        "batch_size": batch_size,
        "shuffle_files": shuffle_files,
        "decoders": decoders,
        "read_config": read_config,
        "as_supervised": as_supervised,
    }
    result = builder.as_dataset(**options | (as_dataset_kwargs or {}))
    return (result, builder.info) if with_info else result
