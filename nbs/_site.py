"""Lay the notebooks out in `_proc/` for Quarto, with a sidebar in the order that the index pages give."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

import yaml

NBS = Path(__file__).parent
PROC = NBS.parent / "_proc"


def cells(page: Path) -> list[dict[str, Any]]:
    return [cell | {"source": "".join(cell["source"])} for cell in json.loads(page.read_text())["cells"]]


def linked(index: Path, pattern: str) -> list[str]:
    """The pages matching `pattern` that `index` links to, in its order."""
    prose = "\n".join(cell["source"] for cell in cells(index) if cell["cell_type"] == "markdown")
    return [*dict.fromkeys(re.findall(rf"\]\(({pattern}\.ipynb)\)", prose))]


def layer(index: str) -> dict[str, Any]:
    folder = NBS / Path(index).parent
    pages = [folder / link for link in linked(NBS / index, r"[\w/]+")]
    assert {*pages, NBS / index} >= {*folder.glob("*.ipynb")}, f"{index} does not link to each of its notebooks"
    names = [str(page.relative_to(NBS)) for page in pages]
    return {"section": index, "contents": [layer(name) if name.endswith("/index.ipynb") else name for name in names]}


def lay_out(page: Path) -> None:
    """Copy `page` with its heading as front matter. nbdev's own site hides exported code, which here is the text."""
    first, *rest = cells(page)
    title, summary, *more = first["source"].split("\n\n")
    matter = yaml.safe_dump({"title": title.removeprefix("# "), "description": summary.removeprefix("> ")})
    first["source"] = "\n\n".join([f"---\n{matter}---", *more])
    kept = [first, *(cell for cell in rest if not cell["source"].startswith("#| default_exp"))]
    for cell in kept:
        cell["source"] = re.sub(r"^#\| export.*", "#| classes: exported", cell["source"])
        cell["source"] = re.sub(r"^#\| hide$", "#| echo: false", cell["source"], flags=re.M).splitlines(keepends=True)
    (PROC / page.relative_to(NBS)).write_text(json.dumps(json.loads(page.read_text()) | {"cells": kept}))


if __name__ == "__main__":
    shutil.rmtree(PROC, ignore_errors=True)
    shutil.copytree(NBS, PROC, ignore=shutil.ignore_patterns(".*", "*.py"))
    for page in NBS.glob("**/[a-z]*.ipynb"):
        if ".ipynb_checkpoints" not in page.parts:
            lay_out(page)
    home = NBS / "index.ipynb"
    contents = [
        {"text": "Getting started", "href": home.name},
        {"section": "Guide", "contents": linked(home, r"guide/\w+")},
        {"section": "Source", "contents": [*map(layer, linked(home, r"\w+/index")), "examples.ipynb"]},
    ]
    (PROC / "_sidebar.yml").write_text(yaml.safe_dump({"website": {"sidebar": {"contents": contents}}}))
