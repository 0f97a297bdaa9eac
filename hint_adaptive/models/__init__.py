"""The scientific models of the HINT paper. They need the `models` extra."""

from hint_adaptive.models.nmda_dendrite import nmda, nmda_trace

__all__ = ["nmda", "nmda_trace"]
