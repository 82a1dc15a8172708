"""Lesson 13. A network that knows ImageNet learns your classes from a few pictures of each.

Give it a folder with a subfolder for each class: `python examples/13_fine_tuning.py photos`.
Without one, it draws shapes among scribbles. Grad-CAM then shows where it found its evidence.
Try "microsoft/resnet-50", or leave the second stage out.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image, ImageDraw

import deepkit as keras
from deepkit import hub, layers, plots

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", nargs="?")
parser.add_argument("--quick", action="store_true")
options = parser.parse_args()
each, epochs = (4, 1) if options.quick else (40, 3)
keras.utils.set_random_seed(0)


def draw_shapes(folder):
    def color(low, high):
        return tuple(np.random.randint(low, high, 3))

    for name, corners in {"circle": 60, "square": 4, "triangle": 3}.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(each):
            picture = Image.new("RGB", (256, 256), color(170, 256))
            pen = ImageDraw.Draw(picture)
            for _ in range(8):
                pen.line(np.random.randint(256, size=4).tolist(), color(80, 256), width=2)
            x, y, radius, angle = np.random.randint([65, 65, 35, 0], [192, 192, 55, 360]).tolist()
            pen.regular_polygon((x, y, radius), corners, angle, color(0, 150))
            picture.save(folder / name / f"{number}.png")
    return folder


folder = options.folder or draw_shapes(Path("13_shapes"))
train, held_out = keras.utils.image_dataset_from_directory(
    folder, batch_size=8, validation_split=0.25, subset="both", seed=0, crop_to_aspect_ratio=True
)

# With `labels`, a new classifier takes the place of the one for ImageNet's 1000 classes.
model = hub.load("timm/resnet18.a1_in1k", labels=train.class_names)
# A network only understands pictures that are cropped and scaled as in its training.
train, held_out = (part.map(lambda x, y: (model.preprocess(x), y)) for part in (train, held_out))


def learn(parts, rate, **more):
    """Train the layers whose names begin so. Batch norm keeps ImageNet's statistics."""
    for layer in model.layers:
        is_norm = isinstance(layer, layers.BatchNormalization)
        layer.trainable = layer.name.startswith(parts) and not is_norm
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(rate), loss, metrics=["accuracy"])
    return model.fit(train, validation_data=held_out, **more)


# The classifier goes first, since its random errors would spoil what the other layers know.
runs = {"the classifier alone": learn("classifier", 1e-2, epochs=epochs)}
runs["then the last stage too"] = learn(
    ("classifier", "stage4"), 1e-4, initial_epoch=epochs, epochs=2 * epochs
)
model.save("13_fine_tuning.keras")  # with its labels and its preprocessing

images, _ = next(iter(held_out))
figure = plt.figure(figsize=(12.5, 3.6), layout="constrained")
left, right = figure.subfigures(1, 2, width_ratios=[1, 2.1])
plots.curves(runs, "val_loss", into=left)
plots.grad_cam(
    model,
    images,
    layer="stage4_block2_out",  # the last that still knows where things are; in ResNet-50, block3
    class_names=model.labels,
    limit=6,
    title="What it sees in new pictures, and where",
    into=right,
)
figure.savefig("13_fine_tuning.png")
