import pickle

import numpy as np
import pytest

import hint_adaptive as ha

TIME = np.linspace(0, 1, 100, endpoint=False)
UNIT = dict.fromkeys("abc", (0, 1))
POSITIVE = dict.fromkeys("abc", (0.5, 2))


def explore(model, parameters=UNIT, budget=500, **settings):
    return ha.explore(model, parameters, budget=budget, workers=0, progress=False, **settings)


def found(report, output=None):
    """Every pair that is so much as suspected."""
    return {"".join(e.pair): e.verdict for e in report.ranking(output=output) if e.verdict != "not_seen"}


def automatic(report):
    return [name for name, output in report.evidence.outputs.items() if output.automatic]


def test_a_phase_that_the_integral_misses_is_confirmed_by_automatic_readouts():
    def model(a, b, c):
        # At rest before and after, so that the final value shows nothing either.
        return {"V": np.pad(np.sin(2 * np.pi * TIME + 3 * a * b), 5) + c}

    report = explore(model, budget=800, readouts=["integral"])
    assert report.outputs == ["V.final", "V.mean", "V.integral", *automatic(report)]
    assert not any(found(report, name) for name in report.outputs[:3])
    assert {"ab": "confirmed"} in [found(report, name) for name in automatic(report)]
    assert all(set(found(report, name)) <= {"ab"} for name in automatic(report))


def test_the_report_says_when_the_interaction_happens():
    def pulse(centre):
        return np.maximum(0, 1 - ((TIME - centre) / 0.1) ** 2)

    report = explore(lambda a, b, c: {"V": (a + c) * pulse(0.2) + a * b * pulse(0.7)})
    hits = [name for name in automatic(report) if name.startswith("V.at_") and found(report, name)]
    assert hits == ["V.at_70"] and "V.at_20" in report.outputs
    assert "sample 70" in report.document(output="V.at_70").about


def additive(a, b, c, time=TIME):
    return np.exp(a) * np.sin(2 * np.pi * time) + np.sin(3 * b + 5 * time) + c * c * time - 65


def adaptive_solver(a, b, c):
    time = np.linspace(0, 1, 40 + int(300 * a * b)) ** (1 + a * c / 3)
    return {"t": time, "V": additive(a, b, c, time)}


@pytest.mark.parametrize(
    "model",
    [
        lambda a, b, c: {"V": additive(a, b, c)},
        lambda a, b, c: {"V": additive(a, b, c).astype(np.float32)},
        lambda a, b, c: {"V": additive(a, b, c).round(3)},
        lambda a, b, c: {"V": additive(a, b, c, np.linspace(0, 1, 40 + int(300 * a * b)))},
        adaptive_solver,
    ],
    ids=["double", "single", "rounded", "ragged", "adaptive"],
)
def test_an_additive_trace_shows_nothing(model):
    report = explore(model, budget=300)
    assert automatic(report) and not any(found(report, name) for name in report.outputs)


@pytest.mark.slow
def test_the_multiplicative_prior_shows_only_the_bump():
    def model(a, b, c):
        return a * b * c * (1 + 0.5 * np.exp(-((a - 1.5) ** 2 + (b - 1) ** 2) / 0.02))

    report = explore(model, POSITIVE, prior="multiply")
    assert found(report) == {"ab": "confirmed"} and "log|y|" in report.document().about
    for region in report.ranking()[0].regions:
        (a_low, a_high), (b_low, b_high) = region.bounds.values()
        assert 1.1 < a_low < 1.5 < a_high < 1.9 and 0.6 < b_low < 1 < b_high < 1.4
    assert set(found(explore(model, POSITIVE))) == {"ab", "ac", "bc"}


