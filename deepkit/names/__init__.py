"""Names that deepkit lacks, or has moved: what to say, and where to look."""
