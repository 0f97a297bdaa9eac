import random
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hint_adaptive as ha
from hint_adaptive.service.documents import ConflictError, NotFoundError
from hint_adaptive.study.results import Rankings
from tests.service.server import eventually

ABC = dict.fromkeys("abc", (0, 1))


def test_a_finished_study_serves_what_its_exported_store_holds(server, tmp_path):
    client = server.client
    status = client.status("done")
    assert (status.state, status.evaluations, status.failures) == ("finished", 300, 0)
    assert (status.outputs, status.leaders) == (["y", "z"], [("a", "b")])
    client.export("done", tmp_path / "copy.hint")
    report = ha.load(tmp_path / "copy.hint")
    for by in ("local", "global", "share"):
        for output in (None, "y", "z"):
            assert client.rankings("done", by, output) == report.document(by, output)
    assert client.importance("done", "z") == report.importance("z")
    assert client.main_effect("done", "b", "z") == report.main_effect("b", "z")
    assert client.pair_mean("done", "b", "a") == report.pair_mean("b", "a")
    assert server.http.get("/v1/studies/done/sensitivity.csv").text == "".join(report.sensitivity_csv())
    assert client.rankings("done", limit=1).interactions == report.ranking()[:1]
    assert np.array_equal(client.map("done", "c", "b", "z").signed, report.map("c", "b", "z").signed)
    assert [entry.pair for entry in client.regions("done", "z").pairs] == [("b", "c")]
    with pytest.raises(ha.SpecError, match="exists"):
        client.export("done", tmp_path / "copy.hint")
    with pytest.raises(ha.SpecError, match="the outputs are y, z"):
        client.rankings("done", output="w")
    with pytest.raises(NotFoundError, match="did you mean 'done'"):
        client.status("dome")


def test_unknown_cells_travel_as_null_and_arrive_as_nan(server):
    server.attach("cornered", "def f(a, b, c):\n    assert a < 0.6 or b < 0.6\n    return a * b + c")
    server.client.create("corner", "cornered", ABC, budget=300)
    server.client.wait("corner")
    sent = server.http.get("/v1/studies/corner/map?first=a&second=b").json()
    assert sent["magnitude"][90][90] is sent["signed"][90][90] is None and sent["signed"][10][10] > 0
    found = server.client.map("corner", "a", "b")
    assert np.isnan(found.magnitude[75:, 75:]).all() and np.isfinite(found.signed[:45]).all()
    assert server.client.explain("corner", "a", "b").dependence.values[-1][-1] is None


def test_empty_query_values_are_the_defaults_and_an_unchanged_ranking_is_not_resent(server):
    first = server.http.get("/v1/studies/done/rankings?by=&output=")
    assert (first.json()["by"], first.json()["output"]) == ("local", "y")
    tag = first.headers["ETag"]
    for known in (tag, f"W/{tag}", f'"other", W/{tag}', "*"):
        again = server.http.get("/v1/studies/done/rankings", headers={"If-None-Match": known})
        assert (again.status_code, again.content) == (304, b"")
    assert server.http.get("/v1/studies/done/rankings", headers={"If-None-Match": 'W/"other"'}).is_success


def test_a_simulator_attached_beside_a_running_study_converges_in_the_events(server):
    client = server.client
    client.create("endless", "product", ABC, budget=None)
    server.attach("late", "import time\ndef f(a, b, c):\n    time.sleep(0.002)\n    return a * c + b")
    client.create("second", "late", ABC, budget=400)
    before = client.status("endless").evaluations
    *events, last = client.events("second")
    rankings = [event for event in events if isinstance(event, Rankings)]
    counts = [document.evaluations for document in rankings]
    assert counts == sorted(counts)
    assert len(set(counts)) > 2
    assert (last.state, counts[-1]) == ("finished", 400)
    leader = rankings[-1].interactions[0]
    assert (leader.pair, leader.verdict) == (("a", "c"), "confirmed")
    assert leader.global_score == pytest.approx(1, rel=0.02)
    assert client.status("endless").state == "running"
    assert client.status("endless").evaluations > before


def test_pause_budget_and_focus(server):
    client = server.client
    client.create("größe 1", "product", ABC, budget=200)
    client.wait("größe 1")
    with pytest.raises(ha.SpecError, match="raise it"):
        client.focus("größe 1", ("a", "b"))
    assert client.set_budget("größe 1", None).state == "running"
    eventually(lambda: client.rankings("größe 1").evaluations > 200)
    paused = client.pause("größe 1")
    assert paused.state == "paused"
    time.sleep(0.3)
    assert (
        client.status("größe 1").evaluations == client.rankings("größe 1").evaluations == paused.evaluations
    )

    with pytest.raises(ha.SpecError, match="'q'"):
        client.focus("größe 1", ("a", "q"))
    client.set_budget("größe 1", paused.evaluations + 150)
    assert client.focus("größe 1", ("a", "b"), {"a": (0.1, 0.2), "b": (0.7, 0.8)}).state == "paused"
    store = server.state / "studies/größe 1/study.hint"
    planned = len(ha.load(store).evidence.finished)
    client.resume("größe 1")
    assert client.wait("größe 1").evaluations == paused.evaluations + 150
    evidence = ha.load(store).evidence
    a, b, _ = evidence.points(planned + np.flatnonzero(evidence.finished[planned:])).T
    assert np.mean((abs(a - 0.15) < 0.06) & (abs(b - 0.75) < 0.06)) > 0.5
    assert client.rankings("größe 1").interactions[0].global_score == pytest.approx(2, rel=0.02)

    client.delete("größe 1")
    assert not store.parent.exists()
    with pytest.raises(NotFoundError):
        client.status("größe 1")


