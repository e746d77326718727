"""A smoke test of the page in Firefox.

It uses Mozilla's Marionette client, because Playwright needs commands that Firefox ESR does not implement.
"""

import os
import shutil

import pytest
from marionette_driver import By, Wait, errors
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette

import sepset as ss
from sepset.workbench.session import Session
from sepset.workbench.storage import ModelFile
from tests.workbench import browsing
from tests.workbench.client import make_untitled_example
from tests.workbench.conftest import require_dependency

TIMEOUT_SECONDS = 30
PREFERENCES = {
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "browser.safebrowsing.malware.enabled": False,
    "browser.safebrowsing.phishing.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "extensions.update.enabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,  # the test uses only 127.0.0.1, so no host name need be resolved
    "network.trr.mode": 5,  # no DNS over HTTPS
    "toolkit.telemetry.enabled": False,
}


class FirefoxPage:
    """A page object that locates elements by CSS selectors, and waits for them."""

    def __init__(self, driver):
        self.driver = driver

    def wait_until(self, condition, message):
        ignored = (errors.NoSuchElementException, errors.StaleElementException)
        wait = Wait(self.driver, TIMEOUT_SECONDS, ignored_exceptions=ignored)
        return wait.until(lambda _: condition(), message=message)

    def find_element(self, selector):
        return self.wait_until(lambda: self.driver.find_element(By.CSS_SELECTOR, selector), selector)

    def find_state_button(self, finding, percentage=""):
        return self.find_element(f'.card button[aria-label^="{finding}: {percentage}"]')

    def find_card_header(self, name):
        return self.find_element(f'[aria-label="{name}"] .card-head')

    def drag_card(self, name, x_offset):
        mouse = self.driver.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        mouse.pointer_move(0, 0, origin=self.find_card_header(name)).pointer_down()
        mouse.pointer_move(x_offset, 0, duration=100, origin="pointer").pointer_up().perform()

    def type_keys(self, keys):
        self.driver.actions.sequence("key", "keyboard").send_keys(keys).perform()


@pytest.fixture
def page(built_bundle, tmp_path):
    path = os.environ.get("SEPSET_FIREFOX") or shutil.which("firefox-esr") or shutil.which("firefox")
    require_dependency(path, "Firefox was not found: install it, or set SEPSET_FIREFOX")
    options = {"headless": True, "prefs": PREFERENCES, "workspace": str(tmp_path), "gecko_log": str(tmp_path)}
    driver = Marionette(port=0, app="fxdesktop", bin=path, **options)
    try:
        driver.start_session()
        driver.set_window_rect(width=1400, height=1000)
        yield FirefoxPage(driver)
    finally:
        driver.cleanup()


def test_query_edit_and_save(page, tmp_path):
    path = tmp_path / "student.json"
    session = Session(make_untitled_example("student"), file=ModelFile(str(path)))
    initial_x, _ = session.document.version.snapshot.positions["SAT"]
    with browsing.serve_session(session) as server:
        page.driver.navigate(server.url)
        page.find_state_button("Grade = C").click()
        page.find_state_button("Intelligence = high", "7.9%")
        page.driver.refresh()
        page.find_state_button("Intelligence = high", "7.9%")
        page.find_element('[aria-label="Undo"]').click()
        page.find_state_button("Intelligence = high", "30.0%")

        page.drag_card("SAT", 60)
        page.find_card_header("Intelligence").click()
        page.type_keys("t")
        page.find_element(".grid td input:focus")
        page.type_keys(f"1/4{Keys.ENTER}75%{Keys.ENTER}")
        page.find_state_button("Intelligence = high", "75.0%")
        page.find_element('[title^="Save to"]').click()
        page.wait_until(path.exists, "the file was not saved")
    saved = ss.load(path)
    assert saved["Intelligence"].table.tolist() == [0.25, 0.75]
    assert saved["SAT"].position[0] > initial_x
