"""The page's main paths in a stock Firefox, which Playwright cannot drive. Marionette is Mozilla's own driver."""

import json
import shutil
import subprocess

import pytest

from tests.page.proxy import proxy
from tests.service.server import Server, eventually

marionette = pytest.importorskip("marionette_driver.marionette", reason='needs the extra "firefox"')
PROGRAM = shutil.which("firefox-esr") or shutil.which("firefox")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not PROGRAM, reason="needs firefox on PATH (Debian: apt-get install firefox-esr)"),
]
TYPO = "def uptake(a=1.0, b=2.0, c=3.0):\n    return a * bb + c"


class Tab:
    def __init__(self, driver):
        self.driver = driver

    def find(self, selector, text=""):
        script = "return [...document.querySelectorAll(arguments[0])].find(x => x.innerText.includes(arguments[1]))"
        return eventually(lambda: self.driver.execute_script(script, [selector, text]))

    def click(self, text):
        self.find("a, button:enabled", text).click()

    def fill(self, selector, text):
        self.find(selector).clear()
        self.find(selector).send_keys(text)


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path) as started:
        yield started


@pytest.fixture
def tab(server, tmp_path):
    (profile := tmp_path / "profile").mkdir()
    # Whatever Firefox asks of its maker goes to a proxy that refuses it.
    with proxy(server.url) as sink:
        settings = {"marionette.port": 0, "network.proxy.type": 1, "network.dns.disabled": True}
        settings |= {"network.proxy.failover_direct": False, "network.proxy.allow_bypass": False}
        settings |= {"browser.download.folderList": 2, "browser.download.dir": str(tmp_path)}
        for scheme in ("http", "ssl"):
            settings |= {
                f"network.proxy.{scheme}": "127.0.0.1",
                f"network.proxy.{scheme}_port": sink.server_port,
            }
        (profile / "user.js").write_text(
            "".join(f"user_pref({json.dumps(x)[1:-1]});\n" for x in settings.items())
        )
        with subprocess.Popen(
            [PROGRAM, "--headless", "--marionette", "--no-remote", "--profile", profile]
        ) as process:
            try:
                port = profile / "MarionetteActivePort"
                driver = marionette.Marionette(
                    port=int(eventually(lambda: port.exists() and port.read_text()))
                )
                driver.start_session({"unhandledPromptBehavior": "ignore"})
                driver.set_window_rect(width=1300, height=1000)
                yield Tab(driver)
                driver.delete_session()
            finally:
                process.terminate()


def test_start_mend_steer_clone_compare_share_and_delete(server, tab, tmp_path):
    with proxy(server.url) as front:
        tab.driver.navigate(f"{front.url}/#token={server.token}")
        tab.click("My Python function")
        tab.fill("textarea", TYPO)
        tab.click("Read its parameters")
        tab.fill("[aria-label='Low end of a']", "-1.5e-1")
        tab.fill("[placeholder='no end']", "100")
        tab.click("Start the study")
        tab.find("#causes b", "return a * bb + c")
        tab.click("Mend the model")
        tab.fill("textarea", TYPO.replace("bb", "b"))
        tab.click("Replace and start")
        tab.find("h1", "uptake finished")
        tab.find("#explanation", "a*b")
        assert server.client.status("uptake").parameters["a"].low == -0.15

        layer = tab.find("#map-layer")
        tab.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", [layer])
        mouse = tab.driver.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        mouse.pointer_move(0, 0, origin=layer).pointer_down().pointer_move(
            60, 60, origin=layer
        ).pointer_up().perform()
        tab.find("#focus-note", "the budget is spent")

        tab.click("Clone")
        tab.fill("[aria-label='High end of b']", "8")
        tab.click("Start the study")
        tab.find("h1", "uptake-2 finished")
        tab.click("Compare")
        tab.find("#differences", "1 to 8")
        tab.find("#map-1 img")
        tab.click("Dark theme")
        assert tab.find("html").value_of_css_property("color-scheme") == "dark"
        tab.click("Read-only link")
        assert server.read_token in tab.find("#share code").text

        tab.click("Open")
        tab.click("Evaluations (CSV)")
        saved = tmp_path / "uptake-2-evaluations.csv"
        eventually(lambda: saved.exists() and len(saved.read_text().splitlines()) == 101)
        tab.click("Delete")
        tab.driver.switch_to_alert().accept()
        tab.find("h1", "Where parameters interact")
        assert [study.name for study in server.client.studies()] == ["uptake"] and front.strays == []
