"""grep and search_code on a copy of Python's standard library. Needs `rg` on PATH.

python benchmarks/search.py
"""

import os
import shutil
import subprocess
import sysconfig
import time
from pathlib import Path

from measure import compare, verdict

from shalya.examples import scratch
from shalya.host import LocalHost
from shalya.tools import tools_for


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
    files, seconds = sorted(source.glob("*.py"))[:100], []
    for copies in 1, 10:
        folder = scratch({f"{n}/{file.name}": file.read_bytes() for n in range(copies) for file in files})
        time.sleep(2)
        host, _, whole = indexed(folder)
        host.close()
        seconds.append(whole)
    detail = f"{seconds[1]:.1f} s for {10 * len(files):,} files, against {seconds[0]:.1f} s"
    verdict("indexing ten times the files", seconds[1] / seconds[0], 12, detail=detail)


def main() -> None:
    folder = library()
    host, first, whole = indexed(folder)
    print(f"      first search_code {first:.1f} s; whole index {whole:.1f} s")
    with host:
        grep, search_code = tool(host, "grep"), tool(host, "search_code")
        for pattern in "no such text", "getaddrinfo", r"def \w+_header\(", r"class \w+Error", "import", r"\bself\b":
            compare(f"grep {pattern!r}", lambda p=pattern: grep(p), lambda p=pattern: rg(folder, p), 1.15, 40)
        for query in "parseHeader", "retry backoff", "copy a directory tree recursively":
            ours, floor = lambda q=query: search_code(q), lambda: rg(folder, "getaddrinfo")
            compare(f"warm search_code {query!r}", ours, floor, 1, 40)
    scaling(folder)


if __name__ == "__main__":
    main()
