# %% tags=["script"]
import sys

# isort: split

# %% [markdown]
# # Lesson 6. A denoising autoencoder
#
# So far somebody had to label every example. An **autoencoder** needs no labels, because its target
# is the picture itself. Its **encoder** squeezes a picture into a few numbers, the **code**, and
# its **decoder** draws the picture again from those. Not everything fits through the narrow middle,
# so it has to learn what matters.
#
# We put that to use. The input gets noise, and the target stays clean. A digit can be described in
# 32 numbers and noise can't, so only the digit comes through.

# %%
import numpy as np

import deepkit as keras
from deepkit import course, layers, plots

keras.utils.set_random_seed(0)
samples, epochs = 10_000, 15

# %% tags=["script"]
if "--quick" in sys.argv:
    samples, epochs = 64, 1

# %%
(x, _), (x_test, _) = keras.datasets.mnist.load_sample()
clean, clean_test = x[:samples, ..., None] / 255, x_test[:320, ..., None] / 255


def with_noise(images):
    return np.clip(images + np.random.normal(0, 0.5, images.shape), 0, 1)


noisy = with_noise(clean_test)
course.show(plots.image_rows({"input": noisy, "target": clean_test}), "06_task")

# %% [markdown]
# ## Down and up again
#
# A convolution with a stride of 2 halves the size of a picture, so the encoder goes from 28 pixels
# to 14 and then to 7. A **transposed convolution** goes the other way: it stamps its filter onto
# the output once for each input pixel, and so doubles the size. The last activation is a
# **sigmoid**, which keeps each pixel between 0 and 1.

# %%
window = {"kernel_size": 4, "strides": 2, "padding": "same"}
encoder = keras.Sequential(
    [
        keras.Input((28, 28, 1)),
        layers.Conv2D(16, activation="relu", **window),
        layers.Conv2D(32, activation="relu", **window),
        layers.Flatten(),
        layers.Dense(32),  # the code: 32 numbers for 784 pixels
    ]
)
decoder = keras.Sequential(
    [
        keras.Input((32,)),
        layers.Dense(7 * 7 * 32, activation="relu"),
        layers.Reshape((7, 7, 32)),
        layers.Conv2DTranspose(16, activation="relu", **window),
        layers.Conv2DTranspose(1, activation="sigmoid", **window),
    ]
)

# %% [markdown]
# A model can be a layer of another model, so the autoencoder is just one after the other. Its loss,
# the *binary* cross-entropy, treats each pixel as a question with two answers: white or black?

# %%
autoencoder = keras.Sequential([encoder, decoder])
autoencoder.compile("adam", "binary_crossentropy")
history = autoencoder.fit(with_noise(clean), clean, epochs=epochs, verbose=2)

# %% [markdown]
# The model has never seen the digits below, with or without noise. Look closely at the restored
# ones. They are a little smoother than the originals, because where the model is unsure, the loss
# is lowest for something in between.

# %%
restored = autoencoder.predict(noisy, verbose=0)
before, after = (np.mean((images - clean_test) ** 2) for images in (noisy, restored))
print(f"The mean squared error falls from {before:.3f} to {after:.3f}")

rows = {"noisy": noisy, "restored": restored, "original": clean_test}
course.show(plots.image_rows(rows), "06_restored")

# %% [markdown]
# ### Exercise: another kind of noise
#
# Faulty sensors give *salt and pepper* noise. Each pixel, with probability `share`, is replaced by
# 0 or by 1, and each of those is equally likely. The other pixels stay as they are.
# `np.random.random(shape)` draws numbers between 0 and 1, and `np.where(condition, a, b)` chooses
# between two arrays.


# %%
def salt_and_pepper(images, share):
    """Return a noisy copy of the images."""
    # BEGIN SOLUTION
    hit = np.random.random(images.shape) < share
    return np.where(hit, np.random.randint(2, size=images.shape), images)
    # END SOLUTION


course.check(salt_and_pepper)

# %% [markdown]
# ## Things to try
#
# - Give the autoencoder `salt_and_pepper(clean_test, 0.2)`. Can it remove noise of a kind that it
#   was not trained on?
# - Make the code 4 numbers long. Which digits turn into others?
