import json
import os
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

import hint_adaptive as ha
from hint_adaptive.service.access import READERS_AT_ONCE
from hint_adaptive.service.client import Client
from hint_adaptive.service.documents import MAX_BODY_BYTES, Name, Problem
from hint_adaptive.study.spec import MAX_PARAMETERS
from tests.service.server import COMMAND, Server, eventually

STUDY = {"name": "new", "simulator": "product", "parameters": dict.fromkeys("abc", (0, 1)), "budget": 30}


def refused(response):
    problem = Problem.model_validate(response.json())
    return response.status_code, problem.error


def test_every_route_needs_a_token_and_every_write_the_operators(server):
    paths = server.http.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path in paths.keys() - {"/healthz"} for method in paths[path]]
    assert len(routes) >= 20
    with server.http_with(None) as nobody, server.http_with(server.read_token) as reader:
        assert nobody.get("/healthz").status_code == 200
        for method, template in routes:
            path = re.sub(r"\{\w+\}", "done", template)
            for header in (
                None,
                "Bearer",
                "Bearer wrong",
                f"Bearer {server.token}x",
                f"Basic {server.token}",
            ):
                response = nobody.request(method, path, headers={"Authorization": header} if header else {})
                assert refused(response) == (401, "unauthorized"), (method, path)
            response = reader.request(method, path)
            if method == "get":
                assert response.status_code not in (401, 403), path
            else:
                assert refused(response) == (403, "forbidden"), (method, path)
        assert reader.get("/v1/service").json()["role"] == "reader"
        assert reader.get("/v1/simulators/product").json()["keys"] == {}
    assert "sources" not in server.http.get("/v1/simulators/product").json()["keys"]


def test_a_reader_is_not_shown_a_simulators_keys_in_a_store(server, tmp_path):
    program = tmp_path / "program.sh"
    program.write_text("exit 1")
    keys = {"kind": "command", "command": ["sh", str(program)], "fixed": {"licence": "s3cret"}}
    server.client.attach("keyed", keys)
    server.client.create("keyed", "keyed", STUDY["parameters"], budget=1)
    assert b"s3cret" in server.http.get("/v1/studies/keyed/store").content
    with Client(server.url, server.read_token) as reader:
        reader.export("keyed", tmp_path / "copy.hint")
    assert b"s3cret" not in (tmp_path / "copy.hint").read_bytes()
    assert ha.load(tmp_path / "copy.hint").study.name == "keyed"


def test_it_listens_on_loopback_and_keeps_its_tokens_private(server):
    listening = [x for x in psutil.Process(server.process.pid).net_connections() if x.status == "LISTEN"]
    assert [x.laddr.ip for x in listening] == ["127.0.0.1"]
    for path in (server.state, server.state / "token", server.state / "read-token"):
        assert path.stat().st_mode & 0o077 == 0
    assert server.token not in server.log.read_text()


@pytest.mark.slow
def test_a_second_service_is_refused_the_folder_and_the_port(server, tmp_path):
    def serve(state, port):
        command = [*COMMAND, "serve", "--state", state, "--port", str(port), "--workers", "0"]
        done = subprocess.run(command, env=server.environment, capture_output=True, text=True, timeout=100)
        assert done.returncode == 1
        return done.stderr

    with ThreadPoolExecutor() as threads:
        folder, port = threads.map(serve, (server.state, tmp_path), (0, server.port))
    assert f"another service is already using {server.state}, at {server.url}" in folder
    assert "cannot listen" in port
    assert server.client.status("done").state == "finished"


@pytest.mark.parametrize("name", ["../up", "..", "a/b", "/tmp/x", "a\\b", "", "a\0", "a\n", "é" * 101])
def test_a_name_cannot_leave_the_folder(server, name):
    before = sorted(server.folder.rglob("*"))
    assert refused(server.http.post("/v1/studies", json=STUDY | {"name": name})) == (422, "invalid")
    simulator = {"name": name, "kind": "python", "target": "models/product.py:f"}
    assert refused(server.http.post("/v1/simulators", json=simulator)) == (422, "invalid")
    assert sorted(server.folder.rglob("*")) == before


@settings(derandomize=True, database=None, deadline=None)
@given(st.text("./\\ a\0é", max_size=5) | st.text(max_size=220))
def test_any_accepted_name_is_one_visible_entry_of_its_folder(tmp_path_factory, name):
    try:
        TypeAdapter(Name).validate_python(name)
    except ValidationError:
        return
    folder = tmp_path_factory.mktemp("names")
    (folder / name).mkdir()
    assert [path.name for path in folder.glob("[!.]*")] == [name]


def test_bad_and_oversized_bodies_get_the_one_error_shape(server):
    def post(content, path="/v1/studies"):
        return server.http.post(path, content=content, headers={"Content-Type": "application/json"})

    assert refused(post(b" " * (MAX_BODY_BYTES + 1))) == (413, "too_large")
    assert refused(post(iter([b" " * MAX_BODY_BYTES, b"{}"]))) == (413, "too_large")
    assert "not JSON" in post(b"{").json()["detail"]
    assert refused(post(b"[" * 100_000)) == (422, "invalid")
    assert refused(post(rb'{"name": "\ud800", "\ud800": 1}')) == (422, "invalid")
    odd = rb'{"name": "x", "kind": "python", "target": "models/product.py:f", "options": {"c": "\ud800"}}'
    assert refused(post(odd, "/v1/simulators")) == (422, "invalid")
    assert "Content-Type" in server.http.post("/v1/studies", data={"name": "x"}).json()["detail"]
    many = {f"p{k}": (0, 1) for k in range(MAX_PARAMETERS + 1)}
    assert (
        f"at most {MAX_PARAMETERS}" in server.http.post("/v1/studies", json=STUDY | {"parameters": many}).text
    )
    typo = server.http.post("/v1/studies", json=STUDY | {"budgte": 5})
    assert typo.json()["detail"] == "budgte: is not a known key"
    assert refused(server.http.get("/v1/nothing")) == (404, "not_found")
    assert refused(server.http.put("/v1/studies")) == (405, "method_not_allowed")


