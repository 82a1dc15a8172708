"""A functional model, together with what its publisher says of its inputs and outputs."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from deepkit.configs.arguments import integer
from deepkit.configs.configurable import saved_extras
from deepkit.configs.registry import Config
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.errors import short_traceback
from deepkit.hub import generation
from deepkit.hub.images import ImageSteps
from deepkit.hub.sampling import Sampler
from deepkit.hub.tokenizer import Tokenizer
from deepkit.layers import MultiHeadAttention
from deepkit.models import configs
from deepkit.models.model import Model


class PretrainedModel(Model, unwatched="attention_maps generate labels preprocess tokenizer"):
    """What `hub.load` returns: a functional `Model` that knows how its data are prepared.

    `labels` names its classes in order, and `tokenizer` is a text model's `Tokenizer`; either may
    be None. `end_tokens` are the ids at which GPT-2 stops writing. All of it is kept in ".keras"
    files.

    >>> model = deepkit.hub.load("timm/resnet18.a1_in1k")  # doctest: +SKIP
    >>> model.labels[model.predict(model.preprocess("cat.jpg")).argmax()]  # doctest: +SKIP
    'tabby, tabby cat'
    """

    def __init__(
        self,
        inputs: Nest,
        outputs: Nest,
        name: str | None = None,
        *,
        labels: Sequence[str] | None = None,
        tokenizer: Config | None = None,
        image_steps: Config | None = None,
        end_tokens: Sequence[int] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(inputs, outputs, name, **kwargs)
        self.labels = None if labels is None else list(labels)
        self.tokenizer = None if tokenizer is None else Tokenizer(**tokenizer)
        self.end_tokens = None if end_tokens is None else list(end_tokens)
        self._image_steps = None if image_steps is None else ImageSteps(**image_steps)

    @short_traceback
    def preprocess(self, data: Any) -> Any:
        """Return the model's inputs for pictures or texts, one or a list, as a batch.

        Pictures are paths, Pillow images or arrays from 0 to 255, and are resized, cropped and
        standardized by Pillow exactly as the publisher's code does. Tensors and placeholders go
        through the same steps as ops, without rounding to bytes, so this also works in
        `Dataset.map` and in a functional model. Texts go through `tokenizer`.
        """
        if (steps := self._image_steps or self.tokenizer) is None:
            raise ValueError(
                f"{self.name!r} came without preprocessor_config.json or a tokenizer's files. Put "
                "them beside its config.json, or prepare the inputs yourself."
            )
        return steps(data)

    @short_traceback
    def attention_maps(self, inputs: Nest) -> np.ndarray:
        """Return how much each token reads from each: `(blocks, batch, heads, readers, read)`.

        Each row sums to 1. A picture's tokens are the class token, then its patches row by row.
        """
        maps = [each.output[1] for each in self.layers if isinstance(each, MultiHeadAttention)]
        if not maps:
            raise ValueError(f"{self.name!r} has no attention. `plots.grad_cam` explains it.")
        return np.stack(nest.leaves(Model(self.input, maps, self.name)(inputs, training=False)))

    @short_traceback
    def generate(
        self,
        prompts: Any,
        max_new_tokens: int = 20,
        *,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        stop_at_end: bool = True,
    ) -> Any:
        """Continue a text, a row of token ids, or a list of either. The result includes the prompt.

        By default each token is the likeliest. With any of `temperature`, `top_k` and `top_p`, it
        is drawn from `softmax(logits / temperature)`, among the `top_k` likeliest and, of those,
        the fewest that have the share `top_p`. With `stop_at_end`, one of `end_tokens` ends a text;
        ids include it, and it fills up the rows of a 2-D array.

        >>> model = deepkit.hub.load("openai-community/gpt2")  # doctest: +SKIP
        >>> model.generate("One, two, three,", 4)  # doctest: +SKIP
        'One, two, three, four, five,'
        """
        if self.end_tokens is None:
            raise TypeError(f"{self.name!r} doesn't predict the next token. Only GPT-2 generates.")
        count = integer("max_new_tokens", max_new_tokens, 0)
        sampler = Sampler(temperature, top_k, top_p, seed)
        return generation.generate(
            self, prompts, count, sampler, self.end_tokens if stop_at_end else ()
        )

    def get_config(self) -> Config:
        return super().get_config() | {
            "labels": self.labels,
            "tokenizer": self.tokenizer and self.tokenizer.get_config(),
            "image_steps": self._image_steps and dataclasses.asdict(self._image_steps),
            "end_tokens": self.end_tokens,
        }


@saved_extras.register
def _extras(model: PretrainedModel) -> Config:
    """Other functional models are saved as Keras' "Functional". This one keeps its own name."""
    renaming = ("module", "class_name", "registered_name")
    return {key: x for key, x in configs.model_extras(model).items() if key not in renaming}
