"""`deepkit mark`: from folders of notebooks to a table of marks."""
