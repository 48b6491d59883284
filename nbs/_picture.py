"""Make the README's picture: scripted calls mend a page, and their real results are shown as a notebook shows them."""

import re
import shutil
from html import escape
from pathlib import Path

from shalya import ChromiumHost, failed, tools_for
from shalya.examples import scratch

PAGE = """<title>Basket</title>
<body style="font: 20px sans-serif; margin: 24px; background: #fdf6e3">
<h2>Your basket</h2>
<p>Assam £30, teapot £10, less 25%</p>
<button onclick="pay()" style="font: inherit">Pay</button> <b id="total"></b>
<script src="basket.js"></script>"""
SCRIPT = """const prices = [30, 10];
function pay() {
  const sum = price.reduce((a, b) => a + b);
  total.textContent = `Paid £${sum * 0.75}`;
}
"""
STYLE = """<style>
body { margin: 0; padding: 20px; height: 100vh; box-sizing: border-box; columns: 2; gap: 20px; background: #f0f2f5 }
section { break-inside: avoid; margin-bottom: 12px; background: white; border: 1px solid #d0d7de; border-radius: 6px }
h1, pre { font: 14px/1.45 monospace; margin: 0; padding: 8px 12px }
h1 { font-weight: bold; color: #0550ae; border-bottom: 1px solid #d0d7de }
img { display: block; margin: 0 12px 12px; border: 1px solid #d0d7de }
</style>"""

if __name__ == "__main__":
    project = scratch({"index.html": "<meta charset=utf-8>" + PAGE, "basket.js": SCRIPT})
    with ChromiumHost([project], state=scratch()) as host:
        tools, sections = {t.__name__: t for t in tools_for(host, optin=["browser", "devtools"])}, []

        def call(name: str, shown: bool = True, **args: object) -> str:
            assert not failed(result := tools[name](**args)), result
            line = f"{name}({', '.join(f'{key}={value!r}' for key, value in args.items())})"
            sections.extend([f"<section><h1>{escape(line)}</h1>{result._repr_html_()}</section>"] * shown)
            return result

        def button(page: str) -> str:
            return re.findall(r'"Pay" \[ref=(\w+)', page)[0]

        page = call("browse", url="index.html")
        call("page_emulate", shown=False, width=420, height=200)
        call("page_click", ref=button(page))
        call("view_file", path="basket.js", start=2, end=4)
        call("replace_text", path="basket.js", edits=[{"oldText": "price.", "newText": "prices."}])
        call("page_click", ref=button(call("page_reload", shown=False)))
        call("screenshot")

        sheet = "".join(sections).replace(str(project), "/project").replace(host.state, "/state")
        (project / "sheet.html").write_text(f"<meta charset=utf-8>{STYLE}{sheet}")
        call("browse", url="sheet.html")
        call("page_emulate", width=1400, height=730)
        shutil.copy(call("screenshot").split("\n")[0], Path(__file__).with_name("picture.png"))
