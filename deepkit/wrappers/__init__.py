"""Models as scikit-learn estimators, for its pipelines and searches. Needs the extra `sklearn`."""

import importlib
from typing import TYPE_CHECKING, Any

from deepkit.names.missing import refuse_name

if TYPE_CHECKING:
    from deepkit.wrappers.estimators import SKLearnClassifier, SKLearnRegressor, SKLearnTransformer

__all__ = ["SKLearnClassifier", "SKLearnRegressor", "SKLearnTransformer"]


def __getattr__(name: str) -> Any:
    """Import scikit-learn only now, so that `from deepkit import *` works without it."""
    if name not in __all__:
        refuse_name(__name__, name)
    return getattr(importlib.import_module("deepkit.wrappers.estimators"), name)


def __dir__() -> list[str]:
    return __all__
