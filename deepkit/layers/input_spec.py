"""What a layer expects of its input's shape, and the message when it gets something else."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from deepkit.core.dtypes import as_dtype
from deepkit.core.operand import Operand
from deepkit.core.watched import Watched


@dataclass
class InputSpec(Watched, sealed=True):
    """Assign one to `layer.input_spec`, or a list for several inputs, to have inputs checked.

    `axes` maps an axis to the size that it must have. None in `shape` is any size.

    >>> layers.InputSpec(min_ndim=2, axes={-1: 3}).min_ndim
    2
    """

    dtype: Any = None
    shape: tuple[int | None, ...] | None = None
    ndim: int | None = None
    max_ndim: int | None = None
    min_ndim: int | None = None
    axes: dict[int, int] | None = None

    def _check(self, x: Operand) -> None:
        ndim = self.ndim if self.shape is None else len(self.shape)
        if ndim is not None and x.ndim != ndim:
            raise ValueError(f"Expected {ndim} axes, counting the batch axis, but got {x.ndim}.")
        if x.ndim < (self.min_ndim or 0):
            raise ValueError(
                f"Expected at least {self.min_ndim} axes, counting the batch axis, but got "
                f"{x.ndim}. Use `x[None]` for one sample, or `x[:, None]` for one feature."
            )
        if self.max_ndim is not None and x.ndim > self.max_ndim:
            raise ValueError(f"Expected at most {self.max_ndim} axes, but got {x.ndim}.")
        if self.dtype is not None and x.dtype != as_dtype(self.dtype):
            raise ValueError(f"Expected dtype {self.dtype}, but got {x.dtype}.")
        for axis, size in [*enumerate(self.shape or ()), *(self.axes or {}).items()]:
            if None not in (size, x.shape[axis]) and size != x.shape[axis]:
                raise ValueError(
                    f"Expected size {size} in axis {axis}, but got {x.shape[axis]}. The weights "
                    "were made for the first input: reshape the data, or use a new layer."
                )


_AXES = {1: ["steps"], 2: ["height", "width"], 3: ["depth", "height", "width"]}


class ImageSpec(InputSpec):
    """Expects a batch axis, `rank` spatial axes and a channel axis."""

    def __init__(self, rank: int, data_format: str, channels: int | None = None) -> None:
        self.rank, self.first = rank, data_format == "channels_first"
        super().__init__(axes=None if channels is None else {1 if self.first else -1: channels})

    def _check(self, x: Operand) -> None:
        if x.ndim != self.rank + 2:
            names, sizes = _AXES[self.rank], x.shape[1:]
            layout = ", ".join(["channels", *names] if self.first else [*names, "channels"])
            advice = "Reshape the data, or use the layer for that many axes (1D, 2D or 3D)."
            if x.ndim == self.rank + 1:
                whole = (1, *sizes) if self.first else (*sizes, 1)
                index = "x[:, None]" if self.first else "x[..., None]"
                advice = (
                    f"The channel axis seems to be missing: use `{index}` with `Input({whole})`, "
                    f"or put `Reshape({whole})` before this layer. For one sample, use `x[None]`."
                )
            raise ValueError(
                f"Expected {self.rank + 2} axes, (batch, {layout}), but got {x.ndim}. {advice}"
            )
        super()._check(x)
