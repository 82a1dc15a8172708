"""The lessons are scripts: to search them for doctests would be to train every model."""

collect_ignore = ["lessons"]
