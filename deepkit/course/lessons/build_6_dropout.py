# %% tags=["script"]
import sys

# isort: split

# %% [markdown]
# # Build it yourself 6. Dropout
#
# Dropout sets a random part of its input to zero in each training step, so that a network can't
# lean on any one feature (Srivastava and others, 2014). Lesson 4 showed that it holds off
# overfitting. It is the first layer in this series that behaves differently in training and in use.
# Use NumPy alone. The cell that trains will work once the exercises are done.

# %%
import numpy as np

import deepkit as keras
from deepkit import course, layers, plots

keras.utils.set_random_seed(0)
samples, epochs = 1024, 40

# %% tags=["script"]
if "--quick" in sys.argv:
    epochs = 3

# %% [markdown]
# ## What it does
#
# Here is deepkit's dropout applied to pixels. The **rate** is the probability that an element is
# dropped. Even when half of them are gone, you can read the digits, and the network has to learn to
# do the same.

# %%
(x, y), (x_test, y_test) = keras.datasets.mnist.load_sample()
x, y, held_out = x[:samples] / 255, y[:samples], (x_test / 255, y_test)

rows = {f"rate {rate}": layers.Dropout(rate)(x[:10], training=True) for rate in (0.0, 0.5, 0.8)}
course.show(plots.image_rows({name: np.clip(row, 0, 1) for name, row in rows.items()}), "build_6_x")

# %% [markdown]
# Once the model is in use, nothing is dropped. The next layer would then get larger sums than it
# ever saw in training. To prevent that, dropout magnifies the survivors during training, by just
# enough to keep each element's mean what it was.
#
# The backward pass must know which elements were dropped. So we keep the chance outside your
# functions: both get the same `lots`, an array like `x` of random numbers between 0 and 1. An
# element is dropped if its lot is below `rate`.
#
# ### Exercise: the forward pass
#
# Work out the factor first. If a quarter of the elements is dropped, by how much must the others
# grow?


# %%
def dropout_forward(x, lots, rate):
    """Return `x` as dropout passes it on in training."""
    # BEGIN SOLUTION
    return np.where(lots < rate, 0, x / (1 - rate))
    # END SOLUTION


course.check(dropout_forward)

# %% [markdown]
# ### Exercise: the backward pass
#
# Once the lots are drawn, each element is simply multiplied by a constant. What is the slope for a
# dropped element, and what for a survivor?


# %%
def dropout_backward(upstream, lots, rate):
    """Return the gradient by `x`."""
    # BEGIN SOLUTION
    return upstream * (lots >= rate) / (1 - rate)
    # END SOLUTION


course.check(dropout_backward)

# %% [markdown]
# ## Your dropout against overfitting
#
# If a layer's `call` has an argument `training`, then `fit` sets it to True, while `evaluate` and
# `predict` set it to False. The `SeedGenerator` gives new lots in every step. We train a large
# network on few digits: with your dropout, with deepkit's, and with none.


# %%
def backward(upstream, x, lots, rate):
    return dropout_backward(upstream, lots, rate)


drop = course.as_op(dropout_forward, backward)


class MyDropout(layers.Layer):
    def __init__(self, rate):
        super().__init__()
        self.rate, self.seeds = rate, keras.random.SeedGenerator()

    def call(self, x, training=False):
        if not training:
            return x
        return drop(x, keras.random.uniform(x.shape, seed=self.seeds), self.rate)


kinds = {
    "your dropout": lambda: MyDropout(0.5),
    "deepkit's dropout": lambda: layers.Dropout(0.5),
    "no dropout": layers.Identity,
}
runs = {}
for name, make in kinds.items():
    stack = [layers.Flatten(), make(), layers.Dense(256, "relu"), make()]
    model = keras.Sequential([keras.Input((28, 28)), *stack, layers.Dense(10, "softmax")])
    optimizer = keras.optimizers.Adam(2e-3)
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    runs[name] = model.fit(x, y, 64, epochs=epochs, validation_data=held_out, verbose=0)
    print(f"With {name}, {runs[name].history['val_accuracy'][-1]:.1%} of new digits are right")
course.show(course.compare(runs), "build_6_curves")

# %% [markdown]
# ## How deepkit does it
#
# The last line is your forward pass. Its lots are whole numbers below `2**32`, which saves turning
# them into fractions. There is no backward pass to write, since `where` and `*` have rules of their
# own. The rest lets whole channels or time steps share one lot.

# %%
course.show_source("dropout")
