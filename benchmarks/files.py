"""What a view and an edit cost, against the bare system calls, the peers and file size."""

import json
import tracemalloc
from contextlib import ExitStack
from pathlib import Path

from contenders import FUNCTION, PEERS, Bare, Contender, Pydantic, Shalya, editing, source, viewing
from measure import EVERYTHING, Rival, compare, race, sized, smallest, verdict

from shalya import LocalHost, Toolbox, tools_for
from shalya.examples import scratch

LOG_LINE = b"12:00:00 INFO".ljust(127, b".") + b"\n"


def small_files(root: Path, ours: Contender, bare: Contender, peers: list[Contender], lines: int) -> None:
    text, what = source(lines), f"{lines:,} lines of Python"
    read = Rival("open and read", bare.timed(("read", {"path": str(root / "viewed.py")})))
    rivals = (Rival(peer.name, viewing(peer, root, lines), 1) for peer in peers)
    race(f"A view of {what}", viewing(ours, root, lines), read, *rivals, rounds=1000, chart=True)
    write = Rival("write, fsync and rename", bare.timed(("write", {"path": str(root / "bare"), "text": text})), 3)
    rivals = (Rival(peer.name, editing(peer, root, text)) for peer in peers)
    race(
        f"A small edit inside a function, in {what}", editing(ours, root, text), write, *rivals, rounds=500, chart=True
    )
    if EVERYTHING:
        outside = text.replace("AAAA", "shop") + "LABEL = 'AAAA'\n"
        race("The same, outside any function", editing(ours, root, outside), write, rounds=300)


def large_edits(root: Path, ours: Contender) -> None:
    for name, ending in ("LF", "\n"), ("CRLF", "\r\n"):
        texts = ((FUNCTION * n + "AAAA\n" + FUNCTION * n).replace("\n", ending) for n in (1_700, 17_000))
        small, large = (editing(ours, root, text, ".txt") for text in texts)
        compare(f"An edit of 10 MB, with {name} line ends", large, small, 12, 15, "one of 1 MB")


def large_notebooks(root: Path, megabytes: int) -> None:
    plot = {"output_type": "display_data", "metadata": {}, "data": {"image/png": "QUJD" * 250_000}}
    log = {"output_type": "stream", "name": "stdout", "text": ["step 1000: loss 0.25 🙂\n"] * 30_000 * megabytes}
    ratios = []
    for outputs in [[plot]] * megabytes, [[log]]:
        cells = [
            {"id": f"c{n}", "cell_type": "code", "source": ["run()"], "outputs": each} for n, each in enumerate(outputs)
        ]
        cells.append({"id": "last", "cell_type": "code", "source": ["x = 1"], "outputs": []})
        size = (root / "large.ipynb").write_bytes(json.dumps({"cells": cells}, indent=1, ensure_ascii=False).encode())
        with LocalHost([root]) as host:
            call = Toolbox(host, approve=lambda request: "allow").call  # a preview makes the edit twice
            tracemalloc.start()
            assert "+x = 2" in call("edit_cell", {"path": "large.ipynb", "cell_id": "last", "source": "x = 2"})
            edits = [{"oldText": "x = 2", "newText": "x = 3"}]
            assert "+x = 3" in call("replace_text", {"path": "large.ipynb", "edits": edits})
            ratios.append(tracemalloc.get_traced_memory()[1] / size)
            tracemalloc.stop()
    verdict(f"Memory for an edit of a {megabytes} MB notebook, against its size", max(ratios), 4, "x")


def logs(root: Path, ours: Contender, peers: list[Contender]) -> None:
    (small := root / "small.log").write_bytes(LOG_LINE * 800)
    with open(large := root / "large.log", "wb") as log:
        log.writelines(LOG_LINE * 8192 for _ in range(200))
    first, floor = (ours.timed(ours.view(path), expect="continues") for path in (large, small))
    compare("First page of a 200 MB log", first, floor, 2, 300, "that of a 100 kB file")
    able = (peer for peer in peers if not isinstance(peer, Pydantic))  # which reads no file over 64 MB
    rivals = (Rival(peer.name, peer.timed(peer.view(large, 100), expect="INFO")) for peer in able)
    race("First 100 lines of a 200 MB log", ours.timed(ours.view(large, 100)), *rivals, rounds=9)
    with LocalHost([root]) as host:
        view_file = tools_for(host)[0]
        tracemalloc.start()
        assert view_file("large.log").startswith("1|") and "\n1638400|" in view_file("large.log", -100)
        verdict("Memory for its first and last pages", tracemalloc.get_traced_memory()[1] / 1e6, 20, " MB")
        tracemalloc.stop()


if __name__ == "__main__":
    root = scratch()
    with ExitStack() as started:
        ours, bare, *peers = (started.enter_context(kind(root)) for kind in (Shalya, Bare, *PEERS))
        for lines in sized(400):
            small_files(root, ours, bare, peers, lines)
        if EVERYTHING:
            large_edits(root, ours)
            logs(root, ours, peers)
    for megabytes in [smallest(50), smallest(5), smallest(90)] if EVERYTHING else [smallest(50)]:  # the limit is 100
        large_notebooks(root, megabytes)
