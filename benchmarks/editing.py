"""What an edit and a view cost, against the bare system calls and against file size."""

import os
import tracemalloc
from collections.abc import Callable
from itertools import cycle
from pathlib import Path

from measure import compare, medians, verdict

from shalya import tools_for
from shalya.examples import scratch_host

FUNCTION = """def total(basket, discount=0, label="AAAA"):
    \"\"\"The price of a basket, less a discount in percent, rounded to the nearest cent.\"\"\"
    prices = [item.price * item.count for item in basket if item.count > 0]
    if not prices:
        raise ValueError(f"{label}: an empty basket has no price")
    return round(sum(prices) * (1 - discount / 100), 2)


"""
SOURCE, PROBE = FUNCTION.replace("AAAA", "shop") * 49, FUNCTION  # 400 lines in all
host = scratch_host()
view_file, _, replace_text, *_ = tools_for(host)


def editing(name: str, text: str) -> Callable[[], None]:
    """An edit of one word in a new file that holds `text`, which can be made again and again."""
    Path(host.cwd, name).write_text(text, newline="")
    words = cycle([("AAAA", "BBBB"), ("BBBB", "AAAA")])

    def edit() -> None:
        old, new = next(words)
        assert replace_text(name, [{"oldText": old, "newText": new}]).startswith("replaced 1")

    return edit


def bare_write(data: bytes = (SOURCE + PROBE).encode()) -> None:
    fd = os.open(f"{host.cwd}/bare.tmp", os.O_WRONLY | os.O_CREAT)
    os.write(fd, data)
    os.fsync(fd)
    os.close(fd)
    os.rename(f"{host.cwd}/bare.tmp", f"{host.cwd}/bare")


def log_ends() -> None:
    with open(f"{host.cwd}/big.log", "wb") as log:
        for _ in range(200):
            log.write((b"x" * 127 + b"\n") * 8192)
    tracemalloc.start()
    assert view_file("big.log").startswith("1|") and "\n1638400|" in view_file("big.log", -100)
    verdict("memory for both ends of a 200 MB log", tracemalloc.get_traced_memory()[1] / 2**20, 20, " MB")
    tracemalloc.stop()
    first, last = medians(lambda: view_file("big.log"), lambda: view_file("big.log", -100), rounds=5)
    print(f"      its first page takes {first * 1e3:.1f} ms, and its last {last * 1e3:.0f} ms")


if __name__ == "__main__":
    for name in "notes.txt", "code.py":
        compare(
            f"a small edit of {name}, against write + fsync + rename", editing(name, SOURCE + PROBE), bare_write, 3, 300
        )
    outside = editing("top.py", SOURCE + "LABEL = 'AAAA'\n")
    compare("the same, outside any function", outside, bare_write, 3, 300)
    for ending in "\n", "\r\n":
        small, large = (editing(f"{n}.txt", (SOURCE * n + PROBE + SOURCE * n).replace("\n", ending)) for n in (35, 350))
        compare(f"an edit of 10 MB against 1 MB, {ending!r} line ends", large, small, 12, 15)
    log_ends()
