"""Augmentations that are made of others."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from deepkit import ops, random
from deepkit.configs.arguments import Bounds, integer
from deepkit.core import nest
from deepkit.core.tensor import Tensor
from deepkit.layers.vision.augmentation import RandomRotation, RandomShear, RandomTranslation
from deepkit.layers.vision.base import (
    Augmentation,
    Dice,
    ImageLayer,
    Moving,
    Transformation,
    bounds,
    range_of,
)
from deepkit.layers.vision.colors import (
    RandomBrightness,
    RandomColorDegeneration,
    RandomContrast,
    RandomHue,
    RandomPosterization,
    RandomSaturation,
    Solarization,
)
from deepkit.layers.vision.contrast import AutoContrast, Equalization
from deepkit.layers.vision.filters import RandomSharpness
from deepkit.layers.vision.mixing import blend, concentration

Members = dict[str, ImageLayer]  # by the attributes that hold them, which are Keras'


def _draws(members: Members, dice: Dice) -> Transformation:
    return {name: x._draw(dice) for name, x in members.items() if isinstance(x, Augmentation)}


def _picks(count: int, ways: int, dice: Dice) -> Tensor:
    """Pick one by one: processes that share a batch would take a vector for its samples'."""
    picks = [random.randint((), 0, ways, seed=dice.seed) for _ in range(count)]
    return ops.array(picks, "int32")


