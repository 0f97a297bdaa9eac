"""The named simulators and studies of one service."""

import difflib
import itertools
import json
import logging
import re
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import httpx

from hint_adaptive.checks.imported import NO_REFERENCE_VALUES
from hint_adaptive.errors import HintError, SpecError
from hint_adaptive.inputs.functions import functions_pinned
from hint_adaptive.service import earlier_runs, user_code
from hint_adaptive.service.documents import (
    MAX_SIMULATORS,
    MAX_STUDIES,
    ConflictError,
    NewSimulator,
    NewStudy,
    NotFoundError,
    SimulatorInfo,
    StudyStatus,
    check_json,
)
from hint_adaptive.service.folder import StateFolder, on_disk, write
from hint_adaptive.service.live import LiveStudy
from hint_adaptive.service.stored import STORE, StudyRecord
from hint_adaptive.simulators import Backend
from hint_adaptive.simulators.told import ToldBackend
from hint_adaptive.store.journal import Journal
from hint_adaptive.study.space import Space
from hint_adaptive.study.spec import Study
from hint_adaptive.system.files import move
from hint_adaptive.workers import Pool

_log = logging.getLogger(__name__)
_IDLE_SECONDS = 300.0
"""How long the report of a study that is not running stays in memory after it was last read."""


class Registry:
    """Any thread may call it. Whatever only reads takes no lock."""

    def __init__(self, folder: StateFolder, pool: Pool) -> None:
        self.folder = folder
        self.pool = pool
        self.stopping = threading.Event()
        self._simulators: dict[str, dict[str, Any]] = {}
        self._studies: dict[str, LiveStudy] = {}
        self._damaged: dict[str, str] = {}
        self._claims: dict[str, set[str]] = {"simulator": set(), "study": set()}
        self._lock = threading.Lock()

    def recover(self) -> None:
        """Brings back what the folder holds. Whatever is damaged is left as it is, and stops nothing else."""
        for path in sorted(self.folder.simulators.glob("[!.]*.json")):
            try:
                check_json(keys := json.loads(path.read_bytes()))
                self._simulators[path.stem] = keys | {"kind": str(keys["kind"])}
            except (OSError, ValueError, TypeError, KeyError, SpecError):
                _log.error("%s is damaged; attach simulator %r again", path, path.stem)
        for path in sorted(self.folder.studies.glob("[!.]*/")):
            try:
                # A plug-in that hangs as it is imported must not keep the service down.
                threading.Thread(target=self._adopt(path).recover, name="hint-recover", daemon=True).start()
            except Exception as error:
                _log.error("study %r cannot be opened: %s", path.name, error)
                self._damaged[path.name] = str(error)
        threading.Thread(target=self._tidy, name="hint-tidy", daemon=True).start()

    def close(self) -> None:
        """Stores the runs that end within a few seconds. The next start resumes whatever was running."""
        self.stopping.set()
        studies = list(self._studies.values())
        for study in studies:
            study.stop()
        for study in studies:
            study.join()

    def attach(self, new: NewSimulator) -> None:
        with self._claim("simulator", new.name, MAX_SIMULATORS):
            given = new.model_dump(exclude={"name"})
            backend = user_code.parse_backend(given, Path.cwd(), self.stopping.is_set)
            self._probe(backend)
            text = user_code.keys_of(backend)
            write(self.folder.simulators / f"{new.name}.json", text)
            self._simulators[new.name] = json.loads(text)
        _log.info("simulator %r: attached", new.name)

    @contextmanager
    def attached(self, name: str, keys: dict[str, Any]) -> Iterator[str]:
        """The simulator that has these keys, or a new one of about this name, which goes again on an error."""
        known = self._simulators.copy()
        if known.get(name) != keys:
            backend = user_code.parse_backend(keys, Path.cwd(), self.stopping.is_set)
            keys = json.loads(user_code.keys_of(backend))
        if same := [other for other in (name, *known) if known.get(other) == keys]:
            yield same[0]
            return
        stem = re.sub(r"-\d{1,3}$", "", name)[:40]
        numbered = (f"{stem}-{number}" for number in itertools.count(2))
        name = next(each for each in itertools.chain([name], numbered) if each not in known)
        self.attach(NewSimulator(**keys | {"name": name}))
        try:
            yield name
        except HintError:
            with suppress(HintError):
                self.detach(name)
            raise

    def keys(self, name: str) -> dict[str, Any]:
        if keys := self._simulators.get(name):
            return keys
        raise _missing("simulator", name, list(self._simulators))

    def detach(self, name: str) -> None:
        """Its studies have their own copy, and go on."""
        with self._lock, on_disk(self.folder.simulators):
            self.keys(name)
            self.folder.discard(self.folder.simulators / f"{name}.json")
            del self._simulators[name]
        _log.info("simulator %r: detached", name)

    def simulator(self, name: str, *, with_keys: bool) -> SimulatorInfo:
        return self._describe(name, self.keys(name), with_keys)

    def simulators(self, *, with_keys: bool) -> list[SimulatorInfo]:
        return [self._describe(*entry, with_keys) for entry in sorted(self._simulators.copy().items())]

    def create(self, new: NewStudy, *, replace: bool = False) -> LiveStudy:
        """With `replace`, a study of that name is deleted, but only once the new one has passed every check."""
        with self._claim("study", new.name, MAX_STUDIES, replace):
            keys = self.keys(new.simulator)
            settings = {key: getattr(new, key) for key in Study.model_fields}
            study, sources = functions_pinned(Study(**settings).check_budget(), new.sources)
            Space.of(study)  # It refuses constraints that nothing satisfies.
            user_code.check_functions(study, sources, self.stopping.is_set)
            record = StudyRecord(
                study=study, simulator=new.simulator, backend=keys, sources=sources, created=datetime.now(UTC)
            )
            backend = user_code.parse_backend(keys, Path.cwd(), self.stopping.is_set)
            if (table := earlier_runs.received(new, study)) and keys.get("reference"):
                raise SpecError(NO_REFERENCE_VALUES)
            self._probe(backend, list(study.parameters))
            path = self.folder.studies / new.name
            # The folder appears whole or not at all.
            with on_disk(path), self.folder.scratch() as scratch:
                (draft := Path(scratch) / "study").mkdir()
                Journal(draft / STORE, study, backend.fingerprint()).close()
                record.write(draft)
                if table:
                    earlier_runs.keep(draft, table)
                if new.name in self._studies or new.name in self._damaged:
                    self.delete(new.name)
                move(draft, path)
            _log.info("study %r: started on %r", new.name, new.simulator)
            live = self._adopt(path)
            live.recover()
            return live

    def delete(self, name: str) -> None:
        if name not in self._damaged:
            study = self.study(name)
            study.stop(delete=True)
            study.join()
        with self._lock, on_disk(self.folder.studies):
            self.status(name)
            self.folder.discard(self.folder.studies / name)
            self._studies.pop(name, None)
            self._damaged.pop(name, None)
        _log.info("study %r: deleted", name)

    def study(self, name: str) -> LiveStudy:
        if study := self._studies.get(name):
            return study
        if damage := self._damaged.get(name):
            raise ConflictError(f"study {name!r} cannot be opened: {damage}")
        raise _missing("study", name, list(self._studies))

    def status(self, name: str) -> StudyStatus:
        if damage := self._damaged.get(name):
            return StudyStatus(name=name, state="failed", message=damage)
        return self.study(name).status()

    def statuses(self) -> list[StudyStatus]:
        found = [study.status() for study in list(self._studies.values())]
        found += [StudyStatus(name=n, state="failed", message=why) for n, why in self._damaged.copy().items()]
        return sorted(found, key=lambda status: status.name)

    def records(self) -> list[StudyRecord]:
        return [study.record for study in list(self._studies.values())]

    def _probe(self, backend: Backend, parameters: Sequence[str] = ()) -> None:
        if not isinstance(backend, ToldBackend):
            self.pool.probe(backend, parameters)

    def _adopt(self, path: Path) -> LiveStudy:
        study = self._studies[path.name] = LiveStudy(path, StudyRecord.read(path), self.pool, self.stopping)
        return study

    def _describe(self, name: str, keys: dict[str, Any], with_keys: bool) -> SimulatorInfo:
        shown = {key: x for key, x in keys.items() if with_keys and key not in ("kind", "sources", "digests")}
        if keys["kind"] == "umbridge" and with_keys:
            shown["url"] = str(httpx.URL(keys["url"]).copy_with(userinfo=b""))
        studies = [study.name for study in list(self._studies.values()) if study.record.simulator == name]
        return SimulatorInfo(name=name, kind=keys["kind"], keys=shown, studies=sorted(studies))

    @contextmanager
    def _claim(self, noun: str, name: str, most: int, replace: bool = False) -> Iterator[None]:
        """Holds a name while a simulator is built, which may take minutes."""
        claims = self._claims[noun]
        with self._lock:
            held = self._simulators if noun == "simulator" else {**self._studies, **self._damaged}
            taken = claims | (held.keys() - {name} if replace else held.keys())
            if name in taken:
                raise ConflictError(
                    f"there is already a {noun} named {name!r}; remove it, or choose another name"
                )
            if len(taken) >= most:
                raise ConflictError(f"the service holds {most}, which is its limit; remove a {noun} first")
            claims.add(name)
        try:
            yield
        finally:
            with self._lock:
                claims.discard(name)

    def _tidy(self) -> None:
        while not self.stopping.wait(_IDLE_SECONDS / 10):
            for study in list(self._studies.values()):
                if study.record.state != "running":
                    study.publisher.forget(_IDLE_SECONDS)


def _missing(noun: str, name: str, known: Collection[str]) -> NotFoundError:
    guess = "".join(f"; did you mean {x!r}?" for x in difflib.get_close_matches(name[:200], known, 1))
    return NotFoundError(f"there is no {noun} named {name!r:.80}{guess}")
