"""Starting, mending, comparing and deleting studies from the page, behind a proxy with a path prefix."""

import pytest
from playwright.sync_api import expect

from tests.page.proxy import proxy
from tests.service.server import Server

TYPO = """\
def gain(a, b):
    return a * bb

def uptake(a=1.0, b=2.0, c=3.0, verbose=False):
    return gain(a, b) + c
"""
SQUARE = {"a": [0, 1], "b": [0, 1]}


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("service")) as started, proxy(started.url) as front:
        started.front = front
        yield started
    assert front.strays == [] and "Traceback" not in started.log.read_text()


@pytest.fixture
def home(server, page):
    """The page of a service that is empty."""
    page.goto(f"{server.front.url}#token={server.token}")
    yield page
    page.goto("about:blank")
    for study in server.client.studies():
        server.client.delete(study.name)
    for simulator in server.client.simulators():
        server.client.detach(simulator.name)


def click(page, name):
    page.get_by_role("link", name=name).or_(page.get_by_role("button", name=name)).first.click()


def paste_fail_and_mend(page, server):
    click(page, "My Python function")
    page.locator("textarea").fill(TYPO)
    click(page, "Read its parameters")
    expect(page.get_by_label("High end of b")).to_have_value("4")
    expect(page.get_by_label("Kind of verbose")).to_have_value("omitted")
    page.get_by_label("Low end of a").fill("-1")
    page.get_by_label("Budget").fill("100")
    click(page, "Start the study")

    expect(page.locator("h1")).to_have_text("uptake failed")
    expect(page.locator("#causes .traceback b")).to_have_text(["return gain(a, b) + c", "return a * bb"])
    click(page, "Mend the model")
    expect(page.locator("#edited")).to_contain_text("the code that the study ran. Edit it")
    page.locator("textarea").fill(TYPO.replace("bb", "b"))
    click(page, "Replace and start")
    expect(page.locator("h1")).to_have_text("uptake finished")
    expect(page.locator("#ranking tbody a")).to_have_text(["a × b"])
    expect(page.locator("#results-age")).to_have_text("Results as of 100 evaluations")
    [study] = server.client.studies()
    assert (study.failures, study.parameters["a"].low, list(study.parameters)) == (0, -1, ["a", "b", "c"])


def clone_compare_and_share(page, server):
    """Returns the read-only link."""
    click(page, "Clone")
    page.get_by_label("Kind of a").select_option("value")
    page.get_by_label("Value of a").fill("0.5")
    click(page, "Start the study")
    expect(page.locator("h1")).to_have_text("uptake-2 finished")
    assert server.client.status("uptake-2").simulator == server.client.status("uptake").simulator

    click(page, "Compare")
    expect(page.locator("#differences tbody td")).to_have_text(["parameter a", "held at 0.5", "-1 to 2"])
    cells = page.locator("#compared tbody td")
    expect(cells).to_contain_text(["a × b", "not in this study", "confirmed"])
    expect(page.locator("#map-1 img")).to_be_visible()
    click(page, "Read-only link")
    return page.locator("#share code").inner_text()


def delete(page, server, name):
    click(page, "All studies")
    page.locator("#studies").get_by_role("link", name=name, exact=True).click()
    page.once("dialog", lambda dialog: dialog.accept())
    click(page, "Delete")
    expect(page.locator("h1")).to_have_text("Where parameters interact")
    assert name not in [study.name for study in server.client.studies()]


def allow(page, status):
    """The browser itself logs each refused request."""
    page.errors[:] = [error for error in page.errors if f"status of {status}" not in error]


@pytest.mark.slow
def test_a_newcomer_gets_from_an_empty_service_to_a_ranking(server, home):
    paste_fail_and_mend(home, server)
    link = clone_compare_and_share(home, server)
    assert link.startswith(server.front.url) and server.read_token in link and server.token not in link
    delete(home, server, "uptake-2")

    home.goto(link)
    expect(home.locator(".masthead")).to_contain_text("Read only")
    click(home, "All studies")
    click(home, "uptake")
    expect(home.locator("div.actions > *")).to_have_text(["Report (HTML)", "Evaluations (CSV)", "Compare"])
    allow(home, 404)


@pytest.mark.slow
def test_an_example_runs_and_every_tab_shows_it_in_either_theme(server, home):
    home.emulate_media(color_scheme="dark")
    click(home, "An example")
    click(home, "reaction")
    expect(home.get_by_label("Unit of temperature")).to_have_value("K")
    assert (
        home.locator("textarea").evaluate("area => getComputedStyle(area).backgroundColor")
        == "rgb(18, 22, 28)"
    )
    click(home, "Light theme")
    home.reload()
    expect(home.locator("html")).to_have_css("color-scheme", "light")
    click(home, "reaction")
    home.get_by_label("Budget").fill("200")
    home.keyboard.press("Enter")
    expect(home.get_by_role("button", name="Start the study")).to_be_enabled()
    click(home, "Start the study")
    expect(home.locator("h1")).to_have_text("reaction finished")
    expect(home.locator(".heading")).to_contain_text("What sets the yield")
    expect(home.locator("#ranking")).to_contain_text("temperature × minutes")
    click(home, "The model as a whole")
    expect(home.locator("#indices img")).to_be_visible()
    click(home, "How it was found")
    expect(home.locator("#table-settings")).to_contain_text("reaction.py:reaction")
    home.locator(".tabs").get_by_role("link", name="Evaluations").click()
    expect(home.locator("#runs tbody tr")).to_have_count(25)
    last = int(home.locator("#runs tbody tr:last-child td").first.inner_text())
    click(home, "Earlier (175)")
    expect(home.get_by_role("link", name="Back to the latest (25)")).to_be_visible()
    assert int(home.locator("#runs tbody td").first.inner_text()) < last


