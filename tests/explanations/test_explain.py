import json
import shutil

import numpy as np
import pytest
from click.testing import CliRunner

import hint_adaptive as ha
from hint_adaptive.cli import main
from hint_adaptive.errors import SimulatorError
from tests.service.server import Server

MODEL = "import math\ndef f(a, b, c):\n    return math.exp(2 * a * b) - (c - 0.3) ** 2\n"
STUDY = """budget = 200
workers = 0
[simulator]
kind = "python"
target = "model.py:f"
[parameters]
a = [0, 1]
b = [0, 1]
c = [0, 1]
"""


def smooth(a, b, c):
    return np.exp(2 * a * b) - (c - 0.3) ** 2


def command(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments])


@pytest.fixture(scope="module")
def report(explore):
    return explore(smooth, "abc", 200)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    (folder / "model.py").write_text(MODEL)
    (folder / "study.toml").write_text(STUDY)
    assert command("run", folder / "study.toml").exit_code == 0
    return folder


@pytest.fixture
def folder(stored, tmp_path):
    return shutil.copytree(stored, tmp_path / "copy")


def test_new_runs_keep_to_the_budget_and_improve_on_the_record(report):
    calls = []

    def counted(**point):
        calls.append(point)
        return smooth(**point)

    found = ha.explain(report, "a", "b", model=counted, budget=160, workers=0, baseline={"a": 0}, target=2.5)
    assert len(calls) == found.new_evaluations <= 160 and not found.left_out
    assert all(0 <= value <= 1 for point in calls for value in point.values())
    assert found.peak.derivative == pytest.approx(6 * np.exp(2), rel=0.05)
    assert found.peak.outputs[3] == smooth(**found.peak.point | found.peak.stepped)
    assert smooth(**found.prototype.point) == found.prototype.value == pytest.approx(2.5, abs=1e-3)
    parts = found.attributions
    assert parts.source == "simulator" and parts.baseline == {"a": 0, "b": 0.5, "c": 0.5}
    assert sum(parts.integrated_gradients.values()) == pytest.approx(
        smooth(**parts.point) - smooth(**parts.baseline)
    )


@pytest.mark.parametrize("budget", [1, 9, 40])
def test_retried_crashes_stay_within_the_budget(report, budget):
    calls = []

    class Crash(SimulatorError):
        failure_kind = "crash"

    def flaky(**point):
        calls.append(point)
        if len(calls) > 3 and len(calls) % 3:
            raise Crash("killed")
        return smooth(**point)

    found = ha.explain(report, "a", "b", model=flaky, budget=budget, workers=0)
    assert found.new_evaluations <= min(budget, len(calls)) and found.peak


def test_under_noise_the_peak_is_measured_afresh(explore):
    rng = np.random.default_rng(0)

    def model(a, b, c):
        return 3 * a * b + c + rng.normal(0, 0.3)

    found = ha.explain(explore(model, "abc", 800), "a", "b", model=model, budget=120, workers=0)
    assert found.peak.searched and abs(found.peak.derivative - 3) < 3 * found.peak.error < 1.5
    point = found.prototype.point
    assert found.prototype.value == pytest.approx(3 * point["a"] * point["b"] + point["c"], abs=0.6)


@pytest.mark.slow
def test_under_noise_the_strongest_point_is_not_the_luckiest_draw(explore):
    misses = []
    for seed in range(4):
        rng = np.random.default_rng(seed)

        def model(a, b, c, rng=rng):
            return 0.5 * a * b + c + rng.normal(0, 0.3)

        report = explore(model, "abc", 1000, seed=seed)
        if peak := ha.explain(report, "a", "b").peak:
            assert peak.error < 0.35
            misses.append(abs(peak.derivative - 0.5) / peak.error)
    assert len(misses) >= 2 and max(misses) < 3 and np.mean(misses) < 1.5


@pytest.mark.slow
def test_each_region_has_its_own_peak(explore):
    def model(a, b):
        return sum(h * np.exp(-150 * ((a - x) ** 2 + (b - x) ** 2)) for h, x in ((1, 0.25), (0.9, 0.75)))

    report = explore(model, "ab", 400)
    regions = report.interaction("a", "b").regions
    assert len(regions) > 1
    for place in (0, len(regions) - 1):
        found = ha.explain(report, "a", "b", region=place, model=model, budget=40, workers=0)
        for name, (low, high) in regions[place].bounds.items():
            assert low - 0.011 <= found.peak.point[name] <= high


def test_discrete_parameters_get_only_their_own_values(explore):
    def model(n, mode, x):
        assert isinstance(n, int) and mode in ("slow", "fast")
        return n**2 * x * (2 if mode == "fast" else 1)

    report = explore(model, {"n": ha.Integer(1, 5), "mode": ha.Choice(["slow", "fast"]), "x": (0, 1)})
    found = ha.explain(report, "n", "mode", model=model, budget=80, workers=0, baseline={"mode": "slow"})
    assert found.dependence.first == [1, 2, 3, 4, 5] and found.dependence.second == ["slow", "fast"]
    assert found.peak.stepped == {"n": 5, "mode": "fast"} and found.attributions.source == "simulator"
    with pytest.raises(ha.SpecError, match="whole number"):
        ha.explain(report, "n", "mode", baseline={"n": 2.5})


def test_an_automatic_readout_is_run_through_the_reports_store(explore, tmp_path):
    def model(a, b, c):
        times = np.linspace(0, 1, 40)
        return {"V": a * b * np.exp(-100 * (times - 0.3) ** 2) + c * times}

    report = explore(model, "abc", 250, store=tmp_path / "s.hint")
    automatic = [name for name, output in report.evidence.outputs.items() if output.automatic]
    name = next(name for name in automatic if report.interaction("a", "b", name).peak)
    settings = {"model": model, "budget": 40, "workers": 0, "output": name}
    found = ha.explain(report, "a", "b", **settings)
    assert found.peak.searched and ha.load(report.store).evaluations == 250 + found.new_evaluations
    with pytest.raises(ha.SpecError, match="need the study's store"):
        ha.explain(ha.Report(report.evidence), "a", "b", **settings)


