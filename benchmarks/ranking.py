"""How well search_code ranks the files of real repositories, as NDCG@10.

QUESTIONS is a JSON file, `{"repos": {NAME: {"commit": ...}}, "questions": [{"set", "repo", "query", "files"}]}`,
where `files` are the paths that answer the query. CLONES holds a folder for each NAME, at that commit.
"""

import argparse
import json
import os
import re
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from math import log2
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

from environments import semble_python
from measure import Row, duration, report
from search import indexed, tool

from shalya.examples import scratch

TUNED_ON = {"flask", "gin", "gson", "axum"}  # tune on any other, and its score no longer means anything
TARGETS = {"semble": 0.78, "commits": 0.75}


Reply = tuple[list[str], int, float]  # the paths of the hits, the characters in the answer, and its seconds


class Answer(NamedTuple):
    set: str
    repo: str
    score: float
    characters: int
    seconds: float


class Absent(Exception):
    """A contender cannot run here."""


def ndcg(found: list[str], right: list[str]) -> float:
    """Each right file counts once, at its first place among the ten hits."""
    gain = sum(1 / log2(found.index(path) + 2) for path in right if path in found[:10])
    return gain / sum(1 / log2(place + 2) for place in range(min(10, len(right))))


def shalya(clone: Path, queries: list[str]) -> Iterator[Reply]:
    with indexed(clone)[0] as host:
        search_code = tool(host, "search_code")
        for query in queries:
            start = time.perf_counter()
            text = search_code(query)
            seconds = time.perf_counter() - start
            yield re.findall(r"(?m)^(\S.*?):\d+:", text), len(text), seconds


def semble(clone: Path, queries: list[str]) -> list[Reply]:
    """With its default settings, and a new index."""
    command = [semble_python(), Path(__file__).with_name("semble_peer.py"), clone]
    variables = os.environ | {"SEMBLE_CACHE_LOCATION": str(scratch())}
    ran = subprocess.run(command, input=json.dumps(queries), capture_output=True, text=True, env=variables)
    if ran.returncode:
        raise Absent(ran.stderr.strip().rpartition("\n")[2])
    return json.loads(ran.stdout)


def answers(contender: Callable[[Path, list[str]], Iterable[Reply]], clones: Path, data: dict) -> Iterator[Answer]:
    for repo in data["repos"]:
        questions = [each for each in data["questions"] if each["repo"] == repo]
        replies = contender(clones / repo, [each["query"] for each in questions])
        for question, (found, characters, seconds) in zip(questions, replies, strict=True):
            yield Answer(question["set"], repo, ndcg(found, question["files"]), characters, seconds)


def summarise(contender: str, scored: list[Answer], targets: dict[str, float]) -> None:
    for name in dict.fromkeys(each.set for each in scored):
        every = [each for each in scored if each.set == name]
        tuned = [each for each in every if each.repo in TUNED_ON]
        others = [each for each in every if each.repo not in TUNED_ON]
        for label, some, least in ("tuned on", tuned, 0), ("held out", others, 0), ("all", every, targets.get(name, 0)):
            if some:
                score = mean(each.score for each in some)
                length = mean(each.characters for each in some)
                took = duration(median(each.seconds for each in some))
                what = f"{contender}, {len(some)} `{name}` questions, {label}"
                ours = f"{score:.3f} in {length:,.0f} characters and {took}"
                report(Row(what, ours, target=f"≥ {least}" if least else "", missed=score < least))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", type=Path, metavar="QUESTIONS")
    parser.add_argument("clones", type=Path, metavar="CLONES")
    parser.add_argument("--semble", action="store_true", help="score semble too, which downloads its model")
    args = parser.parse_args()
    data = json.loads(args.questions.read_bytes())
    for name, repo in data["repos"].items():
        head = subprocess.run(["git", "-C", args.clones / name, "rev-parse", "HEAD"], capture_output=True, text=True)
        if head.stdout.strip() != repo["commit"]:
            parser.error(f"{args.clones / name} must be a clone at {repo['commit']}")
    if args.semble:  # first, while HOME is still the one that holds its model
        model = os.environ.get("SEMBLE_MODEL_NAME")
        try:
            summarise(f"semble's code with {model}" if model else "semble", [*answers(semble, args.clones, data)], {})
        except Absent as why:
            print(f"semble is absent: {why}")
    summarise("shalya", [*answers(shalya, args.clones, data)], TARGETS)


if __name__ == "__main__":
    main()
