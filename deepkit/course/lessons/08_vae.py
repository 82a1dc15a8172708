# %% tags=["script"]
import sys

# isort: split

# %% [markdown]
# # Lesson 8. A variational autoencoder
#
# The decoder of lesson 6 turns a code into a digit. Could we invent a code, and get a new digit?
# Usually not, because the real codes lie in scattered islands, and the decoder has learned nothing
# about the sea between them.
#
# A **variational autoencoder** (Kingma and Welling, 2014) closes the gaps in two ways. Its encoder
# gives each picture a small *cloud* of codes, from which one is drawn at random, so nearby codes
# must decode alike. And a second loss pulls all clouds towards the origin, so that they touch. Our
# codes have only two numbers, which lets us draw them as a map.

# %%
import matplotlib.pyplot as plt
import numpy as np

import deepkit as keras
from deepkit import course, layers, ops

keras.utils.set_random_seed(0)
samples, epochs = 10_000, 60

# %% tags=["script"]
if "--quick" in sys.argv:
    samples, epochs = 100, 1

# %%
(x, _), (x_test, y_test) = keras.datasets.mnist.load_sample()
x, x_test = x[:samples].reshape(-1, 784) / 255, x_test.reshape(-1, 784) / 255

# %% [markdown]
# ## A layer of your own
#
# No ready-made layer draws from a cloud, so we write one. A layer is a class with a method `call`,
# which computes with the functions in `ops`. deepkit finds the gradient of whatever you write
# there.
#
# A cloud has a mean and a variance. The encoder gives the *logarithm* of the variance, since that
# may be any number, while a variance must be positive. `add_loss` adds the second loss, the
# **Kullback-Leibler divergence**. It is 0 for a cloud with mean 0 and variance 1, and grows as the
# cloud moves away or shrinks.


# %%
class Sample(layers.Layer):
    """Draws a code from each cloud, and adds the cloud's divergence to the loss."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.seeds = keras.random.SeedGenerator()

    def call(self, mean, log_variance):
        divergence = ops.sum(mean**2 + ops.exp(log_variance) - log_variance - 1, axis=1) / 2
        self.add_loss(ops.mean(divergence))
        # The noise is only an input, so the gradient reaches the mean and the variance.
        noise = keras.random.normal(mean.shape, seed=self.seeds)
        return mean + ops.exp(log_variance / 2) * noise


# %% [markdown]
# ## A loss of your own
#
# A loss is a function of the targets and the predictions that returns a number for each sample.
# Ours adds up the errors of all 784 pixels. Their mean would be so small beside the divergence that
# the network would ignore the pictures.


# %%
def reconstruction_error(image, decoded):
    return ops.sum(ops.binary_crossentropy(image, decoded), axis=1)


inputs = keras.Input((784,))
hidden = layers.Dense(64, activation="relu")(layers.Dense(256, activation="relu")(inputs))
mean, log_variance = layers.Dense(2)(hidden), layers.Dense(2)(hidden)
decoder = keras.Sequential(
    [layers.Dense(64, "relu"), layers.Dense(256, "relu"), layers.Dense(784, "sigmoid")]
)
vae = keras.Model(inputs, decoder(Sample()(mean, log_variance)))
vae.compile("adam", reconstruction_error)
history = vae.fit(x, x, batch_size=100, epochs=epochs, verbose=0)
print(f"The loss ends at {history.history['loss'][-1]:.1f} for an image")

# %% [markdown]
# ## The map
#
# On the left, each dot is the code of a test digit. The network never saw a label, and yet it has
# put digits of a kind together. On the right we have invented a grid of codes and decoded each one.
# Nobody wrote any of those digits.

# %%
codes = keras.Model(inputs, mean)(x_test).numpy()
grid = np.stack(np.meshgrid(np.linspace(-2.2, 2.2, 12), np.linspace(2.2, -2.2, 12)), axis=-1)
decoded = decoder(grid).numpy().reshape(12, 12, 28, 28)

figure, (left, right) = plt.subplots(1, 2, figsize=(11.5, 5.3), layout="constrained")
dots = left.scatter(*codes.T, c=y_test, s=6, cmap="tab10", vmin=-0.5, vmax=9.5)
figure.colorbar(dots, ticks=range(10), label="the label, which it never saw")
left.set(title="The codes of new digits", xlabel="first number", ylabel="second number")
right.imshow(np.hstack(np.hstack(decoded)), cmap="gray", extent=(-2.4, 2.4, -2.4, 2.4))
right.set(title="What the decoder makes of each code", xlabel="first number")
course.show(figure, "08_map")

# %% [markdown]
# ### Exercise: from one digit to another
#
# Walk across the map in a straight line. `start` and `end` are two codes of the same length. Return
# `count` evenly spaced codes, one in each row, of which the first is `start` and the last is `end`.


# %%
def codes_between(start, end, count):
    """Return an array of shape `(count, len(start))`."""
    # BEGIN SOLUTION
    along = np.arange(count)[:, None] / (count - 1)
    return start + along * (end - start)
    # END SOLUTION


course.check(codes_between)

# %% [markdown]
# ## Things to try
#
# - Decode `codes_between(codes[0], codes[1], 10)`, reshape the result to `(10, 28, 28)`, and show
#   it with `keras.plots.image_grid`. Which digits lie on the way from a 7 to a 2?
# - Remove the line with `add_loss`. What happens to the scale of the map, and to the gaps in it?