def test_what_could_not_be_stored_or_show_anything_is_refused(server):
    def detail(path, body, method="POST"):
        headers = {"Content-Type": "application/json"}
        response = server.http.request(method, f"/v1/{path}", content=json.dumps(body), headers=headers)
        assert refused(response) == (422, "invalid")
        return response.json()["detail"]

    deep = {"c": json.loads("[" * 300 + "]" * 300)}
    simulator = {"name": "deep", "kind": "python", "target": "models/product.py:f", "options": deep}
    assert detail("simulators", simulator) == "options: is nested more than 32 deep"
    with pytest.raises(ha.SpecError, match="options: is nested"):
        server.client.attach("deep", {"kind": "python", "target": "math:hypot", "options": deep})
    odd = STUDY["parameters"] | {"c": {"choices": ["x", "\ud800"]}}
    assert "parameters.c.choices.1" in detail("studies", STUDY | {"parameters": odd})
    assert "Unicode" in detail("studies/done/focus", {"box": {"a": ["\ud800", 1]}})
    assert "Unicode" in detail(
        "studies/done/explanation", {"first": "a", "second": "b", "baseline": {"\ud800": 1}}
    )
    assert "one stencil takes 200" in detail("studies", STUDY | {"repeats": 50})
    server.client.create("repeated", "product", STUDY["parameters"], budget=20, repeats=5)
    assert "one stencil takes 20" in detail("studies/repeated", {"budget": 19}, "PATCH")
    assert "deep" not in [simulator.name for simulator in server.client.simulators()]

    with pytest.raises(ha.SpecError, match="'c' has a choice that is not valid Unicode"):
        ha.explore(lambda a, b, c: a, odd, workers=0)
    with pytest.raises(ha.SpecError, match="one stencil takes 200"):
        ha.explore(lambda a, b, c: a, STUDY["parameters"], budget=30, repeats=50, workers=0)


@pytest.mark.slow
def test_stalled_downloads_give_up_their_turns_and_their_copies(tmp_path, monkeypatch):
    impatient = f"from hint_adaptive.service import server; server.STALL_SECONDS = 1; {COMMAND[-1]}"
    monkeypatch.setattr("tests.service.server.COMMAND", [*COMMAND[:-1], impatient])
    with Server(tmp_path) as server, ExitStack() as held:
        server.attach(
            "long", "import numpy as np\ndef f(a, b, c): return {'v': a * np.sin(np.arange(1e5) + b)}"
        )
        server.client.create("big", "long", STUDY["parameters"], budget=24)
        server.client.wait("big")
        request = f"GET /v1/studies/big/store HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {server.read_token}\r\n\r\n"
        for _ in range(READERS_AT_ONCE):
            stalled = held.enter_context(socket.create_connection(("127.0.0.1", server.port), 60))
            stalled.sendall(request.encode())
            assert stalled.recv(12) == b"HTTP/1.1 200"
        with server.http_with(server.read_token) as reader:
            whole = len(reader.get("/v1/studies/big/store").raise_for_status().content)
        eventually(lambda: len(list(server.state.rglob("study.hint"))) == 1)
        with pytest.raises(ConnectionResetError):
            stalled.makefile("rb").read(whole)
    assert "Traceback" not in server.log.read_text()


def test_schemathesis_finds_no_server_error(server, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    server.client.create("fuzzed", "product", STUDY["parameters"], budget=60)
    server.client.wait("fuzzed")
    schema = schemathesis.openapi.from_dict(server.http.get("/openapi.json").json())
    checks = [not_a_server_error, response_schema_conformance, status_code_conformance]
    answers = set()

    def fuzz(operation):
        modes = st.sampled_from(list(schemathesis.GenerationMode))
        cases = modes.flatmap(lambda mode: operation.as_strategy(generation_mode=mode))

        @settings(
            max_examples=int(os.environ.get("FUZZ_EXAMPLES", "6")),
            derandomize=True,
            database=None,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(cases, st.booleans())
        def run(case, real):
            if operation.method == "delete":
                real = False
            if real and case.path_parameters:
                case.path_parameters["name"] = "product" if "simulators" in operation.path else "fuzzed"
            if isinstance(case.body, dict):
                # Nothing generated is ever run or contacted, and no study runs for long.
                for key in ("sources", "readouts"):
                    case.body.pop(key, None)
                if operation.path == "/v1/simulators":
                    case.body |= {"kind": "python", "target": "models/product.py:f", "reference": None}
                elif real and operation.path == "/v1/studies":
                    case.body["simulator"] = "product"
                elif real and "budget" in case.body:
                    case.body["budget"] = 60
            response = case.call(base_url=server.url, headers={"Authorization": f"Bearer {server.token}"})
            case.validate_response(response, checks=checks)
            answers.add(response.status_code)

        run()

    for result in schema.get_all_operations():
        fuzz(result.ok())
    assert {200, 404, 422} <= answers


def test_the_client_loads_neither_fastapi_nor_ray():
    code = "import sys, hint_adaptive.service.client; print({'fastapi', 'ray', 'uvicorn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
