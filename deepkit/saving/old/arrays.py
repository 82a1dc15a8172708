"""The arrays of an ".h5" file from Keras 1 or 2, rearranged as today's layers hold them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from deepkit import activations, layers
from deepkit.core.aliases import Array
from deepkit.core.errors import warn
from deepkit.core.variable import Variable
from deepkit.layers.layer import Layer
from deepkit.layers.recurrent.conv_lstm import _ConvLSTMCell
from deepkit.layers.state import all_layers, own_weights
from deepkit.saving.old import history
from deepkit.saving.old.rewrites import pads_unlike_theano
from deepkit.saving.old.writers import Writer

# Keras turned depthwise kernels round for Theano itself, so its files have them as today's do.
_CONVOLUTIONS = (layers.Conv1D, layers.Conv2D, layers.Conv3D)
_FLIPPED = (*_CONVOLUTIONS, layers.Conv2DTranspose, layers.Conv3DTranspose, _ConvLSTMCell)
# For each of today's gates, its place in Keras 1.
_GATES = {layers.LSTMCell: (0, 2, 1, 3), layers.GRUCell: (0, 1, 2)}

Conversion = Callable[..., Array]


def _same(array: Array) -> Array:
    return array


class Source(NamedTuple):
    """Which of a layer's stored arrays make up one weight, and how."""

    places: Sequence[int]
    convert: Conversion = _same
    convert_slot: Conversion | None = None  # for an optimizer's state, if that differs


def sources(
    layer: Layer, variables: Sequence[Variable], stored: Sequence[Array], writer: Writer
) -> list[Source]:
    """Return the source of each variable. What fits in no known way is left for loading to tell."""
    owners = {weight: each for each in all_layers(layer) for weight in own_weights(each)}
    found: list[Source] = []
    place = 0
    while len(found) < len(variables) and place < len(stored):
        weight = variables[len(found)]
        shapes = [array.shape for array in stored[place : place + 12]]
        for source in _next_sources(owners[weight], weight, shapes, writer):
            found.append(source._replace(places=[place + each for each in source.places]))
        place = max(found[-1].places) + 1
    return found + [Source([each]) for each in range(place, len(stored))]


def converted(
    layer: Layer, variables: Sequence[Variable], stored: Sequence[Array], writer: Writer
) -> dict[str, Array]:
    """Return a layer's arrays as a file of today would hold them."""
    return {
        str(number): source.convert(*(np.asarray(stored[place]) for place in source.places))
        for number, source in enumerate(sources(layer, variables, stored, writer))
    }


def _next_sources(
    owner: Layer, weight: Variable, shapes: list[tuple[int, ...]], writer: Writer
) -> Iterator[Source]:
    gates = _GATES.get(type(owner), ()) if weight.name == "kernel" else ()
    inputs, units = weight.shape[0] if gates else 0, getattr(owner, "units", 0)
    columns = units * len(gates) if gates else 0
    apart = [(inputs, units), (units, units), (units,)] * len(gates)
    if gates and history.GATES_APART.include(writer) and shapes[: len(apart)] == apart:
        for role in range(3):
            yield Source([3 * gate + role for gate in gates], lambda *x: np.concatenate(x, -1))
    elif gates and shapes[:3] == [(inputs, columns), (units, columns), (2 * columns,)]:
        yield from _from_cudnn(len(gates))
    elif isinstance(owner, _FLIPPED) and weight.ndim > 2:
        yield Source([0], functools.partial(_kernel, owner, weight.shape, writer))
    else:
        yield Source([0])


def _from_cudnn(gates: int) -> Iterator[Source]:
    """cuDNN holds each gate's matrix transposed, in a block of the untransposed shape."""

    def matrix(array: Array) -> Array:
        blocks = np.split(array, gates, axis=1)
        return np.concatenate([block.reshape(block.shape[::-1]).T for block in blocks], axis=1)

    yield from (Source([0], matrix), Source([1], matrix))
    if gates == 3:
        yield Source([2], lambda bias: bias.reshape(2, -1))
    else:  # an LSTM's two biases act as their sum, and so had the same gradients
        yield Source([2], lambda bias: bias.reshape(2, -1).sum(0), lambda x: x.reshape(2, -1)[0])


def _kernel(owner: Layer, shape: tuple[int, ...], writer: Writer, kernel: Array) -> Array:
    if history.OUTPUT_CHANNELS_FIRST.include(writer) and isinstance(owner, _CONVOLUTIONS):
        *window, channels, filters = shape
        if len(window) == 1 and kernel.shape == (*window, 1, channels, filters):
            kernel = kernel[:, 0]
        elif len(window) == 1 and kernel.shape == (filters, channels, *window, 1):
            kernel = kernel[..., 0].T
        elif owner.data_format == "channels_first" and kernel.shape == (filters, channels, *window):
            kernel = np.moveaxis(kernel, (0, 1), (-1, -2))
    is_flipped = history.FLIPPED_KERNELS.include(writer)
    return np.flip(kernel, tuple(range(kernel.ndim - 2))) if is_flipped else kernel


def warn_of_other_meanings(model: Layer, writer: Writer, description: str | None) -> None:
    """A model that is made in code has today's meanings, which old weights may not suit."""
    if not history.BEFORE_3.include(writer):
        return
    was_hard = description is None or '"hard_sigmoid"' in description
    gated, padded = [], []
    for layer in all_layers(model):
        was_default = isinstance(layer, _ConvLSTMCell) or history.HARD_GATES.include(writer)
        gate = getattr(layer, "recurrent_activation", None)
        used = (gate, getattr(layer, "activation", None))
        is_suspect = activations.hard_sigmoid in used or (
            gate is activations.sigmoid and was_default
        )
        if was_hard and is_suspect:
            gated.append(layer.name)
        if history.THEANO.include(writer) and pads_unlike_theano(type(layer).__name__, vars(layer)):
            padded.append(layer.name)
    if gated:
        warn(
            f'These weights are from {writer}, whose "hard_sigmoid" was another function, and at '
            f"times the default for gates. If {gated[0]!r} was trained with it, give that layer "
            '"legacy_hard_sigmoid" instead.'
        )
    if padded:
        warn(
            f'These weights are from {writer}, whose `padding="same"` placed the windows of '
            f"{padded[0]!r} otherwise. For the same results, pad before that layer instead."
        )
