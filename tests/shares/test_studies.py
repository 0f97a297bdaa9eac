"""Shares of variance from whole studies."""

import csv
import json
from itertools import product

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats

import hint_adaptive as ha
from hint_adaptive.cli import main

UNIT = (0, 1)


def explore(model, parameters, budget, **settings):
    return ha.explore(model, parameters, budget=budget, workers=0, progress=False, **settings)


def check(report, firsts, totals, within):
    for entry, first, total in zip(report.sensitivity(), firsts, totals, strict=True):
        assert (entry.first_order, entry.total) == pytest.approx((first, total), abs=within)
        assert entry.first_order_interval[0] <= first <= entry.first_order_interval[1]
        assert entry.total_interval[0] <= total <= entry.total_interval[1]


def test_few_runs_of_wavy_main_effects_give_wide_intervals_and_of_straight_ones_narrow():
    def widths(curve, variance):
        report = explore(lambda a, b, c, d: curve(a) + b * c + curve(d), dict.fromkeys("abcd", UNIT), 70)
        index, found = variance / (2 * variance + 7 / 144), report.sensitivity()[::3]
        assert all(
            low - 0.002 <= index <= high + 0.002 for low, high in (each.total_interval for each in found)
        )
        return [np.ptp(each.total_interval) for each in found]

    assert max(widths(lambda x: x, 1 / 12)) < 0.05 < min(widths(lambda x: np.sin(14 * np.pi * x), 1 / 2))


@pytest.fixture(scope="module")
def ishigami():
    def model(a, b, c, idle):
        return np.sin(a) + 7 * np.sin(b) ** 2 + 0.1 * c**4 * np.sin(a)

    parameters = dict.fromkeys(["a", "b", "c", "idle"], (-np.pi, np.pi))
    return explore(model, parameters, 300, groups={"ends": ["a", "idle"]})


def test_ishigami_matches_its_closed_form(ishigami):
    a, b, both = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.01 * np.pi**8 * 8 / 225
    variance = a + b + both
    a, b, both = np.array([a, b, both]) / variance
    check(ishigami, [a, b, 0, 0], [a + both, b, both, 0], 0.015)
    assert [entry.name for entry in ishigami.sensitivity() if entry.fixable] == ["idle"]
    best, *rest = ishigami.ranking(by="share")
    assert best.pair == ("a", "c") and not best.negligible
    assert (best.share, best.second_order) == pytest.approx((both, both), abs=0.015)
    assert best.share_interval[0] <= both <= best.share_interval[1] < 0.3
    assert all(entry.share == entry.share_interval[0] == 0 for entry in rest)
    found = ishigami.importance()
    assert (found.mean, found.deviation) == pytest.approx((3.5, variance**0.5), rel=0.02)
    groups = {entry.name: entry.total for entry in ishigami.group_sensitivity()}
    assert groups == pytest.approx({"ends": a + both, "b": b, "c": both}, abs=0.015)
    assert ishigami.group_ranking()[0].pair == ("ends", "c")
    assert [entry.share for entry in ishigami.group_ranking()] == pytest.approx([both, 0, 0], abs=0.015)


def test_main_effects_and_pair_means_are_conditional_means(ishigami):
    curve = ishigami.main_effect("b")
    true = 7 * np.sin(curve.values) ** 2
    assert curve.mean == pytest.approx(true, abs=0.3)
    assert ((curve.low <= true) & (true <= curve.high)).mean() >= 0.9
    assert np.median(np.subtract(curve.high, curve.low)) < 1
    grid = ishigami.pair_mean("c", "a")
    c, a = np.meshgrid(*grid.values, indexing="ij")
    assert np.abs(np.array(grid.mean) - 3.5 - np.sin(a) * (1 + 0.1 * c**4)).mean() < 0.1
    with pytest.raises(ha.HintError, match="no parameter 'q'"):
        ishigami.main_effect("q")


def test_exports_hold_the_indices(ishigami):
    rows = list(csv.DictReader("".join(ishigami.sensitivity_csv()).splitlines()))
    assert [row["kind"] for row in rows] == ["parameter"] * 4 + ["group"] * 3
    assert [float(row["total"]) for row in rows[:4]] == [entry.total for entry in ishigami.sensitivity()]
    assert ishigami.rankings_frame("share").share.tolist() == [e.share for e in ishigami.ranking("share")]


@pytest.mark.slow
def test_sobols_g_is_covered_in_spite_of_its_kinks():
    a = np.array([0, 1, 4.5, 9, 99])
    report = explore(
        lambda **x: ((np.abs(4 * np.array(list(x.values())) - 2) + a) / (1 + a)).prod(),
        dict.fromkeys("abcde", UNIT),
        300,
    )
    own = 1 / 3 / (1 + a) ** 2
    first = own / (np.prod(1 + own) - 1)
    check(report, first, first * np.prod(1 + own) / (1 + own), 0.03)


def test_a_product_of_normals_matches_its_closed_form():
    report = explore(lambda a, b: a * b, {"a": stats.norm(2, 1), "b": stats.norm(1, 1)}, 60)
    variance = stats.truncnorm(*stats.norm.ppf([0.001, 0.999])).var()
    a, b, both = np.array([1, 4, variance]) / (5 + variance)
    check(report, [a, b], [a + both, b + both], 0.005)
    assert report.ranking()[0].share == pytest.approx(both, abs=0.005)


