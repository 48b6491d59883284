"""`shalya mcp` beside the reference filesystem server from npm, over stdio.

The client is a bare pipe, so that the times are the servers'. Needs Node 18 or later.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from itertools import count, cycle
from pathlib import Path

from measure import compare, medians

TOOLS = Path(__file__).parent.parent / ".tools" / "reference"
PACKAGE = "@modelcontextprotocol/server-filesystem"
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "benchmark", "version": "1"}}


class Connection:
    """A server, from its launch to its list of tools."""

    def __init__(self, *command: object) -> None:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process, self.ids = subprocess.Popen(list(map(str, command)), **pipes), count()
        self.request("initialize", HELLO)
        self.send(method="notifications/initialized")
        assert self.request("tools/list", {})["tools"]

    def send(self, **message: object) -> None:
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def request(self, method: str, params: dict) -> dict:
        self.send(id=next(self.ids), method=method, params=params)
        return json.loads(self.process.stdout.readline())["result"]

    def call(self, name: str, **arguments: object) -> None:
        result = self.request("tools/call", {"name": name, "arguments": arguments})
        assert not result.get("isError"), result

    def close(self) -> None:
        self.process.communicate()


def editing(server: Connection, tool: str, path: Path):
    turns = cycle([("value_50 =", "other_50 ="), ("other_50 =", "value_50 =")])

    def edit() -> None:
        old, new = next(turns)
        server.call(tool, path=str(path), edits=[{"oldText": old, "newText": new}])

    return edit


def calls(root: Path, lines: int, ours: Connection, theirs: Connection) -> None:
    mine, other = root / f"ours{lines}.py", root / f"theirs{lines}.py"
    for path in mine, other:
        path.write_text("".join(f"value_{n} = compute({n}, 'text')\n" for n in range(lines)))
    reads = lambda: ours.call("view_file", path=str(mine)), lambda: theirs.call("read_text_file", path=str(other))
    compare(f"read {lines} lines", *reads, most=1, rounds=1000)
    edits = editing(ours, "replace_text", mine), editing(theirs, "edit_file", other)
    compare(f"edit {lines} lines", *edits, most=1, rounds=1000)


def main(root: Path) -> None:
    if not (script := TOOLS / "node_modules" / PACKAGE / "dist" / "index.js").exists():
        subprocess.run(["npm", "install", "--silent", "--no-package-lock", "--prefix", TOOLS, PACKAGE], check=True)
    print(f"against {PACKAGE} {json.loads((script.parent.parent / 'package.json').read_text())['version']}")
    started = []

    def launching(*command: object):
        return lambda: started.append(Connection(*command))

    ours, theirs = (
        launching(Path(sys.executable).with_name("shalya"), "mcp", "--root", root),
        launching("node", script, root),
    )
    bare = [sys.executable, "-c", "import os, mcp.server; os._exit(0)"]
    try:
        mine, other, sdk = medians(ours, theirs, lambda: subprocess.run(bare, check=True), rounds=5)
        print(
            f"      launch to tool list: {mine:.2f} s against {other:.2f} s; importing the SDK alone takes {sdk:.2f} s"
        )
        for lines in 100, 500:
            calls(root, lines, *started[-2:])
    finally:
        for server in started:
            server.close()


if __name__ == "__main__":
    if not shutil.which("npm"):
        print("skipped: the reference server needs Node and npm")
        sys.exit()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as state:
        os.environ["SHALYA_STATE"] = state
        main(Path(folder).resolve())
