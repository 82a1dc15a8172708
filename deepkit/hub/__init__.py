"""Pretrained models from Hugging Face, as ordinary models. `docs/hub.md` describes them."""

from deepkit.hub.loading import load
from deepkit.hub.model import PretrainedModel
from deepkit.hub.tokenizer import Tokenizer

__all__ = ["PretrainedModel", "Tokenizer", "load"]
