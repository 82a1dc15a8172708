# %% tags=["script"]
import sys

# isort: split

# %% [markdown]
# # Build it yourself 8. Momentum and Adam
#
# An optimizer turns gradients into changes of the weights. Plain gradient descent subtracts `rate *
# gradient`, and has one great weakness: the steepest direction sets a limit on the rate, and in all
# the flatter directions that rate is far too small. In this lesson you write the two best-known
# remedies. Use NumPy alone. The cell that trains will work once the exercises are done.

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
# ## A narrow valley
#
# This loss is a hundred times as curved across the valley as along it. Each of deepkit's optimizers
# takes 40 steps towards the lowest point, which has a star. Plain descent bounces from wall to
# wall, and creeps along the floor.

# %%
curvature = np.array([1, 100], "float32")
optimizers = {
    "Plain descent": keras.optimizers.SGD(0.019),
    "Momentum": keras.optimizers.SGD(0.015, momentum=0.8),
    "Adam": keras.optimizers.Adam(0.3),
}
along, across = np.mgrid[-11:3:100j, -1.5:1.5:100j]

figure, panels = plt.subplots(3, figsize=(8, 5.5), layout="constrained", sharex=True)
for axes, (name, optimizer) in zip(panels, optimizers.items(), strict=True):
    point, path = keras.Variable([-10.0, 1.0]), [[-10.0, 1.0]]
    for _ in range(40):
        optimizer.apply_gradients([(curvature * point, point)])
        path.append(point.numpy().tolist())
    axes.contour(along, across, np.hypot(along, 10 * across), 8, colors="0.85")
    axes.plot(*np.transpose(path), "o-", markersize=3, linewidth=1)
    axes.plot(0, 0, "k*", markersize=12)
    axes.set(title=name, xticks=[], yticks=[])
course.show(figure, "build_8_valley")

# %% [markdown]
# ### Exercise: momentum
#
# Give the weights some inertia, like a rolling ball's. A **velocity** starts at zero. In each step
# it first fades, by the factor `beta`, and then the gradient is added to it. Gradients that keep
# changing sign cancel out there, and those that agree build up. The change, which will be
# subtracted from the weights, is `rate` times the new velocity.


# %%
def momentum_step(gradient, velocity, rate, beta):
    """Return `change, velocity`: what to subtract now, and what to remember."""
    # BEGIN SOLUTION
    velocity = beta * velocity + gradient
    return rate * velocity, velocity
    # END SOLUTION


course.check(momentum_step)

# %% [markdown]
# ## Adam
#
# Adam (Kingma and Ba, 2015) also gives each weight a step size of its own. It remembers two running
# averages for each weight, which both start at zero:
#
# - `mean` follows the gradient. In each step, 0.9 of the old value stays, and the gradient makes up
#   the other 0.1.
# - `square` follows the gradient's square in the same way, with 0.999 and 0.001.
#
# The change is `rate` times the mean, divided by the root of the square. So the gradient's size
# cancels out, and every weight moves by about `rate` as long as its gradients agree. Add `1e-7` to
# that root, so that it is never zero.
#
# One flaw remains. After the first step, `mean` is only a tenth of the gradient, because it started
# at zero. After `step` steps, an average that keeps the share `beta` has reached `1 - beta ** step`
# of its proper size. So divide each average by that before you use it. This is the **bias
# correction**.
#
# ### Exercise: Adam
#
# `step` is 1 in the first step. The averages that you return for next time are the uncorrected
# ones.


# %%
def adam_step(gradient, mean, square, step, rate):
    """Return `change, mean, square`."""
    # BEGIN SOLUTION
    mean = 0.9 * mean + 0.1 * gradient
    square = 0.999 * square + 0.001 * gradient**2
    full_mean = mean / (1 - 0.9**step)
    full_square = square / (1 - 0.999**step)
    return rate * full_mean / (np.sqrt(full_square) + 1e-7), mean, square
    # END SOLUTION


course.check(adam_step)

# %% [markdown]
# ## Your optimizers train a network
#
# An optimizer in deepkit names its **slots**, which are the arrays that it remembers for each
# weight, and has a method `change`. All four runs start from the same weights. Your Adam should
# keep very close to deepkit's.

# %%
momentum, adam = course.as_op(momentum_step), course.as_op(adam_step)


class MyMomentum(keras.optimizers.Optimizer):
    slots = ("velocity",)

    def change(self, gradient, rate, step, velocity):
        change, velocity = momentum(gradient, velocity, rate, 0.9)
        return change, [velocity]


class MyAdam(keras.optimizers.Optimizer):
    slots = ("mean", "square")

    def change(self, gradient, rate, step, mean, square):
        change, mean, square = adam(gradient, mean, square, step, rate)
        return change, [mean, square]


(x, y), (x_test, y_test) = keras.datasets.mnist.load_sample()
x, y, held_out = x[:samples] / 255, y[:samples], (x_test / 255, y_test)

optimizers = {
    "your Adam": MyAdam(0.001),
    "deepkit's Adam": keras.optimizers.Adam(0.001),
    "your momentum": MyMomentum(0.01),
    "plain descent": keras.optimizers.SGD(0.01),
}
runs = {}
for name, optimizer in optimizers.items():
    keras.utils.set_random_seed(0)
    stack = [layers.Flatten(), layers.Dense(64, "relu"), layers.Dense(10, "softmax")]
    model = keras.Sequential([keras.Input((28, 28)), *stack])
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    runs[name] = model.fit(x, y, epochs=epochs, validation_data=held_out, verbose=0)
    print(f"With {name}, {runs[name].history['val_accuracy'][-1]:.1%} of new digits are right")
course.show(course.compare(runs), "build_8_curves")

# %% [markdown]
# ## How deepkit does it
#
# It is nearly your function. The two corrections are joined into one number, `unbias`, which saves
# two divisions of whole arrays. As in Keras, epsilon is therefore added to the *uncorrected* root,
# and that is why your curve differs a little. `amsgrad` is a variant that divides by the largest
# square so far.

# %%
course.show_source("adam")
