"""Sharded weights: several ".weights.h5" files, and a ".weights.json" index of what each holds."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from deepkit.configs.registry import Config
from deepkit.files import BusyFile, put_file_here
from deepkit.saving import hdf5, limits

INDEX = ".weights.json"


def split(arrays: Config, gibibytes: float) -> list[Config]:
    """Deal the arrays out, in their order, into shards of at most this size."""
    shards: list[Config] = [{}]
    room = limit = gibibytes * 2**30
    for path, array in arrays.items():
        if array.nbytes > limit:
            largest = max(each.nbytes for each in arrays.values()) / 2**30
            raise ValueError(
                f"`max_shard_size` is {gibibytes:g} GiB, but a weight is never split, and the "
                f"largest takes {largest:.3g} GiB. Allow more than that."
            )
        if array.nbytes > room:
            shards.append({})
            room = limit
        shards[-1][path] = array
        room -= array.nbytes
    return shards


def write(index: Path, shards: list[Config], attributes: Config) -> None:
    """Replace an index and its shards. At any moment, the index names one whole set.

    Keras insists on the shards' names, so an earlier set has the same. The new one therefore goes
    under passing names first, and stands in while the earlier is overwritten.
    """
    stem, made = index.stem.replace(".weights", ""), _listed(index)
    try:
        for mark in [f".{os.urandom(4).hex()}", ""] if index.exists() else [""]:
            names = [f"{stem}_{number:05}{mark}.weights.h5" for number in range(len(shards))]
            made.update(names)
            for name, shard in zip(names, shards, strict=True):
                notes = attributes if name == names[0] else {}
                put_file_here(index.with_name(name), hdf5.written(shard, notes))
            put_file_here(index, _index_of(dict(zip(names, shards, strict=True))))
    except BusyFile as error:
        made -= _listed(error.kept)  # if that is the new index, it needs its shards
        raise
    finally:
        for name in made - _listed(index):
            if re.fullmatch(rf"{re.escape(stem)}_\d+(\.[0-9a-f]{{8}})?\.weights\.h5", name):
                with contextlib.suppress(PermissionError):  # nothing names it, so it does no harm
                    put_file_here(index.with_name(name), None)


def _index_of(shards: dict[str, Config]) -> bytes:
    homes: dict[str, list[str]] = {}
    for name, shard in shards.items():
        for group in dict.fromkeys(path.rpartition("/")[0] for path in shard) or ["vars"]:
            homes.setdefault(f"/{group}", []).append(name)
    size = sum(array.nbytes for shard in shards.values() for array in shard.values())
    return json.dumps({"metadata": {"total_size": size}, "weight_map": homes}, indent=2).encode()


def _homes(index: Path) -> dict[str, list[str]]:
    """Return the names of the shards that hold each group."""
    with index.open("rb") as file:
        listed = limits.parse(file.read(limits.MAX_JSON_BYTES + 1)).get("weight_map")
    if not isinstance(listed, dict) or not listed:
        raise ValueError("It is JSON, but no index of sharded weights: it lacks a 'weight_map'.")
    homes = {
        group: names if isinstance(names, list) else [names] for group, names in listed.items()
    }
    for name in (name for names in homes.values() for name in names):
        if not isinstance(name, str) or re.search(r"^[. ]*$|[/\\:\0]", name):
            raise ValueError(f"It names the shard {name!r}. Only files beside it are allowed.")
    return homes


def _listed(index: Path) -> set[str]:
    try:
        return {name for names in _homes(index).values() for name in names}
    except (OSError, ValueError):  # there is no earlier index, or it is damaged
        return set()


@contextlib.contextmanager
def opened(index: Path) -> Iterator[hdf5.Contents]:
    """Give what all shards hold, as if they were one file, and under one file's limits."""
    homes, shards, seen = _homes(index), dict[str, hdf5.Contents](), set()
    with contextlib.ExitStack() as stack:
        for name in dict.fromkeys(name for names in homes.values() for name in names):
            file = index.with_name(name).resolve()
            if file.parent != index.parent.resolve():
                raise ValueError(f"Its {name!r} is a link to outside the folder, which is refused.")
            if not file.is_file():
                raise ValueError(f"Its shard {name!r} is missing. Keep all shards beside it.")
            status = file.stat()
            if status.st_ino and (status.st_dev, status.st_ino) in seen:
                raise ValueError(f"Its shard {name!r} is another shard under a second name.")
            seen.add((status.st_dev, status.st_ino))
            shards[name] = stack.enter_context(hdf5.opened(file.read_bytes()))
        for group, names in homes.items():
            for name in (name for name in names if group.strip("/") not in shards[name].groups):
                raise ValueError(f"Its shard {name!r} lacks {group!r}. Is it from another save?")
        whole, *others = shards.values()
        for shard in others:
            whole.take_in(shard)
        yield whole
