"""What `fit`, `evaluate` and `predict` do. Read `loop` and then `step`."""
