import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hint_adaptive as ha
from tests.service.server import Server, eventually

MODEL = """
import time

def f(a, b, c):
    import where

    time.sleep(0.005)
    return {"y": a * b + c, "node": where.node}
"""


@pytest.fixture
def cluster(tmp_path):
    # With this file in its home folder, even a dashboard started by mistake would contact nothing.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    with subprocess.Popen(
        [sys.executable, "-P", Path(__file__).with_name("cluster.py")],
        env=os.environ | {"HOME": str(tmp_path)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        yield process


@pytest.mark.slow
def test_a_study_uses_both_nodes_and_finishes_after_one_is_removed(cluster, tmp_path):
    address, environment = json.loads(cluster.stdout.readline())
    with Server(tmp_path, None, ["--ray-address", address], environment | {"HOME": str(tmp_path)}) as server:
        client = server.client
        assert client.info().workers == 2
        (source := tmp_path / "source").mkdir()
        (source / "model.py").write_text(MODEL)
        (source / "where.py").write_text("import os\nnode = int(os.environ['NODE'])")
        with pytest.raises(ha.SimulatorError, match="no node has that much"):
            client.attach("greedy", {"kind": "python", "target": f"{source}/model.py:f", "gpus": 8})
        client.attach("model", f"{source}/model.py:f")
        shutil.rmtree(source)
        client.create("study", "model", dict.fromkeys("abc", (0, 1)), budget=None)

        def nodes():
            outputs = ha.load(server.state / "studies/study/study.hint").evidence.outputs
            return set(outputs["node"].values.tolist()) if outputs else set()

        eventually(lambda: nodes() >= {1, 2})
        print(file=cluster.stdin, flush=True)
        assert cluster.stdout.readline() == "removed\n"
        budget = client.status("study").evaluations + 400
        client.set_budget("study", budget)
        status = client.wait("study", 120)
        assert (status.state, status.evaluations, status.leaders) == ("finished", budget, [("a", "b")])
        assert {group.kind for group in client.failures("study").groups} <= {"lost"}
    assert cluster.poll() is None
