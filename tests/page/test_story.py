"""What a reader who has no manual is told: the finding, what was run, and every figure and table."""

import datetime
import io
import logging
import re
import warnings
from itertools import combinations

import numpy as np
import pandas
import pytest
from click.testing import CliRunner
from PIL import Image

import hint_adaptive as ha
from hint_adaptive import simulators
from hint_adaptive.cli import main
from hint_adaptive.report import tables, terminal
from hint_adaptive.report.html import notebook, standalone
from hint_adaptive.report.plots import fonts, labels
from hint_adaptive.simulators.titles import title
from hint_adaptive.study.results import in_words

NA, CA, RATE = (
    "conductance_Na_dendrite",
    "conductance_Ca_dendrite",
    "k_on [1/(µM·s)] \N{MATHEMATICAL SCRIPT CAPITAL A}",
)
TIME = np.linspace(0, 10, 21)


def cell(**x):
    if x[RATE] > 60:
        raise ValueError("diverged")
    product = 3 * x[NA] * x[CA]
    return {"y": product + 0.01 * x["held"], "time": TIME, "V": product * np.exp(-((TIME - 4) ** 2))}


def explore(model, parameters, **settings):
    return ha.explore(model, parameters, workers=0, progress=False, **settings)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    parameters = {NA: ha.Real(0, 1, unit="nS"), CA: (0, 1), RATE: ha.Real(0.1, 100, log=True), "held": 2.5}
    return explore(cell, parameters, budget=160, seed=7, store=tmp_path_factory.mktemp("story") / "cell.hint")


def test_the_finding_says_which_pair_how_much_which_way_where_and_what_next(study):
    text = study.summary()
    assert (
        text.startswith(f"{NA} and {CA} interact") and "higher y" in text and "as strong as its mean" in text
    )
    # Of the variance of a product of two uniform numbers, a seventh is interaction.
    assert int(re.search(r"accounts for (\d+)%", text)[1]) == pytest.approx(100 / 7, abs=3)
    assert f"{RATE} can be held fixed" in text and f"{study.failures} failed runs" in text
    assert "as strong as its mean" in " ".join(terminal.as_text(study.document()).split())
    assert "as strong as its mean" in notebook.as_html(study, [])


def test_the_methods_name_only_what_was_done(study):
    done = study.methods()
    for fact in (
        "python: cell",
        ha.__version__,
        "160 times (seed 7)",
        "held = 2.5",
        f"{RATE} on a logarithmic",
    ):
        assert fact in done
    assert f"{study.failures} that failed" in done and "Doron" in done and "called confirmed" in done
    assert not re.search("stochastic|sequential|elsewhere|clipping", done)
    box = dict.fromkeys("ab", (1, 2))
    published = explore(lambda a, b: 2 ** (a * b), box, budget=24, strategy="paper", prior="multiply")
    assert "clipping" in published.methods() and "log|y|" in published.methods()
    assert not re.search("Gaussian|adaptively|called confirmed|failed|logarithmic", published.methods())
    assert published.plot_peak("a", "b").axes[0].get_xlabel() == "change in log|y|"


def test_what_was_run_is_in_the_store(study):
    stored = ha.load(study.store)
    facts = dict(tables.settings(study, None).rows)
    assert (facts["Model"], facts["Seed"]) == ("python: cell", "7") and stored.evidence.origins
    assert (datetime.date.today() - datetime.date.fromisoformat(facts["Run on"][-10:])).days <= 1
    assert tables.parameters(stored).rows[::2] == [
        [NA, "0 to 1", "linear", "uniform", "nS"],
        [RATE, "0.1 to 100", "log", "log-uniform", ""],
    ]


def test_a_models_title_has_no_folder_and_no_argument(tmp_path):
    (tmp_path / "model.py").write_text("def f(a, b): return a")
    python = simulators.as_backend({"kind": "python", "target": f"{tmp_path}/model.py:f"}, False, None)
    command = {"kind": "command", "command": ["/bin/sh", "--key=SECRET"], "outputs": ["y"]}
    assert title(python) == "python: model.py:f"
    assert not re.search("SECRET|/", title(simulators.as_backend(command, False, None)))


def test_bounds_have_digits_that_fit_their_range_and_list_their_choices():
    known = {
        "T": ha.Real(309.5, 311, unit="K"),
        "drug": ha.Choice(["none", "high", "low"]),
        "k": ha.Real(0, 1e4),
    }
    assert in_words({"T": (310.2512, 310.2512)}, known) == "T = 310.25 K"
    assert in_words({"drug": ("none", "low")}, known) == "drug in {none, high, low}"
    assert in_words({"k": (1234.5, 1236.1)}, known) == "k 1234.5 to 1236.1"


def test_every_figure_has_whole_names_in_a_font_that_has_them_and_a_caption(study, caplog):
    figures = [
        study.plot_map(NA, RATE),
        study.plot_peak(NA, CA),
        study.plot_matrix(),
        study.plot_ranking(),
        study.plot_graph(),
        study.plot_indices(),
        study.plot_outputs("y", "V.mean"),
    ]
    with warnings.catch_warnings(), caplog.at_level(logging.WARNING):
        warnings.simplefilter("error")  # Matplotlib warns of a letter that no font has.
        for figure in figures:
            svg = figure.as_bytes("svg").decode()
            assert NA in svg and "…" not in svg and "Doron" in figure.caption
    assert not caplog.records and figures[0].axes[0].get_xlabel() == f"{NA} (nS)"
    assert fonts.families(frozenset("µ")) == fonts.USUAL != figures[0].families


