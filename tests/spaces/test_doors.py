"""The same study through the library, the command line and the service."""

import json

import pytest
from click.testing import CliRunner
from scipy import stats

import hint_adaptive as ha
from hint_adaptive.cli import main
from tests.service.server import Server

MODEL = "def f(a, b, c, k):\n    assert b + c <= 1 and k == 2\n    return k * a * b + c\n"
PARAMETERS = {"a": stats.norm(2, 1), "b": ha.Real(0, 1, unit="mV"), "c": (0, 1), "k": 2}
SETTINGS = {"constraints": ["b + c <= 1"], "groups": {"soil": ["b", "c"]}, "budget": 100}
STUDY = """
budget = 100
constraints = ["b + c <= 1"]
groups = { soil = ["b", "c"] }
simulator = { kind = "python", target = "model.py:f" }
[parameters]
a = { distribution = "norm", loc = 2, scale = 1 }
b = { low = 0, high = 1, unit = "mV" }
c = [0, 1]
k = 2
"""


@pytest.mark.slow
def test_the_command_line_resumes_the_librarys_store(tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "study.toml").write_text(STUDY)
    options = {"workers": 0, "progress": False, "store": tmp_path / "study.hint"} | SETTINGS | {"budget": 60}
    ha.explore(f"{tmp_path / 'model.py'}:f", PARAMETERS, **options)
    result = CliRunner().invoke(main, ["run", str(tmp_path / "study.toml"), "--workers", "0", "--json"])
    document = json.loads(result.stdout)
    assert (document["evaluations"], document["failures"]) == (100, 0)
    assert [entry["pair"] for entry in document["interactions"] if entry["verdict"] == "confirmed"] == [
        ["a", "b"]
    ]


@pytest.mark.slow
def test_the_service(tmp_path):
    with Server(tmp_path) as server:
        server.attach("model", MODEL)
        server.client.create("client", "model", PARAMETERS, **SETTINGS)
        flat = {"a": {"distribution": "norm", "loc": 2, "scale": 1}, "b": [0, 1], "c": [0, 1], "k": 2}
        body = {"name": "json", "simulator": "model", "parameters": flat} | SETTINGS
        refused = server.http.post("/v1/studies", json=body | {"constraints": ["b + c > 3"]})
        assert refused.is_client_error and "found no values" in refused.text
        assert server.http.post("/v1/studies", json=body).is_success
        switches = {"a": ha.Integer(0, 2), "b": ha.Integer(0, 1), "c": ha.Integer(-2, 0), "k": 2}
        server.client.create("switches", "model", switches, budget=None)
        for name, evaluations in (("client", 100), ("json", 100), ("switches", 36)):
            status = server.client.wait(name, 100)
            assert (status.state, status.evaluations, status.failures) == ("finished", evaluations, 0)
            assert server.client.rankings(name, "global").interactions[0].pair == ("a", "b")
        server.client.export("client", tmp_path / "copy.hint")
    assert ha.load(tmp_path / "copy.hint").study.groups == {"soil": ("b", "c")}
