"""The peers and a base install of shalya, each in an environment of its own under `.tools/`, made at first use."""

import json
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from measure import keep

PROJECT = Path(__file__).resolve().parents[1]
PEERS = PROJECT / ".tools" / "peers"
STRANDS, STRANDS_VERSION = "strands-harness", "0.3.2"
REFERENCE, REFERENCE_VERSION = "@modelcontextprotocol/server-filesystem", "2026.8.31"

# Every contender runs from compiled files, as it would for a user, and none is told to export traces.
for name in [name for name in os.environ if name.startswith(("PYTHONDONTWRITEBYTECODE", "OTEL_"))]:
    del os.environ[name]


def output(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def _installed(name: str, *requirements: str | Path) -> Path:
    uv, python = shutil.which("uv") or PROJECT / ".tools/uv/bin/uv", PEERS / name / "bin" / "python"
    output(uv, "venv", "--quiet", "--allow-existing", "--python", sys.executable, PEERS / name)
    output(uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", python, *requirements)
    return python


def base_python() -> Path:
    """A Python that has this checkout of shalya, with no extras."""
    return _installed("shalya", "--exact", "--reinstall-package", "shalya", PROJECT)


@cache
def strands_python() -> Path:
    """A Python that has the Python peer."""
    python = _installed("strands", f"{STRANDS}=={STRANDS_VERSION}")
    agents = output(python, "-c", "from importlib.metadata import version; print(version('strands-agents'))")
    keep(version=f"{STRANDS} {STRANDS_VERSION} on strands-agents {agents}")
    return python


@cache
def reference_server() -> list[str]:
    """The command of the reference MCP filesystem server, which takes its roots next."""
    if not shutil.which("npm"):
        sys.exit("The reference MCP server needs Node 18 or later, and npm.")
    package = PEERS / "npm" / "node_modules" / REFERENCE
    if not package.exists() or json.loads((package / "package.json").read_text())["version"] != REFERENCE_VERSION:
        options = "--silent", "--no-package-lock", "--ignore-scripts", "--prefix", PEERS / "npm"
        output("npm", "install", *options, f"{REFERENCE}@{REFERENCE_VERSION}")
    keep(version=f"{REFERENCE} {REFERENCE_VERSION} on Node {output('node', '--version')}")
    return ["node", str(package / "dist" / "index.js")]
