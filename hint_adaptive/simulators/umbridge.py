"""The `umbridge` kind: a model behind a UM-Bridge 1.0 server."""

import itertools
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any, Literal

import httpx
from pydantic import Field, JsonValue, field_validator

from hint_adaptive.errors import SimulatorError
from hint_adaptive.simulators.base import Simulator
from hint_adaptive.simulators.exchange import parse_json
from hint_adaptive.simulators.external import MOST_NUMBERS, CrashError, ExternalBackend, Outline, require
from hint_adaptive.simulators.waiting import announced

_ANSWER_SECONDS = 20
"""For a connection, and for /Info. A load balancer answers anything else from a job that it first queues."""
_UNAVAILABLE = (429, 502, 503)
"""What a proxy answers while the server behind it is busy or away."""
_GATEWAY_TIMEOUT = 504
_RECONNECT_PAUSES = (0.25, 0.5, 1, 2, 4, 8, 16)
"""A server that restarts within their sum costs no evaluations."""


class UmbridgeBackend(ExternalBackend):
    kind: Literal["umbridge"] = "umbridge"
    url: str
    model: str | None = Field(None, description="May be left out if the server has one model.")
    config: dict[str, JsonValue] = {}  # noqa: RUF012
    seed_key: str | None = Field(None, description="The key of `config` that gets each run's seed.")
    concurrency: int | None = Field(1, ge=1, le=10_000, description="Most servers take one run at a time.")

    _not_the_model = ExternalBackend._not_the_model | {"url"}

    @field_validator("url")
    @classmethod
    def _http(cls, url: str) -> str:
        try:
            parsed = httpx.URL(url.strip())
        except httpx.InvalidURL:
            parsed = httpx.URL()
        if parsed.scheme not in ("http", "https") or not parsed.host:
            raise ValueError("must be an address such as http://localhost:4242")
        return url.strip().rstrip("/")

    @property
    def address(self) -> str:
        """The URL without a password, for messages and stores."""
        return str(httpx.URL(self.url).copy_with(userinfo=b""))

    def fingerprint(self) -> dict[str, str]:
        return super().fingerprint() | {"the simulator's url": self.address}

    def outline(self) -> Outline:
        with closing(self.build([])) as server:
            return server.outline

    def build(self, parameters: Sequence[str]) -> "_Server":
        if self.fixed:
            raise SimulatorError(
                f"UM-Bridge inputs have no names, so {', '.join(self.fixed)} cannot be fixed; use `config`"
            )
        local = httpx.URL(self.url).host in ("localhost", "127.0.0.1", "::1")
        client = httpx.Client(
            base_url=self.url,
            trust_env=not local,
            # Loading the certificates is most of a build, and plain HTTP has no use for them.
            verify=not self.url.lower().startswith("http:"),
        )
        try:
            with announced(f"still waiting for {self.address}, which may have queued a job to answer"):
                return _Server(self, client, parameters)
        except BaseException as error:
            client.close()
            if isinstance(error, KeyError | TypeError | AttributeError):
                raise SimulatorError(f"{self.address} does not answer as UM-Bridge 1.0: {error!r}") from None
            raise


