import io
import re
import signal

import pandas
import pytest
from playwright.sync_api import expect

from tests.page.conftest import DOLLARS, FORMULA, SCRIPT
from tests.service.server import Server, eventually

MODEL = """
import math

def f(**x):
    return x["<script>"] * math.log(x["=1+1"]) + 0.1 * x["c"] * x["d"]
"""
PARAMETERS = {"<script>": [0, 1], "=1+1": {"low": 1, "high": 1e4, "log": True}, "c": [0, 1], "d": [0, 1]}
LEADER = "<script> × =1+1"


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("service")) as started:
        started.attach("model", MODEL)
        yield started


@pytest.fixture(scope="module")
def finished(server):
    server.client.create("done", "model", PARAMETERS, budget=300)
    server.client.wait("done")
    return "done"


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def set_budget(page, budget):
    page.get_by_label("Budget", exact=True).fill(str(budget))
    press(page, "Enter")


def expect_map(page, name):
    expect(page.locator("#pair img")).to_have_attribute("alt", f"The signed map of {name}")
    page.locator("#pair img").evaluate("image => image.decode()")


def aim(page, across, down):
    layer = page.locator("#map-layer")
    frame = layer.bounding_box()
    layer.hover(position={"x": across * frame["width"], "y": down * frame["height"]})


def test_the_link_signs_in_and_the_ranking_changes_without_a_reload(server, page):
    page.goto(server.link)
    expect(page.locator("#simulators")).to_contain_text("python")
    assert "token" not in page.url
    page.evaluate("window.sameLoad = true")
    server.client.create("<i>live #1?", "model", PARAMETERS, budget=3)
    page.locator("#studies").get_by_role("link", name="<i>live #1?").click()
    expect(page.locator("#ranking")).to_contain_text("No interaction has been seen")

    set_budget(page, 300)
    expect(page.locator("#ranking tbody a")).to_have_text([LEADER, "c × d"])
    expect_map(page, LEADER)
    page.locator("#ranking").get_by_role("link", name="c × d").click()
    expect_map(page, "c × d")
    expect(page.locator("#peak")).to_contain_text("At the peak of c × d")
    expect(page.locator("#explanation")).to_contain_text("c*d")
    page.go_back()
    expect_map(page, LEADER)
    assert page.evaluate("window.sameLoad")


@pytest.mark.slow
def test_pausing_then_dragging_a_box_moves_the_sampling(server, page):
    server.attach("slow", MODEL.replace("    return", "    __import__('time').sleep(0.004)\n    return"))
    server.client.create("steered", "slow", PARAMETERS, budget=None)
    page.goto(f"{server.link}&study=steered&first=%3Cscript%3E&second=%3D1%2B1")
    eventually(lambda: server.client.status("steered").leaders)
    page.get_by_role("button", name="Pause").click()
    expect(page.locator("h1")).to_contain_text("paused")
    page.reload()  # Until the press, the last update could still move the map.
    expect_map(page, LEADER)

    aim(page, 0.605, 0.255)
    page.mouse.down()
    aim(page, 0.795, 0.495)
    page.mouse.up()
    expect(page.locator("#focus-note")).to_contain_text("<script> 0.6 to 0.8, =1+1 100 to 1000")
    before = server.client.status("steered").evaluations
    server.client.set_budget("steered", before + 350)
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("h1")).to_contain_text("finished")
    made = server.client.status("steered").focus.finished
    assert made > 150
    expect(page.locator("#focus-note")).to_contain_text(f"Done: {made} evaluations in <script> 0.6 to 0.8")

    with page.expect_download() as download:
        page.get_by_role("button", name="Evaluations (CSV)").click()
    runs = pandas.read_csv(io.BytesIO(download.value.path().read_bytes()))
    across = runs["<script>"].between(0.6, 0.8)
    inside, below = ((across & runs["'=1+1"].between(low, 10 * low)).sum() for low in (100, 10))
    assert inside > below + 120


