"""A script that runs a two-node Ray on loopback. A line on its input removes a node; the end stops it."""

import json
import os
import sys
import tempfile
from contextlib import suppress

import psutil

from hint_adaptive.workers.startup import confined

with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as scratch, confined():
    from ray.cluster_utils import Cluster

    os.environ.update(RAY_TMPDIR=scratch, NODE="1")
    # Ray takes 15 s to give up on a node. The workers' own test of a cluster waits that out.
    os.environ.update(RAY_health_check_period_ms="200", RAY_health_check_initial_delay_ms="0")
    cluster = Cluster(initialize_head=True, head_node_args={"include_dashboard": False})
    family = []
    try:
        os.environ["NODE"] = "2"
        second = cluster.add_node()
        environment = {name: value for name, value in os.environ.items() if name.startswith("RAY_")}
        print(json.dumps([cluster.address, environment]), flush=True)
        for _ in sys.stdin:
            family += psutil.Process().children(recursive=True)
            cluster.remove_node(second, allow_graceful=False)
            print("removed", flush=True)
    finally:
        family += psutil.Process().children(recursive=True)
        cluster.shutdown()
        for member in family:  # The agents of a node that was killed linger.
            with suppress(psutil.Error):
                member.kill()
