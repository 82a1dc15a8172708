# %% tags=["script"]
import sys

# isort: split

# %% [markdown]
# # Lesson 9. A generative adversarial network
#
# The digits of lesson 8 are blurred, because a loss that compares pixels is content with an
# average. A **generative adversarial network**, or GAN, learns its loss instead. A **generator**
# turns random numbers into pictures. A **discriminator** learns to tell those from real ones, and
# the generator learns to fool it. Blur is easy to spot, so the generator has to give it up.

# %%
import numpy as np

import deepkit as keras
from deepkit import course, layers, ops, plots

keras.utils.set_random_seed(0)
samples, epochs = 9984, 16

# %% tags=["script"]
if "--quick" in sys.argv:
    samples, epochs = 64, 1

# %%
(x, _), _ = keras.datasets.mnist.load_sample()
x = x[:samples, ..., None] / 255

# %% [markdown]
# ## The two players
#
# The generator is built like a decoder, and the discriminator like a classifier with a single
# score. Two details help to keep the contest even (Radford and others, 2016). **Batch
# normalization** rescales each channel to a steady mean and spread. A **leaky ReLU** lets a little
# of each negative number through, so that the generator always gets some gradient.

# %%
window = {"kernel_size": 4, "strides": 2, "padding": "same"}
generator = keras.Sequential(
    [
        keras.Input((32,)),
        layers.Dense(7 * 7 * 32, activation="relu"),
        layers.Reshape((7, 7, 32)),
        layers.Conv2DTranspose(16, **window),
        layers.BatchNormalization(momentum=0.9),
        layers.ReLU(),
        layers.Conv2DTranspose(1, activation="sigmoid", **window),
    ]
)
discriminator = keras.Sequential(
    [
        keras.Input((28, 28, 1)),
        layers.Conv2D(16, activation="leaky_relu", **window),
        layers.Conv2D(32, activation="leaky_relu", **window),
        layers.Flatten(),
        layers.Dense(1),  # above 0 means "real"
    ]
)

# %% [markdown]
# ## A training step of your own
#
# `fit` normally lowers one loss with one optimizer, and a GAN has two of each. So we make a
# subclass of `Model` and replace its `train_step`, which `fit` calls with each batch. Inside it is
# the `GradientTape` of lesson 1. Each player follows the gradient of its own loss, and changes only
# its own weights.


# %%
def error(scores, target):
    targets = ops.full_like(scores, target)
    return ops.mean(ops.binary_crossentropy(targets, scores, from_logits=True))


class GAN(keras.Model):
    def __init__(self, generator, discriminator):
        super().__init__()
        self.generator, self.discriminator = generator, discriminator
        self.optimizers = [keras.optimizers.Adam(2e-3, beta_1=0.5) for _ in range(2)]
        self.seeds = keras.random.SeedGenerator()

    def train_step(self, real):
        noise = keras.random.normal((len(real), 32), seed=self.seeds)
        with keras.GradientTape(persistent=True) as tape:  # it can give several gradients
            fake_scores = self.discriminator(self.generator(noise, training=True))
            g_loss = error(fake_scores, 1)  # the generator wants its digits to pass as real
            d_loss = error(fake_scores, 0) + error(self.discriminator(real), 1)
        players = [(self.generator, g_loss), (self.discriminator, d_loss)]
        for (network, loss), optimizer in zip(players, self.optimizers, strict=True):
            weights = network.trainable_weights
            optimizer.apply(tape.gradient(loss, weights), weights)
        return {"g_loss": g_loss, "d_loss": d_loss}


# %% [markdown]
# ## Watching it learn
#
# A GAN's losses say little, since each rises when the other player improves. You have to look at
# the pictures. A callback lets the generator draw from the same random numbers every so often.

# %%
noise = keras.random.normal((12, 32))
rows = {"untrained": generator(noise)}


def look(epoch, logs):
    if epoch + 1 in (1, 2, 4, 8, 16, 32, 64):
        rows[f"epoch {epoch + 1}"] = generator(noise)


gan = GAN(generator, discriminator)
gan.compile(optimizer=None)
watcher = keras.callbacks.LambdaCallback(on_epoch_end=look)
gan.fit(x, batch_size=32, epochs=epochs, callbacks=[watcher], verbose=2)

course.show(plots.image_rows({**rows, "real digits": x}, limit=12), "09_digits")

# %% [markdown]
# ### Exercise: the hinge loss
#
# Many later GANs give the discriminator another loss. It wants each real picture to score at least
# 1, and each fake at most -1. A score that gets there costs nothing, and any other costs the
# distance by which it falls short. The loss is the mean cost of the real pictures plus the mean
# cost of the fakes. Write it with NumPy.


# %%
def hinge_loss(real_scores, fake_scores):
    """Return the discriminator's loss, as one number."""
    # BEGIN SOLUTION
    return np.mean(np.maximum(1 - real_scores, 0)) + np.mean(np.maximum(1 + fake_scores, 0))
    # END SOLUTION


course.check(hinge_loss)

# %% [markdown]
# ## Things to try
#
# - Write your loss again with `ops` in the place of `np`, and use it as `d_loss`. Its partner is
#   `g_loss = -ops.mean(fake_scores)`.
# - Train for 64 epochs. Do all ten digits appear? A generator that settles on a few has suffered
#   *mode collapse*.
