"""A file for each family: its architecture, and what its published files call each weight."""
