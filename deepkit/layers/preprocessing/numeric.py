"""Layers that scale or bin numbers by the statistics of the training data."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NoReturn, Self

import numpy as np

from deepkit import ops
from deepkit.configs.arguments import Axes, axes_of, integer, number
from deepkit.configs.configurable import as_plain
from deepkit.configs.registry import Config
from deepkit.core.aliases import Array, Nest
from deepkit.core.errors import warn
from deepkit.core.tensor import Shape, Tensor, TensorLike
from deepkit.core.watched import defaults
from deepkit.layers.layer import Layer, overridable
from deepkit.layers.preprocessing.adapting import as_numbers, batches_of, is_one_array
from deepkit.layers.preprocessing.categories import ROW_MODES, checked_mode, encode
from deepkit.layers.preprocessing.host import look_up

_BIN = np.dtype("int32")
_ROWS = 1024  # of an array, that `adapt` holds in double precision at a time


class Normalization(Layer):
    """`(inputs - mean) / sqrt(variance)`, or the way back with `invert`.

    Give `mean` and `variance`, or let `adapt` measure them: one pair for each position along
    `axis`, which may be several axes, or None for one pair in all. Training leaves them alone.

    >>> normalization = layers.Normalization()
    >>> normalization.adapt([[1.0, 10.0], [3.0, 30.0]])
    >>> normalization([[3.0, 0.0]])
    Tensor([[ 1., -2.]])
    """

    __full_precision__ = True
    supports_masking = True
    __not_in_config__ = frozenset(
        {"mean", "variance"}
    )  # `get_config` adds them, as they were given

    def __init__(
        self,
        axis: Axes = -1,
        mean: TensorLike = None,
        variance: TensorLike = None,
        invert: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.axis = () if axis is None else tuple(axis) if isinstance(axis, Iterable) else (axis,)
        self.invert, self.input_mean, self.input_variance = invert, None, None
        if (mean is None) != (variance is None):
            raise ValueError("Give both `mean` and `variance`, or neither and call `adapt`.")
        if mean is not None:
            self.input_mean, self.input_variance = (
                as_plain(np.asarray(given)) for given in (mean, variance)
            )
            if np.shape(mean) != np.shape(variance) or np.ndim(mean) > len(self.axis):
                raise ValueError(
                    f"`mean` and `variance` must have one shape, with no more axes than "
                    f"`axis={axis}` names, but have {np.shape(mean)} and {np.shape(variance)}."
                )
            self._warn_of_constants(np.asarray(variance))

    def build(self, input_shape: Shape) -> None:
        self._rank = len(input_shape)
        self._sizes = tuple(input_shape[axis] for axis in self._kept(self._rank))
        if None in self._sizes:
            raise ValueError(
                f"There is a mean for each position along `axis={self.axis}`, but the input's "
                f"shape {tuple(input_shape)} leaves its size open. For one mean, use `axis=None`."
            )
        if self.input_mean is None:
            self.adapt_mean = self.add_weight(self._sizes, "zeros", None, False, name="mean")
            self.adapt_variance = self.add_weight(self._sizes, "ones", None, False, name="variance")
            # Nothing reads this weight, but Keras' files hold it.
            self.count = self.add_weight((), "zeros", "int32", False, name="count")

    def call(self, inputs: Tensor) -> Tensor:
        inputs = ops.cast(inputs, self.dtype)
        self._check(inputs.shape)
        mean, variance = self._statistics(inputs.ndim)
        deviation = ops.maximum(ops.sqrt(variance), defaults.epsilon)
        return mean + inputs * deviation if self.invert else (inputs - mean) / deviation

    def adapt(self, data: Nest, batch_size: int | None = None, steps: int | None = None) -> None:
        """Measure the mean and variance of an array, a table, or the first `steps` batches."""
        if self.input_mean is not None:
            raise ValueError("This layer was given its `mean` and `variance`, so it can't adapt.")
        is_array, count = is_one_array(data), 0
        mean = variance = np.zeros(())
        for batch in batches_of(data, steps, None if 0 in self.axis else batch_size or _ROWS):
            x = self._with_batch_axis(as_numbers(batch, "float64"), is_array)
            if not self.built:
                self.build((len(x) if 0 in self.axis else None, *x.shape[1:]))  # type: ignore[arg-type]
            self._check(x.shape)
            if not x.size:
                continue
            others = tuple(axis for axis in range(x.ndim) if axis not in self._kept(x.ndim))
            new = math.prod(x.shape[axis] for axis in others)
            count += new
            # The variance of two groups: their own, and that between their means.
            share, shift = new / count, x.mean(others) - mean
            variance = (1 - share) * (variance + share * shift**2) + share * x.var(others)
            mean = mean + share * shift
        self.adapt_mean.assign(mean)
        self.adapt_variance.assign(variance)
        self._warn_of_constants(variance)

    def _warn_of_constants(self, variance: np.ndarray) -> None:
        constant = np.argwhere(np.sqrt(np.atleast_1d(variance)) < defaults.epsilon)
        if len(constant) and not self.invert:
            warn(
                f"{len(constant)} of the {variance.size} features of {self.name!r} never vary, the "
                f"first at {constant[0].tolist()}. Any other value there will be multiplied by "
                f"{1 / defaults.epsilon:,.0f}. Drop those features. For pixels, use `axis=None`."
            )

    def _with_batch_axis(self, x: np.ndarray, is_array: bool) -> np.ndarray:
        if x.ndim > 1 or not self.axis or 0 in self.axis:
            return x
        if self.built and self._sizes == (1,):
            return x.reshape(-1, 1)
        if is_array or not x.ndim:
            raise ValueError(
                "The data have one axis, so each sample would be a feature of its own, and become "
                "0. For a single feature, use `Normalization(axis=None)`, or adapt to `x[:, None]`."
            )
        return x[None]  # a data set that yields one sample at a time

    def _kept(self, rank: int) -> list[int]:
        return sorted(axes_of(self.axis, rank))

    def _check(self, shape: Shape) -> None:
        sizes = tuple(shape[axis] for axis in self._kept(len(shape)))
        if sizes != self._sizes and self._sizes != (1,) and np.ndim(self.input_mean or [0]):
            raise ValueError(
                f"The statistics are for {self._sizes} features, but the data have {sizes} along "
                f"`axis={self.axis}`."
            )

    def _statistics(self, rank: int) -> list[Tensor]:
        """Return the mean and the variance, shaped to broadcast against inputs of this rank."""
        given = self.input_mean, self.input_variance
        pair = (self.adapt_mean, self.adapt_variance) if self.input_mean is None else given
        tensors = [ops.cast(each, self.dtype) for each in pair]
        sizes = dict(zip(self._kept(rank)[::-1], tensors[0].shape[::-1], strict=False))
        return [each.reshape([sizes.get(axis, 1) for axis in range(rank)]) for each in tensors]

    def _in_use(self) -> list[Tensor]:
        """Return the statistics with a value for each position, even if one was given for all."""
        sizes = dict(zip(self._kept(self._rank), self._sizes, strict=True))
        shape = [sizes.get(axis, 1) for axis in range(self._rank)]
        return [each + ops.zeros(shape, each.dtype) for each in self._statistics(self._rank)]

    @property
    def mean(self) -> Tensor | None:
        """The mean in use, or None before the layer has seen data."""
        return self._in_use()[0] if self.built else None

    @property
    def variance(self) -> Tensor | None:
        """The variance in use, or None before the layer has seen data."""
        return self._in_use()[1] if self.built else None

    def get_config(self) -> Config:
        return super().get_config() | {"mean": self.input_mean, "variance": self.input_variance}


class Discretization(Layer):
    """Gives each number its bin: `i` if `bin_boundaries[i - 1] <= x < bin_boundaries[i]`.

    With `num_bins` instead, `adapt` finds bins that hold equal shares of the data, to within
    about `epsilon`. Other modes than "int" encode the bins as `CategoryEncoding` does.

    >>> layers.Discretization([0.0, 1.0])([[-0.5, 0.0, 7.0]])
    Tensor([[0, 1, 2]])
    """

    __full_precision__ = True
    __not_in_config__ = frozenset({"trainable"})  # Keras' constructor refuses it

    def __init__(
        self,
        bin_boundaries: TensorLike = None,
        num_bins: int | None = None,
        epsilon: float = 0.01,
        output_mode: str = "int",
        sparse: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if (bin_boundaries is None) == (num_bins is None):
            raise ValueError("Give either `bin_boundaries`, or `num_bins` and then call `adapt`.")
        self.bin_boundaries = None if bin_boundaries is None else _rising(bin_boundaries)
        self.num_bins = None if num_bins is None else integer("num_bins", num_bins)
        self.epsilon, self.sparse = number("epsilon", epsilon, 1e-9, 1), sparse
        self.output_mode = checked_mode(output_mode, ("int", *ROW_MODES), sparse)

    def call(self, inputs: Tensor) -> Tensor:
        if self.bin_boundaries is None:  # a model can be put together, but can't run yet
            bins = look_up(inputs, function=_no_bins, arguments=(), shape=inputs.shape, dtype=_BIN)
            depth = self.num_bins or 0
        else:
            dtype = self.dtype if "float" in self.dtype else "float32"
            edges = ops.cast(self.bin_boundaries, dtype)
            bins = ops.searchsorted(edges, ops.cast(inputs, dtype), side="right")
            depth = len(edges) + 1
        if self.output_mode == "int":
            return bins
        return encode(bins, self.output_mode, depth, self.output_dtype)

    @overridable
    def output_dtype(self) -> str:
        """The dtype of the bins' numbers, or of the rows that encode them."""
        return _BIN.name if self.output_mode == "int" else self.compute_dtype

    def adapt(self, data: Nest, steps: int | None = None, *, batch_size: int | None = None) -> None:
        """Find the quantiles of an array, a table, or the first `steps` batches."""
        if self.num_bins is None:
            raise ValueError("This layer was given `bin_boundaries`. Use `num_bins` to adapt them.")
        # A sketch of the data so far: some of its values, and how many samples each stands for.
        values = weights = np.zeros(0, "float32")
        for batch in batches_of(data, steps, batch_size):
            ordered = np.sort(as_numbers(batch, "float32"), axis=None)
            stride = max(len(ordered) / (1 / self.epsilon), 1)
            picked = ordered[int(stride - 1) :: int(stride)]
            values = np.concatenate([picked, values])
            weights = np.concatenate([np.full_like(picked, stride), weights])
            order = np.argsort(values)
            values, weights = _thinned(values[order], weights[order], self.epsilon)
        self.bin_boundaries = _thinned(values, weights, 1 / self.num_bins)[0][:-1].tolist()

    @classmethod
    def from_config(cls, config: Config) -> Self:
        if config.get("num_bins") is None or config.get("bin_boundaries") is None:
            return cls(**config)
        adapted = cls(**{key: value for key, value in config.items() if key != "bin_boundaries"})
        adapted.bin_boundaries = _rising(config["bin_boundaries"])
        return adapted


def _no_bins(inputs: np.ndarray) -> NoReturn:
    raise ValueError("There are no bins yet. Call `adapt` on the training data first.")


def _rising(boundaries: Any) -> list[float]:
    edges = np.asarray(boundaries, "float64")
    if edges.ndim != 1 or np.isnan(edges).any() or (edges[1:] < edges[:-1]).any():
        raise ValueError(
            f"`bin_boundaries` must be a list of rising numbers, but got {boundaries}."
        )
    return edges.tolist()


def _thinned(values: Array, weights: Array, share: float) -> tuple[Any, Any]:
    """Keep of a sorted sketch one value at the end of each `share` of the total weight."""
    if len(values) * share < 1:
        return values, weights
    totals = weights.cumsum()
    marks = share * np.arange(1, math.ceil(1 / share - 1e-9) + 1)
    values, totals = (np.interp(marks, totals / totals[-1], each) for each in (values, totals))
    return values.astype("float32"), np.diff(totals, prepend=0).astype("float32")
