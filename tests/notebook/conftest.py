"""The browsers in which each test of the explorer runs."""

import pytest

from tests.notebook import browsers


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    """The whole page. Its `errors` are those that scripts have thrown."""
    driver = browsers.start(request.param)
    try:
        page = browsers.View(driver)
        page.errors = []
        driver.script.add_javascript_error_handler(lambda error: page.errors.append(error.text))
        page.resize(1400, 1100)
        yield page
    finally:
        driver.quit()