@pytest.mark.slow
def test_a_faint_pair_is_negligible_and_a_triple_is_sized():
    def model(a, b, c, d, e):
        return 1e200 * (a * b * c + 0.05 * d * e)

    report = explore(model, dict.fromkeys("abcde", (-1, 1)), 300)
    faint, strong = report.interaction("d", "e"), report.interaction("a", "b")
    assert faint.verdict == strong.verdict == "confirmed" and faint.negligible and not strong.negligible
    assert (strong.share, strong.second_order) == pytest.approx((0.995, 0), abs=0.03)
    triple, *others = report.triples()
    assert triple.triple == ("a", "b", "c") and triple.share == pytest.approx(0.995, abs=0.05)
    assert all(other.share < 0.005 for other in others)
    with pytest.raises(ha.HintError, match="no groups"):
        report.group_ranking()


@pytest.mark.slow
def test_overlapping_slices_add_up_among_many_parameters():
    """Past 64 parameters no fit takes the whole box. The slices of (0, 1, 2) and (1, 2, 3) share a pair."""

    def model(**columns):
        x = 12**0.5 * (np.array(list(columns.values())) - 0.5)
        return x[0] * x[1] * x[2] + x[1] * x[2] + x[1] * x[3] + x[2] * x[3] + 2 * x[69]

    report = explore(model, {f"x{k}": UNIT for k in range(70)}, 800, vectorized=True)
    totals, firsts = np.zeros((2, 70))
    totals[[0, 1, 2, 3, 69]], firsts[69] = np.array([1, 3, 3, 2, 4]) / 8, 1 / 2
    check(report, firsts, totals, 0.03)
    best = report.ranking("share")[0]
    assert best.pair == ("x1", "x2") and (best.share, best.second_order) == pytest.approx(
        (2 / 8, 1 / 8), abs=0.03
    )
    assert sum(entry.fixable for entry in report.sensitivity()) == 65


@pytest.mark.slow
def test_noise_is_no_part_of_the_variance():
    def model(a, b, seed):
        return a + 0.15 * np.random.default_rng([seed, int(1e9 * a), int(1e9 * b)]).normal()

    check(explore(model, dict.fromkeys("ab", UNIT), 200), [1, 0], [1, 0], 0.05)


def test_every_combination_gives_exact_indices():
    def model(a, b, kind):
        return a * b + {"x": 0, "y": 1, "z": 5}[kind]

    parameters = {"a": ha.Integer(0, 1), "b": ha.Integer(0, 3), "kind": ha.Choice(["x", "y", "z"])}
    report = explore(model, parameters, 100)
    variance = np.var([model(*row) for row in product(range(2), range(4), "xyz")])
    a, b, both, kind = np.array([9 / 16, 5 / 16, 5 / 16, 14 / 3]) / variance
    assert report.importance().exact
    for entry, total in zip(report.sensitivity(), [a + both, b + both, kind], strict=True):
        assert (entry.total, *entry.total_interval) == pytest.approx([total] * 3)
    assert report.interaction("a", "b").share_interval == pytest.approx((both, both))
    curve = report.main_effect("kind")
    assert dict(zip(curve.values, curve.mean, strict=True)) == pytest.approx(
        {"x": 0.75, "y": 1.75, "z": 5.75}
    )


@pytest.mark.parametrize("failing", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_indices_are_over_the_valid_points(failing):
    """On a triangle the correlation is -1/2, so b tells of a quarter of a's variance."""
    report = explore(
        lambda a, b: np.nan if a + b > 1 else a,
        dict.fromkeys("ab", UNIT),
        150,
        constraints=[] if failing else ["a + b <= 1"],
    )
    found = report.importance()
    assert found.dependent and "depend on each other" in found.remarks[-1]
    assert [p.first_order for p in found.parameters] == pytest.approx(
        [1, 0.25], abs=0.08 if failing else 0.03
    )
    assert [p.total for p in found.parameters] == pytest.approx([0.75, 0], abs=0.08 if failing else 0.03)
    assert not any(p.fixable for p in found.parameters)
    assert report.pair_mean("a", "b").mean[-1][-1] is None


@pytest.mark.parametrize(
    ("model", "budget", "estimate"), [(lambda a, b: a * b, 8, None), (lambda a, b: 2.0, 40, 0)]
)
def test_nothing_is_claimed_without_evidence(model, budget, estimate):
    report = explore(model, dict.fromkeys("ab", UNIT), budget)
    for entry in report.sensitivity():
        assert entry.total == estimate and entry.total_interval == (0, 1) and not entry.fixable
    assert report.ranking("share")[0].share == estimate and report.importance().remarks
    assert report.main_effect("a").low[0] is None


def test_the_command_ranks_by_share(tmp_path):
    (tmp_path / "model.py").write_text("def f(a, b, c):\n    return a + 4 * b * c\n")
    (tmp_path / "study.toml").write_text(
        'budget = 60\n[simulator]\nkind = "python"\ntarget = "model.py:f"\n'
        "[parameters]\na = [0, 1]\nb = [0, 1]\nc = [0, 1]\n"
    )
    result = CliRunner().invoke(
        main, ["run", str(tmp_path / "study.toml"), "--workers", "0", "--by", "share", "--json"]
    )
    document = json.loads(result.stdout)
    assert document["interactions"][0]["share"] == pytest.approx(4 / 31, abs=0.005)
    assert document["importance"]["parameters"][0]["total"] == pytest.approx(3 / 31, abs=0.005)
