# %% tags=["script"]
import sys

# isort: split

# %% [markdown]
# # Lesson 7. A class for every pixel
#
# A classifier says what is in a picture. **Segmentation** also says where, by giving each pixel a
# class of its own. That is how a tumour is outlined in a scan. Our task is a small version of it:
# lines have been drawn across some digits, and each pixel is to be called blank, digit or line.

# %%
import numpy as np

import deepkit as keras
from deepkit import course, layers, plots

keras.utils.set_random_seed(0)
samples, epochs = 4000, 8

# %% tags=["script"]
if "--quick" in sys.argv:
    samples, epochs = 64, 1

# %% [markdown]
# ## The data
#
# Since we draw the lines ourselves, we know the truth about every pixel. The label of a picture is
# now a table of 28 by 28 class numbers, which we show with the digit in pink and the lines in
# olive. In the input, both are white.


# %%
def crossed_out(digits):
    """Return the digits with two random lines through each, and the class of every pixel."""
    rows, columns = np.mgrid[-14:14, -14:14]
    angle, shift = np.random.uniform(-1, 1, (2, 2, len(digits), 1, 1))
    distance = rows * np.cos(np.pi * angle) + columns * np.sin(np.pi * angle) + 8 * shift
    lines, ink = np.clip(1.6 - np.abs(distance), 0, 1).max(axis=0), digits / 255
    return np.maximum(ink, lines)[..., None], np.select([ink > 0.5, lines > 0.5], [1, 2], 0)


(digits, _), (test_digits, _) = keras.datasets.mnist.load_sample()
(x, y), (x_test, y_test) = crossed_out(digits[:samples]), crossed_out(test_digits[:320])

colours = np.array([[0, 0, 0], [240, 112, 159], [163, 163, 25]], "uint8")
course.show(plots.image_rows({"input": x, "label": colours[y]}), "07_task")

# %% [markdown]
# ## The U-Net
#
# To tell a line from a stroke, the network must see a large part of the picture, so it pools. But
# pooling forgets exactly where things were. A **U-Net** (Ronneberger and others, 2015) goes down to
# a coarse picture and up again, like an autoencoder. On the way up, `Concatenate` lays the maps of
# the same size from the way down beside the new ones, as more channels. The way down learns *what*
# is there, and these connections across the U bring back *where*.
#
# The last convolution has filters of one pixel. It is a classifier with three classes, applied to
# each pixel by itself.


# %%
def block(features, filters):
    for _ in range(2):
        features = layers.Conv2D(filters, 3, padding="same", activation="relu")(features)
    return features


inputs = keras.Input((28, 28, 1))
fine = block(inputs, 16)  # 28 pixels wide
middle = block(layers.MaxPooling2D()(fine), 16)  # 14
coarse = block(layers.MaxPooling2D()(middle), 32)  # 7
up = block(layers.Concatenate()([layers.UpSampling2D()(coarse), middle]), 16)  # 14
up = block(layers.Concatenate()([layers.UpSampling2D()(up), fine]), 16)  # 28
model = keras.Model(inputs, layers.Conv2D(3, 1, activation="softmax")(up))

model.compile(keras.optimizers.Adam(2e-3), "sparse_categorical_crossentropy")
history = model.fit(x, y, batch_size=16, epochs=epochs, verbose=2)

# %% [markdown]
# ## A fair score
#
# Most pixels are blank, so a model that always said "blank" would have a good accuracy. The usual
# score is instead the **intersection over union** of a class: the number of pixels that both the
# prediction and the truth give to that class, divided by the number that at least one of them gives
# to it. It is 1 for a perfect outline, and 0 for a model that finds nothing.

# %%
found = model.predict(x_test, verbose=0).argmax(axis=-1)
overlap = keras.metrics.IoU(num_classes=3, target_class_ids=[1])(y_test, found)
print(f"Always saying 'blank' would have an accuracy of {np.mean(y_test == 0):.1%}")
print(f"The model's intersection over union for the digits is {float(overlap):.1%}")

rows = {"input": x_test, "predicted": colours[found], "truth": colours[y_test]}
course.show(plots.image_rows(rows), "07_result")

# %% [markdown]
# ### Exercise: intersection over union
#
# Compute that score yourself, over all the pixels of all the pictures together. `predicted` and
# `truth` are arrays of class numbers, and `kind` is the class to score. On arrays of True and
# False, `&` means "and", and `|` means "or".


# %%
def intersection_over_union(predicted, truth, kind):
    """Return the score of the class `kind`, from 0 to 1."""
    # BEGIN SOLUTION
    said, real = predicted == kind, truth == kind
    return np.sum(said & real) / np.sum(said | real)
    # END SOLUTION


course.check(intersection_over_union)

# %% [markdown]
# ## Things to try
#
# - Use your function to score the lines, which are class 2. Are they easier than the digits?
# - Leave out the two `Concatenate` layers, and look at the outlines.
