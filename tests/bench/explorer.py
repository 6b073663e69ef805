"""How long traces take to display, and the explorer to move: python -m tests.bench.explorer"""

import json
import re
import tempfile
from pathlib import Path
from statistics import median
from time import process_time

from fagent.notebook import to_html
from fagent.render import trace_html
from fagent.transcripts import from_openai
from tests.notebook import browsers
from tests.notebook.logs import DATA
from tests.render.runs import ruled, turns

DRAWN = """const done = arguments[0];
(function look() {
    if (document.querySelector(".fagent-explorer, .fagent")?.offsetHeight) done(performance.now());
    else requestAnimationFrame(look);
})()"""
# Each value is typed into an input, and timed to the end of the layout that follows.
TYPED = """const [input, values] = arguments;
return values.map((value) => {
    const began = performance.now();
    input.value = value;
    input.dispatchEvent(new Event("input"));
    document.body.getBoundingClientRect();
    return performance.now() - began;
})"""


def real_runs(copies):
    """The 100 airline runs, many times over. Each copy has its own words, but for the prompt."""
    runs = []
    for copy in range(copies):
        for line in (DATA / "trajectories.jsonl").read_text("utf-8").splitlines():
            messages = json.loads(re.sub(r'(?<="call_)|(?<=HAT)', str(copy), line))["messages"]
            for message in messages[1:]:
                if message["role"] != "tool" and message["content"]:
                    message["content"] += f" ({copy})"
                elif message["role"] == "tool":
                    message["content"] += " " * copy
            runs.append(from_openai(messages))
    return runs


def typed(page, selector, values):
    return page.driver.execute_script(TYPED, page.one(selector).element, values)


def measured(page, render, runs, path):
    times = []
    for _ in range(3):
        began = process_time()
        html = render(runs)
        times.append(process_time() - began)
    path.write_text(html, encoding="utf-8")
    loads = []
    for _ in range(3):
        page.driver.get("about:blank")
        page.driver.get(path.as_uri())
        loads.append(page.driver.execute_async_script(DRAWN))
    row = f"{median(times) * 1000:>15.0f}{median(loads):>13.0f}{path.stat().st_size / 1e3:>7.0f}"
    if page.all(".slider"):
        # 200 places spread over the run. A place's time is the median of three visits.
        places = [len(runs) * (n * 77 % 200) // 199 for n in range(200)]
        passes = [typed(page, ".slider", places) for _ in range(3)]
        moves = list(map(median, zip(*passes, strict=True)))
        row += f"  move {median(moves):.1f}, at worst {max(moves):.1f}"
    if page.all(".search"):
        first, *later = typed(page, ".search", ["s", "su", "sum", "sum 1"])
        row += f"  search {first:.0f}, then {median(later):.0f}"
    return row


def main():
    plain = turns(10_000)
    cases = {
        "10,000 turns, timeline": (trace_html, plain),
        "10,000 turns, explorer": (to_html, plain),
        "10,000 turns with rules": (to_html, ruled(10_000)),
        "1,000 real runs": (to_html, real_runs(10)),
    }
    print(f"{'':<25}{'Python CPU, ms':>15}{'browser, ms':>13}{'kB':>7}  in the browser, ms")
    driver = browsers.start("chromium")
    try:
        page = browsers.View(driver)
        page.resize(1400, 900)
        with tempfile.TemporaryDirectory() as folder:
            for name, (render, runs) in cases.items():
                print(f"{name:<25}{measured(page, render, runs, Path(folder, 'page.html'))}")
    finally:
        driver.quit()


if __name__ == "__main__":
    main()
