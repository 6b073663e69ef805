"""How long a trace takes to display, and the explorer to move: python -m tests.bench.explorer"""

import shutil
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

from playwright.sync_api import sync_playwright

from fagent.notebook import to_html
from fagent.render import trace_html
from tests.render.runs import ruled, turns

DRAWN = """async () => {
    while (!document.querySelector(".fagent-explorer, .fagent")?.offsetHeight)
        await new Promise(requestAnimationFrame);
    return performance.now();
}"""
# Each move is timed to the end of its layout, at 200 places spread over the run.
# A place's time is the median of three visits.
SLIDE = """slider => Array.from({length: 200}, (_, n) => {
    const began = performance.now();
    slider.value = Math.round(slider.max * ((n * 77) % 200) / 199);
    slider.dispatchEvent(new Event("input"));
    document.body.getBoundingClientRect();
    return performance.now() - began;
})"""


def measured(browser, render, trace, folder):
    times = []
    for _ in range(3):
        began = perf_counter()
        html = render(trace)
        times.append(perf_counter() - began)
    path = Path(folder, "page.html")
    path.write_text(html, encoding="utf-8")
    page = browser.new_page()
    page.goto(path.as_uri())
    drawn = page.evaluate(DRAWN)
    row = f"{median(times) * 1000:>11.0f}{drawn:>12.0f}{path.stat().st_size / 1e3:>7.0f}"
    if render is to_html:
        passes = [page.locator("[type=range]").evaluate(SLIDE) for _ in range(3)]
        moves = list(map(median, zip(*passes, strict=True)))
        row += f"{median(moves):>11.1f} /{max(moves):>5.1f}"
    page.close()
    return row


def main():
    print(f"{'':<32}{'Python, ms':>11}{'browser, ms':>12}{'kB':>7}  move, median / worst ms")
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for count in (1_000, 10_000):
            plain = turns(count)
            for name, render, trace in (
                ("timeline", trace_html, plain),
                ("explorer", to_html, plain),
                ("explorer, rules", to_html, ruled(count)),
            ):
                row = measured(browser, render, trace, folder)
                print(f"{count:>7,} turns  {name:<17}{row}")


if __name__ == "__main__":
    main()
