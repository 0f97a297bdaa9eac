"""A typed client for the service."""

import hashlib
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from httpx_sse import EventSource

from hint_adaptive import simulators
from hint_adaptive.errors import SpecError
from hint_adaptive.explanations.document import Explanation
from hint_adaptive.explanations.request import Request
from hint_adaptive.service import folder
from hint_adaptive.service.connection import Connection
from hint_adaptive.service.documents import (
    AskedRuns,
    ConflictError,
    FailuresDocument,
    MapDocument,
    NewStudy,
    RegionsDocument,
    ServiceError,
    ServiceInfo,
    SimulatorInfo,
    StudyStatus,
)
from hint_adaptive.study.importance import Importance, MainEffect, PairMean
from hint_adaptive.study.results import Order, PairMap, Rankings
from hint_adaptive.study.runs import Run
from hint_adaptive.study.spec import Focus
from hint_adaptive.study.validation import Value, checked
from hint_adaptive.system import files

_WAIT_SECONDS = 0.1


def _path(kind: str, name: str, tail: str = "") -> str:
    if not name or name.startswith(".") or "/" in name or not name.isprintable():
        raise SpecError(f"{name!r:.80} is not the name of a study or a simulator")
    return f"/v1/{kind}/{quote(name, safe='')}{tail}"


def _plain(outputs: Any) -> Any:
    """As JSON holds them, with null for a gap."""
    if isinstance(outputs, Mapping):
        return {name: _plain(value) for name, value in outputs.items()}
    values = np.asarray(outputs)
    return (np.ma.masked_invalid(values) if values.dtype.kind == "f" else values).tolist()


