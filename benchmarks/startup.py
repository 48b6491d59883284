"""What it takes to start shalya, to describe its tools and to install it."""

import json
import subprocess
from pathlib import Path

from environments import base_python, output, strands_python
from measure import Rival, Row, race, report, verdict

from shalya.examples import scratch

OURS = "from shalya import LocalHost, tools_for; tools = tools_for(LocalHost([{root!r}], web=False))"
THEIRS = "from strands_harness.tools import read, write, edit; from strands.vended_tools import shell"
SCHEMAS = "; import json, shalya; print(json.dumps([shalya.schema(tool) for tool in tools]))"


def starting(python: Path, code: str):
    return lambda: subprocess.run([python, "-P", "-c", code], check=True)


def megabytes(python: Path) -> float:
    """The size of the packages beside `python`, with their compiled files."""
    return sum(path.stat().st_size for path in (python.parents[1] / "lib").rglob("*") if path.is_file()) / 1e6


def main() -> None:
    base, peer, ours = base_python(), strands_python(), OURS.format(root=str(scratch()))
    schemas = json.loads(text := output(base, "-P", "-c", ours + SCHEMAS))
    assert len(schemas) == 28
    rivals = Rival("`python -c pass`", starting(base, "pass"), 5), Rival("strands-harness", starting(peer, THEIRS), 0.1)
    race("Start Python, and make a host and its tools", starting(base, ours), *rivals, rounds=15, chart=True)
    verdict("Schemas of the 28 default tools", len(text), 14_000, " characters")
    parameters = [each for schema in schemas for each in schema["input_schema"]["properties"].values()]
    verdict("Parameters with no description", sum(not each.get("description") for each in parameters), 0, "")
    mine, theirs = megabytes(base), megabytes(peer)
    cells = f"{mine:.0f} MB", "strands-harness", f"{theirs:.0f} MB", f"{mine / theirs:.2f}x"
    report(Row("Base install, with compiled files", *cells, "≤ 250 MB", mine > 250))


if __name__ == "__main__":
    main()
