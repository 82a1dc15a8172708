"""Augmentations. Where a factor leaves no room for chance, they are compared in training."""

import numpy as np

from tests.oracle.table import Case

PHOTOS = np.random.default_rng(0).uniform(0, 255, (2, 7, 6, 3)).astype("float32")
OFF = {"training": False, "is_random": True}

LAYERS = [
    Case("AutoContrast").on(PHOTOS, tol=1e-3),
    Case("ContrastLimitedAdaptiveHistogramEqualization", (0, 255), 30.0, (2, 3)).on(
        PHOTOS, tol=1e-3
    ),
    Case("RandomColorDegeneration", (0.6, 0.6)).on(PHOTOS, training=True),
    Case("RandomSaturation", (0.3, 0.3)).on(PHOTOS, training=True, tol=1e-3),
    Case("RandomHue", (1.0, 1.0)).on(PHOTOS, training=True, tol=1e-3),
    Case("RandomColorJitter", (0, 255), (0.1, 0.1), None, (0.4, 0.4)).on(
        PHOTOS, training=True, tol=1e-3
    ),
    Case("RandomPosterization", (3, 3)).on(PHOTOS, training=True),
    Case("Solarization").on(PHOTOS, training=True),
    Case("RandomSharpness", (0.9, 0.9)).on(PHOTOS, training=True, tol=1e-3),
    Case("RandomGaussianBlur", (1, 1), (3, 5), (0.8, 0.8)).on(PHOTOS, training=True),
    Case("Mosaic", (0.3, 0.3)).on(PHOTOS[:1], training=True),
    Case("RandomPerspective", 0.7, 0.4, "nearest", 2.0).on(PHOTOS, **OFF),
    Case("RandomElasticTransform", 0.7, 0.4, fill_mode="wrap").on(PHOTOS, **OFF),
    Case("RandomErasing", 0.7, (0.1, 0.2), (1, 2, 3)).on(PHOTOS, **OFF),
    Case("MixUp", 0.4, seed=1).on(PHOTOS, **OFF),
    Case("CutMix", 0.4, 1).on(PHOTOS, **OFF),
    Case("RandAugment", (0, 255), 3, 0.2).on(PHOTOS, **OFF),
    Case("AugMix", (0, 255), 2, 1, all_ops=False).on(PHOTOS, **OFF),
    Case("Pipeline", lambda keras: [keras.layers.CenterCrop(4, 4), keras.layers.Dense(2)]).on(
        (2, 7, 6, 3)
    ),
]
