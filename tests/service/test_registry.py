import pytest

from hint_adaptive.service import registry
from hint_adaptive.service.documents import ConflictError, NewSimulator, NewStudy
from hint_adaptive.service.folder import StateFolder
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
