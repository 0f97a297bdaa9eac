"""Clusters on loopback, whose nodes come, and whose GPUs are only numbers."""

import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
EXAMPLES = Path(__file__).parents[2] / "examples"
CLUSTER = """
import pathlib, pytest, shutil, tempfile
from contextlib import closing
from hint_adaptive.errors import SimulatorError
from hint_adaptive.workers import pool as pools
from hint_adaptive.workers.startup import confined

def python(target, **keys):
    return as_backend(dict(kind="python", target=target, **keys))

def demand(resource):
    "As an autoscaler reads it."
    state = get_cluster_resource_state(GcsClient(cluster.address))
    return sum(x.count * x.request.resources_bundle.get(resource, 0) for x in state.pending_resource_requests)

with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as scratch, confined():
    import ray
    from ray._raylet import GcsClient
    from ray.autoscaler.v2.sdk import get_cluster_resource_state
    from ray.cluster_utils import Cluster

    os.environ.update(RAY_TMPDIR=scratch)
    cluster = Cluster(initialize_head=True, head_node_args=dict(include_dashboard=False, {head}))
    try:
{body}
        print("done")
    finally:
        ray.shutdown()
        cluster.shutdown()
"""


@pytest.fixture
def on_cluster(cluster_script):
    def run(head, source):
        body = textwrap.indent(textwrap.dedent(source), " " * 8)
        return cluster_script(CLUSTER.format(head=head, body=body))

    return run


def test_a_head_without_cpus_asks_for_the_workers_wanted_and_uses_the_nodes_that_come(on_cluster):
    source = """
        os.environ["RAY_NODE_TYPE_NAME"] = "small"  # As an autoscaler starts its nodes.
        model = python(lambda a, b: time.sleep(0.05) or a)
        with Pool(5, cluster.address) as pool:
            pool.probe(model)
            assert demand("CPU") == 0
            with closing(pool.runner(model, kit.study())) as runner:
                runner.submit(kit.job(100_000))
                kit.eventually(lambda: demand("CPU") == 5)
                cluster.add_node(num_cpus=2)
                kit.eventually(lambda: runner.width == runner.running == 2 and demand("CPU") == 3, 60)

                # A study that waits for another kind of node holds up no other.
                with closing(pool.runner(python(lambda a, b: a, gpus=1), kit.study())) as second:
                    second.submit(kit.job(1))
                    kit.eventually(lambda: demand("GPU") == 1)
                    runner.collect(0)
                    assert runner.collect(30) and runner.instances == 2
                    pools._NEW_NODE_SECONDS = 0
                    with pytest.raises(SimulatorError, match="no node has that much.*none came"):
                        second.collect(30)
            kit.eventually(lambda: demand("CPU") == demand("GPU") == 0)
    """
    on_cluster("num_cpus=0", source)


def test_a_second_gpu_study_waits_its_turn(on_cluster):
    source = """
        def model(a, b):
            while a == 0 and os.path.exists(hold):
                time.sleep(0.05)
            time.sleep(0.02)
            return float(os.environ["CUDA_VISIBLE_DEVICES"])

        hold = os.path.abspath("hold")
        gpu, broken = python(model, gpus=1), python(lambda x: x, gpus=1)
        with Pool(address=cluster.address) as pool, Pool(address=cluster.address) as other:
            first = pool.runner(gpu, kit.study())
            first.submit(kit.job(100_000, start=1))
            assert first.collect(60)
            pool.probe(gpu, ["a", "b"])
            with pytest.raises(SimulatorError, match="takes none of the parameters"):
                pool.probe(broken, ["a", "b"])
            with closing(pool.runner(gpu, kit.study())) as second:
                assert kit.run(second, 3).outputs["y"] == {0: 0, 1: 0, 2: 0}

            # One long run holds the GPU, against this pool's probe and another pool's study.
            pathlib.Path(hold).touch()
            first.submit(kit.job(1), urgent=True)
            kit.eventually(lambda: 0 in first.load().slow)
            pools._TURN_SECONDS = pools._QUIET_SECONDS = pools._LOST_NODE_SECONDS = 1
            pool.probe(gpu, ["a", "b"])
            third = other.runner(gpu, kit.study())
            third.submit(kit.job(2, start=1))
            kit.eventually(lambda: third.announced)
            assert not third.collect(3)
            first.close()
            assert not kit.finish(third, 2).failures
    """
    _, err = on_cluster("num_cpus=2, num_gpus=1", source)
    assert "waiting for its turn" in err


