import numpy as np
import pytest

import hint_adaptive as ha
from hint_adaptive.service.documents import ConflictError
from tests.service.server import eventually

BOX = dict.fromkeys("abc", (0, 1))


def result(run):
    a, b, c = run["parameters"].values()
    return {"id": run["id"], "outputs": a * b + c}


def test_any_job_can_pull_the_runs_of_an_external_study(server):
    client, http, path = server.client, server.http, "/v1/studies/pulled"
    assert http.post("/v1/simulators", json={"name": "queue", "kind": "external"}).status_code == 201
    client.create("pulled", "queue", BOX, budget=100)
    (single,) = http.post(f"{path}/ask").json()["runs"]
    runs = http.post(f"{path}/ask", json={"n": 49}).json()["runs"]
    told = http.post(f"{path}/tell", json={"results": [result(run) for run in runs[::-1]]})
    assert told.json() == {"stored": 49, "repeated": 0, "pending": 1}
    status = client.status("pulled")
    assert (status.state, status.evaluations, status.late[0].id) == ("running", 49, single["id"])
    assert status.seconds_left is not None

    client.pause("pulled")
    assert client.ask("pulled", 5) == [] and [run.id for run in client.pending("pulled")] == [single["id"]]
    mixed = [result(runs[0]) | {"outputs": 9}, result(single), {"id": 5000, "failure": "lost"}]
    refusal = http.post(f"{path}/tell", json={"results": mixed})
    assert refusal.status_code == 409 and "2 refused; the other 1 are stored" in refusal.json()["detail"]
    assert client.status("pulled").evaluations == client.rankings("pulled").evaluations == 50
    assert http.post(f"{path}/tell", json={"id": single["id"]}).status_code == 422

    client.resume("pulled")
    failed, *rest = client.ask("pulled", 80)
    client.tell("pulled", failed.id, OSError("no licence"))
    for run in rest:
        client.tell("pulled", run.id, {"y": np.float64(result(run.model_dump())["outputs"])})
    status = client.wait("pulled", 60)
    assert (status.state, status.evaluations, status.failures, status.late) == ("finished", 100, 1, [])
    assert client.rankings("pulled").interactions[0].pair == ("a", "b")
    assert http.post(f"{path}/tell", json=result(single)).json()["repeated"] == 1
    assert http.post(f"{path}/ask").json() == {"runs": [], "pending": 0, "state": "finished"}
    client.set_budget("pulled", 110)
    assert len(client.ask("pulled", 80)) == 10
    with pytest.raises(ConflictError, match="makes its own runs"):
        client.ask("done")
    with pytest.raises(ha.SpecError, match="made elsewhere"):
        client.explain("pulled", "a", "b", budget=50)
    client.detach("queue")


@pytest.mark.slow
def test_the_status_names_a_hung_run_and_a_new_timeout_ends_it(server):
    source = """
        import itertools, time
        calls = itertools.count()
        def f(a, b, c):
            time.sleep(600 * (next(calls) == 30))
            return a * b + c
    """
    server.attach("hanging", source)
    client = server.client
    client.create("hung", "hanging", BOX, budget=42, strategy="paper")
    (late,) = eventually(lambda: client.status("hung").late)
    assert late.id == 30 and "waiting for run 30 (a=" in client.status("hung").message
    assert client.set_timeout("hung", 2).budget == 42
    assert (client.wait("hung", 60).failures, client.status("hung").message) == (1, None)
    client.set_timeout("hung", None)
    status = client.wait("hung", 60)
    assert (status.state, status.evaluations, status.failures) == ("finished", 42, 0)
    client.detach("hanging")
