"""How weights start. An initializer is called with a shape and a dtype, and returns a tensor.

A random initializer fixes its seed when it is made, so it gives the same numbers on every call.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from deepkit import ops, random
from deepkit.configs.arguments import number
from deepkit.configs.configurable import Configurable, serialize
from deepkit.configs.registry import (
    Config,
    CustomObjects,
    Identifier,
    Registry,
    custom_object_scope,
)
from deepkit.core.aliases import Function
from deepkit.core.dtypes import DTypeLike, as_dtype
from deepkit.core.errors import one_of
from deepkit.core.tensor import Readable, Shape, Tensor, TensorLike
from deepkit.random.generator import Seed, fresh_seed

__all__ = [
    "STFT",
    "Constant",
    "GlorotNormal",
    "GlorotUniform",
    "HeNormal",
    "HeUniform",
    "Identity",
    "IdentityInitializer",
    "Initializer",
    "LecunNormal",
    "LecunUniform",
    "Ones",
    "Orthogonal",
    "OrthogonalInitializer",
    "RandomNormal",
    "RandomUniform",
    "STFTInitializer",
    "TruncatedNormal",
    "VarianceScaling",
    "Zeros",
    "constant",
    "deserialize",
    "get",
    "glorot_normal",
    "glorot_uniform",
    "he_normal",
    "he_uniform",
    "identity",
    "lecun_normal",
    "lecun_uniform",
    "ones",
    "orthogonal",
    "random_normal",
    "random_uniform",
    "serialize",
    "stft",
    "truncated_normal",
    "variance_scaling",
    "zeros",
]

_REGISTRY = Registry("initializer", "keras.initializers")

# The standard deviation of a standard normal that is cut off at -2 and 2.
_TRUNCATED_STDDEV = math.sqrt(1 - 4 * math.exp(-2) / math.sqrt(2 * math.pi) / math.erf(2**0.5))


class Initializer(Configurable):
    """The base class. A subclass defines `__call__(shape, dtype=None)`."""

    __registry__ = _REGISTRY

    def __call__(self, shape: Shape, dtype: DTypeLike = None) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} needs a `__call__(shape, dtype)` method.")


@_REGISTRY.register("zero")
class Zeros(Initializer):
    """All zeros.

    >>> deepkit.initializers.Zeros()((2,))
    Tensor([0., 0.])
    """

    def __call__(self, shape: Shape, dtype: DTypeLike = None) -> Tensor:
        return ops.zeros(shape, dtype)


@_REGISTRY.register("one")
class Ones(Initializer):
    """All ones.

    >>> deepkit.initializers.Ones()((2,))
    Tensor([1., 1.])
    """

    def __call__(self, shape: Shape, dtype: DTypeLike = None) -> Tensor:
        return ops.ones(shape, dtype)


class Constant(Initializer):
    """`value` everywhere. An array is broadcast to the weight's shape.

    >>> deepkit.initializers.Constant(0.5)((2,))
    Tensor([0.5, 0.5])
    """

    _is_whole = False  # whether `value` was given in place of an initializer

    def __init__(self, value: TensorLike = 0.0) -> None:
        self.value = value

    def __call__(self, shape: Shape, dtype: DTypeLike = None) -> Tensor:
        if self._is_whole and tuple(shape) != self.value.shape:
            raise ValueError(
                f"The weight has shape {tuple(shape)}, but the array that it should start as has "
                f"{self.value.shape}. To repeat an array, use `initializers.Constant`."
            )
        return ops.full(shape, self.value, dtype)

    @classmethod
    def from_config(cls, config: Config) -> Self:
        value = config.get("value")
        if isinstance(value, dict) and value.get("class_name") in ("__numpy__", "__tensor__"):
            config = config | {"value": value["config"]["value"]}  # how Keras writes an array
        return cls(**config)


@_REGISTRY.register("IdentityInitializer")
class Identity(Initializer):
    """`gain` times the identity matrix, for weights with two axes.

    >>> deepkit.initializers.Identity(3.0)((1, 2))
    Tensor([[3., 0.]])
    """

    def __init__(self, gain: float = 1.0) -> None:
        self.gain = gain

    def __call__(self, shape: Shape, dtype: DTypeLike = None) -> Tensor:
        if len(shape) != 2:
            raise ValueError(f"Identity initializes matrices only, but got shape {shape}.")
        return self.gain * ops.eye(shape[0], shape[1], dtype=dtype)


class _Random(Initializer):
    def __init__(self, seed: Seed = None) -> None:
        self.seed, self._seed = seed, fresh_seed() if seed is None else seed


@_REGISTRY.register("normal")
class RandomNormal(_Random):
    """Draws from the normal distribution.

    >>> deepkit.initializers.RandomNormal(mean=7.0, stddev=0.0)((1,))
    Tensor([7.])
    """

    def __init__(self, mean: float = 0.0, stddev: float = 0.05, seed: Seed = None) -> None:
        super().__init__(seed)
        self.mean, self.stddev = mean, stddev

    def __call__(self, shape: Shape, dtype: DTypeLike = None) -> Tensor:
        return random.normal(shape, self.mean, self.stddev, dtype, self._seed)


class TruncatedNormal(RandomNormal):
    """Draws from the normal distribution, within two standard deviations of the mean.

    >>> bool(deepkit.initializers.TruncatedNormal(stddev=1.0)((1000,)).max() <= 2)
    True
    """

    def __call__(self, shape: Shape, dtype: DTypeLike = None) -> Tensor:
        return random.truncated_normal(shape, self.mean, self.stddev, dtype, self._seed)


@_REGISTRY.register("uniform")
class RandomUniform(_Random):
    """Draws evenly from `minval` up to `maxval`.

    >>> bool(deepkit.initializers.RandomUniform(2, 3)((100,)).min() >= 2)
    True
    """

    def __init__(self, minval: float = -0.05, maxval: float = 0.05, seed: Seed = None) -> None:
        super().__init__(seed)
        self.minval, self.maxval = minval, maxval

    def __call__(self, shape: Shape, dtype: DTypeLike = None) -> Tensor:
        return random.uniform(shape, self.minval, self.maxval, dtype, self._seed)


class VarianceScaling(_Random):
    """Draws with variance `scale / fan`, so that signals neither grow nor fade through layers.

    The fan is the number of inputs of a unit ("fan_in"), of outputs ("fan_out") or their mean
    ("fan_avg"). The last two axes count them, unless `input_axes` and `output_axes` say otherwise.

    >>> round(deepkit.initializers.VarianceScaling(2.0)((200, 300)).var(), 3)
    0.01
    """

    def __init__(
        self,
        scale: float = 1.0,
        mode: str = "fan_in",
        distribution: str = "truncated_normal",
        seed: Seed = None,
        input_axes: Sequence[int] | None = None,
        output_axes: Sequence[int] | None = None,
    ) -> None:
        super().__init__(seed)
        self.scale = number("scale", scale)
        self.mode = one_of("mode", mode, ("fan_in", "fan_out", "fan_avg"))
        distribution = "truncated_normal" if distribution == "normal" else distribution
        known = ("truncated_normal", "untruncated_normal", "uniform")
        self.distribution = one_of("distribution", distribution, known)
        if (input_axes is None) != (output_axes is None):
            raise ValueError("Give both `input_axes` and `output_axes`, or neither.")
        self.input_axes, self.output_axes = input_axes, output_axes

    def _fans(self, shape: Shape) -> list[int]:
        if self.input_axes is not None and self.output_axes is not None:
            sides = self.input_axes, self.output_axes
            return [math.prod(shape[axis] for axis in axes) for axes in sides]
        if len(shape) < 2:
            return [math.prod(shape)] * 2
        return [math.prod(shape[:-2]) * size for size in shape[-2:]]

    def __call__(self, shape: Shape, dtype: DTypeLike = None) -> Tensor:
        fan_in, fan_out = self._fans(shape)
        fan = {"fan_in": fan_in, "fan_out": fan_out, "fan_avg": (fan_in + fan_out) / 2}[self.mode]
        stddev = math.sqrt(self.scale / max(fan, 1))
        if self.distribution == "uniform":
            return random.uniform(shape, -(3**0.5) * stddev, 3**0.5 * stddev, dtype, self._seed)
        if self.distribution == "untruncated_normal":
            return random.normal(shape, 0.0, stddev, dtype, self._seed)
        return random.truncated_normal(shape, 0.0, stddev / _TRUNCATED_STDDEV, dtype, self._seed)


class _Recipe(VarianceScaling):
    _recipe: ClassVar[tuple[float, str, str]]

    def __init__(
        self,
        seed: Seed = None,
        input_axes: Sequence[int] | None = None,
        output_axes: Sequence[int] | None = None,
    ) -> None:
        super().__init__(*self._recipe, seed, input_axes, output_axes)


class GlorotUniform(_Recipe):
    """Uniform with variance `2 / (fan_in + fan_out)` (Glorot and Bengio, 2010): the default."""

    _recipe = (1.0, "fan_avg", "uniform")


class GlorotNormal(_Recipe):
    """Truncated normal with variance `2 / (fan_in + fan_out)` (Glorot and Bengio, 2010)."""

    _recipe = (1.0, "fan_avg", "truncated_normal")


class HeUniform(_Recipe):
    """Uniform with variance `2 / fan_in` (He and others, 2015), which suits ReLU."""

    _recipe = (2.0, "fan_in", "uniform")


class HeNormal(_Recipe):
    """Truncated normal with variance `2 / fan_in` (He and others, 2015), which suits ReLU."""

    _recipe = (2.0, "fan_in", "truncated_normal")


class LecunUniform(_Recipe):
    """Uniform with variance `1 / fan_in` (LeCun and others, 1998)."""

    _recipe = (1.0, "fan_in", "uniform")


class LecunNormal(_Recipe):
    """Truncated normal with variance `1 / fan_in` (LeCun and others, 1998), which suits SELU."""

    _recipe = (1.0, "fan_in", "truncated_normal")


@_REGISTRY.register("OrthogonalInitializer")
class Orthogonal(_Random):
    """`gain` times a random matrix with orthonormal rows or columns. Leading axes count as rows.

    >>> q = deepkit.initializers.Orthogonal()((5, 2))
    >>> np.allclose(q.T @ q, np.eye(2), atol=1e-6)
    True
    """

    def __init__(self, gain: float = 1.0, seed: Seed = None) -> None:
        super().__init__(seed)
        self.gain = gain

    def __call__(self, shape: Shape, dtype: DTypeLike = None) -> Tensor:
        if len(shape) < 2:
            raise ValueError(f"Orthogonal needs a weight with two axes or more, but got {shape}.")
        rows, columns = math.prod(shape[:-1]), shape[-1]
        tall = random.normal(sorted([rows, columns])[::-1], dtype="float64", seed=self._seed)
        q, r = np.linalg.qr(tall.numpy())
        q *= np.sign(r.diagonal())  # without this, some rotations would be likelier than others
        return Tensor(self.gain * (q if rows >= columns else q.T).reshape(shape), as_dtype(dtype))


@_REGISTRY.register("STFTInitializer")
class STFT(Initializer):
    """A Conv1D kernel `(frame, 1, frequencies)` that takes one `side` of a Fourier transform.

    `window` is a name that SciPy knows, an array or None. `scaling` divides by the window's L2 norm
    ("density") or L1 norm ("spectrum").

    >>> deepkit.initializers.STFT(window=None)((2, 1, 2))[:, 0].tolist()
    [[1.0, 1.0], [1.0, -1.0]]
    """

    def __init__(
        self,
        side: str = "real",
        window: Any = "hann",
        scaling: str | None = "density",
        periodic: bool = False,
    ) -> None:
        self.side = one_of("side", side, ("real", "imag"))
        self.scaling = one_of("scaling", scaling, ("density", "spectrum", None))
        self.window, self.periodic = window, periodic
        if isinstance(window, str):
            from scipy.signal import get_window

            get_window(window, 1)  # which explains a name that it doesn't know

    def __call__(self, shape: Shape, dtype: DTypeLike = None) -> Tensor:
        from scipy.signal import get_window

        if len(shape) != 3 or shape[1] != 1:
            raise ValueError(f"STFT needs the shape (frame, 1, frequencies), but got {shape}.")
        angles = -np.outer(np.arange(shape[0]), np.linspace(0, np.pi, shape[2]))
        kernel, window = np.cos(angles) if self.side == "real" else np.sin(angles), self.window
        if window is not None:
            if isinstance(window, str):
                window = get_window(window, shape[0], self.periodic)
            if np.shape(window) != shape[:1]:
                raise ValueError(f"`window` needs {shape[0]} values, but has {np.shape(window)}.")
            order = 2 if self.scaling == "density" else 1
            scale = np.linalg.norm(window, order) if self.scaling else 1
            kernel *= np.asarray(window)[:, None] / scale
        return Tensor(kernel[:, None], as_dtype(dtype))


def get(identifier: Any) -> Function:
    """Return the initializer of that name, or a function of `(shape, dtype)` as it is.

    An array stands for an initializer that gives that array.

    >>> deepkit.initializers.get("ones")((1,))
    Tensor([1.])
    """
    if isinstance(identifier, (np.ndarray, np.generic, Readable)):
        identifier = Constant(np.array(identifier))
        identifier._is_whole = True
    return _REGISTRY.get_callable(identifier)


def deserialize(config: Identifier, custom_objects: CustomObjects = None) -> Any:
    """Make the initializer that `serialize` described. `custom_objects` names your own."""
    with custom_object_scope(custom_objects):
        return get(config)


constant, identity, ones, orthogonal, zeros = Constant, Identity, Ones, Orthogonal, Zeros
random_normal, random_uniform, truncated_normal = RandomNormal, RandomUniform, TruncatedNormal
glorot_normal, he_normal, lecun_normal = GlorotNormal, HeNormal, LecunNormal
glorot_uniform, he_uniform, lecun_uniform = GlorotUniform, HeUniform, LecunUniform
variance_scaling, stft = VarianceScaling, STFT
IdentityInitializer, OrthogonalInitializer, STFTInitializer = Identity, Orthogonal, STFT
