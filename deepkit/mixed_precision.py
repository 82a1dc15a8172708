"""Mixed precision: layers compute in 16 bits, while their weights stay float32."""

from deepkit.config import DTypePolicy, dtype_policy, set_dtype_policy
from deepkit.optimizers import LossScaleOptimizer

__all__ = [
    "DTypePolicy",
    "LossScaleOptimizer",
    "Policy",
    "dtype_policy",
    "global_policy",
    "set_dtype_policy",
    "set_global_policy",
]

Policy, global_policy, set_global_policy = DTypePolicy, dtype_policy, set_dtype_policy
