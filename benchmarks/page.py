"""The page and the report of a large study, in which every pair interacts: their worst case.

python -m benchmarks.page [--parameters 100] [--evaluations 1000000] [--folder KEPT]
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import hint_adaptive as ha
from tests.page.chromium import chromium
from tests.service.server import Server

MODEL = """
import numpy as np

def f(**named):
    x = np.array(list(named.values()))
    weights = 1 / np.sqrt(1 + np.arange(len(x)))
    return np.tanh(weights @ (x - 0.5)) + np.exp(-60 * ((x[0] - 0.3) ** 2 + (x[-1] - 0.6) ** 2))
"""
_PATIENCE_MS = 600_000


@contextmanager
def timed(label: str) -> Iterator[None]:
    start, cpu = time.perf_counter(), time.process_time()
    yield
    print(
        f"{label}: {time.perf_counter() - start:.1f} s ({time.process_time() - cpu:.1f} s of CPU)", flush=True
    )


def visit(browser, label: str, address: str) -> None:
    """Usable: the ranking is there and answers a click."""
    page = browser.new_page()
    page.set_default_timeout(_PATIENCE_MS)
    start, times = time.perf_counter(), []
    page.goto(address)
    for selector in ("#ranking tbody a", "#pair img", "#matrix img"):
        page.wait_for_selector(selector, state="attached")
        times.append(time.perf_counter() - start)
    print(
        f"{label}: usable in {times[0]:.2f} s, map at {times[1]:.2f} s, matrix at {times[2]:.2f} s",
        flush=True,
    )
    page.close()


def measure(folder: Path, parameters: int, evaluations: int) -> None:
    store, html = folder / "large.hint", folder / "large.html"
    with chromium() as browser:
        with Server(folder) as server:
            if not server.client.studies():
                server.attach("dense", MODEL, vectorized=True)
                box = {f"x{k}": [0, 1] for k in range(parameters)}
                server.client.create("large", "dense", box, budget=evaluations)
                server.client.wait("large")
                server.client.export("large", store)
            for label in ("page, first visit", "page, next visit"):
                visit(browser, label, f"{server.link}&study=large")
        with Server(folder) as server:
            visit(browser, "page, after a restart, with the study on disk", f"{server.link}&study=large")
        with timed("opening and ranking the store"):
            report = ha.Report(ha.load(store).evidence)  # With no cached ranking.
            report.ranking()
        with timed("writing the report"):
            report.save_html(html)
        print(f"report: {html.stat().st_size / 1e6:.1f} MB for {report.evaluations:,} evaluations")
        visit(browser, "report", html.as_uri())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parameters", type=int, default=100)
    parser.add_argument("--evaluations", type=int, default=1_000_000)
    parser.add_argument("--folder", type=Path, help="keeps the study, so that the next run only measures")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.folder or Path(scratch)).resolve()
        folder.mkdir(exist_ok=True)
        measure(folder, arguments.parameters, arguments.evaluations)


if __name__ == "__main__":
    main()
