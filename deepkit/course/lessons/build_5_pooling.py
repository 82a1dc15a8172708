# %% tags=["script"]
import sys

# isort: split

# %% [markdown]
# # Build it yourself 5. Max pooling
#
# Max pooling cuts each feature map into windows of 2 by 2 pixels, and keeps the largest value of
# each. It has no weights, but it still needs a backward pass, since the gradient must get through
# it to the layers before. Use NumPy alone. The cell that trains will work once the exercises are
# done.

# %%
import matplotlib.pyplot as plt
import numpy as np

import deepkit as keras
from deepkit import course, layers, ops

keras.utils.set_random_seed(0)
samples, epochs = 6400, 3

# %% tags=["script"]
if "--quick" in sys.argv:
    samples, epochs = 640, 2

# %% [markdown]
# ## There and back
#
# Here is deepkit's pooling on one small map. Nudging a pixel that is not the largest of its window
# changes nothing, so its gradient is 0. Nudging the largest changes the output by just as much, so
# it gets that output's whole upstream gradient.

# %%
small = np.array([[1.0, 5, 2, 0], [3, 4, 8, 6], [9, 2, 1, 3], [0, 7, 2, 4]]).reshape(1, 4, 4, 1)
arriving = np.array([[10.0, 20], [30, 40]]).reshape(1, 2, 2, 1)
pooled, pull_back = keras.vjp(lambda images: ops.max_pool(images, 2), small)
(returned,) = pull_back(arriving)

tables = {"x": small, "output": pooled, "upstream": arriving, "gradient by x": returned}
figure, panels = plt.subplots(1, 4, figsize=(10, 2.9), layout="constrained")
for axes, (title, table) in zip(panels, tables.items(), strict=True):
    table = np.asarray(table)[0, :, :, 0]
    window = np.kron([[0, 1], [2, 3]], np.ones((len(table) // 2,) * 2))
    axes.imshow(window, cmap="Pastel1", vmax=8)  # a colour for each window
    for (row, column), value in np.ndenumerate(table):
        axes.text(column, row, f"{value:g}", ha="center", va="center", size=14)
    axes.set(title=title, xticks=[], yticks=[])
course.show(figure, "build_5_windows")

# %% [markdown]
# ### Exercise: the forward pass
#
# `x` has the shape `(batch, height, width, channels)`, with an even height and width. Each channel
# is pooled by itself. You can do without a loop over the pixels: either reshape `x` so that the
# rows and the columns *within* a window get axes of their own, or compare four slices such as `x[:,
# 0::2, 1::2]`.


# %%
def pool_forward(x):
    """Return the maxima, of shape `(batch, height // 2, width // 2, channels)`."""
    # BEGIN SOLUTION
    batch, height, width, channels = x.shape
    return x.reshape(batch, height // 2, 2, width // 2, 2, channels).max(axis=(2, 4))
    # END SOLUTION


course.check(pool_forward)

# %% [markdown]
# ### Exercise: the backward pass
#
# Send each upstream gradient to the pixel that won its window. Beware of ties, which are common: on
# the background, all four pixels are equal. Raising all four by a little raises the output by only
# that little, so their gradients must add up to `upstream`. You may give it all to one winner, or
# share it out among them.


# %%
def pool_backward(upstream, x):
    """Return the gradient by `x`, which has its shape."""
    # BEGIN SOLUTION
    batch, height, width, channels = x.shape
    windows = x.reshape(batch, height // 2, 2, width // 2, 2, channels)
    winners = windows == windows.max(axis=(2, 4), keepdims=True)
    shares = winners / winners.sum(axis=(2, 4), keepdims=True)
    return (shares * upstream[:, :, None, :, None]).reshape(x.shape)
    # END SOLUTION


course.check(pool_backward)

# %% [markdown]
# ## Your pooling in a network
#
# A layer without weights needs no `build`. The convolution before it learns only from what your
# backward pass lets through. Both runs start from the same weights, so the curves should be nearly
# the same.

# %%
pool = course.as_op(pool_forward, pool_backward)


class MyPooling(layers.Layer):
    def call(self, x):
        return pool(x)


(x, y), (x_test, y_test) = keras.datasets.mnist.load_sample()
x, y = x[:samples, ..., None] / 255, y[:samples]
held_out = x_test[:640, ..., None] / 255, y_test[:640]

runs = {}
for name, Pooling in {"your layer": MyPooling, "deepkit's layer": layers.MaxPooling2D}.items():
    keras.utils.set_random_seed(0)
    stack = [layers.Conv2D(8, 5, activation="relu"), Pooling(), Pooling(), layers.Flatten()]
    model = keras.Sequential([keras.Input((28, 28, 1)), *stack, layers.Dense(10, "softmax")])
    optimizer = keras.optimizers.Adam(3e-3)
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    runs[name] = model.fit(x, y, epochs=epochs, validation_data=held_out, verbose=0)
    print(f"With {name}, {runs[name].history['val_accuracy'][-1]:.1%} of new digits are right")
course.show(course.compare(runs), "build_5_curves")

# %% [markdown]
# ## How deepkit does it
#
# deepkit's windows can have any size, and may overlap, so it can't reshape. It takes one slice for
# each position in the window, which it calls a *tap*, and keeps the maximum so far. On the way
# back, `dy` is the upstream gradient. A tie goes to the first winner, and `fold` puts each window's
# shares back where they came from.

# %%
course.show_source("pooling")
