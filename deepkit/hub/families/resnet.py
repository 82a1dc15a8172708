"""Residual networks (He et al., 2015), as timm and transformers publish them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from deepkit import layers
from deepkit.hub.builder import Builder, Graph, Placeholder, class_count, dropped, head_of
from deepkit.hub.settings import Settings

Keys = tuple[str, str]  # of a convolution and its batch norm, in a checkpoint
_LAST = "channels_last"


@dataclass(frozen=True)
class Design:
    depths: Sequence[int]  # blocks in each stage
    is_bottleneck: bool
    widths: Sequence[int] = ()  # of each stage's output
    stem: int = 64
    groups: int = 1
    widening: int = 1  # of a bottleneck's middle
    is_d: bool = False  # a stem of three, and shortcuts that average (He et al., 2018)
    first_stride: int = 1
    strides_early: bool = False  # in a bottleneck's first convolution, rather than its second


_DEPTHS = {
    18: (2, 2, 2, 2),
    26: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
    200: (3, 24, 36, 3),
}
TIMM = {
    **{
        f"resnet{size}{d}": Design(depths, size not in (18, 34), is_d=bool(d))
        for size, depths in _DEPTHS.items()
        for d in ("", "d")
    },
    **{f"wide_resnet{size}_2": Design(_DEPTHS[size], True, widening=2) for size in (50, 101)},
    **{
        f"resnext{size}_{groups}x{each}d": Design(
            _DEPTHS[size], True, groups=groups, widening=groups * each // 64
        )
        for size, groups, each in [(50, 32, 4), (101, 32, 4), (101, 32, 8), (101, 64, 4)]
    },
}
_TIMM_ARGUMENTS = {"num_classes", "drop_rate", "zero_init_last"}  # the last is only for starting
_TIMM_PLAIN = {"in_chans": 3, "global_pool": "avg", "output_stride": 32}


def from_timm(config: Settings, build: Builder) -> Graph:
    arguments = config.part("model_args")  # those that timm's class was given
    config.insist({"global_pool": "avg"})
    arguments.insist(dict.fromkeys(arguments.values.keys() - _TIMM_ARGUMENTS) | _TIMM_PLAIN)
    design, published = TIMM[config.get("architecture")], config.part("pretrained_cfg")

    def keys(stage: int, block: int, place: int | None) -> Keys:
        start = f"layer{stage + 1}.{block}"
        if place is None:
            return f"{start}.downsample.{0 + design.is_d}", f"{start}.downsample.{1 + design.is_d}"
        return f"{start}.conv{place + 1}", f"{start}.bn{place + 1}"

    images = x = layers.Input((None, None, 3), name="images")
    if design.is_d:
        x = _unit(build, x, "stem_1", ("conv1.0", "conv1.1"), 32, 3, stride=2)
        x = _unit(build, x, "stem_2", ("conv1.3", "conv1.4"), 32, 3)
        x = _unit(build, x, "stem_3", ("conv1.6", "bn1"), design.stem, 3)
    else:
        x = _unit(build, x, "stem", ("conv1", "bn1"), design.stem, 7, stride=2)
    x = layers.GlobalAveragePooling2D(_LAST, name="pool")(_stages(build, x, design, keys))
    x = dropped(x, "pool_dropout", arguments.number("drop_rate", 0))
    classes = config.size("num_classes", published.size("num_classes", 1000, 0), 0)
    return (
        build.classifier(images, x, "fc", classes)
        if classes or build.new_classes
        else Graph(images, x)
    )


def from_transformers(config: Settings, build: Builder) -> Graph:
    config.insist({"hidden_act": "relu"})
    usual = "ForImageClassification" if "classifier.1.weight" in build.checkpoint else "Model"
    head = head_of(config, "ResNet", ["Model", "ForImageClassification"], usual)
    design = Design(
        config.sizes("depths", [3, 4, 6, 3]),
        config.choice("layer_type", "bottleneck", ["basic", "bottleneck"]) == "bottleneck",
        config.sizes("hidden_sizes", [256, 512, 1024, 2048]),
        config.size("embedding_size", 64),
        first_stride=2 if config.flag("downsample_in_first_stage", False) else 1,
        strides_early=config.flag("downsample_in_bottleneck", False),
    )
    if not 0 < len(design.depths) == len(design.widths):
        raise ValueError(f"In {config.origin}, `depths` and `hidden_sizes` must be equally long.")

    def keys(stage: int, block: int, place: int | None) -> Keys:
        start = f"encoder.stages.{stage}.layers.{block}"
        start += ".shortcut" if place is None else f".layer.{place}"
        return f"{start}.convolution", f"{start}.normalization"

    images = layers.Input((None, None, config.size("num_channels", 3)), name="images")
    stem = "embedder.embedder.convolution", "embedder.embedder.normalization"
    x = _stages(build, _unit(build, images, "stem", stem, design.stem, 7, stride=2), design, keys)
    if head == "Model" and not build.new_classes:
        return Graph(images, x)
    x = layers.GlobalAveragePooling2D(_LAST, name="pool")(x)
    return build.classifier(images, x, "classifier.1", class_count(config))


def _stages(
    build: Builder, x: Placeholder, design: Design, keys: Callable[[int, int, int | None], Keys]
) -> Placeholder:
    x = layers.ZeroPadding2D(1, _LAST, name="stem_pool_padding")(x)  # after ReLU, 0 is the least
    x = layers.MaxPooling2D(3, 2, data_format=_LAST, name="stem_pool")(x)
    widths = design.widths or [(256 if design.is_bottleneck else 64) << n for n in range(4)]
    for stage, (depth, width) in enumerate(zip(design.depths, widths, strict=True)):
        for block in range(depth):
            name, shortcut = f"stage{stage + 1}_block{block + 1}", x
            stride = 1 if block else 2 if stage else design.first_stride
            units = _branch(design, width, stride)
            for place, unit in enumerate(units):
                own, is_last = keys(stage, block, place), place == len(units) - 1
                x = _unit(build, x, f"{name}_{place + 1}", own, *unit, relu=not is_last)
            if stride > 1 or shortcut.shape[-1] != width:
                if design.is_d and stride > 1:
                    pool = layers.AveragePooling2D(
                        2, 2, "same", _LAST, name=f"{name}_shortcut_pool"
                    )
                    shortcut, stride = pool(shortcut), 1
                own = keys(stage, block, None)
                shortcut = _unit(
                    build, shortcut, f"{name}_shortcut", own, width, 1, stride, relu=False
                )
            x = layers.ReLU(name=f"{name}_out")(layers.Add(name=f"{name}_add")([shortcut, x]))
    return x


def _branch(design: Design, width: int, stride: int) -> list[tuple[int, int, int, int]]:
    """Return the filters, size, stride and groups of each convolution in a block."""
    if not design.is_bottleneck:
        return [(width, 3, stride, 1), (width, 3, 1, 1)]
    middle = width // 4 * design.widening
    first, second = (stride, 1) if design.strides_early else (1, stride)
    return [(middle, 1, first, 1), (middle, 3, second, design.groups), (width, 1, 1, 1)]


def _unit(
    build: Builder,
    x: Placeholder,
    name: str,
    keys: Keys,
    filters: int,
    size: int,
    stride: int = 1,
    groups: int = 1,
    relu: bool = True,
) -> Placeholder:
    """Convolution, batch norm and ReLU."""
    if size > 1 and stride > 1:  # PyTorch pads both sides alike, which "same" then doesn't
        x = layers.ZeroPadding2D(size // 2, _LAST, name=f"{name}_padding")(x)
    padding = "same" if stride == 1 else "valid"
    conv = layers.Conv2D(
        filters, size, stride, padding, _LAST, groups=groups, use_bias=False, name=f"{name}_conv"
    )
    x = build.batch_norm(build.conv(x, conv, keys[0]), f"{name}_norm", keys[1])
    return layers.ReLU(name=f"{name}_relu")(x) if relu else x
