# %% tags=["script"]
import sys

# isort: split

# %% [markdown]
# # Lesson 12. A transformer
#
# An LSTM has to carry all that it may need in one vector. With **attention**, a network can instead
# look back at any earlier token when the need arises. Each place makes a *query*, which says what
# it is looking for, and a *key*, which says what it has. Where a query matches a key, the first
# place reads the second one's *value*. A **transformer** (Vaswani and others, 2017) is made of such
# layers.
#
# Ours will learn to write numbers backwards, as in `31415926>62951413`. We know where it ought to
# look, so we can check that it does.

# %%
import matplotlib.pyplot as plt
import numpy as np

import deepkit as keras
from deepkit import course, layers, ops

keras.utils.set_random_seed(0)
samples, epochs = 640, 15

# %% tags=["script"]
if "--quick" in sys.argv:
    samples, epochs = 64, 1

# %%
digits, width, tokens = 8, 32, "0123456789>"


def make_texts(count):
    numbers = np.random.randint(10, size=(count, digits))
    return np.hstack([numbers, np.full((count, 1), tokens.index(">")), numbers[:, ::-1]])


texts = make_texts(samples)
print("".join(tokens[token] for token in texts[0]))

# %% [markdown]
# ## Tokens and places
#
# Attention compares every token with every other, and has no idea of their order. So we add a
# second embedding to each token's, which stands for its place in the text.


# %%
class Embed(layers.Layer):
    """A vector for the token, plus one for its place."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.token = layers.Embedding(len(tokens), width)
        self.place = layers.Embedding(2 * digits, width)

    def call(self, text):
        return self.token(text) + self.place(ops.arange(text.shape[1]))


# %% [markdown]
# ## One block
#
# A transformer's block has two halves, and each has a shortcut as in lesson 5. In the first, the
# places read from each other. The **causal mask** hides later tokens, or the model could simply
# read the answer. There are two **heads**, which can look for different things. In the second half,
# each place goes through two Dense layers by itself. **Layer normalization** rescales each vector
# before it is used.

# %%
inputs = keras.Input((None,), dtype="int32")
stream = Embed()(inputs)

normal = layers.LayerNormalization()(stream)
attention = layers.MultiHeadAttention(num_heads=2, key_dim=width // 2)
read, weights = attention(normal, normal, use_causal_mask=True, return_attention_scores=True)
stream = stream + read

hidden = layers.Dense(2 * width, activation="gelu")(layers.LayerNormalization()(stream))
stream = stream + layers.Dense(width)(hidden)

# Only the answer is scored, since the question's digits are random.
outputs = layers.Dense(len(tokens), activation="softmax")(stream[:, digits:])
model = keras.Model(inputs, outputs)
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
history = model.fit(texts[:, :-1], texts[:, digits + 1 :], epochs=epochs, verbose=2)

# %% [markdown]
# As in lesson 11, it answers by appending its likeliest next token, again and again. There are a
# hundred million possible numbers, so it can't have learned the new ones by heart.

# %%
tests = make_texts(200)
answers = tests[:, : digits + 1]
for _ in range(digits):
    answers = np.hstack([answers, model(answers).numpy()[:, -1:].argmax(axis=-1)])
print(f"{(answers == tests).all(axis=1).mean():.1%} of new numbers are wholly right")

# %% [markdown]
# ## Where it looks
#
# Each row of the picture is one digit of an answer, and the dark square is the token that the model
# read in order to write it. The first digit comes from the question's last, and so on backwards.
# Nobody told it to do that: it is what made the loss go down.

# %%
example = [tokens[token] for token in answers[0]]
looks = keras.Model(inputs, weights)(answers[:1, :-1]).numpy()[0].mean(axis=0)

figure, axes = plt.subplots(figsize=(7.5, 3.6), layout="constrained")
figure.colorbar(axes.imshow(looks[digits:], cmap="Greys", vmin=0, vmax=1), label="attention")
axes.set_xticks(range(2 * digits), example[:-1])
axes.set_yticks(range(digits), example[digits + 1 :])
axes.set(xlabel="the token that it reads", ylabel="the digit that it writes")
course.show(figure, "12_attention")

# %% [markdown]
# ### Exercise: places without learning
#
# The first transformer didn't learn its places' vectors. It used waves of different speeds, which
# tell a place as the hands of a clock tell the time. For the places `p = 0, 1, ...` and the pairs
# of columns `i = 0, 1, ...`, the table is:
#
#     angle = p / 10000 ** (2 * i / width)
#     table[p, 2 * i] = sin(angle)
#     table[p, 2 * i + 1] = cos(angle)


# %%
def position_codes(length, width):
    """Return the table, of shape `(length, width)`. The width is even."""
    # BEGIN SOLUTION
    angles = np.arange(length)[:, None] / 10000 ** (np.arange(0, width, 2) / width)
    table = np.zeros((length, width))
    table[:, 0::2], table[:, 1::2] = np.sin(angles), np.cos(angles)
    return table
    # END SOLUTION


course.check(position_codes)

# %% [markdown]
# ## Things to try
#
# - Draw your table with `plt.imshow(position_codes(50, 32))`.
# - Leave `self.place` out of `Embed.call`. How far does the accuracy get?
# - Make the answer the sorted digits, with `np.sort(numbers)`. Where does the model look now?