@pytest.mark.slow
def test_a_rounded_product_with_zeros_and_both_signs_shows_nothing():
    def model(a, b, c):
        trace = (a - 1) * np.exp(-b * TIME) * np.sin(7 * TIME) * (c + TIME)
        return {"y": round((a - 1) * b * max(c - 0.7, 0), 3), "V": trace.astype(np.float32)}

    report = explore(model, POSITIVE, prior="multiply", readouts=["integral"])
    assert automatic(report) and not any(found(report, name) for name in report.outputs)
    assert "y has no value in" in repr(report) and report.failures == 0


@pytest.mark.parametrize("prior", ["add", "multiply"])
def test_only_departures_from_a_reference_model_are_ranked(prior):
    def known(a, b, c):
        return {"y": 100 * (a + b) ** 2, "V": 100 * (a + b + TIME) ** 2}

    def model(a, b, c):
        join = np.multiply if prior == "multiply" else np.add
        return {name: np.float32(join(x, (b + c) ** 2)) for name, x in known(a, b, c).items()}

    report = explore(model, POSITIVE, prior=prior, reference=known)
    assert found(report, "y") == found(report, "V.mean") == {"bc": "confirmed"}
    assert "reference model" in report.document().about


def spiking(a, b, c):
    return {"V": np.sin(20 * (1 + a) * TIME) * (1 + b * c), "W": TIME * a}


def test_a_readout_added_later_matches_one_asked_for_at_once(tmp_path):
    asked = ["V.max", {"kind": "spike_count", "threshold": 0.5}, lambda trace: trace.std()]
    settings = {"strategy": "paper", "budget": 140}
    before = explore(spiking, store=tmp_path / "s", **settings)
    late, early = ha.load(tmp_path / "s", readouts=asked), explore(spiking, readouts=asked, **settings)
    assert late.evaluations == before.evaluations and "V.max" not in before.outputs
    assert late.outputs == early.outputs and "W.max" not in late.outputs
    for name, output in pickle.loads(pickle.dumps(late)).evidence.outputs.items():
        np.testing.assert_array_equal(output.values, early.evidence.outputs[name].values)
    assert late.ranking("global", "V.lambda")[0].pair == ("b", "c")
    other = ha.load(tmp_path / "s", prior="multiply", threshold=2).document()
    assert other.threshold == 2 and "log|V|" in other.about
    with pytest.raises(ha.SpecError, match="needs the trace 'U'; the simulator's traces are V, W"):
        ha.load(tmp_path / "s", readouts=["U.max"])


def test_a_store_shows_a_functions_values_and_never_runs_it(tmp_path):
    source = tmp_path / "mine.py"
    source.write_text("def spread(trace):\n    return trace.std()\n")
    live = explore(spiking, budget=100, store=tmp_path / "s", readouts=[f"{source}:spread"])
    source.write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()\nspread = max\n")
    stored = ha.load(tmp_path / "s", readouts=["min"])
    assert not (tmp_path / "ran").exists()
    assert stored.ranking(output="V.spread") == live.ranking(output="V.spread")
    assert "bc" in found(stored, "V.spread")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"readouts": ["median"]}, "'median' is no readout; give one of final, mean, integral"),
        ({"readouts": [{"kind": "max", "threshold": 1}]}, "only spike_count and isi_cv"),
        ({"readouts": ["max", "V.max"]}, "two readouts"),
        ({"readouts": ["absent.py:f"]}, "cannot be loaded"),
        ({"prior": "divide"}, "'add' or 'multiply'"),
    ],
)
def test_bad_settings_are_refused_before_any_evaluation(settings, message):
    calls = []
    with pytest.raises(ha.SpecError, match=message):
        explore(lambda a, b, c: calls.append(a), **settings)
    assert not calls


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"readouts": ["v.max"]}, "needs the trace 'v'"),
        ({"readouts": [np.sort]}, "fails on every run, first with TypeError: it must return one number"),
        ({"reference": lambda a, b, c: a}, "the reference model returns y, and the simulator V, W"),
    ],
)
def test_settings_that_do_not_fit_the_outputs_end_the_study(settings, message):
    with pytest.raises(ha.SpecError, match=message):
        explore(spiking, **settings)
