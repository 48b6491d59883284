"""`shalya mcp` beside the reference filesystem server from npm, over stdio. Needs Node 18 or later.

Calls are timed through the official SDK's client, as a program meets them, and on a bare pipe, which leaves only the
servers' own time. Last, our tools are called with no server at all, which is as fast as any server of them could be.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from itertools import count, cycle
from pathlib import Path

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters, stdio_client
from measure import compare, medians

from shalya import LocalHost, Toolbox, failed

TOOLS = Path(__file__).parent.parent / ".tools" / "reference"
PACKAGE = "@modelcontextprotocol/server-filesystem"
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "benchmark", "version": "1"}}


class BarePipe:
    """A server, launched and asked for its tools."""

    def __init__(self, command: list[str]) -> None:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process, self.ids = subprocess.Popen(command, **pipes), count()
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
        assert not self.request("tools/call", {"name": name, "arguments": arguments}).get("isError")

    def close(self) -> None:
        self.process.communicate()


class SdkClient(ExitStack):
    """The same, through the SDK with its defaults."""

    def __init__(self, command: list[str]) -> None:
        super().__init__()
        server = StdioServerParameters(command=command[0], args=command[1:], env=dict(os.environ))
        client = Client(stdio_client(server, errlog=subprocess.DEVNULL))
        self.portal = self.enter_context(start_blocking_portal())
        self.client = self.enter_context(self.portal.wrap_async_context_manager(client))
        assert self.portal.call(self.client.list_tools).tools

    def call(self, name: str, **arguments: object) -> None:
        assert not self.portal.call(self.client.call_tool, name, arguments).is_error


class NoServer:
    """Our tools, in this process."""

    def __init__(self, host: LocalHost) -> None:
        self.box = Toolbox(host, autonomous=True)

    def call(self, name: str, **arguments: object) -> None:
        assert not failed(self.box.call(name, arguments))


Caller = BarePipe | SdkClient | NoServer


def editing(server: Caller, tool: str, path: Path):
    turns = cycle([("value_50 =", "other_50 ="), ("other_50 =", "value_50 =")])

    def edit() -> None:
        old, new = next(turns)
        server.call(tool, path=str(path), edits=[{"oldText": old, "newText": new}])

    return edit


def calls(root: Path, lines: int, ours: Caller, theirs: Caller) -> None:
    mine, other, what = root / "ours.py", root / "theirs.py", f"{lines} lines, {type(ours).__name__}"
    for path in mine, other:
        path.write_text("".join(f"value_{n} = compute({n}, 'text')\n" for n in range(lines)))
    reads = lambda: ours.call("view_file", path=str(mine)), lambda: theirs.call("read_text_file", path=str(other))
    compare(f"read {what}", *reads, most=1, rounds=300)
    edits = editing(ours, "replace_text", mine), editing(theirs, "edit_file", other)
    compare(f"edit {what}", *edits, most=1, rounds=300)


def launches(*commands: list[str]) -> None:
    with ExitStack() as started:
        works = [lambda command=command: started.callback(BarePipe(command).close) for command in commands]
        bare = [sys.executable, "-c", "import gc, os; gc.disable(); import mcp.server; os._exit(0)"]
        ours, theirs, sdk = medians(*works, lambda: subprocess.run(bare, check=True), rounds=5)
    print(f"      launch to tool list: {ours:.2f} s against {theirs:.2f} s; importing the SDK alone takes {sdk:.2f} s")


def main(root: Path) -> None:
    if not (package := TOOLS / "node_modules" / PACKAGE).exists():
        subprocess.run(["npm", "install", "--silent", "--no-package-lock", "--prefix", TOOLS, PACKAGE], check=True)
    print(f"      against {PACKAGE} {json.loads((package / 'package.json').read_text())['version']}")
    shalya = [str(Path(sys.executable).with_name("shalya")), "mcp", "--root", str(root)]
    reference = ["node", str(package / "dist" / "index.js"), str(root)]
    launches(shalya, reference)
    for client in SdkClient, BarePipe:
        with closing(client(shalya)) as ours, closing(client(reference)) as theirs:
            for lines in 100, 500:
                calls(root, lines, ours, theirs)
    with LocalHost([root]) as host, closing(BarePipe(reference)) as theirs:
        for lines in 100, 500:
            calls(root, lines, NoServer(host), theirs)


if __name__ == "__main__":
    if not shutil.which("npm"):
        print("skipped: the reference server needs Node and npm")
        sys.exit()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as state:
        os.environ["SHALYA_STATE"] = state
        main(Path(folder).resolve())
