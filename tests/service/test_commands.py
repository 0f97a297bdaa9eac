import json

import pytest
from click.testing import CliRunner

import hint_adaptive as ha
from hint_adaptive.cli import main
from hint_adaptive.service.client import Client
from hint_adaptive.service.documents import ServiceError

STUDY = """
budget = 200
[simulator]
kind = "python"
target = "model.py:f"
[parameters]
a = [-1, 1]
b = [0, 1]
c = [0, 1]
"""


@pytest.fixture
def run(server, tmp_path, monkeypatch):
    """Runs a command in a user's own folder, with no word of where the service is."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", server.environment["XDG_STATE_HOME"])
    for name in ("TOKEN", "URL", "STATE"):
        monkeypatch.delenv(f"HINT_ADAPTIVE_{name}", raising=False)
    (tmp_path / "model.py").write_text("def f(a, b, c, gain=1): return gain * a * c")
    (tmp_path / "mine.toml").write_text(STUDY)

    def run(line, status=0):
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run


def test_a_study_from_submit_to_delete(run):
    watched = run("submit mine.toml --watch")
    assert "confirmed" in watched
    assert watched.endswith("mine: finished; 200/200 evaluations; leading: a × c\n")
    assert json.loads(run("rank mine --by global --json"))["interactions"][0]["pair"] == ["a", "c"]
    assert "already a study named 'mine'" in run("submit mine.toml", status=1)
    assert "200 evaluations" in run("submit mine.toml --replace")
    assert "running" in run("budget mine none")
    assert "running" in run("focus mine --pair a c --box a -.5 0")
    assert "paused" in run("pause mine")
    assert "paused" in run("watch mine")
    run("export mine copy.hint")
    assert ha.load("copy.hint").evaluations == json.loads(run("status mine --json"))["evaluations"]
    assert "running" in run("resume mine")
    run("delete mine", status=1)
    run("delete mine --yes")
    assert "no study named 'mine'" in run("rank mine", status=1)


def test_an_attached_simulator_with_a_parameter_table(run, tmp_path):
    run('attach triple model.py:f --set options={"gain":3}')
    assert "triple (python)" in run("status")
    (tmp_path / "table.csv").write_text("name,low,high\na,0,1\nb,0,1\nc,0,1\n")
    run("submit table.csv --simulator triple --budget 200 --watch")
    assert json.loads(run("rank table --json"))["interactions"][0]["global_score"] == pytest.approx(
        3, rel=0.02
    )
    run("detach triple")
    assert "triple" not in [entry["name"] for entry in json.loads(run("status --json"))["simulators"]]


def test_a_stored_token_goes_only_to_its_own_service(run, server):
    assert run("link") == f"{server.link}\n"
    assert run(f"link --read-only --state {server.state}").endswith(f"#token={server.read_token}\n")
    assert "finished" in run(f"status done --url localhost:{server.port}")
    with pytest.raises(ServiceError, match="set HINT_ADAPTIVE_TOKEN"):
        Client(f"{server.url}/another")
    assert "can only read" in run(f"pause done --url {server.url}/#token={server.read_token}", status=1)
