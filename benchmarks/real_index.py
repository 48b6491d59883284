"""The whole index of the real tree that `SHALYA_TREE` names, and a warm search of it."""

from functools import partial
from pathlib import Path

from large_trees import whole_index
from measure import compare
from real_tree import WORD, on_real_tree
from search import rg, tool


def warm_search(folder: Path, where: str) -> None:
    with whole_index(folder, where, WORD) as host:
        search = partial(tool(host, "search_code"), WORD)
        compare(f"A warm `search_code` in {where}", search, partial(rg, folder, WORD), 0.1, 30, "one `rg` scan")


if __name__ == "__main__":
    on_real_tree(warm_search)
