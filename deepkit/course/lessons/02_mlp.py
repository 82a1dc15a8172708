# %% tags=["script"]
import sys

# isort: split

# %% [markdown]
# # Lesson 2. Hidden layers
#
# Lesson 1 predicted a number. Now we predict a **class**: which of three spirals does a point
# belong to? No straight line can separate spirals, so we will stack layers into a *multilayer
# perceptron*, the simplest network that can learn a curve.

# %%
import matplotlib.pyplot as plt
import numpy as np

import deepkit as keras
from deepkit import course, layers, plots

plt.rc("axes", prop_cycle=plt.cycler(color=["indigo", "hotpink", "olive", "saddlebrown"]))
keras.utils.set_random_seed(0)
epochs = 300

# %% tags=["script"]
if "--quick" in sys.argv:
    epochs = 2

# %% [markdown]
# ## The data
#
# Each sample is a point with two coordinates, and its **label** is 0, 1 or 2. We make two sets of
# points. The model learns from the first, and we test it on the second, because what counts is how
# it does on points that it has never seen.

# %%
x, y = keras.datasets.spirals(450, classes=3)
x_test, y_test = keras.datasets.spirals(450, classes=3)
print("The first point is", x[0], "and its label is", y[0])

# %% [markdown]
# ## Units and activations
#
# A `Dense` layer has several **units**. Each unit multiplies every input by a weight of its own,
# adds up the products, and adds one more weight, its **bias**. That is a line again, only in more
# dimensions, and a line of a line is still a line. So stacking layers gains nothing until we put a
# bend between them. The bend is called an **activation**, and the usual one is **ReLU**, which
# replaces negative numbers by 0.
#
# The picture shows why that is enough. Each ReLU has one corner, and a sum of several can follow
# any curve as closely as you like.

# %%
t = np.linspace(-2, 2, 200)
pieces = [gain * np.maximum(t - corner, 0) for gain, corner in [(1, -1.5), (-2, -0.5), (2, 0.7)]]

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3), layout="constrained")
for piece in pieces:
    left.plot(t, piece)
left.set(title="Three ReLUs, shifted and scaled", xlabel="input", ylabel="output")
right.plot(t, sum(pieces), color="black")
right.set(title="Their sum", xlabel="input")
course.show(figure, "02_relu")

# %% [markdown]
# ## From scores to probabilities
#
# The last layer has one unit for each class, which gives that class a score. The activation
# **softmax** turns the scores into probabilities that add up to 1. The loss is the
# **cross-entropy**, which is minus the logarithm of the probability of the right class. It is 0 if
# the model is sure and right, and it is huge if the model is sure and wrong. In its long name
# below, "sparse" means that each label is a plain class number.
#
# We train three models. The layers before the last are called **hidden**, since we never look at
# their outputs. The optimizer, Adam, is gradient descent that finds a good step size for each
# weight.

# %%
designs = {"No hidden layer": [], "4 hidden units": [4], "Two layers of 32": [32, 32]}

figure = plt.figure(figsize=(13.5, 3.5), layout="constrained")
for (name, widths), part in zip(designs.items(), figure.subfigures(1, 3), strict=True):
    model = keras.Sequential([keras.Input((2,))])
    for width in widths:
        model.add(layers.Dense(width, activation="relu"))
    model.add(layers.Dense(3, activation="softmax"))
    model.compile(
        keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"]
    )
    model.fit(x, y, batch_size=50, epochs=epochs, verbose=0)

    _, share = model.evaluate(x_test, y_test, batch_size=50, verbose=0)
    print(f"{name}: {share:.0%} of new points right, with {model.count_params()} weights")
    plots.decision_boundary(model, x_test, y_test, title=f"{name}: {share:.0%}", into=part)
course.show(figure, "02_boundaries")

# %% [markdown]
# The background shows the class that each model would predict there. Without a hidden layer the
# boundaries are straight. Four units give a few corners, and 64 give enough to follow the spirals.
# `predict` returns the probabilities, with a row for each sample and a column for each class.

# %%
print(model.predict(x_test[:3], verbose=0).round(2))
print("The labels are", y_test[:3])

# %% [markdown]
# ### Exercise: accuracy
#
# The model's guess is the class with the highest probability, and the **accuracy** is the share of
# guesses that are right. Compute it from a table like the one above. `np.argmax` finds the place of
# the largest number along an axis.


# %%
def accuracy(probabilities, labels):
    """Return the share of rows, from 0 to 1, whose likeliest class is the label."""
    # BEGIN SOLUTION
    return np.mean(np.argmax(probabilities, axis=1) == labels)
    # END SOLUTION


course.check(accuracy)

# %% [markdown]
# ### Exercise: counting weights
#
# `widths` lists the number of inputs, and then the units of each Dense layer. The second model
# above is `[2, 4, 3]`. Work out how many weights such a model has, without building it.


# %%
def count_weights(widths):
    """Return the number of weights, biases included, in a stack of Dense layers."""
    # BEGIN SOLUTION
    return sum((widths[n - 1] + 1) * widths[n] for n in range(1, len(widths)))
    # END SOLUTION


course.check(count_weights)

# %% [markdown]
# ### Exercise: a classifier of your own
#
# Build a model for samples of `features` numbers, which gives a probability for each of `classes`
# classes and can learn curved boundaries. The rest of the design is up to you, and you needn't
# compile it.


# %%
def make_classifier(features, classes):
    """Return a model from `(samples, features)` to probabilities `(samples, classes)`."""
    # BEGIN SOLUTION
    hidden = layers.Dense(16, activation="relu")
    last = layers.Dense(classes, activation="softmax")
    return keras.Sequential([keras.Input((features,)), hidden, last])
    # END SOLUTION


course.check(make_classifier)

# %% [markdown]
# ## Things to try
#
# - Leave `activation="relu"` out of the three models. Do more layers still help?
# - What is the smallest single hidden layer that gets 95% of the new points right?
