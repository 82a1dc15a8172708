"""Why a model does not learn. `examination.py` says in which order the other files are asked."""
