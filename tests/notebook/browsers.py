"""Chromium and Firefox, driven in the same way through Selenium."""

import shutil
import time

# As `querySelectorAll`, and inside shadow roots too.
FIND = """
const [selector, text, scope] = arguments;
const within = (root) => [
    ...root.querySelectorAll(selector),
    ...[...root.querySelectorAll("*")].flatMap((it) => it.shadowRoot ? within(it.shadowRoot) : []),
];
return within(scope ?? document).filter((it) => it.textContent.includes(text));
"""
# Whether an edge of an element is drawn where a person can see it, and not scrolled away or cut.
IN_VIEW = """
const [it, edge, inset] = arguments;
const box = it.getClientRects()[0];
if (!box) return false;
return it.contains(it.getRootNode().elementFromPoint(box.left + 3, box[edge] + inset));
"""


def program(name):
    path = shutil.which(name)
    assert path, f"{name} is not on PATH"
    return path


def start(name):
    """Each driver is named, so Selenium downloads nothing."""
    from selenium import webdriver

    if name == "firefox":
        options = webdriver.FirefoxOptions()
        options.binary_location = program("firefox-esr")
        options.add_argument("-headless")
        options.enable_bidi = True
        return webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver")))
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    for argument in ("--headless", "--no-sandbox", "--disable-dev-shm-usage"):
        options.add_argument(argument)
    options.enable_bidi = True
    return webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver")))


def until(check, seconds=60):
    """The first true result of `check`. A notebook may redraw an element while it is read."""
    from selenium.common.exceptions import StaleElementReferenceException

    deadline = time.monotonic() + seconds
    while True:
        try:
            if result := check():
                return result
        except StaleElementReferenceException:
            pass
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)


class View:
    """The whole page, or one element and all that is in it."""

    def __init__(self, driver, element=None):
        self.driver = driver
        self.element = element

    def all(self, selector, text=""):
        found = self.driver.execute_script(FIND, selector, text, self.element)
        return [View(self.driver, element) for element in found]

    def one(self, selector, text=""):
        found = self.all(selector, text)
        assert found, f"there is no {selector} with {text!r}"
        return found[0]

    def wait_for(self, selector, text=""):
        return until(lambda: self.all(selector, text))[0]

    def labelled(self, label):
        return self.one(f'[aria-label^="{label}"]')

    def js(self, expression):
        """The value of an expression in which `it` is the element."""
        return self.driver.execute_script(
            f"const it = arguments[0]; return {expression}", self.element
        )

    @property
    def text(self):
        return self.js("it.textContent")

    def texts(self, selector):
        script = f"return (function () {{ {FIND} }})(...arguments).map((it) => it.textContent)"
        return self.driver.execute_script(script, selector, "", self.element)

    @property
    def box(self):
        return self.js("it.getBoundingClientRect().toJSON()")

    def in_view(self, edge="top"):
        return self.driver.execute_script(IN_VIEW, self.element, edge, 5 if edge == "top" else -5)

    def click(self):
        self.element.click()

    def press(self, *keys):
        """Type, to whatever has the focus. A key is text, or a name such as "LEFT" or "SHIFT+a"."""
        from selenium.webdriver import ActionChains, Keys

        actions = ActionChains(self.driver)
        for key in keys:
            modifier, _, rest = key.partition("+")
            if rest and hasattr(Keys, modifier):
                held = getattr(Keys, modifier)
                actions.key_down(held).send_keys(getattr(Keys, rest, rest)).key_up(held)
            else:
                actions.send_keys(getattr(Keys, key, key))
        actions.perform()

    def fill(self, value):
        """Set an input at once, as a paste or a drag does."""
        script = """const [it, value] = arguments;
            it.focus(); it.value = value; it.dispatchEvent(new Event("input"))"""
        self.driver.execute_script(script, self.element, str(value))

    def resize(self, width, height):
        size = {"width": width, "height": height}
        context = self.driver.current_window_handle
        self.driver.browsing_context.set_viewport(context=context, viewport=size)