class _Server(Simulator):
    def __init__(self, backend: UmbridgeBackend, client: httpx.Client, parameters: Sequence[str]) -> None:
        self._backend = backend
        self._client = client
        self._parameters = list(parameters)
        info = self._ask("/Info")
        if float(info["protocolVersion"]) != 1:
            raise SimulatorError(f"{backend.address} speaks UM-Bridge {info['protocolVersion']}, not 1.0")
        models = info["models"]
        if backend.model is None and len(models) != 1:
            raise SimulatorError(f"set `model` to one of those at {backend.address}: {', '.join(models)}")
        name = models[0] if backend.model is None else backend.model
        require(f"the server at {backend.address}", "model", [name], models)
        if not self._ask("/ModelInfo", {"name": name})["support"].get("Evaluate"):
            raise SimulatorError(f"the model {name!r} does not support Evaluate")
        self._request = {"name": name, "config": backend.config}
        inputs = self._ask("/InputSizes", self._request)["inputSizes"]
        if parameters and sum(inputs) != len(parameters):
            raise SimulatorError(
                f"the model {name!r} takes {sum(inputs)} numbers (input sizes {inputs}), "
                f"but there are {len(parameters)} parameters; list one for each, in order"
            )
        self._vectors = list(itertools.pairwise([0, *itertools.accumulate(inputs)]))
        self._sizes = self._ask("/OutputSizes", self._request)["outputSizes"]
        total = sum(self._sizes)
        count = total if total <= MOST_NUMBERS else len(self._sizes)
        self._outputs = backend.outputs or (["y"] if count == 1 else [f"y{i}" for i in range(count)])
        if len(self._outputs) not in (total, len(self._sizes)):
            raise SimulatorError(
                f"the model {name!r} has output sizes {self._sizes}, so `outputs` must name each of its "
                f"{total} numbers or each of its {len(self._sizes)} vectors, not {len(self._outputs)}"
            )
        names = dict.fromkeys(f"x{i}" for i in range(sum(inputs)))
        self.outline = Outline(names, {"model": name, "outputs": list(self._outputs)})

    def run(self, point: Mapping[str, Any], seed: Any) -> Any:
        try:
            numbers = [float(point[name]) for name in self._parameters]
        except ValueError as error:
            raise SimulatorError(f"UM-Bridge inputs are numbers: {error}") from None
        request: dict[str, Any] = self._request | {"input": [numbers[a:b] for a, b in self._vectors]}
        if self._backend.seed_key:
            request["config"] = self._backend.config | {self._backend.seed_key: seed}
        vectors = self._ask("/Evaluate", request).get("output")
        if not isinstance(vectors, list) or [isinstance(v, list) and len(v) for v in vectors] != self._sizes:
            raise SimulatorError(f"the server promised output sizes {self._sizes}, but sent {vectors!r:.200}")
        if len(self._outputs) == sum(self._sizes):
            return dict(zip(self._outputs, itertools.chain(*vectors), strict=True))
        return {name: v[0] if len(v) == 1 else v for name, v in zip(self._outputs, vectors, strict=True)}

    def _ask(self, path: str, body: Any = None) -> dict[str, Any]:
        where = self._backend.address + path
        reply = self._send(path, body)
        try:
            answer = parse_json(reply.text)
        except ValueError:
            answer = None
        if isinstance(answer, dict) and isinstance(fault := answer.get("error"), dict):
            raise SimulatorError(f"{where} answered {fault.get('type')}: {fault.get('message')}")
        if not reply.is_success or not isinstance(answer, dict):
            raise SimulatorError(f"{where} answered {reply.status_code}: {' '.join(reply.text.split()):.300}")
        return answer

    def _send(self, path: str, body: Any) -> httpx.Response:
        """Waits for a server that is away. Nothing at the address at first contact is more likely a typo."""
        where, first = self._backend.address + path, path == "/Info"
        timeout = httpx.Timeout(_ANSWER_SECONDS if first else None, connect=_ANSWER_SECONDS)
        pauses = iter(_RECONNECT_PAUSES)
        while True:
            try:
                reply = self._client.request("POST" if body else "GET", path, json=body, timeout=timeout)
            except httpx.HTTPError as error:
                cause = str(error) or type(error).__name__
                away = not first and isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            else:
                if not (away := reply.status_code in _UNAVAILABLE) and reply.status_code != _GATEWAY_TIMEOUT:
                    return reply
                cause = f"{reply.status_code} {' '.join(reply.text.split()) or reply.reason_phrase:.300}"
            if not away or (pause := next(pauses, None)) is None:
                raise CrashError(f"no answer from {where}: {cause}")
            time.sleep(pause)

    def close(self) -> None:
        self._client.close()
