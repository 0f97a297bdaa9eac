"""Serves the example's model and an awkward one. Arguments: the example's folder, and a port."""

import sys

sys.path.insert(0, sys.argv[1])
from server import Beam, serve


class Awkward(Beam):
    def get_input_sizes(self, config):
        return [2]

    def get_output_sizes(self, config):
        return [1, 3]

    def __call__(self, parameters, config):
        a, b = parameters[0]
        if a < 0:
            raise ValueError("a is negative")
        return [[a if a else float("nan")], [b, float("-inf"), config.get("seed", 0)]]


serve([Beam("beam"), Awkward("awkward")], int(sys.argv[2]))
