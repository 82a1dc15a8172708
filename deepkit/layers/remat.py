"""Rematerialization, or gradient checkpointing: less memory, for a second forward pass."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

from deepkit.autodiff.recomputing import as_one_op
from deepkit.configs.arguments import integer
from deepkit.core import nest
from deepkit.core.aliases import Function, Nest
from deepkit.core.errors import one_of
from deepkit.core.levels import open_levels
from deepkit.core.watched import Watched, defaults
from deepkit.layers.calling import forward_pass

if TYPE_CHECKING:
    from deepkit.layers.layer import Layer


def remat(f: Function) -> Function:
    """Return `f`, changed to keep only its inputs and outputs for the backward pass.

    What lies between is computed again there, with the same random numbers. So `n` blocks of `m`
    layers hold `n + m` activations at a time, rather than `n * m` (Chen and others, 2016).

    >>> block = deepkit.remat(lambda x: ops.sin(ops.sin(x)))
    >>> deepkit.grad(block)(0.0)
    Tensor(1.)
    """

    @functools.wraps(f, updated=())
    def rematerialized(*args: Any, **kwargs: Any) -> Nest:
        return _call(f, args, kwargs)

    return rematerialized


def _call(f: Function, args: Any, kwargs: dict[str, Any], least_size: int = 0) -> Nest:
    if not any(level.is_derivative for level in open_levels.get()):
        return f(*args, **kwargs)  # nothing would be kept anyway
    with forward_pass() as current:
        losses, noise = len(current.losses), set(current.noise)

        def with_all_that_it_leaves() -> Nest:
            result = f(*args, **kwargs)
            drawn = [x for key, x in current.noise.items() if key not in noise]
            return result, current.losses[losses:], drawn

        def is_worth_it(left: Nest) -> bool:
            sizes = (math.prod(getattr(y, "shape", ())) for y in nest.leaves(left[0]))
            return sum(sizes) >= least_size

        return as_one_op(with_all_that_it_leaves, is_worth_it)[0]


class RematScope(Watched):
    """Applies `remat` to layers and models that are made inside its block.

    `mode` chooses them: "full" takes all; "activations" those with an activation; "larger_than"
    those whose outputs have more than `output_size_threshold` elements; "list_of_layers" those
    in `layer_names`; and None none. It saves most on blocks of several layers.

    >>> with deepkit.RematScope("list_of_layers", layer_names=["block"]):
    ...     block = deepkit.Sequential([layers.Dense(64, "relu"), layers.Dense(8)], name="block")
    """

    def __init__(
        self,
        mode: str | None = "full",
        output_size_threshold: int = 1024,
        layer_names: Iterable[str] | None = None,
    ) -> None:
        modes = ("full", "activations", "larger_than", "list_of_layers", None)
        self.mode = one_of("mode", mode, modes)
        self.output_size_threshold = integer("output_size_threshold", output_size_threshold, 0)
        self.layer_names = [layer_names] if isinstance(layer_names, str) else [*(layer_names or ())]

    def __enter__(self) -> Self:
        defaults.remat_scopes = (*defaults.remat_scopes, self)
        return self

    def __exit__(self, *exception: object) -> None:
        defaults.remat_scopes = defaults.remat_scopes[:-1]

    def __apply__(self, layer: Layer) -> Function:
        """Return what stands in for a layer's `call`."""
        activation = getattr(getattr(layer, "activation", None), "__name__", "linear")
        is_chosen = {
            "activations": activation != "linear",
            "list_of_layers": layer.name in self.layer_names,
            None: False,
        }.get(self.mode, True)
        least = self.output_size_threshold + 1 if self.mode == "larger_than" else 0
        # Layers for text and ids read their inputs' values, and have no gradient to save for.
        if not is_chosen or not (layer.autocast or layer.weights):
            return layer.call
        return lambda *args, **kwargs: _call(layer.call, args, kwargs, least)
