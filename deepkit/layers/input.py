"""Where a model's data come in."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from deepkit.configs.arguments import ShapeLike, integer
from deepkit.configs.registry import Config
from deepkit.core.aliases import Nest
from deepkit.core.dtypes import DTypeLike, as_dtype
from deepkit.core.errors import refuse_unbuilt
from deepkit.layers.layer import Layer
from deepkit.layers.state import state_of
from deepkit.symbolic import Call, KerasTensor


class InputLayer(Layer):
    """The layer behind `Input`. A Sequential model may begin with either.

    >>> layers.InputLayer((3,)).output.shape
    (None, 3)
    """

    sparse = ragged = False

    def __init__(
        self,
        shape: Any = None,
        batch_size: int | None = None,
        dtype: DTypeLike = None,
        sparse: bool | None = None,
        ragged: bool | None = None,
        batch_shape: Any = None,
        input_tensor: KerasTensor | None = None,
        optional: bool = False,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        refuse_unbuilt("sparse tensors", sparse=sparse)
        if input_tensor is not None:
            for given, its in [(shape, input_tensor.shape[1:]), (batch_shape, input_tensor.shape)]:
                if given is not None and tuple(given) != its:
                    raise ValueError(f"The shape {given} contradicts {input_tensor!r}. Drop one.")
            shape, batch_shape, dtype = None, input_tensor.shape, dtype or input_tensor.dtype
        if batch_shape and batch_size not in (None, batch_shape[0]):
            raise ValueError(f"`batch_size={batch_size}` contradicts the shape {batch_shape}.")
        super().__init__(dtype=dtype or as_dtype(None), name=name, **kwargs)
        if (declared := state_of(self).declared_shape) and shape is None and batch_shape is None:
            shape, batch_size = declared[1:], batch_size or declared[0]
        if (shape is None) == (batch_shape is None):
            raise ValueError("Give `Input` the `shape` of one sample, such as (28, 28, 1).")
        if shape is not None and not isinstance(shape, Iterable):
            raise ValueError(f"`shape` must be a tuple. Write ({shape},) for one axis.")
        sizes = (batch_size, *(shape or ())) if batch_shape is None else batch_shape
        self.batch_shape = tuple(None if n is None else integer("shape", n, 0) for n in sizes)
        self.optional, self.ragged, self.built = optional, bool(ragged), True
        placeholder = KerasTensor(self.batch_shape, as_dtype(self.dtype), self.name)
        state_of(self).calls.append(Call(self, (), {}, placeholder))

    @property
    def input(self) -> KerasTensor:
        """The same as `output`."""
        return self.output

    def call(self, inputs: Nest) -> Nest:
        return inputs

    def get_config(self) -> Config:
        names = ("batch_shape", "dtype", "name", "optional", *["ragged"] * self.ragged)
        return {name: getattr(self, name) for name in names}


def Input(
    shape: ShapeLike | None = None,
    batch_size: int | None = None,
    dtype: DTypeLike = None,
    sparse: bool | None = None,
    ragged: bool | None = None,
    batch_shape: ShapeLike | None = None,
    name: str | None = None,
    tensor: KerasTensor | None = None,
    optional: bool = False,
) -> KerasTensor:
    """Return a placeholder for a model's input. `shape` is one sample's; None is any size.

    Data are converted to `dtype`. An `optional` input may be given as None. A `RaggedTensor`
    arrives padded and masked, with or without `ragged`.

    >>> deepkit.Input((28, 28, 1)).shape
    (None, 28, 28, 1)
    """
    layer = InputLayer(
        shape, batch_size, dtype, sparse, ragged, batch_shape, tensor, optional, name
    )
    return layer.output
