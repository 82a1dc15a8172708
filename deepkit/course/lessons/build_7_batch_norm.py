# %% tags=["script"]
import sys

# isort: split

# %% [markdown]
# # Build it yourself 7. Batch normalization
#
# A network learns best from inputs with a mean near 0 and a spread near 1. We can arrange that for
# the first layer, but each later layer gets whatever the one before it makes. **Batch
# normalization** (Ioffe and Szegedy, 2015) standardizes each feature inside the network, by the
# mean and the variance of the present batch. Use NumPy alone. The cell that trains will work once
# the exercises are done.

# %%
import matplotlib.pyplot as plt
import numpy as np

import deepkit as keras
from deepkit import course, layers, ops

plt.rc("axes", prop_cycle=plt.cycler(color=["indigo", "hotpink", "olive", "saddlebrown"]))
keras.utils.set_random_seed(0)
samples, epochs = 10_000, 5

# %% tags=["script"]
if "--quick" in sys.argv:
    samples, epochs = 1000, 3

# %% [markdown]
# ## What it does
#
# Here are three features with different means and spreads, before and after deepkit's layer.

# %%
before = np.random.normal([-4, 1, 6], [0.5, 2, 1], (2000, 3))
after = layers.BatchNormalization()(before, training=True).numpy()

figure, panels = plt.subplots(1, 2, figsize=(9, 3), layout="constrained", sharex=True, sharey=True)
for axes, (title, table) in zip(panels, {"Before": before, "After": after}.items(), strict=True):
    for feature in table.T:
        axes.hist(feature, np.linspace(-7, 10, 69), histtype="step", linewidth=1.5)
    axes.set(title=title, xlabel="value")
panels[0].set_ylabel("samples")
course.show(figure, "build_7_features")

# %% [markdown]
# ### Exercise: the forward pass
#
# `x` has the shape `(batch, features)`. Each feature has its own mean and its own variance, which
# is the mean squared distance from the mean. A small `epsilon` keeps a constant feature from being
# divided by zero:
#
#     deviation = sqrt(variance + epsilon)
#     output = (x - mean) / deviation


# %%
def normalize_forward(x, epsilon):
    """Return `x` with each feature standardized over the batch."""
    # BEGIN SOLUTION
    return (x - x.mean(axis=0)) / np.sqrt(x.var(axis=0) + epsilon)
    # END SOLUTION


course.check(normalize_forward)

# %% [markdown]
# ## Backward
#
# Until now, each sample went through a layer by itself. Here they are coupled, because raising one
# sample's value also moves the mean and the variance, and so changes the output of all the others.
# There are three ways from `x` to the loss, and their shares add up. Each share ends with a
# division by `deviation`. Before that, they are:
#
# 1. **Directly:** `upstream`.
# 2. **Through the mean:** minus the batch's mean of `upstream`. It says that raising all the
#    samples together changes nothing.
# 3. **Through the variance:** minus `output` times the batch's mean of `upstream * output`. It says
#    that stretching all the samples together changes next to nothing.
#
# ### Exercise: the backward pass
#
# Put the three together. For a challenge, derive the third on paper first: the variance's
# derivative by one of `n` samples is `2 * (x - mean) / n`.


# %%
def normalize_backward(upstream, x, epsilon):
    """Return the gradient by `x`."""
    # BEGIN SOLUTION
    deviation = np.sqrt(x.var(axis=0) + epsilon)
    output = (x - x.mean(axis=0)) / deviation
    through_mean = upstream.mean(axis=0)
    through_variance = output * (upstream * output).mean(axis=0)
    return (upstream - through_mean - through_variance) / deviation
    # END SOLUTION


course.check(normalize_backward)

# %% [markdown]
# ### Exercise: statistics for later
#
# A model in use may get one sample at a time, and then there is no batch to measure. So the layer
# keeps a **running average** of the means and the variances that it meets in training. After each
# batch, the share `momentum` of the old average stays, and the latest value makes up the rest.


# %%
def running_average(average, latest, momentum):
    """Return the new average."""
    # BEGIN SOLUTION
    return momentum * average + (1 - momentum) * latest
    # END SOLUTION


course.check(running_average)

# %% [markdown]
# ## Your layer in a deep network
#
# The full layer also has two learned weights for each feature, `gamma` and `beta`, with which the
# network can choose another spread and mean. The running averages are weights too, but not
# *trainable* ones: the layer sets them itself.
#
# Our network has four hidden layers with sigmoids, which pass on little gradient. Without
# normalization, plain gradient descent hardly gets it started, and `fit` will warn
# you of that.

# %%
normalize = course.as_op(normalize_forward, normalize_backward)
blend = course.as_op(running_average)


class MyBatchNorm(layers.Layer):
    def build(self, input_shape):
        shape = input_shape[-1:]
        self.gamma, self.beta = self.add_weight(shape, "ones"), self.add_weight(shape, "zeros")
        self.mean = self.add_weight(shape, "zeros", trainable=False)
        self.variance = self.add_weight(shape, "ones", trainable=False)

    def call(self, x, training=False):
        if training:
            self.mean.assign(blend(self.mean, ops.mean(x, axis=0), 0.9))
            self.variance.assign(blend(self.variance, ops.var(x, axis=0), 0.9))
            standard = normalize(x, 0.001)
        else:
            standard = (x - self.mean) / ops.sqrt(self.variance + 0.001)
        return self.gamma * standard + self.beta


(x, y), (x_test, y_test) = keras.datasets.mnist.load_sample()
x, y, held_out = x[:samples] / 255, y[:samples], (x_test / 255, y_test)

kinds = {
    "your layer": MyBatchNorm,
    "deepkit's layer": lambda: layers.BatchNormalization(momentum=0.9),
    "no normalization": layers.Identity,
}
runs = {}
for name, make in kinds.items():
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((28, 28)), layers.Flatten()])
    for _ in range(4):
        for layer in layers.Dense(64), make(), layers.Activation("sigmoid"):
            model.add(layer)
    model.add(layers.Dense(10, activation="softmax"))
    optimizer = keras.optimizers.SGD(0.2)
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    runs[name] = model.fit(x, y, 50, epochs=epochs, validation_data=held_out, verbose=0)
    print(f"With {name}, {runs[name].history['val_accuracy'][-1]:.1%} of new digits are right")
course.show(course.compare(runs), "build_7_curves")

# %% [markdown]
# ## How deepkit does it
#
# deepkit's layer also handles images, where a channel's statistics are taken over all its pixels,
# and masked sequences. Skip the lines about `renorm`, which is a variant. `_move` is your running
# average. Your hard-won backward pass is nowhere to be seen: the mean and the variance are computed
# with ops, so reverse mode finds all three ways by itself.

# %%
course.show_source("batch norm")
