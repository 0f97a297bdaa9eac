import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import hint_adaptive as ha
from hint_adaptive.cli import main
from tests.core.tools import confirmed, explore, seen

BOX = dict.fromkeys("abc", (0, 1))


def model(a, b, c):
    return 3 * a * b + np.sin(3 * c)


def table(function=model, rows=80, seed=0, heading="y"):
    frame = pd.DataFrame(np.random.default_rng(seed).random((rows, 3)), columns=list("abc"))
    return frame.assign(**{heading: function(**frame)})


def test_a_study_starts_from_a_table_which_is_not_charged_and_is_imported_once(tmp_path):
    calls, store, runs = [], tmp_path / "s.hint", table(heading="Cost").round(4)

    def counted(a, b, c):
        calls.append(a)
        return model(a, b, c)

    report = explore(counted, "abc", 12, runs=runs, store=store)
    assert (report.imported, report.evaluations, len(calls), report.outputs) == (80, 12, 12, ["y"])
    assert np.isclose(calls[:2], runs["a"].to_numpy()[:, None]).any(axis=0).all()
    more = pd.concat([runs, table(rows=5, seed=1, heading="Cost")])
    assert explore(counted, "abc", 15, runs=more, store=store).imported == ha.load(store).imported == 85
    with pytest.raises(ha.SpecError, match="imported before with another value"):
        explore(counted, "abc", 20, runs=runs.assign(Cost=0), store=store)


@pytest.mark.parametrize("noise", [0, 0.05])
def test_a_table_of_another_model_is_refused_and_that_of_a_noisy_one_is_not(tmp_path, noise):
    rng = np.random.default_rng(1)

    def noisy(a, b, c):
        return model(a, b, c) + noise * rng.normal(size=np.shape(a))

    other = table(lambda a, b, c: noisy(a, b, c) + max(20 * noise, 0.003))
    with pytest.raises(ha.SpecError, match=r"not this model's: at a=.*in the table, and the model gives"):
        explore(noisy, "abc", 30, runs=other, store=tmp_path / "s.hint")
    assert ha.load(tmp_path / "s.hint").imported == 0
    assert explore(noisy, "abc", 24, runs=table(noisy)).imported == 80


def test_columns_go_to_the_outputs_of_their_names():
    def two(a, b, c):
        return {"y": model(a, b, c), "z": a}

    report = explore(two, "abc", 3, runs=table().assign(minutes=20))
    assert report.outputs == ["y", "z"] and "returns: minutes" in " ".join(report.evidence.import_remarks)
    with pytest.raises(ha.SpecError, match="results cost, and the model returns the numbers y, z"):
        explore(two, "abc", 3, runs=table(heading="cost"))


def test_a_campaign_takes_its_table_back_once_the_model_proves_random():
    rng = np.random.default_rng(1)

    def noisy(a, b, c):
        return model(a, b, c) + 0.05 * rng.normal(size=np.shape(a))

    with ha.Campaign(BOX, budget=30, runs=table(noisy)) as campaign:
        for count, imported in [(3, 0), (27, 80)]:
            for run in campaign.ask(count):
                campaign.tell(run.id, noisy(**run.parameters))
            assert campaign.report().imported == imported


def test_a_campaign_is_not_misled_by_another_models_table():
    with ha.Campaign(BOX, budget=60, runs=table(lambda a, b, c: 9 * a * c)) as campaign:
        while runs := campaign.ask(20):
            for run in runs:
                campaign.tell(run.id, model(**run.parameters))
    report = campaign.report()
    assert seen(report) == {"ab"} and report.ranking()[0].global_score == pytest.approx(3, rel=0.05)
    assert not report.gap_groups and len(report.evaluations_frame()) == 60


@pytest.mark.parametrize("shift", [0, 0.1])
def test_a_campaign_first_hands_out_some_of_its_table_and_leaves_it_out_if_they_differ(caplog, shift):
    with ha.Campaign(BOX, budget=30, runs=table(heading="cost")) as campaign:
        for run in campaign.ask(3):
            campaign.tell(run.id, model(**run.parameters) + shift)
    report = campaign.report()
    assert (report.imported, report.evaluations, report.outputs) == (0 if shift else 80, 3, ["cost"])
    assert ("another model's" in caplog.text) == bool(shift)
    assert ("another model's" in " ".join(report.document().remarks)) == bool(shift)


def test_a_table_alone_is_ranked_and_an_additive_one_confirms_nothing(tmp_path):
    table().to_csv(path := tmp_path / "runs.csv")
    report = ha.analyze(path, BOX)
    best = report.ranking(by="global")[0]
    assert (report.imported, report.evaluations, best.pair) == (80, 0, ("a", "b"))
    assert best.global_score == pytest.approx(3, rel=0.1) and seen(report) == {"ab"}
    assert not confirmed(ha.analyze(table(lambda a, b, c: a + b**2 + c), BOX))
    document = json.loads(CliRunner().invoke(main, ["analyze", str(path), "--json"]).stdout)
    assert (
        document["interactions"][0]["pair"] == ["a", "b"] and "taken to be a, b, c" in document["remarks"][0]
    )
