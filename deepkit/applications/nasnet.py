"""NASNet-A: two kinds of cell that a search found, stacked.

A cell takes the outputs of the last two cells, and makes five sums of two small operations each. A
normal cell keeps the image's size, and a reduction cell halves it. Zoph, Vasudevan, Shlens and Le
(2018), "Learning Transferable Architectures for Scalable Image Recognition", figures 2 and 4.
"""

from __future__ import annotations

import functools
from typing import Any

from deepkit import layers
from deepkit.applications.blocks import (
    batch_norm,
    conv,
    joined,
    padded_to_halve,
    relu,
    size_of,
)
from deepkit.applications.frame import (
    Builder,
    InputShape,
    Request,
    Weights,
    assemble,
    images_for,
    member,
    shape_of,
    usual_top,
)
from deepkit.applications.imagenet_utils import decode_predictions
from deepkit.configs.registry import Identifier
from deepkit.layers.vision import imagenet
from deepkit.models import Model
from deepkit.symbolic import KerasTensor

__all__ = ["NASNetLarge", "NASNetMobile", "decode_predictions", "preprocess_input"]

_norm = functools.partial(batch_norm, momentum=0.9997)
_conv = functools.partial(conv, kernel_initializer="he_normal")


def _padded(x: KerasTensor, kernel: int, name: str) -> KerasTensor:
    if None in size_of(x):  # only equal margins halve odd and even sizes as `_halved` does
        return layers.ZeroPadding2D(kernel // 2, name=name)(x)
    return padded_to_halve(x, kernel, name)


def _separable(
    x: KerasTensor, filters: int, kernel: int, name: str, strides: int = 1
) -> KerasTensor:
    """ReLU, a separable convolution and batch norm, twice."""
    for n, stride in enumerate((strides, 1), 1):
        x, padding, prefix = relu(x), "same", f"separable_conv_{n}"
        if stride == 2:
            x, padding = _padded(x, kernel, f"{prefix}_pad_{name}"), "valid"
        options: dict[str, Any] = {"use_bias": False, "name": f"{prefix}_{name}"}
        x = layers.SeparableConv2D(filters, kernel, stride, padding, **options)(x)
        x = _norm(x, f"{prefix}_bn_{name}")
    return x


def _halved(x: KerasTensor, filters: int, cell: str) -> KerasTensor:
    """Half of the channels come from the even pixels, and half from the odd ones."""

    def every_other(x: KerasTensor, n: int) -> KerasTensor:
        x = layers.AveragePooling2D(1, strides=2, name=f"adjust_avg_pool_{n}_{cell}")(x)
        return _conv(x, filters // 2, 1, f"adjust_conv_{n}_{cell}")

    x = relu(x, f"adjust_relu_1_{cell}")
    shifted = layers.Cropping2D(((1, 0), (1, 0)))(layers.ZeroPadding2D(((0, 1), (0, 1)))(x))
    return _norm(joined([every_other(x, 1), every_other(shifted, 2)]), f"adjust_bn_{cell}")


def _projected(x: KerasTensor, filters: int, cell: str) -> KerasTensor:
    x = _conv(relu(x), filters, 1, f"adjust_conv_projection_{cell}")
    return _norm(x, f"adjust_bn_{cell}")


def _normal(last: KerasTensor, older: KerasTensor, filters: int, cell: str) -> KerasTensor:
    def separable(x: KerasTensor, kernel: int, side: str) -> KerasTensor:
        return _separable(x, filters, kernel, f"normal_{side}_{cell}")

    def mean(x: KerasTensor, side: str) -> KerasTensor:
        return layers.AveragePooling2D(3, 1, "same", name=f"normal_{side}_{cell}")(x)

    last = _norm(_conv(relu(last), filters, 1, f"normal_conv_1_{cell}"), f"normal_bn_1_{cell}")
    pairs = [
        [separable(last, 5, "left1"), separable(older, 3, "right1")],
        [separable(older, 5, "left2"), separable(older, 3, "right2")],
        [mean(last, "left3"), older],
        [mean(older, "left4"), mean(older, "right4")],
        [separable(last, 3, "left5"), last],
    ]
    sums = [layers.Add(name=f"normal_add_{n}_{cell}")(pair) for n, pair in enumerate(pairs, 1)]
    return joined([older, *sums], f"normal_concat_{cell}")


def _reduction(last: KerasTensor, older: KerasTensor, filters: int, cell: str) -> KerasTensor:
    def named(part: str) -> str:
        return f"reduction_{part}_{cell}"

    def halving(x: KerasTensor, kernel: int, side: str) -> KerasTensor:
        return _separable(x, filters, kernel, named(side), strides=2)

    def add(left: KerasTensor, right: KerasTensor, part: str | None) -> KerasTensor:
        return layers.Add(name=part and named(part))([left, right])

    last = _norm(_conv(relu(last), filters, 1, named("conv_1")), named("bn_1"))
    padded = _padded(last, 3, named("pad_1"))
    largest, mean = layers.MaxPooling2D, layers.AveragePooling2D
    first = add(halving(last, 5, "left1"), halving(older, 7, "right1"), "add_1")
    second = add(largest(3, 2, name=named("left2"))(padded), halving(older, 7, "right2"), "add_2")
    third = add(mean(3, 2, name=named("left3"))(padded), halving(older, 5, "right3"), "add3")
    fourth = add(second, mean(3, 1, "same", name=named("left4"))(first), None)
    refined = _separable(first, filters, 3, named("left4"))
    fifth = add(refined, largest(3, 2, name=named("right5"))(padded), "add4")
    return joined([second, third, fourth, fifth], named("concat"))


def _features(x: KerasTensor, stem: int, width: int, cells: int, skips: bool) -> KerasTensor:
    """Three stages of normal `cells`. With `skips`, a stage's first looks back one cell further."""
    older = _norm(_conv(x, stem, 3, "stem_conv1", 2, "valid"), "stem_bn1")
    last = _reduction(older, older, width // 4, "stem_1")
    older, last = last, _reduction(last, _halved(older, width // 2, "stem_2"), width // 2, "stem_2")
    for stage in range(3):
        filters = width * 2**stage
        if stage:
            cell = f"reduce_{stage * cells}"
            reduced = _reduction(last, _projected(older, filters, cell), filters, cell)
            older, last = older if skips else last, reduced
        for n in range(cells):
            cell = str(stage * cells + n + bool(stage))
            fitted = _projected if n else _halved  # the older input gets the cell's shape
            older, last = last, _normal(last, fitted(older, filters, cell), filters, cell)
    return relu(last)


_DOC = """Return {title}, for {size} pixels. Its features have {features} channels.

Its padding depends on the image's size, so trained weights need an `input_shape` without None. By
default it is {size}x{size}, also without the top.
"""
_EXAMPLE = """
>>> NASNetMobile(weights=None).count_params()
5326716
"""


def _member(kind: str, size: int, stem: int, width: int, cells: int, skips: bool) -> Builder:
    title, known_as = f"NASNet{kind}", f"nasnet_{kind.lower()}"

    def build(
        input_shape: InputShape = None,
        include_top: bool = True,
        weights: Weights = "imagenet",
        input_tensor: KerasTensor | None = None,
        pooling: str | None = None,
        classes: int = 1000,
        classifier_activation: Identifier = "softmax",
        name: str | None = known_as,
    ) -> Model:
        def network(x: KerasTensor) -> KerasTensor:
            x = _features(x, stem, width, cells, skips)
            return usual_top(x, request, name=None, is_named=False)

        if input_shape is None and input_tensor is None:
            input_shape = shape_of(size)
        top = pooling, classes, classifier_activation
        request = Request(include_top, weights, input_tensor, input_shape, *top)
        images = images_for(request, size)
        if weights is not None and None in size_of(images):
            raise ValueError(
                "NASNet's padding depends on the image's size, so trained weights need all sizes, "
                f"such as {shape_of(size)}, but got {images.shape[1:]}."
            )
        return assemble(request, images, network, name, ("nasnet", known_as))

    doc = _DOC.format(title=title, size=size, features=24 * width)
    return member(build, title, __name__, doc + (_EXAMPLE if kind == "Mobile" else ""))


NASNetMobile = _member("Mobile", size=224, stem=32, width=44, cells=4, skips=False)
NASNetLarge = _member("Large", size=331, stem=96, width=168, cells=6, skips=True)


preprocess_input = imagenet.as_tensorflow
