# %% tags=["script"]
import sys

# isort: split

# %% [markdown]
# # Lesson 14. Inside GPT-2
#
# GPT-2 is the transformer of lesson 12, grown large and trained on text from the web. All it does
# is score the next token. We use DistilGPT2, a smaller version with 6 blocks of 12 heads each.
#
# This lesson needs deepkit's `hub` extra, and downloads 353 MB the first time. The model has
# learned from the web as it is, so what it writes may be false or offensive.

# %%
import matplotlib.pyplot as plt
import numpy as np

from deepkit import course, hub, ops

model = hub.load("distilbert/distilgpt2")
tokenizer = model.tokenizer
count = 40  # how many tokens to write

# %% tags=["script"]
if "--quick" in sys.argv:
    count = 3

# %% [markdown]
# ## Tokens
#
# Single characters would make texts very long, and a list of whole words could never be complete.
# GPT-2's 50,257 tokens are in between: a common word is one token, and a rare one is spelled in
# pieces. A token usually includes the space before it.

# %%
inputs = model.preprocess("Mrs Vorlim met a dog. The dog bit Mrs Vor")
ids = inputs["input_ids"][0]
tokens = tokenizer.tokens(ids)
print(tokens)

# %% [markdown]
# ## The next token
#
# The model gives a score to every token that might come next, and softmax turns the scores into
# probabilities. We made up the name in that text, and yet the model knows how it goes on.

# %%
chances = ops.softmax(model(inputs)[0, -1]).numpy()
best = np.argsort(-chances)[:8]

figure, axes = plt.subplots(figsize=(6, 3), layout="constrained")
axes.barh([repr(token) for token in tokenizer.tokens(best)][::-1], chances[best][::-1], color="0.4")
axes.set(title="... The dog bit Mrs Vor", xlabel="probability of the next token", xscale="log")
course.show(figure, "14_next")

# %% [markdown]
# It must have looked the name up in the text itself. We search all the heads for two habits. One
# head always reads the token just before, so that each place learns what it follows. A later head
# can then find the place that followed "Vor" last time, and copy it. That is called an **induction
# head** (Olsson and others, 2022). In the second picture, look at the bottom row.

# %%
maps = model.attention_maps(inputs)[:, 0]  # (blocks, heads, the token that reads, the one read)
sequel = list(ids).index(ids[-1]) + 1
habits = {
    "reads the token before": np.diagonal(maps, -1, 2, 3).mean(axis=-1),
    "reads what came next last time": maps[:, :, -1, sequel],
}

figure, panels = plt.subplots(1, 2, figsize=(10, 4.8), layout="constrained")
for axes, (habit, strengths) in zip(panels, habits.items(), strict=True):
    block, head = np.unravel_index(strengths.argmax(), strengths.shape)
    image = axes.imshow(maps[block, head], cmap="Greys", vmin=0, vmax=1)
    axes.set_xticks(range(len(ids)), tokens, rotation=90)
    axes.set_yticks(range(len(ids)), tokens)
    axes.set(title=f"Block {block + 1}, head {head + 1}\n{habit}", xlabel="the token that is read")
panels[0].set_ylabel("the token that reads")
figure.colorbar(image, label="attention")
course.show(figure, "14_heads")

# %% [markdown]
# ## Writing
#
# To write is to choose a next token, again and again. Always taking the likeliest is called
# **greedy**, and it soon goes round in circles. Drawing lots by the probabilities gets out of them.
# The scores are first divided by a **temperature**: a low one favours the likely tokens, and a high
# one gives nonsense a chance.

# %%
prompt = "The best way to learn a new language is"
print("greedy:", repr(model.generate(prompt, count)))
for temperature in (0.9, 1.5):
    text = model.generate(prompt, count, temperature=temperature, top_p=0.95, seed=0)
    print(f"temperature {temperature}:", repr(text))

# %% [markdown]
# ### Exercise: temperature
#
# You have the probabilities of the next token, and not the scores that softmax made them from.
# Return the probabilities that it would have given if the scores had been divided by `temperature`.
# Softmax takes the exponential of each score, and then divides by the sum of those.


# %%
def with_temperature(chances, temperature):
    """Return new probabilities, which add up to 1."""
    # BEGIN SOLUTION
    powers = chances ** (1 / temperature)
    return powers / powers.sum()
    # END SOLUTION


course.check(with_temperature)

# %% [markdown]
# ### Exercise: only the likeliest
#
# Each of fifty thousand absurd tokens is unlikely, but together they are drawn quite often. *Top-k
# sampling* sets all but the `k` highest probabilities to 0, and scales the rest so that they add up
# to 1 again. Every token keeps its place in the array.


# %%
def keep_likeliest(chances, k):
    """Return new probabilities, of which `k` are above 0."""
    # BEGIN SOLUTION
    kept = np.where(chances >= np.sort(chances)[-k], chances, 0)
    return kept / kept.sum()
    # END SOLUTION


course.check(keep_likeliest)

# %% [markdown]
# ## Things to try
#
# - Write your own prompt, and try `top_k=5` in the place of `top_p`.
# - Load the larger `"openai-community/gpt2"`. Does it stay on the subject for longer?
