"""The walk over a fused group. `cpu/` spells it in LLVM's language, and `cuda/` in C."""
