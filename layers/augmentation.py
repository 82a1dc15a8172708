"""Augmentation layers change each image at random, and only in training."""

from drawing import digit, draw

from deepkit import layers

chosen = {
    "RandomRotation(0.1)": layers.RandomRotation(0.1, fill_mode="constant"),
    "RandomTranslation(\n0.2, 0.2)": layers.RandomTranslation(0.2, 0.2, fill_mode="constant"),
    "RandomZoom(0.4)": layers.RandomZoom(0.4, fill_mode="constant"),
    "RandomFlip()": layers.RandomFlip(),
    "RandomCrop(20, 20)": layers.RandomCrop(20, 20),
}
bent = {
    "RandomPerspective": layers.RandomPerspective((1, 1), 0.8),
    "RandomElastic-\nTransform": layers.RandomElasticTransform((1, 1), (1, 1), value_range=(0, 1)),
    "RandAugment": layers.RandAugment((0, 1), factor=0.2),
    "AugMix": layers.AugMix((0, 1), factor=0.2, alpha=3.0),
    "Pipeline of\nrotation and zoom": layers.Pipeline(
        [layers.RandomRotation(0.1), layers.RandomZoom(0.4)]
    ),
}
rows = [
    start | {name: layer(digit, training=True) for name, layer in group.items()}
    for group in (chosen, bent)
    for start in ({"input": digit}, {"and again:": None})
]
draw("augmentation", *rows, shapes=False, limit=1)
