"""The routes behind the page's form and its table of evaluations."""

import io
from pathlib import Path

import pandas
import pytest

from hint_adaptive.errors import SimulatorError
from hint_adaptive.inputs import read_study
from hint_adaptive.service.choosing import functions
from hint_adaptive.service.examples import EXAMPLES
from hint_adaptive.workers.evaluator import split_cause

EXAMPLE_FILES = Path(__file__).parents[2] / "examples"
CUBE = dict.fromkeys("abc", (0, 1))
FRAGILE = """
def ratio(a):
    return 1 / (a < 0.7)  # s3cret

def f(a, b, c, key=None):
    return ratio(a) * a * b + c
"""


def post(server, path, /, **body):
    response = server.http.post(f"/v1/{path}", json=body)
    assert response.is_success, response.text
    return response.json()


def test_only_the_operator_drafts_or_starts(server):
    model = {"files": {"m.py": "def f(a, b): return a"}}
    with server.http_with(server.read_token) as reader, server.http_with(None) as nobody:
        for path, body in (("drafts", model), ("drafts/start", {"model": model})):
            assert reader.post(f"/v1/{path}", json=body).status_code == 403
        assert nobody.get("/v1/read-token").status_code == 401
        assert reader.get("/v1/read-token").json() == {"token": server.read_token}


@pytest.mark.parametrize(
    ("choice", "words"),
    [
        ({}, "choose one model"),
        ({"files": {"m.py": "x = 1"}}, "found no function"),
        ({"files": {"m.py": "\ndef f(a, b:"}}, "m.py, line 2"),
        ({"files": {"../m.py": "def f(a, b): pass"}}, "inside the root"),
        ({"path": "missing.py"}, "has no file"),
        ({"path": "run 'unclosed"}, "cannot be read"),
        ({"example": "nope"}, "no example"),
    ],
)
def test_a_bad_choice_names_its_cause(server, choice, words):
    response = server.http.post("/v1/drafts", json=choice)
    assert response.status_code in (404, 422) and words in response.json()["detail"]


@pytest.mark.slow
def test_a_mended_file_replaces_a_study_and_a_refusal_keeps_it(server):
    server.attach("mended", "def f(a, b, c):\n    return a * bb")
    server.client.create("mended", "mended", CUBE, budget=8, seed=7, groups={"g": ["a", "c"]})
    before = server.client.wait("mended")
    with pytest.raises(SimulatorError, match="no keyword 'z'"):
        server.client.create("mended", "mended", CUBE | {"z": (0, 1)}, replace=True)
    assert server.client.status("mended") == before

    server.client.detach("mended")
    (server.folder / "models" / "mended.py").write_text("def f(a, b, c=0, d=2.0):\n    return a * b")
    model = {"study": "mended", "reread": True}
    draft = post(server, "drafts", **model)
    assert draft["edited"] and [each["name"] for each in draft["parameters"] if not each["parameter"]] == [
        "d"
    ]
    parameters = [("a", (0, 1)), ("b", (0, 2))]
    post(server, "drafts/start", model=model, parameters=parameters, settings={}, like="mended", replace=True)
    after = server.client.wait("mended")
    assert (after.failures, after.evaluations, after.settings["seed"]) == (0, 8, 7)
    assert after.settings["groups"] == {"g": ["a"]}
    server.client.detach(after.simulator)


def test_pages_of_evaluations_are_the_csv_and_only_the_operator_sees_source(server):
    server.attach("fragile", FRAGILE, options={"key": "s3cret"})
    server.client.create("fragile", "fragile", CUBE, budget=60)
    failures = server.client.wait("fragile").failures
    path = "/v1/studies/fragile/views/evaluations"
    rows, query = [], {}
    while page := server.http.get(path, params=query).json()["rows"]:
        rows, query = rows + page, {"before": page[-1]["run"]}
    csv = io.StringIO(server.http.get("/v1/studies/fragile/evaluations.csv").text)
    table = pandas.read_csv(csv)
    shown = pandas.DataFrame([row["values"] for row in rows[::-1]], columns=list("abcy"))
    pandas.testing.assert_frame_equal(shown, table[list("abcy")], rtol=1e-12)
    assert len(rows) == 60

    failed = server.http.get(path, params={"failed": True, "limit": 200}).json()
    assert len(failed["rows"]) == failures > 0
    [cause] = failed["causes"]
    assert cause["message"] == "ZeroDivisionError: division by zero"
    assert [(call["line"], call["code"][:8]) for call in cause["traceback"]] == [
        (6, "return r"),
        (3, "return 1"),
    ]
    with server.http_with(server.read_token) as reader:
        response = reader.get(path, params={"failed": True})
    assert "s3cret" not in response.text and len(response.json()["causes"][0]["traceback"]) == 2
    server.client.detach("fragile")


@pytest.mark.slow
def test_a_model_file_gives_its_parameters_and_runs(server):
    model = {"path": str(EXAMPLE_FILES / "sbml" / "expression.xml")}
    draft = post(server, "drafts", **model)
    assert draft["keys"]["end_time"] and draft["keys"]["outputs"]
    parameters = [(each["name"], each["parameter"]) for each in draft["parameters"][:2]]
    model["keys"] = {"end_time": "5", "outputs": draft["keys"]["outputs"][:1]}
    post(server, "drafts/start", model=model, parameters=parameters, settings={"name": "x", "budget": 8})
    status = server.client.wait("x")
    assert (status.state, status.failures, status.simulator) == ("finished", 0, "expression")
    assert server.http.get("/v1/simulators/expression").json()["keys"]["end_time"] == 5
    server.client.detach("expression")


def test_the_likeliest_function_is_the_one_that_nothing_calls():
    source = "def wide(a, b, c): return a\ndef model(a, b): return wide(a, b, 0)\ndef plot(a, b, c, d): model(a, b)"
    assert functions({"m.py": source, "broken.py": "def ("}) == ["m.py:model", "m.py:wide", "m.py:plot"]


def test_a_messages_own_brackets_are_no_traceback():
    assert split_cause("ValueError: f(x) (bad)") == ("ValueError: f(x) (bad)", [])
    message = "E: f(x) (a (1).py, line 2, called from b.py, line 9)"
    assert split_cause(message) == ("E: f(x)", [("b.py", 9), ("a (1).py", 2)])


def test_the_nmda_example_is_the_manuals():
    manual, offered = read_study(EXAMPLE_FILES / "nmda" / "study.toml"), EXAMPLES["nmda"]
    assert manual.study.identity() == manual.study.changed(parameters=offered.parameters).identity()
    assert manual.backend.model_dump(include=set(offered.keys)) == offered.keys
