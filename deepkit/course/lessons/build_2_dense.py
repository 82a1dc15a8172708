# %% tags=["script"]
import sys

# isort: split

# %% [markdown]
# # Build it yourself 2. The Dense layer
#
# A layer has two jobs. Going forward, it computes its output. Going backward, it gets `upstream`,
# the gradient of the loss by that output, and works out the gradients by its input and by its
# weights. In this lesson you write both for `Dense`, and choose the weights that it starts with.
# Use NumPy alone. The cells that train will work once the exercises are done.

# %%
import matplotlib.pyplot as plt
import numpy as np

import deepkit as keras
from deepkit import course, layers

plt.rc("axes", prop_cycle=plt.cycler(color=["indigo", "hotpink", "olive", "saddlebrown"]))
keras.utils.set_random_seed(0)
samples, epochs = 10_000, 5

# %% tags=["script"]
if "--quick" in sys.argv:
    samples, epochs = 1000, 2

# %% [markdown]
# ## Forward
#
# Each unit multiplies every input by a weight, adds up the products, and adds its bias. The weights
# form a table, the **kernel**, with a column for each unit. For the sample `n` and the unit `u`:
#
#     output[n, u] = bias[u] + sum over i of x[n, i] * kernel[i, u]
#
# | Array | Shape |
# |---|---|
# | `x` | `(batch, inputs)` |
# | `kernel` | `(inputs, units)` |
# | `bias` | `(units,)` |
# | `output`, and so `upstream` | `(batch, units)` |
#
# ### Exercise: the forward pass
#
# That sum is a product of matrices, so you need no loop.


# %%
def dense_forward(x, kernel, bias):
    """Return the output, of shape `(batch, units)`."""
    # BEGIN SOLUTION
    return x @ kernel + bias
    # END SOLUTION


course.check(dense_forward)

# %% [markdown]
# ## Backward
#
# To find a number's gradient, ask which outputs it affects, and by how much. Multiply each of those
# slopes by that output's `upstream`, and add up.
#
# - `x[n, i]` affects every unit of its own sample, with the slope `kernel[i, u]`.
# - `kernel[i, u]` affects its own unit in every sample, with the slope `x[n, i]`.
# - `bias[u]` affects its own unit in every sample, with the slope 1.
#
# ### Exercise: the backward pass
#
# The first two are products of matrices again. A gradient always has the shape of what it belongs
# to, and that nearly tells you how to write them.


# %%
def dense_backward(upstream, x, kernel, bias):
    """Return `d_x, d_kernel, d_bias`."""
    # BEGIN SOLUTION
    return upstream @ kernel.T, x.T @ upstream, upstream.sum(axis=0)
    # END SOLUTION


course.check(dense_backward)

# %% [markdown]
# ## Where to start
#
# The first weights matter more than you might think. Below, random inputs go through ten layers of
# 200 units, with random weights of three sizes. Each layer multiplies the signal's spread by the
# same factor, so it explodes or dies away unless that factor is close to 1.

# %%
figure, axes = plt.subplots(figsize=(7, 3.8), layout="constrained")
for deviation in (0.2, 0.07, 0.02):
    signals = [np.random.normal(size=(100, 200))]
    for _ in range(10):
        signals.append(np.dot(signals[-1], np.random.normal(0, deviation, (200, 200))))
    axes.plot([each.std() for each in signals], "o-", label=f"weights of deviation {deviation}")
axes.set(xlabel="layers passed", ylabel="standard deviation of the signal", yscale="log")
axes.legend()
course.show(figure, "build_2_signals")

# %% [markdown]
# ### Exercise: the first weights
#
# A sum of `inputs` random terms has `inputs` times the variance of one. So weights of variance `1 /
# inputs` keep the signal steady, and on the way back `1 / units` keeps the gradient steady. Glorot
# and Bengio (2010) proposed the compromise `2 / (inputs + units)`, which is Keras' default. Draw a
# kernel with mean 0 and that variance, from a normal or a uniform distribution.


# %%
def initial_kernel(inputs, units):
    """Return random weights of shape `(inputs, units)`."""
    # BEGIN SOLUTION
    return np.random.normal(0, np.sqrt(2 / (inputs + units)), (inputs, units))
    # END SOLUTION


course.check(initial_kernel)

# %% [markdown]
# ## Your layer reads digits
#
# `course.as_op` joins your two passes into one op. A layer makes its weights in `build`, when it
# first learns how wide its input is. We train the same network twice, with your layer and with
# deepkit's. They start from different random weights, so the curves should be close but not equal.

# %%
dense = course.as_op(dense_forward, dense_backward)


class MyDense(layers.Layer):
    def __init__(self, units):
        super().__init__()
        self.units = units

    def build(self, input_shape):
        shape = input_shape[-1], self.units
        self.kernel = self.add_weight(shape, keras.initializers.Constant(initial_kernel(*shape)))
        self.bias = self.add_weight((self.units,), "zeros")

    def call(self, x):
        return dense(x, self.kernel, self.bias)


(x, y), (x_test, y_test) = keras.datasets.mnist.load_sample()
x, y, held_out = x[:samples] / 255, y[:samples], (x_test / 255, y_test)

runs = {}
for name, Dense in {"your layer": MyDense, "deepkit's layer": layers.Dense}.items():
    stack = [layers.Flatten(), Dense(64), layers.ReLU(), Dense(10), layers.Softmax()]
    model = keras.Sequential([keras.Input((28, 28)), *stack])
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    runs[name] = model.fit(x, y, epochs=epochs, validation_data=held_out, verbose=0)
    print(f"With {name}, {runs[name].history['val_accuracy'][-1]:.1%} of new digits are right")
course.show(course.compare(runs), "build_2_curves")

# %% [markdown]
# ## How deepkit does it
#
# You will look in vain for a backward pass. The layer is written in ops, each of which has its own
# rule, so the sweep of the last lesson does the rest. Your `d_x` and `d_kernel` are the rule of
# `@`, and your `d_bias` comes from undoing the broadcasting of `+`.

# %%
course.show_source("dense")
