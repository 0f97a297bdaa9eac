"""The scientific models of the HINT paper. They need the `models` extra."""

from hint_adaptive.models.bap_dendrite import bap, bap_trace
from hint_adaptive.models.hay_soma import soma, soma_trace
from hint_adaptive.models.nmda_dendrite import nmda, nmda_trace
from hint_adaptive.models.npzd_column import npzd, npzd_trace

__all__ = ["bap", "bap_trace", "nmda", "nmda_trace", "npzd", "npzd_trace", "soma", "soma_trace"]
