"""Defaults for the whole process, as in `keras.config`. They affect what is made afterwards."""

from __future__ import annotations

import os
from typing import Any

from deepkit.configs import policies
from deepkit.configs.arguments import data_format_of, integer, number
from deepkit.configs.policies import DTypePolicy
from deepkit.core.dtypes import as_dtype, is_float, is_half
from deepkit.core.watched import defaults
from deepkit.messages import (
    disable_interactive_logging,
    enable_interactive_logging,
    is_interactive_logging_enabled,
)
from deepkit.names.missing import explain_missing_names

__all__ = [
    "DTypePolicy",
    "backend",
    "disable_flash_attention",
    "disable_interactive_logging",
    "disable_traceback_filtering",
    "dtype_policy",
    "enable_flash_attention",
    "enable_interactive_logging",
    "enable_traceback_filtering",
    "epsilon",
    "floatx",
    "image_data_format",
    "is_flash_attention_enabled",
    "is_interactive_logging_enabled",
    "is_traceback_filtering_enabled",
    "max_epochs",
    "max_steps_per_epoch",
    "set_dtype_policy",
    "set_epsilon",
    "set_floatx",
    "set_image_data_format",
    "set_max_epochs",
    "set_max_steps_per_epoch",
]


def backend() -> str:
    """Return "deepkit", which is its own back end."""
    return "deepkit"


def epsilon() -> float:
    """Return the guard against dividing by zero and taking its logarithm: 1e-7 at first."""
    return defaults.epsilon


def set_epsilon(value: float) -> None:
    """Set the guard that losses, metrics and constraints use, and that `epsilon=None` means."""
    defaults.epsilon = number("value", value, 0, 0.5)


def max_epochs() -> int | None:
    """Return the number of epochs at which every `fit` ends, or None."""
    return defaults.max_epochs


def set_max_epochs(max_epochs: int | None) -> None:
    """End every `fit` after so many epochs, to try a script out quickly. None lifts the limit."""
    defaults.max_epochs = None if max_epochs is None else integer("max_epochs", max_epochs)


def max_steps_per_epoch() -> int | None:
    """Return the number of batches at which every epoch and evaluation ends, or None."""
    return defaults.max_steps_per_epoch


def set_max_steps_per_epoch(max_steps_per_epoch: int | None) -> None:
    """End every epoch and evaluation after so many batches. None lifts the limit."""
    steps = max_steps_per_epoch
    defaults.max_steps_per_epoch = None if steps is None else integer("max_steps_per_epoch", steps)


def floatx() -> str:
    """Return the dtype of layers, losses and new tensors that are given none."""
    return as_dtype(None).name


def set_floatx(value: Any) -> None:
    """Make "float32", "float64", "float16" or "bfloat16" the default dtype."""
    if not is_float(as_dtype(value)):
        raise ValueError(f'The default dtype is one of floats, such as "float32", not {value!r}.')
    defaults.dtype = as_dtype(value)


def image_data_format() -> str:
    """Return where images keep their channels: "channels_last" or "channels_first"."""
    return data_format_of(None)


def set_image_data_format(data_format: str) -> None:
    """Set what `image_data_format()` returns."""
    defaults.data_format = data_format_of(data_format)


def dtype_policy() -> DTypePolicy:
    """Return the policy of layers that are given no `dtype`."""
    return policies.get(None)


def set_dtype_policy(policy: DTypePolicy | str) -> None:
    """Choose the policy of layers made from now on. "float32" and "float64" set `floatx()` too.

    >>> deepkit.config.set_dtype_policy("mixed_bfloat16")
    >>> layers.Dense(2)(np.ones((1, 3))).dtype.name
    'bfloat16'
    >>> deepkit.config.set_dtype_policy("float32")
    """
    chosen = policies.get(policy)
    if is_half(as_dtype(chosen.compute_dtype)):
        defaults.policy = chosen.name
    else:
        set_floatx(chosen.name)
        defaults.policy = None


_flash_attention: bool | None = None


def enable_flash_attention() -> None:
    """Allow a flash kernel for attention, as at first. As in Keras, this demands none.

    deepkit has no such kernel, so attention is computed by its formula, as in Keras on a CPU.
    `flash_attention=True`, which does demand one, raises.
    """
    global _flash_attention
    _flash_attention = None


def disable_flash_attention() -> None:
    """Forbid a flash kernel for attention. The numbers stay the same, as deepkit has none."""
    global _flash_attention
    _flash_attention = False


def is_flash_attention_enabled() -> bool | None:
    """Return False if it is forbidden, and None if it is only allowed: never True, as in Keras."""
    return _flash_attention


def disable_traceback_filtering() -> None:
    """Keep deepkit's own frames in tracebacks, as `DEEPKIT_TRACEBACK=full` does."""
    os.environ["DEEPKIT_TRACEBACK"] = "full"


def enable_traceback_filtering() -> None:
    """Leave deepkit's own frames out of the errors that it explains, as at first."""
    os.environ.pop("DEEPKIT_TRACEBACK", None)


def is_traceback_filtering_enabled() -> bool:
    """Say whether deepkit's own frames are left out of tracebacks."""
    return os.environ.get("DEEPKIT_TRACEBACK") != "full"


explain_missing_names(__name__)
