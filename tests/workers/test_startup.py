"""Each test starts Ray in a process of its own, as a user's script would."""

import os
import signal
from pathlib import Path

import psutil
import pytest


def started(process):
    """The script's processes and Ray's folder, once it says that it is ready."""
    assert process.stdout.readline() == "ready\n", process.communicate(timeout=30)[1]
    family = psutil.Process(process.pid).children(recursive=True)
    folder = next(Path(p.cmdline()[-1]) for p in family if "ray_cleanup" in " ".join(p.cmdline()))
    assert folder.is_dir()
    return family, folder


def test_the_embedded_ray_is_private_and_ctrl_c_ends_it_cleanly(kit, script, tmp_path):
    source = """
        import ray
        def model(a, b):
            print("noise")
            time.sleep(0.01)
            return a

        def first():
            with open_runner(as_backend(model), kit.study(), 1) as runner:
                assert not kit.run(runner, 3).failures

        before = dict(os.environ), signal.getsignal(signal.SIGTERM)
        thread = threading.Thread(target=first)
        thread.start()
        thread.join()
        node = ray.get_runtime_context().get_node_id()
        with open_runner(as_backend(model), kit.study(), 3) as runner:
            assert runner.width == 3 and node == ray.get_runtime_context().get_node_id()
            assert before == (dict(os.environ), signal.getsignal(signal.SIGTERM))
            runner.submit(kit.job(100_000))
            kit.eventually(lambda: runner.running == 3, 60)
            try:
                print("ready")
                time.sleep(100)
            except KeyboardInterrupt:
                print(kit.finish(runner, 100_000 - len(runner.recall())).failures)
    """
    with script(source) as process:
        family, folder = started(process)
        commands = [" ".join(member.cmdline()) for member in family]
        assert not any(word.endswith("dashboard.py") for command in commands for word in command.split())
        listeners = {
            connection.laddr.ip.removeprefix("::ffff:")
            for member in [psutil.Process(process.pid), *family]
            for connection in member.net_connections()
            if connection.status == psutil.CONN_LISTEN
        }
        assert listeners and listeners <= {"127.0.0.1", "::1"}
        control = next(member for member in family if member.name() == "gcs_server").environ()
        assert control["RAY_AUTH_MODE"] == "token" and len(control["RAY_AUTH_TOKEN"]) == 64
        os.killpg(process.pid, signal.SIGINT)
        assert process.communicate(timeout=60) == ("{}\n", "") and process.returncode == 0
    kit.eventually(lambda: not any(kit.alive(member.pid) for member in family), 5)
    assert not folder.exists() and not (tmp_path / ".ray").exists()


def test_nothing_outlives_kill_9(kit, script):
    source = """
        import subprocess
        def model(a, b):
            stray = subprocess.Popen(["sleep", "100"], start_new_session=True)
            open("running", "w").close()
            stray.wait()

        with open_runner(as_backend(model), kit.study(), 1) as runner:
            runner.submit(kit.job(1))
            kit.eventually(lambda: os.path.exists("running"))
            print("ready")
            time.sleep(100)
    """
    with script(source) as process:
        family, folder = started(process)
        assert "sleep" in [member.name() for member in family]
    kit.eventually(lambda: not folder.exists() and not any(kit.alive(member.pid) for member in family), 15)


@pytest.mark.slow
def test_a_cluster_gets_the_code_uses_both_nodes_and_survives_losing_one(cluster_script):
    source = """
        import pathlib, shutil, tempfile
        from hint_adaptive.workers.startup import confined

        folder = pathlib.Path("source")
        folder.mkdir()
        (folder / "where.py").write_text("import os\\nnode = int(os.environ['NODE'])")
        (folder / "model.py").write_text(
            "import time\\ndef f(a, b):\\n    import where\\n    time.sleep(0.05)\\n    return where.node"
        )
        backend = as_backend("source/model.py:f")
        shutil.rmtree(folder)
        with tempfile.TemporaryDirectory(dir="/tmp") as scratch, confined():
            import ray
            from ray.cluster_utils import Cluster

            os.environ.update(RAY_TMPDIR=scratch, NODE="1")
            cluster = Cluster(initialize_head=True, head_node_args={"include_dashboard": False})
            try:
                os.environ["NODE"] = "2"
                second = cluster.add_node()
                with Pool(address=cluster.address) as pool:
                    runner = pool.runner(backend, kit.study())
                    assert runner.width == 2
                    runner.submit(kit.job(100_000))
                    nodes, kinds, back = set(), set(), 0
                    while not kinds:
                        for results in runner.collect(1):
                            nodes |= set(results.outputs.get("y", ()))
                            kinds |= {failure.kind for failure in results.failures}
                            back += len(results.runs)
                        if nodes == {1, 2} and second:
                            second = cluster.remove_node(second, allow_graceful=False)
                    assert kinds == {"lost"}
                    kit.finish(runner, 100_000 - len(runner.recall()) - back)
                    assert set(kit.run(runner, 10).outputs["y"].values()) == {1}
                assert ray.is_initialized()
                kit.eventually(lambda: ray.available_resources().get("CPU") == 1)
                print("done")
            finally:
                ray.shutdown()
                cluster.shutdown()
    """
    cluster_script(source)


@pytest.mark.slow
def test_a_dead_raylet_is_named_and_the_next_study_gets_a_new_ray(script):
    source = """
        import psutil, pytest
        from hint_adaptive.errors import SimulatorError
        backend = as_backend(lambda a, b: time.sleep(0.01) or a)
        with open_runner(backend, kit.study(), 1) as runner:
            runner.submit(kit.job(100_000))
            kit.eventually(lambda: runner.collect(1), 60)
            [raylet] = [x for x in psutil.Process().children() if x.name() == "raylet"]
            raylet.kill()
            with pytest.raises(SimulatorError, match="raylet died of signal 9"):
                while True:
                    assert not any(results.failures for results in runner.collect(1))
        with open_runner(backend, kit.study(), 1) as runner:
            assert not kit.run(runner, 3).failures
    """
    with script(source) as process:
        errors = process.communicate(timeout=100)[1]
        assert process.returncode == 0, errors
