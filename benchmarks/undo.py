"""What it costs to track commands: for each command, for the first, and over a thousand turns."""

import os
import random
import subprocess
import time
from pathlib import Path

from measure import EVERYTHING, Took, compare, sized, smallest, verdict
from shell import shell_of

from shalya.examples import sample, scratch
from shalya.host import LocalHost
from shalya.workspace.collection import CAP


def repository(files: int, size: int) -> Path:
    """A clean repository with loose objects, and 50 files to a folder."""
    chance = random.Random(0)
    root = scratch({f"p{n // 2500}/m{n // 50}/f{n}.txt": chance.randbytes(size // 2).hex() for n in range(files)})
    sample(root)
    return root


def run(root: Path, *argv: str):
    return lambda: subprocess.run(argv, cwd=root, capture_output=True, check=True)


def seconds(work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def disk_used(*folders: object) -> int:
    """Bytes on disk, counting each file once however many names it has."""
    return 1024 * int(subprocess.check_output(["du", "-skc", *map(str, folders)]).split()[-2])


def each_command() -> None:
    files = smallest(100_000)
    root = repository(files, 2)
    bash = run(root, "bash", "-c", "true")
    with LocalHost([root], index=False) as host:
        run_shell = shell_of(host)
        compare(f"`run_shell('true')` in {files:,} files", lambda: run_shell("true"), bash, 2, 300, "`bash -c true`")
    os.environ["SHALYA_SCAN"] = "1"
    with LocalHost([root], index=False) as host:
        run_shell = shell_of(host)

        def added() -> Took:
            return Took(seconds(lambda: run_shell("true")) - seconds(bash))

        compare("What it adds there with the scan", added, run(root, "git", "status"), 3, 10, "`git status`")
    del os.environ["SHALYA_SCAN"]


def first_command() -> None:
    files = smallest(10_000)
    root = repository(files, 8_000)

    def first(track: bool) -> float:
        with LocalHost([root], index=False, track=track) as host:
            run_shell = shell_of(host)
            return seconds(lambda: run_shell("true"))

    for objects, prepare in ("loose", "git status"), ("packed", "git gc -q"):
        sample(root, prepare)
        os.environ["SHALYA_STATE"] = home = str(scratch())
        before = disk_used(root, home)
        first(True)
        share = 100 * (disk_used(root, home) - before) / (before - disk_used(root / ".git"))
        what = f"What the first command adds in {files:,} files, {objects}"
        compare(what, lambda: Took(first(True) - first(False)), run(root, "git", "status"), 10, 10, "`git status`")
        verdict("Its new disk space, as a share of the tree's", share, 5, "%")


def many_turns(turns: int) -> None:
    os.environ["SHALYA_STATE"] = home = str(scratch())
    with LocalHost([scratch()], index=False) as host:
        run_shell, most = shell_of(host), 0
        for turn in range(turns):
            token = host.checkpoint()
            assert "changed:" in run_shell(f"for n in 1 2; do head -c 1000000 /dev/urandom > {turn % 5}.$n; done")
            most = max(most, disk_used(f"{home}/pool", f"{host.state}/contents"))
        assert host.rewind(token) == 1
    verdict(f"The store at its fullest, in {turns:,} turns that write 2 MB each", most / 2**20, CAP / 2**20, " MB")


def many_moves(few: int) -> None:
    def rewind(moves: int) -> Took:
        with LocalHost([scratch({f"a/{n}": str(n) for n in range(moves)})], index=False) as host:
            token = host.checkpoint()
            for n in range(moves):
                host.services.mover.move(f"a/{n}", f"b/{n}")
            return Took(seconds(lambda: host.rewind(token)))

    compare(f"A rewind of {10 * few:,} moves", lambda: rewind(10 * few), lambda: rewind(few), 12, 5, f"one of {few:,}")


if __name__ == "__main__":
    os.environ["SHALYA_STATE"] = str(scratch())
    os.environ |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "gc.auto", "GIT_CONFIG_VALUE_0": "0"}
    for few in sized(100):
        many_moves(min(few, 400))  # the journal holds 5,000 changes
    if EVERYTHING:
        each_command()
        first_command()
        many_turns(smallest(1_000))
