"""The steps of a run, one to a file. `step.py` says what a step is."""
