from collections import Counter

import numpy as np
import pytest

import hint_adaptive as ha
from tests.core.tools import confirmed, explore, seen

SWITCH = ha.Choice([False, True])
SPACE = {"a": SWITCH, "b": SWITCH, "c": ha.Integer(0, 2), "d": ha.Choice(["x", "y"], weights=[3, 1])}


def model(a, b, c, d):
    return 1.3 * a * b * (1 + (d == "y")) + np.exp(c)


def counted(function, calls):
    def run(**point):
        calls[tuple(point.values())] += 1
        return function(**point)

    return run


@pytest.mark.parametrize("seed", range(2))
def test_24_combinations_take_at_most_60_calls_and_give_the_exact_answer(seed, tmp_path):
    calls, store = Counter(), tmp_path / "s.hint"
    report = explore(counted(model, calls), SPACE, 2000, seed=seed, store=store)
    assert len(calls) == 24 and calls.total() == report.evaluations <= 60
    assert confirmed(report) == seen(report) == {"ab", "ad", "bd"}
    best = report.ranking(by="global")[0]
    assert best.global_interval == pytest.approx([1.3 * 1.25] * 2)
    assert best.peak.derivative == pytest.approx(2.6) and best.peak.point["d"] == "y"
    assert ha.load(store).document() == report.document()


def test_a_campaign_is_handed_each_combination_at_once():
    with ha.Campaign(SPACE, budget=500) as campaign:
        batches = []
        while runs := campaign.ask(100):
            batches.append(len(runs))
            for run in runs:
                campaign.tell(run.id, model(**run.parameters))
        assert batches[0] >= 24 and sum(batches) <= 60 and len(confirmed(campaign.report())) == 3


def test_a_pair_that_constraints_leave_no_stencil_is_undecided():
    calls = Counter()
    report = explore(counted(lambda a, b, c, d: b * c + a, calls), SPACE, 2000, constraints=["not (a and b)"])
    assert len(calls) == 18 and not any(a and b for a, b, _, _ in calls)
    assert (confirmed(report), seen(report)) == ({"bc"}, {"ab", "bc"})


def test_randomness_in_a_few_combinations_is_no_interaction():
    rng = np.random.default_rng(0)
    report = explore(lambda a, b, c, d: a + rng.normal() * (b and c == 2 and d == "y"), SPACE, 100)
    assert report.evaluations == 100 and not confirmed(report)


@pytest.mark.slow
def test_a_space_too_large_for_the_budget_repeats_only_its_checks():
    calls = Counter()
    wave = counted(lambda a, b, **rest: {"y": np.full(5, a * b + 0.37 * sum(rest.values()))}, calls)
    report = explore(wave, dict.fromkeys("abcdefgh", SWITCH), 200)
    assert report.evaluations == calls.total() == 200 and len(calls) > 180
    assert confirmed(report, "y.mean") == {"ab"}
    evidence = report.evidence
    for run in np.flatnonzero(evidence.finished & ~evidence.ran)[:20]:
        assert (
            evidence.trace("y", run) == wave(**evidence.space.point(evidence.points([run])[0]))["y"]
        ).all()
