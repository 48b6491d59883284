"""How often search_code has a right definition in its top five, for plain-words questions about the standard library.

python benchmarks/search_quality.py
"""

import re
import tomllib
from collections.abc import Callable
from pathlib import Path

from search import indexed, library, tool

from shalya.examples import scratch
from shalya.host import LocalHost


def score(what: str, search_code: Callable[[str], str], questions: dict[str, list[str]]) -> None:
    missed = []
    for question, right in questions.items():
        hits = re.findall(r"(?m)^(\S+):\d+:(?: \w+ (.+))?", search_code(question))[:5]
        if not any(f"{path}:{name}" in right for path, name in hits):
            missed.append(question)
    share = 1 - len(missed) / len(questions)
    print(f"{'met ' if share >= 0.85 else 'MISS'}  {what}: {share:.0%} of {len(questions)} (at least 85%)")
    for question in missed:
        print(f"        missed: {question}")


def main() -> None:
    folder, sets = library(), tomllib.loads(Path(__file__).with_name("search_questions.toml").read_text())
    for kind, host in ("index", indexed(folder)[0]), ("no index", LocalHost([folder], state=scratch(), index=False)):
        with host:
            for name, questions in sets.items():
                score(f"{name} questions, {kind}", tool(host, "search_code"), questions)


if __name__ == "__main__":
    main()