@pytest.mark.parametrize("name", ["x" * 200, "very_" * 20 + "long", "温度" * 30, "two words " * 9])
def test_a_long_name_wraps_and_loses_nothing(name):
    lines = labels.wrapped(name, 32).split("\n")
    assert "".join(lines).replace(" ", "") == name.replace(" ", "")
    assert labels.width_of(lines) <= labels.width_of(["x" * 32])


def test_the_output_is_drawn_beside_the_sum_of_its_effects(study):
    output, added, difference = (
        plot.collections[0].get_array() for plot in study.plot_surface(NA, CA).axes[:3]
    )
    a, b = np.meshgrid(*study.pair_mean(NA, CA).values)
    np.testing.assert_allclose(output, 3 * a * b + 0.025, atol=0.15)
    np.testing.assert_allclose(np.diff(np.diff(added, axis=0), axis=1), 0, atol=1e-9)
    np.testing.assert_allclose(difference, 3 * (a - 0.5) * (b - 0.5), atol=0.15)


def test_a_traces_interaction_is_drawn_over_time(study):
    times, size = study.plot_over_time(NA, CA, "V.mean").axes[0].lines[0].get_data()
    np.testing.assert_allclose(size, 3 * np.exp(-((times - 4) ** 2)), atol=0.01)
    with pytest.raises(ha.HintError, match="not read from a trace"):
        study.plot_over_time(NA, CA, "y")


def test_failures_are_drawn_along_the_parameter_that_causes_them(study):
    plot = study.plot_failures().axes[0]
    worked, failed = (line.get_ydata() for line in plot.lines)
    assert RATE in plot.get_ylabel() and worked.max() <= 60 < failed.min() and len(failed) == study.failures


def test_an_earlier_score_rests_on_the_earlier_runs_only():
    calls = iter(range(1000))
    # The model triples after 60 runs, which the first 50 cannot know.
    changing = explore(
        lambda a, b: a * b * (1 if next(calls) < 60 else 3),
        dict.fromkeys("ab", (0, 1)),
        budget=200,
        strategy="paper",
    )
    runs, scores = changing.plot_convergence().axes[0].lines[0].get_data()
    assert list(runs) == [50, 200] and scores[0] == pytest.approx(1) and scores[1] > 2


def test_among_many_parameters_the_leading_pair_has_its_labels():
    names = [f"x{k}" for k in range(70)]
    box = dict.fromkeys(names, (0, 1))
    found = explore(lambda **x: x["x33"] * x["x58"], box, budget=300, vectorized=True)
    plot = found.plot_matrix().axes[0]
    across, down = (
        [label.get_text() for label in each] for each in (plot.get_xticklabels(), plot.get_yticklabels())
    )
    assert "x33" in across and "x58" in down and len(across) < 69


def test_the_command_writes_every_output_and_prints_the_methods(report, tmp_path, monkeypatch):
    monkeypatch.setattr("hint_adaptive.api.load", lambda _: report)  # It is analysed already.
    files = ["--rankings-csv", str(tmp_path / "r.csv"), "--sensitivity-csv", str(tmp_path / "s.csv")]
    done = CliRunner().invoke(main, ["report", str(report.store), *files, "--methods"])
    assert done.exit_code == 0 and report.methods() in done.stdout
    for name in ("r.csv", "s.csv"):
        assert list(pandas.read_csv(tmp_path / name).output.unique()) == ["y", "'@z"]


def test_an_explanation_has_the_maps_peak_and_letters(report):
    entry = report.ranking()[0]
    assert ha.explain(report, *entry.pair, region="A").peak.point == entry.peak.point
    assert "A" in [text.get_text() for text in report.plot_map(*entry.pair).axes[0].texts]
    with pytest.raises(ha.HintError, match=r"\(A"):
        ha.explain(report, *entry.pair, region="Z")


@pytest.mark.slow
def test_a_report_saves_every_part_by_name_and_prints_everything(page, tmp_path):
    box = dict.fromkeys("abcdef", (0, 1))
    found = explore(lambda **x: sum(x.values()) ** 2, box, budget=220, strategy="paper", vectorized=True)
    steps = []
    html = standalone.html(found, progress=lambda *step: steps.append(step))
    assert steps[-1] == ("Drawing pairs", 14, 15)
    (path := tmp_path / "report.html").write_text(html, encoding="utf-8")
    page.emulate_media(color_scheme="dark")
    page.goto(path.as_uri())
    assert page.locator(".card").first.get_attribute("id") == "findings"
    for card in page.locator(".card:has(img, table)").all():
        assert card.get_by_role("button", name="Save").count()
    page.context.grant_permissions(["clipboard-read"])
    page.locator("#methods").get_by_role("button", name="Copy").click()
    assert page.evaluate("navigator.clipboard.readText()").split() == found.methods().split()
    saved = {}
    for button in page.get_by_role("button", name="Save").all():
        with page.expect_download() as download:
            button.click()
        assert download.value.suggested_filename not in saved
        saved[download.value.suggested_filename] = download.value.path().read_bytes()
    assert len(pandas.read_csv(io.BytesIO(saved["study-y-ranking.csv"]))) == 15
    drawn = Image.open(io.BytesIO(saved["study-y-interaction-graph.png"]))
    assert drawn.width > 1500 and drawn.convert("L").getextrema()[0] < 100

    def light():
        return (
            page.evaluate("getComputedStyle(document.querySelector('.card')).backgroundColor")
            == "rgb(255, 255, 255)"
        )

    assert page.locator("#ranking tbody tr").count() == 10 and not light()
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("#ranking tbody tr").count() == 15 and light()
    assert set(page.locator("#pair h2").all_inner_texts()) == {
        " × ".join(pair) for pair in combinations(box, 2)
    }
