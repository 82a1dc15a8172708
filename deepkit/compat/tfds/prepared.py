"""Folders that TensorFlow Datasets has prepared, as courses hand them out."""

from __future__ import annotations

import fnmatch
import functools
import itertools
import json
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from deepkit.compat.tf.messages import CLASSES, parsed
from deepkit.compat.tfds import features
from deepkit.compat.tfds.catalog import CATALOG, Entry
from deepkit.compat.tfds.splits import Piece
from deepkit.compiler.cpu.target import thread_count
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.dtypes import STRING
from deepkit.core.tensor import host_array
from deepkit.data import codecs, records, threads
from deepkit.data.dataset import Dataset
from deepkit.datasets.examples import IMAGE_BYTES


def find(root: Path | None, name: str, config: str, version: str) -> Entry | None:
    """Return the newest version that fits, from `root/name/config/version`."""
    home = root or Path(os.environ.get("TFDS_DATA_DIR", "~/tensorflow_datasets")).expanduser()
    home /= name
    if not config and (default := home / ".config" / "metadata.json").is_file():
        config = _json(default).get("default_config_name", "")
    config = config or (CATALOG[name].config if name in CATALOG else None) or ""
    folders = [
        path.parent
        for path in (home / config).glob("*/dataset_info.json")
        if re.fullmatch(r"\d+\.\d+\.\d+", path.parent.name)
        and fnmatch.fnmatch(path.parent.name, version or "*")
        and any(path.parent.glob("*.tfrecord-*"))
    ]
    if not folders:
        return None
    folder = max(folders, key=lambda path: [*map(int, path.name.split("."))])
    try:
        return _entry(folder, name, config)
    except NotImplementedError:
        if name not in CATALOG:
            raise
        return None


def _json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is damaged ({error}). Copy its folder again.") from None


def _entry(folder: Path, name: str, config: str) -> Entry:
    info, path = _json(folder / "dataset_info.json"), folder / "features.json"
    if not path.is_file() or not (described := _json(path).get("featuresDict")):
        raise NotImplementedError(f"{folder} is too old: prepare it again with a newer release.")
    fields = {key: _feature(folder, key, each) for key, each in described["features"].items()}
    shards = {split["name"]: [*map(int, split["shardLengths"])] for split in info["splits"]}
    source = functools.partial(_Files, folder, name, fields, shards)
    keys = _supervised(info.get("supervisedKeys", {}))
    return Entry(info.get("description", ""), [folder.name], fields, source, keys, config or None)


def _supervised(keys: Mapping[str, Any]) -> Nest:
    if "tuple" in keys:
        return tuple(map(_supervised, keys["tuple"]["items"]))
    if "dict" in keys:
        return {name: _supervised(part) for name, part in keys["dict"]["dict"].items()}
    return (keys["input"], keys["output"]) if "input" in keys else keys.get("featureKey")


def _feature(folder: Path, name: str, described: Mapping[str, Any]) -> features.Tensor:
    kind = described["pythonClassName"].rpartition(".")[2]
    facts = described.get("image") or described.get("tensor") or {}
    shape = [None if int(n) < 0 else int(n) for n in facts.get("shape", {}).get("dimensions", ())]
    if kind == "ClassLabel":
        path = folder / f"{name.replace('/', '-')}.labels.txt"
        names = path.read_text("utf-8-sig").splitlines() if path.is_file() else ()
        count = int(described["classLabel"].get("numClasses", 0))
        return features.ClassLabel(num_classes=count, names=[*filter(None, map(str.strip, names))])
    if kind in ("Text", "BBoxFeature"):
        return getattr(features, kind)()
    if kind == "Image" and facts["dtype"] == "uint8":
        return features.Image(shape=shape)
    if kind in ("Tensor", "Scalar") and facts.get("encoding", "none") == "none":
        return features.Tensor(shape=shape, dtype=facts["dtype"])
    raise NotImplementedError(
        f"deepkit can't decode {name!r} ({kind}) in {folder}. `tf.data.TFRecordDataset` and "
        "`tf.io.parse_example` read its files."
    )


class _Files:
    """A TFRecord file for each shard, read as a stream."""

    def __init__(
        self, folder: Path, name: str, fields: Mapping[str, Any], shards: Mapping[str, list[int]]
    ) -> None:
        self.shards, self._features = shards, fields
        self._paths = {
            (split, shard): folder / f"{name}-{split}.tfrecord-{shard:05}-of-{len(lengths):05}"
            for split, lengths in shards.items()
            for shard in range(len(lengths))
        }

    def items(self, piece: Piece) -> Iterator[bytes]:
        path, count = self._paths[piece.split, piece.shard], 0
        for record in itertools.islice(records.read_records(str(path)), piece.rows.stop):
            if (count := count + 1) > piece.rows.start:
                yield record
        if count < piece.rows.stop:
            raise ValueError(f"{path} is cut off after {count} examples. Copy it again.")

    def dataset(self, fields: Nest, items: Callable[[], Iterable[bytes]], count: int) -> Dataset:
        def element(record: bytes) -> Nest:
            example = parsed(CLASSES["Example"], record).features.feature
            return nest.map_leaves(
                lambda name: _decoded(example[name], self._features[name]), fields
            )

        if any(isinstance(self._features[name], features.Image) for name in nest.leaves(fields)):
            return Dataset(
                lambda: threads.in_threads(element, items(), thread_count(), IMAGE_BYTES), count
            )
        return Dataset(lambda: map(element, items()), count)


def _decoded(stored: Any, feature: features.Tensor) -> np.ndarray:
    values = getattr(stored, stored.WhichOneof("kind") or "int64_list").value
    if isinstance(feature, features.Image):
        return host_array(codecs.decode_image(values[0], feature.shape[-1], upright=False))
    array = np.fromiter(values, STRING) if feature.dtype == STRING else np.array(values)
    rest = math.prod(filter(None, feature.shape))
    shape = [len(array) // rest if size is None else size for size in feature.shape]
    return array.astype(feature.dtype).reshape(shape)
