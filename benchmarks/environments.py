"""The peers and a base install of shalya, each in an environment of its own under `.tools/`, made at first use."""

import json
import os
import shutil
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

from measure import keep

PROJECT = Path(__file__).resolve().parents[1]
PEERS = PROJECT / ".tools" / "peers"
PINS = PROJECT / "pins"
REFERENCE = "@modelcontextprotocol/server-filesystem"

# Every contender runs from compiled files, as it would for a user, and none is told to export traces.
for name in [name for name in os.environ if name.startswith(("PYTHONDONTWRITEBYTECODE", "OTEL_"))]:
    del os.environ[name]


def output(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def _installed(name: str, *options: str) -> Path:
    """A Python that has what `pins/NAME.in` names, at the pinned versions."""
    uv, python = shutil.which("uv") or PROJECT / ".tools/uv/bin/uv", PEERS / name / "bin" / "python"
    output(uv, "venv", "--quiet", "--allow-existing", "--python", sys.executable, PEERS / name)
    pinned = "--directory", PINS, "--requirements", f"{name}.in", "--constraints", f"{name}.txt"
    output(uv, "pip", "install", "--quiet", "--exact", "--compile-bytecode", "--python", python, *pinned, *options)
    return python


def base_python() -> Path:
    """A Python that has this checkout of shalya, with no extras."""
    return _installed("base", "--reinstall-package", "shalya")


@cache
def peer_python(name: str, package: str, framework: str) -> Path:
    """A Python that has a peer's `package`, which is built on `framework`."""
    versions = dict(pin.split(" ")[0].split("==") for pin in (PINS / f"{name}.txt").read_text().splitlines())
    keep(version=f"{package} {versions[package]} on {framework} {versions[framework]}")
    return _installed(name)


strands_python = partial(peer_python, "strands", "strands-harness", "strands-agents")
pydantic_python = partial(peer_python, "pydantic", "pydantic-ai-harness", "pydantic-ai-slim")
semble_python = partial(peer_python, "semble", "semble", "model2vec")


@cache
def reference_server() -> list[str]:
    """The command of the reference MCP filesystem server, which takes its roots next."""
    if not shutil.which("npm"):
        sys.exit("The reference MCP server needs Node 18 or later, and npm.")
    package = PEERS / "npm" / "node_modules" / REFERENCE
    options = "--silent", "--no-package-lock", "--ignore-scripts", "--prefix", PEERS / "npm"
    output("npm", "install", *options, *(PINS / "reference.npm.txt").read_text().split())
    version = json.loads((package / "package.json").read_text())["version"]
    keep(version=f"{REFERENCE} {version} on Node {output('node', '--version')}")
    return ["node", str(package / "dist" / "index.js")]
