import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.images import lacking


@pytest.fixture(scope="module")  # Playwright holds an event loop, which async tests cannot share
def browser():
    if not (chromium := shutil.which("chromium")):
        lacking("needs a browser: install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens a file. The test fails if the page logs anything, or asks for anything else."""
    contexts, trouble = [], []

    def open_page(path, width=1200, scheme="light", **options):
        size = {"width": width, "height": 800}
        options |= {"viewport": size, "color_scheme": scheme, "offline": True}
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("request", lambda r: r.is_navigation_request() or trouble.append(r.url))
        page.goto(path.as_uri())
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert trouble == []
