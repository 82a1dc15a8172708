"""What all families share around their layers: the arguments, the input, the top, the weights."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from deepkit import activations, layers
from deepkit.applications import published
from deepkit.applications.blocks import channel_axis, channels_of, size_of
from deepkit.applications.fetching import UnusableFile, local_copy
from deepkit.configs.arguments import integer
from deepkit.configs.registry import Identifier
from deepkit.core.errors import WrongKindError, short_traceback, warn
from deepkit.files import FilePath
from deepkit.models import Model
from deepkit.symbolic import KerasTensor, inputs_behind

Weights = FilePath | None  # "imagenet", a file, or None for random ones
InputShape = Sequence[int | None] | None
Builder = Callable[..., Model]
_Builder = TypeVar("_Builder", bound=Builder)


@dataclass
class Request:
    """The arguments that every network takes. The package's docstring says what they mean."""

    include_top: bool
    weights: Weights
    input_tensor: KerasTensor | None
    input_shape: InputShape
    pooling: str | None
    classes: int
    classifier_activation: Identifier

    def __post_init__(self) -> None:
        is_path = isinstance(self.weights, (str, os.PathLike))
        is_there = is_path and os.path.exists(os.path.expanduser(self.weights or ""))
        if not (self.weights is None or self.is_imagenet or is_there):
            raise ValueError(
                '`weights` must be "imagenet", None for random ones, or the path of a file, but '
                f"got {self.weights!r}."
                + (f" There is no such file. (The current folder is {os.getcwd()}.)" * is_path)
            )
        if self.include_top:
            self._check_top()
        elif self.classes not in (1000, None):
            warn(f"`classes={self.classes}` has no effect without the top. Add a Dense layer.")
        if self.pooling and self.include_top:
            warn("`pooling` has no effect with the top. For features, pass `include_top=False`.")
        elif self.pooling and self.pooling not in ("avg", "max"):
            warn(f'`pooling={self.pooling!r}` pools nothing. It should be "avg", "max" or None.')

    def _check_top(self) -> None:
        advice = "For a top of your own, pass `include_top=False` and add layers to the result."
        if integer("classes", self.classes) != 1000 and self.is_imagenet:
            raise ValueError(
                f"ImageNet's top has 1000 classes, so `classes={self.classes}` can't work. {advice}"
            )
        activation = activations.get(self.classifier_activation)
        if self.is_imagenet and activation not in (activations.softmax, activations.linear):
            raise ValueError(
                'ImageNet\'s top was trained for "softmax". `classifier_activation` must be that, '
                f"or None for logits, but got {self.classifier_activation!r}. {advice}"
            )

    @property
    def is_imagenet(self) -> bool:
        return isinstance(self.weights, str) and self.weights == "imagenet"


def images_for(request: Request, size: int | None, smallest: int = 32) -> KerasTensor:
    """Return the network's input. `size` is that of its training images, or None if any will do."""
    tensor, shape = request.input_tensor, request.input_shape
    if tensor is None:
        images = layers.Input(_checked_shape(request, size, smallest))
    elif not isinstance(tensor, KerasTensor) or tensor.ndim != 4:
        raise WrongKindError(
            "`input_tensor` must be a placeholder for a batch of images, such as "
            f"`Input((224, 224, 3))`, but got {type(tensor).__name__} of shape "
            f"{getattr(tensor, 'shape', None)}. Data go to the finished model."
        )
    else:
        images = tensor
        if shape is not None and tuple(shape) != tensor.shape[1:]:
            warn(f"`input_shape={shape}` has no effect, as `input_tensor` has {tensor.shape[1:]}.")
    if request.is_imagenet and channels_of(images) != 3:
        raise ValueError(
            f"ImageNet's weights need 3 channels, but the input's shape is {images.shape[1:]}, "
            f"with the channels {'first' if channel_axis() == 1 else 'last'}. For grey images, "
            "repeat the channel three times; or pass `weights=None`."
        )
    return images


def shape_of(size: int | None) -> tuple[int | None, ...]:
    """Return the shape of a square image in colour."""
    return (3, size, size) if channel_axis() == 1 else (size, size, 3)