def test_the_files_of_every_kind_reach_a_node_that_lacks_them(on_cluster, tmp_path):
    for kind in ("sbml", "fmu", "petab"):
        shutil.copytree(EXAMPLES / kind, tmp_path / kind)
    subprocess.run(
        [sys.executable, "-m", "pythonfmu", "build", "-f", "tank.py"], cwd=tmp_path / "fmu", check=True
    )
    _write_network(tmp_path / "onnx")
    _write_program(tmp_path / "program")
    source = """
        import numpy as np
        from hint_adaptive.inputs import read_study
        from hint_adaptive.study.records import Job
        from hint_adaptive.study.spec import Study
        from hint_adaptive.workers import shipping

        def middle(runner, study):
            point = {name: np.array([(p.low + p.high) / 2]) for name, p in study.parameters.items()}
            runner.submit(Job(np.arange(1), point, np.ones(1, int)))
            made = kit.finish(runner, 1)
            assert made.outputs and not made.failures, made.failures
            return made.outputs

        read = {kind: read_study(f"{kind}/study.toml") for kind in ("sbml", "fmu")}
        cases = {kind: (each.backend, each.study) for kind, each in read.items()}
        problem = as_backend({"kind": "petab", "path": "petab/problem.yaml"})
        ranges = {name: bounds[:2] for name, bounds in problem.outline().ranges.items()}
        cases["petab"] = problem, Study(parameters=ranges)
        cases["onnx"] = as_backend({"kind": "onnx", "path": "onnx/net.onnx"}), kit.study()
        keys = {"command": ["program/run.py", "--scale=program/scale.txt"], "copy_files": ["program/mesh"]}
        cases["program"] = as_backend({"kind": "command", **keys}), kit.study()

        with Pool(address=cluster.address) as pool:
            for folder, (backend, study) in cases.items():
                with closing(pool.runner(backend, study)) as runner:
                    in_place = middle(runner, study)
                with closing(pool.runner(backend, study)) as runner:
                    shutil.move(folder, "elsewhere")
                    np.testing.assert_equal(middle(runner, study), in_place)
                shutil.move("elsewhere", folder)
            assert in_place == {"y": {0: 500 * 2 * 3 + 7}}

            # A node's own, older copy is not used.
            with closing(pool.runner(backend, study)) as runner:
                pathlib.Path("program/scale.txt").write_text("9")
                assert middle(runner, study) == in_place

            shipping.MOST_BYTES = 10
            with closing(pool.runner(backend, study)) as runner, pytest.raises(SimulatorError, match="over the limit"):
                shutil.rmtree("program")
                middle(runner, study)
    """
    on_cluster("num_cpus=1", source)


def _write_network(folder):
    import numpy as np
    import onnx
    from onnx import TensorProto, helper, numpy_helper

    folder.mkdir()
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "w"], ["y"])],
        "net",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, 2])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [None, 1])],
        [numpy_helper.from_array(np.array([[2], [3]], np.float32), "w")],
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, folder / "net.onnx", save_as_external_data=True, location="weights", size_threshold=0)


def _write_program(folder):
    (folder / "mesh/empty").mkdir(parents=True)
    (folder / "mesh/size").write_text("7")
    (folder / "scale.txt").write_text("2")
    (folder / "helper.py").write_text("FACTOR = 3")
    (folder / "run.py").write_text(
        f"#!{sys.executable}\n"
        "import json, os, sys, helper\n"
        "assert os.path.isdir('mesh/empty')\n"
        "scale, size = (int(open(name).read()) for name in (sys.argv[1].partition('=')[2], 'mesh/size'))\n"
        "a = json.load(open(sys.argv[2]))['a']\n"
        "json.dump({'y': a * scale * helper.FACTOR + size}, open(sys.argv[3], 'w'))"
    )
    (folder / "run.py").chmod(0o755)
