"""A functional model's graph: the calls that lead from its inputs to its outputs."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from deepkit import ops
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.dtypes import is_float
from deepkit.core.errors import warn
from deepkit.core.tensor import Tensor, TensorLike, mask_of, masked
from deepkit.core.watched import Watched
from deepkit.layers.input import InputLayer
from deepkit.layers.layer import Layer
from deepkit.ops.arrays.indexing import check_range
from deepkit.symbolic import Call, KerasTensor, call_of, input_layer_of, name_of, source_of


class Network(Watched, sealed=True):
    """Finds the calls between placeholders, and repeats them on tensors."""

    def __init__(self, inputs: Nest, outputs: Nest) -> None:
        self.input, self.output = inputs, outputs
        self.inputs, self.outputs = nest.leaves(_by_key(inputs)), nest.leaves(_by_key(outputs))
        for name, ends in (("inputs", self.inputs), ("outputs", self.outputs)):
            if not ends:
                raise ValueError(f"A model needs at least one placeholder as its `{name}`.")
            for end in ends:
                if not isinstance(end, KerasTensor):
                    advice = "Call the layer on a placeholder." if isinstance(end, Layer) else ""
                    raise ValueError(
                        f"A model's `{name}` must be placeholders that come from `Input`, but got "
                        f"{end!r}. {advice}"
                    )
        met, left = self._walk_back()
        self.calls = sorted((call for call in met if call.inputs), key=lambda c: c.number)
        self.layers = self._in_keras_order(met, left)
        self.entrances = {x: input_layer_of(x) for x in self.inputs}
        for x in [x for x in reversed(self.inputs) if self.entrances[x] is None]:
            # The model begins in the middle of another.
            taken = {layer.name for layer in self.layers}
            names = (f"input_layer_{n}" if n else "input_layer" for n in itertools.count())
            name = next(name for name in names if name not in taken)
            self.entrances[x] = InputLayer(input_tensor=KerasTensor(x.shape, x.dtype), name=name)
            self.layers.insert(0, self.entrances[x])
        for name, count in collections.Counter(layer.name for layer in self.layers).items():
            if count > 1:
                raise ValueError(f"{count} layers are called {name!r}. Give each its own `name`.")

    def _walk_back(self) -> tuple[list[Call], list[Call]]:
        """Search depth first from the outputs. Return the calls as met, and as left."""
        met: dict[Call, None] = {}
        left: list[Call] = []
        waiting: list[KerasTensor | Call] = [*reversed(self.outputs)]
        given = set(self.inputs)
        while waiting:
            item = waiting.pop()
            if isinstance(item, Call):
                left.append(item)
                continue
            call = call_of(item)
            is_source = call is None or not call.inputs
            if is_source and item not in given:
                raise ValueError(
                    f"The outputs depend on {name_of(item)!r}, of shape {item.shape}, which isn't "
                    "among the model's `inputs`. Add it there, or check whether the variable that "
                    "held the Input was reused. If an inner model or a shared layer is at the end, "
                    "its `output` belongs to its first use, and `get_output_at(-1)` to the latest."
                )
            if call is not None and call not in met and (is_source or item not in given):
                met[call] = None
                waiting += [call, *reversed(call.inputs)]
        return list(met), left

    def _in_keras_order(self, met: list[Call], left: list[Call]) -> list[Layer]:
        """Order layers as Keras does, since weights follow: the farthest from the outputs first."""
        depths: dict[Any, int] = collections.defaultdict(int)  # of calls, and of layers
        for call in reversed(left):
            key = call.function if isinstance(call.function, Layer) else call
            depths[key] = depths[call] = max(depths[call], depths[key])
            for source in call.inputs:
                depths[call_of(source)] = max(depths[call_of(source)], depths[call] + 1)
        unused = [each for each in map(call_of, self.inputs) if each and not each.inputs]
        layers = {call.function: None for call in met + unused if isinstance(call.function, Layer)}
        return sorted(layers, key=lambda layer: -depths[layer])

    def match(self, data: Nest) -> list[Any]:
        """Return the data for each input: by structure, by name, or else in order."""
        names, like = [*map(name_of, self.inputs)], self.inputs
        if isinstance(self.input, dict):
            names, like = sorted(self.input), _by_key(self.input)
        if isinstance(data, dict):
            missing = [
                n for n, x in zip(names, like, strict=True) if not (n in data or _is_optional(x))
            ]
            if missing and not len(data) == len(names) == 1:
                raise ValueError(f"The inputs are called {names}, but the data have {list(data)}.")
            data = list(data.values()) if missing else [data.get(name) for name in names]
        elif hasattr(data, "shape") and len(like) > 1 == sum(not _is_optional(x) for x in like):
            data = [None if _is_optional(x) else data for x in like]  # it is for the needed one
        elif not isinstance(self.input, dict):
            like = self.input
        elif isinstance(data, (list, tuple)) and list(self.input) != names:
            data = self._in_sorted_order(data)
        found = nest.leaves(_ordered_like(data, like))
        if len(found) != len(self.inputs):
            raise ValueError(
                f"Expected {len(self.inputs)} inputs, {names}, but got {len(found)}. Pass one "
                "array for each input, with all its samples: `np.stack` joins a list of samples."
            )
        return found

    def _in_sorted_order(self, data: Sequence[Nest]) -> Sequence[Nest]:
        """A list for a dict of inputs may follow the dict or the alphabet. Its shapes may tell."""

        def fits(names: Iterable[str]) -> bool:
            wanted, given = nest.leaves([self.input[name] for name in names]), nest.leaves(data)
            return len(given) == len(wanted) and all(map(_may_be, given, wanted))

        as_written, as_sorted = fits(self.input), fits(sorted(self.input))
        if as_written and not as_sorted and len(data) == len(self.input):
            return _by_key(dict(zip(self.input, data, strict=True)))
        if as_written == as_sorted:
            warn_of_order("inputs", self.input, "the list of data")
        return data

    def accept(self, data: Nest) -> list[Any]:
        """Return the data for each input, in its shape and dtype, or explain."""
        return [_fitted(*pair) for pair in zip(self.match(data), self.inputs, strict=True)]

    def run(self, data: Nest) -> Nest:
        known = dict(zip(self.inputs, self.accept(data), strict=True))

        def filled(arguments: Any) -> Nest:
            return nest.map_leaves(
                lambda x: known[x] if isinstance(x, KerasTensor) else x, arguments
            )

        for call in self.calls:
            results = nest.leaves(call.function(*filled(call.args), **filled(call.kwargs)))
            for placeholder, result in zip(nest.leaves(call.result), results, strict=True):
                if isinstance(placeholder, KerasTensor):
                    known.setdefault(placeholder, result)
        return filled(self.output)


def warn_of_order(ends: str, names: Iterable[str], what: str) -> None:
    warn(
        f"The model's {ends} are a dict, with the keys {list(names)}, and {what} is taken in their "
        f"alphabetical order, {sorted(names)}. Give a dict, so that nothing can be swapped."
    )


def _may_be(x: TensorLike, wanted: KerasTensor) -> bool:
    shape, sample = tuple(getattr(x, "shape", wanted.shape))[1:], wanted.shape[1:]
    return _fits(shape, sample) or _fits((*shape, 1), sample) or _fits(shape, (*sample, 1))


def _by_key(ends: Nest) -> list[Any]:
    """Keras goes through a dict of inputs or outputs in the order of its keys."""
    return [ends[key] for key in sorted(ends)] if isinstance(ends, dict) else [ends]


def _ordered_like(data: Nest, like: Any) -> Nest:
    """Put the entries of dicts further inside the data in the order of the placeholders'."""
    if isinstance(data, dict) and isinstance(like, dict):
        if data.keys() != like.keys():
            raise ValueError(f"The inputs are called {list(like)}, but the data have {list(data)}.")
        return [_ordered_like(data[key], like[key]) for key in like]
    if isinstance(data, (list, tuple)) and isinstance(like, (list, tuple)):
        return [*map(_ordered_like, data, like), *data[len(like) :]]
    return data


