"""How often search_code has a right definition in its top five, for plain questions about the standard library."""

import re
import tomllib
from collections.abc import Callable
from pathlib import Path

from measure import Row, report

SETS = {"tuning": "written before tuning and used for it", "tuning-extra": "added for tuning", "held-out": "held out"}


def score(search_code: Callable[[str], str]) -> None:
    for name, questions in tomllib.loads(Path(__file__).with_name("search_questions.toml").read_text()).items():
        missed = []
        for question, right in questions.items():
            hits = re.findall(r"(?m)^(\S+):\d+:(?: \w+ (.+))?", search_code(question))[:5]
            if not any(f"{path}:{name}" in right for path, name in hits):
                missed.append(question)
        share, what = 1 - len(missed) / len(questions), f"Ranking: {len(questions)} questions {SETS[name]}"
        report(Row(what, f"{share:.0%} in the top five", target="≥ 85%", missed=share < 0.85))
        for question in missed:
            print(f"        missed: {question}")
