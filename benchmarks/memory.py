"""How filing and searching scale with the vault, and how often a search finds the right section."""

import itertools
import random
import sqlite3
import tempfile
import time
import tomllib
from functools import partial
from pathlib import Path

from measure import Row, compare, report

from shalya import LocalHost, tools_for
from shalya.memory import Document, Vault

chance = random.Random(0)
WORDS = [
    "".join(chance.choices("bcdfghklmnprtvz", k=2)) + "".join(chance.choices("aioulnrk", k=5)) for _ in range(30_000)
]
ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def words(count: int) -> str:
    return " ".join(chance.choices(WORDS, cum_weights=ZIPF, k=count))


def tools(vault: Vault) -> dict:
    return {t.__name__: t for t in tools_for(LocalHost([Path(vault.path).parent], memory=vault))}


def filled(path: str, sections: int) -> Vault:
    vault = Vault(path)
    for _ in range(sections // 50):
        vault.save(Document(), "\n".join(f"## {words(3)}\n{words(60)}" for _ in range(50)))
    return vault


def bare_search(db: sqlite3.Connection, terms: list[str]) -> list:
    select = "SELECT rowid, body FROM words WHERE words MATCH ? ORDER BY rank LIMIT 8"
    return db.execute(select, [" OR ".join(terms)]).fetchall()


def speed(folder: str) -> None:
    vaults = {size: filled(f"{folder}/{size}.db", size) for size in (10_000, 100_000)}
    small, large = (tools(vault)["remember"] for vault in vaults.values())
    compare("remember, 100,000 sections against 10,000", lambda: large(words(60)), lambda: small(words(60)), 1.5, 200)
    for size, vault in vaults.items():
        search, db = tools(vault)["memory_search"], sqlite3.connect(vault.path)
        for kind, ranks in {"common": (10, 100, 1000), "middling": (100, 500, 2000), "rare": (5000, 9000)}.items():
            terms = [WORDS[rank] for rank in ranks]
            query, what = " ".join(terms), f"{size:,} sections, {kind} words"
            floor = partial(bare_search, db, terms)
            compare(f"Vault.search, {what}", partial(vault.search, query), floor, 2, against="bare FTS5")
            compare(f"memory_search, {what}", partial(search, query), floor, 2, against="bare FTS5")
        start = time.perf_counter()
        vault.forget("doc_1")
        report(Row(f"One `memory_forget`, {size:,} sections", f"{time.perf_counter() - start:.2f} s"))


def share(passed: list[bool]) -> str:
    return f"{sum(passed)} of {len(passed)}"


def recall(folder: str, embed: bool) -> None:
    labelled = tomllib.loads(Path(__file__).with_name("memory_questions.toml").read_text())
    vault, found = Vault(f"{folder}/recall.db", embed=embed), []
    for title, entries in labelled["notes"].items():
        vault.save(Document(title, title), "\n".join(f"## {heading}\n{text}" for heading, text, _ in entries))
    for title, entries in labelled["notes"].items():
        for heading, _, question in entries:
            found.append((title, (heading,)) in [(d.title, s.headings) for d, s in vault.search(question, 5)])
            assert not vault.caveat, vault.caveat
    silent = [not vault.search(question) for question in labelled["unanswerable"]]
    how = f"{'with' if embed else 'without'} embeddings"
    report(Row(f"Recall at five {how}, on model-labelled questions", f"{share(found[1::2])} held out"))
    report(Row("The same, on those open to tuning", share(found[::2])))
    report(Row("Nothing found for a question with no answer", share(silent)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        recall(folder, embed=False)
        recall(folder, embed=True)
        speed(folder)
