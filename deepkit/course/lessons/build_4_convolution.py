# %% tags=["script"]
import sys

# isort: split

# %% [markdown]
# # Build it yourself 4. Convolution
#
# Written straight from its definition, a convolution is seven nested loops, and Python would be
# far too slow at them. In this lesson you write it with two short loops, by seeing that a
# convolution is a few Dense layers added together. Do the lesson on Dense first, and use NumPy
# alone. The cell that trains will work once the exercises are done.

# %%
import matplotlib.pyplot as plt
import numpy as np

import deepkit as keras
from deepkit import course, layers

keras.utils.set_random_seed(0)
samples, epochs = 6400, 3

# %% tags=["script"]
if "--quick" in sys.argv:
    samples, epochs = 640, 2

# %%
(x, y), (x_test, y_test) = keras.datasets.mnist.load_sample()
x, y = x[:samples, ..., None] / 255, y[:samples]
held_out = x_test[:640, ..., None] / 255, y_test[:640]

# %% [markdown]
# ## One tap at a time
#
# We use a stride of 1 and no padding. For the image `n`, the output pixel `(i, j)` and the filter
# `f`:
#
#     output[n, i, j, f] = sum over r, c, k of x[n, i + r, j + c, k] * kernel[r, c, k, f]
#
# | Array | Shape |
# |---|---|
# | `x` | `(batch, height, width, channels)` |
# | `kernel` | `(rows, columns, channels, filters)` |
# | `output`, and so `upstream` | `(batch, height - rows + 1, width - columns + 1, filters)` |
#
# One position `(r, c)` in the kernel is called a **tap**. As the kernel slides, a tap passes over a
# part of the image that is as large as the output, and that begins at row `r` and column `c`. The
# picture shows that part for three taps of a 5 by 5 kernel.

# %%
figure, panels = plt.subplots(1, 3, figsize=(9, 3.7), layout="constrained")
for axes, (r, c) in zip(panels, [(0, 0), (0, 4), (4, 4)], strict=True):
    axes.imshow(x[0], cmap="gray")
    axes.add_patch(plt.Rectangle((c - 0.5, r - 0.5), 24, 24, color="hotpink", alpha=0.4))
    axes.set(title=f"tap ({r}, {c}) reads\nx[:, {r}:{r + 24}, {c}:{c + 24}]", xticks=[], yticks=[])
course.show(figure, "build_4_taps")

# %% [markdown]
# ### Exercise: the forward pass
#
# `kernel[r, c]` is a matrix of shape `(channels, filters)`, just like a Dense layer's kernel, and
# `@` applies it to every pixel of such a part at once. Loop over the taps, and add up what they
# give. Neither the images nor the kernel need be square.


# %%
def conv_forward(x, kernel):
    """Return the output, of shape `(batch, new height, new width, filters)`."""
    # BEGIN SOLUTION
    rows, columns, _, filters = kernel.shape
    height, width = x.shape[1] - rows + 1, x.shape[2] - columns + 1
    output = np.zeros((len(x), height, width, filters), x.dtype)
    for r in range(rows):
        for c in range(columns):
            output += x[:, r : r + height, c : c + width] @ kernel[r, c]
    return output
    # END SOLUTION


course.check(conv_forward)

# %% [markdown]
# ## Backward
#
# Since each tap is a Dense layer, you know its gradients already. The only news is that every pixel
# of every image counts as a sample.
#
# ### Exercise: the kernel's gradient
#
# For each tap, pair its part of `x` with `upstream`, as you did for `d_kernel`. `.reshape(-1,
# channels)` turns a part into a table with a row for each pixel.


# %%
def conv_kernel_gradient(upstream, x, kernel):
    """Return the gradient by the kernel, which has the kernel's shape."""
    # BEGIN SOLUTION
    _, height, width, filters = upstream.shape
    gradient = np.zeros_like(kernel)
    for r, c in np.ndindex(kernel.shape[:2]):
        part = x[:, r : r + height, c : c + width].reshape(-1, x.shape[-1])
        gradient[r, c] = part.T @ upstream.reshape(-1, filters)
    return gradient
    # END SOLUTION


course.check(conv_kernel_gradient)

# %% [markdown]
# ### Exercise: the input's gradient
#
# Each tap sends a share back to the part of `x` that it read, as you did for `d_x`. The parts
# overlap.


# %%
def conv_input_gradient(upstream, x, kernel):
    """Return the gradient by the images, which has their shape."""
    # BEGIN SOLUTION
    _, height, width, _ = upstream.shape
    gradient = np.zeros_like(x)
    for r, c in np.ndindex(kernel.shape[:2]):
        gradient[:, r : r + height, c : c + width] += upstream @ kernel[r, c].T
    return gradient
    # END SOLUTION


course.check(conv_input_gradient)

# %% [markdown]
# ## Your convolution reads digits
#
# The network has two of your convolutions, so the first learns only through the input gradient of
# the second. If you wrote a loop over the pixels, this cell will take very long: go back and loop
# over the taps instead.


# %%
def backward(upstream, x, kernel):
    return conv_input_gradient(upstream, x, kernel), conv_kernel_gradient(upstream, x, kernel)


convolve = course.as_op(conv_forward, backward)


class MyConv(layers.Layer):
    def __init__(self, filters, size):
        super().__init__()
        self.filters, self.size = filters, size

    def build(self, input_shape):
        shape = self.size, self.size, input_shape[-1], self.filters
        self.kernel = self.add_weight(shape, "glorot_uniform")
        self.bias = self.add_weight((self.filters,), "zeros")

    def call(self, x):
        return convolve(x, self.kernel) + self.bias


runs = {}
for name, Conv in {"your layer": MyConv, "deepkit's layer": layers.Conv2D}.items():
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((28, 28, 1))])
    for filters in (8, 16):
        for layer in Conv(filters, 3), layers.ReLU(), layers.MaxPooling2D():
            model.add(layer)
    model.add(layers.Flatten())
    model.add(layers.Dense(10, activation="softmax"))
    optimizer = keras.optimizers.Adam(3e-3)
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    runs[name] = model.fit(x, y, epochs=epochs, validation_data=held_out, verbose=0)
    print(f"With {name}, {runs[name].history['val_accuracy'][-1]:.1%} of new digits are right")
course.show(course.compare(runs), "build_4_curves")

# %% [markdown]
# ## How deepkit does it
#
# deepkit's plain version goes one step further than yours. It copies each window into one row of a
# large table, so that all the taps together are a single product of matrices. The two gradients are
# then those of Dense, and `fold_array` adds the overlapping shares up, as your loop does. `xp` is
# NumPy, or its twin for a GPU. In `fit`, a compiler replaces these functions by machine code that
# gives the same results.

# %%
course.show_source("convolution")
