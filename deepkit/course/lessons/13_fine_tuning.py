# %% tags=["script"]
import sys

# isort: split

# %% [markdown]
# # Lesson 13. Fine-tuning on your own pictures
#
# Few people train an image model from nothing. They take one that has learned from ImageNet's
# million photographs, give it a new head as in lesson 10, and then adjust its last layers gently.
# That is called **fine-tuning**, and a few dozen pictures of each class are often enough.
#
# This lesson needs deepkit's `hub` extra, and downloads a model of 47 MB the first time. To use
# your own pictures, set `folder` to a folder that has a subfolder for each class.

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image, ImageDraw

import deepkit as keras
from deepkit import course, hub, layers, plots

keras.utils.set_random_seed(0)
folder = None  # such as "photos"
each, epochs = 40, 3

# %% tags=["script"]
if "--quick" in sys.argv:
    each, epochs = 4, 1
folder = next((word for word in sys.argv[1:] if word != "--quick"), folder)

# %% [markdown]
# ## The pictures
#
# Without a folder of yours, we draw circles, squares and triangles among scribbles.
# `image_dataset_from_directory` takes the classes from the names of the subfolders, holds a quarter
# of the files out, and reads them a batch at a time.


# %%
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


folder = folder or draw_shapes(Path("13_shapes"))
train, held_out = keras.utils.image_dataset_from_directory(
    folder, batch_size=8, validation_split=0.25, subset="both", seed=0, crop_to_aspect_ratio=True
)
images, labels = next(iter(held_out))
course.show(plots.image_grid(images, labels, class_names=train.class_names, columns=8), "13_data")

# %% [markdown]
# ## The model
#
# ResNet-18 is a residual network like that of lesson 5. With `labels`, a new classifier takes the
# place of the one for ImageNet's 1,000 classes. A network only understands pictures that are
# cropped and scaled as they were in its training, and `preprocess` sees to that.

# %%
model = hub.load("timm/resnet18.a1_in1k", labels=train.class_names)
train, held_out = (part.map(lambda x, y: (model.preprocess(x), y)) for part in (train, held_out))

# %% [markdown]
# ## Two stages
#
# The classifier learns first, by itself, since its random errors would spoil what the other layers
# know. Then the network's last stage joins in, at a hundredth of the learning rate. Batch
# normalization stays frozen, because our small batches would give it worse statistics than ImageNet
# did. This model ends without a softmax, so its outputs are raw scores, called **logits**, and we
# tell the loss so.


# %%
def learn(parts, rate, **more):
    """Train the layers whose names begin with one of `parts`."""
    for layer in model.layers:
        is_norm = isinstance(layer, layers.BatchNormalization)
        layer.trainable = layer.name.startswith(parts) and not is_norm
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(rate), loss, metrics=["accuracy"])
    return model.fit(train, validation_data=held_out, verbose=2, **more)


runs = {"the classifier alone": learn("classifier", 1e-2, epochs=epochs)}
runs["then the last stage too"] = learn(
    ("classifier", "stage4"), 1e-4, initial_epoch=epochs, epochs=2 * epochs
)
model.save("13_fine_tuning.keras")  # with its labels and its preprocessing

figure = plt.figure(figsize=(7, 4), layout="constrained")
plots.curves(runs, "val_loss", into=figure)
course.show(figure, "13_curves")

# %% [markdown]
# ## Is it right for the right reason?
#
# With few pictures, a model may latch on to an accident, such as the background. **Grad-CAM** uses
# the gradient to show which places raised the score of the predicted class. They should be on the
# object.

# %%
images, _ = next(iter(held_out))
layer = "stage4_block2_out"  # the last that knows where things are; in ResNet-50, block3
course.show(plots.grad_cam(model, images, layer=layer, class_names=model.labels, limit=6), "13_cam")

# %% [markdown]
# ### Exercise: more pictures for free
#
# A cat in a mirror is still a cat. Changing the training pictures at random, in ways that keep
# their class, is called **augmentation**, and it is a strong remedy for overfitting. `images` has
# the shape `(samples, height, width, channels)`. Swap left and right in each picture with a
# probability of one half.


# %%
def mirror_some(images):
    """Return a new batch, in which about half of the pictures are mirrored."""
    # BEGIN SOLUTION
    chosen = np.random.random((len(images), 1, 1, 1)) < 0.5
    return np.where(chosen, images[:, :, ::-1], images)
    # END SOLUTION


course.check(mirror_some)

# %% [markdown]
# ## Things to try
#
# - Photograph two kinds of thing thirty times each, and train on that. Does Grad-CAM point at the
#   things?
# - Load `"microsoft/resnet-50"` instead, or leave the second stage out.
