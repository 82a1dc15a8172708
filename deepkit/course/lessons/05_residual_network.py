# %% tags=["script"]
import sys

# isort: split

# %% [markdown]
# # Lesson 5. Residual networks
#
# If two layers are good, twenty should be better. For years they were worse, and not through
# overfitting: deep networks failed even on their training data. On its way back from the loss, the
# gradient is multiplied by each layer's weights, and after many layers little may be left of it.
# This is the problem of **vanishing gradients**.
#
# The cure is simple (He and others, 2016). A **residual block** doesn't replace its input. It
# computes a change, and adds that to the input. The addition is a **shortcut**, along which the
# signal and the gradient get past the block untouched.

# %%
import matplotlib.pyplot as plt

import deepkit as keras
from deepkit import course, layers, plots

keras.utils.set_random_seed(0)
blocks, samples, epochs = 10, 6400, 6

# %% tags=["script"]
if "--quick" in sys.argv:
    blocks, samples, epochs = 1, 64, 1

# %%
(x, y), (x_test, y_test) = keras.datasets.mnist.load_sample()
x, y = x[:samples, ..., None] / 255, y[:samples]
held_out = x_test[:640, ..., None] / 255, y_test[:640]

# %% [markdown]
# ## Models that branch
#
# `Sequential` can only make a chain, and a shortcut is a branch. With the **functional API**, you
# make an `Input`, call each layer on the output of another, and give both ends to `Model`. Nothing
# is computed yet: the calls only say what is connected to what.


# %%
def make_model(blocks, shortcuts):
    inputs = keras.Input((28, 28, 1))
    features = layers.Conv2D(16, 4, strides=4)(inputs)
    for _ in range(blocks):
        change = layers.Conv2D(16, 3, padding="same", activation="relu")(features)
        change = layers.Conv2D(16, 3, padding="same", activation="relu")(change)
        features = layers.Add()([features, change]) if shortcuts else change
    outputs = layers.Dense(10, activation="softmax")(layers.Flatten()(features))
    model = keras.Model(inputs, outputs)
    model.compile(
        keras.optimizers.SGD(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"]
    )
    return model


one_block = make_model(1, shortcuts=True)
course.show(plots.plot_model(one_block, None, rankdir="LR", dpi=90), "05_block")

# %% [markdown]
# ## With and without shortcuts
#
# We make two networks with the same layers, of which only one has shortcuts. Before any training,
# we measure the size of each layer's gradient. Mind the scale of the picture: each step up the axis
# multiplies the size.

# %%
models = {"plain": make_model(blocks, False), "residual": make_model(blocks, True)}
course.show(plots.gradient_sizes(models, x, y, limit=64), "05_gradients")

# %% [markdown]
# The plain network's gradients are so small that its steps will change almost nothing. Training
# bears that out: it stays near the 10% that guessing would get.

# %%
runs = {}
for name, model in models.items():
    runs[name] = model.fit(x, y, epochs=epochs, validation_data=held_out, verbose=0)
    print(f"{name}: {runs[name].history['val_accuracy'][-1]:.1%} of held-out digits right")

figure = plt.figure(figsize=(7, 4), layout="constrained")
plots.curves(runs, "accuracy", into=figure)
course.show(figure, "05_curves")

# %% [markdown]
# ## When a model doesn't learn
#
# We knew where to look this time, and usually you won't. `fit` has warned that the plain network
# does no better than chance, and has pointed to `diagnose`. That runs experiments on a copy of the
# model, and reports the likeliest cause with its evidence. Ask it whenever a model disappoints you.

# %%
course.show(models["plain"].diagnose(x, y, validation_data=held_out))

# %% [markdown]
# ### Exercise: a residual block of Dense layers
#
# Transformers, in lesson 12, use this block. A Dense layer with `hidden` units and a ReLU is
# followed by a second Dense layer, and the result is added to the input. The change must be free to
# be negative, and the input can have any width, which is `features.shape[-1]`.


# %%
def dense_residual_block(features, hidden):
    """Call new layers on `features`, and return the block's output."""
    # BEGIN SOLUTION
    change = layers.Dense(hidden, activation="relu")(features)
    change = layers.Dense(features.shape[-1])(change)
    return layers.Add()([features, change])
    # END SOLUTION


course.check(dense_residual_block)

# %% [markdown]
# ## Things to try
#
# - Set `blocks` to 2. Do the shortcuts still matter?
# - Give the convolutions `kernel_initializer="he_normal"`, which starts them with larger weights.
#   What happens to the gradients of each network?
