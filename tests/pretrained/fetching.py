"""Fills huggingface_hub's cache, where `hub.load` looks when DEEPKIT_OFFLINE is set."""

import functools

from huggingface_hub import snapshot_download

FILES = ["config.json", "generation_config.json", "model.safetensors", "preprocessor_config.json"]
FILES += ["tokenizer.json", "tokenizer_config.json", "vocab.*", "merges.txt", "*_tokens*.json"]


@functools.cache
def fetch(name):
    """Return a model's folder. If it can't be had, the test fails."""
    return snapshot_download(name, allow_patterns=FILES)
