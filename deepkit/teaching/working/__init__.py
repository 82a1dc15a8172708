"""One training step with its working shown: `step.py` takes the numbers, the others write them."""
