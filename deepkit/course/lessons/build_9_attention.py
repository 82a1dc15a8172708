# %% tags=["script"]
import sys

# isort: split

# %% [markdown]
# # Build it yourself 9. Attention
#
# Attention is a table look-up that has been made smooth, so that it has a gradient. A Python
# dictionary compares a **query** with its **keys**, and returns the **value** of the one that is
# equal. Attention scores how well the query matches each key, and returns a blend of all the
# values, with most weight on the best matches. Do lesson 12 and the lesson on softmax first, and
# use NumPy alone. The cells that train will work once the exercises are done.

# %%
import matplotlib.pyplot as plt
import numpy as np

import deepkit as keras
from deepkit import course, layers, ops

keras.utils.set_random_seed(0)
samples, epochs = 10_000, 8

# %% tags=["script"]
if "--quick" in sys.argv:
    samples, epochs = 2000, 2

# %% [markdown]
# ## Scores, weights and a blend
#
# A query's score for a key is their *dot product*: multiply them element by element, and add up.
# Softmax turns each query's scores into weights that add up to 1, and the output is `weights @
# values`.
#
# | Array | Shape |
# |---|---|
# | `queries` | `(batch, asking, depth)` |
# | `keys` | `(batch, offering, depth)` |
# | `values` | `(batch, offering, width)` |
# | `scores` and `weights` | `(batch, asking, offering)` |
# | `output`, and so `upstream` | `(batch, asking, width)` |
#
# A sum of `depth` random products has a spread of `sqrt(depth)`. With long vectors, softmax would
# give nearly all the weight to one key, by pure chance, and then have almost no gradient. So the
# scores are divided by `sqrt(depth)`. The picture shows the weights of random vectors of depth 64,
# without and with that division.

# %%
products = np.dot(np.random.normal(size=(8, 64)), np.random.normal(size=(64, 12)))

figure, panels = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
for axes, (title, divisor) in zip(panels, {"Unscaled": 1, "Divided by 8": 8}.items(), strict=True):
    image = axes.imshow(ops.softmax(products / divisor), cmap="Greys", vmin=0, vmax=1)
    axes.set(title=title, xlabel="key", ylabel="query")
figure.colorbar(image, label="weight")
course.show(figure, "build_9_scale")

# %% [markdown]
# ### Exercise: the weights
#
# `@` multiplies the matrices in the last two axes, once for each sample of the batch. To transpose
# only those two axes, use `.swapaxes(1, 2)`.


# %%
def attention_weights(queries, keys):
    """Return weights of shape `(batch, asking, offering)`. Each query's add up to 1."""
    # BEGIN SOLUTION
    scores = queries @ keys.swapaxes(1, 2) / queries.shape[-1] ** 0.5
    powers = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)
    # END SOLUTION


course.check(attention_weights)

# %% [markdown]
# ### Exercise: no looking ahead
#
# A model that guesses the next token must not read it. Given scores of shape `(batch, length,
# length)`, change them so that, after softmax, each place has weights only for itself and for the
# places before it. Leave the other scores as they are. `np.tri(n)` is a table with ones on and
# below its diagonal.


# %%
def hide_future(scores):
    """Return the scores as they should go into softmax."""
    # BEGIN SOLUTION
    return np.where(np.tri(scores.shape[-1]) == 1, scores, -np.inf)
    # END SOLUTION


course.check(hide_future)

# %% [markdown]
# ## Backward
#
# Go back through the three steps of the forward pass, the last one first.
#
# 1. `output = weights @ values` is a product of matrices. Its rule, which you know from Dense,
#    gives `d_weights` and `d_values`.
# 2. In softmax, a higher score raises its own weight and lowers the others in its row. With the sum
#    taken along each row, the rule is `d_scores = weights * (d_weights - sum(weights *
#    d_weights))`.
# 3. The scores are a product of matrices again, with a constant factor. That gives `d_queries` and
#    `d_keys`.
#
# ### Exercise: the backward pass
#
# You are given the `weights` of the forward pass too.


# %%
def attention_backward(upstream, queries, keys, values, weights):
    """Return `d_queries, d_keys, d_values`."""
    # BEGIN SOLUTION
    d_weights = upstream @ values.swapaxes(1, 2)
    d_values = weights.swapaxes(1, 2) @ upstream
    d_scores = weights * (d_weights - (weights * d_weights).sum(axis=-1, keepdims=True))
    d_products = d_scores / queries.shape[-1] ** 0.5
    return d_products @ keys, d_products.swapaxes(1, 2) @ queries, d_values
    # END SOLUTION


course.check(attention_backward)

# %% [markdown]
# ## Your attention reads digits
#
# A *vision transformer* treats the patches of a picture as its tokens. We cut each digit into 16
# patches of 7 by 7 pixels, with a strided convolution, and add a learned vector for each place.
# Three Dense layers make the queries, keys and values from the same tokens, which is called
# **self-attention**. A picture has no future, so nothing is hidden.
#
# Both runs start from the same weights. They drift apart after a while, since training magnifies
# even a difference in rounding.


# %%
def forward(queries, keys, values):
    return attention_weights(queries, keys) @ values


def backward(upstream, queries, keys, values):
    return attention_backward(upstream, queries, keys, values, attention_weights(queries, keys))


def deepkits(*parts):
    return ops.dot_product_attention(*(part[:, :, None] for part in parts))[:, :, 0]  # one head


class Places(layers.Layer):
    def build(self, input_shape):
        self.vectors = self.add_weight(input_shape[1:], "glorot_uniform")

    def call(self, tokens):
        return tokens + self.vectors


def make_model(attend):
    inputs = keras.Input((28, 28, 1))
    tokens = Places()(layers.Reshape((16, 32))(layers.Conv2D(32, 7, strides=7)(inputs)))
    queries, keys, values = (layers.Dense(32)(tokens) for _ in range(3))
    tokens = layers.LayerNormalization()(tokens + attend(queries, keys, values))
    summary = layers.GlobalAveragePooling1D()(layers.Dense(64, activation="relu")(tokens))
    return keras.Model(inputs, layers.Dense(10, activation="softmax")(summary))


(x, y), (x_test, y_test) = keras.datasets.mnist.load_sample()
x, y = x[:samples, ..., None] / 255, y[:samples]
held_out = x_test[..., None] / 255, y_test

kinds = {"your attention": course.as_op(forward, backward), "deepkit's attention": deepkits}
runs = {}
for name, attend in kinds.items():
    keras.utils.set_random_seed(0)
    model = make_model(attend)
    optimizer = keras.optimizers.Adam(5e-3)
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    runs[name] = model.fit(x, y, epochs=epochs, validation_data=held_out, verbose=0)
    print(f"With {name}, {runs[name].history['val_accuracy'][-1]:.1%} of new digits are right")
course.show(course.compare(runs), "build_9_curves")

# %% [markdown]
# ## How deepkit does it
#
# deepkit's arrays have one more axis, for several **heads** that attend side by side. `einsum` is a
# product of matrices with a letter for each axis, and it sums over the letters that the result
# lacks. Your `hide_future` is the line under `is_causal`.
#
# You have now written every kind of part that a transformer is made of. The rest of a deep-learning
# library is more ops, more checks, and speed.

# %%
course.show_source("attention")
