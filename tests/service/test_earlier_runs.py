import numpy as np
import pandas as pd
import pytest

import hint_adaptive as ha
from tests.service.server import Server, eventually

BOX = dict.fromkeys("abc", (0, 1))
RUNS = pd.DataFrame(np.random.default_rng(0).random((20, 3)), columns=list("abc")).eval("y = 2 * a * b + c")


def test_a_study_file_brings_its_table_as_it_was_saved(server, tmp_path):
    RUNS.assign(a=[7, *RUNS["a"][1:]], note="fine").to_csv(tmp_path / "old.csv", sep=";", decimal=",")
    bounds = "".join(f"{name} = [0, 1]\n" for name in BOX)
    (tmp_path / "more.toml").write_text(
        f'budget = 8\nruns = "old.csv"\n[simulator]\nkind = "external"\n[parameters]\n{bounds}'
    )
    server.client.submit(tmp_path / "more.toml", "product")
    assert server.client.wait("more", 60).state == "finished"
    document = server.client.rankings("more")
    assert (document.imported, document.evaluations) == (19, 8)
    assert "In old.csv, 1 of 20 left out, out of bounds, as a is not from 0 to 1: line 2." in document.remarks


def test_a_table_that_cannot_be_used_is_refused_and_another_models_fails_the_study(server, tmp_path):
    body = {"name": "bad", "simulator": "product", "parameters": BOX, "budget": 12}
    RUNS.to_csv(path := tmp_path / "runs.csv")
    for runs, words in [
        (str(path), "runs"),  # The service's own files are not for reading.
        ({"a": [0], "b": [0, 1]}, "same length"),
        ([{str(k): 0} for k in range(3000)], "2,000 columns"),
        ({}, "no column for a, b, c"),
        (RUNS.assign(y=None).to_dict("records"), "no column of results"),
    ]:
        answer = server.http.post("/v1/studies", json=body | {"runs": runs})
        assert answer.status_code == 422 and words in answer.json()["detail"]
    with pytest.raises(ha.SpecError, match="a service takes 4"):
        server.client.create(**body, runs=RUNS.sample(50_000, replace=True))
    server.http.post("/v1/studies", json=body | {"runs": RUNS.eval("y = y + 1").to_dict("records")})
    status = server.client.wait("bad", 60)
    assert status.state == "failed" and "not this model's" in status.message


def test_an_external_study_first_hands_out_some_of_its_table(server):
    server.client.attach("told", {"kind": "external"})
    server.client.create("asked", "told", BOX, budget=30, runs=RUNS)
    assert all(run.parameters["a"] in RUNS["a"].tolist() for run in server.client.ask("asked", 3))
    assert server.client.rankings("asked").imported == 20
    server.client.detach("told")


@pytest.mark.slow
def test_a_table_that_is_being_checked_outlasts_a_pause_and_a_kill(tmp_path):
    source = """
        import pathlib, time
        def f(a, b, c):
            pathlib.Path("begun").touch()
            while not pathlib.Path("go").exists():
                time.sleep(0.01)
            return 2 * a * b + c
    """
    with Server(tmp_path) as server:
        server.attach("gated", source)
        server.client.create("s", "gated", BOX, budget=30, runs=RUNS)
        eventually((tmp_path / "begun").exists)
        assert server.client.pause("s").state == "paused"
        server.client.resume("s")
        server.kill()
        (tmp_path / "go").touch()
        assert server.start().client.wait("s", 60).evaluations == 30
        assert server.client.rankings("s").imported == 20
