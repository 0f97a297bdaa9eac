"""From what a simulator returns to the numbers that are ranked."""

from hint_adaptive.readouts.missing import check_missing
from hint_adaptive.readouts.output import Output, check_readouts
from hint_adaptive.readouts.table import OutputTable, Recordings

__all__ = ["Output", "OutputTable", "Recordings", "check_missing", "check_readouts"]
