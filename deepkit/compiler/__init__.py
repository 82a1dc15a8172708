"""The compiler: `jit` traces a function, `passes` and `fusion` make a `plan`, and `cpu` runs it."""
