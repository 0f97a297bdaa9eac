import numpy as np
import pytest

from benchmarks.discoveries import ANSWERS, EXAMPLES, ranks
from hint_adaptive import api, inputs, models


def explored(name, **settings):
    read = inputs.read_study(EXAMPLES / name / "study.toml")
    return api.run(read.study.changed(**settings), read.backend, 0, None, progress=False)[0]


@pytest.mark.slow
def test_the_dendrites_leading_pairs_are_found_and_its_inputs_interact_where_inhibition_is_weak():
    report = explored("bap", budget=1500, step=0.1)
    # The paper's third pair is too weak to be placed surely at this budget.
    assert np.less_equal(ranks(report, ANSWERS["bap"])[:2], [1, 10]).all()
    assert report.interaction("rate_E", "rate_I").verdict == "confirmed"
    magnitude = report.map("rate_E", "rate_I").magnitude
    assert magnitude[:, :40].mean() > 2 * magnitude[:, 60:].mean()


@pytest.mark.slow
def test_growth_and_mortality_lead_and_their_regions_hold_the_failed_blooms():
    report = explored("npzd", budget=2000)
    best = report.ranking(by="global")[0]
    assert best.pair == ("mu", "m_P") and best.verdict == "confirmed"
    point = report.evidence.space.columns(np.random.default_rng(0).random((1000, 15)))
    inside = np.any(
        [
            np.all(
                [(low <= point[k]) & (point[k] <= high) for k, (low, high) in region.bounds.items()], axis=0
            )
            for region in best.regions
        ],
        axis=0,
    )
    failed = models.npzd(**point) == 0
    assert inside[failed].mean() > 0.7 and inside[~failed].mean() < 0.5
