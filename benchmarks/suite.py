"""Measure the performance page's rows, and rewrite its tables and chart. With any argument, only print."""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
from chart import draw
from contenders import PEERS
from environments import PROJECT, output
from measure import Row

from shalya import __version__
from shalya.examples import scratch
from shalya.text.cells import Notebook
from shalya.text.splices import spliced

PAGE, CHART = PROJECT / "nbs/guide/performance.ipynb", PROJECT / "nbs/guide/performance.png"
RESULTS = "7e5a17b0"  # the cell of the page that holds the tables
FAILED = {"failed": True}
PATIENCE = 300  # seconds for one part of the page, or a quarter of those for any other part
SPEED = "startup", "files", "mcp_server", "shell", "git_status", "search", "undo", "real_tree", "large_trees"
TRIALS = "faults", "undo_trial"
OTHERS = "kernel", "toolbox", "sandboxes", "memory", "browser", "soak"
LONGEST = "real_index", "million"  # only when named
PEER_NAMES = [peer.name for peer in PEERS]


def run(part: str, everything: bool) -> list[dict]:
    """The records of one part, which gets a process to itself."""
    print(part, flush=True)
    records, start, ended = scratch({"records": ""}) / "records", time.monotonic(), False
    command = [sys.executable, Path(__file__).with_name(f"{part}.py")]
    variables = os.environ | {"BENCHMARK_RECORDS": str(records), "BENCHMARK_ALL": "1" if everything else ""}
    patience = 4 * PATIENCE if everything or part in OTHERS else PATIENCE
    with suppress(subprocess.SubprocessError):
        subprocess.run(command, env=variables, check=True, timeout=None if part in LONGEST else patience)
        ended = True
    print(f"      [{'' if ended else 'FAILED after '}{time.monotonic() - start:.0f} s]\n", flush=True)
    return [json.loads(line) for line in records.read_text().splitlines()] + ([] if ended else [FAILED])


def machine() -> str:
    processor = platform.processor() or platform.machine()
    with suppress(OSError, TypeError):
        processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    disks = (disk for disk in psutil.disk_partitions(all=True) if scratch().is_relative_to(disk.mountpoint))
    disk, memory = max(disks, key=lambda disk: len(disk.mountpoint)), psutil.virtual_memory().total / 2**30
    return f"{platform.system()}, {os.cpu_count()} cores ({processor}), {memory:.0f} GB, {disk.fstype}"


def versions(records: list[dict]) -> str:
    programs = {name: re.search(r"\d+(\.\d+)+", output(name, "--version"))[0] for name in ("rg", "git", "bash")}
    ours = {"shalya": __version__, "Python": platform.python_version(), **programs}
    peers = dict.fromkeys(record["version"] for record in records if "version" in record)
    return ", ".join([*(f"{name} {version}" for name, version in ours.items()), *peers])


def _target(row: Row) -> str:
    return f"(**{row.target}: missed**)" if row.missed else f"({row.target})" if row.target else ""


def _cells(rows: list[Row]) -> list[str]:
    """One line of a table, from the rows of one work. Each peer has a column, and other rivals share one."""
    ours, against, peers = rows[0].ours, [], dict.fromkeys(PEER_NAMES, "")
    for row in rows:
        if row.against in peers:
            peers[row.against] = row.theirs + (f"; {row.ratio} {_target(row)}" if row.target else "")
        elif row.ratio:
            against.append(f"{row.ratio} {row.against} {_target(row)}".strip())
        elif row.against:
            against.append(f"With {row.against}: {row.theirs}")
        else:
            ours = f"{ours} {_target(row)}".strip()
    return [rows[0].work, ours, "<br>".join(against), *peers.values()]


def lines(records: list[dict]) -> list[list[str]]:
    works = list[list[Row]]()
    for row in (Row(*record["row"]) for record in records if "row" in record):
        if row.work:
            works.append([])
        works[-1].append(row)
    return [*map(_cells, works)]


def table(title: str, body: list[list[str]]) -> str:
    """A Markdown table, without the columns that are empty."""
    head = [title, "shalya", "Against", *PEER_NAMES]
    columns = [[name, "---", *cells] for name, *cells in zip(head, *body, strict=True) if any(cells)]
    rows = ([cell.replace("|", r"\|") for cell in row] for row in zip(*columns, strict=True))
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def publish(parts: dict[str, list[dict]]) -> None:
    speed, trials = ([record for part in names for record in parts[part]] for names in (SPEED, TRIALS))
    unfinished = [f"`{part}`" for part, records in parts.items() if FAILED in records]
    paragraphs = [
        "## Results",
        "Written by `make bench`. A time is a median, ± half the range of the middle half of its runs. "
        "A ratio is shalya's figure over the other, and targets are in brackets.",
        table("Beside peers", [line for line in lines(speed) if any(line[3:])]),
        table("Beside the bare operation", [line for line in lines(speed) if not any(line[3:])]),
        table("Trial", lines(trials)),
        *([f"**Rows are missing from the parts that did not finish: {', '.join(unfinished)}.**"] if unfinished else []),
        f"Machine: {machine()}.",
        f"Versions: {versions(speed + trials)}.",
    ]
    notebook = Notebook(text := PAGE.read_text())
    PAGE.write_text(spliced(text, notebook.update(notebook.index(RESULTS), source="\n\n".join(paragraphs))))
    draw(speed, CHART)


def main() -> None:
    known = SPEED + TRIALS + OTHERS + LONGEST
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="part", help=f"any of: {', '.join(known)}")
    parser.add_argument("--all", action="store_true", help="every row, and those of the page at ten times the size too")
    given = parser.parse_args()
    if unknown := set(given.parts) - set(known):
        parser.error(f"no such part: {', '.join(unknown)}. Choose from {', '.join(known)}.")
    parts = dict.fromkeys(given.parts or (SPEED + TRIALS + OTHERS if given.all else TRIALS + SPEED), [FAILED])
    for part in parts:
        parts[part] = run(part, given.all)
        if not given.parts and not given.all:
            publish(parts)  # after each, so that a run which is stopped keeps what it has
    if broken := [part for part, records in parts.items() if FAILED in records]:
        sys.exit(f"These parts failed: {', '.join(broken)}")


if __name__ == "__main__":
    main()
