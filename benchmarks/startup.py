"""What it takes to start shalya, to describe its tools and to install it."""

import json
import subprocess
from pathlib import Path

from environments import base_python, output, pydantic_python, strands_python
from measure import EVERYTHING, Rival, Row, race, report, sized, verdict

from shalya.examples import scratch

OURS = "from shalya import LocalHost, tools_for; tools = tools_for(LocalHost([{root!r}], web=False))"
STRANDS = "from strands_harness.tools import read, write, edit; from strands.vended_tools import shell"
PYDANTIC = "from pydantic_ai_harness import FileSystem, Shell; FileSystem().get_toolset(); Shell().get_toolset()"
SCHEMAS = "; import json, shalya; print(json.dumps([shalya.schema(tool) for tool in tools]))"


def starting(python: Path, code: str):
    return lambda: subprocess.run([python, "-P", "-c", code], check=True)


def megabytes(python: Path) -> float:
    """The size of the packages beside `python`, with their compiled files."""
    return sum(path.stat().st_size for path in (python.parents[1] / "lib").rglob("*") if path.is_file()) / 1e6


def descriptions(python: Path, code: str) -> None:
    schemas = json.loads(text := output(python, "-P", "-c", code + SCHEMAS))
    verdict(f"Schemas of the {len(schemas)} default tools", len(text), 14_000, " characters")
    parameters = [each for schema in schemas for each in schema["input_schema"]["properties"].values()]
    verdict("Parameters with no description", sum(not each.get("description") for each in parameters), 0, "")


def main() -> None:
    base, ours = base_python(), OURS.format(root=str(scratch()))
    peers = {"strands-harness": (strands_python(), STRANDS), "pydantic-ai-harness": (pydantic_python(), PYDANTIC)}
    floor = Rival("`python -c pass`", starting(base, "pass"), 5)
    rivals = (Rival(name, starting(*peer), 0.1) for name, peer in peers.items())
    race("Start Python, and make a host and its tools", starting(base, ours), floor, *rivals, rounds=15, chart=True)
    size = megabytes(base)
    report(Row("Base install, with compiled files", f"{size:.0f} MB", target="≤ 250 MB", missed=size > 250))
    for name, (python, _) in peers.items():
        report(Row(against=name, theirs=f"{megabytes(python):.0f} MB"))
    if EVERYTHING:
        for files in sized(1_000):
            in_tree = OURS.format(root=str(scratch({f"{n // 50}/{n}.py": "" for n in range(files)})))
            race(f"The same start, in a tree of {files:,} files", starting(base, in_tree), floor, rounds=15)
        descriptions(base, ours)


if __name__ == "__main__":
    main()
