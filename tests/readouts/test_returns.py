"""What a model may return, and what the report says of it."""

from collections import namedtuple
from dataclasses import make_dataclass

import numpy as np
import pandas as pd
import pytest

import hint_adaptive as ha
from hint_adaptive.inputs import read_study
from hint_adaptive.service.documents import NewStudy
from hint_adaptive.study.spec import Study
from hint_adaptive.workers.returns import named
from tests.core.tools import confirmed, explore, seen
from tests.readouts.test_table import table_of, values

TIME = np.array([0, 1, 4.0])
V = np.array([0, 2, 2.0])
DAYS = pd.to_timedelta(TIME, unit="D")


@pytest.mark.parametrize(
    "returned",
    [
        {"V": pd.Series(V, TIME)},
        {"V": pd.Series(V, DAYS)},
        {"V": pd.Series(V, pd.Timestamp("2020-01-01", tz="UTC") + DAYS)},
        {"V": pd.Series(V, (pd.Timestamp("2020-01-01") + DAYS).to_period("D"))},
        pd.Series(V, TIME.astype(int), name="V"),
        pd.DataFrame({"V": V}, TIME),
        pd.DataFrame({"Time [ms]": TIME, "V": V}, [7, 8, 9]),
        pd.DataFrame({"time": pd.Timestamp("2020-01-01") + DAYS, "V": V}),
        np.rec.fromarrays([TIME, V], names="t,V"),
        {"TIME": TIME, "V": V},
        {"time_s": TIME, "V": V},
    ],
)
def test_every_form_of_clock_weights_the_mean(returned):
    assert values([returned]) == {"V.final": 2, "V.mean": pytest.approx(1.75)}


def test_each_trace_keeps_its_own_clock_and_a_temperature_is_none():
    frame = pd.DataFrame({"t": [0, 3, 4.0], "V": V})
    found = values([{"own": pd.Series(V, TIME), "cell": frame, "T": TIME, "rows": pd.Series(V)}])
    means = {name: x[0] for name, x in found.items() if name.endswith("mean")}
    assert means == pytest.approx(
        {"own.mean": 1.75, "cell.V.mean": 1.25, "T.mean": 5 / 3, "rows.mean": 4 / 3}
    )


def solver(a, b, c):
    time = np.linspace(0, 1, 40 + int(100 * a * b)) ** (1 + a * c)
    return pd.Series(np.exp(a) * np.sin(6 * time) + np.sin(3 * b + 5 * time) + c * time, time)


def test_a_solvers_own_times_invent_no_pair_and_their_absence_is_told(tmp_path):
    explore(solver, "abc", 160, store=tmp_path / "s")
    report = ha.load(tmp_path / "s")
    assert len(report.outputs) > 2 and not any(seen(report, name) for name in report.outputs)
    assert "stretched" not in repr(report)
    outputs = table_of([{"V": np.ones(size)} for size in (5, 9)]).outputs(2)
    assert "5 to 9 samples and no clock" in outputs["V.mean"].about
    assert "stretched" not in outputs["V.final"].about


@pytest.mark.parametrize(
    "returned",
    [
        {"u": 1, "v": pd.NA},
        pd.Series({"u": 1, "v": pd.NA}),
        pd.DataFrame({"u": [1], "v": pd.array([None], "Int64")}),
        namedtuple("Result", "u v")(1, None),
        make_dataclass("Result", ["u", "v"])(1, pd.NA),
    ],
)
def test_named_numbers_are_outputs(returned):
    np.testing.assert_equal(values([returned]), {"u": [1], "v": [np.nan]})


def test_gaps_of_pandas_and_frames_of_many_runs():
    assert named(pd.NA) == {}
    np.testing.assert_equal(named({"V": [1, pd.NA]}), {"V": [1, np.nan]})
    frame = pd.DataFrame({"u": [1, 2], "v": pd.array([True, None])}, [0.5, 0.7])
    np.testing.assert_equal(named(frame, 2), {"u": [1, 2], "v": [1, np.nan]})