def _is_optional(placeholder: Any) -> bool:
    return isinstance(placeholder, KerasTensor) and getattr(
        source_of(placeholder), "optional", False
    )


def _fitted(x: TensorLike, wanted: KerasTensor) -> Any:
    if x is None and _is_optional(wanted):
        return None
    if x is None:
        raise ValueError(f"The input {name_of(wanted)!r} is missing: got None.")
    given = x = ops.convert_to_tensor(x)
    # As in Keras, a last axis of size 1 may be left out or be extra.
    if wanted.shape[x.ndim :] == (1,):
        x = ops.expand_dims(x, -1)
    elif x.shape[wanted.ndim :] == (1,):
        x = ops.squeeze(x, -1)
    if not _fits(x.shape[1:], wanted.shape[1:]):
        raise ValueError(
            f"The input {name_of(wanted)!r} expects shape {wanted.shape}, but got {given.shape}. "
            + _advice(given.shape, wanted.shape[1:])
        )
    if (
        wanted.dtype.kind in "iu"
        and (x.dtype.kind in "iu" or is_float(x.dtype))
        and not np.can_cast(x.dtype, wanted.dtype)
    ):
        x = _checked_to_fit(x, wanted)
    return masked(x.astype(wanted.dtype), mask_of(given))


def _checked_to_fit(x: Tensor, wanted: KerasTensor) -> Tensor:
    """Return `x`, or raise when the step runs if a cast would make its numbers wrap around."""
    limits, name = np.iinfo(wanted.dtype), name_of(wanted).replace("{", "{{").replace("}", "}}")
    message = (
        f"The input {name!r} has the dtype {wanted.dtype}, which can't hold {{}}. Give `Input` a "
        "wider `dtype`, such as 'int64'."
    )
    high = min(int(limits.max) + 1, np.iinfo("int64").max)
    return check_range(ops.stop_gradient(x), low=int(limits.min), high=high, message=message)


def _fits(shape: tuple[int, ...], wanted: tuple[Any, ...]) -> bool:
    return len(shape) == len(wanted) and all(
        w in (None, n) for n, w in zip(shape, wanted, strict=True)
    )


def _advice(shape: tuple[int, ...], sample: tuple[Any, ...]) -> str:
    if _fits(shape, sample) or _fits((*shape, 1), sample):
        return "That looks like one sample, but the first axis must count samples: use `x[None]`."
    if _fits(shape[1:], sample[:-1]):
        return f"The channel axis is missing: each position needs {sample[-1]} values."
    if _fits(shape[1:], sample[1:]) and sample[0] == 1:
        return "The channel axis is missing: use `x[:, None]`."
    if len(sample) > 1 and _fits((*shape[2:], *shape[1:2]), sample):
        return "The channels come first, but must come last: use `np.moveaxis(x, 1, -1)`."
    if len(sample) > 1 and _fits((*shape[-1:], *shape[1:-1]), sample):
        return "The channels come last, but must come first: use `np.moveaxis(x, -1, 1)`."
    return f"Reshape the data, or begin the model with `Input({shape[1:]})`."
