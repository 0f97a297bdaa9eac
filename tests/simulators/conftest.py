import importlib.util
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="session")
def example(tmp_path_factory):
    """Copies an example's folder, so that whatever is built there stays out of the source."""

    def copy(name):
        return shutil.copytree(EXAMPLES / name, tmp_path_factory.mktemp(name) / "an example")

    return copy


@pytest.fixture(scope="session")
def reactor(example):
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    folder = example("command")
    subprocess.run(["cc", "-O2", "-o", "reactor", "reactor.c", "-lm"], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="session")
def tank(example):
    pytest.importorskip("fmpy")
    pytest.importorskip("pythonfmu")
    folder = example("fmu")
    subprocess.run([sys.executable, "-m", "pythonfmu", "build", "-f", "tank.py"], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="session")
def network(example):
    if not importlib.util.find_spec("roadrunner"):
        pytest.skip("libroadrunner is not installed")
    return example("sbml")


@pytest.fixture(scope="session")
def plugin(example):
    pytest.importorskip("hatchling")
    pytest.importorskip("pip")
    folder = example("plugin")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    install = [sys.executable, "-m", "pip", "install", "--quiet", *offline, "--target", "site", "."]
    subprocess.run(install, cwd=folder, check=True)
    return folder


@pytest.fixture(scope="session")
def umbridge_url():
    """The reference server, on loopback, with the example's model and some awkward ones."""
    pytest.importorskip("umbridge")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    script = Path(__file__).parent / "data" / "umbridge_models.py"
    arguments = [sys.executable, "-B", script, EXAMPLES / "umbridge", str(port)]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while True:
                assert server.poll() is None, "the server did not start"
                with socket.socket() as client:
                    if client.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()
