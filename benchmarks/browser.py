"""Warm browser actions against the same in bare Playwright, each in a Chromium of its own, on a loopback page."""

import re
from functools import partial

from measure import compare
from playwright.sync_api import sync_playwright

from shalya.browser.find_browser import QUIET, find_browser
from shalya.examples import scratch, serving
from shalya.host import ChromiumHost
from shalya.tools import tools_for

ROWS = "".join(f"<tr><td>Item {n}<td>{n * 3}<td><a href=/item/{n}>Details</a>" for n in range(100))
PAGE = f"<title>Stock</title><button>Count</button><input aria-label=Find><table>{ROWS}</table>"

if __name__ == "__main__":
    with serving({"/": PAGE}) as site, ChromiumHost([scratch()], state=scratch()) as host, sync_playwright() as bare:
        ts = {t.__name__: t for t in tools_for(host, optin="browser")}
        page = bare.chromium.launch(executable_path=find_browser(), args=QUIET).new_page()
        page.goto(site)
        button, field = re.findall(r'"(?:Count|Find)" \[ref=(\w+)\]', ts["browse"](site))
        shot = scratch() / "shot.png"
        assert ts["page_click"](ref=button).startswith(f"clicked {button}")
        assert ts["page_eval"](js="document.title") == "Stock"

        def visit() -> str:
            page.goto(site)
            return page.aria_snapshot(mode="ai")

        def click_and_read() -> str:
            page.click("button")
            return page.aria_snapshot(mode="ai")

        def type_and_read() -> str:
            page.fill("input", "tea")
            return page.aria_snapshot(mode="ai")

        click = partial(ts["page_click"], ref=button)
        write = partial(ts["page_type"], text="tea", ref=field)
        compare("`page_click`", click, click_and_read, 1.3, 40, "bare Playwright's click and a snapshot")
        compare("`page_type`", write, type_and_read, 1.3, 40, "bare Playwright's fill and a snapshot")
        assert click().startswith("clicked") and write().startswith("typed")
        works = {
            "`page_click`": (click, lambda: page.click("button")),
            "`page_type`": (write, lambda: page.fill("input", "tea")),
            "`page_eval`": (lambda: ts["page_eval"](js="document.title"), lambda: page.evaluate("document.title")),
            "`page_text`, a table of 100 rows": (ts["page_text"], lambda: page.aria_snapshot(mode="ai")),
            "`screenshot`": (ts["screenshot"], lambda: page.screenshot(path=shot)),
            "`browse`": (lambda: ts["browse"](site), visit),  # last, since it ends the refs
        }
        for what, (ours, theirs) in works.items():
            compare(what, ours, theirs, 1.3, 40, "bare Playwright")
