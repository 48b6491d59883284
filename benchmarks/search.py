"""grep and search_code on a copy of Python's standard library. Needs `rg` on PATH."""

import os
import shutil
import subprocess
import sysconfig
import time
from functools import partial
from pathlib import Path

from measure import Rival, Row, compare, duration, race, report
from search_quality import score

from shalya.examples import scratch
from shalya.host import LocalHost
from shalya.tools import tools_for

PATTERNS = "getaddrinfo", r"def \w+_header\(", r"class \w+Error", "import", r"\bself\b"  # few matches, to very many


def library() -> Path:
    """A copy of the standard library, without installed packages or compiled files."""
    left_out = shutil.ignore_patterns("site-packages", "dist-packages", "__pycache__", "*.so", "*.a")
    copy = shutil.copytree(sysconfig.get_paths()["stdlib"], scratch() / "lib", ignore=left_out)
    time.sleep(2)  # until then, a new file is checked by its content
    return Path(copy)


def indexed(folder: Path) -> tuple[LocalHost, float, float]:
    """A host with a new, complete index of `folder`, and the seconds taken by its first call and by the whole."""
    os.environ["XDG_CACHE_HOME"] = os.environ["HOME"] = str(scratch())
    host, start = LocalHost([folder], state=scratch()), time.perf_counter()
    tool(host, "search_code")("parse header")
    first = time.perf_counter() - start
    host.services.code.index.builder.wait()
    return host, first, time.perf_counter() - start


def tool(host: LocalHost, name: str):
    return next(each for each in tools_for(host) if each.__name__ == name)


def rg(folder: Path, *arguments: str) -> bytes:
    return subprocess.run(["rg", "-n", *arguments, "."], cwd=folder, stdout=subprocess.PIPE, check=False).stdout


def scaling(source: Path) -> None:
    files, seconds = sorted(source.glob("*.py"))[:30], []
    for copies in 1, 10:
        folder = scratch({f"{n}/{file.name}": file.read_bytes() for n in range(copies) for file in files})
        time.sleep(2)
        host, _, whole = indexed(folder)
        host.close()
        seconds.append(whole)
    few, many = seconds
    cells = duration(many), f"{len(files)} files", duration(few), f"{many / few:.2f}x"
    report(Row(f"Indexing {10 * len(files):,} files", *cells, "≤ 12x", many / few > 12))


def without_rg(folder: Path) -> LocalHost:
    """A host that cannot find `rg`."""
    host = LocalHost([folder], state=scratch(), index=False)
    host.services.workspace.sandbox.which = lambda _: None
    return host


def main() -> None:
    folder = library()
    host, first, whole = indexed(folder)
    print(f"      first search_code {first:.1f} s; whole index {whole:.1f} s")
    with host, without_rg(folder) as plain:
        grep, fallback, search_code = tool(host, "grep"), tool(plain, "grep"), tool(host, "search_code")
        for pattern in PATTERNS:
            assert grep(pattern) == fallback(pattern)
            floor, chart = partial(rg, folder, pattern), pattern == PATTERNS[0]
            what = f"`grep` of the standard library for `{pattern}`"
            race(what, partial(grep, pattern), Rival("`rg`", floor, 1.15), rounds=30, chart=chart)
            compare("The same, without `rg`", partial(fallback, pattern), floor, 5, 5, "`rg`")
        for query in "parseHeader", "copy a directory tree recursively":
            floor = partial(rg, folder, PATTERNS[0])
            compare(f"A warm `search_code` for `{query}`", partial(search_code, query), floor, 1, 30, "one `rg` scan")
        score(search_code)
    scaling(folder)


if __name__ == "__main__":
    main()
