# %% tags=["script"]
import sys

# isort: split

# %% [markdown]
# # Lesson 11. A network with a memory
#
# Text comes one character after another, and what comes next depends on what came before. A
# **recurrent** network reads one character at a time, and carries a vector of numbers along as its
# memory. The **LSTM** is a recurrent layer with *gates*, which learn what to write into the memory,
# what to keep, and what to read out.
#
# We train one to guess each next character of lines such as "647 is six hundred forty-seven."
# Nobody can foresee the digits, but whoever remembers them can foresee the words.

# %%
import matplotlib.pyplot as plt
import numpy as np

import deepkit as keras
from deepkit import course, layers

keras.utils.set_random_seed(0)
samples, epochs, longest = 3200, 20, 40

# %% tags=["script"]
if "--quick" in sys.argv:
    samples, epochs = 32, 1

# %% [markdown]
# ## The text
#
# We write the lines ourselves, and keep six numbers out of them for a test.

# %%
SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
fifteen sixteen seventeen eighteen nineteen"""
TENS = "- - twenty thirty forty fifty sixty seventy eighty ninety"


def in_words(n):
    if n >= 100:
        return f"{in_words(n // 100)} hundred" + (f" {in_words(n % 100)}" if n % 100 else "")
    if n >= 20:
        return TENS.split()[n // 10] + (f"-{in_words(n % 10)}" if n % 10 else "")
    return SMALL.split()[n]


def sentence(n):
    return f"{n} is {in_words(n)}."


unseen = [647, 312, 85, 990, 158, 703]
numbers = np.random.choice(np.setdiff1d(range(1000), unseen), samples)
print(*map(sentence, numbers[:3]), sep="\n")

# %% [markdown]
# A network needs numbers, so each character is replaced by its place in an alphabet. Such a
# numbered piece of text is a **token**. Short lines are filled up with spaces. The target is the
# same line, moved on by one character, so every place in a line is an example to learn from.

# %%
alphabet = sorted(set("".join(map(sentence, range(1000)))))


def encode(texts):
    return np.array([[alphabet.index(c) for c in text.ljust(longest)] for text in texts])


lines = encode(map(sentence, numbers))
x, y = lines[:, :-1], lines[:, 1:]
print("input: ", x[0, :12])
print("target:", y[0, :12])

# %% [markdown]
# ## The model
#
# Token 20 is not twice as much as token 10, so the numbers mustn't be used as amounts. An
# **embedding** is a table with a learned vector for each token. After the LSTM, a Dense layer gives
# the probability of each next character. `clipnorm` shortens any gradient that is too long, as
# those of recurrent networks can suddenly be.

# %%
model = keras.Sequential(
    [
        keras.Input((None,), dtype="int32"),  # None stands for any length
        layers.Embedding(len(alphabet), 16),
        layers.LSTM(96, return_sequences=True),  # an output after every character
        layers.Dense(len(alphabet), activation="softmax"),
    ]
)
model.compile(keras.optimizers.Adam(0.01, clipnorm=1.0), "sparse_categorical_crossentropy")
history = model.fit(x, y, epochs=epochs, verbose=0)
print(f"The loss ends at {history.history['loss'][-1]:.3f}")

# %% [markdown]
# ## Writing
#
# A model that can guess the next character can write. We give it the start of a line, append its
# likeliest guess, and ask again. It has never read any of these six numbers.

# %%
for n in unseen:
    text = f"{n} is "
    while len(text) < longest and not text.endswith("."):
        guesses = model.predict_on_batch(encode([text])[:, :-1])
        text += alphabet[guesses[0, len(text) - 1].argmax()]
    print(text)

# %% [markdown]
# The loss can never reach 0, and the picture shows why. It has the probability that the model gave
# to each character before reading it. The digits come as a surprise, and the words don't.

# %%
texts = [sentence(n) for n in unseen]
tests = encode(texts)
chances = np.take_along_axis(model.predict_on_batch(tests[:, :-1]), tests[:, 1:, None], axis=-1)

figure, axes = plt.subplots(figsize=(9, 3), layout="constrained")
shades = np.full((len(texts), max(map(len, texts))), np.nan)
for row, text in enumerate(texts):
    shades[row, 1 : len(text)] = chances[row, : len(text) - 1, 0]
    for column, character in enumerate(text):
        axes.text(column, row, character, ha="center", va="center", family="monospace", size=13)
image = axes.imshow(shades, cmap="Reds_r", vmin=-0.6, vmax=1, aspect="auto")
figure.colorbar(image, label="probability").ax.set_ylim(0, 1)
axes.set_title("How well it foresaw each character")
axes.set_axis_off()
course.show(figure, "11_surprise")

# %% [markdown]
# ### Exercise: examples from one long text
#
# A book doesn't come in short lines. Cut an array of tokens into every possible window of `length`
# tokens that has a token after it, which is its target. For `[5, 6, 7, 8]` and a length of 2, the
# inputs are `[[5, 6], [6, 7]]` and the targets are `[7, 8]`.


# %%
def windows(tokens, length):
    """Return `inputs, targets`."""
    # BEGIN SOLUTION
    starts = range(len(tokens) - length)
    return np.array([tokens[n : n + length] for n in starts]), tokens[length:]
    # END SOLUTION


course.check(windows)

# %% [markdown]
# ### Exercise: perplexity
#
# Language models are compared by their **perplexity**, which is `exp` of the mean cross-entropy. A
# perplexity of 8 means that the model is as unsure as if it chose blindly among 8 tokens. `chances`
# holds the probability that a model gave to each token that really came. The text may be long.


# %%
def perplexity(chances):
    """Return one number, which is at least 1."""
    # BEGIN SOLUTION
    return np.exp(-np.mean(np.log(chances)))
    # END SOLUTION


course.check(perplexity)

# %% [markdown]
# ## Things to try
#
# - Put `SimpleRNN`, which has no gates, in the place of `LSTM`. Which part of a number does it
#   forget first?
# - Give the LSTM only 16 units.
