"""Teaching a small model to answer as a large one does (Hinton and others, 2015)."""

from deepkit.losses.distillation import DistillationLoss, FeatureDistillation, LogitsDistillation
from deepkit.models.distiller import Distiller
from deepkit.names.missing import explain_missing_names

__all__ = ["DistillationLoss", "Distiller", "FeatureDistillation", "LogitsDistillation"]

explain_missing_names(__name__)
