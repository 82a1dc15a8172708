"""How much a file may ask for, and the reader of JSON that holds it to that."""

from __future__ import annotations

import contextlib
import json
import math
from contextlib import AbstractContextManager
from typing import Any

from deepkit.configs.registry import Config
from deepkit.core.budget import Budget, current_budget, within

FORMAT = 1  # of what deepkit adds to Keras' files
MAX_DEPTH = 120  # of lists and dicts in a config, and of groups in an HDF5 file
MAX_JSON_BYTES = 2**28
_ALWAYS_ALLOWED = 2**28
_MAX_EXPANSION = 100


def allowed_bytes(file_size: int) -> int:
    """Return the most that a file of this size may unpack to."""
    return _ALWAYS_ALLOWED + _MAX_EXPANSION * file_size


def budget(weights_size: float, config_size: int) -> AbstractContextManager[None]:
    """Limit what making a model may cost, given the bytes saved for its weights and its config."""
    if current_budget.get() is not None:  # the caller has chosen
        return contextlib.nullcontext()
    largest = 2**27 + 4 * (config_size if weights_size == math.inf else config_size + weights_size)
    return within(Budget(2**24 + 4 * weights_size, largest, ops=2**18 + 4 * config_size))


def trusting(is_trusted: bool = True) -> AbstractContextManager[None]:
    """Lift the budget for a file that the user vouches for."""
    return within(Budget(math.inf, math.inf, math.inf) if is_trusted else None)


def check_format(number: Any) -> None:
    if number > FORMAT:
        raise ValueError(f"A later deepkit wrote it, in format {number}. Upgrade to open it.")


def check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        parts = (each.values() if isinstance(each, dict) else each for each in level)
        level = [x for part in parts for x in part if isinstance(x, (dict, list, tuple))]
        if not level:
            return
    raise _too_deep()


def _too_deep() -> ValueError:
    return ValueError(f"The config is nested more than {MAX_DEPTH} levels deep.")


def parse(text: str | bytes) -> Config:
    """Return the dict that JSON text holds."""
    if len(text) > MAX_JSON_BYTES:
        raise ValueError(f"The config is larger than {MAX_JSON_BYTES >> 20} MiB.")
    try:
        value = json.loads(text)
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise ValueError(f"The config isn't valid JSON ({error}).") from None
    if not isinstance(value, dict):
        raise ValueError(f"The config must be a dict, but is of type {type(value).__name__}.")
    check_depth(value)
    return value
