"""Food-101: photos of dishes, by Lukas Bossard, Matthieu Guillaumin and Luc Van Gool."""

from __future__ import annotations

import json
from collections.abc import Mapping

from deepkit.data.dataset import Dataset
from deepkit.datasets.archives import Archive, Member
from deepkit.datasets.examples import Examples, Part, by_folder, picture

__all__ = ["load_data"]

# In the publisher's order, which isn't Python's: "cheesecake" comes before "cheese_plate".
_DISHES = """
    apple_pie baby_back_ribs baklava beef_carpaccio beef_tartare beet_salad beignets bibimbap
    bread_pudding breakfast_burrito bruschetta caesar_salad cannoli caprese_salad carrot_cake
    ceviche cheesecake cheese_plate chicken_curry chicken_quesadilla chicken_wings chocolate_cake
    chocolate_mousse churros clam_chowder club_sandwich crab_cakes creme_brulee croque_madame
    cup_cakes deviled_eggs donuts dumplings edamame eggs_benedict escargots falafel filet_mignon
    fish_and_chips foie_gras french_fries french_onion_soup french_toast fried_calamari fried_rice
    frozen_yogurt garlic_bread gnocchi greek_salad grilled_cheese_sandwich grilled_salmon guacamole
    gyoza hamburger hot_and_sour_soup hot_dog huevos_rancheros hummus ice_cream lasagna
    lobster_bisque lobster_roll_sandwich macaroni_and_cheese macarons miso_soup mussels nachos
    omelette onion_rings oysters pad_thai paella pancakes panna_cotta peking_duck pho pizza
    pork_chop poutine prime_rib pulled_pork_sandwich ramen ravioli red_velvet_cake risotto samosa
    sashimi scallops seaweed_salad shrimp_and_grits spaghetti_bolognese spaghetti_carbonara
    spring_rolls steak strawberry_shortcake sushi tacos takoyaki tiramisu tuna_tartare waffles
"""
CLASSES = tuple(_DISHES.split())
ARCHIVES = {
    "all": Archive(
        "http://data.vision.ee.ethz.ch/cvl/food-101.tar.gz",
        "d97d15e438b7f4498f96086a4f7e2fa42a32f2712e87d3295441b2b6314053a4",
        r"food-101/(meta/(train|test)\.json|images/\w+/\w+\.jpg)",
    )
}


def _part(files: Mapping[str, Member], listing: str) -> Part:
    by_dish = json.loads(files[f"food-101/meta/{listing}.json"].read())
    keys = [key for each in by_dish.values() for key in each]
    part = by_folder([files[f"food-101/images/{key}.jpg"] for key in keys], CLASSES)
    return part._replace(keys=keys)


def examples() -> Examples:
    files = {file.name: file for file in ARCHIVES["all"].members("food101")}
    parts = {"train": _part(files, "train"), "validation": _part(files, "test")}
    return Examples(parts, image=picture)


def load_data() -> tuple[Dataset, ...]:
    """Return `train, test`: `Dataset`s of 75,750 and 25,250 `(image, label)`, in a fixed mix.

    Images are uint8 `(height, width, 3)` of many sizes, and labels number `class_names`.
    """
    found = examples()
    return tuple(found.whole(split, ("image", "label"), CLASSES) for split in found.splits)
