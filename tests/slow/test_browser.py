"""The report in Chromium, which must be on the PATH."""

import shutil

import pytest
from playwright.sync_api import sync_playwright
from tables import QUICK, hostile

import widedeep

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.mark.parametrize("label", ["bought", "age", "<img src=x>"])
def test_the_report_fits_its_window_and_asks_for_nothing(label, tmp_path):
    model, file = widedeep.train(hostile(900), label, settings=QUICK, verbose=False), tmp_path / "report.html"
    widedeep.report(model, hostile(300, seed=1), file)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        for width in 1280, 360:
            page, events = browser.new_page(viewport={"width": width, "height": 800}), []
            for event in "console", "pageerror", "request":
                page.on(event, lambda what, events=events: events.append(getattr(what, "url", str(what))))
            page.goto(file.as_uri())
            assert events == [file.as_uri()]
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.locator("svg polyline").count() >= 4
