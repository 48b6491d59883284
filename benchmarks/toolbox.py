"""What the Toolbox adds to a call, and what it gains by running reads side by side."""

import time

from measure import compare, medians, verdict

from shalya import Toolbox, tool, tools_for
from shalya.examples import scratch_host


@tool(effect="read")
def slow() -> str:
    time.sleep(0.1)
    return "done"


if __name__ == "__main__":
    host = scratch_host({"a.txt": "one\n" * 20})
    box, view_file = Toolbox(host, profile=""), tools_for(host)[0]
    through, bare = medians(lambda: box.call("view_file", {"path": "a.txt"}), lambda: view_file("a.txt"), rounds=3000)
    verdict("what call adds to a read", (through - bare) * 1e3, 0.1, " ms", f"on top of {bare * 1e3:.2f} ms")
    box.registry.tool(slow)
    compare("eight slow reads against one", lambda: box.run([("slow", {})] * 8), slow, 1.1, rounds=10)
