"""Continuing prompts, a token at a time."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from deepkit.hub.decoder import Decoder
from deepkit.hub.sampling import Sampler

if TYPE_CHECKING:
    from deepkit.hub.model import PretrainedModel


def generate(
    model: PretrainedModel, prompts: Any, count: int, sampler: Sampler, stops: Collection[int]
) -> Any:
    """Return the prompts with up to `count` more tokens, in the form in which they came."""
    if isinstance(prompts, Mapping):
        ids = np.asarray(prompts["input_ids"])
        masks = np.asarray(prompts.get("attention_mask", np.ones_like(ids)))
        prompts = [row[mask != 0] for row, mask in zip(ids, masks, strict=True)]
    is_array = getattr(prompts, "ndim", 0) == 2
    items = [prompts] if isinstance(prompts, str) or not np.iterable(prompts) else list(prompts)
    is_text = all(isinstance(each, str) for each in items)
    if not is_text and any(isinstance(each, str) for each in items):
        raise ValueError("The prompts must all be texts, or all be token ids.")
    is_one = isinstance(prompts, str) or not (is_text or np.ndim(items[0]))
    if not items:
        return []
    if not is_text:
        rows = _continued(
            model, [*map(_as_ids, [items] if is_one else items)], count, sampler, stops
        )
        if is_array:
            longest = max(map(len, rows))
            return np.array([row + row[-1:] * (longest - len(row)) for row in rows], "int32")
        found: list[Any] = [np.array(row, "int32") for row in rows]
    else:
        if (tokenizer := model.tokenizer) is None:
            raise ValueError(f"{model.name!r} came without a tokenizer, so give it token ids.")
        # In training, each text began after the end of another.
        starts = [tokenizer.encode(text) or list(model.end_tokens or ())[:1] for text in items]
        rows = _continued(model, starts, count, sampler, stops)
        news = [
            [n for n in row[len(s) :] if n not in stops]
            for s, row in zip(starts, rows, strict=True)
        ]
        found = [
            x + tokenizer.decode(new, keep_special=True) for x, new in zip(items, news, strict=True)
        ]
    return found[0] if is_one else found


def _as_ids(prompt: Any) -> list[int]:
    ids = np.asarray(prompt)
    if ids.ndim != 1 or (ids.size and ids.dtype.kind not in "iu"):
        raise ValueError(f"A prompt is a text or a row of token ids, but got {prompt!r:.60}.")
    return ids.tolist()


def _continued(
    model: PretrainedModel,
    prompts: list[list[int]],
    count: int,
    sampler: Sampler,
    stops: Collection[int],
) -> list[list[int]]:
    longest, limit = max(map(len, prompts)), model.get_layer("positions").limit  # type: ignore[attr-defined]
    known = model.get_layer("token_embedding").input_dim  # type: ignore[attr-defined]
    if not all(prompts) or not all(0 <= token < known for row in prompts for token in row):
        raise ValueError(f"Each prompt needs at least one token, with ids from 0 to {known - 1}.")
    if longest + count > limit:
        raise ValueError(
            f"The model's context is {limit} tokens, but the prompt has {longest} and "
            f"`max_new_tokens` is {count}. Shorten the prompt, or ask for fewer."
        )
    decoder = Decoder(model, len(prompts), longest + count)
    rows, unread = [list(row) for row in prompts], list(prompts)
    for _ in range(count):
        for n, scores in enumerate(decoder.read(unread)):
            if unread[n]:
                rows[n].append(token := sampler(scores))
                unread[n] = [] if token in stops else [token]
        if not any(unread):
            break
    return rows
