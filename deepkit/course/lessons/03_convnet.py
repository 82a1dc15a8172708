# %% tags=["script"]
import sys

# isort: split

# %% [markdown]
# # Lesson 3. Reading digits with convolutions
#
# A picture is a table of numbers, so Dense layers could read it. But they would have to learn what
# a stroke looks like separately for every place where one may appear. A **convolution** learns one
# small pattern of weights, a **filter**, and slides it over the whole picture. It needs far fewer
# weights, and what it learns in one place works in all.

# %%
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import LinearSegmentedColormap

import deepkit as keras
from deepkit import course, layers, ops, plots

keras.utils.set_random_seed(0)
samples, epochs = 10_000, 10

# %% tags=["script"]
if "--quick" in sys.argv:
    samples, epochs = 320, 1

# %% [markdown]
# ## The data
#
# MNIST is a collection of handwritten digits of 28 by 28 pixels, and a part of it comes with
# deepkit. The pixels run from 0 to 255. Networks learn best from numbers near 1, so we divide by
# 255. We also add a last axis for the **channels**: a colour photograph has three, and these
# pictures have one.

# %%
(x, y), (x_test, y_test) = keras.datasets.mnist.load_sample()
x, y = x[:samples, ..., None] / 255, y[:samples]
x_test = x_test[..., None] / 255
print("The shape is (samples, height, width, channels):", x.shape)
course.show(plots.image_grid(x, y, limit=16, columns=8), "03_digits")

# %% [markdown]
# ## What a filter does
#
# At each place, the filter's weights are multiplied by the pixels under them, and the products are
# added up. The result is large where the picture looks like the filter. Here are two filters of 3
# by 3 weights that we have chosen ourselves. One finds upright edges, and the other finds level
# ones. Each output is called a **feature map**.

# %%
upright = np.array([[-1.0, 0, 1], [-1, 0, 1], [-1, 0, 1]])

signed = LinearSegmentedColormap.from_list("signed", ["darkturquoise", "black", "white"])
figure, panels = plt.subplots(1, 3, figsize=(8, 3), layout="constrained")
panels[0].imshow(x[2], cmap="gray")
for axes, weights in zip(panels[1:], [upright, upright.T], strict=True):
    feature_map = ops.conv(x[2:3], weights[:, :, None, None])[0]
    axes.imshow(feature_map, cmap=signed, vmin=-3, vmax=3)
for axes, title in zip(panels, ["A digit", "Upright edges", "Level edges"], strict=True):
    axes.set(title=title, xticks=[], yticks=[])
figure.supxlabel("White is positive, where a stroke begins. Cyan is negative, where it ends.")
course.show(figure, "03_edges")

# %% [markdown]
# ### Exercise: the size of a feature map
#
# Those maps are 26 pixels wide, since a filter of width 3 fits into 28 pixels in 26 places. Two
# options change that. With **padding**, so many zeros are added on each side first. With a
# **stride**, the filter moves by so many pixels each time. A place where the filter would stick out
# doesn't count.


# %%
def output_size(size, kernel, stride, padding):
    """Return in how many places a filter of width `kernel` fits along `size` pixels."""
    # BEGIN SOLUTION
    return (size + 2 * padding - kernel) // stride + 1
    # END SOLUTION


course.check(output_size)

# %% [markdown]
# ## The network
#
# A network learns its filters, just as it learns any weights. After each convolution, **max
# pooling** keeps the largest of every 2 by 2 pixels. That halves the size, so the next filters see
# more of the digit, and can combine strokes into larger parts. At the end, `Flatten` lays the maps
# out in one row for a Dense layer. `Dropout` is explained in lesson 4.

# %%
model = keras.Sequential(
    [
        keras.Input((28, 28, 1)),
        layers.Conv2D(16, 5, activation="relu", name="strokes"),  # 16 filters of 5 by 5
        layers.MaxPooling2D(),
        layers.Conv2D(32, 3, activation="relu", name="parts"),
        layers.MaxPooling2D(),
        layers.Flatten(),
        layers.Dropout(0.3),
        layers.Dense(10, activation="softmax"),
    ]
)
model.summary()

# %% [markdown]
# `validation_split` keeps a tenth of the samples out of training, and measures the model on them
# after each epoch. Those figures begin with `val_`. We use them to make our choices, and keep the
# test digits for the very end.

# %%
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
history = model.fit(x, y, batch_size=32, epochs=epochs, validation_split=0.1, verbose=2)
course.show(history.plot(), "03_curves")

# %% [markdown]
# ## Looking at the result
#
# One number hides a lot. The **confusion matrix** counts how often each true digit was taken for
# each other one, and it is always worth looking at the mistakes themselves. Would you have read
# them all correctly?

# %%
scores = model.predict(x_test, batch_size=100, verbose=0)
wrong = scores.argmax(axis=1) != y_test
print(f"Test accuracy: {1 - wrong.mean():.1%}")

figure = plt.figure(figsize=(11, 4.6), layout="constrained")
left, right = figure.subfigures(1, 2)
plots.confusion_matrix(y_test, scores, into=left)
failed = x_test[wrong], y_test[wrong], scores[wrong]
plots.image_grid(*failed, limit=15, columns=5, title="Mistakes", into=right)
course.show(figure, "03_mistakes")

# %% [markdown]
# These are the feature maps of one digit. The first layer has found edge filters much like ours.
# The second layer's maps are coarser, and respond to larger parts.

# %%
course.show(plots.feature_maps(model, x_test[0], ["strokes", "parts"]), "03_maps")

# %% [markdown]
# ### Exercise: standardizing
#
# Dividing by 255 is one way to get numbers near 1. Another is to subtract the mean of all pixels,
# and divide by their standard deviation. Do that so that the training images end with mean 0 and
# deviation 1. The test images stand for pictures that don't exist yet, so think about whose mean
# and deviation they must be changed by.


# %%
def standardize(train, test):
    """Return `new_train, new_test`."""
    # BEGIN SOLUTION
    mean, deviation = train.mean(), train.std()
    return (train - mean) / deviation, (test - mean) / deviation
    # END SOLUTION


course.check(standardize)

# %% [markdown]
# ### Exercise: a small network
#
# Build a convolutional network for these digits that has fewer than 3,000 weights. The summary
# above shows where most of ours are. Afterwards, train yours and see how much accuracy it has lost.


# %%
def make_small_convnet():
    """Return a model from `(samples, 28, 28, 1)` to probabilities `(samples, 10)`."""
    # BEGIN SOLUTION
    return keras.Sequential(
        [
            keras.Input((28, 28, 1)),
            layers.Conv2D(8, 5, activation="relu"),
            layers.MaxPooling2D(4),
            layers.Conv2D(16, 3, activation="relu"),
            layers.MaxPooling2D(2),
            layers.Flatten(),
            layers.Dense(10, activation="softmax"),
        ]
    )
    # END SOLUTION


course.check(make_small_convnet)

# %% [markdown]
# ## Things to try
#
# - Give each convolution 4 filters, and compare the accuracy and the number of weights.
# - Move the test digits three pixels to the right with `np.roll(x_test, 3, axis=2)`. How well does
#   the model read them now?