class RandomColorJitter(Augmentation):
    """`RandomBrightness`, `RandomContrast`, `RandomSaturation` and `RandomHue`, in that order.

    Each gets its own factor. Those whose factor is None are left out.

    >>> layers.RandomColorJitter(brightness_factor=(0.2, 0.2))(np.array([[[0, 100, 250]]]))
    Tensor([[[ 51., 151., 255.]]])
    """

    def __init__(
        self,
        value_range: Bounds = (0, 255),
        brightness_factor: Bounds | None = None,
        contrast_factor: Bounds | None = None,
        saturation_factor: Bounds | None = None,
        hue_factor: Bounds | None = None,
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self.value_range = range_of(value_range)
        self.brightness_factor, self.contrast_factor = brightness_factor, contrast_factor
        self.saturation_factor, self.hue_factor = saturation_factor, hue_factor
        shared = {"seed": seed, "data_format": self.data_format, "dtype": self.dtype_policy}

        def member(kind: Callable[..., ImageLayer], factor: Bounds | None) -> ImageLayer | None:
            return None if factor is None else kind(factor, value_range, **shared)

        self.random_brightness = member(RandomBrightness, brightness_factor)
        self.random_contrast = member(RandomContrast, contrast_factor)
        self.random_saturation = member(RandomSaturation, saturation_factor)
        self.random_hue = member(RandomHue, hue_factor)

    def _members(self) -> Members:
        names = "random_brightness", "random_contrast", "random_saturation", "random_hue"
        return {name: layer for name in names if (layer := getattr(self, name)) is not None}

    def _draw(self, dice: Dice) -> Transformation:
        return _draws(self._members(), dice)

    def _images(self, x: Tensor, drawn: Transformation) -> Tensor:
        for name, layer in self._members().items():
            x = layer.transform_images(x, drawn[name])
        return x


class _Policy(Moving):
    """Picks from eleven ways to change a batch. A compiled step picks anew each time."""

    _WAYS = """random_shear random_translation random_rotation random_brightness
        random_color_degeneration random_contrast random_sharpness random_posterization
        solarization auto_contrast equalization"""

    def __init__(
        self,
        value_range: Bounds,
        factor: Bounds,
        interpolation: str,
        seed: int | None,
        data_format: str | None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self.value_range, self.interpolation = range_of(value_range), interpolation
        self.factor = factor = bounds("factor", factor, 0)
        shared: dict[str, Any] = {"data_format": self.data_format, "dtype": self.dtype_policy}
        warps: dict[str, Any] = shared | {"seed": seed, "interpolation": interpolation}
        colours: dict[str, Any] = shared | {"seed": seed, "value_range": value_range}
        self.random_shear = RandomShear(factor, factor, **warps)
        self.random_translation = RandomTranslation(factor, factor, **warps)
        self.random_rotation = RandomRotation(factor, **warps)
        self.random_brightness = RandomBrightness(factor, **colours)
        self.random_color_degeneration = RandomColorDegeneration(factor, **colours)
        self.random_contrast = RandomContrast(factor, **colours)
        self.random_sharpness = RandomSharpness(factor, **colours)
        self.random_posterization = RandomPosterization(max(1, int(8 * factor[1])), **colours)
        self.solarization = Solarization(factor, factor, **colours)
        self.auto_contrast = AutoContrast(value_range, **shared)
        self.equalization = Equalization(value_range, **shared)

    def _members(self) -> Members:
        return {name: getattr(self, name) for name in self._WAYS.split()}

    def _one_way(self, x: Tensor, pick: Tensor, drawn: Transformation, is_mask: bool) -> Tensor:
        """Run only the member with the number `pick`. A number past the last changes nothing."""

        def way(name: str, layer: ImageLayer, x: Tensor) -> Tensor:
            transform = layer.transform_segmentation_masks if is_mask else layer.transform_images
            return transform(x, drawn.get(name)).astype(x.dtype).reshape(x.shape)

        ways = [functools.partial(way, *each) for each in self._members().items()]
        return ops.switch(pick, [*ways, lambda x: x], x)


class RandAugment(_Policy):
    """Changes each batch in `num_ops` ways in a row, picked at random (Cubuk and others, 2020).

    They are `RandomShear`, `RandomTranslation`, `RandomRotation`, `RandomBrightness`,
    `RandomColorDegeneration`, `RandomContrast`, `RandomSharpness`, `RandomPosterization`,
    `Solarization`, `AutoContrast` and `Equalization`. Each image has its own strength, from the
    range `factor`, where `f` means `(0, f)`.

    >>> layers.RandAugment(num_ops=3, factor=0.2)(np.ones((2, 8, 8, 3))).shape
    (2, 8, 8, 3)
    """

    def __init__(
        self,
        value_range: Bounds = (0, 255),
        num_ops: int = 2,
        factor: Bounds = 0.5,
        interpolation: str = "bilinear",
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(value_range, factor, interpolation, seed, data_format, **kwargs)
        self.num_ops = integer("num_ops", num_ops, 0)

    def _draw(self, dice: Dice) -> Transformation:
        members = self._members()
        picks = _picks(self.num_ops, len(members), dice)
        return {"layer_idxes": picks, "transforms": _draws(members, dice)}

    def _move(self, x: Tensor, drawn: Transformation, is_mask: bool) -> Tensor:
        def step(x: Tensor, pick: Tensor) -> tuple[Tensor, None]:
            return self._one_way(x, pick, drawn["transforms"], is_mask), None

        return ops.scan(step, x, drawn["layer_idxes"])[0]


class AugMix(_Policy):
    """Mixes each image with `num_chains` changed copies of itself (Hendrycks and others, 2020).

    A copy goes through `chain_depth` of `RandAugment`'s ways, each of which may also be none.
    Without `all_ops`, there is no brightness, degeneration, contrast or sharpness among them. The
    image's share is drawn from Beta(`alpha`, `alpha`), and the copies divide the rest by a
    Dirichlet(`alpha`) draw.

    >>> layers.AugMix(factor=0.2)(np.ones((2, 8, 8, 3))).shape
    (2, 8, 8, 3)
    """

    def __init__(
        self,
        value_range: Bounds = (0, 255),
        num_chains: int = 3,
        chain_depth: int = 3,
        factor: Bounds = 0.3,
        alpha: float = 1.0,
        all_ops: bool = True,
        interpolation: str = "bilinear",
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(value_range, factor, interpolation, seed, data_format, **kwargs)
        self.num_chains = integer("num_chains", num_chains)
        self.chain_depth = integer("chain_depth", chain_depth, 0)
        self.alpha, self.all_ops = concentration(alpha), bool(all_ops)

    def _members(self) -> Members:
        # These resemble the corruptions that the paper tests on.
        kinds = RandomBrightness, RandomColorDegeneration, RandomContrast, RandomSharpness
        members = super()._members()
        return {name: x for name, x in members.items() if self.all_ops or not isinstance(x, kinds)}

    def _draw(self, dice: Dice) -> Transformation:
        members, steps = self._members(), (self.num_chains, self.chain_depth)
        count, alpha = self.num_chains * self.chain_depth, self.alpha
        picks = _picks(count, len(members) + 1, dice)
        # Breaking a stick gives Dirichlet's shares, also where gamma draws would all round to 0.
        left, shares = ops.ones(()), []
        for others in range(self.num_chains - 1, 0, -1):
            shares.append(left * random.beta((), alpha, others * alpha, seed=dice.seed))
            left = left - shares[-1]
        draws = _draws(members, dice._replace(count=count * dice.count))
        return {
            "chain_mixing_weights": ops.stack([*shares, left]),
            "weight_sample": random.beta((), alpha, alpha, seed=dice.seed),
            "layer_idxes": picks.reshape(steps),
            "transforms": nest.map_leaves(
                lambda x: x.reshape(*steps, dice.count, *x.shape[1:]), draws
            ),
        }

    def _move(self, x: Tensor, drawn: Transformation, is_mask: bool) -> Tensor:
        def step(copy: Tensor, way: Any) -> tuple[Tensor, None]:
            pick, transforms = way
            return self._one_way(copy, pick, transforms, is_mask), None

        def chain(_: None, ways: Any) -> tuple[None, Tensor]:
            return None, ops.scan(step, x, ways)[0]

        _, copies = ops.scan(chain, None, (drawn["layer_idxes"], drawn["transforms"]))
        own = drawn["weight_sample"]
        mixed = blend([x, *copies], [own, *((1 - own) * drawn["chain_mixing_weights"])])
        return mixed if is_mask else ops.clip(mixed, *self.value_range)