def test_a_fields_readouts_say_where():
    row, column = np.indices((40, 60))

    def spot(r, c):
        return np.maximum(0, 1 - ((row - r) ** 2 + (column - c) ** 2) / 36)

    def model(a, b, c):
        return {"h": np.multiply.outer(a + c, spot(8, 10)) + np.multiply.outer(a * b, spot(30, 45))}

    report = explore(model, "abc", 250, vectorized=True, readouts=[lambda field: field[30, 45]])
    assert report.outputs[:2] == ["h.mean", "h.lambda"] and confirmed(report, "h.lambda") == {"ab"}
    (hit,) = [name for name in report.outputs if name.startswith("h.at_") and seen(report, name)]
    r, c = map(int, hit.split("_")[1:])
    assert spot(30, 45)[r, c] > 0.8 and f"cell [{r}, {c}] of 40 × 60" in report.document(output=hit).about
    assert sum(len(plot.images) for plot in report.plot_peak("a", "b", hit).axes) == 2


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (lambda a, b: {f"y_{a}_{b}": a}, {}, "different output names"),
        (lambda a, b: np.ones((2, 2 + (a > 0.5))), {}, r"shapes \(2, 2\) and \(2, 3\)"),
        (lambda a, b: np.ones((2, 2)), {"readouts": ["peak_time"]}, "a field has no time"),
        (lambda a, b: a, {"missing": {"z": -1}}, "missing names the output 'z'"),
        (lambda a, b: -1, {"missing": -1}, "only values that are declared missing"),
        (lambda a, b: a, {"missing": "none"}, "missing: must be a finite number"),
        (lambda a, b: a, {"reference": lambda a, b: "high"}, "^the reference model failed"),
    ],
)
def test_outputs_that_cannot_be_ranked_are_refused(model, settings, message):
    with pytest.raises(ha.HintError, match=message):
        explore(model, "ab", 1000, **settings)


def test_gaps_are_counted_and_located_apart_from_failures():
    def model(a, b, c):
        return None if b < 0.1 else {"y": a * b, "z": np.nan if c > 0.7 else a + c}

    report = explore(model, "abc", 400)
    frame, (group,) = report.evaluations_frame(), report.gap_groups
    assert report.failures and group.count == ((frame.c > 0.7) & (frame.b >= 0.1)).sum()
    assert group.outputs == ["z"] and list(group.bounds) == ["c"] and 0.7 < group.bounds["c"][0] < 0.75
    assert f"z has no value in {group.count} runs that did not fail (c 0.7" in repr(report)


@pytest.mark.parametrize("stand_in", [-9999, np.float32(1e20)])
def test_a_far_off_value_is_counted_and_can_be_declared_missing(tmp_path, stand_in):
    def model(a, b, c):
        return stand_in if c > 0.9 else a * b + c

    report = explore(model, "abc", 300, store=tmp_path / "s")
    count, (remark,) = (report.evaluations_frame().c > 0.9).sum(), report.document().remarks
    assert remark.startswith(f"{count} runs returned exactly {stand_in:.6g} for y")
    missing = float(remark.rpartition("missing=")[2].rstrip("."))
    later = ha.load(tmp_path / "s", missing=missing)
    assert later.gap_groups[0].count == count and not later.document().remarks
    declared = explore(model, "abc", 300, missing=missing)
    assert seen(declared) == confirmed(declared) == {"ab"}
    assert declared.ranking()[0].global_score == pytest.approx(1, rel=0.05)


def test_missing_applies_by_output_and_to_samples_but_never_to_a_clock():
    returned = {"u": 0.0, "v": 0.0, "time": TIME, "V": [0, 2, 3]}
    found = values([returned], missing={"u": 0, "V": [3, 5]})
    np.testing.assert_equal([found[name][0] for name in ("u", "v", "V.final")], [np.nan, 0, np.nan])
    assert values([returned], missing=0, readouts=["peak_time"])["V.peak_time"] == 4


def test_missing_is_a_key_of_study_files_and_of_the_service(tmp_path):
    (tmp_path / "m.py").write_text("f = max")
    (tmp_path / "s.toml").write_text(
        'missing = { y = -9999 }\n[parameters]\na = [0, 1]\nb = [0, 1]\n[simulator]\nkind = "python"\ntarget = "m.py:f"'
    )
    study = read_study(tmp_path / "s.toml").study
    assert Study.model_validate_json(study.model_dump_json()).missing == {"y": (-9999,)}
    assert NewStudy(name="s", simulator="m", parameters=study.parameters, missing=-1).missing == (-1,)


def test_many_decades_are_pointed_out_and_ordinary_outputs_get_no_remark():
    def model(a, b, c):
        return {"wide": 10 ** (12 * a * b), "plain": a * b * c, "switch": 1e6 * (a > 0.5), "offset": 1e9 + a}

    report = explore(model, "abc", 200)
    assert [name for name in report.outputs if report.document(output=name).remarks] == ["wide"]
    assert "decades" in report.document().remarks[0]
    assert not explore(model, "abc", 60, prior="multiply").document().remarks
