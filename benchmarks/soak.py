"""Whether memory, threads, descriptors and disk level off on one host. The journal is full after 14,000 mixed calls."""

import gc
import os
import random
import re
from collections import Counter
from collections.abc import Callable
from statistics import median

import psutil
from contenders import SOURCE
from measure import Row, report, smallest
from undo import disk_used

from shalya import LocalHost, failed, tools_for
from shalya.examples import sample, scratch

CALLS, EVERY = smallest(30_000), smallest(250)
# The most that the last sixth may add.
SLACK = {"Memory": 2, "Disk": 2, "Threads": 0, "Descriptors": 0, "Child processes": 0}
NOTEBOOK = '{"cells": [], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}\n'


def mix(host: LocalHost, made: Counter[str]) -> dict[Callable[[int], None], int]:
    """What an agent does, with weights. Each act is given a new number, so that no cache can hide a leak."""
    tools, labels = {tool.__name__: tool for tool in tools_for(host, optin="all")}, ["AAAA"] * 20

    def call(name: str, *arguments: object, fails: bool = False) -> str:
        result = tools[name](*arguments)
        assert failed(result) == fails, f"{name}: {result[:300]}"
        made[name] += 1
        return result

    def edit(n: int) -> None:
        old, labels[n % 20] = labels[n % 20], f"label {n}"
        call("replace_text", f"src/{n % 20}.py", [{"oldText": old, "newText": labels[n % 20]}])

    def short_life(n: int) -> None:
        call("create_file", f"new/{n}.txt", f"{n}\n" * 50)
        call("view_file", f"new/{n}.txt")
        call("move_file", f"new/{n}.txt", f"new/{n}.old")
        call("delete_file", f"new/{n}.old")

    def cell(n: int) -> None:
        call("add_cell", "notes.ipynb", f"x = {n}")
        call("notebook_cells", "notes.ipynb")
        call("undo_edit")

    def job(n: int) -> None:
        run_id = re.search(r"cmd_\w+", call("run_shell_bg", f"echo {n}; sleep 60"))[0]
        call("shell_output", run_id)
        call("shell_stop", run_id)
        host.notices()

    def rewrite(n: int) -> None:
        assert "changed:" in call("run_shell", f"seq {n} {n + 1000} > made{n % 10}.txt")

    def turn(n: int) -> None:
        token = host.checkpoint()
        call("run_shell", f"mkdir tried{n} && mv src/{n % 20}.py tried{n}")
        assert host.rewind(token) == 1

    return {
        rewrite: 30,
        turn: 3,
        lambda n: call("view_file", f"src/{n % 20}.py", n % 300): 300,
        edit: 200,
        short_life: 30,
        cell: 3,
        job: 5,
        lambda n: call("ls", "", "", True): 40,
        lambda n: call("outline", f"src/{n % 20}.py"): 10,
        lambda n: call("grep", f"label {n % 1000}|discount"): 15,
        lambda n: call("search_code", f"price of a basket {n}"): 2,
        lambda n: call("run_shell", f"echo {n}"): 60,
        lambda n: call("run_shell", "seq 10000"): 10,
        lambda n: call("run_shell", "exit 3", fails=True): 10,
        lambda n: call("run_python", f"{n} + 1"): 15,
        lambda n: call("git_status"): 10,
        lambda n: call("git_diff"): 5,
        lambda n: call("view_file", f"missing/{n}.py", fails=True): 30,
        lambda n: call("replace_text", "src/0.py", [{"oldText": f"absent {n}", "newText": ""}], fails=True): 10,
    }


def usage(host: LocalHost) -> dict[str, float]:
    host.services.code.index.builder.wait()  # its thread and its descriptors come and go
    gc.collect()
    us = psutil.Process()
    disk = disk_used(os.environ["SHALYA_STATE"], os.environ["XDG_CACHE_HOME"]) / 1e6
    figures = us.memory_info().rss / 1e6, disk, us.num_threads(), us.num_fds(), len(us.children(recursive=True))
    return dict(zip(SLACK, figures, strict=True))


def main() -> None:
    root = scratch({f"src/{n}.py": SOURCE for n in range(20)} | {"notes.ipynb": NOTEBOOK})
    sample(root, "true")
    os.environ["XDG_CACHE_HOME"] = str(scratch())
    made, dice, samples = Counter[str](), random.Random(0), list[dict[str, float]]()
    with LocalHost([root], web=False) as host:
        acts = mix(host, made)
        while made.total() < CALLS:
            dice.choices(list(acts), list(acts.values()))[0](made.total())
            if made.total() >= EVERY * (len(samples) + 1):
                samples.append(usage(host))
    series = {name: [each[name] for each in samples] for name in SLACK}
    for name, values in series.items():
        sixths = [median(values[len(values) * n // 6 : len(values) * (n + 1) // 6]) for n in range(6)]
        unit, digits = (" MB", 1) if name in ("Memory", "Disk") else ("", 0)
        ours = " → ".join(f"{each:.{digits}f}" for each in sixths) + unit
        target = f"the last adds ≤ {SLACK[name]}{unit}"
        missed = sixths[5] - sixths[4] > SLACK[name]
        report(Row(f"{name}, by {CALLS // 6:,} calls", ours, target=target, missed=missed))


if __name__ == "__main__":
    main()
