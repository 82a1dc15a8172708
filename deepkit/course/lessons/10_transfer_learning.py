# %% tags=["script"]
import sys

# isort: split

# %% [markdown]
# # Lesson 10. Transfer learning
#
# You can learn a new letter from three examples, because you already know about strokes and loops.
# A network can have the same head start. Its first layers, the **base**, learn features that are
# useful for many tasks, and only the last layer, the **head**, is tied to particular classes. In
# **transfer learning** we keep a trained base and put a new head on it.
#
# We will train a base on the digits 0 to 6, and then learn 7, 8 and 9 from three examples of each.

# %%
import matplotlib.pyplot as plt
import numpy as np

import deepkit as keras
from deepkit import course, layers, plots

keras.utils.set_random_seed(0)
samples, epochs, examples = 10_000, 6, 3

# %% tags=["script"]
if "--quick" in sys.argv:
    samples, epochs = 100, 1

# %%
(x, y), (x_test, y_test) = keras.datasets.mnist.load_sample()
x, y, x_test = x[:samples, ..., None] / 255, y[:samples], x_test[..., None] / 255

few = np.concatenate([np.flatnonzero(y == digit)[:examples] for digit in (7, 8, 9)])
held_out = x_test[y_test >= 7], y_test[y_test >= 7] - 7  # classes are numbered from 0
course.show(plots.image_grid(x[few], columns=9, title="All there is of the new task"), "10_few")

# %% [markdown]
# ## The old task
#
# The base is a small convolutional network without its last layer. We train it under a head with
# seven classes, for which there are plenty of data.


# %%
def make_base():
    return keras.Sequential(
        [
            keras.Input((28, 28, 1)),
            layers.Conv2D(16, 5, activation="relu"),
            layers.MaxPooling2D(),
            layers.Conv2D(64, 5, activation="relu"),
            layers.MaxPooling2D(4),
            layers.Flatten(),
        ]
    )


def with_head(base, classes):
    head = layers.Dense(classes, activation="softmax", kernel_initializer="zeros")
    model = keras.Sequential([base, head])
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


learned = make_base()
history = with_head(learned, 7).fit(x[y < 7], y[y < 7], epochs=epochs, verbose=2)

# %% [markdown]
# ## The new task
#
# Nine pictures are too few to improve the base, and enough to spoil it. So we **freeze** it: the
# optimizer leaves a layer alone if its `trainable` is False. For comparison, we also train a fresh
# network on the nine pictures.

# %%
learned.trainable = False

runs = {}
for name, base in {"from scratch": make_base(), "on the frozen base": learned}.items():
    model = with_head(base, 3)
    runs[name] = model.fit(
        x[few], y[few] - 7, epochs=10 * epochs, validation_data=held_out, verbose=0
    )
    print(f"{name}: {runs[name].history['val_accuracy'][-1]:.1%} of new digits right")

figure = plt.figure(figsize=(7, 4), layout="constrained")
plots.curves(runs, "val_accuracy", into=figure)
course.show(figure, "10_curves")

# %% [markdown]
# The base has never seen a 7, an 8 or a 9, but its features tell them apart better than any that
# nine pictures can teach. Lesson 13 does the same with a base that has seen a million photographs.
#
# ### Exercise: freezing a part
#
# With more data, it pays to let the last few layers learn too. Set `trainable` on each of
# `model.layers`, so that only the last `count` layers *that have weights* can learn. A layer
# without weights has an empty list as its `weights`. Some layers may be frozen already, and `count`
# may be 0.


# %%
def train_only_last(model, count):
    """Freeze all but the last `count` layers with weights, and return the model."""
    # BEGIN SOLUTION
    weighted = [layer for layer in model.layers if layer.weights]
    for place, layer in enumerate(weighted):
        layer.trainable = place >= len(weighted) - count
    return model
    # END SOLUTION


course.check(train_only_last)

# %% [markdown]
# ## Things to try
#
# - Set `examples` to 10, and then to 100. When does the head start stop paying?
# - Train the base on only the digits 0 and 1. Are its features still as useful?
