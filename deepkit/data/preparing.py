"""Splitting and scaling data before training."""

from __future__ import annotations

import math
import numbers
import random
from typing import Any

import numpy as np

from deepkit import ops
from deepkit.configs.arguments import number
from deepkit.core.errors import one_of, refuse_unbuilt
from deepkit.core.operand import Operand
from deepkit.core.tensor import TensorLike
from deepkit.data.dataset import Dataset, listed
from deepkit.data.elements import as_element
from deepkit.data.streams import is_stream
from deepkit.random.generator import fresh_seed

_BACKENDS = (None, "deepkit", "jax", "numpy", "tensorflow", "torch")


def split_dataset(
    dataset: Any,
    left_size: float | None = None,
    right_size: float | None = None,
    shuffle: bool = False,
    seed: int | None = None,
    preferred_backend: str | None = None,
) -> tuple[Dataset, Dataset]:
    """Split an array, a tuple of arrays or a data set in two. A size is a count or a share.

    The samples are read into memory once, so the two sides never overlap, even if the data set
    shuffles. A batched one is split by samples, and batched again. `Dataset` stands in for
    the data sets of every `preferred_backend` but "torch", which raises.

    >>> left, right = deepkit.utils.split_dataset(np.arange(10), left_size=0.8)
    >>> len(left), [int(each) for each in right]
    (8, [8, 9])
    """
    if one_of("preferred_backend", preferred_backend, _BACKENDS) == "torch":
        refuse_unbuilt("PyTorch data sets", preferred_backend=preferred_backend)
    batch_size = None
    if isinstance(dataset, Dataset):
        if dataset._length == math.inf:
            raise ValueError("An endless data set can't be split. Split it before `repeat`.")
        batch_size = dataset._batch_size
        whole = listed(list((dataset.unbatch() if batch_size else dataset)._elements()))
    elif is_stream(dataset):
        whole = listed([as_element(each) for each in dataset])
    else:
        is_several = isinstance(dataset, list) and all(np.ndim(each) for each in dataset[:1])
        whole = Dataset.from_tensor_slices(tuple(dataset) if is_several else dataset)
    left, right = _sizes(left_size, right_size, len(whole))
    items = list(whole._items())
    if shuffle:
        random.Random(fresh_seed() if seed is None else int(seed)).shuffle(items)

    def side(part: list[Any]) -> Dataset:
        samples = whole._rearranged(lambda: part, len(part))
        return samples.batch(batch_size) if batch_size else samples

    return side(items[:left]), side(items[-right:])


def _sizes(left_size: Any, right_size: Any, total: int) -> tuple[int, int]:
    def count(name: str, size: Any) -> int:
        is_count = isinstance(size, numbers.Integral)
        return int(size) if is_count else round(number(name, size, 0, 1) * total)

    if left_size is None and right_size is None:
        raise ValueError("`split_dataset` needs `left_size` or `right_size`, such as 0.8.")
    if left_size is None:
        left = total - (right := count("right_size", right_size))
    else:
        left = count("left_size", left_size)
        is_rest = right_size is None or (right_size < 1 and math.isclose(left_size + right_size, 1))
        right = total - left if is_rest else count("right_size", right_size)
    if min(left, right) < 1 or left + right > total:
        raise ValueError(f"{total} samples can't be split into {left} and {right}.")
    return left, right


def normalize(x: TensorLike, axis: Any = -1, order: int = 2) -> Any:
    """Divide `x` by its norm along `axis`. Zeros stay zeros, and an array stays an array.

    >>> deepkit.utils.normalize(np.array([[3, 4], [0, 0]])).tolist()
    [[0.6, 0.8], [0.0, 0.0]]
    """
    if isinstance(x, Operand):
        return ops.normalize(x, axis, order)
    norm = np.linalg.norm(x, order, axis, keepdims=True)
    return np.asarray(x) / np.where(norm == 0, 1, norm)
