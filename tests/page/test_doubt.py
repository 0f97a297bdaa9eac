"""What the estimate does not know, or knows only roughly, is shown as such in every view."""

import numpy as np
import pytest

import hint_adaptive as ha
from hint_adaptive.report import formatting
from hint_adaptive.report.html import views

ABC = dict.fromkeys("abc", (0, 1))


def explore(model, budget):
    return ha.explore(model, ABC, budget=budget, workers=0, progress=False)


def key(figure):
    return [text.get_text() for text in (figure.legends[0].get_texts() if figure.legends else figure.texts)]


@pytest.fixture(scope="module")
def cornered():
    return explore(lambda a, b, c: np.nan if a > 0.6 and b > 0.6 else a * b + c, 400)


@pytest.fixture(scope="module")
def noisy():
    rng = np.random.default_rng(0)
    return explore(lambda a, b, c: a * b + c + rng.normal(0, 0.3), 600)


@pytest.fixture(scope="module")
def unsure(report):
    """A report whose leading pair has regions, and neither a sign nor a peak."""
    found = ha.Report(report.evidence)
    entries = found.analysis().interactions
    regions = [region.model_copy(update={"effect": None}) for region in entries[0].regions]
    entries[0] = entries[0].model_copy(update={"effect": None, "peak": None, "regions": regions})
    return found


def test_a_map_is_unknown_where_the_simulator_only_fails(cornered):
    found = cornered.map("a", "b")
    unknown = np.isnan(found.magnitude)
    assert unknown[68:, 68:].all() and not unknown[:52].any() and not unknown[:, :52].any()
    np.testing.assert_array_equal(np.isnan(found.signed), unknown)
    np.testing.assert_allclose(found.signed[~unknown] * cornered.document().sd, 1, rtol=0.05)
    np.testing.assert_array_equal(cornered.map("b", "a").magnitude, found.magnitude.T)


def test_unknown_cells_are_hatched_and_in_the_key(cornered, noisy):
    figure = cornered.plot_map("a", "b")
    plot, unknown = figure.axes[0], np.isnan(cornered.map("a", "b").signed)
    np.testing.assert_array_equal(plot.images[0].get_array().mask, unknown.T)
    assert plot.patch.get_hatch() and "unknown" in key(figure) and np.isfinite(plot.images[0].norm.vmax)
    assert "Hatching: unknown" in figure.caption and "Hatching" not in noisy.plot_map("a", "b").caption
    assert "unknown" not in key(noisy.plot_map("a", "b"))


def test_an_explanation_gives_no_size_where_nothing_was_measured(cornered):
    found = ha.explain(cornered, "a", "b")
    assert not found.rules.rules and found.rules.elsewhere == pytest.approx(1, rel=0.02)
    assert found.rules.unknown == pytest.approx(0.16, abs=0.04) and "all over the box" not in found.text
    values = np.array(found.dependence.values, float)
    assert np.isnan(values[18:, 18:]).all() and np.isfinite(values[:13]).all()
    mixed = np.diff(np.diff(values, axis=0), axis=1) * 25**2
    np.testing.assert_allclose(mixed[np.isfinite(mixed)], 1, rtol=0.05)
    assert "nan" not in found.text and ha.Explanation.model_validate_json(found.model_dump_json()) == found


def test_a_rule_stops_where_the_simulator_does():
    found = ha.explain(explore(lambda a, b, c: np.nan if a > 0.7 else a**3 * b + c, 300), "a", "b").rules
    assert found.rules and all(rule.bounds["a"][1] < 0.78 for rule in found.rules)
    assert sum(rule.share for rule in found.rules) + found.unknown < 1


@pytest.mark.slow
def test_a_withheld_sign_and_a_missing_peak_are_put_in_words(unsure):
    pair = unsure.ranking()[0].pair
    view = views.pair(unsure, *pair, None)
    texts = [repr(unsure), unsure._repr_html_(), ha.explain(unsure, *pair).text, *view.regions]
    assert view.regions and all("unclear" in text and "None" not in text for text in texts)
    assert "no peak yet" in view.peak and "peak" not in view.pictures
    assert "unclear" in key(unsure.plot_ranking()) and "None" not in "".join(unsure.rankings_csv())


@pytest.mark.slow
def test_the_page_shows_a_withheld_sign_and_a_missing_peak(unsure, page, tmp_path):
    unsure.save_html(tmp_path / "report.html", "y", pairs=1)
    page.goto((tmp_path / "report.html").as_uri())
    page.get_by_text("has no peak yet").wait_for()
    assert page.locator(".badge", has_text="sign unclear").count() == 1
    assert not {"None", "null", "undefined"} & set(page.inner_text("body").replace(",", " ").split())


def test_a_stochastic_peak_comes_with_its_error(noisy, cornered):
    entry = noisy.interaction("a", "b")
    peak, row = entry.peak, noisy.rankings_frame().iloc[0]
    assert peak.repeats > 1 and peak.error == pytest.approx(0.6 / np.sqrt(peak.repeats), rel=0.4)
    sentence = formatting.peak_sentence(noisy.document(), entry)
    assert f"means of {peak.repeats} repeats" in sentence and f"± {peak.error:.2g}" in sentence
    assert (row.peak_error, row.peak_repeats) == (peak.error, peak.repeats)
    assert row.peak_departure == peak.outputs[3] - peak.additive
    (left, _), (right, _) = noisy.plot_peak("a", "b").axes[0].collections[0].get_segments()[0]
    assert right - left == pytest.approx(2 * peak.error)
    assert "±" not in repr(cornered) and not cornered.plot_peak("a", "b").axes[0].collections


def test_under_noise_a_hidden_region_may_be_weak_as_well_as_small(noisy, cornered):
    blurred, sharp = noisy.document(), cornered.document()
    assert blurred.hidden_effect == pytest.approx(4 * 0.6, rel=0.4) and sharp.hidden_effect < 1e-6
    assert formatting.number(blurred.hidden_effect) in blurred.hidden and "weak" in blurred.hidden
    assert "noise" not in sharp.hidden
