"""The one way out for what deepkit has to say: to the screen, or to `logging`."""

from __future__ import annotations

import logging
import sys
from typing import Any, TextIO

from deepkit.core.world import world

_is_interactive = True


def ipython_shell() -> Any:
    """Return the running IPython, or None, without importing it. A notebook's has a `kernel`."""
    module = sys.modules.get("IPython")
    return module and module.get_ipython()


def showable(text: str, file: TextIO | None = None) -> str:
    """Spell out the characters that a console's encoding lacks, as Python does in errors."""
    encoding = getattr(file or sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def say(text: str, file: TextIO | None = None) -> None:
    """Print `text`, or log it if interactive logging is off. Of several processes, one logs."""
    if _is_interactive:
        print(showable(text, file), file=file, flush=True)
    elif not world().rank:
        logging.getLogger("deepkit").info(text)


def disable_interactive_logging() -> None:
    """Send progress, summaries and callbacks' messages to the logger "deepkit", and draw no bars.

    Their level is INFO, so they show after `logging.basicConfig(level=logging.INFO)`.
    """
    global _is_interactive
    _is_interactive = False


def enable_interactive_logging() -> None:
    """Print progress, summaries and callbacks' messages, as at first."""
    global _is_interactive
    _is_interactive = True


def is_interactive_logging_enabled() -> bool:
    """Say whether messages are printed, rather than logged.

    >>> deepkit.config.is_interactive_logging_enabled()
    True
    """
    return _is_interactive