def test_pausing_does_not_wait_for_a_slow_run_or_lose_it(server, tmp_path):
    source = """
        import pathlib, time
        def f(a, b, c, folder):
            pathlib.Path(folder, "started").touch()
            while not pathlib.Path(folder, "go").exists():
                time.sleep(0.02)
            return a * b
    """
    server.attach("slow", source, options={"folder": str(tmp_path)})
    server.client.create("slow", "slow", ABC)
    eventually((tmp_path / "started").exists)
    paused = server.client.pause("slow")
    assert (paused.state, paused.evaluations) == ("paused", 0)
    assert "under way" in paused.message
    (tmp_path / "go").touch()
    eventually(lambda: server.client.status("slow").message is None)
    assert server.client.rankings("slow").evaluations == server.client.status("slow").evaluations > 0


def test_attaching_answers_with_the_real_cause(server):
    with pytest.raises(ha.SimulatorError, match="no_such_package"):
        server.attach("broken", "import no_such_package")
    with pytest.raises(ha.SpecError, match="does not exist"):
        server.client.attach("broken", "absent.py:f", remote=True)
    with pytest.raises(ha.SpecError, match="name the function"):
        server.client.attach("broken", lambda a, b: a * b)
    assert "broken" not in [simulator.name for simulator in server.client.simulators()]
    with pytest.raises(ha.SimulatorError, match="takes no keyword 'q'"):
        server.client.create("wrong", "product", ABC | {"q": (0, 1)})
    with pytest.raises(ConflictError, match="already"):
        server.client.create("done", "product", ABC)
    assert [study.name for study in server.client.studies()] == ["done"]


def test_an_edit_or_a_new_simulator_of_the_same_name_never_changes_a_study(server):
    client = server.client
    server.attach("edited", "def f(a, b, c): return a * b")
    client.create("kept", "edited", ABC, budget=100)
    client.detach("edited")
    server.attach("edited", "def f(a, b, c): return 9 * b * c")
    client.wait("kept")
    client.set_budget("kept", 300)
    assert client.wait("kept").evaluations == 300
    assert [entry.verdict for entry in client.rankings("kept").interactions] == [
        "confirmed",
        *["not_seen"] * 2,
    ]
    assert client.status("kept").leaders == [("a", "b")]


def test_a_readout_function_is_kept_as_it_was(server, tmp_path):
    client, file = server.client, tmp_path / "readout.py"
    server.attach("traced", "def f(a, b, c): return {'v': [c, a * b, c]}")
    file.write_text("import no_such_package")
    with pytest.raises(ha.SpecError, match="no_such_package"):
        client.create("traced", "traced", ABC, readouts=[f"{file}:middle"])
    file.write_text("def middle(trace): return 5 * trace[1]")
    client.create("traced", "traced", ABC, budget=100, readouts=[f"{file}:middle"])
    client.wait("traced")
    file.write_text("def middle(trace): return 0")
    client.set_budget("traced", 200)
    assert client.wait("traced").state == "finished"
    assert client.rankings("traced", output="v.middle").interactions[0].global_score == pytest.approx(
        5, rel=0.02
    )


def test_commands_from_several_clients_at_once_leave_a_study_whole(server):
    client = server.client
    client.create("busy", "product", ABC, budget=None)
    eventually(lambda: client.status("busy").leaders)
    commands = [
        client.pause,
        client.resume,
        client.rankings,
        lambda name: client.focus(name, ("a", "b")),
        lambda name: client.set_budget(name, 10**6),
    ]

    def meddle(seed):
        count = 0
        for command in random.Random(seed).choices(commands, k=10):
            command("busy")
            assert count <= (count := client.status("busy").evaluations)

    with ThreadPoolExecutor() as threads:
        explained = threads.submit(client.explain, "busy", "a", "b", budget=20)
        list(threads.map(meddle, range(4)))
    assert explained.result().text.startswith("a × b")
    client.set_budget("busy", client.pause("busy").evaluations + 100)
    client.resume("busy")
    status = client.wait("busy", 60)
    assert (status.state, status.failures) == ("finished", 0)
    assert status.budget <= status.evaluations == client.rankings("busy").evaluations <= status.budget + 20


def test_a_study_whose_runs_all_fail_says_why(server):
    server.attach("failing", "def f(a, b, c): raise ValueError('no licence')")
    server.client.create("failing", "failing", ABC)
    status = server.client.wait("failing")
    assert status.state == "failed"
    assert "no licence" in status.message
    [group] = server.client.failures("failing").groups
    assert (group.kind, group.count) == ("exception", status.failures)


def test_metrics(server):
    text = server.http.get("/metrics").text
    assert 'hint_evaluations_total{study="done"} 300.0' in text
    assert 'hint_studies{state="finished"} 1.0' in text
    assert 'hint_request_seconds_count{operation="create_study",status="201"}' in text