@pytest.mark.slow
def test_files_are_uploaded_and_a_refusal_loses_nothing_typed(server, home):
    files = {
        "cell.py": "from rates import k\ndef f(a, mode):\n    return k(a) * len(mode)",
        "rates.py": "def k(x): return x",
    }
    click(home, "My Python function")
    chosen = [
        {"name": name, "mimeType": "text/x-python", "buffer": text.encode()} for name, text in files.items()
    ]
    home.locator("input[type=file]").set_input_files(chosen)
    home.get_by_label("Kind of mode").select_option("choices")
    home.get_by_label("Choices of mode").fill('<b>, "1", "x, y z"')
    home.get_by_label("Low end of a").fill("5")
    home.get_by_label("Budget").fill("60")
    click(home, "Start the study")
    expect(home.get_by_role("alert")).to_contain_text("'a' needs low below high")
    assert server.client.simulators() == []
    home.get_by_label("High end of a").fill("6")
    click(home, "Start the study")
    expect(home.locator("h1")).to_have_text("cell finished")
    assert server.client.status("cell").parameters["mode"].choices == ("<b>", "1", "x, y z")

    click(home, "Clone")
    expect(home.get_by_label("Choices of mode")).to_have_value('<b>, "1", "x, y z"')
    home.get_by_label("Name", exact=True).fill("cell")
    home.once("dialog", lambda dialog: dialog.dismiss())
    created = server.client.status("cell").created
    click(home, "Replace and start")
    assert server.client.status("cell").created == created
    allow(home, 422)


@pytest.mark.slow
def test_speed_late_runs_and_what_is_no_longer_live(server, home):
    server.client.attach("elsewhere", {"kind": "external"})
    server.client.create("told", "elsewhere", SQUARE, budget=100)
    runs = server.client.ask("told", 3)
    for run in runs[:2]:
        server.client.tell("told", run.id, ValueError("<b>no licence</b>") if run is runs[0] else 1.0)
    click(home, "told")
    expect(home.locator("#pace")).to_contain_text("Time leftabout")
    expect(home.locator("#pace")).to_contain_text(" per ")
    expect(home.locator("#late tbody td").first).to_have_text(str(runs[2].id))
    home.locator(".tabs").get_by_role("link", name="Evaluations").click()
    click(home, f"Why run {runs[0].id} failed")
    expect(home.locator("#runs .traceback")).to_have_text("ValueError: <b>no licence</b>")

    # A hidden tab asks nothing, and so meets no error.
    home.evaluate("Object.defineProperty(document, 'hidden', {value: true, configurable: true})")
    expect(home.locator("h1")).to_have_text("told last seen running")
    expect(home.locator(".toasts")).to_contain_text("as of 2 evaluations")
    expect(home.locator("#pace")).to_have_count(0)
    home.evaluate("delete document.hidden")
    expect(home.locator("h1")).to_have_text("told running")

    server.kill()
    expect(home.locator(".toasts")).to_contain_text("not answering (a proxy says 502)")
    server.start()
    expect(home.locator(".toasts")).to_be_empty()
    allow(home, 502)


@pytest.mark.slow
def test_a_failed_import_names_its_line_and_a_function_may_take_one_array(server, home):
    click(home, "My Python function")
    home.locator("textarea").fill("import no_such\ndef f(x): return x[0] * x[1]")
    click(home, "Read its parameters")
    expect(home.locator("#form-model .bad")).to_contain_text("No module named 'no_such' (model.py, line 1)")
    home.locator("textarea").fill("def f(x): return x[0] * x[1]")
    click(home, "Read its parameters")
    home.get_by_label("It takes").select_option("array")
    expect(home.locator(".parameter")).to_have_count(0)
    for row, name in enumerate("21", 1):
        click(home, "Add a parameter")
        for label, text in (("Name", name), ("Low end", "0"), ("High end", "1")):
            home.get_by_label(f"{label} of parameter {row}").fill(text)
    home.get_by_label("Budget").fill("60")
    click(home, "Start the study")
    expect(home.locator("#ranking tbody a")).to_have_text(["2 × 1"])

    click(home, "All studies")
    click(home, "New study on f")
    expect(home.locator(".parameter > b")).to_have_text(["2", "1"])
