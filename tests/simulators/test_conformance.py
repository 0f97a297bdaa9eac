import itertools
import tomllib

import pytest

from hint_adaptive.errors import SpecError
from hint_adaptive.inputs import read_study
from hint_adaptive.inputs.template import draft_study
from hint_adaptive.simulators import as_backend, backend_class
from hint_adaptive.simulators.conformance import ConformanceError, check_backend

CALLS = itertools.count()


def check(folder, study="study.toml", **changes):
    keys = tomllib.loads((folder / study).read_text())["simulator"] | changes
    parameters = read_study(folder / study).study.parameters
    points = [{name: getattr(p, end) for name, p in parameters.items()} for end in ("low", "high")]
    check_backend(keys, points, folder)


@pytest.mark.parametrize("name", ["reactor", "tank", "network"])
def test_built_in_kinds_conform(request, name):
    check(request.getfixturevalue(name))


def test_umbridge_conforms(example, umbridge_url):
    check(example("umbridge"), url=umbridge_url)


def test_a_plugin_is_a_kind_once_it_is_installed(plugin, monkeypatch):
    with pytest.raises(SpecError, match="kind must be one of"):
        read_study(plugin / "study.toml")
    monkeypatch.syspath_prepend(plugin / "site")
    check(plugin)


@pytest.mark.parametrize(
    ("owner", "method", "broken", "message"),
    [
        ("backend", "resolved", lambda self, folder: self, "absolute paths"),
        ("backend", "fingerprint", lambda self: {"path": str(self.path)}, "moving changed it"),
        ("backend", "fingerprint", lambda self: {}, "editing surface.json did not"),
        ("simulator", "run", lambda self, point, seed: [[1.0]], "has shape"),
        ("simulator", "run", lambda self, point, seed: 7, "depend on the point"),
        ("simulator", "run", lambda self, point, seed: next(CALLS), "whatever ran before"),
    ],
)
def test_a_broken_promise_is_named(plugin, monkeypatch, owner, method, broken, message):
    monkeypatch.syspath_prepend(plugin / "site")
    from hint_adaptive_polynomial import Polynomial

    monkeypatch.setattr(Polynomial if owner == "simulator" else backend_class("polynomial"), method, broken)
    with pytest.raises(ConformanceError, match=message):
        check(plugin)


def test_init_drafts_a_study_that_builds(tank, umbridge_url):
    (tank / "draft.toml").write_text(draft_study([str(tank / "Tank.fmu")], tank / "draft.toml"))
    assert list(read_study(tank / "draft.toml").study.parameters) == ["pressure", "opening", "rain"]
    check(tank, "draft.toml")
    keys = {"kind": "umbridge", "url": umbridge_url, "model": "beam"}
    assert list(as_backend(keys).outline().values) == ["x0", "x1", "x2"]
