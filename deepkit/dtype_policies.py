"""Policies say in which dtype a layer keeps its weights, and in which it computes."""

from deepkit.configs.policies import DTypePolicy, deserialize, get, serialize
from deepkit.names.missing import explain_missing_names

__all__ = ["DTypePolicy", "FloatDTypePolicy", "deserialize", "get", "serialize"]

FloatDTypePolicy = DTypePolicy

explain_missing_names(__name__)
