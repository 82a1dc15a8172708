"""Turning contractions into forms that fill the vectors, stay in the cache and share out well."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

from deepkit import ops
from deepkit.compiler.cpu import winograd
from deepkit.compiler.cpu.products import missing_windows, real_pairs
from deepkit.compiler.cpu.target import Target
from deepkit.compiler.fusion import suits_kernels
from deepkit.compiler.passes import (
    Rewrite,
    is_switched_off,
    never_eager,
    operand_of,
    sum_samples_first,
    widen_first,
)
from deepkit.compiler.plan import copy
from deepkit.core.dtypes import FLOAT, is_float
from deepkit.core.primitive import BY_NAME, Primitive
from deepkit.core.tensor import Tensor, innermost, is_plain
from deepkit.ops.neural.windows import Slide, Window, fold, taps, unfold

_SLIGHT_WASTE = 1.1  # multiplying this much more, by zeros, costs less than skipping them
_LONG_DEPTH, _ROWS_OF_A_SAMPLE = 512, range(32, 257)
# For so few rows, packing a matrix of this size would cost more than the product does.
_FEW_ROWS, _STREAMED_BYTES, _WIDE = 2, 2**20, 64
_STREAMS = 16  # rows of a matrix that a processor fetches side by side
_LONG_ROW = 12  # pixels
_FEW_PIXELS = 2048  # in a whole batch
_SMALL_RESULT = 2**18  # elements; each task can hold a result of its own in its cache


# The gradient of a convolution's kernel, or of a matrix, as one term for each task.
_partial_kernel_grad, _partial_weight_grad = (
    Primitive(
        name,
        forward=never_eager,
        shape=lambda x, dy, window, groups, tasks: (
            (tasks, *taps(window), x.shape[-1] // groups, dy.shape[-1])
        ),
    )
    for name in ("partial_kernel_grad", "partial_weight_grad")
)


# A cast that is done wherever it is read, as a view is.
_widened = Primitive(
    "widened",
    forward=lambda xp, x: x.astype(FLOAT),
    shape=lambda x: x.shape,
    dtype=lambda x: FLOAT,
    keeps_halves=True,
)


def _of_halves(primitive: Primitive, a: Tensor, b: Tensor) -> Tensor | None:
    """A weight that comes as halves, as in a scan, is widened as it is packed: often only once."""
    if a.dtype == b.dtype and not is_plain(b) and innermost(b).node is None and suits_kernels(b):
        return primitive(a.astype(FLOAT), _widened(b)).astype(a.dtype)
    return widen_first(primitive, a, b)


def _padded(x: Tensor, window: Window) -> tuple[Tensor, Window]:
    """Return the image with its padding written out, and the windows that then stay inside it."""
    x = ops.pad(x, [(0, 0), *(slide.padding for slide in window), (0, 0)])
    return x, tuple(s._replace(length=s.length + sum(s.padding), before=0) for s in window)


def _with_all_windows(dy: Tensor, window: Window) -> tuple[Tensor, Window]:
    """Add windows of zeros, until every tap reaches every pixel."""
    missing = [missing_windows(slide) for slide in window]
    return ops.pad(dy, [(0, 0), *missing, (0, 0)]), tuple(
        s._replace(count=s.count + first + last, before=s.before + first * s.stride)
        for s, (first, last) in zip(window, missing, strict=True)
    )


def _tap_axes(window: Window) -> range:
    return range(1 + len(window), 1 + 2 * len(window))


class Rewrites:
    """Each method takes a primitive and its operands, and may return None to leave them be."""

    def __init__(self, target: Target, batch_size: int, scale: Fraction = Fraction(1)) -> None:
        """A batch goes the ways of the usual one, which is `scale` times as large."""
        self.target, self.batch_size, self.scale = target, batch_size, scale

    def by_name(self) -> dict[str, Rewrite]:
        def for_kernels(rewrite: Rewrite) -> Rewrite:
            def guarded(primitive: Primitive, a: Tensor, b: Tensor, **params: Any) -> Any:
                is_native = suits_kernels(a) and suits_kernels(b) and is_float(a.dtype)
                if not is_native:
                    return None
                shorter = self._with_fewer_products(primitive.name, a, b, **params)
                return rewrite(primitive, a, b, **params) if shorter is None else shorter

            return guarded

        names = ("matmul", "conv", "conv_input_grad", "conv_kernel_grad")
        others: dict[str, Rewrite] = {"sum": sum_samples_first, "matmul of halves": _of_halves}
        return others | {name: for_kernels(getattr(self, name)) for name in names}

    def _with_fewer_products(self, name: str, a: Tensor, b: Tensor, **params: Any) -> Any:
        if params.get("groups") != 1 or is_switched_off("winograd"):
            return None
        return getattr(winograd, name)(
            self.target, int(len(a) * self.scale), a, b, params["window"]
        )

    def _is_thin(self, columns: int, others: int, x: Tensor) -> bool:
        """Say whether vectors had better run along the `others` than along the `columns`."""
        return 4 * columns <= self.target.lanes(x.dtype) <= others

    def _should_pad(self, x: Tensor, window: Window, pairs: list[float]) -> bool:
        has_few_images = len(x) * self.scale < 4 * self.target.threads
        return has_few_images or math.prod(pairs) <= _SLIGHT_WASTE * math.prod(
            map(real_pairs, window)
        )

    def matmul(self, primitive: Primitive, a: Tensor, b: Tensor) -> Tensor | None:
        is_long = b.ndim == 2 and b.size * b.dtype.itemsize >= _STREAMED_BYTES
        if is_long and a.size <= _FEW_ROWS * len(b) and (y := _streamed(a, b)) is not None:
            return y.reshape(*a.shape[:-1], b.shape[1])
        if b.ndim == 2 and operand_of(a, "permute")[1].get("axes") == (1, 0, 2):
            return primitive(copy(a), b)  # in memory, time steps and samples are one axis
        if a.ndim != 2 or b.ndim != 2:
            return None
        batch, (rows, depth) = max(self.batch_size, 1), a.shape
        x, _ = operand_of(a, "permute")
        if (
            x is None
            and rows > batch > 1
            and rows % batch == 0
            and operand_of(a, "reshape")[0] is not None
        ):
            # With the samples as an axis of their own, it can follow other kernels through them.
            return primitive(a.reshape(batch, rows // batch, depth), b).reshape(rows, b.shape[1])
        usual_depth = depth * self.scale if depth % batch == 0 else depth
        if x is None or usual_depth < _LONG_DEPTH or rows * b.shape[1] > _SMALL_RESULT:
            return None
        return self._in_pieces(x, b)

    def _in_pieces(self, x: Tensor, dy: Tensor) -> Tensor:
        """Add up a weight's gradient `x.T @ dy` piece by piece, as a convolution's is."""
        source, _ = operand_of(x, "reshape")
        length, rest = divmod(len(x), max(self.batch_size, 1))
        is_by_sample = source is not None and len(source) == self.batch_size and not rest
        if is_by_sample and length in _ROWS_OF_A_SAMPLE:  # it can then follow other kernels
            images = (each.reshape(-1, length, each.shape[1]) for each in (x, dy))
            window = (Slide(length, length, 1),)
            return ops.squeeze(BY_NAME["conv_kernel_grad"](*images, window=window, groups=1), 0)
        if 2 * dy.shape[1] <= self.target.lanes(x.dtype) <= x.shape[1]:
            return self._in_pieces(dy, x).T
        parts = _partial_weight_grad(x, dy, window=(), groups=1, tasks=self.target.threads)
        return ops.sum(parts, axis=0)

    def conv(
        self, primitive: Primitive, x: Tensor, kernel: Tensor, window: Window, groups: int
    ) -> Any:
        *size, depth, filters = kernel.shape
        if depth == 1 < groups:  # depthwise: the vectors run along the groups
            x, window = _padded(_repeated(x, filters // groups), window)
            return ops.sum(
                unfold(x, window=window) * kernel.reshape(*size, filters), _tap_axes(window)
            )
        if groups == 1 and self._is_thin(filters, depth, x):
            x, window = _padded(x, window)
            terms = ops.expand_dims(unfold(x, window=window), -2) * ops.swapaxes(kernel, -1, -2)
            return ops.sum(terms, (*_tap_axes(window), -1))
        pairs: list[float] = [slide.count * slide.taps for slide in window]
        if any(any(slide.padding) for slide in window) and self._should_pad(x, window, pairs):
            x, window = _padded(x, window)
            return primitive(x, kernel, window=window, groups=groups)
        return None

    def conv_input_grad(
        self, primitive: Primitive, dy: Tensor, kernel: Tensor, window: Window, groups: int
    ) -> Any:
        *size, depth, filters = kernel.shape
        if depth == 1 < groups:
            dy, window = _with_all_windows(dy, window)
            stamps = ops.expand_dims(dy, _tap_axes(window)) * kernel.reshape(*size, filters)
            image = fold(stamps, window=window)
            return (
                image
                if filters == groups
                else ops.sum(image.reshape(*image.shape[:-1], groups, -1), -1)
            )
        if groups == 1 and math.prod(size) > 1 and self._is_thin(depth, filters, dy):
            stamps = dy @ kernel.reshape(-1, filters).T
            return fold(stamps.reshape(*dy.shape[:-1], *size, depth), window=window)
        pairs = [-(-slide.length // slide.stride) * slide.taps for slide in window]
        if any(any(missing_windows(s)) for s in window) and self._should_pad(dy, window, [*pairs]):
            dy, window = _with_all_windows(dy, window)
            return primitive(dy, kernel, window=window, groups=groups)
        return None

    def conv_kernel_grad(
        self, primitive: Primitive, x: Tensor, dy: Tensor, window: Window, groups: int
    ) -> Tensor:
        channels, filters, rank = x.shape[-1], dy.shape[-1], len(window)
        if channels == groups > 1:
            x, window = _padded(_repeated(x, filters // groups), window)
            terms = unfold(x, window=window) * ops.expand_dims(dy, _tap_axes(window))
            if dy.shape[rank] >= _LONG_ROW:  # all taps then go through a row while it is cached
                terms = ops.sum(terms, rank, keepdims=True)
            return ops.sum(terms, range(1 + rank)).reshape(*taps(window), 1, filters)
        back = tuple(slide.turned() for slide in window)
        is_plain = groups == 1 and all(s.stride == 1 and s.before >= 0 for s in back)
        if is_plain and 2 * filters <= self.target.lanes(x.dtype) <= channels:
            # With few filters the two change places, so that the channels fill the vectors.
            mirrored = primitive(dy, x, window=back, groups=1)
            return ops.swapaxes(mirrored[(slice(None, None, -1),) * rank], -1, -2)
        x, window = _padded(x, window)
        size, rows = math.prod(taps(window)) * channels * filters, dy.size // filters
        if (
            groups == 1
            and size > _SMALL_RESULT
            and rows * self.scale <= _FEW_PIXELS
            and not is_switched_off("patches")
        ):
            # Clearing and adding up a result for each task would cost as much as the products.
            patches = unfold(x, window=window).reshape(rows, -1)
            return (patches.T @ dy.reshape(rows, filters)).reshape(*taps(window), channels, filters)
        parts = _partial_kernel_grad(x, dy, window=window, groups=groups, tasks=self.target.threads)
        return ops.sum(parts, axis=0)


def _streamed(a: Tensor, b: Tensor) -> Tensor | None:
    """Multiply a few rows by a large matrix, which is read once, in the order of its memory."""
    (depth, columns), a = b.shape, a.reshape(-1, len(b))
    if (turned := operand_of(b, "permute")[0]) is not None:
        return ops.sum(ops.expand_dims(turned, 1) * a, -1).T if depth >= _WIDE else None
    at_once = max(n for n in range(1, _STREAMS + 1) if depth % n == 0)
    if 2 * at_once < _STREAMS or columns < _WIDE:
        return None
    factors = ops.transpose(a.reshape(len(a), -1, at_once, 1), (1, 0, 2, 3))
    return ops.sum(ops.sum(factors * b.reshape(-1, 1, at_once, columns), 2), 0)


def _repeated(x: Tensor, times: int) -> Tensor:
    return x if times == 1 else ops.repeat(x, times, -1)
