# %% tags=["script"]
import sys

# isort: split

# %% [markdown]
# # Lesson 4. Overfitting
#
# A student who learns the answers to last year's exam by heart does well on that exam, and badly on
# this year's. A network can do the same, and that is called **overfitting**. It happens when a
# model has many weights and few examples. The training loss gives no sign of it, so we must watch
# the loss on data that were **held out** of training.

# %%
import matplotlib.pyplot as plt
import numpy as np

import deepkit as keras
from deepkit import course, layers

keras.utils.set_random_seed(0)
samples, epochs = 1024, 100

# %% tags=["script"]
if "--quick" in sys.argv:
    samples, epochs = 64, 2

# %% [markdown]
# ## A large network and few digits
#
# This network has 269,322 weights, and gets about a thousand digits to learn from. The function
# `train` has three options, which we will turn on one at a time.

# %%
(x, y), (x_held_out, y_held_out) = keras.datasets.mnist.load_sample()
x, y, held_out = x[:samples] / 255, y[:samples], (x_held_out / 255, y_held_out)


def train(dropout=0.0, penalty=None, callbacks=()):
    model = keras.Sequential([keras.Input((28, 28)), layers.Flatten(), layers.Dropout(dropout)])
    for _ in range(2):
        model.add(layers.Dense(256, activation="relu", kernel_regularizer=penalty))
        model.add(layers.Dropout(dropout))
    model.add(layers.Dense(10, activation="softmax"))
    # The loss includes the penalty. As a metric, the cross-entropy can be compared without it.
    error = keras.metrics.SparseCategoricalCrossentropy(name="cross-entropy")
    model.compile(keras.optimizers.Adam(2e-3), "sparse_categorical_crossentropy", metrics=[error])
    return model.fit(
        x, y, 128, epochs=epochs, validation_data=held_out, callbacks=callbacks, verbose=0
    )


def draw(name, history, part):
    error = history.model.evaluate(*held_out, verbose=0)[1]
    history.plot("cross-entropy", into=part)
    part.axes[0].set(title=f"{name}: {error:.2f}", ylabel="cross-entropy", yscale="linear")
    part.axes[0].set(xlim=(0, epochs), ylim=(0, 1))


figure = plt.figure(figsize=(6, 3.8), layout="constrained")
draw("No remedy", train(), figure)
course.show(figure, "04_overfitting")

# %% [markdown]
# The training loss falls to nothing: the network knows every one of its digits. The held-out loss,
# whose final value is in the title, falls for a few epochs and then rises. From there on, the
# network is only getting surer of itself, also where it is wrong.
#
# ## Three remedies
#
# - **Early stopping** ends the training once the held-out loss has not improved for a few epochs,
#   and goes back to the best weights. It is a *callback*, an object that `fit` calls as it goes
#   along.
# - A **penalty** adds the sum of the squared weights, times a small factor, to the loss. A weight
#   then stays large only if it helps with many examples.
# - **Dropout** sets a random part of a layer's outputs to zero in each training step. No unit can
#   rely on any one other unit, so learning by heart becomes hard. Outside training it does nothing.

# %%
stop = keras.callbacks.EarlyStopping(patience=5, restore_best_weights=True)
runs = {
    "Early stopping": train(callbacks=[stop]),
    "A penalty": train(penalty=keras.regularizers.L2(5e-3)),
    "Dropout": train(dropout=0.5),
}

figure = plt.figure(figsize=(12, 3.6), layout="constrained")
for (name, history), part in zip(runs.items(), figure.subfigures(1, 3), strict=True):
    draw(name, history, part)
course.show(figure, "04_remedies")

# %% [markdown]
# ### Exercise: holding data out
#
# Your own data won't come in two parts. Split them so that the fraction `share` is held out. Files
# are often sorted by class, so choose the samples at random; `np.random.permutation(n)` gives the
# numbers below `n` in a random order.


# %%
def hold_out(x, y, share):
    """Return `x_train, y_train, x_held, y_held`."""
    # BEGIN SOLUTION
    order = np.random.permutation(len(x))
    count = round(share * len(x))
    held, kept = order[:count], order[count:]
    return x[kept], y[kept], x[held], y[held]
    # END SOLUTION


course.check(hold_out)

# %% [markdown]
# ### Exercise: early stopping
#
# `losses` lists the held-out loss after each epoch. Training stops as soon as `patience` epochs in
# a row have failed to beat the best loss so far. With `[5, 3, 4, 3.5, 2]` and a patience of 2, it
# stops after 4 epochs, and never sees the 2. If it never stops, all the epochs run.


# %%
def epochs_until_stop(losses, patience):
    """Return how many epochs run."""
    # BEGIN SOLUTION
    best, waited = np.inf, 0
    for epoch, loss in enumerate(losses, start=1):
        if loss < best:
            best, waited = loss, 0
        else:
            waited += 1
        if waited == patience:
            return epoch
    return len(losses)
    # END SOLUTION


course.check(epochs_until_stop)

# %% [markdown]
# ## Things to try
#
# - Set `samples` to 5,000. More data is the best remedy of all.
# - Make the penalty a hundred times as strong. Both losses then stay high, which is called
#   *underfitting*.
