"""`deepkit.utils.pad_sequences`, at its older place."""

from deepkit.data.sequences import pad_sequences
from deepkit.names.missing import explain_missing_names

__all__ = ["pad_sequences"]

explain_missing_names(__name__)
