"""Searches of the real tree that `SHALYA_TREE` names, which is only read. It should hold 50,000 files or more."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from large_trees import first_answer
from measure import compare, keep
from search import rg, tool

from shalya import LocalHost
from shalya.examples import scratch

WORD = os.environ.get("SHALYA_TREE_WORD", "getaddrinfo")  # something that a few of its files hold


def on_real_tree(work: Callable[[Path, str], None]) -> None:
    """Call `work` with the tree, and the words for it."""
    if not (tree := os.environ.get("SHALYA_TREE")):
        print("skipped: SHALYA_TREE names no tree")
        return
    folder = Path(tree).expanduser().resolve()
    files = len(rg(folder, "--files").splitlines())
    assert files, f"SHALYA_TREE names {folder}, where there is no file to search"
    keep(version=f"the real tree is {folder.name}")
    work(folder, f"a real tree of {files:,} files")


def first_searches(folder: Path, where: str) -> None:
    scan = partial(rg, folder, WORD)
    with LocalHost([folder], state=scratch(), index=False) as host:
        grep = partial(tool(host, "grep"), WORD)
        assert WORD in grep(), f"grep finds no {WORD} in {folder}: does a .gitignore hide it?"
        compare(f"`grep` of {where}", grep, scan, 1.15, 7, "`rg`")
    first_answer(folder, where, WORD)


if __name__ == "__main__":
    on_real_tree(first_searches)
