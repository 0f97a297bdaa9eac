import numpy as np
import pytest

import hint_adaptive as ha
from tests.page.chromium import PROGRAM, chromium

SCRIPT = "</script><script>window.ran = 1</script><!--"
FORMULA = "=1+1"
DOLLARS = r"$\frac$"


@pytest.fixture(scope="module")
def browser():
    if not PROGRAM:
        pytest.skip("the browser tests need chromium on PATH (Debian: apt-get install chromium)")
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser):
    """`page.errors` is the console's; none may be left, and no request may leave for another host."""
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    tab = browser.new_page(viewport={"width": 1300, "height": 1000})
    tab.set_default_timeout(60_000)
    tab.errors, tab.requests = [], []
    tab.on(
        "console", lambda message: message.type in ("error", "warning") and tab.errors.append(message.text)
    )
    tab.on("pageerror", lambda error: tab.errors.append(str(error)))
    tab.on("request", lambda request: tab.requests.append(request.url))
    yield tab
    tab.close()
    assert tab.errors == []
    assert all(url.startswith(("http://127.0.0.1:", "file:", "data:", "blob:")) for url in tab.requests)


def awkward(**x):
    a, k = x[SCRIPT], np.log10(x[FORMULA])
    if a > 0.9 and k < -2:
        raise ValueError("<b>diverged</b>")
    bump = np.exp(-(((a - 0.3) / 0.1) ** 2) - ((k - 1) / 0.5) ** 2)
    return {"y": bump + (x[DOLLARS] == "-x"), "@z": a * (x[DOLLARS] == "-x")}


@pytest.fixture(scope="session")
def report(tmp_path_factory):
    """One bump at 0.3 and 10, on a log axis; some failures; and names that a careless program would run."""
    parameters = {SCRIPT: (0, 1), FORMULA: ha.Real(1e-3, 1e2, log=True), DOLLARS: ha.Choice(["-x", 'a,"b"'])}
    store = tmp_path_factory.mktemp("page") / "awkward.hint"
    found = ha.explore(awkward, parameters, budget=700, workers=0, progress=False, store=store)
    return ha.Report(found.evidence, store)
