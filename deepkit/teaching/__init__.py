"""What `model.diagnose` and `model.show_step` return."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from deepkit.teaching.diagnosis.report import Finding, Report
    from deepkit.teaching.working.blackboard import Working

__all__ = ["Finding", "Report", "Working"]

_HOMES = {
    "Finding": "diagnosis.report",
    "Report": "diagnosis.report",
    "Working": "working.blackboard",
}


def __getattr__(name: str) -> Any:
    """Import these on first use, since every model imports this package."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