class Client(Connection):
    """With no arguments, it finds this user's service on this machine, and its token.

    `url` defaults to HINT_ADAPTIVE_URL and `token` to HINT_ADAPTIVE_TOKEN. `state` picks a service by its
    folder. A refusal raises the `HintError` that the service met.
    """

    def info(self) -> ServiceInfo:
        return ServiceInfo.model_validate(self.request("GET", "/v1/service"))

    def attach(self, name: str, model: Any, *, remote: bool = False) -> SimulatorInfo:
        """Attaches a target such as "model.py:f", or the keys of a `[simulator]` table.

        Paths are this machine's, and Python files are sent along. With `remote`, they are the service's.
        """
        if not remote:
            model = simulators.as_backend(model).model_dump()
        keys = {"kind": "python", "target": model} if not isinstance(model, Mapping) else dict(model)
        if any(callable(value) or simulators.targets.is_estimator(value) for value in keys.values()):
            raise SpecError('a service keeps its models on disk: name the function, as in "model.py:f"')
        return SimulatorInfo.model_validate(self.request("POST", "/v1/simulators", keys | {"name": name}))

    def simulators(self) -> list[SimulatorInfo]:
        return [SimulatorInfo.model_validate(entry) for entry in self.request("GET", "/v1/simulators")]

    def detach(self, name: str) -> None:
        self.request("DELETE", _path("simulators", name))

    def create(
        self,
        name: str,
        simulator: str,
        parameters: Any,
        *,
        runs: Any = None,
        replace: bool = False,
        **settings: Any,
    ) -> StudyStatus:
        """Starts a study. `parameters` and the settings are those of `explore`; `budget=None` has no end.

        With `replace`, a study of that name is deleted once the new one has passed its checks.
        """
        from hint_adaptive.inputs import as_parameters
        from hint_adaptive.inputs.functions import functions_pinned
        from hint_adaptive.service import earlier_runs

        with checked():
            new = NewStudy(name=name, simulator=simulator, parameters=as_parameters(parameters), **settings)
        new, sources = functions_pinned(new, {})
        body = new.model_copy(update={"sources": sources}).model_dump(exclude={"runs", "runs_file"})
        body |= {} if runs is None else earlier_runs.to_send(runs, new)
        return StudyStatus.model_validate(self.request("POST", "/v1/studies", body, replace=replace or None))

    def submit(self, study_file: Path | str, simulator: str | None = None, **changes: Any) -> StudyStatus:
        """Starts a study file's study, with `changes`. Unless a `simulator` is named, attaches the file's."""
        from hint_adaptive.inputs import read_study

        read = read_study(study_file)
        settings: dict[str, Any] = dict(read.study) | {"runs": read.runs} | changes
        if simulator:
            return self.create(simulator=simulator, **settings)
        if not settings.get("replace") and any(study.name == settings["name"] for study in self.studies()):
            raise ConflictError(
                f"there is already a study named {settings['name']!r}; give another name, or --replace"
            )
        # The name follows the model, so an edited one is attached anew and an unchanged one is reused.
        mark = hashlib.sha256(folder.as_json(read.backend.model_dump()).encode()).hexdigest()[:8]
        simulator = f"{Path(study_file).stem.strip('. '):.40}-{mark}"
        if all(known.name != simulator for known in self.simulators()):
            self.attach(simulator, read.backend)
        return self.create(simulator=simulator, **settings)

    def studies(self) -> list[StudyStatus]:
        return [StudyStatus.model_validate(entry) for entry in self.request("GET", "/v1/studies")]

    def status(self, name: str) -> StudyStatus:
        return self._status("GET", name)

    def pause(self, name: str) -> StudyStatus:
        return self._status("POST", name, "/pause")

    def resume(self, name: str) -> StudyStatus:
        return self._status("POST", name, "/resume")

    def set_budget(self, name: str, budget: int | None) -> StudyStatus:
        return self._status("PATCH", name, body={"budget": budget})

    def set_timeout(self, name: str, timeout: float | None) -> StudyStatus:
        """For the runs under way too. A longer one takes back the runs that timed out."""
        return self._status("PATCH", name, body={"timeout": timeout})

    def ask(self, name: str, count: int = 1) -> list[Run]:
        """Runs of a study on an external simulator; none once its budget is handed out, or while it is paused."""
        return AskedRuns.model_validate(
            self.request("POST", _path("studies", name, "/ask"), {"n": count})
        ).runs

    def pending(self, name: str) -> list[Run]:
        return AskedRuns.model_validate(self._read(name, "/pending")).runs

    def tell(self, name: str, run: int, outputs: Any) -> None:
        """As `Campaign.tell`."""
        from hint_adaptive.workers.evaluator import cause

        told = (
            {"failure": cause(outputs)}
            if isinstance(outputs, BaseException)
            else {"outputs": _plain(outputs)}
        )
        self.request("POST", _path("studies", name, "/tell"), {"id": _plain(run)} | told)

    def focus(
        self,
        name: str,
        pair: tuple[str, str] | None = None,
        box: Mapping[str, tuple[Value, Value]] | None = None,
    ) -> StudyStatus:
        """Points the next round of evaluations at a pair, a box in the user's units, or both."""
        with checked():
            return self._status("POST", name, "/focus", Focus(pair=pair, box=dict(box or {})).model_dump())

    def delete(self, name: str) -> None:
        self.request("DELETE", _path("studies", name))

    def rankings(
        self, name: str, by: Order = "local", output: str | None = None, limit: int | None = None
    ) -> Rankings:
        return Rankings.model_validate(self._read(name, "/rankings", by=by, output=output, limit=limit))

    def map(self, name: str, first: str, second: str, output: str | None = None) -> PairMap:
        found = MapDocument.model_validate(
            self._read(name, "/map", first=first, second=second, output=output)
        )
        return PairMap(found.pair, np.array(found.magnitude, float), np.array(found.signed, float))

    def importance(self, name: str, output: str | None = None) -> Importance:
        return Importance.model_validate(self._read(name, "/importance", output=output))

    def main_effect(self, name: str, parameter: str, output: str | None = None) -> MainEffect:
        return MainEffect.model_validate(self._read(name, "/main-effect", parameter=parameter, output=output))

    def pair_mean(self, name: str, first: str, second: str, output: str | None = None) -> PairMean:
        found = self._read(name, "/pair-mean", first=first, second=second, output=output)
        return PairMean.model_validate(found)

    def regions(self, name: str, output: str | None = None) -> RegionsDocument:
        return RegionsDocument.model_validate(self._read(name, "/regions", output=output))

    def failures(self, name: str) -> FailuresDocument:
        return FailuresDocument.model_validate(self._read(name, "/failures"))

    def explain(self, name: str, first: str, second: str, *, budget: int = 0, **settings: Any) -> Explanation:
        """As `hint_adaptive.explain`. New runs and a baseline need the operator's token."""
        with checked():
            request = Request(first=first, second=second, budget=budget, **settings)
        if budget or request.baseline:
            found = self.request("POST", _path("studies", name, "/explanation"), request.model_dump())
        else:
            found = self._read(name, "/explanation", **request.model_dump(exclude={"budget", "baseline"}))
        return Explanation.model_validate(found)

    def export(self, name: str, path: Path | str) -> None:
        """Saves the evaluations if `path` ends in .csv, or else a store that `hint_adaptive.load` opens."""
        path = Path(path).expanduser()
        if path.exists():
            raise SpecError(f"{path} exists; remove it, or give another path")
        tail = "/evaluations.csv" if path.suffix.lower() == ".csv" else "/store"
        with self._stream("GET", _path("studies", name, tail)) as response:
            files.write_bytes(path, response.iter_bytes())

    def events(
        self, name: str, by: Order = "local", output: str | None = None, limit: int | None = None
    ) -> Iterator[Rankings | StudyStatus]:
        """Each new ranking and status, until the study ends or the service stops."""
        query = {"by": by, "output": output, "limit": limit}
        with self._stream("GET", _path("studies", name, "/events"), query=query) as response:
            for event in EventSource(response).iter_sse():
                yield (Rankings if event.event == "rankings" else StudyStatus).model_validate_json(event.data)

    def wait(self, name: str, timeout: float | None = None) -> StudyStatus:
        """The status once the study is no longer running."""
        start = time.monotonic()
        while (status := self.status(name)).state == "running":
            if timeout is not None and time.monotonic() > start + timeout:
                raise ServiceError(f"study {name!r} is still running after {timeout:g} s")
            time.sleep(_WAIT_SECONDS)
        return status

    def _status(self, method: str, name: str, tail: str = "", body: Any = None) -> StudyStatus:
        return StudyStatus.model_validate(self.request(method, _path("studies", name, tail), body))

    def _read(self, name: str, tail: str, **query: Any) -> Any:
        return self.request("GET", _path("studies", name, tail), **query)
