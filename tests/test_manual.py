"""Runs the Python examples of the README and the manual, as they are written."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import hint_adaptive as ha
from hint_adaptive import api
from tests.service.server import Server

ROOT = Path(__file__).parent.parent


def examples(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def run(page, **names):
    """The names that a page's examples leave behind."""
    for example in examples(f"docs/{page}.md"):
        exec(compile(example, f"docs/{page}.md", "exec"), names)
    return names


@pytest.fixture(autouse=True)
def empty_folder_and_no_ray(tmp_path, monkeypatch):
    """To save time, only the README's example starts Ray."""
    monkeypatch.chdir(tmp_path)
    open_runner = api.open_runner
    monkeypatch.setattr(api, "open_runner", lambda backend, study, _: open_runner(backend, study, 0))


def test_every_page_with_an_example_is_tested():
    pages = {page.stem for page in (ROOT / "docs").glob("*.md") if examples(page)}
    # The plug-in's conformance check needs it installed, which the simulators' own tests do.
    assert {page for page in pages if f"test_{page.replace('-', '_')}" not in globals()} == {"simulators"}


def test_readme_as_a_script_without_a_main_guard():
    Path("first.py").write_text("\n".join(examples("README.md")), encoding="utf-8")
    done = subprocess.run([sys.executable, "first.py"], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    assert re.search(r"light × nitrate +confirmed +synergy", done.stdout)
    assert Path("report.html").stat().st_size and ha.load("study.hint").evaluations == 200
    assert Path("figure.pdf").read_bytes().startswith(b"%PDF")


def test_exploring(capsys):
    best = run("exploring")["best"]
    assert (best.pair, best.verdict) == (("a", "k"), "confirmed")
    assert capsys.readouterr().out.endswith("(100, 100)\n")


def test_explain(capsys):
    run("explain")
    assert capsys.readouterr().out.count("Equation: y = 3*a*b + 2*c (") == 2


def test_shares(capsys):
    run("shares")
    assert capsys.readouterr().out.splitlines() == re.findall(r"  # (.*)", examples("docs/shares.md")[0])


def test_campaigns(capsys):
    names = run("campaigns")
    assert capsys.readouterr().out == "120 60\n" and names["alone"].imported == 120
    assert names["report"].ranking()[0].pair == ("a", "b")

    def words(report):
        text = f"{report} {report.methods()} {report.plot_map('a', 'b').caption}"
        return set(re.findall(r"\b(?:step|settled|peak of|evaluations)\b", text))

    # A table alone tests nothing, so its report claims none of this.
    assert not words(names["alone"]) and len(words(names["report"])) == 4


def test_traces():
    names = run("traces")
    assert names["report"].outputs[:3] == ["V.final", "V.mean", "V.max"]
    assert names["report"].interaction("a", "b", "V.final").verdict == "confirmed"
    assert "V.peak_time" in names["later"].outputs


def test_models():
    call, promised = re.search(r"(models\.nmda\(.*\)) +# (\S+)", examples("docs/models.md")[0]).groups()
    assert eval(call, run("models")) == pytest.approx(float(promised), abs=1e-3)


def test_viewing():
    parameters = {"g_nmda": (0, 0.008), "delay": (-50, 150)}
    ha.explore(lambda g_nmda, delay: g_nmda * delay, parameters, budget=100, store="nmda.hint")
    run("viewing", ha=ha)
    assert Path("map.pdf").read_bytes().startswith(b"%PDF")
    assert "g_nmda" in Path("nmda.html").read_text(encoding="utf-8")


def test_spaces():
    best = run("spaces")["report"].ranking(by="global")[0]
    assert (best.pair, best.verdict) == (("rain", "sand"), "confirmed")


def test_trained_models(capsys):
    assert run("trained-models")["report"].ranking(by="global")[0].pair == ("a", "b")
    assert "Relevances by the ε rule" in capsys.readouterr().out


def test_uoi():
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 5))
    y = 2 * x[:, 1] + random.normal(scale=0.1, size=200)
    model = run("uoi", X=x, y=y, core_of_row=np.arange(200) // 4)["model"]
    assert model.coef_ == pytest.approx([0, 2, 0, 0, 0], abs=0.05)


def test_service(tmp_path, monkeypatch, capsys):
    Path("model.py").write_text("def simulate(a, b, c):\n    return a + b * c\n")
    with Server(tmp_path) as server:
        monkeypatch.setenv("HINT_ADAPTIVE_URL", server.url)
        monkeypatch.setenv("HINT_ADAPTIVE_TOKEN", server.token)
        run("service")
    assert capsys.readouterr().out == "('b', 'c')\n"
