# %% tags=["script"]
import sys

# isort: split

# %% [markdown]
# # Build it yourself 3. Softmax and cross-entropy
#
# A classifier's last layer gives each class a score, which is called a **logit**. Softmax turns the
# logits into probabilities, and the cross-entropy turns those into a loss. Both formulas are short,
# and both fail on a computer if you type them in as they stand. In this lesson you write them so
# that they don't. Use NumPy alone. The cell that trains will work once the exercises are done.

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
# ## Softmax
#
# The exponential makes every logit positive, and dividing by the sum makes them add up to 1. For
# the logits `z` of one sample:
#
#     p[c] = exp(z[c]) / sum over k of exp(z[k])
#
# The trouble is that floating-point numbers have a limited range. Networks compute in float32,
# where a logit of 90 is already too large, and one of -110 too small.

# %%
with np.errstate(over="ignore"):
    for logit in (-110, -10, 0, 10, 90):
        print(f"exp({logit}) = {np.exp(np.float32(logit)):g}")

# %% [markdown]
# ### Exercise: softmax
#
# `logits` has a row for each sample and a column for each class. Your function must work for logits
# of any size. What happens to the formula if you subtract the same number from all the logits of a
# row, and which number would be a good choice?


# %%
def softmax(logits):
    """Return probabilities of the same shape. Each row adds up to 1."""
    # BEGIN SOLUTION
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)
    # END SOLUTION


course.check(softmax)

# %% [markdown]
# ## The cross-entropy
#
# A sample's loss is `-log(p[label])`. Why not the squared error of that probability? The picture
# shows both as the right class's logit moves, with two classes. On the left the model is sure and
# wrong. There the squared error is flat, so its gradient would teach nothing, just where there is
# most to learn. The cross-entropy keeps its slope.

# %%
lead = np.linspace(-6, 6, 200)
chance = 1 / (1 + np.exp(-lead))

figure, axes = plt.subplots(figsize=(7, 3.8), layout="constrained")
axes.plot(lead, -np.log(chance), label="cross-entropy")
axes.plot(lead, (1 - chance) ** 2, label="squared error")
axes.set(xlabel="the right class's logit minus the other one", ylabel="loss")
axes.legend()
course.show(figure, "build_3_losses")

# %% [markdown]
# ### Exercise: the loss
#
# Return the mean loss of a batch. `labels` holds a class number for each row. A probability can
# round to 0, whose logarithm is minus infinity, so don't call your `softmax`. Take the logarithm of
# its formula on paper first, and simplify.


# %%
def cross_entropy(logits, labels):
    """Return one number: the mean of `-log(p[label])` over the rows."""
    # BEGIN SOLUTION
    shifted = logits - logits.max(axis=1, keepdims=True)
    logs = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return -np.mean(logs[np.arange(len(labels)), labels])
    # END SOLUTION


course.check(cross_entropy)

# %% [markdown]
# ### Exercise: its gradient
#
# One sample's loss comes to `log(sum over k of exp(z[k])) - z[label]`. Differentiate that by one
# logit `z[c]`. The first term gives something that you have met above, and the second term only
# matters if `c` is the label. Then remember that the loss is a mean over the batch.
#
# You are given the probabilities, but the gradient is the one by the *logits*.


# %%
def cross_entropy_gradient(probabilities, labels):
    """Return the gradient of the mean loss by the logits, of shape `(batch, classes)`."""
    # BEGIN SOLUTION
    gradient = probabilities.copy()
    gradient[np.arange(len(labels)), labels] -= 1
    return gradient / len(labels)
    # END SOLUTION


course.check(cross_entropy_gradient)

# %% [markdown]
# ## Your loss trains a network
#
# The model ends without a softmax, since your loss takes the logits. Both runs start from the same
# weights and see the same batches, so your curves should lie right on top of deepkit's.


# %%
def forward(logits, labels):
    return cross_entropy(logits, labels.astype(int).ravel())


def backward(upstream, logits, labels):
    return upstream * cross_entropy_gradient(softmax(logits), labels.astype(int).ravel())


loss_op = course.as_op(forward, backward)


def my_loss(labels, logits):
    return loss_op(logits, labels)


(x, y), (x_test, y_test) = keras.datasets.mnist.load_sample()
x, y, held_out = x[:samples] / 255, y[:samples], (x_test / 255, y_test)

runs, own_loss = {}, keras.losses.SparseCategoricalCrossentropy(from_logits=True)
for name, loss in {"your loss": my_loss, "deepkit's loss": own_loss}.items():
    keras.utils.set_random_seed(0)
    stack = [layers.Flatten(), layers.Dense(64, activation="relu"), layers.Dense(10)]
    model = keras.Sequential([keras.Input((28, 28)), *stack])
    model.compile("adam", loss, metrics=["accuracy"])
    runs[name] = model.fit(x, y, epochs=epochs, validation_data=held_out, verbose=0)
    print(f"With {name}, {runs[name].history['val_accuracy'][-1]:.1%} of new digits are right")
course.show(course.compare(runs), "build_3_curves")

# %% [markdown]
# ## How deepkit does it
#
# `log_softmax` has your shift, and your simplified logarithm. The loss reaches it through
# `log_probabilities`, which has one more trick. If a model ends in a softmax, that function goes
# back to the logits from which the probabilities were made. So the loss is as safe with
# `activation="softmax"` as with `from_logits=True`.

# %%
course.show_source("cross-entropy")
