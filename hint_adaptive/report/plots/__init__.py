"""Each picture, defined once for the page, the report and the notebook.

Matplotlib is loaded by the modules that draw, not by this one.
"""
