"""The `Report` and its views. It imports nothing, so that a client can print a ranking without the analysis."""
