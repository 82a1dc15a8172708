"""Layers that only Keras 2 had, and its losses and metrics from placeholders."""

from __future__ import annotations

import random
from typing import Any

import deepkit
from deepkit import ops
from deepkit.compat.patching import around
from deepkit.configs.arguments import Bounds
from deepkit.core import nest
from deepkit.core.aliases import Function
from deepkit.core.errors import one_of
from deepkit.core.tensor import Tensor
from deepkit.layers.network import Network
from deepkit.layers.state import network_of, state_of
from deepkit.layers.vision.base import bounds
from deepkit.ops.neural.resampling import INTERPOLATIONS
from deepkit.random.generator import fresh_seed
from deepkit.symbolic import KerasTensor, placeholders


class AddLoss(deepkit.Layer):
    """Passes a model's output on, and adds a term to the loss."""

    supports_masking = True

    def __init__(self, **kwargs: Any) -> None:
        kwargs["autocast"] = False
        super().__init__(**kwargs)

    def call(self, output: Tensor, term: Tensor) -> Tensor:
        self.add_loss(ops.mean(term))
        return output


class AddMetric(deepkit.Layer):
    """Passes a model's output on, and reports a term's mean."""

    supports_masking = True

    def __init__(self, metric_name: str, **kwargs: Any) -> None:
        kwargs["autocast"] = False
        super().__init__(**kwargs)
        self.metric_name, self.mean = metric_name, deepkit.metrics.Mean(name=metric_name)

    def call(self, output: Tensor, term: Tensor) -> Tensor:
        self.mean.update_state(term)
        return output


def _append(model: Any, layer: deepkit.Layer, term: KerasTensor) -> None:
    """On the way to the first output, the term is computed, cloned and saved with the rest."""
    if (network := network_of(model)) is None:
        raise TypeError("Only a functional model takes placeholders here. Use numbers, in `call`.")
    (first, *rest), structure = nest.flatten(network.output)
    outputs = nest.unflatten(structure, [layer(first, term), *rest])
    state_of(model).network = Network(network.input, outputs)
    model.built = True  # an assignment, so that compiled steps look again


class _RandomSize(deepkit.Layer, abstract=True):
    _axis: int

    def __init__(
        self,
        factor: Bounds,
        interpolation: str = "bilinear",
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.factor, self.seed = factor, seed
        self.interpolation = one_of("interpolation", interpolation, INTERPOLATIONS)
        self._bounds = bounds("factor", factor, -1, float("inf"))
        # Python draws, since a shape must be known before the step runs.
        self._generator = random.Random(fresh_seed() if seed is None else seed)

    def call(self, images: Tensor, training: bool = True) -> Tensor:
        if not training:
            return images
        size = list(images.shape[-3:-1])
        size[self._axis] = max(
            int(size[self._axis] * (1 + self._generator.uniform(*self._bounds))), 1
        )
        images = ops.cast(images, self.compute_dtype)
        return ops.image.resize(images, size, self.interpolation, data_format="channels_last")

    def compute_output_spec(self, images: KerasTensor, training: bool = True) -> KerasTensor:
        shape = list(images.shape)
        shape[self._axis - 3] = None
        return KerasTensor(shape, self.compute_dtype)


class RandomHeight(_RandomSize):
    """In training, stretches each batch's height by a share within `factor`."""

    _axis = 0


class RandomWidth(_RandomSize):
    """In training, stretches each batch's width by a share within `factor`."""

    _axis = 1


def install() -> None:
    @around(deepkit.Layer, "add_loss")
    def add_loss(add: Function, layer: Any, loss: Any, *, inputs: Any = None) -> None:
        """`inputs` told Keras 2 which calls a loss belongs to. Here it lasts for one call."""
        if not placeholders(loss):
            return add(layer, loss)
        for term in nest.leaves(loss):
            _append(layer, AddLoss(), term)
        return None

    def add_metric(layer: Any, value: Any, name: str, aggregation: str | None = None) -> None:
        one_of("aggregation", aggregation, (None, "mean"))
        if placeholders(value):
            return _append(layer, AddMetric(name), value)
        if (mean := getattr(layer, f"_added_{name}", None)) is None:
            setattr(layer, f"_added_{name}", mean := deepkit.metrics.Mean(name=name))
        mean.update_state(value)
        return None

    deepkit.Layer.add_metric = add_metric  # type: ignore[assignment]
