import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from scipy import ndimage

import hint_adaptive as ha
from hint_adaptive.report.plots import pair_map
from tests.page.conftest import DOLLARS, FORMULA, SCRIPT


def labelled(plot, label):
    return next(artist for artist in plot.get_children() if artist.get_label() == label)


def test_the_map_lies_where_the_model_interacts_in_real_units(report):
    plot = report.plot_map(SCRIPT, FORMULA).axes[0]
    assert (plot.get_xscale(), plot.get_yscale()) == ("linear", "log")
    assert plot.get_ylim() == pytest.approx((1e-3, 1e2))
    mesh, (contour,) = plot.images[0], plot.collections
    left, right, bottom, top = mesh.get_extent()
    row, column = np.array(ndimage.center_of_mass(np.abs(mesh.get_array().filled(0)))) / 100
    drawn = mesh.get_transform().transform((left + column * (right - left), bottom + row * (top - bottom)))
    a, k = plot.transData.inverted().transform(drawn)
    assert (a, np.log10(k)) == (pytest.approx(0.3, abs=0.04), pytest.approx(1, abs=0.2))
    assert mesh.norm(0) == 0.5 and list(contour.levels) == [3]
    a, k = labelled(plot, "failed").get_data()
    assert len(a) == report.failures and (a > 0.9).all() and (k < 0.01).all()
    assert labelled(plot, "region").get_bbox().contains(0.3, 10)

    turned = report.plot_map(FORMULA, SCRIPT).axes[0]
    assert turned.get_xscale() == "log"
    np.testing.assert_array_equal(turned.images[0].get_array(), mesh.get_array().T)


def test_a_map_that_is_drawn_over_another_keeps_nothing_of_it(report):
    last = None
    for pair in ((DOLLARS, FORMULA), (FORMULA, SCRIPT), (SCRIPT, DOLLARS)):
        last = pair_map.figure(report, *pair, None, True, True, last)
        assert last.as_bytes("png", 40) == report.plot_map(*pair).as_bytes("png", 40)


def test_the_matrix_has_each_pair_in_its_own_cell(report):
    cells = report.plot_matrix("@z").axes[0].collections[0].get_array()
    assert cells[1, 0] == report.interaction(SCRIPT, DOLLARS, "@z").global_score > 0
    assert cells[0, 0] < 0 and cells[1, 1] < 0 and cells.mask[0, 1]


def test_figures_save_with_names_as_text_and_leave_the_settings_alone(report, tmp_path):
    settings = dict(matplotlib.rcParams.items())
    figure = report.plot_map(SCRIPT, DOLLARS, "@z")
    for suffix, start in ((".png", b"\x89PNG"), (".pdf", b"%PDF"), (".svg", b"<?xml")):
        figure.savefig(path := (tmp_path / "map").with_suffix(suffix))
        assert path.read_bytes().startswith(start)
    assert {SCRIPT, DOLLARS, "-x"} <= set(ElementTree.parse(path).getroot().itertext())
    assert report.plot_ranking()._repr_png_()[0].startswith(b"\x89PNG")
    assert dict(matplotlib.rcParams.items()) == settings


def test_the_peak_shows_its_traces_beside_their_sum():
    time = np.linspace(0, 1, 30)
    found = ha.explore(
        lambda a, b, c: {"time": time, "V": a * b * time + c},
        dict.fromkeys("abc", (0, 1)),
        budget=120,
        step=0.5,
        workers=0,
        progress=False,
    )
    bars, traces, gap = found.plot_peak("a", "b").axes
    _, one, other, predicted, both = (bar.get_width() for bar in bars.patches)
    peak = found.interaction("a", "b").peak
    area = np.prod([peak.stepped[name] - peak.point[name] for name in "ab"])
    assert predicted == pytest.approx(one + other) and both - predicted == pytest.approx(area, abs=1e-4)
    assert len(traces.lines) == 5
    np.testing.assert_allclose(gap.lines[0].get_xydata(), np.column_stack([time, area * time]), atol=1e-4)
    with pytest.raises(ha.HintError, match="no peak"):
        found.plot_peak("a", "c")


def test_a_report_loads_no_plotting_library_until_it_draws():
    code = "import sys, hint_adaptive.report.report; assert not {'matplotlib', 'pandas', 'fastapi'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
