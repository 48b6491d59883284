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
    verdict("What `Toolbox.call` adds to a read", (through - bare) * 1e3, 0.1, " ms")
    box.registry.tool(slow)
    compare("Eight slow reads in a batch", lambda: box.run([("slow", {})] * 8), slow, 1.1, 5, "one")