@pytest.mark.slow
def test_the_map_holds_still_under_a_drag(server, page):
    page.set_viewport_size({"width": 700, "height": 1600})
    server.client.create("growing", "model", PARAMETERS, budget=3)
    server.client.wait("growing")
    page.goto(f"{server.link}&study=growing&first=c&second=d")
    expect_map(page, "c × d")
    aim(page, 0.205, 0.205)
    page.mouse.down()
    frame = page.locator("#map-layer").bounding_box()
    server.client.set_budget("growing", 300)
    server.client.wait("growing")
    page.wait_for_timeout(2000)
    assert page.locator("#map-layer").bounding_box() == frame
    page.mouse.move(frame["x"] + 0.495 * frame["width"], frame["y"] + 0.495 * frame["height"])
    expect(page.locator("#pair .tip")).to_have_text("c 0.2 to 0.5, d 0.5 to 0.8")
    press(page, "Escape")
    expect(page.locator("#ranking tbody a")).to_have_count(2)
    assert page.locator("#map-layer").bounding_box()["y"] > frame["y"]


def test_the_keyboard_alone_works_in_a_narrow_window(server, finished, page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{server.link}&study={finished}")
    expect_map(page, LEADER)
    expect(page.locator("#matrix img")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    eventually(lambda: press(page, "Tab") or page.evaluate("document.activeElement.id") == "matrix-layer")
    press(page, "ArrowDown", "ArrowRight")
    expect(page.locator("#matrix .tip")).to_contain_text("c × d: confirmed")
    press(page, "Enter")
    expect_map(page, "c × d")
    expect(page.locator("#pair-title")).to_be_in_viewport()

    eventually(lambda: press(page, "Tab") or page.evaluate("document.activeElement.id") == "map-layer")
    press(page, "Enter", "ArrowRight", "ArrowUp", "Enter")
    expect(page.locator("#focus-note")).to_contain_text("the budget is spent")
    assert "422" in page.errors.pop()


def test_a_reader_signs_in_by_hand_and_can_save_but_not_steer(server, finished, page):
    page.goto(f"{server.url}/#study={finished}")
    page.get_by_label("Token").fill("wrong")
    press(page, "Enter")
    expect(page.get_by_role("alert")).to_contain_text("not this service's")
    page.get_by_label("Token").fill(server.read_token)
    press(page, "Enter")
    expect_map(page, LEADER)
    assert page.errors and all("401" in error for error in page.errors)
    page.errors.clear()
    assert page.locator(".controls, .drags").count() == 0
    with page.expect_download() as download:
        page.get_by_label("Save the map as PDF").click()
    assert download.value.path().read_bytes().startswith(b"%PDF")


@pytest.mark.slow
def test_another_study_under_the_same_name_replaces_every_view(server, page):
    server.attach("other", "def f(**x): return x['c'] * x['d']")
    server.client.create("reused", "model", PARAMETERS, budget=150)
    server.client.wait("reused")
    page.goto(f"{server.link}&study=reused")
    expect(page.locator("#explanation")).to_contain_text(LEADER)
    page.evaluate("Object.defineProperty(document, 'hidden', {value: true, configurable: true})")
    server.client.delete("reused")
    server.client.create("reused", "other", PARAMETERS, budget=150)
    server.client.wait("reused")
    page.evaluate("delete document.hidden")
    expect(page.locator("#ranking tbody a")).to_have_text(["c × d"])
    expect(page.locator("#explanation")).to_contain_text("y = 1*c*d")
    server.client.delete("reused")
    expect(page.locator("#gone")).to_contain_text("there is no study")
    expect(page.locator("#ranking")).to_have_count(0)
    page.goto("about:blank")
    page.errors[:] = [error for error in page.errors if "404" not in error]


def test_the_budget_field_shows_what_is_in_force_and_asks_before_no_end(server, page):
    server.attach("gated", "import time\ndef f(**x): return time.sleep(0.01) or x['c'] * x['d']")
    server.client.create("funded", "gated", PARAMETERS, budget=5000)
    server.client.pause("funded")
    page.goto(f"{server.link}&study=funded")
    field = page.get_by_label("Budget", exact=True)
    set_budget(page, 6000)
    expect(page.locator(".stats")).to_contain_text("of 6,000")
    server.client.set_budget("funded", 7000)
    expect(field).to_have_value("7000")

    page.once("dialog", lambda dialog: dialog.dismiss())
    set_budget(page, "")
    expect(field).to_have_value("7000")
    assert server.client.status("funded").budget == 7000
    page.once("dialog", lambda dialog: dialog.accept())
    set_budget(page, "")
    eventually(lambda: server.client.status("funded").budget is None)
    expect(page.locator(".stats")).not_to_contain_text("7,000")

    field.fill(str(budget := server.client.status("funded").evaluations + 20))
    expect(page.locator("#in-force")).to_have_text("In force: no end")
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("h1")).to_contain_text("finished")
    assert server.client.status("funded").evaluations == budget

    page.goto(f"{server.url}/#study=funded&first=c&second=d")
    expect_map(page, "c × d")
    page.locator("#map-layer").focus()
    press(page, "Enter", "ArrowRight", "ArrowUp", "Enter")
    expect(page.locator("#focus-note")).to_contain_text("the budget is spent")
    assert "422" in page.errors.pop()
    set_budget(page, budget + 5)
    expect(page.locator("#focus-note")).to_contain_text("a box on the map")


def test_a_silent_service_makes_the_page_say_how_old_it_is(server, finished, page):
    page.goto(f"{server.link}&study={finished}")
    expect_map(page, LEADER)
    evaluations = server.client.status(finished).evaluations
    server.process.send_signal(signal.SIGSTOP)
    try:
        expect(page.locator(".toasts")).to_contain_text(f"as of {evaluations} evaluations")
        expect(page.locator("h1")).to_contain_text("last seen finished")
    finally:
        server.process.send_signal(signal.SIGCONT)
    expect(page.locator(".toasts")).to_be_empty()


def test_a_new_tab_is_signed_in_and_out_with_the_others(server, finished, browser):
    with browser.new_context() as context:
        first, second = context.new_page(), context.new_page()
        first.goto(server.link)
        second.goto(f"{server.url}/#study={finished}")
        expect(second.locator("h1")).to_contain_text(finished)
        assert second.evaluate("localStorage.length") == 0 and not context.cookies()
        second.get_by_role("button", name="Sign out").click()
        expect(first.get_by_label("Token")).to_be_visible()


@pytest.mark.slow
def test_a_restart_keeps_the_opening_views_and_the_open_page_recovers(server, page):
    def views(first="<script>", second="=1+1"):
        query = {"first": first, "second": second, "output": ""}
        paths = [f"/v1/studies/kept/views/{name}" for name in ("ranking", "matrix", "pair")]
        return [server.http.get(path, params=query).json() for path in paths]

    server.client.create("kept", "model", PARAMETERS, budget=300)
    server.client.wait("kept")
    ranking = server.state / "studies" / "kept" / "ranking.cache"
    ranking.write_bytes(ranking.read_bytes()[:-10])
    before = views()
    assert before[0]["evaluations"] == 300 and views("c", "d")[2]["pair"] == ["c", "d"]
    page.goto(f"{server.link}&study=kept")
    expect(page.locator("#explanation")).to_be_visible()

    server.kill()
    expect(page.locator(".toasts")).to_contain_text("not answering")
    expect_map(page, LEADER)
    server.start()
    # No two drawings are the same, as each has its time in it.
    assert views() == before
    expect(page.locator(".toasts")).to_be_empty()

    set_budget(page, 340)
    expect(page.locator("#evaluations")).to_have_text("340")
    server.client.wait("kept")
    after = views()
    assert after[0]["evaluations"] == 340 and after[1] != before[1] and after[2] != before[2]
    page.locator("#ranking").get_by_role("link", name="c × d").click()
    expect_map(page, "c × d")
    # The browser itself logs each request that found no service.
    page.errors[:] = [error for error in page.errors if not re.search("ERR_CONNECTION|ERR_EMPTY", error)]


def test_the_report_is_one_file_in_which_names_stay_text(report, page, tmp_path):
    report.save_html(path := tmp_path / "report.html")
    assert path.read_text(encoding="utf-8").count("</script>") == 2
    page.goto(path.as_uri())
    expect_map(page, f"{SCRIPT} × {FORMULA}")
    expect(page.locator("#explanation")).to_contain_text("Equation")
    expect(page.locator("#findings")).to_contain_text(SCRIPT)
    expect(page.locator("#notes")).to_contain_text("<b>diverged</b>")
    page.get_by_role("combobox").select_option("@z")
    expect_map(page, f"{SCRIPT} × {DOLLARS}")
    page.locator("#matrix-layer").click(position={"x": 20, "y": 20})
    expect(page.locator("#pair")).to_contain_text("No interaction was seen")
    assert page.evaluate("window.ran") is None
    assert [url for url in page.requests if not url.startswith("data:")] == [path.as_uri()]
