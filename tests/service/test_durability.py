import resource
import shutil
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import hint_adaptive as ha
from hint_adaptive.service.client import Client
from hint_adaptive.service.connection import UnreachableError
from hint_adaptive.service.documents import ConflictError
from tests.service.server import Server, eventually
from tests.service.trials import kill_repeatedly

ABC = dict.fromkeys("abc", (0, 1))


@pytest.fixture(scope="module")
def own_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("durability")) as server:
        yield server


@pytest.fixture
def victim(own_server):
    """A service that a test may starve or leave dead."""
    if own_server.process.poll() is not None:
        own_server.start()
    return own_server


def test_a_full_disk_pauses_a_study_and_loses_nothing(victim):
    client, unlimited = victim.client, resource.getrlimit(resource.RLIMIT_FSIZE)
    victim.attach("model", "def f(a, b, c): return a * b")
    client.create("study", "model", ABC, budget=None)
    eventually(lambda: client.status("study").evaluations)
    resource.prlimit(victim.process.pid, resource.RLIMIT_FSIZE, (0, unlimited[1]))
    paused = client.wait("study", 60)
    assert paused.state == "paused"
    assert "free some space" in paused.message
    assert client.rankings("study").evaluations == paused.evaluations
    with pytest.raises(ha.StoreError, match="cannot use"):
        client.resume("study")

    resource.prlimit(victim.process.pid, resource.RLIMIT_FSIZE, unlimited)
    client.set_budget("study", paused.evaluations + 500)
    client.resume("study")
    finished = client.wait("study", 60)
    assert (finished.state, finished.failures, finished.message) == ("finished", 0, None)
    assert ha.load(victim.state / "studies/study/study.hint").evaluations == paused.evaluations + 500


def test_kill_9_loses_nothing(victim):
    counts = kill_repeatedly(victim, rounds=3, seed=0, longest=0.5)
    assert 0 < counts[1] < counts[-1]
    # Whoever has the port next must not be sent the token.
    victim.kill()
    with pytest.raises(UnreachableError, match="no service is running"):
        Client(state=victim.state)


@pytest.mark.slow
def test_a_restart_keeps_every_state_and_a_damaged_store_stops_nothing_else(tmp_path):
    source = (
        "import os\ndef f(a, b, c):\n    assert 'HINT_ADAPTIVE_TOKEN' not in os.environ\n    return a * b"
    )
    with Server(tmp_path, environment={"HINT_ADAPTIVE_TOKEN": "chosen token"}) as server:
        assert server.token == "chosen token"
        server.attach("model", source)
        for name, budget in {"finished": 100, "paused": None, "running": None}.items():
            server.client.create(name, "model", ABC, budget=budget)
        eventually(lambda: server.client.status("paused").evaluations)
        before = [server.client.wait("finished"), server.client.pause("paused")]
        ranking = server.client.rankings("finished")
        events = server.client.events("running")
        shown = next(events).evaluations
        with ThreadPoolExecutor() as threads:
            hanging = f"import time\nopen({str(tmp_path / 'hanging')!r}, 'w')\ntime.sleep(1000)"
            attaching = threads.submit(server.attach, "hanging", hanging)
            eventually((tmp_path / "hanging").exists)
            server.process.terminate()
            assert all(event.evaluations >= shown for event in events)
            assert isinstance(attaching.exception(60), ha.SimulatorError)
        server.process.wait(60)
        assert server.stop() == 0

        shutil.rmtree(tmp_path / "models")
        studies = server.state / "studies"
        for name, file in {"bad store": "study.hint", "bad record": "study.json"}.items():
            path = shutil.copytree(studies / "finished", studies / name) / file
            path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
        (server.state / "simulators/bad.json").write_text("{")
        client = server.start().client

        assert [simulator.name for simulator in client.simulators()] == ["model"]
        assert [client.status("finished"), client.status("paused")] == before
        assert client.rankings("finished") == ranking
        resumed = client.status("running")
        assert resumed.evaluations >= shown
        eventually(lambda: client.status("running").evaluations > resumed.evaluations)
        assert client.status("running").failures == 0
        for name, file in {"bad store": "study.hint", "bad record": "study.json"}.items():
            assert client.status(name).state == "failed"
            assert file in client.status(name).message
            with pytest.raises(ConflictError, match="cannot be opened"):
                client.rankings(name)
            client.delete(name)
        assert sorted(path.name for path in studies.iterdir()) == ["finished", "paused", "running"]
    assert "Traceback" not in server.log.read_text()


@pytest.mark.slow
def test_the_service_exits_when_its_raylet_dies_and_no_run_is_blamed(tmp_path):
    with Server(tmp_path, workers=1) as server:
        server.attach("model", "import time\ndef f(a, b, c): return time.sleep(0.002) or a * b")
        server.client.create("study", "model", ABC, budget=None)
        shown = eventually(lambda: server.client.status("study").evaluations)
        [raylet] = [x for x in psutil.Process(server.process.pid).children() if x.name() == "raylet"]
        raylet.kill()
        assert server.process.wait(60) == 75
        assert "Ray's raylet died of signal 9" in server.log.read_text()
        server.stop()

        server.arguments[-1] = "0"
        client = server.start().client
        eventually(lambda: client.status("study").evaluations > shown + 200)
        assert (client.status("study").state, client.status("study").failures) == ("running", 0)
    assert "Traceback" not in server.log.read_text()
