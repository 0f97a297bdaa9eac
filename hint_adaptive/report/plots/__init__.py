"""Each picture, defined once for the page, the report and the notebook.

Matplotlib is loaded by the modules that draw, not by this one.
"""

from hint_adaptive.errors import SpecError


class NothingToDrawError(SpecError):
    """The study has nothing that this figure could show. A page then leaves the figure out."""
