"""The Python state that a function can reach: finding it, and noticing when it has changed."""
