"""What the weightless layers for sequences, images and volumes share."""

from __future__ import annotations

from typing import Any, ClassVar

from deepkit.configs.arguments import data_format_of
from deepkit.layers.input_spec import ImageSpec
from deepkit.layers.layer import Layer


class Spatial(Layer, abstract=True):
    """A layer that works along `rank` spatial axes, with the channels last or first."""

    rank: ClassVar[int]

    def __init__(self, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.data_format = data_format_of(data_format)
        self.input_spec = ImageSpec(self.rank, self.data_format)

    @property
    def _axes(self) -> range:
        first = 2 if self.data_format == "channels_first" else 1
        return range(first, first + self.rank)
