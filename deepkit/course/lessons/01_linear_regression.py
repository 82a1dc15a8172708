# %% tags=["script"]
import sys

# isort: split

# %% [markdown]
# # Lesson 1. Fitting a line
#
# A neural network is a formula with adjustable numbers in it, which are called its **weights**. To
# train it is to adjust the weights until the formula fits some examples. In this lesson the formula
# is a straight line, which has only two weights, so you can watch everything that happens. The
# largest networks are trained in the very same way.
#
# Run each cell in turn with Shift+Enter. The first one loads the tools: NumPy for arrays,
# Matplotlib for pictures, and deepkit, which goes by the name `keras` because it has the interface
# of Keras.

# %%
import matplotlib.pyplot as plt
import numpy as np

import deepkit as keras
from deepkit import course, layers, ops

plt.rc("axes", prop_cycle=plt.cycler(color=["indigo", "hotpink", "olive", "saddlebrown"]))
keras.utils.set_random_seed(0)  # the same random numbers in every run
steps, rate = 100, 0.2

# %% tags=["script"]
if "--quick" in sys.argv:
    steps = 10

# %% [markdown]
# ## The data
#
# We make up 100 points near the line `y = 2x - 1`. The computer will see only the points, and has
# to find the 2 and the -1 by itself.

# %%
x = np.random.uniform(0, 2, 100).astype("float32")
y = 2 * x - 1 + np.random.normal(0, 0.3, 100).astype("float32")

figure, axes = plt.subplots(figsize=(6, 3.6), layout="constrained")
axes.scatter(x, y, s=12, color="0.5")
axes.set(xlabel="x", ylabel="y", title="Which line fits these points?")
course.show(figure, "01_points")

# %% [markdown]
# ## The loss says how bad a line is
#
# A line predicts `slope * x + offset` for each point. The **error** is the prediction minus the
# true `y`, which is called the **target**. We square each error, so that it counts whichever side
# of the line the point is on, and take the mean. That one number is the **loss**, and this kind is
# the *mean squared error*. A better line has a smaller loss.


# %%
def loss_of(slope, offset):
    return ops.mean((slope * x + offset - y) ** 2)


print(f"A bad line has the loss {float(loss_of(-1.0, 1.0)):.2f}")
print(f"The true line has the loss {float(loss_of(2.0, -1.0)):.2f}")

# %% [markdown]
# ### Exercise: another loss
#
# Squaring makes one large error count for a great deal. The *mean absolute error* is gentler: it is
# the mean distance between the predictions and the targets, which are two NumPy arrays of the same
# length.
#
# In each exercise, replace the `raise` line with your code and run the cell. `course.check` tries
# your function on numbers of its own, and gives you a hint if something is wrong. You can try as
# often as you like, but keep the function's name.


# %%
def mean_absolute_error(predictions, targets):
    """Return one number: how far the predictions are from the targets, on average."""
    # BEGIN SOLUTION
    return np.mean(np.abs(predictions - targets))
    # END SOLUTION


course.check(mean_absolute_error)

# %% [markdown]
# ## The gradient says which way is up
#
# For each weight we can ask how fast the loss grows when that weight grows. The answer is a
# *derivative*, and the derivatives for all weights together are the **gradient**. If a weight's
# derivative is positive, a smaller weight gives a smaller loss. So we subtract a little of the
# derivative from each weight, and repeat. This is **gradient descent**, and the **learning rate**
# says how much "a little" is.
#
# You don't have to work out derivatives yourself. A `GradientTape` records what is computed from
# the `Variable`s, and then gives the gradient.

# %%
slope, offset = keras.Variable(-1.0), keras.Variable(1.0)
path = [(float(slope), float(offset))]
for _ in range(steps):
    with keras.GradientTape() as tape:
        loss = loss_of(slope, offset)
    d_slope, d_offset = tape.gradient(loss, [slope, offset])
    slope.assign_sub(rate * d_slope)  # subtracts from the variable
    offset.assign_sub(rate * d_offset)
    path.append((float(slope), float(offset)))