def test_another_model_is_refused(report):
    with pytest.raises(ha.SimulatorError, match="not the study's model"):
        ha.explain(report, "a", "b", model=lambda a, b, c: a * b, workers=0)


@pytest.mark.parametrize(
    ("second", "settings", "message"),
    [
        ("z", {}, "no parameter 'z'"),
        ("a", {}, "two different"),
        ("b", {"region": 7}, "region of a × b"),
        ("b", {"region": -1}, "region"),
        ("b", {"output": "v"}, "no output 'v'"),
        ("b", {"baseline": {"a": 2}}, "runs from 0 to 1"),
        ("b", {"target": float("nan")}, "finite number"),
        ("b", {"budget": 10**9}, "budget"),
    ],
)
def test_a_bad_request_is_refused_before_any_run(report, second, settings, message):
    with pytest.raises(ha.SpecError, match=message):
        ha.explain(report, "a", second, model=lambda **_: pytest.fail("it ran"), workers=0, **settings)


def test_a_pair_that_adds_is_said_to(report):
    found = ha.explain(report, "a", "c")
    assert "no interaction was seen" in found.text and found.peak is found.dependence is None


def test_a_store_alone_gives_what_needs_no_run(folder):
    (folder / "model.py").unlink()
    before = (folder / "study.hint").read_bytes()
    result = command("explain", folder / "study.hint", "a", "b", "--json", "--target", "min")
    found = ha.Explanation.model_validate(json.loads(result.stdout))
    assert found.equation and found.rules and found.dependence and found.peak and found.prototype.value < 1
    assert found.new_evaluations == 0 and "search" in found.left_out
    assert command("explain", folder / "study.hint", "a", "b", "--target", "min").stdout.strip() == found.text
    assert (folder / "study.hint").read_bytes() == before


def test_new_runs_are_journalled_and_move_no_score(folder):
    store = folder / "study.hint"
    before = ha.load(store)
    options = ["--study", folder / "study.toml", "--budget", 80, "--baseline", "a=0.1", "--json"]
    found = json.loads(command("explain", store, "a", "b", *options).stdout)
    after = ha.load(store)
    assert after.evidence.ran.sum() - before.evidence.ran.sum() == found["new_evaluations"] > 50
    assert found["attributions"]["baseline"]["a"] == 0.1
    assert ha.explain(after, "a", "b").peak.derivative == found["peak"]["derivative"]
    for old, new in zip(before.ranking(), after.ranking(), strict=True):
        assert (new.pair, new.verdict, new.local_score) == (old.pair, old.verdict, old.local_score)
        assert new.global_score == pytest.approx(old.global_score, rel=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--budget", 5], "need --study"),
        (["--baseline", "a"], "NAME=VALUE"),
        (["--target", "up"], "finite number"),
    ],
)
def test_the_command_names_a_bad_option(stored, options, message):
    result = command("explain", stored / "study.hint", "a", "b", *options)
    assert result.exit_code and message in result.stderr


@pytest.mark.slow
def test_ray_workers_make_the_same_new_runs(folder, tmp_path):
    inline = shutil.copytree(folder, tmp_path / "inline")
    found = [
        ha.explain(place / "study.hint", "a", "b", model=place / "study.toml", budget=60, workers=workers)
        for place, workers in ((folder, 2), (inline, 0))
    ]
    assert found[0] == found[1] and found[0].peak.searched
    assert ha.load(folder / "study.hint").evaluations == 200 + found[0].new_evaluations


def test_no_report_replaces_the_study_file(folder):
    result = command("report", folder / "study.toml", "--rankings-csv", folder / "study.toml")
    assert "different paths" in result.stderr and (folder / "study.toml").read_text() == STUDY


def test_an_edited_model_is_kept_out_of_the_store(folder):
    (folder / "model.py").write_text(MODEL.replace("0.3", "0.4"))
    with pytest.raises(ha.StoreError, match="different study"):
        ha.explain(folder / "study.hint", "a", "b", model=folder / "study.toml")


@pytest.mark.slow
def test_the_service_makes_new_runs_only_for_the_operator(tmp_path):
    with Server(tmp_path) as server, server.http_with(server.read_token) as reader:
        server.attach("m", MODEL)
        server.client.create("s", "m", dict.fromkeys("abc", (0, 1)), budget=300)
        server.client.wait("s")
        path, pair = "/v1/studies/s/explanation", {"first": "a", "second": "b"}
        read = reader.get(path, params=pair | {"target": "2"}).json()
        assert read["new_evaluations"] == 0 and "a*b" in read["formula"] and read["prototype"]["goal"] == 2
        assert reader.post(path, json=pair).status_code == 403
        assert server.http.post(path, json=pair | {"region": 9}).status_code == 422
        assert 20 < server.client.explain("s", "a", "b", budget=40).new_evaluations <= 40
        assert server.client.status("s").state == "finished"


def test_an_offset_gets_no_product_in_the_equation():
    def model(a, b, c, offset):
        return np.exp(2 * a * b) / (0.4 + c) + offset

    report = ha.explore(
        model, dict.fromkeys(["a", "b", "c", "offset"], (0, 1)), budget=800, workers=0, progress=False
    )
    products = [
        t.parameters for t in ha.explain(report, "a", "offset").equation.terms if len(t.parameters) > 1
    ]
    assert ["a", "b"] in products and not any("offset" in product for product in products)
