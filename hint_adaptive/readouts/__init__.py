"""From what a simulator returns to the numbers that are ranked."""

from hint_adaptive.readouts.table import Output, OutputTable

__all__ = ["Output", "OutputTable"]
