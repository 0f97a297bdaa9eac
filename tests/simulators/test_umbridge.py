import math
import socket
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import psutil
import pytest

from hint_adaptive.errors import SimulatorError, SpecError
from hint_adaptive.simulators import parse_backend, umbridge, waiting


def backend(url, **keys):
    return parse_backend({"kind": "umbridge", "url": url, "model": "awkward"} | keys, Path())


def test_the_server_listens_on_loopback_only(umbridge_url):
    port = int(umbridge_url.rpartition(":")[2])
    listeners = [c.laddr for c in psutil.net_connections() if c.status == "LISTEN" and c.laddr.port == port]
    assert [address.ip for address in listeners] == ["127.0.0.1"]


def test_parameters_fill_the_input_vectors_in_order(umbridge_url):
    beam = backend(umbridge_url + "/", model="beam", config={"stiffness": 2})
    with closing(beam.build(["p", "l", "s"])) as simulator:
        assert simulator.run({"s": 0.1 + 0.2, "p": 3, "l": 2.0}, 1) == {"y": 4 + (0.1 + 0.2)}


@pytest.mark.parametrize(
    ("outputs", "expected"),
    [
        ([], {"y0": 1, "y1": 2, "y2": -math.inf, "y3": 9}),
        (["peak", "trace"], {"peak": 1, "trace": [2, -math.inf, 9]}),
        (list("pqrs"), {"p": 1, "q": 2, "r": -math.inf, "s": 9}),
    ],
)
def test_outputs_name_numbers_or_vectors(umbridge_url, outputs, expected):
    with closing(backend(umbridge_url, outputs=outputs, seed_key="seed").build(["a", "b"])) as simulator:
        assert simulator.run({"a": 1, "b": 2}, 9) == expected


def test_nan_is_a_gap_and_an_exception_fails_one_run(umbridge_url):
    with closing(backend(umbridge_url).build(["a", "b"])) as simulator:
        with pytest.raises(SimulatorError, match="Evaluate answered 500"):
            simulator.run({"a": -1, "b": 2}, 1)
        results = simulator.run({"a": 0, "b": 2}, 1)
    assert math.isnan(results["y0"])
    assert results["y1"] == 2


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model": "Beam"}, "Did you mean 'beam'"),
        ({"model": None}, "set `model` to one of .* beam, awkward"),
        ({"model": "beam"}, "takes 3 numbers .* there are 2 parameters"),
        ({"outputs": list("pqr")}, "each of its 4 numbers or each of its 2 vectors"),
        ({"fixed": {"c": 1}}, "have no names"),
    ],
)
def test_a_mismatch_is_refused_at_build(umbridge_url, keys, message):
    with pytest.raises(SimulatorError, match=message):
        backend(umbridge_url, **keys).build(["a", "b"])


def test_a_wrong_path_and_a_bad_url(umbridge_url):
    with pytest.raises(SimulatorError, match="answered 404"):
        backend(umbridge_url + "/other").build([])
    with pytest.raises(SpecError, match="url: must be an address"):
        backend("localhost:4242")


def test_a_silent_server_is_given_up_on_and_its_password_is_never_shown(monkeypatch):
    monkeypatch.setattr(umbridge, "_ANSWER_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        guarded = backend(f"http://me:secret@127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(SimulatorError, match=r"no answer from http://127\.0\.0\.1") as caught:
            guarded.build([])
    assert "secret" not in f"{caught.value}{guarded.fingerprint()}"


@pytest.fixture
def proxy(umbridge_url):
    """Passes requests on, unless its `before`, given the path, returns a status to answer with."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if status := server.before(self.path):
                reply = httpx.Response(status)
            else:
                reply = client.request(self.command, self.path, content=body)
            self.send_response_only(reply.status_code)
            self.end_headers()
            self.wfile.write(reply.content)

        do_GET = do_POST

    with (
        httpx.Client(base_url=umbridge_url, trust_env=False, verify=False) as client,
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server,
    ):
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_server_that_is_away_behind_a_proxy_is_waited_for(proxy, monkeypatch):
    monkeypatch.setattr(umbridge, "_RECONNECT_PAUSES", (0, 0, 0))
    statuses = [503]
    proxy.before = lambda _: statuses and statuses.pop()
    with closing(backend(proxy.url).build(["a", "b"])) as simulator:
        statuses += [502, 503, 429]
        assert simulator.run({"a": 1, "b": 2}, 1)["y1"] == 2
        for outage in ([503] * 4, [504]):
            statuses += outage
            with pytest.raises(SimulatorError, match=f"no answer from .*: {outage[0]}") as caught:
                simulator.run({"a": 1, "b": 2}, 1)
            assert caught.value.failure_kind == "crash"


def test_a_load_balancer_may_keep_a_question_in_its_queue(proxy, monkeypatch, caplog):
    monkeypatch.setattr(umbridge, "_ANSWER_SECONDS", 1)
    monkeypatch.setattr(waiting, "_QUIET_SECONDS", 0)
    proxy.before = lambda path: path == "/ModelInfo" and time.sleep(1.2)
    assert list(backend(proxy.url).outline().values) == ["x0", "x1"]
    assert f"still waiting for {proxy.url}" in caplog.text
