"""Lesson 14. GPT-2 is lesson 12's transformer, grown large and trained on the web.

All it does is score the next token. Writing is choosing one, again and again. Try your own prompt,
other temperatures, or the larger "openai-community/gpt2".
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from deepkit import hub, ops

count = 3 if "--quick" in sys.argv else 40
model = hub.load("distilbert/distilgpt2")
tokenizer = model.tokenizer

# The likeliest token each time soon goes round in circles. Drawing lots gets out of them, but
# the higher the temperature, the more often it draws nonsense.
prompt = "The best way to learn a new language is"
print("greedy:", repr(model.generate(prompt, count)))
for temperature in (0.9, 1.5):
    text = model.generate(prompt, count, temperature=temperature, top_p=0.95, seed=0)
    print(f"temperature {temperature}:", repr(text))

# Nobody has heard of this name, yet the model knows how it goes on: it looks up what came after
# the same token before. Heads that do so are called induction heads (Olsson et al., 2022).
inputs = model.preprocess("Mrs Vorlim met a dog. The dog bit Mrs Vor")
ids = inputs["input_ids"][0]
tokens = tokenizer.tokens(ids)
chances = ops.softmax(model(inputs)[0, -1]).numpy()
best = np.argsort(-chances)[:8]

maps = model.attention_maps(inputs)[:, 0]  # (blocks, heads, the token that reads, the one read)
sequel = list(ids).index(ids[-1]) + 1
interests = {
    "reads the token before": np.diagonal(maps, -1, 2, 3).mean(axis=-1),
    "reads what came next last time": maps[:, :, -1, sequel],
}

figure, (bars, *squares) = plt.subplots(
    1, 3, figsize=(13, 4.6), width_ratios=[1, 1.6, 1.6], layout="constrained"
)
bars.barh([repr(token) for token in tokenizer.tokens(best)][::-1], chances[best][::-1])
bars.set(title="The next token", xlabel="probability", xscale="log")
for axes, (habit, strengths) in zip(squares, interests.items(), strict=True):
    block, head = np.unravel_index(strengths.argmax(), strengths.shape)
    image = axes.imshow(maps[block, head], cmap="Blues", vmin=0, vmax=1)
    axes.set_xticks(range(len(ids)), tokens, rotation=90)
    axes.set_yticks(range(len(ids)), tokens)
    axes.set(title=f"Block {block + 1}, head {head + 1}\n{habit}", xlabel="the token that is read")
squares[0].set_ylabel("the token that reads")
figure.colorbar(image, label="attention")
figure.savefig("14_gpt2.png")
