"""What a report says of where runs failed, and what an explanation says of its evidence."""

import numpy as np
import pandas as pd
import pytest

import hint_adaptive as ha
from hint_adaptive.analysis.bounds import confining, locate
from hint_adaptive.study.space import Space
from hint_adaptive.study.spec import Study

BOX = dict.fromkeys("abc", (0, 1))


def table(count, seed=0):
    frame = pd.DataFrame(np.random.default_rng(seed).random((count, 3)), columns=list(BOX))
    return frame.assign(y=3 * frame.a * frame.b + frame.c)


def placed(count, fails, seed=0):
    evidence = ha.analyze(frame := table(count, seed), BOX).evidence
    return locate(evidence, np.flatnonzero(fails(frame)), evidence.ran)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("count", "least"), [(30, 0.5), (30, 0.67), (300, 0.1)])
def test_runs_that_one_range_sets_apart_are_placed_there(count, least, seed):
    bounds, where = placed(count, lambda runs: runs.a > least, seed)
    assert list(bounds) == ["a"] and bounds["a"][0] > least and where.startswith("a 0.")


def test_a_few_runs_are_described_and_not_placed():
    bounds, where = placed(9, lambda runs: runs.a > runs.a.median())
    assert not bounds and where.startswith("so far all and only for a 0.")
    assert placed(200, lambda runs: runs.index % 3 == 0) == ({}, "no parameter's range sets them apart")


@pytest.mark.parametrize(("count", "hits"), [(30, 10), (30, 26), (200, 6)])
def test_random_runs_are_rarely_placed(count, hits):
    space, rng = Space.of(Study(parameters=BOX)), np.random.default_rng(0)
    hit = np.arange(count) < hits
    assert sum(bool(confining(space, rng.random((count, 3)), hit)) for _ in range(2000)) <= 10


def test_the_explanation_of_a_table_claims_no_step_and_no_test():
    found = ha.explain(ha.analyze(table(60), BOX), "a", "b")
    assert found.formula == "y = 3*a*b + 1*c" and found.dependence.step is None
    assert {"peak", "graph"} <= found.left_out.keys()
    assert "step" not in found.text and "Stable pairs" not in found.text


def test_the_explanation_of_whole_numbers_counts_each_run_once_and_names_its_levels():
    box = dict.fromkeys("abc", ha.Integer(1, 4))
    report = ha.explore(lambda a, b, c: a * b + c, box, workers=0, progress=False)
    found = ha.explain(report, "a", "b")
    assert found.equation.evaluations <= report.evaluations
    assert (
        "0.01" not in found.text and f"a {found.peak.point['a']} to {found.peak.stepped['a']}" in found.text
    )
