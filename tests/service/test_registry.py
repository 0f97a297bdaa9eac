import asyncio
import threading

import httpx
import pytest

from hint_adaptive.checks import model_checker
from hint_adaptive.service import registry
from hint_adaptive.service.access import READERS_AT_ONCE
from hint_adaptive.service.app import create_app
from hint_adaptive.service.documents import ConflictError, NewSimulator, NewStudy
from hint_adaptive.service.folder import StateFolder
from hint_adaptive.store import journal
from hint_adaptive.workers import Pool


def test_limits_on_studies_and_simulators_and_a_forgotten_report(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "MAX_STUDIES", 1)
    monkeypatch.setattr(registry, "MAX_SIMULATORS", 1)
    (tmp_path / "model.py").write_text("def f(a, b): return a * b")
    simulator = {"kind": "python", "target": f"{tmp_path}/model.py:f"}
    study = {"simulator": "first", "parameters": {"a": (0, 1), "b": (0, 1)}, "budget": 40}
    folder = StateFolder(tmp_path / "state")
    with folder.held(), Pool(0) as pool:
        service = registry.Registry(folder, pool)
        service.attach(NewSimulator(name="first", **simulator))
        live = service.create(NewStudy(name="first", **study))
        with pytest.raises(ConflictError, match="limit; remove a simulator"):
            service.attach(NewSimulator(name="second", **simulator))
        with pytest.raises(ConflictError, match="limit; remove a study"):
            service.create(NewStudy(name="second", **study))

        live.join()
        report = live.report()
        live.publisher.forget(0)
        assert live.report() is not report
        assert live.report().document() == report.document()
        assert report.evaluations == 40


def test_readers_take_turns_at_a_costly_route_while_the_operator_goes_ahead(tmp_path, monkeypatch):
    (tmp_path / "model.py").write_text("def f(a, b): return a * b")
    folder, copy, go, copies = StateFolder(tmp_path / "state"), journal.copy, threading.Event(), []

    def held_copy(store, target, *, with_fingerprint):
        copies.append(target)
        assert with_fingerprint or go.wait(60)
        copy(store, target, with_fingerprint=with_fingerprint)

    monkeypatch.setattr(journal, "copy", held_copy)
    with folder.held(), Pool(0) as pool:
        service = registry.Registry(folder, pool)
        service.attach(NewSimulator(name="m", kind="python", target=f"{tmp_path}/model.py:f"))
        service.create(
            NewStudy(name="s", simulator="m", parameters={"a": (0, 1), "b": (0, 1)}, budget=1)
        ).join()
        app = create_app(service, {"operator": "write", "reader": "read"})

        async def download():
            async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://test") as http:

                def get(token):
                    return http.get("/v1/studies/s/store", headers={"Authorization": f"Bearer {token}"})

                # More than the threads that requests share.
                readers = asyncio.gather(*(get("read") for _ in range(45)))
                try:
                    while len(copies) < READERS_AT_ONCE:
                        await asyncio.sleep(0.01)
                    assert (await asyncio.wait_for(get("write"), 30)).status_code == 200
                    assert len(copies) == READERS_AT_ONCE + 1
                finally:
                    go.set()
                assert {answer.status_code for answer in await readers} == {200}

        asyncio.run(download())
    assert not any(path.exists() for path in copies)


def test_a_long_outage_pauses_a_study_with_its_cause(tmp_path, monkeypatch):
    monkeypatch.setattr(model_checker, "PATIENCE_SECONDS", (0.05, 0.05))
    (licence := tmp_path / "licence").touch()
    (tmp_path / "model.py").write_text(f"def f(a, b):\n    open({str(licence)!r}).close()\n    return a * b")
    folder = StateFolder(tmp_path / "state")
    with folder.held(), Pool(0) as pool:
        service = registry.Registry(folder, pool)
        service.attach(NewSimulator(name="m", kind="python", target=f"{tmp_path}/model.py:f"))
        live = service.create(
            NewStudy(name="s", simulator="m", parameters=dict.fromkeys("ab", (0, 1)), budget=40)
        )
        live.join()
        licence.unlink()
        live.change(budget=80)
        live.join()
        status = live.status()
        assert (status.state, status.evaluations) == ("paused", 40) and "licence" in status.message
        licence.touch()
        live.resume()
        live.join()
        status = live.status()
        assert (status.state, status.evaluations, status.failures) == ("finished", 80, 0)
