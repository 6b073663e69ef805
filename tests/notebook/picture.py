"""Take the manual's picture of the explorer: python -m tests.notebook.picture"""

import tempfile
from pathlib import Path

from fagent.notebook import to_html
from tests.notebook import browsers
from tests.notebook.logs import DATA

PICTURE = Path(__file__).resolve().parents[2] / "docs" / "explorer.png"


def main():
    from fagent.transcripts import read

    runs = read(DATA / "trajectories.jsonl", errors=lambda text: text.startswith("Error"))
    driver = browsers.start("chromium")
    try:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "page.html")
            path.write_text(to_html(runs), encoding="utf-8")
            page = browsers.View(driver)
            page.resize(1280, 760)
            driver.get(f"{path.as_uri()}#runs=52&position=25&search=HAT138")
            page.wait_for(".explorer").press("n")
            driver.save_screenshot(PICTURE)
    finally:
        driver.quit()


if __name__ == "__main__":
    main()
