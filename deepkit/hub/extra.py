"""The libraries of the `hub` extra. They load on first use, so a saved model opens without them."""

from __future__ import annotations

import importlib
from typing import Any


def library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ImportError(
            f"deepkit.hub needs {name}. Install it with `pip install huggingface_hub safetensors "
            "'tokenizers<1'`, or in deepkit's folder with `pip install '.[hub]'`."
        ) from error