def _checked_shape(request: Request, size: int | None, smallest: int) -> tuple[int | None, ...]:
    given, is_fixed = request.input_shape, request.include_top and size is not None
    if given is None:
        return shape_of(size if is_fixed else None)
    if not hasattr(given, "__len__") or len(given) != 3:
        raise ValueError(
            f"`input_shape` must be three sizes, such as {shape_of(size or 224)}, without the "
            f"batch axis, but got {given!r}."
        )
    shape = tuple(None if n is None else integer("input_shape", n) for n in given)
    if is_fixed and request.is_imagenet and shape != shape_of(size):
        raise ValueError(
            f"With ImageNet's top, `input_shape` must be {shape_of(size)}, but got {shape}. Resize "
            "the images, or pass `include_top=False`."
        )
    if is_fixed and None in shape:
        raise ValueError(f"With `include_top=True`, `input_shape` needs all its sizes: {shape}.")
    if any(n is not None and n < smallest for n in size_of(KerasTensor((None, *shape)))):
        raise ValueError(
            f"The images must be at least {smallest}x{smallest}, but `input_shape` is {shape}, "
            f"with the channels {'first' if channel_axis() == 1 else 'last'}. Enlarge them, as "
            f"`layers.Resizing({smallest}, {smallest})` does."
        )
    return shape


def pooled(x: KerasTensor, request: Request, is_named: bool = True) -> KerasTensor:
    """End a network that has no top: with its feature maps, or their means or maxima."""
    if request.pooling == "avg":
        return layers.GlobalAveragePooling2D(name="avg_pool" if is_named else None)(x)
    if request.pooling == "max":
        return layers.GlobalMaxPooling2D(name="max_pool" if is_named else None)(x)
    return x


def classified(x: KerasTensor, request: Request, name: str = "predictions", **options: Any) -> Any:
    return layers.Dense(request.classes, request.classifier_activation, name=name, **options)(x)


def usual_top(
    x: KerasTensor, request: Request, name: str | None = "avg_pool", is_named: bool = True
) -> KerasTensor:
    """End a network as most do: with each feature's mean, called `name`, and one Dense layer."""
    if not request.include_top:
        return pooled(x, request, is_named)
    return classified(layers.GlobalAveragePooling2D(name=name)(x), request)


def assemble(
    request: Request,
    images: KerasTensor,
    network: Callable[[KerasTensor], KerasTensor],
    name: str | None,
    member: tuple[str, str],
) -> Model:
    """Return the model from `images` through `network`. `member` names its published weights."""

    def model() -> Model:
        inputs = inputs_behind(images)
        return Model(inputs if inputs[1:] else inputs[0], network(images), name=name)

    if request.is_imagenet:
        file = published.weights_of(*member, request.include_top)
        with local_copy(file) as path:  # first, so that nobody waits to hear that it is missing
            return _with_weights(model(), path)
    if request.weights is None:
        return model()
    advice = f" Is it for this network, with `include_top={request.include_top}`?"
    return _with_weights(model(), request.weights, advice)


def _with_weights(model: Model, path: FilePath, if_unfit: str = "") -> Model:
    try:
        model.load_weights(path)
    except ValueError as error:
        # What `load_weights` advises is for a caller who holds the model.
        reason, is_unfit, _ = str(error).partition(" The model is unchanged")
        raise UnusableFile(reason + (if_unfit if is_unfit else "")) from None
    return model


def member(build: _Builder, title: str, module: str, doc: str | None) -> _Builder:
    """Make a public function of one that a family has made for one of its members."""
    build.__name__ = build.__qualname__ = title
    build.__module__, build.__doc__ = module, doc
    return short_traceback(build)


def application(
    known_as: str,
    size: int = 224,
    smallest: int = 32,
    after_file: Callable[[Model], None] | None = None,
) -> Callable[[Callable[[KerasTensor, Request], KerasTensor]], Builder]:
    """Turn `network(images, request)` into a function that takes Keras' usual arguments.

    `after_file` looks at a model that got its weights from a user's file.
    """

    def decorate(network: Callable[[KerasTensor, Request], KerasTensor]) -> Builder:
        def build(
            include_top: bool = True,
            weights: Weights = "imagenet",
            input_tensor: KerasTensor | None = None,
            input_shape: InputShape = None,
            pooling: str | None = None,
            classes: int = 1000,
            classifier_activation: Identifier = "softmax",
            name: str | None = known_as,
        ) -> Model:
            top = pooling, classes, classifier_activation
            request = Request(include_top, weights, input_tensor, input_shape, *top)
            images = images_for(request, size, smallest)
            family = network.__module__.rpartition(".")[2]
            model = assemble(
                request, images, lambda x: network(x, request), name, (family, known_as)
            )
            if after_file and weights is not None and not request.is_imagenet:
                after_file(model)
            return model

        return member(build, network.__name__, network.__module__, network.__doc__)

    return decorate