print(f"By hand: y = {float(slope):.3f} x {float(offset):+.3f}")

# %% [markdown]
# The left picture shows the line on its way. The right one is a map of the loss, with a contour
# line for each height, as on a map of a valley. Each dot is one step, and each step goes straight
# downhill.

# %%
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
left.scatter(x, y, s=12, color="0.6")
for step in (0, 2, steps // 10, steps):
    a, b = path[step]
    left.plot([0, 2], [b, 2 * a + b], label=f"after {step} steps")
left.set(xlabel="x", ylabel="y", title="The line moves towards the points")
left.legend()

a, b = np.mgrid[-1.5:3:80j, -2:2.5:80j]
heights = np.mean((a[..., None] * x + b[..., None] - y) ** 2, axis=-1)
right.clabel(right.contour(a, b, heights, [0.2, 0.5, 1, 2, 4, 8, 16], colors="0.6"), fmt="%g")
right.plot(*np.transpose(path), "o-", markersize=3)
right.annotate("start", path[0], (-12, -14), textcoords="offset points")
right.set(xlabel="slope", ylabel="offset", title="Its two weights go down the loss", aspect=1)
course.show(figure, "01_descent")

# %% [markdown]
# ### Exercise: the gradient by hand
#
# Do the tape's work once yourself. The loss is the mean of `error ** 2`, where `error = slope * x +
# offset - y`. By the *chain rule*, the derivative of `error ** 2` by a weight is `2 * error` times
# the derivative of `error` by that weight. How fast does `error` grow with `offset`, and how fast
# with `slope`?


# %%
def line_gradient(slope, offset, x, y):
    """Return `d_slope, d_offset`, the derivatives of the mean squared error."""
    # BEGIN SOLUTION
    error = slope * x + offset - y
    return np.mean(2 * error * x), np.mean(2 * error)
    # END SOLUTION


course.check(line_gradient)

# %% [markdown]
# ### Exercise: gradient descent for any loss
#
# Here `start` is an array of weights, and `gradient` is a function: `gradient(weights)` returns the
# gradient at those weights. Take `steps` steps downhill, and return where you end up.


# %%
def descend(gradient, start, rate, steps):
    """Return the weights after `steps` steps of gradient descent."""
    # BEGIN SOLUTION
    weights = start
    for _ in range(steps):
        weights = weights - rate * gradient(weights)
    return weights
    # END SOLUTION


course.check(descend)

# %% [markdown]
# ## The same with `fit`
#
# Nobody writes that loop every time. `Dense(1)` is a layer that computes a line, `"mse"` is the
# mean squared error, and the **optimizer** `SGD` takes the steps. `fit` runs the loop. One pass
# through all the data is an **epoch**, and the samples that make up one step are a **batch**. Here
# the batch is all the data, so we get the same line as before.

# %%
model = keras.Sequential([keras.Input((1,)), layers.Dense(1)])
model.set_weights([[[-1.0]], [1.0]])  # only so as to start from the same line
model.compile(keras.optimizers.SGD(rate), "mse")
model.fit(x[:, None], y[:, None], batch_size=len(x), epochs=steps, verbose=0)

kernel, bias = model.get_weights()  # Keras' names for the slope and the offset
print(f"With fit: y = {kernel.item():.3f} x {bias.item():+.3f}")

# %% [markdown]
# ## One step under the microscope
#
# `show_step` writes out all the working of one training step, and leaves the model as it is. We
# go back to the bad line, and give it the single point (2, 3). Follow it with a pencil: the line
# predicts -1, so the error is -4 and the loss is 16. In its formulas, `y` is the line's
# prediction, `L` is the loss, and `dL/dkernel` is the derivative of the loss by the slope. Does
# your `line_gradient` find the same two derivatives?

# %%
model.set_weights([[[-1.0]], [1.0]])
working = model.show_step(np.array([[2.0]]), np.array([[3.0]]))

# %% [markdown]
# ## Things to try
#
# - Set `rate` to 0.01 in the first cell, and run everything again. How far does the line get?
# - Try 0.4, and then 0.5. What does the path do when the steps are too long?
