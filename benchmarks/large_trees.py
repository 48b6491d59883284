"""Whether a call costs what changed, and not what is there. Needs `rg` and `ty` on PATH."""

import os
import resource
import sys
import time
from functools import partial
from itertools import count
from pathlib import Path

from measure import EVERYTHING, Took, compare, medians, sized, smallest, verdict
from search import indexed, rg, tool

from shalya.core import failed
from shalya.examples import scratch
from shalya.host import LocalHost
from shalya.tools import tools_for

WORDS = ["parse", "header", "token", "retry", "socket", "buffer", "cursor", "ledger", "invoice", "render"]


def module(number: int) -> str:
    verb, noun = WORDS[number % 10], f"part{number // 10 % 500}"
    return f'def {verb}_{noun}(value: int) -> int:\n    """The {noun} of case{number}."""\n    return value + 1\n'


def tree(files: int) -> Path:
    """A folder of small modules, fifty to a package."""
    folder = scratch({f"p{n // 2500}/q{n // 50}/m{n}.py": module(n) for n in range(files)} | {"main.py": module(0)})
    time.sleep(2)  # until then, a new file is checked by its content
    return folder


def processor_time(work) -> Took:
    """The seconds that `work` takes of the processor, here and in the programs that it waits for."""

    def used() -> float:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start = used()
    assert not failed(work())
    return Took(used() - start)


def first_answer(folder: Path, where: str, word: str) -> None:
    def first(name: str) -> Took:
        os.environ["XDG_CACHE_HOME"] = str(scratch())
        with LocalHost([folder], state=scratch()) as host:
            return processor_time(partial(tool(host, name), word))

    with LocalHost([folder], state=scratch()) as host:
        later = partial(processor_time, partial(tool(host, "grep"), word))
        later()  # the first two read the tree twice, and the other is the round that warms up
        what = f"The first `search_code` in {where}, in processor time"
        compare(what, partial(first, "search_code"), later, 1.7, 2, "a warm `grep`")
        if EVERYTHING:
            compare("The first `grep` there, in processor time", partial(first, "grep"), later, None, 2, "a warm one")


def whole_index(folder: Path, where: str, word: str) -> LocalHost:
    host, seconds = indexed(folder)
    [scan] = medians(partial(rg, folder, word), rounds=3)
    verdict(f"The whole index of {where}, in `rg` scans", seconds / scan, 15, detail=f"{seconds:.0f} s")
    return host


def warm_search(host: LocalHost, folder: Path, where: str) -> None:
    search_code, floor = tool(host, "search_code"), partial(rg, folder, "part77")
    compare(f"A warm `search_code` in {where}", partial(search_code, "retry part77"), floor, 0.1, 30, "one `rg` scan")

    def after_a_save() -> Took:
        (folder / "p0/q0/m0.py").write_text(f"def {(name := f'saved{time.time_ns()}')}(): ...\n")
        start, found = time.perf_counter(), search_code(name)
        assert "m0.py" in found, found
        return Took(time.perf_counter() - start)

    if EVERYTHING:
        queries = (f"{WORDS[n % 10]} part{n % 500}" for n in count(100))
        compare(
            "The same, for a new query each time", lambda: search_code(next(queries)), floor, 0.1, 30, "one `rg` scan"
        )
        compare("The same, for a name saved a moment before", after_a_save, floor, 0.1, 30, "one `rg` scan")


def searches(files: int, only_warm: bool = False) -> None:
    folder, where = tree(files), f"{files:,} files"
    if not only_warm:
        first_answer(folder, where, "part77")
    with indexed(folder)[0] if only_warm else whole_index(folder, where, "part77") as host:
        warm_search(host, folder, where)


def hover(host: LocalHost):
    lsp = next(each for each in tools_for(host, optin={"lsp"}) if each.__name__ == "lsp")
    work = partial(lsp, "hover", "main.py", 1, "parse_part0")
    assert "value: int" in work(), work()
    return work


def rewind(host: LocalHost, edits: int) -> Took:
    token, create_file = host.checkpoint(), tool(host, "create_file")
    for number in range(edits):
        assert not failed(create_file(f"new{number}.py", module(number)))
    start = time.perf_counter()
    assert host.rewind(token) == edits
    return Took(time.perf_counter() - start)


def language_server(files: int, edits: int) -> None:
    small, large, plain = (LocalHost([tree(n)], state=scratch(), index=False) for n in (files, 10 * files, files))
    with small, large, plain:
        what = f"A warm `lsp` hover in {10 * files:,} files"
        compare(what, hover(large), hover(small), 1.5, against=f"{files:,} files")
        what = f"A rewind of {edits} edits with a language server running"
        compare(what, partial(rewind, small, edits), partial(rewind, plain, edits), 1.5, 7, "without one")


if __name__ == "__main__":
    os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    for files, edits in zip(sized(1000), sized(40), strict=True):
        language_server(files, edits)
    for files in sized(20_000):
        searches(files, only_warm=not EVERYTHING)
    searches(smallest(100_000))
