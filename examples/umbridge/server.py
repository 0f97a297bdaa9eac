"""A cantilever behind the reference UM-Bridge server. Run: python server.py [PORT]"""

import functools
import sys

import umbridge
from aiohttp import web


class Beam(umbridge.Model):
    """The tip's deflection. Load and length interact; the sag of the support only adds."""

    def get_input_sizes(self, config):
        return [2, 1]

    def get_output_sizes(self, config):
        return [1]

    def supports_evaluate(self):
        return True

    def __call__(self, parameters, config):
        (load, length), (sag,) = parameters
        return [[load * length**3 / (3 * config.get("stiffness", 1.0)) + sag]]


def serve(models, port):
    # serve_models has no option for the address, and would listen on every interface.
    web.run_app = functools.partial(web.run_app, host="127.0.0.1")
    umbridge.serve_models(models, port)


if __name__ == "__main__":
    serve([Beam("beam")], int(sys.argv[1]) if len(sys.argv) > 1 else 4242)
